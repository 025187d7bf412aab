//! The limits and prices of known models: the dated list in `assets/models.json`, and one that the user has refreshed.
//!
//! `assets/catalogue/generate.py` writes the built-in list.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::presets::ProviderPreset;
use super::pricing::{TokenRates, parse_moment};
use super::schema::{EFFORT, TOKENS, settings_section};
use super::{Paths, files, presets};
use crate::i18n::{Message, msg};
use crate::protocol::{Currency, Effort};

const FORMAT_VERSION: u32 = 1;

settings_section! {
    /// A model's limits, abilities and price, from the settings or from the catalogue.
    #[derive(Clone, Debug, PartialEq, Serialize)]
    pub struct ModelMetadata {
        /// The most tokens that a prompt may hold. By default the catalogue's or the server's, or else 256000.
        "contextWindow" => pub context_window: Option<u64>, Integer(256..=1_000_000_000);
        /// The longest reply that the model can give, in tokens.
        "outputLimit" => pub output_limit: Option<u64>, TOKENS;
        /// Whether the model takes images.
        "images" => pub images: Option<bool>, Bool;
        /// Whether a deferred tool joins the list of tools once it has been found, which loses the prompt cache.
        #[serde(skip_serializing_if = "Option::is_none")]
        "promoteTools" => pub promote_tools: Option<bool>, Bool;
        /// Whether the model is offered apply_patch in place of edit_file and write_file. By default its name decides.
        #[serde(skip_serializing_if = "Option::is_none")]
        "applyPatch" => pub apply_patch: Option<bool>, Bool;
        /// The style of the fields that set the model's thinking effort.
        #[serde(skip_serializing_if = "Option::is_none")]
        "thinking" => pub thinking: Option<String>, OneOfComputed(presets::thinking_styles);
        /// The thinking efforts that the model refuses.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[cfg_attr(test, schemars(with = "Option<Vec<String>>"))]
        "lacksEfforts" => pub lacks_efforts: Option<Vec<Effort>>, List(&EFFORT);
        /// How many minutes a prompt stays in the provider's cache.
        #[serde(skip_serializing_if = "Option::is_none")]
        "cacheMinutes" => pub cache_minutes: Option<u32>, Integer(1..=100_000);
        /// The prices per million tokens. A later source replaces them whole.
        "price" => pub price: Option<TokenRates>, Section(TokenRates::price_keys);
    }
    extra {
        /// The catalogue's list in yuan. It has its own figures, and is never a conversion of `price`.
        #[serde(rename = "yuanPrice", skip_serializing_if = "Option::is_none")]
        pub yuan_price: Option<TokenRates>,
        /// The date on which the provider has said that it stops serving the model.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub retires: Option<String>,
    }
}

impl ModelMetadata {
    /// Fills the gaps from `fallback`. A price is taken whole, since two prices may be in different currencies.
    pub fn with_fallback(self, fallback: Self) -> Self {
        Self {
            context_window: self.context_window.or(fallback.context_window),
            output_limit: self.output_limit.or(fallback.output_limit),
            promote_tools: self.promote_tools.or(fallback.promote_tools),
            apply_patch: self.apply_patch.or(fallback.apply_patch),
            images: self.images.or(fallback.images),
            thinking: self.thinking.or(fallback.thinking),
            lacks_efforts: self.lacks_efforts.or(fallback.lacks_efforts),
            cache_minutes: self.cache_minutes.or(fallback.cache_minutes),
            price: self.price.or(fallback.price),
            yuan_price: self.yuan_price.or(fallback.yuan_price),
            retires: self.retires.or(fallback.retires),
        }
    }

    pub fn is_retired_at(&self, time_ms: i64) -> bool {
        self.retires.as_deref().and_then(parse_moment).is_some_and(|retirement| retirement <= time_ms)
    }

    pub fn price_lists_mut(&mut self) -> impl Iterator<Item = &mut TokenRates> {
        self.price.iter_mut().chain(&mut self.yuan_price)
    }
}

/// A dated list of models with their metadata.
#[derive(Serialize, Deserialize)]
pub struct ModelCatalogue {
    version: u32,
    pub date: String,
    pub source: String,
    /// The keys are `group/name`, where a preset names its group.
    pub models: BTreeMap<String, ModelMetadata>,
    /// For each name under which a provider serves and bills another model, that model's key.
    #[serde(default)]
    pub aliases: BTreeMap<String, String>,
}

