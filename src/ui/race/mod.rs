//! What the screen knows about races, ladders and background branches.
//!
//! The worker's [`RaceBoard`] has all that must be right. A branch's own events only add what it is doing right now,
//! so a screen that has missed them shows the same table.

pub mod rows;
mod table;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use table::{BranchProgress, RaceTable, state_label};

use super::draw::label;
use super::overlay::ReviewNotes;
use super::state::UiState;
use super::status;
use super::subagents::SubagentTranscript;
use crate::i18n::id;
use crate::protocol::{ApprovalRequest, BranchState, EntryBody, Event, ModelProfile, RaceBoard, RaceBranch, RaceKind};

/// How often a table's clocks and running costs move. A key that comes in between draws the rows that there are.
const TABLE_INTERVAL: Duration = Duration::from_millis(200);

/// The session's races, and the transcripts of the branches that are running.
#[derive(Default)]
pub struct RaceTracker {
    pub board: Arc<RaceBoard>,
    /// One for each race of the board, as of the latest [`Self::refresh_tables`].
    pub tables: Vec<Rc<RaceTable>>,
    /// The race or ladder that the conversation ends with, if it ends with one.
    pub last_in_chat: Option<u32>,
    live_branches: HashMap<u32, LiveBranch>,
    review_notes: HashMap<u32, Rc<RefCell<ReviewNotes>>>,
    /// It is `None` when something has changed that must not wait for [`TABLE_INTERVAL`].
    tables_made_at: Option<Instant>,
    /// The highest number of a race that the chat has, until the board is known to have it too.
    race_to_confirm: Option<u32>,
}

struct LiveBranch {
    transcript: Rc<RefCell<SubagentTranscript>>,
    /// Whether the transcript has the branch's first message. It has not if the screen was attached later.
    is_whole: bool,
}

impl RaceTracker {
    pub fn replace_board(&mut self, board: Arc<RaceBoard>) {
        self.live_branches.retain(|number, _| board.branch(*number).is_none_or(|(_, branch)| branch.state.is_live()));
        self.board = board;
        self.tables_made_at = None;
    }

    /// Whether a branch that is running in the background has ended, according to a later board.
    pub fn has_background_branch_ended(&self, later: &RaceBoard) -> bool {
        let in_background = self.board.races.iter().filter(|race| race.kind == RaceKind::Background && race.is_live());
        let mut branches = in_background.flat_map(|race| &race.branches);
        branches.any(|branch| later.branch(branch.number).is_some_and(|(_, branch)| !branch.state.is_live()))
    }

    pub fn apply_entry(&mut self, body: &EntryBody) {
        if let EntryBody::Race(record) = body {
            if record.kind != RaceKind::Background {
                self.last_in_chat = Some(record.number);
            }
            self.race_to_confirm = Some(record.number);
            self.tables_made_at = None;
        } else if matches!(body, EntryBody::User(_)) {
            self.last_in_chat = None;
        }
    }

    /// Text is only buffered here. It is parsed and laid out once somebody watches the branch.
    pub fn apply_branch_event(&mut self, number: u32, event: Event, profile: &ModelProfile, now: Instant) {
        let new_branch = || LiveBranch { transcript: SubagentTranscript::new(profile), is_whole: false };
        let branch = self.live_branches.entry(number).or_insert_with(new_branch);
        if let Event::Entry(entry) = &event
            && let Some(message) = entry.as_user_message()
        {
            branch.is_whole |= !message.steering;
        }
        let is_approval = matches!(event, Event::ApprovalAsked(_))
            || matches!(&event, Event::Agent(_, event) if matches!(**event, Event::ApprovalAsked(_)));
        let mut transcript = branch.transcript.borrow_mut();
        transcript.apply_event(event, now);
        if is_approval {
            // The session's queue has it, and only that one learns of the answer.
            transcript.flushed_state(now).approvals.clear();
        }
    }

    /// Whether the chat has a race that the board lacks, which then has to be asked for. It says so only once.
    pub fn take_missing_race(&mut self) -> Option<u32> {
        self.race_to_confirm.take().filter(|number| !self.has_race(*number))
    }

    pub fn has_race(&self, number: u32) -> bool {
        self.board.races.iter().any(|race| race.number == number)
    }

