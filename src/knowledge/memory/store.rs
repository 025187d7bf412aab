//! A snapshot of all the memory files, and the edits that can be made to it. It does no I/O.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::{Result, bail, ensure};

use super::index_file::is_index;
use super::record::{Memory, MemoryKind};
use super::scope::{MemoryScope, scope_for_save};
use super::{JOURNAL_PREFIX, secrets};
use crate::i18n::{Context, Message, msg};
use crate::sorting::CompactCollect;
use crate::text::redact::Secrets;
use crate::text::{did_you_mean, format, head, markdown_preview, one_line, search_terms, width};

pub(super) const MAX_NAME_BYTES: usize = 100;
/// How much of a text becomes the name of a memory that a person adds.
const DERIVED_NAME_COLUMNS: usize = 28;
const MAX_BODY_BYTES: usize = 8000;
const MAX_JOURNAL_BYTES: usize = 500_000;
/// Memories at least this similar may be about the same fact.
const RELATED_SIMILARITY: f64 = 0.3;
const MAX_RELATED_HINTS: usize = 3;
const MAX_HINT_BYTES: usize = 300;

/// The text of every memory, index and journal file, by key.
#[derive(Clone, Default)]
pub struct MemoryStore {
    pub(super) files: BTreeMap<String, MemoryFile>,
    /// The key of each file that could not be read, and the reason.
    pub(super) unreadable: Vec<(String, Message)>,
    pub(super) last_recalled: BTreeMap<String, i64>,
    pub(super) secrets: Secrets,
    /// It is empty unless a dream is changing this store.
    pub(super) memories_before_dream: Vec<Memory>,
}

#[derive(Clone)]
pub(super) struct MemoryFile {
    pub text: String,
    pub modified: i64,
}

/// What the model asks to have remembered. Without a `kind` or a `scope`, a memory that is replaced keeps its own.
pub struct SaveMemoryInput {
    pub name: String,
    pub description: Option<String>,
    pub kind: Option<MemoryKind>,
    pub scope: Option<MemoryScope>,
    pub body: String,
}

/// The text of each changed file before and after, by key. `None` means that the file does not exist.
pub type MemoryFileChanges = BTreeMap<String, [Option<String>; 2]>;

impl MemoryStore {
    /// The memories that can be parsed, in the order of their keys.
    pub fn memories(&self) -> Vec<Memory> {
        self.parse_all().filter_map(|(_, memory)| memory.ok()).collect()
    }

    pub(super) fn parse_all(&self) -> impl Iterator<Item = (&str, Result<Memory>)> {
        let memory_files = self.files.iter().filter(|(key, _)| !is_journal(key) && !is_index(key));
        memory_files.map(|(key, file)| (key.as_str(), self.parse_file(key, file)))
    }

    fn parse_file(&self, key: &str, file: &MemoryFile) -> Result<Memory> {
        let mut memory = Memory::parse(key, &file.text, file.modified)?;
        memory.last_used = memory.last_used.max(self.last_recalled.get(key).copied().unwrap_or(0));
        Ok(memory)
    }

    /// The key and the text of each day of the journal, oldest first.
    pub fn journal(&self) -> impl Iterator<Item = (&str, &str)> {
        self.files.iter().filter(|(key, _)| is_journal(key)).map(|(key, file)| (key.as_str(), file.text.as_str()))
    }

    pub fn text_of(&self, key: &str) -> Option<&str> {
        self.files.get(key).map(|file| file.text.as_str())
    }

    /// Finds a memory by its name or its key. If the project and the profile both have the name, the project's wins.
    pub fn find_by_name(&self, name: &str) -> Result<Memory> {
        let memories = self.memories();
        let matches =
            |memory: &&Memory| is_same_name(&memory.name, name) || memory.key.eq_ignore_ascii_case(name.trim());
        memories.iter().rfind(matches).cloned().with_context(|| {
            let suggestion = did_you_mean(name, memories.iter().map(|memory| &*memory.name));
            msg!("knowledge-no-such-memory", name = head(name, MAX_NAME_BYTES), suggestion = suggestion)
        })
    }

