//! Shows where a fetched plugin is from and what it would run and add, and installs it on `y`.

use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;

use crate::i18n::{Message, id, msg, tr};
use crate::protocol::{Command, MarketplaceCommand, PluginReview, PluginReviewTopic};
use crate::text::escape_unprintable;
use crate::ui::draw::{Canvas, StyledRow, Theme, wrap};
use crate::ui::overlay::{KeyHints, Overlay, OverlayAction, ScrollView};
use crate::ui::state::UiState;

const INDENT: &str = "  ";

pub(super) struct PluginReviewDialog {
    review: Arc<PluginReview>,
    rows: Vec<StyledRow>,
    /// The width that `rows` were laid out for.
    columns: usize,
    last_command_row: usize,
    /// A long page must not hide a command from someone who agrees at once.
    has_shown_commands: bool,
    scroll_view: ScrollView,
}

impl PluginReviewDialog {
    pub fn open(review: Arc<PluginReview>) -> Box<dyn Overlay> {
        Box::new(Self {
            review,
            rows: Vec::new(),
            columns: 0,
            last_command_row: 0,
            has_shown_commands: false,
            scroll_view: ScrollView::default(),
        })
    }

    fn lay_out(&mut self, theme: &Theme) {
        self.rows.clear();
        for section in &self.review.sections {
            let is_commands = section.topic == PluginReviewTopic::Commands;
            let style = if is_commands && self.review.runs_commands { theme.warning } else { theme.heading };
            self.rows.extend(wrap::plain(&section.heading.localized(), style, self.columns));
            for line in &section.lines {
                self.rows.extend(indented_rows(line, self.columns));
            }
            if is_commands {
                self.last_command_row = self.rows.len().saturating_sub(1);
            }
            self.rows.push(StyledRow::default());
        }
        for warning in &self.review.warnings {
            let warning = msg!("cli-warning", warning = warning).localized();
            self.rows.extend(wrap::plain(&warning, theme.warning, self.columns));
        }
        self.rows.extend(wrap::plain(&self.review.description, theme.muted, self.columns));
    }
}

/// Nothing in the line is hidden, and it cannot pose as a further line.
fn indented_rows(line: &Message, columns: usize) -> impl Iterator<Item = StyledRow> + use<> {
    let text = escape_unprintable(line.localized().trim_end()).replace('\n', "\\n");
    let rows = wrap::plain(&text, Style::new(), columns.saturating_sub(2 * INDENT.len()).max(1));
    rows.into_iter().enumerate().map(|(index, row)| row.prefixed(Span::raw(INDENT.repeat(1 + index.min(1)))))
}

impl Overlay for PluginReviewDialog {
    fn title(&self, _: &UiState) -> String {
        let title = tr!("market-review-title", name = &self.review.name);
        if self.scroll_view.overflows() {
            tr!("view-page-title-scrolled", title = title, position = self.scroll_view.position_label())
        } else {
            title
        }
    }

    fn key_hints(&self) -> KeyHints {
        &[("y", id!("market-hint-install")), ("Up Down PgUp PgDn", id!("view-hint-scroll"))]
    }

    fn is_full_width(&self) -> bool {
        true
    }

    fn handle_key(&mut self, key: KeyEvent, _: &UiState) -> OverlayAction {
        match key.code {
            KeyCode::Char('y' | 'Y') if self.has_shown_commands => {
                let name = self.review.name.clone();
                let revision = self.review.revision.clone();
                OverlayAction::close_and_send(Command::Marketplace(MarketplaceCommand::Install { name, revision }))
            }
            KeyCode::Char('y' | 'Y') => {
                self.scroll_view.handle_key(KeyCode::PageDown.into());
                OverlayAction::ShowMessage(id!("market-review-more"))
            }
            KeyCode::Char('n' | 'N') => OverlayAction::Close,
            _ => {
                self.scroll_view.handle_key(key);
                OverlayAction::KeepOpen
            }
        }
    }

    fn draw(&mut self, area: Rect, _: &UiState, canvas: &mut Canvas) {
        if self.columns != usize::from(area.width) {
            self.columns = area.width.into();
            self.lay_out(canvas.theme);
        }
        self.scroll_view.draw(area, &self.rows, canvas);
        self.has_shown_commands |= (self.last_command_row..self.rows.len()).any(|row| !self.scroll_view.hides(row));
    }
}
