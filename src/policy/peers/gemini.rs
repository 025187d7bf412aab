//! Gemini CLI's policies, `policies/*.toml`, and the tools that its settings exclude. The highest priority decides.

use std::cmp::Reverse;

use regex::RegexBuilder;
use serde_json::Value;

use super::rule::{COMMAND_KEY, COMMAND_TOOLS, PeerRule, Scope, ToolSet};
use super::{ParsedRules, PolicyLoader, damaged, files_in, leniency, tools_spelled_like};
use crate::config::{as_list, loose_field};
use crate::i18n::{Message, msg};
use crate::protocol::{APPLY_PATCH, PeerAgent, PermissionMode, RuleKind};
use crate::sorting::CompactSort;

const AGENT: PeerAgent = PeerAgent::GeminiCli;
const MAX_REGEX_BYTES: usize = 2 << 20;
const MAX_PRIORITY: i64 = 999;
/// Its tools, and ours that do the same.
const TOOLS: &[(&str, &[&str])] = &[
    ("run_shell_command", COMMAND_TOOLS),
    ("read_file", &["read_file"]),
    ("write_file", &["write_file", APPLY_PATCH]),
    ("replace", &["edit_file", APPLY_PATCH]),
    ("glob", &["glob"]),
    ("grep_search", &["grep"]),
    ("search_file_content", &["grep"]),
    ("web_fetch", &["web_fetch"]),
    ("google_web_search", &["web_search"]),
    ("write_todos", &["todo"]),
    ("save_memory", &["memory"]),
    ("activate_skill", &["skill"]),
    ("ask_user", &["ask_user"]),
    ("invoke_agent", &["spawn"]),
    ("delegate_to_agent", &["spawn"]),
    ("list_directory", &[]),
    ("read_many_files", &[]),
    ("get_internal_docs", &[]),
    ("enter_plan_mode", &[]),
    ("exit_plan_mode", &[]),
    // Its settings also take the name of a tool's class.
    ("ShellTool", COMMAND_TOOLS),
    ("ReadFileTool", &["read_file"]),
    ("WriteFileTool", &["write_file", APPLY_PATCH]),
    ("EditTool", &["edit_file", APPLY_PATCH]),
    ("GlobTool", &["glob"]),
    ("GrepTool", &["grep"]),
    ("RipGrepTool", &["grep"]),
    ("WebFetchTool", &["web_fetch"]),
    ("WebSearchTool", &["web_search"]),
    ("WriteTodosTool", &["todo"]),
    ("MemoryTool", &["memory"]),
    ("ActivateSkillTool", &["skill"]),
    ("AskUserTool", &["ask_user"]),
    ("LSTool", &[]),
    ("ReadManyFilesTool", &[]),
];
const FILE_TOOLS: &[&str] = &["read_file", "write_file", "edit_file", APPLY_PATCH];
const MODES: [(&str, PermissionMode); 4] = [
    ("default", PermissionMode::Ask),
    ("autoEdit", PermissionMode::AcceptEdits),
    ("plan", PermissionMode::Plan),
    ("yolo", PermissionMode::Auto),
];
/// The fields that are honoured, or that do not change what a rule covers.
const KNOWN_FIELDS: [&str; 13] = [
    "toolName",
    "mcpName",
    "commandPrefix",
    "commandRegex",
    "argsPattern",
    "decision",
    "priority",
    "modes",
    "denyMessage",
    "allowRedirection",
    "name",
    "description",
    "comment",
];

/// A damaged settings file with one of these in it may have been meant to stop some call.
const RESTRICTING_SETTINGS: [&str; 3] = ["exclude", "\"core", "disableyolomode"];

/// Returns the policies, in which the user's come before the project's, and the excluded tools.
pub(super) fn load(loader: &mut PolicyLoader) -> [Vec<PeerRule>; 2] {
    let mut folders = vec![loader.paths.peer_path("~/.gemini")];
    folders.extend(loader.folders.iter().rev().map(|folder| folder.join(".gemini")));
    let mut policies = Vec::new();
    for (position, folder) in folders.iter().enumerate() {
        if folders[..position].contains(folder) || !folder.is_dir() {
            continue;
        }
        let mut tier = Vec::new();
        for path in files_in([folder.join("policies")], "toml") {
            tier.extend(loader.read_structured(AGENT, &path, &[], &parse_policy));
        }
        tier.compact_sort_by_key(|rule| (Reverse(rule.priority), leniency(rule.kind)));
        policies.append(&mut tier);
    }
    let mut excluded = Vec::new();
    let settings = loader.settings;
    for file in &settings.gemini_settings.files {
        let name = loader.display_name(&file.path);
        let parsed = match &file.damage {
            Some(damage) => damaged(AGENT, &name, damage, &RESTRICTING_SETTINGS),
            None => parse_excluded(&file.root, &name),
        };
        excluded.extend(loader.note(AGENT, &file.path, parsed));
    }
    [policies, excluded]
}

