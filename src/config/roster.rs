//! Every model that the settings can reach, by name. Only when nothing at all names one is it the demo.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::catalogue::{Catalogue, Facts};
use super::model::{Api, CacheMode, Endpoint, Model, Network, is_on_this_machine, parse_base_url};
use super::presets::{self, CUSTOM, Preset};
use super::sections::ModelSection;
use super::tariff::Rates;
use super::{Environment, Places};

const STALL_SECONDS: f64 = 120.0;
const HOSTED_FIRST_TOKEN_SECONDS: f64 = 180.0;
/// A local server may have to load the model and then read the prompt on a CPU.
const LOCAL_FIRST_TOKEN_SECONDS: f64 = 900.0;
const INIT_HINT: &str = "or run `deepthink-tui init`";

pub struct Roster {
    pub(super) places: Places,
    pub(super) environment: Environment,
    pub(super) configured: ModelSection,
    pub(super) providers: BTreeMap<String, ModelSection>,
    /// The user's own facts, by `provider/name`.
    pub(super) models: BTreeMap<String, Facts>,
    pub(super) catalogue: std::sync::RwLock<Catalogue>,
    pub network: Network,
}

impl Roster {
    /// Lays the environment over the files.
    pub(super) fn with_environment(mut self) -> Result<Self> {
        // Facts beside no name are about the service's usual model, and must not follow a flag to another.
        if self.configured.name.is_none() && self.configured.facts != Facts::default() {
            self.configured.name = self.resolve(None).ok().filter(|model| !model.is_demo()).map(|model| model.name);
        }
        let (section, environment) = (&mut self.configured, &self.environment);
        if let Some(url) = environment.get("DEEPTHINK_BASE_URL") {
            parse_base_url(url).context("DEEPTHINK_BASE_URL cannot be used")?;
            section.move_to(url);
        }
        section.api_key = environment.get("DEEPTHINK_API_KEY").map(str::to_owned).or(section.api_key.take());
        if let Some(name) = environment.get("DEEPTHINK_MODEL").or(environment.get("MAIN_MODEL_NAME")) {
            section.rename(name);
        }
        Ok(self)
    }

    /// The model to start with. From here on, the facts and the key in the `model` section are that model's alone.
    pub(super) fn first(&mut self, flag: Option<&str>) -> Result<Model> {
        let model = self.resolve(flag)?;
        if !model.is_demo() && self.configured.name.is_none() {
            self.configured.name = Some(model.name.clone());
        }
        if self.configured.api_key.is_some() && !self.configured.names_a_service() {
            self.configured.provider = Some(model.provider.clone());
        }
        Ok(model)
    }

    /// `name` is as for `--model`. Without a provider it is a model of the service that `beside` is on.
    pub fn named(&self, name: &str, beside: &Model) -> Result<Model> {
        let name = name.trim();
        ensure!(!name.is_empty(), "a model needs a name");
        match self.split(name) {
            None if !beside.is_demo() => self.resolve(Some(&format!("{}/{name}", beside.provider))),
            None => self
                .resolve(Some(name))
                .map_err(|_| anyhow!("`{name}` names no provider; use PROVIDER/NAME, or /setup")),
            Some(_) => self.resolve(Some(name)),
        }
    }

    /// A model outside the roster. At the address of the usual model, it has that one's key.
    pub(super) fn at_address(&self, section: &ModelSection, name: &str) -> Result<Model> {
        let preset = self.preset_of(section);
        let mut endpoint = self.endpoint(section, preset, name)?;
        let usual = self.resolve(None).ok().and_then(|model| model.endpoint);
        endpoint.key = endpoint
            .key
            .or(usual.filter(|it| it.base_url.origin() == endpoint.base_url.origin()).and_then(|it| it.key));
        Ok(assemble(preset.map_or(CUSTOM, |preset| &preset.name), name, Some(endpoint), Facts::default(), section))
    }

    pub fn demo() -> Model {
        let price = Rates { input: Some(3.0), output: Some(15.0), cache_read: Some(0.3), ..Default::default() };
        assemble("demo", "demo", None, Facts { price: Some(price), ..Default::default() }, &ModelSection::default())
    }

