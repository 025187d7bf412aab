//! Who may do what without asking, and the questions that are put to the user.

use serde::{Deserialize, Serialize};

use super::{CallId, Diff, Question};
use crate::i18n::{Message, MessageId, id};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PermissionMode {
    #[default]
    Ask,
    AcceptEdits,
    Plan,
    Auto,
}

impl PermissionMode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ask => "ask",
            Self::AcceptEdits => "accept-edits",
            Self::Plan => "plan",
            Self::Auto => "auto",
        }
    }

    pub fn label(self) -> MessageId {
        match self {
            Self::Ask => id!("label-mode-ask"),
            Self::AcceptEdits => id!("label-mode-accept-edits"),
            Self::Plan => id!("label-mode-plan"),
            Self::Auto => id!("label-mode-auto"),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum UserRole {
    #[default]
    Owner,
    Collaborator,
    Guest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ApprovalId(pub u32);

/// The rule that is offered for a change to a file in the workspace.
pub const EDIT_WORKSPACE_RULE: &str = "Edit(/**)";

/// Asks the user whether a tool call may run.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ApprovalRequest {
    pub id: ApprovalId,
    pub call: CallId,
    /// The subagent that asks, or `None` for the main agent.
    pub agent: Option<u32>,
    /// The running branch that asks, or whose subagent does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<u32>,
    /// The agent's name and task, after the branch's number and model if it is in one.
    pub asker: Message,
    pub tool: String,
    /// The path that the call would touch, with links resolved.
    pub path: Option<String>,
    pub reason: Message,
    pub preview: CallPreview,
    /// The rules that [`ApprovalAnswer::ForSession`] and [`ApprovalAnswer::Always`] would add.
    pub rules: Vec<String>,
    /// Whether this exact command can be allowed for the session when there are no `rules`.
    pub can_allow_exact_command: bool,
}

/// A call that was denied with nobody there to ask.
#[derive(Clone, Debug, Serialize)]
pub struct DeniedCall {
    pub tool: String,
    /// Its command or its path.
    pub subject: String,
    pub reason: Message,
    /// The allow rules with which it would have run. There are none if no rule could allow it.
    pub rules: Vec<String>,
}

/// What the user is shown of a call before approving it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum CallPreview {
    None,
    Code { language: &'static str, source: String },
    Diff(Diff),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "answer", rename_all = "snake_case")]
pub enum ApprovalAnswer {
    Once,
    #[serde(rename = "session")]
    ForSession,
    Always,
    No {
        /// What the model is told. It may be empty.
        #[serde(default)]
        reason: String,
    },
}

/// What an MCP server, or the model with `ask_user`, asks of the user in the middle of a call.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ElicitationForm {
    pub id: u32,
    pub call: CallId,
    /// The running branch that asks, if one does. It is filled in as the form is sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<u32>,
    pub server: String,
    pub message: String,
    /// A flat JSON Schema of the answer.
    pub schema: serde_json::Value,
    /// The model's questions, from which the schema was made. A server's form has none.
    pub questions: Vec<Question>,
}
