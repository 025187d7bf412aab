//! The transcript as the text that it was made from, for searching, copying and the pager.

use std::sync::Arc;

use super::ChatTranscript;
use super::block::{ChatBlock, ChatBlockContent};
use crate::i18n::{MessageId, id};
use crate::text::{format, sanitize};
use crate::ui::draw::{StyledRow, Theme};
use crate::ui::markdown::{MarkdownSegment, MarkdownSegmentKind, MarkdownSegmenter};
use crate::ui::race;

const PAGER_TABLE_COLUMNS: usize = 100;

/// A block of the transcript and, if it is an uncut reply, one of its segments.
#[derive(Clone, Copy)]
pub struct ChatPlace {
    pub(super) block: usize,
    pub(super) segment: usize,
}

impl ChatTranscript {
    /// Every line that is not blank, the newest first, with its place and a label for the kind of block.
    pub fn searchable_lines(&self) -> Vec<(ChatPlace, MessageId, Arc<str>)> {
        let mut lines = Vec::new();
        for (index, block) in self.blocks.iter().enumerate() {
            let mut add = |kind: MessageId, segment: usize, text: &str| {
                let filled = text.lines().filter(|line| !line.trim().is_empty());
                lines.extend(filled.map(|line| (ChatPlace { block: index, segment }, kind, line.into())));
            };
            match &block.content {
                ChatBlockContent::User { text, .. } => add(id!("ui-block-user"), 0, text),
                ChatBlockContent::Race(record, _) => add(id!("ui-block-user"), 0, &record.prompt),
                ChatBlockContent::Markdown(_) | ChatBlockContent::UncutReply(_) => {
                    for (number, segment) in block.segments().iter().enumerate() {
                        add(id!("ui-block-answer"), number, &segment.source);
                    }
                }
                ChatBlockContent::Tool(tool) => {
                    add(id!("ui-block-tool"), 0, &tool.subject);
                    add(id!("ui-block-tool"), 0, &tool.output);
                }
                ChatBlockContent::Reasoning { text, .. } => add(id!("ui-block-reasoning"), 0, text),
                ChatBlockContent::Notice(_, text) => add(id!("ui-block-notice"), 0, text),
            }
        }
        lines.reverse();
        lines
    }

    /// The source of the latest answer's last code block, or else the whole answer.
    pub fn last_code_block_or_answer(&self) -> Option<(MessageId, String)> {
        let segments = merge_continued_segments(MarkdownSegmenter::cut(&self.last_answer));
        if let Some(code) = code_blocks(&segments).next_back() {
            return Some((id!("ui-block-last-code"), code));
        }
        if self.last_answer.is_empty() {
            return None;
        }
        Some((id!("ui-block-answer"), self.last_answer.clone()))
    }

    /// The user's messages and the answers, each with a label. An answer's code blocks are listed before it.
    pub fn copyable_items(&self) -> Vec<(MessageId, String)> {
        let mut items = Vec::new();
        for blocks in self.message_groups() {
            match &blocks[0].content {
                ChatBlockContent::User { text, .. } => items.push((id!("ui-block-user"), text.clone())),
                ChatBlockContent::Markdown(_) | ChatBlockContent::UncutReply(_) => {
                    let segments = segments_of(blocks);
                    items.extend(code_blocks(&segments).map(|code| (id!("ui-block-code"), code)));
                    items.push((id!("ui-block-answer"), as_markdown(&segments)));
                }
                ChatBlockContent::Reasoning { .. }
                | ChatBlockContent::Tool(_)
                | ChatBlockContent::Race(..)
                | ChatBlockContent::Notice(..) => {}
            }
        }
        items
    }

    /// The whole transcript, sanitised for a pager.
    pub fn as_text(&self) -> String {
        let texts = self.message_groups().map(|blocks| match &blocks[0].content {
            ChatBlockContent::User { text, .. } => format!("> {}", text.replace('\n', "\n> ")),
            ChatBlockContent::Markdown(_) | ChatBlockContent::UncutReply(_) => as_markdown(&segments_of(blocks)),
            ChatBlockContent::Race(record, table) => {
                let rows = race::rows::chat_rows(record, table.as_deref(), PAGER_TABLE_COLUMNS, &Theme::default());
                rows.iter().map(StyledRow::plain_text).collect::<Vec<_>>().join("\n")
            }
            ChatBlockContent::Tool(tool) => format!("[{} {}]\n{}", tool.name, tool.subject, tool.output.trim_end()),
            ChatBlockContent::Reasoning { text, .. } | ChatBlockContent::Notice(_, text) => {
                format!("({})", text.trim())
            }
        });
        let text = texts.collect::<Vec<_>>().join("\n\n") + "\n";
        sanitize(&text).into_owned()
    }

    /// Groups the blocks of each answer. Every other block is a group of its own, and no group is empty.
    fn message_groups(&self) -> impl Iterator<Item = &[ChatBlock]> {
        self.blocks.chunk_by(|block, next| is_answer(block) && is_answer(next))
    }
}

fn is_answer(block: &ChatBlock) -> bool {
    matches!(block.content, ChatBlockContent::Markdown(_) | ChatBlockContent::UncutReply(_))
}

fn segments_of(blocks: &[ChatBlock]) -> Vec<MarkdownSegment> {
    merge_continued_segments(blocks.iter().flat_map(ChatBlock::segments).collect())
}

/// Joins the segments that were split only for their size.
fn merge_continued_segments(segments: Vec<MarkdownSegment>) -> Vec<MarkdownSegment> {
    let mut whole = Vec::<MarkdownSegment>::new();
    for next in segments {
        match whole.last_mut() {
            Some(last) if next.continued && next.kind == last.kind => last.source += &next.source,
            _ => whole.push(next),
        }
    }
    whole
}

fn code_blocks(segments: &[MarkdownSegment]) -> impl DoubleEndedIterator<Item = String> {
    let code = segments.iter().filter(|segment| segment.kind != MarkdownSegmentKind::Prose);
    code.map(|segment| segment.source.trim_end_matches(['\r', '\n']).to_owned())
}

fn as_markdown(segments: &[MarkdownSegment]) -> String {
    let text = |MarkdownSegment { kind, source, .. }: &MarkdownSegment| match kind {
        MarkdownSegmentKind::Prose => source.trim_matches(['\r', '\n']).to_owned(),
        MarkdownSegmentKind::Code { language } => format::code_block(language, source.trim_end_matches(['\r', '\n'])),
    };
    segments.iter().map(text).collect::<Vec<_>>().join("\n\n")
}
