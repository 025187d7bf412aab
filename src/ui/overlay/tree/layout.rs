//! Decides which nodes of the session tree get a line, and in what order.
//!
//! At a fork the newest branch goes straight on and the older ones are indented above it, so a session that is rewound
//! often does not drift to the right. A node is named here by its index in [`TreeOutline::nodes`].

use std::collections::{BTreeSet, HashSet};

use crate::i18n::Message;
use crate::protocol::{RawPath, TreeNode, TreeNodeKind, TreeOutline, UsageTotal};
use crate::sorting::CompactSort;

/// Links from parents to children, which a [`TreeOutline`] has only the other way round.
#[derive(Default)]
pub struct SessionTreeIndex {
    /// Each node's children, oldest first. One more list at the end holds the roots.
    children: Vec<Vec<usize>>,
    /// For each node, the number of its descendants plus one for itself.
    subtree_sizes: Vec<usize>,
    pub on_current_branch: Vec<bool>,
}

/// One line of the drawn tree. It stands for a node and for the hidden steps that lead to it.
pub struct SessionTreeLine {
    pub node: usize,
    pub depth: usize,
    /// It is set if the node begins one of the branches of a fork.
    pub branch: Option<BranchPosition>,
    /// How many nodes are hidden because this one is folded.
    pub folded_count: usize,
    pub spent: UsageTotal,
    pub files: Vec<RawPath>,
    pub git: Vec<Message>,
    /// That of the latest of its steps that did something in git.
    pub git_summary: Option<Message>,
    /// The number of the first step that the line stands for.
    pub first_number: usize,
}

/// A branch's place among those of its fork, as in "2/3".
#[derive(Clone, Copy)]
pub struct BranchPosition {
    /// The oldest branch is number 1.
    pub number: usize,
    pub count: usize,
}

/// A fork, as seen from a node below it.
pub struct AncestorFork<'a> {
    /// The first node of each branch, oldest first.
    pub branches: &'a [usize],
    /// The index in `branches` of the branch that the node is on.
    pub own_branch: usize,
}

