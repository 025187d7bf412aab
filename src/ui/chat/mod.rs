//! The transcript. It is virtual: blocks keep their source, and only those in view are laid out.

mod block;
mod source;
mod tool_run;
mod viewport;

use std::path::Path;
use std::time::Instant;

pub use block::Tone;
pub use tool_run::{Progress, ToolRun, todo_row};

use self::block::{Block, Content};
use self::viewport::Viewport;
use super::markdown::Segmenter;
use crate::protocol::{Body, CallId, Note, Reply, Rung, TurnEnd};
use crate::text::{format, head};

const AGENT_NOTE_BYTES: usize = 2000;
const GOAL_REASON_BYTES: usize = 600;

#[derive(Default)]
pub struct Chat {
    blocks: Vec<Block>,
    /// Counts on across sessions, so that no block inherits another's colours.
    serials: u64,
    live: Option<LiveReply>,
    /// The blocks that are tool runs.
    tool_blocks: Vec<usize>,
    reasoning_open: bool,
    last_answer: String,
    viewport: Viewport,
}

/// A reply that is still arriving.
struct LiveReply {
    first_block: usize,
    segmenter: Segmenter,
    /// The blocks from here on are redone with each delta.
    unfinished_from: usize,
    /// If so, it is the first block.
    has_reasoning: bool,
    started: Instant,
}

impl Chat {
    pub fn clear(&mut self) {
        *self = Self { serials: self.serials, reasoning_open: self.reasoning_open, ..Self::default() };
    }

    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    /// Shows an entry of the log, live or on resume.
    pub fn add_entry(&mut self, body: &Body, workspace: &Path) {
        match body {
            Body::User(message) => {
                self.abandon_running_tools();
                let images = message
                    .images
                    .iter()
                    .map(|image| format!("\n[image {}, {}x{}]", image.name, image.width, image.height));
                let text = std::iter::once(message.text.clone()).chain(images).collect();
                self.push(Content::User { text, open: false });
                message.notes.iter().for_each(|note| self.add_note(note));
            }
            Body::Note(note) => self.add_note(note),
            Body::Assistant(reply) => self.add_reply(reply, workspace),
            Body::ToolResult(result) => self.update_tool(&result.call, |run| run.finish(result)),
            Body::TurnEnd(TurnEnd::Interrupted) => self.notice(Tone::Quiet, "Interrupted."),
            Body::TurnEnd(TurnEnd::Failed { message }) => self.notice(Tone::Error, message),
            Body::TurnEnd(TurnEnd::Braked { message, .. }) => self.notice(Tone::Warning, message),
            Body::Reduction(reduction) if reduction.rung != Rung::Manual => {
                let tone = if reduction.rung == Rung::Snip { Tone::Warning } else { Tone::Quiet };
                self.notice(tone, &format!("{}. /context shows it.", reduction.describe(format::count)));
            }
            Body::Rewind(rewind) => {
                self.abandon_running_tools();
                let summaries = rewind.notes.iter().filter(|note| note.topic == Note::BRANCH);
                for summary in summaries.filter_map(|note| note.text.split_once('\n')) {
                    self.notice(Tone::Quiet, &format!("From the branch that you left:\n{}", summary.1));
                }
            }
            _ => {}
        }
    }

    pub fn notice(&mut self, tone: Tone, text: &str) {
        let block = self.new_block(Content::Notice(tone, text.to_owned()));
        // A reply that is still arriving has to stay last.
        self.blocks.insert(self.live.as_ref().map_or(self.blocks.len(), |live| live.first_block), block);
        if let Some(live) = &mut self.live {
            (live.first_block, live.unfinished_from) = (live.first_block + 1, live.unfinished_from + 1);
        }
    }

    pub fn stream_reasoning(&mut self, delta: &str, now: Instant) {
        let mut live = self.take_live(now);
        if !std::mem::replace(&mut live.has_reasoning, true) {
            let reasoning = Content::Reasoning { text: String::new(), duration_ms: None, open: self.reasoning_open };
            let block = self.new_block(reasoning);
            self.blocks.insert(live.first_block, block);
            live.unfinished_from += 1;
        }
        if let Content::Reasoning { text, .. } = self.blocks[live.first_block].edit() {
            text.push_str(delta);
        }
        self.live = Some(live);
    }

    pub fn stream_text(&mut self, delta: &str, now: Instant) {
        let mut live = self.take_live(now);
        self.end_reasoning(&live, None, now.duration_since(live.started).as_millis() as u64);
        let finished = live.segmenter.push(delta);
        let (mut at, finished_count) = (live.unfinished_from, finished.len());
        for segment in finished.into_iter().chain(live.segmenter.unfinished()) {
            match self.blocks.get_mut(at) {
                Some(block) if matches!(&block.content, Content::Markdown(shown) if *shown == segment) => {}
                Some(block) => *block.edit() = Content::Markdown(segment),
                None => self.push(Content::Markdown(segment)),
            }
            at += 1;
        }
        self.blocks.truncate(at);
        live.unfinished_from += finished_count;
        self.live = Some(live);
    }

    /// Leaves a reply as it is, although no entry has come for it.
    pub fn keep_reply(&mut self) {
        self.live = None;
    }

