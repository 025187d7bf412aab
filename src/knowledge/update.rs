//! Brings an index up to date with what a scan finds, for an ingest and a refresh alike.
//!
//! Work is committed in batches of whole files, so a run that is stopped or killed can simply be run again. What is
//! gone is removed last, so that a file that has moved can take its chunks and their vectors.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::chunking::{self, Chunk};
use super::freshness::{Differences, FileToRead, PathMark, Scan, ScanPurpose};
use super::index::{IndexedSource, SearchIndex};
use super::ingest::{IngestStats, modified_ms};
use super::readers::{self, DocumentFormat};
use crate::config::files::{self, FileLockGuard};
use crate::i18n::{Message, msg};
use crate::text::format;

const BATCH_CHUNKS: usize = 2000;
const BATCH_FILES: usize = 500;
/// Before a search, no further file is begun after this long.
const QUICK_REFRESH_TIME: Duration = Duration::from_secs(2);
/// Before a search, another update is waited for this long.
const QUICK_LOCK_WAIT: Duration = Duration::from_millis(500);
const LOCK_RETRY_DELAY: Duration = Duration::from_millis(20);

/// A file's bytes, and what the index records of them.
pub struct FileContent {
    bytes: Vec<u8>,
    pub hash: String,
    modified: i64,
}

/// What reading a file came to. It waits for its batch to be committed.
struct PendingFile {
    path: String,
    fingerprint: Option<i64>,
    outcome: ReadOutcome,
}

enum ReadOutcome {
    Chunks {
        hash: String,
        modified: i64,
        chunks: Vec<Chunk>,
        reader_version: u32,
    },
    Unchanged {
        reader_version: u32,
    },
    /// Its bytes could not be read, so its earlier chunks stay.
    Unreadable,
    /// It is no document that we can read, and loses its earlier chunks.
    Unusable,
}

/// The state of one update.
struct Update<'a> {
    scan: &'a Scan<'a>,
    stats: &'a mut IngestStats,
    pending: Vec<PendingFile>,
    pending_chunks: usize,
    committed_chunks: usize,
}

/// Adds `roots` to the index, and reads all that is in them.
pub fn ingest(scan: &Scan, roots: &[PathBuf], stats: &mut IngestStats, progress: &dyn Fn(&IngestStats)) -> Result<()> {
    let Some(_lock) = wait_for_lock(scan)? else {
        stats.was_stopped = true;
        return Ok(());
    };
    scan.index.transaction(|index| roots.iter().try_for_each(|root| index.add_root(root)))?;
    Update { scan, stats, pending: Vec::new(), pending_chunks: 0, committed_chunks: 0 }.run(roots, progress)
}

/// Reads what has changed in the roots that the index has.
pub fn refresh(scan: &Scan, stats: &mut IngestStats, progress: &dyn Fn(&IngestStats)) -> Result<()> {
    let Some(_lock) = wait_for_lock(scan)? else {
        stats.was_stopped = true;
        return Ok(());
    };
    Update { scan, stats, pending: Vec::new(), pending_chunks: 0, committed_chunks: 0 }
        .run(&scan.index.roots()?, progress)
}

/// Of two updates at once, one could store older text after the other had declared the index current.
fn wait_for_lock(scan: &Scan) -> Result<Option<FileLockGuard>> {
    let path = SearchIndex::lock_path(&scan.settings.paths, scan.index.collection, "update");
    let started = Instant::now();
    loop {
        let lock = files::try_lock(&path)?;
        let is_late = scan.purpose == ScanPurpose::QuickRefresh && started.elapsed() > QUICK_LOCK_WAIT;
        if lock.is_some() || is_late || scan.cancel.is_cancelled() {
            return Ok(lock);
        }
        std::thread::sleep(LOCK_RETRY_DELAY);
    }
}

