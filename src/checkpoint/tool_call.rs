//! The checkpoint around one tool call: it looks at the files before and after the call, and reports what changed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::authors::FolderAuthor;
use super::disk::{CheckedFolders, parent_folders};
use super::journal::CrashJournal;
use super::scan::WorkspaceScanner;
use super::snapshot::{SnapshotUpdate, WorkspaceSnapshot};
use super::{CALL_JOURNAL_EXTENSION, CheckpointManager, failed_checkpoint, moves, store};
use crate::config::ignore_rules::IgnoreRules;
use crate::i18n::{Message, msg};
use crate::platform::FileDetails;
use crate::protocol::{CallId, EntryId, FileChange, FileChanges, FileState, RawPath, SkipReason};
use crate::sorting::CompactSort;

const MAX_UNTRACKED_FOLDERS: usize = 40;
const MIN_FOLDERS_TO_GROUP: usize = 4;

/// A scan polls this, and ends early once it returns true.
pub type ShouldStop<'a> = &'a (dyn Fn() -> bool + Sync);

/// What a tool call is able to change.
pub enum WriteScope {
    Files(Vec<PathBuf>),
    Workspace,
}

impl WriteScope {
    /// A file with several hard links changes under its other names too, so its scope is the whole workspace.
    pub fn for_files<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Self {
        let paths: Vec<_> = paths.into_iter().map(Path::to_owned).collect();
        let has_other_names = paths.iter().any(|path| FileDetails::at(path).is_ok_and(|file| file.link_count > 1));
        if has_other_names { Self::Workspace } else { Self::Files(paths) }
    }
}

/// The content of a call's crash journal. It is enough to finish the checkpoint, even in another process.
#[derive(Serialize, Deserialize)]
pub(super) struct PreCallState {
    pub call: CallId,
    /// The last entry of the log before the call.
    pub last_entry: EntryId,
    #[serde(rename = "seen")]
    pub baseline: FileBaseline,
    /// The session's added folders, which whoever finishes the checkpoint has to look into.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub added_folders: Vec<RawPath>,
}

/// The state of the files before a call.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum FileBaseline {
    /// The folders that the call may have to create, and the files that it writes.
    Paths(Vec<(RawPath, FileState)>),
    /// The stored snapshot of the whole workspace.
    #[serde(rename = "survey")]
    Snapshot { generation: i64 },
}

/// The checkpoint of a tool call that has begun, and whose changes are not in the log yet.
pub struct OpenCheckpoint {
    /// The repositories below the workspace that the call can change.
    pub nested_repositories: Vec<RawPath>,
    pub(super) before: PreCallState,
    pub(super) journal: CrashJournal,
    author: FolderAuthor,
    _gc_lock: File,
}

impl OpenCheckpoint {
    /// Call this each second while the tool runs.
    pub fn heartbeat(&self) {
        self.journal.heartbeat();
    }

    /// Call this once the changes are in the log.
    pub fn close(self) {
        self.author.end();
        self.journal.remove();
    }
}

impl CheckpointManager {
    /// Captures the files that a call may change. Returns `None` when checkpoints are turned off.
    pub fn begin(
        &mut self,
        call: &CallId,
        scope: &WriteScope,
        last_entry: EntryId,
        should_stop: ShouldStop,
    ) -> Result<Option<OpenCheckpoint>> {
        if !self.limits.enabled {
            return Ok(None);
        }
        self.forget_replaced_store();
        match self.open_checkpoint(call, scope, last_entry, should_stop) {
            Err(error) if store::is_damage(&error) => {
                let warning = self.set_damaged_store_aside()?;
                self.warn(warning);
                self.open_checkpoint(call, scope, last_entry, should_stop).map(Some)
            }
            outcome => outcome.map(Some),
        }
    }

    /// Returns what the call changed. An error is a passing one, and a dropped checkpoint is completed later.
    pub fn finish(&mut self, checkpoint: &OpenCheckpoint) -> Result<FileChanges> {
        checkpoint.heartbeat();
        match self.changes_since(&checkpoint.before) {
            Ok(files) => {
                checkpoint.author.narrow_to(&files.changes);
                Ok(files)
            }
            Err(error) if store::is_temporary(&error) => Err(error),
            Err(error) => {
                let error = self.handle_damage(error);
                self.warn(msg!("agent-checkpoint-failed", cause = &error));
                Ok(failed_checkpoint(&checkpoint.before.call, &error))
            }
        }
    }

