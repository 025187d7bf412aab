//! The inbox: the results of scheduled jobs and the reminders that have fired, from every folder.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{RawPath, ScheduledRunOutcome, UsageTotal};
use crate::i18n::{Message, msg};

#[derive(Clone, Debug, Serialize)]
pub struct InboxItem {
    pub id: i64,
    pub job: i64,
    pub folder: RawPath,
    /// The folder as it is shown, with `~` for the home folder.
    pub folder_name: String,
    pub status: ScheduledRunOutcome,
    /// The whole result as Markdown, or a reminder's words as plain text.
    pub text: Message,
    pub read: bool,
    pub remind: bool,
    /// The start of the job's prompt, on one line.
    pub prompt: String,
    /// This and `finished` are in Unix milliseconds.
    pub due: i64,
    pub finished: i64,
    /// The run's session. A reminder has none.
    pub session: Option<String>,
    pub spent: UsageTotal,
}

impl InboxItem {
    /// As in "Job 3 done ($0.01)" or "Reminder 4". It names the folder too, unless that is `here`.
    pub fn heading(&self, here: &Path) -> Message {
        let heading = if self.remind {
            msg!("schedule-reminder-heading", job = self.job)
        } else {
            let cost = self.spent.cost_text().map(|cost| format!(" ({cost})")).unwrap_or_default();
            msg!("schedule-result-heading", job = self.job, outcome = self.status.label(), cost = cost)
        };
        if *self.folder == *here {
            return heading;
        }
        msg!("schedule-heading-in-folder", heading = heading, folder = &self.folder_name)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum InboxCommand {
    /// Without an `item`, all are marked.
    MarkRead { item: Option<i64> },
    /// Marks the item as read, and gives it to the model with the next request.
    Discuss { item: i64 },
}
