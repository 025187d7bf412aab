//! Lists what other agents have of permission rules, hooks and MCP servers, and the skills that they switched off.

use std::path::Path;

use super::{ExtensionCatalog, servers};
use crate::config::peer_settings::switched_off;
use crate::config::{HookSpec, RulesAndHooks, Settings, definition_files, files};
use crate::i18n::{Message, msg};
use crate::policy;
use crate::protocol::{PeerAgent, PeerItem, PeerItemKind};

const CODEX_HOOK_FILES: [&str; 4] =
    ["~/.codex/hooks.json", "~/.codex/config.toml", ".codex/hooks.json", ".codex/config.toml"];
const GEMINI_HOOK_FILES: [&str; 2] = ["~/.gemini/settings.json", ".gemini/settings.json"];

pub fn peer_items(settings: &Settings, catalog: &ExtensionCatalog) -> Vec<PeerItem> {
    let mut items = policy::peer_items(settings);
    items.extend(hook_items(settings, catalog));
    items.extend(catalog.peer_servers.iter().cloned());
    items.extend(servers::untrusted_items(settings));
    items.extend(catalog.problems.switched_off_skills.iter().cloned());
    items
}

fn hook_items(settings: &Settings, catalog: &ExtensionCatalog) -> Vec<PeerItem> {
    let mut items = Vec::new();
    let mut add = |agent, file: &Path, label: Message, unused_because: Option<Message>| {
        items.push(PeerItem { agent, kind: PeerItemKind::Hooks, label, file: file.to_owned(), unused_because });
    };
    for file in &settings.claude_settings {
        let mut parsed = RulesAndHooks::default();
        let mut problems = Vec::new();
        parsed.add_from_file(&file.name, &serde_json::json!({"hooks": file.field("hooks")}), true, &mut problems);
        let is_trusted = settings.project_trusted || !file.is_projects;
        for (label, why) in count_by_state(&parsed.hooks, settings) {
            let why = why.or_else(|| (!is_trusted).then(|| msg!("policy-peer-not-trusted")));
            add(PeerAgent::ClaudeCode, &file.path, label, why);
        }
        let damage = file.damage.as_ref().filter(|damage| damage.may_mention(&["\"hooks"]));
        for problem in problems.into_iter().chain(damage.map(|damage| damage.error.clone())) {
            add(PeerAgent::ClaudeCode, &file.path, "hooks".into(), Some(problem));
        }
    }
    for plugin in super::enabled(&catalog.plugins) {
        let Some(root) = plugin.root.as_ref().filter(|root| !settings.paths.is_our_plugin(root)) else { continue };
        for (label, why) in count_by_state(&plugin.hooks, settings) {
            add(PeerAgent::ClaudeCode, root, label, why);
        }
    }
    let peer_folders = definition_files::peer_folders(&settings.paths);
    let of_agents = catalog.agents.0.iter().map(|agent| (&agent.path, &agent.hooks));
    for (path, hooks) in of_agents.chain(catalog.skills.0.iter().map(|skill| (&skill.path, &skill.hooks))) {
        let Some(path) = path.as_ref().filter(|_| !hooks.is_empty()) else { continue };
        let Some((_, agent)) = peer_folders.iter().find(|(folder, _)| path.starts_with(folder)) else { continue };
        for (label, why) in count_by_state(hooks, settings) {
            add(*agent, path, label, why);
        }
    }
    for (agent, names) in [(PeerAgent::Codex, &CODEX_HOOK_FILES[..]), (PeerAgent::GeminiCli, &GEMINI_HOOK_FILES[..])] {
        for path in names.iter().map(|name| settings.paths.peer_path(name)) {
            if files::read_value_or_null(&path)["hooks"].as_object().is_some_and(|events| !events.is_empty()) {
                add(agent, &path, "hooks".into(), Some(msg!("extension-hooks-not-read")));
            }
        }
    }
    items
}

/// How many of the hooks are on, and how many are switched off, with the reason.
fn count_by_state(hooks: &[HookSpec], settings: &Settings) -> Vec<(Message, Option<Message>)> {
    let mut counts = Vec::new();
    let mut on = hooks.len();
    if let Some(switch) = &settings.hook_switch {
        let off = hooks.iter().filter(|hook| switch.silences(hook)).count();
        on -= off;
        if off > 0 {
            counts.push((msg!("common-hooks", count = off), Some(switched_off("disableAllHooks", &switch.file))));
        }
    }
    if on > 0 {
        counts.push((msg!("common-hooks", count = on), None));
    }
    counts
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::{CliOverrides, Environment, Paths, SettingsSources};

    #[test]
    fn all_that_was_found_is_listed_with_why_it_is_not_in_use() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let hooks = json!({"Stop": [{"hooks": [{"command": "true"}]}]});
        let claude = json!({
            "permissions": {"deny": ["Bash(rm *)", "NotebookEdit", "Agent(model:opus)"]},
            "hooks": hooks,
            "disableAllHooks": true,
            "deniedMcpServers": [{"serverName": "denied"}],
            "skillOverrides": {"ship": "off"},
        });
        let servers = json!({"mcpServers": {"on": {"command": "a"}, "denied": {"command": "b"}}});
        for (name, text) in [
            (".claude/settings.json", claude.to_string()),
            (".claude.json", servers.to_string()),
            (".claude/skills/ship/SKILL.md", "Ship it.".to_owned()),
            (".codex/rules/a.rules", "prefix_rule(['ls'])\nprefix_rule(['rm'], 'prompt')".to_owned()),
            (".codex/config.toml", "[mcp_servers.idle]\ncommand = 'c'\nenabled = false".to_owned()),
            (".codex/hooks.json", json!({"hooks": hooks}).to_string()),
            ("shop/.mcp.json", json!({"mcpServers": {"theirs": {"command": "d"}}}).to_string()),
            ("shop/.claude/settings.json", json!({"permissions": {"allow": ["Bash"]}}).to_string()),
        ] {
            std::fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            std::fs::write(root.join(name), text).unwrap();
        }
        let paths = Paths { user_home: Some(root.clone()), ..Paths::new(root.join("shop"), root.join(".deepthink")) };
        let sources = SettingsSources::read(paths, Environment::default());
        let settings = Settings::resolve(sources, CliOverrides { demo: true, ..Default::default() }).unwrap();
        let items = peer_items(&settings, &ExtensionCatalog::load(&settings));
        let expected = [
            ("Claude Code", "1 deny or ask rule", "in use"),
            ("Claude Code", "Agent(model:opus)", "asks"),
            ("Claude Code", "NotebookEdit", "no such tool"),
            ("Claude Code", "1 allow rule", "not trusted"),
            ("Codex", "1 deny or ask rule", "in use"),
            ("Codex", "1 allow rule", "allows nothing"),
            ("Claude Code", "1 hook", "disableAllHooks"),
            ("Codex", "hooks", "Claude Code's"),
            ("Claude Code", "on", "in use"),
            ("Claude Code", "denied", "deniedMcpServers"),
            ("Codex", "idle", "switched off"),
            ("Claude Code", "theirs", "not trusted"),
            ("Claude Code", "ship", "skillOverrides"),
        ];
        assert_eq!(items.len(), expected.len(), "{items:#?}");
        for (item, (agent, label, state)) in items.iter().zip(expected) {
            assert_eq!((item.agent.name(), &*item.label.to_string()), (agent, label));
            let why = item.unused_because.as_ref().map_or("in use".to_owned(), Message::to_string);
            assert!(why.contains(state) && item.file.is_file(), "{item:?}");
        }
    }
}
