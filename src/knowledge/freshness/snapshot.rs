//! The metadata of every path that the last scan looked at, so that "has anything changed?" costs one `stat` for each.
//!
//! A file that is added or removed changes the fingerprint of its folder, so no folder has to be listed. A row holds a
//! folder and some of its entries, each as the digest of its fingerprint, its name and a zero byte. A row without
//! entries is a path that the permission rules kept the scan out of.

use std::collections::{HashMap, HashSet};
use std::ffi::{CStr, OsStr};
use std::path::{Path, PathBuf};

use anyhow::Result;
use rusqlite::params;

use crate::knowledge::index::SearchIndex;
use crate::platform::{FileFingerprint, LookupError, OpenFolder, path_from_bytes};
use crate::policy::PermissionGate;
use crate::process::parallel_map;
use crate::session::now;

/// About as much as one thread checks at a time.
const ROW_BYTES: usize = 3500;
/// With fewer entries than fill this, starting a thread costs more than it saves.
const BYTES_PER_THREAD: usize = 8000;
/// The digest of a path that does not exist, or cannot be looked at.
const ABSENT: i64 = 0;

/// A snapshot that is being taken.
pub struct Snapshot {
    started_ms: i64,
    /// It is not if a path changed so lately that another change might leave its fingerprint as it is.
    is_reliable: bool,
    rows_by_folder: HashMap<PathBuf, Vec<Vec<u8>>>,
    watched_alone: HashSet<PathBuf>,
    denied: Vec<PathBuf>,
}

impl Snapshot {
    pub fn begin() -> Self {
        Self {
            started_ms: now(),
            is_reliable: true,
            rows_by_folder: HashMap::new(),
            watched_alone: HashSet::new(),
            denied: Vec::new(),
        }
    }

    /// Records a path in a folder that can be listed, and returns its fingerprint.
    pub fn watch(&mut self, path: &Path) -> Result<FileFingerprint, LookupError> {
        let fingerprint = FileFingerprint::of(path);
        self.record(path.parent().unwrap_or(path), path.file_name().unwrap_or_default(), fingerprint);
        fingerprint
    }

    /// As [`Self::watch`], for a path whose folder need not even exist.
    pub fn watch_alone(&mut self, path: &Path) -> Result<FileFingerprint, LookupError> {
        let fingerprint = FileFingerprint::of(path);
        if self.watched_alone.insert(path.to_owned()) {
            self.record(Path::new("/"), path.as_os_str(), fingerprint);
        }
        fingerprint
    }

    /// Another folder or another session may have other rules, and then has more to look at.
    pub fn add_denied(&mut self, path: PathBuf) {
        self.denied.push(path);
    }

    /// The next check has to scan again, whatever the fingerprints say.
    pub fn distrust(&mut self) {
        self.is_reliable = false;
    }

    /// The digest to store for a file, if any later change is certain to alter it.
    pub fn reliable_digest(&self, fingerprint: &FileFingerprint) -> Option<i64> {
        fingerprint.is_reliable(self.started_ms).then(|| fingerprint.digest())
    }

    fn record(&mut self, folder: &Path, name: &OsStr, fingerprint: Result<FileFingerprint, LookupError>) {
        if fingerprint.is_ok_and(|fingerprint| !fingerprint.is_reliable(self.started_ms)) {
            self.distrust();
        }
        let digest = fingerprint.map_or(ABSENT, |fingerprint| fingerprint.digest());
        let entry = [&digest.to_le_bytes()[..], name.as_encoded_bytes(), &[0]].concat();
        let rows = self.rows_by_folder.entry(folder.to_owned()).or_default();
        match rows.last_mut() {
            Some(row) if row.len() < ROW_BYTES => row.extend(entry),
            Some(_) | None => rows.push(entry),
        }
    }
}

impl SearchIndex {
    /// Whether nothing has changed since the index was last brought up to date.
    pub fn is_snapshot_current(&self, gate: &PermissionGate) -> Result<bool> {
        let mut query = self.database.prepare_cached("SELECT path, entries FROM snapshot")?;
        let rows = query.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let rows: Vec<(Vec<u8>, Option<Vec<u8>>)> = rows.collect::<Result<_, _>>()?;
        if rows.is_empty() {
            return Ok(self.roots()?.is_empty());
        }
        let bytes: usize = rows.iter().filter_map(|(_, entries)| entries.as_ref()).map(Vec::len).sum();
        let verdicts = parallel_map(&rows, bytes / BYTES_PER_THREAD, |(path, entries)| {
            let path = &*path_from_bytes(path);
            match entries {
                Some(entries) => are_unchanged(path, entries),
                None => gate.is_path_hidden(path),
            }
        });
        Ok(!verdicts.contains(&false))
    }

    pub fn clear_snapshot(&self) -> Result<()> {
        self.execute("DELETE FROM snapshot", [])
    }

    /// Call it only once the index holds all that the snapshot saw.
    pub fn store_snapshot(&self, snapshot: &Snapshot) -> Result<()> {
        self.clear_snapshot()?;
        if !snapshot.is_reliable {
            return Ok(());
        }
        for (folder, rows) in &snapshot.rows_by_folder {
            for entries in rows {
                self.execute(
                    "INSERT INTO snapshot VALUES (?, ?)",
                    params![folder.as_os_str().as_encoded_bytes(), entries],
                )?;
            }
        }
        for path in &snapshot.denied {
            self.execute("INSERT INTO snapshot VALUES (?, NULL)", [path.as_os_str().as_encoded_bytes()])?;
        }
        Ok(())
    }
}

fn are_unchanged(folder: &Path, mut entries: &[u8]) -> bool {
    let Ok(folder) = OpenFolder::open(folder) else { return false };
    while let Some((digest, rest)) = entries.split_first_chunk::<8>() {
        let Ok(name) = CStr::from_bytes_until_nul(rest) else { return false };
        let found = folder.fingerprint_of(&path_from_bytes(name.to_bytes()));
        if found.map_or(ABSENT, |found| found.digest()) != i64::from_le_bytes(*digest) {
            return false;
        }
        entries = &rest[name.count_bytes() + 1..];
    }
    true
}