    /// Saves a memory, replacing one of the same name. Returns what to tell the model.
    pub fn save(&mut self, input: SaveMemoryInput, session: &str, now: i64) -> Result<String> {
        let name = one_line(&input.name);
        let body = input.body.trim().to_owned();
        ensure!(!slug(&name).is_empty() && name.len() <= MAX_NAME_BYTES, msg!("knowledge-memory-bad-name"));
        ensure!(!body.is_empty(), msg!("knowledge-memory-no-body"));
        ensure!(body.len() <= MAX_BODY_BYTES, msg!("knowledge-memory-too-long", limit = MAX_BODY_BYTES));

        let mut same_name = self.memories();
        same_name.retain(|old| is_same_name(&old.name, &name));
        let scope = scope_for_save(&input, &same_name);
        let replaced = find_replaced(&same_name, scope, &body);
        let kind = input.kind.or(replaced.as_ref().map(|old| old.kind)).unwrap_or_default();
        let key = match &replaced {
            Some(old) if old.scope() == scope => old.key.clone(),
            Some(_) | None => self.unused_key(scope, &name),
        };
        // The old description is not kept, because it would go on telling the old fact. If there is no new one,
        // the start of the body stands in for it.
        let description = one_line(&input.description.unwrap_or_default());
        let memory =
            Memory { key, name, description, kind, body, session: session.to_owned(), updated: now, last_used: now };
        self.ensure_dream_keeps_scope(&memory)?;

        let before = self.clone();
        let replaced_file = replaced.as_ref().and_then(|old| self.files.remove(&old.key));
        let earlier_text = replaced_file.map(|file| file.text).unwrap_or_default();
        let hints = self.related_memory_hints(&memory);
        self.insert_checked(&memory.key, memory.render(&earlier_text), &before, now)?;
        let action = if replaced.is_some() { "Replaced" } else { "Saved" };
        let reach = if memory.is_in_profile() { ", for every project" } else { "" };
        Ok(format!("{action} memory {}{reach}.{hints}", memory.name))
    }

    /// Adds what a person typed, under a name of its own, so that it replaces nothing. Returns the memory and what
    /// to tell them.
    pub fn add(
        &mut self,
        text: &str,
        kind: Option<MemoryKind>,
        scope: MemoryScope,
        now: i64,
    ) -> Result<(Memory, Message)> {
        let body = text.trim().replace("\r\n", "\n").replace('\r', "\n");
        ensure!(!body.is_empty(), msg!("knowledge-memory-no-text"));
        ensure!(body.len() <= MAX_BODY_BYTES, msg!("knowledge-memory-too-long", limit = MAX_BODY_BYTES));
        let memories = self.memories();
        if let Some(same) = memories.iter().find(|old| old.scope() == scope && old.content() == body) {
            return Ok((
                same.clone(),
                msg!("knowledge-memory-already-saved", name = &same.name, reach = scope.reach()),
            ));
        }
        let stem = derive_name(&body);
        let mut name = stem.clone();
        let mut number = 1;
        while memories.iter().any(|old| is_same_name(&old.name, &name)) {
            number += 1;
            name = format!("{stem}-{number}");
        }
        let default_kind = match scope {
            MemoryScope::Personal => MemoryKind::User,
            MemoryScope::Folder => MemoryKind::Project,
        };
        let kind = Some(kind.unwrap_or(default_kind));
        self.save(SaveMemoryInput { name: name.clone(), description: None, kind, scope: Some(scope), body }, "", now)?;
        Ok((self.find_by_name(&name)?, msg!("knowledge-memory-added", name = name, reach = scope.reach())))
    }

