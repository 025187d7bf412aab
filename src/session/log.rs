//! One session's JSONL file. Lines are only ever added; nothing here rewrites or drops one.

use std::fmt;
use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::log_loader::{self, LoadedLog};
use super::log_reader::SessionLogHeader;
use super::{AncestryKind, SessionTree, packing};
use crate::config::files;
use crate::i18n::{Context, Message, msg};
use crate::platform::{self, TextSpool, file_lock};
use crate::protocol::{Entry, EntryBody, EntryId, LargeText};

const LOCK_ATTEMPTS: u32 = 25;
const LOCK_RETRY_DELAY: Duration = Duration::from_millis(10);

/// Sharing a list of entries is free. It is only copied if the log grows while it is shared.
pub(super) type SharedEntries = Arc<Vec<Arc<Entry>>>;

/// A session's entries, in memory and in its file.
pub struct SessionLog {
    path: PathBuf,
    workspace: String,
    /// Opened and locked by the first entry, so a session in which nothing was said leaves no file.
    file: Option<File>,
    ends_mid_line: bool,
    entries: SharedEntries,
    /// The entries from the root to the current position.
    branch: SharedEntries,
    last_id: u32,
    /// Keeps memory in proportion to what the model still reads. A log that is only looked at has none.
    spool: Option<TextSpool>,
}

/// The session with this id is open in another instance, and a log has only one writer.
#[derive(Debug)]
pub struct SessionInUseError(pub String);

impl SessionInUseError {
    pub fn message(&self) -> Message {
        msg!("agent-session-in-use", id = &self.0)
    }
}

impl fmt::Display for SessionInUseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message().fmt(f)
    }
}

impl std::error::Error for SessionInUseError {}

impl SessionLog {
    pub fn new(path: PathBuf, workspace: &Path) -> Self {
        let workspace = workspace.to_string_lossy().into_owned();
        let spool = path.parent().map(|folder| TextSpool::new(folder.to_owned()));
        Self {
            path,
            workspace,
            spool,
            file: None,
            ends_mid_line: false,
            entries: Arc::default(),
            branch: Arc::default(),
            last_id: 0,
        }
    }

    pub fn open(path: PathBuf, workspace: &Path, warnings: &mut Vec<Message>) -> Result<Self> {
        let mut log = Self::new(path, workspace);
        let file = lock(&log.path)?;
        log.load(warnings)?;
        log.file = Some(file);
        Ok(log)
    }

    /// Opens the log only to read it, which works while another instance is writing.
    pub fn read(path: PathBuf, warnings: &mut Vec<Message>) -> Result<Self> {
        let mut log = Self::new(path, Path::new(""));
        log.spool = None;
        log.load(warnings).map(|()| log)
    }

    /// The log as it is now, without the file, for reading on any thread.
    pub(super) fn read_only_copy(&self) -> Self {
        Self {
            path: self.path.clone(),
            workspace: self.workspace.clone(),
            file: None,
            ends_mid_line: false,
            entries: self.entries.clone(),
            branch: self.branch.clone(),
            last_id: self.last_id,
            spool: None,
        }
    }

    pub(super) fn shared_branch(&self) -> SharedEntries {
        self.branch.clone()
    }

    pub fn id(&self) -> String {
        id_from_path(&self.path)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Every entry in the order written, on whatever branch.
    pub fn entries(&self) -> &[Arc<Entry>] {
        &self.entries
    }

    pub fn branch(&self) -> &[Arc<Entry>] {
        &self.branch
    }

    pub fn tree(&self) -> SessionTree<'_> {
        SessionTree::new(&self.entries)
    }

    /// No entry so far has a greater id.
    pub fn last_id(&self) -> EntryId {
        EntryId(self.last_id)
    }

    pub fn append(&mut self, body: EntryBody, time: i64) -> Result<Arc<Entry>> {
        let entry = self.add(self.branch.last().map(|parent| parent.id), body, time)?;
        Arc::make_mut(&mut self.branch).push(entry.clone());
        Ok(entry)
    }

    /// Moves the current position, by starting a branch at `parent`.
    pub fn append_under(&mut self, parent: EntryId, body: EntryBody, time: i64) -> Result<()> {
        self.add(Some(parent), body, time)?;
        self.rebuild_branch();
        Ok(())
    }

