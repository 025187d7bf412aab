//! Turns a model's name into a [`Model`], using the settings, the provider presets and the catalogue.
//!
//! The demo model is used only when nothing at all names a model or a service.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use reqwest::header::{HeaderMap, HeaderName};

use super::catalogue::{ModelCatalogue, ModelMetadata};
use super::demo;
use super::key_command::{KeyCommand, is_well_formed_key};
use super::model::{
    Model, NetworkSettings, PromptCacheMode, ProviderEndpoint, WireApi, is_loopback_url, parse_base_url,
};
use super::model_section::ModelSection;
use super::presets::{self, CUSTOM, ProviderPreset};
use super::pricing::TokenRates;
use super::schema::unset_variable_error;
use super::setup::SetUpServices;
use super::{Environment, Paths};
use crate::i18n::{Context, msg};
use crate::protocol::Currency;
use crate::sorting::CompactCollect;

const DEFAULT_STALL_SECONDS: f64 = 120.0;
/// A server that sends keep-alives may be holding back a long tool call. A `stallTimeout` of the user's replaces this too.
const KEEP_ALIVE_STALL_SECONDS: f64 = 600.0;
const HOSTED_FIRST_TOKEN_SECONDS: f64 = 180.0;
/// A local server may have to load the model and then read the prompt on a CPU.
const LOCAL_FIRST_TOKEN_SECONDS: f64 = 900.0;

/// Every model that the settings can reach.
pub struct ModelRegistry {
    pub(super) paths: Paths,
    pub(super) environment: Environment,
    pub(super) model_section: ModelSection,
    pub(super) providers: BTreeMap<String, ModelSection>,
    /// The `models` section: the user's own metadata, by `provider/name`.
    pub(super) model_overrides: BTreeMap<String, ModelMetadata>,
    pub(super) catalogue: RwLock<ModelCatalogue>,
    /// By its text, each `apiKeyCommand` of the settings that are in force.
    pub(super) key_commands: HashMap<String, Arc<KeyCommand>>,
    pub(super) set_up: RwLock<SetUpServices>,
    pub network: NetworkSettings,
}

/// The provider needs a key and has none. On the screen, that leads to the set-up.
#[derive(Debug)]
pub struct MissingApiKey {
    pub provider: String,
}

impl fmt::Display for MissingApiKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.provider)
    }
}

impl ModelRegistry {
    /// Lays the environment's variables over the `model` section.
    pub(super) fn apply_environment(&mut self) -> Result<()> {
        // Metadata without a name is about the service's default model, and must not follow a flag to another model.
        if self.model_section.name.is_none() && self.model_section.metadata != ModelMetadata::default() {
            self.model_section.name = self.resolve(None).ok().filter(|model| !model.is_demo()).map(|model| model.name);
        }
        if let Some(url) = self.environment.get("DEEPTHINK_BASE_URL") {
            parse_base_url(url).with_context(|| msg!("config-bad-base-url-variable"))?;
            self.model_section.set_base_url(url);
        }
        if let Some(key) = self.environment.get("DEEPTHINK_API_KEY") {
            self.model_section.api_key = Some(key.to_owned());
        }
        if let Some(name) = self.environment.get("DEEPTHINK_MODEL").or(self.environment.get("MAIN_MODEL_NAME")) {
            self.model_section.set_model_name(name);
        }
        Ok(())
    }

    /// The model to start with. From here on, the metadata and the key in the `model` section are that model's alone.
    pub(super) fn initial_model(&mut self, flag: Option<&str>) -> Result<Model> {
        let model = self.resolve(flag)?;
        if !model.is_demo() && self.model_section.name.is_none() {
            self.model_section.name = Some(model.name.clone());
        }
        if !model.is_demo() && self.model_section.has_service_settings() && !self.model_section.has_provider_or_url() {
            // Headers beside a key variable are for that variable's provider, even if a flag has chosen another.
            let by_variable = self.preset_of(&self.model_section).map(|preset| preset.name.clone());
            self.model_section.provider = Some(by_variable.unwrap_or_else(|| model.provider.clone()));
        }
        Ok(model)
    }

