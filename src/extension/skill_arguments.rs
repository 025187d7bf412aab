//! Puts a call's arguments into a skill's text, by the rules of the program that it was written for. It does no I/O.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::gemini_commands;
use super::skills::Skill;
use crate::config::definition_files::{DefinitionDialect, DefinitionKind};
use crate::text::slice;

/// The groups are: an escaping backslash, the index in `$ARGUMENTS[0]`, a bare name or number, and a name in braces.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(\\?)\$(?:ARGUMENTS\[([0-9]+)\]|([0-9]+|@|[A-Za-z_][A-Za-z0-9_]*)|\{([^{}]+)\})")
        .expect("a built-in pattern")
});
/// Matches a command in backticks after `!`, or a fenced block marked `!`. The groups are the character before
/// the command, and the command.
static INLINE_COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)(^|[\s(:：=])!`([^`\n]+)`|^()```!\n([\s\S]+?)\n```").expect("a built-in pattern")
});

/// A piece of a skill's text, with the arguments filled in.
#[derive(Debug, PartialEq)]
pub enum SkillSegment {
    Text(String),
    /// A shell command that is to be replaced by its output.
    Command(String),
    /// A path that is to be replaced by the file's content, or by a list of the folder's files.
    File(String),
}

pub fn inline_commands(text: &str) -> impl Iterator<Item = &str> {
    INLINE_COMMAND.captures_iter(text).map(|found| {
        let (_, [_, command]) = found.extract();
        command
    })
}

impl Skill {
    /// Commands are found before any argument is filled in, so an argument cannot bring a command of its own.
    pub fn expand(&self, arguments: &str, variables: &[(&str, String)]) -> Vec<SkillSegment> {
        // Only Claude Code fills in a skill. The others send it as it is written, and `$1` there belongs to awk.
        if self.kind == DefinitionKind::Skill && self.dialect != DefinitionDialect::Claude {
            return vec![SkillSegment::Text(self.body.clone() + &appended(arguments))];
        }
        if self.dialect == DefinitionDialect::Gemini {
            return gemini_commands::expand(&self.body, &self.name, arguments);
        }
        let mut expander = PlaceholderExpander::new(self, arguments, variables);
        let mut segments = Vec::new();
        let mut start = 0;
        if matches!(self.dialect, DefinitionDialect::Claude | DefinitionDialect::Opencode) {
            for found in INLINE_COMMAND.captures_iter(&self.body) {
                let range = found.get_match().range();
                let (_, [before, command]) = found.extract();
                segments.push(SkillSegment::Text(expander.expand(slice(&self.body, start..range.start)) + before));
                segments.push(SkillSegment::Command(expander.expand(command)));
                start = range.end;
            }
        }
        let mut rest = expander.expand(slice(&self.body, start..));
        if !expander.arguments_used {
            rest += &appended(arguments);
        }
        segments.push(SkillSegment::Text(rest));
        segments
    }
}

/// What follows a text that has no place for its arguments.
fn appended(arguments: &str) -> String {
    if arguments.is_empty() { String::new() } else { format!("\n\nARGUMENTS: {arguments}") }
}

struct PlaceholderExpander<'a> {
    skill: &'a Skill,
    raw_arguments: &'a str,
    words: Vec<String>,
    variables: &'a [(&'a str, String)],
    arguments_used: bool,
}

impl<'a> PlaceholderExpander<'a> {
    fn new(skill: &'a Skill, raw_arguments: &'a str, variables: &'a [(&'a str, String)]) -> Self {
        let mut words = split_words(raw_arguments);
        // In opencode, the highest numbered placeholder takes all the remaining words.
        let positions = PLACEHOLDER.captures_iter(&skill.body).filter_map(|found| number(found.get(3)?.as_str()));
        if skill.dialect == DefinitionDialect::Opencode
            && let Some(highest) = positions.max()
            && (1..words.len()).contains(&highest)
        {
            let rest = words.split_off(highest - 1).join(" ");
            words.push(rest);
        }
        Self { skill, raw_arguments, words, variables, arguments_used: false }
    }

    fn expand(&mut self, text: &str) -> String {
        PLACEHOLDER.replace_all(text, |found: &Captures| self.fill(found)).into_owned()
    }

    fn fill(&mut self, found: &Captures) -> String {
        let placeholder = &found[0];
        let name = found.get(3).or(found.get(4)).map_or("", |name| name.as_str());
        let argument = match found.get(2) {
            Some(index) => number(index.as_str()).and_then(|index| self.word(index)),
            None => self.argument(name),
        };
        let is_escaped = !found[1].is_empty();
        if is_escaped {
            // Before anything that is not an argument's placeholder, the backslash is part of the text.
            let names_argument = argument.is_some() || number(name).is_some();
            return if names_argument { placeholder.trim_start_matches('\\') } else { placeholder }.to_owned();
        }
        self.arguments_used |= argument.is_some();
        let variable = self.variables.iter().find(|(known, _)| *known == name).map(|(_, value)| value.clone());
        variable.or(argument).unwrap_or_else(|| placeholder.to_owned())
    }

    /// The value of a placeholder, or `None` if it is to stay as it is written.
    fn argument(&self, name: &str) -> Option<String> {
        let dialect = self.skill.dialect;
        if name == "ARGUMENTS" || (name == "@" && dialect == DefinitionDialect::Pi) {
            return Some(self.raw_arguments.to_owned());
        }
        if let Some(position) = number(name) {
            // Claude Code counts from 0, and the others from 1.
            if dialect == DefinitionDialect::Claude {
                return self.word(position);
            }
            return Some(self.word(position.checked_sub(1)?).unwrap_or_default());
        }
        match dialect {
            DefinitionDialect::Pi if let Some((position, default)) = name.split_once(":-") => {
                let index = number(position)?.checked_sub(1)?;
                Some(self.word(index).unwrap_or(default.to_owned()))
            }
            DefinitionDialect::Pi if let Some(range) = name.strip_prefix("@:") => self.words_in_range(range),
            // Codex takes its arguments as `NAME=value`.
            DefinitionDialect::Codex => {
                self.words.iter().find_map(|word| word.strip_prefix(name)?.strip_prefix('=')).map(str::to_owned)
            }
            DefinitionDialect::Claude
            | DefinitionDialect::Opencode
            | DefinitionDialect::Pi
            | DefinitionDialect::Gemini => {
                let index = self.skill.argument_names.iter().position(|known| known == name)?;
                Some(self.word(index).unwrap_or_default())
            }
        }
    }

    fn word(&self, index: usize) -> Option<String> {
        self.words.get(index).cloned()
    }

    /// `range` is `FIRST` or `FIRST:COUNT`, as in pi's `${@:2:3}`.
    fn words_in_range(&self, range: &str) -> Option<String> {
        let (first, count) = match range.split_once(':') {
            Some((first, count)) => (number(first)?, number(count)?),
            None => (number(range)?, usize::MAX),
        };
        let words: Vec<_> = self.words.iter().skip(first.saturating_sub(1)).take(count).map(String::as_str).collect();
        Some(words.join(" "))
    }
}

fn number(text: &str) -> Option<usize> {
    text.parse().ok()
}

/// Splits as a shell would, except that a quote which is never closed, or is inside a word, is an apostrophe.
pub fn split_words(text: &str) -> Vec<String> {
    const QUOTES: [(char, char); 3] = [('"', '"'), ('\'', '\''), ('“', '”')];
    let mut words = Vec::new();
    // This is `None` between words, so that an empty pair of quotes still makes a word.
    let mut word: Option<String> = None;
    let mut closing_quote = None;
    for (at, c) in text.char_indices() {
        let rest = slice(text, at + c.len_utf8()..);
        let quote_may_open = word.as_ref().is_none_or(|word| word.ends_with('='));
        if closing_quote == Some(c) {
            closing_quote = None;
        } else if closing_quote.is_some() {
            word.get_or_insert_default().push(c);
        } else if quote_may_open
            && let Some((_, close)) = QUOTES.iter().find(|(open, close)| *open == c && rest.contains(*close))
        {
            closing_quote = Some(*close);
            word.get_or_insert_default();
        } else if !c.is_whitespace() {
            word.get_or_insert_default().push(c);
        } else if let Some(word) = word.take() {
            words.push(word);
        }
    }
    if let Some(word) = word {
        words.push(word);
    }
    words
}
