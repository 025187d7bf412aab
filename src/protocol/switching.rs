//! What was found of other agents' set-ups, and whether it is in use. `/switch` and `doctor` show it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::i18n::{Message, MessageId, id};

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

impl PeerItemKind {
    pub fn label(self) -> MessageId {
        match self {
            Self::Instructions => id!("switch-kind-instructions"),
            Self::Rules => id!("switch-kind-rules"),
            Self::Hooks => id!("switch-kind-hooks"),
            Self::Skill => id!("switch-kind-skills"),
            Self::Command => id!("switch-kind-commands"),
            Self::Agent => id!("switch-kind-agents"),
            Self::McpServer => id!("switch-kind-servers"),
            Self::Plugin => id!("switch-kind-plugins"),
            Self::Marketplace => id!("switch-kind-marketplaces"),
            Self::Conversations => id!("switch-kind-conversations"),
        }
    }
}

/// One file of another agent's, or one thing that such a file defines.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PeerItem {
    pub agent: PeerAgent,
    pub kind: PeerItemKind,
    /// Its name, or a count such as "12 rules".
    pub label: Message,
    #[serde(serialize_with = "super::event::lossy_path")]
    pub file: PathBuf,
    /// Why it has no effect here. It is `None` if it is in use.
    pub unused_because: Option<Message>,
}

impl PeerItem {
    pub fn state_label(&self) -> MessageId {
        if self.unused_because.is_some() { id!("switch-unused") } else { id!("switch-in-use") }
    }
}

/// An item of the report. That is sorted by agent, kind and reason, with what is in use first.
#[derive(Clone, Debug, Serialize)]
pub struct ListedPeerItem {
    #[serde(flatten)]
    pub item: PeerItem,
    /// Its file as people are shown it: from the working folder, or with `~`.
    pub place: String,
}

impl ListedPeerItem {
    /// Whether its label or its reason names its file already.
    pub fn names_its_place(&self) -> bool {
        // `~/.claude/settings.json` is another file than `.claude/settings.json`.
        let in_home = format!("~/{}", self.place);
        let mut texts = self.item.unused_because.iter().chain([&self.item.label]).map(Message::to_string);
        texts.any(|text| text.contains(&self.place) && !text.contains(&in_home))
    }

    /// Cuts a report into runs of items that have the same agent, kind and reason.
    pub fn runs(report: &[Self]) -> impl Iterator<Item = &[Self]> {
        report.chunk_by(|Self { item: a, .. }, Self { item: b, .. }| {
            (a.agent, a.kind, &a.unused_because) == (b.agent, b.kind, &b.unused_because)
        })
    }
}
