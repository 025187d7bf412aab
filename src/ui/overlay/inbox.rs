//! The `/inbox` dialogs: the results and reminders of every folder, and one of them whole.

use std::path::Path;
use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::scheduled_jobs::outcome_style;
use super::selection::ListSelection;
use super::transcript::TranscriptViewer;
use super::{KeyHints, Overlay, OverlayAction, RefreshPolicy, ScrollView};
use crate::i18n::{id, tr};
use crate::protocol::{Command, InboxCommand, InboxItem, Query, QueryResult, Response};
use crate::text::width::{pad, truncate_start};
use crate::text::{format, markdown_preview, one_line};
use crate::ui::draw::{Canvas, RowCache, StyledRow, Theme, span, wrap};
use crate::ui::markdown;
use crate::ui::state::UiState;

const PREVIEW_BYTES: usize = 600;
const STATUS_COLUMNS: usize = 12;

/// Lists the items, the latest first.
#[derive(Default)]
pub struct InboxList {
    items: Arc<[InboxItem]>,
    selection: ListSelection,
}

impl Overlay for InboxList {
    fn title(&self, _: &UiState) -> String {
        tr!("view-inbox-title", unread = self.items.iter().filter(|item| !item.read).count())
    }

    fn key_hints(&self) -> KeyHints {
        &[("Enter", id!("view-hint-read")), ("c", id!("view-hint-go-on-in-chat")), ("a", id!("view-hint-all-read"))]
    }

    fn is_full_width(&self) -> bool {
        true
    }

    fn queries(&self, _: &UiState) -> Vec<Query> {
        vec![Query::Inbox]
    }

    fn refresh_policy(&self) -> RefreshPolicy {
        RefreshPolicy::WhenListsChange
    }

    fn on_query_result(&mut self, _: &Query, result: QueryResult) {
        if let QueryResult::Inbox(items) = result {
            self.selection.follow_item(&self.items, &items, |old, new| old.id == new.id);
            self.items = items;
        }
    }

    fn handle_key(&mut self, key: KeyEvent, _: &UiState) -> OverlayAction {
        let Some(index) = self.selection.handle_key(key, self.items.len()) else { return OverlayAction::KeepOpen };
        match key.code {
            KeyCode::Enter => read(self.items[index].clone()),
            KeyCode::Char('c') => go_on_in_chat(self.items[index].clone()),
            KeyCode::Char('a') => OverlayAction::Send(Command::Inbox(InboxCommand::MarkRead { item: None })),
            _ => OverlayAction::KeepOpen,
        }
    }

    fn draw(&mut self, area: Rect, state: &UiState, canvas: &mut Canvas) {
        let theme = canvas.theme;
        let row = |index: usize| item_row(&self.items[index], &state.profile.workspace, area.width.into(), theme);
        self.selection.draw(area, self.items.len(), Some(id!("view-inbox-empty")), canvas, row);
    }
}

fn read(item: InboxItem) -> OverlayAction {
    OverlayAction::run(move |app| {
        app.worker.send(Command::Inbox(InboxCommand::MarkRead { item: Some(item.id) }));
        app.open(Box::new(InboxItemPage { item, row_cache: RowCache::default(), scroll_view: ScrollView::default() }));
    })
}

fn go_on_in_chat(item: InboxItem) -> OverlayAction {
    OverlayAction::run(move |app| {
        app.close_all_overlays();
        app.worker.request(Command::Inbox(InboxCommand::Discuss { item: item.id }), move |app, response| {
            if matches!(response, Response::Done(_)) {
                app.state.chat.add_job_result(&item, &app.state.profile.workspace);
                app.state.chat.scroll_to_end();
            }
            app.show_response(response);
        });
    })
}

fn item_row(item: &InboxItem, here: &Path, columns: usize, theme: &Theme) -> StyledRow {
    let text = item.text.localized();
    let (status, preview) = if item.remind {
        (tr!("label-reminder"), one_line(&text))
    } else {
        (item.status.label().localized(), markdown_preview(&text, PREVIEW_BYTES))
    };
    let (mark, text_style) = if item.read { ("  ", theme.muted) } else { ("* ", Style::new()) };
    let left = [
        span(mark, theme.accent),
        span(format!("{}  ", format::local_time(item.due)), theme.muted),
        span(pad(&status, STATUS_COLUMNS), outcome_style(item.status, theme)),
        span(format!("{}  ", tr!("view-inbox-job", id = item.job)), theme.muted),
        span(preview, text_style),
    ];
    let folder = format!("  {}", truncate_start(&one_line(&item.folder_name), columns / 5));
    StyledRow::left_right(left, (*item.folder != *here).then(|| span(folder, theme.muted)), columns)
}

/// Shows one item whole.
struct InboxItemPage {
    item: InboxItem,
    row_cache: RowCache,
    scroll_view: ScrollView,
}

impl Overlay for InboxItemPage {
    fn title(&self, state: &UiState) -> String {
        let heading = self.item.heading(&state.profile.workspace);
        let title = one_line(&tr!("schedule-heading-due", heading = heading, time = format::local_time(self.item.due)));
        if self.scroll_view.overflows() {
            tr!("view-page-title-scrolled", title = title, position = self.scroll_view.position_label())
        } else {
            title
        }
    }

    fn key_hints(&self) -> KeyHints {
        if self.item.session.is_some() {
            &[
                ("c", id!("view-hint-go-on-in-chat")),
                ("t", id!("view-hint-transcript")),
                ("Up Down", id!("view-hint-scroll")),
            ]
        } else {
            &[("c", id!("view-hint-go-on-in-chat")), ("Up Down", id!("view-hint-scroll"))]
        }
    }

    fn is_full_width(&self) -> bool {
        true
    }

    fn handle_key(&mut self, key: KeyEvent, _: &UiState) -> OverlayAction {
        let item = &self.item;
        match (key.code, &item.session) {
            (KeyCode::Char('c'), _) => go_on_in_chat(item.clone()),
            (KeyCode::Char('t'), Some(session)) => {
                OverlayAction::Open(TranscriptViewer::for_job_run(item.job, session, &item.folder))
            }
            _ => {
                self.scroll_view.handle_key(key);
                OverlayAction::KeepOpen
            }
        }
    }

    fn draw(&mut self, area: Rect, _: &UiState, canvas: &mut Canvas) {
        let columns = usize::from(area.width);
        let rows = self.row_cache.get_or_layout(columns, || page_rows(&self.item, columns, canvas.theme));
        self.scroll_view.draw(area, rows, canvas);
    }
}

fn page_rows(item: &InboxItem, columns: usize, theme: &Theme) -> Vec<StyledRow> {
    let text = item.text.localized();
    if item.remind {
        return wrap::plain(&text, Style::new(), columns);
    }
    let mut rows = wrap::plain(&format!("> {}", item.prompt), theme.muted, columns);
    rows.push(StyledRow::default());
    rows.extend(markdown::render_text(&text, columns, theme));
    rows
}
