//! The command line. It parses the arguments, loads the settings, and runs a front end or a subcommand.

mod acp;
mod arguments;
mod background;
mod bisect;
mod blame;
mod chat;
mod client;
mod cron;
mod cron_output;
mod cron_runner;
mod cron_service;
mod cron_webhook;
mod doctor;
mod headless;
mod headless_output;
mod help;
mod import;
mod inbox;
mod init;
mod json_lines;
mod marketplace;
mod mcp;
mod memory;
mod non_interactive;
mod output;
mod package;
mod parse;
mod prices;
mod progress;
mod race;
mod race_statistics;
mod rag;
mod relocation;
mod revert;
mod rewind;
mod rpc;
mod script_flags;
mod service_environment;
mod sessions;
mod skills;
mod slips;
mod terminal_input;
mod trust;
mod usage;
mod usage_errors;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::Error;

use self::arguments::{CliArguments, CliSubcommand, InternalSubcommand};
use self::output::{eprint_message, eprint_warnings, print};
use self::sessions::SessionsCommand;
use crate::config::{self, Environment, MaintenanceSettings, Paths, Settings, SettingsSources};
use crate::i18n::{self, Message, msg};
use crate::knowledge::{embedding, readers};
use crate::text;
use crate::worker::Audience;
use crate::{checkpoint, debug_log, platform, process};

/// The exit codes that `docs/headless.md` promises to scripts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum CliExitCode {
    Success = 0,
    Failed = 1,
    UsageError = 2,
    LimitReached = 3,
    Interrupted = 130,
}

/// An error that ends the program, and the code to exit with.
struct CliError {
    exit_code: CliExitCode,
    error: Error,
}

impl From<Error> for CliError {
    fn from(error: Error) -> Self {
        Self { exit_code: CliExitCode::Failed, error }
    }
}

/// Marks an error as a mistake in the arguments or the settings.
fn usage_error(error: impl Into<Error>) -> CliError {
    CliError { exit_code: CliExitCode::UsageError, error: error.into() }
}

/// Runs the program with the process's arguments and environment.
pub fn run() -> ExitCode {
    platform::prepare_process();
    let environment = Environment::from_process();
    let paths = Paths::discover(&environment);
    // A script gets English, so that what it reads does not depend on a locale.
    let is_terminal = io::stdout().is_terminal() && io::stderr().is_terminal();
    let preferred_language = config::preferred_language(paths.as_ref().ok(), &environment);
    if is_terminal {
        i18n::set_language(preferred_language);
    }
    text::encoding::expect_text_in(preferred_language);
    let arguments = parse::parse_arguments();
    let outcome = match paths {
        Ok(paths) => {
            let outcome = dispatch(arguments, paths.clone(), environment);
            relocation::after_command(&paths);
            outcome
        }
        Err(error) => Err(usage_error(error)),
    };
    let exit_code = match outcome {
        Ok(exit_code) => exit_code,
        Err(CliError { exit_code, error }) => {
            eprint_message(msg!("cli-error", error = error));
            exit_code
        }
    };
    ExitCode::from(exit_code as u8)
}

