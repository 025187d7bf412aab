//! What is likely wrong with the memories, found with no model.

use std::collections::HashSet;

use super::record::{DAY_MS, Memory};
use super::{PROFILE, PROJECT, Shelf};
use crate::config::Places;
use crate::text::{is_cjk, terms};

const DUPLICATE: f64 = 0.8;
const SAME_SUBJECT: f64 = 0.4;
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
            for path in paths_in(memory).filter(|path| !places.absolute(path).exists()) {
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

/// Words that can only be meant as paths. A profile's relative ones may be in any project.
fn paths_in(memory: &Memory) -> impl Iterator<Item = &str> {
    let words = memory.fact().split(|c: char| c.is_whitespace() || is_cjk(c) || "`\"'(),;".contains(c));
    let is_path = |word: &&str| {
        let (folder, name) = word.rsplit_once('/').unwrap_or_default();
        let has_extension = name
            .rsplit_once('.')
            .is_some_and(|(_, end)| (1..=5).contains(&end.len()) && end.starts_with(char::is_alphabetic));
        let is_address = folder.split('/').next().is_some_and(|first| first.trim_start_matches('.').contains('.'));
        let is_ours = !memory.is_in_profile() || word.starts_with(['/', '~']);
        !folder.is_empty()
            && (has_extension || name.is_empty())
            && !is_address
            && is_ours
            && !word.contains(['*', '<', '{', '$', '@'])
    };
    words
        .filter(|word| !word.contains("://"))
        .filter_map(|word| word.trim_end_matches('.').split(':').next())
        .filter(is_path)
}
