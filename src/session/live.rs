//! The sessions that have work in progress, in every folder.
//!
//! While it works, a session keeps a locked record and a socket in one folder. The lock ends with its process, so a
//! record that nobody has locked is left over from a crash, and whoever finds it removes it.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::{SessionIndex, log_path, now};
use crate::config::{Paths, files};
use crate::i18n::msg;
use crate::platform::{self, Listener, file_lock};
use crate::protocol::{RawPath, SessionState, SessionSummary};
use crate::sorting::CompactSort;

const FORMAT_VERSION: u32 = 1;
pub const PROGRAM_VERSION: &str = env!("CARGO_PKG_VERSION");

/// The record of a session that is running or waiting.
#[derive(Clone, Serialize, Deserialize)]
pub struct LiveSession {
    version: u32,
    /// The version of the program that runs it.
    pub program: String,
    pid: u32,
    pub id: String,
    pub folder: RawPath,
    /// Both states that can be here have names of one length, so the record can be overwritten in place.
    pub state: SessionState,
    /// False for `-p`, `rpc` and `acp`, to which no terminal can attach.
    pub has_screen: bool,
}

impl LiveSession {
    pub fn list(paths: &Paths) -> Vec<Self> {
        let entries = fs::read_dir(paths.live_dir()).into_iter().flatten().flatten().map(|entry| entry.path());
        let records = entries.filter(|path| path.extension().is_some_and(|extension| extension == "json"));
        records.filter_map(|path| Self::read(paths, &path)).collect()
    }

    pub fn get(paths: &Paths, id: &str) -> Option<Self> {
        Self::read(paths, &record_path(paths, id))
    }

    /// The one that has this id, or else the only one whose id contains it.
    pub fn find(paths: &Paths, id: &str) -> Result<Option<Self>> {
        let mut matches = Self::list(paths);
        matches.retain(|session| !id.is_empty() && session.id.contains(id));
        if matches.iter().any(|session| session.id == id) {
            matches.retain(|session| session.id == id);
        }
        if matches.len() > 1 {
            bail!(msg!("session-ambiguous-id", id = id, count = matches.len()));
        }
        Ok(matches.pop())
    }

    fn read(paths: &Paths, path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        let record: Option<Self> = io::read_to_string(&file).ok().and_then(|text| serde_json::from_str(&text).ok());
        if matches!(file_lock::try_shared(&file), Err(TryLockError::WouldBlock)) {
            return record;
        }
        if let Some(record) = record.filter(|record| record_path(paths, &record.id) == path) {
            let _ = fs::remove_file(record.socket_path(paths));
        }
        remove_unless_replaced(&file, path);
        None
    }

    pub fn socket_path(&self, paths: &Paths) -> PathBuf {
        paths.live_dir().join(format!("{}.{}.sock", self.id, self.pid))
    }

    /// A sandboxed command can connect to any socket, but cannot open this. So a client sends it as its proof.
    pub fn open_for_writing(&self, paths: &Paths) -> io::Result<File> {
        File::options().write(true).open(record_path(paths, &self.id))
    }

