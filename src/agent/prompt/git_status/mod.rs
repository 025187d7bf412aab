//! Tells the main agent the git branch and what is uncommitted, when a turn starts and after a summary.
//!
//! Git runs on a thread of its own. If it is slow, the request goes without the note, which follows with a later step.

mod read;
mod summary;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::watch;

use self::summary::GitSummary;
use crate::agent::{Turn, Workspace};
use crate::config::Paths;
use crate::context::ContextView;
use crate::i18n::id;
use crate::policy::PermissionGate;
use crate::process::lock;
use crate::protocol::{Entry, Note};
use crate::tools::ToolRegistry;

/// How long a request waits for git. A script gets longer: nobody is waiting, and no later turn comes.
const WAIT_ATTENDED: Duration = Duration::from_secs(1);
const WAIT_UNATTENDED: Duration = Duration::from_secs(2);

/// The latest run of git for the note, until its outcome is taken.
#[derive(Default)]
pub struct GitStatusProbe(Mutex<ProbeState>);

#[derive(Default)]
struct ProbeState {
    running: Option<watch::Receiver<Option<ProbeOutcome>>>,
    /// How long the last run took. A repository that was too slow then is not waited for.
    last_duration: Duration,
    /// The run that began before the first turn of a script.
    early: Option<EarlyGitStatus>,
}

/// A run of git that goes on while the extensions are read. Only a script's turn follows so soon that it still holds.
pub struct EarlyGitStatus(watch::Receiver<Option<ProbeOutcome>>);

impl EarlyGitStatus {
    pub fn start(paths: &Paths, tools: &ToolRegistry, gate: &PermissionGate) -> Option<Self> {
        if !is_wanted(paths, tools) {
            return None;
        }
        start(paths, Arc::new(gate.clone())).map(Self)
    }

    pub fn keep_for_first_turn(self, workspace: &Workspace) {
        lock(&workspace.git_status.0).early = Some(self);
    }
}

#[derive(Clone)]
struct ProbeOutcome {
    summary: Option<Arc<GitSummary>>,
    duration: Duration,
}

impl ProbeState {
    fn take_outcome(&mut self) -> Option<ProbeOutcome> {
        let outcome = self.running.as_ref()?.borrow().clone()?;
        self.running = None;
        self.last_duration = outcome.duration;
        Some(outcome)
    }
}

/// Asks git again, and gives it a moment to answer.
pub async fn refresh(turn: &Turn) {
    let paths = turn.workspace.paths();
    if turn.session.is_subagent() || turn.is_cancelled() || !is_wanted(paths, &turn.session.tools) {
        return;
    }
    let max_wait = if turn.session.audience.can_answer() { WAIT_ATTENDED } else { WAIT_UNATTENDED };
    let mut receiver = {
        let mut state = lock(&turn.workspace.git_status.0);
        // An answer that came after its turn had ended is out of date.
        state.take_outcome();
        if state.running.is_some() {
            return;
        }
        state.running = match state.early.take() {
            // A hook may have changed the files or the branch since.
            Some(EarlyGitStatus(receiver)) if !turn.session.hooks.has_run_any() => Some(receiver),
            Some(_) | None => start(paths, turn.session.permissions.gate()),
        };
        match &state.running {
            Some(receiver) if state.last_duration < max_wait => receiver.clone(),
            Some(_) | None => return,
        }
    };
    let answer = turn.cancel.run_until_cancelled(tokio::time::timeout(max_wait, receiver.changed()));
    turn.label_if_slow(Some(id!("project-activity-git")), answer).await;
}

/// `None` unless git has answered since the last request, and the answer is news to the model.
pub fn note(turn: &Turn, branch: &[Arc<Entry>], view: &ContextView) -> Option<Note> {
    let summary = lock(&turn.workspace.git_status.0).take_outcome()?.summary?;
    let is_news = view.latest_note(Note::GIT).is_none_or(|told| summary.is_news(told, branch));
    is_news.then(|| Note::new(Note::GIT, summary.text()))
}

fn is_wanted(paths: &Paths, tools: &ToolRegistry) -> bool {
    let works_with_files = ["bash", "read_file"].iter().any(|tool| tools.has_built_in(tool));
    if !works_with_files {
        return false;
    }
    let top = paths.workspace.ancestors().find(|folder| folder.join(".git").exists());
    // A repository of dotfiles says nothing about a project somewhere in the home folder.
    top.is_some_and(|top| top == paths.workspace || !paths.holds_user_home(top))
}

fn start(paths: &Paths, gate: Arc<PermissionGate>) -> Option<watch::Receiver<Option<ProbeOutcome>>> {
    let workspace = paths.workspace.clone();
    let (sender, receiver) = watch::channel(None);
    // The runtime would wait for a thread of its own pool before the program could end.
    let thread = std::thread::Builder::new().spawn(move || {
        let started = Instant::now();
        let status = read::read(&workspace).inspect_err(|error| tracing::debug!("git gave no status: {error:#}"));
        let summary = status.ok().flatten().map(|status| Arc::new(GitSummary::new(status, &workspace, &gate)));
        sender.send_replace(Some(ProbeOutcome { summary, duration: started.elapsed() }));
    });
    thread.ok().map(|_| receiver)
}
