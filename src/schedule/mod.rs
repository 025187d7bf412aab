//! Scheduled jobs: when each is due, what it may do, and the record of its runs. Time is always an argument.
//!
//! Nothing here runs a job. The worker claims a slot, runs it, and says how it went.

mod claim;
mod rights;
mod store;
mod when;

pub use claim::{Claim, Ending};
pub use rights::Rights;
pub use store::Schedule;
pub use when::When;

use crate::protocol::{JobCard, JobState};
use crate::text::format;

const RUNS_FORESEEN: usize = 3;

#[derive(Clone, Debug)]
pub struct Job {
    pub id: i64,
    pub prompt: String,
    pub when: When,
    pub rights: Rights,
    state: JobState,
    /// When it came to be in that state.
    since: i64,
    /// The earliest slot that has been neither run nor recorded as missed.
    next: Option<i64>,
    /// In a row.
    failures: u32,
    /// Someone has asked for a run outside its schedule.
    wanted_now: bool,
}

impl Job {
    fn upcoming(&self) -> Vec<i64> {
        let first = self.next.filter(|_| self.state == JobState::Active);
        std::iter::successors(first, |slot| self.when.after(*slot)).take(RUNS_FORESEEN).collect()
    }
}

/// What is said once a job has been made.
pub fn confirmation(card: &JobCard) -> String {
    format!("Job {} runs {}. Next: {}. It has {}.", card.id, card.schedule, format::times(&card.next), card.allowance)
}

#[cfg(test)]
mod tests;
