//! Branches that run: races, ladders and work beside a turn. The records are part of the stored format: see
//! `docs/sessions.md`.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Entry, EntryBody, EntryId, EntryKind, Money, RawPath, ReviewScope, RewindTarget, TurnEnd, UsageTotal};
use crate::i18n::{Message, MessageId, id, msg};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RaceKind {
    /// All the models at once.
    #[default]
    Race,
    /// One model at a time, until one passes the check.
    Ladder,
    /// One branch beside whatever the session does.
    Background,
}

/// What the next message is to start, in place of an ordinary turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RacePlan {
    /// `Background` is refused here: such a branch is started by [`BranchRequest`].
    #[serde(default)]
    pub kind: RaceKind,
    /// Names as `--model` takes them, one for each branch. A name may be repeated.
    pub models: Vec<String>,
    /// A command line that succeeds in a branch's copy if the work is done. A ladder needs one.
    #[serde(default)]
    pub check: Option<String>,
    /// How long the check may run. Without it, ten minutes.
    #[serde(default)]
    pub check_timeout_seconds: Option<u64>,
    /// Orders the models by price, and not as they are given.
    #[serde(default)]
    pub cheapest_first: bool,
    /// Keeps the proposed branch without asking. The turn then fails if no branch passes.
    #[serde(default)]
    pub keep_proposed: bool,
}

impl RacePlan {
    pub const MAX_BRANCHES: usize = 16;
}

/// Asks for one branch beside whatever the session does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BranchRequest {
    /// The place whose chat and files it starts with, as a rewind names it. Without one, where the session stands.
    #[serde(default)]
    pub from: Option<RewindTarget>,
    /// Its message. If this is empty and `from` leads to before a message of the user's, that message is sent.
    #[serde(default)]
    pub text: String,
    /// Without one, the session's model.
    #[serde(default)]
    pub model: Option<String>,
    #[serde(default)]
    pub check: Option<String>,
}

/// All that there is to show of a session's races. Each replaces the one before.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RaceBoard {
    pub armed: Option<ArmedRace>,
    /// Every race, ladder and background branch of the session, the oldest first.
    pub races: Vec<Race>,
}

impl RaceBoard {
    pub fn branch(&self, number: u32) -> Option<(&Race, &RaceBranch)> {
        self.races.iter().find_map(|race| Some((race, race.branch(number)?)))
    }
}

/// A race that waits for its message, and what it is likely to cost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ArmedRace {
    pub plan: RacePlan,
    /// One for each branch, in the order in which they will start.
    pub estimates: Vec<BranchEstimate>,
    /// The sum of the estimates. A ladder costs that only if it climbs to the top.
    pub total: UsageTotal,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BranchEstimate {
    pub model: String,
    /// [`UsageTotal::cost_or`] words it, also for a plan or an unknown price.
    pub likely: UsageTotal,
    /// How many of the model's earlier branches in this project it is the mean of. With none, it is the price of a
    /// typical task on top of this conversation.
    pub earlier_branches: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Race {
    /// Counts from 1 within a session.
    pub number: u32,
    pub kind: RaceKind,
    /// The start of the message, on one line.
    pub prompt: String,
    pub check: Option<String>,
    pub branches: Vec<RaceBranch>,
    /// The number of the cheapest branch that has passed the check so far.
    pub proposed: Option<u32>,
    /// The number of the branch whose files were kept, unless that has been undone.
    pub kept: Option<u32>,
}

impl Race {
    pub fn branch(&self, number: u32) -> Option<&RaceBranch> {
        self.branches.iter().find(|branch| branch.number == number)
    }

    pub fn is_live(&self) -> bool {
        self.branches.iter().any(|branch| branch.state.is_live())
    }

    pub fn spent(&self) -> UsageTotal {
        let mut total = UsageTotal::default();
        for branch in &self.branches {
            total.add(&branch.spent);
        }
        total
    }
}

/// One row of a race's table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RaceBranch {
    /// Counts from 1 within a session, over all of its races. Commands, events and approvals name a branch by it.
    pub number: u32,
    /// The model as the user named it.
    pub model: String,
    pub state: BranchState,
    /// How many replies the model has given.
    pub steps: u32,
    /// What its ended requests have cost, with those of its subagents.
    pub spent: UsageTotal,
    /// When it began and when it ended, in Unix milliseconds. A front end lets the time run while there is no end.
    pub started: Option<i64>,
    pub ended: Option<i64>,
    /// The files that differ from those that it started with, sorted.
    pub files: Vec<RawPath>,
    /// Those of `files` that look like tests. If there are any, the branch is marked.
    pub test_files: Vec<RawPath>,
    pub verdict: Option<CheckVerdict>,
    /// Why it failed, or which limit it reached.
    pub problem: Option<Message>,
    /// The entry that it starts with, which has the files from before its work. It is not a node of the tree.
    pub start: Option<EntryId>,
    /// Its latest node in the tree. A rewind to it, or a [`BranchRequest`] from it, takes the branch up again.
    pub entry: Option<EntryId>,
}

