//! Which requests run at once, which wait, and what is started next.

use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;

use super::{Dispatcher, ForegroundKind, QueuedWork, UnansweredRequest, run_foreground};
use crate::agent::TurnInput;
use crate::protocol::{Command, Request, Responder, Response};
use crate::worker::commands::races;

impl Dispatcher {
    pub(super) fn accept(&mut self, request: Request, cancel: CancellationToken) {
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

    pub(super) fn has_queued_cursor_move(&self) -> bool {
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

    /// Starts whatever is next in order. Work that has nothing to wait for ends here, before another request is read.
    pub(super) fn start_waiting_work(&mut self, has_hung_up: bool) {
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