    /// The services that can be used as things stand, each with the models that are listed for it.
    pub fn services(&self) -> Vec<(String, Endpoint, Vec<Model>)> {
        let others = self.providers.keys().filter(|name| presets::named(name).is_none());
        let names = presets::all().iter().map(|preset| &preset.name).chain(others).map(String::as_str);
        let custom = self.resolve(None).ok().filter(|model| model.provider == CUSTOM).map(|_| CUSTOM);
        let service = |provider: &str| {
            let endpoint = self.resolve(Some(&format!("{provider}/any"))).ok()?.endpoint?;
            let catalogue = self.catalogue();
            let listed =
                endpoint.quirks.catalogue.iter().flat_map(|group| catalogue.group(group)).map(|(name, _)| name);
            let own = self.models.keys().filter_map(|id| id.strip_prefix(provider)?.strip_prefix('/'));
            let usual =
                [self.providers.get(provider).and_then(|it| it.name.as_deref()), endpoint.quirks.model.as_deref()];
            let mut ids: Vec<_> =
                listed.chain(own).chain(usual.into_iter().flatten()).map(|name| format!("{provider}/{name}")).collect();
            drop(catalogue);
            ids.sort();
            ids.dedup();
            Some((provider.to_owned(), endpoint, ids.iter().filter_map(|id| self.resolve(Some(id)).ok()).collect()))
        };
        custom.into_iter().chain(names).filter_map(service).collect()
    }

    pub fn catalogue(&self) -> std::sync::RwLockReadGuard<'_, Catalogue> {
        self.catalogue.read().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub fn reload_catalogue(&self) {
        let catalogue = Catalogue::load(&self.places, &mut Vec::new());
        *self.catalogue.write().unwrap_or_else(std::sync::PoisonError::into_inner) = catalogue;
    }

    fn resolve(&self, flag: Option<&str>) -> Result<Model> {
        let mut section = self.section_for(flag);
        let preset = self.preset_of(&section);
        let provider =
            section.provider.clone().filter(|name| name != CUSTOM).or(preset.map(|preset| preset.name.clone()));
        if let Some(service) = provider.as_ref().and_then(|name| self.providers.get(name)) {
            section = section.over(service);
        }
        let given = [("name", &section.name), ("baseURL", &section.base_url), ("apiKey", &section.api_key)];
        if let Some(problem) =
            given.iter().filter(|(_, value)| value.is_none()).find_map(|(key, _)| section.unresolved.get(*key))
        {
            bail!("{} {INIT_HINT}", problem.as_str().unwrap_or_default());
        }
        if preset.is_none() && section.provider.is_none() && given.iter().all(|(_, value)| value.is_none()) {
            return Ok(Self::demo());
        }
        let name = section.name.as_deref().or(preset.and_then(|preset| preset.model.as_deref()));
        let endpoint = self.endpoint(&section, preset, name.unwrap_or_default())?;
        let name =
            name.with_context(|| format!("no model is named; set `model.name` or DEEPTHINK_MODEL, {INIT_HINT}"))?;
        let provider = provider.as_deref().unwrap_or(CUSTOM);
        let own = self.models.get(&format!("{provider}/{name}")).cloned().unwrap_or_default();
        let facts = section.facts.clone().over(own).over(self.listed(name, endpoint.quirks));
        assemble(provider, name, Some(endpoint), facts, &section).with_effort(section.effort)
    }

    fn listed(&self, name: &str, preset: &Preset) -> Facts {
        let catalogue = self.catalogue();
        match preset.catalogue.as_ref().and_then(|group| catalogue.models.get(&format!("{group}/{name}"))) {
            Some(facts) => Facts { price: facts.price.clone().filter(|_| !preset.other_prices), ..facts.clone() },
            None if preset.local => Facts::default(),
            None => catalogue.limits_of(name),
        }
    }

