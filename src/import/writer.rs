//! Logs an imported conversation as a session. No `request` or `files` entry is written, so the session has cost
//! nothing, and a rewind within it has no file to restore.

use std::path::Path;

use anyhow::Result;

use super::content::or_placeholder;
use super::formats::Format;
use super::progress::Progress;
use super::steps::{self, Step, StepKind, Target};
use super::transcript::Transcript;
use crate::protocol::{ContextReduction, EntryBody, EntryId, Label, ReductionEdit, ReductionKind, RequestSetup};
use crate::session::{BulkLogWriter, MAX_TITLE_COLUMNS};
use crate::text::redact::Secrets;
use crate::text::{one_line, tokens, width};

/// The text of large results is read back from the disk, and freed again after this many steps.
const STEPS_BETWEEN_RELEASES: usize = 64;
/// The entry after the setup.
const FIRST_STEP: EntryId = EntryId(2);

/// Where the log stands after a step.
#[derive(Clone, Copy)]
struct LogPosition {
    entry: EntryId,
    /// The tokens of all the entries from the start.
    total_tokens: u64,
    /// The tokens that a request would hold, with the summaries in place.
    context_tokens: u64,
}

struct StepWriter {
    log: BulkLogWriter,
    start: LogPosition,
    /// By the index of the step.
    first_entries: Vec<EntryId>,
    ends: Vec<LogPosition>,
}

/// Returns the session's title.
pub fn write(
    mut transcript: Transcript,
    format: Format,
    mut log: BulkLogWriter,
    path: &Path,
    secrets: &Secrets,
    progress: &Progress,
) -> Result<String> {
    let tree = steps::arrange(&mut transcript);
    let title = if transcript.title.trim().is_empty() { first_prompt(&tree.steps) } else { &transcript.title };
    // A key is hidden before the cut, which could otherwise leave a part of it.
    let title = one_line(secrets.redact(title).trim_start());
    let title = width::truncate(&title, MAX_TITLE_COLUMNS).into_owned();
    let start_time = tree.steps.first().map_or(0, |step| step.time);
    let end_time = tree.steps.last().map_or(0, |step| step.time);

    let model = if transcript.model.is_empty() { format.agent().name() } else { &transcript.model };
    let setup = log.append(None, EntryBody::Setup(RequestSetup::imported(model, format.name())), start_time)?;
    let start = LogPosition { entry: setup, total_tokens: 0, context_tokens: 0 };
    let mut writer = StepWriter { log, start, first_entries: Vec::new(), ends: Vec::new() };
    let step_count = tree.steps.len();
    for (index, step) in tree.steps.into_iter().enumerate() {
        progress.writing(index, step_count)?;
        writer.write_step(step)?;
        if index.is_multiple_of(STEPS_BETWEEN_RELEASES) {
            transcript.store.release_memory();
        }
    }

    let mut head = writer.end_of(tree.head);
    for (target, text) in tree.labels {
        let label = Label { entry: writer.entry_of(target), text };
        writer.append(&mut head, EntryBody::Label(label), end_time)?;
    }
    // As the last entry, the title also puts the session on the branch that the conversation was on.
    writer.append(&mut head, EntryBody::Title { text: title.clone() }, end_time)?;
    writer.log.finish(path)?;
    Ok(title)
}

fn first_prompt(steps: &[Step]) -> &str {
    for step in steps {
        if let StepKind::Entry(body) = &step.kind
            && let EntryBody::User(message) = &**body
        {
            return &message.text;
        }
    }
    ""
}

impl StepWriter {
    fn write_step(&mut self, step: Step) -> Result<()> {
        let parent = self.end_of(step.parent);
        let mut position = parent;
        let mut results = Vec::new();
        let body = match step.kind {
            StepKind::Entry(body) => *body,
            StepKind::Reply(reply, its_results) => {
                results = its_results;
                EntryBody::Assistant(reply)
            }
            StepKind::Summary { text, last } => {
                let last = self.end_of(last);
                position.context_tokens =
                    parent.total_tokens.saturating_sub(last.total_tokens) + tokens::estimate(&text);
                let span = ReductionEdit::Span { first: FIRST_STEP, last: last.entry, keep: Vec::new(), text };
                reduction(ReductionKind::Summary, span, FIRST_STEP, parent, position)
            }
            StepKind::Edit { target, replacement } => {
                let entry = self.entry_of(target);
                let edit = ReductionEdit::Text { entry, text: or_placeholder(replacement.unwrap_or_default()) };
                reduction(ReductionKind::Manual, edit, entry, parent, position)
            }
        };
        self.append(&mut position, body, step.time)?;
        self.first_entries.push(position.entry);
        for (time, result) in results {
            self.append(&mut position, EntryBody::ToolResult(*result), time)?;
        }
        self.ends.push(if step.is_removed { parent } else { position });
        Ok(())
    }

    fn append(&mut self, position: &mut LogPosition, body: EntryBody, time: i64) -> Result<()> {
        let tokens = tokens::of_entry(&body).tokens();
        position.entry = self.log.append(Some(position.entry), body, time)?;
        position.total_tokens += tokens;
        position.context_tokens += tokens;
        Ok(())
    }

    fn end_of(&self, step: Option<usize>) -> LogPosition {
        step.map_or(self.start, |step| self.ends[step])
    }

    fn entry_of(&self, target: Target) -> EntryId {
        let offset = target.result.map_or(0, |result| result as u32 + 1);
        EntryId(self.first_entries[target.step].0 + offset)
    }
}

fn reduction(
    rung: ReductionKind,
    edit: ReductionEdit,
    from: EntryId,
    before: LogPosition,
    after: LogPosition,
) -> EntryBody {
    EntryBody::Reduction(ContextReduction {
        rung,
        edits: vec![edit],
        from: Some(from),
        before: before.context_tokens,
        after: after.context_tokens,
    })
}
