//! The one door between a front end and the worker: requests go in, and events come out.

use std::cell::Cell;
use std::sync::Arc;
use std::thread::Thread;

use tokio::sync::mpsc::error::TryRecvError;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use super::{Command, ElicitationForm, Event, Reply, Request, RequestId, Response};
use crate::i18n::{Message, msg};

/// How many unread events of [`EventSender::send`] there can be before it waits.
const MAX_UNREAD_EVENTS: usize = 256;

pub fn channels() -> (FrontEndChannels, BackEndChannels) {
    let (request_sender, requests) = mpsc::unbounded_channel();
    let (event_sender, event_receiver) = mpsc::unbounded_channel();
    let commands = CommandSender {
        requests: Some(request_sender),
        last_id: Cell::new(0),
        interrupt: CancellationToken::new(),
        worker: None,
    };
    let events = EventSender {
        sender: event_sender,
        capacity: Arc::new(Semaphore::new(MAX_UNREAD_EVENTS)),
        agent: None,
        branch: None,
        shows_progress: true,
    };
    (FrontEndChannels { commands, events: EventReceiver(event_receiver) }, BackEndChannels { requests, events })
}

pub struct FrontEndChannels {
    pub commands: CommandSender,
    pub events: EventReceiver,
}

pub struct BackEndChannels {
    pub requests: RequestReceiver,
    pub events: EventSender,
}

/// Each request comes with the token that the next interrupt fires. An interrupt therefore waits in no queue, and also
/// reaches a turn that the worker has not started yet.
pub type RequestReceiver = mpsc::UnboundedReceiver<(Request, CancellationToken)>;

/// Dropping it stops the worker.
pub struct CommandSender {
    /// It is only `None` while this is being dropped.
    requests: Option<mpsc::UnboundedSender<(Request, CancellationToken)>>,
    last_id: Cell<u64>,
    interrupt: CancellationToken,
    worker: Option<Thread>,
}

impl CommandSender {
    /// The worker parks its thread between the deltas of a fast stream, and a request has to end that pause.
    pub fn set_worker_thread(&mut self, worker: Thread) {
        self.worker = Some(worker);
    }

    pub fn send(&self, command: Command) -> RequestId {
        self.request(command, false)
    }

    pub fn send_after_turn(&self, command: Command) -> RequestId {
        self.request(command, true)
    }

    pub fn request(&self, command: Command, after_turn: bool) -> RequestId {
        self.last_id.update(|id| id + 1);
        let id = RequestId(self.last_id.get());
        if let Some(requests) = &self.requests {
            // A worker that has ended shows as a closed event channel.
            let _ = requests.send((Request { id, command, after_turn }, self.interrupt.clone()));
        }
        if let Some(worker) = &self.worker {
            worker.unpark();
        }
        id
    }

    /// Stops whatever the requests so far have started, or would start.
    pub fn interrupt(&mut self) {
        std::mem::take(&mut self.interrupt).cancel();
    }
}

impl Drop for CommandSender {
    fn drop(&mut self) {
        // The channel closes first, so that the worker can tell a closed terminal from Esc.
        self.requests = None;
        self.interrupt.cancel();
    }
}

/// An event, and the place among the unread ones that reading it frees.
type QueuedEvent = (Event, Option<OwnedSemaphorePermit>);

pub struct EventReceiver(mpsc::UnboundedReceiver<QueuedEvent>);

impl EventReceiver {
    /// `None` means that the worker has ended.
    pub async fn recv(&mut self) -> Option<Event> {
        self.0.recv().await.map(|(event, _)| event)
    }

    pub fn try_recv(&mut self) -> Result<Event, TryRecvError> {
        self.0.try_recv().map(|(event, _)| event)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// No event is dropped because the front end is slow.
#[derive(Clone)]
pub struct EventSender {
    sender: mpsc::UnboundedSender<QueuedEvent>,
    capacity: Arc<Semaphore>,
    agent: Option<u32>,
    branch: Option<u32>,
    shows_progress: bool,
}

impl EventSender {
    /// A sender whose events are marked as those of a subagent.
    pub fn for_subagent(&self, number: u32) -> Self {
        Self { agent: Some(number), ..self.clone() }
    }

    /// A sender whose events are marked as those of a running branch.
    pub fn for_branch(&self, number: u32) -> Self {
        Self { branch: Some(number), ..self.clone() }
    }

    /// A sender for work that outlives the agent that began it.
    pub fn for_session(&self) -> Self {
        Self { agent: None, ..self.clone() }
    }

    /// A sender for work beside a turn. It leaves out progress, which a front end would take for the turn's.
    pub fn for_side_task(&self) -> Self {
        Self { shows_progress: false, ..self.clone() }
    }

    /// Waits while the front end is far behind. Whatever can produce events without end uses this.
    pub async fn send(&self, event: Event) {
        let place = self.capacity.clone().acquire_owned().await.ok();
        self.push(event, place);
    }

    /// Never waits. It is for replies and changes of state, of which there are few for each request or step.
    pub fn send_now(&self, event: Event) {
        self.push(event, None);
    }

    pub fn warn(&self, warning: impl Into<Message>) {
        self.send_now(Event::Warning(warning.into()));
    }

    pub fn notice(&self, notice: impl Into<Message>) {
        self.send_now(Event::Notice(notice.into()));
    }

    fn push(&self, event: Event, place: Option<OwnedSemaphorePermit>) {
        let is_progress = matches!(event, Event::Activity(_) | Event::ReplyDiscarded | Event::ToolOutput(..));
        if is_progress && !self.shows_progress {
            return;
        }
        let event = match self.agent {
            Some(number) => Event::Agent(number, Box::new(event)),
            None => event,
        };
        let event = match (self.branch, event) {
            // A form is answered by its id, and every front end looks for it in one place.
            (branch, Event::Form(form)) => Event::Form(ElicitationForm { branch, ..form }),
            (Some(number), event) => Event::RaceBranch(number, Box::new(event)),
            (None, event) => event,
        };
        // With the front end gone there is nobody to tell, and the log has what matters.
        let _ = self.sender.send((event, place));
    }
}

/// Gives a request its one reply. If it is dropped unused, the reply says that the request was stopped.
pub struct Responder {
    /// It is taken by the reply.
    id: Option<RequestId>,
    events: EventSender,
}

impl Responder {
    pub fn new(id: RequestId, events: EventSender) -> Self {
        Self { id: Some(id), events }
    }

    pub fn reply(mut self, outcome: anyhow::Result<Response>) {
        self.send(outcome.unwrap_or_else(|error| Response::Failed(error.into())));
    }

    fn send(&mut self, response: Response) {
        if let Some(id) = self.id.take() {
            self.events.send_now(Event::Reply(Reply { id, response }));
        }
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        self.send(Response::Failed(msg!("agent-stopped")));
    }
}
