//! Starts, commits and undoes a dream: a run in which a model merges the memories and folds the journal into them.
//!
//! A dream's changes are logged in full before the first memory file is touched. So a crash leaves all of them or none,
//! and they can be undone.

use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::store::{MemoryFile, MemoryFileChanges, is_journal};
use super::{FORMAT_VERSION, JOURNAL_PREFIX, MemoryFolders, MemoryStore};
use crate::config::{Paths, files};
use crate::i18n::{Context, Message, msg};
use crate::protocol::{FileDiff, FileEffect, RawPath};
use crate::session::now;
use crate::text::diff;

const DREAM_PROMPT: &str = include_str!("../../../assets/prompt/dream.md");
const PENDING_DREAM_FILE: &str = ".dream-pending.json";
const LAST_DREAM_FILE: &str = ".dream.json";
/// Once the prompt has this much of the journal, the later days wait for the next dream.
const MAX_JOURNAL_BYTES_PER_DREAM: usize = 100_000;

/// The stored record of what a dream, or the undoing of one, changes.
#[derive(Serialize, Deserialize)]
struct DreamChangeLog {
    version: u32,
    changes: MemoryFileChanges,
    is_undo: bool,
}

/// A dream in progress.
pub struct MemoryConsolidation {
    /// The staged memories that the dream's agent reads and changes.
    pub memories: MemoryFolders,
    pub prompt: String,
    initial_store: MemoryStore,
    /// The days of the journal that the prompt includes.
    journal_keys: Vec<String>,
}

impl MemoryFolders {
    /// Returns `None` if there is nothing to consolidate.
    pub fn begin_dream(&self, paths: &Paths, now: i64) -> Result<Option<MemoryConsolidation>> {
        let initial_store = self.read()?;
        let mut prompt = DREAM_PROMPT.trim().to_owned();
        for memory in initial_store.memories() {
            prompt += &format!("\n\n{}\nIts description: {}", memory.format_for_model(now), memory.description);
        }
        let mut journal_keys = Vec::new();
        let mut journal_bytes = 0;
        for (key, text) in initial_store.journal() {
            if journal_bytes >= MAX_JOURNAL_BYTES_PER_DREAM {
                break;
            }
            journal_bytes += text.len();
            prompt += &format!("\n\n{key}:\n{text}");
            journal_keys.push(key.to_owned());
        }
        for issue in initial_store.lint(paths, now) {
            prompt += &format!("\n\nLint: {}: {}", issue.key, issue.message);
        }
        if prompt.len() <= DREAM_PROMPT.len() {
            return Ok(None);
        }
        let staged = MemoryStore { memories_before_dream: initial_store.memories(), ..initial_store.clone() };
        let memories = Self { staged_dream: Some(Arc::new(Mutex::new(staged))), ..self.clone() };
        Ok(Some(MemoryConsolidation { memories, prompt, initial_store, journal_keys }))
    }

    /// Writes the dream's changes to disk, and returns how many files they affect. If `should_stop` ends the wait for
    /// the lock, it changes nothing and returns `None`.
    pub fn end_dream(&self, dream: MemoryConsolidation, should_stop: &dyn Fn() -> bool) -> Result<Option<usize>> {
        let Some(_lock) = self.lock_unless_stopped(should_stop)? else { return Ok(None) };
        let mut changes = dream.initial_store.changes_to(&dream.memories.read()?);
        let current = self.load()?;
        ensure!(applies_cleanly(&changes, &current), msg!("knowledge-dream-conflict"));
        if changes.is_empty() {
            return Ok(Some(0));
        }
        // A day that the dream has read is archived, not deleted. One that has grown since stays for the next dream.
        for day in &dream.journal_keys {
            if current.text_of(day) != dream.initial_store.text_of(day) {
                continue;
            }
            let text = current.text_of(day).unwrap_or_default();
            let archive_key = day.replacen(JOURNAL_PREFIX, &format!("{JOURNAL_PREFIX}/folded"), 1);
            let archived = files::read_text(&self.path_of(&archive_key))?;
            let extended = archived.clone().unwrap_or_default() + text;
            changes.insert(archive_key, [archived, Some(extended)]);
            changes.insert(day.clone(), [Some(text.to_owned()), None]);
        }
        let count = visible_changes(&changes).count();
        self.commit_dream(changes, false)?;
        Ok(Some(count))
    }

