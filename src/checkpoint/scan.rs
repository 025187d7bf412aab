//! Scans the workspace to bring a snapshot up to date.
//!
//! When nothing has changed, a scan costs one `stat` for each entry, spread over several threads. Only a folder in
//! which something has changed is listed again, and only a file that has changed is read.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::{fs, io};

use anyhow::Result;

use super::disk::{WorkspaceDisk, is_cache_name};
use super::snapshot::{FolderListing, SnapshotEntry, SnapshotUpdate, WorkspaceSnapshot};
use super::store::{CheckpointStore, CompressedContent};
use crate::config::ignore_rules::{self, IgnoreRules};
use crate::platform::{FileFingerprint, OpenFolder};
use crate::process::parallel_map;
use crate::protocol::{FileState, RawPath, SkipReason};
use crate::session::now;
use crate::sorting::CompactCollect;

/// With less work than these three amounts, starting a thread costs more than it saves.
const ENTRIES_PER_THREAD: usize = 512;
const FILES_PER_THREAD: usize = 32;
const BYTES_PER_THREAD: u64 = 1 << 20;
/// Files are read and stored in batches, which bounds the memory that a scan needs.
const BATCH_FILES: usize = 2048;
const BATCH_BYTES: u64 = 8 << 20;

/// The state of a file until it has been read. It keeps this state if the scan is stopped first.
const UNREAD: FileState = FileState::Skipped(SkipReason::Interrupted);

/// One scan of the workspace, which finds how it differs from `snapshot`.
pub struct WorkspaceScanner<'a> {
    pub disk: &'a WorkspaceDisk,
    pub snapshot: &'a WorkspaceSnapshot,
    pub max_files: usize,
    /// Whether to list every folder again, because the limits or ignore rules outside the workspace may differ.
    pub full_rescan: bool,
    /// Once this returns true, whatever the scan has not reached is marked as not captured.
    pub should_stop: &'a (dyn Fn() -> bool + Sync),
}

/// A file in a new listing whose content has still to be read.
struct UnreadFile {
    folder: RawPath,
    /// The position of the file in its folder's listing.
    index: usize,
    entry: SnapshotEntry,
}

impl UnreadFile {
    fn entry_in<'a>(&self, update: &'a mut SnapshotUpdate) -> &'a mut SnapshotEntry {
        let listing = update.get_mut(&self.folder).and_then(Option::as_mut).expect("it was just listed");
        &mut listing.entries[self.index]
    }
}

/// Some of the entries of one folder's listing, which is as much as one thread checks at a time.
struct ListingChunk<'a> {
    folder: &'a RawPath,
    listing: &'a FolderListing,
    entries: &'a [SnapshotEntry],
}

