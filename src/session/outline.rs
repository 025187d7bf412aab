//! Turns a session's log into the tree of steps that a person sees, each with its cost, context size and files.

use std::collections::HashMap;
use std::sync::Arc;

use super::shape::{Step, TreeShape, next_entry};
use super::{AncestryKind, SessionTree};
use crate::i18n::{Message, msg};
use crate::protocol::{
    AssistantMessage, BranchEnd, CallId, Entry, EntryBody, EntryId, FileChanges, GitRecord, Goal, RaceKind, RawPath,
    RevertKind, SubagentRecord, ToolCall, TreeNode, TreeNodeKind, TreeOutline, TurnEnd, UsageBasis, UsageTotal,
};
use crate::text::{format, head, markdown_preview, one_line, tokens};

const MAX_TITLE_BYTES: usize = 400;
const MAX_FILES_IN_TITLE: usize = 3;

/// Where the conversation stands just after an entry.
#[derive(Clone, Copy, Default)]
struct OutlinePosition {
    context_tokens: u64,
    /// The part of `context_tokens` that is the system prompt and the tools.
    setup_tokens: u64,
    /// Whether a race has begun since the latest step. How that turn ends says nothing about that step.
    is_in_race: bool,
}

/// An entry with its parent and its child, where those were written directly before and after it.
///
/// A request is logged just before its reply, and file changes just before the result of the call that made them.
struct EntryWithNeighbours<'a> {
    entry: &'a Arc<Entry>,
    previous: Option<&'a EntryBody>,
    next: Option<&'a EntryBody>,
}

#[derive(Default)]
struct OutlineBuilder<'a> {
    nodes: Vec<TreeNode>,
    /// The calls seen so far, from which results get their titles.
    calls: HashMap<&'a CallId, &'a ToolCall>,
}

pub fn outline(tree: &SessionTree) -> TreeOutline {
    let shape = TreeShape::of(tree);
    let mut builder = OutlineBuilder::default();
    let mut states: Vec<OutlinePosition> = Vec::with_capacity(tree.entries.len());
    for (position, entry) in tree.entries.iter().enumerate() {
        let parent = tree.parent(position, AncestryKind::Chat);
        let mut state = parent.map(|parent| states[parent]).unwrap_or_default();
        state.count_tokens(entry);
        let previous = parent.filter(|parent| parent + 1 == position).map(|parent| tree.entries[parent].body());
        let entry = EntryWithNeighbours { entry, previous, next: next_entry(tree, position).map(Entry::body) };
        if let Some(step) = shape.steps.get(builder.nodes.len()).filter(|step| step.position == position)
            && let Some(node) = builder.make_node(&entry, step, state.context_tokens)
        {
            state.is_in_race = false;
            builder.nodes.push(node);
        } else {
            state.is_in_race |= entry.entry.as_race().is_some_and(|race| race.kind != RaceKind::Background);
            builder.annotate(&entry, shape.latest_steps[position].filter(|_| !state.is_in_race));
        }
        states.push(state);
    }
    TreeOutline { current: shape.current, nodes: builder.nodes }
}

impl<'a> OutlineBuilder<'a> {
    /// Returns `None` for the kinds of entry that are never a step.
    fn make_node(&mut self, logged: &EntryWithNeighbours<'a>, step: &Step, context_tokens: u64) -> Option<TreeNode> {
        let number = self.nodes.len() + 1;
        let new_node = |kind, title: Message| TreeNode {
            entry: logged.entry.clone(),
            number,
            parent: step.parent,
            sibling_order: step.sibling_order,
            kind,
            title,
            label: None,
            spent: UsageTotal::default(),
            context: context_tokens,
            files: Vec::new(),
            is_report: false,
            git: Vec::new(),
            git_summary: None,
            abnormal_end: None,
        };
        match logged.entry.body() {
            EntryBody::User(message) => {
                Some(new_node(TreeNodeKind::User, Message::verbatim(one_line_title(&message.text))))
            }
            EntryBody::Assistant(reply) => {
                self.calls.extend(reply.calls.iter().map(|call| (&call.id, call)));
                let mut node = new_node(TreeNodeKind::Assistant, Message::verbatim(reply_title(reply)));
                if let Some(EntryBody::Request(record)) = logged.previous {
                    node.spent.add(&record.tally());
                }
                Some(node)
            }
            EntryBody::ToolResult(result) => {
                let call = self.calls.get(&result.call).map(|call| format!("{} {}", call.name, call.subject()));
                let mut node =
                    new_node(TreeNodeKind::Tool, Message::verbatim(one_line_title(&call.unwrap_or_default())));
                node.is_report = self.calls.get(&result.call).is_some_and(|call| call.name == SubagentRecord::TOOL);
                if let Some(EntryBody::Files(changes)) = logged.previous {
                    add_changes(&mut node, changes);
                }
                Some(node)
            }
            EntryBody::Files(changes) => {
                let mut node = new_node(TreeNodeKind::Files, self.file_changes_title(changes));
                add_changes(&mut node, changes);
                Some(node)
            }
            _ => None,
        }
    }