    /// Resolves a name as `--model` takes it. A name without a provider is a model of the service that `current` is on.
    pub fn resolve_by_name(&self, name: &str, current: &Model) -> Result<Model> {
        let name = name.trim();
        ensure!(!name.is_empty(), msg!("config-model-name-empty"));
        if current.is_demo()
            && let Some(model) = demo::find(name)
        {
            Ok(model)
        } else if self.split_provider_prefix(name).is_some() {
            self.resolve(Some(name))
        } else if current.is_demo() {
            self.resolve(Some(name)).map_err(|_| anyhow!(msg!("config-name-without-provider", name = name)))
        } else {
            self.resolve(Some(&format!("{}/{name}", current.provider)))
        }
    }

    /// A model that is given by its address. On the same server as the main model, it shares that model's key and headers.
    pub(super) fn model_at_url(&self, section: &ModelSection, name: &str) -> Result<Model> {
        let preset = self.preset_of(section);
        let mut endpoint = self.endpoint(section, preset, name)?;
        if endpoint.api_key.is_none()
            && let Some(main) = self.resolve(None).ok().and_then(|model| model.endpoint)
            && main.base_url.origin() == endpoint.base_url.origin()
        {
            endpoint.api_key = main.api_key;
            endpoint.key_command = main.key_command;
            endpoint.headers = main.headers;
        }
        let provider = preset.map_or(CUSTOM, |preset| &preset.name);
        Ok(build_model(provider, name, Some(endpoint), ModelMetadata::default(), section))
    }

    pub fn demo_model() -> Model {
        Self::scripted_model("demo", 3.0)
    }

    /// A model of the demo's. `input_price` is in dollars for a million tokens, and the other prices follow from it.
    pub(super) fn scripted_model(name: &str, input_price: f64) -> Model {
        let price = TokenRates {
            input: Some(input_price),
            output: Some(input_price * 5.0),
            cache_read: Some(input_price / 10.0),
            ..Default::default()
        };
        let metadata = ModelMetadata { price: Some(price), ..Default::default() };
        build_model("demo", name, None, metadata, &ModelSection::default())
    }

    /// The providers that have an address and any key that they need, each with the models that are listed for it.
    pub fn available_providers(&self) -> Vec<(String, ProviderEndpoint, Vec<Model>)> {
        let mut names = Vec::new();
        if self.resolve(Some(&format!("{CUSTOM}/any"))).is_ok_and(|model| model.provider == CUSTOM) {
            names.push(CUSTOM);
        }
        names.extend(presets::names());
        names.extend(self.providers.keys().map(String::as_str).filter(|name| presets::find(name).is_none()));

        let mut available = Vec::new();
        for provider in names {
            // A provider is usable if a model of any name resolves on it.
            let probe = self.resolve(Some(&format!("{provider}/any")));
            let Some(endpoint) = probe.ok().and_then(|model| model.endpoint) else { continue };
            let model_names = self.listed_model_names(provider, endpoint.preset);
            let models = model_names.iter().filter_map(|name| self.resolve(Some(&format!("{provider}/{name}"))).ok());
            available.push((provider.to_owned(), endpoint, models.collect()));
        }
        available
    }

    /// The names of a provider's models, from the catalogue, the settings and its preset.
    pub(super) fn listed_model_names(&self, provider: &str, preset: &ProviderPreset) -> BTreeSet<String> {
        let mut names: BTreeSet<_> = preset.models.iter().cloned().compact_collect();
        if let Some(group) = preset.catalogue.as_ref().filter(|_| names.is_empty()) {
            names.extend(self.catalogue().models_in_group(group).map(|(name, _)| name.to_owned()));
        }
        let overridden = self.model_overrides.keys().filter_map(|id| id.strip_prefix(provider)?.strip_prefix('/'));
        names.extend(overridden.map(str::to_owned));
        if let Some(name) = self.providers.get(provider).and_then(|section| section.name.as_ref()) {
            names.insert(name.clone());
        }
        if let Some(name) = &preset.model {
            names.insert(name.clone());
        }
        names
    }

