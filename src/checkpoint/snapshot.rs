//! What the workspace held at the latest scan, folder by folder. It is kept in the store between runs.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::path::Path;

use anyhow::Result;
use rusqlite::{Transaction, TransactionBehavior, params};
use serde::{Deserialize, Serialize};

use super::store::CheckpointStore;
use crate::platform::{FileFingerprint, stored_form};
use crate::protocol::{AddedFolders, ContentId, FileChange, FileState, RawPath, SkipReason};
use crate::sorting::{CompactCollect, CompactSort};

/// One file, link or subfolder in a folder's listing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SnapshotEntry {
    pub name: RawPath,
    #[serde(rename = "stamp")]
    pub fingerprint: FileFingerprint,
    /// Whether an unchanged fingerprint proves that `state` is still right.
    #[serde(rename = "settled")]
    pub is_reliable: bool,
    pub state: FileState,
}

/// What one folder held.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FolderListing {
    #[serde(rename = "stamp")]
    pub fingerprint: FileFingerprint,
    /// Whether an unchanged fingerprint proves that the folder still holds the same names.
    #[serde(rename = "settled")]
    pub is_reliable: bool,
    /// Why the folder could not be listed, if it could not.
    pub skip: Option<SkipReason>,
    /// The entries are sorted by name.
    #[serde(rename = "records")]
    pub entries: Vec<SnapshotEntry>,
}

impl FolderListing {
    /// Returns the listing of a folder whose contents are unknown.
    pub fn skipped(fingerprint: FileFingerprint, reason: SkipReason) -> Self {
        // A folder with too many entries is not tried again until it changes. Any other is tried at the next scan.
        Self { fingerprint, is_reliable: reason == SkipReason::TooMany, skip: Some(reason), entries: Vec::new() }
    }

    pub fn find(&self, name: &OsStr) -> Option<&SnapshotEntry> {
        let index = self.entries.binary_search_by(|entry| entry.name.as_os_str().cmp(name)).ok()?;
        Some(&self.entries[index])
    }
}

/// The result of a scan: the new listing of each folder that it visited, or `None` for one that is no longer listed.
pub type SnapshotUpdate = BTreeMap<RawPath, Option<FolderListing>>;

/// The listings of all scanned folders, by their paths relative to the workspace. Those in an added folder are absolute.
#[derive(Default)]
pub struct WorkspaceSnapshot {
    pub listings: BTreeMap<RawPath, FolderListing>,
    /// The store's save counter at the last load or save. It shows whether another process has saved since.
    pub generation: i64,
    unsaved_folders: BTreeSet<RawPath>,
}

impl WorkspaceSnapshot {
    pub fn stored_generation(store: &CheckpointStore) -> Result<i64> {
        Ok(store.database.prepare_cached("SELECT generation FROM state")?.query_row([], |row| row.get(0))?)
    }

