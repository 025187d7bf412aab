//! The `/switch` dialogs: what was found of other agents' set-ups in brief, and the items behind one row of that.

use std::ops::Range;
use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Span;

use super::selection::ListSelection;
use super::{KeyHints, Overlay, OverlayAction, RefreshPolicy, ScrollView};
use crate::i18n::{Message, id, msg, tr};
use crate::protocol::{ListedPeerItem, PeerItem, PeerItemKind, Query, QueryResult};
use crate::text::width::{pad, truncate, width};
use crate::text::{format, one_line};
use crate::ui::commands::sessions;
use crate::ui::draw::{Canvas, RowCache, StyledRow, Theme, hanging_indent, span, wrap};
use crate::ui::state::UiState;

const KIND_COLUMNS: usize = 14;
const STATE_COLUMNS: usize = 8;
/// Beyond this many rows of unused items of one kind, the last row stands for all the rest.
const MAX_REASON_ROWS: usize = 3;
const MAX_NAMES_IN_A_ROW: usize = 20;
const DETAIL_ROWS: u16 = 3;
/// A lower dialog has no room to spare for the details of the selected row.
const MIN_ROWS_FOR_DETAILS: u16 = 12;

/// For each agent and each kind of thing, a row of what is in use, and one for each reason why something is not.
#[derive(Default)]
pub struct PeerOverview {
    /// It is `None` until the worker has answered.
    items: Option<Arc<[ListedPeerItem]>>,
    rows: Vec<OverviewRow>,
    selection: ListSelection,
}

struct OverviewRow {
    role: RowRole,
    /// The items that it stands for. There is at least one.
    items: Range<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum RowRole {
    Agent,
    FirstOfKind,
    Reason,
    OtherReasons,
}

fn overview_rows(items: &[ListedPeerItem]) -> Vec<OverviewRow> {
    let mut rows: Vec<OverviewRow> = Vec::new();
    let mut start = 0;
    for of_agent in items.chunk_by(|a, b| a.item.agent == b.item.agent) {
        rows.push(OverviewRow { role: RowRole::Agent, items: start..start + of_agent.len() });
        for of_kind in of_agent.chunk_by(|a, b| a.item.kind == b.item.kind) {
            let mut reason_count = 0;
            for (index, run) in ListedPeerItem::runs(of_kind).enumerate() {
                let end = start + run.len();
                reason_count += usize::from(run[0].item.unused_because.is_some());
                if let Some(last) = rows.last_mut().filter(|_| reason_count > MAX_REASON_ROWS) {
                    last.role = RowRole::OtherReasons;
                    last.items.end = end;
                } else {
                    let role = if index == 0 { RowRole::FirstOfKind } else { RowRole::Reason };
                    rows.push(OverviewRow { role, items: start..end });
                }
                start = end;
            }
        }
    }
    rows
}

impl PeerOverview {
    fn items(&self) -> &[ListedPeerItem] {
        self.items.as_deref().unwrap_or_default()
    }

    fn has_conversations_to_import(&self) -> bool {
        let is_waiting = |item: &PeerItem| item.kind == PeerItemKind::Conversations && item.unused_because.is_some();
        self.items().iter().any(|listed| is_waiting(&listed.item))
    }
}

impl Overlay for PeerOverview {
    fn title(&self, _: &UiState) -> String {
        tr!("switch-title")
    }

    fn key_hints(&self) -> KeyHints {
        if self.has_conversations_to_import() {
            &[("Enter", id!("switch-hint-details")), ("i", id!("switch-hint-import"))]
        } else if self.rows.is_empty() {
            &[]
        } else {
            &[("Enter", id!("switch-hint-details"))]
        }
    }

    fn is_full_width(&self) -> bool {
        true
    }

    fn queries(&self, _: &UiState) -> Vec<Query> {
        vec![Query::Switch]
    }

