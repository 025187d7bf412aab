//! The deny and ask rules in Claude Code's settings that our own notation, which is its notation, cannot honour.

use serde_json::Value;

use super::rule::{COMMAND_TOOLS, PeerRule, Scope, ToolSet, WRITE_TOOLS};
use super::{ParsedRules, PolicyLoader, damaged, leniency, tools_spelled_like};
use crate::config::peer_settings::{CLAUDE_RESTRICTING_KEYS, ClaudeSettings};
use crate::config::{Paths, as_list, loose_field};
use crate::i18n::{Message, msg};
use crate::policy::{PermissionRule, split_rule_text};
use crate::protocol::{APPLY_PATCH, PeerAgent, RuleKind, RuleOrigin, RuleText};
use crate::sorting::CompactSort;
use crate::text::wildcard;

const AGENT: PeerAgent = PeerAgent::ClaudeCode;
const TOOLS: &[(&str, &[&str])] = &[
    ("Bash", COMMAND_TOOLS),
    ("Read", &["read_file", "glob", "grep"]),
    ("Edit", WRITE_TOOLS),
    ("Write", &["write_file", APPLY_PATCH]),
    ("Glob", &["glob"]),
    ("Grep", &["grep"]),
    ("WebFetch", &["web_fetch"]),
    ("WebSearch", &["web_search"]),
    ("Skill", &["skill"]),
    ("Agent", &["spawn"]),
    ("Task", &["spawn"]),
    ("TodoWrite", &["todo"]),
    ("AskUserQuestion", &["ask_user"]),
];
/// The parameters that a rule such as `Agent(model:opus)` can name. The gate is told none of them.
const PARAMETERS: [&str; 8] =
    ["run_in_background", "timeout", "description", "command", "model", "isolation", "subagent_type", "skill"];
/// Its calls that go by another name here: the rule, our tool, and our name for the call.
const RENAMED_CALLS: [(&str, &str, &str); 5] = [
    ("Agent(Explore)", "spawn", "explorer"),
    ("Task(Explore)", "spawn", "explorer"),
    ("Agent(general-purpose)", "spawn", "worker"),
    ("Task(general-purpose)", "spawn", "worker"),
    ("CronCreate", "cron", "add"),
];

pub fn is_claude_codes(rule: &RuleText) -> bool {
    rule.origin.peer() == Some(AGENT)
}

/// In an allow rule, Claude Code takes a `*` in the tool's name only after the whole name of a server.
pub fn is_unanchored_allow_glob(rule: &RuleText) -> bool {
    let tool = rule.text.split('(').next().unwrap_or_default();
    let Some((before_star, _)) = tool.split_once('*') else { return false };
    rule.kind == RuleKind::Allow && !before_star.strip_prefix("mcp__").is_some_and(|rest| rest.contains("__"))
}

pub(super) fn load(loader: &mut PolicyLoader) -> Vec<PeerRule> {
    let settings = loader.settings;
    let mut rules = Vec::new();
    for file in &settings.claude_settings {
        let count = |kind: RuleKind| as_list(loose_field(file.field("permissions"), kind.name())).len();
        let parsed = parse(file, loader.paths);
        let not_honoured = parsed.rules.iter().filter(|rule| rule.doubt.is_some()).count() + parsed.without_tool.len();
        let in_force = (count(RuleKind::Deny) + count(RuleKind::Ask)).saturating_sub(not_honoured);
        if in_force > 0 {
            loader.add_item(AGENT, &file.path, msg!("policy-peer-prohibitions", count = in_force), None);
        }
        let allowing = count(RuleKind::Allow);
        if allowing > 0 {
            let why = (file.is_projects && !settings.project_trusted).then(|| msg!("policy-peer-not-trusted"));
            loader.add_item(AGENT, &file.path, msg!("common-allow-rules", count = allowing), why);
        }
        rules.extend(loader.note(AGENT, &file.path, parsed));
    }
    rules.compact_sort_by_key(|rule| leniency(rule.kind));
    rules
}

