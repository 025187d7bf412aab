//! The `model` section and the entries of `providers`, as the user wrote them.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::catalogue::ModelMetadata;
use super::model::{BASE_URL, PromptCacheMode, WireApi};
use super::presets::{self, RequestFields};
use super::schema::{CURRENCY, EFFORT, SECONDS, SettingSchema, TOKENS, settings_section, variant_names};
use crate::protocol::{Currency, Effort};

/// The keys that only the `model` section takes, besides those of [`ModelMetadata`].
const MODEL_ONLY_KEYS: [&str; 3] = ["provider", "effort", "maxOutput"];
/// The keys that only an entry of `providers` takes.
const PROVIDER_ONLY_KEYS: [&str; 1] = ["like"];
/// The keys that belong to one service, and that must not follow the user to another address.
pub(super) const SERVICE_KEYS: [&str; 7] =
    ["apiKey", "apiKeyCommand", "headers", "extraBody", "currency", "api", "cache"];

settings_section! {
    /// The `model` section, or one entry of `providers`.
    #[derive(Clone)]
    pub struct ModelSection {
        /// A known provider, an entry of `providers`, or `custom`. By default, the one whose key variable is set.
        "provider" => pub provider: Option<String>, Text;
        /// How hard the model thinks. By default that is left to the provider.
        #[cfg_attr(test, schemars(with = "Option<String>"))]
        "effort" => pub effort: Option<Effort>, EFFORT;
        /// The most tokens in a reply.
        "maxOutput" => pub max_output: Option<u64>, TOKENS;
        /// The model's name, as the service knows it.
        "name" => pub name: Option<String>, Text;
        /// The service's address, such as https://api.example.com/v1.
        "baseURL" => pub base_url: Option<String>, BASE_URL;
        /// The API key. Write ${VAR} to take it from the environment.
        "apiKey" => pub api_key: Option<String>, Text;
        /// A shell command that prints the API key. It runs when the key is first needed.
        "apiKeyCommand" => pub api_key_command: Option<String>, ShellCommand;
        /// HTTP headers for every request to this service. Write ${VAR} to take a value from the environment.
        "headers" => pub headers: Option<BTreeMap<String, String>>, Headers;
        /// Fields that are merged last into the body of every request for a reply. A null removes a field.
        "extraBody" => pub extra_body: Option<RequestFields>, RequestBody;
        /// The currency that the account is billed in, for a provider that has a price list in each.
        #[cfg_attr(test, schemars(with = "Option<String>"))]
        "currency" => pub currency: Option<Currency>, CURRENCY;
        /// The API that the service speaks. By default the provider's, or else `chat`.
        "api" => pub api: Option<WireApi>, OneOfComputed(variant_names::<WireApi>);
        /// How the service's prompt cache is used.
        "cache" => pub cache: Option<PromptCacheMode>, OneOfComputed(variant_names::<PromptCacheMode>);
        /// How long a marked prompt stays in the cache.
        "cacheTTL" => pub cache_ttl: Option<String>, OneOf(&["5m", "1h"]);
        /// Whether the service may be asked for its models and their limits. True by default.
        "discover" => pub discover: Option<bool>, Bool;
        /// Seconds until the reply starts, or of silent thinking. By default 180, and 900 for a local server.
        "firstTokenTimeout" => pub first_token_timeout: Option<f64>, SECONDS;
        /// Seconds without progress in a reply. By default 120, or 600 while keep-alives come. A tool call gets longer.
        "stallTimeout" => pub stall_timeout: Option<f64>, SECONDS;
        /// The known provider whose quirks and prices this service has.
        "like" => pub like: Option<String>, OneOfComputed(presets::names);
    }
    extra {
        /// By key, the values that use an unset variable. That is an error only if the value is needed.
        pub unresolved: Map<String, Value>,
        #[serde(flatten)]
        pub metadata: ModelMetadata,
    }
}

impl ModelSection {
    pub(super) fn model_keys() -> Vec<&'static SettingSchema> {
        let mut keys = Self::keys();
        keys.retain(|setting| !PROVIDER_ONLY_KEYS.contains(&setting.key));
        keys.extend(ModelMetadata::keys());
        keys
    }

    pub(super) fn provider_keys() -> Vec<&'static SettingSchema> {
        let mut keys = Self::keys();
        keys.retain(|setting| !MODEL_ONLY_KEYS.contains(&setting.key));
        keys
    }

    /// A price, a window and an effort belong to the model that they were written beside, so another name drops them.
    pub fn set_model_name(&mut self, name: &str) {
        let previous = self.name.replace(name.to_owned());
        if previous.is_some_and(|previous| previous != name) {
            self.metadata = ModelMetadata::default();
            self.effort = None;
            self.max_output = None;
        }
    }

    pub fn has_provider_or_url(&self) -> bool {
        self.provider.is_some() || self.base_url.is_some()
    }

    pub fn has_key_or_command(&self) -> bool {
        self.api_key.is_some() || self.api_key_command.is_some()
    }

    /// Whether it holds something that was meant for one service alone.
    pub fn has_service_settings(&self) -> bool {
        self.has_key_or_command() || self.headers.is_some() || self.extra_body.is_some() || self.currency.is_some()
    }

    /// A key, headers and an API belong to the service that they were written beside, so another address drops them.
    pub fn set_base_url(&mut self, url: &str) {
        if self.has_provider_or_url() && self.base_url.as_deref() != Some(url) {
            self.provider = None;
            self.api_key = None;
            self.api_key_command = None;
            self.headers = None;
            self.extra_body = None;
            self.currency = None;
            self.api = None;
            self.cache = None;
            self.unresolved.retain(|key, _| !SERVICE_KEYS.contains(&key.as_str()));
        }
        self.base_url = Some(url.to_owned());
    }

    /// Fills in what this section lacks from its provider's entry in `providers`.
    pub fn with_provider_defaults(self, provider: &Self) -> Self {
        let mut provider = provider.clone();
        if self.has_key_or_command() {
            provider.api_key = None;
            provider.api_key_command = None;
        }
        let mut headers = provider.headers.unwrap_or_default();
        headers.extend(self.headers.unwrap_or_default());
        let mut extra_body = provider.extra_body.unwrap_or_default();
        merge_fields(&mut extra_body, self.extra_body.unwrap_or_default());
        Self {
            headers: Some(headers),
            extra_body: Some(extra_body),
            api_key_command: self.api_key_command.or(provider.api_key_command),
            currency: self.currency.or(provider.currency),
            like: provider.like,
            name: self.name.or(provider.name),
            base_url: self.base_url.or(provider.base_url),
            api_key: self.api_key.or(provider.api_key),
            api: self.api.or(provider.api),
            cache: self.cache.or(provider.cache),
            cache_ttl: self.cache_ttl.or(provider.cache_ttl),
            discover: self.discover.or(provider.discover),
            first_token_timeout: self.first_token_timeout.or(provider.first_token_timeout),
            stall_timeout: self.stall_timeout.or(provider.stall_timeout),
            unresolved: provider.unresolved.into_iter().chain(self.unresolved).collect(),
            ..self
        }
    }
}

/// Lays `layer` over `base`, key by key at every depth. A null is kept, since it has a field to remove in a request.
fn merge_fields(base: &mut RequestFields, layer: RequestFields) {
    for (key, value) in layer {
        match (base.entry(key).or_insert(Value::Null), value) {
            (Value::Object(base), Value::Object(layer)) => merge_fields(base, layer),
            (base, value) => *base = value,
        }
    }
}
