//! The prohibitions in other agents' files. They only ever restrict: no allow rule of theirs allows anything here.
//!
//! Each agent's rules are kept as a list in which the first match decides, so that its exceptions keep their meaning.
//! The strictest verdict of all the lists holds. A rule that cannot be honoured asks before what it might cover.

mod claude;
mod codex;
mod gemini;
mod judge;
mod mode_bans;
mod opencode;
mod rule;
mod starlark;

use std::path::{Path, PathBuf};

pub(super) use self::claude::{is_claude_codes, is_unanchored_allow_glob};
pub(super) use self::rule::{CommandSpellings, Subject};
use self::rule::{PeerRule, ToolSet};
use crate::config::peer_settings::{DamagedFile, project_folders};
use crate::config::{Paths, Settings, files};
use crate::i18n::{Message, msg};
use crate::protocol::{PeerAgent, PeerItem, PeerItemKind, PermissionMode, RuleKind, RuleText};
use crate::text::format;

const MAX_WARNINGS: usize = 5;
const MAX_LISTED_EXCEPTIONS: usize = 6;

/// The rules of Codex, opencode and Gemini CLI, and those of Claude Code that our own notation cannot express.
#[derive(Clone, Default)]
pub struct PeerPolicies {
    lists: Vec<Vec<PeerRule>>,
    /// The folder from which a relative path in a rule is meant.
    project_root: PathBuf,
    /// Why `auto` mode may skip no question, if it may not.
    pub auto_mode_ban: Option<Message>,
}

impl PeerPolicies {
    /// Warns of each rule that cannot be honoured.
    pub fn load(settings: &Settings, warnings: &mut Vec<Message>) -> Self {
        let policies = PolicyLoader::new(settings).load();
        let mut doubted = policies.rules().filter_map(|rule| Some((rule, rule.doubt.as_ref()?)));
        for (rule, why) in doubted.by_ref().take(MAX_WARNINGS) {
            warnings.push(msg!("policy-peer-warning", rule = rule.describe(), why = why));
        }
        let remaining = doubted.count();
        if remaining > 0 {
            warnings.push(msg!("policy-peer-more-warnings", count = remaining));
        }
        if let Some(ban) = policies.auto_mode_ban.as_ref().filter(|_| settings.mode == PermissionMode::Auto) {
            warnings.push(msg!("policy-peer-auto-mode-asks", ban = ban));
        }
        policies
    }

    /// These policies, together with the rules in the front matter of one of opencode's agents.
    pub fn with_opencode_agent(&self, front_matter: &serde_json::Value, file: &str, paths: &Paths) -> Self {
        let mut policies = self.clone();
        policies.lists.push(opencode::in_deciding_order(opencode::parse(front_matter, file, paths).rules));
        policies
    }

    fn rules(&self) -> impl Iterator<Item = &PeerRule> {
        self.lists.iter().flatten()
    }

    /// Whether this rule of Claude Code's has a counterpart here, which is what holds.
    pub fn stands_in_for(&self, source: &RuleText) -> bool {
        let is_counterpart = |rule: &PeerRule| rule.agent == PeerAgent::ClaudeCode && rule.text == source.text;
        source.kind != RuleKind::Allow && is_claude_codes(source) && self.rules().any(is_counterpart)
    }

    /// The deny or ask rules for `/permissions`, each with its exceptions or with why it cannot be honoured.
    pub fn listed(&self, kind: RuleKind) -> Vec<RuleText> {
        let mut listed = Vec::new();
        for list in &self.lists {
            for (position, rule) in list.iter().enumerate().filter(|(_, rule)| rule.kind == kind && rule.restricts()) {
                listed.push(rule.as_rule_text(remark_on(rule, &list[..position])));
            }
        }
        listed
    }
}

fn remark_on(rule: &PeerRule, earlier: &[PeerRule]) -> Option<Message> {
    if let Some(why) = &rule.doubt {
        return Some(msg!("policy-peer-asks-instead", why = why));
    }
    let shares_a_tool = |other: &PeerRule| {
        rule.tools.is_every_tool
            || other.tools.is_every_tool
            || other.tools == rule.tools
            || rule.tools.built_in.iter().any(|tool| other.tools.contains(tool))
    };
    let exceptions = earlier.iter().filter(|other| !other.restricts() && shares_a_tool(other));
    let texts: Vec<_> = exceptions.map(|other| other.text.clone()).collect();
    if texts.is_empty() {
        return rule.justification.as_ref().map(Message::from);
    }
    let rules = format::truncated_list(texts.into_iter(), MAX_LISTED_EXCEPTIONS);
    Some(msg!("policy-peer-exceptions", rules = rules))
}

/// What was found of other agents' permission rules, and why any of it is not in use.
pub fn peer_items(settings: &Settings) -> Vec<PeerItem> {
    let mut loader = PolicyLoader::new(settings);
    loader.load();
    loader.items
}

/// Reads the files, and notes what it finds in each.
struct PolicyLoader<'a> {
    settings: &'a Settings,
    paths: &'a Paths,
    /// From the repository's root down to the workspace.
    folders: Vec<&'a Path>,
    items: Vec<PeerItem>,
}

