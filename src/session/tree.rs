//! Navigates the tree that a log's entries form through their parents.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use crate::protocol::{BranchAuthors, Entry, EntryBody, EntryId, EntryKind, UserPaths};

/// The folders that these entries add to a session, in order. A log can be edited, so they have yet to be checked.
pub fn logged_folders(entries: &[Arc<Entry>]) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for entry in entries {
        if entry.kind() == EntryKind::Folder
            && let EntryBody::Folder { path } = entry.body()
        {
            folders.push(path.to_path_buf());
        }
    }
    folders
}

/// An entry has one line of ancestors for the conversation and one for the state of the files.
///
/// The two differ only where a rewind took back the chat alone, or the files alone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AncestryKind {
    Chat,
    Files,
}

/// A view of a log as a tree. It names an entry by its position in the log.
pub struct SessionTree<'a> {
    pub entries: &'a [Arc<Entry>],
    positions: HashMap<EntryId, usize>,
    head: Option<usize>,
}

/// The way from one entry to another, through their nearest common ancestor.
#[derive(Default)]
pub struct TreeRoute<'a> {
    /// The entries from the start up to the common ancestor, which is left out.
    pub up: Vec<&'a Arc<Entry>>,
    /// The entries from just below the common ancestor down to the end.
    pub down: Vec<&'a Arc<Entry>>,
    /// The changes along the route that are the user's own, and so are neither undone nor redone.
    pub user_paths: UserPaths,
}

impl<'a> SessionTree<'a> {
    pub fn new(entries: &'a [Arc<Entry>]) -> Self {
        let positions = entries.iter().enumerate().map(|(position, entry)| (entry.id, position)).collect();
        let mut authors = BranchAuthors::default();
        let mut head = None;
        for (position, entry) in entries.iter().enumerate() {
            if authors.observe(entry).is_none() {
                head = Some(position);
            }
        }
        Self { entries, positions, head }
    }

    pub fn position(&self, id: EntryId) -> Option<usize> {
        self.positions.get(&id).copied()
    }

    /// The session's current position, which is the last entry that no running branch wrote.
    pub fn head(&self) -> Option<usize> {
        self.head
    }

    /// The parent is always at an earlier position, so not even a damaged log has a cycle.
    pub fn parent(&self, position: usize, ancestry: AncestryKind) -> Option<usize> {
        let entry = &self.entries[position];
        let parent_id = match ancestry {
            AncestryKind::Files if let Some(rewind) = entry.as_rewind() => rewind.files,
            _ => entry.parent?,
        };
        match self.position(parent_id) {
            Some(parent) if parent < position => Some(parent),
            // If the parent was lost to damage, the entry written before it takes its place.
            _ => self.entries[..position].iter().rposition(|earlier| earlier.id < parent_id),
        }
    }

    /// The entries from the root down to the one at `end`.
    pub fn path(&self, end: Option<usize>, ancestry: AncestryKind) -> Vec<Arc<Entry>> {
        let ancestors = std::iter::successors(end, |position| self.parent(*position, ancestry));
        let mut path: Vec<_> = ancestors.map(|position| self.entries[position].clone()).collect();
        path.reverse();
        path
    }

    /// For either end, `None` stands for the place above the root.
    pub fn route(&self, mut from: Option<usize>, mut to: Option<usize>, ancestry: AncestryKind) -> TreeRoute<'a> {
        let mut up = Vec::new();
        let mut down = Vec::new();
        // The later of two entries cannot be an ancestor of the other, so it is the one that moves up.
        while from != to
            && let Some(later) = from.max(to)
        {
            if from > to {
                up.push(&self.entries[later]);
                from = self.parent(later, ancestry);
            } else {
                down.push(&self.entries[later]);
                to = self.parent(later, ancestry);
            }
        }
        down.reverse();
        TreeRoute { up, down, user_paths: self.user_paths() }
    }

    pub fn user_paths(&self) -> UserPaths {
        let mut paths = UserPaths::default();
        for entry in self.entries {
            if let Some(mark) = entry.as_authorship() {
                paths.add(mark);
            }
        }
        paths
    }

    /// Says for each entry whether it is needed to continue from the head, as an ancestor of either kind.
    pub fn needed_by_head(&self) -> Vec<bool> {
        let mut needed = vec![false; self.entries.len()];
        if let Some(head) = self.head() {
            needed[head] = true;
        }
        for position in (0..needed.len()).rev() {
            if !needed[position] {
                continue;
            }
            for ancestry in [AncestryKind::Chat, AncestryKind::Files] {
                if let Some(parent) = self.parent(position, ancestry) {
                    needed[parent] = true;
                }
            }
        }
        needed
    }
}
