//! Decides when each request is carried out. It waits for nothing slow itself, so that no request, and no Esc, is held
//! up by another.
//!
//! One piece of work at a time is in the foreground and may extend or move the session's branch: a turn, or a task such
//! as a rewind. What needs that place waits in a queue. Everything else runs at once, beside it.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, ensure};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::commands::marketplace::{self, MarketplaceTasks};
use super::commands::schedule::ScheduleCommandQueue;
use super::commands::sessions::{SessionSwitch, StartingMode};
use super::commands::{attachments, changes, conversation, inbox, manage, races, sessions, setup};
use super::live::LiveStatus;
use super::side_tasks::{SideTask, SideTasks};
use super::{bisect, queries, session_import};
use crate::agent::race::{self, KeepRequest};
use crate::agent::{
    ActiveSession, Audience, PendingSessionChange, SessionChange, Turn, TurnInput, actions, model, turn,
};
use crate::i18n::msg;
use crate::protocol::{
    BranchRequest, Command, Event, MarketplaceCommand, MessageDelivery, ModelSetup, OutgoingMessage, PermissionMode,
    Request, RequestReceiver, Responder, Response, RewindRequest, TurnEnd,
};

pub struct Dispatcher {
    active: ActiveSession,
    foreground: Option<ForegroundWork>,
    queue: VecDeque<QueuedWork>,
    /// What has come while the cursor was being moved. It is meant for the place that the move leads to.
    held: VecDeque<(Command, UnansweredRequest)>,
    side_tasks: SideTasks,
    marketplace_tasks: Rc<MarketplaceTasks>,
    /// The requests that are answered once nothing is left to do.
    idle_waiters: Vec<Responder>,
    schedule_commands: ScheduleCommandQueue,
    wake_scheduler: Arc<Notify>,
    /// The task that asks the selected model's server about it.
    discovery: Option<JoinHandle<()>>,
    starting_mode: StartingMode,
    has_hung_up: bool,
    live: LiveStatus,
}

/// A request that has not been answered yet, without its command.
struct UnansweredRequest {
    responder: Responder,
    cancel: CancellationToken,
    after_turn: bool,
}

enum QueuedWork {
    Request(Command, UnansweredRequest),
    Message(OutgoingMessage, CancellationToken),
    Turn(TurnInput, CancellationToken),
}

struct ForegroundWork {
    kind: ForegroundKind,
    cancel: CancellationToken,
    work: LocalBoxFuture<'static, ForegroundOutcome>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ForegroundKind {
    Turn,
    /// A rewind, or a change of session.
    CursorMove,
    Task,
}

/// What is left for the dispatcher to do when the foreground work has ended.
pub enum ForegroundOutcome {
    Nothing,
    TurnEnded(TurnEnd),
    SessionOpened(ActiveSession),
    /// A retry has rewound to before this message, which is to be sent again.
    Resend(String),
}

impl Dispatcher {
    pub fn new(
        active: ActiveSession,
        wake_scheduler: Arc<Notify>,
        starting_mode: StartingMode,
        live: LiveStatus,
    ) -> Self {
        Self {
            side_tasks: SideTasks::new(active.session.events.clone()),
            active,
            foreground: None,
            queue: VecDeque::new(),
            held: VecDeque::new(),
            idle_waiters: Vec::new(),
            marketplace_tasks: Rc::default(),
            schedule_commands: ScheduleCommandQueue::new(wake_scheduler.clone()),
            wake_scheduler,
            discovery: None,
            starting_mode,
            has_hung_up: false,
            live,
        }
    }