    pub fn discard_reply(&mut self) {
        if let Some(live) = self.live.take() {
            self.blocks.truncate(live.first_block);
        }
    }

    pub fn update_tool(&mut self, call: &CallId, change: impl FnOnce(&mut ToolRun)) {
        let is_it = |at: &&usize| matches!(&self.blocks[**at].content, Content::Tool(run) if run.call == *call);
        if let Some(&at) = self.tool_blocks.iter().rev().find(is_it)
            && let Content::Tool(run) = self.blocks[at].edit()
        {
            change(run);
        }
    }

    /// Calls that have no result by now lost it to a crash.
    pub fn abandon_running_tools(&mut self) {
        for at in self.tool_blocks.iter().rev() {
            let block = &mut self.blocks[*at];
            if matches!(&block.content, Content::Tool(run) if !run.progress.is_open()) {
                break;
            }
            if let Content::Tool(run) = block.edit() {
                run.progress = Progress::Unknown;
            }
        }
    }

    pub fn tools(&self) -> impl DoubleEndedIterator<Item = &ToolRun> {
        (0..self.tool_count()).filter_map(|number| self.tool(number))
    }

    pub fn tool_count(&self) -> usize {
        self.tool_blocks.len()
    }

    pub fn tool(&self, number: usize) -> Option<&ToolRun> {
        if let Content::Tool(run) = &self.blocks[*self.tool_blocks.get(number)?].content { Some(run) } else { None }
    }

    pub fn toggle_all_reasoning(&mut self) {
        self.reasoning_open = !self.reasoning_open;
        for block in self.blocks.iter_mut().filter(|block| matches!(block.content, Content::Reasoning { .. })) {
            if let Content::Reasoning { open, .. } = block.edit() {
                *open = self.reasoning_open;
            }
        }
    }

    /// Folds or opens the reasoning or the long message in that cell of the screen, or returns the number of the tool run there.
    pub fn click(&mut self, column: u16, row: u16) -> Option<usize> {
        let at = self.viewport.block_at(column, row)?;
        if let Content::Reasoning { open, .. } | Content::User { open, .. } = self.blocks.get_mut(at)?.edit() {
            *open = !*open;
        }
        self.tool_blocks.binary_search(&at).ok()
    }

    fn add_reply(&mut self, reply: &Reply, workspace: &Path) {
        let now = Instant::now();
        if self.live.is_none() {
            reply.reasoning.iter().for_each(|reasoning| self.stream_reasoning(&reasoning.text, now));
            self.stream_text(&reply.text, now);
        }
        let live = self.take_live(now);
        self.end_reasoning(&live, reply.reasoning.as_ref().map(|reasoning| reasoning.duration_ms), 0);
        if !reply.text.trim().is_empty() {
            self.last_answer.clone_from(&reply.text);
        }
        for call in &reply.calls {
            self.tool_blocks.push(self.blocks.len());
            self.push(Content::Tool(Box::new(ToolRun::new(call, workspace))));
        }
    }

    /// The logged duration replaces whatever was measured here.
    fn end_reasoning(&mut self, live: &LiveReply, logged_ms: Option<u64>, measured_ms: u64) {
        let Some(block) = self.blocks.get_mut(live.first_block).filter(|_| live.has_reasoning) else { return };
        if (logged_ms.is_some() || matches!(block.content, Content::Reasoning { duration_ms: None, .. }))
            && let Content::Reasoning { duration_ms, .. } = block.edit()
        {
            *duration_ms = Some(logged_ms.unwrap_or(measured_ms));
        }
    }

    fn add_note(&mut self, note: &Note) {
        match &*note.topic {
            Note::LOOP => self.notice(Tone::Warning, "The model seems to be in a loop, and has been warned."),
            Note::STRAY_CALL => self.notice(Tone::Warning, "The model wrote a tool call as text, and is asked again."),
            Note::GOAL_CHECK | Note::STOP_HOOK => self.notice(Tone::Warning, head(&note.text, GOAL_REASON_BYTES)),
            Note::AGENT => {
                self.notice(Tone::Quiet, head(note.text.split("\n--- ").next().unwrap_or_default(), AGENT_NOTE_BYTES))
            }
            Note::MEMORY | Note::RECALL | Note::RETRIEVED | Note::RESOURCE => {
                self.notice(Tone::Quiet, note.text.lines().next().unwrap_or_default().trim_end_matches(':'));
            }
            Note::JOB => self.notice(Tone::Quiet, note.text.split(" Log:").next().unwrap_or_default()),
            _ => {}
        }
    }

    fn take_live(&mut self, now: Instant) -> LiveReply {
        let first_block = self.blocks.len();
        let fresh = || LiveReply {
            first_block,
            segmenter: Segmenter::default(),
            unfinished_from: first_block,
            has_reasoning: false,
            started: now,
        };
        self.live.take().unwrap_or_else(fresh)
    }

    fn push(&mut self, content: Content) {
        let block = self.new_block(content);
        self.blocks.push(block);
    }

    fn new_block(&mut self, content: Content) -> Block {
        self.serials += 1;
        Block::new(self.serials, content)
    }
}
