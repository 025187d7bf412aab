//! Tool calls and their results.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Image, LargeText, QuestionAnswer, StoredMessage};
use crate::i18n::{Message, MessageId, id};

pub const APPLY_PATCH: &str = "apply_patch";
/// The tools that [`APPLY_PATCH`] is offered in place of.
pub const EDIT_TOOLS: [&str; 2] = ["edit_file", "write_file"];

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CallId(pub String);

impl CallId {
    /// The id of whatever the user runs without the model.
    pub fn of_user() -> Self {
        Self("user".to_owned())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ToolAccess {
    Read,
    Write,
    Exec,
    Network,
    Db,
}

impl ToolAccess {
    pub fn may_change_things(self) -> bool {
        !matches!(self, Self::Read | Self::Network)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: CallId,
    pub name: String,
    /// Always a valid JSON object, spelled as the model spelled it so that the cache matches.
    pub arguments: LargeText,
    /// Why this call must not run. It becomes the call's result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub defect: Option<String>,
    /// Provider data that has to go back with the call, such as a thought signature.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extra: Option<Box<Value>>,
}

impl ToolCall {
    pub fn new(id: &str, name: &str, arguments: impl ToString) -> Self {
        Self {
            id: CallId(id.to_owned()),
            name: name.to_owned(),
            arguments: arguments.to_string().into(),
            defect: None,
            extra: None,
        }
    }

    /// The files or folders that the call names, as it spells them.
    pub fn paths(&self) -> Vec<String> {
        let arguments: Value = serde_json::from_str(&self.arguments).unwrap_or_default();
        if self.name != APPLY_PATCH {
            return arguments["path"].as_str().map(str::to_owned).into_iter().collect();
        }
        let lines = arguments["patch"].as_str().unwrap_or_default().lines();
        let mut paths: Vec<_> = lines.filter_map(PatchHeader::parse).map(|(_, path)| path.to_owned()).collect();
        paths.dedup();
        paths
    }

    /// The argument that tells a person what this call is about.
    pub fn subject(&self) -> String {
        if self.name == APPLY_PATCH {
            return self.paths().join(", ");
        }
        let arguments: Value = serde_json::from_str(&self.arguments).unwrap_or_default();
        if let Some(question) = arguments["questions"][0]["question"].as_str() {
            return question.to_owned();
        }
        let text = |key: &&str| match arguments.get(key)? {
            Value::Number(number) => Some(number.to_string()),
            Value::Array(words) if *key == "command" => {
                Some(words.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "))
            }
            other => Some(other.as_str()?.to_owned()),
        };
        let keys = [
            "command",
            "code",
            "pattern",
            "path",
            // Other agents' tools, in imported sessions, use these names.
            "cmd",
            "file_path",
            "filePath",
            "url",
            "query",
            "name",
            "description",
            "prompt",
            "number",
            "id",
            "text",
        ];
        match (text(&"action"), keys.iter().find_map(text)) {
            (Some(action), Some(object))
                if action == "send"
                    && let Some(typed) = text(&"text").filter(|typed| *typed != object) =>
            {
                format!("{action} {object} {typed}")
            }
            (Some(action), Some(object)) => format!("{action} {object}"),
            (action, object) => action.or(object).unwrap_or_default(),
        }
    }
}

/// A line of a patch that names a file.
#[derive(Clone, Copy)]
pub enum PatchHeader {
    Add,
    Delete,
    Update,
    MoveTo,
}

impl PatchHeader {
    /// Returns the header with its path.
    pub fn parse(line: &str) -> Option<(Self, &str)> {
        let (name, path) = line.trim().strip_prefix("*** ")?.split_once(':')?;
        let headers = [
            ("Add File", Self::Add),
            ("Delete File", Self::Delete),
            ("Update File", Self::Update),
            ("Move to", Self::MoveTo),
        ];
        headers.into_iter().find(|(known, _)| *known == name).map(|(_, header)| (header, path.trim()))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub call: CallId,
    pub status: ToolStatus,
    /// Exactly what the model is told.
    pub output: LargeText,
    pub duration_ms: u64,
    #[serde(flatten)]
    pub detail: ToolDetail,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolStatus {
    Ok,
    Error,
    Denied,
    Cancelled,
}

impl ToolStatus {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Error => "error",
            Self::Denied => "denied",
            Self::Cancelled => "cancelled",
        }
    }

    pub fn label(self) -> MessageId {
        match self {
            Self::Ok => id!("label-tool-ok"),
            Self::Error => id!("label-tool-error"),
            Self::Denied => id!("label-tool-denied"),
            Self::Cancelled => id!("label-tool-cancelled"),
        }
    }
}

/// The parts of a result that are for the program and the screen, not for the model.
///
/// The body of every entry is as large as a result, so the rare parts are boxed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolDetail {
    #[serde(flatten)]
    pub hooks: HookLines,
    /// The part of the output that is in our own words, such as a refusal. The screen shows that part translated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remark: Option<Box<StoredMessage>>,
    /// The instruction files of the subfolders that hold the call's files, the outermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub instructions: Vec<String>,
    /// What the `diagnostics` commands newly found after the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problems: Option<Box<NewProblems>>,
    /// Where the whole of an oversized output is kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub full_output: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<SeenFile>,
    /// The other files of a call that changed several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also_seen: Vec<SeenFile>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<Box<Diff>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub todos: Option<Vec<Todo>>,
    /// The questions of `ask_user`, each with what the user said.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub answers: Vec<QuestionAnswer>,
    /// An image that the tool returned. Unlike the other fields, it is sent to the model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<Box<Image>>,
}

impl ToolDetail {
    /// The output for a person to read.
    pub fn translatable_output(&self, output: &str) -> Message {
        self.remark.as_ref().and_then(|remark| remark.0.within(output)).unwrap_or_else(|| output.into())
    }

    pub fn seen_files(&self) -> impl Iterator<Item = &SeenFile> {
        self.seen.iter().chain(&self.also_seen)
    }
}

/// A line for each hook that ran for a call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "LoggedHookLines", into = "LoggedHookLines")]
pub struct HookLines(pub Vec<Message>);

#[derive(Serialize, Deserialize)]
struct LoggedHookLines {
    /// In English, for scripts. An older log has only these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    hooks: Vec<Message>,
    /// With their ids, so that a reopened session shows them translated.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    stored_hooks: Vec<StoredMessage>,
}

impl From<LoggedHookLines> for HookLines {
    fn from(LoggedHookLines { mut hooks, stored_hooks }: LoggedHookLines) -> Self {
        for (line, stored) in hooks.iter_mut().zip(stored_hooks) {
            *line = stored.0;
        }
        Self(hooks)
    }
}

impl From<HookLines> for LoggedHookLines {
    fn from(HookLines(hooks): HookLines) -> Self {
        Self { stored_hooks: hooks.iter().cloned().map(StoredMessage).collect(), hooks }
    }
}

/// The problems that a run of edits has brought about.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NewProblems {
    pub count: usize,
    /// The first few, each as its command printed it.
    pub listed: Vec<String>,
}

/// The version of a file that the model knows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeenFile {
    pub path: String,
    pub hash: String,
    #[serde(default, skip_serializing_if = "SeenExtent::is_whole")]
    pub extent: SeenExtent,
}

/// How much of a version of a file one call has shown to the model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum SeenExtent {
    #[default]
    Whole,
    /// A page. Lines are counted from 1.
    Lines { first: usize, last: usize, reaches_end: bool },
    /// As much as it knew of the version with this hash, which it edited.
    EditOf { hash: String },
    /// Too little to count, such as the two ends of a giant line.
    #[serde(other)]
    Fragments,
}

