//! What the log does not say of a session's races: the one that is armed, and the branches that have not ended.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::PreparedRace;
use super::branch::Branch;
use crate::agent::Session;
use crate::agent::session::Inbox;
use crate::i18n::{Context, msg};
use crate::process::lock;
use crate::protocol::{BranchState, EntryKind, Event, MessageDelivery, OutgoingMessage, RaceBoard, RaceKind};
use crate::session;

#[derive(Default)]
pub struct RunningRaces {
    armed: Mutex<Option<PreparedRace>>,
    branches: Mutex<HashMap<u32, BranchHandle>>,
}

/// The user's means to steer and to stop one branch.
struct BranchHandle {
    race: u32,
    state: BranchState,
    inbox: Arc<Inbox>,
    cancel: CancellationToken,
}

impl RunningRaces {
    pub(super) fn arm(&self, race: PreparedRace) {
        *lock(&self.armed) = Some(race);
    }

    pub fn take_armed(&self) -> Option<PreparedRace> {
        lock(&self.armed).take()
    }

    /// Gives a branch a message for its next step.
    pub fn steer(&self, number: u32, text: &str) -> Result<()> {
        let branches = lock(&self.branches);
        let branch = branches.get(&number).filter(|branch| branch.takes_messages());
        branch.with_context(|| msg!("branch-not-running", number = number))?.steer(text);
        Ok(())
    }

    /// Steers every branch of the race that is the session's turn. Returns false if none can be steered.
    pub fn steer_turn(&self, session: &Session, text: &str) -> bool {
        if lock(&self.branches).is_empty() {
            return false;
        }
        let mut races = board(session).races;
        races.retain(|race| race.kind != RaceKind::Background);
        let mut has_steered = false;
        for branch in races.iter().flat_map(|race| &race.branches) {
            has_steered |= self.steer(branch.number, text).is_ok();
        }
        has_steered
    }

    pub fn stop(&self, number: u32) -> Result<()> {
        let branches = lock(&self.branches);
        branches.get(&number).with_context(|| msg!("branch-not-running", number = number))?.cancel.cancel();
        Ok(())
    }

    pub fn stop_race(&self, race: u32) {
        for branch in lock(&self.branches).values().filter(|branch| branch.race == race) {
            branch.cancel.cancel();
        }
    }

    pub(super) fn register(&self, race: u32, branches: &[Branch]) {
        for Branch { number, inbox, cancel, .. } in branches {
            let handle =
                BranchHandle { race, state: BranchState::Waiting, inbox: inbox.clone(), cancel: cancel.clone() };
            lock(&self.branches).insert(*number, handle);
        }
    }

    pub(super) fn set_state(&self, number: u32, state: BranchState) {
        if let Some(branch) = lock(&self.branches).get_mut(&number) {
            branch.state = state;
        }
    }

    pub(super) fn unregister(&self, number: u32) {
        lock(&self.branches).remove(&number);
    }
}

impl BranchHandle {
    fn takes_messages(&self) -> bool {
        self.state != BranchState::Checking && !self.cancel.is_cancelled()
    }

    fn steer(&self, text: &str) {
        let message = OutgoingMessage { text: text.to_owned(), delivery: MessageDelivery::NextStep };
        self.inbox.add_message(message, self.cancel.clone());
    }
}

pub fn board(session: &Session) -> RaceBoard {
    let armed = lock(&session.races.armed).as_ref().map(PreparedRace::describe);
    // The states are read first, so a branch that ends meanwhile is never taken for one that was cut off.
    let live: HashMap<_, _> =
        lock(&session.races.branches).iter().map(|(number, branch)| (*number, branch.state)).collect();
    let snapshot = session.recorder.snapshot();
    let has_races = snapshot.log().entries().iter().any(|entry| entry.kind() == EntryKind::Race);
    let mut races = if has_races { session::races(&snapshot.log().tree()) } else { Vec::new() };
    for branch in races.iter_mut().flat_map(|race| &mut race.branches) {
        if let Some(state) = live.get(&branch.number) {
            branch.state = *state;
            branch.ended = None;
        }
    }
    RaceBoard { armed, races }
}

pub fn publish(session: &Session) {
    session.events.send_now(Event::Races(board(session).into()));
}
