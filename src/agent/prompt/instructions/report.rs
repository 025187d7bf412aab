//! Lists other agents' instruction files for `/switch` and `doctor`. Those of subfolders are not searched for.

use std::path::Path;

use super::{Instructions, short_name};
use crate::config::Settings;
use crate::i18n::{Message, msg};
use crate::policy::PermissionGate;
use crate::protocol::{PeerAgent, PeerItem, PeerItemKind};

pub fn peer_items(settings: &Settings) -> Vec<PeerItem> {
    let paths = &settings.paths;
    let gate = PermissionGate::new(settings, &mut Vec::new());
    let instructions = Instructions::load(settings, paths, &gate, &settings.default_model());
    let mut items: Vec<PeerItem> = Vec::new();
    let mut add = |agent: Option<PeerAgent>, file: &Path, label: Message, unused_because| {
        let is_listed = items.iter().any(|item| item.file == file && item.label == label);
        if let Some(agent) = agent.filter(|_| !is_listed) {
            items.push(PeerItem {
                agent,
                kind: PeerItemKind::Instructions,
                label,
                file: file.to_owned(),
                unused_because,
            });
        }
    };
    for file in instructions.files() {
        let path = Path::new(&file.content.path);
        add(file.agent, path, short_name(paths, path).into(), None);
    }
    for rule in &instructions.scoped_rules {
        let patterns = rule.scope.as_ref().map(|scope| scope.patterns.join(", ")).unwrap_or_default();
        let label = msg!("project-instructions-scoped", name = short_name(paths, &rule.path), patterns = patterns);
        add(rule.agent, &rule.path, label, None);
    }
    for omission in &instructions.omissions.all {
        let label = omission.part.clone().unwrap_or_else(|| short_name(paths, &omission.file));
        add(omission.agent, &omission.file, label.into(), Some(omission.reason.clone()));
    }
    items
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{CliOverrides, Environment, Paths, SettingsSources};

    #[test]
    fn each_file_is_listed_with_its_agent_and_why_it_is_not_in_use() {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap();
        let files = [
            (".deepthink/AGENTS.md", "ours"),
            (".codex/AGENTS.md", "codex"),
            (".claude/settings.json", r#"{"claudeMdExcludes": ["**/CLAUDE.local.md"]}"#),
            ("shop/AGENTS.override.md", "override"),
            ("shop/AGENTS.md", "hidden"),
            ("shop/CLAUDE.md", "claude @gone.md"),
            ("shop/CLAUDE.local.md", "local"),
            ("shop/GEMINI.md", "codex"),
            ("shop/.claude/rules/api.md", "---\npaths: api/**\n---\nscoped"),
            ("shop/opencode.json", r#"{"instructions": ["docs/*.md"]}"#),
        ];
        for (name, text) in files {
            std::fs::create_dir_all(home.join(name).parent().unwrap()).unwrap();
            std::fs::write(home.join(name), text).unwrap();
        }
        let paths = Paths { user_home: Some(home.clone()), ..Paths::new(home.join("shop"), home.join(".deepthink")) };
        let sources = SettingsSources::read(paths, Environment::default());
        let settings = Settings::resolve(sources, CliOverrides { demo: true, ..Default::default() }).unwrap();
        let describe = |item: PeerItem| {
            format!("{}|{}|{}", item.agent.name(), item.label, item.unused_because.unwrap_or_default())
        };
        let mut lines: Vec<_> = peer_items(&settings).into_iter().map(describe).collect();
        lines.sort();
        let expected = [
            "AGENTS.md|AGENTS.md|AGENTS.override.md is read in its place",
            "AGENTS.md|AGENTS.override.md|",
            "Claude Code|.claude/rules/api.md, for api/**|",
            "Claude Code|@gone.md|there is no such file",
            "Claude Code|CLAUDE.local.md|claudeMdExcludes skips it",
            "Claude Code|CLAUDE.md|",
            "Codex|~/.codex/AGENTS.md|",
            "Gemini CLI|GEMINI.md|the same text is sent from another file",
            "opencode|docs/*.md|the folder is not trusted",
        ];
        assert_eq!(lines, expected);
    }
}
