//! Parses and matches permission rules in Claude Code's notation, such as `Bash(cargo test *)` or `Edit(src/**)`.

use std::path::Path;

use anyhow::{Result, ensure};

use super::ResolvedPath;
use super::path_pattern::PathPattern;
use crate::config::Paths;
use crate::i18n::{Context, Message, msg};
use crate::platform::PathSyntax;
use crate::protocol::{APPLY_PATCH, RuleKind, RuleOrigin, RuleText, claude_name, names_of, our_name};
use crate::text::wildcard;

/// A parsed rule that can be matched against tool calls.
#[derive(Clone)]
pub struct PermissionRule {
    /// The rule as it was written, with its kind and origin.
    pub source: RuleText,
    /// This program's name for the tool, such as `bash` for a rule that says `Bash`.
    pub tool: String,
    scope: RuleScope,
}

/// Which calls of its tool a rule covers.
#[derive(Clone)]
enum RuleScope {
    Everything,
    /// A wildcard pattern for a shell command.
    Command(String),
    Paths(Box<PathPattern>),
    /// A lowercase wildcard pattern for a name, such as that of a subagent.
    Name(String),
}

/// Splits `Tool(argument)` into this program's name for the tool and the argument.
pub fn split_rule_text(text: &str) -> Result<(&str, Option<&str>)> {
    let (tool, argument) = match text.trim().split_once('(') {
        Some((tool, rest)) => {
            let argument = rest.strip_suffix(')').context(msg!("policy-rule-missing-bracket"))?;
            (tool.trim(), Some(argument.trim()))
        }
        None => (text.trim(), None),
    };
    let is_tool_name = !tool.is_empty() && tool.chars().all(|c| c.is_ascii_alphanumeric() || "_-.*".contains(c));
    ensure!(is_tool_name, msg!("policy-rule-missing-tool"));
    Ok((our_name(tool), argument))
}

impl PermissionRule {
    pub fn parse(source: RuleText, paths: &Paths) -> Result<Self> {
        let (tool, scope) =
            parse_tool_and_scope(&source, paths).with_context(|| msg!("policy-rule-invalid", rule = &source.text))?;
        Ok(Self { source, tool, scope })
    }

    /// Parses a hook's `if`. It is anchored as an allow rule is, but a link's own name counts too, as in an ask rule.
    pub fn parse_condition(text: &str, paths: &Paths) -> Result<Self> {
        let source = RuleText { kind: RuleKind::Allow, text: text.to_owned(), origin: RuleOrigin::Session };
        let mut rule = Self::parse(source, paths)?;
        rule.source.kind = RuleKind::Ask;
        Ok(rule)
    }

    /// The rule's text, and where it is from if that is another agent's file.
    pub fn mention(&self) -> Message {
        match self.source.origin.peer() {
            Some(_) => msg!("policy-rule-with-origin", rule = &self.source.text, origin = self.source.origin.label()),
            None => Message::from(&self.source.text),
        }
    }

    pub fn describe(&self) -> Message {
        let RuleText { kind, text, origin } = &self.source;
        msg!("policy-rule-description", kind = kind.label(), rule = text, origin = origin.label())
    }

    /// A `Read` rule applies to every tool that reads files, and an `Edit` rule to every tool that writes them.
    /// A patch can do what `write_file` does, so a `Write` rule applies to it too.
    pub fn applies_to_tool(&self, tool: &str) -> bool {
        self.tool == tool
            || self.matches_tool_group(tool)
            || matches!((self.tool.as_str(), tool), ("read_file", "glob" | "grep") | ("edit_file", "write_file"))
            || matches!((self.tool.as_str(), tool), ("edit_file" | "write_file", APPLY_PATCH))
    }

    /// A rule for `mcp__server` applies to each tool of that server. A name with a `*` can match several such tools,
    /// and in a deny or ask rule the built-in ones too.
    pub fn matches_tool_group(&self, tool: &str) -> bool {
        if !self.tool.contains('*') {
            return tool.strip_prefix(&self.tool).is_some_and(|rest| rest.starts_with("__"));
        }
        let takes_globs = tool.contains("__") || self.source.kind != RuleKind::Allow;
        takes_globs && names_of(tool).any(|name| wildcard::matches(&self.tool, name))
    }

    pub fn covers_whole_tool(&self, tool: &str) -> bool {
        self.applies_to_tool(tool) && matches!(self.scope, RuleScope::Everything)
    }

    pub fn covers_path(&self, tool: &str, path: &Path) -> bool {
        if !self.applies_to_tool(tool) {
            return false;
        }
        match &self.scope {
            RuleScope::Everything => true,
            RuleScope::Paths(pattern) => pattern.covers(path, self.source.kind != RuleKind::Allow),
            RuleScope::Command(_) | RuleScope::Name(_) => false,
        }
    }

