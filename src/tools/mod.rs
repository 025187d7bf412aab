//! The tools a model can call. A tool never decides whether it may run: it prepares an [`Action`],
//! and the agent's pipeline judges that same action and then runs it.

mod capture;
mod cron;
pub mod external;
mod files;
pub mod image;
mod memory;
mod rag;
mod registry;
mod shell;
mod skill;
pub mod team;
mod todo;
mod web;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use futures_util::future::LocalBoxFuture;
use tokio_util::sync::CancellationToken;

pub use crate::process::{blocking, lock};
pub use registry::{Registry, access_of};
pub use shell::bash::command;

use self::capture::Capture;
use self::shell::Jobs;
use self::team::{Crew, Team};
use crate::config::{Model, Places, Settings};
use crate::extension::Extensions;
use crate::knowledge::Knowledge;
use crate::policy::{Gate, Resolver, Target, Verdict};
use crate::process::{Confinement, Launcher, Sandbox, repository_of};
use crate::protocol::{Access, CallId, Events, Preview, SeenFile, ToolDetail, ToolStatus};
use crate::text::redact::Secrets;

pub type Running = LocalBoxFuture<'static, Result<Output>>;

/// One call with its arguments checked and its path resolved. Preparing it read nothing.
pub trait Action: Send {
    fn target(&self) -> Option<&Target> {
        None
    }

    fn command(&self) -> Option<&str> {
        None
    }

    /// For a tool whose actions differ in it.
    fn access(&self) -> Option<Access> {
        None
    }

    /// For an action that writes several files.
    fn writes(&self) -> &[Target] {
        &[]
    }

    /// For an action that reads a file or a folder on the way to something else.
    fn reads(&self) -> Option<&Target> {
        None
    }

    /// See [`crate::policy::Intent`], as for `usual`.
    fn name(&self) -> Option<&str> {
        None
    }

    fn usual(&self) -> Option<(Verdict, &str)> {
        None
    }

    fn leaves_sandbox(&self) -> bool {
        false
    }

    /// What to show a person who has to approve it. It may block.
    fn preview(&mut self, _: &Workshop) -> Result<Preview> {
        Ok(Preview::None)
    }

    /// Must return promptly once `run.cancel` fires.
    fn run(self: Box<Self>, run: Run) -> Running;
}

pub struct Run {
    pub workshop: Arc<Workshop>,
    pub call: CallId,
    pub cancel: CancellationToken,
    pub events: Events,
    /// For what a search may not show.
    pub gate: Arc<Gate>,
    pub confinement: Confinement,
    pub model: Arc<Model>,
    pub crew: Arc<dyn Crew>,
    pub registry: Arc<Registry>,
    /// Whether anyone is there to answer a question.
    pub is_attended: bool,
}

impl Run {
    /// Does blocking work that changes nothing, and so can be abandoned.
    async fn read_blocking(self, work: impl FnOnce(&Run) -> Result<Output> + Send + 'static) -> Result<Output> {
        let cancel = self.cancel.clone();
        match cancel.run_until_cancelled(blocking(move || work(&self))).await {
            Some(output) if !cancel.is_cancelled() => output,
            _ => Ok(Output::cancelled()),
        }
    }
}

#[derive(Debug)]
pub struct Output {
    pub status: ToolStatus,
    pub text: String,
    pub detail: ToolDetail,
}

impl Output {
    pub fn new(status: ToolStatus, text: impl Into<String>) -> Self {
        Self { status, text: text.into(), detail: ToolDetail::default() }
    }

    fn cancelled() -> Self {
        Self::new(ToolStatus::Cancelled, "Cancelled by the user.")
    }

    /// For work that may be dropped at any point.
    async fn unless_cancelled(cancel: &CancellationToken, work: impl Future<Output = Result<String>>) -> Result<Self> {
        cancel.run_until_cancelled(work).await.map_or(Ok(Self::cancelled()), |text| text.map(Self::ok))
    }

