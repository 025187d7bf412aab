//! What the entries of a session log hold. These types are the stored format: see `docs/sessions.md`.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    AuthorshipMark, BoardItem, BranchEnd, CacheMissCause, ContextReduction, EntryId, FileChanges, GitMove, Goal,
    LargeText, RaceRecord, RawPath, ReductionEdit, RequestRecord, SubagentRecord, ToolCall, ToolResult, ToolSpec,
    is_default,
};
use crate::i18n::{Message, MessageId, id, stored};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::EnumDiscriminants)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[strum_discriminants(name(EntryKind))]
pub enum EntryBody {
    Setup(RequestSetup),
    User(UserMessage),
    Note(Note),
    Assistant(AssistantMessage),
    ToolResult(ToolResult),
    Request(RequestRecord),
    TurnEnd(TurnEnd),
    Files(FileChanges),
    Rewind(RewindRecord),
    Label(Label),
    Authorship(AuthorshipMark),
    Title {
        text: String,
    },
    Fork(ForkRecord),
    Reduction(ContextReduction),
    Goal(Goal),
    Agent(SubagentRecord),
    Board(BoardItem),
    Race(RaceRecord),
    /// The first entry of a branch that runs beside the session's position. It does not move that position, and neither
    /// does what the branch writes below it.
    BranchStart {
        number: u32,
    },
    BranchEnd(BranchEnd),
    /// A folder that the user has added. It holds on every branch, since a rewind has to reach the files there.
    Folder {
        path: RawPath,
    },
    /// Written by a later release. It stays in the file and keeps its place in the tree.
    #[serde(other)]
    Unknown,
}

impl EntryBody {
    /// What a person would search for or read. Empty for bookkeeping.
    pub fn text(&self) -> &str {
        match self {
            Self::User(UserMessage { text, .. })
            | Self::Assistant(AssistantMessage { text, .. })
            | Self::Label(Label { text, .. })
            | Self::Title { text } => text,
            Self::ToolResult(result) => &result.output,
            _ => "",
        }
    }

    /// The texts that may be moved out of memory.
    pub fn bulk(&mut self) -> Vec<&mut LargeText> {
        match self {
            Self::Assistant(reply) => reply.calls.iter_mut().map(|call| &mut call.arguments).collect(),
            Self::ToolResult(ToolResult { output, detail, .. }) => {
                let mut texts = vec![output];
                if let Some(diff) = &mut detail.diff {
                    texts.push(&mut diff.patch);
                    texts.extend(&mut diff.old_text);
                    for file in &mut diff.whole_files {
                        texts.extend(&mut file.old_text);
                        texts.push(&mut file.new_text);
                    }
                }
                texts
            }
            Self::Reduction(reduction) => {
                let mut texts = Vec::new();
                for edit in &mut reduction.edits {
                    if let ReductionEdit::Calls { calls, .. } = edit {
                        texts.extend(calls.iter_mut().map(|call| &mut call.arguments));
                    }
                }
                texts
            }
            _ => Vec::new(),
        }
    }
}

/// A move through the tree. The entry's parent is where the conversation goes on from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RewindRecord {
    /// The entry that was the latest, to which an undo returns.
    pub from: EntryId,
    /// The entry whose files the folder now has.
    pub files: EntryId,
    pub scope: RewindScope,
    /// What the model is told with the next message.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<Note>,
    /// How git was moved along, so that an undo can move it back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub git: Vec<GitMove>,
}

/// What a rewind moves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RewindScope {
    #[default]
    Both,
    Chat,
    Files,
}

/// The user's name for a step of the tree. An empty text removes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Label {
    pub entry: EntryId,
    pub text: String,
}

/// Marks a fork. The entries before this one are copies, and what they cost is counted in the session they came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ForkRecord {
    pub session: String,
}

/// The model, system prompt and tools of every request until the next setup.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RequestSetup {
    pub model: String,
    /// The provider and its API.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub service: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
    /// What the user picked in this session, to be picked again when it is reopened.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chosen: Option<ModelChoice>,
    pub system: Vec<PromptSection>,
    pub tools: Vec<ToolSpec>,
}

impl RequestSetup {
    const IMPORTED_SERVICE: &str = "import:";

    /// Heads a conversation that another agent has held. No model of ours has its service, so the replies below it
    /// count as another model's even if the name is the same.
    pub fn imported(model: &str, agent: &str) -> Self {
        Self { model: model.to_owned(), service: format!("{}{agent}", Self::IMPORTED_SERVICE), ..Self::default() }
    }

    /// Such a setup has neither a prompt nor tools, so no request can be made under it.
    pub fn is_imported(&self) -> bool {
        self.service.starts_with(Self::IMPORTED_SERVICE) && self.system.is_empty()
    }

