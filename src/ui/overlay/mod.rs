//! Views that open over the chat. They form a stack: the top one gets the keys, and Esc closes it.
//!
//! A new one implements [`Overlay`], here or in the file of its command, and is opened with `App::open`.

mod authorship;
mod blame;
mod board;
mod compare;
mod confirm;
mod context_inspector;
mod cost_charts;
mod cost_races;
mod elicitation;
mod file_changes;
mod git_rows;
mod help;
mod inbox;
mod job_view;
mod listing_browser;
mod listing_config;
mod marketplace;
mod model_picker;
mod pages;
mod permissions;
mod picker;
mod race;
mod review;
mod rewind;
mod scheduled_jobs;
mod scroll_view;
pub mod selection;
mod session_picker;
mod setup;
mod stack;
mod step_details;
mod step_revert;
mod subagent_changes;
mod subagent_tree;
mod switching;
pub mod text_input;
mod tool_log_and_jobs;
mod transcript;
mod transcript_pane;
mod tree;

use crossterm::event::KeyEvent;
use ratatui::layout::{Constraint, Layout, Margin, Position, Rect};

pub use authorship::AuthorshipList;
pub use blame::BlameView;
pub use board::TaskBoardView;
pub use confirm::ConfirmDialog;
pub use context_inspector::ContextInspector;
pub use cost_charts::CostChartsView;
pub use elicitation::ElicitationDialog;
pub use inbox::InboxList;
pub use job_view::JobView;
pub use listing_browser::ListingBrowser;
pub use marketplace::{MarketplaceBrowser, MarketplaceList};
pub use model_picker::ModelPicker;
pub use pages::ReadOnlyPage;
pub use permissions::PermissionRuleList;
pub use picker::{PickerChoice, PickerItem, PickerMatchMode, SearchPicker};
pub use race::RaceView;
pub use review::{ReviewNotes, ReviewScreen};
pub use rewind::RewindDialog;
pub use scheduled_jobs::ScheduledJobList;
pub use scroll_view::ScrollView;
pub use session_picker::SessionPicker;
pub use setup::SetupDialog;
pub use stack::{AppAction, OverlayAction, OverlayStack, RefreshReason};
pub use step_revert::StepRevertDialog;
pub use subagent_tree::SubagentTreeView;
pub use switching::PeerOverview;
pub use text_input::TextInput;
pub use tool_log_and_jobs::{BackgroundJobList, ToolLogView};
pub use tree::SessionTreeView;

use super::draw::{Canvas, StyledRow, Theme, span, wrap};
use super::state::UiState;
use crate::i18n::{Message, MessageId, tr};
use crate::protocol::{Command, Query, QueryResult};

const MAX_FOOTER_ROWS: usize = 3;

/// Keys, each with what it does.
pub type KeyHints = &'static [(&'static str, MessageId)];

/// When an overlay's queries are sent again.
#[derive(Clone, Copy)]
pub enum RefreshPolicy {
    /// For a query that is costly, or whose result cannot change.
    Never,
    /// After a command, and when a scheduled job, a memory or a server has changed.
    WhenListsChange,
    /// Also whenever the session moves on, as it does with each step of a turn.
    Always,
}

/// A view or a dialog that covers the chat.
pub trait Overlay {
    /// The title in the user's language.
    fn title(&self, state: &UiState) -> String;

    fn key_hints(&self) -> KeyHints;

    fn handle_key(&mut self, key: KeyEvent, state: &UiState) -> OverlayAction;

    fn draw(&mut self, area: Rect, state: &UiState, canvas: &mut Canvas);

    /// Whether it also covers the side panel.
    fn is_full_width(&self) -> bool {
        false
    }

    /// The field that is being typed in. While there is one, even Esc comes to [`Overlay::handle_key`].
    fn text_input(&mut self) -> Option<&mut TextInput> {
        None
    }

    /// Whether it gets pastes and every key that is not global, Esc and Ctrl+C too, as a command's terminal has to.
    fn takes_raw_input(&self) -> bool {
        false
    }

