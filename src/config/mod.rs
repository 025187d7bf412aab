//! Settings: where they come from, which of them win, and whether a project's own are trusted.
//!
//! The files and the environment are read once, here. Every other module is handed the resolved [`Settings`].
//! `schema` explains how to add a setting.

pub mod catalogue;
pub mod claude_plugins;
pub mod definition_files;
pub mod demo;
mod diagnostics;
mod dotenv;
mod environment;
pub mod files;
pub mod gemini;
mod hook_switch;
pub mod ignore_rules;
pub mod instruction_settings;
mod key_command;
mod knowledge;
mod limits;
pub mod mcp_servers;
mod model;
mod model_registry;
mod model_section;
mod paths;
pub mod peer_settings;
pub mod presets;
pub mod pricing;
mod rules_and_hooks;
mod run_flags;
mod sandbox;
mod schema;
mod sections;
mod settings_file;
pub mod setup;
mod sources;
mod throwaway;
pub mod trust;
mod ui;
mod update;
mod webhook;

use std::ffi::OsString;
use std::sync::Arc;

use anyhow::Result;

pub use diagnostics::DiagnosticCommand;
pub use environment::Environment;
pub use hook_switch::HookSwitch;
pub use key_command::{CommandKey, KeyCommand, is_well_formed_key};
pub use knowledge::{EmbeddingSource, MemoryMode, MemorySettings, RagSettings};
pub use limits::AgentLimits;
pub use model::{
    DEFAULT_CACHE_MINUTES, Model, NetworkSettings, PromptCacheMode, ProviderEndpoint, WireApi, is_loopback_url,
    parse_base_url,
};
pub use model_registry::{MissingApiKey, ModelRegistry};
pub use paths::Paths;
pub use rules_and_hooks::{HookSpec, RulesAndHooks, as_list};
pub use run_flags::{McpConfigText, RunFlags};
pub use sandbox::SandboxSettings;
pub use schema::{loose_field, settings_schema};
pub use sections::{
    AgePruningMode, CheckpointLimits, CompactionSettings, CronSettings, GoalSettings, HangupAction, SubagentLimits,
    WorkspaceSettings,
};
pub use sources::SettingsSources;
pub use ui::{ColourDepth, NotificationMethod, TERMINAL_VARIABLES, UiSettings, preferred_language};
pub use update::{try_update_user_settings, update_user_settings};
pub use webhook::{WebhookKind, WebhookSettings};

use crate::i18n::{Message, msg};
use crate::protocol::{Effort, ModelProfile, PermissionMode, UserRole};
use crate::text::redact::Secrets;

/// What the command line asks for. It wins over every other source.
#[derive(Default)]
pub struct CliOverrides {
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub demo: bool,
    pub mode: PermissionMode,
    pub role: UserRole,
    pub tools: Option<Vec<String>>,
    pub max_cost: Option<f64>,
    pub added_folders: Vec<String>,
    pub is_throwaway: bool,
    pub flags: RunFlags,
}

/// The settings of one run, from the files, the environment and the command line together.
pub struct Settings {
    pub paths: Paths,
    /// The model to start with.
    pub model: Arc<Model>,
    /// Whether the command line chose the model, in which case it wins over a session's own choice.
    pub model_is_from_cli: bool,
    pub fallback_models: Vec<Arc<Model>>,
    pub side_model: Option<Arc<Model>>,
    pub model_registry: ModelRegistry,
    pub limits: AgentLimits,
    pub context: CompactionSettings,
    pub goal: GoalSettings,
    pub checkpoints: CheckpointLimits,
    pub subagents: SubagentLimits,
    pub workspace: WorkspaceSettings,
    pub cron: CronSettings,
    /// The error is for one that cannot be used without a project's variables, and is reported at each delivery.
    pub webhook: Result<Option<WebhookSettings>, Message>,
    pub memory: MemorySettings,
    pub rag: RagSettings,
    /// Whether the project's own files may be used.
    pub project_trusted: bool,
    /// Whether this is a throwaway container. Only the command line can say so, never a file or a variable.
    pub is_throwaway: bool,
    pub mode: PermissionMode,
    pub role: UserRole,
    pub tools: Option<Vec<String>>,
    /// What `--add-dir` named, as it was typed.
    pub added_folders: Vec<String>,
    pub flags: RunFlags,
    pub diagnostics: Vec<DiagnosticCommand>,
    pub rules_and_hooks: RulesAndHooks,
    /// Claude Code's settings files, trusted or not. A later one wins over an earlier one.
    pub claude_settings: Vec<peer_settings::ClaudeSettings>,
    pub gemini_settings: gemini::GeminiSettings,
    /// It is set if Claude Code's hooks are switched off.
    pub hook_switch: Option<HookSwitch>,
    /// The MCP servers that an editor or `--mcp-config` asked for, in addition to those in files.
    pub given_mcp_servers: Vec<mcp_servers::McpServerConfig>,
    pub sandbox: SandboxSettings,
    pub ui: UiSettings,
    pub on_hangup: HangupAction,
    pub secrets: Secrets,
    /// The variables that hold a key, which no child process may inherit.
    pub api_key_variables: Vec<OsString>,
    pub warnings: Vec<Message>,
}

/// The few settings needed to look after stored data, which a missing key or model must not prevent.
pub struct MaintenanceSettings {
    pub paths: Paths,
    pub checkpoints: CheckpointLimits,
    pub network: NetworkSettings,
    pub secrets: Secrets,
}

