//! A list that narrows as the user types. It serves the command palette, the history, transcript search and the themes.

use std::cmp::Reverse;
use std::sync::Arc;

use crossterm::event::KeyEvent;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Span;

use super::selection::ListSelection;
use super::text_input::{TextInput, TextInputEvent};
use super::{KeyHints, Overlay, OverlayAction};
use crate::i18n::{Language, MessageId, id, language, tr};
use crate::protocol::Diff;
use crate::text::{head, one_line, slice, tail, width};
use crate::ui::app::App;
use crate::ui::chat::ChatPlace;
use crate::ui::commands::UiCommand;
use crate::ui::draw::{Canvas, StyledRow, Theme, code, span};
use crate::ui::effects::TerminalEffect;
use crate::ui::state::UiState;
use crate::ui::{completion_menu, markdown};

const MAX_ITEM_BYTES: usize = 600;
/// When a match is far along a line, this much of the text before it stays in view.
const MATCH_CONTEXT_BYTES: usize = 30;
const THEME_LIST_COLUMNS: u16 = 22;
const THEME_SAMPLE: &str = include_str!("../../../assets/theme-sample.md");
const CHINESE_THEME_SAMPLE: &str = include_str!("../../../assets/theme-sample.zh-CN.md");
const THEME_SAMPLE_PATCH: &str = "@@ -7 +7 @@\n-let total = price * count;\n+let total = price * amount;\n";

/// What the app does when an item is picked.
#[derive(Clone)]
pub enum PickerChoice {
    Action(&'static UiCommand),
    SetDraft(Arc<str>),
    Copy(Arc<str>),
    /// A place in the transcript, and the text that was searched for there.
    JumpToBlock(ChatPlace, String),
    PreviewTheme(String),
    SaveTheme(String),
}

impl PickerChoice {
    fn apply(self, app: &mut App) {
        match self {
            Self::Action(command) => command.run(app, ""),
            Self::SetDraft(text) => {
                // Taking the draft puts it into the history, within reach of Up.
                app.composer.take();
                app.composer.set_text(&text);
            }
            Self::Copy(text) => app.copy_to_clipboard(text.to_string()),
            Self::JumpToBlock(place, words) => app.state.chat.scroll_to_match(place, &words, &app.theme),
            Self::PreviewTheme(name) => app.effects.push(TerminalEffect::PreviewTheme(name)),
            Self::SaveTheme(name) => app.effects.push(TerminalEffect::SaveTheme(name)),
        }
    }
}

/// One row of a [`SearchPicker`]. Its texts are shown as they are, so they must already be translated.
pub struct PickerItem {
    /// A short name that is drawn before the text.
    pub label: String,
    pub text: Arc<str>,
    /// The keyboard shortcut for the same choice, or empty.
    pub key_label: &'static str,
    pub choice: PickerChoice,
}

/// How the typed text narrows the list.
#[derive(Clone, Copy)]
pub enum PickerMatchMode {
    /// An item must have the typed letters in order. The best match comes first.
    Fuzzy,
    /// An item must have the whole typed text, in any case. The list keeps its order.
    Substring,
}

/// A dialog with a search field and the items that match it.
pub struct SearchPicker {
    title: MessageId,
    items: Vec<PickerItem>,
    match_mode: PickerMatchMode,
    /// The indices of the items that are listed.
    matches: Vec<usize>,
    input: TextInput,
    selection: ListSelection,
    /// Only the theme picker has this. It is the theme to return to if the user cancels.
    original_theme: Option<String>,
}

impl SearchPicker {
    pub fn new(title: MessageId, items: Vec<PickerItem>, match_mode: PickerMatchMode, search_text: &str) -> Self {
        let mut picker = Self {
            title,
            items,
            match_mode,
            matches: Vec::new(),
            input: TextInput::new(id!("view-prompt-search"), search_text),
            selection: ListSelection::default(),
            original_theme: None,
        };
        picker.update_matches();
        picker
    }

    pub fn for_themes(names: Vec<String>, current: &str) -> Self {
        let current_index = names.iter().position(|name| name == current).unwrap_or(0);
        let items = names.into_iter().map(|name| PickerItem {
            label: String::new(),
            text: name.as_str().into(),
            key_label: "",
            choice: PickerChoice::SaveTheme(name),
        });
        let mut picker = Self::new(id!("view-themes-title"), items.collect(), PickerMatchMode::Substring, "");
        picker.selection.index = current_index;
        picker.original_theme = Some(current.to_owned());
        picker
    }

    fn update_matches(&mut self) {
        let search_text = self.input.text().to_lowercase();
        self.matches = match self.match_mode {
            PickerMatchMode::Substring => substring_matches(&self.items, &search_text),
            PickerMatchMode::Fuzzy => fuzzy_matches(&self.items, &search_text),
        };
        self.selection.index = 0;
    }

    fn selected_choice(&self) -> Option<PickerChoice> {
        let index = *self.matches.get(self.selection.index)?;
        let choice = &self.items[index].choice;
        if let PickerChoice::JumpToBlock(place, _) = choice {
            return Some(PickerChoice::JumpToBlock(*place, self.input.text()));
        }
        Some(choice.clone())
    }
}

impl Overlay for SearchPicker {
    fn title(&self, _: &UiState) -> String {
        format!("{}   {}/{}", self.title.localized(), self.matches.len(), self.items.len())
    }

