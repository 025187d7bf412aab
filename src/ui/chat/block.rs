//! One block of the transcript, and how it is laid out as rows.

use std::rc::Rc;
use std::time::Duration;

use ratatui::style::Style;

use super::ToolCallView;
use crate::i18n::{id, msg, tr};
use crate::protocol::RaceRecord;
use crate::text::{format, head, tail};
use crate::ui::draw::{RowCache, StyledRow, Theme, hanging_indent, label, span, wrap};
use crate::ui::markdown::{self, MarkdownSegment, MarkdownSegmenter};
use crate::ui::race::{self, RaceTable};

const INDENT: &str = "  ";
/// While the model thinks, folded reasoning shows its latest rows.
const THINKING_ROWS: usize = 3;
/// Open reasoning is wrapped again with each delta, so only this much of it is shown until it ends.
const LIVE_REASONING_BYTES: usize = 8 << 10;
/// A longer message is folded to its first rows, so that a paste does not push the conversation away.
const MAX_UNFOLDED_USER_ROWS: usize = 24;
const FOLDED_USER_ROWS: usize = 8;
const FOLDED_USER_BYTES: usize = 16 << 10;

/// How serious a notice is, which decides its mark and colour.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoticeLevel {
    Info,
    Warning,
    Error,
}

/// What a block shows, before it is laid out.
pub enum ChatBlockContent {
    User {
        text: String,
        expanded: bool,
    },
    Reasoning {
        text: String,
        /// This is `None` while the model is still thinking.
        duration_ms: Option<u64>,
        expanded: bool,
    },
    Markdown(MarkdownSegment),
    /// All the Markdown of a reply from the log. Most are never looked at, so they are not cut into a block for each segment.
    UncutReply(String),
    Tool(Box<ToolCallView>),
    /// It has no table until the worker has sent the races.
    Race(Box<RaceRecord>, Option<Rc<RaceTable>>),
    /// The text is already translated.
    Notice(NoticeLevel, String),
}

/// A block of the transcript, with its rows at the width that was last asked for.
pub struct ChatBlock {
    id: u64,
    pub content: ChatBlockContent,
    row_cache: RowCache,
}

impl ChatBlock {
    pub fn new(id: u64, content: ChatBlockContent) -> Self {
        Self { id, content, row_cache: RowCache::default() }
    }

    /// Discards the rows, since the caller is about to change what they show.
    pub fn content_mut(&mut self) -> &mut ChatBlockContent {
        self.invalidate_layout();
        &mut self.content
    }

    pub fn invalidate_layout(&mut self) {
        self.row_cache.invalidate();
    }

    #[cfg(test)]
    pub fn is_laid_out(&self) -> bool {
        self.row_cache.has_rows()
    }

    pub fn as_tool(&self) -> Option<&ToolCallView> {
        if let ChatBlockContent::Tool(tool) = &self.content { Some(tool) } else { None }
    }

    /// Whether this is a tool call of one row. Such calls read best as a list without gaps.
    pub fn is_compact_tool(&self) -> bool {
        self.as_tool().is_some_and(|tool| !tool.has_body())
    }

    /// The Markdown that it shows, if it is an answer or part of one.
    pub fn segments(&self) -> Vec<MarkdownSegment> {
        match &self.content {
            ChatBlockContent::Markdown(segment) => vec![segment.clone()],
            ChatBlockContent::UncutReply(text) => MarkdownSegmenter::cut(text),
            _ => Vec::new(),
        }
    }

    /// How many of its rows come before its segment with this index.
    pub fn rows_above_segment(&self, segment: usize, columns: usize, theme: &Theme) -> usize {
        let mut earlier = self.segments();
        earlier.truncate(segment);
        markdown::render_segments(&earlier, columns.saturating_sub(INDENT.len()), theme).len()
    }

    pub fn rows(&mut self, columns: usize, theme: &Theme) -> &[StyledRow] {
        self.row_cache.get_or_layout(columns, || lay_out(&self.content, self.id, columns, theme))
    }
}

fn lay_out(content: &ChatBlockContent, id: u64, columns: usize, theme: &Theme) -> Vec<StyledRow> {
    let room = columns.saturating_sub(INDENT.len());
    let indented = |rows| hanging_indent(span(INDENT, Style::new()), rows);
    match content {
        ChatBlockContent::User { text, expanded } => user_rows(text, *expanded, room, theme),
        ChatBlockContent::Reasoning { text, duration_ms, expanded } => {
            indented(reasoning_rows(text, *duration_ms, *expanded, room, theme))
        }
        ChatBlockContent::Markdown(segment) => indented(markdown::render(segment, id, room, theme)),
        ChatBlockContent::UncutReply(text) => indented(markdown::render_text(text, room, theme)),
        ChatBlockContent::Tool(tool) => tool.chat_rows(columns, theme),
        ChatBlockContent::Race(record, table) => race::rows::chat_rows(record, table.as_deref(), columns, theme),
        ChatBlockContent::Notice(level, text) => {
            let (mark, style) = match level {
                NoticeLevel::Info => (INDENT, theme.muted),
                NoticeLevel::Warning => ("! ", theme.warning),
                NoticeLevel::Error => ("! ", theme.error),
            };
            hanging_indent(span(mark, style), wrap::plain(text, style, room))
        }
    }
}

fn user_rows(text: &str, expanded: bool, columns: usize, theme: &Theme) -> Vec<StyledRow> {
    let shown = if expanded { text } else { head(text, FOLDED_USER_BYTES) };
    let mut rows = wrap::plain(shown, Style::new(), columns);
    if !expanded && (rows.len() > MAX_UNFOLDED_USER_ROWS || shown.len() < text.len()) {
        let lines = msg!("common-lines", count = text.lines().count());
        let hint = tr!("ui-chat-folded-message", lines = lines, size = format::bytes_label(text.len() as u64));
        rows.truncate(FOLDED_USER_ROWS);
        rows.extend(wrap::plain(&hint, theme.muted, columns));
    }
    let rows = hanging_indent(span("> ", theme.accent), rows);
    rows.into_iter().map(|row| row.with_background(theme.user)).collect()
}

fn reasoning_rows(
    text: &str,
    duration_ms: Option<u64>,
    expanded: bool,
    columns: usize,
    theme: &Theme,
) -> Vec<StyledRow> {
    let title = match duration_ms {
        Some(ms) => tr!("ui-chat-thought-for", duration = format::duration(Duration::from_millis(ms))),
        None => label(id!("ui-activity-thinking")).to_owned(),
    };
    let fold_mark = if expanded { '-' } else { '+' };
    let wrapped = |text: &str| wrap::plain(text.trim(), theme.reasoning, columns.saturating_sub(2));
    let body = match (expanded, duration_ms) {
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
    let mut rows = vec![StyledRow::text(format!("{fold_mark} {title}"), theme.muted)];
    rows.extend(body.into_iter().map(|row| row.prefixed(bar.clone())));
    rows
}
