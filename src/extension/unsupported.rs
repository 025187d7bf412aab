//! Finds the extensions of other agents that we do not load. They are listed only on request, since nothing is broken.

use std::path::{Path, PathBuf};

use super::ExtensionCatalog;
use crate::config::peer_settings::opencode_added_files;
use crate::config::{Paths, definition_files, files, gemini, loose_field};
use crate::i18n::{Message, MessageId, id, msg};
use crate::protocol::PeerAgent::{self, GeminiCli, Opencode, Pi};
use crate::protocol::{PeerItem, PeerItemKind};

/// A key of a settings file, what it defines, and a hint at what to do instead.
type UnsupportedKey = (&'static str, PeerItemKind, MessageId);

const FOLDERS: [(PeerAgent, &str, MessageId); 7] = [
    (Pi, "~/.pi/agent/extensions", SCRIPTS_HINT),
    (Pi, ".pi/extensions", SCRIPTS_HINT),
    (Opencode, "~/.config/opencode/plugins", SCRIPTS_HINT),
    (Opencode, "~/.config/opencode/plugin", SCRIPTS_HINT),
    (Opencode, ".opencode/plugins", SCRIPTS_HINT),
    (Opencode, ".opencode/plugin", SCRIPTS_HINT),
    (GeminiCli, "~/.gemini/extensions", id!("extension-hint-gemini-extensions")),
];
const OPENCODE_KEYS: &[UnsupportedKey] = &[
    ("command", PeerItemKind::Command, MARKDOWN_FILES_HINT),
    ("agent", PeerItemKind::Agent, MARKDOWN_FILES_HINT),
    ("plugin", PeerItemKind::Plugin, SCRIPTS_HINT),
];
const PI_KEYS: &[UnsupportedKey] = &[
    ("packages", PeerItemKind::Plugin, PACKAGE_INSTALL_HINT),
    ("skills", PeerItemKind::Skill, PACKAGE_INSTALL_HINT),
    ("extensions", PeerItemKind::Plugin, SCRIPTS_HINT),
];
const GEMINI_KEYS: &[UnsupportedKey] = &[("hooks", PeerItemKind::Hooks, id!("extension-hint-hooks"))];
const SETTINGS_FILES: [(PeerAgent, &str, &[UnsupportedKey]); 8] = [
    (Opencode, "opencode.json", OPENCODE_KEYS),
    (Opencode, "opencode.jsonc", OPENCODE_KEYS),
    (Opencode, "~/.config/opencode/opencode.json", OPENCODE_KEYS),
    (Opencode, "~/.config/opencode/opencode.jsonc", OPENCODE_KEYS),
    (Pi, ".pi/settings.json", PI_KEYS),
    (Pi, "~/.pi/agent/settings.json", PI_KEYS),
    (GeminiCli, gemini::PROJECT_SETTINGS, GEMINI_KEYS),
    (GeminiCli, gemini::USER_SETTINGS, GEMINI_KEYS),
];
/// These are read only in the working folder, even when that is deep inside a repository. Ours have no agent.
const WORKING_FOLDER_ONLY: [(Option<PeerAgent>, &str, PeerItemKind); 7] = [
    (None, ".deepthink", PeerItemKind::Skill),
    (Some(PeerAgent::ClaudeCode), ".claude/settings.json", PeerItemKind::Hooks),
    (Some(PeerAgent::ClaudeCode), ".mcp.json", PeerItemKind::McpServer),
    (Some(GeminiCli), ".gemini/agents", PeerItemKind::Agent),
    (Some(GeminiCli), ".gemini/skills", PeerItemKind::Skill),
    (Some(GeminiCli), ".gemini/commands", PeerItemKind::Command),
    (Some(GeminiCli), gemini::PROJECT_SETTINGS, PeerItemKind::McpServer),
];
const SCRIPTS_HINT: MessageId = id!("extension-hint-scripts");
const MARKDOWN_FILES_HINT: MessageId = id!("extension-hint-markdown-files");
const PACKAGE_INSTALL_HINT: MessageId = id!("extension-hint-package-install");

/// A folder, a file or one key of a file that is not loaded.
struct UnsupportedItem {
    agent: Option<PeerAgent>,
    kind: PeerItemKind,
    path: PathBuf,
    key: Option<&'static str>,
    hint: MessageId,
}

/// A line for each thing that is not loaded, and for each part of a loaded definition that has no effect.
pub fn not_loaded(paths: &Paths, catalog: &ExtensionCatalog) -> Vec<Message> {
    let shown = |path: &Path| paths.display_with_tilde(path.strip_prefix(&paths.workspace).unwrap_or(path));
    let mut notices = Vec::new();
    for UnsupportedItem { path, key, hint, .. } in find(paths) {
        notices.push(match key {
            Some(key) => msg!("extension-key-not-loaded", file = shown(&path), key = key, hint = hint),
            None => msg!("extension-folder-not-loaded", path = shown(&path), hint = hint),
        });
    }
    for (path, remark) in &catalog.problems.remarks {
        notices.push(Message::verbatim(shown(path)).because(remark));
    }
    notices
}

pub(super) fn peer_items(paths: &Paths) -> Vec<PeerItem> {
    let mut items = Vec::new();
    for UnsupportedItem { agent, kind, path, key, hint } in find(paths) {
        let Some(agent) = agent else { continue };
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        let label = Message::verbatim(key.unwrap_or(&file_name));
        items.push(PeerItem { agent, kind, label, file: path, unused_because: Some(hint.into()) });
    }
    items
}

fn find(paths: &Paths) -> Vec<UnsupportedItem> {
    let mut items: Vec<UnsupportedItem> = Vec::new();
    for (agent, folder, hint) in FOLDERS {
        let path = paths.peer_path(folder);
        if path.is_dir() {
            items.push(UnsupportedItem { agent: Some(agent), kind: PeerItemKind::Plugin, path, key: None, hint });
        }
    }
    let usual = SETTINGS_FILES.iter().map(|(agent, file, keys)| (*agent, paths.peer_path(file), *keys));
    let added = opencode_added_files(paths).into_iter().map(|path| (Opencode, path, OPENCODE_KEYS));
    for (agent, path, keys) in usual.chain(added) {
        // When the workspace is the home folder, the project's file is the user's.
        if items.iter().any(|item| item.path == path) {
            continue;
        }
        let settings = files::read_value_or_null(&path);
        for &(key, kind, hint) in keys {
            if !loose_field(&settings, key).is_null() {
                items.push(UnsupportedItem { agent: Some(agent), kind, path: path.clone(), key: Some(key), hint });
            }
        }
    }
    if let [_, .., repository] = definition_files::project_folders(paths)[..]
        && repository != paths.absolute("~")
    {
        for (agent, name, kind) in WORKING_FOLDER_ONLY {
            let path = repository.join(name);
            if path.exists() {
                items.push(UnsupportedItem { agent, kind, path, key: None, hint: id!("extension-hint-start-in-root") });
            }
        }
    }
    items
}
