//! Opening and closing a session.

use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;

use super::{Audience, CostLedger, Inbox, Permissions, SavedStateFile, Session};
use crate::agent::model::ModelSelection;
use crate::agent::subagent::RunningSubagents;
use crate::agent::turn::hooks;
use crate::agent::{SharedServices, Turn, Workspace, race};
use crate::config::AgentLimits;
use crate::hooks::HookRunner;
use crate::i18n::Message;
use crate::policy::PermissionGate;
use crate::process::lock;
use crate::protocol::{Event, EventSender, OpenedSession, RaceBoard};
use crate::session::{self, SessionLog, SessionRecorder};
use crate::tools::subagent::SubagentState;
use crate::tools::{BackgroundJobs, ToolRegistry};

/// What a main agent's session is made from, besides its log.
pub struct SessionOptions {
    pub services: SharedServices,
    pub audience: Audience,
    pub limits: AgentLimits,
    pub tools: ToolRegistry,
    pub models: ModelSelection,
    pub gate: PermissionGate,
    pub events: EventSender,
}

/// An open session, together with the workspace that its turns run in. Cloning it shares both.
#[derive(Clone)]
pub struct ActiveSession {
    pub session: Arc<Session>,
    pub workspace: Arc<Workspace>,
}

impl ActiveSession {
    pub fn open(options: SessionOptions, log: SessionLog, warnings: &mut Vec<Message>) -> Self {
        let SessionOptions { services, audience, limits, tools, models, gate, events } = options;
        let settings = services.settings.clone();
        let log_path = log.path().to_owned();
        let start_source = if log.entries().is_empty() { "startup" } else { "resume" };
        let recorder = SessionRecorder::new(log, &models.selected().model, settings.secrets.clone(), events.clone());
        let recorder = Arc::new(recorder);
        let subagents = SubagentState::new(recorder.clone(), &settings.sandbox.kind, events.clone());
        let workspace = Workspace::new(&services, gate.added_folders().clone(), Arc::new(subagents), events.clone());
        let launcher = workspace.tool_context.launcher.clone();
        let may_ask = audience.can_answer() && !settings.flags.refuses_approvals;
        let tools = if may_ask { tools } else { tools.for_unattended_session() };
        let session = Session {
            audience,
            limits,
            tools: Arc::new(tools.for_settings(&settings)),
            ledger: Arc::new(CostLedger::new(recorder.clone(), &services, limits.cost_caps, events.clone())),
            permissions: Permissions::new(gate),
            inbox: Arc::new(Inbox::new(events.clone())),
            models,
            hooks: HookRunner::new(&settings, launcher, recorder.id().to_owned(), log_path, warnings),
            subagents: Arc::new(RunningSubagents::new(settings.subagents)),
            races: Default::default(),
            branch: None,
            parent: None,
            start_source: Mutex::new(Some(start_source)),
            saved_state: (audience == Audience::Person).then(|| SavedStateFile::new(&settings.paths, recorder.id())),
            failures: Default::default(),
            recorder,
            services,
            events,
        };
        session.ledger.book_killed_requests(&settings.paths, warnings);
        let active = Self { session: Arc::new(session), workspace: Arc::new(workspace) };
        active.follow_branch();
        active
    }

    pub fn jobs(&self) -> &BackgroundJobs {
        &self.workspace.tool_context.background_jobs
    }

    /// Sets what the `SessionStart` hooks are told of how the session came to be open.
    pub fn set_start_source(&self, source: &'static str) {
        *lock(&self.session.start_source) = Some(source);
    }

    /// Brings back what the session had when it was last on the screen. With `keeps_mode` the mode is left alone.
    pub fn restore_saved_state(&self, keeps_mode: bool) {
        if let Some(file) = &self.session.saved_state {
            file.restore(&self.session, keeps_mode);
        }
    }

    /// Derives what the tools remember from the current branch, after it was opened or moved.
    pub fn follow_branch(&self) {
        let tool_context = &self.workspace.tool_context;
        if !self.session.is_subagent() {
            tool_context.subagents.restore_from_log();
        }
        tool_context.clear_seen();
        for entry in self.session.recorder.snapshot().branch() {
            self.workspace.note_seen_file(entry);
        }
    }

    /// Tells the front end all that it needs to show this session.
    pub fn announce(&self) {
        let session = &self.session;
        let entries = session.recorder.snapshot().branch().to_vec();
        session.events.send_now(Event::Opened(Box::new(OpenedSession { session: session.id().to_owned(), entries })));
        session.events.send_now(Event::Mode(session.permissions.mode()));
        session.events.send_now(Event::Sandboxed(self.workspace.is_sandboxed()));
        session.inbox.announce_images();
        let races = race::board(session);
        if races != RaceBoard::default() {
            session.events.send_now(Event::Races(races.into()));
        }
        self.announce_branch_position();
        session.ledger.publish_meter();
    }

    pub fn announce_branch_position(&self) {
        let snapshot = self.session.recorder.snapshot();
        let has_other_branches = snapshot.log().entries().len() > snapshot.branch().len();
        if has_other_branches {
            let siblings = session::TreeShape::of(&snapshot.log().tree()).sibling_branches();
            let position = siblings.map(|(branches, current)| (current + 1, branches.len()));
            self.session.events.send_now(Event::Branch(position));
        }
    }

    /// Ends whatever the session has left running. `reason` is for the `SessionEnd` hooks.
    pub async fn close(&self, reason: &str) {
        // The spending is in the usage store even if the log cannot be written.
        let _ = self.session.ledger.log_embedding_spend();
        hooks::run_session_end(&Turn::new(self, CancellationToken::new()), reason).await;
        self.release_resources().await;
    }

    /// Stops or leaves the background jobs, deletes whatever the providers keep for this session, and unlocks its log.
    pub async fn release_resources(&self) {
        let tool_context = &self.workspace.tool_context;
        if tool_context.launcher.leaves_commands_running {
            tool_context.background_jobs.abandon_all();
        } else {
            tool_context.background_jobs.stop_all().await;
        }
        self.session.models.close().await;
        self.session.recorder.close();
    }
}