    /// Adds an entry of a running branch, which leaves the current position where it is.
    pub(super) fn append_beside(&mut self, parent: Option<EntryId>, body: EntryBody, time: i64) -> Result<Arc<Entry>> {
        self.add(parent, body, time)
    }

    /// A copy for reading that stands at `entry`.
    pub(super) fn copy_standing_at(&self, entry: EntryId) -> Self {
        let tree = self.tree();
        let mut copy = self.read_only_copy();
        copy.branch = Arc::new(tree.path(tree.position(entry), AncestryKind::Chat));
        copy
    }

    /// Extends the branch of such a copy by an entry that the log itself has written.
    pub(super) fn follow(&mut self, entry: Arc<Entry>) {
        self.last_id = entry.id.0;
        Arc::make_mut(&mut self.entries).push(entry.clone());
        Arc::make_mut(&mut self.branch).push(entry);
    }

    /// Frees the text of tool calls until it is read again.
    pub fn release_text(&self) {
        if let Some(spool) = &self.spool {
            spool.release_memory();
        }
    }

    pub fn forget_reads(&self) {
        for entry in self.entries.iter() {
            entry.lazy_body.forget_reads();
        }
    }

    /// Frees the bodies of entries that have not been read since [`Self::forget_reads`], until they are read again.
    pub fn release_idle_bodies(&mut self) {
        if let Some(spool) = &mut self.spool {
            packing::release_idle_bodies(&mut self.entries, &mut self.branch, spool);
        }
    }

    /// Waits until the entries are on the disk. They are written even if that fails.
    pub fn sync(&self) {
        if let Some(file) = &self.file {
            let _ = file.sync_data();
        }
    }

    /// A handle with which to flush the file to the disk from another thread.
    pub fn clone_file_handle(&self) -> Option<File> {
        self.file.as_ref()?.try_clone().ok()
    }

    fn add(&mut self, parent: Option<EntryId>, body: EntryBody, time: i64) -> Result<Arc<Entry>> {
        let id = EntryId(self.last_id.checked_add(1).context(msg!("agent-session-full"))?);
        let mut entry = Entry::new(id, parent, time, body);
        self.write(&entry).with_context(|| msg!("agent-cannot-write-to", path = self.path.display()))?;
        self.last_id = id.0;
        if let Some(spool) = &mut self.spool {
            LargeText::move_all(entry.lazy_body.bulk(), spool);
        }
        Ok(Arc::make_mut(&mut self.entries).push_mut(entry.into()).clone())
    }

    fn rebuild_branch(&mut self) {
        let tree = self.tree();
        self.branch = Arc::new(tree.path(tree.head(), AncestryKind::Chat));
    }

    fn load(&mut self, warnings: &mut Vec<Message>) -> Result<()> {
        let LoadedLog { entries, damaged_lines, ends_mid_line } = log_loader::load(&self.path, self.spool.as_mut())
            .with_context(|| msg!("agent-cannot-read", path = self.path.display()))?;
        if let Some(first) = damaged_lines.first() {
            let records = msg!("common-damaged-records", count = damaged_lines.len());
            warnings.push(msg!("agent-log-damaged", records = records, path = self.path.display(), line = *first));
        }
        self.last_id = entries.iter().map(|entry| entry.id.0).max().unwrap_or(0);
        self.entries = Arc::new(entries);
        self.ends_mid_line = ends_mid_line;
        self.rebuild_branch();
        Ok(())
    }

    fn write(&mut self, entry: &Entry) -> Result<()> {
        let mut file = match &self.file {
            Some(file) => file,
            None => self.file.insert(lock(&self.path)?),
        };
        let length = file.metadata()?.len();
        let mut record = Vec::new();
        if length == 0 {
            serde_json::to_writer(&mut record, &SessionLogHeader::new(&self.workspace))?;
        }
        if length == 0 || self.ends_mid_line {
            record.push(b'\n');
        }
        serde_json::to_writer(&mut record, entry)?;
        record.push(b'\n');
        let written: io::Result<()> = file.write_all(&record);
        // A full disk may have taken half of the record.
        self.ends_mid_line = written.is_err() && (platform::truncate(file, length).is_err() || self.ends_mid_line);
        Ok(written?)
    }
}

