//! Parses the process's arguments, and ends the program on a request for help or a mistake.

use std::ffi::OsString;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};

use super::arguments::CliArguments;
use super::output::eprint_message;
use super::slips::{self, Correction};
use super::{CliExitCode, help, usage_errors};
use crate::i18n::{self, Language, Message, msg};

pub fn parse_arguments() -> CliArguments {
    let typed: Vec<_> = std::env::args_os().collect();
    let parsed = CliArguments::try_parse_from(&typed);
    let words = match &parsed {
        _ if typed.iter().any(|argument| argument == "--") => Vec::new(),
        Ok(arguments) => arguments.doubtful_words().to_vec(),
        // A flag such as `--json` is unknown after a subcommand that is misspelt.
        Err(error) if error.kind() == ErrorKind::UnknownArgument && !begins_with_subcommand(&typed) => {
            typed.iter().skip(1).map(|word| word.to_string_lossy().into_owned()).collect()
        }
        Err(_) => Vec::new(),
    };
    match slips::correct(&words) {
        Some(Correction::Run(arguments)) => {
            let corrected: Vec<_> =
                typed.into_iter().take(1).chain(arguments.into_iter().map(OsString::from)).collect();
            CliArguments::try_parse_from(&corrected).unwrap_or_else(|error| exit_for(&error, &corrected))
        }
        Some(Correction::Suggest(arguments)) => {
            let slip = msg!("cli-mistake-slip", arguments = arguments.join(" "));
            exit_with(msg!("cli-error", error = slip))
        }
        None => parsed.unwrap_or_else(|error| exit_for(&error, &typed)),
    }
}

fn begins_with_subcommand(typed: &[OsString]) -> bool {
    typed.get(1).is_some_and(|word| CliArguments::command().find_subcommand(word).is_some())
}

/// For clap, the help and the version are errors too.
fn exit_for(error: &clap::Error, arguments: &[OsString]) -> ! {
    if i18n::language() == Language::English {
        error.exit();
    }
    match error.kind() {
        ErrorKind::DisplayVersion => error.exit(),
        ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            let translated = help::program_in_chinese().try_get_matches_from(arguments).err();
            translated.as_ref().unwrap_or(error).exit()
        }
        _ => exit_with(usage_errors::describe(error)),
    }
}

fn exit_with(mistake: Message) -> ! {
    eprint_message(mistake);
    std::process::exit(CliExitCode::UsageError as i32)
}