impl RaceBranch {
    pub fn has_passed(&self) -> bool {
        self.verdict.as_ref().is_some_and(|verdict| verdict.passed)
    }

    /// What it has changed, for [`super::Query::Review`]. That also works while it runs.
    pub fn review_scope(&self) -> Option<ReviewScope> {
        Some(ReviewScope::Between { from: self.start?, to: self.entry? })
    }

    /// From its files to those of `other`.
    pub fn review_scope_against(&self, other: &Self) -> Option<ReviewScope> {
        Some(ReviewScope::Between { from: self.entry?, to: other.entry? })
    }

    /// How text for people names it.
    pub fn label(&self) -> Message {
        msg!("branch-name", number = self.number, model = &self.model)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BranchState {
    /// It is a rung of a ladder that may still be reached.
    Waiting,
    /// Its copy is being made.
    Preparing,
    Running,
    Checking,
    /// The model has finished. Only such a branch is checked.
    Done,
    Failed,
    Cancelled,
    /// It stopped at a limit.
    Stopped,
    /// The program ended while it ran.
    CutOff,
    /// It was never started.
    #[default]
    Skipped,
}

impl BranchState {
    pub fn is_live(self) -> bool {
        matches!(self, Self::Waiting | Self::Preparing | Self::Running | Self::Checking)
    }

    pub fn label(self) -> MessageId {
        match self {
            Self::Waiting => id!("branch-state-waiting"),
            Self::Preparing => id!("branch-state-preparing"),
            Self::Running => id!("branch-state-running"),
            Self::Checking => id!("branch-state-checking"),
            Self::Done => id!("branch-state-done"),
            Self::Failed => id!("branch-state-failed"),
            Self::Cancelled => id!("branch-state-cancelled"),
            Self::Stopped => id!("branch-state-stopped"),
            Self::CutOff => id!("branch-state-cut-off"),
            Self::Skipped => id!("branch-state-skipped"),
        }
    }
}

/// How the check went in one branch's copy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckVerdict {
    pub passed: bool,
    /// How the command ended, such as its exit status or that its time ran out.
    #[serde(with = "crate::i18n::stored")]
    pub status: Message,
    /// The last lines that it printed.
    pub output: String,
}

/// How one model has done in this project's races, ladders and background branches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelRaceStatistics {
    /// With its provider.
    pub model: String,
    /// The races and ladders that it ran in, and those in which a branch of its own was kept.
    pub races: usize,
    pub races_won: usize,
    /// Its branches that had a check to pass, and those that passed it.
    pub checks: usize,
    pub checks_passed: usize,
    /// What all the branches with a check cost, the failed ones too.
    pub spent: UsageTotal,
    /// `spent` divided by `checks_passed`, for each currency. It is empty if none passed, or if no price is known.
    pub cost_per_passed_check: Vec<Money>,
}

/// Logs the start of a race, where the session stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RaceRecord {
    pub number: u32,
    /// An entry's own `kind` has that name already.
    #[serde(rename = "form")]
    pub kind: RaceKind,
    pub prompt: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    /// The number of the first model's branch. The others follow.
    pub first_branch: u32,
    pub models: Vec<String>,
}

/// Logs how a branch ended. It is the last entry that the branch writes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BranchEnd {
    pub end: TurnEnd,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verdict: Option<CheckVerdict>,
}

impl BranchEnd {
    /// Stands for the call in the changes that were found in a branch's copy only after its turn.
    pub const CALL: &str = "branch";
}

/// Tells the entries that running branches wrote from those written where the user stood.
///
/// A branch's entries are its [`EntryBody::BranchStart`] and the chain below that. A rewind onto a branch is the user's.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct BranchAuthors {
    /// The number of the branch whose latest entry has this id.
    latest: HashMap<EntryId, u32>,
}

impl BranchAuthors {
    /// The number of the branch that wrote the entry, if one did. It must be shown each entry of the log, in order.
    pub fn observe(&mut self, entry: &Entry) -> Option<u32> {
        let number = match entry.kind() {
            EntryKind::BranchStart if let EntryBody::BranchStart { number } = entry.body() => *number,
            EntryKind::Rewind => return None,
            _ if self.latest.is_empty() => return None,
            _ => self.latest.remove(&entry.parent?)?,
        };
        self.latest.insert(entry.id, number);
        Some(number)
    }
}
