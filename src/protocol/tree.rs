//! The session tree as a front end sees it, and the ways to move through it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Diff, Entry, EntryId, GitCrossing, Money, RawPath, RewindScope, StepName, UsageTotal};
use crate::i18n::{Message, MessageId, id, msg};

/// The steps of a session that mean something to a person. A parent comes before its children.
#[derive(Clone, Debug, Default, Serialize)]
pub struct TreeOutline {
    pub nodes: Vec<TreeNode>,
    /// The position of the node at which the conversation stands. It is `None` before the first message.
    pub current: Option<usize>,
}

#[derive(Clone, Debug, Serialize)]
pub struct TreeNode {
    #[serde(serialize_with = "entry_id")]
    pub entry: Arc<Entry>,
    /// What people call the step. These count from 1 without gaps, in the order in which the steps were made.
    pub number: usize,
    /// The position of its parent among the nodes.
    pub parent: Option<usize>,
    /// What siblings are ordered by: its own entry, or the start of the running branch whose first step it is.
    /// A race starts its branches in the order of its table, but their copies are ready in any order.
    #[serde(skip)]
    pub sibling_order: EntryId,
    pub kind: TreeNodeKind,
    /// What it says, on one line.
    pub title: Message,
    pub label: Option<String>,
    /// What this step alone cost.
    pub spent: UsageTotal,
    /// The tokens in the conversation after it.
    pub context: u64,
    pub files: Vec<RawPath>,
    /// Whether it is a result that a subagent wrote, and so is Markdown as a reply is.
    #[serde(skip)]
    pub is_report: bool,
    /// What it did in git, such as a commit.
    pub git: Vec<Message>,
    /// The chief of those things, in a word or two.
    #[serde(skip)]
    pub git_summary: Option<Message>,
    /// How its turn ended, if it ended here and not well.
    pub abnormal_end: Option<Message>,
}

