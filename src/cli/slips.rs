//! Catches a prompt that was meant as a subcommand, such as `help` or `sesions list`, before it is paid for.

use clap::error::{ContextKind, ErrorKind};
use clap::{Command, CommandFactory};

use super::arguments::CliArguments;
use crate::text::input_method::to_half_width;

pub const HELP_WORDS: [&str; 3] = ["help", "帮助", "?"];
const VERSION_WORDS: [&str; 2] = ["version", "版本"];
/// What people guess a subcommand to be called, and its name.
const GUESSES: [(&str, &str); 12] = [
    ("setup", "init"),
    ("login", "init"),
    ("config", "init"),
    ("配置", "init"),
    ("设置", "init"),
    ("会话", "sessions"),
    ("记忆", "memory"),
    ("知识库", "rag"),
    ("定时", "cron"),
    ("收件箱", "inbox"),
    ("费用", "usage"),
    ("用量", "usage"),
];
/// In a word of this length, two slips still leave no doubt.
const LONG_WORD_CHARS: usize = 7;

/// The arguments that the user meant to give.
#[derive(Debug, PartialEq)]
pub enum Correction {
    /// They only print the help or the version.
    Run(Vec<String>),
    Suggest(Vec<String>),
}

/// Returns `None` for a real prompt.
pub fn correct(words: &[String]) -> Option<Correction> {
    let (first, rest) = words.split_first()?;
    let first = to_half_width(first).to_lowercase();
    let program = CliArguments::command();
    if HELP_WORDS.contains(&first.as_str()) {
        return help_of(&program, rest).map(Correction::Run);
    }
    if rest.is_empty() && VERSION_WORDS.contains(&first.as_str()) {
        return Some(Correction::Run(vec!["--version".to_owned()]));
    }
    if rest.is_empty()
        && let Some(word) = nearest(&first, [HELP_WORDS[0], VERSION_WORDS[0]])
    {
        return Some(Correction::Suggest(vec![format!("--{word}")]));
    }
    let name = match GUESSES.iter().find(|(guess, _)| *guess == first) {
        Some((_, name)) => *name,
        None => nearest(&first, subcommand_names(&program))?,
    };
    program.find_subcommand(name)?;
    let mut corrected = vec![name.to_owned()];
    corrected.extend_from_slice(rest);
    reads_as_call(program, &corrected).then_some(Correction::Suggest(corrected))
}

/// The arguments that print the help of a subcommand. `None` if the words name none, as in "help me".
fn help_of(program: &Command, path: &[String]) -> Option<Vec<String>> {
    let mut command = program;
    let mut arguments = Vec::new();
    for word in path {
        let name = nearest(word, subcommand_names(command))?;
        command = command.find_subcommand(name)?;
        arguments.push(name.to_owned());
    }
    arguments.push("--help".to_owned());
    Some(arguments)
}

fn subcommand_names(command: &Command) -> impl Iterator<Item = &str> {
    command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set()).map(Command::get_name)
}

fn nearest<'a>(word: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let length = word.chars().count();
    let max_slips = if length >= LONG_WORD_CHARS { 2 } else { 1 };
    let similar_length = names.into_iter().filter(|name| name.len().abs_diff(length) <= max_slips);
    let (slips, name) = similar_length.map(|name| (strsim::osa_distance(word, name), name)).min()?;
    (slips <= max_slips).then_some(name)
}

/// Whether the words after the subcommand's name fit it, as those of "can you help" do not fit `man`.
fn reads_as_call(program: Command, arguments: &[String]) -> bool {
    let Err(error) = program.no_binary_name(true).try_get_matches_from(arguments) else { return true };
    match error.kind() {
        ErrorKind::DisplayHelp
        | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand
        | ErrorKind::MissingSubcommand
        | ErrorKind::MissingRequiredArgument => true,
        ErrorKind::InvalidSubcommand => arguments.len() == 2 && error.get(ContextKind::SuggestedSubcommand).is_some(),
        _ => false,
    }
}