pub(super) fn parse_policy(root: &Value, file: &str) -> ParsedRules {
    let mut parsed = ParsedRules::default();
    for (table, entries) in root.as_object().into_iter().flatten() {
        for entry in as_list(entries) {
            if table == "rule" && entry.is_object() {
                add_rule(&mut parsed, entry, file);
            } else {
                let why = msg!("policy-peer-unknown-field", field = table);
                parsed.rules.push(PeerRule::unreadable(AGENT, file, table, tools_of(entry), why));
            }
        }
    }
    parsed
}

/// An entry is a tool's name, or `run_shell_command(PREFIX)`. What `tools.core` leaves out asks.
fn parse_excluded(root: &Value, file: &str) -> ParsedRules {
    let mut parsed = ParsedRules::default();
    let lists = [&root["tools"]["exclude"], &root["excludeTools"]];
    for entry in lists.into_iter().flat_map(as_list) {
        let mut rule = serde_json::json!({"toolName": entry, "decision": "deny"});
        if let Some((tool, prefix)) = entry.as_str().and_then(|text| text.strip_suffix(')')?.split_once('(')) {
            rule["toolName"] = tool.into();
            rule["commandPrefix"] = prefix.into();
        }
        add_rule(&mut parsed, &rule, file);
    }
    for (key, list) in [("tools.core", &root["tools"]["core"]), ("coreTools", &root["coreTools"])] {
        let Some(listed) = list.as_array() else { continue };
        let tools = tools_not_among(listed);
        if !tools.is_empty() {
            let why = msg!("policy-peer-unknown-field", field = key);
            parsed.rules.push(PeerRule::unreadable(AGENT, file, key, ToolSet::of(&tools), why));
        }
    }
    parsed
}

/// Our tools that a list of the only tools to offer leaves out, or limits to some commands.
fn tools_not_among(listed: &[Value]) -> Vec<&'static str> {
    let kept: Vec<&str> = listed.iter().filter_map(Value::as_str).filter_map(tools_called).flatten().copied().collect();
    TOOLS.iter().flat_map(|(_, ours)| ours.iter().copied()).filter(|tool| !kept.contains(tool)).collect()
}

fn add_rule(parsed: &mut ParsedRules, entry: &Value, file: &str) {
    let decision = loose_field(entry, "decision");
    let kind = match decision.as_str().map(str::to_lowercase).as_deref() {
        Some("allow") => Some(RuleKind::Allow),
        Some("ask_user" | "ask") => Some(RuleKind::Ask),
        Some("deny") => Some(RuleKind::Deny),
        Some(_) | None => None,
    };
    let mut rule =
        PeerRule::new(AGENT, file, kind.unwrap_or(RuleKind::Ask), &describe(entry), tools_of(entry), Scope::Everything);
    if rule.tools == ToolSet::default() {
        if rule.restricts() {
            parsed.without_tool.push(rule.text);
        }
        return;
    }
    // A prohibition without a priority is not taken to be the weakest.
    let default_priority = if rule.restricts() { MAX_PRIORITY } else { 0 };
    rule.priority = loose_field(entry, "priority").as_i64().unwrap_or(default_priority);
    rule.justification = loose_field(entry, "denyMessage").as_str().map(str::to_owned);

    let mut doubt = kind.is_none().then(|| msg!("policy-peer-unknown-decision", decision = decision.to_string()));
    match modes_of(entry) {
        Some(modes) => rule.modes = modes,
        None => doubt = Some(msg!("policy-peer-unknown-field", field = "modes")),
    }
    let is_known = |key: &&String| KNOWN_FIELDS.iter().any(|known| known.eq_ignore_ascii_case(&key.replace('_', "")));
    if let Some(key) = entry.as_object().and_then(|fields| fields.keys().find(|key| !is_known(key))) {
        doubt = Some(msg!("policy-peer-unknown-field", field = key));
    }
    for name in texts_of(entry, "toolName").filter(|name| tools_called(name).is_none()) {
        let misspelled = tools_spelled_like(name, TOOLS).built_in;
        if !misspelled.is_empty() && rule.restricts() {
            let why = msg!("policy-peer-unknown-tool", tool = name);
            let tools = ToolSet::of(&misspelled);
            parsed.rules.push(PeerRule { tools, ..rule.clone() }.doubted(why));
        }
    }

    let mut scoped = Vec::new();
    match scopes_of(entry, &rule.tools) {
        Ok((scopes, is_complete)) => {
            scoped.extend(scopes.into_iter().map(|scope| (scope, doubt.clone())));
            if !is_complete {
                scoped.push((Scope::Everything, Some(msg!("policy-peer-unknown-pattern"))));
            }
        }
        Err(why) => scoped.push((Scope::Everything, Some(why))),
    }
    let has_several_prefixes = texts_of(entry, "commandPrefix").count() > 1;
    for (scope, doubt) in scoped {
        let mut rule = PeerRule { scope, ..rule.clone() };
        if let Scope::Prefix(words) = &rule.scope
            && has_several_prefixes
        {
            rule.text = words.concat().join(" ");
        }
        match doubt {
            Some(why) if rule.restricts() => parsed.rules.push(rule.doubted(why)),
            // Without an exception that is not understood, more is restricted and never less.
            Some(_) => {}
            None => parsed.rules.push(rule),
        }
    }
}