    /// It is called only on an overlay that takes raw input.
    fn handle_paste(&mut self, _: &str) -> OverlayAction {
        OverlayAction::KeepOpen
    }

    /// Where the terminal's cursor belongs after the last draw, if not in a field.
    fn caret(&self) -> Option<Position> {
        None
    }

    /// The queries whose results it shows at the moment. They are sent in order, one at a time: each when it first
    /// appears here, and then again by the [`RefreshPolicy`].
    fn queries(&self, _: &UiState) -> Vec<Query> {
        Vec::new()
    }

    fn refresh_policy(&self) -> RefreshPolicy {
        RefreshPolicy::Always
    }

    /// How often the queries are also repeated by the clock, for what other processes change without any event here.
    fn poll_interval(&self) -> Option<std::time::Duration> {
        None
    }

    /// A result can come at any moment, so this must keep the user's selection, marks and scroll position.
    fn on_query_result(&mut self, _: &Query, _: QueryResult) {}

    fn on_query_failed(&mut self, _: &Query, _: &Message) {}

    /// Whether Esc stops a task that this overlay has started, instead of closing it.
    fn escape_stops_task(&self, _: &UiState) -> bool {
        false
    }

    /// What to send if it is closed with no answer. An overlay that has this is closed when the turn ends.
    fn cancel_command(&self) -> Option<Command> {
        None
    }
}

/// Draws an overlay with its title and footer, and returns where the terminal's cursor belongs.
pub fn draw(
    overlay: &mut dyn Overlay,
    area: Rect,
    state: &UiState,
    status_message: Option<&str>,
    canvas: &mut Canvas,
) -> Option<Position> {
    let theme = canvas.theme;
    let inset = |area: Rect| area.inner(Margin::new(1, 0));
    let columns = usize::from(inset(area).width);
    let input_fills_body = overlay.text_input().is_some_and(|input| input.is_multiline);
    let has_input_row = overlay.text_input().is_some() && !input_fills_body;
    let mut footer_rows = match status_message {
        Some(message) => wrap::plain(message, theme.warning, columns),
        None => key_hint_rows(overlay, columns, theme),
    };
    footer_rows.truncate(MAX_FOOTER_ROWS.max(usize::from(area.height) / 4));
    let [title, upper_rule, body, lower_rule, input_row, footer] = Layout::vertical([
        Constraint::Length(1),
        Constraint::Length(1),
        Constraint::Fill(1),
        Constraint::Length(1),
        Constraint::Length(has_input_row.into()),
        Constraint::Length(footer_rows.len() as u16),
    ])
    .areas(area);

    // The body comes first, because a title can show how far it is scrolled.
    if !input_fills_body {
        overlay.draw(inset(body), state, canvas);
    }
    let heading = span(overlay.title(state), theme.heading);
    let reminder =
        state.is_waiting_for_user().then(|| span(format!("   {}", tr!("command-question-behind")), theme.warning));
    canvas.draw_row(inset(title), &StyledRow::left_right([heading], reminder, columns));
    canvas.draw_rule(upper_rule, theme.glyphs.horizontal, theme.rule);
    canvas.draw_rule(lower_rule, theme.glyphs.horizontal, theme.rule);
    canvas.draw_rows(inset(footer), &footer_rows);
    match overlay.text_input() {
        Some(input) => input.draw(inset(if input_fills_body { body } else { input_row }), canvas),
        None => overlay.caret(),
    }
}

fn key_hint_rows(overlay: &mut dyn Overlay, columns: usize, theme: &Theme) -> Vec<StyledRow> {
    let escape = if overlay.text_input().is_some() { tr!("command-hint-cancel") } else { tr!("command-hint-close") };
    let mut hints = vec![("Esc", escape)];
    hints.extend(overlay.key_hints().iter().map(|(key, meaning)| (*key, meaning.localized())));
    StyledRow::wrapped_key_hints(&hints, columns, theme)
}
