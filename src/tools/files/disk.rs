//! Reads the files that a call changes, and puts their new contents in place: all of them, or none.

use std::fs::{self, Metadata, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Error, Result, anyhow, ensure};
use tempfile::TempPath;

use super::plan::PlannedFile;
use super::{MAX_IN_MEMORY_BYTES, regular_file_metadata};
use crate::config::files::{TEMP_FILE_PREFIX, create_temp_file, put_in_place};
use crate::i18n::Context;
use crate::platform::{self, FileDetails};
use crate::policy::ResolvedPath;
use crate::sorting::CompactSort;
use crate::text::format;

/// Content that is ready to take a path's place.
struct StagedContent<'a> {
    bytes: &'a [u8],
    /// `None` if the file has to be written in place.
    temp_file: Option<TempPath>,
}

/// `None` when there is nothing at the path.
pub fn read(target: &ResolvedPath) -> Result<Option<(Vec<u8>, Metadata)>> {
    let Some(metadata) = regular_file_metadata(target)? else { return Ok(None) };
    ensure!(
        metadata.len() <= MAX_IN_MEMORY_BYTES,
        "{} is larger than {}; change it with a command",
        target.display_name,
        format::bytes(MAX_IN_MEMORY_BYTES)
    );
    // Renaming a new file over it would succeed in spite of its mode, so the mode has to be checked.
    ensure!(!metadata.permissions().readonly(), "{} is read-only", target.display_name);
    let bytes = fs::read(target.path()).with_context(|| format!("cannot read {}", target.display_name))?;
    Ok(Some((bytes, metadata)))
}

pub fn write_all(files: &[PlannedFile]) -> Result<()> {
    let mut new_folders = Vec::new();
    for file in files.iter().filter(|file| file.before.is_none()) {
        new_folders.extend(file.target.path().ancestors().skip(1).take_while(|folder| !folder.exists()));
    }
    let outcome = stage_and_commit(files);
    if outcome.is_err() {
        // A folder sorts before those in it.
        new_folders.sort_unstable();
        for folder in new_folders.into_iter().rev() {
            let _ = fs::remove_dir(folder);
        }
    }
    outcome
}

/// A full disk or a closed folder shows itself while the contents are staged, before any file has been touched.
fn stage_and_commit(files: &[PlannedFile]) -> Result<()> {
    let cannot_write = |file: &PlannedFile| format!("cannot write {}", file.target.display_name);
    let mut steps = Vec::new();
    for file in files.iter().filter(|file| file.is_changed()) {
        let moved_metadata = file.source.and_then(|source| files[source].metadata.as_ref());
        let staged = file.new_bytes().map(|bytes| stage(file.target.path(), bytes, moved_metadata)).transpose();
        steps.push((file, staged.with_context(|| cannot_write(file))?));
    }
    // Deletions come last, so that a crash cannot lose a file that is being moved.
    steps.compact_sort_by_key(|(_, staged)| staged.is_none());

    let mut touched = Vec::new();
    for (file, staged) in steps {
        touched.push(file);
        let path = file.target.path();
        let outcome = match staged {
            Some(staged) => commit(path, staged),
            None => platform::remove_file(path),
        };
        outcome.with_context(|| cannot_write(file)).map_err(|error| roll_back(&touched, error))?;
    }
    Ok(())
}

/// Returns `cause`, with the name of any file that could not be restored.
fn roll_back(touched: &[&PlannedFile], cause: Error) -> Error {
    let failures = touched.iter().rev().filter(|file| restore(file).is_err());
    let names: Vec<_> = failures.map(|file| &*file.target.display_name).collect();
    if names.is_empty() { cause } else { anyhow!("{cause:#}; these could not be put back: {}", names.join(", ")) }
}

fn restore(file: &PlannedFile) -> io::Result<()> {
    let path = file.target.path();
    if fs::read(path).ok().as_deref() == file.old_bytes() {
        return Ok(());
    }
    match file.old_bytes() {
        Some(bytes) => commit(path, stage(path, bytes, file.metadata.as_ref())?),
        None => platform::remove_file(path),
    }
}

/// The new file gets the owner and the mode of `like`, or else of the file that it replaces.
fn stage<'a>(path: &Path, bytes: &'a [u8], like: Option<&Metadata>) -> io::Result<StagedContent<'a>> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let existing = fs::metadata(path).ok();
    // A file that stays where it is keeps the mode that it has now, which may be newer than the plan.
    let like = match (like, &existing) {
        (Some(like), Some(existing)) if platform::may_be_same_file(like, existing) => Some(existing),
        (like, existing) => like.or(existing.as_ref()),
    };
    let mode = if like.is_some() { 0o600 } else { 0o666 };
    let mut temp_file = create_temp_file(folder, TEMP_FILE_PREFIX, mode)?;
    // Writing the temporary file also proves that the disk has room for a write in place.
    temp_file.write_all(bytes)?;
    temp_file.as_file().sync_data()?;
    let keeps_owner_and_mode = like.is_none_or(|like| copy_owner_and_mode(temp_file.as_file(), like).is_ok());
    // A rename would part the file from its other hard links, or from an owner that cannot be copied.
    let has_one_name = |old: &Metadata| FileDetails::of(path, old).is_ok_and(|old| old.link_count == 1);
    let can_rename = existing.is_none_or(|old| has_one_name(&old) && keeps_owner_and_mode);
    Ok(StagedContent { bytes, temp_file: can_rename.then(|| temp_file.into_temp_path()) })
}

fn commit(path: &Path, staged: StagedContent) -> io::Result<()> {
    if let Some(temp_file) = staged.temp_file {
        match put_in_place(temp_file, path) {
            Ok(()) => return Ok(()),
            // A file that is mounted on its own cannot be renamed over.
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {}
            Err(error) => return Err(error),
        }
    }
    let mut file = OpenOptions::new().write(true).open(path)?;
    file.write_all(staged.bytes)?;
    file.set_len(staged.bytes.len() as u64)
}

/// The mode is copied even if the owner cannot be, since a file that is moved cannot be written in place.
fn copy_owner_and_mode(file: &fs::File, old: &Metadata) -> io::Result<()> {
    let owner = platform::copy_owner(file, old);
    platform::set_file_mode(file, platform::mode_of(old))?;
    owner
}
