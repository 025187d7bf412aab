//! The command line: parse it, settle the settings, and hand over to a front end.

mod acp;
mod arguments;
mod ask;
mod converse;
mod cron;
mod doctor;
mod headless;
mod init;
mod lines;
mod manual;
mod mcp;
mod memory;
mod package;
mod prices;
mod rag;
mod report;
mod rpc;
mod sessions;
mod setup;
mod trust;
mod usage;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Error;
use clap::Parser;
use serde_json::{Value, json};

use self::arguments::{Arguments, Helper, Subcommand};
use crate::checkpoint;
use crate::config::{self, Environment, Housekeeping, Overrides, Places, Settings, Sources};
use crate::knowledge::{embedding, readers};
use crate::protocol::{Currency, Tally};
use crate::session;
use crate::text::language::{self, sentence};
use crate::text::sanitize;
use crate::worker::{self, Audience};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Limit = 3,
    Interrupted = 130,
}

struct Failure(Exit, Error);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(Exit::Failed, error)
    }
}

fn bad_usage(error: Error) -> Failure {
    Failure(Exit::Usage, error)
}

/// Runs the program with the process's arguments and environment.
pub fn run() -> ExitCode {
    let environment = Environment::of_process();
    let places = Places::discover(&environment);
    // A script gets English, so that what it reads does not depend on a locale.
    let is_watched = io::stdout().is_terminal() && io::stderr().is_terminal();
    language::speak_chinese(is_watched && config::wants_chinese(places.as_ref().ok(), &environment));
    let arguments = manual::parse();
    let exit = places.map_err(bad_usage).and_then(|places| dispatch(arguments, places, environment)).unwrap_or_else(
        |Failure(exit, error)| {
            tell(&format!("error: {error:#}"));
            exit
        },
    );
    ExitCode::from(exit as u8)
}

/// Writes a message to standard error. Unlike `eprintln!`, it survives a closed one.
fn tell(message: &str) {
    quote(&sentence(message));
}

/// As [`tell`], for words that are not ours.
fn quote(line: &str) {
    let _ = writeln!(io::stderr(), "{}", sanitize(line));
}

/// A result as JSON, or as a message.
fn answer(json: bool, value: Value, message: &str) -> anyhow::Result<()> {
    print(&if json { value.to_string() } else { sanitize(&sentence(message)).into_owned() })
}

/// Writes a result to standard output. A reader that has had enough, such as `head`, is no failure.
fn print(text: &str) -> anyhow::Result<()> {
    match writeln!(io::stdout().lock(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::new(error).context("cannot write the result"))
        }
        _ => Ok(()),
    }
}

