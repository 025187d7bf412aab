//! A session as it stood at one moment. Queries read a snapshot, so they never wait for whoever writes the log.

use std::sync::Arc;

use super::log::SharedEntries;
use super::{SessionLog, now};
use crate::context::{TokenCalibration, TokenCounts};
use crate::protocol::{Entry, EntryBody, EntryId, Goal};

/// Taking or cloning one copies no entries.
#[derive(Clone)]
pub struct SessionSnapshot {
    log: Arc<SessionLog>,
    branch: SharedEntries,
    calibration: TokenCalibration,
}

impl SessionSnapshot {
    pub(super) fn new(log: &SessionLog, calibration: TokenCalibration) -> Self {
        Self { log: Arc::new(log.read_only_copy()), branch: log.shared_branch(), calibration }
    }

    pub fn log(&self) -> &SessionLog {
        &self.log
    }

    /// The entries that a request is made from.
    pub fn branch(&self) -> &[Arc<Entry>] {
        &self.branch
    }

    pub fn token_counts(&self) -> TokenCounts<'_> {
        TokenCounts::of(&self.branch, self.calibration)
    }

    /// The snapshot as it would be with one more entry on its branch. Nothing is written.
    pub fn with_entry(mut self, body: EntryBody) -> Self {
        let id = EntryId(self.log.last_id().0.saturating_add(1));
        let parent = self.branch.last().map(|entry| entry.id);
        Arc::make_mut(&mut self.branch).push(Arc::new(Entry::new(id, parent, now(), body)));
        self
    }

    /// Ends the branch before a reply whose tool calls are still running, since a request must answer every call.
    pub fn without_running_calls(mut self) -> Self {
        let mut results = 0;
        for (position, entry) in self.branch.iter().enumerate().rev() {
            match entry.body() {
                EntryBody::ToolResult(_) => results += 1,
                EntryBody::Assistant(reply) if reply.calls.len() > results => {
                    self.branch = Arc::new(self.branch[..position].to_vec());
                    break;
                }
                EntryBody::Assistant(_) | EntryBody::User(_) | EntryBody::TurnEnd(_) => break,
                _ => {}
            }
        }
        self
    }

    pub fn goal(&self) -> Option<&Goal> {
        for entry in self.branch.iter().rev() {
            if let Some(goal) = entry.as_goal() {
                return Some(goal).filter(|goal| !goal.text.is_empty());
            }
        }
        None
    }

    /// The last thing that the model said in the latest turn. It is empty if it said nothing.
    pub fn last_answer(&self) -> &str {
        for entry in self.branch.iter().rev() {
            match entry.body() {
                EntryBody::User(message) if !message.steering => break,
                EntryBody::Assistant(reply) if !reply.text.trim().is_empty() => return reply.text.trim(),
                _ => {}
            }
        }
        ""
    }
}
