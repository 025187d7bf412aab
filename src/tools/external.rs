//! Calls to the tools of servers and plugins, and the two fixed tools through which deferred ones are found and called.

use std::time::Duration;

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::{Value, json};

use super::registry::Arguments;
use super::{Action, Output, Run, Running, Workshop, image, lock};
use crate::extension::external::External;
use crate::extension::mcp::{Caller, Listener};
use crate::extension::schema;
use crate::policy::Verdict;
use crate::protocol::{Access, Preview, ToolCall, ToolStatus};
use crate::text::terms;

pub const SEARCH: &str = "tool_search";
pub const INVOKE: &str = "tool_invoke";
const MOST_IMAGES: usize = 20;
const MOST_FOUND: usize = 5;
const STARTING_PATIENCE: Duration = Duration::from_secs(30);

pub struct Call {
    pub tool: std::sync::Arc<External>,
    pub arguments: Value,
}

impl Run {
    pub fn caller(&self) -> Caller {
        Caller {
            call: self.call.clone(),
            events: self.events.clone(),
            listener: if self.is_attended { Listener::Person } else { Listener::Nobody },
        }
    }
}

impl Action for Call {
    fn usual(&self) -> Option<(Verdict, &str)> {
        (self.tool.access == Access::Exec)
            .then_some((Verdict::Routine, "what such a tool does cannot be seen from here"))
    }

    fn preview(&mut self, _: &Workshop) -> Result<Preview> {
        Ok(Preview::Code { language: "json", source: format!("{:#}", self.arguments) })
    }

    fn run(self: Box<Self>, run: Run) -> Running {
        Box::pin(async move {
            let Workshop { launcher, settings, outputs, .. } = &*run.workshop;
            let Some(outcome) =
                run.cancel.run_until_cancelled(self.tool.call(self.arguments, run.caller(), launcher, settings)).await
            else {
                return Ok(Output::cancelled());
            };
            let outcome = outcome?;
            let text = if outcome.text.is_empty() { "[No output.]".to_owned() } else { outcome.text };
            let mut output = Output::new(if outcome.is_error { ToolStatus::Error } else { ToolStatus::Ok }, text);
            for (nth, bytes) in outcome.images.iter().enumerate() {
                if nth == MOST_IMAGES {
                    output.text += &format!("\n[Only the first {MOST_IMAGES} images are kept.]");
                    break;
                }
                match image::keep(self.tool.spec.name.clone(), bytes, outputs) {
                    Ok(image) if nth == 0 && run.model.takes_images() => output.detail.image = Some(image),
                    Ok(image) => output.text += &format!("\n[An image is in {}.]", image.path.display()),
                    Err(error) => output.text += &format!("\n[An image is left out: {error:#}.]"),
                }
            }
            Ok(output)
        })
    }
}

#[derive(Deserialize)]
struct Search {
    query: String,
}

pub fn prepare_search(arguments: Arguments, _: &Workshop) -> Result<Box<dyn Action>> {
    Ok(Box::new(arguments.parse::<Search>()?))
}

impl Action for Search {
    fn run(self: Box<Self>, run: Run) -> Running {
        Box::pin(async move {
            let servers = &run.workshop.extensions.servers;
            if self.find(&run).is_empty() {
                run.cancel.run_until_cancelled(servers.settled(STARTING_PATIENCE)).await;
            }
            let mut lines = self.find(&run);
            if lines.is_empty() {
                let down = servers.all().into_iter().filter(|server| server.standing().0 != "ready");
                let down =
                    down.map(|it| format!("The server {} {}: {}", it.spec.name, it.standing().0, it.standing().1));
                lines.extend(["No tool matches.".to_owned()].into_iter().chain(down));
            }
            Ok(Output::ok(lines.join("\n")))
        })
    }
}

impl Search {
    fn find(&self, run: &Run) -> Vec<String> {
        let all = run.registry.externals(&run.workshop.extensions);
        let names: Vec<_> =
            self.query.trim_start_matches("select:").split([',', ' ']).filter(|name| !name.is_empty()).collect();
        let is_named = |tool: &&External| {
            names.iter().any(|name| {
                tool.spec.name == *name || (names.len() == 1 && tool.spec.name.ends_with(&format!("__{name}")))
            })
        };
        let mut found: Vec<_> = all.iter().map(|tool| &**tool).filter(is_named).take(4 * MOST_FOUND).collect();
        if found.is_empty() {
            found = terms::best_matches(
                &self.query,
                all.iter().map(|tool| &**tool),
                |it| (&it.spec.name, &it.spec.description),
                MOST_FOUND,
            );
        }
        lock(&run.workshop.found_tools).extend(found.iter().map(|tool| tool.spec.name.clone()));
        let line = |it: &&External| {
            json!({"name": it.spec.name, "description": it.spec.description, "parameters": schema::adapt(&it.spec.parameters, true)}).to_string()
        };
        found.iter().map(line).collect()
    }
}

/// The call inside a `tool_invoke`, so that hooks, rules and the loop detector see what really runs.
pub fn unwrapped(call: &ToolCall) -> ToolCall {
    let inner = || {
        let given: Value =
            serde_json::from_str(&call.arguments).ok().filter(|_| call.name == INVOKE && call.defect.is_none())?;
        let arguments = match &given["arguments"] {
            Value::Null => json!({}),
            Value::String(text) => serde_json::from_str(text).ok()?,
            other => other.clone(),
        };
        Some(ToolCall::new(&call.id.0, given["name"].as_str().filter(|_| arguments.is_object())?, arguments))
    };
    inner().unwrap_or_else(|| call.clone())
}

/// Only a call that could not be unwrapped comes here.
pub fn prepare_invoke(_: Arguments, _: &Workshop) -> Result<Box<dyn Action>> {
    bail!("give another tool's `name`, and its `arguments` as an object")
}
