//! Which entries of a log are the steps that a person sees, and how those hang together. No text is read for it.

use super::{AncestryKind, SessionTree};
use crate::protocol::{BranchAuthors, Entry, EntryId, EntryKind, FileChanges};
use crate::sorting::CompactSort;

/// The steps of a session, in the order written. They are named by their indices in `steps`.
pub struct TreeShape {
    pub steps: Vec<Step>,
    /// For each entry, the latest step at or above it.
    pub latest_steps: Vec<Option<usize>>,
    pub current: Option<usize>,
}

pub struct Step {
    /// The position of its entry in the log.
    pub position: usize,
    pub parent: Option<usize>,
    /// The first step of a running branch is ordered by when that branch began, and any other by its own entry.
    pub sibling_order: EntryId,
    /// A step that only saves file changes is not an alternative to a message.
    is_alternative: bool,
}

impl TreeShape {
    pub fn of(tree: &SessionTree) -> Self {
        let mut steps = Vec::new();
        let mut latest_steps: Vec<Option<usize>> = Vec::with_capacity(tree.entries.len());
        // For each entry, the start of the running branch that wrote it, until that branch's first step.
        let mut branch_starts: Vec<Option<EntryId>> = Vec::with_capacity(tree.entries.len());
        let mut authors = BranchAuthors::default();
        for (position, entry) in tree.entries.iter().enumerate() {
            let parent = tree.parent(position, AncestryKind::Chat);
            let mut latest_step = parent.and_then(|parent| latest_steps[parent]);
            let mut branch_start = parent.and_then(|parent| branch_starts[parent]);
            if authors.observe(entry).is_none() {
                branch_start = None;
            } else if entry.kind() == EntryKind::BranchStart {
                branch_start = Some(entry.id);
            }
            if is_step(tree, position) {
                steps.push(Step {
                    position,
                    parent: latest_step,
                    sibling_order: branch_start.take().unwrap_or(entry.id),
                    is_alternative: entry.kind() != EntryKind::Files,
                });
                latest_step = Some(steps.len() - 1);
            }
            latest_steps.push(latest_step);
            branch_starts.push(branch_start);
        }
        Self { current: tree.head().and_then(|head| latest_steps[head]), steps, latest_steps }
    }

    /// Finds the nearest fork above the current position.
    ///
    /// Returns the first step of each of its branches, oldest first, and the index of the current branch among them.
    pub fn sibling_branches(&self) -> Option<(Vec<usize>, usize)> {
        // The roots are counted in the first place, and a step's children in the place after its index.
        let place = |step: &Step| step.parent.map_or(0, |parent| parent + 1);
        let mut alternatives = vec![0usize; self.steps.len() + 1];
        for step in self.steps.iter().filter(|step| step.is_alternative) {
            alternatives[place(step)] += 1;
        }
        let mut ancestors = std::iter::successors(self.current, |index| self.steps[*index].parent);
        let current = ancestors
            .find(|index| self.steps[*index].is_alternative && alternatives[place(&self.steps[*index])] > 1)?;

        let is_sibling = |step: &Step| step.is_alternative && step.parent == self.steps[current].parent;
        let mut siblings: Vec<usize> = (0..self.steps.len()).filter(|index| is_sibling(&self.steps[*index])).collect();
        siblings.compact_sort_by_key(|sibling| self.steps[*sibling].sibling_order);
        let index = siblings.iter().position(|sibling| *sibling == current)?;
        Some((siblings, index))
    }

    /// The newest step at or below `root`.
    pub fn newest_descendant(&self, root: usize) -> &Step {
        let mut is_in_subtree = vec![false; self.steps.len()];
        let mut newest = root;
        for (index, step) in self.steps.iter().enumerate().skip(root) {
            if index == root || step.parent.is_some_and(|parent| is_in_subtree[parent]) {
                is_in_subtree[index] = true;
                newest = index;
            }
        }
        &self.steps[newest]
    }
}

/// Whether the entry is a step of its own. File changes are one only if no result accounts for them.
pub(super) fn is_step(tree: &SessionTree, position: usize) -> bool {
    let entry = &tree.entries[position];
    if entry.kind() == EntryKind::Files {
        let has_result = next_entry(tree, position).is_some_and(|next| next.kind() == EntryKind::ToolResult);
        let did_something = |files: &FileChanges| !files.changes.is_empty() || !files.git_events().is_empty();
        return !has_result && entry.as_file_changes().is_some_and(did_something);
    }
    matches!(entry.kind(), EntryKind::User | EntryKind::Assistant | EntryKind::ToolResult)
}

/// The entry's child, if that was written directly after it.
pub(super) fn next_entry<'a>(tree: &SessionTree<'a>, position: usize) -> Option<&'a Entry> {
    let next = tree.entries.get(position + 1)?;
    (next.parent == Some(tree.entries[position].id)).then_some(next)
}
