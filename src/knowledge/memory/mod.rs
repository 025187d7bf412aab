//! Long-term memories and the user's profile, kept as Markdown files that people may edit. The files are the only copy.
//!
//! Every change loads them all into a [`MemoryStore`], edits that, and writes the files that differ. A dream, in which
//! a model consolidates the memories, edits one store from start to end, so none of it is on disk until all of it is.
//!
//! A memory's key is its scope and its file name, such as `profile/editor.md` for a personal one, or
//! `project/deploy.md` for one of this folder.

mod dream;
mod import;
mod index_file;
mod lint;
mod recall;
mod record;
mod scope;
mod secrets;
mod startup;
mod store;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

pub use import::has_import_source;
pub use recall::RecalledMemory;
pub use record::{Memory, MemoryKind};
pub use scope::MemoryScope;
pub use store::{MemoryStore, SaveMemoryInput};

use self::store::MemoryFile;
use crate::config::{Settings, files};
use crate::i18n::{Context, Message, msg};
use crate::process::lock;
use crate::sorting::CompactSort;
use crate::text::redact::Secrets;

const FORMAT_VERSION: u32 = 1;
const PROFILE_SCOPE: &str = "profile";
const PROJECT_SCOPE: &str = "project";
const JOURNAL_PREFIX: &str = "project/journal";
const RECALL_TIMES_FILE: &str = ".uses.json";

/// Reads and writes the memory folders: the profile, which all projects share, and this project's.
#[derive(Clone)]
pub struct MemoryFolders {
    profile_dir: PathBuf,
    project_dir: PathBuf,
    secrets: Secrets,
    /// During a dream, reads and writes go to this store instead of the files.
    staged_dream: Option<Arc<Mutex<MemoryStore>>>,
}

/// The content of `.uses.json`, which also carries the version of the folder's format.
#[derive(Serialize, Deserialize)]
struct MemoryRecallTimes {
    version: u32,
    /// When each memory was last recalled, by key.
    used: BTreeMap<String, i64>,
}

impl MemoryFolders {
    pub fn new(settings: &Settings) -> Self {
        Self {
            profile_dir: settings.paths.data_home.join("memory"),
            project_dir: settings.paths.project_data_dir().join("memory"),
            secrets: settings.secrets.clone(),
            staged_dream: None,
        }
    }

    pub fn is_dreaming(&self) -> bool {
        self.staged_dream.is_some()
    }

    /// A quick check that reads no file. If it is false, there are no memories.
    pub fn may_have_any(&self) -> bool {
        self.profile_dir.is_dir() || self.project_dir.is_dir()
    }

    /// This never waits for the lock.
    pub fn read(&self) -> Result<MemoryStore> {
        match &self.staged_dream {
            Some(staged) => Ok(lock(staged).clone()),
            None if self.has_pending_dream() => self.load_with_pending_dream(),
            None => self.load(),
        }
    }

    /// Runs `work` on the current memories and saves its changes. If it fails, nothing is saved.
    pub fn update<T>(&self, work: impl FnOnce(&mut MemoryStore) -> Result<T>) -> Result<T> {
        if let Some(staged) = &self.staged_dream {
            let mut store = lock(staged).clone();
            let result = work(&mut store)?;
            *lock(staged) = store;
            return Ok(result);
        }
        let _lock = self.lock()?;
        let before = self.load()?;
        let mut after = before.clone();
        let result = work(&mut after)?;
        // Deletions come last, so that a failure cannot lose a memory that is being moved.
        let mut changes = Vec::from_iter(before.changes_to(&after));
        changes.compact_sort_by_key(|(_, [_, text])| text.is_none());
        for (key, [_, text]) in changes {
            self.write_or_delete(&key, text.as_deref())?;
        }
        self.write_indexes()?;
        Ok(result)
    }

    /// Records that these memories were used, which keeps them from fading.
    pub fn mark_recalled(&self, keys: &[String], now: i64) -> Result<()> {
        let _lock = self.lock()?;
        let mut recall_times = self.read_recall_times()?;
        recall_times.used.retain(|key, _| self.path_of(key).exists());
        recall_times.used.extend(keys.iter().map(|key| (key.clone(), now)));
        self.write_recall_times(&recall_times)
    }

