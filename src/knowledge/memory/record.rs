//! One memory: how its file is parsed and written, and how it fades. The time is always an argument.

use anyhow::Result;
use serde::Deserialize;

use super::MemoryScope;
use crate::i18n::{Context, Message, msg};
use crate::text::front_matter::FrontMatterDocument;
use crate::text::{format, markdown_preview, one_line};

pub const DAY_MS: i64 = 86_400_000;
const MAX_DESCRIPTION_BYTES: usize = 300;
const KNOWN_FRONT_MATTER_KEYS: [&str; 5] = ["name", "description", "type", "session", "updated"];
const AGE_WARNING_DAYS: i64 = 7;

/// What a memory is about, which decides how long it lasts in a folder's scope.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MemoryKind {
    /// A fact about the user. Unless a scope is chosen, it is personal.
    User,
    Feedback,
    #[default]
    Project,
    Reference,
}

impl MemoryKind {
    pub const ALL: [Self; 4] = [Self::User, Self::Feedback, Self::Project, Self::Reference];

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Feedback => "feedback",
            Self::Project => "project",
            Self::Reference => "reference",
        }
    }

    /// The name as people read it.
    pub fn label(self) -> Message {
        match self {
            Self::User => msg!("knowledge-memory-kind-user"),
            Self::Feedback => msg!("knowledge-memory-kind-feedback"),
            Self::Project => msg!("knowledge-memory-kind-project"),
            Self::Reference => msg!("knowledge-memory-kind-reference"),
        }
    }

    /// How long a memory lasts without being used or changed, or `None` if it never fades.
    fn lifetime_days(self) -> Option<i64> {
        match self {
            Self::User => None,
            Self::Feedback => Some(365),
            Self::Project => Some(90),
            Self::Reference => Some(180),
        }
    }
}

/// One remembered fact, as parsed from its file. Times are in milliseconds since the Unix epoch.
#[derive(Clone, Debug)]
pub struct Memory {
    /// The scope and the name of its file, such as `project/deploy.md`.
    pub key: String,
    pub name: String,
    pub description: String,
    pub kind: MemoryKind,
    pub body: String,
    /// The id of the session that saved it, which is empty if a person wrote it.
    pub session: String,
    pub updated: i64,
    pub last_used: i64,
}

impl Memory {
    /// Parses a memory file. Missing front matter is inferred from the file's name, folder, time and first words.
    pub fn parse(key: &str, text: &str, modified: i64) -> Result<Self> {
        let document = FrontMatterDocument::parse(text)?;
        let (scope, file_name) = key.split_once('/').unwrap_or_default();
        let kind = match document.text("type") {
            Some(name) => MemoryKind::from_name(&name).with_context(|| msg!("knowledge-memory-bad-type"))?,
            None if scope == super::PROFILE_SCOPE => MemoryKind::User,
            None => MemoryKind::Project,
        };
        let file_stem = file_name.rsplit_once('.').map_or(file_name, |(stem, _)| stem);
        let name = document.text("name").unwrap_or_else(|| file_stem.to_owned());
        let description = document.text("description").unwrap_or_else(|| document.body.clone());
        let stated_time = document.text("updated").and_then(|time| time.parse::<jiff::Timestamp>().ok());
        let updated = stated_time.map_or(modified, |time| time.as_millisecond());
        Ok(Self {
            key: key.to_owned(),
            name: one_line(&name),
            description: markdown_preview(&description, MAX_DESCRIPTION_BYTES),
            kind,
            session: document.text("session").unwrap_or_default(),
            body: document.body,
            updated,
            last_used: updated.max(modified),
        })
    }

