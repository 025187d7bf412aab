//! Notes what each step of a running branch changes in its private copy.
//!
//! The contents go to the session's checkpoint store, so the branch keeps its files in the tree when the copy has gone.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::checkpoint::{CheckpointManager, WriteScope};
use crate::i18n::Context;
use crate::platform;
use crate::private_copy::{CopyChange, PathContent, PrivateCopy, is_plain_path};
use crate::protocol::{FileChange, FileState, RawPath};
use crate::session::now;
use crate::sorting::{CompactCollect, CompactSort};

const USUAL_FOLDER_MODE: u32 = 0o755;
/// A file's times come from a clock that lags behind ours by up to one tick.
const CLOCK_TICK_MS: i64 = 20;

pub struct BranchFiles {
    copy: PrivateCopy,
    checkpoints: CheckpointManager,
    /// When the copy was ready.
    ready_ms: i64,
    first_folders: HashSet<PathBuf>,
    /// The files that a file tool has written, which count even if the project ignores them.
    named_files: BTreeSet<PathBuf>,
    /// How the copy differs from its start, as far as that has been reported.
    reported: NetChanges,
}

type NetChanges = BTreeMap<RawPath, FileChange>;

impl BranchFiles {
    /// `first_states` are the paths at which the branch starts with something else than the folder has.
    pub fn new(
        copy: PrivateCopy,
        mut checkpoints: CheckpointManager,
        first_states: &BTreeMap<RawPath, FileState>,
    ) -> Result<Self> {
        // The reverse order empties a folder before the folder itself is removed.
        for path in first_states.keys().rev() {
            copy.clear(path)?;
        }
        for (path, state) in first_states {
            let content = match state {
                FileState::File { content, mode } => {
                    let bytes = checkpoints.read_stored(*content).with_context(|| path.display().to_string())?;
                    PathContent::File { bytes, mode: *mode }
                }
                FileState::Link(target) => PathContent::Symlink(target.to_path_buf()),
                FileState::Absent | FileState::Folder { .. } | FileState::Skipped(_) => PathContent::Absent,
            };
            copy.replay_change(path, &content, &content)?;
            if state.is_folder() {
                copy.create_folder(path)?;
            }
        }
        Ok(Self {
            first_folders: copy.folders().collect(),
            ready_ms: now() - CLOCK_TICK_MS,
            named_files: BTreeSet::new(),
            reported: NetChanges::new(),
            copy,
            checkpoints,
        })
    }

    pub fn copy(&self) -> &PrivateCopy {
        &self.copy
    }

    /// What a call with this scope has changed. It trusts the files' times, so it is quick in a large project.
    pub fn changes_of_call(&mut self, scope: &WriteScope) -> Result<Vec<FileChange>> {
        if let WriteScope::Files(written) = scope {
            let root = self.copy.folder().paths.workspace_on_disk();
            let inside = written.iter().filter_map(|path| path.strip_prefix(&root).ok());
            let of_project = inside.filter(|path| is_plain_path(path) && !path.starts_with(".git"));
            self.named_files.extend(of_project.map(Path::to_owned));
        }
        self.unreported_changes(self.ready_ms)
    }

    /// What no call accounts for, such as the work of a background job. It reads every file.
    pub fn remaining_changes(&mut self) -> Result<Vec<FileChange>> {
        self.unreported_changes(i64::MIN)
    }

    fn unreported_changes(&mut self, touched_since_ms: i64) -> Result<Vec<FileChange>> {
        let mut net = NetChanges::new();
        for change in self.copy.changes_since(self.named_files.iter().cloned().collect(), touched_since_ms)? {
            let CopyChange { path, before, after } = change?;
            let path = RawPath::new(path);
            let before = self.checkpoints.store_content(&before)?;
            let after = self.checkpoints.store_content(&after)?;
            net.insert(path.clone(), FileChange { path, before, after });
        }
        self.add_folders(&mut net);

        let mut changes = Vec::new();
        for (path, change) in &net {
            let before = self.reported.remove(path).map_or(change.before.clone(), |reported| reported.after);
            changes.push(FileChange { before, ..change.clone() });
        }
        // What is left has become again what it was at the start.
        for FileChange { path, before, after } in std::mem::replace(&mut self.reported, net).into_values() {
            changes.push(FileChange { path, before: after, after: before });
        }
        changes.retain(|change| change.before != change.after);
        changes.compact_sort_by(|a, b| a.path.cmp(&b.path));
        Ok(changes)
    }

    /// A rewind makes and removes only the folders that the log names.
    fn add_folders(&self, net: &mut NetChanges) {
        let paths = &self.copy.folder().paths;
        let above_changes = net.keys().flat_map(|path| path.ancestors()).filter(|path| is_plain_path(path));
        for path in above_changes.map(RawPath::new).compact_collect::<BTreeSet<_>>() {
            let now_there = folder_state(&paths.workspace_on_disk().join(&path));
            if now_there.is_some() == self.first_folders.contains(&*path) {
                continue;
            }
            let unchanged = FileChange { path: path.clone(), before: FileState::Absent, after: FileState::Absent };
            let original = paths.project_root().join(&path);
            let change = net.entry(path).or_insert(unchanged);
            match now_there {
                Some(folder) => change.after = folder,
                None => {
                    change.before = folder_state(&original).unwrap_or(FileState::Folder { mode: USUAL_FOLDER_MODE })
                }
            }
        }
    }
}

fn folder_state(path: &Path) -> Option<FileState> {
    let metadata = path.symlink_metadata().ok().filter(|metadata| metadata.is_dir())?;
    Some(FileState::Folder { mode: platform::mode_of(&metadata) })
}
