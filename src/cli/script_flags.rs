//! The flags that scripts written for Claude Code use, and what each of them means here.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;

use crate::config::{McpConfigText, RunFlags, Settings, files};
use crate::i18n::{Context, Message, msg, tr};
use crate::policy::{PermissionRule, split_rule_text};
use crate::protocol::{PermissionMode, RuleKind, RuleOrigin, RuleText};
use crate::text::front_matter::split_list_items;
use crate::text::{encoding, format};
use crate::tools::built_in_tool;

const ALLOWED_TOOLS: &str = "--allowedTools";
const DISALLOWED_TOOLS: &str = "--disallowedTools";
const MCP_CONFIG: &str = "--mcp-config";

// What a run's prompt, rules and servers are. Each is also accepted as Claude Code spells it.
#[derive(clap::Args)]
pub struct ScriptFlags {
    /// Run these without asking, such as "Bash(git log *)" Edit; also --allowedTools
    #[arg(long, alias = "allowedTools", value_name = "RULE,...", value_parser = parse_rules)]
    allowed_tools: Vec<RuleList>,

    /// Refuse these, in every mode; also --disallowedTools
    #[arg(long, alias = "disallowedTools", value_name = "RULE,...", value_parser = parse_rules)]
    disallowed_tools: Vec<RuleList>,

    /// Stop a turn after this many replies of the model
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000_000))]
    max_turns: Option<u32>,

    /// Use this in place of the built-in system prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system_prompt: Option<String>,

    /// As --system-prompt, from a file
    #[arg(long, value_name = "FILE", value_parser = read_file, conflicts_with = "system_prompt")]
    system_prompt_file: Option<String>,

    /// Add this to the end of the system prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    append_system_prompt: Option<String>,

    /// As --append-system-prompt, from a file
    #[arg(long, value_name = "FILE", value_parser = read_file, conflicts_with = "append_system_prompt")]
    append_system_prompt_file: Option<String>,

    /// Also start these MCP servers; may be repeated
    #[arg(long, value_name = "FILE|JSON", value_parser = read_mcp_config)]
    mcp_config: Vec<McpConfigText>,

    /// Start no MCP servers but those of --mcp-config
    #[arg(long)]
    strict_mcp_config: bool,

    /// With --print: also show each step's text and output, on standard error
    #[arg(long)]
    verbose: bool,
}

/// The rules in one argument.
#[derive(Clone)]
struct RuleList(Vec<String>);

// The values of `--permission-mode`.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum ModeFlag {
    #[value(alias = "default")]
    Ask,
    #[value(alias = "acceptEdits")]
    AcceptEdits,
    Plan,
    #[value(alias = "bypassPermissions")]
    Auto,
    #[value(alias = "dontAsk")]
    DontAsk,
}

impl ModeFlag {
    pub fn mode(self) -> PermissionMode {
        match self {
            Self::Ask | Self::DontAsk => PermissionMode::Ask,
            Self::AcceptEdits => PermissionMode::AcceptEdits,
            Self::Plan => PermissionMode::Plan,
            Self::Auto => PermissionMode::Auto,
        }
    }
}

impl ScriptFlags {
    pub fn resolve(&self, mode: Option<ModeFlag>) -> RunFlags {
        let mut rules = Vec::new();
        for (kind, flag, lists) in [
            (RuleKind::Deny, DISALLOWED_TOOLS, &self.disallowed_tools),
            (RuleKind::Allow, ALLOWED_TOOLS, &self.allowed_tools),
        ] {
            for text in lists.iter().flat_map(|list| &list.0) {
                rules.push(RuleText { kind, text: text.clone(), origin: RuleOrigin::File(flag.to_owned()) });
            }
        }
        RunFlags {
            system_prompt: self.system_prompt.clone().or(self.system_prompt_file.clone()),
            appended_system_prompt: self.append_system_prompt.clone().or(self.append_system_prompt_file.clone()),
            max_steps: self.max_turns,
            rules,
            refuses_approvals: mode == Some(ModeFlag::DontAsk),
            mcp_configs: self.mcp_config.clone(),
            has_only_given_servers: self.strict_mcp_config,
            is_verbose: self.verbose,
            reports_whole_files: false,
        }
    }

    pub fn has_rules(&self) -> bool {
        !self.allowed_tools.is_empty() || !self.disallowed_tools.is_empty()
    }

    /// The first of these flags that a scheduled job could not keep. A job does keep rules.
    pub fn first_for_one_run(&self) -> Option<&'static str> {
        let flags = [
            ("--system-prompt", self.system_prompt.is_some() || self.system_prompt_file.is_some()),
            ("--append-system-prompt", self.append_system_prompt.is_some() || self.append_system_prompt_file.is_some()),
            ("--max-turns", self.max_turns.is_some()),
            (MCP_CONFIG, !self.mcp_config.is_empty()),
            ("--strict-mcp-config", self.strict_mcp_config),
        ];
        flags.into_iter().find(|(_, is_given)| *is_given).map(|(flag, _)| flag)
    }

    /// Takes back what was granted for one folder.
    pub fn clear_grants(&mut self) {
        self.allowed_tools.clear();
        self.mcp_config.clear();
    }
}

fn parse_rules(text: &str) -> Result<RuleList, String> {
    split_list_items(text).map(RuleList).ok_or_else(|| tr!("policy-rule-missing-bracket"))
}

