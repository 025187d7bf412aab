//! Moves one data folder into another. Where both have a file of one name, nothing that a user wrote is lost.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::config::files;
use crate::platform::RealPath;

/// These are lists of lines, so two of them can be joined. So are the files of the memory's journal.
const LINE_FILES: [&str; 3] = ["history.jsonl", "audit.jsonl", "MEMORY.md"];
/// When memories were last recalled. The file that moves in has the longer history.
const RECALL_TIMES_FILE: &str = ".uses.json";

pub fn move_into(from: &Path, to: &Path) -> Result<()> {
    let incoming = from.symlink_metadata()?;
    let existing = match to.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(fs::rename(from, to)?),
        existing => existing?,
    };
    if incoming.is_dir() && existing.is_dir() {
        for entry in fs::read_dir(from)?.collect::<Result<Vec<_>, _>>()? {
            move_into(&entry.path(), &to.join(entry.file_name()))?;
        }
        fs::remove_dir(from)?;
    } else if incoming.is_symlink() && lead_to_same(from, to) {
        fs::remove_file(from)?;
    } else if existing.is_symlink() && lead_to_same(from, to) {
        // The project is back where it once was, and this is the link that it left there.
        fs::remove_file(to)?;
        fs::rename(from, to)?;
    } else if incoming.is_file() && existing.is_file() {
        merge_files(from, to)?;
    } else {
        fs::rename(from, free_name_like(to))?;
    }
    Ok(())
}

fn lead_to_same(one: &Path, other: &Path) -> bool {
    one.real_path().ok() == other.real_path().ok()
}

fn merge_files(from: &Path, to: &Path) -> Result<()> {
    let is_in_journal = to.parent().is_some_and(|folder| folder.ends_with("memory/journal"));
    if from.metadata()?.len() == 0 {
        fs::remove_file(from)?;
    } else if to.metadata()?.len() == 0 || to.ends_with(RECALL_TIMES_FILE) {
        fs::rename(from, to)?;
    } else if is_in_journal || LINE_FILES.iter().any(|name| to.ends_with(name)) {
        let mut joined = fs::read(from)?;
        if !joined.ends_with(b"\n") {
            joined.push(b'\n');
        }
        joined.extend(fs::read(to)?);
        files::write_private_atomically(to, &joined)?;
        fs::remove_file(from)?;
    } else {
        fs::rename(from, free_name_like(to))?;
    }
    Ok(())
}

/// `notes.md` becomes `notes-2.md`. Drafts are found by their numbers, so `0.txt` becomes `1.txt`.
fn free_name_like(taken: &Path) -> PathBuf {
    let stem = taken.file_stem().unwrap_or_default().to_string_lossy();
    let is_numbered = stem.parse::<u32>().is_ok();
    let mut number = 1_u64;
    loop {
        let name = if is_numbered { number.to_string() } else { format!("{stem}-{}", number + 1) };
        let path = taken.with_file_name(name).with_added_extension(taken.extension().unwrap_or_default());
        if path.symlink_metadata().is_err() {
            return path;
        }
        number += 1;
    }
}
