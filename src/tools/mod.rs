//! The tools that a model can call. A tool never decides whether it may run: it makes a [`PreparedCall`],
//! and the agent's pipeline checks that same call against the permissions and then runs it.
//!
//! To add a built-in tool, implement [`Tool`] in a file of its own and list it in `registry::BUILT_IN`.

mod ask_user;
mod blocking;
mod capture;
mod context;
mod cron;
mod discovery;
pub mod external;
mod files;
pub mod image;
mod memory;
mod rag;
mod registry;
mod shell;
mod skill;
pub mod subagent;
mod todo;
mod tool;
mod web;

use std::sync::Arc;

use anyhow::Result;
use futures_util::future::LocalBoxFuture;
use tokio_util::sync::CancellationToken;

pub use crate::process::{lock, run_blocking};
pub use context::ToolContext;
pub use files::single_file_call::SingleFileCall;
pub use registry::{ToolRegistry, access_of, built_in_tool, kind_of};
pub use shell::BackgroundJobs;
pub use shell::bash::{typed_command, user_command};
pub use subagent::review::describe_proposal_decision;
pub use tool::{PathArgument, SubagentToolScope, Tool, ToolArguments, ToolKind};

use self::subagent::SubagentRunner;
use crate::config::Model;
use crate::i18n::{Message, MessageId};
use crate::policy::{PermissionGate, PermissionVerdict, ResolvedPath, TypedInput};
use crate::process::SandboxMode;
use crate::protocol::{
    CallId, CallPreview, EventSender, SeenExtent, StoredMessage, ToolAccess, ToolDetail, ToolStatus,
};

/// A running call. An error becomes a result that the model can act on.
pub type ToolFuture = LocalBoxFuture<'static, Result<ToolOutput>>;

/// One call with its arguments checked and its paths resolved. Preparing it has read no file.
pub trait PreparedCall: Send {
    /// The file or folder that the call reads or writes, which path rules are matched against.
    fn target(&self) -> Option<&ResolvedPath> {
        None
    }

    /// The command line or script that the call runs.
    fn command(&self) -> Option<&str> {
        None
    }

    /// What the call types into a command that is already running.
    fn typed_input(&self) -> Option<TypedInput<'_>> {
        None
    }

    /// Whether the call waits while an earlier command works. What changes meanwhile then counts as the call's doing.
    fn waits_for_command(&self) -> bool {
        false
    }

    /// The access that this call needs, if it differs from [`Tool::access`].
    fn access(&self) -> Option<ToolAccess> {
        None
    }

    /// The files that the call writes, if there are several.
    fn write_targets(&self) -> &[ResolvedPath] {
        &[]
    }

    /// For a patch or a list of edits, the plain calls that hooks are shown in its place.
    fn single_file_calls(&self) -> &[SingleFileCall] {
        &[]
    }

    /// A file or folder that the call reads on the way to doing something else.
    fn read_target(&self) -> Option<&ResolvedPath> {
        None
    }

    /// For a call with neither a target nor a command, what a rule's pattern is matched against: `add` in `cron(add)`.
    fn rule_subject(&self) -> Option<&str> {
        None
    }

    /// For such a call, the verdict and its reason when no rule and no mode decides.
    fn default_verdict(&self) -> Option<(PermissionVerdict, MessageId)> {
        None
    }

    fn leaves_sandbox(&self) -> bool {
        false
    }

    /// What the screen says if the preview or the call takes long, for a call that may wait for another instance.
    fn wait_label(&self) -> Option<MessageId> {
        None
    }

    /// What to show a person who has to approve the call. It may block.
    fn preview(&mut self, _: &ToolContext) -> Result<CallPreview> {
        Ok(CallPreview::None)
    }

    /// The future must end promptly once `run.cancel` fires.
    fn run(self: Box<Self>, run: ToolRun) -> ToolFuture;
}

/// What one call is given when it runs.
pub struct ToolRun {
    pub context: Arc<ToolContext>,
    pub call_id: CallId,
    pub cancel: CancellationToken,
    pub events: EventSender,
    /// Decides what turns up only while the call runs, such as the files in a search or the target of a redirect.
    pub gate: Arc<PermissionGate>,
    pub confinement: SandboxMode,
    pub model: Arc<Model>,
    pub subagent_runner: Arc<dyn SubagentRunner>,
    pub registry: Arc<ToolRegistry>,
    /// Whether anyone is there to answer a question.
    pub is_attended: bool,
}

impl ToolRun {
    /// Does blocking work that changes nothing, and so can be abandoned when the call is cancelled.
    async fn read_blocking(
        self,
        work: impl FnOnce(&ToolRun) -> Result<ToolOutput> + Send + 'static,
    ) -> Result<ToolOutput> {
        let cancel = self.cancel.clone();
        match cancel.run_until_cancelled(run_blocking(move || work(&self))).await {
            Some(output) if !cancel.is_cancelled() => output,
            _ => Ok(ToolOutput::cancelled()),
        }
    }
}

/// The result of a call. `text` is for the model, so it is always English.
#[derive(Debug)]
pub struct ToolOutput {
    pub status: ToolStatus,
    pub text: String,
    pub detail: ToolDetail,
}

impl ToolOutput {
    pub fn new(status: ToolStatus, text: impl Into<String>) -> Self {
        Self { status, text: text.into(), detail: ToolDetail::default() }
    }

    /// Says which part of the text is in our own words, so that the screen can translate it.
    pub fn with_remark(mut self, remark: Message) -> Self {
        self.detail.remark = Some(Box::new(StoredMessage(remark)));
        self
    }

    /// Gives the model other text. A file that it no longer gets as it was read does not count as seen.
    pub fn replace_text(&mut self, text: String) {
        if let Some(file) = &mut self.detail.seen
            && self.detail.diff.is_none()
            && !text.contains(self.text.trim_end())
        {
            file.extent = SeenExtent::Fragments;
        }
        self.text = text;
    }

    fn ok(text: impl Into<String>) -> Self {
        Self::new(ToolStatus::Ok, text)
    }

    fn cancelled() -> Self {
        Self::new(ToolStatus::Cancelled, "Cancelled by the user.")
    }

    /// Awaits work that can safely be dropped at any point.
    async fn unless_cancelled(cancel: &CancellationToken, work: impl Future<Output = Result<String>>) -> Result<Self> {
        match cancel.run_until_cancelled(work).await {
            Some(text) => text.map(Self::ok),
            None => Ok(Self::cancelled()),
        }
    }
}