    /// It is `None` if the branch has ended, or if only its log has all of it.
    pub fn live_transcript(&self, branch: u32) -> Option<Rc<RefCell<SubagentTranscript>>> {
        self.live_branches.get(&branch).filter(|branch| branch.is_whole).map(|branch| branch.transcript.clone())
    }

    /// The comments on a branch's changes. They are kept apart from those on the user's own files.
    pub fn review_notes(&mut self, branch: u32) -> Rc<RefCell<ReviewNotes>> {
        self.review_notes.entry(branch).or_default().clone()
    }

    pub fn table_of_branch(&self, branch: u32) -> Option<&Rc<RaceTable>> {
        self.tables.iter().find(|table| table.race.branch(branch).is_some())
    }

    /// How many branches are at work in the race or ladder that is the running turn.
    pub fn racing_branches(&self) -> usize {
        let races = self.board.races.iter().filter(|race| race.kind != RaceKind::Background);
        let branches = races.flat_map(|race| &race.branches);
        branches.filter(|branch| branch.state.is_live() && branch.state != BranchState::Waiting).count()
    }

    pub fn has_live_race(&self) -> bool {
        self.tables.iter().any(|table| table.race.is_live())
    }

    /// Whether the conversation ends with a race that is over, and of which a branch can still be kept.
    pub fn awaits_choice(&self) -> bool {
        let race = self.board.races.iter().find(|race| Some(race.number) == self.last_in_chat);
        race.is_some_and(|race| {
            !race.is_live() && race.kept.is_none() && race.branches.iter().any(|branch| branch.steps > 0)
        })
    }

    /// Returns whether the tables were made again.
    pub fn refresh_tables<'a>(&mut self, approvals: impl Iterator<Item = &'a ApprovalRequest>, now: Instant) -> bool {
        if self.board.races.is_empty() && self.tables.is_empty() {
            return false;
        }
        let asking: Vec<u32> = approvals.filter_map(|approval| approval.branch).collect();
        if let Some(made_at) = self.tables_made_at {
            let is_due = self.has_live_race() && now >= made_at + TABLE_INTERVAL;
            let mut rows = self.tables.iter().flat_map(|table| table.branches());
            let has_right_askers = rows.all(|(branch, progress)| progress.is_asking == asking.contains(&branch.number));
            if !is_due && has_right_askers {
                return false;
            }
        }
        let now_ms = jiff::Timestamp::now().as_millisecond();
        let mut tables = Vec::new();
        for (index, race) in self.board.races.iter().enumerate() {
            let progress = race.branches.iter().map(|branch| self.progress(branch, &asking, now_ms)).collect();
            let table = RaceTable { race: race.clone(), progress };
            // The chat lays a table out again only when it is given another.
            let unchanged = self.tables.get(index).filter(|previous| ***previous == table);
            tables.push(unchanged.cloned().unwrap_or_else(|| Rc::new(table)));
        }
        self.tables = tables;
        self.tables_made_at = Some(now);
        true
    }

    /// The chat is about to be filled again, and its new blocks need their tables.
    pub fn forget_chat(&mut self) {
        self.last_in_chat = None;
        self.tables_made_at = None;
    }

    fn progress(&self, branch: &RaceBranch, asking: &[u32], now_ms: i64) -> BranchProgress {
        let live = self.live_branches.get(&branch.number).filter(|_| branch.state == BranchState::Running);
        let transcript = live.map(|live| live.transcript.borrow());
        let state: Option<&UiState> = transcript.as_ref().map(|transcript| transcript.state());
        // Unlike the board, the branch's meter counts the request that is in flight.
        let metered =
            state.map(|state| &state.meter.turn).filter(|total| total.usage.prompt() > branch.spent.usage.prompt());
        let activity = state.and_then(status::activity_label);
        let end = branch.ended.or(branch.state.is_live().then_some(now_ms));
        BranchProgress {
            cost: metered.unwrap_or(&branch.spent).cost_or(""),
            seconds: branch.started.zip(end).map(|(start, end)| end.saturating_sub(start).max(0).unsigned_abs() / 1000),
            // The commonest activity is too long for the column, and "running" says as much.
            activity: activity.filter(|activity| activity != label(id!("ui-activity-waiting-for-model"))),
            is_asking: asking.contains(&branch.number),
        }
    }
}