fn dispatch(mut arguments: CliArguments, paths: Paths, environment: Environment) -> Result<CliExitCode, CliError> {
    let Some(subcommand) = arguments.subcommand.take() else {
        chat::check_arguments(&arguments)?;
        if arguments.print.is_some() && !arguments.background {
            return chat::run(&arguments, paths, environment, None);
        }
        return client::run(arguments, paths, environment);
    };
    relocation::before_subcommand(&subcommand, &paths);
    match subcommand {
        CliSubcommand::Init => {
            init::run(&paths, &environment).map_err(usage_error)?;
            eprint_message("");
            eprint_message(msg!("cli-init-saved", file = paths.user_settings_file().display()));
            Ok(CliExitCode::Success)
        }
        CliSubcommand::Cron(flags) => cron::run(flags, SettingsSources::read(paths, environment)),
        CliSubcommand::Inbox(flags) => exit_code_of(inbox::run(&flags, &paths)),
        CliSubcommand::Rag(flags) => rag::run(flags, SettingsSources::read(paths, environment)),
        CliSubcommand::Memory(flags) => memory::run(flags, SettingsSources::read(paths, environment)),
        CliSubcommand::Mcp(flags) => mcp::run(flags, SettingsSources::read(paths, environment)),
        CliSubcommand::Skills(flags) => skills::run(&flags, SettingsSources::read(paths, environment)),
        CliSubcommand::Rpc(flags) => rpc::run(&flags, SettingsSources::read(paths, environment)),
        CliSubcommand::Acp(flags) => Ok(acp::run(&flags, paths, environment)?),
        CliSubcommand::Doctor(flags) => Ok(doctor::run(flags, &paths, &environment)?),
        CliSubcommand::Package(flags) => exit_code_of(package::run(flags, &paths)),
        CliSubcommand::Usage(flags) => exit_code_of(usage::run(&flags, &paths)),
        CliSubcommand::Completions { shell } => exit_code_of(help::print_completions(shell)),
        CliSubcommand::Man => exit_code_of(help::print_man_page()),
        CliSubcommand::Schema => exit_code_of(print(&format!("{:#}", config::settings_schema()))),
        CliSubcommand::Sessions(flags) => match flags.command {
            SessionsCommand::Bisect(bisect) => {
                bisect::run(&bisect, flags.json, SettingsSources::read(paths, environment))
            }
            SessionsCommand::Import(import) => {
                import::run(import, flags.json, settings_without_model(paths, environment)?)
            }
            SessionsCommand::Stored(command) => run_without_model(paths, environment, |settings, warnings| {
                warnings.extend(checkpoint::recover_interrupted_rewinds(&settings.paths, settings.checkpoints));
                sessions::run(command, flags.json, settings, warnings)
            }),
        },
        CliSubcommand::Prices(flags) => {
            run_without_model(paths, environment, |settings, warnings| prices::run(&flags, settings, warnings))
        }
        CliSubcommand::Helper(internal) => dispatch_internal(internal),
    }
}

fn dispatch_internal(subcommand: InternalSubcommand) -> Result<CliExitCode, CliError> {
    match subcommand {
        InternalSubcommand::Read { format } => exit_code_of(readers::run_parser_subprocess(format)),
        InternalSubcommand::Embed { folder } => exit_code_of(embedding::run_embedder_subprocess(&folder)),
        InternalSubcommand::KeepOutput { log, max_log_bytes } => {
            exit_code_of(process::run_output_keeper(&log, max_log_bytes).map_err(Error::from))
        }
    }
}

/// For a subcommand that can only succeed or fail.
fn exit_code_of(outcome: anyhow::Result<()>) -> Result<CliExitCode, CliError> {
    outcome?;
    Ok(CliExitCode::Success)
}

/// Runs a subcommand that needs no model, and then prints the warnings that it gathered.
fn run_without_model(
    paths: Paths,
    environment: Environment,
    subcommand: impl FnOnce(&MaintenanceSettings, &mut Vec<Message>) -> anyhow::Result<()>,
) -> Result<CliExitCode, CliError> {
    let settings = settings_without_model(paths, environment)?;
    let mut warnings = Vec::new();
    let outcome = subcommand(&settings, &mut warnings);
    eprint_warnings(warnings);
    exit_code_of(outcome)
}

fn settings_without_model(paths: Paths, environment: Environment) -> Result<MaintenanceSettings, CliError> {
    let mut sources = SettingsSources::read(paths, environment);
    trust::resolve_trust(&mut sources, false, Audience::Script, &mut Vec::new())?;
    MaintenanceSettings::resolve(sources, &mut Vec::new()).map_err(usage_error)
}

/// A log that cannot be written is a warning, and the program goes on without it.
fn start_debug_log(settings: &Settings, warnings: &mut Vec<Message>) {
    if let Err(error) = debug_log::start(settings) {
        warnings.push(error.into());
    }
}

fn block_on<T>(future: impl Future<Output = T>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(future);
    // A blocking task that is still running has been abandoned, so the exit does not wait for it.
    runtime.shutdown_background();
    Ok(outcome)
}