impl Update<'_> {
    fn run(&mut self, roots: &[PathBuf], progress: &dyn Fn(&IngestStats)) -> Result<()> {
        let scan = self.scan;
        let Some(mut differences) = scan.find_differences(roots)? else {
            self.stats.was_stopped = true;
            return Ok(());
        };
        if scan.purpose == ScanPurpose::Ingest {
            for (path, reason) in differences.problems.drain(..) {
                self.stats.record_skipped(scan.display_path(&path), reason);
            }
        }
        scan.index.transaction(|index| store_marks(index, roots, &differences))?;
        let is_complete = self.read_files(&differences, progress)?;
        self.stats.was_stopped |= !is_complete;
        if !is_complete {
            // A deleted file may have moved to one that is still unread. Searches pass over it meanwhile.
            differences.gone.retain(|source| Path::new(&source.path).exists());
            differences.gone_roots.clear();
        }
        self.stats.removed += scan.index.transaction(|index| {
            let removed = remove_gone(index, &differences)?;
            if is_complete && index.roots()?.iter().all(|root| roots.contains(root)) {
                index.store_snapshot(&differences.snapshot)?;
            }
            Ok(removed)
        })?;
        // Merging rewrites all the terms, so it is worth its time only after a good share of them has been written.
        let was_large = self.committed_chunks as i64 > scan.index.stats()?.chunk_count / 4;
        if was_large && is_complete && scan.purpose != ScanPurpose::QuickRefresh {
            scan.index.merge_terms()?;
        }
        Ok(())
    }

    /// Returns whether it got through all of them.
    fn read_files(&mut self, differences: &Differences, progress: &dyn Fn(&IngestStats)) -> Result<bool> {
        let gone_by_name: HashMap<Option<&OsStr>, &IndexedSource> =
            differences.gone.iter().map(|source| (Path::new(&source.path).file_name(), source)).collect();
        let started = Instant::now();
        let mut files_done = 0;
        for file in &differences.to_read {
            if self.scan.purpose == ScanPurpose::QuickRefresh && started.elapsed() > QUICK_REFRESH_TIME {
                break;
            }
            // A file that was both moved and edited most likely has its old name.
            let earlier = file.known.as_ref().or_else(|| gone_by_name.get(&file.path.file_name()).copied());
            let outcome = self.read(file, earlier)?;
            if self.scan.cancel.is_cancelled() {
                break;
            }
            self.queue(file, outcome)?;
            files_done += 1;
            progress(self.stats);
        }
        self.commit_pending()?;
        Ok(files_done == differences.to_read.len())
    }

    /// Only a failure of the index is an error. Any other is recorded as a skipped file.
    fn read(&mut self, file: &FileToRead, earlier: Option<&IndexedSource>) -> Result<ReadOutcome> {
        let FileContent { bytes, hash, modified } = match read_file(&file.path) {
            Ok(content) => content,
            Err(error) => {
                self.record_skipped(file, Message::from(&error));
                return Ok(if error.is::<std::io::Error>() { ReadOutcome::Unreadable } else { ReadOutcome::Unusable });
            }
        };
        let index = self.scan.index;
        let format = DocumentFormat::from_path(&file.path);
        let is_outdated = |source: &IndexedSource| {
            let is_rich = !matches!(format, DocumentFormat::Markdown | DocumentFormat::Text);
            self.scan.purpose == ScanPurpose::Ingest && is_rich && source.reader_version < readers::READERS_VERSION
        };
        if let Some(known) = &file.known
            && known.hash == hash
            && !is_outdated(known)
        {
            return Ok(ReadOutcome::Unchanged { reader_version: known.reader_version });
        }
        let is_twin =
            |other: &IndexedSource| DocumentFormat::from_path(Path::new(&other.path)) == format && !is_outdated(other);
        if let Some(twin) = index.sources_with_hash(&hash)?.into_iter().find(is_twin) {
            let chunks = index.chunks_of(twin.id)?;
            return Ok(ReadOutcome::Chunks { hash, modified, chunks, reader_version: twin.reader_version });
        }
        let mut sections = match readers::read_document(&bytes, format, &|| self.scan.cancel.is_cancelled()) {
            Ok(sections) => sections,
            Err(error) => {
                self.record_skipped(file, Message::from(&error));
                return Ok(ReadOutcome::Unusable);
            }
        };
        let secrets = &self.scan.settings.secrets;
        for section in &mut sections {
            if secrets.found_in(&section.text) {
                section.text = secrets.redact(&section.text).into_owned();
            }
        }
        let earlier_chunks = match earlier {
            Some(source) => index.chunks_of(source.id)?,
            None => Vec::new(),
        };
        let chunks = chunking::split_again(&sections, &earlier_chunks);
        Ok(ReadOutcome::Chunks { hash, modified, chunks, reader_version: readers::READERS_VERSION })
    }

    /// A refresh names a file only the first time that it fails.
    fn record_skipped(&mut self, file: &FileToRead, reason: Message) {
        let is_news = self.scan.purpose == ScanPurpose::Ingest || !file.has_failed;
        if is_news && !self.scan.cancel.is_cancelled() {
            self.stats.record_skipped(self.scan.display_path(&file.path), reason);
        }
    }

    fn queue(&mut self, file: &FileToRead, outcome: ReadOutcome) -> Result<()> {
        match (&outcome, &file.known) {
            (ReadOutcome::Chunks { hash, .. }, Some(known)) if known.hash == *hash => self.stats.unchanged += 1,
            (ReadOutcome::Chunks { .. }, Some(_)) => self.stats.changed += 1,
            (ReadOutcome::Chunks { .. }, None) => self.stats.added += 1,
            (ReadOutcome::Unchanged { .. }, _) => self.stats.unchanged += 1,
            (ReadOutcome::Unusable, Some(_)) => self.stats.removed += 1,
            (ReadOutcome::Unusable, None) | (ReadOutcome::Unreadable, _) => {}
        }
        if let ReadOutcome::Chunks { chunks, .. } = &outcome {
            self.pending_chunks += chunks.len();
        }
        let path = file.path.to_string_lossy().into_owned();
        self.pending.push(PendingFile { path, fingerprint: file.fingerprint, outcome });
        if self.pending.len() >= BATCH_FILES || self.pending_chunks >= BATCH_CHUNKS {
            self.commit_pending()?;
        }
        Ok(())
    }

    fn commit_pending(&mut self) -> Result<()> {
        let files = std::mem::take(&mut self.pending);
        self.committed_chunks += std::mem::take(&mut self.pending_chunks);
        if files.is_empty() {
            return Ok(());
        }
        self.scan.index.transaction(|index| store_files(index, files))
    }
}

