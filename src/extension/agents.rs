//! Subagent definitions: two built in, and those that users write for us or for another agent.

use std::path::PathBuf;

use anyhow::Result;

use super::agent_formats::{AgentFileReader, from_markdown};
use super::plugins::Plugin;
use super::skills::{MAX_SUGGESTIONS, Skills};
use super::{ExtensionLoadErrors, listing};
use crate::config::definition_files::{DefinitionDialect, DefinitionFile};
use crate::config::gemini::GeminiSettings;
use crate::config::{HookSpec, Paths};
use crate::i18n::{Context, Message, msg};
use crate::text::front_matter::FrontMatterDocument;
use crate::text::{did_you_mean, markdown_preview, search_terms};

pub const DEFAULT_AGENT: &str = "worker";
const BUILT_IN: [&str; 2] =
    [include_str!("../../assets/agents/explorer.md"), include_str!("../../assets/agents/worker.md")];
/// The names that other programs give to our built-in agents, which models and files may use.
const ALIASES: [(&str, &str); 4] =
    [("explore", "explorer"), ("plan", "explorer"), ("general", "worker"), ("general-purpose", "worker")];
const DESCRIPTION_BYTES: usize = 300;

/// A kind of subagent: its prompt, and the limits that it works under.
#[derive(Clone, Default)]
pub struct AgentDefinition {
    pub name: String,
    /// What earlier releases called a plugin's agent. Stored sessions and rules may still use these names.
    pub former_names: Vec<String>,
    pub description: String,
    pub prompt: String,
    /// `None` for a built-in agent.
    pub path: Option<PathBuf>,
    /// `None` means all of the parent's tools. An item may be a rule, such as `Bash(git log *)`.
    pub tools: Option<Vec<String>>,
    pub disallowed_tools: Vec<String>,
    /// For one of opencode's agents, its file as it is shown and the rules in its front matter.
    pub opencode_rules: Option<(String, serde_json::Value)>,
    /// These hold for this agent alone, while it runs.
    pub hooks: Vec<HookSpec>,
    /// The skills whose whole text goes into its first request.
    pub skills: Vec<String>,
    pub model: Option<String>,
    /// If this is set, `model` is used only when the parent's model is this provider's too.
    pub model_provider: Option<&'static str>,
    pub max_steps: Option<u32>,
    pub read_only: bool,
    pub isolated: bool,
}

/// Every agent that can be spawned, in order of precedence.
pub struct AgentDefinitions(pub Vec<AgentDefinition>);

impl AgentDefinitions {
    /// The first definition with a name wins, and the built-in ones come last.
    pub fn load(
        files: Vec<(DefinitionFile, Option<&Plugin>)>,
        paths: &Paths,
        gemini: &GeminiSettings,
        errors: &mut ExtensionLoadErrors,
    ) -> Self {
        let ExtensionLoadErrors { files: warnings, left_out, remarks, .. } = errors;
        let mut definitions = Self(Vec::new());
        for (file, plugin) in files {
            let shown_path = &paths.display_with_tilde(&file.path);
            let mut reader =
                AgentFileReader { file: &file, plugin, shown_path, warnings, unsupported_keys: Vec::new() };
            match reader.read() {
                Ok(Some(agent))
                    if file.dialect == DefinitionDialect::Gemini
                        && let Some(why) = gemini.why_agent_is_off(&agent.name) =>
                {
                    left_out.push((file.path, why));
                }
                Ok(Some(agent)) if definitions.named(&agent.name).is_some() => {
                    left_out.push((file.path, msg!("extension-unused-name-taken", name = agent.name)));
                }
                Ok(Some(agent)) => {
                    for key in reader.unsupported_keys {
                        remarks.push((file.path.clone(), msg!("extension-agent-unsupported-key", key = key)));
                    }
                    definitions.0.push(agent);
                }
                Ok(None) => left_out.push((file.path, msg!("extension-unused-not-a-subagent"))),
                Err(error) => {
                    let cause = Message::from(error);
                    warnings.push(msg!("extension-agent-left-out", path = shown_path, cause = &cause));
                    left_out.push((file.path, cause));
                }
            }
        }
        for text in BUILT_IN {
            if let Ok(definition) = FrontMatterDocument::parse(text).and_then(|document| from_markdown(&document)) {
                definitions.add_if_new(definition);
            }
        }
        definitions
    }

    /// Finds an agent by its name, by an alias, or by its name without its plugin's.
    pub fn find(&self, name: &str) -> Result<&AgentDefinition> {
        let alias = ALIASES.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(name));
        self.named(name.trim())
            .or_else(|| alias.and_then(|(_, our_name)| self.named(our_name)))
            .or_else(|| self.0.iter().find(|agent| agent.former_names.iter().any(|former| former == name)))
            .or_else(|| self.0.iter().find(|agent| agent.name.ends_with(&format!(":{name}"))))
            .with_context(|| {
                let hint = did_you_mean(name, self.0.iter().map(|agent| &*agent.name));
                msg!("extension-no-such-agent", name = name, hint = hint)
            })
    }

    /// Lists the user's agents for the system prompt. The built-in ones are in the description of `spawn`.
    pub fn listing(&self, max_bytes: usize) -> String {
        let custom = self.0.iter().filter(|agent| agent.path.is_some());
        let entries: Vec<_> = custom.map(|agent| (&*agent.name, &*agent.description)).collect();
        listing::fit(&entries, DESCRIPTION_BYTES, max_bytes, "give spawn a few words as agent to search them")
    }

    /// A line for the model about each of the agents that share the most words with `query`.
    pub fn search(&self, query: &str) -> String {
        let found = search_terms::best_matches(
            query,
            self.0.iter(),
            |agent| (&agent.name, &agent.description),
            MAX_SUGGESTIONS,
        );
        let mut lines = String::new();
        for agent in found {
            lines += &format!("\n- {}: {}", agent.name, markdown_preview(&agent.description, DESCRIPTION_BYTES));
        }
        lines
    }

    /// Gives the skills that each agent lists their full names, and warns of those that cannot be preloaded.
    pub(super) fn resolve_skills(&mut self, skills: &Skills, paths: &Paths, errors: &mut ExtensionLoadErrors) {
        for agent in &mut self.0 {
            let Some(file) = &agent.path else { continue };
            for name in std::mem::take(&mut agent.skills) {
                // A plugin's agent means that plugin's skill before any other.
                let in_plugin =
                    agent.name.split_once(':').and_then(|(plugin, _)| skills.find(&format!("{plugin}:{name}")));
                let path = paths.display_with_tilde(file);
                match in_plugin.or_else(|| skills.find(&name)) {
                    Some(skill) if agent.skills.contains(&skill.name) => {}
                    Some(skill) if skill.is_model_invocable => agent.skills.push(skill.name.clone()),
                    Some(_) => errors.files.push(msg!("extension-agent-manual-skill", path = path, name = name)),
                    None if let Some(why) = errors.why_skill_is_off(&name) => {
                        errors.files.push(msg!("extension-agent-skill-off", path = path, name = name, why = why));
                    }
                    None => errors.files.push(msg!("extension-agent-missing-skill", path = path, name = name)),
                }
            }
        }
    }

    fn named(&self, name: &str) -> Option<&AgentDefinition> {
        self.0.iter().find(|agent| agent.name.eq_ignore_ascii_case(name))
    }

    fn add_if_new(&mut self, definition: AgentDefinition) {
        if self.named(&definition.name).is_none() {
            self.0.push(definition);
        }
    }
}
