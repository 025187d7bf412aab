//! A connection between two processes of one user. It carries JSON messages over a named pipe.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, mpsc};

use super::pipe::{Account, NamedPipe};
use super::terminal::{LentTerminal, TerminalOffer};
use super::win32::Event;
use crate::platform::{Admission, framing};

/// Its calls block. A pipe cannot be waited on without reading it, so a thread reads ahead.
pub struct Connection(Arc<Shared>);

struct Shared {
    pipe: NamedPipe,
    dropped: Event,
    inbox: Mutex<Inbox>,
    arrival: Condvar,
    awaited_arrival: Notify,
}

#[derive(Default)]
struct Inbox {
    messages: VecDeque<Vec<u8>>,
    has_ended: bool,
    receive_timeout: Option<Duration>,
}

impl Inbox {
    fn is_silent(&self) -> bool {
        self.messages.is_empty() && !self.has_ended
    }
}

impl Shared {
    fn inbox(&self) -> MutexGuard<'_, Inbox> {
        self.inbox.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn read_until_end(&self) {
        while let Ok(message) = self.read_message() {
            self.inbox().messages.push_back(message);
            self.announce();
        }
        self.inbox().has_ended = true;
        self.announce();
    }

    fn read_message(&self) -> io::Result<Vec<u8>> {
        framing::read_body(|bytes| self.pipe.read_exact(bytes, &self.dropped))
    }

    fn announce(&self) {
        self.arrival.notify_all();
        self.awaited_arrival.notify_one();
    }
}

impl Connection {
    pub(super) fn over(pipe: NamedPipe) -> io::Result<Self> {
        let shared = Arc::new(Shared {
            pipe,
            dropped: Event::lasting()?,
            inbox: Mutex::default(),
            arrival: Condvar::new(),
            awaited_arrival: Notify::new(),
        });
        let for_reader = shared.clone();
        std::thread::Builder::new().name("pipe".into()).spawn(move || for_reader.read_until_end())?;
        Ok(Self(shared))
    }

    /// Fails unless the listener belongs to our own user.
    pub fn connect(path: &Path) -> io::Result<Self> {
        let pipe = NamedPipe::open(&fs::read_to_string(path)?)?;
        if Account::of(pipe.peer_id()?)?.user != Account::of(std::process::id())?.user {
            return Err(ErrorKind::PermissionDenied.into());
        }
        Self::over(pipe)
    }

    /// Whether the other end is our own user, and was run as administrator only if this process was.
    pub fn has_trusted_peer(&self) -> bool {
        let peer = self.0.pipe.peer_id().and_then(Account::of);
        peer.is_ok_and(|peer| Account::of(std::process::id()).is_ok_and(|own| own == peer))
    }

    pub fn send(&self, message: &impl Serialize) -> io::Result<()> {
        self.0.pipe.write_all(&framing::encode(message)?)
    }

    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<T> {
        let timeout = self.0.inbox().receive_timeout;
        if !self.wait_for_input(timeout) {
            return Err(ErrorKind::WouldBlock.into());
        }
        let body = self.0.inbox().messages.pop_front().ok_or(ErrorKind::UnexpectedEof)?;
        Ok(serde_json::from_slice(&body)?)
    }

    /// No command is in a sandbox here, so the record would prove nothing that the pipe's access rights do not.
    pub fn ask_admission(&self, _record: &File, lends_terminal: bool) -> io::Result<()> {
        self.send(&lends_terminal.then(TerminalOffer::of_this_process))
    }

    pub fn admit(&self, _record: &Path) -> io::Result<Option<Admission>> {
        let offer: Option<TerminalOffer> = self.receive()?;
        let client_id = self.0.pipe.peer_id()?;
        Ok(Some(Admission { terminal: offer.map(|offer| LentTerminal::take(client_id, offer)).transpose()? }))
    }

    pub fn set_receive_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.0.inbox().receive_timeout = timeout;
        Ok(())
    }

    pub fn has_input(&self) -> bool {
        !self.0.inbox().is_silent()
    }

    /// Returns whether a message or the end has come.
    pub(super) fn wait_for_input(&self, timeout: Option<Duration>) -> bool {
        let timeout = timeout.unwrap_or(Duration::MAX);
        let waited = self.0.arrival.wait_timeout_while(self.0.inbox(), timeout, |inbox| inbox.is_silent());
        !waited.unwrap_or_else(PoisonError::into_inner).0.is_silent()
    }

    pub fn keep_open_until_exit(&self) {
        std::mem::forget(self.0.clone());
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.0.dropped.set();
    }
}

pub struct WatchedConnection(Connection);

impl WatchedConnection {
    pub fn new(connection: Connection) -> io::Result<Self> {
        Ok(Self(connection))
    }

    pub fn blocking(&self) -> &Connection {
        &self.0
    }

    pub async fn receive<T: DeserializeOwned>(&self) -> io::Result<T> {
        let Connection(shared) = &self.0;
        while !self.0.has_input() {
            shared.awaited_arrival.notified().await;
        }
        self.0.receive()
    }
}

/// Accepts connections on a pipe whose name is in the file at a path.
pub struct Listener {
    accepted: tokio::sync::Mutex<mpsc::UnboundedReceiver<NamedPipe>>,
    dropped: Arc<Event>,
}

impl Listener {
    pub fn bind(path: &Path) -> io::Result<Self> {
        let (mut waiting, name) = NamedPipe::create()?;
        fs::write(path, &name)?;
        let (sender, receiver) = mpsc::unbounded_channel();
        let dropped = Arc::new(Event::lasting()?);
        let stop = dropped.clone();
        std::thread::Builder::new().name("listener".into()).spawn(move || {
            while waiting.accept(stop.handle()).is_ok()
                && let Ok(next) = NamedPipe::create_next(&name)
                && sender.send(std::mem::replace(&mut waiting, next)).is_ok()
            {}
        })?;
        Ok(Self { accepted: receiver.into(), dropped })
    }

    pub async fn accept(&self) -> io::Result<Connection> {
        Connection::over(self.accepted.lock().await.recv().await.ok_or(ErrorKind::BrokenPipe)?)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.dropped.set();
    }
}
