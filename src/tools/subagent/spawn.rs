//! `spawn`: gives a task to a subagent.

use anyhow::{Result, anyhow, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::config::Settings;
use crate::extension::agents::{self, AgentDefinition, AgentDefinitions};
use crate::protocol::{CallPreview, ToolAccess};
use crate::tools::{PreparedCall, SubagentToolScope, Tool, ToolArguments, ToolContext, ToolFuture, ToolRun};

/// The `spawn` tool.
pub struct SpawnTool;

impl Tool for SpawnTool {
    fn name(&self) -> &'static str {
        super::SPAWN
    }

    fn description(&self) -> &'static str {
        "Give a task to a subagent. It sees only your prompt, and you only its final message. Calls in one \
         reply run together."
    }

    fn parameters(&self) -> Value {
        json!({
            "type": "object",
            "properties": {
                "prompt": {"type": "string"},
                "description": {"type": "string", "description": "A few words for the user"},
                "agent": {"type": "string", "description": "worker (default) or explorer (read-only)"},
                "isolated": {"type": "boolean", "description": "Use a private copy, return a diff"},
                "notes": {"type": "array", "items": {"type": "integer"}, "description": "Board items to hand over"},
                "resume": {"type": "integer", "description": "An earlier agent to follow up"},
                "model": {"type": "string"},
                "tools": {"type": "array", "items": {"type": "string"}},
            },
            "required": ["prompt"],
        })
    }

    fn access(&self) -> ToolAccess {
        ToolAccess::Read
    }

    fn supports_parallel(&self) -> bool {
        true
    }

    fn is_enabled(&self, settings: &Settings) -> bool {
        settings.subagents.max_depth > 0
    }

    fn is_available_to_subagent(&self, limits: SubagentToolScope) -> bool {
        limits.may_delegate
    }

    fn may_start_subagent(&self) -> bool {
        true
    }

    fn prepare(&self, arguments: ToolArguments, tool_context: &ToolContext) -> Result<Box<dyn PreparedCall>> {
        let mut call: SpawnArguments = arguments.parse()?;
        call.agent = call.subagent_type.take().unwrap_or(call.agent);
        // Some models fill in every argument, with an empty value where they mean none.
        call.resume.take_if(|number| *number == 0);
        call.model.take_if(|model| model.trim().is_empty());
        call.tools.take_if(|tools| tools.is_empty());
        let requested = match call.resume {
            Some(number) => tool_context.subagents.agent(number)?.definition,
            None if call.agent.trim().is_empty() => agents::DEFAULT_AGENT.to_owned(),
            None => call.agent,
        };
        // Rules are matched against the definition's own name, so that an alias cannot get around one.
        let catalog = tool_context.extensions.catalog();
        let definition = find_or_suggest(&catalog.agents, &requested)?;
        call.agent = definition.name.clone();
        call.former_names = definition.former_names.clone();
        ensure!(!call.prompt.trim().is_empty(), "the prompt is empty");
        Ok(Box::new(call))
    }
}

/// The prompt cannot list hundreds of agents, so a name that none has is taken as words to search them by.
fn find_or_suggest<'a>(agents: &'a AgentDefinitions, name: &str) -> Result<&'a AgentDefinition> {
    agents.find(name).map_err(|error| {
        let similar = agents.search(name);
        if similar.is_empty() { error } else { anyhow!("there is no agent `{name}`; these may fit:{similar}") }
    })
}

/// A task for a subagent, as the model or a skill gave it.
#[derive(Default, Deserialize)]
pub struct SpawnArguments {
    pub prompt: String,
    pub description: Option<String>,
    #[serde(default)]
    pub agent: String,
    /// Claude Code's name for `agent`, which a hook that rewrites the call may send beside ours.
    pub subagent_type: Option<String>,
    #[serde(default)]
    pub isolated: bool,
    /// The numbers of the board items to hand over.
    #[serde(default)]
    pub notes: Vec<u32>,
    /// The number of an earlier agent to follow up.
    pub resume: Option<u32>,
    pub model: Option<String>,
    pub tools: Option<Vec<String>>,
    /// See [`AgentDefinition::former_names`].
    #[serde(skip)]
    pub former_names: Vec<String>,
}

impl PreparedCall for SpawnArguments {
    fn rule_subject(&self) -> Option<&str> {
        Some(&self.agent)
    }

    fn former_rule_subjects(&self) -> &[String] {
        &self.former_names
    }

    fn preview(&mut self, _: &ToolContext) -> Result<CallPreview> {
        Ok(CallPreview::Code { language: "text", source: format!("{}: {}", self.agent, self.prompt) })
    }

    fn run(self: Box<Self>, run: ToolRun) -> ToolFuture {
        run.subagent_runner.clone().run_subagent(*self, run)
    }
}