    pub fn path_of(&self, key: &str) -> PathBuf {
        let (scope, name) = key.split_once('/').unwrap_or((key, ""));
        let folder = if scope == PROFILE_SCOPE { &self.profile_dir } else { &self.project_dir };
        folder.join(name)
    }

    /// Takes the lock, and finishes a dream that was interrupted. All projects share one lock, as they share
    /// the profile.
    fn lock(&self) -> Result<files::FileLockGuard> {
        let guard = files::lock(&self.lock_path()).with_context(|| msg!("knowledge-memory-lock-failed"))?;
        self.apply_pending_dream()?;
        Ok(guard)
    }

    /// As [`Self::lock`], but gives `None` if `should_stop` returns true while another instance holds the lock.
    fn lock_unless_stopped(&self, should_stop: &dyn Fn() -> bool) -> Result<Option<files::FileLockGuard>> {
        let guard = files::lock_unless_stopped(&self.lock_path(), should_stop)
            .with_context(|| msg!("knowledge-memory-lock-failed"))?;
        if guard.is_some() {
            self.apply_pending_dream()?;
        }
        Ok(guard)
    }

    fn lock_path(&self) -> PathBuf {
        self.profile_dir.join(".lock")
    }

    fn load(&self) -> Result<MemoryStore> {
        let mut store = MemoryStore {
            last_recalled: self.read_recall_times()?.used,
            secrets: self.secrets.clone(),
            ..Default::default()
        };
        for folder in [PROFILE_SCOPE, PROJECT_SCOPE, JOURNAL_PREFIX] {
            let Ok(entries) = fs::read_dir(self.path_of(&format!("{folder}/"))) else { continue };
            for entry in entries.flatten() {
                let name = entry.file_name().to_string_lossy().into_owned();
                if name.starts_with('.') || !name.to_lowercase().ends_with(".md") {
                    continue;
                }
                let key = format!("{folder}/{name}");
                let modified = entry.metadata().map_or(0, |metadata| super::ingest::modified_ms(&metadata));
                match files::read_text(&entry.path()) {
                    Ok(Some(text)) => {
                        let text = text.replace("\r\n", "\n").replace('\r', "\n");
                        store.files.insert(key, MemoryFile { text, modified });
                    }
                    Ok(None) => {}
                    Err(error) => store.unreadable.push((key, Message::from(&error))),
                }
            }
        }
        Ok(store)
    }

    /// A missing or damaged file counts as empty. Only a newer format is an error.
    fn read_recall_times(&self) -> Result<MemoryRecallTimes> {
        let text = files::read_text(&self.project_dir.join(RECALL_TIMES_FILE)).ok().flatten().unwrap_or_default();
        let stored: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
        let is_newer = stored["version"].as_u64().is_some_and(|version| version > u64::from(FORMAT_VERSION));
        ensure!(!is_newer, msg!("knowledge-memory-newer-format"));
        Ok(serde_json::from_value(stored)
            .unwrap_or(MemoryRecallTimes { version: FORMAT_VERSION, used: BTreeMap::new() }))
    }

    fn write_recall_times(&self, recall_times: &MemoryRecallTimes) -> Result<()> {
        files::write_private_atomically(&self.project_dir.join(RECALL_TIMES_FILE), &serde_json::to_vec(recall_times)?)
    }

    fn write_or_delete(&self, key: &str, text: Option<&str>) -> Result<()> {
        let path = self.path_of(key);
        match text {
            Some(text) => files::write_private_atomically(&path, text.as_bytes()),
            None if !path.exists() => Ok(()),
            None => fs::remove_file(&path).with_context(|| msg!("knowledge-delete-failed", path = path.display())),
        }
    }

    /// Brings each `MEMORY.md` up to date, and makes sure that the folder's format version is on disk.
    fn write_indexes(&self) -> Result<()> {
        for (key, text) in self.load()?.stale_indexes() {
            self.write_or_delete(&key, Some(&text))?;
        }
        if !self.project_dir.join(RECALL_TIMES_FILE).exists() {
            self.write_recall_times(&self.read_recall_times()?)?;
        }
        Ok(())
    }
}
