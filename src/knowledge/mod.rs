//! Memories and documents, and one hybrid keyword and vector search over them and past sessions.
//!
//! Nothing here is opened or started until it is used.

mod background;
mod chunking;
pub mod embedding;
mod freshness;
mod index;
mod ingest;
mod location;
pub mod memory;
mod postings;
mod ranking;
pub mod readers;
mod relocation;
mod schema;
mod search;
mod status;
mod subprocess_error;
mod update;
mod vectors;

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use anyhow::{Error, Result, anyhow};
use tokio_util::sync::CancellationToken;

pub use background::IndexingTask;
pub use freshness::{MAX_CHUNKS_EMBEDDED_BEFORE_SEARCH, Staleness};
pub use index::SearchCollection;
pub use relocation::prepare_index_for_move;
pub use search::{PassageHit, SearchQuery, SearchResults};
pub use status::{DocumentsOverview, KnowledgeBaseStatus};

use self::embedding::Embedder;
use self::index::SearchIndex;
use self::memory::MemoryFolders;
use crate::config::{Paths, Settings};
use crate::cost::EmbeddingSpend;
use crate::i18n::msg;
use crate::process::{lock, run_blocking};
use crate::session::database;

/// The entry point to a project's memories and search index. Its clones share their state.
#[derive(Clone)]
pub struct KnowledgeBase {
    settings: Arc<Settings>,
    pub memories: MemoryFolders,
    pub embedding_spend: Arc<EmbeddingSpend>,
    embedder: Arc<Mutex<Option<Embedder>>>,
    /// A pool of the database connections that are not in use.
    idle_indexes: Arc<Mutex<Vec<SearchIndex>>>,
    /// Cancels the indexing task that is running in the background, if there is one.
    running_task: Arc<Mutex<Option<CancellationToken>>>,
    /// Whether the user stopped the last indexing task. If so, no other starts by itself.
    was_stopped: Arc<AtomicBool>,
}

impl KnowledgeBase {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self {
            memories: MemoryFolders::new(&settings),
            embedding_spend: EmbeddingSpend::new(&settings.paths).into(),
            settings,
            embedder: Arc::default(),
            idle_indexes: Arc::default(),
            running_task: Arc::default(),
            was_stopped: Arc::default(),
        }
    }

    /// Returns the embedder, or the reason that there is none. A failure is not cached, because the model may be
    /// downloaded at any time.
    pub fn embedder(&self) -> Result<Embedder> {
        let mut cached = lock(&self.embedder);
        if let Some(embedder) = &*cached {
            return Ok(embedder.clone());
        }
        let embedder = Embedder::from_settings(&self.settings, &self.embedding_spend)?;
        *cached = Some(embedder.clone());
        Ok(embedder)
    }

    /// Whether this folder has an index, or there is one of personal documents.
    pub fn has_index(&self) -> bool {
        !self.searched_collections(SearchCollection::Documents).is_empty()
    }

    fn has_index_of(&self, collection: SearchCollection) -> bool {
        SearchIndex::path(&self.settings.paths, collection).exists()
    }

    /// The collections that a search of `collection` covers, without those that have no index yet.
    fn searched_collections(&self, collection: SearchCollection) -> Vec<SearchCollection> {
        let mut collections = vec![collection];
        if collection == SearchCollection::Documents {
            collections.insert(0, SearchCollection::PersonalDocuments);
        }
        collections.retain(|collection| self.has_index_of(*collection));
        collections
    }

    /// Runs `work` on a blocking thread, with a connection from the pool.
    async fn with_index<T: Send + 'static>(
        &self,
        collection: SearchCollection,
        work: impl FnOnce(&SearchIndex) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.with_indexes(&[collection], move |indexes| work(&indexes[0])).await
    }

    /// As [`Self::with_index`], with a connection for each of the collections.
    async fn with_indexes<T: Send + 'static>(
        &self,
        collections: &[SearchCollection],
        work: impl FnOnce(&[SearchIndex]) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let collections = collections.to_vec();
        let settings = self.settings.clone();
        let pool = self.idle_indexes.clone();
        run_blocking(move || {
            let paths = &settings.paths;
            let mut indexes = Vec::new();
            for collection in collections {
                match take_index(&pool, paths, collection) {
                    Ok(index) => indexes.push(index),
                    Err(error) if database::is_damage(&error) => return Err(damage_error(&pool, paths, collection)),
                    Err(error) => return Err(error),
                }
            }
            let result = work(&indexes);
            if result.as_ref().is_err_and(database::is_damage)
                && let Some((last, others)) = indexes.split_last()
            {
                let damaged = others.iter().find(|index| !index.is_intact()).unwrap_or(last);
                return Err(damage_error(&pool, paths, damaged.collection));
            }
            lock(&pool).extend(indexes);
            result
        })
        .await
    }

    fn display_path(&self, stored_path: &str) -> String {
        workspace_relative_path(Path::new(stored_path), &self.settings.paths.workspace)
    }
}

fn take_index(pool: &Mutex<Vec<SearchIndex>>, paths: &Paths, collection: SearchCollection) -> Result<SearchIndex> {
    let mut idle = lock(pool);
    match idle.iter().rposition(|index| index.collection.is_personal() == collection.is_personal()) {
        Some(position) => Ok(SearchIndex { collection, ..idle.remove(position) }),
        None => {
            drop(idle);
            SearchIndex::open(paths, collection)
        }
    }
}

/// This also empties the pool, whose connections would go on using the damaged file after the user has deleted it.
fn damage_error(pool: &Mutex<Vec<SearchIndex>>, paths: &Paths, collection: SearchCollection) -> Error {
    lock(pool).clear();
    anyhow!(msg!("knowledge-index-damaged", path = SearchIndex::path(paths, collection).display()))
}

fn workspace_relative_path(path: &Path, workspace: &Path) -> String {
    let relative = path.strip_prefix(workspace).unwrap_or(path);
    if relative.as_os_str().is_empty() { ".".to_owned() } else { relative.display().to_string() }
}
