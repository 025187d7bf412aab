//! Starts a conversation, on the full screen or headless with `-p`.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::arguments::CliArguments;
use super::output::{eprint_message, eprint_warnings};
use super::{CliError, CliExitCode, headless, relocation, script_flags, start_debug_log, trust, usage_error};
use crate::checkpoint::{self, CheckpointManager};
use crate::config::{CliOverrides, Environment, HangupAction, MissingApiKey, Paths, Settings, SettingsSources};
use crate::i18n::{self, Message, msg};
use crate::platform::{Connection, host, terminal};
use crate::policy::PermissionGate;
use crate::protocol::{Command, Goal, Presence, ScreenLink, UserRole};
use crate::session::{self, SessionInUseError, SessionLog, SessionSelector, history};
use crate::text::width;
use crate::tools::ToolRegistry;
use crate::ui;
use crate::worker::{self, Audience, WorkerOptions};

pub fn check_arguments(arguments: &CliArguments) -> Result<(), CliError> {
    let is_headless = arguments.print.is_some();
    if arguments.wants_session_picker() && (is_headless || arguments.fork) {
        return Err(usage_error(msg!("cli-resume-needs-id")));
    }
    if !is_headless && !terminal::is_available() {
        return Err(usage_error(msg!("cli-needs-terminal")));
    }
    Ok(())
}

/// With a `client`, this process is a host: it runs the screen, which `--background` begins without a terminal.
pub fn run(
    arguments: &CliArguments,
    paths: Paths,
    environment: Environment,
    client: Option<Connection>,
) -> Result<CliExitCode, CliError> {
    let is_headless = arguments.print.is_some();
    let audience = if client.is_some() { Audience::Person } else { Audience::Script };
    let mut warnings = Vec::new();
    let wanted_session = arguments.session_selection();
    let about_move = relocation::before_conversation(&paths, &wanted_session);
    // If the session is not found, no screen opens to show why.
    if is_headless || matches!(wanted_session, SessionSelector::ById(_)) {
        eprint_warnings(about_move);
    } else {
        warnings.extend(about_move);
    }

    let mut sources = SettingsSources::read(paths, environment);
    let trust_audience = if arguments.agent.throwaway_container || is_headless { Audience::Script } else { audience };
    if !trust::resolve_trust(&mut sources, arguments.agent.trust, trust_audience, &mut warnings)? {
        return Ok(CliExitCode::Interrupted);
    }
    if arguments.agent.throwaway_container && !is_headless {
        warnings.push(msg!("cli-throwaway-container"));
    }
    let (mut settings, setup_dialog) = resolve_settings(sources, arguments).map_err(usage_error)?;
    warnings.append(&mut settings.warnings);
    if settings.on_hangup == HangupAction::Finish && !host::SURVIVES_HANGUP && !is_headless {
        warnings.push(msg!("session-cannot-outlast-window"));
    }
    start_debug_log(&settings, &mut warnings);
    script_flags::check_rules(&settings, &mut warnings).map_err(usage_error)?;
    let gate = PermissionGate::new(&settings, &mut warnings);
    gate.check_folders_to_add(&settings.added_folders).map_err(usage_error)?;
    let registry = ToolRegistry::new(&gate, settings.tools.as_deref()).map_err(usage_error)?;

    let headless_prompt =
        if is_headless { Some(headless::read_prompt(arguments.prompt()).map_err(usage_error)?) } else { None };
    let (log, dialog) = open_session(arguments, &settings, &mut warnings)?;
    let outputs_dir = settings.paths.tool_outputs_dir().join(log.id());
    let mut images = Vec::new();
    for path in &arguments.images {
        let image = worker::import_attachment(path, &settings.model, &settings.paths, &gate, &outputs_dir);
        images.push(image.map_err(usage_error)?);
    }
    let goal = initial_goal(arguments, &settings).map_err(usage_error)?;

    let settings = Arc::new(settings);
    let (link, attach_requests) = ScreenLink::new(if is_headless { Presence::Starting } else { Presence::Attached });
    let (front_end, worker) = worker::start(WorkerOptions {
        settings: settings.clone(),
        gate,
        registry,
        log,
        images,
        audience,
        mode_is_from_flag: arguments.agent.has_permission_mode(),
        screen: client.is_some().then(|| link.clone()),
    })?;
    if let Some(text) = goal {
        front_end.commands.send(Command::SetGoal { text });
    }

    let Some(client) = client else {
        let prompt = headless_prompt.unwrap_or_default();
        let format = arguments.output_format.unwrap_or_default();
        let exit_code = headless::run(front_end, &settings, prompt, arguments.race.plan(), format, warnings);
        let _ = worker.join();
        return Ok(exit_code?);
    };
    if is_headless {
        eprint_warnings(&warnings);
    }

    i18n::set_language(settings.ui.language);
    width::configure_terminal(settings.ui.ambiguous_wide, settings.ui.ascii);
    let options = ui::UiStartOptions {
        theme: ui::Theme::initial(&settings.ui, &settings.paths).map_err(usage_error)?,
        warnings,
        dialog: dialog.or(setup_dialog),
        history: history::load_recent(&settings.paths),
        prompt: headless_prompt.or(arguments.prompt()),
        starts_detached: is_headless,
        race: arguments.race.plan(),
        client,
        link,
        attach_requests,
    };
    let exit = ui::run(front_end, &settings, options);
    let _ = worker.join();
    let exit = exit?;
    if let Some(session) = &exit.session {
        eprint_message(msg!("cli-to-continue", session = session));
    }
    Ok(if exit.was_interrupted { CliExitCode::Interrupted } else { CliExitCode::Success })
}

