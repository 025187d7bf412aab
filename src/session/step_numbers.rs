//! The numbers by which people know a session's steps. Entry ids have gaps, because bookkeeping takes ids too.

use super::SessionTree;
use super::shape::is_step;
use crate::i18n::{Message, msg};
use crate::protocol::EntryId;

/// The ids of the steps in the order in which they were made. The log only grows, so a step keeps its number.
pub struct StepNumbers(Vec<EntryId>);

impl StepNumbers {
    pub fn of(tree: &SessionTree) -> Self {
        let steps = (0..tree.entries.len()).filter(|position| is_step(tree, *position));
        Self(steps.map(|position| tree.entries[position].id).collect())
    }

    /// It is `None` for an entry that is not a step.
    pub fn number(&self, entry: EntryId) -> Option<usize> {
        self.0.binary_search(&entry).ok().map(|index| index + 1)
    }

    /// The number of the entry, or else of the last step that was made before it.
    pub fn nearest(&self, entry: EntryId) -> usize {
        self.0.partition_point(|step| *step <= entry)
    }

    /// File changes are a step of their own, or else belong to the result that comes right after them.
    pub fn of_file_changes(&self, entry: EntryId) -> Option<usize> {
        let index = self.0.partition_point(|step| *step < entry);
        (index < self.0.len()).then_some(index + 1)
    }

    pub fn entry(&self, number: usize) -> Option<EntryId> {
        self.0.get(number.checked_sub(1)?).copied()
    }

    /// The error for an id that no step has. It was most likely meant as a step's number.
    pub fn no_such_id(&self, id: EntryId) -> Message {
        match self.entry(id.0 as usize) {
            Some(actual) => msg!("session-number-is-no-id", id = id.0, actual = actual.0),
            None => msg!("session-no-such-id", id = id.0),
        }
    }
}
