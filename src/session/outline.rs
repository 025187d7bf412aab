//! The log as a tree of steps, each with its cost, its context size and its files.

use std::collections::HashMap;

use super::{Lineage, Tree};
use crate::protocol::{
    AgentRecord, Basis, Body, CallId, FileChanges, Goal, Node, NodeKind, Outline, RawPath, RequestRecord, Tally,
    ToolCall, TurnEnd,
};
use crate::text::{gist, head, one_line, tokens};

const TITLE_BYTES: usize = 400;

/// What holds just after an entry.
#[derive(Clone, Copy, Default)]
struct Standing {
    node: Option<usize>,
    context: u64,
    /// The part of `context` that is the system prompt and the tools.
    setup: u64,
}

pub fn outline(tree: &Tree) -> Outline {
    let mut nodes: Vec<Node> = Vec::new();
    let mut standings: Vec<Standing> = Vec::with_capacity(tree.entries.len());
    let mut calls: HashMap<&CallId, &ToolCall> = HashMap::new();
    for (at, entry) in tree.entries.iter().enumerate() {
        let parent = tree.parent(at, Lineage::Chat);
        let mut standing = parent.map(|parent| standings[parent]).unwrap_or_default();
        let before = parent.filter(|parent| parent + 1 == at).map(|parent| &tree.entries[parent].body);
        let after = tree.entries.get(at + 1).filter(|next| next.parent == Some(entry.id)).map(|next| &next.body);
        standing.count(&entry.body);

        let (mut spent, mut files) = (Tally::default(), Vec::new());
        let step = match &entry.body {
            Body::User(message) => Some((NodeKind::User, title(&message.text))),
            Body::Assistant(reply) => {
                calls.extend(reply.calls.iter().map(|call| (&call.id, call)));
                if let Some(Body::Request(record)) = before {
                    spent.add(&record.tally());
                }
                let names: Vec<_> = reply.calls.iter().map(|call| &*call.name).collect();
                let said = if reply.text.trim().is_empty() { &format!("({})", names.join(", ")) } else { &reply.text };
                Some((NodeKind::Assistant, gist(said, TITLE_BYTES)))
            }
            Body::ToolResult(result) => {
                if let Some(Body::Files(changes)) = before {
                    files = paths(changes);
                }
                let call = calls.get(&result.call).map(|call| format!("{} {}", call.name, call.subject()));
                Some((NodeKind::Tool, title(&call.unwrap_or_default())))
            }
            Body::Files(changes) if !matches!(after, Some(Body::ToolResult(_))) && !changes.changes.is_empty() => {
                files = paths(changes);
                let whose = match &changes.call {
                    _ if changes.agent.is_some() => &AgentRecord::name_of(changes.agent),
                    Some(call) if call.0 == Goal::CALL => "the goal's check",
                    Some(_) => "a call that was cut off",
                    None => "your own edits",
                };
                Some((NodeKind::Files, format!("files from {whose}")))
            }
            body => {
                annotate(&mut nodes, standing.node, body, after);
                None
            }
        };
        if let Some((kind, title)) = step {
            let (entry, parent, context) = (entry.clone(), standing.node.replace(nodes.len()), standing.context);
            nodes.push(Node { entry, parent, kind, title, label: None, spent, context, files, ending: None });
        }
        standings.push(standing);
    }
    Outline { here: standings.last().and_then(|standing| standing.node), nodes }
}

/// An entry that is no step of its own says something about one that is.
fn annotate(nodes: &mut [Node], above: Option<usize>, body: &Body, after: Option<&Body>) {
    match (body, above) {
        (Body::Label(label), _) => {
            if let Ok(at) = nodes.binary_search_by_key(&label.entry, |node| node.entry.id) {
                nodes[at].label = Some(one_line(&label.text)).filter(|text| !text.is_empty());
            }
        }
        (Body::Request(record), Some(above)) if !matches!(after, Some(Body::Assistant(_))) => {
            nodes[above].spent.add(&record.tally());
        }
        (Body::TurnEnd(TurnEnd::Interrupted), Some(above)) => nodes[above].ending = Some("interrupted"),
        (Body::TurnEnd(TurnEnd::Failed { .. }), Some(above)) => nodes[above].ending = Some("failed"),
        (Body::TurnEnd(TurnEnd::Braked { .. }), Some(above)) => nodes[above].ending = Some("paused"),
        _ => {}
    }
}

impl Standing {
    /// The provider's latest count, and our estimate of what came after it.
    fn count(&mut self, body: &Body) {
        match body {
            Body::Request(record @ RequestRecord { basis: Basis::Reported, .. }) if record.continues_chat() => {
                self.context = record.usage.prompt();
            }
            Body::Setup(_) => {
                self.context = self.context.saturating_sub(self.setup);
                self.setup = tokens::of_entry(body).tokens();
                self.context = self.context.saturating_add(self.setup);
            }
            Body::Reduction(reduction) => self.context = reduction.after,
            _ => self.context = self.context.saturating_add(tokens::of_entry(body).tokens()),
        }
    }
}

/// The branches at the fork nearest above the current position, oldest first, and which of them it is on.
pub fn siblings(outline: &Outline) -> Option<(Vec<usize>, usize)> {
    let mut children: HashMap<Option<usize>, Vec<usize>> = HashMap::new();
    // Saved edits are no alternative to a message.
    let steps = outline.nodes.iter().enumerate().filter(|(_, node)| node.kind != NodeKind::Files);
    steps.for_each(|(at, node)| children.entry(node.parent).or_default().push(at));
    std::iter::successors(outline.here, |at| outline.nodes[*at].parent).find_map(|at| {
        let siblings = children.remove(&outline.nodes[at].parent).filter(|siblings| siblings.len() > 1)?;
        siblings.binary_search(&at).ok().map(|which| (siblings, which))
    })
}

/// The newest node at or below `top`.
pub fn newest_below(outline: &Outline, top: usize) -> usize {
    let mut below = vec![false; outline.nodes.len()];
    for (at, node) in outline.nodes.iter().enumerate().skip(top) {
        below[at] = at == top || node.parent.is_some_and(|parent| below[parent]);
    }
    below.iter().rposition(|below| *below).unwrap_or(top)
}

fn title(text: &str) -> String {
    one_line(head(text.trim_start(), TITLE_BYTES))
}

fn paths(files: &FileChanges) -> Vec<RawPath> {
    files.changes.iter().filter(|change| !change.is_of_a_folder()).map(|change| change.path.clone()).collect()
}