    fn refresh_policy(&self) -> RefreshPolicy {
        RefreshPolicy::WhenListsChange
    }

    fn on_query_result(&mut self, _: &Query, result: QueryResult) {
        if let QueryResult::PeerItems(items) = result {
            self.rows = overview_rows(&items);
            self.items = Some(items);
        }
    }

    fn handle_key(&mut self, key: KeyEvent, _: &UiState) -> OverlayAction {
        let selected = self.selection.handle_key(key, self.rows.len());
        match (key.code, selected) {
            // The chat shows the import's progress and its warnings, and Esc there stops it.
            (KeyCode::Char('i'), _) => OverlayAction::close_and_run(|app| sessions::IMPORT.run(app, "")),
            (KeyCode::Enter, Some(index)) => OverlayAction::Open(Box::new(PeerItemsPage {
                items: self.items()[self.rows[index].items.clone()].to_vec(),
                row_cache: RowCache::default(),
                scroll_view: ScrollView::default(),
            })),
            _ => OverlayAction::KeepOpen,
        }
    }

    fn draw(&mut self, area: Rect, _: &UiState, canvas: &mut Canvas) {
        let theme = canvas.theme;
        let columns = usize::from(area.width);
        let detail_height = if area.height < MIN_ROWS_FOR_DETAILS { 0 } else { DETAIL_ROWS };
        let [list_area, detail_area] = Layout::vertical([Constraint::Fill(1), Constraint::Length(detail_height)])
            .spacing(detail_height.min(1))
            .areas(area);
        let items = self.items.as_deref().unwrap_or_default();
        let when_empty = if self.items.is_some() { id!("switch-nothing-found") } else { id!("switch-looking") };
        let make_row = |index: usize| list_row(&self.rows[index], items, columns, theme);
        self.selection.draw(list_area, self.rows.len(), Some(when_empty), canvas, make_row);
        if let Some(row) = self.rows.get(self.selection.index) {
            canvas.draw_rows(detail_area, &detail_rows(row, items, columns, theme));
        }
    }
}

fn list_row(row: &OverviewRow, items: &[ListedPeerItem], columns: usize, theme: &Theme) -> StyledRow {
    let items = &items[row.items.clone()];
    let first = &items[0].item;
    let kind = match row.role {
        RowRole::Agent => return StyledRow::text(first.agent.name(), theme.heading),
        RowRole::FirstOfKind => first.kind.label().localized(),
        RowRole::Reason | RowRole::OtherReasons => String::new(),
    };
    let mut spans = vec![Span::raw(format!("  {}", pad(&kind, KIND_COLUMNS))), state_span(first, theme)];
    let room = columns.saturating_sub(2 + KIND_COLUMNS + STATE_COLUMNS);
    match reason_of(row, first) {
        None => spans.push(Span::raw(names_within(items, room))),
        Some(reason) => {
            let reason = one_line(&reason.localized());
            let room_for_names = room.saturating_sub(width(&reason) + 2).max(room / 2);
            spans.push(Span::raw(names_within(items, room_for_names)));
            spans.push(span(format!("  {reason}"), theme.muted));
        }
    }
    StyledRow::from_spans(spans).truncated(columns)
}

fn reason_of(row: &OverviewRow, first: &PeerItem) -> Option<Message> {
    match row.role {
        RowRole::Agent => None,
        RowRole::FirstOfKind | RowRole::Reason => first.unused_because.clone(),
        RowRole::OtherReasons => Some(msg!("switch-other-reasons")),
    }
}

fn state_span(item: &PeerItem, theme: &Theme) -> Span<'static> {
    let style = if item.unused_because.is_some() { theme.warning } else { theme.ok };
    span(pad(&item.state_label().localized(), STATE_COLUMNS), style)
}

