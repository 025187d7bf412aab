//! Codex's execution policy: `prefix_rule` and `network_rule` calls in `rules/*.rules`. The strictest match decides.

use serde_json::Value;

use super::rule::{COMMAND_TOOLS, PeerRule, Scope, ToolSet};
use super::starlark::{self, Call, Statement};
use super::{ParsedRules, PolicyLoader, files_in, leniency};
use crate::config::{as_list, files};
use crate::i18n::{Message, msg};
use crate::protocol::{PeerAgent, RuleKind};
use crate::sorting::CompactSort;

const AGENT: PeerAgent = PeerAgent::Codex;
/// The parameters of each function, in their order. `match` and `not_match` are only a rule's own tests.
const PREFIX_PARAMETERS: &[&str] = &["pattern", "decision", "match", "not_match", "justification"];
const NETWORK_PARAMETERS: &[&str] = &["host", "protocol", "decision", "justification"];

pub(super) fn load(loader: &mut PolicyLoader) -> Vec<PeerRule> {
    let mut folders = vec![loader.paths.peer_path("~/.codex/rules")];
    folders.extend(loader.folders.iter().map(|folder| folder.join(".codex/rules")));
    let mut rules = Vec::new();
    for path in files_in(folders, "rules") {
        let file = loader.display_name(&path);
        let parsed = match files::read_text(&path) {
            Ok(text) => parse(&text.unwrap_or_default(), &file),
            Err(error) => unreadable(&file, "*", msg!("policy-peer-damaged", error = error)).into(),
        };
        rules.extend(loader.note(AGENT, &path, parsed));
    }
    // In Codex an allow rule is no exception to a prohibition.
    rules.retain(PeerRule::restricts);
    rules.compact_sort_by_key(|rule| leniency(rule.kind));
    rules
}

pub(super) fn parse(source: &str, file: &str) -> ParsedRules {
    let lines: Vec<_> = source.lines().collect();
    let mut parsed = ParsedRules::default();
    for Statement { line, call } in starlark::parse(source) {
        let rules = call.and_then(|call| match call.function.as_str() {
            "prefix_rule" => prefix_rule(&call, file).map(|rule| vec![rule]),
            "network_rule" => network_rules(&call, file),
            // It only narrows which programs a rule's first word stands for.
            "host_executable" => Some(Vec::new()),
            _ => None,
        });
        match rules {
            Some(rules) => parsed.rules.extend(rules),
            None => {
                let text = lines.get(line - 1).unwrap_or(&"*");
                parsed.rules.push(unreadable(file, text, msg!("policy-peer-unknown-statement", line = line)));
            }
        }
    }
    parsed
}

fn unreadable(file: &str, text: &str, why: Message) -> PeerRule {
    PeerRule::unreadable(AGENT, file, text, ToolSet::of(COMMAND_TOOLS), why)
}

fn prefix_rule(call: &Call, file: &str) -> Option<PeerRule> {
    let mut prefix = Vec::new();
    for element in argument(call, PREFIX_PARAMETERS, "pattern").as_array()? {
        let choices: Option<Vec<_>> = as_list(element).iter().map(|word| word.as_str().map(str::to_owned)).collect();
        prefix.push(choices.filter(|choices| !choices.is_empty())?);
    }
    if prefix.is_empty() {
        return None;
    }
    let text = prefix.iter().map(|choices| choices.join("|")).collect::<Vec<_>>().join(" ");
    let rule = PeerRule::new(AGENT, file, RuleKind::Allow, &text, ToolSet::of(&["bash"]), Scope::Prefix(prefix));
    Some(with_decision(rule, call, PREFIX_PARAMETERS))
}

/// Codex enforces these with a proxy. Here they hold for `web_fetch`, and a command that names the host asks.
fn network_rules(call: &Call, file: &str) -> Option<Vec<PeerRule>> {
    let host = argument(call, NETWORK_PARAMETERS, "host").as_str()?.trim().trim_end_matches('.').to_lowercase();
    let domain = format!("domain:{host}");
    let scope = Scope::Wildcard(domain.clone());
    let rule = PeerRule::new(AGENT, file, RuleKind::Allow, &domain, ToolSet::of(&["web_fetch"]), scope);
    let for_fetches = with_decision(rule, call, NETWORK_PARAMETERS);
    if !for_fetches.restricts() {
        return Some(vec![for_fetches]);
    }
    let for_commands =
        PeerRule { tools: ToolSet::of(&["bash"]), scope: Scope::Wildcard(format!("*{host}*")), ..for_fetches.clone() };
    Some(vec![for_fetches, for_commands.doubted(msg!("policy-peer-connections-unseen"))])
}

fn with_decision(mut rule: PeerRule, call: &Call, parameters: &[&str]) -> PeerRule {
    rule.justification = argument(call, parameters, "justification").as_str().map(str::to_owned);
    let decision = argument(call, parameters, "decision");
    rule.kind = match decision.as_str().map(str::to_lowercase).as_deref() {
        Some("allow") => return rule,
        None if decision.is_null() => RuleKind::Allow,
        Some("prompt") => RuleKind::Ask,
        Some("forbidden" | "deny") => RuleKind::Deny,
        Some(_) | None => return rule.doubted(msg!("policy-peer-unknown-decision", decision = decision.to_string())),
    };
    // An unknown keyword may narrow the rule, or be a misspelled `decision`.
    let mut keywords = call.arguments.iter().filter_map(|(keyword, _)| keyword.as_deref());
    match keywords.find(|keyword| !parameters.contains(keyword)) {
        Some(keyword) => rule.doubted(msg!("policy-peer-unknown-field", field = keyword)),
        None => rule,
    }
}

/// The argument for a parameter, given by keyword or by position, or null.
fn argument<'a>(call: &'a Call, parameters: &[&str], name: &str) -> &'a Value {
    for (position, (keyword, value)) in call.arguments.iter().enumerate() {
        if keyword.as_deref().or(parameters.get(position).copied()) == Some(name) {
            return value;
        }
    }
    &Value::Null
}