    /// Returns once the session is idle, or its process has ended.
    pub fn wait(&self, paths: &Paths) -> io::Result<()> {
        let path = record_path(paths, &self.id);
        match File::open(&path) {
            Ok(file) => file_lock::shared(&file)?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
        // A process that was killed has left its files behind.
        Self::read(paths, &path);
        Ok(())
    }

    fn summary(&self, paths: &Paths) -> SessionSummary {
        let theirs = paths.for_folder(&self.folder);
        let stored = SessionIndex::list(&theirs).unwrap_or_default().into_iter().find(|stored| stored.id == self.id);
        // Until its first entry is written, a session has no log.
        let unsaved = || SessionSummary {
            id: self.id.clone(),
            path: log_path(&theirs, &self.id),
            started: now(),
            updated: now(),
            ..SessionSummary::default()
        };
        SessionSummary { state: self.state, has_screen: self.has_screen, ..stored.unwrap_or_else(unsaved) }
    }
}

/// Gives each of these sessions its state.
pub fn mark_states(sessions: &mut [SessionSummary], live: &[LiveSession]) {
    for record in live {
        if let Some(session) = sessions.iter_mut().find(|session| session.id == record.id) {
            session.state = record.state;
            session.has_screen = record.has_screen;
        }
    }
}

/// This folder's sessions with their states, the newest first. With `everywhere`, those that are running or waiting in
/// any folder come before them.
pub fn list_with_states(paths: &Paths, everywhere: bool) -> Result<Vec<SessionSummary>> {
    let mut sessions = SessionIndex::list(paths)?;
    let live = LiveSession::list(paths);
    mark_states(&mut sessions, &live);
    for record in &live {
        let is_here = *record.folder == *paths.workspace;
        if (is_here || everywhere) && !sessions.iter().any(|session| session.id == record.id) {
            let folder = (!is_here).then(|| record.folder.clone());
            sessions.insert(0, SessionSummary { folder, ..record.summary(paths) });
        }
    }
    if everywhere {
        // By id, so that the rows do not change places at each step.
        sessions.compact_sort_by_key(|session| match session.state {
            SessionState::Running | SessionState::Waiting => (false, session.id.clone()),
            SessionState::Idle => (true, String::new()),
        });
    }
    Ok(sessions)
}

/// This process's record of the session that it is working on. Dropping it says that the session is idle.
pub struct LiveClaim {
    record: LiveSession,
    file: File,
    record_path: PathBuf,
    socket_path: PathBuf,
}

impl LiveClaim {
    pub fn new(paths: &Paths, id: &str, has_screen: bool) -> io::Result<(Self, Listener)> {
        let folder = paths.live_dir();
        files::create_private_folder(&folder)?;
        // This clears away what a crash of the same session has left.
        LiveSession::get(paths, id);
        let record = LiveSession {
            version: FORMAT_VERSION,
            program: PROGRAM_VERSION.to_owned(),
            pid: std::process::id(),
            id: id.to_owned(),
            folder: RawPath::new(&paths.workspace),
            state: SessionState::Running,
            has_screen,
        };
        // The record gets its name last, so whoever finds it also finds its lock, its content and its socket.
        let draft = tempfile::NamedTempFile::new_in(&folder)?;
        let file = draft.as_file().try_clone()?;
        file_lock::exclusive(&file)?;
        let claim = Self { record_path: record_path(paths, id), socket_path: record.socket_path(paths), record, file };
        claim.write()?;
        let listener = Listener::bind(&claim.socket_path)?;
        draft.persist(&claim.record_path)?;
        Ok((claim, listener))
    }

    pub fn id(&self) -> &str {
        &self.record.id
    }

    pub fn record_path(&self) -> &Path {
        &self.record_path
    }

    pub fn set_state(&mut self, state: SessionState) {
        if self.record.state != state {
            self.record.state = state;
            // If this fails, lists show the earlier state.
            let _ = self.write();
        }
    }

    fn write(&self) -> io::Result<()> {
        platform::write_all_at(&self.file, &serde_json::to_vec(&self.record)?, 0)
    }
}

impl Drop for LiveClaim {
    fn drop(&mut self) {
        remove_unless_replaced(&self.file, &self.record_path);
        let _ = fs::remove_file(&self.socket_path);
        // Closing is not enough while a child that is being started shares the descriptor.
        let _ = file_lock::release(&self.file);
    }
}

/// Another process may have taken the session up since `file` was opened.
fn remove_unless_replaced(file: &File, path: &Path) {
    if platform::is_file_at(file, path) {
        let _ = fs::remove_file(path);
    }
}

fn record_path(paths: &Paths, id: &str) -> PathBuf {
    paths.live_dir().join(format!("{id}.json"))
}
