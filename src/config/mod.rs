//! Settings: where they come from, which of them win, and whether a project's own are trusted.
//!
//! What the environment says of settings is read once, here; everything else is handed resolved [`Settings`].

pub mod catalogue;
mod dotenv;
mod environment;
pub mod files;
mod guards;
pub mod ignores;
mod knowledge;
mod look;
mod model;
mod places;
pub mod presets;
mod roster;
mod sandbox;
mod schema;
mod sections;
pub mod servers;
pub mod shelves;
mod sources;
pub mod tariff;
pub mod trust;
mod update;

use std::ffi::OsString;
use std::sync::Arc;

use anyhow::{Context, Result};

pub use environment::Environment;
pub use guards::{Guards, HookSpec, items};
pub use knowledge::{Embedding, MemoryMode, MemorySettings, RagSettings};
pub use look::{Colours, Look, Notify, wants_chinese};
pub use model::{Api, CacheMode, DEFAULT_CACHE_MINUTES, Endpoint, Model, Network, is_on_this_machine, parse_base_url};
pub use places::Places;
pub use roster::Roster;
pub use sandbox::SandboxSettings;
pub use schema::field;
pub use sections::{AgePruning, CheckpointLimits, ContextLimits, CronSettings, GoalSettings, SubagentLimits};
pub use sources::Sources;
pub use update::update_section;

use crate::protocol::{Caps, Effort, Money, PermissionMode, Profile, Role};
use crate::text::redact::Secrets;

/// What the command line asks for. It wins over every other source.
#[derive(Default)]
pub struct Overrides {
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub demo: bool,
    pub mode: PermissionMode,
    pub role: Role,
    pub tools: Option<Vec<String>>,
    pub max_cost: Option<f64>,
}

pub struct Settings {
    pub places: Places,
    /// The one to start with.
    pub model: Arc<Model>,
    /// Whether the command line chose it, in which case it wins over a session's own choice.
    pub model_is_forced: bool,
    pub fallback: Vec<Arc<Model>>,
    pub side_model: Option<Arc<Model>>,
    pub roster: Roster,
    pub limits: Limits,
    pub context: ContextLimits,
    pub goal: GoalSettings,
    pub checkpoints: CheckpointLimits,
    pub subagents: SubagentLimits,
    pub cron: CronSettings,
    pub memory: MemorySettings,
    pub rag: RagSettings,
    /// Whether the project's own files may be used.
    pub trusted: bool,
    pub mode: PermissionMode,
    pub role: Role,
    pub tools: Option<Vec<String>>,
    pub guards: Guards,
    /// From an editor, besides those in files.
    pub given_servers: Vec<servers::ServerSpec>,
    pub sandbox: SandboxSettings,
    pub look: Look,
    pub secrets: Secrets,
    /// The variables that hold a key, which no child process may inherit.
    pub key_variables: Vec<OsString>,
    pub warnings: Vec<String>,
}

/// What is needed to look after stored data, which a missing key or model must not prevent.
pub struct Housekeeping {
    pub places: Places,
    pub checkpoints: CheckpointLimits,
    pub network: Network,
    pub secrets: Secrets,
}

impl Housekeeping {
    pub fn resolve(sources: Sources, warnings: &mut Vec<String>) -> Result<Self> {
        let file = sources.merged(&sources.environment(), warnings)?;
        Ok(Self {
            checkpoints: file.checkpoints,
            network: located(file.network, &sources.places),
            secrets: sources.keys().0,
            places: sources.places,
        })
    }
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub max_steps: u32,
    pub max_tokens: u64,
    pub caps: Caps,
    pub max_retries: u32,
    pub requests_per_minute: Option<usize>,
    pub max_result_bytes: usize,
}

