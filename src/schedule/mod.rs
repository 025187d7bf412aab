//! Scheduled jobs: when each is due, what it may do, and the record of its runs. Time is always an argument.
//!
//! A slot is one of the times at which a job is due, in Unix milliseconds.
//!
//! Nothing here runs a job. The worker claims a slot, runs it, and reports the result.

mod chinese_time;
mod claim;
pub mod folders;
mod inbox;
mod interval;
mod job_schedule;
mod notice;
mod permissions;
mod reminder;
mod stamp;
mod store;
mod stored_text;
pub mod webhook;

pub use claim::{ClaimedJobRun, JobRunResult};
pub use inbox::{JobInbox, describe_for_model};
pub use job_schedule::JobSchedule;
pub use permissions::ScheduledJobPermissions;
pub use reminder::TypedJob;
pub use stamp::DatabaseStamp;
pub use store::ScheduledJobStore;

use crate::i18n::{Message, msg};
use crate::protocol::{ScheduledJobState, ScheduledJobSummary};
use crate::text::format;

const UPCOMING_RUNS_SHOWN: usize = 3;

/// A prompt that runs unattended on a schedule, or a reminder, as it is stored.
#[derive(Clone, Debug)]
pub struct ScheduledJob {
    pub id: i64,
    pub prompt: String,
    pub schedule: JobSchedule,
    /// A reminder has none, since it only shows its text.
    pub permissions: Option<ScheduledJobPermissions>,
    state: ScheduledJobState,
    /// When the job entered its state.
    state_since: i64,
    /// The earliest slot that has been neither run nor recorded as missed.
    next_slot: Option<i64>,
    consecutive_failures: u32,
    /// Whether the user has asked for a run outside the schedule.
    run_requested: bool,
}

impl ScheduledJob {
    pub fn is_reminder(&self) -> bool {
        self.permissions.is_none()
    }

    fn set_state(&mut self, state: ScheduledJobState, now: i64) {
        self.state = state;
        self.state_since = now;
    }

    fn upcoming_runs(&self) -> Vec<i64> {
        let first = self.next_slot.filter(|_| self.state == ScheduledJobState::Active);
        std::iter::successors(first, |slot| self.schedule.next_slot_after(*slot)).take(UPCOMING_RUNS_SHOWN).collect()
    }
}

/// Confirms a new job, with its schedule, its next runs and its permissions, and says what has to be running.
pub fn confirmation_message(job: &ScheduledJobSummary) -> Message {
    let next = format::local_time_list(&job.next);
    let added = if job.remind {
        msg!("schedule-reminder-added", id = job.id, schedule = &job.schedule, next = next)
    } else {
        msg!("schedule-job-added", id = job.id, schedule = &job.schedule, next = next, permissions = &job.rights)
    };
    Message::sentences([added, msg!("schedule-needs-runner")])
}

#[cfg(test)]
mod tests;
