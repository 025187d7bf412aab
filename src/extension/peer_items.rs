//! Lists other agents' skills, commands, agents and plugins, each with the reason why it is not in use, if it is not.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::plugins::Plugin;
use super::{ExtensionCatalog, unsupported};
use crate::config::claude_plugins::{self, InstalledPlugin, PluginSwitch};
use crate::config::definition_files::{self, DefinitionKind};
use crate::config::peer_settings::{OPENCODE_INLINE_SETTINGS, opencode_inline_settings, switched_off};
use crate::config::{Settings, files};
use crate::i18n::{Message, msg};
use crate::protocol::{PeerAgent, PeerItem, PeerItemKind};

const UNREAD_INLINE_KEYS: [(&str, PeerItemKind); 5] = [
    ("instructions", PeerItemKind::Instructions),
    ("mcp", PeerItemKind::McpServer),
    ("agent", PeerItemKind::Agent),
    ("command", PeerItemKind::Command),
    ("plugin", PeerItemKind::Plugin),
];

/// `catalog` has to be what was loaded with these `settings`. This reads files, so it blocks.
pub fn peer_items(settings: &Settings, catalog: &ExtensionCatalog) -> Vec<PeerItem> {
    let mut items = definition_items(settings, catalog);
    for installed in claude_plugins::installed(&settings.paths) {
        items.extend(plugin_items(&installed, settings, catalog));
    }
    items.extend(unsupported::peer_items(&settings.paths));
    let inline_settings = opencode_inline_settings(settings.environment());
    for (key, kind) in UNREAD_INLINE_KEYS.into_iter().filter(|(key, _)| !inline_settings[*key].is_null()) {
        let file = format!("${OPENCODE_INLINE_SETTINGS}").into();
        let unused_because = Some(msg!("extension-unused-inline-settings"));
        items.push(PeerItem { agent: PeerAgent::Opencode, kind, label: key.into(), file, unused_because });
    }
    items
}

fn definition_items(settings: &Settings, catalog: &ExtensionCatalog) -> Vec<PeerItem> {
    let paths = &settings.paths;
    let peer_folders = definition_files::peer_folders(paths);
    let skill_files = catalog.skills.0.iter().filter_map(|skill| skill.path.as_ref());
    let agent_files = catalog.agents.0.iter().filter_map(|agent| agent.path.as_ref());
    let loaded: HashSet<_> = skill_files.chain(agent_files).collect();
    let mut items = Vec::new();
    for kind in DefinitionKind::ALL {
        let in_project = definition_files::find_in_project(paths, kind);
        let in_project = in_project.into_iter().map(|file| (file, settings.project_trusted));
        let for_user = definition_files::find_for_user(paths, kind).into_iter().map(|file| (file, true));
        for (file, is_trusted) in in_project.chain(for_user) {
            let Some((_, agent)) = peer_folders.iter().find(|(folder, _)| file.path.starts_with(folder)) else {
                continue;
            };
            let item = |unused_because| PeerItem {
                agent: *agent,
                kind: item_kind(kind),
                label: Message::verbatim(&file.name),
                file: file.path.clone(),
                unused_because,
            };
            if loaded.contains(&file.path) {
                items.push(item(None));
                items.extend(about(&catalog.problems.remarks, &file.path).map(|remark| item(Some(remark))));
            } else if is_trusted {
                let reason = about(&catalog.problems.left_out, &file.path).next();
                items.push(item(Some(reason.unwrap_or_else(|| msg!("extension-unused-switched-off")))));
            } else {
                items.push(item(Some(msg!("extension-unused-not-trusted"))));
            }
        }
    }
    items
}

fn about(messages: &[(PathBuf, Message)], file: &Path) -> impl Iterator<Item = Message> {
    messages.iter().filter(move |(path, _)| path == file).map(|(_, message)| message.clone())
}

fn item_kind(kind: DefinitionKind) -> PeerItemKind {
    match kind {
        DefinitionKind::Agent => PeerItemKind::Agent,
        DefinitionKind::Skill => PeerItemKind::Skill,
        DefinitionKind::Command => PeerItemKind::Command,
    }
}

