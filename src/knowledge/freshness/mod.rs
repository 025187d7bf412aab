//! Keeps the documents in an index true to their files, in three steps of rising cost.
//!
//! The snapshot says whether anything has changed. If so, a scan finds what, and an update reads it. Whatever came of
//! that, each passage is checked against its file before it is given, so none is ever taken for current by default.

mod records;
mod scan;
mod snapshot;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

pub use records::{Coverage, PathMark};
pub use scan::{Differences, FileToRead, Scan, ScanPurpose, is_lock_file};

use super::index::{IndexedSource, SearchCollection, SearchIndex};
use super::ingest::IngestStats;
use super::{KnowledgeBase, embedding, update};
use crate::i18n::{Message, msg};
use crate::platform::{FileFingerprint, FileKind};
use crate::policy::PermissionGate;

/// The longest that a search waits for changed files to be read, and again for their vectors.
const MAX_WAIT: Duration = Duration::from_secs(10);
/// A larger backlog is not embedded while somebody waits for a search.
pub const MAX_CHUNKS_EMBEDDED_BEFORE_SEARCH: i64 = 200;
const MAX_SKIPPED_SHOWN: usize = 3;

/// How the index is behind a file or a folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Staleness {
    Changed,
    New,
    Deleted,
    /// It cannot be read now, so nobody knows whether it has changed.
    Unreachable,
}

impl Staleness {
    pub fn label(self) -> Message {
        match self {
            Self::Changed => msg!("knowledge-stale-changed"),
            Self::New => msg!("knowledge-stale-new"),
            Self::Deleted => msg!("knowledge-stale-deleted"),
            Self::Unreachable => msg!("knowledge-stale-unreachable"),
        }
    }
}

/// What came of the refresh before a search.
#[derive(Default)]
pub struct RefreshOutcome {
    pub has_changed: bool,
    /// Whether changed files may still be unread.
    pub is_behind: bool,
    pub warnings: Vec<Message>,
}

impl KnowledgeBase {
    /// Reads the files that have changed, in every collection that a search of this one covers.
    pub(super) async fn refresh(
        &self,
        collection: SearchCollection,
        gate: Arc<PermissionGate>,
        cancel: CancellationToken,
        purpose: ScanPurpose,
        progress: impl Fn(&IngestStats) + Send + 'static,
    ) -> Result<IngestStats> {
        let settings = self.settings.clone();
        let work = move |indexes: &[SearchIndex]| {
            let mut stats = IngestStats::default();
            for index in indexes {
                if !index.is_snapshot_current(&gate)? {
                    let scan = Scan { index, settings: &settings, gate: &gate, cancel: &cancel, purpose };
                    update::refresh(&scan, &mut stats, &progress)?;
                }
            }
            Ok(stats)
        };
        self.with_indexes(&self.searched_collections(collection), work).await
    }

    /// Does as much of a refresh as a search can wait for. A failure is a warning, since the search can go on.
    pub(super) async fn refresh_before_search(
        &self,
        collection: SearchCollection,
        gate: Arc<PermissionGate>,
        embeds: bool,
    ) -> RefreshOutcome {
        let cancel = CancellationToken::new();
        // Esc and the time limit both drop the future, and that must stop the blocking thread too.
        let _cancel_on_drop = cancel.clone().drop_guard();
        let refreshing = self.refresh(collection, gate, cancel.clone(), ScanPurpose::QuickRefresh, |_| {});
        let stats = match tokio::time::timeout(MAX_WAIT, refreshing).await {
            Ok(Ok(stats)) => stats,
            Ok(Err(error)) => {
                let warnings = vec![msg!("knowledge-refresh-failed", cause = error)];
                return RefreshOutcome { warnings, ..RefreshOutcome::default() };
            }
            Err(_) => {
                cancel.cancel();
                IngestStats { was_stopped: true, ..IngestStats::default() }
            }
        };
        let mut warnings = Vec::new();
        if stats.was_stopped {
            warnings.push(msg!("knowledge-refresh-unfinished"));
        }
        for (path, reason) in stats.skip_reasons.iter().take(MAX_SKIPPED_SHOWN) {
            warnings.push(msg!("knowledge-refresh-skipped", path = path, reason = reason));
        }
        let has_changed = stats.added + stats.changed + stats.removed > 0;
        if has_changed
            && embeds
            && let Ok(Err(error)) = tokio::time::timeout(MAX_WAIT, self.embed_small_backlogs(collection)).await
        {
            warnings.push(msg!("knowledge-refresh-not-embedded", cause = embedding::error_message(&error)));
        }
        RefreshOutcome { has_changed, is_behind: stats.was_stopped, warnings }
    }

    async fn embed_small_backlogs(&self, collection: SearchCollection) -> Result<()> {
        for (collection, unembedded, _) in self.embedding_backlogs(collection).await? {
            if unembedded <= MAX_CHUNKS_EMBEDDED_BEFORE_SEARCH {
                self.embed_pending(collection, &|_, _| {}).await?;
            }
        }
        Ok(())
    }
}

/// Checks the files that a search's passages come from, each only once.
#[derive(Default)]
pub struct HitChecker {
    /// By whether the document is personal, and its path.
    verdicts: HashMap<(bool, String), Option<Staleness>>,
}

impl HitChecker {
    pub fn staleness_of(&mut self, index: &SearchIndex, path: &str) -> Result<Option<Staleness>> {
        let key = (index.collection.is_personal(), path.to_owned());
        if let Some(verdict) = self.verdicts.get(&key) {
            return Ok(*verdict);
        }
        let mut verdict = match index.find_source(path)? {
            Some(source) => compare_with_file(&source),
            None => Some(Staleness::Deleted),
        };
        if verdict == Some(Staleness::Deleted)
            && index.marked(PathMark::Unreachable)?.iter().any(|folder| Path::new(path).starts_with(folder))
        {
            verdict = Some(Staleness::Unreachable);
        }
        self.verdicts.insert(key, verdict);
        Ok(verdict)
    }
}

/// The file is read only if its fingerprint leaves a doubt.
pub fn compare_with_file(source: &IndexedSource) -> Option<Staleness> {
    let path = Path::new(&source.path);
    match FileFingerprint::of(path) {
        Ok(fingerprint) if source.fingerprint == Some(fingerprint.digest()) => None,
        Ok(fingerprint) if fingerprint.kind() != FileKind::File => Some(Staleness::Deleted),
        Ok(_) => match update::read_file(path) {
            Ok(file) if file.hash == source.hash => None,
            Err(error) if error.is::<std::io::Error>() => Some(Staleness::Unreachable),
            Ok(_) | Err(_) => Some(Staleness::Changed),
        },
        Err(error) if error.leads_nowhere() => Some(Staleness::Deleted),
        Err(_) => Some(Staleness::Unreachable),
    }
}
