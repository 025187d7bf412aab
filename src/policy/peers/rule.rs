//! One rule of another agent's, in a form that all of them share, and what it says of a call.

use std::path::Path;
use std::sync::OnceLock;

use regex::{Regex, RegexBuilder};
use serde_json::json;

use crate::i18n::{Message, msg};
use crate::platform::PathSyntax;
use crate::protocol::{APPLY_PATCH, PeerAgent, PermissionMode, RuleKind, RuleOrigin, RuleText};
use crate::text::{head, one_line, width, wildcard};

/// Stands in for a tool, so that rules can cover whatever touches a path outside the working folder.
pub const OUTSIDE_PATHS: &str = "external_directory";
/// Python can do whatever a command can, so a rule about all commands covers it.
pub const COMMAND_TOOLS: &[&str] = &["bash", "run_python"];
pub const WRITE_TOOLS: &[&str] = &["edit_file", "write_file", APPLY_PATCH];
/// These only look after what other calls have started, or lead to other calls, so a rule for every tool skips them.
const FOLLOW_UP_TOOLS: [&str; 5] = ["job", "subagent", "board", "tool_search", "tool_invoke"];
/// How a command begins in the JSON that a [`Scope::Arguments`] is searched in.
pub const COMMAND_KEY: &str = r#""command":""#;
const MAX_TEXT_COLUMNS: usize = 200;
/// A tool's name is cut short and given a hash if it is much longer than this, or is not ASCII.
const MAX_EXTERNAL_NAME_CHARS: usize = 45;

#[derive(Clone)]
pub struct PeerRule {
    /// An allow rule allows nothing here. It is only an exception to the rules that come after it in its list.
    pub kind: RuleKind,
    /// The rule in its owner's words, on one line.
    pub text: String,
    pub tools: ToolSet,
    pub scope: Scope,
    /// If this is empty, the rule holds in every mode.
    pub modes: Vec<PermissionMode>,
    /// Where its owner orders rules by a number, the highest comes first.
    pub priority: i64,
    /// What its author gave as the reason.
    pub justification: Option<String>,
    /// Why it cannot be honoured. The tools and the scope are then all that it might cover, and those calls ask.
    pub doubt: Option<Message>,
    pub agent: PeerAgent,
    /// The file, by the name that it is shown with.
    pub file: String,
    /// The expression of a [`Scope::Arguments`] without regard to letter case. It is compiled when a path needs it.
    pub caseless_regex: OnceLock<Option<Regex>>,
}

/// The tools that a rule is about.
#[derive(Clone, Default, PartialEq)]
pub struct ToolSet {
    pub is_every_tool: bool,
    pub built_in: Vec<&'static str>,
    /// Wildcard patterns for the tools of servers and plugins.
    external: Vec<String>,
}

/// Which calls of its tools a rule covers.
#[derive(Clone)]
pub enum Scope {
    Everything,
    /// A pattern with `*` and `?` for a command, a path or a name.
    Wildcard(String),
    /// The first words of a command, each with its alternatives.
    Prefix(Vec<Vec<String>>),
    /// It is searched for in the call's arguments as JSON.
    Arguments(Regex),
}

