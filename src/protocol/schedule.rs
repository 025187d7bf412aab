//! Scheduled jobs and their runs, as they are shown.

use serde::{Deserialize, Serialize};

use super::{RawPath, UsageTotal};
use crate::i18n::{Message, MessageId, id};

#[derive(Clone, Debug, Serialize)]
pub struct ScheduledJobSummary {
    pub id: i64,
    pub folder: RawPath,
    /// The folder as it is shown, with `~` for the home folder.
    pub folder_name: String,
    pub is_folder_gone: bool,
    /// Whether it only shows its text, and asks no model.
    pub remind: bool,
    pub prompt: String,
    pub schedule: Message,
    pub state: ScheduledJobState,
    /// The next three times that it is due, in Unix milliseconds.
    pub next: Vec<i64>,
    /// Its mode, role and cost cap, in words.
    pub rights: Message,
    pub last: Option<ScheduledRun>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ScheduledJobState {
    Active,
    Paused,
    /// It has been moved to the history, from which it can be restored.
    Retired,
    /// A one-off job that has run. Only its runs are still shown.
    Finished,
}

impl ScheduledJobState {
    pub const ALL: [Self; 4] = [Self::Active, Self::Paused, Self::Retired, Self::Finished];

    pub fn name(self) -> &'static str {
        match self {
            Self::Active => "active",
            Self::Paused => "paused",
            Self::Retired => "retired",
            Self::Finished => "finished",
        }
    }

    pub fn label(self) -> MessageId {
        match self {
            Self::Active => id!("label-job-active"),
            Self::Paused => id!("label-job-paused"),
            Self::Retired => id!("label-job-retired"),
            Self::Finished => id!("label-job-finished"),
        }
    }

    pub fn is_current(self) -> bool {
        matches!(self, Self::Active | Self::Paused)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct ScheduledRun {
    pub job: i64,
    pub folder: RawPath,
    /// When it was due.
    pub slot: i64,
    pub outcome: ScheduledRunOutcome,
    /// For [`ScheduledRunOutcome::Missed`], how many due times in a row were missed.
    pub slots: i64,
    pub started: i64,
    pub duration_ms: Option<i64>,
    pub session: Option<String>,
    pub spent: UsageTotal,
    /// The whole answer, or what went wrong.
    pub message: Message,
}

impl ScheduledRun {
    /// As in "done" or "missed 3".
    pub fn outcome_label(&self) -> Message {
        let outcome = Message::from(self.outcome.label());
        if self.slots > 1 { Message::join([outcome, self.slots.to_string().into()], " ") } else { outcome }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ScheduledRunOutcome {
    Running,
    Done,
    /// It came to an end, but something that it wanted to do was not allowed.
    Denied,
    Failed,
    Interrupted,
    Missed,
}

impl ScheduledRunOutcome {
    const ALL: [Self; 6] = [Self::Running, Self::Done, Self::Denied, Self::Failed, Self::Interrupted, Self::Missed];

    /// A name that is not known counts as an interruption.
    pub fn from_name(name: &str) -> Self {
        Self::ALL.into_iter().find(|outcome| outcome.name() == name).unwrap_or(Self::Interrupted)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Done => "done",
            Self::Denied => "denied",
            Self::Failed => "failed",
            Self::Interrupted => "interrupted",
            Self::Missed => "missed",
        }
    }

    pub fn label(self) -> MessageId {
        match self {
            Self::Running => id!("label-run-running"),
            Self::Done => id!("label-run-done"),
            Self::Denied => id!("label-run-denied"),
            Self::Failed => id!("label-run-failed"),
            Self::Interrupted => id!("label-run-interrupted"),
            Self::Missed => id!("label-run-missed"),
        }
    }
}

/// How [`ScheduleCommand::Add`] fails when its text has no time that we know. A model may still make sense of it.
pub const SCHEDULE_NOT_UNDERSTOOD: MessageId = id!("schedule-not-understood");

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum ScheduleCommand {
    /// `text` is a schedule and a prompt, as they follow `/cron`.
    Add { text: String },
    /// Runs a prompt when the model's price is next off-peak.
    Later { prompt: String },
    Change {
        job: i64,
        change: ScheduledJobChange,
        /// The job's folder, if it is not this one.
        folder: Option<RawPath>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ScheduledJobChange {
    Pause,
    /// Also restores a retired job.
    Resume,
    Remove,
    RunNow,
}