    /// The text of the memory's file. Keys that a person added to the front matter of `earlier_text` are kept.
    pub fn render(&self, earlier_text: &str) -> String {
        let Self { session, body, .. } = self;
        let name = yaml_string(&self.name);
        let description = if self.description.is_empty() { String::new() } else { yaml_string(&self.description) };
        let kind = self.kind.name();
        let updated = jiff::Timestamp::from_second(self.updated / 1000).unwrap_or_default();
        let other_keys = unknown_front_matter(earlier_text);
        format!(
            "---\nname: {name}\ndescription: {description}\ntype: {kind}\nsession: {session}\nupdated: {updated}\n\
             {other_keys}---\n{body}\n"
        )
    }

    /// Call this before writing a parsed memory back. A description that only stood in for a missing one would go on
    /// telling the old fact once the body is edited.
    pub(super) fn drop_inferred_description(&mut self) {
        if self.description == markdown_preview(&self.body, MAX_DESCRIPTION_BYTES) {
            self.description.clear();
        }
    }

    pub fn scope(&self) -> MemoryScope {
        MemoryScope::of_key(&self.key)
    }

    pub fn is_in_profile(&self) -> bool {
        self.scope() == MemoryScope::Personal
    }

    /// `None` if it never fades. A personal memory does not, because every session is given it.
    pub fn lifetime_days(&self) -> Option<i64> {
        match self.scope() {
            MemoryScope::Personal => None,
            MemoryScope::Folder => self.kind.lifetime_days(),
        }
    }

    /// The description, unless it only repeats the name.
    pub fn remark(&self) -> &str {
        if self.description == self.name { "" } else { &self.description }
    }

    /// The body, or the description if the body is empty.
    pub fn content(&self) -> &str {
        if self.body.is_empty() { &self.description } else { &self.body }
    }

    /// A factor for the memory's search score. It is 1 just after a use, and halves with each lifetime that passes.
    pub fn decay_weight(&self, now: i64) -> f64 {
        let Some(lifetime_days) = self.lifetime_days() else { return 1.0 };
        let idle_ms = (now - self.last_used).max(0);
        0.5f64.powf(idle_ms as f64 / (lifetime_days * DAY_MS) as f64)
    }

    pub fn has_faded(&self, now: i64) -> bool {
        self.decay_weight(now) < 0.5
    }

    /// The memory as the model reads it, with a warning if it is old.
    pub fn format_for_model(&self, now: i64) -> String {
        let saved = self.age(now);
        let scope = if self.is_in_profile() { "personal, " } else { "" };
        let mut text =
            format!("memory {} ({scope}{}, saved {saved}):\n{}", self.name, self.kind.name(), self.content());
        let days = (now - self.updated) / DAY_MS;
        if days >= AGE_WARNING_DAYS {
            text += &format!("\nIt is {days} days old, so check that it still holds before you rely on it.");
        }
        text
    }

    /// How long ago it was saved, in words that can follow "saved".
    pub fn age(&self, now: i64) -> Message {
        let age = format::time_ago(self.updated, now);
        if age == msg!("common-just-now") { msg!("knowledge-saved-just-now") } else { age }
    }
}

/// Quotes a text unless YAML is sure to read it as a string. A short word might be `true`, `false` or `null`.
fn yaml_string(text: &str) -> String {
    let is_plain = text.starts_with(char::is_alphabetic) && !text.contains([':', '#', '"', '\'']) && text.len() > 5;
    // A JSON string is also a valid YAML string.
    if is_plain { text.to_owned() } else { serde_json::Value::from(text).to_string() }
}

/// The lines of a file's front matter that belong to keys that we do not write.
fn unknown_front_matter(text: &str) -> String {
    let Some((front_matter, _)) = text.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---")) else {
        return String::new();
    };
    let mut kept = String::new();
    let mut in_unknown_key = false;
    for line in front_matter.lines() {
        if line.starts_with(char::is_alphabetic)
            && let Some((key, _)) = line.split_once(':')
        {
            in_unknown_key = !KNOWN_FRONT_MATTER_KEYS.iter().any(|known| known.eq_ignore_ascii_case(key.trim()));
        }
        if in_unknown_key {
            kept += line;
            kept.push('\n');
        }
    }
    kept
}