/// A plugin that is in use has a further item for each part of it that is not.
fn plugin_items(installed: &InstalledPlugin, settings: &Settings, catalog: &ExtensionCatalog) -> Vec<PeerItem> {
    let paths = &settings.paths;
    let item = |unused_because| PeerItem {
        agent: PeerAgent::ClaudeCode,
        kind: PeerItemKind::Plugin,
        label: Message::verbatim(&installed.id),
        file: installed.root.clone().unwrap_or_else(|| paths.peer_path(claude_plugins::RECORDS_FILE)),
        unused_because,
    };
    let Some(root) = &installed.root else { return vec![item(Some(msg!("extension-unused-other-project")))] };
    let reason = match catalog.plugins.iter().find(|plugin| plugin.root.as_ref() == Some(root)) {
        Some(plugin) if plugin.is_enabled => {
            return [None].into_iter().chain(plugin.warnings.iter().cloned().map(Some)).map(item).collect();
        }
        Some(plugin) if plugin.has_own_switch => msg!("extension-unused-plugin-off"),
        Some(_) => match &installed.switch {
            PluginSwitch::Off(file) if files::read_json_or_toml(file).is_err() => {
                msg!("extension-switch-damaged", file = paths.display_with_tilde(file))
            }
            PluginSwitch::Off(file) => switched_off("enabledPlugins", &paths.display_with_tilde(file)),
            PluginSwitch::OnIfTrusted { .. } if !settings.project_trusted => msg!("extension-unused-not-trusted"),
            PluginSwitch::OnIfTrusted { .. } | PluginSwitch::On | PluginSwitch::Unset => {
                msg!("extension-unused-plugin-off-by-default")
            }
        },
        None => match Plugin::read_installed(root, installed.name(), paths, None) {
            Ok(plugin) => msg!("extension-unused-name-taken", name = plugin.name),
            Err(error) => error.into(),
        },
    };
    vec![item(Some(reason))]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::{CliOverrides, Environment, Paths, SettingsSources};

    #[test]
    fn each_thing_is_listed_with_why_it_is_not_in_use() {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap();
        let copy = |name: &str| json!([{"scope": "user", "installPath": home.join("cache").join(name)}]);
        let far = json!([{"scope": "project", "projectPath": home.join("cache"), "installPath": "/nowhere"}]);
        let records =
            json!({"plugins": {"far@m": far, "gone@m": copy("gone"), "off@m": copy("off"), "on@m": copy("on")}});
        for (name, text) in [
            (".claude/plugins/installed_plugins.json", &*records.to_string()),
            (".claude/settings.json", r#"{"enabledPlugins": {"off@m": false}}"#),
            ("cache/on/commands/a.md", "A"),
            ("cache/off/commands/a.md", "A"),
            (".deepthink/skills/ours/SKILL.md", "Ours"),
            (".claude/skills/ours/SKILL.md", "Theirs"),
            (".agents/skills/good/SKILL.md", "Good"),
            (".gemini/commands/bare.toml", "description = 'x'"),
            (".gemini/skills/hidden/SKILL.md", "Hidden"),
            (".gemini/settings.json", r#"{"skills": {"disabled": ["hidden"]}}"#),
            (".pi/agent/extensions/a.ts", ""),
            ("shop/.claude/agents/critic.md", "Be harsh"),
        ] {
            std::fs::create_dir_all(home.join(name).parent().unwrap()).unwrap();
            std::fs::write(home.join(name), text).unwrap();
        }
        let paths = Paths { user_home: Some(home.clone()), ..Paths::new(home.join("shop"), home.join(".deepthink")) };
        let sources = SettingsSources::read(paths, Environment::default());
        let settings = Settings::resolve(sources, CliOverrides::default()).unwrap();
        let describe = |item: PeerItem| {
            let state = item.unused_because.map_or("in use".to_owned(), |reason| reason.to_string());
            format!("{}, {}: {state}", item.agent.name(), item.label)
        };
        let lines: Vec<_> =
            peer_items(&settings, &ExtensionCatalog::load(&settings)).into_iter().map(describe).collect();
        let expected = [
            "Claude Code, critic: the project is not trusted",
            "Claude Code, ours: another has the name ours",
            "AGENTS.md, good: in use",
            "Gemini CLI, hidden: it is switched off",
            "Gemini CLI, bare: it has no `prompt`",
            "Claude Code, far@m: it is installed for another project",
            "Claude Code, gone@m: its folder is not there",
            "Claude Code, off@m: it is switched off by `enabledPlugins` in ~/.claude/settings.json",
            "Claude Code, on@m: in use",
            "pi, extensions: JavaScript extensions need their own host",
        ];
        assert_eq!(lines, expected);
    }
}