    pub fn load(store: &CheckpointStore) -> Result<Self> {
        let transaction = Transaction::new_unchecked(&store.database, TransactionBehavior::Deferred)?;
        let mut snapshot = Self { generation: Self::stored_generation(store)?, ..Self::default() };
        let stored_contents = store.ids()?;
        let mut select = transaction.prepare("SELECT folder, listing FROM listings")?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            let mut listing: FolderListing = serde_json::from_slice(row.get_ref(1)?.as_bytes()?)?;
            for entry in &mut listing.entries {
                // A file whose content has left the store has to be read again.
                if entry.state.content().is_some_and(|id| !stored_contents.contains(&id)) {
                    entry.is_reliable = false;
                }
            }
            snapshot.listings.insert(RawPath::from_bytes(&row.get::<_, Vec<u8>>(0)?), listing);
        }
        Ok(snapshot)
    }

    pub fn save(&mut self, store: &mut CheckpointStore) -> Result<()> {
        if self.unsaved_folders.is_empty() {
            return Ok(());
        }
        let transaction = store.database.transaction()?;
        let next_generation = "UPDATE state SET generation = generation + 1 RETURNING generation";
        let generation: i64 = transaction.query_row(next_generation, [], |row| row.get(0))?;
        if generation != self.generation + 1 {
            // Another process has saved meanwhile. A mixture of two scans would be wrong, so everything is replaced.
            transaction.execute("DELETE FROM listings", [])?;
            self.unsaved_folders.extend(self.listings.keys().cloned());
        }
        for folder in &self.unsaved_folders {
            let key = folder.as_os_str().as_encoded_bytes();
            if let Some(listing) = self.listings.get(folder) {
                let mut insert = transaction.prepare_cached("INSERT OR REPLACE INTO listings VALUES (?, ?)")?;
                insert.execute(params![key, serde_json::to_string(listing)?])?;
            } else {
                transaction.prepare_cached("DELETE FROM listings WHERE folder = ?")?.execute([key])?;
            }
        }
        transaction.commit()?;
        self.generation = generation;
        self.unsaved_folders.clear();
        Ok(())
    }

    /// Drops the listings of folders that another session has added, which this one may not look into.
    pub fn forget_folders_outside(&mut self, added: &AddedFolders) {
        let foreign = self.listings.keys().filter(|folder| folder.is_absolute() && !added.contains(folder));
        self.apply(foreign.map(|folder| (folder.clone(), None)).compact_collect());
    }

    pub fn entries(&self) -> impl Iterator<Item = &SnapshotEntry> {
        self.listings.values().flat_map(|listing| &listing.entries)
    }

    /// The folders below the workspace that hold a `.git`, the shallowest first.
    pub fn nested_repositories(&self) -> Vec<RawPath> {
        let mut folders = Vec::new();
        for (folder, listing) in &self.listings {
            if !folder.as_os_str().is_empty() && listing.find(".git".as_ref()).is_some() {
                folders.push(folder.clone());
            }
        }
        folders.compact_sort_by_key(|folder| folder.components().count());
        folders
    }

    pub fn content_ids(&self) -> HashSet<ContentId> {
        self.entries().filter_map(|entry| entry.state.content()).collect()
    }

    /// Returns the folders whose contents are unknown, with the reason. `.git` is not among them.
    pub fn untracked_folders(&self) -> BTreeSet<(SkipReason, RawPath)> {
        let mut untracked = BTreeSet::new();
        for (folder, listing) in &self.listings {
            if let Some(skip) = listing.skip {
                untracked.insert((skip, folder.clone()));
            }
            for entry in &listing.entries {
                if let Some(skip) = entry.state.skip()
                    && skip != SkipReason::Repository
                    && entry.fingerprint.is_folder()
                {
                    untracked.insert((skip, RawPath::new(folder.join(&entry.name))));
                }
            }
        }
        untracked
    }

    /// Returns the changes that `update` shows, sorted by path.
    /// Nothing counts as created or deleted in a folder whose contents are unknown before or after.
    pub fn changes(&self, update: &SnapshotUpdate) -> Vec<FileChange> {
        let (known_before, known_after) = self.known_folders(update);
        let mut changes = Vec::new();
        for (folder, new) in update {
            if known_before.contains(folder.as_os_str()) && known_after.contains(folder.as_os_str()) {
                changes.extend(changes_in(folder, self.listings.get(folder), new.as_ref()));
            }
        }
        changes.compact_sort_by(|a, b| a.path.cmp(&b.path));
        changes
    }

    /// Returns the captured entries that `update` says nothing about, because their folder is no longer watched.
    pub fn entries_lost_in(&self, update: &SnapshotUpdate) -> Vec<(RawPath, &SnapshotEntry)> {
        let (_, known_after) = self.known_folders(update);
        let mut lost = Vec::new();
        for folder in update.keys().filter(|folder| !known_after.contains(folder.as_os_str())) {
            let entries = self.listings.get(folder).into_iter().flat_map(|listing| &listing.entries);
            let captured = entries.filter(|entry| entry.state.skip().is_none());
            lost.extend(captured.map(|entry| (RawPath::new(folder.join(&entry.name)), entry)));
        }
        lost
    }

    /// Returns those folders of `update` whose contents are known before it, and those known after it.
    fn known_folders<'a>(&self, update: &'a SnapshotUpdate) -> (HashSet<&'a OsStr>, HashSet<&'a OsStr>) {
        let old_listing = |folder: &OsStr| self.listings.get(folder);
        let new_listing = |folder: &OsStr| match update.get(folder) {
            Some(listing) => listing.as_ref(),
            None => old_listing(folder),
        };
        (known_among(update, old_listing), known_among(update, new_listing))
    }

    pub fn find(&self, path: &Path) -> Option<&SnapshotEntry> {
        self.listings.get(&*stored_form(path.parent()?.as_os_str().into()))?.find(path.file_name()?)
    }

    /// Returns the `(old, new)` pairs among `changes` that look like renames, by their inode or else by their content.
    pub fn detect_renames(&self, update: &SnapshotUpdate, changes: &[FileChange]) -> Vec<(RawPath, RawPath)> {
        let parent_of = |path: &RawPath| RawPath::new(path.parent().unwrap_or(path));
        let inode_in =
            |listing: Option<&FolderListing>, path: &Path| Some(listing?.find(path.file_name()?)?.fingerprint.inode);
        let mut deleted_by_inode = HashMap::new();
        let mut deleted_by_content = HashMap::new();
        for deleted in changes.iter().filter(|change| change.after == FileState::Absent) {
            if let Some(inode) = inode_in(self.listings.get(&parent_of(&deleted.path)), &deleted.path) {
                deleted_by_inode.insert(inode, &deleted.path);
            }
            if let Some(content) = deleted.before.content() {
                deleted_by_content.insert(content, &deleted.path);
            }
        }
        let mut renames = Vec::new();
        for change in changes {
            let new_listing = update.get(&parent_of(&change.path)).and_then(Option::as_ref);
            let Some(inode) = inode_in(new_listing, &change.path) else { continue };
            let with_same_content = change.after.content().and_then(|content| deleted_by_content.get(&content));
            if let Some(&old_path) = deleted_by_inode.get(&inode).or(with_same_content) {
                renames.push((old_path.clone(), change.path.clone()));
            }
        }
        renames
    }

    pub fn apply(&mut self, update: SnapshotUpdate) {
        for (folder, listing) in update {
            if self.listings.get(&folder) == listing.as_ref() {
                continue;
            }
            self.unsaved_folders.insert(folder.clone());
            match listing {
                Some(listing) => self.listings.insert(folder, listing),
                None => self.listings.remove(&folder),
            };
        }
    }
}

