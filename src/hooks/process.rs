//! Runs one hook's command as a child process, and writes the run to the debug log.
//!
//! The log never gets a hook's input, output or environment, since they can hold the user's text and keys.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::config::HookSpec;
use crate::i18n::{Message, msg};
use crate::process::{ProcessLauncher, ProcessOutput, describe_exit_status};
use crate::text::format;

/// Everything that is needed to run one hook once. It owns its data, so that it can outlive the turn.
pub struct HookProcess {
    pub launcher: ProcessLauncher,
    pub project_root: PathBuf,
    pub spec: HookSpec,
    /// The JSON for the hook's standard input.
    pub input: String,
}

/// A hook that has exited, timed out or failed to start.
pub struct FinishedHook {
    pub spec: HookSpec,
    /// The error says why the hook did not run to its end.
    pub output: Result<ProcessOutput, Message>,
    pub duration: Duration,
}

impl HookProcess {
    pub async fn run(self) -> FinishedHook {
        // A hook that is cancelled never finishes, so this is its only trace in the log.
        tracing::debug!(event = self.spec.event.name(), command = self.spec.command.as_str(), "hook started");
        let started = Instant::now();
        let output = self.execute().await;
        FinishedHook { spec: self.spec, output, duration: started.elapsed() }
    }

    async fn execute(&self) -> Result<ProcessOutput, Message> {
        let spec = &self.spec;
        let project_root = self.project_root.to_string_lossy();
        let mut variables = vec![("CLAUDE_PROJECT_DIR", &*project_root), ("DEEPTHINK_PROJECT_DIR", &*project_root)];
        variables.extend(spec.variables.iter().map(|(name, value)| (*name, value.as_str())));
        let running = async {
            let Some(arguments) = &spec.arguments else {
                return self.launcher.run_shell("bash", &spec.command, &variables, &self.input).await;
            };
            // A hook with a list of arguments runs without a shell, so nothing else would expand its variables.
            let arguments: Vec<_> = arguments.iter().map(|argument| expand_variables(argument, &variables)).collect();
            self.launcher.run(&expand_variables(&spec.command, &variables), &arguments, &variables, &self.input).await
        };
        match tokio::time::timeout(spec.timeout, running).await {
            Ok(Ok(output)) => Ok(output),
            Ok(Err(error)) => Err(msg!("hook-could-not-run", cause = error)),
            Err(_) => Err(msg!("hook-timed-out", timeout = format::duration(spec.timeout))),
        }
    }
}

impl FinishedHook {
    /// Writes the run to the debug log. `decision` says in one word what came of it.
    pub fn log(&self, decision: &str) {
        let status = match &self.output {
            Ok(output) => describe_exit_status(output.status),
            Err(failure) => failure.clone(),
        };
        tracing::debug!(
            event = self.spec.event.name(),
            command = self.spec.command.as_str(),
            status = status.to_string(),
            duration_ms = self.duration.as_millis(),
            decision,
            "hook finished"
        );
    }
}

fn expand_variables(text: &str, variables: &[(&str, &str)]) -> String {
    let mut expanded = text.to_owned();
    for (name, value) in variables {
        expanded = expanded.replace(&format!("${{{name}}}"), value);
    }
    expanded
}