/// A tree in JSON names its entries and leaves out their text.
fn entry_id<S: serde::Serializer>(entry: &Arc<Entry>, serializer: S) -> Result<S::Ok, S::Error> {
    entry.id.serialize(serializer)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TreeNodeKind {
    User,
    Assistant,
    #[serde(rename = "tool_result")]
    Tool,
    /// Changes that no result accounts for: the user's own, or those of a call that was cut off by a crash.
    Files,
}

impl TreeNodeKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Assistant => "assistant",
            Self::Tool => "tool_result",
            Self::Files => "files",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum RewindTarget {
    /// Just after the entry.
    After(EntryId),
    /// Like `After`, except that a user's message is left out and returned to be edited.
    Node(EntryId),
    /// Like `Node`, for the step with this number.
    Step(usize),
    /// Before the first message.
    Start,
    /// Where the latest rewind or revert set out from.
    Undo,
    /// Before the last turn, which then runs again.
    Retry { model: Option<String> },
    /// The end of a neighbouring branch at the nearest fork.
    Sibling(SiblingSide),
}

impl RewindTarget {
    /// Reads `start`, `undo` or an entry's id. `entry` makes the target for an id.
    pub fn parse(text: &str, entry: fn(EntryId) -> Self) -> Option<Self> {
        match &*text.trim().to_lowercase() {
            "start" => Some(Self::Start),
            "undo" => Some(Self::Undo),
            id => id.parse().ok().map(|id| entry(EntryId(id))),
        }
    }

    /// Reads what a person types: `start`, `undo` or a [`StepName`].
    pub fn parse_typed(text: &str) -> Option<Self> {
        match StepName::parse(text) {
            Some(StepName::Number(number)) => Some(Self::Step(number)),
            Some(StepName::Entry(id)) => Some(Self::Node(id)),
            None => Self::parse(text, Self::Node),
        }
    }
}

/// The spelling in JSON: `start`, `undo`, `older`, `newer`, `retry`, `retry:MODEL`, `ID`, `edit:ID` or `step:NUMBER`.
impl TryFrom<String> for RewindTarget {
    type Error = Message;

    fn try_from(text: String) -> Result<Self, Message> {
        let target = match text.split_once(':') {
            Some(("retry", model)) => Some(Self::Retry { model: Some(model.to_owned()) }),
            Some(("edit", id)) => Self::parse(id, Self::Node),
            Some(("step", number)) => number.parse().ok().map(Self::Step),
            _ if text == "retry" => Some(Self::Retry { model: None }),
            _ if text == "older" => Some(Self::Sibling(SiblingSide::Older)),
            _ if text == "newer" => Some(Self::Sibling(SiblingSide::Newer)),
            _ => Self::parse(&text, Self::After),
        };
        target.ok_or_else(|| Message::verbatim("`to` is an entry's id, start or undo"))
    }
}

impl From<RewindTarget> for String {
    fn from(target: RewindTarget) -> Self {
        match target {
            RewindTarget::After(id) => id.to_string(),
            RewindTarget::Node(id) => format!("edit:{id}"),
            RewindTarget::Step(number) => format!("step:{number}"),
            RewindTarget::Start => "start".to_owned(),
            RewindTarget::Undo => "undo".to_owned(),
            RewindTarget::Retry { model: None } => "retry".to_owned(),
            RewindTarget::Retry { model: Some(model) } => format!("retry:{model}"),
            RewindTarget::Sibling(SiblingSide::Older) => "older".to_owned(),
            RewindTarget::Sibling(SiblingSide::Newer) => "newer".to_owned(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SiblingSide {
    Older,
    Newer,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RewindRequest {
    #[serde(rename = "to")]
    pub target: RewindTarget,
    #[serde(default)]
    pub scope: RewindScope,
    /// Has the model summarise the branch that is left, as a note for the new one.
    #[serde(default)]
    pub summarise: bool,
    /// A choice for each conflict. The rewind is refused if a conflict has none.
    #[serde(default)]
    pub choices: Vec<(RawPath, ConflictChoice)>,
    /// Whether git is moved along. By default it is only in the undo of a rewind that moved it.
    #[serde(default)]
    pub git: Option<bool>,
}

impl RewindRequest {
    pub fn to(target: RewindTarget) -> Self {
        Self { target, scope: RewindScope::Both, summarise: false, choices: Vec::new(), git: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConflictChoice {
    KeepMine,
    Overwrite,
}

/// What a rewind would do to the folder.
#[derive(Clone, Debug, Default, Serialize)]
pub struct RestorePreview {
    pub files: Vec<FileDiff>,
    /// The paths that the user has changed since the agent did.
    pub conflicts: Vec<RawPath>,
    /// What stays as it is although it may have changed, each with the reason.
    pub uncaptured: Vec<(String, Message)>,
    /// The paths whose changes stay, because the user has marked them as their own.
    pub marked_as_mine: Vec<RawPath>,
    /// Why the files cannot be rewound at all.
    pub refusal: Option<Message>,
}

impl RestorePreview {
    /// A name in `uncaptured` as a person is shown it. Two are not paths, and are in English because JSON has them too.
    pub fn uncaptured_label(name: &str) -> Message {
        let entry = name.split(' ').find(|word| word.parse::<u64>().is_ok()).unwrap_or_default();
        let labels = [msg!("checkpoint-more-folders"), msg!("checkpoint-unknown-changes", entry = entry)];
        labels.into_iter().find(|label| label.to_string() == name).unwrap_or_else(|| name.into())
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.uncaptured.is_empty() && self.refusal.is_none()
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct FileDiff {
    pub path: RawPath,
    pub effect: FileEffect,
    /// What a line diff cannot show, such as a mode or a link's target.
    pub remark: Option<Message>,
    pub diff: Option<Diff>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FileEffect {
    Create,
    Change,
    Delete,
}

impl FileEffect {
    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Change => "change",
            Self::Delete => "delete",
        }
    }

    pub fn label(self) -> MessageId {
        match self {
            Self::Create => id!("label-file-create"),
            Self::Change => id!("label-file-change"),
            Self::Delete => id!("label-file-delete"),
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct RewindPreview {
    /// Where it leads, in words.
    pub title: Message,
    pub plan: RestorePreview,
    pub git: Vec<GitCrossing>,
    /// Whether git moves along unless the request says otherwise.
    pub moves_git_by_default: bool,
    pub next_request: PromptCostEstimate,
    /// Whether some of the conversation would be left behind, so that there is something to summarise.
    pub abandons_steps: bool,
    /// Whether it would throw a large cache away.
    pub loses_large_cache: bool,
}

/// The prompt of a request that has not been made, and its price.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct PromptCostEstimate {
    pub tokens: u64,
    pub warm: Option<Money>,
    pub cold: Option<Money>,
}

impl PromptCostEstimate {
    /// Throwing away a cache of this size is worth a question.
    pub const LARGE_TOKENS: u64 = 20_000;
}

#[derive(Clone, Debug, Serialize)]
pub struct BranchComparison {
    pub sides: [ComparedBranch; 2],
    /// The diffs from the first side's files to the second's.
    pub between: Vec<FileDiff>,
}

/// One side of a comparison, counted from where the two part.
#[derive(Clone, Debug, Serialize)]
pub struct ComparedBranch {
    pub node: EntryId,
    pub number: usize,
    pub model: String,
    pub prompt: String,
    pub answer: String,
    pub spent: UsageTotal,
    pub context: u64,
    pub files: Vec<FileDiff>,
}
