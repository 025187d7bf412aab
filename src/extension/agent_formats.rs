//! Reads the file of one agent, as it is written for Claude Code, Codex, opencode or Gemini CLI.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::agents::AgentDefinition;
use super::plugins::Plugin;
use crate::config::definition_files::{DefinitionDialect, DefinitionFile};
use crate::config::{HookSpec, RulesAndHooks};
use crate::i18n::{Context, Message, msg};
use crate::protocol::{APPLY_PATCH, HookEvent, our_name};
use crate::text::front_matter::FrontMatterDocument;

/// Keys that other programs act on and we do not.
const UNSUPPORTED_KEYS: [&str; 3] = ["mcpServers", "memory", "timeout_mins"];
/// Gemini CLI's tools that have another name here.
const GEMINI_TOOLS: [(&str, &str); 9] = [
    ("run_shell_command", "bash"),
    ("read_many_files", "read_file"),
    ("list_directory", "glob"),
    ("grep_search", "grep"),
    ("search_file_content", "grep"),
    ("replace", "edit_file"),
    ("google_web_search", "web_search"),
    ("write_todos", "todo"),
    ("activate_skill", "skill"),
];
/// Gemini CLI's names for a size of model, which no provider knows.
const GEMINI_MODEL_SIZES: [&str; 4] = ["auto", "pro", "flash", "flash-lite"];

/// Reads one file, and collects what it has that cannot be used.
pub struct AgentFileReader<'a> {
    pub file: &'a DefinitionFile,
    pub plugin: Option<&'a Plugin>,
    /// The file's path as messages give it.
    pub shown_path: &'a str,
    pub warnings: &'a mut Vec<Message>,
    pub unsupported_keys: Vec<&'static str>,
}

impl AgentFileReader<'_> {
    /// Returns `None` for a definition that is not meant to be a subagent.
    pub fn read(&mut self) -> Result<Option<AgentDefinition>> {
        let file = self.file;
        let text = file.read_text()?;
        let mut definition = if file.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
            from_toml(&text)?
        } else {
            let document = FrontMatterDocument::parse(&text)?;
            if document.text("mode").is_some_and(|mode| mode == "primary") || document.flag("disable")? == Some(true) {
                return Ok(None);
            }
            self.unsupported_keys.extend(UNSUPPORTED_KEYS.into_iter().filter(|key| document.text(key).is_some()));
            let definition = AgentDefinition { hooks: self.read_hooks(&document)?, ..from_markdown(&document)? };
            match file.dialect {
                DefinitionDialect::Opencode => with_opencode_limits(definition, &document, self.shown_path)?,
                DefinitionDialect::Gemini => with_gemini_names(definition, &document)?,
                DefinitionDialect::Claude | DefinitionDialect::Codex | DefinitionDialect::Pi => definition,
            }
        };
        ensure!(!definition.prompt.is_empty() || !definition.description.is_empty(), msg!("extension-agent-empty"));
        if definition.name.is_empty() {
            definition.name.clone_from(&file.name);
        }
        if definition.description.is_empty() {
            definition.description.clone_from(&definition.prompt);
        }
        if let Some(plugin) = self.plugin {
            let name = plugin.qualified_name(&definition.name);
            definition.former_names = plugin.former_names_of(&definition.name, &name);
            definition.name = name;
            definition.prompt = plugin.expand_variables(&definition.prompt);
        }
        Ok(Some(AgentDefinition { path: Some(file.path.clone()), ..definition }))
    }

    /// A `PreToolUse` hook that cannot be used is an error, since it may be all that keeps the agent from writing.
    fn read_hooks(&mut self, document: &FrontMatterDocument) -> Result<Vec<HookSpec>> {
        if self.plugin.is_some() {
            if document.text("hooks").is_some() {
                self.warnings.push(msg!("extension-agent-plugin-hooks", path = self.shown_path));
            }
            return Ok(Vec::new());
        }
        let events = match document.value("hooks")? {
            Value::Object(events) => events,
            Value::Null => return Ok(Vec::new()),
            _ => bail!(msg!("extension-agent-bad-hooks", line = document.line_of("hooks"))),
        };
        let mut parsed = RulesAndHooks::default();
        for (event, groups) in events {
            let is_guard = event.replace(['_', '-'], "").eq_ignore_ascii_case(&HookEvent::PreToolUse.name());
            let mut faults = Vec::new();
            parsed.add_from_file(self.shown_path, &json!({"hooks": {event: groups}}), true, &mut faults);
            let lacks_guard = is_guard && !faults.is_empty();
            self.warnings.extend(faults);
            ensure!(!lacks_guard, msg!("extension-agent-unusable-guard"));
        }
        for hook in parsed.hooks.iter_mut().filter(|hook| hook.event == HookEvent::Stop) {
            hook.event = HookEvent::SubagentStop;
            // `Stop` ignores a matcher, and `SubagentStop` would compare it with the agent's name.
            hook.matcher.clear();
        }
        Ok(parsed.hooks)
    }
}

