//! Writes a whole log at once, for a session that is made from something else. It keeps no entry in memory, and the
//! session does not exist until all of it is on the disk.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::log_reader::SessionLogHeader;
use super::recorder::redact;
use crate::config::{Paths, files};
use crate::i18n::{Context, msg};
use crate::platform;
use crate::protocol::{Entry, EntryBody, EntryId};
use crate::text::redact::Secrets;

pub struct BulkLogWriter {
    draft: PathBuf,
    file: BufWriter<File>,
    secrets: Secrets,
    last_id: u32,
    latest_time: i64,
}

impl BulkLogWriter {
    /// `draft` is a file that only this writer uses, on the sessions' drive. What a crash has left there is replaced.
    pub fn create(draft: PathBuf, paths: &Paths, secrets: Secrets) -> Result<Self> {
        let file = files::open_private(&draft)?;
        platform::truncate(&file, 0)?;
        let mut writer = Self { draft, file: BufWriter::new(file), secrets, last_id: 0, latest_time: 0 };
        serde_json::to_writer(&mut writer.file, &SessionLogHeader::new(&paths.workspace.to_string_lossy()))?;
        writer.file.write_all(b"\n")?;
        Ok(writer)
    }

    /// Ids count up from 1. The session will stand at the entry that is written last.
    pub fn append(&mut self, parent: Option<EntryId>, body: EntryBody, time: i64) -> Result<EntryId> {
        self.last_id = self.last_id.checked_add(1).with_context(|| msg!("agent-session-full"))?;
        self.latest_time = self.latest_time.max(time);
        let entry = Entry::new(EntryId(self.last_id), parent, time, redact(body, &self.secrets)?);
        serde_json::to_writer(&mut self.file, &entry)?;
        self.file.write_all(b"\n")?;
        Ok(entry.id)
    }

    pub fn finish(mut self, path: &Path) -> Result<()> {
        self.file.flush()?;
        let file = self.file.get_ref();
        // `--continue` opens the log that was written last, and that should be the conversation that was held last.
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_millis(self.latest_time.unsigned_abs()))?;
        file.sync_data()?;
        files::create_private_folder(path.parent().unwrap_or(path))?;
        Ok(fs::rename(&self.draft, path)?)
    }
}

impl Drop for BulkLogWriter {
    fn drop(&mut self) {
        // There is nothing to remove after `finish`.
        let _ = fs::remove_file(&self.draft);
    }
}