    /// Returns once the session is closed, because the front end has hung up or a detached session has done its work.
    /// Other processes take it for running until the status is dropped.
    pub async fn serve(mut self, mut requests: RequestReceiver) -> LiveStatus {
        let knowledge = self.active.session.services.knowledge.clone();
        self.discover_model();
        loop {
            let is_idle = self.is_idle();
            self.live.update(&self.active, is_idle);
            if is_idle && (self.has_hung_up || self.live.ends_detached(|| requests.is_empty())) {
                break;
            }
            tokio::select! {
                biased;
                request = requests.recv(), if !self.has_hung_up => match request {
                    Some((request, cancel)) => self.accept(request, cancel),
                    None => self.has_hung_up = true,
                },
                outcome = run_foreground(&mut self.foreground) => self.finish_foreground(outcome, requests.is_closed()),
                () = self.side_tasks.run_until_one_ends() => {}
                // Between turns, nothing else would show what an ingest is spending.
                () = knowledge.embedding_spend.changed.notified() => self.show_embedding_spend(),
                // This stays last, so that it sees what the work above has just done.
                () = self.live.changed(&self.active.session) => {}
            }
            self.start_waiting_work(requests.is_closed());
            self.active.session.save_state();
        }
        self.live.notify_of_end(&self.active).await;
        knowledge.stop_indexing();
        self.schedule_commands.finish().await;
        let reason = if self.active.session.audience.can_answer() { "prompt_input_exit" } else { "other" };
        sessions::leave(&self.active, reason).await;
        self.live
    }

    fn accept(&mut self, request: Request, cancel: CancellationToken) {
        let responder = Responder::new(request.id, self.active.session.events.clone());
        let cancel = self.live.make_stoppable(&request.command, cancel);
        let caller = UnansweredRequest { responder, cancel, after_turn: request.after_turn };
        self.route(request.command, caller);
    }

    fn route(&mut self, command: Command, caller: UnansweredRequest) {
        let is_looking = matches!(command, Command::Get(_)) && !caller.after_turn;
        if let Command::KeepBranch { branch, .. } = command
            && !caller.after_turn
            && self.is_running(ForegroundKind::Turn)
        {
            races::stop_rivals(&self.active.session, branch);
        }
        if self.is_in_foreground(ForegroundKind::CursorMove) && !is_looking {
            self.held.push_back((command, caller));
        } else if self.must_queue(&command, caller.after_turn) {
            self.queue.push_back(QueuedWork::Request(command, caller));
        } else {
            self.carry_out(command, caller);
        }
    }

    fn must_queue(&self, command: &Command, after_turn: bool) -> bool {
        let is_busy = self.foreground.is_some() || !self.queue.is_empty();
        if self.moves_cursor(command) {
            return is_busy || !self.side_tasks.is_empty();
        }
        // It only adds to the log, so it need not wait for the branches and other tasks beside it.
        if matches!(command, Command::KeepBranch { .. }) {
            return is_busy;
        }
        // These two are accepted at once, and find their own place in the order.
        if matches!(command, Command::Send { .. } | Command::Resume) {
            return false;
        }
        let needs_finished_plan = matches!(command, Command::ApprovePlan { clean_context: true });
        ((after_turn || needs_finished_plan) && is_busy)
            || (is_for_the_branch(command) && self.has_queued_cursor_move())
    }

    fn has_queued_cursor_move(&self) -> bool {
        self.queue.iter().any(|queued| matches!(queued, QueuedWork::Request(command, _) if self.moves_cursor(command)))
    }

    /// Whether the command leaves the branch that a turn or a side task would be working on.
    fn moves_cursor(&self, command: &Command) -> bool {
        match command {
            Command::NewSession | Command::OpenSession { .. } | Command::Fork { .. } | Command::Rewind(_) => true,
            Command::DeleteSession { session_id } => session_id == self.active.session.id(),
            _ => false,
        }
    }