impl Settings {
    pub fn resolve(sources: Sources, overrides: Overrides) -> Result<Self> {
        let (places, environment) = (sources.places.clone(), sources.environment());
        let mut warnings = Vec::new();
        let file = sources.merged(&environment, &mut warnings)?;
        let catalogue = catalogue::Catalogue::load(&places, &mut warnings).into();
        let (configured, providers, models, network) =
            (file.model, file.providers, file.models, located(file.network, &places));
        let mut roster = Roster {
            places: places.clone(),
            environment: environment.clone(),
            configured,
            providers,
            models,
            catalogue,
            network,
        }
        .with_environment()?;
        let mut model = if overrides.demo { Roster::demo() } else { roster.first(overrides.model.as_deref())? };
        if overrides.effort.is_some() {
            model = model.with_effort(overrides.effort)?;
        }
        if model
            .endpoint
            .as_ref()
            .is_some_and(|it| it.key.is_some() && it.base_url.scheme() == "http" && !it.on_this_machine)
        {
            warnings
                .push("the API key travels unencrypted, because the model's address begins with http://".to_owned());
        }
        // The demo neither falls back to a real model nor spends on one.
        let other = |key: &str, name: &String| {
            roster.named(name, &model).map(Arc::new).with_context(|| format!("`{key}` names {name}"))
        };
        let fallback = file.fallback.iter().filter(|_| !model.is_demo()).map(|name| other("fallback", name));
        let fallback =
            fallback.filter_map(|found| found.map_err(|error| warnings.push(format!("{error:#}"))).ok()).collect();
        let side_model = file.side_model.iter().find(|_| !model.is_demo()).map(|name| other("sideModel", name));
        let side_model = side_model.and_then(|found| found.map_err(|error| warnings.push(format!("{error:#}"))).ok());

        let currency = file.limits.currency.or(model.tariff().map(|tariff| tariff.currency())).unwrap_or_default();
        let cap = |amount: Option<f64>| amount.map(|amount| Money::new(amount, currency));
        let session = cap(overrides.max_cost.or(file.limits.max_cost));
        let limits = Limits {
            max_steps: file.limits.max_steps.unwrap_or(50),
            max_tokens: file.limits.max_tokens.unwrap_or(500_000),
            caps: Caps { turn: cap(file.limits.max_turn_cost), session, day: cap(file.limits.max_day_cost) },
            max_retries: file.limits.max_retries.unwrap_or(5),
            requests_per_minute: file.limits.requests_per_minute,
            max_result_bytes: file.limits.max_result_bytes.unwrap_or(30_000),
        };
        let look = Look::resolve(file.ui, &environment);
        let (secrets, key_variables) = sources.keys();
        let model_is_forced = overrides.demo || overrides.model.is_some() || overrides.effort.is_some();
        let Overrides { mode, role, tools, .. } = overrides;
        Ok(Self {
            guards: sources.guards(&mut warnings),
            given_servers: Vec::new(),
            memory: file.memory,
            rag: file.rag.resolve(&roster),
            sandbox: file.sandbox.resolve(&places, &environment),
            places,
            model: Arc::new(model),
            model_is_forced,
            fallback,
            side_model,
            roster,
            limits,
            context: file.context,
            goal: file.goal,
            checkpoints: file.checkpoints,
            subagents: file.subagents,
            cron: file.cron,
            trusted: sources.project_trusted,
            mode,
            role,
            tools,
            look,
            secrets,
            key_variables,
            warnings,
        })
    }

    /// With a trusted project's `.env`.
    pub fn environment(&self) -> &Environment {
        &self.roster.environment
    }

    pub fn profile(&self, model: &Model) -> Profile {
        let window = model.context_window();
        Profile {
            workspace: self.places.workspace.clone(),
            workspace_name: self.places.with_tilde(&self.places.workspace),
            model: model.name.clone(),
            model_id: model.id(),
            effort: model.effort,
            efforts: model.efforts(),
            demo: model.is_demo(),
            context_window: window,
            summary_at: (window * self.context.summary_percent / 100).min(window - model.reply_room(window)),
            price: model.tariff().map(|tariff| tariff.list_price()),
            caps: self.limits.caps,
        }
    }
}

fn located(network: Network, places: &Places) -> Network {
    Network { ca_file: network.ca_file.map(|path| places.absolute(&path.to_string_lossy())), ..network }
}

#[cfg(test)]
mod tests;
