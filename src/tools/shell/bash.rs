//! `bash`: runs one command in a fresh shell.

use std::io;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::execution::{CommandWaitMode, DEFAULT_TIMEOUT, RunningCommand, timeout_from_seconds};
use super::output::CommandChannel;
use crate::i18n::{Context, msg};
use crate::platform::programs;
use crate::protocol::{CallPreview, ToolAccess};
use crate::text::format;
use crate::tools::{PreparedCall, SubagentToolScope, Tool, ToolArguments, ToolContext, ToolFuture, ToolRun};

/// This is just under the kernel's limit for one argument.
const MAX_COMMAND_BYTES: usize = 120 << 10;

/// The `bash` tool.
pub struct BashTool;

impl Tool for BashTool {
    fn name(&self) -> &'static str {
        "bash"
    }

    fn description(&self) -> &'static str {
        "Run a command in a fresh shell in the working folder, with no terminal or input. What outlives the call \
         becomes a job."
    }

    fn parameters(&self) -> Value {
        json!({
            "type": "object",
            "properties": {
                "command": {"type": "string"},
                "timeout": {"type": "number", "description": "Seconds to wait, default 120"},
                "background": {"type": "boolean"},
                "tty": {"type": "boolean", "description": "For REPLs and prompts"},
                "unsandboxed": {"type": "boolean", "description": "Only after the sandbox blocked it"},
            },
            "required": ["command"],
        })
    }

    fn access(&self) -> ToolAccess {
        ToolAccess::Exec
    }

    /// Even a read-only agent has a use for it, since many commands only read.
    fn is_available_to_subagent(&self, _: SubagentToolScope) -> bool {
        true
    }

    fn prepare(&self, arguments: ToolArguments, _: &ToolContext) -> Result<Box<dyn PreparedCall>> {
        let call: BashCall = arguments.parse()?;
        ensure!(!call.command.trim().is_empty(), "the command is empty");
        ensure!(
            call.command.len() <= MAX_COMMAND_BYTES,
            "a command is at most {}; put it in a file",
            format::bytes(MAX_COMMAND_BYTES as u64)
        );
        Ok(Box::new(call))
    }
}

#[derive(Default, Deserialize)]
struct BashCall {
    command: String,
    timeout: Option<f64>,
    #[serde(default, alias = "run_in_background")]
    background: bool,
    #[serde(default, alias = "dangerouslyDisableSandbox")]
    unsandboxed: bool,
    #[serde(default)]
    tty: bool,
    /// See [`CommandWaitMode::Check`].
    #[serde(skip)]
    is_check: bool,
}

/// Prepares a command that the user wrote, not the model, and whose outcome decides something.
pub fn user_command(line: &str, timeout_seconds: f64) -> Box<dyn PreparedCall> {
    Box::new(BashCall {
        command: line.to_owned(),
        timeout: Some(timeout_seconds),
        is_check: true,
        ..Default::default()
    })
}

/// Prepares a command that the user has just typed, and may send to the background.
pub fn typed_command(line: &str, timeout_seconds: f64) -> Box<dyn PreparedCall> {
    Box::new(BashCall { command: line.to_owned(), timeout: Some(timeout_seconds), ..Default::default() })
}

impl PreparedCall for BashCall {
    fn command(&self) -> Option<&str> {
        Some(&self.command)
    }

    fn leaves_sandbox(&self) -> bool {
        self.unsandboxed
    }

    fn preview(&mut self, _: &ToolContext) -> Result<CallPreview> {
        Ok(CallPreview::Code { language: programs::shell_kind().language(), source: self.command.clone() })
    }

    fn run(self: Box<Self>, run: ToolRun) -> ToolFuture {
        Box::pin(async move {
            let running = self.start(&run).with_context(|| msg!("tool-cannot-start-shell"))?;
            running.supervise(&self.command, self.wait_mode(), run).await
        })
    }
}

impl BashCall {
    fn start(&self, run: &ToolRun) -> io::Result<RunningCommand> {
        let launcher = &run.context.launcher;
        if self.tty {
            let (group, terminal) = launcher.spawn_in_terminal(&self.command, run.confinement)?;
            return Ok(RunningCommand::new(group, CommandChannel::Terminal(terminal), run));
        }
        let (group, pipe) = launcher.spawn_shell(&self.command, run.confinement)?;
        Ok(RunningCommand::new(group, CommandChannel::Pipe(pipe), run))
    }

    fn wait_mode(&self) -> CommandWaitMode {
        let limit = timeout_from_seconds(self.timeout, DEFAULT_TIMEOUT);
        if self.background {
            CommandWaitMode::Background
        } else if self.is_check {
            CommandWaitMode::Check(limit)
        } else {
            CommandWaitMode::Timeout(limit)
        }
    }
}
