//! The `/context` view: what the next request holds, item by item, and the keys that edit it.

use std::cmp::Reverse;
use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Span;

use super::selection::ListSelection;
use super::text_input::{TextInput, TextInputEvent};
use super::{KeyHints, Overlay, OverlayAction, ReadOnlyPage};
use crate::i18n::{id, msg, tr};
use crate::protocol::{
    Command, ContextEdit, ContextItemKind, ContextReport, ContextReportItem, EntryId, Money, Price, Query, QueryResult,
    TokenUsage,
};
use crate::sorting::CompactSort;
use crate::text::format::compact_count;
use crate::text::one_line;
use crate::text::width::{pad, truncate};
use crate::ui::draw::{Canvas, StyledRow, Theme, span};
use crate::ui::state::UiState;
use crate::ui::status;

const BAR_COLUMNS: usize = 10;
const MESSAGE_COLUMNS_BESIDE_FILES: usize = 16;

/// Lists the items of the next request, and lets the user pin, drop, restore and summarise them.
#[derive(Default)]
pub struct ContextInspector {
    report: Option<Arc<ContextReport>>,
    /// Until the first key, the selection stays on the last item as a turn adds more.
    has_had_key: bool,
    has_asked_for_summary: bool,
    /// For each row of the list, the index of its item in the report.
    item_indices: Vec<usize>,
    sort_by_size: bool,
    selection: ListSelection,
    /// The index of the item that the user has marked as one end of a range to summarise.
    range_start: Option<usize>,
    /// The summary that is being edited, and its new text.
    input: Option<(EntryId, TextInput)>,
}

impl ContextInspector {
    pub fn open() -> Box<dyn Overlay> {
        Box::new(Self { selection: ListSelection::at_end(), ..Self::default() })
    }

    fn sort(&mut self, report: &ContextReport) {
        self.item_indices = (0..report.items.len()).collect();
        if self.sort_by_size {
            self.item_indices.compact_sort_by_key(|index| Reverse(report.items[*index].tokens));
        }
    }

    fn replace_report(&mut self, report: Arc<ContextReport>) {
        let previous = self.report.replace(report.clone());
        let previous_item = |index: usize| previous.as_ref()?.items.get(index);
        let selected = self.item_indices.get(self.selection.index).and_then(|index| previous_item(*index));
        self.sort(&report);
        self.range_start = self.range_start.and_then(previous_item).and_then(|marked| find_item(&report, marked));
        if !self.has_had_key {
            self.selection.index = usize::MAX;
        } else if let Some(index) = selected.and_then(|selected| find_item(&report, selected))
            && let Some(row) = self.item_indices.iter().position(|listed| *listed == index)
        {
            self.selection.index = row;
        }
    }

    /// During a turn the summary is only pending, and Esc must not stop that turn.
    fn is_summarising(&self, state: &UiState) -> bool {
        self.has_asked_for_summary && state.turn.as_ref().is_some_and(|turn| turn.task_label.is_some())
    }

    fn handle_input_key(&mut self, entry: EntryId, mut input: TextInput, key: KeyEvent) -> OverlayAction {
        match input.handle_key(key) {
            TextInputEvent::Submitted => return send_edit(ContextEdit::Rewrite { entry, text: input.text() }),
            TextInputEvent::Cancelled => {}
            TextInputEvent::Navigated | TextInputEvent::Edited => self.input = Some((entry, input)),
        }
        OverlayAction::KeepOpen
    }

    fn handle_item_key(&mut self, report: &ContextReport, index: usize, letter: char) -> OverlayAction {
        let item = &report.items[index];
        let Some(entry) = item.entry else {
            return OverlayAction::ShowMessage(id!("view-context-not-editable"));
        };
        match letter {
            'p' => send_edit(ContextEdit::Pin { entry }),
            'd' => send_edit(ContextEdit::Drop { entry }),
            'r' => send_edit(ContextEdit::Restore { entry }),
            'e' if item.kind == ContextItemKind::Summary => {
                self.input = Some((entry, TextInput::multiline(&item.text)));
                OverlayAction::KeepOpen
            }
            'e' => OverlayAction::ShowMessage(id!("view-context-not-a-summary")),
            's' => self.mark_or_summarise(report, index, entry),
            _ => OverlayAction::KeepOpen,
        }
    }

    /// The first `s` marks one end of a range, and the second has the range summarised.
    fn mark_or_summarise(&mut self, report: &ContextReport, index: usize, entry: EntryId) -> OverlayAction {
        let marked_entry = self.range_start.take().and_then(|start| report.items.get(start)?.entry);
        if let Some(marked_entry) = marked_entry {
            self.has_asked_for_summary = true;
            return send_edit(ContextEdit::Summarise { first: marked_entry, last: entry });
        }
        self.range_start = Some(index);
        OverlayAction::KeepOpen
    }