    fn carry_out(&mut self, command: Command, caller: UnansweredRequest) {
        let active = self.active.clone();
        let session = &active.session;
        let outcome = match command {
            Command::Send { text } => self.send_message(&text, &caller),
            Command::Resume => self.resume(&caller),
            Command::TellAgent { agent, text } => self.tell_subagent(agent, &text, &caller),
            Command::ReportJobs => self.report_jobs(&caller),
            Command::WithdrawMessage => done(|| _ = session.inbox.return_newest_message()),
            Command::Answer { approval, answer } => done(|| session.permissions.answer(approval, answer)),
            Command::FillForm { form, values } => {
                done(|| session.services.extensions.servers.elicitations.answer(form, values))
            }
            Command::SetMode { mode } => done(|| self.set_mode(mode)),
            Command::ApprovePlan { clean_context } => self.approve_plan(clean_context, &caller),
            Command::AddRule(rule) => conversation::add_rule(session, rule),
            Command::RemoveRule(rule) => conversation::remove_rule(session, rule),
            Command::Attach { path } => attachments::attach(&active, &path),
            Command::ClearAttachments => done(|| _ = session.inbox.take_images()),
            Command::StopJob { job } => done(|| active.jobs().stop(job)),
            Command::SendToBackground => active.jobs().send_to_background().map(|()| Response::DONE),
            Command::TypeInJob { job, text } => active.jobs().type_for_user(job, &text).map(|()| Response::DONE),
            Command::WatchJob { job } => active.jobs().watch(job).map(|()| Response::DONE),
            Command::StopAgent { agent } => done(|| session.subagents.stop(agent)),
            Command::ArmRace(plan) => race::arm(&active, plan).map(|()| Response::DONE),
            Command::DisarmRace => done(|| races::disarm(session)),
            Command::TellBranch { branch, text } => races::tell_branch(session, branch, &text),
            Command::StopBranch { branch } => session.races.stop(branch).map(|()| Response::DONE),
            Command::SetLabel(label) => conversation::set_label(session, label),
            Command::MarkPaths { paths, mine } => conversation::mark_paths(session, paths, mine),

            Command::Get(query) => {
                return self.run_in_background(caller, |reply| queries::answer(query, active, reply));
            }
            Command::Manage(command) => {
                return self.run_in_background(caller, |reply| manage::start(command, active, reply));
            }
            Command::RenameSession { session_id, title } => {
                return self.run_in_background(caller, |reply| sessions::rename(&active, session_id, &title, reply));
            }
            Command::ExportSession { session_id, to } => {
                return self.run_in_background(caller, |reply| sessions::export(&active, session_id, to, reply));
            }
            Command::DeleteSession { session_id } if session_id != session.id() => {
                return self.run_in_background(caller, |reply| sessions::delete_other(&active, session_id, reply));
            }
            Command::Inbox(command) => {
                return self.run_in_background(caller, |reply| inbox::start(command, active, reply));
            }
            Command::Schedule(command) => return self.schedule_commands.push(command, session, caller.responder),

            Command::SideQuestion { text } => return self.run_side_task(SideTask::Question(text), caller),
            Command::Shell { command } => return self.run_side_task(SideTask::Shell(command), caller),
            Command::Bisect { command } => return self.start_bisect(command, caller),
            Command::ImportSessions { path } => return self.start_import(path, caller),
            Command::StartBranch(request) => self.start_branch(request, &caller),
            Command::Dream => return self.run_side_task(SideTask::Dream, caller),
            Command::RefreshPrices => return self.run_side_task(SideTask::RefreshPrices, caller),
            Command::CheckSetup(answers) => return self.start_setup_check(answers, caller),
            Command::Marketplace(command) => return self.start_marketplace_task(command, caller),

            Command::SetModel { model, effort, warn_of_cache_loss } => {
                return self.accept_change(changes::model(session, model, effort, warn_of_cache_loss), caller);
            }
            Command::SaveSetup(answers) => return self.accept_change(setup::save(session, &answers), caller),
            Command::SetEffort { effort, warn_of_cache_loss } => {
                return self.accept_change(changes::effort(session, effort, warn_of_cache_loss), caller);
            }
            Command::SetGoal { text } => return self.accept_change(changes::goal(session, &text), caller),
            Command::AddDir { path } => return self.accept_change(changes::add_folder(session, &path), caller),
            Command::EditContext(edit) => return self.accept_change(Ok(SessionChange::Context(edit)), caller),
            Command::RevertStep { step, on_conflict } => {
                return self.accept_change(Ok(SessionChange::RevertStep { step, on_conflict }), caller);
            }
            Command::ResolveProposal { agent, decision } => {
                return self.accept_change(Ok(SessionChange::Proposal { agent, decision }), caller);
            }
            Command::RevertHunk(hunk) => return self.accept_change(Ok(SessionChange::RevertHunk(hunk)), caller),
            Command::UndoHunkRevert => return self.accept_change(Ok(SessionChange::UndoHunkRevert), caller),

            Command::NewSession => return self.switch_session(SessionSwitch::New, caller),
            Command::OpenSession { session_id } => return self.switch_session(SessionSwitch::Open(session_id), caller),
            Command::Fork { session_id } => return self.switch_session(SessionSwitch::Fork(session_id), caller),
            Command::DeleteSession { .. } => return self.switch_session(SessionSwitch::DeleteOpen, caller),
            Command::Rewind(request) => return self.rewind(request, caller),
            Command::KeepBranch { branch, on_conflict, files_only } => {
                return self.keep_branch(KeepRequest { branch, on_conflict, files_only }, caller);
            }
            Command::WaitUntilIdle => return self.idle_waiters.push(caller.responder),
        };
        caller.responder.reply(outcome);
    }