    /// Model names have slashes too, so only a provider we know counts as a prefix.
    fn split<'a>(&self, id: &'a str) -> Option<(String, &'a str)> {
        let (provider, name) = id.split_once('/').map(|(provider, name)| (provider.to_lowercase(), name))?;
        let is_known =
            provider == CUSTOM || presets::named(&provider).is_some() || self.providers.contains_key(&provider);
        is_known.then_some((provider, name))
    }

    fn section_for(&self, flag: Option<&str>) -> ModelSection {
        let mut section = self.configured.clone();
        let Some(flag) = flag else { return section };
        let (provider, name) = self.split(flag).map_or((None, flag), |(provider, name)| (Some(provider), name));
        if let Some(provider) = provider.filter(|provider| provider != CUSTOM) {
            let current = section.provider.as_deref().filter(|name| *name != CUSTOM);
            let current = current.or(self.preset_of(&section).map(|preset| &*preset.name));
            if (current.is_some() || section.base_url.is_some()) && current != Some(&provider) {
                let ModelSection { first_token_timeout, stall_timeout, .. } = section;
                section = ModelSection { first_token_timeout, stall_timeout, ..Default::default() };
            }
            section.provider = Some(provider);
        }
        if !name.is_empty() {
            section.rename(name);
        }
        section
    }

    /// By name, else by address, else by which key variable is set.
    fn preset_of(&self, section: &ModelSection) -> Option<&'static Preset> {
        let service = section.provider.as_ref().and_then(|name| self.providers.get(name));
        if let Some(preset) =
            service.and_then(|it| it.like.as_deref()).or(section.provider.as_deref()).and_then(presets::named)
        {
            return Some(preset);
        }
        let origin = |url: &str| parse_base_url(url).ok().map(|url| url.origin());
        let has_key = |preset: &Preset| {
            preset.key_variable.as_ref().is_some_and(|name| self.environment.get(name).is_some())
                || self.providers.get(&preset.name).is_some_and(|service| service.api_key.is_some())
        };
        presets::all().iter().find(|preset| {
            match section.base_url.as_ref().or(service.and_then(|it| it.base_url.as_ref())) {
                Some(url) => origin(url) == origin(&preset.base_url),
                // A key of the user's own must not go to a service that was only guessed.
                None => section.provider.is_none() && section.api_key.is_none() && has_key(preset),
            }
        })
    }

    fn endpoint(&self, section: &ModelSection, preset: Option<&'static Preset>, name: &str) -> Result<Endpoint> {
        let base_url = section.base_url.as_deref().or(preset.map(|preset| &*preset.base_url)).with_context(|| {
            format!("a model is set but not its service; set `model.provider`, `model.baseURL` or DEEPTHINK_BASE_URL, {INIT_HINT}")
        })?;
        let (base_url, quirks) = (parse_base_url(base_url)?, preset.unwrap_or(presets::plain()));
        // A service that is only like another does not get that one's key.
        let variable = quirks.key_variable.as_deref().filter(|_| section.like.is_none());
        let key = section.api_key.clone().or_else(|| self.environment.get(variable?).map(str::to_owned));
        let on_this_machine = is_on_this_machine(&base_url);
        match (&key, variable) {
            (None, Some(variable)) if !on_this_machine => {
                bail!("no API key; export {variable}, set `model.apiKey`, {INIT_HINT}")
            }
            (Some(key), _) => ensure!(
                key.chars().all(|c| c.is_ascii_graphic()),
                "the API key has a space, a line break or a non-ASCII character in it; copy it again"
            ),
            _ => {}
        }
        let api = section.api.unwrap_or(quirks.api);
        let needs_marks = api == Api::Messages || quirks.marks_for.iter().any(|prefix| name.starts_with(prefix));
        let cache = section.cache.unwrap_or(if needs_marks { CacheMode::Marks } else { CacheMode::Implicit });
        ensure!(
            !matches!(
                (cache, api),
                (CacheMode::Objects, Api::Messages) | (CacheMode::Objects | CacheMode::Marks, Api::Responses)
            ),
            "`model.cache` names a mode that the {} API lacks; remove it",
            api.name()
        );
        let (long_cache, discover) = (section.cache_ttl.as_deref() == Some("1h"), section.discover.unwrap_or(true));
        Ok(Endpoint {
            base_url,
            key,
            on_this_machine,
            api,
            quirks,
            cache,
            long_cache,
            discover,
            network: self.network.clone(),
        })
    }
}

fn assemble(provider: &str, name: &str, endpoint: Option<Endpoint>, facts: Facts, section: &ModelSection) -> Model {
    let local = endpoint.as_ref().is_some_and(|endpoint| endpoint.on_this_machine || endpoint.quirks.local);
    let first_token = if local { LOCAL_FIRST_TOKEN_SECONDS } else { HOSTED_FIRST_TOKEN_SECONDS };
    Model {
        provider: provider.to_owned(),
        name: name.to_owned(),
        endpoint,
        facts,
        effort: None,
        max_output: section.max_output,
        first_token_timeout: Duration::from_secs_f64(section.first_token_timeout.unwrap_or(first_token)),
        stall_timeout: Duration::from_secs_f64(section.stall_timeout.unwrap_or(STALL_SECONDS)),
    }
}