    /// A deny or ask rule matches a link by its own name too, and a file by the look-alike name that was given for it.
    /// An allow rule matches only where the path leads.
    pub fn covers_target(&self, tool: &str, target: &ResolvedPath) -> bool {
        let mut other_names = std::iter::once(target.lexical_path()).chain(target.look_alike());
        self.covers_path(tool, target.location())
            || (self.source.kind != RuleKind::Allow && other_names.any(|path| self.covers_path(tool, path)))
    }

    pub fn covers_name(&self, tool: &str, name: Option<&str>) -> bool {
        if !self.applies_to_tool(tool) {
            return false;
        }
        match &self.scope {
            RuleScope::Everything => true,
            RuleScope::Name(pattern) => name.is_some_and(|name| wildcard::matches(pattern, &name.to_lowercase())),
            RuleScope::Command(_) | RuleScope::Paths(_) => false,
        }
    }

    /// In a deny or ask rule, a program's name counts in any spelling that would start it.
    pub fn covers_command(&self, command: &str) -> bool {
        match &self.scope {
            RuleScope::Everything => self.applies_to_tool("bash"),
            RuleScope::Command(pattern) => {
                let folds_name = PathSyntax::NATIVE.ignores_case() && self.source.kind != RuleKind::Allow;
                matches_command(pattern, command)
                    || (folds_name && matches_command(&with_plain_program(pattern), &with_plain_program(command)))
            }
            RuleScope::Paths(_) | RuleScope::Name(_) => false,
        }
    }

    /// Whether the rule could cover a command of which only the first words are known.
    pub fn may_cover_command(&self, known_words: &str) -> bool {
        let RuleScope::Command(pattern) = &self.scope else { return false };
        let literal_prefix = pattern.split('*').next().unwrap_or_default();
        let known_prefix = format!("{known_words} ");
        literal_prefix.starts_with(&known_prefix) || (pattern.contains('*') && known_prefix.starts_with(literal_prefix))
    }

    /// Writes the rule that covers this name, or the whole tool if there is no name.
    pub fn text_for_name(tool: &str, name: Option<&str>) -> String {
        match name {
            Some(name) => format!("{}({name})", claude_name(tool)),
            None => claude_name(tool).to_owned(),
        }
    }

    /// Writes the rule that covers only this path, if a rule can spell it. A relative path is in the workspace.
    pub fn text_for_path(tool: &str, path: &Path) -> Option<String> {
        let path = PathSyntax::NATIVE.portable(path);
        let path = path.to_str().filter(|path| !path.contains(char::is_control))?;
        let mut escaped = String::new();
        for character in path.chars() {
            if "*?[]{}\\ ".contains(character) {
                escaped.push('\\');
            }
            escaped.push(character);
        }
        Some(format!("{}(/{escaped})", claude_name(tool)))
    }
}

fn parse_tool_and_scope(source: &RuleText, paths: &Paths) -> Result<(String, RuleScope)> {
    let (tool, argument) = split_rule_text(&source.text)?;
    let restricts = source.kind != RuleKind::Allow;
    let scope = match (tool, argument) {
        (_, None | Some("" | "*")) => RuleScope::Everything,
        // `git push:*` is another way to write `git push *`.
        ("bash", Some(pattern)) => match pattern.strip_suffix(":*") {
            Some(prefix) => RuleScope::Command(format!("{prefix} *")),
            None => RuleScope::Command(pattern.to_owned()),
        },
        ("read_file" | "write_file" | "edit_file" | APPLY_PATCH | "glob" | "grep", Some(pattern)) => {
            RuleScope::Paths(Box::new(PathPattern::parse(pattern, restricts, paths)?))
        }
        // `deploy *` is the skill with any arguments, which the gate is not told.
        ("skill", Some(pattern)) if restricts => RuleScope::Name(pattern.trim_end_matches(" *").to_lowercase()),
        (_, Some(pattern)) => RuleScope::Name(pattern.to_lowercase()),
    };
    Ok((tool.to_owned(), scope))
}

/// A pattern that ends in ` *` also covers the command with no further arguments.
fn matches_command(pattern: &str, command: &str) -> bool {
    wildcard::matches(pattern, command)
        || pattern.strip_suffix(" *").is_some_and(|bare| wildcard::matches(bare, command))
}

/// Turns `GIT.exe push` into `git push`. A folder before the name stays, so that a rule for one script covers no other.
fn with_plain_program(command: &str) -> String {
    let syntax = PathSyntax::NATIVE;
    let (program, arguments) = command.split_at(command.find(' ').unwrap_or(command.len()));
    let program = syntax.with_slashes(program);
    let (folder, name) = program.split_at(program.rfind('/').map_or(0, |slash| slash + 1));
    syntax.fold_text(folder) + &syntax.program_name(name) + arguments
}
