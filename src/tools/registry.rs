//! The list of built-in tools, and the set of tools that one agent is offered.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use anyhow::{Error, Result, anyhow, bail};
use serde_json::{Map, Value};

use super::external::ExternalToolCall;
use super::{PreparedCall, SubagentToolScope, Tool, ToolArguments, ToolContext, ToolKind};
use super::{ask_user, cron, discovery, files, memory, rag, shell, skill, subagent, todo, web};
use crate::config::{Model, Settings};
use crate::extension::Extensions;
use crate::extension::external::ExternalTool;
use crate::i18n::msg;
use crate::policy::PermissionGate;
use crate::protocol::{APPLY_PATCH, EDIT_TOOLS, ToolAccess, ToolCall, ToolSpec};
use crate::sorting::CompactCollect;
use crate::text::did_you_mean;

/// Every built-in tool. A request lists them by name, whatever their order here.
const BUILT_IN: &[&dyn Tool] = &[
    &files::read_file::ReadFileTool,
    &files::write_file::WriteFileTool,
    &files::edit_file::EditFileTool,
    &files::patch::ApplyPatchTool,
    &files::glob::GlobTool,
    &files::grep::GrepTool,
    &shell::bash::BashTool,
    &shell::job::JobTool,
    &shell::run_python::RunPythonTool,
    &todo::TodoTool,
    &ask_user::AskUserTool,
    &subagent::spawn::SpawnTool,
    &subagent::review::SubagentTool,
    &subagent::board::BoardTool,
    &memory::MemoryTool,
    &rag::RagTool,
    &skill::SkillTool,
    &web::search::WebSearchTool,
    &web::fetch::WebFetchTool,
    &discovery::ToolSearchTool,
    &discovery::ToolInvokeTool,
    &cron::CronTool,
];

/// Finds a built-in tool, whether or not any agent is offered it.
pub fn built_in_tool(name: &str) -> Option<&'static dyn Tool> {
    BUILT_IN.iter().copied().find(|tool| tool.name() == name)
}

/// The access of a built-in tool.
pub fn access_of(name: &str) -> Option<ToolAccess> {
    built_in_tool(name).map(Tool::access)
}

/// The kind of any tool. Nothing is known of what an external one does.
pub fn kind_of(name: &str) -> ToolKind {
    built_in_tool(name).map_or(ToolKind::Other, Tool::kind)
}

/// A built-in tool with its spec, which is built once, when it is first wanted.
struct RegisteredTool {
    tool: &'static dyn Tool,
    spec: OnceLock<ToolSpec>,
}

impl RegisteredTool {
    fn new(tool: &'static dyn Tool) -> Self {
        Self { tool, spec: OnceLock::new() }
    }

    fn spec(&self) -> &ToolSpec {
        self.spec.get_or_init(|| ToolSpec {
            name: self.tool.name().to_owned(),
            description: self.tool.description().to_owned(),
            parameters: self.tool.parameters(),
        })
    }
}

type ToolFilter = Arc<dyn Fn(&str, ToolAccess) -> bool + Send + Sync>;

/// The tools that one agent is offered.
#[derive(Clone)]
pub struct ToolRegistry {
    /// Sorted by name, because the tools head the cached prefix of every request.
    built_in: BTreeMap<&'static str, Arc<RegisteredTool>>,
    /// Every filter so far. They are applied to the tools of servers and plugins each time, since those come and go.
    filters: Vec<ToolFilter>,
    /// Whether the user named the tools. They are then offered whichever the model is.
    is_chosen_by_user: bool,
    /// The gate that the tools were chosen by, which can say why one is missing.
    gate: Option<Arc<PermissionGate>>,
}

impl ToolRegistry {
    /// The tools that the gate offers, narrowed to `only` if given.
    pub fn new(gate: &PermissionGate, only: Option<&[String]>) -> Result<Self> {
        check_tool_names(only.unwrap_or_default())?;
        let built_in =
            BUILT_IN.iter().map(|&tool| (tool.name(), Arc::new(RegisteredTool::new(tool)))).compact_collect();
        let gate = Arc::new(gate.clone());
        let all = Self { built_in, filters: Vec::new(), is_chosen_by_user: only.is_some(), gate: Some(gate.clone()) };
        let only = only.map(<[String]>::to_vec);
        Ok(all.filtered(move |name, access| {
            let is_selected = only.as_ref().is_none_or(|only| only.iter().any(|selector| selects(selector, name)));
            gate.is_tool_visible(name, access) && is_selected
        }))
    }

