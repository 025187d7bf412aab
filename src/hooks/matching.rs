//! Decides whether a hook applies to an event, by its `matcher` and its `if` condition.

use anyhow::Result;
use regex::Regex;

use crate::config::{HookSpec, Paths};
use crate::policy::{PermissionRule, ResolvedPath};
use crate::protocol::{HookEvent, names_of};

/// Where a hook was defined.
#[derive(Clone, Copy, PartialEq)]
pub enum HookSource {
    Settings,
    Plugin,
    Skill,
    /// The definition of the subagent that is running.
    Agent,
}

/// What a hook's `matcher` and `if` are tested against.
#[derive(Clone, Copy, Default)]
pub struct HookMatchInput<'a> {
    /// The tool's name, or the event's source, trigger or reason. If there is none, every matcher matches.
    pub name: Option<&'a str>,
    pub target: Option<&'a ResolvedPath>,
    /// For `bash`, the commands in its line, if they can all be told. Finding them can be slow, so the caller does.
    pub shell_commands: Option<&'a [String]>,
}

/// A hook with its matcher and condition compiled.
pub struct RegisteredHook {
    pub source: HookSource,
    pub spec: HookSpec,
    matcher: Option<Regex>,
    condition: Option<PermissionRule>,
}

impl RegisteredHook {
    pub fn new(source: HookSource, spec: &HookSpec, paths: &Paths) -> Result<Self> {
        let matcher = compile_matcher(&spec.matcher)?;
        let condition = match &spec.condition {
            Some(text) => Some(PermissionRule::parse_condition(text, paths)?),
            None => None,
        };
        Ok(Self { source, spec: spec.clone(), matcher, condition })
    }

    pub fn matches(&self, event: HookEvent, subject: HookMatchInput) -> bool {
        self.spec.event == event && self.matches_name(subject.name) && self.condition_holds(subject)
    }

    pub fn has_shell_condition(&self) -> bool {
        self.condition.as_ref().is_some_and(|rule| rule.applies_to_tool("bash"))
    }

    fn matches_name(&self, name: Option<&str>) -> bool {
        match (&self.matcher, name) {
            (Some(matcher), Some(name)) => names_of(name).any(|alias| matcher.is_match(alias)),
            _ => true,
        }
    }

    fn condition_holds(&self, subject: HookMatchInput) -> bool {
        let Some(rule) = &self.condition else { return true };
        match (subject.name.unwrap_or_default(), subject.target) {
            // The hook may be a guard, so it also runs when the line's commands cannot all be told.
            ("bash", _) => {
                rule.applies_to_tool("bash")
                    && subject
                        .shell_commands
                        .is_none_or(|commands| commands.iter().any(|command| rule.covers_command(command)))
            }
            (tool, Some(target)) => rule.covers_target(tool, target),
            (tool, None) => rule.covers_whole_tool(tool),
        }
    }
}

/// A matcher is either a list of whole names in any case, such as `Edit|Write`, or a regular expression.
/// Returns `None` for one that matches everything.
fn compile_matcher(matcher: &str) -> Result<Option<Regex>> {
    if matches!(matcher, "" | "*") {
        return Ok(None);
    }
    let is_list = matcher.chars().all(|c| c.is_ascii_alphanumeric() || "_-|, ".contains(c));
    let pattern =
        if is_list { format!("(?i)^({})$", matcher.replace(' ', "").replace(',', "|")) } else { matcher.to_owned() };
    Ok(Some(Regex::new(&pattern)?))
}
