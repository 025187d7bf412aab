//! What the program knows beyond the conversation: memories, documents, and one search over them and past sessions.
//!
//! Nothing here is opened or started until it is used.

mod background;
mod chunks;
pub mod embedding;
mod index;
mod ingest;
pub mod memory;
mod ranking;
pub mod readers;
mod search;
mod vectors;

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use anyhow::Result;

pub use background::Chore;
pub use index::Collection;
pub use search::{Answer, Hit, Question};

use self::embedding::Embedder;
use self::index::Index;
use self::memory::Memories;
use crate::config::Settings;
use crate::cost::Tab;
use crate::process::{blocking, lock};
use crate::text::format;

#[derive(Clone)]
pub struct Knowledge {
    settings: Arc<Settings>,
    pub memories: Memories,
    pub tab: Arc<Tab>,
    embedder: Arc<Mutex<Option<Embedder>>>,
    /// Connections that are not in use.
    spare_indexes: Arc<Mutex<Vec<Index>>>,
    /// Stops the chore that is running in the background.
    chore: Arc<Mutex<Option<tokio_util::sync::CancellationToken>>>,
    was_stopped: Arc<AtomicBool>,
}

pub struct Status {
    /// Each with its number of chunks.
    pub files: Vec<(String, i64)>,
    pub roots: Vec<String>,
    pub chunks: i64,
    pub embedded: i64,
    /// Its name, or why there is none.
    pub embedder: Result<String, String>,
}

impl Status {
    pub fn summary(&self) -> String {
        let (files, chunks) = (format::plural(self.files.len(), "file"), self.chunks);
        match &self.embedder {
            Ok(name) => format!("{files}, {chunks} chunks, {} with vectors from {name}", self.embedded),
            Err(why) => format!("{files}, {chunks} chunks; keywords only: {why}"),
        }
    }
}

impl Knowledge {
    pub fn new(settings: Arc<Settings>) -> Self {
        let (embedder, spare_indexes, chore, was_stopped) = Default::default();
        Self {
            memories: Memories::new(&settings),
            tab: Tab::new(&settings.places).into(),
            settings,
            embedder,
            spare_indexes,
            chore,
            was_stopped,
        }
    }

    /// The error says why there is none. One may be downloaded at any time, so that is not remembered.
    pub fn embedder(&self) -> Result<Embedder> {
        let mut kept = lock(&self.embedder);
        let embedder = kept.take().map_or_else(|| Embedder::of(&self.settings, &self.tab), Ok)?;
        Ok(kept.insert(embedder).clone())
    }

    pub fn has_index(&self) -> bool {
        Index::path(&self.settings.places).exists()
    }

    pub async fn status(&self) -> Result<Status> {
        let embedder = self.embedder().map(|it| it.id()).map_err(|error| format!("{error:#}"));
        if !self.has_index() {
            return Ok(Status { files: Vec::new(), roots: Vec::new(), chunks: 0, embedded: 0, embedder });
        }
        let (waiting, _) = self.backlog(Collection::Documents).await?;
        let knowledge = self.clone();
        let read = move |index: &Index| {
            let (mut files, chunks) = (Vec::new(), index.census()?.chunks);
            index.each_source("", |source| files.push((knowledge.name_of(&source.path), source.chunks)))?;
            let roots = index.roots()?.iter().map(|root| knowledge.name_of(root)).collect();
            Ok(Status { files, roots, chunks, embedded: if embedder.is_ok() { chunks - waiting } else { 0 }, embedder })
        };
        self.with_index(Collection::Documents, read).await
    }

    async fn with_index<T: Send + 'static>(
        &self,
        collection: Collection,
        work: impl FnOnce(&Index) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (places, spare) = (self.settings.places.clone(), self.spare_indexes.clone());
        blocking(move || {
            let kept = lock(&spare).pop();
            let mut index = kept.map_or_else(|| Index::open(&places, collection), Ok)?;
            index.name = collection.name();
            let outcome = work(&index);
            lock(&spare).push(index);
            outcome
        })
        .await
    }

    fn name_of(&self, stored: &str) -> String {
        relative(Path::new(stored), &self.settings.places.workspace)
    }
}

fn relative(path: &Path, workspace: &Path) -> String {
    let inside = path.strip_prefix(workspace).unwrap_or(path);
    if inside.as_os_str().is_empty() { ".".to_owned() } else { inside.display().to_string() }
}