    /// Says what an edit of the selected item or range would free, and what it would cost in lost cache.
    fn describe_edit_cost(&self, report: &ContextReport, index: usize) -> String {
        let item = &report.items[index];
        if item.entry.is_none() {
            return String::new();
        }
        let other_end = self.range_start.unwrap_or(index);
        let first = other_end.min(index);
        let last = other_end.max(index);
        let freed = compact_count(total_tokens(report.items.get(first..=last).unwrap_or_default()));
        let effect = match (self.range_start, item.whole_tokens) {
            (Some(_), _) => msg!("view-context-summarise-effect", freed = freed),
            (None, Some(whole_tokens)) => {
                let restored = compact_count(whole_tokens.saturating_sub(item.tokens));
                msg!("view-context-restore-effect", restored = restored, freed = freed)
            }
            (None, None) => msg!("view-context-drop-effect", freed = freed),
        };

        let lost_tokens = total_tokens(report.items.get(last + 1..report.cached).unwrap_or_default());
        if lost_tokens == 0 {
            return tr!("view-context-keeps-cache", effect = effect);
        }
        let tokens = compact_count(lost_tokens);
        match report.price {
            Some(price) => {
                let cost = recaching_cost(price, lost_tokens).to_string();
                tr!("view-context-loses-cache-priced", effect = effect, tokens = tokens, cost = cost)
            }
            None => tr!("view-context-loses-cache", effect = effect, tokens = tokens),
        }
    }

    fn item_row(
        &self,
        report: &ContextReport,
        index: usize,
        max_tokens: u64,
        columns: usize,
        theme: &Theme,
    ) -> StyledRow {
        let item = &report.items[index];
        let style = match item.kind {
            ContextItemKind::Tool | ContextItemKind::Prompt => theme.context_system,
            ContextItemKind::Result => theme.context_results,
            ContextItemKind::User | ContextItemKind::Note | ContextItemKind::Reply | ContextItemKind::Summary => {
                theme.context_chat
            }
        };
        let cache_mark = if index < report.cached { theme.glyphs.vertical } else { " " };
        let step = item.step.map(|number| number.to_string()).unwrap_or_default();
        let left = [
            span(format!("{cache_mark} "), theme.ok),
            span(format!("{step:>4} "), theme.muted),
            span(pad(&item.kind.label().localized(), 8), style),
            Span::raw(item_title(item)),
        ];

        let mut right = Vec::new();
        let mut add_tag = |text: String, style| right.push(span(format!(" {text}"), style));
        if self.range_start == Some(index) {
            add_tag(tr!("view-context-range-start"), theme.warning);
        }
        if item.pinned {
            add_tag(tr!("view-context-pinned"), theme.accent);
        }
        if let Some(whole_tokens) = item.whole_tokens {
            add_tag(tr!("view-context-former-size", tokens = compact_count(whole_tokens)), theme.muted);
        }
        if index + 1 == report.cached {
            add_tag(tr!("view-context-cache-ends"), theme.ok);
        }
        let bar_length = item.tokens * BAR_COLUMNS as u64 / max_tokens.max(1);
        let bar = theme.glyphs.bar_levels[4].repeat(bar_length as usize);
        right.push(Span::raw(format!(" {:>5} ", compact_count(item.tokens))));
        right.push(span(format!("{bar:<BAR_COLUMNS$}"), style));
        StyledRow::left_right(left, right, columns)
    }
}

impl Overlay for ContextInspector {
    fn title(&self, state: &UiState) -> String {
        if self.is_summarising(state)
            && let Some(activity) = status::activity_label(state)
        {
            return tr!("view-context-title-busy", activity = activity);
        }
        let Some(report) = &self.report else { return tr!("view-context-title") };
        tr!(
            "view-context-title-usage",
            used = compact_count(total_tokens(&report.items)),
            window = compact_count(state.profile.context_window),
            cached = compact_count(total_tokens(&report.items[..report.cached])),
        )
    }

    fn key_hints(&self) -> KeyHints {
        if self.input.is_some() {
            return &[("Enter", id!("view-hint-save")), ("Ctrl+J", id!("view-hint-new-line"))];
        }
        &[
            ("Enter", id!("view-hint-open")),
            ("Tab", id!("view-hint-by-size")),
            ("p", id!("view-hint-pin")),
            ("d", id!("view-hint-drop")),
            ("r", id!("view-hint-restore")),
            ("s s", id!("view-hint-sum-up-a-range")),
            ("e", id!("view-hint-edit-a-summary")),
            ("u", id!("view-hint-undo")),
            ("x", id!("view-hint-exact-request")),
        ]
    }

    fn is_full_width(&self) -> bool {
        true
    }

