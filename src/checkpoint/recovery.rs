//! Completes the checkpoint of a call that was not logged in time: the program died, the user stopped waiting for the
//! scan, or the store could not be written.
//!
//! Whoever works in the folder next works out what the call changed, because their own scan replaces the snapshot that
//! the call began with. Only a session's writer may add to its log, so the result waits in a file until then.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::Path;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::disk::CheckedFolders;
use super::journal::CrashJournal;
use super::snapshot::WorkspaceSnapshot;
use super::tool_call::{FileBaseline, OpenCheckpoint, PreCallState};
use super::{
    CALL_JOURNAL_EXTENSION, COMPLETED_CALL_EXTENSION, CheckpointManager, failed_checkpoint, journals_dir, store,
};
use crate::config::files::{self, TEMP_FILE_PREFIX};
use crate::i18n::msg;
use crate::platform::file_lock;
use crate::protocol::{EntryBody, EntryId, EntryKind, FileChange, FileChanges, FileState};
use crate::session::{self, SessionLog, now};

const FORMAT_VERSION: u32 = 1;
/// A running call sends a heartbeat each second, so it ended within this long of the last one.
const HEARTBEAT_SLACK_MS: i64 = 2000;

/// What a call changed, while that waits to be logged.
#[derive(Serialize, Deserialize)]
struct CompletedCall {
    version: u32,
    /// The last entry of the log before the call.
    last_entry: EntryId,
    files: FileChanges,
}

impl CheckpointManager {
    pub fn has_unfinished_call(&self) -> bool {
        [CALL_JOURNAL_EXTENSION, COMPLETED_CALL_EXTENSION].iter().any(|extension| self.journal_path(extension).exists())
    }

    /// Logs what this session's unfinished call changed, if it has one.
    pub fn recover(&mut self, log: &mut SessionLog) -> Result<()> {
        self.complete_abandoned_call()?;
        self.log_completed_call(log)
    }

    /// Keeps the changes that [`Self::finish`] found after its caller had stopped waiting for them.
    pub fn keep_for_later(&self, checkpoint: OpenCheckpoint, files: FileChanges) -> Result<()> {
        self.save_completed_call(&checkpoint.journal, &checkpoint.before, files)?;
        checkpoint.close();
        Ok(())
    }

    /// Works out what this session's unfinished call changed, unless it is still running.
    /// After an error this can be tried again.
    pub fn complete_abandoned_call(&mut self) -> Result<()> {
        let journal_path = self.journal_path(CALL_JOURNAL_EXTENSION);
        let Some((journal, before)) = CrashJournal::open_abandoned::<PreCallState>(&journal_path) else {
            return Ok(());
        };
        // The call's own added folders count, whichever session completes it.
        let added_folders = before.added_folders.iter().map(|folder| folder.to_path_buf()).collect();
        let mut of_call = Self::new(&self.paths.with_added_folders(added_folders), self.limits, &self.session_id);
        of_call.store_waits = self.store_waits.clone();
        let files = match of_call.recover_changes(&before) {
            Ok(files) => files,
            Err(error) if store::is_temporary(&error) => return Err(error),
            Err(error) => failed_checkpoint(&before.call, &error),
        };
        // This makes the next scan a full one, as the first scan of every run is.
        self.snapshot = None;
        self.save_completed_call(&journal, &before, files)?;
        journal.remove();
        Ok(())
    }

    /// As [`Self::complete_abandoned_call`], but first waits for a scan that goes on in the background.
    pub fn await_unfinished_call(&mut self, log: &SessionLog) -> Result<()> {
        if latest_changes(log).is_some_and(|(_, files)| files.unfinished)
            && let Ok(journal) = File::open(self.journal_path(CALL_JOURNAL_EXTENSION))
        {
            // The scan keeps the journal locked. A file system without locks leaves nothing to wait on.
            let _ = file_lock::shared(&journal);
        }
        self.complete_abandoned_call()
    }

    pub fn log_completed_call(&self, log: &mut SessionLog) -> Result<()> {
        let path = self.journal_path(COMPLETED_CALL_EXTENSION);
        if !path.exists() {
            return Ok(());
        }
        if let Some(files) = self.unlogged_changes(log) {
            log.append(EntryBody::Files(files), now())?;
        }
        let _ = fs::remove_file(path);
        Ok(())
    }

