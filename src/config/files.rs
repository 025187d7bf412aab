//! Reads the small files that people write, and writes and locks our own private files.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use jsonc_parser::ParseOptions;
use serde_json::Value;
use tempfile::{NamedTempFile, TempPath};

use crate::i18n::{Context, msg};
pub use crate::platform::create_private_folder;
use crate::platform::{self, RealPath, file_lock};
use crate::text::{encoding, format};

pub const MAX_BYTES: u64 = 1 << 20;
/// This limit is large because Claude Code keeps its history in the file that lists its MCP servers.
const MAX_DATA_BYTES: u64 = 64 << 20;
pub const LOCK_TIMEOUT: Duration = Duration::from_secs(20);
/// This is for the screen's thread and the worker's, which cannot see Esc while they wait. Another instance needs far
/// less to rewrite a small file.
pub const BRIEF_LOCK_TIMEOUT: Duration = Duration::from_millis(250);
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(5);
/// The start of the name of a file in the user's project that is about to be renamed into place.
pub const TEMP_FILE_PREFIX: &str = ".deepthink-draft-";

/// Reads a file of at most 1 MB in any encoding. Returns `None` if there is no such file.
pub fn read_text(path: &Path) -> Result<Option<String>> {
    let read = || match fs::metadata(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        // `.env` is a common name for a virtual environment's folder, and opening a pipe would hang.
        Ok(metadata) if !metadata.is_file() => Ok(None),
        metadata => read_text_of_size(path, metadata?.len()).map(Some),
    };
    read().with_context(|| msg!("config-cannot-read", path = path.display()))
}

/// Reads what has just been seen to be an ordinary file of this size, without asking the system for that again.
pub(super) fn read_text_of_size(path: &Path, size: u64) -> Result<String> {
    let mut bytes = Vec::new();
    if size <= MAX_BYTES {
        bytes.reserve(size as usize + 1);
        File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    }
    ensure!(size.max(bytes.len() as u64) <= MAX_BYTES, msg!("config-file-too-large", size = format::bytes(MAX_BYTES)));
    Ok(encoding::decode(&bytes).into_owned())
}

/// Returns the text and the value of a file of TOML or of JSON with comments, or `None` if there is no such file.
pub fn read_json_or_toml(path: &Path) -> Result<Option<(String, Value)>> {
    let Some(metadata) = path.metadata().ok().filter(fs::Metadata::is_file) else { return Ok(None) };
    ensure!(metadata.len() <= MAX_DATA_BYTES, msg!("config-file-too-large", size = format::bytes(MAX_DATA_BYTES)));
    let bytes = fs::read(path).with_context(|| msg!("config-file-unreadable"))?;
    let text = encoding::decode(&bytes).replace("\r\n", "\n").replace('\r', "\n");
    let root = if path.extension().is_some_and(|extension| extension == "toml") {
        toml::from_str(&text)?
    } else {
        parse_json(&text)?
    };
    Ok(Some((text, root)))
}

/// Parses JSON that may have comments.
pub fn parse_json(text: &str) -> Result<Value> {
    // The strict parser is tried first because it is faster, and these files can be large.
    serde_json::from_str(text)
        .or_else(|_| jsonc_parser::parse_to_serde_value(text, &ParseOptions::default()))
        .map_err(|error| anyhow!("{error}"))
}

/// Returns null for a file that is missing or broken, for callers that leave it to the file's owner to report that.
pub fn read_value_or_null(path: &Path) -> Value {
    match read_json_or_toml(path) {
        Ok(Some((_, value))) => value,
        Ok(None) | Err(_) => Value::Null,
    }
}

/// Removes a folder with all that is in it, also folders that are closed to their owner. Links are not followed.
pub fn remove_folder(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            open_folders_to_owner(path)?;
            fs::remove_dir_all(path)
        }
        outcome => outcome,
    }
}

fn open_folders_to_owner(top: &Path) -> io::Result<()> {
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        platform::make_removable(&folder)?;
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                folders.push(entry.path());
            }
        }
    }
    Ok(())
}

/// Opens for reading and appending, creating the file and its folders for the owner alone.
pub fn open_private(path: &Path) -> io::Result<File> {
    create_private_folder(path.parent().unwrap_or(path))?;
    platform::creation_options(0o600).read(true).append(true).create(true).open(path)
}

/// Replaces the file in one step, so that a reader sees the old content or the new.
pub fn write_private_atomically(path: &Path, content: &[u8]) -> Result<()> {
    let replace = || -> io::Result<()> {
        // Settings are often a link into a folder of dotfiles.
        let path = path.real_path().unwrap_or_else(|_| path.to_owned());
        let folder = path.parent().unwrap_or(&path);
        create_private_folder(folder)?;
        let mut temp_file = create_temp_file(folder, ".tmp", 0o600)?;
        temp_file.write_all(content)?;
        temp_file.as_file().sync_data()?;
        put_in_place(temp_file.into_temp_path(), &path)
    };
    replace().with_context(|| msg!("config-cannot-write", path = path.display()))
}

/// Makes a file that is to take another's place through [`put_in_place`], and is removed if it does not.
pub fn create_temp_file(folder: &Path, prefix: &str, mode: u32) -> io::Result<NamedTempFile> {
    let create = |path: &Path| platform::creation_options(mode).write(true).create_new(true).open(path);
    tempfile::Builder::new().prefix(prefix).make_in(folder, create)
}

pub fn put_in_place(mut temp_file: TempPath, path: &Path) -> io::Result<()> {
    platform::replace_file(&temp_file, path)?;
    temp_file.disable_cleanup(true);
    Ok(())
}

/// Locks a file, or returns `None` if someone else holds the lock.
pub fn try_lock(path: &Path) -> io::Result<Option<FileLockGuard>> {
    let file = open_private(path)?;
    match file_lock::try_exclusive(&file) {
        Ok(()) => Ok(Some(FileLockGuard(file))),
        Err(fs::TryLockError::WouldBlock) => Ok(None),
        Err(fs::TryLockError::Error(error)) => Err(error),
    }
}

/// Holds a file lock until it is dropped.
pub struct FileLockGuard(File);

impl Drop for FileLockGuard {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being started shares the descriptor.
        let _ = file_lock::release(&self.0);
    }
}

/// Locks a file, waiting up to [`LOCK_TIMEOUT`] for whoever holds the lock.
pub fn lock(path: &Path) -> io::Result<FileLockGuard> {
    lock_within(path, LOCK_TIMEOUT)
}

pub fn lock_within(path: &Path, timeout: Duration) -> io::Result<FileLockGuard> {
    wait_for_lock(path, timeout, &|| false)?.ok_or_else(|| ErrorKind::Interrupted.into())
}

/// As [`lock`], but gives `None` if `should_stop` returns true while someone else holds the lock.
pub fn lock_unless_stopped(path: &Path, should_stop: &dyn Fn() -> bool) -> io::Result<Option<FileLockGuard>> {
    wait_for_lock(path, LOCK_TIMEOUT, should_stop)
}

fn wait_for_lock(path: &Path, timeout: Duration, should_stop: &dyn Fn() -> bool) -> io::Result<Option<FileLockGuard>> {
    let deadline = Instant::now() + timeout;
    loop {
        let guard = try_lock(path)?;
        if guard.is_some() || should_stop() {
            return Ok(guard);
        }
        if Instant::now() >= deadline {
            return Err(io::Error::new(ErrorKind::TimedOut, msg!("config-lock-held")));
        }
        std::thread::sleep(LOCK_RETRY_INTERVAL);
    }
}
