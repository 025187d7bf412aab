//! Ingesting, downloading and embedding behind the screen, one chore at a time.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::embedding::download;
use super::{Collection, Knowledge};
use crate::config::Embedding;
use crate::policy::Gate;
use crate::process::lock;
use crate::protocol::{Event, Events};
use crate::text::format;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);
const SKIPPED_NAMED: usize = 10;

/// Each ends by making the vectors that are missing.
pub enum Chore {
    Ingest(Vec<PathBuf>, Arc<Gate>),
    Download,
    Embed(Collection),
}

impl Knowledge {
    pub fn begin(&self, chore: Chore, events: Events) -> Result<()> {
        let (mut current, cancel) = (lock(&self.chore), CancellationToken::new());
        ensure!(current.is_none(), "the knowledge base is busy; /rag can stop it");
        *current = Some(cancel.clone());
        self.was_stopped.store(false, Ordering::Relaxed);
        let (knowledge, (progress, mut latest)) = (self.clone(), watch::channel(String::new()));
        tokio::spawn(async move {
            // A blocking thread would otherwise outlive the program's end.
            let _stop = cancel.clone().drop_guard();
            let show = async {
                while latest.changed().await.is_ok() {
                    let text = latest.borrow_and_update().clone();
                    events.send(Event::Indexing(Some(text))).await;
                    tokio::time::sleep(PROGRESS_INTERVAL).await;
                }
                std::future::pending().await
            };
            let outcome = tokio::select! { outcome = knowledge.work(chore, &events, &cancel, progress) => outcome, never = show => never };
            *lock(&knowledge.chore) = None;
            let failure = outcome.err().map(|error| Event::Warning(format!("{error:#}")));
            for event in failure.into_iter().chain([Event::Indexing(None), Event::Changed]) {
                events.send(event).await;
            }
        });
        Ok(())
    }

    /// Has the vectors that are missing made, unless something is under way or the user stopped the last chore.
    pub async fn catch_up(&self, collection: Collection, events: &Events) {
        if !self.was_stopped.load(Ordering::Relaxed)
            && self.backlog(collection).await.is_ok_and(|(waiting, _)| waiting > 0)
        {
            let _ = self.begin(Chore::Embed(collection), events.clone());
        }
    }

    /// Returns whether there was anything to stop.
    pub fn stop(&self) -> bool {
        let was_running = lock(&self.chore).as_ref().map(CancellationToken::cancel).is_some();
        self.was_stopped.fetch_or(was_running, Ordering::Relaxed);
        was_running
    }

    /// Whether the settings ask for the local model, and it is not there yet.
    pub fn wants_download(&self) -> bool {
        matches!(self.settings.rag.embedding, Embedding::Local) && self.embedder().is_err()
    }

    async fn work(
        &self,
        chore: Chore,
        events: &Events,
        cancel: &CancellationToken,
        progress: watch::Sender<String>,
    ) -> Result<()> {
        let collection = if let Chore::Embed(collection) = chore { collection } else { Collection::Documents };
        let downloads = matches!(chore, Chore::Download) || self.wants_download();
        if let Chore::Ingest(roots, gate) = chore {
            let progress = progress.clone();
            let show = move |tally: &super::ingest::Ingested| {
                drop(progress.send(format!("read {}", format::plural(tally.files(), "file"))))
            };
            let tally = self.ingest(roots, gate, cancel.clone(), show).await?;
            events.send(Event::Notice(tally.report(SKIPPED_NAMED))).await;
            events.send(Event::Changed).await;
        }
        let rest = async {
            if downloads {
                download::fetch(&self.settings, &|bytes| {
                    drop(progress.send(format::progress("downloading the model", bytes, download::BYTES)))
                })
                .await?;
                events.send(Event::Notice(format!("Downloaded {}.", download::NAME))).await;
            }
            self.fill(collection, &|done, total| {
                drop(progress.send(format::progress("making vectors", done as u64, total as u64)))
            })
            .await
        };
        cancel.run_until_cancelled(rest).await.unwrap_or(Ok(()))
    }
}
