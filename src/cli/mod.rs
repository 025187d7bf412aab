//! The command line: parse it, settle the settings, and hand over to a front end.

mod acp;
mod arguments;
mod ask;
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

use anyhow::{Error, anyhow};
use clap::Parser;
use serde_json::{Value, json};

use self::arguments::{Arguments, Helper, Subcommand};
use crate::checkpoint::{self, Checkpoints};
use crate::config::{Environment, Housekeeping, Overrides, Places, Settings, Sources};
use crate::knowledge::{embedding, readers};
use crate::policy::Gate;
use crate::process::signals::Termination;
use crate::protocol::{Command, Currency, Goal, Role, SessionCommand, Tally};
use crate::session::{self, InUse, SessionLog, history};
use crate::text::{sanitize, width};
use crate::tools::Registry;
use crate::ui;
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
    let exit = dispatch(Arguments::parse()).unwrap_or_else(|Failure(exit, error)| {
        tell(&format!("error: {error:#}"));
        exit
    });
    ExitCode::from(exit as u8)
}

/// Writes a line to standard error. Unlike `eprintln!`, it survives a closed one.
fn tell(line: &str) {
    let _ = writeln!(io::stderr(), "{}", sanitize(line));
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

fn dispatch(mut arguments: Arguments) -> Result<Exit, Failure> {
    let environment = Environment::of_process();
    let places = Places::discover(&environment).map_err(bad_usage)?;
    match arguments.subcommand.take() {
        None => converse(&arguments, places, environment),
        Some(Subcommand::Init) => init::run(&places, &environment).map(|()| Exit::Done).map_err(bad_usage),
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

/// The session to start in, and what the screen should offer first.
fn open_session(
    arguments: &Arguments,
    settings: &Settings,
    warnings: &mut Vec<String>,
) -> anyhow::Result<(SessionLog, Option<ui::Offer>)> {
    let places = &settings.places;
    warnings.extend(checkpoint::mend_rewinds(places, settings.checkpoints));
    let Some(path) = arguments.selection().existing(places, warnings)? else {
        return Ok((session::create(places), arguments.wants_picker().then_some(ui::Offer::Sessions)));
    };
    if arguments.fork {
        return Ok((Checkpoints::fork(places, settings.checkpoints, &SessionLog::read(path, warnings)?)?, None));
    }
    SessionLog::open(path, &places.workspace, warnings).map(|log| (log, None)).or_else(|error| {
        match error.downcast()? {
            InUse(id) if arguments.print.is_none() => Ok((session::create(places), Some(ui::Offer::Fork(id)))),
            in_use => Err(anyhow!("{in_use}; add --fork to go on in a copy of it")),
        }
    })
}

fn converse(arguments: &Arguments, places: Places, environment: Environment) -> Result<Exit, Failure> {
    if arguments.wants_picker() && (arguments.print.is_some() || arguments.fork) {
        return Err(bad_usage(anyhow!("--resume needs an id here; `deepthink-tui sessions list` shows them")));
    }
    let audience = if arguments.print.is_some() { Audience::Script } else { Audience::Person };
    if audience == Audience::Person && !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
        return Err(bad_usage(anyhow!("the full screen needs a terminal; use -p PROMPT in a pipe or a script")));
    }

    let (mut sources, mut warnings) = (Sources::read(places, environment), Vec::new());
    if !trust::settle(&mut sources, arguments.allowances.trust, audience, &mut warnings)? {
        return Ok(Exit::Interrupted);
    }
    let mut settings = Settings::resolve(sources, arguments.allowances.overrides()).map_err(bad_usage)?;
    warnings.append(&mut settings.warnings);
    let gate = Gate::new(&settings, &mut warnings);
    let registry = Registry::new(&gate, settings.tools.as_deref()).map_err(bad_usage)?;
    let script_prompt =
        (audience == Audience::Script).then(|| headless::prompt(arguments.prompt())).transpose().map_err(bad_usage)?;
    let (log, offer) = open_session(arguments, &settings, &mut warnings)?;
    let outputs = settings.places.outputs().join(log.id());
    let images = arguments
        .images
        .iter()
        .map(|path| worker::attachment(path, &settings.model, &settings.places, &gate, &outputs));
    let images = images.collect::<anyhow::Result<_>>().map_err(bad_usage)?;
    let goal = arguments.goal.clone().or(settings.goal.text.clone().filter(|_| audience == Audience::Script));
    let runs_a_command = goal.clone().is_some_and(|text| Goal { text }.command().is_some());
    if runs_a_command && settings.role != Role::Owner {
        return Err(bad_usage(anyhow!("the goal is a command, and this role cannot run commands")));
    }
    if goal.as_ref().is_some_and(|goal| settings.secrets.found_in(goal)) {
        return Err(bad_usage(anyhow!("a goal is stored, so it cannot hold an API key")));
    }
    let settings = Arc::new(settings);
    let (front_end, worker) = worker::start(settings.clone(), gate, registry, log, images, audience)?;
    goal.into_iter().for_each(|goal| front_end.remote.send(Command::Session(SessionCommand::Goal(goal))));

    match script_prompt {
        Some(prompt) => {
            let exit =
                headless::run(front_end, &settings, prompt, arguments.output_format.unwrap_or_default(), warnings);
            let _ = worker.join();
            Ok(exit?)
        }
        None => {
            width::set_terminal(settings.look.ambiguous_wide, settings.look.ascii);
            let theme = ui::Theme::initial(&settings.look, &settings.places).map_err(bad_usage)?;
            let start = ui::Start {
                theme,
                warnings,
                offer,
                history: history::recent(&settings.places),
                prompt: arguments.prompt(),
            };
            let termination = || Termination::listen().map(async |mut signals| signals.requested().await);
            let parting = ui::run(front_end, &settings, start, termination);
            let _ = worker.join();
            let parting = parting?;
            if let Some(session) = parting.session {
                tell(&format!("To continue: deepthink-tui --continue   (session {session})"));
            }
            Ok(if parting.by_signal { Exit::Interrupted } else { Exit::Done })
        }
    }
}