    /// Names the source of file changes that no tool result accounts for.
    fn file_changes_title(&self, changes: &FileChanges) -> Message {
        if let Some(kind) = changes.revert {
            return self.revert_title(kind, changes);
        }
        if let Some(number) = changes.kept_branch {
            return msg!("branch-files-kept", number = number);
        }
        if changes.agent.is_some() {
            return msg!("session-files-from-agent", agent = SubagentRecord::label_of(changes.agent));
        }
        match &changes.call {
            Some(call) if call.0 == Goal::CALL => msg!("session-files-from-goal"),
            Some(call) if call.0 == BranchEnd::CALL => msg!("branch-files-remaining"),
            Some(_) => msg!("session-files-from-cut-off-call"),
            None => msg!("session-files-from-user"),
        }
    }

    fn revert_title(&self, kind: RevertKind, changes: &FileChanges) -> Message {
        let names = changed_files(changes).into_iter().map(|path| one_line(&path.to_string_lossy()));
        let paths = format::truncated_list(names, MAX_FILES_IN_TITLE);
        match kind {
            RevertKind::Hunk => msg!("session-files-from-hunk-revert", paths = paths),
            RevertKind::Step(id) if self.is_revert(id) => msg!("session-files-from-undone-revert", paths = paths),
            RevertKind::Step(_) => msg!("session-files-from-step-revert", paths = paths),
        }
    }

    fn is_revert(&self, step: EntryId) -> bool {
        let Ok(index) = self.nodes.binary_search_by_key(&step, |node| node.entry.id) else { return false };
        self.nodes[index].entry.as_file_changes().is_some_and(|files| files.revert.is_some())
    }

    /// An entry that is not a step may add something to one: a label, a cost, or how its turn ended.
    fn annotate(&mut self, logged: &EntryWithNeighbours, latest_node: Option<usize>) {
        match (logged.entry.body(), latest_node) {
            (EntryBody::Label(label), _) => {
                if let Ok(index) = self.nodes.binary_search_by_key(&label.entry, |node| node.entry.id) {
                    self.nodes[index].label = Some(one_line(&label.text)).filter(|text| !text.is_empty());
                }
            }
            (EntryBody::Request(record), Some(index)) if !matches!(logged.next, Some(EntryBody::Assistant(_))) => {
                self.nodes[index].spent.add(&record.tally());
            }
            (EntryBody::TurnEnd(TurnEnd::Interrupted), Some(index)) => {
                self.nodes[index].abnormal_end = Some(msg!("session-step-interrupted"));
            }
            (EntryBody::TurnEnd(TurnEnd::Failed { .. }), Some(index)) => {
                self.nodes[index].abnormal_end = Some(msg!("session-step-failed"));
            }
            (EntryBody::TurnEnd(TurnEnd::Braked { .. }), Some(index)) => {
                self.nodes[index].abnormal_end = Some(msg!("session-step-paused"));
            }
            _ => {}
        }
    }
}

impl OutlinePosition {
    /// Keeps `context_tokens` at the provider's latest count, plus our estimate of what came after it.
    fn count_tokens(&mut self, entry: &Entry) {
        match entry.body() {
            EntryBody::Request(record) if record.basis == UsageBasis::Reported && record.continues_chat() => {
                self.context_tokens = record.usage.prompt();
            }
            EntryBody::Setup(_) => {
                self.context_tokens = self.context_tokens.saturating_sub(self.setup_tokens);
                self.setup_tokens = tokens::of_logged(entry).tokens();
                self.context_tokens = self.context_tokens.saturating_add(self.setup_tokens);
            }
            EntryBody::Reduction(reduction) => self.context_tokens = reduction.after,
            _ => self.context_tokens = self.context_tokens.saturating_add(tokens::of_logged(entry).tokens()),
        }
    }
}

fn one_line_title(text: &str) -> String {
    one_line(head(text.trim_start(), MAX_TITLE_BYTES))
}

/// A reply without text is named by the tools that it calls.
fn reply_title(reply: &AssistantMessage) -> String {
    if !reply.text.trim().is_empty() {
        return markdown_preview(&reply.text, MAX_TITLE_BYTES);
    }
    let tool_names: Vec<_> = reply.calls.iter().map(|call| &*call.name).collect();
    markdown_preview(&format!("({})", tool_names.join(", ")), MAX_TITLE_BYTES)
}

fn add_changes(node: &mut TreeNode, changes: &FileChanges) {
    node.files = changed_files(changes);
    node.git = changes.git_events();
    node.git_summary = changes.git.iter().find_map(GitRecord::summary);
}

fn changed_files(files: &FileChanges) -> Vec<RawPath> {
    files.changes.iter().filter(|change| !change.is_of_a_folder()).map(|change| change.path.clone()).collect()
}
