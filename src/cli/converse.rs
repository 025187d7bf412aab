//! Starts a conversation, on the full screen or headless.

use std::io::{self, IsTerminal};
use std::sync::Arc;

use anyhow::{Error, anyhow};

use super::arguments::Arguments;
use super::{Exit, Failure, ask, bad_usage, headless, init, tell, trust};
use crate::checkpoint::{self, Checkpoints};
use crate::config::{Environment, Places, Settings, Sources};
use crate::platform::CommandExt;
use crate::policy::Gate;
use crate::process::signals::Termination;
use crate::protocol::{Command, Goal, Role, SessionCommand};
use crate::session::{self, InUse, SessionLog, history};
use crate::text::{language, width};
use crate::tools::Registry;
use crate::ui::{self, Farewell};
use crate::worker::{self, Audience};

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

pub fn run(
    arguments: &Arguments,
    places: Places,
    environment: Environment,
    mut warnings: Vec<String>,
) -> Result<Exit, Failure> {
    if arguments.wants_picker() && (arguments.print.is_some() || arguments.fork) {
        return Err(bad_usage(anyhow!("--resume needs an id here; `deepthink-tui sessions list` shows them")));
    }
    let audience = if arguments.print.is_some() { Audience::Script } else { Audience::Person };
    if audience == Audience::Person && !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
        return Err(bad_usage(anyhow!("the full screen needs a terminal; use -p PROMPT in a pipe or a script")));
    }

    let mut sources = Sources::read(places, environment);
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
            language::speak_chinese(settings.look.is_chinese);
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
            if let Some(session) = &parting.session {
                tell(&format!("To continue: deepthink-tui --continue   (session {session})"));
            }
            match parting.farewell {
                Farewell::Quit => Ok(Exit::Done),
                Farewell::Signal => Ok(Exit::Interrupted),
                Farewell::SetUp => Err(start_over_with_set_up(parting.session, arguments).into()),
            }
        }
    }
}

/// In a process of its own, since the screen's reader would take the answers to the questions.
fn start_over_with_set_up(session: Option<String>, arguments: &Arguments) -> Error {
    // After an earlier `/setup`, what the user typed follows the first `--`.
    let was_set_up = std::env::args_os().nth(1).is_some_and(|word| word == "helper");
    let typed = std::env::args_os().skip_while(|word| was_set_up && word != "--").skip(was_set_up.into());
    let error = match std::env::current_exe() {
        Ok(program) => {
            let (mut helper, session) =
                (std::process::Command::new(program), session.map(|id| format!("--session={id}")));
            let again = (!arguments.names_a_model()).then_some("--again");
            helper.args(["helper", "set-up"]).args(session).args(again).arg("--").args(typed).exec()
        }
        Err(error) => error,
    };
    Error::new(error).context("cannot start the set-up; run `deepthink-tui init`")
}

/// `/setup`: the questions of `init`, and then a new session that is allowed what the last one was.
/// If they come to nothing, `session` goes on.
pub fn set_up(
    earlier: Arguments,
    session: Option<String>,
    places: Places,
    environment: Environment,
) -> Result<Exit, Failure> {
    match ask::cancellable(|| init::run(&places, &environment)) {
        Ok(()) => run(&earlier.again(None).on_the_configured_model(), places, environment, Vec::new()),
        Err(error) => run(&earlier.again(session), places, environment, vec![format!("Set-up: {error:#}")]),
    }
}
