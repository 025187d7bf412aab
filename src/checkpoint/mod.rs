//! Checkpoints: records what each tool call did to the workspace's files, so that a rewind can undo it.
//!
//! The session log says which files changed, and this module's own store keeps their contents. Only [`git`] looks into
//! a `.git`.

mod authors;
mod diffs;
mod disk;
pub mod git;
mod journal;
mod keep;
mod moves;
mod net_changes;
mod plan;
mod recovery;
mod restore;
mod revert;
pub mod review;
mod rewind;
mod scan;
mod snapshot;
mod step_revert;
mod store;
mod stored;
mod tool_call;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::Notify;

pub use authors::FolderAuthor;
pub use keep::{KeptFiles, states_after};
pub use revert::Revert;
pub use rewind::{RewindOptions, RewindOutcome, format_paths, recover_interrupted_rewinds};
pub use tool_call::{OpenCheckpoint, WriteScope};

use self::disk::{CheckedFolders, WorkspaceDisk};
use self::snapshot::WorkspaceSnapshot;
use self::store::{CheckpointStore, CompressedContent};
use crate::config::{CheckpointLimits, Paths};
use crate::i18n::{Context, Message, msg};
use crate::policy::added_folders_of;
use crate::protocol::{CallId, EntryBody, FileChange, FileChanges, FileState, SkipReason, StoredMessage};
use crate::session::{self, SessionLog, now};

/// A crash journal's file is named after its session, and its extension says what work it is about.
const CALL_JOURNAL_EXTENSION: &str = "call";
const COMPLETED_CALL_EXTENSION: &str = "changes";
const REWIND_JOURNAL_EXTENSION: &str = "rewind";

/// Makes and restores the checkpoints of one session. All sessions of a workspace share one store.
pub struct CheckpointManager {
    paths: Paths,
    disk: WorkspaceDisk,
    limits: CheckpointLimits,
    session_id: String,
    /// The store is opened on first use, so a session that changes nothing never pays for it.
    store: Option<CheckpointStore>,
    store_waits: Arc<Notify>,
    snapshot: Option<WorkspaceSnapshot>,
    /// Every warning so far. Those already reported stay here so that none is repeated.
    warnings: Vec<Message>,
    warnings_reported: usize,
}

impl CheckpointManager {
    pub fn new(paths: &Paths, limits: CheckpointLimits, session_id: &str) -> Self {
        Self {
            paths: paths.clone(),
            disk: WorkspaceDisk::new(paths, limits.max_file_bytes),
            limits,
            session_id: session_id.to_owned(),
            store: None,
            store_waits: Arc::default(),
            snapshot: None,
            warnings: Vec::new(),
            warnings_reported: 0,
        }
    }

    /// For a session that is not open. It covers the folders that the log has added.
    pub fn for_log(paths: &Paths, limits: CheckpointLimits, log: &SessionLog) -> Self {
        Self::new(&paths.with_added_folders(added_folders_of(paths, log)), limits, &log.id())
    }

    /// Is notified, again and again, while this manager waits for a store that someone else has locked.
    pub fn store_waits(&self) -> Arc<Notify> {
        self.store_waits.clone()
    }

    /// Queues a warning, unless the same one has been given before.
    pub fn warn(&mut self, warning: Message) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Returns the warnings that have not been reported yet.
    pub fn take_warnings(&mut self) -> Vec<Message> {
        let unreported = self.warnings[self.warnings_reported..].to_vec();
        self.warnings_reported = self.warnings.len();
        unreported
    }

    /// Makes a new session from the current branch of `source`. Its checkpoints survive the deletion of `source`.
    pub fn fork(paths: &Paths, limits: CheckpointLimits, source: &SessionLog) -> Result<SessionLog> {
        let mut of_source = Self::new(paths, limits, &source.id());
        of_source.await_unfinished_call(source)?;
        let mut log = session::fork(paths, source)?;
        if let Some(files) = of_source.unlogged_changes(source) {
            log.append(EntryBody::Files(files), now())?;
        }
        let mut changes = Vec::new();
        for entry in log.entries() {
            if let Some(files) = entry.as_file_changes() {
                changes.extend_from_slice(&files.changes);
            }
        }
        Self::new(paths, limits, &log.id()).retain(&changes)?;
        Ok(log)
    }

    /// Deletes a session, and the stored contents that only it needed.
    pub fn delete(paths: &Paths, limits: CheckpointLimits, session_id: &str) -> Result<()> {
        session::delete(paths, session_id)?;
        let mut checkpoints = Self::new(paths, limits, session_id);
        for extension in [CALL_JOURNAL_EXTENSION, COMPLETED_CALL_EXTENSION] {
            let _ = std::fs::remove_file(checkpoints.journal_path(extension));
        }
        if CheckpointStore::path(&paths.checkpoints_dir()).exists() {
            // The session is gone even if this fails, and the next garbage collection will try again.
            let _ = checkpoints.collect_garbage();
        }
        Ok(())
    }

    fn store(&mut self) -> Result<&mut CheckpointStore> {
        let store = match self.store.take() {
            Some(store) => store,
            None => {
                let mut store = CheckpointStore::open(&self.paths.checkpoints_dir(), self.limits.max_store_bytes)?;
                store.report_waits_to(self.store_waits.clone())?;
                store
            }
        };
        Ok(self.store.insert(store))
    }

