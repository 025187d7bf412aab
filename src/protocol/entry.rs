//! One line of a session log: its place in the tree, and its body. This is the stored format: see `docs/sessions.md`.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::lazy_body::LazyBody;
use super::{
    AssistantMessage, AuthorshipMark, BoardItem, CachedWeight, ContextReduction, EntryBody, EntryKind, FileChanges,
    Goal, Label, Note, RaceRecord, RequestRecord, RequestSetup, RewindRecord, SubagentRecord, ToolResult, UserMessage,
};

/// Counts up within a session. It is stored as a string so that scripts can pass it on as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct EntryId(pub u32);

impl fmt::Display for EntryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl From<EntryId> for String {
    fn from(id: EntryId) -> Self {
        id.0.to_string()
    }
}

impl TryFrom<String> for EntryId {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub id: EntryId,
    pub parent: Option<EntryId>,
    /// Milliseconds since the Unix epoch.
    pub time: i64,
    #[serde(flatten)]
    pub lazy_body: LazyBody,
    #[serde(skip)]
    pub weight: CachedWeight,
}

impl Entry {
    pub fn new(id: EntryId, parent: Option<EntryId>, time: i64, body: EntryBody) -> Self {
        Self { id, parent, time, lazy_body: body.into(), weight: CachedWeight::default() }
    }

    pub fn kind(&self) -> EntryKind {
        self.lazy_body.kind()
    }

    /// Brings the body back into memory if it has left. A walk over a whole log should look at [`Self::kind`] first,
    /// as the `as_` methods do.
    pub fn body(&self) -> &EntryBody {
        self.lazy_body.get()
    }
}

/// Defines methods that each give the body if it is of one kind, and read no body of another.
macro_rules! body_accessors {
    ($($name:ident: $kind:ident($content:ty),)*) => {
        impl Entry {
            $(pub fn $name(&self) -> Option<&$content> {
                match (self.kind() == EntryKind::$kind).then(|| self.body()) {
                    Some(EntryBody::$kind(content)) => Some(content),
                    _ => None,
                }
            })*
        }
    };
}

body_accessors! {
    as_setup: Setup(RequestSetup),
    as_user_message: User(UserMessage),
    as_note: Note(Note),
    as_reply: Assistant(AssistantMessage),
    as_tool_result: ToolResult(ToolResult),
    as_request: Request(RequestRecord),
    as_file_changes: Files(FileChanges),
    as_rewind: Rewind(RewindRecord),
    as_authorship: Authorship(AuthorshipMark),
    as_reduction: Reduction(ContextReduction),
    as_goal: Goal(Goal),
    as_subagent: Agent(SubagentRecord),
    as_board_item: Board(BoardItem),
    as_race: Race(RaceRecord),
    as_label: Label(Label),
}