impl ModelCatalogue {
    pub fn new(
        date: String,
        source: String,
        models: BTreeMap<String, ModelMetadata>,
        aliases: BTreeMap<String, String>,
    ) -> Self {
        Self { version: FORMAT_VERSION, date, source, models, aliases }
    }

    pub fn built_in() -> Self {
        let catalogue: Self = serde_json::from_str(include_str!("../../assets/models.json")).expect("a built-in asset");
        catalogue.with_dated_prices()
    }

    /// Gives the list's date to each price without its own, so that a price still shows its age once lists are merged.
    fn with_dated_prices(mut self) -> Self {
        for rates in self.models.values_mut().flat_map(ModelMetadata::price_lists_mut) {
            rates.as_of.get_or_insert_with(|| self.date.clone());
        }
        self
    }

    /// The newer of the two lists wins, and the older fills its gaps.
    pub fn load(paths: &Paths, warnings: &mut Vec<Message>) -> Self {
        let built_in = Self::built_in();
        let refreshed = match Self::read_refreshed(paths) {
            Ok(Some(refreshed)) => refreshed,
            Ok(None) => return built_in,
            Err(error) => {
                warnings.push(msg!("config-catalogue-unused", file = catalogue_path(paths).display(), error = error));
                return built_in;
            }
        };
        let (mut newer, older) =
            if refreshed.date >= built_in.date { (refreshed, built_in) } else { (built_in, refreshed) };
        for (id, metadata) in older.models {
            let known = newer.models.entry(id).or_default();
            if let (Some(price), Some(older_price)) = (&mut known.price, &metadata.price) {
                price.keep_calendar_of(older_price);
            }
            *known = std::mem::take(known).with_fallback(metadata);
        }
        for (alias, id) in older.aliases {
            newer.aliases.entry(alias).or_insert(id);
        }
        // The public list keeps a row for a name that has become an alias, and calls it retired.
        newer.models.retain(|id, _| !newer.aliases.contains_key(id));
        newer
    }

    fn read_refreshed(paths: &Paths) -> Result<Option<Self>> {
        let Some(text) = files::read_text(&catalogue_path(paths))? else { return Ok(None) };
        let catalogue: Self = serde_json::from_str(&text)?;
        ensure!(catalogue.version == FORMAT_VERSION, msg!("config-catalogue-newer-format"));
        Ok(Some(catalogue.with_dated_prices()))
    }

    pub fn save(&self, paths: &Paths) -> Result<()> {
        files::write_private_atomically(&catalogue_path(paths), &serde_json::to_vec(self)?)
    }

    /// What is listed for a model at one service, with the price in `currency` or else in the service's default one.
    pub fn metadata_at(&self, preset: &ProviderPreset, name: &str, currency: Option<Currency>) -> ModelMetadata {
        let id = preset.catalogue.as_ref().map(|group| format!("{group}/{name}"));
        let Some(listed) = id.and_then(|id| self.models.get(self.aliases.get(&id).unwrap_or(&id))) else {
            return if preset.local { ModelMetadata::default() } else { self.limits_of(name) };
        };
        let price = match currency.unwrap_or(preset.currencies()[0]) {
            _ if preset.plan => None,
            Currency::Usd => listed.price.clone(),
            Currency::Cny => listed.yuan_price.clone(),
        };
        ModelMetadata { price, yuan_price: None, ..listed.clone() }
    }

    pub fn models_in_group<'a>(&'a self, group: &'a str) -> impl Iterator<Item = (&'a str, &'a ModelMetadata)> {
        self.models
            .iter()
            .filter_map(move |(id, metadata)| Some((id.strip_prefix(group)?.strip_prefix('/')?, metadata)))
    }

    /// Finds a model in any group. It has the same limits behind any gateway, but not the same price or switches.
    fn limits_of(&self, name: &str) -> ModelMetadata {
        let has_name = |id: &&String| id.split_once('/').is_some_and(|(_, known)| known == name);
        let id = self.models.keys().find(has_name).or_else(|| self.aliases.get(self.aliases.keys().find(has_name)?));
        let ModelMetadata { context_window, output_limit, images, .. } =
            id.and_then(|id| self.models.get(id)).cloned().unwrap_or_default();
        ModelMetadata { context_window, output_limit, images, ..Default::default() }
    }
}

fn catalogue_path(paths: &Paths) -> PathBuf {
    paths.data_home.join("models.json")
}
