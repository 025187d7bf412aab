//! Moves back what has no saved content but went along when its folder was moved, such as a nested repository's `.git`.
//!
//! Everything else in the folder is restored from the store, which would leave these behind under the new name.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::disk::{CheckedFolders, WorkspaceDisk, parent_folders};
use super::snapshot::WorkspaceSnapshot;
use crate::i18n::{Context, msg};
use crate::platform::LookupError;
use crate::protocol::{FileChanges, FileState, RawPath};

/// A rename that a rewind makes. It never replaces anything.
#[derive(Clone, Serialize, Deserialize)]
pub struct WholeMove {
    pub from: RawPath,
    pub to: RawPath,
}

impl WholeMove {
    /// Whether there is something to move, its place is free, and neither path leads through a link.
    pub fn is_possible(&self, disk: &WorkspaceDisk) -> bool {
        let is_movable = |path: &Path| {
            let is_git = path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(".git"));
            disk.contains(if is_git { path.parent().unwrap_or(path) } else { path })
        };
        let is_free_or_a_folder = |path: &Path| match disk.fingerprint(path) {
            Ok(fingerprint) => fingerprint.is_folder(),
            Err(error) => error.is_not_found(),
        };
        is_movable(&self.from)
            && is_movable(&self.to)
            && disk.resolve_without_links(&self.from, &mut CheckedFolders::default()).is_some()
            && disk.fingerprint(&self.from).is_ok()
            && disk.fingerprint(&self.to).is_err_and(LookupError::is_not_found)
            && parent_folders(&self.to).all(is_free_or_a_folder)
    }

    pub fn reversed(&self) -> Self {
        Self { from: self.to.clone(), to: self.from.clone() }
    }

    /// Does nothing unless the move is possible.
    pub fn apply(&self, disk: &WorkspaceDisk) -> Result<()> {
        if !self.is_possible(disk) {
            return Ok(());
        }
        let to = disk.root.join(&self.to);
        fs::create_dir_all(to.parent().unwrap_or(&disk.root))
            .and_then(|()| fs::rename(disk.root.join(&self.from), &to))
            .with_context(|| msg!("checkpoint-cannot-restore", path = self.to.display()))
    }
}

/// Returns the old and the new path of each uncaptured thing that `files` shows moving to another folder.
/// `before` is the snapshot from before the call.
pub fn find_carried(disk: &WorkspaceDisk, before: &WorkspaceSnapshot, files: &FileChanges) -> Vec<(RawPath, RawPath)> {
    let new_paths: HashMap<&Path, &Path> = files.moved.iter().map(|(old, new)| (&**old, &**new)).collect();
    let mut carried = Vec::new();
    for change in files.changes.iter().filter(|change| change.after == FileState::Absent) {
        let is_unlisted = before.listings.get(&change.path).is_some_and(|listing| listing.skip.is_some());
        if change.before.skip().is_none() && !is_unlisted {
            continue;
        }
        // If the new place is ignored, only the top of what was moved is known to be there.
        let new_path = change.path.ancestors().find_map(|old| {
            let new = new_paths.get(old)?;
            let inside = change.path.strip_prefix(old).ok()?;
            Some(if inside.as_os_str().is_empty() { new.to_path_buf() } else { new.join(inside) })
        });
        if let Some(new_path) = new_path
            && new_path.file_name() == change.path.file_name()
            && let Some(entry) = before.find(&change.path)
            && entry.fingerprint.is_found_at(&disk.root.join(&new_path))
        {
            carried.push((change.path.clone(), RawPath::new(new_path)));
        }
    }
    carried
}
