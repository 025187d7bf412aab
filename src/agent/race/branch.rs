//! Runs one branch: makes its copy, runs its turn and its check, logs its end, and removes the copy.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::{branch_session, publish};
use crate::agent::session::{Inbox, RaceBudget};
use crate::agent::workspace::{BranchFiles, checkpoint};
use crate::agent::{ActiveSession, Session, Turn, TurnInput, turn};
use crate::config::Model;
use crate::cost::{BranchResult, RaceEvent, RaceHistory};
use crate::i18n::{Message, msg};
use crate::private_copy::{CopyRequest, LeasedStorage, PrivateCopy, WorkingFolder, is_plain_path};
use crate::process::{describe_exit_status, run_blocking};
use crate::protocol::{BranchEnd, BranchState, CheckVerdict, EntryBody, EntryId, Event, Note, RacePlan, TurnEnd};
use crate::session::{AncestryKind, SessionRecorder, now};
use crate::text::format;

const DEFAULT_CHECK_SECONDS: u64 = 600;
const UNMOUNTED_COPY_NOTE: &str = "For this turn only, your working folder is a private copy of the project, at";

/// What all the branches of a race share.
pub(super) struct BranchTask {
    pub race: u32,
    pub plan: RacePlan,
    /// The entry whose chat and files they start with.
    pub from: EntryId,
    pub text: String,
    pub budget: Arc<RaceBudget>,
}

pub(super) struct Branch {
    pub number: u32,
    /// The model as the user named it.
    pub name: String,
    pub model: Arc<Model>,
    pub inbox: Arc<Inbox>,
    pub cancel: CancellationToken,
}

impl Branch {
    pub fn label(&self) -> Message {
        msg!("branch-name", number = self.number, model = &self.name)
    }

    pub async fn run(&self, user: &ActiveSession, task: &BranchTask) -> BranchEnd {
        let session = &user.session;
        let end = self.run_and_log(user, task).await.unwrap_or_else(|error| {
            session.events.warn(&error);
            BranchEnd { end: TurnEnd::failed(error), verdict: None }
        });
        session.races.unregister(self.number);
        publish(session);
        end
    }

    /// It fails only if the log cannot be written.
    async fn run_and_log(&self, user: &ActiveSession, task: &BranchTask) -> Result<BranchEnd> {
        let session = &user.session;
        let events = session.events.for_branch(self.number);
        events.send_now(Event::Profile(Box::new(session.settings().profile(&self.model))));
        let recorder = Arc::new(session.recorder.start_branch(self.number, task.from, &self.model, events)?);
        self.set_state(session, BranchState::Preparing);
        let end = match self.run_in_storage(user, task, recorder.clone()).await {
            Ok(end) => end,
            Err(_) if self.cancel.is_cancelled() => BranchEnd { end: TurnEnd::Interrupted, verdict: None },
            Err(error) => BranchEnd { end: TurnEnd::failed(error), verdict: None },
        };
        recorder.append(EntryBody::BranchEnd(end.clone()))?;
        self.add_to_history(session, task, &end);
        Ok(end)
    }

    async fn run_in_storage(
        &self,
        user: &ActiveSession,
        task: &BranchTask,
        recorder: Arc<SessionRecorder>,
    ) -> Result<BranchEnd> {
        let storage = LeasedStorage::create(user.workspace.paths())?;
        let end = self.run_in_copy(user, task, recorder, &storage).await;
        run_blocking(move || {
            storage.remove();
            Ok(())
        })
        .await?;
        end
    }

    async fn run_in_copy(
        &self,
        user: &ActiveSession,
        task: &BranchTask,
        recorder: Arc<SessionRecorder>,
        storage: &LeasedStorage,
    ) -> Result<BranchEnd> {
        let (folder, files) = self.make_copy(user, task.from, storage).await?;
        let own = branch_session::open(user, self, task, recorder, folder.clone(), Arc::new(Mutex::new(files)));
        self.set_state(&user.session, BranchState::Running);
        let end = self.run_turns(&own, task.text.clone()).await;
        let check = task.plan.check.as_deref().filter(|_| end == TurnEnd::Done);
        if check.is_some() {
            self.set_state(&user.session, BranchState::Checking);
        }
        own.release_resources().await;
        // This comes first, so that what the check builds is never taken for the branch's work.
        checkpoint::log_remaining_branch_changes(&own).await?;
        let Some(command) = check else { return Ok(BranchEnd { end, verdict: None }) };
        let timeout = Duration::from_secs(task.plan.check_timeout_seconds.unwrap_or(DEFAULT_CHECK_SECONDS));
        Ok(BranchEnd { end, verdict: Some(self.check(&user.session, &folder, command, timeout).await?) })
    }