/// Returns what the rule covers, and whether that is all: a pattern may be about arguments that the gate is not told.
fn scopes_of(entry: &Value, tools: &ToolSet) -> Result<(Vec<Scope>, bool), Message> {
    let compile = |source: &str| match RegexBuilder::new(source).size_limit(MAX_REGEX_BYTES).build() {
        Ok(regex) => Ok(vec![Scope::Arguments(regex)]),
        Err(_) => Err(msg!("policy-peer-unknown-pattern")),
    };
    let conditions = ["commandPrefix", "commandRegex", "argsPattern"].map(|key| loose_field(entry, key));
    match conditions {
        [Value::Null, Value::Null, Value::Null] => Ok((vec![Scope::Everything], true)),
        [Value::Null, Value::Null, Value::String(source)] => {
            let is_only = |ours: &[&str]| {
                !tools.built_in.is_empty()
                    && tools.built_in.iter().all(|tool| ours.contains(tool))
                    && !tools.has_external()
            };
            let is_complete = if is_only(COMMAND_TOOLS) {
                !["description", "dir_path", "is_background"].iter().any(|key| source.contains(key))
            } else {
                let is_about_path = source.contains("file_path") && !source.contains("content");
                let names_no_argument = !source.contains("\":");
                (is_only(FILE_TOOLS) && is_about_path) || (is_only(&["read_file"]) && names_no_argument)
            };
            Ok((compile(source)?, is_complete))
        }
        [Value::Null, Value::String(source), Value::Null] => {
            // An anchor would never match in the middle of the JSON, but what it was meant for is clear.
            let source = source.trim_start_matches('^');
            let source = match source.strip_suffix('$').filter(|start| !start.ends_with('\\')) {
                Some(start) => format!("{COMMAND_KEY}{start}\""),
                None => format!("{COMMAND_KEY}{source}"),
            };
            Ok((compile(&source)?, true))
        }
        [prefixes, Value::Null, Value::Null] => {
            let word = |word: &str| vec![word.trim_matches(['"', '\'']).to_owned()];
            let prefix = |text: &str| Scope::Prefix(text.split_whitespace().map(word).collect());
            let scopes = texts_of(entry, "commandPrefix").map(prefix).collect();
            Ok((scopes, as_list(prefixes).iter().all(Value::is_string)))
        }
        _ => Err(msg!("policy-peer-unknown-shape")),
    }
}

fn tools_of(entry: &Value) -> ToolSet {
    let names: Vec<_> = texts_of(entry, "toolName").collect();
    let mut tools = ToolSet::default();
    if let Some(server) = loose_field(entry, "mcpName").as_str() {
        if names.is_empty() {
            tools.add_external(&format!("{server}__*"));
        }
        for name in names {
            tools.add_external(&format!("{server}__{name}"));
        }
        return tools;
    }
    if ["commandPrefix", "commandRegex"].iter().any(|key| !loose_field(entry, key).is_null()) {
        return ToolSet::of(&["bash"]);
    }
    if names.is_empty() || names.contains(&"*") {
        return ToolSet::every_tool();
    }
    for name in names {
        match tools_called(name) {
            Some(ours) => tools.built_in.extend(ours),
            // A server's tool may go by its own name alone.
            None => {
                tools.add_external(name);
                tools.add_external(&format!("*__{name}"));
            }
        }
    }
    tools
}

fn tools_called(name: &str) -> Option<&'static [&'static str]> {
    TOOLS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, ours)| *ours)
}

/// Returns `None` if one of the modes is unknown.
fn modes_of(entry: &Value) -> Option<Vec<PermissionMode>> {
    let ours = |name: &Value| MODES.iter().find(|(known, _)| name == known).map(|(_, mode)| *mode);
    as_list(loose_field(entry, "modes")).iter().map(ours).collect()
}

fn texts_of<'a>(entry: &'a Value, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    as_list(loose_field(entry, key)).iter().filter_map(Value::as_str)
}

fn describe(entry: &Value) -> String {
    let mut parts = Vec::new();
    for key in ["mcpName", "toolName", "commandPrefix", "commandRegex", "argsPattern"] {
        parts.push(texts_of(entry, key).map(str::trim).collect::<Vec<_>>().join("|"));
    }
    // A condition on the command says already which tool is meant.
    if !parts[2].is_empty() || !parts[3].is_empty() {
        parts[1].clear();
    }
    parts.retain(|part| !part.is_empty());
    if parts.is_empty() { "*".to_owned() } else { parts.join(": ") }
}
