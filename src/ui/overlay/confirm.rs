//! A dialog that asks yes or no before something is done.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::{AppAction, KeyHints, Overlay, OverlayAction};
use crate::i18n::{Message, MessageId};
use crate::text::input_method::yes_or_no;
use crate::ui::app::App;
use crate::ui::draw::{Canvas, wrap};
use crate::ui::state::UiState;

/// Explains an action, and runs it if the user presses `y`.
pub struct ConfirmDialog {
    title: MessageId,
    hints: KeyHints,
    /// It is called for each frame, because a turn can go on behind the dialog and change what is at stake.
    explain: Box<dyn Fn(&UiState) -> Message>,
    on_yes: Option<AppAction>,
}

impl ConfirmDialog {
    pub fn open(
        title: MessageId,
        hints: KeyHints,
        explain: impl Fn(&UiState) -> Message + 'static,
        on_yes: impl FnOnce(&mut App) + 'static,
    ) -> Box<dyn Overlay> {
        Box::new(Self { title, hints, explain: Box::new(explain), on_yes: Some(Box::new(on_yes)) })
    }
}

impl Overlay for ConfirmDialog {
    fn title(&self, _: &UiState) -> String {
        self.title.localized()
    }

    fn key_hints(&self) -> KeyHints {
        self.hints
    }

    fn handle_key(&mut self, key: KeyEvent, _: &UiState) -> OverlayAction {
        let KeyCode::Char(typed) = key.code else { return OverlayAction::KeepOpen };
        match yes_or_no(&typed.to_string()) {
            Some(true) => self.on_yes.take().map_or(OverlayAction::Close, OverlayAction::CloseAndRun),
            Some(false) => OverlayAction::Close,
            None => OverlayAction::KeepOpen,
        }
    }

    fn draw(&mut self, area: Rect, state: &UiState, canvas: &mut Canvas) {
        let explanation = (self.explain)(state).localized();
        canvas.draw_rows(area, &wrap::plain(&explanation, Style::new(), area.width.into()));
    }
}
