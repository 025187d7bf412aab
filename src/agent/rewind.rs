//! Moves the conversation and the folder to another place in the tree.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use tokio_util::sync::CancellationToken;

use super::Agent;
use super::think::Errand;
use crate::checkpoint::{self, Jump, Outcome};
use crate::protocol::{Body, Entry, Event, Note, Purpose, RewindOrder, Scope};
use crate::session::{Lineage, Place, locate};
use crate::text::{format, head, one_line};
use crate::tools::lock;

const SUMMARY_REQUEST: &str = include_str!("../../assets/prompt/branch-summary.md");
const SUMMARY_HEADING: &str = "The user tried another branch from here, and left it. Its summary:";
const QUOTED_BYTES: usize = 200;

impl Agent {
    /// Returns the user's message that the rewind took out of the conversation, if it went to before one.
    pub async fn rewind(&mut self, order: &RewindOrder, cancel: &CancellationToken) -> Result<Option<String>> {
        self.recover().await;
        let tree = self.journal.log().tree();
        let Place { at, message, title } = locate(&tree, &order.destination)?;
        let to = tree.entries[at].id;
        let first_left = first_step(&tree.route(tree.head(), Some(at), Lineage::Chat).up);

        let mut notes = Vec::new();
        if let Some(first) = first_left.filter(|_| order.summarise && order.scope != Scope::Files) {
            notes.push(self.summarise_from(&first, cancel).await?);
        }
        // From here on it is not stopped halfway.
        ensure!(!cancel.is_cancelled(), "it was stopped");
        self.services.events.send(Event::Chore(Some("rewinding"))).await;
        let jump = Jump { to, scope: order.scope, choices: &order.choices, notes };
        let outcome = self.journal.write_with(|log| lock(&self.site.checkpoints).rewind(log, jump))?;
        self.announce().await;
        self.services.events.send(Event::Notice(report(&title, order.scope, &outcome))).await;
        if !outcome.blocked.is_empty() {
            let warning =
                format!("not restored, as something else is in the way: {}", checkpoint::names(&outcome.blocked));
            self.services.events.send(Event::Warning(warning)).await;
        }
        let Some(message) = message.filter(|_| order.scope != Scope::Files) else { return Ok(None) };
        self.controls.take_images();
        self.services.events.send(self.controls.attach(message.images)).await;
        Ok(Some(message.text))
    }

    /// Logs what a call had done to files when the program died.
    pub async fn recover(&mut self) {
        if !lock(&self.site.checkpoints).has_unfinished_call() {
            return;
        }
        if let Err(error) = self.journal.write_with(|log| lock(&self.site.checkpoints).recover(log)) {
            self.services.events.send(Event::Warning(format!("{error:#}"))).await;
        }
    }

    /// It is asked at the end of the branch, whose prompt is still in the cache.
    async fn summarise_from(&mut self, first: &Entry, cancel: &CancellationToken) -> Result<Note> {
        self.services.events.send(Event::Chore(Some("summing up the branch"))).await;
        let prompt = SUMMARY_REQUEST.trim().replace("{first}", &one_line(head(first.body.text(), QUOTED_BYTES)));
        match self.run_errand(&Errand::aside(Purpose::BranchSummary, prompt), cancel).await {
            Ok(summary) => Ok(Note::new(Note::BRANCH, format!("{SUMMARY_HEADING}\n{}", summary.trim()))),
            Err(error) => bail!("nothing was rewound, because there is no summary: {error:#}"),
        }
    }
}

/// The earliest of the entries left behind that has something to say.
pub(super) fn first_step(left: &[&Arc<Entry>]) -> Option<Arc<Entry>> {
    let says_something = |body: &Body| {
        matches!(body, Body::User(_) | Body::Assistant(_) | Body::ToolResult(_)) && !body.text().is_empty()
    };
    left.iter().rev().find(|entry| says_something(&entry.body)).map(|entry| Arc::clone(entry))
}

fn report(title: &str, scope: Scope, outcome: &Outcome) -> String {
    let what = match scope {
        Scope::Both => "Moved",
        Scope::Chat => "Moved only the chat",
        Scope::Files => "Moved only the files",
    };
    let mut report = format!("{what} to {title}.");
    if outcome.restored > 0 {
        report += &format!(" Restored {}.", format::plural(outcome.restored, "file"));
    }
    if !outcome.kept.is_empty() {
        report += &format!(" Kept your {}.", checkpoint::names(&outcome.kept));
    }
    report + " /rewind undo goes back."
}
