//! The chat transcript, as a list of blocks. Each keeps its source text, and only those in view are laid out.

mod block;
mod changed_files;
mod note;
mod plain_text;
mod tool_call;
mod viewport;

use std::path::Path;
use std::rc::Rc;
use std::time::Instant;

pub use block::NoticeLevel;
pub use plain_text::ChatPlace;
pub use tool_call::{ToolCallState, ToolCallView, todo_row};

use self::block::{ChatBlock, ChatBlockContent};
use self::viewport::ChatViewport;
use super::markdown::MarkdownSegmenter;
use super::race::RaceTable;
use crate::i18n::{Message, msg, tr};
use crate::protocol::{
    AssistantMessage, CallId, EntryBody, FileChanges, InboxItem, Note, ReductionKind, ScheduledRunOutcome,
    SubagentRecord, TurnEnd, UserMessage,
};
use crate::text::format;

/// A block is laid out whole, so a longer reply would hold up the frame that first shows it.
const MAX_UNCUT_REPLY_BYTES: usize = 12 << 10;

/// One agent's conversation as the screen shows it, with its scroll position.
#[derive(Default)]
pub struct ChatTranscript {
    blocks: Vec<ChatBlock>,
    /// This is not reset with the session, since the highlighter caches a block's colours by its id.
    last_block_id: u64,
    streaming_reply: Option<StreamingReply>,
    /// The indices of the blocks that are tool calls, in order.
    tool_blocks: Vec<usize>,
    /// The indices of the blocks that are races.
    race_blocks: Vec<usize>,
    reasoning_expanded: bool,
    last_answer: String,
    viewport: ChatViewport,
}

/// A reply that is still arriving.
struct StreamingReply {
    first_block: usize,
    segmenter: MarkdownSegmenter,
    /// The blocks from this index on may change with each delta.
    unfinished_from: usize,
    /// Whether the first block of the reply holds its reasoning.
    has_reasoning: bool,
    started: Instant,
}

impl ChatTranscript {
    pub fn clear(&mut self) {
        *self =
            Self { last_block_id: self.last_block_id, reasoning_expanded: self.reasoning_expanded, ..Self::default() };
    }

    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    /// Shows an entry of the log, live or on resume.
    pub fn add_entry(&mut self, body: &EntryBody, workspace: &Path) {
        match body {
            EntryBody::User(message) => self.add_user_message(message),
            EntryBody::Note(note) => self.add_note(note),
            EntryBody::Assistant(message) => self.add_assistant_message(message, workspace),
            EntryBody::ToolResult(result) => self.update_tool(&result.call, |tool| tool.finish(result)),
            EntryBody::Files(files) => self.add_file_changes(files),
            EntryBody::TurnEnd(TurnEnd::Done) => {}
            EntryBody::TurnEnd(TurnEnd::Interrupted) => self.add_notice(NoticeLevel::Info, msg!("ui-chat-interrupted")),
            // The race's table says so already.
            EntryBody::TurnEnd(TurnEnd::Failed { message }) if *message == msg!("branch-none-passed") => {}
            EntryBody::TurnEnd(TurnEnd::Failed { message }) => self.add_notice(NoticeLevel::Error, message),
            EntryBody::TurnEnd(TurnEnd::Braked { message, .. }) => self.add_notice(NoticeLevel::Warning, message),
            EntryBody::Reduction(reduction) if reduction.rung == ReductionKind::Manual => {}
            EntryBody::Reduction(reduction) => {
                let level =
                    if reduction.rung == ReductionKind::Snip { NoticeLevel::Warning } else { NoticeLevel::Info };
                let description = reduction.describe(format::compact_count);
                self.add_notice(level, msg!("ui-chat-context-reduced", description = description));
            }
            EntryBody::Rewind(rewind) => {
                self.abandon_running_tools();
                for note in &rewind.notes {
                    // The note's first line introduces the summary to the model.
                    if note.topic == Note::BRANCH
                        && let Some((_, summary)) = note.text.split_once('\n')
                    {
                        self.add_notice(NoticeLevel::Info, msg!("ui-chat-branch-summary", summary = summary));
                    }
                }
            }
            EntryBody::Race(record) => {
                let index = self.add_before_streaming_reply(ChatBlockContent::Race(Box::new(record.clone()), None));
                self.race_blocks.push(index);
            }
            EntryBody::Setup(_)
            | EntryBody::Request(_)
            | EntryBody::Authorship(_)
            | EntryBody::Label(_)
            | EntryBody::Title { .. }
            | EntryBody::Fork(_)
            | EntryBody::Goal(_)
            | EntryBody::Agent(_)
            | EntryBody::Board(_)
            | EntryBody::BranchStart { .. }
            | EntryBody::BranchEnd(_)
            | EntryBody::Folder { .. }
            | EntryBody::Unknown => {}
        }
    }

    /// If the transcript ends in an uncut reply, cuts it, so that the first frame lays out only the part in view.
    pub fn cut_final_reply(&mut self) {
        if let Some(reply) = self.blocks.pop_if(|block| matches!(block.content, ChatBlockContent::UncutReply(_))) {
            for segment in reply.segments() {
                self.push(ChatBlockContent::Markdown(segment));
            }
        }
    }

