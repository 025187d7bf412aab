//! Branches that run: a race, a ladder, and a branch beside the session's turn.
//!
//! Each branch is an ordinary [`Turn`] of a session of its own, in a private copy. That session writes to the user's log,
//! below a `BranchStart` entry, so the branch is in the tree from its first step and never moves the user's position.

mod branch;
mod branch_session;
mod keep;
mod plan;
mod running;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

pub use branch_session::BranchLink;
pub use keep::{KeepRequest, keep, preview_keep};
pub use plan::{PreparedRace, arm};
pub use running::{RunningRaces, board, publish};

use self::branch::{Branch, BranchTask};
use super::prompt::{setup, tool_list};
use super::session::{Inbox, RaceBudget};
use super::turn::{self, hooks};
use super::workspace::checkpoint;
use super::{ActiveSession, Session, Turn, model, stopped};
use crate::context;
use crate::i18n::{Message, msg};
use crate::protocol::{
    BranchEnd, BranchRequest, EntryBody, EntryId, Event, Image, LimitKind, Note, RaceKind, RacePlan, RaceRecord,
    RevertConflictPolicy, TurnEnd,
};
use crate::session::resolve_destination;
use crate::text::{head, one_line};

const MAX_PROMPT_BYTES: usize = 200;
const BOARD_INTERVAL: Duration = Duration::from_millis(200);
const EARLIER_ATTEMPT_NOTE: &str = "Another model tried this task and failed. Its changes were discarded.";

/// A race that is in the log, and whose branches can be steered and stopped.
pub struct StartedRace {
    active: ActiveSession,
    task: BranchTask,
    branches: Vec<Branch>,
}

/// Where a race's branches start, and what they are sent.
struct RaceInput {
    /// Without one, where the session stands.
    from: Option<EntryId>,
    text: String,
    images: Vec<Image>,
    notes: Vec<Note>,
}

/// Runs a race or a ladder as the session's turn.
pub async fn run(mut turn: Turn, race: PreparedRace, text: String) -> TurnEnd {
    turn.events.send_now(Event::TurnStarted);
    let end = run_as_turn(&mut turn, race, text).await.unwrap_or_else(TurnEnd::failed);
    turn::finish(&turn, end)
}

async fn run_as_turn(turn: &mut Turn, race: PreparedRace, text: String) -> Result<TurnEnd> {
    model::use_selected(turn).await;
    turn.session.ledger.begin_turn();
    checkpoint::try_to_log_unfinished_call(turn).await;
    tool_list::prepare_extensions(turn).await;
    hooks::run_session_start(turn).await;
    turn.session.permissions.change_gate(|gate| gate.clear_skill_rules());

    let keeps_proposed = race.plan.keep_proposed;
    let inbox = &turn.session.inbox;
    let input = RaceInput { from: None, text: text.clone(), images: inbox.take_images(), notes: inbox.take_notes() };
    let race = start(turn, race, input).inspect_err(|_| turn.events.send_now(Event::Returned(text)))?;
    let number = race.task.race;
    let ends = race.run().await;

    let races = board(&turn.session).races;
    let proposed = races.iter().find(|race| race.number == number).and_then(|race| race.proposed);
    if let Some(branch) = proposed.filter(|_| keeps_proposed && !turn.is_cancelled()) {
        keep(turn, KeepRequest { branch, on_conflict: RevertConflictPolicy::Refuse, files_only: false }).await?;
        return Ok(TurnEnd::Done);
    }
    // What was typed to follow the race must not run before a branch is kept.
    inbox.return_all_messages();
    if turn.is_cancelled() {
        return Ok(TurnEnd::Interrupted);
    }
    if let Some(capped) = ends.into_iter().find(has_reached_cap).filter(|_| proposed.is_none()) {
        return Ok(capped.end);
    }
    Ok(if keeps_proposed { TurnEnd::failed(msg!("branch-none-passed")) } else { TurnEnd::Done })
}

/// Logs a branch that is to run beside whatever the session does.
pub fn start_beside(active: &ActiveSession, request: BranchRequest, cancel: CancellationToken) -> Result<StartedRace> {
    let session = &active.session;
    let model = request.model.unwrap_or_else(|| session.models.selected().model.id());
    let plan = RacePlan { kind: RaceKind::Background, models: vec![model], check: request.check, ..Default::default() };
    let race = PreparedRace::new(session, plan)?;

    let snapshot = session.recorder.snapshot();
    let mut input = RaceInput { from: None, text: request.text, images: Vec::new(), notes: Vec::new() };
    if let Some(target) = &request.from {
        let tree = snapshot.log().tree();
        let destination = resolve_destination(&tree, target)?;
        input.from = Some(tree.entries[destination.position].id);
        if let Some(message) = destination.message.filter(|_| input.text.trim().is_empty()) {
            input.text = message.text;
            input.images = message.images;
        }
    } else if context::latest_setup(snapshot.branch()).is_some() {
        input.from = snapshot.without_running_calls().branch().last().map(|entry| entry.id);
    }
    ensure!(!input.text.trim().is_empty(), msg!("branch-needs-message"));
    start(&Turn::new(active, cancel), race, input)
}

