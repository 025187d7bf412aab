//! Turns the answers of `/setup` and `init` into a model. Those of `/setup` also apply to the rest of the run.

mod price;
mod save;

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError};

use anyhow::{Result, ensure};
use reqwest::Url;

pub use price::{currency_named, describe_price, implied_currency, is_unknown_price, parse_price};
pub use save::{KeyOnFile, save};

use super::model_section::ModelSection;
use super::presets::{self, CUSTOM, ProviderPreset};
use super::{Model, ModelRegistry, ProviderEndpoint, parse_base_url};
use crate::i18n::{Context, msg};
use crate::protocol::{Currency, ModelSetup, ProviderInfo};
use crate::sorting::CompactSort;

const CUSTOM_URL_TEMPLATE: &str = "https://api.example.com/v1";
/// Stands for the model where only its service is asked about.
const PLACEHOLDER: &str = "any";

/// What `/setup` has saved during this run. The files are read only at the start, so it is kept here too.
#[derive(Default)]
pub struct SetUpServices {
    by_provider: BTreeMap<String, ModelSection>,
    latest_model: Option<Arc<Model>>,
}

impl ModelRegistry {
    /// Every preset, and then `custom`.
    pub fn providers_to_set_up(&self) -> Vec<ProviderInfo> {
        let mut providers: Vec<_> = presets::all().iter().map(|preset| self.describe_preset(preset)).collect();
        providers.push(ProviderInfo {
            name: CUSTOM.to_owned(),
            chinese_names: presets::CUSTOM_CHINESE_NAMES.map(str::to_owned).into(),
            address: CUSTOM_URL_TEMPLATE.to_owned(),
            needs_address: true,
            currencies: vec![Currency::default()],
            ..Default::default()
        });
        providers
    }

    fn describe_preset(&self, preset: &ProviderPreset) -> ProviderInfo {
        let setup = ModelSetup { provider: preset.name.clone(), ..Default::default() };
        let address = self.providers.get(&preset.name).and_then(|section| section.base_url.clone());
        let address = address.or(preset.url_template.clone()).unwrap_or_else(|| preset.base_url.clone());
        ProviderInfo {
            name: preset.name.clone(),
            chinese_names: preset.chinese_names.clone(),
            address,
            needs_address: preset.url_template.is_some(),
            key_variable: preset.key_variable.clone(),
            has_key: self.endpoint_to_set_up(&setup).is_ok_and(|endpoint| endpoint.has_key())
                || preset.key_in(&self.environment).is_some(),
            currencies: preset.currencies().to_vec(),
            plan: preset.plan,
            local: preset.local,
            reports_cost: preset.reports_cost,
        }
    }

    /// The model that these answers name. Nothing is saved.
    pub fn model_to_set_up(&self, setup: &ModelSetup) -> Result<Model> {
        self.resolve_section(self.section_to_set_up(setup)?)
    }

    pub fn endpoint_to_set_up(&self, setup: &ModelSetup) -> Result<ProviderEndpoint> {
        let model = self.model_to_set_up(&ModelSetup { model: PLACEHOLDER.to_owned(), ..setup.clone() })?;
        model.endpoint.with_context(|| msg!("config-no-service"))
    }

    /// The names that are listed for a provider. The one that the settings already name comes first, or else its default.
    pub fn model_names_to_set_up(&self, setup: &ModelSetup, preset: &ProviderPreset) -> Vec<String> {
        let section = self.section_for(Some(&format!("{}/", setup.provider)));
        let configured = section.name.filter(|_| section.base_url == setup.base_url);
        let mut names = self.listed_model_names(&setup.provider, preset);
        names.extend(configured.clone());
        let first = configured.or(preset.model.clone());
        let mut names = Vec::from_iter(names);
        names.compact_sort_by_key(|name| first.as_ref() != Some(name));
        names
    }

    /// The provider that the `model` section's key and headers are for.
    pub fn configured_provider(&self) -> Option<&str> {
        self.model_section.provider.as_deref()
    }

    /// Lets the rest of this run use the answers, and returns their model.
    pub fn adopt(&self, setup: &ModelSetup) -> Result<Model> {
        let section = self.section_to_set_up(setup)?;
        let model = self.resolve_section(section.clone())?;
        let mut set_up = self.set_up.write().unwrap_or_else(PoisonError::into_inner);
        set_up.by_provider.insert(model.provider.clone(), section);
        set_up.latest_model = Some(Arc::new(model.clone()));
        Ok(model)
    }

    /// The same model and key at the provider's other region.
    ///
    /// A key goes only from one of the provider's own hosts to the other, or between the two addresses that the user has
    /// given for its regions. The key of a gateway is none of the provider's business.
    pub fn in_other_region(&self, model: &Model) -> Option<Model> {
        let endpoint = model.endpoint.as_ref().filter(|endpoint| endpoint.preset.name == model.provider)?;
        let other_preset = endpoint.preset.other_region()?;
        let from_command = || endpoint.key_command.as_ref()?.latest_key().map(|key| key.value);
        let section = ModelSection {
            provider: Some(other_preset.name.clone()),
            name: Some(model.name.clone()),
            api_key: Some(endpoint.api_key.clone().or_else(from_command)?),
            ..Default::default()
        };
        let other = self.resolve_section(section).ok()?;
        let other_url = &other.endpoint.as_ref()?.base_url;
        let is_pair = if endpoint.preset.is_hosted_at(&endpoint.base_url) {
            other_preset.is_hosted_at(other_url)
        } else {
            self.is_users_address_for(endpoint.preset, &endpoint.base_url)
                && self.is_users_address_for(other_preset, other_url)
        };
        is_pair.then_some(other)
    }

    fn is_users_address_for(&self, preset: &ProviderPreset, url: &Url) -> bool {
        let written = self.providers.get(&preset.name).and_then(|section| section.base_url.as_deref());
        !preset.is_hosted_at(url) && written.is_some_and(|written| parse_base_url(written).is_ok_and(|it| it == *url))
    }

    pub(super) fn set_up_section(&self, provider: &str) -> Option<ModelSection> {
        self.set_up.read().unwrap_or_else(PoisonError::into_inner).by_provider.get(provider).cloned()
    }

    pub(super) fn set_up_model(&self) -> Option<Arc<Model>> {
        self.set_up.read().unwrap_or_else(PoisonError::into_inner).latest_model.clone()
    }

    /// The `model` section as it will be once the answers are saved.
    fn section_to_set_up(&self, setup: &ModelSetup) -> Result<ModelSection> {
        let preset = presets::all().iter().find(|preset| preset.name == setup.provider);
        ensure!(preset.is_some() || setup.provider == CUSTOM, msg!("config-setup-unknown-provider"));
        // Otherwise the key in a provider's variable would go to whatever address was given.
        let takes_address = preset.is_none_or(|preset| preset.url_template.is_some());
        ensure!(takes_address == setup.base_url.is_some(), msg!("config-setup-address-mismatch"));
        ensure!(!setup.model.trim().is_empty(), msg!("config-model-name-empty"));

        let mut section = self.section_for(Some(&format!("{}/{}", setup.provider, setup.model)));
        if section.base_url != setup.base_url {
            section = ModelSection { name: section.name, base_url: setup.base_url.clone(), ..Default::default() };
        }
        section.provider = Some(setup.provider.clone());
        section.api_key = setup.api_key.clone().or(section.api_key);
        section.currency = setup.currency.or(section.currency);
        if let Some(rates) = price::rates_of(setup)? {
            section.metadata.price = Some(rates);
        }
        Ok(section)
    }
}
