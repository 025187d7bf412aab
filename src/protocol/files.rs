//! What became of files. These types are part of the stored format: see `docs/sessions.md`.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::ops::Deref;
use std::path::Path;

use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{CallId, EntryId, GitRecord, StoredMessage, in_repository, is_default};
use crate::i18n::{Message, MessageId, id};
use crate::platform::{path_from_bytes, stored_form};

/// The files that one step changed. For a call, it comes just before the result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileChanges {
    /// The call that made them. It is `None` for a revert, a kept branch, and the user's own edits, which were saved
    /// because a rewind overwrote them.
    pub call: Option<CallId>,
    /// The subagent whose call or whose applied proposal it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<u32>,
    /// Whether a file tool wrote them. Other changes were found by a scan, which also sees what the user saved meanwhile.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by_file_tool: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<FileChange>,
    /// Folders in which a command could have changed anything unseen.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unwatched: Vec<(RawPath, SkipReason)>,
    /// How many more of those there were.
    #[serde(default, skip_serializing_if = "is_default")]
    pub more_unwatched: usize,
    /// Pairs among `changes` of a path that went and one that came, which seem to be one thing moved.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub moved: Vec<(RawPath, RawPath)>,
    /// The old and the new path of each uncaptured thing that kept its name in a move to another folder.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub carried: Vec<(RawPath, RawPath)>,
    /// The paths among `changes` that someone else may have written, because their work overlapped with the call.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub contested: Vec<RawPath>,
    /// Whether the scan after the call had not ended yet. A later entry for the same call then has its changes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unfinished: bool,
    /// Why nothing at all is known about what the call changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Message>,
    /// The same with its id, so that a reopened session shows it translated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stored_failure: Option<Box<StoredMessage>>,
    /// What the user took back, if that is how these changes came about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revert: Option<RevertKind>,
    /// The branch that was kept, if that is how these changes came about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept_branch: Option<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub git: Vec<GitRecord>,
}

impl FileChanges {
    /// Whether a call made the changes, in this folder or in the copy of a branch that was kept.
    pub fn is_models_work(&self) -> bool {
        self.call.is_some() || self.kept_branch.is_some()
    }

    /// What the step did in git, such as a commit. It is empty for most steps.
    pub fn git_events(&self) -> Vec<Message> {
        let mut events = Vec::new();
        for record in &self.git {
            events.extend(record.events().into_iter().map(|event| in_repository(&record.repository, event)));
        }
        events
    }
}

/// A revert takes back one change and keeps the later ones. Unlike a rewind, it is a new step of the branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RevertKind {
    /// Some lines of one file, chosen in the review.
    Hunk,
    /// All that the step with this entry changed.
    Step(EntryId),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileChange {
    /// The path is relative to the workspace where that is possible.
    pub path: RawPath,
    pub before: FileState,
    pub after: FileState,
}

impl FileChange {
    /// A folder that came or went only matters to people through the files in it.
    pub fn is_of_a_folder(&self) -> bool {
        [&self.before, &self.after].iter().all(|state| matches!(state, FileState::Absent | FileState::Folder { .. }))
    }
}

/// What was at a path. Only `Absent` ever justifies deleting something.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileState {
    Absent,
    File { content: ContentId, mode: u32 },
    Link(RawPath),
    Folder { mode: u32 },
    Skipped(SkipReason),
}

impl FileState {
    pub fn content(&self) -> Option<ContentId> {
        if let Self::File { content, .. } = self { Some(*content) } else { None }
    }

    pub fn skip(&self) -> Option<SkipReason> {
        if let Self::Skipped(skip) = self { Some(*skip) } else { None }
    }

    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }
}

/// Why something was not captured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SkipReason {
    TooMany,
    StoreFull,
    TooLarge,
    Interrupted,
    Unreadable,
    Outside,
    Special,
    Repository,
    Ignored,
    #[serde(other)]
    Unknown,
}

impl fmt::Display for SkipReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Message::from(self.label()).fmt(f)
    }
}

/// The first half of the BLAKE3 hash of a file's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct ContentId(pub [u8; 16]);

impl From<ContentId> for String {
    fn from(id: ContentId) -> Self {
        format!("{:032x}", u128::from_be_bytes(id.0))
    }
}

impl TryFrom<String> for ContentId {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u128::from_str_radix(&text, 16).map(|number| Self(number.to_be_bytes()))
    }
}

/// A path, byte for byte, except that a relative one has `/` on Windows too. A folder sorts before what is in it.
/// It is stored as a string, or as a list of bytes if it is not UTF-8, as names from a GBK archive are not.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RawPath(OsString);

impl RawPath {
    pub fn new(path: impl Into<OsString>) -> Self {
        Self(stored_form(Cow::Owned(path.into())).into_owned())
    }

    /// For a path that was stored as bytes, or that git has printed.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self::new(path_from_bytes(bytes).into_owned())
    }
}

impl Deref for RawPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        Path::new(&self.0)
    }
}

impl AsRef<Path> for RawPath {
    fn as_ref(&self) -> &Path {
        self
    }
}

impl std::borrow::Borrow<OsStr> for RawPath {
    fn borrow(&self) -> &OsStr {
        &self.0
    }
}

impl Serialize for RawPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.to_str() {
            Some(text) => serializer.serialize_str(text),
            None => serializer.collect_seq(self.0.as_encoded_bytes()),
        }
    }
}

impl<'de> Deserialize<'de> for RawPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(PathVisitor)
    }
}

struct PathVisitor;

impl<'de> Visitor<'de> for PathVisitor {
    type Value = RawPath;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a path")
    }

    fn visit_str<E>(self, text: &str) -> Result<RawPath, E> {
        Ok(RawPath::new(text))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, bytes: A) -> Result<RawPath, A::Error> {
        Vec::<u8>::deserialize(de::value::SeqAccessDeserializer::new(bytes)).map(|bytes| RawPath::from_bytes(&bytes))
    }
}

impl SkipReason {
    pub fn label(self) -> MessageId {
        match self {
            Self::TooMany => id!("label-skip-too-many"),
            Self::StoreFull => id!("label-skip-store-full"),
            Self::TooLarge => id!("label-skip-too-large"),
            Self::Interrupted => id!("label-skip-interrupted"),
            Self::Unreadable => id!("label-skip-unreadable"),
            Self::Outside => id!("label-skip-outside"),
            Self::Special => id!("label-skip-special"),
            Self::Repository => id!("label-skip-repository"),
            Self::Ignored => id!("label-skip-ignored"),
            Self::Unknown => id!("label-skip-unknown"),
        }
    }
}