fn parse(file: &ClaudeSettings, paths: &Paths) -> ParsedRules {
    if let Some(damage) = &file.damage {
        return damaged(AGENT, &file.name, damage, &CLAUDE_RESTRICTING_KEYS);
    }
    let unknown_shape = |value: &Value| {
        let why = msg!("policy-peer-unknown-shape");
        PeerRule::unreadable(AGENT, &file.name, &value.to_string(), ToolSet::every_tool(), why)
    };
    let permissions = file.field("permissions");
    if !permissions.is_object() && !as_list(permissions).is_empty() {
        return unknown_shape(permissions).into();
    }
    let mut parsed = ParsedRules::default();
    for kind in [RuleKind::Deny, RuleKind::Ask] {
        for rule in as_list(loose_field(permissions, kind.name())) {
            match rule.as_str().map(str::trim) {
                Some("") => {}
                Some(text) => add_rule(&mut parsed, kind, text, &file.name, paths),
                None => parsed.rules.push(unknown_shape(rule)),
            }
        }
    }
    parsed
}

/// Adds nothing for a rule that the gate takes as one of our own.
pub(super) fn add_rule(parsed: &mut ParsedRules, kind: RuleKind, text: &str, file: &str, paths: &Paths) {
    if let Some((_, tool, name)) = RENAMED_CALLS.iter().find(|(rule, ..)| rule.eq_ignore_ascii_case(text)) {
        let scope = Scope::Wildcard((*name).to_owned());
        parsed.rules.push(PeerRule::new(AGENT, file, kind, text, ToolSet::of(&[*tool]), scope));
        return;
    }
    let name = text.split(['(', ' ', ':']).next().unwrap_or_default();
    let mut tools = ToolSet::default();
    for (_, ours) in TOOLS.iter().filter(|(known, _)| wildcard::matches(&name.to_lowercase(), &known.to_lowercase())) {
        tools.built_in.extend(*ours);
    }
    if name.contains("__") || name.contains('*') {
        tools.add_external(name);
        tools.add_external(&format!("{name}__*"));
    }
    let is_known = tools != ToolSet::default();
    let source = RuleText { kind, text: text.to_owned(), origin: RuleOrigin::File(file.to_owned()) };
    let why = match PermissionRule::parse(source, paths) {
        Err(error) => {
            if !is_known {
                tools = ToolSet::every_tool();
            }
            Message::from(error)
        }
        Ok(_) if is_known && has_unknown_pattern(text) => msg!("policy-peer-unknown-pattern"),
        // Our own tools, which may be named there too, are in lowercase.
        Ok(_) if is_known || !name.starts_with(char::is_uppercase) => return,
        Ok(_) => {
            tools = tools_spelled_like(name, TOOLS);
            if tools.built_in.is_empty() {
                parsed.without_tool.push(text.to_owned());
                return;
            }
            msg!("policy-peer-unknown-tool", tool = name)
        }
    };
    parsed.rules.push(PeerRule::unreadable(AGENT, file, text, tools, why));
}

/// Whether the text in the rule's brackets is about something that the gate is not told of a call.
fn has_unknown_pattern(text: &str) -> bool {
    let Ok((tool, Some(pattern))) = split_rule_text(text) else { return false };
    let (key, value) = pattern.split_once(':').unwrap_or_default();
    let names_parameter = PARAMETERS.contains(&key.trim());
    match tool {
        _ if matches!(pattern, "" | "*") => false,
        // `timeout:*` is the command of that name.
        "bash" => names_parameter && value != "*",
        "spawn" | "skill" => names_parameter,
        "web_fetch" => key != "domain",
        "read_file" | "write_file" | "edit_file" | "glob" | "grep" => matches!(key, "file_path" | "path"),
        _ => true,
    }
}
