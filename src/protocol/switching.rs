//! What was found of other agents' set-ups, and whether it is in use. `/switch` and `doctor` show it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::i18n::Message;

/// Another agent whose files are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PeerAgent {
    ClaudeCode,
    Codex,
    Pi,
    Opencode,
    GeminiCli,
    /// `AGENTS.md` and `.agents/`, which several of them read.
    Shared,
}

impl PeerAgent {
    pub fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "Claude Code",
            Self::Codex => "Codex",
            Self::Pi => "pi",
            Self::Opencode => "opencode",
            Self::GeminiCli => "Gemini CLI",
            Self::Shared => "AGENTS.md",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PeerItemKind {
    Instructions,
    Rules,
    Hooks,
    Skill,
    Command,
    Agent,
    McpServer,
    Plugin,
    Marketplace,
    Conversations,
}

/// One file of another agent's, or one thing that such a file defines.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PeerItem {
    pub agent: PeerAgent,
    pub kind: PeerItemKind,
    /// Its name, or a count such as "12 rules".
    pub label: Message,
    pub file: PathBuf,
    /// Why it has no effect here. It is `None` if it is in use.
    pub unused_because: Option<Message>,
}
