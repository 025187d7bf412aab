//! Says what documents the knowledge base holds, and where it is behind their files. Looking changes nothing.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::KnowledgeBase;
use super::freshness::{self, PathMark, Scan, ScanPurpose, Staleness};
use super::index::{SearchCollection, SearchIndex};
use crate::i18n::{Message, msg};
use crate::policy::PermissionGate;

/// A file that was only touched is told from a changed one by its content, for this long.
const MAX_COMPARING_TIME: Duration = Duration::from_secs(2);
const MAX_EXAMPLES: i64 = 8;

/// A file or a folder, by the name that people are shown.
#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ListedPath {
    pub is_personal: bool,
    pub name: String,
}

impl ListedPath {
    pub fn label(&self) -> Message {
        if self.is_personal {
            msg!("knowledge-personal-name", name = &self.name)
        } else {
            Message::verbatim(&self.name)
        }
    }
}

/// Which documents have been ingested, how many of their chunks have vectors, and what is behind.
pub struct KnowledgeBaseStatus {
    /// Each file, and its number of chunks.
    pub files: Vec<(ListedPath, i64)>,
    /// The files and folders that were named for ingestion.
    pub roots: Vec<ListedPath>,
    pub behind: Vec<(Staleness, ListedPath)>,
    pub chunks: i64,
    pub embedded_chunks: i64,
    /// The embedder's name, or the reason that there is none.
    pub embedder: Result<String, Message>,
}

impl KnowledgeBaseStatus {
    pub fn summary(&self) -> Message {
        let files = msg!("common-files", count = self.files.len());
        match &self.embedder {
            Ok(name) => msg!(
                "knowledge-status",
                files = files,
                chunks = self.chunks,
                embedded = self.embedded_chunks,
                embedder = name
            ),
            Err(reason) => msg!("knowledge-status-keywords-only", files = files, chunks = self.chunks, reason = reason),
        }
    }

    /// As in "Behind: 2 changed, 1 new."
    pub fn behind_summary(&self) -> Option<Message> {
        let mut counts = Vec::new();
        for alike in self.behind.chunk_by(|a, b| a.0 == b.0) {
            counts.push(msg!("knowledge-behind-count", count = alike.len(), state = alike[0].0.label()));
        }
        let counts = Message::join(counts, msg!("knowledge-list-separator"));
        (!counts.is_empty()).then(|| msg!("knowledge-behind", counts = counts))
    }
}

/// As much of the documents as it takes to know whether to search them.
#[derive(Default)]
pub struct DocumentsOverview {
    pub roots: Vec<ListedPath>,
    pub file_count: i64,
    /// The names of a few of the files, without their folders.
    pub examples: Vec<String>,
}

impl KnowledgeBase {
    pub async fn status(&self, gate: Arc<PermissionGate>) -> Result<KnowledgeBaseStatus> {
        let mut status = KnowledgeBaseStatus {
            files: Vec::new(),
            roots: Vec::new(),
            behind: Vec::new(),
            chunks: 0,
            embedded_chunks: 0,
            embedder: self.embedder().map(|embedder| embedder.id()).map_err(Message::from),
        };
        let cancel = CancellationToken::new();
        let _cancel_on_drop = cancel.clone().drop_guard();
        let knowledge = self.clone();
        let read_status = move |indexes: &[SearchIndex]| {
            for index in indexes.iter().rev() {
                let listed = |path: &Path| knowledge.listed_path(index, path);
                let chunks = index.stats()?.chunk_count;
                status.chunks += chunks;
                if let Ok(embedder) = &status.embedder {
                    status.embedded_chunks += chunks - index.count_unembedded(embedder)?;
                }
                index.for_each_source("", |source| {
                    status.files.push((listed(Path::new(&source.path)), source.chunk_count))
                })?;
                status.roots.extend(index.roots()?.iter().map(|root| listed(root)));
                let settings = &knowledge.settings;
                let scan = Scan { index, settings, gate: &gate, cancel: &cancel, purpose: ScanPurpose::Refresh };
                status.behind.extend(find_behind(&scan)?.iter().map(|(staleness, path)| (*staleness, listed(path))));
            }
            status.behind.sort();
            Ok(status)
        };
        self.with_indexes(&self.searched_collections(SearchCollection::Documents), read_status).await
    }

