//! Moves all that is stored for one path to another, which may have data of its own.
//!
//! Each step can be repeated, so a transfer that was cut off is finished by the next.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::path::Path;

use anyhow::{Result, ensure};

use super::merge;
use super::record::{self, FolderRecord};
use crate::config::{Paths, files};
use crate::i18n::{Context, Message, msg};
use crate::platform::{file_lock, symlink};
use crate::schedule::ScheduledJobStore;
use crate::session::SessionIndex;
use crate::{checkpoint, knowledge, policy};

/// A running instance holds a lock on a file in one of these.
const LOCKED_FOLDERS: [&str; 3] = ["sessions", "drafts-1", "running"];

pub fn transfer(old: &Paths, new: &Paths, warnings: &mut Vec<Message>) -> Result<()> {
    let lock_path = record::records_dir(new).join("lock");
    let _lock = files::lock(&lock_path).with_context(|| msg!("config-cannot-write", path = lock_path.display()))?;
    let old_dir = old.project_data_dir();
    if old_dir.is_dir() {
        for paths in [old, new] {
            ensure!(!is_in_use(paths), msg!("session-folder-in-use", folder = paths.workspace.display()));
        }
        let output_folders = session_output_folders(old);
        SessionIndex::delete(old);
        merge_stores(old, new, warnings);
        merge::move_into(&old_dir, &new.project_data_dir())
            .with_context(|| msg!("config-cannot-write", path = new.project_data_dir().display()))?;
        link_outputs(old, new, &output_folders);
    }
    FolderRecord::remove(old);
    Ok(())
}

fn is_in_use(paths: &Paths) -> bool {
    let is_locked = |path: &Path| {
        path.is_file()
            && File::open(path)
                .is_ok_and(|file| matches!(file_lock::try_exclusive(&file), Err(TryLockError::WouldBlock)))
    };
    let folders = LOCKED_FOLDERS.iter().filter_map(|name| fs::read_dir(paths.project_data_dir().join(name)).ok());
    folders.flatten().flatten().any(|entry| is_locked(&entry.path()))
}

/// Deals with the files that cannot simply be moved. One that is damaged is still moved afterwards, as it is.
fn merge_stores(old: &Paths, new: &Paths, warnings: &mut Vec<Message>) {
    let outcomes = [
        checkpoint::merge_stores(old, new),
        ScheduledJobStore::merge(old, new),
        knowledge::prepare_index_for_move(old, new, warnings),
        policy::move_saved_rules(old, new),
    ];
    for error in outcomes.into_iter().filter_map(Result::err) {
        warnings.push(msg!("session-move-not-merged", folder = new.project_data_dir().display(), error = error));
    }
}

fn session_output_folders(paths: &Paths) -> Vec<OsString> {
    let entries = fs::read_dir(paths.tool_outputs_dir()).into_iter().flatten().flatten();
    // An editor's pasted images are shared by all sessions, so a new project at the old path will want that name.
    entries.map(|entry| entry.file_name()).filter(|name| name != "pasted").collect()
}

/// Logs name images and saved outputs by their full paths, and are never rewritten. Links keep those paths working.
fn link_outputs(old: &Paths, new: &Paths, names: &[OsString]) {
    let old_outputs = old.tool_outputs_dir();
    let new_outputs = new.tool_outputs_dir();
    let Ok(relative) = new_outputs.strip_prefix(&new.data_home) else { return };
    for name in names {
        // Without its link a session still opens, and the model is told which file is missing.
        let _ = files::create_private_folder(&old_outputs)
            .and_then(|()| symlink(Path::new("../../..").join(relative).join(name), old_outputs.join(name)));
    }
}