fn dispatch(mut arguments: Arguments, places: Places, environment: Environment) -> Result<Exit, Failure> {
    match arguments.subcommand.take() {
        None => converse::run(&arguments, places, environment, Vec::new()),
        Some(Subcommand::Init) => {
            init::run(&places, &environment).map_err(bad_usage)?;
            tell(&format!("\nSaved to {}. Start with: deepthink-tui", places.user_settings().display()));
            Ok(Exit::Done)
        }
        Some(Subcommand::Helper(Helper::SetUp { session, again, earlier })) => {
            let earlier = Arguments::parse_from(earlier);
            let earlier = if again { earlier.on_the_configured_model() } else { earlier };
            converse::set_up(earlier, session, places, environment)
        }
        Some(Subcommand::Cron(command)) => cron::run(command, Sources::read(places, environment)),
        Some(Subcommand::Rag(command)) => rag::run(command, Sources::read(places, environment)),
        Some(Subcommand::Memory(command)) => memory::run(command, Sources::read(places, environment)),
        Some(Subcommand::Helper(Helper::Read { format })) => Ok(readers::serve(format).map(|()| Exit::Done)?),
        Some(Subcommand::Helper(Helper::Embed { folder })) => Ok(embedding::serve(&folder).map(|()| Exit::Done)?),
        Some(Subcommand::Mcp(command)) => mcp::run(command, Sources::read(places, environment)),
        Some(Subcommand::Skills(command)) => package::list_skills(command, Sources::read(places, environment)),
        Some(Subcommand::Package(command)) => Ok(package::run(command, &places).map(|()| Exit::Done)?),
        Some(Subcommand::Acp(allowances)) => Ok(acp::run(&allowances, places, environment)?),
        Some(Subcommand::Rpc(allowances)) => {
            let (settings, gate, registry) =
                setup::unattended(Sources::read(places, environment), allowances.trust, allowances.overrides())?;
            let warnings = Vec::from_iter(checkpoint::mend_rewinds(&settings.places, settings.checkpoints));
            let (log, settings) = (session::create(&settings.places), Arc::new(settings));
            let (front_end, worker) =
                worker::start(settings.clone(), gate, registry, log, Vec::new(), Audience::Program)?;
            let exit = rpc::run(front_end, &settings, warnings);
            let _ = worker.join();
            Ok(exit?)
        }
        Some(Subcommand::Completions { shell }) => Ok(manual::completions(shell).map(|()| Exit::Done)?),
        Some(Subcommand::Man) => Ok(manual::man_page().map(|()| Exit::Done)?),
        Some(Subcommand::Usage(command)) => Ok(usage::run(&command, &places).map(|()| Exit::Done)?),
        Some(Subcommand::Sessions(command)) => keep_house(places, environment, |settings, warnings| {
            warnings.extend(checkpoint::mend_rewinds(&settings.places, settings.checkpoints));
            sessions::run(command, settings, warnings)
        }),
        Some(Subcommand::Prices(command)) => {
            keep_house(places, environment, |settings, warnings| prices::run(&command, settings, warnings))
        }
        Some(Subcommand::Doctor { model, trust, json }) => {
            let (mut sources, mut warnings) = (Sources::read(places, environment.clone()), Vec::new());
            trust::settle(&mut sources, trust, Audience::Script, &mut warnings)?;
            Ok(doctor::run(
                Settings::resolve(sources, Overrides { model, ..Default::default() }),
                warnings,
                &environment,
                json,
            )?)
        }
    }
}

/// Runs a subcommand that needs no model.
fn keep_house(
    places: Places,
    environment: Environment,
    work: impl FnOnce(&Housekeeping, &mut Vec<String>) -> anyhow::Result<()>,
) -> Result<Exit, Failure> {
    let (mut sources, mut warnings) = (Sources::read(places, environment), Vec::new());
    trust::settle(&mut sources, false, Audience::Script, &mut Vec::new())?;
    let outcome = work(&Housekeeping::resolve(sources, &mut Vec::new()).map_err(bad_usage)?, &mut warnings);
    warnings.iter().for_each(|warning| tell(&format!("warning: {warning}")));
    Ok(outcome.map(|()| Exit::Done)?)
}

fn block_on<T>(work: impl Future<Output = T>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    // What still blocks by now has been abandoned.
    runtime.shutdown_background();
    Ok(outcome)
}

/// A list as JSON or as text. An empty one is explained on standard error.
fn report<T>(
    json: bool,
    items: &[T],
    as_json: impl Fn(&T) -> Value,
    as_text: impl Fn(&T) -> String,
    none: &str,
) -> anyhow::Result<()> {
    if json {
        return print(&items.iter().map(as_json).collect::<Value>().to_string());
    }
    if items.is_empty() {
        tell(none);
    }
    items.iter().try_for_each(|item| print(&sanitize(&as_text(item))))
}

fn stamp(ms: i64) -> Value {
    jiff::Timestamp::from_millisecond(ms).ok().map(|time| time.to_string()).into()
}

fn add_cost(value: &mut Value, spent: &Tally) {
    value["cost_usd"] = json!(spent.cost_in(Currency::Usd).map(|money| money.amount()));
    value["costs"] =
        spent.cost.iter().map(|money| json!({"amount": money.amount(), "currency": money.currency})).collect();
}
