//! Arranges a transcript's records as a tree in which each reply is whole and has the results of its calls.

use std::collections::{HashMap, HashSet, VecDeque};

use super::transcript::{Item, Transcript};
use crate::protocol::{AssistantMessage, CallId, EntryBody, Note, ToolCall, ToolResult};

/// Steps are known by their index, and a step's parent always has a lower one.
#[derive(Default)]
pub struct StepTree {
    pub steps: Vec<Step>,
    /// The step that the conversation goes on from.
    pub head: Option<usize>,
    pub labels: Vec<(Target, String)>,
}

pub struct Step {
    pub parent: Option<usize>,
    pub time: i64,
    pub kind: StepKind,
    /// Whether it was taken out of the conversation. It stays in the tree, and its children follow its parent.
    pub is_removed: bool,
}

pub enum StepKind {
    Entry(Box<EntryBody>),
    /// Each result comes with its time.
    Reply(AssistantMessage, Vec<(i64, Box<ToolResult>)>),
    /// It replaces the steps from the start to `last`.
    Summary {
        text: String,
        last: Option<usize>,
    },
    Edit {
        target: Target,
        replacement: Option<String>,
    },
}

/// A step, or one of its results.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Target {
    pub step: usize,
    pub result: Option<usize>,
}

/// Where a record has gone in the tree.
#[derive(Clone, Copy, Default)]
struct Placement {
    /// The last step that is wholly before the record.
    before: Option<usize>,
    /// The step that the record's children follow.
    after: Option<usize>,
    /// What the record has become, if anything.
    own: Option<Target>,
}

#[derive(Default)]
struct TreeBuilder {
    tree: StepTree,
    /// By the index of the record. It is `None` until the record has had its turn.
    placements: Vec<Option<Placement>>,
    steps_by_reply_id: HashMap<String, usize>,
    open_calls: HashMap<CallId, OpenCalls>,
}

/// The latest calls with one id. Some models use an id again, even within a reply.
#[derive(Default)]
struct OpenCalls {
    step: usize,
    count: usize,
    /// The ids that the calls without a result have in our log.
    unanswered: VecDeque<CallId>,
}

/// Takes the items out of `transcript`.
pub fn arrange(transcript: &mut Transcript) -> StepTree {
    let mut builder = TreeBuilder { placements: vec![None; transcript.records.len()], ..Default::default() };
    for index in parents_first(transcript) {
        let position = builder.placement(transcript.parent_of(index)).and_then(|parent| parent.after);
        let mut placement = Placement { before: position, after: position, own: None };
        for item in std::mem::take(&mut transcript.records[index].items) {
            builder.place(item, transcript.records[index].time, &mut placement, transcript);
        }
        builder.placements[index] = Some(placement);
    }
    builder.tree.head = builder.placement(transcript.head).and_then(|head| head.after);
    builder.tree.apply_removals();
    builder.tree
}

/// The records in the order of the file, except that each comes after its parent. A cycle is cut at some point.
fn parents_first(transcript: &Transcript) -> Vec<usize> {
    let mut order = Vec::with_capacity(transcript.records.len());
    let mut is_ordered = vec![false; transcript.records.len()];
    for record in 0..transcript.records.len() {
        let start = order.len();
        let mut next = Some(record);
        while let Some(index) = next
            && !is_ordered[index]
        {
            is_ordered[index] = true;
            order.push(index);
            next = transcript.parent_of(index);
        }
        order[start..].reverse();
    }
    order
}

impl TreeBuilder {
    fn placement(&self, record: Option<usize>) -> Option<Placement> {
        self.placements[record?]
    }

    fn place(&mut self, item: Item, time: i64, placement: &mut Placement, transcript: &Transcript) {
        let target_of = |id: &str| self.placement(transcript.index_of(id))?.own;
        let kind = match item {
            Item::User(message) => StepKind::Entry(Box::new(EntryBody::User(*message))),
            Item::Note(text) => StepKind::Entry(Box::new(EntryBody::Note(Note::new(Note::IMPORTED, text)))),
            Item::Reply { text, calls, .. } if text.is_empty() && calls.is_empty() => return,
            Item::Reply { reply_id, text, calls } => return self.place_reply(reply_id, text, calls, time, placement),
            Item::Result(result) => return self.place_result(result, time, placement),
            Item::Summary { text, first_kept } => {
                let last = first_kept.and_then(|id| self.last_step_before(&id, transcript));
                StepKind::Summary { text, last: last.unwrap_or(placement.after) }
            }
            Item::Edit { target, replacement } => {
                let Some(target) = target_of(&target) else { return };
                StepKind::Edit { target, replacement }
            }
            Item::Label { target, text } => {
                let target = target_of(&target);
                return self.tree.labels.extend(target.map(|target| (target, text)));
            }
        };
        self.push(kind, time, placement);
    }

