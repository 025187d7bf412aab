//! Goes from an entry that changed files to its step in the tree, and to the prompt and the reasoning behind it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use crate::config::Paths;
use crate::protocol::{
    APPLY_PATCH, AssistantMessage, BlameStep, CallId, EDIT_TOOLS, EntryId, EntryKind, FileChanges, ToolCall, TreeNode,
    TreeOutline,
};
use crate::session::{self, SessionLog, SessionTree};
use crate::sorting::CompactCollect;
use crate::text::{head, one_line};

const MAX_TEXT_BYTES: usize = 64 << 10;

/// Replaces the id of each `files` entry by that of its step, and returns those steps, the oldest first.
pub fn name_steps(
    paths: &Paths,
    tree: &SessionTree,
    file: &Path,
    entries: Vec<&mut Option<EntryId>>,
) -> Vec<BlameStep> {
    let authors: BTreeSet<_> = entries.iter().filter_map(|entry| **entry).compact_collect();
    if authors.is_empty() {
        return Vec::new();
    }
    let mut finder = StepFinder { paths, tree, outline: session::outline(tree), file, subagent_logs: HashMap::new() };
    let steps: BTreeMap<_, _> = authors.into_iter().filter_map(|id| Some((id, finder.describe(id)?))).compact_collect();
    for entry in entries {
        *entry = entry.and_then(|id| steps.get(&id)).map(|step| step.entry);
    }
    steps.into_values().collect()
}

struct StepFinder<'a> {
    paths: &'a Paths,
    tree: &'a SessionTree<'a>,
    outline: TreeOutline,
    file: &'a Path,
    /// Each is read once. It is `None` if it cannot be read.
    subagent_logs: HashMap<u32, Option<SessionLog>>,
}

impl StepFinder<'_> {
    fn describe(&mut self, id: EntryId) -> Option<BlameStep> {
        let tree = self.tree;
        let position = tree.position(id)?;
        let entry = &tree.entries[position];
        let changes = entry.as_file_changes()?;
        // The changes are either a step of their own, or belong to the result that is logged right after them.
        let index = self.outline.nodes.partition_point(|node| node.entry.id < id);
        let node = self.outline.nodes.get(index)?;
        let mut step = BlameStep {
            entry: node.entry.id,
            number: node.number,
            time: entry.time,
            title: node.title.clone(),
            prompt: String::new(),
            agent: changes.agent,
            task: String::new(),
            reasoning: String::new(),
            reply: String::new(),
        };
        if changes.revert.is_some() {
            return Some(step);
        }
        step.prompt = self.prompt_above(index);
        if let Some(agent) = changes.agent {
            self.describe_subagent(&mut step, agent, position, changes);
        } else if let Some(reply) = self.reply_above(index, changes.call.as_ref()) {
            quote_reply(&mut step, reply);
        }
        Some(step)
    }

    fn ancestors(&self, index: usize) -> impl Iterator<Item = &TreeNode> {
        let nodes = &self.outline.nodes;
        std::iter::successors(nodes.get(index), |node| nodes.get(node.parent?))
    }

    fn prompt_above(&self, index: usize) -> String {
        let prompt = self.ancestors(index).find(|node| node.entry.kind() == EntryKind::User);
        prompt.map(|node| excerpt(node.entry.body().text())).unwrap_or_default()
    }

    /// The nearest reply, if it made this call. None did for the check of a goal.
    fn reply_above(&self, index: usize, call: Option<&CallId>) -> Option<&AssistantMessage> {
        let reply = self.ancestors(index).find_map(|node| node.entry.as_reply())?;
        reply.calls.iter().any(|made| Some(&made.id) == call).then_some(reply)
    }

    fn describe_subagent(&mut self, step: &mut BlameStep, agent: u32, position: usize, changes: &FileChanges) {
        let tree = self.tree;
        let mut records = tree.entries[..position].iter().filter_map(|entry| {
            let record = entry.as_subagent().filter(|record| record.number == agent)?;
            Some((entry.id, record))
        });
        let Some((started_at, record)) = records.next() else { return };
        step.task = excerpt(&record.task);
        // A proposal can be applied many turns after the message that asked for it.
        let is_proposal = changes.call == Some(CallId::of_user());
        if is_proposal {
            let later_node = self.outline.nodes.partition_point(|node| node.entry.id < started_at);
            step.prompt = self.prompt_above(later_node.saturating_sub(1));
        }

        let read_log = || SessionLog::read(self.paths.subagent_log_file(&record.session, agent), &mut Vec::new()).ok();
        let Some(log) = self.subagent_logs.entry(agent).or_insert_with(read_log) else { return };
        // A private copy has no checkpoints, so for a proposal the last edit of the file stands for all of them.
        let made_it = |call: &ToolCall| {
            if is_proposal {
                let writes_files = call.name == APPLY_PATCH || EDIT_TOOLS.contains(&&*call.name);
                writes_files && call.paths().iter().any(|path| Path::new(path).ends_with(self.file))
            } else {
                Some(&call.id) == changes.call.as_ref()
            }
        };
        let time = step.time;
        for reply in log.entries().iter().rev().filter(|entry| entry.time <= time).filter_map(|entry| entry.as_reply())
        {
            if let Some(call) = reply.calls.iter().find(|call| made_it(call)) {
                step.title = one_line(&format!("{} {}", call.name, call.subject())).into();
                quote_reply(step, reply);
                return;
            }
        }
    }
}

fn quote_reply(step: &mut BlameStep, reply: &AssistantMessage) {
    step.reasoning = reply.reasoning.as_ref().map(|reasoning| excerpt(&reasoning.text)).unwrap_or_default();
    step.reply = excerpt(&reply.text);
}

fn excerpt(text: &str) -> String {
    head(text.trim(), MAX_TEXT_BYTES).to_owned()
}