/// What a call works on.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Command(&'a CommandSpellings<'a>),
    /// A whole command line, whose commands are also judged one by one.
    Line(&'a str),
    Path(&'a PathSpellings),
    Name(Option<&'a str>),
}

pub struct CommandSpellings<'a> {
    pub words: Vec<&'a str>,
    /// The words without the program's folder and git's own options. They never make an exception match.
    pub normalized_words: Vec<&'a str>,
    /// How many of those come before the first whose value is known only when the command runs.
    pub known_words: usize,
    pub line: &'a str,
    pub normalized_line: &'a str,
    pub source_text: &'a str,
}

pub struct PathSpellings {
    /// Where the path leads: absolute, and from the project's root.
    pub exact: Vec<String>,
    /// Its other names, such as a link's own. They never make an exception match.
    pub others: Vec<String>,
    /// Whether no file tool was called on it: a command names it, or a search has come across it.
    pub is_indirect: bool,
    pub syntax: PathSyntax,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Coverage {
    No,
    /// It depends on words that are known only when the command runs.
    Possible,
    Yes,
}

impl ToolSet {
    pub fn every_tool() -> Self {
        Self { is_every_tool: true, ..Self::default() }
    }

    pub fn of(built_in: &[&'static str]) -> Self {
        Self { built_in: built_in.to_vec(), ..Self::default() }
    }

    /// `pattern` is for `SERVER__TOOL`, `SERVER_TOOL` or `mcp_SERVER_TOOL`.
    pub fn add_external(&mut self, pattern: &str) {
        let plain = pattern.replace(|c: char| !c.is_ascii_alphanumeric() && !"-*?".contains(c), "_");
        if pattern.is_ascii() && pattern.len() <= MAX_EXTERNAL_NAME_CHARS {
            self.external.push(plain);
        } else {
            self.external.push(format!("{}*", head(&plain, MAX_EXTERNAL_NAME_CHARS)));
        }
    }

    pub fn has_external(&self) -> bool {
        !self.external.is_empty()
    }

    pub fn contains(&self, tool: &str) -> bool {
        if self.is_every_tool {
            return !FOLLOW_UP_TOOLS.contains(&tool);
        }
        if !tool.contains("__") {
            return self.built_in.contains(&tool);
        }
        let qualified = tool.strip_prefix("mcp__").unwrap_or(tool);
        let joined = qualified.replacen("__", "_", 1);
        let prefixed = format!("mcp_{joined}");
        let names = [tool, qualified, joined.as_str(), prefixed.as_str()];
        self.external
            .iter()
            .any(|pattern| names.iter().any(|name| wildcard::matches_with_question_marks(pattern, name)))
    }
}

impl PeerRule {
    pub fn new(agent: PeerAgent, file: &str, kind: RuleKind, text: &str, tools: ToolSet, scope: Scope) -> Self {
        Self {
            kind,
            text: width::truncate(&one_line(text), MAX_TEXT_COLUMNS).into_owned(),
            tools,
            scope,
            modes: Vec::new(),
            priority: i64::MAX,
            justification: None,
            doubt: None,
            agent,
            file: file.to_owned(),
            caseless_regex: OnceLock::new(),
        }
    }

    /// A rule of which nothing is known but the tools that it might be about.
    pub fn unreadable(agent: PeerAgent, file: &str, text: &str, tools: ToolSet, why: Message) -> Self {
        Self::new(agent, file, RuleKind::Ask, text, tools, Scope::Everything).doubted(why)
    }

    pub fn doubted(self, why: Message) -> Self {
        Self { kind: RuleKind::Ask, doubt: Some(why), ..self }
    }

    pub fn restricts(&self) -> bool {
        self.kind != RuleKind::Allow
    }

    pub fn is_catch_all(&self) -> bool {
        matches!(self.scope, Scope::Everything)
    }

    /// `mode` is `None` where it is not known. A prohibition then holds, and an exception does not.
    pub fn holds_in(&self, mode: Option<PermissionMode>) -> bool {
        self.modes.is_empty() || mode.map_or(self.restricts(), |mode| self.modes.contains(&mode))
    }

    pub fn coverage(&self, tool: &str, subject: Subject) -> Coverage {
        if !self.tools.contains(tool) {
            return Coverage::No;
        }
        let is_covered = match subject {
            Subject::Command(command) => return self.command_coverage(command),
            // Only a regular expression can be about several commands at once.
            Subject::Line(line) => match &self.scope {
                Scope::Prefix(prefix) => !self.restricts() && begins_with(&line.split(' ').collect::<Vec<_>>(), prefix),
                Scope::Arguments(_) => self.covers_text("command", line),
                Scope::Everything => !self.restricts(),
                Scope::Wildcard(_) => false,
            },
            // What is said of every tool is about the tool that was called, and that is judged by itself.
            Subject::Path(path) if path.is_indirect && self.tools.is_every_tool && self.is_catch_all() => {
                !self.restricts()
            }
            Subject::Path(path) => {
                let covers = |text: &String| self.covers_text("file_path", text);
                match &self.scope {
                    _ if self.restricts() => {
                        let mut spellings = path.exact.iter().chain(&path.others);
                        spellings.any(|text| covers(text) || self.covers_folded_path(text, path.syntax))
                    }
                    // The exception `*test*` is not meant for the names of the folders above the project.
                    Scope::Wildcard(pattern) => {
                        let has_root = |text: &str| Path::new(text).has_root();
                        path.exact.iter().filter(|text| has_root(text) == has_root(pattern)).any(covers)
                    }
                    Scope::Everything | Scope::Prefix(_) | Scope::Arguments(_) => path.exact.iter().any(covers),
                }
            }
            Subject::Name(name) => self.is_catch_all() || name.is_some_and(|name| self.covers_text("name", name)),
        };
        if is_covered { Coverage::Yes } else { Coverage::No }
    }

    fn command_coverage(&self, command: &CommandSpellings) -> Coverage {
        let covers = |words: &[&str], line: &str| match &self.scope {
            Scope::Prefix(prefix) => begins_with(words, prefix),
            Scope::Everything | Scope::Wildcard(_) | Scope::Arguments(_) => self.covers_text("command", line),
        };
        if covers(&command.words, command.line)
            || (!command.source_text.is_empty() && covers(&command.words, command.source_text))
            || (self.restricts() && covers(&command.normalized_words, command.normalized_line))
        {
            return Coverage::Yes;
        }
        if !self.restricts() || command.known_words == command.normalized_words.len() {
            return Coverage::No;
        }
        let known = &command.normalized_words[..command.known_words];
        let could_match = |literal_start: &str, goes_on: bool| {
            let known = known.join(" ") + " ";
            literal_start.starts_with(&known) || (goes_on && known.starts_with(literal_start))
        };
        let is_possible = match &self.scope {
            Scope::Prefix(prefix) => prefix.get(..known.len()).is_some_and(|start| begins_with(known, start)),
            Scope::Wildcard(pattern) => {
                could_match(pattern.split(['*', '?']).next().unwrap_or_default(), pattern.contains(['*', '?']))
            }
            Scope::Arguments(regex) => {
                let source = regex.as_str().strip_prefix(COMMAND_KEY).unwrap_or_default();
                could_match(source.split(|c: char| !c.is_alphanumeric() && c != ' ').next().unwrap_or_default(), true)
            }
            Scope::Everything => true,
        };
        if is_possible { Coverage::Possible } else { Coverage::No }
    }

    /// `key` is the argument that holds `text` in the owner's own tool.
    fn covers_text(&self, key: &str, text: &str) -> bool {
        match &self.scope {
            Scope::Everything => true,
            // A pattern that ends in ` *` also covers the command with no further arguments.
            Scope::Wildcard(pattern) => [Some(&**pattern), pattern.strip_suffix(" *")]
                .into_iter()
                .flatten()
                .any(|pattern| wildcard::matches_with_question_marks(pattern, text)),
            Scope::Prefix(_) => false,
            Scope::Arguments(regex) => regex.is_match(&json!({key: text}).to_string()),
        }
    }

    /// Whether the rule covers another spelling of the path, on a system where that may be the same file.
    fn covers_folded_path(&self, path: &str, syntax: PathSyntax) -> bool {
        if !syntax.ignores_case() {
            return false;
        }
        let fold = |text: &str| syntax.fold_portable(&syntax.with_slashes(text));
        match &self.scope {
            Scope::Wildcard(pattern) => wildcard::matches_with_question_marks(&fold(pattern), &fold(path)),
            Scope::Arguments(regex) => {
                let compile = || RegexBuilder::new(regex.as_str()).case_insensitive(true).build().ok();
                let caseless = self.caseless_regex.get_or_init(compile).as_ref();
                caseless.is_some_and(|regex| regex.is_match(&json!({"file_path": path}).to_string()))
            }
            Scope::Everything | Scope::Prefix(_) => false,
        }
    }

    pub fn origin(&self, remark: Option<Message>) -> RuleOrigin {
        RuleOrigin::Peer { agent: self.agent, file: self.file.clone(), remark }
    }

    pub fn as_rule_text(&self, remark: Option<Message>) -> RuleText {
        RuleText { kind: self.kind, text: self.text.clone(), origin: self.origin(remark) }
    }

    /// Names the rule, its agent and its file.
    pub fn describe(&self) -> Message {
        let origin = self.origin(None).label();
        match &self.doubt {
            Some(_) if self.text == "*" => msg!("policy-peer-whole-file", origin = origin),
            Some(_) => msg!("policy-rule-with-origin", rule = &self.text, origin = origin),
            None => msg!("policy-rule-description", kind = self.kind.label(), rule = &self.text, origin = origin),
        }
    }

    /// Why a call that the rule covers is refused or asked about.
    pub fn reason(&self) -> Message {
        if let Some(why) = &self.doubt {
            return msg!("policy-peer-might-cover", rule = self.describe(), why = why);
        }
        let reason = msg!("policy-covered-by-rule", rule = self.describe());
        match &self.justification {
            Some(text) => reason.because(width::truncate(one_line(text).trim_end_matches('.'), MAX_TEXT_COLUMNS)),
            None => reason,
        }
    }
}

fn begins_with(words: &[&str], prefix: &[Vec<String>]) -> bool {
    words.len() >= prefix.len()
        && words.iter().zip(prefix).all(|(word, choices)| choices.iter().any(|choice| choice == word))
}
