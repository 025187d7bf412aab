//! `skill`: loads a skill's instructions for the model.

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{PreparedCall, Tool, ToolArguments, ToolContext, ToolFuture, ToolRun};
use crate::protocol::ToolAccess;

/// The `skill` tool.
pub struct SkillTool;

impl Tool for SkillTool {
    fn name(&self) -> &'static str {
        "skill"
    }

    fn description(&self) -> &'static str {
        "Load a skill's instructions before a task that it fits."
    }

    fn parameters(&self) -> Value {
        json!({
            "type": "object",
            "properties": {"name": {"type": "string"}, "arguments": {"type": "string"}},
            "required": ["name"],
        })
    }

    fn access(&self) -> ToolAccess {
        ToolAccess::Read
    }

    /// A skill may ask to be run in a subagent.
    fn may_start_subagent(&self) -> bool {
        true
    }

    fn prepare(&self, arguments: ToolArguments, tool_context: &ToolContext) -> Result<Box<dyn PreparedCall>> {
        let SkillCall { name, arguments, .. } = arguments.parse()?;
        let catalog = tool_context.extensions.catalog();
        let Some(skill) = catalog.skills.find(&name) else {
            if let Some(why) = catalog.why_skill_is_off(&name) {
                bail!("the skill `{name}` cannot be used: {why}");
            }
            let similar = catalog.skills.search(&name);
            ensure!(!similar.is_empty(), "there is no skill `{name}`");
            let listing: String =
                similar.iter().map(|skill| format!("\n- {}: {}", skill.name, skill.description)).collect();
            bail!("there is no skill `{name}`; these may fit:{listing}");
        };
        ensure!(skill.is_model_invocable, "only the user can start {}, with /{0}", skill.name);
        Ok(Box::new(SkillCall { name: skill.name.clone(), arguments, former_names: skill.former_names.clone() }))
    }
}

#[derive(Deserialize)]
struct SkillCall {
    #[serde(alias = "skill")]
    name: String,
    #[serde(default, alias = "args")]
    arguments: String,
    #[serde(skip)]
    former_names: Vec<String>,
}

impl PreparedCall for SkillCall {
    fn rule_subject(&self) -> Option<&str> {
        Some(&self.name)
    }

    fn former_rule_subjects(&self) -> &[String] {
        &self.former_names
    }

    fn run(self: Box<Self>, run: ToolRun) -> ToolFuture {
        run.subagent_runner.clone().apply_skill(self.name, self.arguments, run)
    }
}
