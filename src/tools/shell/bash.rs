//! `bash`: one command in a fresh shell.

use std::io::ErrorKind;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::execution::{DEFAULT_TIMEOUT, Execution, Patience};
use crate::protocol::Preview;
use crate::text::format;
use crate::tools::registry::Arguments;
use crate::tools::{Action, Run, Running, Workshop};

/// Just under the kernel's limit for one argument.
const MAX_COMMAND_BYTES: usize = 120 << 10;
const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;

#[derive(Deserialize)]
struct Bash {
    command: String,
    timeout: Option<f64>,
    #[serde(default, alias = "run_in_background")]
    background: bool,
    #[serde(default, alias = "dangerouslyDisableSandbox")]
    unsandboxed: bool,
}

pub fn prepare(arguments: Arguments, _: &Workshop) -> Result<Box<dyn Action>> {
    let bash: Bash = arguments.parse()?;
    ensure!(!bash.command.trim().is_empty(), "the command is empty");
    ensure!(
        bash.command.len() <= MAX_COMMAND_BYTES,
        "a command is at most {}; put it in a file",
        format::bytes(MAX_COMMAND_BYTES as u64)
    );
    Ok(Box::new(bash))
}

/// A command that the user wrote, not the model.
pub fn command(line: &str, timeout_seconds: f64) -> Box<dyn Action> {
    Box::new(Bash { command: line.to_owned(), timeout: Some(timeout_seconds), background: false, unsandboxed: false })
}

impl Action for Bash {
    fn command(&self) -> Option<&str> {
        Some(&self.command)
    }

    fn leaves_sandbox(&self) -> bool {
        self.unsandboxed
    }

    fn preview(&mut self, _: &Workshop) -> Result<Preview> {
        Ok(Preview::Code { language: "bash", source: self.command.clone() })
    }

    fn run(self: Box<Self>, run: Run) -> Running {
        Box::pin(async move {
            let start =
                |shell| run.workshop.launcher.spawn(shell, &["-c", &self.command], Stdio::null(), run.confinement);
            let child = start("bash")
                .or_else(|error| if error.kind() == ErrorKind::NotFound { start("sh") } else { Err(error) });
            let seconds = self.timeout.filter(|seconds| *seconds > 0.0).map(|seconds| seconds.min(MAX_TIMEOUT_SECONDS));
            let timeout = seconds.map_or(DEFAULT_TIMEOUT, Duration::from_secs_f64);
            let patience = if self.background { Patience::Background } else { Patience::Until(timeout) };
            Execution::new(child.context("cannot start a shell")?, &run).supervise(&self.command, patience, run).await
        })
    }
}
