//! Ingests documents, downloads the embedding model and embeds chunks in the background, one task at a time.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::embedding::download;
use super::freshness::ScanPurpose;
use super::ingest::IngestStats;
use super::{KnowledgeBase, SearchCollection, SearchResults};
use crate::config::EmbeddingSource;
use crate::i18n::{Message, msg};
use crate::policy::PermissionGate;
use crate::process::{lock, spawn_task};
use crate::protocol::{Event, EventSender};
use crate::text::format;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);
const MAX_SKIPPED_SHOWN: usize = 10;

/// Work to do in the background. Every task ends by embedding the chunks that have no vector.
pub enum IndexingTask {
    Ingest(Vec<PathBuf>, SearchCollection, Arc<PermissionGate>),
    /// Reads the changed files that a search had no time for.
    Refresh(Arc<PermissionGate>),
    DownloadModel,
    Embed(SearchCollection),
}

impl KnowledgeBase {
    /// Starts `task`, unless another is running. Its progress and its result arrive as events.
    pub fn start_indexing(&self, task: IndexingTask, events: EventSender) -> Result<()> {
        let mut running_task = lock(&self.running_task);
        ensure!(running_task.is_none(), msg!("knowledge-busy"));
        let cancel = CancellationToken::new();
        *running_task = Some(cancel.clone());
        self.was_stopped.store(false, Ordering::Relaxed);
        let knowledge = self.clone();
        let (progress, latest_progress) = watch::channel(Message::default());
        spawn_task(async move {
            // When the program ends this future is dropped, and that must stop the blocking thread too.
            let _cancel_on_drop = cancel.clone().drop_guard();
            let result = tokio::select! {
                result = knowledge.run_indexing_task(task, &events, &cancel, progress) => result,
                never = report_progress(latest_progress, &events) => match never {},
            };
            *lock(&knowledge.running_task) = None;
            if let Err(error) = result {
                events.send(Event::Warning(Message::from(&error))).await;
            }
            events.send(Event::Indexing(None)).await;
            events.send(Event::ListsChanged).await;
        });
        Ok(())
    }

    /// Starts embedding the chunks that have no vector, unless a task is running or the user stopped the last one.
    pub async fn embed_pending_in_background(&self, collection: SearchCollection, events: &EventSender) {
        if !self.was_stopped.load(Ordering::Relaxed)
            && self.embedding_backlogs(collection).await.is_ok_and(|backlogs| !backlogs.is_empty())
        {
            let _ = self.start_indexing(IndexingTask::Embed(collection), events.clone());
        }
    }

    /// Starts on what a search of the documents has left undone, unless a task is running or the user stopped the last.
    pub async fn catch_up_in_background(
        &self,
        results: &SearchResults,
        gate: Arc<PermissionGate>,
        events: &EventSender,
    ) {
        if results.is_behind && !self.was_stopped.load(Ordering::Relaxed) {
            let _ = self.start_indexing(IndexingTask::Refresh(gate), events.clone());
        } else {
            self.embed_pending_in_background(SearchCollection::Documents, events).await;
        }
    }

    /// Returns whether there was a task to stop.
    pub fn stop_indexing(&self) -> bool {
        let running_task = lock(&self.running_task);
        let Some(cancel) = &*running_task else { return false };
        cancel.cancel();
        self.was_stopped.store(true, Ordering::Relaxed);
        true
    }

    /// Whether the settings ask for the local model, and it is not there yet.
    pub fn needs_model_download(&self) -> bool {
        matches!(self.settings.rag.embedding, EmbeddingSource::Local) && self.embedder().is_err()
    }

    async fn run_indexing_task(
        &self,
        task: IndexingTask,
        events: &EventSender,
        cancel: &CancellationToken,
        progress: watch::Sender<Message>,
    ) -> Result<()> {
        let should_download = match &task {
            IndexingTask::DownloadModel => true,
            IndexingTask::Ingest(..) => self.needs_model_download(),
            IndexingTask::Refresh(_) | IndexingTask::Embed(_) => false,
        };
        let read_progress = progress.clone();
        let show_reading = move |stats: &IngestStats| {
            read_progress.send_replace(msg!("knowledge-progress-read", count = stats.file_count()));
        };
        // After an ingest, the vectors of another embedder are replaced even in the personal documents.
        let mut ingested = Vec::new();
        let collection = match task {
            IndexingTask::Ingest(roots, collection, gate) => {
                ingested = self.ingested_collections(&roots, collection);
                let stats = self.ingest(roots, collection, gate, cancel.clone(), show_reading).await?;
                events.send(Event::Notice(stats.summary_with_skipped(MAX_SKIPPED_SHOWN))).await;
                events.send(Event::ListsChanged).await;
                collection
            }
            IndexingTask::Refresh(gate) => {
                let purpose = ScanPurpose::Refresh;
                self.refresh(SearchCollection::Documents, gate, cancel.clone(), purpose, show_reading).await?;
                events.send(Event::ListsChanged).await;
                SearchCollection::Documents
            }
            IndexingTask::DownloadModel => SearchCollection::Documents,
            IndexingTask::Embed(collection) => collection,
        };
        let show_download = |bytes: u64| {
            let label = msg!("knowledge-progress-download");
            progress.send_replace(format::progress_bar(label, bytes, download::TOTAL_BYTES));
        };
        let show_embedding = |done: i64, total: i64| {
            progress.send_replace(format::progress_bar(msg!("knowledge-progress-embed"), done as u64, total as u64));
        };
        let download_and_embed = async {
            if should_download {
                download::download_model(&self.settings, &show_download).await?;
                events.send(Event::Notice(msg!("knowledge-downloaded", model = download::MODEL_NAME))).await;
            }
            for collection in ingested {
                self.embed_pending(collection, &show_embedding).await?;
            }
            for (collection, ..) in self.embedding_backlogs(collection).await? {
                self.embed_pending(collection, &show_embedding).await?;
            }
            Ok(())
        };
        cancel.run_until_cancelled(download_and_embed).await.unwrap_or(Ok(()))
    }
}

/// Forwards the latest progress at a limited rate. It never returns, so that only the task's own end finishes the task.
async fn report_progress(mut progress: watch::Receiver<Message>, events: &EventSender) -> Infallible {
    while progress.changed().await.is_ok() {
        let message = progress.borrow_and_update().clone();
        events.send(Event::Indexing(Some(message))).await;
        tokio::time::sleep(PROGRESS_INTERVAL).await;
    }
    std::future::pending().await
}