impl Drop for SessionLog {
    /// A thread that is still flushing the file shares its lock, and would keep it.
    fn drop(&mut self) {
        let _ = self.file.as_ref().map(file_lock::release);
    }
}

pub fn id_from_path(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

pub(super) fn lock(path: &Path) -> Result<File> {
    let file = files::open_private(path).with_context(|| msg!("agent-cannot-open", path = path.display()))?;
    for _ in 0..LOCK_ATTEMPTS {
        match file_lock::try_exclusive(&file) {
            // A child that a killed instance was just starting shares its lock for a moment.
            Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_RETRY_DELAY),
            // A file system without locks is no reason to refuse to work.
            Ok(()) | Err(TryLockError::Error(_)) => return Ok(file),
        }
    }
    let in_use = SessionInUseError(id_from_path(path));
    Err(in_use.message().into_error_of(in_use))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::UserMessage;

    fn user(text: &str) -> EntryBody {
        EntryBody::User(UserMessage { text: text.into(), ..Default::default() })
    }

    fn written(texts: &[&str]) -> (tempfile::TempDir, PathBuf) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("s.jsonl");
        let mut log = SessionLog::new(path.clone(), folder.path());
        texts.iter().for_each(|text| drop(log.append(user(text), 0).unwrap()));
        (folder, path)
    }

    fn reopen(path: &Path) -> (SessionLog, Vec<Message>) {
        let mut warnings = Vec::new();
        (SessionLog::open(path.into(), path, &mut warnings).unwrap(), warnings)
    }

    fn bodies(log: &SessionLog) -> Vec<EntryBody> {
        log.branch().iter().map(|entry| entry.body().clone()).collect()
    }

    #[test]
    fn damage_costs_only_the_damaged_record() {
        let (_folder, path) = written(&["one", "two", "三", "four"]);
        let text = std::fs::read_to_string(&path).unwrap().replace("\"two\"", "\0\0");
        std::fs::write(&path, &text.as_bytes()[..text.len() - 5]).unwrap();
        let (mut log, warnings) = reopen(&path);
        assert!(warnings[0].to_string().contains("2 damaged records") && warnings[0].to_string().contains("line 3"));
        log.append(user("five"), 0).unwrap();
        drop(log);
        assert_eq!(bodies(&reopen(&path).0), ["one", "三", "five"].map(user));
    }

    #[test]
    fn an_unknown_entry_keeps_its_place() {
        let (_folder, path) = written(&["one"]);
        let future = r#"{"id":"2","parent":"1","time":0,"kind":"hologram","depth":3}"#;
        writeln!(files::open_private(&path).unwrap(), "{future}").unwrap();
        let (mut log, warnings) = reopen(&path);
        assert_eq!((log.append(user("two"), 0).unwrap().parent, warnings.len()), (Some(EntryId(2)), 0));
        assert!(std::fs::read_to_string(&path).unwrap().contains(future));
    }

    #[test]
    fn a_newer_format_is_refused() {
        let (_folder, path) = written(&[]);
        std::fs::write(&path, "{\"format\":\"deepthink-session\",\"version\":99}\n").unwrap();
        let error = SessionLog::open(path.clone(), &path, &mut Vec::new()).err().unwrap();
        assert!(format!("{error:#}").contains("upgrade"));
    }

    #[test]
    fn a_damaged_log_is_refused_or_gives_a_whole_tree() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let seeds = [
            include_str!("../../tests/fixtures/session-v1-branched.jsonl"),
            include_str!("../../tests/fixtures/session-v1-reduced.jsonl"),
        ];
        crate::text::fuzz::fuzz(&seeds, |bytes| {
            std::fs::write(file.path(), bytes).unwrap();
            if let Ok(log) = SessionLog::read(file.path().to_owned(), &mut Vec::new()) {
                assert!(
                    crate::session::outline(&log.tree()).nodes.len().max(log.branch().len()) <= log.entries().len()
                );
            }
        });
    }
}
