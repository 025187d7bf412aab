//! Where other agents keep the settings that hold their rules, and Claude Code's settings as they were read.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::schema::same_key;
use super::{Environment, Paths, files, loose_field};
use crate::i18n::{Message, msg};
use crate::platform::{RealPath, stored_form};
use crate::protocol::{RuleKind, RuleText};

const CLAUDE_SHARED_FILE: &str = ".claude/settings.json";
const CLAUDE_LOCAL_FILE: &str = ".claude/settings.local.json";
/// A damaged file of Claude Code's with one of these in it may have been meant to stop some call.
pub const CLAUDE_RESTRICTING_KEYS: [&str; 6] =
    ["\"disablebypass", "\"deny", "\"ask", "\"denied", "\"disabledmcp", "pretooluse"];
const OPENCODE_USER_FILES: [&str; 3] =
    ["~/.config/opencode/config.json", "~/.config/opencode/opencode.json", "~/.config/opencode/opencode.jsonc"];
/// The variable that holds settings for opencode, which win over those of every file.
pub const OPENCODE_INLINE_SETTINGS: &str = "OPENCODE_CONFIG_CONTENT";
const OPENCODE_PROJECT_FILES: [[&str; 2]; 2] =
    [["opencode.json", "opencode.jsonc"], [".opencode/opencode.json", ".opencode/opencode.jsonc"]];

/// One of Claude Code's settings files.
#[derive(Clone)]
pub struct ClaudeSettings {
    /// The file as people are shown it: with `~`, or from the workspace.
    pub name: String,
    pub path: PathBuf,
    pub is_projects: bool,
    /// How far the workspace is below the folder that the file is for.
    levels_up: usize,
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
            candidates.push((file.to_owned(), paths.workspace.join(file), 0));
        }
        let folders = project_folders(paths);
        let levels_up = folders.len() - 1;
        if let [root, _, ..] = folders[..] {
            let way_up = "../".repeat(levels_up);
            let shared_file = root.join(CLAUDE_SHARED_FILE);
            if found.iter().all(|user| user.path != shared_file) {
                let shared = Self::read(format!("{way_up}{CLAUDE_SHARED_FILE}"), shared_file, true);
                found.extend(shared.map(|file| Self { levels_up, ..file.only_prohibitions() }));
            }
            // Claude Code saves what is answered in a subfolder at the repository's root.
            candidates.push((way_up + CLAUDE_LOCAL_FILE, root.join(CLAUDE_LOCAL_FILE), levels_up));
        }
        // What is answered in a worktree it saves in the main checkout.
        if let Some(file) = main_checkout(folders[0]).map(|checkout| checkout.join(CLAUDE_LOCAL_FILE)) {
            candidates.push((paths.display_with_tilde(&file), file, levels_up));
        }
        for (name, path, levels_up) in candidates {
            // When the workspace is the home folder, the project's file is the user's.
            if found.iter().all(|other| other.path != path) {
                found.extend(Self::read(name, path, true).map(|file| Self { levels_up, ..file }));
            }
        }
        found
    }

    fn read(name: String, path: PathBuf, is_projects: bool) -> Option<Self> {
        let (root, damage) = match super::sources::parse_settings_file(&path)? {
            Ok(root) => (root, None),
            Err(error) => (Value::Null, Some(DamagedFile::new(&path, error))),
        };
        Some(Self { name, path, is_projects, levels_up: 0, root, damage })
    }

    /// A team's prohibitions hold wherever in the repository one starts. What it allows or runs is for the root alone.
    fn only_prohibitions(mut self) -> Self {
        fn keep(object: &mut Value, keys: &[&str]) {
            if let Some(fields) = object.as_object_mut() {
                fields.retain(|written, _| keys.iter().any(|key| same_key(key, written)));
            }
        }
        keep(&mut self.root, &["permissions", "deniedMcpServers", "disabledMcpjsonServers", "skillOverrides"]);
        for (key, section) in self.root.as_object_mut().into_iter().flatten() {
            if !same_key("skillOverrides", key) {
                keep(section, &["deny", "ask", "disableBypassPermissionsMode"]);
            } else if let Some(skills) = section.as_object_mut() {
                skills.retain(|_, value| *value == "off");
            }
        }
        self
    }

    pub fn field(&self, key: &str) -> &Value {
        loose_field(&self.root, key)
    }

    /// In the repository root's file, `/path` may be meant from there as well as from the workspace.
    /// Returns the deny or ask rule that covers the former.
    pub(super) fn rule_from_root(&self, rule: &RuleText, paths: &Paths) -> Option<RuleText> {
        let levels = self.levels_up;
        if !self.is_projects || levels == 0 || rule.kind == RuleKind::Allow {
            return None;
        }
        let (tool, path) = rule.text.split_once("(/")?;
        if path.starts_with('/') || !matches!(tool, "Read" | "Edit" | "Write") {
            return None;
        }
        let subfolder = paths.workspace.strip_prefix(paths.workspace.ancestors().nth(levels)?).ok()?;
        let text = match path.strip_prefix(&format!("{}/", stored_form(subfolder.as_os_str().into()).display())) {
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

/// If the repository at `root` is a linked worktree, the folder of its main checkout.
pub fn main_checkout(root: &Path) -> Option<PathBuf> {
    let marker = files::read_text(&root.join(".git")).ok()??;
    let git_dir = root.join(marker.strip_prefix("gitdir:")?.trim()).real_path().ok()?;
    let worktrees = git_dir.parent().filter(|folder| folder.ends_with(".git/worktrees"))?;
    worktrees.ancestors().nth(2).map(Path::to_owned)
}

pub fn switched_off(key: &str, file: &str) -> Message {
    msg!("extension-switched-off-by", key = key, file = file)
}

/// A later file wins over an earlier one.
pub fn opencode_user_files(paths: &Paths) -> Vec<PathBuf> {
    let usual = OPENCODE_USER_FILES.iter().map(|name| paths.peer_path(name)).filter(|path| path.exists());
    usual.chain(opencode_added_files(paths)).collect()
}

/// Those of the user's files that `OPENCODE_CONFIG` and `OPENCODE_CONFIG_DIR` add to the usual ones.
pub fn opencode_added_files(paths: &Paths) -> Vec<PathBuf> {
    let mut found = Vec::from_iter(paths.added_opencode_file().map(Path::to_owned));
    if let Some(folder) = paths.added_opencode_folder() {
        found.extend(OPENCODE_PROJECT_FILES[0].map(|name| folder.join(name)));
    }
    found.retain(|path| path.exists() && OPENCODE_USER_FILES.iter().all(|usual| paths.peer_path(usual) != *path));
    found.dedup();
    found
}

/// It is null if the variable is unset or damaged. The gate reports the latter.
pub fn opencode_inline_settings(environment: &Environment) -> Value {
    environment.get(OPENCODE_INLINE_SETTINGS).and_then(|text| files::parse_json(text).ok()).unwrap_or_default()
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