    pub fn catalogue(&self) -> RwLockReadGuard<'_, ModelCatalogue> {
        self.catalogue.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn reload_catalogue(&self) {
        let catalogue = ModelCatalogue::load(&self.paths, &mut Vec::new());
        *self.catalogue.write().unwrap_or_else(PoisonError::into_inner) = catalogue;
    }

    /// Resolves the configured model, or the one that `flag` names as `--model` would.
    fn resolve(&self, flag: Option<&str>) -> Result<Model> {
        self.resolve_section(self.section_for(flag))
    }

    pub(super) fn resolve_section(&self, mut section: ModelSection) -> Result<Model> {
        let preset = self.preset_of(&section);
        let is_given_by_address =
            section.base_url.is_some() && section.provider.as_deref().is_none_or(|name| name == CUSTOM);
        let named_provider = section.provider.clone().filter(|name| name != CUSTOM);
        let provider = named_provider.or(preset.map(|preset| preset.name.clone()));
        if let Some(provider_section) = provider.as_ref().and_then(|name| self.providers.get(name)) {
            section = section.with_provider_defaults(provider_section);
        }

        let essentials = [
            ("name", section.name.is_some()),
            ("baseURL", section.base_url.is_some()),
            ("apiKey", section.has_key_or_command()),
        ];
        for (key, is_given) in essentials {
            if !is_given && let Some(record) = section.unresolved.get(key) {
                bail!(msg!("config-or-run-init", problem = unset_variable_error(record)));
            }
        }
        if preset.is_none() && section.provider.is_none() && essentials.iter().all(|(_, is_given)| !is_given) {
            return Ok(Self::demo_model());
        }
        if let Some(record) = section.unresolved.get("headers").or(section.unresolved.get("extraBody")) {
            bail!(unset_variable_error(record));
        }

        let name = section.name.as_deref().or(preset.and_then(|preset| preset.model.as_deref()));
        let endpoint = self.endpoint(&section, preset, name.unwrap_or_default())?;
        let name = name.with_context(|| msg!("config-no-model-named"))?;
        let provider = provider.as_deref().unwrap_or(CUSTOM);
        let overrides_for = |provider: &str| self.model_overrides.get(&format!("{provider}/{name}"));
        // An address is `custom` in the user's settings, even if a preset has since come to know it.
        let overrides = overrides_for(provider).or_else(|| overrides_for(CUSTOM).filter(|_| is_given_by_address));
        let mut own = section.metadata.clone().with_fallback(overrides.cloned().unwrap_or_default());
        if let Some(price) = &mut own.price {
            price.currency = price.currency.or(section.currency);
        } else {
            check_currency(endpoint.preset, section.currency)?;
        }
        let metadata = own.with_fallback(self.catalogue().metadata_at(endpoint.preset, name, section.currency));
        build_model(provider, name, Some(endpoint), metadata, &section).with_effort(section.effort)
    }