    /// Without the tools whose features the settings turn off.
    pub fn for_settings(&self, settings: &Settings) -> Self {
        let disabled: Vec<_> =
            BUILT_IN.iter().filter(|tool| !tool.is_enabled(settings)).map(|tool| tool.name()).collect();
        self.filtered(move |name, _| !disabled.contains(&name))
    }

    /// Without the tools that wait for the user.
    pub fn for_unattended_session(&self) -> Self {
        self.filtered(|name, _| !built_in_tool(name).is_some_and(Tool::needs_user))
    }

    /// Without the tools that such a subagent must not or cannot use.
    pub fn for_subagent(&self, limits: SubagentToolScope) -> Self {
        self.filtered(move |name, access| match built_in_tool(name) {
            Some(tool) => tool.is_available_to_subagent(limits),
            None => limits.allows(access),
        })
    }

    /// Without the tools that a scheduled job must not use.
    pub fn for_scheduled_job(&self) -> Self {
        self.filtered(|name, _| built_in_tool(name).is_none_or(Tool::is_available_to_scheduled_job))
    }

    /// With only the tools that `keep` accepts. The two discovery tools stay, since they lead only to what is left.
    pub fn filtered(&self, keep: impl Fn(&str, ToolAccess) -> bool + Send + Sync + 'static) -> Self {
        let mut narrowed = self.clone();
        narrowed.built_in.retain(|name, entry| is_discovery_tool(name) || keep(name, entry.tool.access()));
        narrowed.filters.push(Arc::new(keep));
        narrowed
    }

    /// The specs of the built-in tools that this model is offered, apart from the two discovery tools.
    pub fn specs(&self, model: &Model) -> Vec<ToolSpec> {
        let unlisted = self.unlisted_edit_tools(model);
        let specs = self.built_in.values().map(|entry| entry.spec());
        specs.filter(|spec| !is_discovery_tool(&spec.name) && !unlisted.contains(&&*spec.name)).cloned().collect()
    }

    /// A model is offered one way to change files. The other still works, since after a switch of model the new one
    /// may copy the calls that it finds in the conversation.
    fn unlisted_edit_tools(&self, model: &Model) -> &'static [&'static str] {
        let has_both = self.has_built_in(APPLY_PATCH) && EDIT_TOOLS.iter().any(|name| self.has_built_in(name));
        if self.is_chosen_by_user || !has_both {
            &[]
        } else if model.prefers_patches() {
            &EDIT_TOOLS
        } else {
            &[APPLY_PATCH]
        }
    }

    fn patch_command_error(&self, model: &Model) -> Error {
        let mut names: Vec<_> = self.specs(model).into_iter().map(|spec| spec.name).collect();
        names.retain(|name| kind_of(name) == ToolKind::Edit);
        if names.is_empty() {
            return anyhow!("apply_patch is not a command here, and you have no tool that changes files");
        }
        anyhow!("apply_patch is not a command here, so nothing ran; call the tool {} instead", names.join(" or "))
    }

    /// The specs of the two tools through which the deferred ones are reached.
    pub fn discovery_specs(&self) -> Vec<ToolSpec> {
        self.built_in.values().map(|entry| entry.spec()).filter(|spec| is_discovery_tool(&spec.name)).cloned().collect()
    }

    pub fn allows(&self, name: &str, access: ToolAccess) -> bool {
        self.filters.iter().all(|keep| keep(name, access))
    }

    pub fn external_tools(&self, extensions: &Extensions) -> Vec<Arc<ExternalTool>> {
        extensions.tools().into_iter().filter(|tool| self.allows(&tool.spec.name, tool.access)).collect()
    }

    pub fn has_built_in(&self, name: &str) -> bool {
        self.built_in.contains_key(name)
    }

    pub fn supports_parallel(&self, name: &str) -> bool {
        self.built_in.get(name).is_some_and(|entry| entry.tool.supports_parallel())
    }

    /// Returns the access that the call needs, and the call ready to be checked and run.
    pub fn prepare(
        &self,
        call: &ToolCall,
        model: &Model,
        tool_context: &ToolContext,
    ) -> Result<(ToolAccess, Box<dyn PreparedCall>)> {
        let given: Map<String, Value> = serde_json::from_str(&call.arguments)?;
        if let Some(entry) = self.built_in.get(call.name.as_str()) {
            let prepared = entry.tool.prepare(ToolArguments::new(given, &entry.spec().parameters), tool_context)?;
            if call.name == "bash" && prepared.command().is_some_and(files::patch::is_patch_command) {
                return Err(self.patch_command_error(model));
            }
            return Ok((prepared.access().unwrap_or(entry.tool.access()), prepared));
        }
        let disabled = built_in_tool(&call.name).filter(|tool| !tool.is_enabled(&tool_context.settings));
        if let Some(advice) = disabled.and_then(Tool::how_to_enable) {
            bail!(advice);
        }
        let external_tools = self.external_tools(&tool_context.extensions);
        let Some(tool) = external_tools.iter().find(|tool| tool.spec.name == call.name) else {
            let hint = match self.gate.as_ref().and_then(|gate| gate.denial_of_whole_tool(&call.name)) {
                Some(reason) => format!(", because {reason}"),
                None => did_you_mean(&call.name, external_tools.iter().map(|tool| &*tool.spec.name)).to_string(),
            };
            let names: Vec<_> = self.specs(model).into_iter().map(|spec| spec.name).collect();
            bail!("there is no tool `{}`{hint}; the tools are: {}", call.name, names.join(", "));
        };
        Ok((tool.access, Box::new(ExternalToolCall::new(tool.clone(), given))))
    }
}

