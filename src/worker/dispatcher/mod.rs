//! Decides when each request is carried out. It waits for nothing slow itself, so that no request, and no Esc, is held
//! up by another.
//!
//! One piece of work at a time is in the foreground and may extend or move the session's branch: a turn, or a task such
//! as a rewind. What needs that place waits in a queue. Everything else runs at once, beside it.

mod handlers;
mod ordering;

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::commands::marketplace::MarketplaceTasks;
use super::commands::schedule::ScheduleCommandQueue;
use super::commands::sessions::{self, StartingMode};
use super::live::LiveStatus;
use super::side_tasks::SideTasks;
use crate::agent::{ActiveSession, Turn, TurnInput, model, race, turn};
use crate::process::spawn_task;
use crate::protocol::{Command, Event, OutgoingMessage, RequestReceiver, Responder, TurnEnd};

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
        self.active.session.recorder.release_idle_bodies();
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
            self.discovery = Some(spawn_task(async move { model::discover(&session).await }));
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

/// Never ends while there is no foreground work.
async fn run_foreground(foreground: &mut Option<ForegroundWork>) -> ForegroundOutcome {
    match foreground {
        Some(foreground) => (&mut foreground.work).await,
        None => std::future::pending().await,
    }
}