    /// The folder's lock is not taken, since a command of the session's turn may hold it for minutes.
    async fn make_copy(
        &self,
        user: &ActiveSession,
        from: EntryId,
        storage: &LeasedStorage,
    ) -> Result<(WorkingFolder, BranchFiles)> {
        let session = &user.session;
        let gate = session.permissions.gate();
        let mut copy = PrivateCopy::create(CopyRequest {
            source: user.workspace.tool_context.working_folder(),
            storage: storage.copy_path(),
            settings: session.settings().clone(),
            gate: gate.clone(),
            cancel: self.cancel.clone(),
        })
        .await?;
        copy.lease_from(storage);
        let folder = copy.folder().clone();
        if !copy.is_mounted() {
            let text = format!("{UNMOUNTED_COPY_NOTE} {}. {}", folder.paths.workspace.display(), copy.describe());
            self.inbox.add_note(Note::new(Note::RACE, text));
        }

        // The log is read after the copy was made, so it has the steps that a running turn has taken meanwhile.
        let snapshot = session.recorder.snapshot();
        let checkpoints = user.workspace.checkpoint_reader();
        let workspace = user.workspace.paths().workspace.clone();
        let files = run_blocking(move || {
            let tree = snapshot.log().tree();
            let route = tree.route(tree.head(), tree.position(from), AncestryKind::Files);
            let mut states = crate::checkpoint::states_after(&route);
            states.retain(|path, _| is_plain_path(path) && !gate.is_path_hidden(&workspace.join(path)));
            BranchFiles::new(copy, checkpoints, &states)
        })
        .await?;
        // The model can still work in a copy whose setup has failed.
        if let Err(error) = files.copy().run_setup().await {
            let failure = Message::from(error);
            self.inbox.add_note(Note::shown(Note::RACE, failure));
        }
        Ok((folder, files))
    }

    /// A message of the user's that comes just as a turn ends gets a turn of its own.
    async fn run_turns(&self, own: &ActiveSession, mut text: String) -> TurnEnd {
        loop {
            let end = Box::pin(turn::run(Turn::new(own, self.cancel.clone()), TurnInput::Message(text))).await;
            if end != TurnEnd::Done || !self.inbox.has_steering() {
                return end;
            }
            text = self.inbox.take_steering().join("\n\n");
        }
    }

    /// The user wrote the command, so nobody is asked to approve it.
    async fn check(
        &self,
        session: &Session,
        folder: &WorkingFolder,
        command: &str,
        timeout: Duration,
    ) -> Result<CheckVerdict> {
        let stop = self.cancel.child_token();
        let mut run = pin!(folder.run(command, &session.settings().secrets, &stop));
        let Ok(outcome) = tokio::time::timeout(timeout, &mut run).await else {
            stop.cancel();
            // It only has its processes left to end, and then says that it was stopped.
            let _ = run.await;
            let status = msg!("branch-check-timed-out", time = format::duration(timeout));
            return Ok(CheckVerdict { passed: false, status, output: String::new() });
        };
        let outcome = outcome?;
        let status = describe_exit_status(outcome.status);
        Ok(CheckVerdict { passed: outcome.status.success(), status, output: outcome.output_end })
    }

    fn set_state(&self, session: &Session, state: BranchState) {
        session.races.set_state(self.number, state);
        publish(session);
    }

    fn add_to_history(&self, session: &Session, task: &BranchTask, end: &BranchEnd) {
        let board = super::board(session);
        let Some((_, row)) = board.branch(self.number).filter(|_| !self.model.is_demo()) else { return };
        let stopped = end.end == TurnEnd::Interrupted;
        let result = BranchResult {
            race: task.race,
            branch: self.number,
            kind: task.plan.kind,
            model: self.model.id(),
            finished: end.end == TurnEnd::Done,
            stopped,
            // A branch that the user stopped has not failed its check.
            had_check: task.plan.check.is_some() && !stopped,
            passed: row.has_passed(),
            spent: row.spent.clone(),
        };
        if let Err(error) =
            RaceHistory::append(&session.settings().paths, now(), session.id(), RaceEvent::Ended(result))
        {
            session.events.warn(msg!("agent-usage-not-stored", cause = error));
        }
    }
}