    fn text_input(&mut self) -> Option<&mut TextInput> {
        self.input.as_mut().map(|(_, input)| input)
    }

    fn queries(&self, _: &UiState) -> Vec<Query> {
        vec![Query::Context]
    }

    fn on_query_result(&mut self, _: &Query, result: QueryResult) {
        if let QueryResult::Context(report) = result {
            self.replace_report(report);
        }
    }

    fn escape_stops_task(&self, state: &UiState) -> bool {
        self.is_summarising(state) && state.has_work_to_stop()
    }

    fn handle_key(&mut self, key: KeyEvent, _: &UiState) -> OverlayAction {
        if let Some((entry, input)) = self.input.take() {
            return self.handle_input_key(entry, input, key);
        }
        let Some(report) = self.report.clone() else { return OverlayAction::KeepOpen };
        self.has_had_key = true;
        let Some(row) = self.selection.handle_key(key, self.item_indices.len()) else { return OverlayAction::KeepOpen };
        let index = self.item_indices[row];
        match key.code {
            KeyCode::Enter => {
                let item = &report.items[index];
                OverlayAction::Open(ReadOnlyPage::text(item.kind.label(), item.text.clone()))
            }
            KeyCode::Char('x') => {
                OverlayAction::Open(ReadOnlyPage::for_query(id!("view-page-request"), Query::RequestBody))
            }
            KeyCode::Char('u') => send_edit(ContextEdit::Undo),
            KeyCode::Char(letter @ ('p' | 'd' | 'r' | 'e' | 's')) => self.handle_item_key(&report, index, letter),
            KeyCode::Tab => {
                self.sort_by_size = !self.sort_by_size;
                self.sort(&report);
                self.selection.index = if self.sort_by_size { 0 } else { index };
                OverlayAction::KeepOpen
            }
            _ => OverlayAction::KeepOpen,
        }
    }

    fn draw(&mut self, area: Rect, state: &UiState, canvas: &mut Canvas) {
        let Some(report) = self.report.clone() else { return };
        let columns = usize::from(area.width);
        let theme = canvas.theme;
        let pending = status::pending_rows(state, columns, theme);
        let one_row = Constraint::Length(1);
        let [list_area, cost_area, undo_area, pending_area] =
            Layout::vertical([Constraint::Fill(1), one_row, one_row, Constraint::Length(pending.len() as u16)])
                .areas(area);
        canvas.draw_rows(pending_area, &pending);

        let max_tokens = report.items.iter().map(|item| item.tokens).max().unwrap_or(0);
        // The selection is moved out while it draws, because making a row borrows all of `self`.
        let mut selection = std::mem::take(&mut self.selection);
        let row = |row: usize| self.item_row(&report, self.item_indices[row], max_tokens, columns, theme);
        selection.draw(list_area, self.item_indices.len(), None, canvas, row);
        self.selection = selection;

        if let Some(index) = self.item_indices.get(self.selection.index) {
            let text = self.describe_edit_cost(&report, *index);
            canvas.draw_row(cost_area, &StyledRow::text(text, theme.title).truncated(columns));
        }
        if let Some(edit) = &report.undoable {
            let text = tr!("view-context-undo", edit = edit);
            canvas.draw_row(undo_area, &StyledRow::text(text, theme.muted).truncated(columns));
        }
    }
}

/// Instructions go by their files, also those that were sent along with a message.
fn item_title(item: &ContextReportItem) -> String {
    let title = item.title.localized();
    if item.instruction_files.is_empty() {
        return title;
    }
    let files = one_line(&item.instruction_files.join(", "));
    if item.kind == ContextItemKind::User {
        let message = truncate(&title, MESSAGE_COLUMNS_BESIDE_FILES);
        tr!("project-context-message-with-files", message = message, files = files)
    } else {
        files
    }
}

fn send_edit(edit: ContextEdit) -> OverlayAction {
    OverlayAction::Send(Command::EditContext(edit))
}

/// An item whose size has changed is not found. So after a drop in the list by size, the selection stays in its row.
fn find_item(report: &ContextReport, wanted: &ContextReportItem) -> Option<usize> {
    report.items.iter().position(|item| {
        item.entry == wanted.entry
            && item.kind == wanted.kind
            && item.tokens == wanted.tokens
            && item.title == wanted.title
    })
}

fn total_tokens(items: &[ContextReportItem]) -> u64 {
    items.iter().map(|item| item.tokens).sum()
}

/// How much more it costs to write `tokens` to the cache than to read them from it.
fn recaching_cost(price: Price, tokens: u64) -> Money {
    let written = price.of(&TokenUsage { cache_write: tokens, ..TokenUsage::default() });
    let read = price.of(&TokenUsage { cache_read: tokens, ..TokenUsage::default() });
    Money { pico: written.pico.saturating_sub(read.pico), ..written }
}