impl WorkspaceScanner<'_> {
    /// Stores the contents of new and changed files, and returns the listings that have to be replaced.
    pub fn run(&self, store: &mut CheckpointStore) -> Result<SnapshotUpdate> {
        let top_folders = || self.disk.top_folders().into_iter().compact_collect();
        let stale = if self.full_rescan { top_folders() } else { self.stale_folders() };
        if stale.is_empty() {
            return Ok(SnapshotUpdate::new());
        }
        let (mut update, mut unread) = self.list_folders(stale);
        if !self.full_rescan && self.has_new_overflow(&update) {
            // The folder that met the limit may be a shallow one. Only counting from the top finds the deepest.
            (update, unread) = WorkspaceScanner { full_rescan: true, ..*self }.list_folders(top_folders());
        }
        self.read_files(&mut update, unread, store)?;
        Ok(update)
    }

    /// Whether `max_files` leaves out a folder that it did not leave out before.
    fn has_new_overflow(&self, update: &SnapshotUpdate) -> bool {
        let overflows =
            |listing: Option<&FolderListing>| listing.is_some_and(|it| it.skip == Some(SkipReason::TooMany));
        update.iter().any(|(folder, new)| overflows(new.as_ref()) && !overflows(self.snapshot.listings.get(folder)))
    }

    /// Returns the folders whose listing in the snapshot may be out of date.
    fn stale_folders(&self) -> BTreeSet<RawPath> {
        let mut chunks = Vec::new();
        for (folder, listing) in &self.snapshot.listings {
            if listing.entries.is_empty() {
                chunks.push(ListingChunk { folder, listing, entries: &[] });
            }
            for entries in listing.entries.chunks(ENTRIES_PER_THREAD) {
                chunks.push(ListingChunk { folder, listing, entries });
            }
        }
        let stat_count: usize = chunks.iter().map(|chunk| chunk.entries.len() + 1).sum();
        let stale = parallel_map(&chunks, stat_count / ENTRIES_PER_THREAD, |chunk| self.is_stale(chunk));
        chunks
            .iter()
            .zip(stale)
            .filter(|(_, is_stale)| *is_stale)
            .map(|(chunk, _)| chunk.folder.clone())
            .compact_collect()
    }

    fn is_stale(&self, chunk: &ListingChunk) -> bool {
        let Ok(folder) = OpenFolder::open_unless_link(&self.disk.root.join(chunk.folder)) else { return true };
        let is_unchanged = |entry: &SnapshotEntry| {
            entry.is_reliable && folder.fingerprint_of(&entry.name).is_ok_and(|found| entry.fingerprint.matches(&found))
        };
        let has_same_names = chunk.listing.is_reliable && folder.fingerprint() == Ok(chunk.listing.fingerprint);
        !(has_same_names && chunk.entries.iter().all(is_unchanged))
    }

    /// Lists the stale folders and any new folders in them.
    /// Shallow folders come first, so that it is the deep ones that `max_files` leaves out.
    fn list_folders(&self, stale: BTreeSet<RawPath>) -> (SnapshotUpdate, Vec<UnreadFile>) {
        let by_depth = |folder: RawPath| (folder.components().count(), folder);
        // Each value says whether all the folders below that one must be listed again too.
        let mut queue: BTreeMap<_, bool> =
            stale.into_iter().map(|folder| (by_depth(folder), self.full_rescan)).compact_collect();
        let mut update = SnapshotUpdate::new();
        let mut unread = Vec::new();
        let mut ignores_by_top_folder = HashMap::new();
        // A full rescan counts from zero. Any other scan starts from the snapshot's count and corrects it.
        let already_counted = |listing: &FolderListing| if self.full_rescan { 0 } else { listing.entries.len() };
        let mut entry_count: usize = self.snapshot.listings.values().map(already_counted).sum();

        while let Some(((_, folder), is_recursive)) = queue.pop_first() {
            if update.contains_key(&folder) {
                continue;
            }
            let old = self.snapshot.listings.get(&folder);
            entry_count -= old.map_or(0, already_counted);
            let ignores = ignores_by_top_folder
                .entry(self.disk.top_folder_of(&folder))
                .or_insert_with_key(|top_folder| IgnoreRules::of_project(top_folder));
            let new = self.list_folder(&folder, old, self.max_files.saturating_sub(entry_count), ignores);
            entry_count += new.entries.len();

            let is_recursive = is_recursive || ignore_files_may_differ(old, &new);
            for (index, entry) in new.entries.iter().enumerate() {
                if entry.state.is_folder() {
                    let path = RawPath::new(folder.join(&entry.name));
                    if is_recursive || !self.snapshot.listings.contains_key(&path) {
                        queue.insert(by_depth(path), true);
                    }
                } else if entry.state == UNREAD {
                    unread.push(UnreadFile { folder: folder.clone(), index, entry: entry.clone() });
                }
            }
            if let Some(old) = old {
                for name in removed_subfolders(old, &new) {
                    for (path, listing) in self.listings_under(&folder.join(name)) {
                        entry_count -= already_counted(listing);
                        update.insert(path.clone(), None);
                    }
                }
            }
            update.insert(folder, Some(new));
        }
        (update, unread)
    }

    /// Returns the snapshot's listings of `top` and of every folder below it.
    fn listings_under(&self, top: &Path) -> impl Iterator<Item = (&RawPath, &FolderListing)> {
        let listings = &self.snapshot.listings;
        let top_with_slash = RawPath::new(top.join(""));
        let below = listings.range(top_with_slash..).take_while(move |(path, _)| path.starts_with(top));
        listings.get_key_value(&RawPath::new(top)).into_iter().chain(below)
    }

    /// Lists one folder without reading its files. A file that has to be read gets the state [`UNREAD`].
    fn list_folder(
        &self,
        folder: &Path,
        old: Option<&FolderListing>,
        max_entries: usize,
        ignores: &mut IgnoreRules,
    ) -> FolderListing {
        let absolute = self.disk.root.join(folder);
        let now = now();
        let folder_fingerprint = FileFingerprint::of(&absolute).unwrap_or_default();
        if (self.should_stop)() {
            return FolderListing::skipped(folder_fingerprint, SkipReason::Interrupted);
        }
        // An added folder may have been replaced by a link, which is never followed.
        if !folder_fingerprint.is_folder() {
            return FolderListing::skipped(folder_fingerprint, SkipReason::Unreadable);
        }
        let Ok(dir_entries) = read_dir_up_to(&absolute, max_entries.saturating_add(1)) else {
            return FolderListing::skipped(folder_fingerprint, SkipReason::Unreadable);
        };
        if dir_entries.len() > max_entries {
            return FolderListing::skipped(folder_fingerprint, SkipReason::TooMany);
        }
        let is_ignored = ignores.matcher_for(&absolute);
        let mut entries = Vec::with_capacity(dir_entries.len());
        for dir_entry in dir_entries {
            let name = dir_entry.file_name();
            let path = dir_entry.path();
            let is_git = name.eq_ignore_ascii_case(".git");
            // This also leaves out the workspace itself, which an added folder above it would list a second time.
            if !is_git && !self.disk.contains(&path) {
                continue;
            }
            let fingerprint = match FileFingerprint::of(&path) {
                Ok(fingerprint) => fingerprint,
                Err(error) if error.is_not_found() => continue,
                Err(_) => return FolderListing::skipped(folder_fingerprint, SkipReason::Unreadable),
            };
            if fingerprint.is_folder() && is_cache_name(&name) {
                continue;
            }
            let state = if is_git {
                FileState::Skipped(SkipReason::Repository)
            } else if is_ignored(&path, fingerprint.is_folder()) {
                FileState::Skipped(SkipReason::Ignored)
            } else if let Some(previous) = old.and_then(|old| old.find(&name))
                && previous.is_reliable
                && previous.fingerprint == fingerprint
                && previous.state.skip().is_none()
            {
                previous.state.clone()
            } else {
                self.disk.state_without_content(&path, &fingerprint).unwrap_or(UNREAD)
            };
            let is_reliable = fingerprint.is_folder() || fingerprint.is_reliable(now);
            entries.push(SnapshotEntry { name: RawPath::new(name), fingerprint, is_reliable, state });
        }
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        let is_reliable = folder_fingerprint.is_reliable(now);
        FolderListing { fingerprint: folder_fingerprint, is_reliable, skip: None, entries }
    }

    /// Reads and stores the files, and puts their states in `update`.
    /// Small files come first, so that it is the large ones that the limit on bytes leaves out.
    fn read_files(
        &self,
        update: &mut SnapshotUpdate,
        mut files: Vec<UnreadFile>,
        store: &mut CheckpointStore,
    ) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        // The present files may fill a quarter of the store. The rest is for their earlier versions.
        let mut bytes_left = (store.max_bytes / 4).saturating_sub(self.captured_bytes(update));
        files.sort_by_key(|file| file.entry.fingerprint.size);
        let mut remaining = files.as_slice();
        loop {
            let (batch, batch_bytes) = next_batch(remaining, bytes_left);
            if batch.is_empty() {
                break;
            }
            self.read_batch(update, batch, batch_bytes, store)?;
            remaining = &remaining[batch.len()..];
            bytes_left -= batch_bytes;
        }
        for file in remaining {
            file.entry_in(update).state = FileState::Skipped(SkipReason::StoreFull);
        }
        Ok(())
    }

    /// Returns the total size of the files that the snapshot has content for, once `update` is applied.
    fn captured_bytes(&self, update: &SnapshotUpdate) -> u64 {
        let untouched = self.snapshot.listings.iter().filter(|(folder, _)| !update.contains_key(*folder));
        let listings = untouched.map(|(_, listing)| listing).chain(update.values().flatten());
        let entries = listings.flat_map(|listing| &listing.entries);
        entries.filter(|entry| entry.state.content().is_some()).map(|entry| entry.fingerprint.size).sum()
    }

    fn read_batch(
        &self,
        update: &mut SnapshotUpdate,
        batch: &[UnreadFile],
        batch_bytes: u64,
        store: &mut CheckpointStore,
    ) -> Result<()> {
        let threads = batch.len() / FILES_PER_THREAD + (batch_bytes / BYTES_PER_THREAD) as usize;
        let results = parallel_map(batch, threads, |file| self.read_and_compress(file));
        let (states, contents): (Vec<_>, Vec<_>) = results.into_iter().unzip();
        let refused = store.put(contents.into_iter().flatten())?;
        for (file, state) in batch.iter().zip(states) {
            let entry = file.entry_in(update);
            let was_refused = state.content().is_some_and(|id| refused.contains(&id));
            if state == UNREAD || was_refused {
                // The next scan may not be stopped, or may find room, so it has to look at this file again.
                entry.is_reliable = false;
            }
            entry.state = if was_refused { FileState::Skipped(SkipReason::StoreFull) } else { state };
        }
        Ok(())
    }

    fn read_and_compress(&self, file: &UnreadFile) -> (FileState, Option<CompressedContent>) {
        if (self.should_stop)() {
            return (UNREAD, None);
        }
        let absolute = self.disk.root.join(&file.folder).join(&file.entry.name);
        let (state, bytes) = self.disk.read_file(&absolute, &file.entry.fingerprint);
        let Some((id, bytes)) = state.content().zip(bytes) else { return (state, None) };
        match CompressedContent::new(id, &bytes) {
            Ok(content) => (state, Some(content)),
            Err(_) => (FileState::Skipped(SkipReason::Unreadable), None),
        }
    }
}