    fn open_checkpoint(
        &mut self,
        call: &CallId,
        scope: &WriteScope,
        last_entry: EntryId,
        should_stop: ShouldStop,
    ) -> Result<OpenCheckpoint> {
        self.complete_abandoned_calls();
        self.collect_garbage_if_due()?;
        let gc_lock = self.store()?.lock_against_gc()?;
        let (author, baseline) = match scope {
            WriteScope::Workspace => {
                // What another author writes during the scan may be missed by it, so the overlap begins here.
                let author = FolderAuthor::of_call(&self.paths, &self.session_id, None);
                (author, FileBaseline::Snapshot { generation: self.refresh_snapshot(should_stop)? })
            }
            WriteScope::Files(absolute) => {
                let states = self.capture_with_missing_folders(absolute)?;
                let written = states.iter().map(|(path, _)| path.clone()).collect();
                (FolderAuthor::of_call(&self.paths, &self.session_id, Some(written)), FileBaseline::Paths(states))
            }
        };
        let added_folders = self.disk.added_folders.list().into_iter().map(RawPath::new).collect();
        let before = PreCallState { call: call.clone(), last_entry, baseline, added_folders };
        let journal = CrashJournal::begin(self.journal_path(CALL_JOURNAL_EXTENSION), &before)?;
        let nested_repositories = match (scope, &self.snapshot) {
            (WriteScope::Workspace, Some(snapshot)) => snapshot.nested_repositories(),
            (WriteScope::Workspace, None) | (WriteScope::Files(_), _) => Vec::new(),
        };
        Ok(OpenCheckpoint { nested_repositories, before, journal, author, _gc_lock: gc_lock })
    }

    /// Captures the files, and each folder above them that writing them would create.
    fn capture_with_missing_folders(&mut self, absolute: &[PathBuf]) -> Result<Vec<(RawPath, FileState)>> {
        let is_missing = |folder: &&Path| !self.disk.root.join(folder).exists() && self.disk.contains(folder);
        let mut paths = BTreeSet::new();
        for file in absolute.iter().map(|path| self.disk.relative_path(path)) {
            paths.extend(parent_folders(&file).filter(is_missing).map(RawPath::new));
            paths.insert(file);
        }
        let mut states = Vec::new();
        for path in paths {
            let state = self.capture(&path)?;
            states.push((path, state));
        }
        Ok(states)
    }

    pub(super) fn changes_since(&mut self, before: &PreCallState) -> Result<FileChanges> {
        let files = match &before.baseline {
            FileBaseline::Paths(paths) => self.changes_to_paths(paths)?,
            FileBaseline::Snapshot { .. } => self.changes_to_workspace()?,
        };
        Ok(FileChanges { call: Some(before.call.clone()), ..files })
    }

    fn changes_to_paths(&mut self, paths: &[(RawPath, FileState)]) -> Result<FileChanges> {
        let mut changes = Vec::new();
        for (path, before) in paths {
            let after = self.capture(path)?;
            // A file that cannot be captured may have changed although its state looks the same.
            if after != *before || after.skip().is_some() {
                changes.push(FileChange { path: path.clone(), before: before.clone(), after });
            }
        }
        Ok(FileChanges { changes, by_file_tool: true, ..Default::default() })
    }

    fn changes_to_workspace(&mut self) -> Result<FileChanges> {
        let mut files = FileChanges::default();
        let mut snapshot = self.snapshot.take().unwrap_or_default();
        let update = self.scan(&snapshot, false, &|| false)?;
        let mut untracked = snapshot.untracked_folders();
        if !update.is_empty() {
            files.changes = self.changes_in_update(&snapshot, &update)?;
            files.moved = snapshot.detect_renames(&update, &files.changes);
            files.carried = moves::find_carried(&self.disk, &snapshot, &files);
            files.contested = self.contested_paths(&files.changes);
            snapshot.apply(update);
            untracked.append(&mut snapshot.untracked_folders());
        }
        files.unwatched = group_common_names(untracked);
        files.more_unwatched = files.unwatched.len().saturating_sub(MAX_UNTRACKED_FOLDERS);
        files.unwatched.truncate(MAX_UNTRACKED_FOLDERS);
        self.snapshot = Some(snapshot);
        self.retain(&files.changes)?;
        Ok(files)
    }