    /// Returns `None` if there is no such record, and `Some(None)` if it comes first.
    fn last_step_before(&self, id: &str, transcript: &Transcript) -> Option<Option<usize>> {
        match self.placement(transcript.index_of(id)) {
            Some(placement) => Some(placement.before),
            None => self.placement(transcript.stand_in_for(id)).map(|stand_in| stand_in.after),
        }
    }

    fn push(&mut self, kind: StepKind, time: i64, placement: &mut Placement) -> usize {
        let step = self.tree.steps.len();
        self.tree.steps.push(Step { parent: placement.after, time, kind, is_removed: false });
        placement.after = Some(step);
        placement.own = Some(Target { step, result: None });
        step
    }

    fn place_reply(
        &mut self,
        reply_id: String,
        text: String,
        calls: Vec<ToolCall>,
        time: i64,
        placement: &mut Placement,
    ) {
        let step = match self.reply_to_join(&reply_id, &text, placement.after) {
            Some(step) => {
                let own = Some(Target { step, result: None });
                *placement = Placement { before: self.tree.steps[step].parent, after: Some(step), own };
                step
            }
            None => self.push(StepKind::Reply(AssistantMessage::default(), Vec::new()), time, placement),
        };
        if !reply_id.is_empty() {
            self.steps_by_reply_id.insert(reply_id, step);
        }
        let StepKind::Reply(reply, _) = &mut self.tree.steps[step].kind else { return };
        if !reply.text.is_empty() && !text.is_empty() {
            reply.text.push_str("\n\n");
        }
        reply.text.push_str(&text);
        for mut call in calls {
            let open = self.open_calls.entry(call.id.clone()).or_default();
            if open.step != step {
                *open = OpenCalls { step, ..Default::default() };
            }
            open.count += 1;
            if open.count > 1 || call.id.0.is_empty() {
                call.id = CallId(format!("{}_imported_{}", call.id.0, reply.calls.len()));
            }
            open.unanswered.push_back(call.id.clone());
            reply.calls.push(call);
        }
    }

    /// A result may be written before the last call of its reply is. Text after a result is a new reply all the same,
    /// since some servers give every reply the same id.
    fn reply_to_join(&self, reply_id: &str, text: &str, position: Option<usize>) -> Option<usize> {
        let index = *self.steps_by_reply_id.get(reply_id)?;
        let step = &self.tree.steps[index];
        let is_neighbour = position == Some(index) || position == step.parent;
        let has_results = matches!(&step.kind, StepKind::Reply(_, results) if !results.is_empty());
        (is_neighbour && (text.is_empty() || !has_results)).then_some(index)
    }

    /// A result goes to its call, wherever its own record hangs.
    fn place_result(&mut self, mut result: Box<ToolResult>, time: i64, placement: &mut Placement) {
        if let Some(open) = self.open_calls.get_mut(&result.call)
            && let Some(call) = open.unanswered.pop_front()
            && let Step { kind: StepKind::Reply(_, results), time: call_time, .. } = &mut self.tree.steps[open.step]
        {
            result.duration_ms = u64::try_from(time - *call_time).unwrap_or(0);
            result.call = call;
            placement.own = Some(Target { step: open.step, result: Some(results.len()) });
            results.push((time, result));
        } else {
            // Its call is lost. It can still be searched for, and no request holds it.
            self.push(StepKind::Entry(Box::new(EntryBody::ToolResult(*result))), time, placement);
        }
    }
}

impl StepTree {
    /// Our edits can only replace a text, so a message that the current branch has removed is put beside that branch.
    fn apply_removals(&mut self) {
        let mut edited = HashSet::new();
        let mut position = self.head;
        while let Some(index) = position {
            if let StepKind::Edit { target, replacement } = &self.steps[index].kind
                && edited.insert(*target)
                && replacement.is_none()
                && target.result.is_none()
            {
                let removed = target.step;
                self.steps[removed].is_removed = true;
            }
            position = self.steps[index].parent;
        }
    }
}
