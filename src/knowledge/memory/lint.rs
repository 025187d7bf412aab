//! Finds likely problems in the memories, such as duplicates and dead paths, without asking a model.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use super::record::{DAY_MS, Memory};
use super::{MemoryStore, PROFILE_SCOPE, PROJECT_SCOPE};
use crate::config::Paths;
use crate::i18n::{Message, MessageId, id, msg};
use crate::text::search_terms;

const DUPLICATE_SIMILARITY: f64 = 0.8;
const SAME_SUBJECT_SIMILARITY: f64 = 0.55;
/// Two memories on one subject that differ in no more words than this probably give different values for one fact.
const MAX_CONFLICT_WORDS: usize = 4;
const NEGATIONS: [&str; 9] = ["not ", "n't ", "never ", "no longer", "avoid ", "不", "别", "禁止", "没有"];

/// A likely problem with one memory file.
pub struct MemoryLintIssue {
    pub key: String,
    /// The kind of problem as JSON names it, such as `dead_path`.
    pub kind: &'static str,
    /// The kind of problem as people read it.
    pub label: MessageId,
    pub message: Message,
}

#[derive(Clone, Copy)]
enum LintKind {
    Unreadable,
    DeadPath,
    Expired,
    Duplicate,
    Conflict,
    StaleIndex,
    OverCap,
}

impl MemoryLintIssue {
    fn new(key: &str, kind: LintKind, message: Message) -> Self {
        let (kind, label) = match kind {
            LintKind::Unreadable => ("unreadable", id!("knowledge-lint-kind-unreadable")),
            LintKind::DeadPath => ("dead_path", id!("knowledge-lint-kind-dead-path")),
            LintKind::Expired => ("expired", id!("knowledge-lint-kind-expired")),
            LintKind::Duplicate => ("duplicate", id!("knowledge-lint-kind-duplicate")),
            LintKind::Conflict => ("conflict", id!("knowledge-lint-kind-conflict")),
            LintKind::StaleIndex => ("stale_index", id!("knowledge-lint-kind-stale-index")),
            LintKind::OverCap => ("over_cap", id!("knowledge-lint-kind-over-cap")),
        };
        Self { key: key.to_owned(), kind, label, message }
    }
}

/// A memory with the set of its words, which is computed once for all comparisons.
struct MemoryWords {
    memory: Memory,
    words: HashSet<String>,
}

impl MemoryStore {
    pub fn lint(&self, paths: &Paths, now: i64) -> Vec<MemoryLintIssue> {
        let mut issues = Vec::new();
        let mut report = |key: &str, kind, message| issues.push(MemoryLintIssue::new(key, kind, message));
        for (key, reason) in &self.unreadable {
            report(key, LintKind::Unreadable, reason.clone());
        }
        let mut memories = Vec::new();
        for (key, parsed) in self.parse_all() {
            match parsed {
                Ok(memory) => memories.push(MemoryWords { words: search_terms::word_set(memory.content()), memory }),
                Err(error) => report(key, LintKind::Unreadable, Message::from(&error)),
            }
        }
        for (index, current) in memories.iter().enumerate() {
            let memory = &current.memory;
            for path in mentioned_paths(memory).filter(|path| is_dead_path(path, memory, paths)) {
                report(&memory.key, LintKind::DeadPath, msg!("knowledge-lint-dead-path", path = path));
            }
            if let Some(lifetime) = memory.lifetime_days()
                && memory.has_faded(now)
            {
                let days = (now - memory.last_used) / DAY_MS;
                let message =
                    msg!("knowledge-lint-expired", days = days, kind = memory.kind.label(), lifetime = lifetime);
                report(&memory.key, LintKind::Expired, message);
            }
            for earlier in &memories[..index] {
                if let Some((kind, message)) = compare(current, earlier) {
                    report(&memory.key, kind, message);
                }
            }
        }
        for (key, _) in self.stale_indexes() {
            report(&key, LintKind::StaleIndex, msg!("knowledge-lint-stale-index"));
        }
        for scope in [PROFILE_SCOPE, PROJECT_SCOPE] {
            if let Some(message) = self.describe_cap_exceeded(scope) {
                report(scope, LintKind::OverCap, message);
            }
        }
        issues
    }
}

/// Reports whether `current` seems to repeat or to contradict `other`.
fn compare(current: &MemoryWords, other: &MemoryWords) -> Option<(LintKind, Message)> {
    let similarity = search_terms::jaccard_similarity(&current.words, &other.words);
    let disagree = numbers_and_negation(&current.memory) != numbers_and_negation(&other.memory);
    if similarity >= DUPLICATE_SIMILARITY && !disagree {
        return Some((LintKind::Duplicate, msg!("knowledge-lint-duplicate", other = &other.memory.key)));
    }
    let may_conflict = if similarity >= SAME_SUBJECT_SIMILARITY {
        disagree || current.words.symmetric_difference(&other.words).count() <= MAX_CONFLICT_WORDS
    } else {
        // The texts differ widely, although they claim to be about the same thing.
        current.memory.name == other.memory.name || current.memory.description == other.memory.description
    };
    if may_conflict {
        Some((LintKind::Conflict, msg!("knowledge-lint-conflict", other = &other.memory.key)))
    } else {
        None
    }
}

/// The numbers in a memory, and whether it has a negation. Similar memories that differ in these probably disagree.
fn numbers_and_negation(memory: &Memory) -> (HashSet<&str>, bool) {
    let numbers = memory.content().split(|c: char| !c.is_ascii_digit()).filter(|number| !number.is_empty());
    (numbers.collect(), NEGATIONS.iter().any(|word| memory.content().to_lowercase().contains(word)))
}

/// The file paths in a memory. Chinese puts no space after a path, so a path is taken to end at its extension.
fn mentioned_paths(memory: &Memory) -> impl Iterator<Item = &str> {
    static PATH: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[^\s`]*://\S*|[~A-Za-z0-9_.@-]*(/[\w.-]+)*?/[\w.-]+\.[A-Za-z][A-Za-z0-9]{0,4}")
            .expect("a built-in pattern")
    });
    PATH.find_iter(memory.content())
        .map(|found| found.as_str())
        .filter(|path| !path.contains("://") && !path.contains('@'))
}

/// Whether `path` is meant as a file on this machine, and does not exist.
fn is_dead_path(path: &str, memory: &Memory, paths: &Paths) -> bool {
    const COMMON_FOLDERS: [&str; 8] = ["src", "lib", "docs", "test", "tests", "scripts", "app", "config"];
    let first_folder: String = path.split_inclusive('/').take(if path.starts_with('/') { 2 } else { 1 }).collect();
    // `vercel/next.js` is not a path. One must be quoted as code, or begin with a folder that exists or is common.
    let is_meant_as_path = paths.absolute(&first_folder).is_dir()
        || COMMON_FOLDERS.contains(&first_folder.trim_end_matches('/'))
        || memory.content().contains(&format!("`{path}"));
    // A relative path in the profile may belong to any project.
    let can_be_checked = !memory.is_in_profile() || path.starts_with(['/', '~']);
    // The pattern finds only the end of a path that has a space in it.
    let ends_an_existing_path =
        memory.content().split('`').any(|quoted| quoted.ends_with(path) && paths.absolute(quoted).exists());
    is_meant_as_path && can_be_checked && !ends_an_existing_path && !paths.absolute(path).exists()
}