    /// Completes the unfinished calls of all sessions in this folder.
    pub(super) fn complete_abandoned_calls(&self) {
        let Ok(entries) = fs::read_dir(journals_dir(&self.paths)) else { return };
        for path in entries.filter_map(Result::ok).map(|entry| entry.path()) {
            if path.extension().is_some_and(|extension| extension == CALL_JOURNAL_EXTENSION) {
                // Another session's trouble is no reason to stop this one. That session reports it when it is opened.
                let _ = Self::new(&self.paths, self.limits, &session::id_from_path(&path)).complete_abandoned_call();
            }
        }
    }

    /// Returns the changes that wait to be logged, unless `log` shows that the call was logged after all.
    pub(super) fn unlogged_changes(&self, log: &SessionLog) -> Option<FileChanges> {
        let CompletedCall { last_entry, mut files, .. } = self.read_completed_call()?;
        match latest_changes(log).filter(|(id, _)| *id > last_entry) {
            Some((_, placeholder)) if placeholder.unfinished => files.agent = placeholder.agent,
            Some(_) => return None,
            None => {}
        }
        (!log.entries().is_empty()).then_some(files)
    }

    /// Returns the changes that wait to be logged.
    pub(super) fn waiting_changes(&self) -> Option<FileChanges> {
        self.read_completed_call().map(|completed| completed.files)
    }

    fn read_completed_call(&self) -> Option<CompletedCall> {
        let bytes = fs::read(self.journal_path(COMPLETED_CALL_EXTENSION)).ok()?;
        serde_json::from_slice(&bytes).ok().filter(|completed: &CompletedCall| completed.version == FORMAT_VERSION)
    }

    fn save_completed_call(&self, journal: &CrashJournal, before: &PreCallState, mut files: FileChanges) -> Result<()> {
        self.drop_changes_after(journal.last_heartbeat_ms().saturating_add(HEARTBEAT_SLACK_MS), &mut files.changes);
        let completed = CompletedCall { version: FORMAT_VERSION, last_entry: before.last_entry, files };
        files::write_private_atomically(&self.journal_path(COMPLETED_CALL_EXTENSION), &serde_json::to_vec(&completed)?)
    }

    /// Leaves out whatever was written after the call ended, since the user did that and not the call.
    fn drop_changes_after(&self, end_ms: i64, changes: &mut Vec<FileChange>) {
        // The files in a folder that was moved in keep their old times, so they go by the folder's time.
        let mut created_later = HashSet::new();
        changes.retain(|change| {
            let is_later = change.path.parent().is_some_and(|parent| created_later.contains(parent))
                || self.disk.fingerprint(&change.path).is_ok_and(|fingerprint| fingerprint.changed_ms() > end_ms);
            if is_later && change.before == FileState::Absent {
                created_later.insert(change.path.to_path_buf());
            }
            !is_later
        });
    }

    fn recover_changes(&mut self, before: &PreCallState) -> Result<FileChanges> {
        let _gc_lock = self.store()?.lock_against_gc()?;
        match &before.baseline {
            FileBaseline::Snapshot { generation } => {
                let snapshot = WorkspaceSnapshot::load(self.store()?)?;
                ensure!(snapshot.generation == *generation, msg!("checkpoint-used-since-crash"));
                self.snapshot = Some(snapshot);
            }
            FileBaseline::Paths(paths) => {
                if let Some((file, _)) = paths.last() {
                    self.remove_temp_files_near(file);
                }
            }
        }
        self.changes_since(before)
    }

    /// A file tool that was killed may have left behind the temporary file that it was about to rename.
    fn remove_temp_files_near(&self, path: &Path) {
        if !self.disk.contains(path) {
            return;
        }
        let Some(absolute) = self.disk.resolve_without_links(path, &mut CheckedFolders::default()) else { return };
        let Some(Ok(entries)) = absolute.parent().map(fs::read_dir) else { return };
        for entry in entries.filter_map(Result::ok) {
            if entry.file_name().to_string_lossy().starts_with(TEMP_FILE_PREFIX) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}

/// Returns the entry about the folder's files that was logged last, on whatever branch.
fn latest_changes(log: &SessionLog) -> Option<(EntryId, &FileChanges)> {
    let in_the_folder = session::entries_outside_branches(log.entries());
    let latest = in_the_folder.filter(|entry| entry.kind() == EntryKind::Files).last()?;
    Some((latest.id, latest.as_file_changes()?))
}