    fn ok(text: impl Into<String>) -> Self {
        Self::new(ToolStatus::Ok, text)
    }
}

/// What the tools of one agent share.
pub struct Workshop {
    pub settings: Arc<Settings>,
    /// As in the settings, unless the agent works on a copy.
    pub places: Places,
    pub extensions: Arc<Extensions>,
    pub knowledge: Knowledge,
    pub team: Arc<Team>,
    /// `None` is the main agent.
    pub agent: Option<u32>,
    pub resolver: Resolver,
    pub secrets: Secrets,
    pub jobs: Arc<Jobs>,
    pub launcher: Launcher,
    pub outputs: PathBuf,
    /// By `tool_search`.
    pub found_tools: Mutex<BTreeSet<String>>,
    /// Names that have turned out to lead to a private address.
    private_domains: Mutex<BTreeSet<String>>,
    sees_images: AtomicBool,
    max_result_bytes: usize,
    /// By path, the hash of the content that the model last read or wrote.
    seen: Mutex<HashMap<String, String>>,
}

impl Workshop {
    pub fn new(
        settings: &Arc<Settings>,
        extensions: Arc<Extensions>,
        knowledge: Knowledge,
        places: Places,
        team: Arc<Team>,
        agent: Option<u32>,
        events: Events,
    ) -> Self {
        let (folder, wanted) = (places.workspace.clone(), &settings.sandbox);
        let sandbox = team.mechanism.map(|mechanism| {
            let keeps_isolation =
                |path: &&PathBuf| places.original.as_ref().is_none_or(|original| !original.starts_with(path));
            let repository = repository_of(&folder).filter(|_| places.original.is_none());
            let writable = wanted
                .writable
                .iter()
                .chain(&wanted.temporary)
                .filter(keeps_isolation)
                .cloned()
                .chain(repository)
                .collect();
            let (network, made_for) = (wanted.network, wanted.made_for.clone());
            Arc::new(Sandbox { mechanism, network, writable, made_for, made: std::sync::Once::new() })
        });
        Self {
            settings: settings.clone(),
            resolver: Resolver::new(&places),
            secrets: settings.secrets.clone(),
            jobs: Arc::new(Jobs::new(events)),
            launcher: Launcher { folder, hidden_variables: settings.key_variables.clone(), sandbox },
            outputs: places.outputs().join(&team.session),
            max_result_bytes: settings.limits.max_result_bytes,
            sees_images: AtomicBool::new(false),
            seen: Mutex::default(),
            found_tools: Mutex::default(),
            private_domains: Mutex::default(),
            places,
            extensions,
            knowledge,
            team,
            agent,
        }
    }

    pub fn note_seen(&self, file: &SeenFile) {
        lock(&self.seen).insert(file.path.clone(), file.hash.clone());
    }

    pub fn has_seen_any(&self, globs: &globset::GlobSet) -> bool {
        lock(&self.seen).keys().any(|path| globs.is_match(path))
    }

    pub fn set_sees_images(&self, sees: bool) {
        self.sees_images.store(sees, Ordering::Relaxed);
    }

    pub fn forget_seen(&self) {
        lock(&self.seen).clear();
    }

    /// The one cap on results: what is too large goes to disk and leaves its head and tail.
    pub fn fit(&self, mut output: Output) -> Output {
        if output.text.len() > self.max_result_bytes {
            let mut capture = self.capture();
            capture.push(&output.text);
            (output.text, output.detail.full_output) = capture.summary();
        }
        output
    }

    fn capture(&self) -> Capture {
        Capture::new(&self.outputs, self.page_bytes(), self.secrets.clone())
    }

    /// The most content in a result, leaving room under the cap for a closing remark.
    fn page_bytes(&self) -> usize {
        self.max_result_bytes - (self.max_result_bytes / 2).min(1500)
    }
}
