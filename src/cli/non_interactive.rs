//! Loads the settings and handles signals for the subcommands that run with nobody to ask.

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::output::{eprint_message, eprint_warnings};
use super::{CliError, CliExitCode, script_flags, start_debug_log, trust, usage_error};
use crate::config::{CliOverrides, Settings, SettingsSources};
use crate::i18n::Message;
use crate::platform::TerminationSignals;
use crate::policy::PermissionGate;
use crate::protocol::{self, Event, EventSender};
use crate::tools::ToolRegistry;
use crate::worker::Audience;

/// Loads the settings and what is built from them, and prints their warnings.
pub fn load_settings(
    sources: SettingsSources,
    has_trust_flag: bool,
    overrides: CliOverrides,
) -> Result<(Settings, PermissionGate, ToolRegistry), CliError> {
    let mut warnings = Vec::new();
    let loaded = load_settings_quietly(sources, has_trust_flag, overrides, &mut warnings)?;
    eprint_warnings(warnings);
    Ok(loaded)
}

/// As [`load_settings`], for a caller that shows the warnings itself.
pub fn load_settings_quietly(
    mut sources: SettingsSources,
    has_trust_flag: bool,
    overrides: CliOverrides,
    warnings: &mut Vec<Message>,
) -> Result<(Settings, PermissionGate, ToolRegistry), CliError> {
    trust::resolve_trust(&mut sources, has_trust_flag, Audience::Script, warnings)?;
    let settings = Settings::resolve(sources, overrides).map_err(usage_error)?;
    start_debug_log(&settings, warnings);
    script_flags::check_rules(&settings, warnings).map_err(usage_error)?;
    let gate = PermissionGate::new(&settings, warnings);
    gate.check_folders_to_add(&settings.added_folders).map_err(usage_error)?;
    let registry = ToolRegistry::new(&gate, settings.tools.as_deref()).map_err(usage_error)?;
    warnings.extend_from_slice(&settings.warnings);
    Ok((settings, gate, registry))
}

/// For a subcommand that needs no chat model: with the demo model, a missing key cannot stop it.
pub fn without_chat_model() -> CliOverrides {
    CliOverrides { demo: true, ..Default::default() }
}

/// Runs `task` to its end. A termination signal cancels the token that it is given, and it is left to wind down.
pub fn run_until_signal(task: impl AsyncFnOnce(&CancellationToken) -> Result<()>) -> Result<CliExitCode> {
    let cancel = CancellationToken::new();
    let outcome = super::block_on(async {
        let mut termination = TerminationSignals::listen()?;
        let mut task = std::pin::pin!(task(&cancel));
        loop {
            tokio::select! {
                outcome = &mut task => return outcome,
                _ = termination.recv() => cancel.cancel(),
            }
        }
    })?;
    if cancel.is_cancelled() {
        if let Err(error) = outcome {
            eprint_message(error);
        }
        return Ok(CliExitCode::Interrupted);
    }
    outcome?;
    Ok(CliExitCode::Success)
}

/// Runs a task that sends events without a worker, and passes each of them to `on_event`.
pub async fn with_events<T>(task: impl AsyncFnOnce(EventSender) -> T, on_event: impl Fn(Event)) -> T {
    let (mut front_end, back_end) = protocol::channels();
    let mut task = std::pin::pin!(task(back_end.events));
    let outcome = loop {
        tokio::select! {
            outcome = &mut task => break outcome,
            Some(event) = front_end.events.recv() => on_event(event),
        }
    };
    while let Ok(event) = front_end.events.try_recv() {
        on_event(event);
    }
    outcome
}
