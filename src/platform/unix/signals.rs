//! Listens for the signals that ask this process to end.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::platform::Termination;

/// A listener for SIGINT, SIGTERM, SIGQUIT and SIGHUP.
pub struct TerminationSignals {
    requests: [Signal; 3],
    hangup: Signal,
}

impl TerminationSignals {
    /// From here on these signals no longer kill the process; the listener must end it.
    pub fn listen() -> io::Result<Self> {
        let requests =
            [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::quit())?];
        Ok(Self { requests, hangup: signal(SignalKind::hangup())? })
    }

    pub async fn recv(&mut self) -> Termination {
        let [interrupt, terminate, quit] = &mut self.requests;
        tokio::select! {
            _ = interrupt.recv() => Termination::Requested,
            _ = terminate.recv() => Termination::Requested,
            _ = quit.recv() => Termination::Requested,
            _ = self.hangup.recv() => Termination::Hangup,
        }
    }
}