    pub fn add_notice(&mut self, level: NoticeLevel, message: impl Into<Message>) {
        self.add_before_streaming_reply(ChatBlockContent::Notice(level, message.into().localized()));
    }

    /// Shows a reminder as it was written, or a job's result as Markdown below its heading.
    pub fn add_job_result(&mut self, item: &InboxItem, workspace: &Path) {
        let heading =
            msg!("schedule-heading-due", heading = item.heading(workspace), time = format::local_time(item.due));
        if item.remind {
            return self.add_notice(NoticeLevel::Warning, heading.because(&item.text));
        }
        let level = if item.status == ScheduledRunOutcome::Done { NoticeLevel::Info } else { NoticeLevel::Warning };
        self.add_notice(level, heading.because(&item.prompt));
        for segment in MarkdownSegmenter::cut(&item.text.localized()) {
            self.add_before_streaming_reply(ChatBlockContent::Markdown(segment));
        }
    }

    /// Gives each race its present table. One whose table is the same keeps its rows.
    pub fn show_race_tables(&mut self, tables: &[Rc<RaceTable>]) {
        for index in &self.race_blocks {
            let block = &mut self.blocks[*index];
            if let ChatBlockContent::Race(record, shown) = &mut block.content
                && let Some(table) = tables.iter().find(|table| table.race.number == record.number)
                && !shown.as_ref().is_some_and(|shown| Rc::ptr_eq(shown, table))
            {
                *shown = Some(table.clone());
                block.invalidate_layout();
            }
        }
    }

    /// A reply that is still arriving has to stay last. Returns the index of the new block.
    fn add_before_streaming_reply(&mut self, content: ChatBlockContent) -> usize {
        let block = self.new_block(content);
        let index = self.streaming_reply.as_ref().map_or(self.blocks.len(), |reply| reply.first_block);
        self.blocks.insert(index, block);
        if let Some(reply) = &mut self.streaming_reply {
            reply.first_block += 1;
            reply.unfinished_from += 1;
        }
        index
    }

    pub fn stream_reasoning(&mut self, delta: &str, now: Instant) {
        let mut reply = self.take_streaming_reply(now);
        if !reply.has_reasoning {
            reply.has_reasoning = true;
            let reasoning = ChatBlockContent::Reasoning {
                text: String::new(),
                duration_ms: None,
                expanded: self.reasoning_expanded,
            };
            let block = self.new_block(reasoning);
            self.blocks.insert(reply.first_block, block);
            reply.unfinished_from += 1;
        }
        if let ChatBlockContent::Reasoning { text, .. } = self.blocks[reply.first_block].content_mut() {
            text.push_str(delta);
        }
        self.streaming_reply = Some(reply);
    }

    pub fn stream_text(&mut self, delta: &str, now: Instant) {
        let mut reply = self.take_streaming_reply(now);
        self.end_reasoning(&reply, None, now.duration_since(reply.started).as_millis() as u64);
        let finished = reply.segmenter.push(delta);
        let finished_count = finished.len();
        let mut index = reply.unfinished_from;
        for segment in finished.into_iter().chain(reply.segmenter.unfinished()) {
            match self.blocks.get_mut(index) {
                // An unchanged block keeps its rows.
                Some(block) if matches!(&block.content, ChatBlockContent::Markdown(shown) if *shown == segment) => {}
                Some(block) => *block.content_mut() = ChatBlockContent::Markdown(segment),
                None => self.push(ChatBlockContent::Markdown(segment)),
            }
            index += 1;
        }
        self.blocks.truncate(index);
        reply.unfinished_from += finished_count;
        self.streaming_reply = Some(reply);
    }

    /// Keeps what has streamed so far, although no log entry has come for it.
    pub fn keep_partial_reply(&mut self) {
        self.streaming_reply = None;
    }

    pub fn discard_partial_reply(&mut self) {
        if let Some(reply) = self.streaming_reply.take() {
            self.blocks.truncate(reply.first_block);
        }
    }

    pub fn update_tool(&mut self, call: &CallId, change: impl FnOnce(&mut ToolCallView)) {
        let is_this_call = |index: &usize| self.blocks[*index].as_tool().is_some_and(|tool| tool.call_id == *call);
        if let Some(index) = self.tool_blocks.iter().copied().rfind(is_this_call)
            && let ChatBlockContent::Tool(tool) = self.blocks[index].content_mut()
        {
            change(tool);
        }
    }

    /// Marks the latest calls that still have no result, which they lost to a crash.
    pub fn abandon_running_tools(&mut self) {
        for index in self.tool_blocks.iter().rev() {
            let block = &mut self.blocks[*index];
            if block.as_tool().is_some_and(|tool| !tool.state.is_pending()) {
                break;
            }
            if let ChatBlockContent::Tool(tool) = block.content_mut() {
                tool.state = ToolCallState::Unknown;
            }
        }
    }