    /// Returns the changes that `update` shows, and those to captured files that it no longer watches.
    /// A command may change a file and then have it ignored, or push its folder past the limit.
    fn changes_in_update(&mut self, snapshot: &WorkspaceSnapshot, update: &SnapshotUpdate) -> Result<Vec<FileChange>> {
        let mut changes = snapshot.changes(update);
        let mut checked = CheckedFolders::default();
        for change in &mut changes {
            if change.before.content().is_some() && change.after.skip() == Some(SkipReason::Ignored) {
                change.after = self.capture_next(&change.path, &mut checked)?;
            }
        }
        for (path, entry) in snapshot.entries_lost_in(update) {
            let may_differ = match self.disk.fingerprint(&path) {
                Ok(fingerprint) => !(entry.is_reliable && entry.fingerprint.matches(&fingerprint)),
                Err(error) => error.leads_nowhere(),
            };
            if may_differ {
                let after = self.capture_next(&path, &mut checked)?;
                changes.push(FileChange { path, before: entry.state.clone(), after });
            }
        }
        changes.retain(|change| change.before != change.after || change.after.skip().is_some());
        changes.compact_sort_by(|a, b| a.path.cmp(&b.path));
        Ok(changes)
    }

    /// Takes in whatever has changed since the last call, so that it is not blamed on the next one.
    /// Returns the generation of the saved snapshot.
    fn refresh_snapshot(&mut self, should_stop: ShouldStop) -> Result<i64> {
        let stored_generation = WorkspaceSnapshot::stored_generation(self.store()?)?;
        let top_folders = self.disk.top_folders();
        let cached = self.snapshot.take().filter(|snapshot| {
            let lists_every_top_folder = top_folders.iter().all(|folder| snapshot.listings.contains_key(folder));
            snapshot.generation == stored_generation && lists_every_top_folder
        });
        let full_rescan = cached.is_none();
        let mut snapshot = match cached {
            Some(snapshot) => snapshot,
            None => WorkspaceSnapshot::load(self.store()?)?,
        };
        if full_rescan {
            snapshot.forget_folders_outside(&self.disk.added_folders);
        }
        let update = self.scan(&snapshot, full_rescan, should_stop)?;
        snapshot.apply(update);
        snapshot.save(self.store()?)?;
        if full_rescan {
            self.warn_of_gaps(&snapshot);
        }
        let generation = snapshot.generation;
        self.snapshot = Some(snapshot);
        Ok(generation)
    }

    fn warn_of_gaps(&mut self, snapshot: &WorkspaceSnapshot) {
        if let Some(warning) = limits_warning(snapshot) {
            self.warn(warning);
        }
        if IgnoreRules::of_project(&self.disk.root).ignores_everything_in(&self.disk.root) {
            self.warn(msg!("checkpoint-everything-ignored"));
        }
    }

    fn scan(
        &mut self,
        snapshot: &WorkspaceSnapshot,
        full_rescan: bool,
        should_stop: ShouldStop,
    ) -> Result<SnapshotUpdate> {
        let disk = self.disk.clone();
        let max_files = self.limits.max_files;
        WorkspaceScanner { disk: &disk, snapshot, max_files, full_rescan, should_stop }.run(self.store()?)
    }
}

/// Says how many files and folders the limits in the settings, or a lack of access, have left out of the snapshot.
fn limits_warning(snapshot: &WorkspaceSnapshot) -> Option<Message> {
    let mut left_out = Vec::new();
    for limit in [SkipReason::TooMany, SkipReason::StoreFull, SkipReason::TooLarge, SkipReason::Unreadable] {
        let files = snapshot.entries().filter(|entry| entry.state.skip() == Some(limit)).count();
        if files > 0 {
            let what = msg!("common-files", count = files);
            left_out.push(msg!("checkpoint-left-out", what = what, reason = limit.label()));
        }
        let folders = snapshot.listings.values().filter(|listing| listing.skip == Some(limit)).count();
        if folders > 0 {
            let what = msg!("common-folders", count = folders);
            left_out.push(msg!("checkpoint-left-out", what = what, reason = limit.label()));
        }
    }
    if left_out.is_empty() {
        return None;
    }
    Some(msg!("checkpoint-partial-coverage", list = Message::list(left_out)))
}

/// Replaces many folders of the same name by one `**/name`, so that dozens of `node_modules` folders do not crowd out
/// the one folder that matters.
fn group_common_names(untracked: BTreeSet<(SkipReason, RawPath)>) -> Vec<(RawPath, SkipReason)> {
    let mut by_name: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (skip, path) in untracked {
        let name = RawPath::new(path.file_name().unwrap_or_default());
        by_name.entry((skip, name)).or_default().push(path);
    }
    let mut grouped = Vec::new();
    for ((skip, name), paths) in by_name {
        if paths.len() < MIN_FOLDERS_TO_GROUP {
            grouped.extend(paths.into_iter().map(|path| (path, skip)));
        } else {
            grouped.push((RawPath::new(Path::new("**").join(name)), skip));
        }
    }
    grouped
}