/// A new session on the screen whose provider lacks its key starts on the demo model, in the dialog that asks for one.
fn resolve_settings(
    sources: SettingsSources,
    arguments: &CliArguments,
) -> Result<(Settings, Option<ui::StartupDialog>)> {
    let error = match Settings::resolve(sources.clone(), arguments.agent.overrides()) {
        Ok(settings) => return Ok((settings, None)),
        Err(error) => error,
    };
    let can_ask = arguments.print.is_none() && arguments.starts_new_session();
    let Some(missing) = error.downcast_ref::<MissingApiKey>().filter(|_| can_ask) else { return Err(error) };
    let dialog = ui::StartupDialog::Setup { provider: missing.provider.clone() };
    let mut settings =
        Settings::resolve(sources, CliOverrides { demo: true, effort: None, ..arguments.agent.overrides() })?;
    settings.warnings.push(error.into());
    Ok((settings, Some(dialog)))
}

/// The session to start in, and the dialog that the screen should open first.
fn open_session(
    arguments: &CliArguments,
    settings: &Settings,
    warnings: &mut Vec<Message>,
) -> Result<(SessionLog, Option<ui::StartupDialog>)> {
    let paths = &settings.paths;
    warnings.extend(checkpoint::recover_interrupted_rewinds(paths, settings.checkpoints));
    let Some(path) = arguments.session_selection().find_existing(paths, warnings)? else {
        let dialog = arguments.wants_session_picker().then_some(ui::StartupDialog::SessionPicker);
        return Ok((session::create(paths), dialog));
    };
    if arguments.fork {
        let original = SessionLog::read(path, warnings)?;
        return Ok((CheckpointManager::fork(paths, settings.checkpoints, &original)?, None));
    }
    let in_use: SessionInUseError = match SessionLog::open(path, &paths.workspace, warnings) {
        Ok(log) => return Ok((log, None)),
        Err(error) => error.downcast()?,
    };
    if arguments.print.is_some() {
        bail!(msg!("cli-session-in-use", session = in_use.0));
    }
    Ok((session::create(paths), Some(ui::StartupDialog::ConfirmFork(in_use.0))))
}

/// The goal from `--goal`. Only a headless run falls back to the one in the settings.
fn initial_goal(arguments: &CliArguments, settings: &Settings) -> Result<Option<String>> {
    let configured = if arguments.print.is_some() { settings.goal.text.clone() } else { None };
    let Some(text) = arguments.goal.clone().or(configured) else { return Ok(None) };
    let goal = Goal { text };
    ensure!(goal.command().is_none() || settings.role == UserRole::Owner, msg!("cli-goal-needs-commands"));
    ensure!(!settings.secrets.found_in(&goal.text), msg!("cli-goal-holds-key"));
    Ok(Some(goal.text))
}