impl MaintenanceSettings {
    pub fn resolve(sources: SettingsSources, warnings: &mut Vec<Message>) -> Result<Self> {
        let file = sources.merged(&sources.environment(), warnings)?;
        let (secrets, _) = sources.secrets_and_key_variables();
        Ok(Self {
            checkpoints: file.checkpoints,
            network: file.network.with_absolute_ca_file(&sources.paths),
            secrets,
            paths: sources.paths,
        })
    }
}

impl Settings {
    pub fn resolve(sources: SettingsSources, overrides: CliOverrides) -> Result<Self> {
        let paths = sources.paths.clone();
        let environment = sources.environment();
        let mut warnings = Vec::new();
        let file = if overrides.is_throwaway {
            throwaway::settings_file(&sources, &environment, &mut warnings)?
        } else {
            sources.merged(&environment, &mut warnings)?
        };

        let (secrets, api_key_variables) = sources.secrets_and_key_variables();
        let mut model_registry = ModelRegistry {
            paths: paths.clone(),
            environment: environment.clone(),
            model_section: file.model,
            providers: file.providers,
            model_overrides: file.models,
            catalogue: catalogue::ModelCatalogue::load(&paths, &mut warnings).into(),
            key_commands: sources.key_commands(&secrets),
            set_up: Default::default(),
            network: file.network.with_absolute_ca_file(&paths),
        };
        model_registry.apply_environment()?;
        let model = starting_model(&mut model_registry, &overrides)?;
        if model.endpoint.as_ref().is_some_and(ProviderEndpoint::sends_key_unencrypted) {
            warnings.push(msg!("config-key-unencrypted"));
        }
        let mut resolve_other = |key, name: &str| other_model(&model_registry, &model, key, name, &mut warnings);
        let fallback_models = file.fallback.iter().filter_map(|name| resolve_other("fallback", name)).collect();
        let side_model = file.side_model.and_then(|name| resolve_other("sideModel", &name));

        Ok(Self {
            rules_and_hooks: sources.rules_and_hooks(&mut warnings),
            hook_switch: HookSwitch::read(&sources.claude_settings, sources.project_trusted, &paths),
            claude_settings: sources.claude_settings.clone(),
            gemini_settings: gemini::GeminiSettings::read(&paths),
            given_mcp_servers: overrides.flags.mcp_servers(&paths, &environment, &mut warnings)?,
            limits: file.limits.resolve(&model, overrides.max_cost),
            rag: file.rag.resolve(&model_registry),
            sandbox: file.sandbox.resolve(&paths, &environment),
            ui: file.ui.resolve(&environment),
            on_hangup: file.on_hangup,
            context: file.context,
            goal: file.goal,
            checkpoints: file.checkpoints,
            subagents: file.subagents,
            workspace: file.workspace,
            cron: file.cron,
            webhook: if file.webhook.url.is_some() { sources.webhook().map_err(Message::from) } else { Ok(None) },
            memory: file.memory,
            paths,
            model: Arc::new(model),
            model_is_from_cli: overrides.demo || overrides.model.is_some() || overrides.effort.is_some(),
            fallback_models,
            side_model,
            model_registry,
            project_trusted: sources.project_trusted,
            is_throwaway: overrides.is_throwaway,
            mode: overrides.mode,
            role: overrides.role,
            tools: overrides.tools,
            added_folders: overrides.added_folders,
            flags: overrides.flags,
            diagnostics: file.diagnostics,
            secrets,
            api_key_variables,
            warnings,
        })
    }

    /// The process's environment, together with a trusted project's `.env`.
    pub fn environment(&self) -> &Environment {
        &self.model_registry.environment
    }

    /// The model that the settings name. It is the one to start with, until `/setup` saves another.
    pub fn default_model(&self) -> Arc<Model> {
        self.model_registry.set_up_model().unwrap_or_else(|| self.model.clone())
    }

    /// What a front end shows about working with `model` under these settings.
    pub fn profile(&self, model: &Model) -> ModelProfile {
        let window = model.context_window();
        let summary_threshold = window * self.context.summary_percent / 100;
        ModelProfile {
            workspace: self.paths.workspace.clone(),
            workspace_name: self.paths.display_with_tilde(&self.paths.workspace),
            model: model.name.clone(),
            model_id: model.id(),
            effort: model.effort,
            efforts: model.supported_efforts(),
            demo: model.is_demo(),
            context_window: window,
            compaction_threshold: summary_threshold.min(window - model.reserved_output_tokens(window)),
            price: model.pricing().map(|pricing| pricing.list_price(jiff::Timestamp::now().as_millisecond())),
            plan: model.is_on_plan(),
            caps: self.limits.cost_caps,
        }
    }
}

fn starting_model(registry: &mut ModelRegistry, overrides: &CliOverrides) -> Result<Model> {
    let model = if overrides.demo {
        ModelRegistry::demo_model()
    } else {
        registry.initial_model(overrides.model.as_deref())?
    };
    if overrides.effort.is_some() { model.with_effort(overrides.effort) } else { Ok(model) }
}

/// The fallback or side model that the setting `key` names. One that cannot be used is only a warning.
fn other_model(
    registry: &ModelRegistry,
    main_model: &Model,
    key: &'static str,
    name: &str,
    warnings: &mut Vec<Message>,
) -> Option<Arc<Model>> {
    // The demo neither falls back to a real model nor spends money on one.
    if main_model.is_demo() {
        return None;
    }
    match registry.resolve_by_name(name, main_model) {
        Ok(model) => Some(Arc::new(model)),
        Err(error) => {
            warnings.push(msg!("config-key-names-model", key = key, name = name).because(error));
            None
        }
    }
}

#[cfg(test)]
mod tests;
