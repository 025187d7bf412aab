//! One run of a diagnostics command. A command that does not work is the user's to mend, so they are told, once, and the
//! model is not.

use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::command_line::{self, FILE_VARIABLE, ShellScript};
use super::problems::CheckerOutput;
use crate::agent::Turn;
use crate::config::DiagnosticCommand;
use crate::i18n::{Message, msg};
use crate::process::{decode_output, describe_exit_status, lock, run_blocking};
use crate::text::{format, one_line, sanitize, width};

const MAX_OUTPUT_BYTES: usize = 1 << 20;
/// A command that has run out of time this often in a row is not run again, since each edit would wait for it.
const MAX_TIMEOUTS: u32 = 2;
/// With these, the shell says that it found no such program, or could not start it.
const SHELL_FAILURE_CODES: [i32; 2] = [126, 127];
const COMMAND_COLUMNS: usize = 50;

/// One command of the settings, with the file that it is run for if it takes one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct DiagnosticRun {
    pub command_index: usize,
    /// As the command is given it: relative to the workspace, or absolute in an added folder.
    pub file: Option<PathBuf>,
}

impl DiagnosticRun {
    /// `None` if the turn was stopped, or the command gave nothing that can be relied on.
    pub async fn execute(&self, turn: &Turn) -> Option<CheckerOutput> {
        let timeouts = lock(&turn.workspace.diagnostics).consecutive_timeouts.get(&self.command_index).copied();
        if turn.is_cancelled() || timeouts.is_some_and(|count| count >= MAX_TIMEOUTS) {
            return None;
        }
        turn.show_activity(msg!("project-activity-diagnostics", command = self.label(turn)));
        match self.try_to_execute(turn).await {
            Ok(output) => Some(output),
            Err(_) if turn.is_cancelled() => None,
            Err(cause) => {
                self.warn_once(turn, cause.into());
                None
            }
        }
    }

    pub fn warn_once(&self, turn: &Turn, cause: Message) {
        let warning = msg!("project-diagnostics-broken", command = self.label(turn)).because(cause);
        turn.session.main().warn_once(&format!("diagnostics-{}", self.command_index), warning);
    }

    fn command<'a>(&self, turn: &'a Turn) -> &'a DiagnosticCommand {
        &turn.session.settings().diagnostics[self.command_index]
    }

    fn label(&self, turn: &Turn) -> String {
        let command = turn.session.settings().secrets.redact(&self.command(turn).command);
        width::truncate(&one_line(&command), COMMAND_COLUMNS).into_owned()
    }

    async fn try_to_execute(&self, turn: &Turn) -> Result<CheckerOutput> {
        let (status, bytes) = self.capture(turn).await?;
        let limit = format::bytes(MAX_OUTPUT_BYTES as u64);
        ensure!(bytes.len() < MAX_OUTPUT_BYTES, msg!("project-diagnostics-too-much-output", size = limit));
        let secrets = turn.session.settings().secrets.clone();
        let file = self.file.clone();
        run_blocking(move || {
            let output = secrets.redact(&sanitize(&decode_output(&bytes))).into_owned();
            ensure_it_ran(status, &output)?;
            Ok(CheckerOutput::parse(&output, !status.success(), file.as_deref().and_then(Path::to_str)))
        })
        .await
    }

    /// A checker may run what the model has just written, such as a build script, so it runs in the sandbox.
    async fn capture(&self, turn: &Turn) -> Result<(ExitStatus, Vec<u8>)> {
        let command = self.command(turn);
        let script = ShellScript::of(&command.command);
        let mut folder = turn.tool_context().working_folder();
        if let Some(file) = &self.file {
            ensure!(script.is_safe_for(file), msg!("project-diagnostics-unsafe-name", path = file.display()));
            folder.launcher.variables.push((FILE_VARIABLE, command_line::as_argument(file)));
        }
        let timeout = Duration::from_secs_f64(command.timeout);
        let outcome =
            tokio::time::timeout(timeout, folder.capture(&script.text, 2 * MAX_OUTPUT_BYTES, &turn.cancel)).await;
        let mut state = lock(&turn.workspace.diagnostics);
        let timeouts = state.consecutive_timeouts.entry(self.command_index).or_default();
        let Ok(captured) = outcome else {
            *timeouts += 1;
            bail!(msg!("project-diagnostics-timed-out", timeout = format::duration(timeout)));
        };
        *timeouts = 0;
        captured
    }
}

fn ensure_it_ran(status: ExitStatus, output: &str) -> Result<()> {
    // In a pipeline the status is the last program's, so the shell's own complaint counts too.
    let complaint = output.lines().find(|line| line.starts_with("bash: ") || line.starts_with("sh: "));
    let has_exited = status.code().is_some_and(|code| !SHELL_FAILURE_CODES.contains(&code));
    match complaint.or(output.lines().next().filter(|_| !has_exited)) {
        Some(line) => bail!(Message::verbatim(one_line(line))),
        None if has_exited => Ok(()),
        None => bail!(describe_exit_status(status)),
    }
}