/// Whether the session's last turn was a race from which nothing was kept, so that it has nothing to go on with.
pub fn stands_after_race(session: &Session) -> bool {
    for entry in session.recorder.snapshot().branch().iter().rev() {
        match entry.body() {
            EntryBody::Race(record) if record.kind != RaceKind::Background => return true,
            EntryBody::User(_) | EntryBody::Assistant(_) => break,
            _ => {}
        }
    }
    false
}

fn start(turn: &Turn, race: PreparedRace, input: RaceInput) -> Result<StartedRace> {
    ensure!(!turn.is_cancelled(), stopped());
    let PreparedRace { plan, models, .. } = race;
    let session = &turn.session;
    // A rewind to the start goes to the log's first entry, which must not be a race.
    if context::latest_setup(turn.snapshot().branch()).is_none() {
        setup::update(turn)?;
        session.ledger.publish_meter();
    }
    let earlier = board(session).races.pop();
    let number = earlier.as_ref().map_or(1, |race| race.number.saturating_add(1));
    let last_branch = earlier.as_ref().and_then(|race| race.branches.last()).map_or(0, |branch| branch.number);
    let first_branch = last_branch.saturating_add(1);
    let record = session.recorder.append(EntryBody::Race(RaceRecord {
        number,
        kind: plan.kind,
        prompt: one_line(head(input.text.trim(), MAX_PROMPT_BYTES)),
        check: plan.check.clone(),
        first_branch,
        models: plan.models.clone(),
    }))?;

    let mut branches = Vec::new();
    for ((number, name), model) in (first_branch..=u32::MAX).zip(&plan.models).zip(models) {
        let inbox = Arc::new(Inbox::new(session.events.for_branch(number)));
        inbox.attach_images(input.images.clone());
        for note in &input.notes {
            inbox.add_note(note.clone());
        }
        branches.push(Branch { number, name: name.clone(), model, inbox, cancel: turn.cancel.child_token() });
    }
    session.races.register(number, &branches);
    publish(session);
    let task = BranchTask {
        race: number,
        from: input.from.unwrap_or(record.id),
        text: input.text,
        budget: Arc::new(RaceBudget::new(session.limits.cost_caps)),
        plan,
    };
    Ok(StartedRace { active: turn.active_session(), task, branches })
}

impl StartedRace {
    /// What the screen says while a background branch runs.
    pub fn label(&self) -> Message {
        Message::list(self.branches.iter().map(Branch::label))
    }

    /// Returns how the branches that ran have ended.
    pub async fn run(self) -> Vec<BranchEnd> {
        let session = &self.active.session;
        let ends = tokio::select! {
            ends = self.run_branches() => ends,
            never = keep_board_current(session) => match never {},
        };
        for branch in &self.branches {
            session.races.unregister(branch.number);
            for unread in branch.inbox.take_steering() {
                session.events.send_now(Event::Returned(unread));
            }
        }
        session.recorder.flush();
        publish(session);
        ends
    }

    async fn run_branches(&self) -> Vec<BranchEnd> {
        match self.task.plan.kind {
            RaceKind::Race | RaceKind::Background => {
                join_all(self.branches.iter().map(|branch| branch.run(&self.active, &self.task))).await
            }
            RaceKind::Ladder => self.climb().await,
        }
    }

    async fn climb(&self) -> Vec<BranchEnd> {
        let mut ends = Vec::new();
        for branch in self.branches.iter().filter(|branch| !branch.cancel.is_cancelled()) {
            if let Some(note) = ends.last().and_then(|earlier| self.describe_failure(earlier)) {
                branch.inbox.add_note(note);
            }
            let end = Box::pin(branch.run(&self.active, &self.task)).await;
            let is_last = end.verdict.as_ref().is_some_and(|verdict| verdict.passed) || has_reached_cap(&end);
            ends.push(end);
            if is_last {
                break;
            }
        }
        ends
    }

    /// `None` if the user stopped the attempt, which says nothing about the task.
    fn describe_failure(&self, attempt: &BranchEnd) -> Option<Note> {
        let how = match (&attempt.verdict, &attempt.end) {
            (Some(verdict), _) => {
                let command = self.task.plan.check.as_deref().unwrap_or_default();
                format!("The check `{command}` ended with {}:\n{}", verdict.status, verdict.output)
            }
            (None, TurnEnd::Failed { message } | TurnEnd::Braked { message, .. }) => message.to_string(),
            (None, TurnEnd::Done | TurnEnd::Interrupted) => return None,
        };
        Some(Note::new(Note::RACE, format!("{EARLIER_ATTEMPT_NOTE}\n{how}")))
    }
}

fn has_reached_cap(branch: &BranchEnd) -> bool {
    matches!(branch.end, TurnEnd::Braked { brake: LimitKind::Cost, .. })
}

/// However many branches are writing, the table is derived from the log only a few times a second.
async fn keep_board_current(session: &Session) -> Infallible {
    let mut shown = session.recorder.last_id();
    loop {
        tokio::time::sleep(BOARD_INTERVAL).await;
        let latest = session.recorder.last_id();
        if std::mem::replace(&mut shown, latest) != latest {
            publish(session);
        }
    }
}