    /// Model names have slashes too, so only a provider we know counts as a prefix.
    fn split_provider_prefix<'a>(&self, id: &'a str) -> Option<(String, &'a str)> {
        let (provider, name) = id.split_once('/')?;
        let provider = provider.to_lowercase();
        let is_known =
            provider == CUSTOM || presets::find(&provider).is_some() || self.providers.contains_key(&provider);
        (is_known && !self.is_start_of_gateway_name(&provider)).then_some((provider, name))
    }

    /// Whether `provider/…` is a model of the configured gateway, since the user has not set that provider up.
    fn is_start_of_gateway_name(&self, provider: &str) -> bool {
        let Some(preset) = presets::find(provider).filter(|preset| preset.in_gateway_names) else { return false };
        let is_set_up = preset.key_in(&self.environment).is_some()
            || self.providers.contains_key(provider)
            || self.set_up_section(provider).is_some();
        let is_on_gateway = match self.preset_of(&self.model_section) {
            Some(configured) => configured.catalogue.is_none() && configured.name != provider,
            None => self.model_section.has_provider_or_url(),
        };
        is_on_gateway && !is_set_up
    }

    /// The `model` section as `flag` changes it. A switch of provider keeps only the timeouts.
    pub(super) fn section_for(&self, flag: Option<&str>) -> ModelSection {
        let mut section = self.model_section.clone();
        let Some(flag) = flag else { return section };
        let (provider, name) = match self.split_provider_prefix(flag) {
            Some((provider, name)) => (Some(provider), name),
            None => (None, flag),
        };
        if let Some(set_up) = provider.as_ref().and_then(|provider| self.set_up_section(provider)) {
            section = set_up;
        } else if let Some(provider) = provider.filter(|provider| provider != CUSTOM) {
            let current = section.provider.as_deref().filter(|name| *name != CUSTOM);
            let current = current.or(self.preset_of(&section).map(|preset| &*preset.name));
            if (current.is_some() || section.base_url.is_some()) && current != Some(&provider) {
                let ModelSection { first_token_timeout, stall_timeout, .. } = section;
                section = ModelSection { first_token_timeout, stall_timeout, ..Default::default() };
            }
            section.provider = Some(provider);
        }
        if !name.is_empty() {
            section.set_model_name(name);
        }
        section
    }

    /// Finds a section's preset by its provider's name, else by its address, else by which key is set.
    fn preset_of(&self, section: &ModelSection) -> Option<&'static ProviderPreset> {
        let provider_section = section.provider.as_ref().and_then(|name| self.providers.get(name));
        let like = provider_section.and_then(|provider| provider.like.as_deref());
        if let Some(preset) = like.or(section.provider.as_deref()).and_then(presets::find) {
            return Some(preset);
        }
        let provider_url = provider_section.and_then(|provider| provider.base_url.as_ref());
        if let Some(url) = section.base_url.as_ref().or(provider_url) {
            return presets::find_by_url(&parse_base_url(url).ok()?);
        }
        // A key of the user's own must not go to a service that was only guessed.
        if section.provider.is_some() || section.has_key_or_command() {
            return None;
        }
        // A provider's second variable must not outrank another provider's first.
        let mut with_address = presets::all().iter().filter(|preset| preset.url_template.is_none());
        let by_own_key = with_address.clone().find(|preset| self.has_own_key_for(preset));
        by_own_key.or_else(|| with_address.find(|preset| preset.key_in(&self.environment).is_some()))
    }

    fn has_own_key_for(&self, preset: &ProviderPreset) -> bool {
        preset.key_variable.as_ref().is_some_and(|name| self.environment.get(name).is_some())
            || self.providers.get(&preset.name).is_some_and(ModelSection::has_key_or_command)
    }

    fn endpoint(
        &self,
        section: &ModelSection,
        preset: Option<&'static ProviderPreset>,
        name: &str,
    ) -> Result<ProviderEndpoint> {
        if section.base_url.is_none()
            && let Some(template) = preset.and_then(|preset| preset.url_template.as_ref())
        {
            bail!(msg!("config-own-address-needed", template = template));
        }
        let base_url = section.base_url.as_deref().or(preset.map(|preset| preset.base_url.as_str()));
        let base_url = parse_base_url(base_url.with_context(|| msg!("config-no-service"))?)?;
        let is_loopback = is_loopback_url(&base_url);
        let preset = preset.unwrap_or(presets::generic());

        let command = section.api_key_command.as_ref().filter(|_| section.api_key.is_none());
        let key_command = command.and_then(|command| self.key_commands.get(command)).cloned();
        let mut api_key = section.api_key.clone();
        // A service that is only `like` another does not get that one's key.
        if !section.has_key_or_command()
            && section.like.is_none()
            && let Some(variable) = &preset.key_variable
        {
            api_key = preset.key_in(&self.environment).map(str::to_owned);
            if api_key.is_none() && !is_loopback {
                let missing = MissingApiKey { provider: preset.name.clone() };
                return Err(msg!("config-no-api-key", variable = variable).into_error_of(missing));
            }
        }
        ensure!(api_key.as_deref().is_none_or(is_well_formed_key), msg!("config-malformed-api-key"));

        let api = section.api.unwrap_or_else(|| preset.api_at(&base_url));
        // OpenRouter writes `~` before an alias for a maker's latest model.
        let has_prefix = |prefix: &String| name.trim_start_matches('~').starts_with(prefix);
        let needs_marks = api == WireApi::Messages || preset.marks_for.iter().any(has_prefix);
        let default_cache_mode = if needs_marks { PromptCacheMode::Marks } else { PromptCacheMode::Implicit };
        let cache_mode = section.cache.unwrap_or(default_cache_mode);
        ensure!(supports_cache_mode(api, cache_mode), msg!("config-unsupported-cache-mode", api = api.name()));

        Ok(ProviderEndpoint {
            base_url,
            api_key,
            key_command,
            headers: header_map(section),
            extra_body: section.extra_body.clone().unwrap_or_default(),
            is_loopback,
            api,
            preset,
            cache_mode,
            long_cache: section.cache_ttl.as_deref() == Some("1h"),
            discover_models: section.discover.unwrap_or(true),
            network: self.network.clone(),
        })
    }
}

