//! The help, shell completions and the man page, all made from the definitions of the arguments.
//!
//! The English is in the definitions. The Chinese is in `assets/locales/zh-CN/help.ftl`, under ids made from the path
//! of the subcommand: `help-cron-add-about` describes `cron add`, and `help-cron-add--every` its `--every`.

use std::sync::LazyLock;

use anyhow::Result;
use clap::{Arg, Command, CommandFactory, FromArgMatches};

use super::arguments::CliArguments;
use super::output::print;
use super::script_flags::repeat_list_flags;
use crate::i18n::{self, Language, tr};

/// The path of the program itself. A subcommand's path is its parent's, a hyphen and its name.
const ROOT_PATH: &str = "help";

// clap takes a heading only as a `&'static str`.
static COMMANDS_HEADING: LazyLock<String> = LazyLock::new(|| tr!("cli-help-commands"));
static ARGUMENTS_HEADING: LazyLock<String> = LazyLock::new(|| tr!("cli-help-arguments"));
static OPTIONS_HEADING: LazyLock<String> = LazyLock::new(|| tr!("cli-help-options"));

/// Parses the process's arguments. It ends the program on `--help` or a mistake.
pub fn parse_arguments() -> CliArguments {
    let mut command = CliArguments::command();
    if i18n::language() == Language::Chinese {
        // Building adds `--help` and hands global flags down to the subcommands, so that those are translated too.
        command.build();
        command = translate_command(command, ROOT_PATH);
    }
    let matches = command
        .try_get_matches_from_mut(repeat_list_flags(std::env::args_os().collect()))
        .unwrap_or_else(|error| error.exit());
    CliArguments::from_arg_matches(&matches).unwrap_or_else(|error| error.format(&mut command).exit())
}

fn translate_command(mut command: Command, path: &str) -> Command {
    if let Some(about) = i18n::lookup(Language::Chinese, &about_id(path)) {
        command = command.about(about).long_about(None);
    }
    command
        .help_template(format!("{{about}}\n\n{}{{usage}}\n\n{{all-args}}", tr!("cli-help-usage")))
        .subcommand_help_heading(COMMANDS_HEADING.as_str())
        .mut_args(|argument| translate_argument(argument, path))
        .mut_subcommands(|subcommand| {
            let path = subcommand_path(path, &subcommand);
            translate_command(subcommand, &path)
        })
}

fn translate_argument(mut argument: Arg, path: &str) -> Arg {
    if argument.get_help().is_some()
        && let Some((_, help)) = find_argument_help(&argument, path)
    {
        argument = argument.help(help).long_help(None);
    }
    let heading = if argument.is_positional() { ARGUMENTS_HEADING.as_str() } else { OPTIONS_HEADING.as_str() };
    argument.help_heading(heading)
}

fn subcommand_path(parent_path: &str, subcommand: &Command) -> String {
    format!("{parent_path}-{}", subcommand.get_name())
}

fn about_id(path: &str) -> String {
    format!("{path}-about")
}

/// The id and the Chinese of an argument's help.
///
/// Many subcommands share a flag, so `help-cron-add--json` falls back to `help-cron--json` and then to `help--json`.
fn find_argument_help(argument: &Arg, mut path: &str) -> Option<(String, String)> {
    let name = argument.get_long().unwrap_or(argument.get_id().as_str());
    loop {
        let id = format!("{path}--{name}");
        if let Some(help) = i18n::lookup(Language::Chinese, &id) {
            return Some((id, help));
        }
        path = path.rsplit_once('-')?.0;
    }
}

pub fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut CliArguments::command(), env!("CARGO_PKG_NAME"), &mut script);
    print(String::from_utf8_lossy(&script).trim_end())
}

pub fn print_man_page() -> Result<()> {
    let mut page = Vec::new();
    clap_mangen::Man::new(CliArguments::command()).render(&mut page)?;
    print(String::from_utf8_lossy(&page).trim_end())
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::*;

    fn built_program() -> Command {
        let mut program = CliArguments::command();
        program.build();
        program
    }

    /// The command and each subcommand that its help shows, at any depth, with their paths.
    fn visible_commands(command: &Command, path: String) -> Vec<(String, &Command)> {
        let mut commands = Vec::new();
        for subcommand in command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set()) {
            commands.extend(visible_commands(subcommand, subcommand_path(&path, subcommand)));
        }
        commands.push((path, command));
        commands
    }

    #[test]
    fn all_of_the_help_has_its_chinese_and_no_chinese_is_unused() {
        let program = built_program();
        let mut faults = Vec::new();
        let mut english_by_id = BTreeMap::<String, BTreeSet<String>>::new();
        for (path, command) in visible_commands(&program, ROOT_PATH.to_owned()) {
            if i18n::lookup(Language::Chinese, &about_id(&path)).is_none() {
                faults.push(format!("{} is missing", about_id(&path)));
            }
            english_by_id.insert(about_id(&path), BTreeSet::new());
            for argument in command.get_arguments() {
                let name = argument.get_id();
                // clap shows a doc comment on a `ValueEnum` variant as help, and offers no way to replace it.
                for value in argument.get_possible_values().iter().filter(|value| value.get_help().is_some()) {
                    faults.push(format!("{path}: the value {} of {name} has help only in English", value.get_name()));
                }
                let Some(english) = argument.get_help() else { continue };
                if let Some((id, _)) = find_argument_help(argument, &path) {
                    english_by_id.entry(id).or_default().insert(english.to_string());
                } else {
                    faults.push(format!("{path}: {name} is missing"));
                }
            }
        }
        for (id, english) in english_by_id.iter().filter(|(_, english)| english.len() > 1) {
            faults.push(format!("{id} stands for several texts: {english:?}"));
        }
        let resource = fluent_syntax::parser::parse(include_str!("../../assets/locales/zh-CN/help.ftl")).unwrap();
        for entry in resource.body {
            if let fluent_syntax::ast::Entry::Message(message) = entry
                && !english_by_id.contains_key(message.id.name)
            {
                faults.push(format!("{} is unused", message.id.name));
            }
        }
        assert!(faults.is_empty(), "{faults:#?}");
    }

    #[test]
    fn a_flag_takes_the_chinese_of_the_nearest_path() {
        let program = translate_command(built_program(), ROOT_PATH);
        let model_help = |subcommand: &str| {
            let mut arguments = program.find_subcommand(subcommand).unwrap().get_arguments();
            arguments.find(|argument| argument.get_id() == "model").unwrap().get_help().unwrap().to_string()
        };
        assert_eq!(model_help("doctor"), "改为检查此模型");
        assert_eq!(model_help("rpc"), "使用的模型，可同时指定服务商");
    }
}