/// As many of the items' names as fit, and how many more there are.
fn names_within(items: &[ListedPeerItem], columns: usize) -> String {
    let names: Vec<_> =
        items.iter().take(MAX_NAMES_IN_A_ROW).map(|listed| one_line(&listed.item.label.localized())).collect();
    let rest = |shown: usize| if shown < items.len() { format!(" +{}", items.len() - shown) } else { String::new() };
    let mut lists = (1..=names.len()).rev().map(|shown| names[..shown].join(", ") + &rest(shown));
    lists
        .find(|list| width(list) <= columns)
        .unwrap_or_else(|| format!("{}{}", truncate(&names[0], columns.saturating_sub(rest(1).len())), rest(1)))
}

/// The selected row's whole reason, and its files.
fn detail_rows(row: &OverviewRow, items: &[ListedPeerItem], columns: usize, theme: &Theme) -> Vec<StyledRow> {
    if row.role == RowRole::Agent {
        return wrap::plain(&tr!("switch-read-in-place"), theme.muted, columns);
    }
    let items = &items[row.items.clone()];
    let reason = reason_of(row, &items[0].item).map(|reason| one_line(&reason.localized()));
    let mut rows = reason.map(|reason| wrap::plain(&reason, Style::new(), columns)).unwrap_or_default();
    rows.truncate(usize::from(DETAIL_ROWS) - 1);
    let mut places: Vec<_> = items.iter().map(|listed| &listed.place).collect();
    places.dedup();
    if places.len() == 1 && !rows.is_empty() && items[0].names_its_place() {
        return rows;
    }
    let places = format::truncated_list(places.into_iter().cloned(), 2);
    rows.extend(wrap::plain(&one_line(&places.localized()), theme.muted, columns));
    rows
}

/// Shows some items of one agent whole, each with its file and its reason.
struct PeerItemsPage {
    items: Vec<ListedPeerItem>,
    row_cache: RowCache,
    scroll_view: ScrollView,
}

impl Overlay for PeerItemsPage {
    fn title(&self, _: &UiState) -> String {
        let title = self.items[0].item.agent.name();
        if self.scroll_view.overflows() {
            tr!("view-page-title-scrolled", title = title, position = self.scroll_view.position_label())
        } else {
            title.to_owned()
        }
    }

    fn key_hints(&self) -> KeyHints {
        &[("Up Down PgUp PgDn Home End", id!("view-hint-scroll"))]
    }

    fn is_full_width(&self) -> bool {
        true
    }

    fn handle_key(&mut self, key: KeyEvent, _: &UiState) -> OverlayAction {
        self.scroll_view.handle_key(key);
        OverlayAction::KeepOpen
    }

    fn draw(&mut self, area: Rect, _: &UiState, canvas: &mut Canvas) {
        let columns = usize::from(area.width);
        let rows = self.row_cache.get_or_layout(columns, || page_rows(&self.items, columns, canvas.theme));
        self.scroll_view.draw(area, rows, canvas);
    }
}

fn page_rows(items: &[ListedPeerItem], columns: usize, theme: &Theme) -> Vec<StyledRow> {
    let room = columns.saturating_sub(2 + STATE_COLUMNS);
    let mut rows = Vec::new();
    for of_kind in items.chunk_by(|a, b| a.item.kind == b.item.kind) {
        rows.push(StyledRow::text(of_kind[0].item.kind.label().localized(), theme.heading));
        for listed @ ListedPeerItem { item, place } in of_kind {
            let label = one_line(&item.label.localized());
            let mut text = wrap::StyledText::default();
            text.push(&label, Style::new());
            if !listed.names_its_place() {
                text.push(&format!("  {}", one_line(place)), theme.muted);
            }
            let mut item_rows = text.wrap(room);
            if let Some(reason) = &item.unused_because {
                item_rows.extend(wrap::plain(&reason.localized(), theme.warning, room));
            }
            let item_rows = hanging_indent(state_span(item, theme), item_rows);
            rows.extend(hanging_indent(Span::raw("  "), item_rows));
        }
    }
    rows
}
