//! Turns one agent's log into the steps of its trajectory. A request, its reply and the results of its calls are one.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::format::{Call, Metrics, ObservationResult, Step, StepSource, SubagentReference};
use crate::protocol::{
    AssistantMessage, CallId, ContextReduction, Effort, Entry, EntryBody, EntryId, Note, ReductionEdit, ReductionKind,
    RequestOutcome, RequestPurpose, RequestRecord, RequestSetup, RewindRecord, RewindScope, SubagentRecord, ToolCall,
    ToolResult, TurnEnd, UserMessage,
};
use crate::session::{AncestryKind, SessionTree};

/// The tools whose result may be that of a subagent.
const DELEGATING_TOOLS: [&str; 2] = [SubagentRecord::TOOL, "skill"];

pub struct StepsBuilder<'a> {
    tree: SessionTree<'a>,
    /// The agent's requests in the session's ledger that no step has yet.
    billed: VecDeque<&'a Entry>,
    /// The trajectory ids of the subagents that this agent started, by their numbers.
    subagent_ids: HashMap<u32, String>,
    steps: Vec<Step>,
    /// For each entry that went into a step, the index of that step.
    step_of_entry: HashMap<EntryId, usize>,
    /// The tool and the step of each call. A provider may use an id again, and then the latest call has it.
    calls: HashMap<&'a CallId, (&'a str, usize)>,
    /// The step of a request whose reply may be logged next.
    awaiting_reply: Option<usize>,
    /// The effort in force after each entry, which a rewind can take back.
    effort_after: Vec<Option<Effort>>,
}

impl<'a> StepsBuilder<'a> {
    pub fn new(entries: &'a [Arc<Entry>], billed: VecDeque<&'a Entry>, subagent_ids: HashMap<u32, String>) -> Self {
        Self {
            tree: SessionTree::new(entries),
            billed,
            subagent_ids,
            steps: Vec::new(),
            step_of_entry: HashMap::new(),
            calls: HashMap::new(),
            awaiting_reply: None,
            effort_after: Vec::new(),
        }
    }

    /// `is_copied` tells the entries that a fork took over from another session.
    pub fn build(mut self, is_copied: impl Fn(&Entry) -> bool) -> Vec<Step> {
        let entries = self.tree.entries;
        let branch = self.tree.path(self.tree.head(), AncestryKind::Chat);
        let on_branch: HashSet<EntryId> = branch.iter().map(|entry| entry.id).collect();
        for (position, entry) in entries.iter().enumerate() {
            let first_new_step = self.steps.len();
            self.track_effort(position);
            self.add_entry(position, is_copied(entry));
            for step in &mut self.steps[first_new_step..] {
                step.is_copied_context = is_copied(entry);
                if !on_branch.contains(&entry.id) {
                    step.set_extra("abandoned", true);
                }
            }
        }
        // A subagent's log lacks a request during which the program was killed, and the whole log may be gone.
        for entry in std::mem::take(&mut self.billed) {
            if let Some(request) = entry.as_request() {
                let mut step = request_step(request);
                step.metrics = Some(Metrics::new(&request.tally()));
                self.push(Some(entry.time), step);
            }
        }
        if self.steps.is_empty() {
            self.push(None, system_step("empty", "Nothing was logged."));
        }
        self.steps
    }

    fn track_effort(&mut self, position: usize) {
        let effort = match self.tree.entries[position].body() {
            EntryBody::Setup(setup) => setup.effort,
            _ => self.tree.parent(position, AncestryKind::Chat).and_then(|parent| self.effort_after[parent]),
        };
        self.effort_after.push(effort);
    }

    fn add_entry(&mut self, position: usize, is_copied: bool) {
        let entries = self.tree.entries;
        let entry = &*entries[position];
        match entry.body() {
            EntryBody::Setup(setup) => _ = self.push_for(entry, setup_step(setup)),
            EntryBody::User(message) => self.add_user_message(entry, message),
            EntryBody::Note(note) => _ = self.push_for(entry, note_step(note)),
            // A subagent's request is in its own trajectory.
            EntryBody::Request(request) if request.agent.is_some() => {}
            EntryBody::Request(request) => self.add_request(entry, request, self.effort_after[position], is_copied),
            EntryBody::Assistant(reply) => self.add_reply(entry, reply),
            EntryBody::ToolResult(result) => self.add_result(entry, result),
            EntryBody::TurnEnd(end) => self.add_turn_end(entry, end),
            EntryBody::Reduction(reduction) => _ = self.push_for(entry, self.reduction_step(reduction)),
            EntryBody::Rewind(rewind) => _ = self.push_for(entry, self.rewind_step(entry, rewind)),
            EntryBody::Fork(fork) => {
                self.push_for(entry, system_step("fork", format!("Forked from session {}.", fork.session)));
            }
            // The other entries are bookkeeping. What the model is told of them comes as a note.
            _ => {}
        }
    }