    fn send_message(&mut self, text: &str, caller: &UnansweredRequest) -> Result<Response> {
        let text = conversation::accept_message(&self.active.session, text);
        if !caller.after_turn && self.active.session.races.steer_turn(&self.active.session, &text) {
            return Ok(Response::DONE);
        }
        let delivery = if caller.after_turn { MessageDelivery::AfterTurn } else { MessageDelivery::NextStep };
        let message = OutgoingMessage { text, delivery };
        let session = &self.active.session;
        // In the inbox a message is shown, saved and can be taken back. The queue keeps a script's commands in order.
        let prefers_inbox = session.audience == Audience::Person || session.inbox.has_messages();
        let follows_a_task = self.is_running(ForegroundKind::Task) && prefers_inbox && !self.has_queued_cursor_move();
        if self.is_running(ForegroundKind::Turn) || follows_a_task {
            session.inbox.add_message(message, caller.cancel.clone());
        } else {
            self.queue.push_back(QueuedWork::Message(message, caller.cancel.clone()));
        }
        Ok(Response::DONE)
    }

    fn set_mode(&mut self, mode: PermissionMode) {
        self.starting_mode.mode = mode;
        conversation::set_mode(&self.active.session, mode);
    }

    /// During a turn, the approval steers its next step.
    fn approve_plan(&mut self, clean_context: bool, caller: &UnansweredRequest) -> Result<Response> {
        ensure!(!caller.cancel.is_cancelled(), msg!("agent-stopped"));
        actions::accept_plan(&Turn::new(&self.active, caller.cancel.clone()), clean_context)?;
        self.set_mode(PermissionMode::AcceptEdits);
        if self.foreground.is_some() {
            return self.send_message(actions::PLAN_APPROVED, caller);
        }
        let approval = TurnInput::Message(actions::PLAN_APPROVED.to_owned());
        self.queue.push_front(QueuedWork::Turn(approval, caller.cancel.clone()));
        Ok(Response::DONE)
    }

    fn resume(&mut self, caller: &UnansweredRequest) -> Result<Response> {
        ensure!(!race::stands_after_race(&self.active.session), msg!("branch-nothing-to-resume"));
        if !self.is_running(ForegroundKind::Turn) {
            self.queue.push_back(QueuedWork::Turn(TurnInput::Resume, caller.cancel.clone()));
        }
        Ok(Response::DONE)
    }

    fn report_jobs(&mut self, caller: &UnansweredRequest) -> Result<Response> {
        ensure!(self.active.jobs().has_news(), msg!("worker-no-job-news"));
        if !self.is_running(ForegroundKind::Turn) {
            self.queue.push_back(QueuedWork::Turn(TurnInput::JobNews, caller.cancel.clone()));
        }
        Ok(Response::DONE)
    }

    fn tell_subagent(&mut self, agent: u32, text: &str, caller: &UnansweredRequest) -> Result<Response> {
        let text = self.active.session.settings().secrets.redact(text).into_owned();
        if self.active.session.subagents.steer(agent, &text) {
            return Ok(Response::DONE);
        }
        self.queue.push_back(QueuedWork::Turn(TurnInput::SubagentFollowUp { agent, text }, caller.cancel.clone()));
        let confirmation = msg!("worker-follow-up-waits", agent = agent);
        Ok(Response::Done(self.is_running(ForegroundKind::Turn).then_some(confirmation)))
    }

    /// `start` hands the work to another task or thread, which also sends the reply.
    fn run_in_background(&mut self, caller: UnansweredRequest, start: impl FnOnce(Responder) -> JoinHandle<()>) {
        let task = start(caller.responder);
        // A request that has waited for its place in the order keeps it until it is answered.
        if caller.after_turn {
            self.start_foreground(ForegroundKind::Task, caller.cancel, task.map(|_| ForegroundOutcome::Nothing));
        }
    }

