//! What an empty chat shows: a line of advice, or with the demo model a short tour.

use ratatui::style::Style;
use ratatui::text::Span;

use super::commands::{subagents, tree};
use super::draw::{StyledRow, Theme, hanging_indent, span, wrap};
use super::state::UiState;
use crate::i18n::tr;

pub fn rows(state: &UiState, columns: usize, theme: &Theme) -> Vec<StyledRow> {
    let introduction = if state.profile.demo { tr!("command-welcome-demo") } else { tr!("command-welcome") };
    let mut rows = Vec::new();
    if let Some(notice) = &state.welcome_notice {
        rows.extend(wrap::plain(&notice.localized(), theme.accent, columns));
        rows.push(StyledRow::default());
    }
    rows.extend(wrap::plain(&introduction, Style::new(), columns));
    rows.push(StyledRow::default());
    if state.profile.demo {
        rows.extend(demo_tour_rows(columns, theme));
    }
    rows
}

fn demo_tour_rows(columns: usize, theme: &Theme) -> Vec<StyledRow> {
    let tour = [
        ("/race".to_owned(), tr!("race-tour")),
        (tr!("command-tour-cache-prompt"), tr!("command-tour-cache")),
        (tr!("command-tour-subagents-prompt"), tr!("command-tour-subagents", key = subagents::AGENTS.key_label())),
        (tr!("command-tour-rewind-prompt"), tr!("command-tour-rewind", key = tree::TREE.key_label())),
        (tr!("command-tour-help-prompt"), tr!("command-tour-help")),
    ];
    let mut rows = Vec::new();
    for (prompt, description) in tour {
        rows.push(StyledRow::from_spans([span("> ", theme.muted), span(prompt, theme.inline_code)]));
        let description = wrap::plain(&description, theme.muted, columns.saturating_sub(2));
        rows.extend(hanging_indent(Span::raw("  "), description));
    }
    rows.push(StyledRow::default());
    rows.push(StyledRow::from_spans([
        span("/setup", theme.inline_code),
        span(format!("  {}", tr!("command-tour-setup")), theme.muted),
    ]));
    rows
}