    /// Reverts the last dream, except in the memories that have changed since. Returns what to tell the user.
    pub fn undo_dream(&self) -> Result<Message> {
        let _lock = self.lock()?;
        let last_dream = self.read_change_log(LAST_DREAM_FILE)?.filter(|log| !log.is_undo);
        let last_dream = last_dream.with_context(|| msg!("knowledge-no-dream-to-undo"))?;
        let current = self.load()?;
        let mut changes = MemoryFileChanges::new();
        let mut changed_since = Vec::new();
        for (key, [before, after]) in last_dream.changes {
            let current_text = current.text_of(&key);
            if is_archive(&key) || current_text == after.as_deref() {
                changes.insert(key, [after, before]);
            } else if is_journal(&key) {
                // The day has new entries, so the restored ones go before them.
                let merged = before.unwrap_or_default() + current_text.unwrap_or_default();
                changes.insert(key, [current_text.map(str::to_owned), Some(merged)]);
            } else {
                changed_since.push(key);
            }
        }
        let files = msg!("common-files", count = visible_changes(&changes).count());
        self.commit_dream(changes, true)?;
        if changed_since.is_empty() {
            Ok(msg!("knowledge-dream-undone", files = files))
        } else {
            Ok(msg!("knowledge-dream-partly-undone", files = files, changed = Message::list(changed_since)))
        }
    }

    /// What the last dream, or the undoing of it, changed.
    pub fn last_dream_diffs(&self) -> Result<Vec<FileDiff>> {
        let log = self.read_change_log(LAST_DREAM_FILE)?.with_context(|| msg!("knowledge-no-dream-yet"))?;
        let mut diffs = Vec::new();
        for (key, [before, after]) in visible_changes(&log.changes) {
            let effect = match (before, after) {
                (None, _) => FileEffect::Create,
                (Some(_), None) => FileEffect::Delete,
                (Some(_), Some(_)) => FileEffect::Change,
            };
            diffs.push(FileDiff {
                path: RawPath::new(std::path::PathBuf::from(key)),
                effect,
                remark: None,
                diff: Some(diff(before.as_deref().unwrap_or_default(), after.as_deref().unwrap_or_default())),
            });
        }
        Ok(diffs)
    }

    pub(super) fn has_pending_dream(&self) -> bool {
        self.project_dir.join(PENDING_DREAM_FILE).exists()
    }

    /// Finishes a dream that was interrupted. While another instance has the lock, it is finished only in the result.
    pub(super) fn load_with_pending_dream(&self) -> Result<MemoryStore> {
        let _lock = self.lock_unless_stopped(&|| true)?;
        // The log is read first, because it goes once the lock's holder has written all the files.
        let changes = self.read_change_log(PENDING_DREAM_FILE)?.map(|log| log.changes).unwrap_or_default();
        let mut store = self.load()?;
        for (key, [_, after]) in visible_changes(&changes) {
            match after {
                Some(text) => store.files.insert(key.clone(), MemoryFile { text: text.clone(), modified: now() }),
                None => store.files.remove(key),
            };
        }
        Ok(store)
    }

    /// Carries out the logged changes, if there are any. It is safe to repeat. The caller must hold the lock.
    pub(super) fn apply_pending_dream(&self) -> Result<()> {
        let Some(log) = self.read_change_log(PENDING_DREAM_FILE)? else { return Ok(()) };
        for (key, [_, after]) in &log.changes {
            self.write_or_delete(key, after.as_deref())?;
        }
        self.write_indexes()?;
        Ok(std::fs::rename(self.project_dir.join(PENDING_DREAM_FILE), self.project_dir.join(LAST_DREAM_FILE))?)
    }

    fn commit_dream(&self, changes: MemoryFileChanges, is_undo: bool) -> Result<()> {
        let log = serde_json::to_vec(&DreamChangeLog { version: FORMAT_VERSION, changes, is_undo })?;
        files::write_private_atomically(&self.project_dir.join(PENDING_DREAM_FILE), &log)?;
        self.apply_pending_dream()
    }

    fn read_change_log(&self, name: &str) -> Result<Option<DreamChangeLog>> {
        let path = self.project_dir.join(name);
        let Ok(bytes) = std::fs::read(&path) else { return Ok(None) };
        let log: DreamChangeLog = serde_json::from_slice(&bytes)
            .with_context(|| msg!("knowledge-dream-log-damaged", path = path.display()))?;
        // Keys become paths, so they must not lead out of the memory folders.
        let has_safe_keys = log.changes.keys().all(|key| !key.contains("/../") && !key.contains("//"));
        ensure!(
            log.version <= FORMAT_VERSION && has_safe_keys,
            msg!("knowledge-dream-log-unusable", path = path.display())
        );
        Ok(Some(log))
    }
}

/// Whether every file still holds the text that the changes start from.
fn applies_cleanly(changes: &MemoryFileChanges, store: &MemoryStore) -> bool {
    changes.iter().all(|(key, [before, _])| store.text_of(key) == before.as_deref())
}

fn is_archive(key: &str) -> bool {
    key.starts_with(&format!("{JOURNAL_PREFIX}/folded/"))
}

/// The changes that are shown to the user, which leaves out the journal's archive.
fn visible_changes(changes: &MemoryFileChanges) -> impl Iterator<Item = (&String, &[Option<String>; 2])> {
    changes.iter().filter(|(key, _)| !is_archive(key))
}
