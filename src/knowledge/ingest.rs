//! Adds files, folders and past sessions to the search index, and takes documents out of it.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use anyhow::{Result, ensure};
use tokio_util::sync::CancellationToken;

use super::KnowledgeBase;
use super::chunking;
use super::freshness::{self, Scan, ScanPurpose};
use super::index::{SearchCollection, SearchIndex};
use super::readers::DocumentSection;
use super::update;
use crate::i18n::{Message, msg};
use crate::policy::{PermissionGate, ResolvedPath};
use crate::protocol::EntryKind;
use crate::session::{self, SessionLog};

const MAX_SKIP_REASONS: usize = 200;

/// What an ingest did with each file.
#[derive(Default)]
pub struct IngestStats {
    pub added: usize,
    pub changed: usize,
    pub unchanged: usize,
    pub removed: usize,
    pub skipped: usize,
    /// The first of the skipped files, each with the reason.
    pub skip_reasons: Vec<(String, Message)>,
    pub was_stopped: bool,
}

impl IngestStats {
    pub(super) fn record_skipped(&mut self, name: String, reason: Message) {
        self.skipped += 1;
        if self.skipped <= MAX_SKIP_REASONS {
            self.skip_reasons.push((name, reason));
        }
    }

    pub fn file_count(&self) -> usize {
        self.added + self.changed + self.unchanged + self.skipped
    }

    pub fn summary(&self) -> Message {
        let counts = msg!(
            "knowledge-ingest-summary",
            added = self.added,
            changed = self.changed,
            unchanged = self.unchanged,
            removed = self.removed,
            skipped = self.skipped
        );
        if self.was_stopped { Message::sentences([counts, msg!("knowledge-ingest-stopped")]) } else { counts }
    }

    /// The summary, followed by a line for each of the first `max_listed` skipped files.
    pub fn summary_with_skipped(&self, max_listed: usize) -> Message {
        let mut lines = vec![self.summary()];
        for (path, reason) in self.skip_reasons.iter().take(max_listed) {
            lines.push(msg!("knowledge-ingest-skipped", path = path, reason = reason));
        }
        Message::lines(lines)
    }
}

impl KnowledgeBase {
    /// Ingests `roots` into a collection of documents. Without any, it repeats the roots of earlier runs in every
    /// collection that a search of this one covers. Keyword search works as soon as this returns; the vectors are made
    /// separately.
    pub async fn ingest(
        &self,
        mut roots: Vec<PathBuf>,
        collection: SearchCollection,
        gate: Arc<PermissionGate>,
        cancel: CancellationToken,
        progress: impl Fn(&IngestStats) + Send + 'static,
    ) -> Result<IngestStats> {
        let collections = self.ingested_collections(&roots, collection);
        let repeats_all = roots.is_empty();
        // A shell's `*` names them too.
        roots.retain(|root| !freshness::is_lock_file(root));
        let settings = self.settings.clone();
        let work = move |indexes: &[SearchIndex]| {
            let mut stats = IngestStats::default();
            let mut has_roots = !repeats_all;
            for index in indexes {
                let known_roots = index.roots()?;
                has_roots |= !known_roots.is_empty();
                let scan =
                    Scan { index, settings: &settings, gate: &gate, cancel: &cancel, purpose: ScanPurpose::Ingest };
                for root in &roots {
                    validate_root(&scan, root, &known_roots)?;
                }
                let roots = if repeats_all { known_roots } else { with_nested_roots(&roots, known_roots) };
                update::ingest(&scan, &roots, &mut stats, &progress)?;
            }
            ensure!(has_roots, msg!("knowledge-nothing-ingested"));
            Ok(stats)
        };
        self.with_indexes(&collections, work).await
    }

    /// The collections that [`Self::ingest`] works on.
    pub fn ingested_collections(&self, roots: &[PathBuf], collection: SearchCollection) -> Vec<SearchCollection> {
        if roots.is_empty() { self.searched_collections(collection) } else { vec![collection] }
    }

    /// Removes a file or a folder from every collection that a search of this one covers, and returns the number of
    /// files removed.
    pub async fn remove_documents(&self, path: &ResolvedPath, collection: SearchCollection) -> Result<usize> {
        // What was ingested may have been replaced by a link since.
        let paths = HashSet::from([path.path().to_owned(), path.lexical_path().to_owned()]);
        let remove = move |indexes: &[SearchIndex]| {
            let mut removed = 0;
            let mut was_wanted = false;
            for index in indexes {
                let coverage = index.coverage()?;
                for path in &paths {
                    // It may hold no file yet, or be a new one that no refresh has read.
                    was_wanted |= coverage.roots.contains(path) || (coverage.covers(path) && path.exists());
                    removed += index.transaction(|index| forget(index, path))?;
                }
            }
            Ok((removed, was_wanted))
        };
        let (removed, was_wanted) = self.with_indexes(&self.searched_collections(collection), remove).await?;
        ensure!(removed > 0 || was_wanted, msg!("knowledge-not-ingested", path = &path.display_name));
        Ok(removed)
    }

