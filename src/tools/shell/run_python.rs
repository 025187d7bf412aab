//! `run_python`: runs a script in a fresh interpreter.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::execution::{CommandWaitMode, DEFAULT_TIMEOUT, RunningCommand};
use super::output::CommandChannel;
use crate::i18n::Context;
use crate::platform::programs::PYTHON;
use crate::process::stdin_from;
use crate::protocol::{CallPreview, ToolAccess};
use crate::tools::{PreparedCall, Tool, ToolArguments, ToolContext, ToolFuture, ToolRun};

/// The `run_python` tool.
pub struct RunPythonTool;

impl Tool for RunPythonTool {
    fn name(&self) -> &'static str {
        "run_python"
    }

    fn description(&self) -> &'static str {
        "Run Python 3 in the working folder. Returns what it prints."
    }

    fn parameters(&self) -> Value {
        json!({"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]})
    }

    fn access(&self) -> ToolAccess {
        ToolAccess::Exec
    }

    fn prepare(&self, arguments: ToolArguments, _: &ToolContext) -> Result<Box<dyn PreparedCall>> {
        Ok(Box::new(arguments.parse::<RunPythonCall>()?))
    }
}

#[derive(Deserialize)]
struct RunPythonCall {
    code: String,
}

impl PreparedCall for RunPythonCall {
    fn command(&self) -> Option<&str> {
        Some(&self.code)
    }

    fn preview(&mut self, _: &ToolContext) -> Result<CallPreview> {
        Ok(CallPreview::Code { language: "python", source: self.code.clone() })
    }

    fn run(self: Box<Self>, run: ToolRun) -> ToolFuture {
        Box::pin(async move {
            // The script is Python's standard input, so `input()` finds the end of the file and cannot hang.
            let script = stdin_from(&self.code).context("cannot make a temporary file")?;
            let child = run.context.launcher.spawn(PYTHON, &["-X", "utf8", "-"], script, run.confinement);
            let (group, pipe) =
                child.with_context(|| format!("cannot start {PYTHON}; is it installed and on PATH?"))?;
            let running = RunningCommand::new(group, CommandChannel::Pipe(pipe), &run);
            running.supervise(&self.code, CommandWaitMode::Timeout(DEFAULT_TIMEOUT), run).await
        })
    }
}
