//! A turn: one task that a model works on, from the message that starts it to the reason that it ends.
//!
//! The main agent's turn, a subagent's and a scheduled job's are the same thing, with another session or workspace.

mod goal;
pub(super) mod hooks;
pub(super) mod limits;
pub(super) mod loop_detector;
pub(super) mod messages;
mod run;
mod unusable_reply;

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

pub use goal::validate_goal;
pub(super) use run::finish;
pub use run::{TurnInput, run};

use self::limits::TokenLimit;
use super::prompt::instructions::Instructions;
use super::{ActiveSession, Session, Workspace, prompt};
use crate::context;
use crate::i18n::{Message, MessageId};
use crate::process::{SandboxMode, lock};
use crate::protocol::{Activity, CallId, EntryBody, Event, EventSender, RequestSetup};
use crate::provider::ModelClient;
use crate::session::SessionSnapshot;
use crate::tools::{Tool, ToolContext, ToolRun, built_in_tool};

/// A shorter wait than this would only make its label flicker.
const LABEL_DELAY: Duration = Duration::from_millis(150);

/// All that a piece of work with a model needs. A clone belongs to the same turn.
#[derive(Clone)]
pub struct Turn {
    pub(super) session: Arc<Session>,
    pub(super) workspace: Arc<Workspace>,
    pub(super) cursor: BranchCursor,
    /// The model that is answering: the session's, or a fallback for the rest of this turn.
    pub(super) client: ModelClient,
    pub(super) cancel: CancellationToken,
    pub(super) events: EventSender,
    pub(super) token_limit: TokenLimit,
    /// The instruction files, once they have been read for this turn.
    pub(super) instructions: Arc<Mutex<Option<Arc<Instructions>>>>,
    /// Why a hook wants the turn to end, once one does.
    stop_reason: Arc<Mutex<Option<Message>>>,
}

/// The place in the session tree from which a turn's requests are made.
#[derive(Clone)]
pub(super) enum BranchCursor {
    /// The session's latest entry, which moves as the turn adds to the log.
    Head,
    /// The branch as it stood at one moment. Such a turn adds nothing to the conversation.
    Frozen(SessionSnapshot),
}

impl Turn {
    /// A turn that continues the session's current branch. There must be only one of these at a time.
    pub fn new(active: &ActiveSession, cancel: CancellationToken) -> Self {
        let session = &active.session;
        Self {
            session: session.clone(),
            workspace: active.workspace.clone(),
            cursor: BranchCursor::Head,
            client: session.models.selected(),
            cancel,
            events: session.events.clone(),
            token_limit: TokenLimit::starting_now(session),
            instructions: Arc::default(),
            stop_reason: Arc::default(),
        }
    }

    /// A turn for a side task, which can run while another turn extends the branch.
    pub fn beside(active: &ActiveSession, cancel: CancellationToken) -> Self {
        let mut snapshot = active.session.recorder.snapshot().without_running_calls();
        if context::latest_setup(snapshot.branch()).is_none_or(RequestSetup::is_imported) {
            snapshot = prompt::setup::with_due_setup(active, snapshot);
        }
        Self {
            cursor: BranchCursor::Frozen(snapshot),
            events: active.session.events.for_side_task(),
            ..Self::new(active, cancel)
        }
    }

    pub(super) fn active_session(&self) -> ActiveSession {
        ActiveSession { session: self.session.clone(), workspace: self.workspace.clone() }
    }

    pub(super) fn tool_context(&self) -> &Arc<ToolContext> {
        &self.workspace.tool_context
    }

    /// The session as this turn's next request would see it.
    pub(super) fn snapshot(&self) -> SessionSnapshot {
        match &self.cursor {
            BranchCursor::Head => self.session.recorder.snapshot(),
            BranchCursor::Frozen(snapshot) => snapshot.clone(),
        }
    }

    pub(super) fn is_at_head(&self) -> bool {
        matches!(self.cursor, BranchCursor::Head)
    }

    pub(super) fn record(&self, body: EntryBody) -> Result<()> {
        let entry = self.session.recorder.append(body)?;
        self.workspace.note_seen_file(&entry);
        Ok(())
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.cancel.is_cancelled()
    }

    /// Tells the user what the turn is waiting for.
    pub(super) fn show_activity(&self, label: Message) {
        self.events.send_now(Event::Activity(Activity::Other(label)));
    }

    /// Awaits `work`, and shows the label, if there is one, once that takes a noticeable time.
    pub(super) async fn label_if_slow<T>(&self, label: Option<MessageId>, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        if let Some(label) = label {
            match tokio::time::timeout(LABEL_DELAY, &mut work).await {
                Ok(output) => return output,
                Err(_) => self.show_activity(label.into()),
            }
        }
        work.await
    }

    pub(super) fn stop_reason(&self) -> Option<Message> {
        lock(&self.stop_reason).clone()
    }

    /// Ends the turn before its next step, on a hook's behalf.
    fn request_stop(&self, reason: Message) {
        *lock(&self.stop_reason) = Some(reason);
    }

    /// Whether a call of this tool works on the demo's scratch data, in place of what is stored for the user.
    pub(super) fn uses_demo_data(&self, tool: &str) -> bool {
        self.client.model.is_demo() && built_in_tool(tool).is_some_and(Tool::uses_stored_data)
    }

    /// What a tool is given in order to run one call.
    pub(super) fn tool_run(&self, call: &CallId, confinement: SandboxMode) -> ToolRun {
        ToolRun {
            context: self.tool_context().clone(),
            call_id: call.clone(),
            cancel: self.cancel.clone(),
            events: self.events.clone(),
            gate: self.session.permissions.gate(),
            confinement,
            model: self.client.model.clone(),
            subagent_runner: Arc::new(self.clone()),
            registry: self.session.tools.clone(),
            is_attended: self.session.audience.can_answer(),
        }
    }

    /// As [`Self::tool_run`], for something that the user runs without the model.
    pub(super) fn user_tool_run(&self) -> ToolRun {
        self.tool_run(&CallId::of_user(), SandboxMode::WorkspaceWrite)
    }
}
