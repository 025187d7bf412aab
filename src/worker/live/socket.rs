//! Answers the session's socket: checks who is asking, and then stops the work or hands the client to the screen.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::platform::{Connection, Listener};
use crate::process::{lock, spawn_blocking_task};
use crate::protocol::{AttachRequest, HostMessage, ScreenLink, SocketRequest};

/// A client sends its request as it connects.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// Accepting fails while the process has no descriptor to spare.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct SocketServer {
    /// The path of the session's record.
    pub record: PathBuf,
    pub screen: Option<ScreenLink>,
    pub tokens: Arc<Mutex<Vec<CancellationToken>>>,
}

impl SocketServer {
    pub async fn serve(self, listener: Listener) {
        loop {
            match listener.accept().await {
                Ok(connection) if connection.has_trusted_peer() => {
                    let server = self.clone();
                    spawn_blocking_task(move || drop(server.answer(connection)));
                }
                Ok(connection) => _ = connection.send(&HostMessage::Refused),
                Err(_) => tokio::time::sleep(ACCEPT_RETRY_DELAY).await,
            }
        }
    }

    fn answer(&self, connection: Connection) -> io::Result<()> {
        connection.set_receive_timeout(Some(REQUEST_TIMEOUT))?;
        let Some(admission) = connection.admit(&self.record)? else { return connection.send(&HostMessage::Refused) };
        match connection.receive()? {
            SocketRequest::Stop => {
                lock(&self.tokens).iter().for_each(CancellationToken::cancel);
                connection.send(&HostMessage::Stopping)
            }
            SocketRequest::Attach(options) => {
                let (Some(screen), Some(terminal)) = (&self.screen, admission.terminal) else {
                    return connection.send(&HostMessage::Refused);
                };
                connection.set_receive_timeout(None)?;
                // If the screen has closed, the client sees its connection end.
                let _ = screen.attach_requests.send(AttachRequest { connection, terminal, options });
                Ok(())
            }
        }
    }
}
