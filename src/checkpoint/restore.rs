//! Writes saved file states to the disk. Each file is replaced by one rename, and nothing is written through a link.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::disk::{CheckedFolders, WorkspaceDisk, is_cache_folder, is_real_folder};
use super::store::CheckpointStore;
use crate::i18n::{Context, Message, msg};
use crate::platform::{self, set_mode};
use crate::protocol::{FileChange, FileState, RawPath};

const TEMP_FILE_NAME: &str = ".deepthink-rewind";
const OWNER_ACCESS: u32 = 0o700;

/// Applies `changes`, which must be sorted by path. Returns the paths that something else was in the way of.
pub fn apply(disk: &WorkspaceDisk, store: &CheckpointStore, changes: &[FileChange]) -> Result<Vec<RawPath>> {
    make_folders_writable(disk, changes)?;
    let mut checked = CheckedFolders::default();
    // The reverse order empties a folder before the folder itself is removed.
    for change in changes.iter().rev() {
        if let Some(absolute) = disk.resolve_without_links(&change.path, &mut checked) {
            remove_old_entry(&absolute, change).with_context(|| cannot_restore(change))?;
        }
    }
    let mut blocked = Vec::new();
    // Folders have been removed since they were checked.
    let mut checked = CheckedFolders::default();
    for change in changes.iter().filter(|change| change.after != FileState::Absent) {
        match disk.resolve_without_links(&change.path, &mut checked) {
            Some(absolute) if change.after.is_folder() || !is_real_folder(&absolute) => {
                create(&absolute, &change.after, store).with_context(|| cannot_restore(change))?;
            }
            _ => blocked.push(change.path.clone()),
        }
    }
    set_folder_modes(disk, changes)?;
    Ok(blocked)
}

/// Undoes as much of `changes` as was applied. A path that has been given other content since is left alone.
pub fn revert(disk: &WorkspaceDisk, store: &CheckpointStore, changes: &[FileChange]) -> Result<()> {
    let mut reversals = Vec::new();
    let mut checked = CheckedFolders::default();
    for change in changes.iter().filter(|change| disk.contains(&change.path)) {
        if let Some(absolute) = disk.resolve_without_links(&change.path, &mut checked) {
            let _ = platform::remove_file(&temp_path_for(&absolute));
        }
        let (on_disk, _) = disk.read_next(&change.path, &mut checked);
        let was_left_by_apply = on_disk == change.after || on_disk == FileState::Absent || on_disk.is_folder();
        // A file that could not be saved first cannot come back, and must not keep the others from doing so.
        let was_saved = change.before.content().is_none_or(|id| store.has(id).unwrap_or(true));
        if was_left_by_apply && was_saved && on_disk != change.before {
            reversals.push(FileChange { path: change.path.clone(), before: on_disk, after: change.before.clone() });
        }
    }
    apply(disk, store, &reversals)?;
    Ok(())
}

fn make_folders_writable(disk: &WorkspaceDisk, changes: &[FileChange]) -> Result<()> {
    let mut checked = CheckedFolders::default();
    for change in changes {
        if let FileState::Folder { mode } = change.before
            && mode & OWNER_ACCESS != OWNER_ACCESS
            && let Some(absolute) = disk.resolve_without_links(&change.path, &mut checked)
        {
            set_mode(&absolute, mode | OWNER_ACCESS).with_context(|| cannot_restore(change))?;
        }
    }
    Ok(())
}

/// This comes last and works from the inside out, because a folder may be meant to be read-only.
/// A folder that could not be removed gets its old mode back.
fn set_folder_modes(disk: &WorkspaceDisk, changes: &[FileChange]) -> Result<()> {
    let mut checked = CheckedFolders::default();
    for change in changes.iter().rev() {
        if let (FileState::Folder { mode }, _) | (_, FileState::Folder { mode }) = (&change.after, &change.before)
            && let Some(absolute) = disk.resolve_without_links(&change.path, &mut checked)
            && is_real_folder(&absolute)
        {
            set_mode(&absolute, *mode).with_context(|| cannot_restore(change))?;
        }
    }
    Ok(())
}

/// Removes what a rename cannot replace. A folder that still holds something stays.
fn remove_old_entry(absolute: &Path, change: &FileChange) -> io::Result<()> {
    let removed = match (&change.before, &change.after) {
        (FileState::Absent, _) | (FileState::Folder { .. }, FileState::Folder { .. }) => Ok(()),
        (FileState::Folder { .. }, _) => remove_folder(absolute),
        (_, FileState::Absent | FileState::Folder { .. }) => platform::remove_file(absolute),
        (_, FileState::File { .. } | FileState::Link(_) | FileState::Skipped(_)) => Ok(()),
    };
    match removed {
        Err(error) if matches!(error.kind(), ErrorKind::DirectoryNotEmpty | ErrorKind::NotFound) => Ok(()),
        other => other,
    }
}

/// Caches do not keep a folder in place, because they only hold what was made from the files that are gone.
fn remove_folder(absolute: &Path) -> io::Result<()> {
    let left: Vec<_> = fs::read_dir(absolute).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    if left.iter().all(|path| is_cache_folder(path)) {
        for cache in left {
            // A cache that cannot be removed keeps the folder, as any other entry would.
            let _ = fs::remove_dir_all(cache);
        }
    }
    fs::remove_dir(absolute)
}

fn create(absolute: &Path, state: &FileState, store: &CheckpointStore) -> Result<()> {
    let temp_path = temp_path_for(absolute);
    match state {
        FileState::Folder { .. } if !is_real_folder(absolute) => fs::create_dir(absolute)?,
        FileState::Link(target) => {
            platform::symlink(target, &temp_path)?;
            platform::replace_file(&temp_path, absolute)?;
        }
        FileState::File { content, mode } => {
            let bytes = store.get(*content)?.with_context(|| msg!("checkpoint-content-gone"))?;
            write_replacement(&temp_path, &bytes, *mode, absolute)?;
            platform::replace_file(&temp_path, absolute)?;
        }
        FileState::Folder { .. } | FileState::Absent | FileState::Skipped(_) => {}
    }
    Ok(())
}

/// Writes a new file at `temp_path`, with the owner of the file that it is going to replace.
fn write_replacement(temp_path: &Path, bytes: &[u8], mode: u32, replaced: &Path) -> io::Result<()> {
    let mut file = platform::creation_options(0o600).write(true).create_new(true).open(temp_path)?;
    file.write_all(bytes)?;
    if let Ok(old) = fs::symlink_metadata(replaced) {
        // Only root can give a file to another user, and only root needs to, so a failure does not matter.
        let _ = platform::copy_owner(&file, &old);
    }
    platform::set_file_mode(&file, mode)
}

fn cannot_restore(change: &FileChange) -> Message {
    msg!("checkpoint-cannot-restore", path = change.path.display())
}

fn temp_path_for(absolute: &Path) -> PathBuf {
    absolute.with_file_name(TEMP_FILE_NAME)
}