    /// Lets go of a store that another instance has set aside. Returns whether it did.
    fn forget_replaced_store(&mut self) -> bool {
        let is_replaced = self.store.as_ref().is_some_and(CheckpointStore::is_replaced);
        if is_replaced {
            self.store = None;
            self.snapshot = None;
        }
        is_replaced
    }

    /// Starts a new store in the place of a damaged one, so that later steps are covered. Returns the warning.
    fn set_damaged_store_aside(&mut self) -> Result<Message> {
        let folder = self.paths.checkpoints_dir();
        let path = CheckpointStore::path(&folder);
        if self.forget_replaced_store() {
            return Ok(msg!("checkpoint-store-replaced", path = path.display()));
        }
        self.store = None;
        self.snapshot = None;
        let aside = CheckpointStore::set_aside(&folder, now())
            .with_context(|| msg!("checkpoint-store-damaged", path = path.display()))?;
        Ok(msg!("checkpoint-store-set-aside", path = path.display(), aside = aside.display()))
    }

    /// If the error is damage to the store, sets the store aside and returns an error that says so.
    fn handle_damage(&mut self, error: anyhow::Error) -> anyhow::Error {
        if !store::is_damage(&error) {
            return error;
        }
        self.set_damaged_store_aside().map_or_else(|error| error, anyhow::Error::new)
    }

    /// Returns the state of one path and stores its content, even if the path is ignored.
    fn capture(&mut self, path: &Path) -> Result<FileState> {
        self.capture_next(path, &mut CheckedFolders::default())
    }

    /// As [`Self::capture`], for one of many paths.
    fn capture_next(&mut self, path: &Path, checked: &mut CheckedFolders) -> Result<FileState> {
        if !self.disk.contains(path) {
            return Ok(FileState::Skipped(SkipReason::Outside));
        }
        let (state, bytes) = self.disk.read_next(path, checked);
        let Some((id, bytes)) = state.content().zip(bytes) else { return Ok(state) };
        let session_id = self.session_id.clone();
        let store = self.store()?;
        if !store.has(id)? {
            let refused = store.put([CompressedContent::new(id, &bytes)?])?;
            if !refused.is_empty() {
                return Ok(FileState::Skipped(SkipReason::StoreFull));
            }
        }
        store.retain(&session_id, [id])?;
        Ok(state)
    }

    /// Protects the contents that these changes refer to from garbage collection.
    fn retain(&mut self, changes: &[FileChange]) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let states = changes.iter().flat_map(|change| [&change.before, &change.after]);
        let session_id = self.session_id.clone();
        self.store()?.retain(&session_id, states.filter_map(FileState::content))
    }

    fn collect_garbage_if_due(&mut self) -> Result<()> {
        if self.store()?.is_gc_due(now())? && self.collect_garbage()? {
            self.warn(msg!("checkpoint-oldest-dropped"));
        }
        Ok(())
    }

    /// Returns whether old checkpoints had to be dropped to make room.
    fn collect_garbage(&mut self) -> Result<bool> {
        let paths = self.paths.clone();
        let snapshot_contents = |store: &CheckpointStore| Ok(WorkspaceSnapshot::load(store)?.content_ids());
        let session_exists = |id: &str| session::log_path(&paths, id).exists();
        self.store()?.collect_garbage(snapshot_contents, session_exists, now())
    }

    fn journal_path(&self, extension: &str) -> PathBuf {
        journals_dir(&self.paths).join(format!("{}.{extension}", self.session_id))
    }
}

/// For a folder that has moved: if both of its paths have a store, the new one takes in the old one.
pub fn merge_stores(old: &Paths, new: &Paths) -> Result<()> {
    let old_path = CheckpointStore::path(&old.checkpoints_dir());
    if !old_path.exists() || !CheckpointStore::path(&new.checkpoints_dir()).exists() {
        return Ok(());
    }
    // Opening it checks its version. The next garbage collection applies the limit on size.
    drop(CheckpointStore::open(&old.checkpoints_dir(), u64::MAX)?);
    let mut store = CheckpointStore::open(&new.checkpoints_dir(), u64::MAX)?;
    let copy = "INSERT OR IGNORE INTO contents SELECT * FROM old.contents;
        INSERT OR IGNORE INTO uses SELECT * FROM old.uses";
    session::database::absorb(&mut store.database, &old_path, copy)
}

/// Returns the log entry for a call whose changes are unknown. A failed checkpoint must never look like an empty one.
pub fn failed_checkpoint(call: &CallId, cause: &anyhow::Error) -> FileChanges {
    unknown_changes(call, msg!("checkpoint-failed", cause = cause))
}

/// Returns the log entry for a call whose changes will be logged later.
pub fn unfinished_checkpoint(call: &CallId) -> FileChanges {
    FileChanges { unfinished: true, ..unknown_changes(call, msg!("checkpoint-unfinished")) }
}

fn unknown_changes(call: &CallId, failure: Message) -> FileChanges {
    let stored_failure = Some(Box::new(StoredMessage(failure.clone())));
    FileChanges { call: Some(call.clone()), failure: Some(failure), stored_failure, ..Default::default() }
}

fn journals_dir(paths: &Paths) -> PathBuf {
    paths.checkpoints_dir().join("pending")
}
