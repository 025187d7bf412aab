//! What is likely wrong with the memories, found with no model.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use super::record::{DAY_MS, Memory};
use super::{PROFILE, PROJECT, Shelf};
use crate::config::Places;
use crate::text::terms;

const DUPLICATE: f64 = 0.8;
const SAME_SUBJECT: f64 = 0.55;
const NEGATIONS: [&str; 9] = ["not ", "n't ", "never ", "no longer", "avoid ", "不", "别", "禁止", "没有"];

pub struct Fault {
    pub key: String,
    /// `dead_path`, `duplicate`, `conflict`, `expired`, `stale_index`, `over_cap` or `unreadable`.
    pub kind: &'static str,
    pub message: String,
}

impl Shelf {
    pub fn lint(&self, places: &Places, now: i64) -> Vec<Fault> {
        let mut faults = Vec::new();
        let mut found = |key: &str, kind, message| faults.push(Fault { key: key.to_owned(), kind, message });
        self.unreadable.iter().for_each(|(key, why)| found(key, "unreadable", why.clone()));
        for (key, error) in self.parsed().filter_map(|(key, memory)| Some((key, memory.err()?))) {
            found(key, "unreadable", format!("{error:#}"));
        }
        let all: Vec<_> = self.memories().into_iter().map(|it| (terms::set_of(it.fact()), it)).collect();
        for (at, (words, memory)) in all.iter().enumerate() {
            for path in paths_in(memory).filter(|path| is_dead(path, memory, places)) {
                found(&memory.key, "dead_path", format!("{path} does not exist"));
            }
            if let Some(days) = memory.kind.lifetime_days().filter(|_| memory.has_faded(now)) {
                let (idle, kind) = ((now - memory.used) / DAY_MS, memory.kind.name());
                found(
                    &memory.key,
                    "expired",
                    format!("it has not been used for {idle} days, and a {kind} memory lasts {days}"),
                );
            }
            for (theirs, other) in &all[..at] {
                let (likeness, disagree) = (terms::likeness(words, theirs), claims(memory) != claims(other));
                let is_same_subject =
                    likeness >= SAME_SUBJECT || memory.name == other.name || memory.description == other.description;
                match (likeness >= DUPLICATE && !disagree, is_same_subject) {
                    (true, _) => found(&memory.key, "duplicate", format!("it says the same as {}", other.key)),
                    (_, true)
                        if disagree || words.symmetric_difference(theirs).count() <= 4 || likeness < SAME_SUBJECT =>
                    {
                        found(&memory.key, "conflict", format!("it may contradict {}", other.key));
                    }
                    _ => {}
                }
            }
        }
        for (key, _) in self.stale_indexes() {
            found(
                &key,
                "stale_index",
                "it does not list the files as they are; the next change rewrites it".to_owned(),
            );
        }
        [PROFILE, PROJECT]
            .iter()
            .for_each(|scope| self.excess(scope).into_iter().for_each(|excess| found(scope, "over_cap", excess)));
        faults
    }
}

/// Its numbers, and whether it says no.
fn claims(memory: &Memory) -> (HashSet<&str>, bool) {
    let numbers = memory.fact().split(|c: char| !c.is_ascii_digit()).filter(|number| !number.is_empty());
    (numbers.collect(), NEGATIONS.iter().any(|word| memory.fact().to_lowercase().contains(word)))
}

/// In Chinese a path runs on into the sentence, so it is cut at its extension.
fn paths_in(memory: &Memory) -> impl Iterator<Item = &str> {
    static PATH: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[^\s`]*://\S*|[~A-Za-z0-9_.@-]*(/[\w.-]+)*?/[\w.-]+\.[A-Za-z][A-Za-z0-9]{0,4}")
            .expect("a built-in pattern")
    });
    PATH.find_iter(memory.fact())
        .map(|found| found.as_str())
        .filter(|path| !path.contains("://") && !path.contains('@'))
}

/// `vercel/next.js` is no path: one has to be quoted as code, or begin with a folder that is there or is a usual one.
fn is_dead(path: &str, memory: &Memory, places: &Places) -> bool {
    const USUAL: [&str; 8] = ["src", "lib", "docs", "test", "tests", "scripts", "app", "config"];
    let first = path.split_inclusive('/').take(if path.starts_with('/') { 2 } else { 1 }).collect::<String>();
    let is_meant = places.absolute(&first).is_dir()
        || USUAL.contains(&first.trim_end_matches('/'))
        || memory.fact().contains(&format!("`{path}"));
    // A profile's relative ones may be in any project.
    let is_ours = !memory.is_in_profile() || path.starts_with(['/', '~']);
    let is_the_end_of_one =
        memory.fact().split('`').any(|quoted| quoted.ends_with(path) && places.absolute(quoted).exists());
    is_meant && is_ours && !is_the_end_of_one && !places.absolute(path).exists()
}