/// Which nodes get a line of their own.
pub enum SessionTreeFilter<'a> {
    /// The user's messages, the ends of turns, the starts of branches, labelled nodes, and the nodes given.
    Turns(&'a [Option<usize>]),
    Steps,
    /// The nodes that the function accepts, even inside a folded branch.
    Matching(&'a dyn Fn(usize) -> bool),
}

/// A node that the walk of the tree has yet to visit.
struct PendingNode {
    node: usize,
    depth: usize,
    branch: Option<BranchPosition>,
}

impl SessionTreeIndex {
    pub fn new(outline: &TreeOutline) -> Self {
        let nodes = &outline.nodes;
        let mut children = vec![Vec::new(); nodes.len() + 1];
        for node in 0..nodes.len() {
            children[parent_slot(outline, node)].push(node);
        }
        for siblings in &mut children {
            siblings.compact_sort_by_key(|sibling| nodes[*sibling].sibling_order);
        }
        // A parent comes before its children, so going backwards completes a subtree before it is added to its parent.
        let mut subtree_sizes = vec![1; nodes.len() + 1];
        for node in (0..nodes.len()).rev() {
            subtree_sizes[parent_slot(outline, node)] += subtree_sizes[node];
        }
        let mut on_current_branch = vec![false; nodes.len()];
        for node in ancestors(outline, outline.current) {
            on_current_branch[node] = true;
        }
        Self { children, subtree_sizes, on_current_branch }
    }

    /// Finds the nearest fork above a node.
    pub fn fork_above(&self, outline: &TreeOutline, node: usize) -> Option<AncestorFork<'_>> {
        for ancestor in ancestors(outline, Some(node)) {
            let siblings = &self.children[parent_slot(outline, ancestor)];
            if siblings.len() > 1
                && let Some(own_branch) = siblings.iter().position(|sibling| *sibling == ancestor)
            {
                return Some(AncestorFork { branches: siblings, own_branch });
            }
        }
        None
    }

    pub fn lines(
        &self,
        outline: &TreeOutline,
        filter: &SessionTreeFilter,
        folded: &HashSet<usize>,
    ) -> Vec<SessionTreeLine> {
        let is_search = matches!(filter, SessionTreeFilter::Matching(_));
        let mut lines = Vec::new();
        let mut stack = Vec::new();
        self.push_children(&mut stack, outline.nodes.len(), 0);
        // Outside a search a hidden node has exactly one child, so the next line is the one that accounts for it.
        let mut spent = UsageTotal::default();
        let mut files = BTreeSet::new();
        let mut git = Vec::new();
        let mut git_summary = None;
        let mut first_number = None;
        while let Some(PendingNode { node, depth, branch }) = stack.pop() {
            let is_folded = !is_search && folded.contains(&node);
            let is_shown = match filter {
                SessionTreeFilter::Turns(always_shown) => {
                    branch.is_some() || always_shown.contains(&Some(node)) || self.is_turn_boundary(outline, node)
                }
                SessionTreeFilter::Steps => true,
                SessionTreeFilter::Matching(is_match) => is_match(node),
            };
            if is_shown || !is_search {
                spent.add(&outline.nodes[node].spent);
                files.extend(&outline.nodes[node].files);
                git.extend_from_slice(&outline.nodes[node].git);
                git_summary = outline.nodes[node].git_summary.as_ref().or(git_summary);
                first_number.get_or_insert(outline.nodes[node].number);
            }
            if is_shown || is_folded {
                lines.push(SessionTreeLine {
                    node,
                    depth,
                    branch,
                    folded_count: if is_folded { self.subtree_sizes[node] - 1 } else { 0 },
                    spent: std::mem::take(&mut spent),
                    files: std::mem::take(&mut files).into_iter().cloned().collect(),
                    git: std::mem::take(&mut git),
                    git_summary: git_summary.take().cloned(),
                    first_number: first_number.take().unwrap_or(outline.nodes[node].number),
                });
            }
            if !is_folded {
                self.push_children(&mut stack, node, depth);
            }
        }
        lines
    }

    /// Pushes the newest child first, so that the oldest is visited first.
    fn push_children(&self, stack: &mut Vec<PendingNode>, parent: usize, parent_depth: usize) {
        let count = self.children[parent].len();
        for (index, child) in self.children[parent].iter().enumerate().rev() {
            let number = index + 1;
            let depth = if number == count { parent_depth } else { parent_depth + 1 };
            let branch = (count > 1).then_some(BranchPosition { number, count });
            stack.push(PendingNode { node: *child, depth, branch });
        }
    }

    fn is_turn_boundary(&self, outline: &TreeOutline, node: usize) -> bool {
        let turn_continues = match self.children[node][..] {
            [only_child] => !interrupts_turn(&outline.nodes[only_child]),
            _ => false,
        };
        interrupts_turn(&outline.nodes[node]) || !turn_continues || outline.nodes[node].label.is_some()
    }
}

/// Whether the node is something other than the agent's own work.
fn interrupts_turn(node: &TreeNode) -> bool {
    match node.kind {
        TreeNodeKind::User | TreeNodeKind::Files => true,
        TreeNodeKind::Assistant | TreeNodeKind::Tool => false,
    }
}

/// The index of a node's parent, or for a root the extra slot after all the nodes.
fn parent_slot(outline: &TreeOutline, node: usize) -> usize {
    outline.nodes[node].parent.unwrap_or(outline.nodes.len())
}

/// Yields the node itself, and then its ancestors up to the root.
pub fn ancestors(outline: &TreeOutline, from: Option<usize>) -> impl Iterator<Item = usize> {
    std::iter::successors(from, |node| outline.nodes[*node].parent)
}