    /// Why a request under this setup cannot use the cache of one under `earlier`.
    pub fn change_from(&self, earlier: &Self) -> Option<CacheMissCause> {
        let changes = [
            (
                self.model != earlier.model || (self.service != earlier.service && !earlier.service.is_empty()),
                CacheMissCause::Model,
            ),
            (self.tools != earlier.tools, CacheMissCause::Tools),
            (self.system != earlier.system, CacheMissCause::Instructions),
            (self.effort != earlier.effort, CacheMissCause::Effort),
        ];
        changes.into_iter().find_map(|(changed, cause)| changed.then_some(cause))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelChoice {
    /// The name as `--model` takes it.
    pub model: String,
    pub effort: Option<Effort>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    Off,
    Low,
    Medium,
    High,
    Max,
}

impl Effort {
    pub const ALL: [Self; 5] = [Self::Off, Self::Low, Self::Medium, Self::High, Self::Max];

    pub fn name(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::Max => "max",
        }
    }

    pub fn label(self) -> MessageId {
        match self {
            Self::Off => id!("label-effort-off"),
            Self::Low => id!("label-effort-low"),
            Self::Medium => id!("label-effort-medium"),
            Self::High => id!("label-effort-high"),
            Self::Max => id!("label-effort-max"),
        }
    }
}

/// An attached image. `path` is the session's own copy, so that later requests send the same bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub name: String,
    pub path: PathBuf,
    pub media_type: String,
    pub width: u32,
    pub height: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PromptSection {
    pub name: String,
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UserMessage {
    pub text: String,
    /// Whether it was sent in the middle of a turn, not at its start.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steering: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<Note>,
}

/// Something the program tells the model. Appending it leaves the cached prefix alone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Note {
    pub topic: String,
    pub text: String,
    /// What the chat shows for it, in the user's language. The model never reads this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notice: Option<StoredMessage>,
    /// The file whose content the note holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<super::SeenFile>,
}

/// Two notes are the same if they tell the model the same.
impl PartialEq for Note {
    fn eq(&self, other: &Self) -> bool {
        self.topic == other.topic && self.text == other.text
    }
}

/// A message that keeps its id in the log, so that it can be translated when the session is reopened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredMessage(#[serde(with = "stored")] pub Message);

impl Note {
    pub const DATE: &str = "date";
    pub const MODE: &str = "mode";
    pub const GIT: &str = "git";
    pub const FOLDERS: &str = "folders";
    pub const INSTRUCTIONS: &str = "instructions";
    pub const LOOP: &str = "loop";
    pub const JOB: &str = "job";
    pub const JOB_RESULT: &str = "job_result";
    pub const SCHEDULED_RUN: &str = "scheduled_run";
    pub const RESUME: &str = "resume";
    pub const REWIND: &str = "rewind";
    pub const REVERT: &str = "revert";
    pub const GOAL: &str = "goal";
    pub const GOAL_CHECK: &str = "goal_check";
    pub const STRAY_CALL: &str = "stray_call";
    pub const EMPTY_REPLY: &str = "empty_reply";
    pub const HOOK: &str = "hook";
    pub const COMMAND: &str = "command";
    pub const STOP_HOOK: &str = "stop_hook";
    pub const AGENT: &str = "agent";
    pub const MEMORY: &str = "memory";
    pub const RECALL: &str = "recall";
    pub const DOCUMENTS: &str = "documents";
    pub const RETRIEVED: &str = "retrieved";
    pub const SKILL: &str = "skill";
    pub const RESOURCE: &str = "resource";
    pub const TOOLS: &str = "tools";
    pub const SERVER: &str = "server";
    pub const BRANCH: &str = "branch";
    pub const RACE: &str = "race";
    pub const KEEP: &str = "keep";
    pub const IMPORTED: &str = "imported";

    pub fn new(topic: &str, text: impl Into<String>) -> Self {
        Self { topic: topic.to_owned(), text: text.into(), notice: None, seen: None }
    }

    /// A note whose English text is for the model, and that the user is shown as well.
    pub fn shown(topic: &str, text: Message) -> Self {
        Self::new(topic, text.to_string()).with_notice(text)
    }

    pub fn with_notice(self, notice: Message) -> Self {
        Self { notice: Some(StoredMessage(notice)), ..self }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AssistantMessage {
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<Reasoning>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// The reply's parts as its provider wants them back, signed or encrypted reasoning among them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub native: Vec<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reasoning {
    pub text: String,
    /// The wire field it came in, which is the one that its provider takes it back in.
    pub field: String,
    pub duration_ms: u64,
}

/// Why a turn ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "reason", rename_all = "snake_case")]
pub enum TurnEnd {
    Done,
    Interrupted,
    Failed {
        #[serde(flatten, with = "stored")]
        message: Message,
    },
    Braked {
        brake: LimitKind,
        #[serde(flatten, with = "stored")]
        message: Message,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LimitKind {
    Steps,
    Tokens,
    Loop,
    Cost,
    OutputLength,
    Goal,
    Hook,
}

impl TurnEnd {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Interrupted => "interrupted",
            Self::Failed { .. } => "failed",
            Self::Braked { .. } => "braked",
        }
    }

    pub fn failed(cause: impl Into<Message>) -> Self {
        Self::Failed { message: cause.into() }
    }
}
