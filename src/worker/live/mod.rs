//! Shows other processes that the session is running or waiting, and ends a detached one when its work is done.

mod notifications;
mod socket;

use std::cell::Cell;
use std::future::{pending, poll_fn};
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::task::Poll;

use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

pub use notifications::show_notices;

use self::socket::SocketServer;
use crate::agent::{ActiveSession, Session};
use crate::i18n::msg;
use crate::process::{lock, spawn_task};
use crate::protocol::{Command, Presence, ScreenLink, SessionState, TurnEnd};
use crate::session::{LiveClaim, NoticeKind};

pub struct LiveStatus {
    screen: Option<ScreenLink>,
    presence_changes: Option<watch::Receiver<Presence>>,
    state: SessionState,
    published: Option<PublishedRecord>,
    /// After a failure to publish, the user is told once, and the next piece of work tries again.
    has_failed: bool,
    has_warned: bool,
    /// The tokens of the requests since the session was last idle, which `sessions stop` fires.
    tokens: Arc<Mutex<Vec<CancellationToken>>>,
    /// How the latest turn ended, if nobody was looking.
    unseen_end: Option<NoticeKind>,
    /// The same for the latest branch in the background.
    unseen_branch_end: Rc<Cell<Option<NoticeKind>>>,
    notifications: FuturesUnordered<LocalBoxFuture<'static, ()>>,
}

/// The session's record, and the task that serves its socket.
struct PublishedRecord {
    claim: LiveClaim,
    server: JoinHandle<()>,
}

impl Drop for PublishedRecord {
    fn drop(&mut self) {
        self.server.abort();
    }
}

impl LiveStatus {
    pub fn new(screen: Option<ScreenLink>) -> Self {
        Self {
            presence_changes: screen.as_ref().map(|screen| screen.presence.subscribe()),
            screen,
            state: SessionState::Idle,
            published: None,
            has_failed: false,
            has_warned: false,
            tokens: Arc::default(),
            unseen_end: None,
            unseen_branch_end: Rc::default(),
            notifications: FuturesUnordered::new(),
        }
    }

    /// Returns a token that fires with the front end's `interrupt`, and also at `sessions stop`.
    pub fn make_stoppable(&self, command: &Command, interrupt: CancellationToken) -> CancellationToken {
        // An open view repeats its query for as long as a turn lasts.
        if matches!(command, Command::Get(_)) {
            return interrupt;
        }
        lock(&self.tokens).push_mut(interrupt.child_token()).clone()
    }

    pub fn note_turn_end(&mut self, end: &TurnEnd) {
        self.unseen_end = notice_kind(end);
    }

    /// Returns what a branch in the background calls when it has ended.
    pub fn branch_end_listener(&self) -> impl Fn(&TurnEnd) + use<> {
        let unseen = self.unseen_branch_end.clone();
        move |end: &TurnEnd| unseen.set(notice_kind(end))
    }

    /// A detached session counts as running until its process ends, so that `sessions wait` also waits for that.
    pub fn update(&mut self, active: &ActiveSession, is_idle: bool) {
        let session = &active.session;
        let is_detached = self.is_detached();
        if is_idle {
            lock(&self.tokens).clear();
        }
        if !is_detached {
            self.unseen_end = None;
            self.unseen_branch_end.set(None);
        }
        let state = if is_idle && !is_detached { SessionState::Idle } else { working_state(session) };
        let earlier = std::mem::replace(&mut self.state, state);
        self.publish(session);
        if state == SessionState::Waiting && earlier != state && self.screen.is_some() {
            self.notifications.push(Box::pin(notifications::notify(active.clone(), NoticeKind::Waiting, is_detached)));
        }
    }

    /// Resolves when [`Self::update`] has something new to act on.
    ///
    /// A question that is given up makes no notification. The work that gave it up is polled just before this, so
    /// looking at the state is enough.
    pub async fn changed(&mut self, session: &Session) {
        let state = self.state;
        let state_change = poll_fn(|_| {
            let has_changed = state != SessionState::Idle && working_state(session) != state;
            if has_changed { Poll::Ready(()) } else { Poll::Pending }
        });
        let presence_change = async {
            match &mut self.presence_changes {
                Some(changes) => _ = changes.changed().await,
                None => pending().await,
            }
        };
        tokio::select! {
            () = state_change => {}
            () = session.permissions.approval_opened() => {}
            () = session.services.extensions.servers.elicitations.opened.notified() => {}
            () = presence_change => {}
            Some(()) = self.notifications.next() => {}
        }
    }

    /// Whether the worker is to end, because it is detached and `has_nothing_to_do`. No client can attach after that.
    pub fn ends_detached(&self, has_nothing_to_do: impl FnOnce() -> bool) -> bool {
        self.screen.as_ref().is_some_and(|screen| screen.leave_detached(Presence::Ended, has_nothing_to_do))
    }

    /// Tells the user how the work of a detached session ended.
    pub async fn notify_of_end(&mut self, active: &ActiveSession) {
        if let Some(kind) = self.unseen_end.take().or(self.unseen_branch_end.take()) {
            notifications::notify(active.clone(), kind, true).await;
        }
    }

    fn is_detached(&self) -> bool {
        self.screen.as_ref().is_some_and(|screen| !screen.is_attached())
    }

    fn publish(&mut self, session: &Session) {
        let is_idle = self.state == SessionState::Idle;
        if is_idle || self.published.as_ref().is_some_and(|published| published.claim.id() != session.id()) {
            self.published = None;
            self.has_failed = false;
        }
        if !is_idle && self.published.is_none() && !self.has_failed {
            self.claim(session);
        }
        if let Some(published) = &mut self.published {
            published.claim.set_state(self.state);
        }
    }

    fn claim(&mut self, session: &Session) {
        match LiveClaim::new(&session.settings().paths, session.id(), self.screen.is_some()) {
            Ok((claim, listener)) => {
                let server = SocketServer {
                    record: claim.record_path().to_owned(),
                    screen: self.screen.clone(),
                    tokens: self.tokens.clone(),
                };
                self.published = Some(PublishedRecord { claim, server: spawn_task(server.serve(listener)) });
            }
            Err(error) => {
                self.has_failed = true;
                if self.screen.is_some() && !std::mem::replace(&mut self.has_warned, true) {
                    session.events.warn(msg!("session-cannot-publish").because(error));
                }
            }
        }
    }
}

fn notice_kind(end: &TurnEnd) -> Option<NoticeKind> {
    match end {
        TurnEnd::Done => Some(NoticeKind::Finished),
        TurnEnd::Braked { .. } => Some(NoticeKind::Paused),
        TurnEnd::Failed { .. } => Some(NoticeKind::Failed),
        TurnEnd::Interrupted => None,
    }
}

fn working_state(session: &Session) -> SessionState {
    let is_waiting =
        session.permissions.has_open_approval() || session.services.extensions.servers.elicitations.has_open_form();
    if is_waiting { SessionState::Waiting } else { SessionState::Running }
}