impl SeenExtent {
    fn is_whole(&self) -> bool {
        *self == Self::Whole
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Diff {
    pub added: usize,
    pub removed: usize,
    /// Unified hunks. They have no file header, unless they are of several files: see [`Self::of_files`].
    pub patch: LargeText,
    /// The old text above the last hunk, which the syntax colours depend on. It is never stored.
    #[serde(skip)]
    pub old_text: Option<LargeText>,
    /// They are there only for an editor that is watching, and are never stored.
    #[serde(skip)]
    pub whole_files: Vec<WholeFileChange>,
}

/// A file's text before and after an edit.
#[derive(Clone, Debug)]
pub struct WholeFileChange {
    pub path: PathBuf,
    /// It is `None` for a new file.
    pub old_text: Option<LargeText>,
    /// It is empty for a deleted file.
    pub new_text: LargeText,
}

impl Diff {
    /// No line of a hunk begins like this.
    const HEADING_MARK: &str = "*** ";

    /// Joins the diffs of several files, each under a heading of one line that ends with its path.
    pub fn of_files<'a>(files: impl Iterator<Item = (&'a str, &'a Self)>) -> Self {
        let mut added = 0;
        let mut removed = 0;
        let mut patch = String::new();
        for (heading, diff) in files {
            added += diff.added;
            removed += diff.removed;
            patch.extend([Self::HEADING_MARK, heading, "\n", &*diff.patch]);
            if !patch.ends_with('\n') {
                patch.push('\n');
            }
        }
        Self { added, removed, patch: patch.into(), ..Self::default() }
    }

    /// The path in a heading such as `M cart.rs` or `R old.rs -> cart.rs`.
    pub fn path_in(heading: &str) -> &str {
        match heading.split_once(' ') {
            Some(("R", names)) => names.rsplit(" -> ").next().unwrap_or(names),
            Some((_, name)) => name,
            None => heading,
        }
    }

    /// Each heading with its hunks. A diff that [`Self::of_files`] did not make has none.
    pub fn files(&self) -> Vec<(&str, &str)> {
        let Some(sections) = self.patch.strip_prefix(Self::HEADING_MARK) else { return Vec::new() };
        let separator = format!("\n{}", Self::HEADING_MARK);
        sections.split(&separator).map(|section| section.split_once('\n').unwrap_or((section, ""))).collect()
    }
}

/// A diff is the same after it has been stored.
impl PartialEq for Diff {
    fn eq(&self, other: &Self) -> bool {
        self.added == other.added && self.removed == other.removed && self.patch == other.patch
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Todo {
    pub text: String,
    #[serde(default)]
    pub status: TodoStatus,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TodoStatus {
    #[default]
    Pending,
    #[serde(alias = "in_progress")]
    Active,
    #[serde(alias = "completed")]
    Done,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hook_lines_are_logged_in_english_and_with_their_ids_and_an_older_log_has_only_the_english() {
        let line = crate::i18n::msg!("common-hooks", count = 2);
        let detail = ToolDetail { hooks: HookLines(vec![line.clone()]), ..Default::default() };
        let read = |logged: &serde_json::Value| serde_json::from_value::<ToolDetail>(logged.clone()).unwrap().hooks.0;
        let mut logged = serde_json::to_value(detail).unwrap();
        assert_eq!(logged["hooks"], serde_json::json!(["2 hooks"]));
        assert_eq!(read(&logged), [line]);
        logged.as_object_mut().unwrap().remove("stored_hooks").unwrap();
        assert_eq!(read(&logged), [Message::verbatim("2 hooks")]);
        assert_eq!(serde_json::to_string(&ToolDetail::default()).unwrap(), "{}");
    }
}
