//! Finds the file changes that belong to one step of the current branch.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::{AncestryKind, SessionTree, StepNumbers};
use crate::i18n::{Context, msg};
use crate::protocol::{Entry, EntryBody, EntryId, EntryKind, StepName, UserPaths};

/// One step's place among the entries that made the present files.
pub struct StepChanges {
    pub entry: EntryId,
    pub number: usize,
    /// The entries that hold the step's file changes, the oldest first.
    pub own: Vec<Arc<Entry>>,
    /// The entries of the branch after them.
    pub later: Vec<Arc<Entry>>,
    pub user_paths: UserPaths,
}

impl StepChanges {
    /// A reply stands for all of its calls, and a result for its own.
    pub fn find(tree: &SessionTree, name: StepName) -> Result<Self> {
        let numbers = StepNumbers::of(tree);
        let entry = match name {
            StepName::Entry(id) => id,
            StepName::Number(number) => numbers.entry(number).context(msg!("session-no-such-step", step = number))?,
        };
        let number = numbers.number(entry).with_context(|| numbers.no_such_id(entry))?;
        let mut branch = tree.path(tree.head(), AncestryKind::Files);
        let index = branch.iter().position(|other| other.id == entry).context(msg!("revert-other-branch"))?;
        let range = match branch[index].body() {
            EntryBody::Assistant(_) => {
                let rest = &branch[index + 1..];
                index..index + 1 + rest.iter().take_while(|entry| belongs_to_calls(entry)).count()
            }
            // File changes are logged just before their result.
            EntryBody::ToolResult(_) if index > 0 && numbers.number(branch[index - 1].id).is_none() => index - 1..index,
            _ => index..index + 1,
        };
        let later = branch.split_off(range.end);
        let mut own = branch.split_off(range.start);
        own.retain(|entry| entry.as_file_changes().is_some_and(|files| !files.changes.is_empty()));
        ensure!(!own.is_empty(), msg!("revert-no-changes"));
        Ok(Self { entry, number, own, later, user_paths: tree.user_paths() })
    }
}

/// Whether an entry that follows a reply was logged while that reply's calls ran.
fn belongs_to_calls(entry: &Entry) -> bool {
    if let Some(files) = entry.as_file_changes() {
        return files.call.is_some();
    }
    !matches!(entry.kind(), EntryKind::User | EntryKind::Assistant | EntryKind::TurnEnd | EntryKind::Rewind)
}