/// Compares two listings of one folder. A missing listing means that the folder did not exist.
fn changes_in(folder: &Path, old: Option<&FolderListing>, new: Option<&FolderListing>) -> Vec<FileChange> {
    let state_of = |entry: Option<&SnapshotEntry>| entry.map_or(FileState::Absent, |entry| entry.state.clone());
    let entries = [old, new].into_iter().flatten().flat_map(|listing| &listing.entries);
    let names: BTreeSet<_> = entries.map(|entry| entry.name.as_os_str()).compact_collect();
    let mut changes = Vec::new();
    for name in names {
        let before = old.and_then(|listing| listing.find(name));
        let after = new.and_then(|listing| listing.find(name));
        if before.zip(after).is_none_or(|(before, after)| differs(before, after)) {
            let path = RawPath::new(folder.join(name));
            changes.push(FileChange { path, before: state_of(before), after: state_of(after) });
        }
    }
    changes
}

/// If either side was not captured, only the fingerprints can tell. A file that merely became ignored has not changed.
fn differs(before: &SnapshotEntry, after: &SnapshotEntry) -> bool {
    if before.state.skip().is_none() && after.state.skip().is_none() {
        before.state != after.state
    } else {
        !before.fingerprint.matches(&after.fingerprint)
    }
}

/// Returns the folders of `update` whose contents are known, which they also are if the folder is known not to exist.
/// The nearest listing at or above a folder decides.
fn known_among<'a, 'b>(
    update: &'a SnapshotUpdate,
    listing_of: impl Fn(&OsStr) -> Option<&'b FolderListing>,
) -> HashSet<&'a OsStr> {
    let mut known = HashSet::new();
    for folder in update.keys() {
        let parent = folder.parent().unwrap_or(folder).as_os_str();
        let is_known = if let Some(listing) = listing_of(folder.as_os_str()) {
            listing.skip.is_none()
        } else if let Some(listing) = listing_of(parent) {
            let entry = folder.file_name().and_then(|name| listing.find(name));
            listing.skip.is_none() && entry.is_none_or(|entry| entry.state.skip().is_none())
        } else {
            // A parent without a listing came or went with the folder, so it is in `update` too, and sorts first.
            known.contains(parent)
        };
        if is_known {
            known.insert(folder.as_os_str());
        }
    }
    known
}
