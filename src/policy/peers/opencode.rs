//! opencode's `permission`, `permissions` and `tools` settings. The last match decides.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::rule::{COMMAND_TOOLS, OUTSIDE_PATHS, PeerRule, Scope, ToolSet, WRITE_TOOLS};
use super::{ParsedRules, PolicyLoader, damaged, tools_spelled_like};
use crate::config::peer_settings::{
    DamagedFile, OPENCODE_INLINE_SETTINGS, opencode_project_files, opencode_rule_sections, opencode_user_files,
};
use crate::config::{Paths, files, loose_field};
use crate::i18n::msg;
use crate::platform::RealPath;
use crate::protocol::{APPLY_PATCH, PeerAgent, RuleKind};
use crate::text::wildcard;

const AGENT: PeerAgent = PeerAgent::Opencode;
const PERMISSION_VARIABLE: &str = "OPENCODE_PERMISSION";
/// Damaged settings with one of these in them may hold rules.
const KEYWORDS: [&str; 2] = ["permission", "\"tools"];
/// Its permissions, and the tools that each is about here.
const TOOLS: &[(&str, &[&str])] = &[
    ("bash", COMMAND_TOOLS),
    ("shell", COMMAND_TOOLS),
    ("read", &["read_file"]),
    ("edit", WRITE_TOOLS),
    ("write", &["write_file", APPLY_PATCH]),
    ("patch", &[APPLY_PATCH]),
    ("apply_patch", &[APPLY_PATCH]),
    ("glob", &["glob"]),
    ("grep", &["grep"]),
    ("task", &["spawn"]),
    ("subagent", &["spawn"]),
    ("skill", &["skill"]),
    ("question", &["ask_user"]),
    ("todowrite", &["todo"]),
    ("webfetch", &["web_fetch"]),
    ("websearch", &["web_search"]),
    ("external_directory", &[OUTSIDE_PATHS]),
    ("list", &[]),
    ("multiedit", &[]),
    ("todoread", &[]),
    ("codesearch", &[]),
    ("lsp", &[]),
    ("doom_loop", &[]),
    ("plan_enter", &[]),
    ("plan_exit", &[]),
];
/// A pattern for one of these is matched against a command, a path or a name, which the gate is told.
const TOOLS_WITH_SUBJECT: [&str; 8] =
    ["bash", "read_file", "edit_file", "write_file", APPLY_PATCH, "spawn", "skill", OUTSIDE_PATHS];
/// In the older `tools`, each of these stands for `edit`.
const OLD_EDIT_TOOLS: [&str; 3] = ["write", "patch", "multiedit"];

/// An untrusted project's rules are a list of their own, so that they make no exception to the user's.
pub(super) fn load(loader: &mut PolicyLoader) -> [Vec<PeerRule>; 2] {
    let paths = loader.paths;
    let project_list = usize::from(!loader.settings.project_trusted);
    let mut lists = [Vec::new(), Vec::new()];
    // The folder that a variable adds wins over the project.
    let is_late = |path: &PathBuf| paths.added_opencode_folder().is_some_and(|folder| path.parent() == Some(folder));
    let (late_files, user_files): (Vec<_>, Vec<_>) = opencode_user_files(paths).into_iter().partition(is_late);
    for (list, files) in [(0, user_files), (project_list, opencode_project_files(&loader.folders)), (0, late_files)] {
        for path in files {
            let parse = |root: &Value, file: &str| parse(root, file, paths);
            let rules = loader.read_structured(AGENT, &path, &KEYWORDS, &parse);
            merge(&mut lists[list], rules);
        }
    }
    for variable in [OPENCODE_INLINE_SETTINGS, PERMISSION_VARIABLE] {
        merge(&mut lists[0], read_variable(loader, variable));
    }
    lists.map(in_deciding_order)
}

fn read_variable(loader: &mut PolicyLoader, variable: &str) -> Vec<PeerRule> {
    let Some(text) = loader.settings.environment().get(variable) else { return Vec::new() };
    let name = format!("${variable}");
    let is_only_rules = variable == PERMISSION_VARIABLE;
    let parsed = match files::parse_json(text) {
        Ok(rules) if is_only_rules => parse(&serde_json::json!({"permission": rules}), &name, loader.paths),
        Ok(root) => parse(&root, &name, loader.paths),
        Err(error) => {
            let damage = DamagedFile { error: error.into(), text: (!is_only_rules).then(|| text.to_owned()) };
            damaged(AGENT, &name, &damage, &KEYWORDS)
        }
    };
    loader.note(AGENT, Path::new(&name), parsed)
}

/// opencode merges objects key by key, so a key that is given again keeps its place in the order. Lists of rules are
/// appended instead, so a prohibition with a pattern goes to the end either way.
fn merge(earlier: &mut Vec<PeerRule>, later: Vec<PeerRule>) {
    let earlier_count = earlier.len();
    for rule in later {
        let keeps_place = rule.doubt.is_none() && (rule.is_catch_all() || !rule.restricts());
        let is_same_key = |other: &PeerRule| other.text == rule.text && other.doubt.is_none();
        match earlier[..earlier_count].iter().position(is_same_key) {
            Some(position) if keeps_place => earlier[position] = rule,
            Some(_) | None => earlier.push(rule),
        }
    }
}