pub fn from_markdown(document: &FrontMatterDocument) -> Result<AgentDefinition> {
    let mut definition = AgentDefinition {
        name: document.text("name").unwrap_or_default(),
        description: document.text("description").unwrap_or_default(),
        prompt: document.body.clone(),
        disallowed_tools: document.list("disallowedTools")?.unwrap_or_default(),
        skills: document.list("skills")?.unwrap_or_default(),
        model: document.text("model"),
        max_steps: match document.text("maxTurns").or(document.text("steps")) {
            Some(steps) => Some(steps.parse().context(msg!("extension-agent-bad-max-turns"))?),
            None => None,
        },
        // Other modes are ignored, because they could give the agent more rights than its parent has.
        read_only: document.text("permissionMode").is_some_and(|mode| mode.eq_ignore_ascii_case("plan")),
        isolated: document.text("isolation").is_some_and(|isolation| isolation.eq_ignore_ascii_case("worktree")),
        ..Default::default()
    };
    match document.value("tools") {
        Ok(Value::Object(switches)) => {
            let disabled = switches.into_iter().filter(|(_, is_enabled)| *is_enabled == false);
            // opencode has also called that tool just `patch`.
            let names = disabled.map(|(tool, _)| if tool == "patch" { APPLY_PATCH.to_owned() } else { tool });
            definition.disallowed_tools.extend(names);
        }
        _ => definition.tools = document.list("tools")?.filter(|tools| tools != &["*"]),
    }
    Ok(definition)
}

/// The gate judges the rules as it does opencode's settings. A tool that is denied whole is also left out.
fn with_opencode_limits(
    mut definition: AgentDefinition,
    document: &FrontMatterDocument,
    file: &str,
) -> Result<AgentDefinition> {
    let rules = json!({
        "tools": document.value("tools").ok().filter(Value::is_object),
        "permission": document.value("permission")?,
        "permissions": document.value("permissions")?,
    });
    let mut denied = Vec::new();
    for section in [&rules["permission"], &rules["permissions"]] {
        match section {
            Value::Object(tools) => {
                let denies_all = |effect: &Value| effect == "deny" || *effect == json!({"*": "deny"});
                denied.extend(tools.iter().filter(|(_, effect)| denies_all(effect)).map(|(tool, _)| tool.clone()));
            }
            Value::Array(listed) => {
                for rule in listed {
                    let tool = rule["action"].as_str().unwrap_or("*").replace("shell", "bash");
                    if rule["effect"] != "deny" {
                        denied.retain(|other| *other != tool);
                    } else if rule["resource"] == "*" {
                        denied.push(tool);
                    }
                }
            }
            Value::Null => {}
            effect => ensure!(
                matches!(effect.as_str(), Some("allow" | "ask" | "deny")),
                msg!("extension-agent-bad-permission")
            ),
        }
    }
    definition.read_only |= denied.iter().any(|tool| our_name(tool) == "edit_file");
    // A wildcard is left to the gate wherever it may have an exception, as in `"*": false` before `read: true`.
    let has_exceptions = rules["tools"].as_object().is_some_and(|switches| switches.values().any(|on| *on == true))
        || !rules["permission"].is_null()
        || !rules["permissions"].is_null();
    if has_exceptions {
        definition.disallowed_tools.retain(|tool| !tool.contains('*') || rules["tools"].get(tool).is_none());
    }
    definition.disallowed_tools.extend(denied.into_iter().filter(|tool| !tool.contains('*')));
    Ok(AgentDefinition { opencode_rules: Some((file.to_owned(), rules)), ..definition })
}

fn with_gemini_names(mut definition: AgentDefinition, document: &FrontMatterDocument) -> Result<AgentDefinition> {
    let is_remote = document.text("kind").is_some_and(|kind| kind.eq_ignore_ascii_case("remote"));
    ensure!(!is_remote && document.text("agent_card_url").is_none(), msg!("extension-agent-remote"));
    ensure!(document.text("policy").is_none(), msg!("extension-agent-policy"));
    definition.tools.take_if(|tools| tools.iter().any(|tool| tool == "*"));
    if let Some(tools) = &mut definition.tools {
        *tools = tools.iter().flat_map(|tool| from_gemini_tool(tool)).collect();
    }
    definition.model.take_if(|model| GEMINI_MODEL_SIZES.contains(&model.as_str()) || model.starts_with("auto-"));
    if definition.model.as_ref().is_some_and(|model| model.starts_with("gemini-")) {
        definition.model_provider = Some("gemini");
    }
    Ok(definition)
}

/// Our names for one of Gemini CLI's tools.
fn from_gemini_tool(tool: &str) -> Vec<String> {
    if let Some((_, ours)) = GEMINI_TOOLS.iter().find(|(theirs, _)| *theirs == tool) {
        return vec![(*ours).to_owned()];
    }
    if let Some(rest) = tool.strip_prefix("mcp_").filter(|rest| !rest.starts_with('_')) {
        // In `mcp_SERVER_TOOL`, any of the underscores may be the one that ends the server's name.
        let splits = rest.match_indices('_').map(|(at, _)| rest.split_at(at));
        let names: Vec<_> = splits.map(|(server, tool)| format!("mcp__{server}_{tool}")).collect();
        return if names.is_empty() { vec![format!("mcp__{rest}")] } else { names };
    }
    // Older releases wrote `SERVER__TOOL`.
    vec![if tool.contains("__") && !tool.starts_with("mcp__") { format!("mcp__{tool}") } else { tool.to_owned() }]
}

/// Reads an agent that was written for Codex.
fn from_toml(text: &str) -> Result<AgentDefinition> {
    let table: Value = toml::from_str(text)?;
    let text = |key: &str| table[key].as_str().map(|text| text.trim().to_owned());
    Ok(AgentDefinition {
        name: text("name").unwrap_or_default(),
        description: text("description").unwrap_or_default(),
        prompt: text("developer_instructions").unwrap_or_default(),
        model: text("model"),
        read_only: text("sandbox_mode").is_some_and(|mode| mode == "read-only"),
        ..Default::default()
    })
}