    /// With nothing else running it takes the foreground, so that a message sent after it also comes after it.
    fn run_side_task(&mut self, task: SideTask, caller: UnansweredRequest) {
        let label = task.label();
        if self.foreground.is_some() {
            let turn = Turn::beside(&self.active, caller.cancel.clone());
            return self.side_tasks.start(label, task.run(self.active.clone(), turn, caller.cancel, caller.responder));
        }
        self.active.session.events.send_now(Event::Busy(Some(label)));
        let turn = Turn::new(&self.active, caller.cancel.clone());
        let work = task.run(self.active.clone(), turn, caller.cancel.clone(), caller.responder);
        self.start_foreground(ForegroundKind::Task, caller.cancel, work.map(|()| ForegroundOutcome::Nothing));
    }

    /// It never takes the foreground, because it may run for long and no message depends on it.
    fn start_bisect(&mut self, command: String, caller: UnansweredRequest) {
        let active = self.active.clone();
        self.side_tasks.start_with_progress(msg!("bisect-busy"), |label| async move {
            let show_progress = |progress| label.set(progress);
            caller.responder.reply(bisect::run(&active, &command, caller.cancel, &show_progress).await);
        });
    }

    fn start_import(&mut self, path: Option<String>, caller: UnansweredRequest) {
        let session = self.active.session.clone();
        self.side_tasks.start_with_progress(msg!("import-busy"), |label| async move {
            let show_progress = |progress| label.set(progress);
            caller.responder.reply(session_import::run(&session, path, caller.cancel, show_progress).await);
        });
    }

    fn start_branch(&mut self, mut request: BranchRequest, caller: &UnansweredRequest) -> Result<Response> {
        request.text = self.active.session.settings().secrets.redact(&request.text).into_owned();
        let started = race::start_beside(&self.active, request, caller.cancel.clone())?;
        let label = started.label();
        let work = races::run_beside(self.active.clone(), started, self.live.branch_end_listener());
        self.side_tasks.start(label.clone(), work);
        Ok(Response::confirmation(msg!("branch-background-started", branch = label)))
    }

    fn keep_branch(&mut self, request: KeepRequest, caller: UnansweredRequest) {
        let work = races::keep(self.active.clone(), request, caller.cancel.clone(), caller.responder);
        self.start_foreground(ForegroundKind::CursorMove, caller.cancel, work);
    }

    fn start_setup_check(&mut self, answers: ModelSetup, caller: UnansweredRequest) {
        let settings = self.active.session.services.settings.clone();
        self.side_tasks.start(msg!("setup-busy"), async move {
            caller.responder.reply(setup::check(&settings, &answers, &caller.cancel).await.map(Response::SetupChecked));
        });
    }

    fn start_marketplace_task(&mut self, command: MarketplaceCommand, caller: UnansweredRequest) {
        let label = marketplace::label(&command);
        let work = self.marketplace_tasks.start(command, self.active.session.clone(), &caller.cancel);
        self.side_tasks.start(label, async move { caller.responder.reply(work.await) });
    }

    fn accept_change(&mut self, change: changes::CheckedChange, caller: UnansweredRequest) {
        let change = match change {
            Ok(change) => change,
            Err(refusal) => return caller.responder.reply(Ok(*refusal)),
        };
        let label = changes::label(&self.active.session, &change);
        let pending = PendingSessionChange { change, label, cancel: caller.cancel, responder: caller.responder };
        if self.foreground.is_some() {
            self.active.session.inbox.add_change(pending);
        } else {
            self.apply_change(pending);
        }
    }

    fn apply_change(&mut self, pending: PendingSessionChange) {
        if let Some(label) = changes::busy_label(&pending.change) {
            self.active.session.events.send_now(Event::Busy(Some(label)));
        }
        let turn = Turn::new(&self.active, pending.cancel.clone());
        self.start_foreground(ForegroundKind::Task, pending.cancel, async move {
            pending.responder.reply(actions::apply_change(&turn, pending.change).await);
            ForegroundOutcome::Nothing
        });
    }

