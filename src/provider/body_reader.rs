//! Reads the body of a response on a task of its own.
//!
//! The connection hands over one chunk at a time, and waits until it is taken. If a turn took them itself, the whole
//! of its future would be polled for each delta. This way it finds all that have arrived, in one poll.

use reqwest::Response;
use tokio::sync::mpsc;

use crate::process::spawn_task;

const MAX_WAITING_CHUNKS: usize = 64;

/// Dropping it closes the connection, unless the body has been read to its end.
pub struct BodyReader(mpsc::Receiver<reqwest::Result<Vec<u8>>>);

impl BodyReader {
    pub fn start(mut response: Response) -> Self {
        let (sender, receiver) = mpsc::channel(MAX_WAITING_CHUNKS);
        spawn_task(async move {
            let forward = async {
                while let Some(chunk) = response.chunk().await.transpose() {
                    let has_failed = chunk.is_err();
                    if sender.send(chunk.map(Vec::from)).await.is_err() || has_failed {
                        break;
                    }
                }
            };
            tokio::select! {
                biased;
                () = sender.closed() => {}
                () = forward => {}
            }
        });
        Self(receiver)
    }

    /// Returns `None` at the end of the body.
    pub async fn chunk(&mut self) -> reqwest::Result<Option<Vec<u8>>> {
        self.0.recv().await.transpose()
    }
}
