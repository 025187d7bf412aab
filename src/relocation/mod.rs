//! Makes what is stored for a folder follow it when it is renamed or moved.
//!
//! Stored data is found by the folder's path, and nothing is written into the folder. So each path has a record of the
//! folder that was there. Data moves by itself only to that very folder; in any doubt the user is told, and decides.

mod job_folders;
mod merge;
mod record;
mod stored_folders;
mod transfer;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

pub use self::job_folders::{register_job_folders, register_job_folders_once};
use self::record::{FolderIdentity, FolderRecord};
use self::stored_folders::{StoredFolder, has_history};
use crate::config::{Paths, trust};
use crate::i18n::{Message, msg};
use crate::platform::RealPath;
use crate::sorting::CompactSort;

const MAX_SUGGESTIONS: usize = 3;

/// Which vanished folders are suggested to a folder that has no sessions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Suggest {
    /// Those with its inode, its name or its parent.
    Likely,
    /// Any, since the user is looking for earlier work.
    Any,
}

/// Brings over what was stored under the folder's earlier path, and returns what the user has to be told.
///
/// A folder that has sessions and has not moved costs one small read.
pub fn follow_folder(paths: &Paths, suggest: Suggest) -> Vec<Message> {
    let Some(identity) = FolderIdentity::of(&paths.workspace) else { return Vec::new() };
    let recorded = FolderRecord::read(paths);
    let is_known = recorded.as_ref().is_some_and(|record| record.identity == identity && !record.is_move_pending);
    if is_known && paths.sessions_dir().is_dir() {
        return Vec::new();
    }

    let others = stored_folders::all_but(paths);
    let replaced = recorded.as_ref().map(|record| record.identity).filter(|earlier| !earlier.may_be(identity));
    // The data at this path is then another folder's, and a merge cannot be taken back.
    let may_merge = !is_known && (replaced.is_none() || !has_history(paths));
    let mut messages = Vec::new();
    let mut is_move_pending = false;
    match others.iter().find(|other| may_merge && other.has_moved(identity)) {
        Some(old) => is_move_pending = !follow_move(&old.paths, paths, &mut messages),
        None => messages = suggestions(&others, paths, identity, suggest),
    }
    if !is_known && (recorded.is_some() || is_move_pending || paths.project_data_dir().is_dir()) {
        let earlier = replaced.or(recorded.and_then(|record| record.earlier));
        FolderRecord { earlier, is_move_pending, ..FolderRecord::new(paths, identity) }.write(paths);
    }
    messages
}

/// Notes which folder is at this path, if that has not been done, so that it can be recognised elsewhere.
pub fn record_folder(paths: &Paths) {
    if !FolderRecord::exists(paths)
        && let Some(identity) = FolderIdentity::of(&paths.workspace)
    {
        FolderRecord::new(paths, identity).write(paths);
    }
}

/// Brings over what is stored for `old_folder`, on the user's word. Trust is not brought, and is asked for again.
pub fn adopt(paths: &Paths, old_folder: &Path, force: bool, warnings: &mut Vec<Message>) -> Result<PathBuf> {
    let old = stored_folders::find(paths, old_folder);
    let name = || old.workspace.display().to_string();
    ensure!(old.workspace != paths.workspace, msg!("session-adopt-same-folder"));
    ensure!(has_history(&old), msg!("session-adopt-nothing-stored", folder = name()));
    ensure!(force || stored_folders::is_gone(&old), msg!("session-adopt-still-exists", folder = name()));
    transfer::transfer(&old, paths, warnings)?;
    record_folder(paths);
    Ok(old.workspace)
}

/// The folders that have sessions or the like stored but no longer exist, the most recently used first.
pub fn vanished_folders(paths: &Paths) -> Vec<PathBuf> {
    let mut folders = stored_folders::all_but(paths);
    folders.retain(|folder| has_history(&folder.paths) && stored_folders::is_gone(&folder.paths));
    folders.compact_sort_by_key(|folder| std::cmp::Reverse(folder.last_used()));
    folders.into_iter().map(|folder| folder.paths.workspace).collect()
}

/// Returns whether the move is complete. If not, the next start tries again.
fn follow_move(old: &Paths, new: &Paths, messages: &mut Vec<Message>) -> bool {
    let folder = old.workspace.display().to_string();
    let had_history = has_history(old);
    if let Err(error) = transfer::transfer(old, new, messages) {
        messages.push(msg!("session-move-pending", folder = folder, error = error));
        return false;
    }
    trust::move_record(old, new);
    if had_history {
        messages.insert(0, msg!("session-moved", folder = folder));
    }
    true
}

fn suggestions(others: &[StoredFolder], paths: &Paths, identity: FolderIdentity, suggest: Suggest) -> Vec<Message> {
    let has_sessions = paths.sessions_dir().is_dir();
    let mut candidates = Vec::new();
    for other in others {
        let old_path = &other.paths.workspace;
        let has_inode = other.may_have_moved(identity);
        let has_name = old_path.file_name() == paths.workspace.file_name();
        let has_parent = old_path.parent() == paths.workspace.parent();
        let is_wanted = !has_sessions && (has_name || has_parent || suggest == Suggest::Any);
        // The old path is looked at last, because it may be on a drive that does not answer.
        if (has_inode || is_wanted) && has_history(&other.paths) && (has_inode || stored_folders::is_gone(&other.paths))
        {
            candidates.push(((has_inode, has_name, has_parent, other.last_used()), &other.paths));
        }
    }
    candidates.compact_sort_by_key(|(likeness, _)| std::cmp::Reverse(*likeness));
    candidates.into_iter().take(MAX_SUGGESTIONS).map(|(_, old)| suggestion(old)).collect()
}

fn suggestion(old: &Paths) -> Message {
    let folder = old.workspace.to_string_lossy();
    let mut words = vec![env!("CARGO_PKG_NAME"), "sessions", "adopt"];
    if !stored_folders::is_gone(old) {
        words.push("--force");
    }
    let command = format!("{} {}", words.join(" "), quote_for_shell(&folder));
    msg!("session-may-have-moved", folder = folder.into_owned(), command = command)
}

pub fn quote_for_shell(word: &str) -> String {
    if word.chars().all(|character| character.is_alphanumeric() || "/._-".contains(character)) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// The paths of the folder that the user means by `typed`, which need not exist any more.
pub fn find_folder(paths: &Paths, typed: &Path) -> Paths {
    let found = stored_folders::find(paths, typed);
    match typed.real_path() {
        Ok(real) if !has_history(&found) => paths.for_folder(&real),
        _ => found,
    }
}

/// The paths of every other folder that has data stored.
pub fn other_folders(paths: &Paths) -> Vec<Paths> {
    stored_folders::all_but(paths).into_iter().map(|folder| folder.paths).collect()
}
