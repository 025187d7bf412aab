//! Runs an `apiKeyCommand`. Its output is a key, so no error and no log ever quotes it.

use std::time::Duration;

use super::ProviderError;
use crate::config::{CommandKey, KeyCommand, is_well_formed_key};
use crate::i18n::{Message, msg};
use crate::process::{ProcessLauncher, describe_exit_status};
use crate::text::{format, one_line};

/// Long enough to unlock a password manager.
pub const MAX_DURATION: Duration = Duration::from_secs(60);
const MAX_KEY_BYTES: usize = 16 << 10;

/// The key that the command printed before, or else the one that it prints now. Dropping the future kills the command.
pub async fn fetch(command: &KeyCommand, timeout: Duration) -> Result<CommandKey, ProviderError> {
    let _one_at_a_time = command.running.lock().await;
    if let Some(key) = command.key() {
        return Ok(key);
    }
    let timeout = timeout.min(MAX_DURATION);
    let outcome = match tokio::time::timeout(timeout, run(command)).await {
        Ok(outcome) => outcome,
        Err(_) => Err(msg!("provider-key-command-timed-out", duration = format::duration(timeout))),
    };
    outcome.map(|key| command.remember(key)).map_err(ProviderError::fatal)
}

async fn run(command: &KeyCommand) -> Result<String, Message> {
    // No variable is hidden from it, since one may hold what unlocks the key.
    let launcher = ProcessLauncher::new(command.folder.clone(), Vec::new());
    let output = launcher.run_shell("bash", &command.command, &[], "").await;
    let output = output.map_err(|error| msg!("provider-key-command-not-started", cause = error))?;
    let key = output.stdout.trim();
    if !output.status.success() {
        let failure = msg!("provider-key-command-failed", status = describe_exit_status(output.status));
        // A script that traces itself repeats the key among its errors.
        let reason = output.stderr.lines().rfind(|line| !line.trim().is_empty());
        return Err(match reason.filter(|line| key.is_empty() || !line.contains(key)) {
            Some(reason) => failure.because(one_line(reason)),
            None => failure,
        });
    }
    if key.is_empty() {
        Err(msg!("provider-key-command-silent"))
    } else if key.len() > MAX_KEY_BYTES || !is_well_formed_key(key) {
        Err(msg!("provider-key-command-not-a-key"))
    } else {
        Ok(key.to_owned())
    }
}
