//! `spawn`: a task for a subagent.

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::extension::agents;
use crate::protocol::Preview;
use crate::tools::registry::Arguments;
use crate::tools::{Action, Run, Running, Workshop};

#[derive(Default, Deserialize)]
pub struct Order {
    pub prompt: String,
    pub description: Option<String>,
    #[serde(default)]
    pub agent: String,
    /// Claude Code's name for it, which a hook that rewrites the call may send beside ours.
    pub subagent_type: Option<String>,
    #[serde(default)]
    pub isolated: bool,
    #[serde(default)]
    pub notes: Vec<u32>,
    pub resume: Option<u32>,
    pub model: Option<String>,
    pub tools: Option<Vec<String>>,
}

pub fn prepare(arguments: Arguments, workshop: &Workshop) -> Result<Box<dyn Action>> {
    let mut order: Order = arguments.parse()?;
    ensure!(!order.prompt.trim().is_empty(), "the prompt is empty");
    order.agent = order.subagent_type.take().unwrap_or(order.agent);
    // Some models fill in every argument.
    order.resume.take_if(|number| *number == 0);
    order.model.take_if(|model| model.trim().is_empty());
    order.tools.take_if(|tools| tools.is_empty());
    let asked = match order.resume {
        Some(number) => workshop.team.agent(number)?.definition,
        None if order.agent.trim().is_empty() => agents::DEFAULT.to_owned(),
        None => order.agent,
    };
    // By its own name, so that a rule cannot be passed with an alias.
    order.agent = workshop.extensions.library().agents.named(&asked)?.name.clone();
    Ok(Box::new(order))
}

impl Action for Order {
    fn name(&self) -> Option<&str> {
        Some(&self.agent)
    }

    fn preview(&mut self, _: &Workshop) -> Result<Preview> {
        Ok(Preview::Code { language: "text", source: format!("{}: {}", self.agent, self.prompt) })
    }

    fn run(self: Box<Self>, run: Run) -> Running {
        run.crew.clone().delegate(*self, run)
    }
}