/// An empty value leaves its header out, which is how a later file takes one back.
fn header_map(section: &ModelSection) -> HeaderMap {
    let headers = section.headers.iter().flatten().filter(|(_, value)| !value.is_empty());
    headers.filter_map(|(name, value)| Some((name.parse::<HeaderName>().ok()?, value.parse().ok()?))).collect()
}

/// One region's list must never be shown for the other region's account.
fn check_currency(preset: &ProviderPreset, currency: Option<Currency>) -> Result<()> {
    let has_lists = preset.catalogue.is_some() && !preset.plan;
    if has_lists && let Some(currency) = currency.filter(|currency| !preset.currencies().contains(currency)) {
        let billed = preset.currencies()[0].code();
        bail!(msg!("config-no-such-price-list", provider = &preset.name, currency = currency.code(), billed = billed));
    }
    Ok(())
}

fn supports_cache_mode(api: WireApi, mode: PromptCacheMode) -> bool {
    match api {
        WireApi::Chat => true,
        WireApi::Messages => mode != PromptCacheMode::Objects,
        WireApi::Responses => mode == PromptCacheMode::Implicit,
    }
}

fn build_model(
    provider: &str,
    name: &str,
    endpoint: Option<ProviderEndpoint>,
    metadata: ModelMetadata,
    section: &ModelSection,
) -> Model {
    let is_local = endpoint.as_ref().is_some_and(|endpoint| endpoint.is_loopback || endpoint.preset.local);
    let first_token = if is_local { LOCAL_FIRST_TOKEN_SECONDS } else { HOSTED_FIRST_TOKEN_SECONDS };
    Model {
        provider: provider.to_owned(),
        name: name.to_owned(),
        endpoint,
        metadata,
        effort: None,
        max_output_tokens: section.max_output,
        first_token_timeout: Duration::from_secs_f64(section.first_token_timeout.unwrap_or(first_token)),
        stall_timeout: Duration::from_secs_f64(section.stall_timeout.unwrap_or(DEFAULT_STALL_SECONDS)),
        stall_timeout_with_keep_alives: Duration::from_secs_f64(
            section.stall_timeout.unwrap_or(KEEP_ALIVE_STALL_SECONDS),
        ),
    }
}
