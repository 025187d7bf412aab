//! Finds out whose writes overlapped with a command: another instance's calls and rewinds, or the user's own `!`.
//!
//! A scan sees what changed, but not who changed it, and nobody may be kept waiting for another's command. So everyone
//! who is writing in the folder keeps a locked file beside the store. A newcomer adds a note about itself to their
//! files, and their notes to its own. All of this is best effort, because a failure here must not stop a command.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::diffs::has_change_inside;
use super::{CALL_JOURNAL_EXTENSION, CheckpointManager, journals_dir};
use crate::config::{Paths, files};
use crate::platform::{self, file_lock};
use crate::protocol::{FileChange, FileState, RawPath};
use crate::session::now;

/// A file has this extension until it is locked, so that nobody takes it for a dead author's.
const UNLOCKED_EXTENSION: &str = "new";

/// One line of an author's file. The first is about its owner, and a later one with the same `id` replaces an earlier.
#[derive(Serialize, Deserialize)]
struct WriteNote {
    id: u64,
    started_ms: i64,
    /// The paths that the author writes. `None` means that it may be any.
    paths: Option<Vec<RawPath>>,
}

/// Someone who is writing in the folder. Dropping it leaves its file for the completion of an unfinished call.
pub struct FolderAuthor {
    path: PathBuf,
    id: u64,
    started_ms: i64,
    _lock: Option<File>,
}

impl FolderAuthor {
    /// Announces writes that have no checkpoint around them. `None` means that they may go to any path.
    pub fn begin(paths: &Paths, written: Option<Vec<RawPath>>) -> Self {
        Self::announce(paths, &format!("{:016x}", fastrand::u64(..)), written)
    }

    /// A session makes one call at a time, so its id names the file.
    pub(super) fn of_call(paths: &Paths, session_id: &str, written: Option<Vec<RawPath>>) -> Self {
        Self::announce(paths, session_id, written)
    }

    /// Tells the others that these changes are all that this author can have made.
    pub(super) fn narrow_to(&self, changes: &[FileChange]) {
        let paths = changes.iter().map(|change| change.path.clone()).collect();
        let line = line_of(&WriteNote { id: self.id, started_ms: self.started_ms, paths: Some(paths) });
        for path in author_files(self.path.parent().unwrap_or(&self.path)) {
            append(&path, &line);
        }
    }

    pub fn end(self) {
        let _ = fs::remove_file(&self.path);
    }

    fn announce(paths: &Paths, name: &str, written: Option<Vec<RawPath>>) -> Self {
        let folder = authors_dir(paths);
        let path = folder.join(name);
        let note = WriteNote { id: fastrand::u64(..), started_ms: now(), paths: written };
        let line = line_of(&note);
        // Each author shows itself before it looks, so of two that start together at least one sees the other.
        let lock = create_locked(&path, &line).ok();
        for other in author_files(&folder).into_iter().filter(|other| *other != path) {
            let journal_name = other.with_extension(CALL_JOURNAL_EXTENSION);
            if is_locked(&other) {
                append(&other, &line);
                if let Some(owner) = read_notes(&other).owner {
                    append(&path, &line_of(&owner));
                }
            } else if journals_dir(paths).join(journal_name.file_name().unwrap_or_default()).exists() {
                // Its call has yet to be completed, and must not be blamed for what is written until then.
                append(&other, &line);
            } else {
                let _ = fs::remove_file(other);
            }
        }
        Self { path, id: note.id, started_ms: note.started_ms, _lock: lock }
    }
}

impl CheckpointManager {
    /// Returns the paths among this session's latest changes that another author may have written.
    /// `changes` must be sorted by path.
    pub(super) fn contested_paths(&self, changes: &[FileChange]) -> Vec<RawPath> {
        let others = read_notes(&authors_dir(&self.paths).join(&self.session_id)).others;
        let named: HashSet<_> = others.iter().filter_map(|note| note.paths.as_ref()).flatten().collect();
        let unknown_since = others.iter().filter(|note| note.paths.is_none()).map(|note| note.started_ms).min();
        let mut created_since = HashSet::new();
        let mut contested = Vec::new();
        for change in changes {
            // The files in a folder that was moved in keep their old times, so they go by the folder's time.
            let is_recent = change.path.parent().is_some_and(|parent| created_since.contains(parent))
                || unknown_since.is_some_and(|since_ms| self.may_have_changed_since(&change.path, since_ms));
            if is_recent && change.before == FileState::Absent {
                created_since.insert(&*change.path);
            }
            let is_shown = !(change.is_of_a_folder() && has_change_inside(changes, &change.path));
            if (is_recent || named.contains(&change.path)) && is_shown {
                contested.push(change.path.clone());
            }
        }
        contested
    }

    /// A deleted path goes by the nearest folder that is left above it.
    fn may_have_changed_since(&self, path: &Path, since_ms: i64) -> bool {
        let nearest = path.ancestors().find_map(|path| self.disk.fingerprint(path).ok());
        nearest.is_none_or(|fingerprint| !fingerprint.is_reliable(since_ms))
    }
}

/// The latest note of each author in one file.
struct AuthorNotes {
    owner: Option<WriteNote>,
    others: Vec<WriteNote>,
}

fn read_notes(path: &Path) -> AuthorNotes {
    let text = fs::read_to_string(path).unwrap_or_default();
    let mut owner_id = None;
    let mut by_id = HashMap::new();
    for note in text.lines().filter_map(|line| serde_json::from_str::<WriteNote>(line).ok()) {
        owner_id.get_or_insert(note.id);
        by_id.insert(note.id, note);
    }
    AuthorNotes { owner: owner_id.and_then(|id| by_id.remove(&id)), others: by_id.into_values().collect() }
}

fn authors_dir(paths: &Paths) -> PathBuf {
    paths.checkpoints_dir().join("authors")
}

fn author_files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().filter_map(Result::ok).map(|entry| entry.path());
    paths.filter(|path| path.extension().is_none_or(|extension| extension != UNLOCKED_EXTENSION)).collect()
}

fn create_locked(path: &Path, first_line: &[u8]) -> std::io::Result<File> {
    let unlocked_path = path.with_extension(UNLOCKED_EXTENSION);
    let mut file = files::open_private(&unlocked_path)?;
    let _ = file_lock::try_exclusive(&file);
    platform::truncate(&file, 0)?;
    file.write_all(first_line)?;
    fs::rename(unlocked_path, path)?;
    Ok(file)
}

fn is_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file_lock::try_shared(&file), Err(TryLockError::WouldBlock)))
}

fn line_of(note: &WriteNote) -> Vec<u8> {
    let mut line = serde_json::to_vec(note).unwrap_or_default();
    line.push(b'\n');
    line
}

/// An author that has ended meanwhile does not get its file back.
fn append(path: &Path, line: &[u8]) {
    if let Ok(mut file) = OpenOptions::new().append(true).open(path) {
        let _ = file.write_all(line);
    }
}
