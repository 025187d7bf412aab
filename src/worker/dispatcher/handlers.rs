//! What each command does once its time has come, and whether that is in the foreground or beside it.

use anyhow::{Result, ensure};
use futures_util::FutureExt;
use tokio::task::JoinHandle;

use super::{Dispatcher, ForegroundKind, ForegroundOutcome, QueuedWork, UnansweredRequest};
use crate::agent::race::{self, KeepRequest};
use crate::agent::{Audience, PendingSessionChange, SessionChange, Turn, TurnInput, actions};
use crate::i18n::msg;
use crate::protocol::{
    BranchRequest, Command, Event, MarketplaceCommand, MessageDelivery, ModelSetup, OutgoingMessage, PermissionMode,
    Responder, Response, RewindRequest,
};
use crate::worker::commands::sessions::SessionSwitch;
use crate::worker::commands::{attachments, changes, conversation, inbox, manage, marketplace, races, sessions, setup};
use crate::worker::side_tasks::SideTask;
use crate::worker::{bisect, queries, session_import};

impl Dispatcher {
    pub(super) fn carry_out(&mut self, command: Command, caller: UnansweredRequest) {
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

    pub(super) fn apply_change(&mut self, pending: PendingSessionChange) {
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
}

/// The outcome of a command that cannot fail and has nothing to confirm.
fn done(carry_out: impl FnOnce()) -> Result<Response> {
    carry_out();
    Ok(Response::DONE)
}