    fn add_user_message(&mut self, entry: &Entry, message: &UserMessage) {
        let mut step = Step { source: StepSource::User, message: message.text.clone(), ..Default::default() };
        if message.steering {
            step.set_extra("steering", true);
        }
        if !message.images.is_empty() {
            step.set_extra("images", message.images.iter().map(|image| &image.name).collect::<Vec<_>>());
        }
        self.push_for(entry, step);
        for note in &message.notes {
            self.push_for(entry, note_step(note));
        }
    }

    fn add_request(&mut self, entry: &Entry, request: &RequestRecord, effort: Option<Effort>, is_copied: bool) {
        let mut step = request_step(request);
        if !is_copied && self.take_billed(request) {
            step.metrics = Some(Metrics::new(&request.tally()));
        }
        let index = self.push_for(entry, step);
        if request.purpose == RequestPurpose::Reply {
            self.steps[index].reasoning_effort = effort;
            self.awaiting_reply = Some(index);
        }
    }

    /// Whether the ledger counts this request. Its copy there differs in fields that do not bear on the cost.
    fn take_billed(&mut self, request: &RequestRecord) -> bool {
        let is_same = |entry: &&Entry| {
            matches!(entry.body(), EntryBody::Request(billed)
                if billed.duration_ms == request.duration_ms && billed.tally() == request.tally())
        };
        let found = self.billed.iter().position(is_same);
        found.and_then(|index| self.billed.remove(index)).is_some()
    }

    fn add_reply(&mut self, entry: &Entry, reply: &'a AssistantMessage) {
        let index = match self.awaiting_reply.take() {
            Some(index) => index,
            None => self.push_for(entry, Step { source: StepSource::Agent, ..Default::default() }),
        };
        self.step_of_entry.insert(entry.id, index);
        let step = &mut self.steps[index];
        step.set_extra("entry", entry.id);
        step.message.clone_from(&reply.text);
        step.reasoning_content = reply.reasoning.as_ref().map(|reasoning| reasoning.text.clone());
        for call in &reply.calls {
            step.tool_calls.push(convert_call(call));
            self.calls.insert(&call.id, (&call.name, index));
        }
    }

    fn add_result(&mut self, entry: &Entry, result: &ToolResult) {
        let mut converted = ObservationResult {
            content: result.output.to_string(),
            extra: json!({"entry": entry.id, "status": result.status, "duration_ms": result.duration_ms}),
            ..Default::default()
        };
        let index = match self.calls.get(&result.call).copied() {
            Some((tool, index)) => {
                converted.source_call_id = Some(result.call.0.clone());
                converted.subagent_trajectory_ref.extend(self.subagent_behind(tool, result));
                index
            }
            None => self.push_for(entry, system_step("result", "The result of a call that is not in the log.")),
        };
        self.step_of_entry.insert(entry.id, index);
        self.steps[index].observation.results.push(converted);
    }

    /// The log ties a subagent to its call only by the first words of the result, such as "Agent 2 is done".
    fn subagent_behind(&self, tool: &str, result: &ToolResult) -> Option<SubagentReference> {
        if !DELEGATING_TOOLS.contains(&tool) {
            return None;
        }
        let (number, _) = result.output.strip_prefix("Agent ")?.split_once(' ')?;
        let trajectory_id = self.subagent_ids.get(&number.parse::<u32>().ok()?)?.clone();
        Some(SubagentReference { trajectory_id })
    }

    fn add_turn_end(&mut self, entry: &Entry, end: &TurnEnd) {
        self.awaiting_reply = None;
        let message = match end {
            TurnEnd::Done => return,
            TurnEnd::Interrupted => "Interrupted.".to_owned(),
            TurnEnd::Failed { message } | TurnEnd::Braked { message, .. } => message.to_string(),
        };
        let mut step = system_step("turn_end", message);
        step.set_extra("reason", end.name());
        self.push_for(entry, step);
    }

    /// The text that the model reads in place of what was reduced is the step's observation.
    fn reduction_step(&self, reduction: &ContextReduction) -> Step {
        let mut step = system_step("reduction", reduction.describe(|tokens| tokens.to_string()).to_string());
        let kind = match reduction.rung {
            ReductionKind::Summary | ReductionKind::Collapse => "compaction",
            ReductionKind::Budget | ReductionKind::Prune | ReductionKind::Snip => "pruning",
            ReductionKind::Manual => "edit",
            ReductionKind::Plan => "clean_start",
        };
        // Harbor's own agents add `"boundary": "replace"`, for all that came before. Here the latest steps stay.
        let management = json!({"type": kind, "tokens_before": reduction.before, "tokens_after": reduction.after});
        step.set_extra("context_management", management);
        step.observation.results = reduction.edits.iter().map(|edit| self.describe_edit(edit)).collect();
        step
    }