    fn switch_session(&mut self, switch: SessionSwitch, caller: UnansweredRequest) {
        // Its answer would be announced as if it were about the next session.
        if let Some(discovery) = self.discovery.take() {
            discovery.abort();
        }
        let work = sessions::switch(self.active.clone(), switch, self.starting_mode, caller.responder);
        self.start_foreground(ForegroundKind::CursorMove, caller.cancel, work);
    }

    fn rewind(&mut self, request: RewindRequest, caller: UnansweredRequest) {
        let work = conversation::rewind(self.active.clone(), request, caller.cancel.clone(), caller.responder);
        self.start_foreground(ForegroundKind::CursorMove, caller.cancel, work);
    }

    fn start_turn(&mut self, input: TurnInput, cancel: CancellationToken) {
        if cancel.is_cancelled()
            && let TurnInput::SubagentFollowUp { text, .. } = input
        {
            return self.active.session.events.send_now(Event::Returned(text));
        }
        // A turn that was ahead in the queue has told the model already.
        if matches!(input, TurnInput::JobNews) && !self.active.jobs().has_news() {
            return;
        }
        let turn = Turn::new(&self.active, cancel.clone());
        let work = if let TurnInput::Message(text) = &input
            && let Some(armed) = self.active.session.races.take_armed()
        {
            race::run(turn, armed, text.clone()).boxed_local()
        } else {
            turn::run(turn, input).boxed_local()
        };
        self.start_foreground(ForegroundKind::Turn, cancel, work.map(ForegroundOutcome::TurnEnded));
        if !self.is_running(ForegroundKind::Turn) {
            return;
        }
        // The messages that were sent after this one now steer its turn, or wait for its end.
        for queued in std::mem::take(&mut self.queue) {
            match queued {
                QueuedWork::Message(message, cancel) => self.active.session.inbox.add_message(message, cancel),
                other => self.queue.push_back(other),
            }
        }
    }

    fn start_foreground(
        &mut self,
        kind: ForegroundKind,
        cancel: CancellationToken,
        work: impl Future<Output = ForegroundOutcome> + 'static,
    ) {
        self.foreground = Some(ForegroundWork { kind, cancel, work: Box::pin(work) });
    }

    /// Starts whatever is next in order. Work that has nothing to wait for ends here, before another request is read.
    fn start_waiting_work(&mut self, has_hung_up: bool) {
        loop {
            if let Some(outcome) = run_foreground(&mut self.foreground).now_or_never() {
                self.finish_foreground(outcome, has_hung_up);
            }
            let has_started_something = self.foreground.is_none() && self.start_next(has_hung_up);
            if !has_started_something && !self.release_held_request() {
                break;
            }
        }
        if self.is_idle() {
            for responder in self.idle_waiters.drain(..) {
                responder.reply(Ok(Response::DONE));
            }
        }
    }

    /// Treats the oldest held request as if it had just come. Returns false if there is none, or it is still held.
    fn release_held_request(&mut self) -> bool {
        if self.is_in_foreground(ForegroundKind::CursorMove) {
            return false;
        }
        let Some((command, caller)) = self.held.pop_front() else { return false };
        self.route(command, caller);
        true
    }

    /// Returns false if nothing can be started now.
    fn start_next(&mut self, has_hung_up: bool) -> bool {
        let inbox = self.active.session.inbox.clone();
        if let Some(pending) = inbox.take_oldest_change() {
            self.apply_change(pending);
            return true;
        }
        if let Some(QueuedWork::Request(command, _)) = self.queue.front()
            && self.moves_cursor(command)
            && !self.side_tasks.is_empty()
        {
            return false;
        }
        match self.queue.pop_front() {
            Some(QueuedWork::Request(command, caller)) => self.carry_out(command, caller),
            Some(QueuedWork::Message(message, cancel)) => self.start_turn(TurnInput::Message(message.text), cancel),
            Some(QueuedWork::Turn(input, cancel)) => self.start_turn(input, cancel),
            // Messages that are still waiting when the terminal closes stay in the session's saved state.
            None if has_hung_up => return false,
            None => {
                let Some(waiting) = inbox.take_oldest_message() else { return false };
                self.start_turn(TurnInput::Message(waiting.message.text), waiting.cancel);
            }
        }
        true
    }