/// The file may be a pipe, as with `<(command)`, so it is read once and its size is not known beforehand.
fn read_file(path: &str) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(files::MAX_BYTES + 1).read_to_end(&mut bytes));
    match read {
        Err(error) => Err(Message::from(&error).localized()),
        Ok(size) if size as u64 > files::MAX_BYTES => {
            Err(tr!("config-file-too-large", size = format::bytes(files::MAX_BYTES)))
        }
        Ok(_) => Ok(encoding::decode(&bytes).into_owned()),
    }
}

fn read_mcp_config(value: &str) -> Result<McpConfigText, String> {
    if is_json(value) {
        return Ok(McpConfigText { source: MCP_CONFIG.to_owned(), json: value.to_owned() });
    }
    Ok(McpConfigText { source: value.to_owned(), json: read_file(value)? })
}

fn is_json(value: &str) -> bool {
    value.trim_start().starts_with('{')
}

/// A rule in a file that cannot be read is left out with a warning. A script must not go on without one of its own.
pub fn check_rules(settings: &Settings, warnings: &mut Vec<Message>) -> Result<()> {
    for source in &settings.flags.rules {
        let rule = PermissionRule::parse(source.clone(), &settings.paths).context(source.origin.label())?;
        if !is_known_tool(&rule.tool) {
            warnings.push(msg!("switch-rule-without-tool", flag = source.origin.label(), tool = rule.tool));
        }
    }
    Ok(())
}

/// The tools of servers and plugins are not known yet, so any name of their form counts.
fn is_known_tool(name: &str) -> bool {
    built_in_tool(name).is_some() || name.contains("__") || name.contains('*')
}

/// Rewrites `--flag a b` as `--flag a --flag b`, for the flags that take several values in Claude Code.
///
/// clap could take several too, but would then take a prompt that follows for one of them.
pub fn repeat_list_flags(arguments: Vec<OsString>) -> Vec<OsString> {
    let mut rewritten = Vec::new();
    let mut rest = arguments.as_slice();
    while let [flag, value, following @ ..] = rest
        && flag != "--"
    {
        let count = count_further_values(flag.to_str().unwrap_or_default(), following);
        if count == 0 {
            rewritten.push(flag.clone());
            rest = &rest[1..];
            continue;
        }
        for value in [value].into_iter().chain(&following[..count]) {
            rewritten.extend([flag.clone(), value.clone()]);
        }
        rest = &following[count..];
    }
    rewritten.extend_from_slice(rest);
    rewritten
}

/// How many of the arguments that follow a flag's first value are values of it too.
fn count_further_values(flag: &str, following: &[OsString]) -> usize {
    let words = || following.iter().map_while(|word| word.to_str().filter(|word| !word.starts_with('-')));
    let is_value: fn(&str) -> bool = match flag {
        // A misspelt name must not turn the prohibitions after it into a prompt.
        DISALLOWED_TOOLS | "--disallowed-tools" => {
            return words().zip(1..).filter(|(word, _)| is_rule_list(word)).last().map_or(0, |(_, count)| count);
        }
        ALLOWED_TOOLS | "--allowed-tools" => is_rule_list,
        MCP_CONFIG => is_mcp_config,
        "--add-dir" => |word| Path::new(word).is_dir(),
        _ => return 0,
    };
    let count = words().take_while(|word| is_value(word)).count();
    // Several more words are a prompt without quotes, and no word of a prompt may grant anything.
    if words().count() > count + 1 { 0 } else { count }
}

fn is_rule_list(text: &str) -> bool {
    // Claude Code's tools that have no counterpart here are `LS`, and names such as `NotebookEdit`.
    let is_camel_case = |name: &str| {
        name.starts_with(char::is_uppercase)
            && name.matches(char::is_uppercase).count() > 1
            && name.contains(char::is_lowercase)
    };
    let is_rule = |rule: &String| {
        split_rule_text(rule).is_ok_and(|(tool, _)| is_known_tool(tool) || tool == "LS" || is_camel_case(tool))
    };
    match split_list_items(text) {
        Some(rules) => rules.iter().all(is_rule),
        // A rule with a bracket missing is for the parser to report.
        None => text.split_once('(').is_some_and(|(tool, _)| is_rule(&tool.to_owned())),
    }
}

fn is_mcp_config(word: &str) -> bool {
    is_json(word) || (word.ends_with(".json") && (!word.contains(' ') || Path::new(word).is_file()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_takes_its_further_values_and_never_the_prompt() {
        for (given, expected) in [
            (
                "--allowedTools|Read|Bash(git log *)|LS|-p",
                "--allowedTools|Read|--allowedTools|Bash(git log *)|--allowedTools|LS|-p",
            ),
            ("--allowed-tools|Read|MultiEdit|run Bash", "--allowed-tools|Read|--allowed-tools|MultiEdit|run Bash"),
            ("--allowedTools|Read|Bash|is|slow", "--allowedTools|Read|Bash|is|slow"),
            ("--allowedTools|Read|Read README", "--allowedTools|Read|Read README"),
            (
                "--disallowedTools|Bash|wrte|Edit|go",
                "--disallowedTools|Bash|--disallowedTools|wrte|--disallowedTools|Edit|go",
            ),
            ("--mcp-config|a.json|{}|explain b.json", "--mcp-config|a.json|--mcp-config|{}|explain b.json"),
            ("--add-dir|a|/|你好", "--add-dir|a|--add-dir|/|你好"),
            ("--add-dir|a|/|is|full", "--add-dir|a|/|is|full"),
            ("--|--allowedTools|Read|Bash", "--|--allowedTools|Read|Bash"),
            ("--allowedTools", "--allowedTools"),
        ] {
            let arguments = |line: &str| line.split('|').map(OsString::from).collect::<Vec<_>>();
            assert_eq!(repeat_list_flags(arguments(given)), arguments(expected));
        }
    }
}