/// A name with `__` belongs to a server or a plugin, whose tools are not known yet.
fn check_tool_names(names: &[String]) -> Result<()> {
    let Some(unknown) = names.iter().find(|name| !name.contains("__") && built_in_tool(name).is_none()) else {
        return Ok(());
    };
    let known: Vec<_> = BUILT_IN.iter().map(|tool| tool.name()).collect();
    let hint = did_you_mean(unknown, known.iter().copied());
    bail!(msg!("tool-unknown-in-flag", name = unknown, hint = hint, tools = known.join(", ")))
}

/// A selector is a tool's name, or a prefix such as `mcp__server` that stands for all the tools of a server.
fn selects(selector: &str, name: &str) -> bool {
    name.strip_prefix(selector).is_some_and(|rest| rest.is_empty() || rest.starts_with("__"))
}

fn is_discovery_tool(name: &str) -> bool {
    [discovery::TOOL_SEARCH, discovery::TOOL_INVOKE].contains(&name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all_tools() -> ToolRegistry {
        let built_in = BUILT_IN.iter().map(|&tool| (tool.name(), Arc::new(RegisteredTool::new(tool)))).collect();
        ToolRegistry { built_in, filters: Vec::new(), is_chosen_by_user: false, gate: None }
    }

    fn left_out(registry: &ToolRegistry) -> Vec<&'static str> {
        BUILT_IN.iter().map(|tool| tool.name()).filter(|name| !registry.has_built_in(name)).collect()
    }

    #[test]
    fn no_two_tools_share_a_name() {
        assert_eq!(all_tools().built_in.len(), BUILT_IN.len());
    }

    #[test]
    fn a_subagent_is_offered_only_what_it_can_use() {
        let worker = all_tools().for_subagent(SubagentToolScope { may_delegate: true, read_only: false });
        assert_eq!(left_out(&worker), ["ask_user", "memory", "cron"]);
        assert!(worker.allows("mcp__db__drop", ToolAccess::Exec));

        let explorer = all_tools().for_subagent(SubagentToolScope { may_delegate: false, read_only: true });
        for name in ["write_file", "edit_file", "apply_patch", "run_python", "spawn", "subagent"] {
            assert!(!explorer.has_built_in(name), "{name}");
        }
        assert!(explorer.has_built_in("bash") && explorer.has_built_in("board"));
        assert!(!explorer.allows("mcp__db__drop", ToolAccess::Exec));
    }

    #[test]
    fn a_scheduled_job_cannot_schedule_another() {
        assert_eq!(left_out(&all_tools().for_scheduled_job()), ["cron"]);
    }
}