    /// A key for a new memory. Case is ignored, because some file systems ignore it.
    pub(super) fn unused_key(&self, scope: MemoryScope, name: &str) -> String {
        let is_taken = |key: &str| {
            let mut existing = self.files.keys().chain(self.unreadable.iter().map(|(key, _)| key));
            is_index(key) || existing.any(|existing| existing.eq_ignore_ascii_case(key))
        };
        let stem = format!("{}/{}", scope.key_prefix(), slug_or_default(name));
        let mut key = format!("{stem}.md");
        let mut number = 1;
        while is_taken(&key) {
            number += 1;
            key = format!("{stem}-{number}.md");
        }
        key
    }

    /// Points the model to other memories that the new one may correct.
    fn related_memory_hints(&self, memory: &Memory) -> String {
        let words = search_terms::word_set(&memory.body);
        let hint = |other: &Memory| {
            let has_same_name = is_same_name(&other.name, &memory.name);
            if !has_same_name && !is_related(&words, other) {
                return None;
            }
            let name = if has_same_name { &other.key } else { &other.name };
            let fact = markdown_preview(other.content(), MAX_HINT_BYTES);
            Some(format!("\n`{name}` says: {fact} If this corrects it, forget `{name}`."))
        };
        self.memories().iter().filter_map(hint).take(MAX_RELATED_HINTS).collect()
    }

    /// Removes the memory and the journal entries with this name.
    pub fn forget(&mut self, name: &str) -> Result<Message> {
        let was_in_journal = self.remove_journal_entry(name);
        match self.find_by_name(name) {
            Ok(memory) => {
                self.files.remove(&memory.key);
                Ok(msg!("knowledge-forgot-memory", name = memory.name))
            }
            Err(_) if was_in_journal => Ok(msg!("knowledge-forgot-journal-entry", name = name)),
            Err(error) => Err(error),
        }
    }

    /// Applies a person's edit to a file, provided that it still holds `expected`. Without `text` the file is deleted.
    pub fn edit(&mut self, key: &str, expected: &str, text: Option<String>, now: i64) -> Result<()> {
        let before = self.clone();
        let current = self.files.remove(key).with_context(|| msg!("knowledge-memory-gone"))?;
        ensure!(current.text == expected, msg!("knowledge-memory-edit-conflict"));
        let Some(text) = text else { return Ok(()) };
        if !is_journal(key) {
            Memory::parse(key, &text, now)?;
        }
        self.insert_checked(key, format!("{}\n", text.trim_end()), &before, now)
    }

    /// Adds an observation to today's journal, replacing any earlier one of the same name. Its errors go only
    /// to the model.
    pub fn add_journal_entry(&mut self, name: &str, observation: &str, session: &str, now: i64) -> Result<()> {
        ensure!(!observation.trim().is_empty(), "give the observation as `body`");
        ensure!(observation.len() <= MAX_BODY_BYTES, "an observation is at most {MAX_BODY_BYTES} bytes");
        secrets::ensure_no_secrets(observation, &self.secrets)?;
        self.remove_journal_entry(name);
        let name = one_line(head(name, MAX_NAME_BYTES)).replace(']', "");
        let local_time = format::local_time(now);
        let (day, time) = local_time.split_once(' ').unwrap_or_default();
        let empty_file = MemoryFile { text: String::new(), modified: now };
        let file = self.files.entry(format!("{JOURNAL_PREFIX}/{day}.md")).or_insert(empty_file);
        ensure!(file.text.len() < MAX_JOURNAL_BYTES, msg!("knowledge-journal-full"));
        let entry = format!("- {time} [{name}] {} (session {session})", one_line(observation));
        file.text = format!("{}\n{entry}\n", file.text.trim_end()).trim_start().to_owned();
        Ok(())
    }

    /// Returns whether the journal had an entry with this name.
    fn remove_journal_entry(&mut self, name: &str) -> bool {
        let has_name = |line: &str| journal_entry_name(line).is_some_and(|entry_name| is_same_name(entry_name, name));
        let mut was_found = false;
        for (key, file) in &mut self.files {
            if is_journal(key) && file.text.lines().any(has_name) {
                file.text = file.text.lines().filter(|line| !has_name(line)).map(|line| format!("{line}\n")).collect();
                was_found = true;
            }
        }
        was_found
    }

