//! Permission rules as people write them, and the moments at which hooks run.

use serde::{Deserialize, Serialize};

use super::PeerAgent;
use crate::i18n::{Message, MessageId, id, msg};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RuleKind {
    Deny,
    Ask,
    Allow,
}

impl RuleKind {
    /// They are listed in the order in which they decide.
    pub const ALL: [Self; 3] = [Self::Deny, Self::Ask, Self::Allow];

    pub fn name(self) -> &'static str {
        match self {
            Self::Deny => "deny",
            Self::Ask => "ask",
            Self::Allow => "allow",
        }
    }

    pub fn label(self) -> MessageId {
        match self {
            Self::Deny => id!("label-rule-deny"),
            Self::Ask => id!("label-rule-ask"),
            Self::Allow => id!("label-rule-allow"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RuleText {
    pub kind: RuleKind,
    pub text: String,
    pub origin: RuleOrigin,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RuleOrigin {
    /// A settings file or a flag, by the name that it is shown with.
    File(String),
    /// The definition of the subagent with this name.
    Agent(String),
    /// The scheduled job that is running, which has the rules of the session that made it.
    Job,
    /// Saved for this folder, from an approval or `/permissions`.
    Saved,
    Session,
    /// Lent by a skill until the user's next message.
    Skill,
    /// A file of another agent's, whose rule is in that agent's own notation.
    Peer {
        agent: PeerAgent,
        file: String,
        /// Its exceptions, its author's reason, or why it cannot be honoured.
        remark: Option<Message>,
    },
}

impl RuleOrigin {
    /// The other agent whose file this is.
    pub fn peer(&self) -> Option<PeerAgent> {
        match self {
            // Our own settings files have other names, and Claude Code's may be in any folder.
            Self::File(name) if name.ends_with("/settings.json") || name.ends_with("/settings.local.json") => {
                Some(PeerAgent::ClaudeCode)
            }
            Self::Peer { agent, .. } => Some(*agent),
            Self::File(_) | Self::Agent(_) | Self::Job | Self::Saved | Self::Session | Self::Skill => None,
        }
    }

    pub fn label(&self) -> Message {
        match self {
            Self::File(file) | Self::Peer { file, .. } => match self.peer() {
                Some(agent) => msg!("label-origin-peer", agent = agent.name(), file = file),
                None => Message::verbatim(file),
            },
            Self::Agent(name) => msg!("label-origin-agent", name = name),
            Self::Job => msg!("label-origin-job"),
            Self::Saved => msg!("label-origin-saved"),
            Self::Session => msg!("label-origin-session"),
            Self::Skill => msg!("label-origin-skill"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookEvent {
    SessionStart,
    UserPromptSubmit,
    PreToolUse,
    PostToolUse,
    Stop,
    SubagentStop,
    PreCompact,
    SessionEnd,
    Notification,
}

impl HookEvent {
    pub const ALL: [Self; 9] = [
        Self::SessionStart,
        Self::UserPromptSubmit,
        Self::PreToolUse,
        Self::PostToolUse,
        Self::Stop,
        Self::SubagentStop,
        Self::PreCompact,
        Self::SessionEnd,
        Self::Notification,
    ];

    pub fn name(self) -> String {
        format!("{self:?}")
    }
}

/// Our tools, and what rules and hooks written for Claude Code call them.
const CLAUDE_NAMES: [(&str, &str); 13] = [
    ("bash", "Bash"),
    ("read_file", "Read"),
    ("write_file", "Write"),
    ("edit_file", "Edit"),
    ("glob", "Glob"),
    ("grep", "Grep"),
    ("todo", "TodoWrite"),
    ("ask_user", "AskUserQuestion"),
    ("web_fetch", "WebFetch"),
    ("web_search", "WebSearch"),
    ("skill", "Skill"),
    ("spawn", "Agent"),
    ("spawn", "Task"),
];

/// Every name that a hook's matcher may know the tool by. A patch goes by those of the tools that it stands in for.
pub fn names_of(tool: &str) -> impl Iterator<Item = &str> {
    let stands_for =
        move |ours: &str| ours == tool || (tool == super::APPLY_PATCH && super::EDIT_TOOLS.contains(&ours));
    let known = CLAUDE_NAMES.iter().filter(move |(ours, _)| stands_for(ours));
    known.flat_map(|(ours, theirs)| [*ours, *theirs]).chain([tool])
}

pub fn claude_name(tool: &str) -> &str {
    CLAUDE_NAMES.iter().find(|(ours, _)| *ours == tool).map_or(tool, |(_, theirs)| theirs)
}

/// Our name for a tool that is given by either name, in any letter case.
pub fn our_name(tool: &str) -> &str {
    let is_named = |names: &&(&str, &str)| [names.0, names.1].iter().any(|name| name.eq_ignore_ascii_case(tool));
    CLAUDE_NAMES.iter().find(is_named).map_or(tool, |(ours, _)| ours)
}
