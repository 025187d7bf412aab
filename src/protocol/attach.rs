//! How a terminal comes to a running session and leaves it.
//!
//! A session's process, the host, runs the worker and the screen. A client is the process that a shell waits for. It
//! lends the host its terminal, and does for it what only a member of the shell's job can do.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, watch};

use super::RawPath;
use crate::i18n::{MessageId, id};
use crate::platform::Connection;
use crate::platform::terminal::LentTerminal;

/// Whether a session has work in progress.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionState {
    Running,
    /// For an approval, or for the answer to a question.
    Waiting,
    #[default]
    Idle,
}

impl SessionState {
    /// An idle session is not marked.
    pub fn label(self) -> Option<MessageId> {
        match self {
            Self::Running => Some(id!("session-state-running")),
            Self::Waiting => Some(id!("session-state-waiting")),
            Self::Idle => None,
        }
    }
}

/// The first message on a session's socket. `Connection::ask_admission` comes before it, and with [`Self::Attach`]
/// lends the client's terminal.
#[derive(Serialize, Deserialize)]
pub enum SocketRequest {
    Attach(AttachOptions),
    Stop,
}

#[derive(Serialize, Deserialize)]
pub struct AttachOptions {
    /// Those of the client's variables that describe its terminal, and its editor and pager.
    pub variables: Vec<(String, String)>,
    /// A message from the command line.
    pub prompt: Option<String>,
    /// Whether the command line had flags that only a start can honour.
    pub has_ignored_flags: bool,
}

#[derive(Serialize, Deserialize)]
pub enum HostMessage {
    Refused,
    /// The answer to [`SocketRequest::Stop`].
    Stopping,
    /// The screen is about to take the terminal over.
    Ready,
    /// Asks the client to stop until its shell continues it. It answers with [`ClientMessage::Finished`].
    Suspend(SuspendCause),
    /// Asks the client to run an editor or a pager. It answers with [`ClientMessage::Finished`].
    Run {
        program: OsString,
        arguments: Vec<OsString>,
        folder: RawPath,
    },
    /// The host has let go of the terminal, and goes on.
    Detached {
        session: String,
        cause: DetachCause,
    },
    /// The host has restored the terminal, and is about to exit.
    Closing {
        was_interrupted: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub enum ClientMessage {
    Resized,
    /// The client has been sent SIGTSTP.
    SuspendRequested,
    /// Whether the program succeeded, or why it could not be started.
    Finished(Result<bool, String>),
}

/// Why the program is being suspended, which decides the processes that stop.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum SuspendCause {
    /// Ctrl+Z stops the whole job, as the terminal driver would.
    Keyboard,
    /// A signal from outside stops only this program.
    Signal,
}

#[derive(Serialize, Deserialize)]
pub enum DetachCause {
    LeftWorking,
    /// There is no work, so the host is about to exit.
    LeftIdle {
        is_saved: bool,
    },
    AttachedElsewhere,
    /// The client is to go on with this session.
    Switch {
        session: String,
        folder: RawPath,
    },
}

/// A client that has passed the checks of the socket, and waits for the screen.
pub struct AttachRequest {
    pub connection: Connection,
    pub terminal: LentTerminal,
    pub options: AttachOptions,
}

impl AttachRequest {
    /// A client sends nothing before [`HostMessage::Ready`], so any input is the end of one that has given up.
    pub fn is_abandoned(&self) -> bool {
        self.connection.has_input()
    }
}

/// Whether anyone is looking at a screen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    /// It was started in the background, and has yet to send its prompt.
    Starting,
    Attached,
    /// The worker ends as soon as it has nothing to do.
    Detached,
    /// The worker has decided to end, and no client can attach any more.
    Ended,
}

/// What a screen and its worker share besides requests and events.
#[derive(Clone)]
pub struct ScreenLink {
    pub presence: watch::Sender<Presence>,
    pub attach_requests: mpsc::UnboundedSender<AttachRequest>,
}

impl ScreenLink {
    pub fn new(presence: Presence) -> (Self, mpsc::UnboundedReceiver<AttachRequest>) {
        let (attach_requests, receiver) = mpsc::unbounded_channel();
        (Self { presence: watch::Sender::new(presence), attach_requests }, receiver)
    }

    pub fn is_attached(&self) -> bool {
        *self.presence.borrow() == Presence::Attached
    }

    /// Changes from detached to `next` if `condition` holds. It is one step, so an attach and the end cannot both win.
    pub fn leave_detached(&self, next: Presence, condition: impl FnOnce() -> bool) -> bool {
        self.presence.send_if_modified(|presence| {
            let changes = *presence == Presence::Detached && condition();
            if changes {
                *presence = next;
            }
            changes
        })
    }
}
