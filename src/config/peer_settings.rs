//! Where other agents keep the settings that hold their rules, and Claude Code's settings as they were read.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::schema::same_key;
use super::{Paths, files, loose_field};
use crate::i18n::Message;
use crate::protocol::{RuleKind, RuleText};

const CLAUDE_SHARED_FILE: &str = ".claude/settings.json";
const CLAUDE_LOCAL_FILE: &str = ".claude/settings.local.json";
/// A damaged file of Claude Code's with one of these in it may have been meant to stop some call.
pub const CLAUDE_RESTRICTING_KEYS: [&str; 5] = ["\"deny", "\"ask", "\"denied", "\"disabledmcp", "pretooluse"];
const OPENCODE_USER_FILES: [&str; 3] =
    ["~/.config/opencode/config.json", "~/.config/opencode/opencode.json", "~/.config/opencode/opencode.jsonc"];
const OPENCODE_PROJECT_FILES: [[&str; 2]; 2] =
    [["opencode.json", "opencode.jsonc"], [".opencode/opencode.json", ".opencode/opencode.jsonc"]];

/// One of Claude Code's settings files.
#[derive(Clone)]
pub struct ClaudeSettings {
    /// The file as people are shown it: with `~`, or from the workspace.
    pub name: String,
    pub path: PathBuf,
    pub is_projects: bool,
    /// It is null if the file is damaged.
    pub root: Value,
    pub damage: Option<DamagedFile>,
}

/// Why a file could not be parsed, and its text if it could at least be read.
#[derive(Clone)]
pub struct DamagedFile {
    pub error: Message,
    pub text: Option<String>,
}

impl DamagedFile {
    pub fn new(path: &Path, error: Message) -> Self {
        Self { error, text: files::read_text(path).ok().flatten() }
    }

    /// Whether the file may have one of these lowercase words in it.
    pub fn may_mention(&self, words: &[&str]) -> bool {
        let Some(text) = &self.text else { return true };
        let text = text.to_lowercase();
        words.iter().any(|word| text.contains(word))
    }
}

impl ClaudeSettings {
    /// The files that exist. A later one wins over an earlier one.
    pub(super) fn read_all(paths: &Paths) -> Vec<Self> {
        let user_file = paths.peer_path("~/.claude/settings.json");
        let mut found: Vec<_> =
            Self::read(paths.display_with_tilde(&user_file), user_file, false).into_iter().collect();
        let mut candidates = Vec::new();
        for file in [CLAUDE_SHARED_FILE, CLAUDE_LOCAL_FILE] {
            candidates.push((file.to_owned(), paths.workspace.join(file)));
        }
        let folders = project_folders(paths);
        if let [root, _, ..] = folders[..] {
            let way_up = "../".repeat(folders.len() - 1);
            let shared_file = root.join(CLAUDE_SHARED_FILE);
            if found.iter().all(|user| user.path != shared_file) {
                let shared = Self::read(format!("{way_up}{CLAUDE_SHARED_FILE}"), shared_file, true);
                found.extend(shared.map(Self::only_prohibitions));
            }
            // Claude Code saves what is answered in a subfolder at the repository's root.
            candidates.push((way_up + CLAUDE_LOCAL_FILE, root.join(CLAUDE_LOCAL_FILE)));
        }
        for (name, path) in candidates {
            // When the workspace is the home folder, the project's file is the user's.
            if found.iter().all(|other| other.path != path) {
                found.extend(Self::read(name, path, true));
            }
        }
        found
    }

    fn read(name: String, path: PathBuf, is_projects: bool) -> Option<Self> {
        let (root, damage) = match super::sources::parse_settings_file(&path)? {
            Ok(root) => (root, None),
            Err(error) => (Value::Null, Some(DamagedFile::new(&path, error.into()))),
        };
        Some(Self { name, path, is_projects, root, damage })
    }

    /// A team's prohibitions hold wherever in the repository one starts. What it allows or runs is for the root alone.
    fn only_prohibitions(mut self) -> Self {
        fn keep(object: &mut Value, keys: &[&str]) {
            if let Some(fields) = object.as_object_mut() {
                fields.retain(|written, _| keys.iter().any(|key| same_key(key, written)));
            }
        }
        keep(&mut self.root, &["permissions", "deniedMcpServers", "disabledMcpjsonServers"]);
        for section in self.root.as_object_mut().into_iter().flat_map(|fields| fields.values_mut()) {
            keep(section, &["deny", "ask", "disableBypassPermissionsMode"]);
        }
        self
    }

    pub fn field(&self, key: &str) -> &Value {
        loose_field(&self.root, key)
    }

    /// In the repository root's file, `/path` may be meant from there as well as from the workspace.
    /// Returns the deny or ask rule that covers the former.
    pub(super) fn rule_from_root(&self, rule: &RuleText, paths: &Paths) -> Option<RuleText> {
        let levels = self.name.matches("../").count();
        if !self.is_projects || levels == 0 || rule.kind == RuleKind::Allow {
            return None;
        }
        let (tool, path) = rule.text.split_once("(/")?;
        if path.starts_with('/') || !matches!(tool, "Read" | "Edit" | "Write") {
            return None;
        }
        let subfolder = paths.workspace.strip_prefix(paths.workspace.ancestors().nth(levels)?).ok()?;
        let text = match path.strip_prefix(&format!("{}/", subfolder.display())) {
            Some(inside) => format!("{tool}(/{inside}"),
            None => format!("{tool}(/{}{path}", "../".repeat(levels)),
        };
        Some(RuleText { text, ..rule.clone() })
    }
}

/// The folders from the repository's root down to the workspace. Outside a repository, that is the workspace alone.
pub fn project_folders(paths: &Paths) -> Vec<&Path> {
    let levels = paths.workspace.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    let mut folders: Vec<_> = paths.workspace.ancestors().take(levels + 1).collect();
    folders.reverse();
    folders
}

pub fn opencode_user_files(paths: &Paths) -> Vec<PathBuf> {
    OPENCODE_USER_FILES.iter().map(|name| paths.peer_path(name)).filter(|path| path.exists()).collect()
}

/// `folders` are the [`project_folders`]. A later file wins over an earlier one.
pub fn opencode_project_files(folders: &[&Path]) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for names in OPENCODE_PROJECT_FILES {
        for folder in folders {
            found.extend(names.iter().map(|name| folder.join(name)).filter(|path| path.exists()));
        }
    }
    found
}

/// Each key of opencode's settings that holds rules, with its value. A later one wins over an earlier one.
pub fn opencode_rule_sections(root: &Value) -> Vec<(&'static str, &Value)> {
    let mut sections = Vec::new();
    // `build` is the agent that opencode starts with.
    for owner in [root, &root["agent"]["build"], &root["agents"]["build"]] {
        sections.extend(["tools", "permission", "permissions"].map(|key| (key, loose_field(owner, key))));
    }
    sections.retain(|(_, section)| !section.is_null());
    sections
}