    fn key_hints(&self) -> KeyHints {
        let Some(item) = self.items.first() else { return &[] };
        match item.choice {
            PickerChoice::JumpToBlock(..) => {
                &[("Up Down", id!("view-hint-choose")), ("Enter", id!("view-hint-go-there"))]
            }
            PickerChoice::Copy(_) => &[("Up Down", id!("view-hint-choose")), ("Enter", id!("view-hint-copy-it"))],
            PickerChoice::Action(_)
            | PickerChoice::SetDraft(_)
            | PickerChoice::PreviewTheme(_)
            | PickerChoice::SaveTheme(_) => {
                &[("Up Down", id!("view-hint-choose")), ("Enter", id!("view-hint-take-it"))]
            }
        }
    }

    fn is_full_width(&self) -> bool {
        self.original_theme.is_none()
    }

    fn text_input(&mut self) -> Option<&mut TextInput> {
        Some(&mut self.input)
    }

    fn handle_key(&mut self, key: KeyEvent, _: &UiState) -> OverlayAction {
        match self.input.handle_key(key) {
            TextInputEvent::Submitted => {
                let Some(choice) = self.selected_choice() else { return OverlayAction::KeepOpen };
                return OverlayAction::close_and_run(|app| choice.apply(app));
            }
            TextInputEvent::Cancelled => {
                return match self.original_theme.take() {
                    Some(theme) => OverlayAction::close_and_run(|app| PickerChoice::PreviewTheme(theme).apply(app)),
                    None => OverlayAction::Close,
                };
            }
            TextInputEvent::Navigated => {
                self.selection.handle_key(key, self.matches.len());
            }
            TextInputEvent::Edited => self.update_matches(),
        }
        if let Some(PickerChoice::SaveTheme(name)) = self.selected_choice() {
            return OverlayAction::run(|app| PickerChoice::PreviewTheme(name).apply(app));
        }
        OverlayAction::KeepOpen
    }

    fn draw(&mut self, area: Rect, _: &UiState, canvas: &mut Canvas) {
        let theme = canvas.theme;
        let list_area = if self.original_theme.is_some() {
            let [list_area, sample_area] =
                Layout::horizontal([Constraint::Length(THEME_LIST_COLUMNS), Constraint::Fill(1)])
                    .spacing(2)
                    .areas(area);
            canvas.draw_rows(sample_area, &theme_sample_rows(sample_area.width.into(), theme));
            list_area
        } else {
            area
        };
        let search_text = self.input.text().to_lowercase();
        let row = |row: usize| item_row(&self.items[self.matches[row]], &search_text, list_area.width.into(), theme);
        let empty_message = if self.items.is_empty() { id!("view-picker-empty") } else { id!("view-no-matches") };
        self.selection.draw(list_area, self.matches.len(), Some(empty_message), canvas, row);
    }
}

fn substring_matches(items: &[PickerItem], search_text: &str) -> Vec<usize> {
    (0..items.len()).filter(|index| items[*index].text.to_lowercase().contains(search_text)).collect()
}

fn fuzzy_matches(items: &[PickerItem], search_text: &str) -> Vec<usize> {
    let mut scorer = completion_menu::fuzzy_scorer(search_text);
    let mut scored = Vec::new();
    for (index, item) in items.iter().enumerate() {
        let aliases =
            if let PickerChoice::Action(command) = item.choice { command.aliases.join(" ") } else { String::new() };
        if let Some(score) = scorer(&format!("{} {} {aliases}", item.label, item.text)) {
            scored.push((Reverse(score), index));
        }
    }
    scored.sort();
    scored.into_iter().map(|(_, index)| index).collect()
}

/// If the match lies beyond two thirds of the row, the start of the text is cut to bring it into view.
fn item_row(item: &PickerItem, search_text: &str, columns: usize, theme: &Theme) -> StyledRow {
    let match_offset = item.text.to_lowercase().find(search_text).unwrap_or(0);
    let split = if match_offset > columns * 2 / 3 { match_offset } else { 0 };
    // Lowering the case can change a text's length, so the offset may not be at a boundary of the original.
    let before = head(&item.text, split);
    let after = slice(&item.text, item.text.floor_char_boundary(split)..);
    let ellipsis = if before.len() > MATCH_CONTEXT_BYTES { width::ellipsis() } else { "" };
    let text = format!("{ellipsis}{}{}", tail(before, MATCH_CONTEXT_BYTES), head(after, MAX_ITEM_BYTES));
    let left = [span(item.label.clone(), theme.accent), Span::raw(one_line(&text))];
    StyledRow::left_right(left, [span(item.key_label, theme.muted)], columns)
}

/// Shows off a theme with some Markdown, a diff, and the colours of a tool call's states.
fn theme_sample_rows(columns: usize, theme: &Theme) -> Vec<StyledRow> {
    let sample = match language() {
        Language::English => THEME_SAMPLE,
        Language::Chinese => CHINESE_THEME_SAMPLE,
    };
    let mut rows = markdown::render_text(sample, columns, theme);
    rows.push(StyledRow::default());

    let diff = Diff { added: 1, removed: 1, patch: THEME_SAMPLE_PATCH.into(), ..Diff::default() };
    let (diff_rows, _) = code::diff_rows(&diff, "a.rs", usize::MAX, columns, theme);
    rows.extend(diff_rows);
    rows.push(StyledRow::default());

    let states = [
        (tr!("view-themes-sample-ok"), theme.ok),
        (tr!("view-themes-sample-run"), theme.running),
        (tr!("view-themes-sample-ask"), theme.warning),
        (tr!("view-themes-sample-fail"), theme.error),
    ];
    rows.push(StyledRow::from_spans(states.map(|(word, style)| span(word + "  ", style))));
    rows
}
