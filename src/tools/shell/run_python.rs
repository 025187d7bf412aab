//! `run_python`: a script in a fresh interpreter.

use anyhow::{Context, Result};
use serde::Deserialize;

use super::execution::{DEFAULT_TIMEOUT, Execution, Patience};
use crate::process::as_input;
use crate::protocol::Preview;
use crate::tools::registry::Arguments;
use crate::tools::{Action, Run, Running, Workshop};

#[derive(Deserialize)]
struct RunPython {
    code: String,
}

pub fn prepare(arguments: Arguments, _: &Workshop) -> Result<Box<dyn Action>> {
    Ok(Box::new(arguments.parse::<RunPython>()?))
}

impl Action for RunPython {
    fn command(&self) -> Option<&str> {
        Some(&self.code)
    }

    fn preview(&mut self, _: &Workshop) -> Result<Preview> {
        Ok(Preview::Code { language: "python", source: self.code.clone() })
    }

    fn run(self: Box<Self>, run: Run) -> Running {
        Box::pin(async move {
            // Once the script is read, `input()` finds the end.
            let script = as_input(&self.code).context("cannot make a temporary file")?;
            let child = run.workshop.launcher.spawn("python3", &["-X", "utf8", "-"], script, run.confinement);
            let child = child.context("cannot start python3; is it installed and on PATH?")?;
            Execution::new(child, &run).supervise(&self.code, Patience::Until(DEFAULT_TIMEOUT), run).await
        })
    }
}