    fn finish_foreground(&mut self, outcome: ForegroundOutcome, has_hung_up: bool) {
        let Some(finished) = self.foreground.take() else { return };
        if finished.kind != ForegroundKind::Turn {
            self.active.session.events.send_now(Event::Busy(None));
        }
        let mut went_wrong = finished.cancel.is_cancelled();
        match outcome {
            ForegroundOutcome::Nothing => {}
            ForegroundOutcome::SessionOpened(active) => self.active = active,
            ForegroundOutcome::Resend(text) => {
                self.queue.push_front(QueuedWork::Turn(TurnInput::Message(text), finished.cancel));
            }
            ForegroundOutcome::TurnEnded(end) => {
                went_wrong |= end != TurnEnd::Done;
                self.live.note_turn_end(&end);
                self.tidy_after_turn(&end);
            }
        }
        // What was typed to follow some work must not run when that work was stopped or has failed.
        if went_wrong && !has_hung_up {
            self.active.session.inbox.return_all_messages();
        }
        self.discover_model();
    }

    fn tidy_after_turn(&self, end: &TurnEnd) {
        crate::platform::trim_heap();
        // The model may have made a scheduled job.
        self.wake_scheduler.notify_one();
        // Ollama tells a model's window only once the model is loaded.
        let models = &self.active.session.models;
        let is_local = models.selected().model.endpoint.as_ref().is_some_and(|endpoint| endpoint.preset.local);
        if is_local && *end == TurnEnd::Done {
            models.request_discovery();
        }
    }

    /// Asks a newly selected model's server about it ahead of the next turn, which would otherwise have to.
    fn discover_model(&mut self) {
        if self.discovery.as_ref().is_none_or(JoinHandle::is_finished) {
            let session = self.active.session.clone();
            self.discovery = Some(tokio::spawn(async move { model::discover(&session).await }));
        }
    }

    fn show_embedding_spend(&self) {
        self.active.session.ledger.refresh_day_total();
        self.active.session.ledger.send_meter();
    }

    fn is_in_foreground(&self, kind: ForegroundKind) -> bool {
        self.foreground.as_ref().is_some_and(|work| work.kind == kind)
    }

    /// Work that is winding down after Esc takes nothing more, so it does not count as running.
    fn is_running(&self, kind: ForegroundKind) -> bool {
        self.foreground.as_ref().is_some_and(|work| work.kind == kind && !work.cancel.is_cancelled())
    }

    /// Whether no work is in progress. The state that lists show, `sessions wait` and the end of a detached session
    /// all follow from this, so every kind of work has to count here.
    fn is_idle(&self) -> bool {
        self.foreground.is_none() && self.queue.is_empty() && self.side_tasks.is_empty()
    }
}

/// Whether a command is about the current branch, so that it has to follow a cursor move that was asked for before it.
fn is_for_the_branch(command: &Command) -> bool {
    matches!(
        command,
        Command::SetLabel(_)
            | Command::MarkPaths { .. }
            | Command::RenameSession { session_id: None, .. }
            | Command::ExportSession { session_id: None, .. }
            | Command::SideQuestion { .. }
            | Command::Shell { .. }
            | Command::Bisect { .. }
            | Command::ArmRace(_)
            | Command::DisarmRace
            | Command::StartBranch(_)
            | Command::SetModel { .. }
            | Command::SaveSetup(_)
            | Command::SetEffort { .. }
            | Command::SetGoal { .. }
            | Command::ApprovePlan { .. }
            | Command::EditContext(_)
            | Command::AddDir { .. }
            | Command::RevertStep { .. }
            | Command::ResolveProposal { .. }
            | Command::RevertHunk(_)
            | Command::UndoHunkRevert
    )
}

/// Never ends while there is no foreground work.
async fn run_foreground(foreground: &mut Option<ForegroundWork>) -> ForegroundOutcome {
    match foreground {
        Some(foreground) => (&mut foreground.work).await,
        None => std::future::pending().await,
    }
}

/// The outcome of a command that cannot fail and has nothing to confirm.
fn done(carry_out: impl FnOnce()) -> Result<Response> {
    carry_out();
    Ok(Response::DONE)
}