/// The rules of one file.
#[derive(Default)]
struct ParsedRules {
    rules: Vec<PeerRule>,
    /// The deny and ask rules about tools of a kind that we do not have, which cover nothing here.
    without_tool: Vec<String>,
}

impl From<PeerRule> for ParsedRules {
    fn from(rule: PeerRule) -> Self {
        Self { rules: vec![rule], without_tool: Vec::new() }
    }
}

impl<'a> PolicyLoader<'a> {
    fn new(settings: &'a Settings) -> Self {
        Self { settings, paths: &settings.paths, folders: project_folders(&settings.paths), items: Vec::new() }
    }

    fn load(&mut self) -> PeerPolicies {
        let mut lists = vec![claude::load(self), codex::load(self)];
        lists.extend(opencode::load(self));
        lists.extend(gemini::load(self));
        lists.retain(|list| list.iter().any(PeerRule::restricts));
        PeerPolicies { lists, project_root: self.folders[0].to_owned(), auto_mode_ban: mode_bans::load(self) }
    }

    fn display_name(&self, path: &Path) -> String {
        match path.strip_prefix(&self.paths.workspace) {
            Ok(relative) if !self.paths.holds_user_home(&self.paths.workspace) => relative.display().to_string(),
            Ok(_) | Err(_) => self.paths.display_with_tilde(path),
        }
    }

    /// Parses a file of JSON or TOML. A damaged one may cover any call, if it may have one of `keywords` in it.
    fn read_structured(
        &mut self,
        agent: PeerAgent,
        path: &Path,
        keywords: &[&str],
        parse: &dyn Fn(&serde_json::Value, &str) -> ParsedRules,
    ) -> Vec<PeerRule> {
        let file = self.display_name(path);
        let parsed = match files::read_json_or_toml(path) {
            Ok(Some((_, root))) => parse(&root, &file),
            Ok(None) => ParsedRules::default(),
            Err(error) => damaged(agent, &file, &DamagedFile::new(path, error.into()), keywords),
        };
        self.note(agent, path, parsed)
    }

    /// Adds the file's items, and gives its rules back.
    fn note(&mut self, agent: PeerAgent, path: &Path, parsed: ParsedRules) -> Vec<PeerRule> {
        let ParsedRules { rules, without_tool } = parsed;
        let in_force = rules.iter().filter(|rule| rule.restricts() && rule.doubt.is_none()).count();
        let allowing = rules.iter().filter(|rule| !rule.restricts()).count();
        if in_force > 0 && agent != PeerAgent::ClaudeCode {
            self.add_item(agent, path, msg!("policy-peer-prohibitions", count = in_force), None);
        }
        if allowing > 0 {
            let why = msg!("policy-peer-allows-not-adopted");
            self.add_item(agent, path, msg!("common-allow-rules", count = allowing), Some(why));
        }
        for rule in &rules {
            if let Some(why) = &rule.doubt {
                self.add_item(
                    agent,
                    path,
                    Message::from(&rule.text),
                    Some(msg!("policy-peer-asks-instead", why = why)),
                );
            }
        }
        for text in without_tool {
            self.add_item(agent, path, text.into(), Some(msg!("policy-peer-no-such-tool")));
        }
        rules
    }

    fn add_item(&mut self, agent: PeerAgent, path: &Path, label: Message, unused_because: Option<Message>) {
        self.items.push(PeerItem { agent, kind: PeerItemKind::Rules, label, file: path.to_owned(), unused_because });
    }
}

fn damaged(agent: PeerAgent, file: &str, damage: &DamagedFile, keywords: &[&str]) -> ParsedRules {
    if !keywords.is_empty() && !damage.may_mention(keywords) {
        return ParsedRules::default();
    }
    let why = msg!("policy-peer-damaged", error = damage.error.first_line());
    PeerRule::unreadable(agent, file, "*", ToolSet::every_tool(), why).into()
}

/// The files in these folders that have the extension, each once. Those of one folder are sorted by name.
fn files_in(folders: impl IntoIterator<Item = PathBuf>, extension: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for folder in folders {
        let Ok(entries) = folder.read_dir() else { continue };
        let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        paths.retain(|path| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension)));
        paths.retain(|path| !found.contains(path));
        paths.sort();
        found.append(&mut paths);
    }
    found
}

/// The lower it is, the stricter the rule.
fn leniency(kind: RuleKind) -> u8 {
    match kind {
        RuleKind::Deny => 0,
        RuleKind::Ask => 1,
        RuleKind::Allow => 2,
    }
}

/// Our tools whose names, in the owner's `table`, are one slip of the keyboard away from `name`.
fn tools_spelled_like(name: &str, table: &[(&str, &[&'static str])]) -> ToolSet {
    let name = name.to_lowercase();
    let mut tools = ToolSet::default();
    for (known, ours) in table {
        if strsim::osa_distance(&known.to_lowercase(), &name) <= 1 {
            tools.built_in.extend(*ours);
        }
    }
    tools
}

#[cfg(test)]
mod tests;