pub(super) fn in_deciding_order(mut rules: Vec<PeerRule>) -> Vec<PeerRule> {
    rules.reverse();
    // opencode does not judge `cd` as a command, so a list of the commands that may run need not name it.
    let is_for_commands = |rule: &PeerRule| rule.doubt.is_none() && rule.tools.contains("bash");
    if let Some(position) = rules.iter().position(|rule| is_for_commands(rule) && rule.is_catch_all())
        && rules[..position].iter().any(|rule| is_for_commands(rule) && !rule.restricts())
    {
        let scope = Scope::Wildcard("cd *".to_owned());
        let rule = PeerRule::new(AGENT, &rules[position].file, RuleKind::Allow, "cd *", ToolSet::of(&["bash"]), scope);
        rules.insert(position, rule);
    }
    rules
}

/// Returns the rules in the order in which they are written.
pub(super) fn parse(root: &Value, file: &str, paths: &Paths) -> ParsedRules {
    let mut reader = RuleReader { file, paths, parsed: ParsedRules::default() };
    for (key, section) in opencode_rule_sections(root) {
        match section {
            Value::Object(tools) if key == "tools" => {
                for (tool, is_on) in tools {
                    reader.add_switch(tool, is_on);
                }
            }
            Value::Object(tools) => {
                for (tool, value) in tools {
                    reader.add_patterns(tool, value);
                }
            }
            Value::Array(rules) => {
                for rule in rules {
                    reader.add_listed(rule);
                }
            }
            effect => reader.add("*", None, effect),
        }
    }
    reader.parsed
}

struct RuleReader<'a> {
    file: &'a str,
    paths: &'a Paths,
    parsed: ParsedRules,
}

impl RuleReader<'_> {
    fn add_switch(&mut self, tool: &str, is_on: &Value) {
        let is_old_edit_tool = OLD_EDIT_TOOLS.contains(&tool);
        match is_on {
            Value::Bool(false) => self.add(if is_old_edit_tool { "edit" } else { tool }, None, &"deny".into()),
            Value::Bool(true) => self.add(tool, None, &"allow".into()),
            other => self.add(tool, None, other),
        }
    }

    fn add_patterns(&mut self, tool: &str, value: &Value) {
        let Some(patterns) = value.as_object() else { return self.add(tool, None, value) };
        for (pattern, effect) in patterns {
            self.add(tool, Some(pattern), effect);
        }
    }

    /// The newer form, `{action, resource, effect}`.
    fn add_listed(&mut self, rule: &Value) {
        let effect = loose_field(rule, "effect");
        match (loose_field(rule, "action").as_str(), loose_field(rule, "resource").as_str()) {
            (Some(action), Some(resource)) => self.add(action, Some(resource), effect),
            _ if effect == "allow" => {}
            (action, _) => {
                let tools = action.map_or_else(ToolSet::every_tool, tools_named);
                let why = msg!("policy-peer-unknown-shape");
                self.parsed.rules.push(PeerRule::unreadable(AGENT, self.file, &rule.to_string(), tools, why));
            }
        }
    }

    fn add(&mut self, name: &str, pattern: Option<&str>, effect: &Value) {
        let text = pattern.map_or(name.to_owned(), |pattern| format!("{name}: {pattern}"));
        let pattern = pattern.unwrap_or("*");
        let kind = RuleKind::ALL
            .into_iter()
            .find(|kind| effect.as_str().is_some_and(|own| kind.name().eq_ignore_ascii_case(own)));
        let tools = tools_named(name);
        let restricts = kind != Some(RuleKind::Allow);
        if tools == ToolSet::default() {
            if restricts {
                self.parsed.without_tool.push(text);
            }
            return;
        }
        let scope = if pattern == "*" { Scope::Everything } else { Scope::Wildcard(self.expand_home(pattern)) };
        let has_subject = tools.is_every_tool || TOOLS_WITH_SUBJECT.iter().any(|tool| tools.contains(tool));
        let is_known_name = tools.is_every_tool || !tools.built_in.is_empty();
        let mut rule = PeerRule::new(AGENT, self.file, kind.unwrap_or(RuleKind::Ask), &text, tools, scope);
        if kind.is_none() {
            rule = rule.doubted(msg!("policy-peer-unknown-decision", decision = effect.to_string()));
        }
        let has_variable = pattern.contains("{env:") || pattern.contains("{file:");
        if restricts && !rule.is_catch_all() && (!has_subject || has_variable) {
            rule = PeerRule { scope: Scope::Everything, ..rule }.doubted(msg!("policy-peer-unknown-pattern"));
        }
        let misspelled = tools_spelled_like(name, TOOLS);
        if restricts && !is_known_name && !misspelled.built_in.is_empty() {
            rule = PeerRule { tools: misspelled, ..rule }.doubted(msg!("policy-peer-unknown-tool", tool = name));
        }
        self.parsed.rules.push(rule);
    }

    fn expand_home(&self, pattern: &str) -> String {
        let rest = pattern.strip_prefix('~').or(pattern.strip_prefix("$HOME"));
        match (rest, &self.paths.user_home) {
            (Some(rest), Some(home)) if rest.is_empty() || rest.starts_with('/') => {
                format!("{}{rest}", home.real_path().as_ref().unwrap_or(home).display())
            }
            _ => pattern.to_owned(),
        }
    }
}

/// A name may have wildcards. Any that is not one of opencode's own is that of a server's tool.
fn tools_named(name: &str) -> ToolSet {
    if name == "*" {
        return ToolSet::every_tool();
    }
    if let Some((_, ours)) = TOOLS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
        return ToolSet::of(ours);
    }
    let mut tools = ToolSet::default();
    for (_, ours) in TOOLS.iter().filter(|(known, _)| wildcard::matches_with_question_marks(name, known)) {
        tools.built_in.extend(*ours);
    }
    tools.add_external(name);
    tools
}