    /// Indexes the user's and the model's messages in every session but `except`. Tool output is not indexed;
    /// the search in the list of sessions covers it.
    pub async fn index_sessions(&self, except: String) -> Result<()> {
        let paths = self.settings.paths.clone();
        let work = move |index: &SearchIndex| {
            let mut seen_source_ids = HashSet::new();
            for path in session::log_paths(&paths).filter(|path| session::id_from_path(path) != except) {
                if let Some(source_id) = index_session(index, path)? {
                    seen_source_ids.insert(source_id);
                }
            }
            index.transaction(|index| remove_sources_except(index, "", &seen_source_ids))?;
            Ok(())
        };
        self.with_index(SearchCollection::Sessions, work).await
    }
}

/// A root that is already in the index is always valid: ingesting it again removes what is gone or denied.
fn validate_root(scan: &Scan, root: &Path, known_roots: &[PathBuf]) -> Result<()> {
    let mut is_known = known_roots.iter().any(|known| known == root);
    scan.index.for_each_source(&root.to_string_lossy(), |_| is_known = true)?;
    if !is_known {
        ensure!(root.exists(), msg!("knowledge-no-such-path", path = scan.display_path(root)));
        ensure!(!scan.gate.is_path_hidden(root), msg!("knowledge-path-denied", path = scan.display_path(root)));
    }
    Ok(())
}

/// Adds the earlier roots that lie inside `roots`. So a file that was once named by itself stays in the index, even if
/// the ignore rules of its folder would leave it out.
fn with_nested_roots(roots: &[PathBuf], mut known_roots: Vec<PathBuf>) -> Vec<PathBuf> {
    known_roots.retain(|known| roots.iter().any(|root| known.starts_with(root)));
    let mut all = [&known_roots[..], roots].concat();
    all.sort();
    all.dedup();
    all
}

/// Returns the number of files removed.
fn forget(index: &SearchIndex, path: &Path) -> Result<usize> {
    index.remove_root(path)?;
    let removed = remove_sources_except(index, &path.to_string_lossy(), &HashSet::new())?;
    // The next refresh of a folder above it would otherwise take it for new.
    if (removed > 0 || path.exists()) && index.coverage()?.covers(path) {
        index.add_mark(freshness::PathMark::Forgotten, path)?;
    }
    Ok(removed)
}

/// Returns the id of the session's source, or `None` if its log cannot be read.
fn index_session(index: &SearchIndex, log_path: PathBuf) -> Result<Option<i64>> {
    let session_id = session::id_from_path(&log_path);
    let Ok(metadata) = log_path.metadata() else { return Ok(None) };
    // A log only grows, so its size serves as its hash.
    let size = metadata.len().to_string();
    if let Some(known) = index.find_source(&session_id)?
        && known.hash == size
    {
        return Ok(Some(known.id));
    }
    let Ok(log) = SessionLog::read(log_path, &mut Vec::new()) else { return Ok(None) };
    let mut sections = Vec::new();
    for entry in log.entries() {
        if matches!(entry.kind(), EntryKind::User | EntryKind::Assistant) {
            let name = format!("step {}", entry.id);
            sections.push(DocumentSection { name, text: entry.body().text().to_owned(), ..Default::default() });
        }
    }
    let chunks = chunking::split_into_chunks(&sections);
    index.transaction(|index| index.upsert_source(&session_id, &size, modified_ms(&metadata), &chunks)).map(Some)
}

/// Removes the sources at or inside `under` whose ids are not in `kept`, and returns how many they were.
pub(super) fn remove_sources_except(index: &SearchIndex, under: &str, kept: &HashSet<i64>) -> Result<usize> {
    let mut stale_ids = Vec::new();
    index.for_each_source(under, |source| {
        if !kept.contains(&source.id) {
            stale_ids.push(source.id);
        }
    })?;
    for id in &stale_ids {
        index.remove_source(*id)?;
    }
    Ok(stale_ids.len())
}

/// When a file was last changed, in milliseconds since the Unix epoch, or 0 if that is unknown.
pub(super) fn modified_ms(metadata: &fs::Metadata) -> i64 {
    let since_epoch = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    since_epoch.map_or(0, |duration| duration.as_millis() as i64)
}