    /// Looks at no file, and names nothing that the gate hides.
    pub async fn documents_overview(&self, gate: Arc<PermissionGate>) -> Result<DocumentsOverview> {
        let collections = self.searched_collections(SearchCollection::Documents);
        if collections.is_empty() {
            return Ok(DocumentsOverview::default());
        }
        let knowledge = self.clone();
        let read_overview = move |indexes: &[SearchIndex]| {
            let mut overview = DocumentsOverview::default();
            for index in indexes.iter().rev() {
                let (file_count, examples) = count_and_sample_files(index)?;
                let missing = index.marked(PathMark::Missing)?;
                let is_shown =
                    |path: &&PathBuf| !gate.is_path_hidden(path) && !missing.iter().any(|it| path.starts_with(it));
                let roots = if file_count > 0 { index.roots()? } else { Vec::new() };
                overview.roots.extend(roots.iter().filter(is_shown).map(|root| knowledge.listed_path(index, root)));
                overview.file_count += file_count;
                for path in examples.iter().filter(is_shown) {
                    overview.examples.push(path.file_name().unwrap_or_default().to_string_lossy().into_owned());
                }
            }
            Ok(overview)
        };
        self.with_indexes(&collections, read_overview).await
    }

    fn listed_path(&self, index: &SearchIndex, path: &Path) -> ListedPath {
        let name = super::workspace_relative_path(path, &self.settings.paths.workspace);
        ListedPath { is_personal: index.collection.is_personal(), name }
    }
}

fn count_and_sample_files(index: &SearchIndex) -> Result<(i64, Vec<PathBuf>)> {
    let mut count = index.database.prepare_cached("SELECT count(*) FROM sources WHERE collection = 'documents'")?;
    let mut sample =
        index.database.prepare_cached("SELECT path FROM sources WHERE collection = 'documents' LIMIT ?")?;
    let paths = sample.query_map([MAX_EXAMPLES], |row| row.get::<_, String>(0).map(PathBuf::from))?;
    Ok((count.query_row([], |row| row.get(0))?, paths.collect::<Result<_, _>>()?))
}

fn find_behind(scan: &Scan) -> Result<Vec<(Staleness, PathBuf)>> {
    let mut behind = Vec::new();
    let mut marks = Vec::new();
    if scan.index.is_snapshot_current(scan.gate)? {
        for mark in [PathMark::Missing, PathMark::Unreachable] {
            marks.extend(scan.index.marked(mark)?.into_iter().map(|path| (mark, path)));
        }
    } else if let Some(differences) = scan.find_differences(&scan.index.roots()?)? {
        marks = differences.marks;
        behind.extend(differences.gone.into_iter().map(|source| (Staleness::Deleted, PathBuf::from(source.path))));
        let started = Instant::now();
        for file in differences.to_read {
            let staleness = match &file.known {
                Some(source) if started.elapsed() < MAX_COMPARING_TIME => freshness::compare_with_file(source),
                Some(_) => Some(Staleness::Changed),
                None if file.has_failed => None,
                None => Some(Staleness::New),
            };
            if let Some(staleness) = staleness {
                behind.push((staleness, file.path));
            }
        }
    }
    for (mark, path) in marks {
        match mark {
            PathMark::Missing => behind.push((Staleness::Deleted, path)),
            PathMark::Unreachable => behind.push((Staleness::Unreachable, path)),
            PathMark::Forgotten | PathMark::Drive => {}
        }
    }
    Ok(behind)
}
