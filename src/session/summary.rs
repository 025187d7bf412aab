//! Builds the summary that lists of sessions show, one entry at a time so that the index need only read what is new.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::SessionLog;
use crate::protocol::{BranchAuthors, Entry, EntryBody, RaceKind, SessionSummary, UsageBasis, UsageTotal};
use crate::text::{head, markdown_preview, one_line, width};

pub const MAX_TITLE_COLUMNS: usize = 100;
const MAX_PREVIEW_BYTES: usize = 400;

/// A summary, and what it takes to go on with it. Its JSON also reads as a [`SessionSummary`], and the reverse.
#[derive(Default, Serialize, Deserialize)]
pub struct SummaryBuilder {
    #[serde(flatten)]
    pub summary: SessionSummary,
    #[serde(default)]
    authors: BranchAuthors,
    /// A preview of each running branch's latest answer, which becomes the session's if the branch is kept.
    #[serde(default)]
    branch_answers: HashMap<u32, String>,
}

pub fn from_log(log: &SessionLog) -> SessionSummary {
    let summary = SessionSummary { id: log.id(), path: log.path().to_owned(), ..Default::default() };
    let mut builder = SummaryBuilder { summary, ..Default::default() };
    for entry in log.entries() {
        builder.add_entry(entry);
    }
    builder.summary
}

impl SummaryBuilder {
    pub fn add_entry(&mut self, entry: &Entry) {
        let summary = &mut self.summary;
        if summary.started == 0 {
            summary.started = entry.time;
        }
        match (entry.body(), self.authors.observe(entry)) {
            (EntryBody::Title { text }, _) => {
                summary.title = one_line(text);
                // Renaming a session does not count as using it, so `updated` stays as it is.
                return;
            }
            (EntryBody::Setup(setup), None) => summary.model = one_line(&setup.model),
            (EntryBody::User(message), None) => {
                set_prompt(summary, &message.text);
                if !message.steering {
                    summary.turns = summary.turns.saturating_add(1);
                }
            }
            (EntryBody::Race(race), _) if race.kind != RaceKind::Background || summary.turns == 0 => {
                set_prompt(summary, &race.prompt);
                summary.turns = summary.turns.saturating_add(1);
            }
            (EntryBody::Assistant(reply), branch) if !reply.text.trim().is_empty() => {
                let answer = match branch {
                    Some(number) => self.branch_answers.entry(number).or_default(),
                    None => &mut summary.last_answer,
                };
                *answer = markdown_preview(&reply.text, MAX_PREVIEW_BYTES);
            }
            (EntryBody::Files(files), None) => {
                if let Some(answer) = files.kept_branch.and_then(|number| self.branch_answers.get(&number)) {
                    summary.last_answer.clone_from(answer);
                }
            }
            (EntryBody::Request(record), _) if record.basis != UsageBasis::Simulated => {
                summary.spent.add(&record.tally());
            }
            (EntryBody::Fork(fork), _) => {
                summary.started = entry.time;
                summary.spent = UsageTotal::default();
                summary.origins.push(fork.session.clone());
            }
            _ => {}
        }
        summary.updated = summary.updated.max(entry.time);
    }
}

fn set_prompt(summary: &mut SessionSummary, text: &str) {
    summary.last_prompt = one_line(head(text.trim_start(), MAX_PREVIEW_BYTES));
    summary.last_answer.clear();
    if summary.title.is_empty() {
        summary.title = width::truncate(&summary.last_prompt, MAX_TITLE_COLUMNS).into_owned();
    }
}