pub fn read_file(path: &Path) -> Result<FileContent> {
    ensure!(path.to_str().is_some(), msg!("knowledge-name-not-utf8"));
    let metadata = path.symlink_metadata()?;
    ensure!(metadata.is_file(), msg!("knowledge-not-regular-file"));
    ensure!(
        metadata.len() <= readers::MAX_FILE_BYTES,
        msg!("knowledge-file-too-large", limit = format::bytes(readers::MAX_FILE_BYTES))
    );
    let bytes = fs::read(path)?;
    Ok(FileContent { hash: blake3::hash(&bytes).to_string(), bytes, modified: modified_ms(&metadata) })
}

fn store_marks(index: &SearchIndex, roots: &[PathBuf], differences: &Differences) -> Result<()> {
    index.clear_snapshot()?;
    for root in roots {
        index.remove_marks(PathMark::Unreachable, root)?;
        index.remove_marks(PathMark::Missing, root)?;
    }
    differences.marks.iter().try_for_each(|(mark, path)| index.add_mark(*mark, path))
}

fn store_files(index: &SearchIndex, files: Vec<PendingFile>) -> Result<()> {
    // The user may have forgotten a file since the scan.
    let coverage = index.coverage()?;
    let mut obsolete = Vec::new();
    for PendingFile { path, fingerprint, outcome } in files {
        if !coverage.covers(Path::new(&path)) {
            continue;
        }
        match outcome {
            ReadOutcome::Chunks { hash, modified, chunks, reader_version } => {
                let (_, replaced) = index.write_source(&path, &hash, modified, &chunks)?;
                obsolete.push(replaced);
                index.set_fingerprint(&path, fingerprint, reader_version)?;
                index.remove_skipped(&path)?;
            }
            ReadOutcome::Unchanged { reader_version } => {
                index.set_fingerprint(&path, fingerprint, reader_version)?;
                index.remove_skipped(&path)?;
            }
            ReadOutcome::Unreadable => {
                index.add_skipped(&path, fingerprint)?;
                if index.find_source(&path)?.is_some() {
                    index.add_mark(PathMark::Unreachable, Path::new(&path))?;
                }
            }
            ReadOutcome::Unusable => {
                index.add_skipped(&path, fingerprint)?;
                remove_file(index, &path)?;
            }
        }
    }
    obsolete.into_iter().try_for_each(|chunks| index.delete_obsolete(chunks))
}

/// Returns the number of files removed.
fn remove_gone(index: &SearchIndex, differences: &Differences) -> Result<usize> {
    for source in &differences.gone {
        remove_file(index, &source.path)?;
    }
    for path in &differences.gone_skipped {
        index.remove_skipped(path)?;
    }
    for root in &differences.gone_roots {
        index.remove_root(root)?;
    }
    Ok(differences.gone.len())
}

/// The source is looked up again, because its id may have gone to another since the scan.
fn remove_file(index: &SearchIndex, path: &str) -> Result<()> {
    match index.find_source(path)? {
        Some(source) => index.remove_source(source.id),
        None => Ok(()),
    }
}
