//! The notice that tells the user why a job was paused or retired.
//! `jobs.db` keeps it in English until it has been shown.

use super::claim::FAILURES_TO_PAUSE;
use crate::i18n::{Message, msg};
use crate::protocol::ScheduledJobState;
use crate::text::{head, one_line};

const MAX_CAUSE_BYTES: usize = 1000;

/// Why the scheduler stopped a job by itself. The text in a variant is the message of the job's last run.
#[derive(Clone, Copy)]
pub enum DeactivationCause<'a> {
    LeftPaused,
    LeftOverdue,
    /// The only run of a one-off job did not succeed.
    UnfinishedRun(&'a Message),
    RepeatedFailures(&'a Message),
}

impl DeactivationCause<'_> {
    pub fn new_state(self) -> ScheduledJobState {
        match self {
            Self::LeftPaused | Self::LeftOverdue | Self::UnfinishedRun(_) => ScheduledJobState::Retired,
            Self::RepeatedFailures(_) => ScheduledJobState::Paused,
        }
    }

    pub fn notice(self, job: i64) -> Message {
        match self {
            Self::LeftPaused => msg!("schedule-retired-while-paused", id = job),
            Self::LeftOverdue => msg!("schedule-retired-while-overdue", id = job),
            Self::UnfinishedRun(message) => msg!("schedule-retired-unfinished", id = job, cause = as_sentence(message)),
            Self::RepeatedFailures(message) => {
                msg!(
                    "schedule-paused-after-failures",
                    id = job,
                    count = FAILURES_TO_PAUSE,
                    cause = as_sentence(message)
                )
            }
        }
    }
}

/// The start of a run's message, with a full stop.
fn as_sentence(message: &Message) -> Message {
    let shorten = |text: &str| {
        let is_plain = text.len() <= MAX_CAUSE_BYTES && !text.contains('\n');
        if is_plain { text.to_owned() } else { one_line(head(text, MAX_CAUSE_BYTES)) }
    };
    let cause = message.clone().map_verbatim(shorten);
    if cause.to_string().ends_with('.') { cause } else { msg!("schedule-sentence", text = cause) }
}

/// The translatable notice whose English is `stored`.
/// If a later run has changed what the notice would say, it stays English.
pub fn restore(stored: String, job: i64, last_run_message: &Message) -> Message {
    let causes = [
        DeactivationCause::LeftPaused,
        DeactivationCause::LeftOverdue,
        DeactivationCause::UnfinishedRun(last_run_message),
        DeactivationCause::RepeatedFailures(last_run_message),
    ];
    let matching = causes.into_iter().map(|cause| cause.notice(job)).find(|notice| notice.to_string() == stored);
    matching.unwrap_or_else(|| Message::verbatim(stored))
}
