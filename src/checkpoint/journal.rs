//! A file that describes work in progress, so that the next start can recover from a crash.
//!
//! The process that does the work keeps the file locked, and removes it once the session log has the outcome.

use std::fs::{self, File, TryLockError};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::config::files;
use crate::i18n::{Context, msg};
use crate::platform::{self, file_lock};

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct VersionedJournal<T> {
    version: u32,
    work: T,
}

/// An open and locked journal file. Dropping it leaves the file in place, as a crash would.
pub struct CrashJournal {
    path: PathBuf,
    file: File,
}

impl CrashJournal {
    pub fn begin(path: PathBuf, work: &impl Serialize) -> Result<Self> {
        let file = write_locked(&path, work).with_context(|| msg!("checkpoint-cannot-write", path = path.display()))?;
        Ok(Self { path, file })
    }

    /// Opens a journal whose process has died, and returns it with the work that it describes.
    /// An incomplete journal gives `None` too, because the crash then came before the work began.
    pub fn open_abandoned<T: DeserializeOwned>(path: &Path) -> Option<(Self, T)> {
        let mut file = File::open(path).ok()?;
        let is_in_use = matches!(file_lock::try_exclusive(&file), Err(TryLockError::WouldBlock));
        // Its process may have finished and removed it between the opening and the locking.
        if is_in_use || !path.exists() {
            return None;
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        let VersionedJournal { version, work } = serde_json::from_slice(&bytes).ok()?;
        (version == FORMAT_VERSION).then(|| (Self { path: path.to_owned(), file }, work))
    }

    /// Makes the journal safe from a power cut.
    pub fn flush(&self) -> Result<()> {
        self.file.sync_all()?;
        if let Some(folder) = self.path.parent() {
            platform::sync_folder(folder)?;
        }
        Ok(())
    }

    /// Records, in the file's modification time, that this process is still alive.
    pub fn heartbeat(&self) {
        let _ = self.file.set_modified(SystemTime::now());
    }

    pub fn last_heartbeat_ms(&self) -> i64 {
        let Ok(modified) = self.file.metadata().and_then(|metadata| metadata.modified()) else { return 0 };
        jiff::Timestamp::try_from(modified).map_or(0, |time| time.as_millisecond())
    }

    pub fn remove(self) {
        // A journal that cannot be removed is harmless, because the session log shows that its work was done.
        let _ = fs::remove_file(&self.path);
    }
}

fn write_locked(path: &Path, work: &impl Serialize) -> Result<File> {
    let mut file = files::open_private(path)?;
    // A file system without locks is no reason to refuse to work.
    let _ = file_lock::exclusive(&file);
    platform::truncate(&file, 0)?;
    file.write_all(&serde_json::to_vec(&VersionedJournal { version: FORMAT_VERSION, work })?)?;
    Ok(file)
}
