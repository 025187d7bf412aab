//! The help, shell completions and the man page, all made from the definitions of the arguments.
//!
//! The English is in the definitions. The Chinese is in `assets/locales/zh-CN/help.ftl`, under ids made from the path
//! of the subcommand: `help-cron-add-about` describes `cron add`, and `help-cron-add--every` its `--every`.

use anyhow::Result;
use clap::builder::styling::Styles;
use clap::{Arg, Command, CommandFactory};

use super::arguments::CliArguments;
use super::output::print;
use super::usage_errors::describe_usage;
use crate::i18n::{self, Language, localize_placeholders, tr};
use crate::sorting::CompactSort;
use crate::text::width::{pad, width};

/// The path of the program itself. A subcommand's path is its parent's, a hyphen and its name.
const ROOT_PATH: &str = "help";

/// A name in a section of a help page, and what it is for.
type HelpRow = (String, String);

/// The program with a page of ours for each help. clap's own has English words, and takes Chinese for half its width.
pub fn program_in_chinese() -> Command {
    let mut program = CliArguments::command();
    // Building adds `--help` and hands global flags down to the subcommands, so that those are listed too.
    program.build();
    translate_command(program, ROOT_PATH)
}

fn translate_command(mut command: Command, path: &str) -> Command {
    let usage = describe_usage(&command.render_usage().to_string()).localized();
    let mut page = format!("{}\n\n{usage}\n", about(path));
    let subcommands = command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set());
    let subcommands = subcommands.map(|it| (it.get_name().to_owned(), about(&subcommand_path(path, it))));
    page += &section(&tr!("cli-help-commands"), subcommands.collect());
    let arguments = command.get_arguments().filter(|argument| !argument.is_hide_set());
    let (positionals, mut options): (Vec<_>, Vec<_>) = arguments.partition(|argument| argument.is_positional());
    options.compact_sort_by_key(|option| matches!(option.get_long(), Some("help" | "version")));
    for (heading, arguments) in [(tr!("cli-help-arguments"), positionals), (tr!("cli-help-options"), options)] {
        page += &section(&heading, arguments.into_iter().map(|argument| argument_row(argument, path)).collect());
    }
    command.override_help(page).mut_subcommands(|subcommand| {
        let path = subcommand_path(path, &subcommand);
        translate_command(subcommand, &path)
    })
}

fn about(path: &str) -> String {
    i18n::lookup(Language::Chinese, &about_id(path)).unwrap_or_default()
}

fn section(heading: &str, rows: Vec<HelpRow>) -> String {
    let Some(columns) = rows.iter().map(|(name, _)| width(name)).max() else { return String::new() };
    let styles = Styles::default();
    let heading_style = styles.get_header();
    let name_style = styles.get_literal();
    let mut text = format!("\n{heading_style}{heading}{heading_style:#}\n");
    for (name, help) in rows {
        text += &format!("  {name_style}{}{name_style:#}{help}\n", pad(&name, columns + 2));
    }
    text
}

fn argument_row(argument: &Arg, path: &str) -> HelpRow {
    let form = localize_placeholders(&argument.to_string());
    let name = match (argument.get_short(), argument.get_long()) {
        (Some(short), Some(_)) => format!("-{short}, {form}"),
        (None, Some(_)) => format!("    {form}"),
        (_, None) => form,
    };
    let mut help = Vec::new();
    if argument.get_help().is_some() {
        help.extend(find_argument_help(argument, path).map(|(_, text)| text));
    }
    if argument.get_action().takes_values() {
        if let Some(default) = argument.get_default_values().first() {
            help.push(format!("[{}]", tr!("cli-help-default", value = default.to_string_lossy())));
        }
        let values = argument.get_possible_values();
        let names: Vec<_> = values.iter().filter(|value| !value.is_hide_set()).map(|value| value.get_name()).collect();
        if !names.is_empty() {
            help.push(format!("[{}]", tr!("cli-help-values", values = names.join(", "))));
        }
    }
    (name, help.join(" "))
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
        let program = built_program();
        let model_help = |subcommand: &str| {
            let mut arguments = program.find_subcommand(subcommand).unwrap().get_arguments();
            let model = arguments.find(|argument| argument.get_id() == "model").unwrap();
            argument_row(model, &format!("{ROOT_PATH}-{subcommand}")).1
        };
        assert_eq!(model_help("doctor"), "改为检查此模型");
        assert_eq!(model_help("rpc"), "使用的模型，可同时指定服务商");
    }
}