    pub(super) fn changes_to(&self, after: &Self) -> MemoryFileChanges {
        let keys: BTreeSet<_> = self.files.keys().chain(after.files.keys()).compact_collect();
        let mut changes = MemoryFileChanges::new();
        for key in keys {
            let old_text = self.text_of(key);
            let new_text = after.text_of(key);
            if old_text != new_text {
                changes.insert(key.clone(), [old_text.map(str::to_owned), new_text.map(str::to_owned)]);
            }
        }
        changes
    }

    /// Inserts a file, and fails if it holds a secret or makes its scope grow past a cap. A change that makes nothing
    /// larger is accepted even past a cap, so that a full memory can still be corrected.
    pub(super) fn insert_checked(&mut self, key: &str, text: String, before: &Self, now: i64) -> Result<()> {
        secrets::ensure_no_secrets(&text, &self.secrets)?;
        self.files.insert(key.to_owned(), MemoryFile { text, modified: now });
        let scope = key.split('/').next().unwrap_or_default();
        if self.has_grown_past_cap(before, scope)
            && let Some(excess) = self.describe_cap_exceeded(scope)
        {
            bail!(msg!("knowledge-memory-full", excess = excess));
        }
        Ok(())
    }
}

pub(super) fn is_journal(key: &str) -> bool {
    key.strip_prefix(JOURNAL_PREFIX).is_some_and(|rest| rest.starts_with('/'))
}

/// The name in a line such as `- 09:15 [name] observation`.
fn journal_entry_name(line: &str) -> Option<&str> {
    let (_, rest) = line.split_once(" [")?;
    let (name, _) = rest.split_once(']')?;
    if name.is_empty() { None } else { Some(name) }
}

pub(super) fn is_related(words: &HashSet<String>, memory: &Memory) -> bool {
    search_terms::jaccard_similarity(words, &search_terms::word_set(memory.content())) >= RELATED_SIMILARITY
}

/// Ignores case and separators but not other punctuation: `Deploy Day` is `deploy-day`, but `C++` is not `C#`.
pub(super) fn is_same_name(first: &str, second: &str) -> bool {
    let normalize = |name: &str| name.trim().trim_end_matches(".md").to_lowercase().replace([' ', '_'], "-");
    normalize(first) == normalize(second)
}

/// A form of the name that is safe as a file name.
pub(super) fn slug(name: &str) -> String {
    let name = name.to_lowercase();
    let words: Vec<_> = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    words.join("-")
}

fn slug_or_default(name: &str) -> String {
    let slug = slug(name);
    if slug.is_empty() { "note".to_owned() } else { slug }
}

/// A name from the first words of a text.
fn derive_name(text: &str) -> String {
    let slug = slug_or_default(text);
    let (start, rest) = width::split_at_width(&slug, DERIVED_NAME_COLUMNS);
    let is_cut_inside_word = rest.starts_with(|c: char| c.is_ascii_alphanumeric());
    let name = match start.rsplit_once('-') {
        Some((whole_words, _)) if is_cut_inside_word => whole_words,
        Some(_) | None => start.trim_end_matches('-'),
    };
    // Room is left for a number.
    head(name, MAX_NAME_BYTES - 10).to_owned()
}

/// The memory that a save to `scope` replaces, of those that have its name.
fn find_replaced(same_name: &[Memory], scope: MemoryScope, body: &str) -> Option<Memory> {
    // A fact may move from the project to the profile. It never moves the other way, because what one project learns
    // must take nothing away from the others.
    let words = search_terms::word_set(body);
    let moves_to_profile = |old: &&Memory| !old.is_in_profile() && is_related(&words, old);
    same_name.iter().rfind(|old| old.scope() == scope).or_else(|| same_name.iter().find(moves_to_profile)).cloned()
}
