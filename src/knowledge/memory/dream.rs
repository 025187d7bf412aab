//! A dream's changes, from the shelf that it works on to the disk and back again.
//!
//! They are written down whole before the first file is touched. So a crash leaves all or none, and they can be undone.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::shelf::Changes;
use super::shelf::is_journal;
use super::{FORMAT_VERSION, JOURNAL, Memories, Shelf};
use crate::config::{Places, files};
use crate::protocol::{FileDiff, FileEffect, RawPath};
use crate::text::{diff, format};

const TASK: &str = include_str!("../../../assets/prompt/dream.md");
const UNDER_WAY: &str = ".dream-pending.json";
const LAST: &str = ".dream.json";
/// Later days wait for the next dream.
const JOURNAL_BYTES: usize = 100_000;

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    changes: Changes,
    is_undo: bool,
}

pub struct Dream {
    /// For its agent's tools.
    pub memories: Memories,
    pub task: String,
    start: Shelf,
    days: Vec<String>,
}

impl Memories {
    pub fn begin_dream(&self, places: &Places, now: i64) -> Result<Option<Dream>> {
        let start = self.read()?;
        let (mut days, mut task, mut room) = (Vec::new(), TASK.trim().to_owned(), JOURNAL_BYTES);
        for memory in start.memories() {
            task += &format!("\n\n{}\nIts description: {}", memory.quote(now), memory.description);
        }
        for (key, text) in start.journal() {
            if room == 0 {
                break;
            }
            room = room.saturating_sub(text.len());
            task += &format!("\n\n{key}:\n{text}");
            days.push(key.to_owned());
        }
        task.extend(start.lint(places, now).iter().map(|fault| format!("\n\nLint: {}: {}", fault.key, fault.message)));
        let memories = Self { staged: Some(Arc::new(Mutex::new(start.clone()))), ..self.clone() };
        Ok((task.len() > TASK.len()).then_some(Dream { memories, task, start, days }))
    }

    /// Returns how many files it changed.
    pub fn end_dream(&self, dream: Dream) -> Result<usize> {
        let (_lock, mut changes) = (self.lock()?, dream.start.changes_to(&dream.memories.read()?));
        let now = self.load()?;
        ensure!(are_current(&changes, &now), "a memory was changed during the dream, so nothing of the dream was kept");
        if changes.is_empty() {
            return Ok(0);
        }
        // A day that has been folded in is put aside, not deleted. One that has grown since stays for the next dream.
        for day in dream.days.iter().filter(|day| now.text_of(day) == dream.start.text_of(day)) {
            let (text, archive) =
                (now.text_of(day).unwrap_or_default(), day.replacen(JOURNAL, &format!("{JOURNAL}/folded"), 1));
            let earlier = files::read_text(&self.path_of(&archive))?;
            changes.insert(archive, [earlier.clone(), Some(earlier.unwrap_or_default() + text)]);
            changes.insert(day.clone(), [Some(text.to_owned()), None]);
        }
        let count = shown(&changes).count();
        self.commit(changes, false).map(|()| count)
    }

    pub fn undo_dream(&self) -> Result<String> {
        let _lock = self.lock()?;
        let last = self.record(LAST)?.filter(|record| !record.is_undo).context("there is no dream to undo")?;
        let changes: Changes = last.changes.into_iter().map(|(key, [before, after])| (key, [after, before])).collect();
        let (now, count) = (self.load()?, shown(&changes).count());
        let (mut changes, since): (Changes, Changes) =
            changes.into_iter().partition(|(key, [was, _])| is_archive(key) || now.text_of(key) == was.as_deref());
        for (key, [_, folded]) in since.iter().filter(|(key, _)| is_journal(key)) {
            let newer = now.text_of(key).map(str::to_owned);
            changes.insert(
                key.clone(),
                [newer.clone(), Some(folded.clone().unwrap_or_default() + &newer.unwrap_or_default())],
            );
        }
        let kept: Vec<_> = since.into_keys().filter(|key| !is_journal(key)).collect();
        self.commit(changes, true)?;
        let done = format!("Undid the dream in {}", format::plural(count - kept.len(), "file"));
        Ok(if kept.is_empty() { done } else { format!("{done}, but not in those changed since: {}", kept.join(", ")) })
    }

    /// What the last dream or its undoing changed.
    pub fn last_dream(&self) -> Result<Vec<FileDiff>> {
        let record = self.record(LAST)?.context("there has been no dream yet")?;
        let describe = |(key, [before, after]): (&String, &[Option<String>; 2])| FileDiff {
            path: RawPath::new(std::path::PathBuf::from(key)),
            effect: match (before, after) {
                (None, _) => FileEffect::Create,
                (_, None) => FileEffect::Delete,
                _ => FileEffect::Change,
            },
            remark: None,
            diff: Some(diff(before.as_deref().unwrap_or_default(), after.as_deref().unwrap_or_default())),
        };
        Ok(shown(&record.changes).map(describe).collect())
    }

    pub(super) fn is_half_dreamt(&self) -> bool {
        self.project.join(UNDER_WAY).exists()
    }

    /// Under the lock.
    pub(super) fn complete_dream(&self) -> Result<()> {
        let Some(record) = self.record(UNDER_WAY)? else { return Ok(()) };
        record.changes.iter().try_for_each(|(key, [_, after])| self.write(key, after.as_deref()))?;
        self.write_indexes()?;
        Ok(std::fs::rename(self.project.join(UNDER_WAY), self.project.join(LAST))?)
    }

    fn commit(&self, changes: Changes, is_undo: bool) -> Result<()> {
        let record = serde_json::to_vec(&Record { version: FORMAT_VERSION, changes, is_undo })?;
        files::replace_private(&self.project.join(UNDER_WAY), &record)?;
        self.complete_dream()
    }

    fn record(&self, name: &str) -> Result<Option<Record>> {
        let path = self.project.join(name);
        let read = |bytes: Vec<u8>| {
            serde_json::from_slice::<Record>(&bytes).with_context(|| format!("{} is damaged", path.display()))
        };
        let record = std::fs::read(&path).ok().map(read).transpose()?;
        let is_sound = |it: &Record| {
            it.version <= FORMAT_VERSION && it.changes.keys().all(|key| !key.contains("/../") && !key.contains("//"))
        };
        ensure!(record.iter().all(is_sound), "{} is damaged, or from a newer deepthink-tui", path.display());
        Ok(record)
    }
}

fn are_current(changes: &Changes, shelf: &Shelf) -> bool {
    changes.iter().all(|(key, [before, _])| shelf.text_of(key) == before.as_deref())
}

fn is_archive(key: &str) -> bool {
    key.starts_with(&format!("{JOURNAL}/folded/"))
}

fn shown(changes: &Changes) -> impl Iterator<Item = (&String, &[Option<String>; 2])> {
    changes.iter().filter(|(key, _)| !is_archive(key))
}
