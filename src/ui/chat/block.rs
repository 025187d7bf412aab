//! One piece of the transcript and its rows at the last width asked for.

use ratatui::style::Style;
use std::time::Duration;

use super::ToolRun;
use crate::text::language::{phrase, plural, sentence, tr};
use crate::text::{format, head, tail};
use crate::ui::draw::{LaidOut, Row, Theme, hang, span, wrap};
use crate::ui::markdown::{self, Segment};

const INDENT: &str = "  ";
/// While the model thinks, folded reasoning shows its latest rows.
const THINKING_ROWS: usize = 3;
/// Open reasoning is wrapped again with each delta, so only this much of it is shown until it ends.
const LIVE_REASONING_BYTES: usize = 8 << 10;
/// A longer message is folded to its first rows, so that a paste does not push the conversation away.
const USER_ROWS: usize = 24;
const FOLDED_USER_ROWS: usize = 8;
const FOLDED_USER_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tone {
    Quiet,
    Warning,
    Error,
}

pub enum Content {
    User {
        text: String,
        open: bool,
    },
    /// No duration yet means that the model is still thinking.
    Reasoning {
        text: String,
        duration_ms: Option<u64>,
        open: bool,
    },
    Markdown(Segment),
    Tool(Box<ToolRun>),
    Notice(Tone, String),
}

pub struct Block {
    serial: u64,
    pub content: Content,
    laid_out: LaidOut,
}

impl Block {
    pub fn new(serial: u64, content: Content) -> Self {
        Self { serial, content, laid_out: LaidOut::default() }
    }

    pub fn edit(&mut self) -> &mut Content {
        self.forget_rows();
        &mut self.content
    }

    pub fn forget_rows(&mut self) {
        self.laid_out.forget();
    }

    #[cfg(test)]
    pub fn is_laid_out(&self) -> bool {
        self.laid_out.has_rows()
    }

    /// Calls that take one row each read best as a list without gaps.
    pub fn is_compact_tool(&self) -> bool {
        matches!(&self.content, Content::Tool(run) if !run.has_body())
    }

    pub fn rows(&mut self, columns: usize, theme: &Theme) -> &[Row] {
        self.laid_out.at(columns, || lay_out(&self.content, self.serial, columns, theme))
    }
}

fn lay_out(content: &Content, serial: u64, columns: usize, theme: &Theme) -> Vec<Row> {
    let room = columns.saturating_sub(INDENT.len());
    let indented = |rows| hang(span(INDENT, Style::new()), rows);
    match content {
        Content::User { text, open } => {
            let shown = if *open { text } else { head(text, FOLDED_USER_BYTES) };
            let mut rows = wrap::plain(shown, Style::new(), room);
            if !open && (rows.len() > USER_ROWS || shown.len() < text.len()) {
                let (lines, size) = (plural(text.lines().count(), "line"), format::bytes(text.len() as u64));
                rows.truncate(FOLDED_USER_ROWS);
                rows.extend(wrap::plain(
                    &phrase!("[{lines}, {size} in all; click or /pager to read]"),
                    theme.muted,
                    room,
                ));
            }
            hang(span("> ", theme.accent), rows).into_iter().map(|row| row.filled(theme.user)).collect()
        }
        Content::Reasoning { text, duration_ms, open } => indented(reasoning(text, *duration_ms, *open, room, theme)),
        Content::Markdown(segment) => indented(markdown::render(segment, serial, room, theme)),
        Content::Tool(run) => run.chat_rows(columns, theme),
        Content::Notice(tone, text) => {
            let (mark, style) = match tone {
                Tone::Quiet => (INDENT, theme.muted),
                Tone::Warning => ("! ", theme.warning),
                Tone::Error => ("! ", theme.error),
            };
            hang(span(mark, style), wrap::plain(&sentence(text), style, room))
        }
    }
}

fn reasoning(text: &str, duration_ms: Option<u64>, open: bool, columns: usize, theme: &Theme) -> Vec<Row> {
    let title = duration_ms
        .map_or(tr("thinking").to_owned(), |ms| phrase!("thought for {}", format::duration(Duration::from_millis(ms))));
    let title = Row::text(format!("{} {title}", if open { '-' } else { '+' }), theme.muted);
    let wrapped = |text: &str| wrap::plain(text.trim(), theme.reasoning, columns.saturating_sub(2));
    let body = match (open, duration_ms) {
        (true, Some(_)) => wrapped(text),
        (true, None) => wrapped(tail(text, LIVE_REASONING_BYTES)),
        (false, Some(_)) => Vec::new(),
        (false, None) => {
            let mut rows = wrapped(tail(text, LIVE_REASONING_BYTES));
            rows.retain(|row| row.width() > 0);
            rows.split_off(rows.len().saturating_sub(THINKING_ROWS))
        }
    };
    let bar = span(format!("{} ", theme.glyphs.vertical), theme.rule);
    std::iter::once(title).chain(body.into_iter().map(|row| row.prefixed(bar.clone()))).collect()
}