fn read_dir_up_to(folder: &Path, limit: usize) -> io::Result<Vec<fs::DirEntry>> {
    fs::read_dir(folder)?.take(limit).collect()
}

/// Whether one of the folder's ignore files may have changed, which would affect every folder below it.
fn ignore_files_may_differ(old: Option<&FolderListing>, new: &FolderListing) -> bool {
    ignore_rules::FILE_NAMES.iter().any(|name| {
        let before = old.and_then(|old| old.find(name.as_ref()));
        match (before, new.find(name.as_ref())) {
            (Some(before), Some(after)) => {
                !before.is_reliable || !after.is_reliable || before.fingerprint != after.fingerprint
            }
            (Some(_), None) | (None, Some(_)) => true,
            (None, None) => false,
        }
    })
}

/// Returns the names that were scanned as folders in the old listing but are not in the new one.
fn removed_subfolders<'a>(old: &'a FolderListing, new: &FolderListing) -> Vec<&'a RawPath> {
    let is_still_a_folder = |name: &RawPath| new.find(name.as_os_str()).is_some_and(|entry| entry.state.is_folder());
    let old_names = old.entries.iter().filter(|entry| entry.state.is_folder()).map(|entry| &entry.name);
    old_names.filter(|name| !is_still_a_folder(name)).collect()
}

/// Returns the leading files that fit in one batch and in `bytes_left`, with their total size.
fn next_batch(files: &[UnreadFile], bytes_left: u64) -> (&[UnreadFile], u64) {
    let mut count = 0;
    let mut bytes = 0;
    for file in files.iter().take(BATCH_FILES) {
        let size = file.entry.fingerprint.size;
        if bytes >= BATCH_BYTES || size > bytes_left - bytes {
            break;
        }
        count += 1;
        bytes += size;
    }
    (&files[..count], bytes)
}
