//! The top level of a settings file, which names every section.

use std::collections::BTreeMap;
use std::mem;

use anyhow::{Result, bail};

use super::catalogue::ModelMetadata;
use super::diagnostics::DiagnosticCommand;
use super::knowledge::{MemorySettings, RagSection};
use super::limits::LimitsSection;
use super::model::NetworkSettings;
use super::model_section::ModelSection;
use super::presets;
use super::sandbox::SandboxSection;
use super::schema::{settings_section, variant_names};
use super::sections::{
    CheckpointLimits, CompactionSettings, CronSettings, GoalSettings, HangupAction, SubagentLimits, WorkspaceSettings,
};
use super::ui::UiSection;
use super::webhook::WebhookSection;
use crate::i18n::msg;

settings_section! {
    /// The settings files once they are checked and merged, before the environment and the flags are applied.
    pub struct SettingsFile {
        /// The model to start with, and the service that it is on.
        "model" => pub model: ModelSection, Section(ModelSection::model_keys);
        /// By name, changes to a known provider, or more services.
        "providers" => pub providers: BTreeMap<String, ModelSection>, SectionMap(ModelSection::provider_keys);
        /// By PROVIDER/NAME, the limits and the price of a model.
        "models" => pub models: BTreeMap<String, ModelMetadata>, SectionMap(ModelMetadata::keys);
        /// The models to try in order when the main one fails, each named as for `--model`.
        "fallback" => pub fallback: Vec<String>, List(&Text);
        /// The model that writes summaries and checks goals, named as for `--model`.
        "sideModel" => pub side_model: Option<String>, Text;
        /// How services are reached.
        "network" => pub network: NetworkSettings, Section(NetworkSettings::keys);
        /// Limits on steps, tokens, cost and requests.
        "limits" => pub limits: LimitsSection, Section(LimitsSection::keys);
        /// When the conversation is pruned and summarised to fit the context window.
        "context" => pub context: CompactionSettings, Section(CompactionSettings::keys);
        /// A check that must pass before a turn ends.
        "goal" => pub goal: GoalSettings, Section(GoalSettings::keys);
        /// Commands that check files after an edit. The model is told only of new problems.
        "diagnostics" => pub diagnostics: Vec<DiagnosticCommand>, List(&Section(DiagnosticCommand::keys));
        /// The copies of files that a rewind restores.
        "checkpoints" => pub checkpoints: CheckpointLimits, Section(CheckpointLimits::keys);
        /// The look and the language of the screen.
        "ui" => pub ui: UiSection, Section(UiSection::keys);
        /// Whether closing the terminal stops a running turn, or leaves it to finish in the background.
        "onHangup" => pub on_hangup: HangupAction, OneOfComputed(variant_names::<HangupAction>);
        /// By command, the keys that run it. An empty list unbinds it.
        "keys" => _keys: (), ParsedElsewhere;
        /// Limits on subagents.
        "subagents" => pub subagents: SubagentLimits, Section(SubagentLimits::keys);
        /// Private copies of the folder, for isolated subagents and for a bisect.
        "workspace" => pub workspace: WorkspaceSettings, Section(WorkspaceSettings::keys);
        /// Scheduled jobs.
        "cron" => pub cron: CronSettings, Section(CronSettings::keys);
        /// Where the results of scheduled jobs are sent. A project's settings cannot set it.
        "webhook" => pub webhook: WebhookSection, Section(WebhookSection::keys);
        /// The knowledge base.
        "rag" => pub rag: RagSection, Section(RagSection::keys);
        /// What the agent remembers between sessions.
        "memory" => pub memory: MemorySettings, Section(MemorySettings::keys);
        /// The lists `deny`, `ask` and `allow`, of rules such as "Bash(ls *)".
        "permissions" => _permissions: (), ParsedElsewhere;
        /// By event, the commands to run, in Claude Code's format.
        "hooks" => _hooks: (), ParsedElsewhere;
        /// What commands may write to and reach.
        "sandbox" => pub sandbox: SandboxSection, Section(SandboxSection::keys);
        /// By name, MCP servers, each with a `command` or a `url`.
        "mcpServers" => _mcp_servers: (), ParsedElsewhere;
        /// By name, which plugins are switched on.
        "plugins" => _plugins: (), ParsedElsewhere;
    }
}

impl SettingsFile {
    /// Puts the names of providers in lower case, which is how they are looked up.
    pub fn normalize_provider_names(&mut self) {
        for (name, section) in mem::take(&mut self.providers) {
            self.providers.insert(name.to_lowercase(), section);
        }
        for (id, metadata) in mem::take(&mut self.models) {
            let id = match id.split_once('/') {
                Some((provider, name)) => format!("{}/{name}", provider.to_lowercase()),
                None => id,
            };
            self.models.insert(id, metadata);
        }
        if let Some(provider) = &mut self.model.provider {
            provider.make_ascii_lowercase();
        }
    }

    /// Checks what can only be judged once the files are merged.
    pub fn validate(&self) -> Result<()> {
        if let Some(provider) = &self.model.provider {
            let mut known: Vec<&str> = presets::names();
            known.extend(self.providers.keys().map(String::as_str));
            known.push(presets::CUSTOM);
            if !known.contains(&provider.as_str()) {
                bail!(msg!("config-unknown-provider", names = known.join(", ")));
            }
        }
        if self.diagnostics.iter().any(|item| item.command.is_empty()) {
            bail!(msg!("project-diagnostics-without-command"));
        }
        for (id, metadata) in &self.models {
            check_price(&format!("models.{id}"), metadata)?;
        }
        check_price("model", &self.model.metadata)?;
        if let Some(id) = self.models.keys().find(|id| !id.contains('/')) {
            bail!(msg!("config-model-id-without-provider", name = id));
        }
        Ok(())
    }
}

fn check_price(section: &str, metadata: &ModelMetadata) -> Result<()> {
    if let Some(missing) = metadata.price.as_ref().and_then(|price| price.missing_key()) {
        bail!(msg!("config-price-incomplete", section = section, missing = missing));
    }
    Ok(())
}