    pub fn tools(&self) -> impl DoubleEndedIterator<Item = &ToolCallView> {
        (0..self.tool_count()).filter_map(|number| self.tool(number))
    }

    pub fn tool_count(&self) -> usize {
        self.tool_blocks.len()
    }

    pub fn tool(&self, number: usize) -> Option<&ToolCallView> {
        self.blocks[*self.tool_blocks.get(number)?].as_tool()
    }

    pub fn toggle_all_reasoning(&mut self) {
        self.reasoning_expanded = !self.reasoning_expanded;
        for block in self.blocks.iter_mut().filter(|block| matches!(block.content, ChatBlockContent::Reasoning { .. }))
        {
            if let ChatBlockContent::Reasoning { expanded, .. } = block.content_mut() {
                *expanded = self.reasoning_expanded;
            }
        }
    }

    /// Folds or unfolds the reasoning or long message in that cell. If a tool call is there, returns its number.
    pub fn handle_click(&mut self, column: u16, row: u16) -> Option<usize> {
        let index = self.viewport.block_at(column, row)?;
        if let ChatBlockContent::Reasoning { expanded, .. } | ChatBlockContent::User { expanded, .. } =
            self.blocks.get_mut(index)?.content_mut()
        {
            *expanded = !*expanded;
        }
        self.tool_blocks.binary_search(&index).ok()
    }

    fn add_user_message(&mut self, message: &UserMessage) {
        self.abandon_running_tools();
        let mut text = message.text.clone();
        for image in &message.images {
            text.push('\n');
            text += &tr!("ui-chat-image", name = &image.name, width = image.width, height = image.height);
        }
        self.push(ChatBlockContent::User { text, expanded: false });
        for note in &message.notes {
            self.add_note(note);
        }
    }

    fn add_assistant_message(&mut self, message: &AssistantMessage, workspace: &Path) {
        let now = Instant::now();
        // A message that is read from the log was never streamed.
        if self.streaming_reply.is_none() {
            if let Some(reasoning) = &message.reasoning {
                self.stream_reasoning(&reasoning.text, now);
            }
            if message.text.len() > MAX_UNCUT_REPLY_BYTES {
                self.stream_text(&message.text, now);
            } else if !message.text.trim().is_empty() {
                self.push(ChatBlockContent::UncutReply(message.text.clone()));
            }
        }
        let reply = self.take_streaming_reply(now);
        self.end_reasoning(&reply, message.reasoning.as_ref().map(|reasoning| reasoning.duration_ms), 0);
        if !message.text.trim().is_empty() {
            self.last_answer.clone_from(&message.text);
        }
        for call in &message.calls {
            self.tool_blocks.push(self.blocks.len());
            self.push(ChatBlockContent::Tool(Box::new(ToolCallView::new(call, workspace))));
        }
    }

    /// Sets how long the reasoning took. A measured duration is set only once, and the logged one replaces it.
    fn end_reasoning(&mut self, reply: &StreamingReply, logged_ms: Option<u64>, measured_ms: u64) {
        if !reply.has_reasoning {
            return;
        }
        let Some(block) = self.blocks.get_mut(reply.first_block) else { return };
        let is_unfinished = matches!(block.content, ChatBlockContent::Reasoning { duration_ms: None, .. });
        if (is_unfinished || logged_ms.is_some())
            && let ChatBlockContent::Reasoning { duration_ms, .. } = block.content_mut()
        {
            *duration_ms = Some(logged_ms.unwrap_or(measured_ms));
        }
    }

    /// A call's changes go under it. Those of a subagent, or of a goal's check, are a notice.
    fn add_file_changes(&mut self, files: &FileChanges) {
        let Some(call) = &files.call else { return };
        let Some(changed) = changed_files::describe(files) else { return };
        let is_in_chat = self.tools().rev().any(|tool| tool.call_id == *call);
        if files.agent.is_some() {
            let agent = SubagentRecord::label_of(files.agent);
            self.add_notice(NoticeLevel::Info, msg!("authorship-changed-by", agent = agent, changed = changed));
        } else if is_in_chat {
            self.update_tool(call, |tool| tool.changed_files = Some(changed.localized()));
        } else {
            self.add_notice(NoticeLevel::Info, changed);
        }
    }

    fn add_note(&mut self, note: &Note) {
        if let Some((level, message)) = note::notice_for(note) {
            self.add_notice(level, message);
        }
    }

    /// Takes the reply that is arriving, or starts one.
    fn take_streaming_reply(&mut self, now: Instant) -> StreamingReply {
        self.streaming_reply.take().unwrap_or_else(|| StreamingReply {
            first_block: self.blocks.len(),
            segmenter: MarkdownSegmenter::default(),
            unfinished_from: self.blocks.len(),
            has_reasoning: false,
            started: now,
        })
    }

    fn push(&mut self, content: ChatBlockContent) {
        let block = self.new_block(content);
        self.blocks.push(block);
    }

    fn new_block(&mut self, content: ChatBlockContent) -> ChatBlock {
        self.last_block_id += 1;
        ChatBlock::new(self.last_block_id, content)
    }
}