    fn describe_edit(&self, edit: &ReductionEdit) -> ObservationResult {
        let of_entry = |edit: &str, entry: &EntryId| json!({"edit": edit, "step": self.step_id_at(*entry)});
        let (content, extra) = match edit {
            ReductionEdit::Span { first, last, keep, text } => {
                let kept_steps: Vec<_> = keep.iter().map(|entry| self.step_id_at(*entry)).collect();
                let steps = [self.step_id_at(*first), self.step_id_at(*last)];
                (text.clone(), json!({"edit": "span", "steps": steps, "kept_steps": kept_steps}))
            }
            ReductionEdit::Text { entry, text } => (text.clone(), of_entry("text", entry)),
            ReductionEdit::Calls { entry, calls } => {
                let calls: Vec<_> = calls.iter().map(convert_call).collect();
                (json!(calls).to_string(), of_entry("calls", entry))
            }
            ReductionEdit::Restore { entry } => (String::new(), of_entry("restore", entry)),
            ReductionEdit::Pin { entry, pinned: true } => (String::new(), of_entry("pin", entry)),
            ReductionEdit::Pin { entry, pinned: false } => (String::new(), of_entry("unpin", entry)),
            ReductionEdit::Undo { entry } => (String::new(), of_entry("undo", entry)),
        };
        ObservationResult { content, extra, ..Default::default() }
    }

    fn rewind_step(&self, entry: &Entry, rewind: &RewindRecord) -> Step {
        let (what, destination) = match rewind.scope {
            RewindScope::Both => ("The conversation and the files were", entry.parent),
            RewindScope::Chat => ("The conversation was", entry.parent),
            RewindScope::Files => ("The files were", Some(rewind.files)),
        };
        let to_step = destination.and_then(|entry| self.step_id_at(entry));
        let message = match to_step {
            Some(step_id) => format!("{what} rewound to step {step_id}."),
            None => format!("{what} rewound to the start."),
        };
        let mut step = system_step("rewind", message);
        step.set_extra("rewind", json!({"scope": rewind.scope, "to_step": to_step, "to_entry": destination}));
        step
    }

    /// The id of the step that has this entry, or else of the nearest one before it on its branch.
    fn step_id_at(&self, entry: EntryId) -> Option<usize> {
        let parent_of = |position: &usize| self.tree.parent(*position, AncestryKind::Chat);
        let mut ancestors = std::iter::successors(self.tree.position(entry), parent_of);
        let index = ancestors.find_map(|position| self.step_of_entry.get(&self.tree.entries[position].id))?;
        Some(index + 1)
    }

    /// Adds a step that is made from `entry`, and returns its index.
    fn push_for(&mut self, entry: &Entry, mut step: Step) -> usize {
        let index = self.steps.len();
        self.step_of_entry.entry(entry.id).or_insert(index);
        step.set_extra("entry", entry.id);
        self.push(Some(entry.time), step);
        index
    }

    fn push(&mut self, time: Option<i64>, step: Step) {
        let time = time.and_then(|time| jiff::Timestamp::from_millisecond(time).ok());
        let timestamp = time.map(|time| time.to_string());
        self.steps.push(Step { step_id: self.steps.len() + 1, timestamp, ..step });
    }
}

fn system_step(kind: &str, message: impl Into<String>) -> Step {
    let mut step = Step { source: StepSource::System, message: message.into(), ..Default::default() };
    step.set_extra("kind", kind);
    step
}

fn setup_step(setup: &RequestSetup) -> Step {
    let sections: Vec<_> = setup.system.iter().map(|section| section.text.as_str()).collect();
    let mut step = system_step("system_prompt", sections.join("\n\n"));
    step.set_extra("model", &setup.model);
    step.set_extra("tools", setup.tools.iter().map(|tool| &tool.name).collect::<Vec<_>>());
    step
}

fn note_step(note: &Note) -> Step {
    let mut step = system_step("note", &note.text);
    step.set_extra("topic", &note.topic);
    step
}

fn request_step(request: &RequestRecord) -> Step {
    let mut step = Step { source: StepSource::Agent, model_name: Some(request.model.clone()), ..Default::default() };
    step.set_extra("provider", &request.provider);
    step.set_extra("duration_ms", request.duration_ms);
    if request.purpose != RequestPurpose::Reply {
        step.set_extra("purpose", request.purpose);
    }
    if request.outcome != RequestOutcome::Completed {
        step.set_extra("outcome", request.outcome);
    }
    step
}

fn convert_call(call: &ToolCall) -> Call {
    // ATIF takes nothing but an object, and a log may have been edited.
    let as_text = || Map::from_iter([("unparsed".to_owned(), Value::from(call.arguments.to_string()))]);
    Call {
        tool_call_id: call.id.0.clone(),
        function_name: call.name.clone(),
        arguments: serde_json::from_str(&call.arguments).unwrap_or_else(|_| as_text()),
    }
}
