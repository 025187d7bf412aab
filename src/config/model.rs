//! A model with all that is needed to talk to it and to price it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use reqwest::Url;
use reqwest::header::HeaderMap;
use serde::Deserialize;

use super::Paths;
use super::catalogue::ModelMetadata;
use super::key_command::KeyCommand;
use super::presets::{self, ProviderPreset, RequestFields};
use super::pricing::{CachePricingRule, Pricing};
use super::schema::{SettingType, settings_section};
use crate::i18n::{Context, Message, id, msg};
use crate::protocol::{Effort, Price, RequestRecord, TokenUsage};

const DEFAULT_CONTEXT_WINDOW: u64 = 256_000;
const MAX_RESERVED_OUTPUT_TOKENS: u64 = 32_000;
/// For a model whose longest reply is unknown, the room that is kept for a reply and the limit that is asked for.
const DEFAULT_RESERVED_OUTPUT_TOKENS: u64 = 8192;
const DEFAULT_OUTPUT_LIMIT: u64 = 32_000;
const MAX_OUTPUT_LIMIT_STEP: u64 = 8000;
pub const DEFAULT_CACHE_MINUTES: u32 = 5;
const LONG_CACHE_MINUTES: u32 = 60;

/// The type of a setting that holds a service's address.
pub(super) const BASE_URL: SettingType =
    SettingType::ValidatedText(|url| parse_base_url(url).is_ok(), id!("config-expected-base-url"));

/// A model, with its service, its limits and its price.
#[derive(Clone)]
pub struct Model {
    pub provider: String,
    pub name: String,
    /// Only the demo model has no endpoint.
    pub endpoint: Option<ProviderEndpoint>,
    pub metadata: ModelMetadata,
    /// With `None`, the provider decides how hard the model thinks.
    pub effort: Option<Effort>,
    /// The user's limit on a reply's length.
    pub max_output_tokens: Option<u64>,
    pub first_token_timeout: Duration,
    pub stall_timeout: Duration,
    /// Takes the place of `stall_timeout` while the server shows that it is alive.
    pub stall_timeout_with_keep_alives: Duration,
}

/// Where a service is, and how to talk to it.
#[derive(Clone)]
pub struct ProviderEndpoint {
    pub base_url: Url,
    pub api_key: Option<String>,
    /// Where the key comes from if there is no `api_key`.
    pub key_command: Option<Arc<KeyCommand>>,
    /// The user's own headers, which replace ours of the same name.
    pub headers: HeaderMap,
    pub extra_body: RequestFields,
    pub is_loopback: bool,
    pub api: WireApi,
    pub preset: &'static ProviderPreset,
    pub cache_mode: PromptCacheMode,
    /// Whether the user asked for the cache that lives an hour.
    pub long_cache: bool,
    /// Whether the service may be asked for its models without the user having chosen it.
    pub discover_models: bool,
    pub network: NetworkSettings,
}

impl ProviderEndpoint {
    pub fn has_key(&self) -> bool {
        self.api_key.is_some() || self.key_command.is_some()
    }

    /// The command that has to run before a request can be sent, if there is one.
    pub fn pending_key_command(&self) -> Option<&KeyCommand> {
        self.key_command.as_deref().filter(|command| command.key().is_none())
    }

    pub(super) fn sends_key_unencrypted(&self) -> bool {
        self.has_key() && self.base_url.scheme() == "http" && !self.is_loopback
    }

    fn marks_for_long_cache(&self) -> bool {
        self.long_cache && self.cache_mode == PromptCacheMode::Marks
    }

    fn cache_pricing_rule(&self) -> CachePricingRule {
        match self.preset.marked {
            Some([read, write]) if self.cache_mode == PromptCacheMode::Marks => CachePricingRule {
                default_read_percent: Some(read),
                default_write_percent: Some(write),
                max_read_percent: Some(read),
            },
            _ => CachePricingRule { default_read_percent: self.preset.implicit_read, ..Default::default() },
        }
    }
}

/// The API that a service speaks: OpenAI's Chat Completions or Responses, or Anthropic's Messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum WireApi {
    #[default]
    Chat,
    Responses,
    Messages,
}

impl WireApi {
    pub fn name(self) -> &'static str {
        match self {
            Self::Chat => "chat",
            Self::Responses => "responses",
            Self::Messages => "messages",
        }
    }

    /// The path of the API under a service's base address.
    pub fn path(self) -> &'static str {
        match self {
            Self::Chat => "chat/completions",
            Self::Responses | Self::Messages => self.name(),
        }
    }
}

/// How a service caches prompts: by itself, up to the marks in a request, or in objects that we create.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum PromptCacheMode {
    Implicit,
    Marks,
    Objects,
}

settings_section! {
    /// The `network` section.
    #[derive(Clone)]
    pub struct NetworkSettings {
        /// An HTTP or SOCKS proxy, which overrides HTTPS_PROXY and ALL_PROXY.
        "proxy" => pub proxy: Option<String>, ValidatedText(is_proxy_url, id!("config-expected-proxy"));
        /// A PEM file of certificate authorities to trust besides the system's.
        "caFile" => pub ca_file: Option<PathBuf>, Text;
        /// Where prices are refreshed from, in place of LiteLLM's public list.
        "pricesURL" => pub prices_url: Option<String>, Text;
    }
}

impl NetworkSettings {
    pub(super) fn with_absolute_ca_file(self, paths: &Paths) -> Self {
        Self { ca_file: self.ca_file.map(|path| paths.absolute(&path.to_string_lossy())), ..self }
    }
}

fn is_proxy_url(url: &str) -> bool {
    url.contains("://") && reqwest::Proxy::all(url).is_ok()
}

impl Model {
    /// `PROVIDER/NAME`, as `--model` takes it.
    pub fn id(&self) -> String {
        format!("{}/{}", self.provider, self.name)
    }

    pub fn is_demo(&self) -> bool {
        self.endpoint.is_none()
    }

    pub fn context_window(&self) -> u64 {
        self.metadata.context_window.unwrap_or(DEFAULT_CONTEXT_WINDOW)
    }

    /// How many tokens of a context window are kept free for the reply.
    pub fn reserved_output_tokens(&self, window: u64) -> u64 {
        if let Some(tokens) = self.max_output_tokens {
            return tokens.min(window / 2);
        }
        let output_limit = self.metadata.output_limit.unwrap_or(DEFAULT_RESERVED_OUTPUT_TOKENS);
        output_limit.min(MAX_RESERVED_OUTPUT_TOKENS).min(window / 6)
    }

    /// The longest reply that the model can give after a prompt of this size.
    pub fn output_limit_after(&self, prompt_tokens: u64, window: u64) -> u64 {
        // The prompt's size is an estimate, and some servers refuse a request that could pass the window by one token.
        let left = window.saturating_sub(prompt_tokens + prompt_tokens / 8);
        // Coarse steps keep the limit the same for many requests, and with it a thinking budget that the cache depends on.
        let step = (window / 16).clamp(1, MAX_OUTPUT_LIMIT_STEP);
        let limit = self.metadata.output_limit.unwrap_or(DEFAULT_OUTPUT_LIMIT);
        limit.min(left - left % step).max(self.reserved_output_tokens(window))
    }

    pub fn prefers_patches(&self) -> bool {
        self.metadata.apply_patch.unwrap_or_else(|| presets::is_trained_on_patches(&self.name))
    }

    pub fn supports_images(&self) -> bool {
        self.metadata.images == Some(true)
    }

    /// Whether a subscription pays for its requests. A price of the user's own says that it does not.
    pub fn is_on_plan(&self) -> bool {
        self.metadata.price.is_none() && self.endpoint.as_ref().is_some_and(|endpoint| endpoint.preset.plan)
    }

    pub fn pricing(&self) -> Option<Pricing> {
        let rule = self.endpoint.as_ref().map(ProviderEndpoint::cache_pricing_rule);
        Pricing::new(self.metadata.price.clone()?, rule.unwrap_or_default())
    }

    pub fn price(&self, usage: &TokenUsage, time_ms: i64) -> Option<Price> {
        self.pricing().map(|pricing| pricing.price(usage, time_ms))
    }

    /// A request to this model that was sent at `time_ms`, with the price that applied then.
    pub fn request_record(&self, mut usage: TokenUsage, time_ms: i64) -> RequestRecord {
        // Not every service splits its cache writes by lifetime, but all of ours ask for the same lifetime.
        if usage.cache_write_long == 0 && self.uses_long_cache() {
            usage.cache_write_long = usage.cache_write;
        }
        RequestRecord {
            model: self.name.clone(),
            provider: self.provider.clone(),
            usage,
            price: self.price(&usage, time_ms),
            plan: self.is_on_plan(),
            cache_minutes: self.cache_minutes(),
            ..Default::default()
        }
    }

    /// Names the provider and the API together. Signed reasoning and a prompt cache are valid only while it is the same.
    pub fn provider_api_id(&self) -> String {
        self.endpoint.as_ref().map(|endpoint| format!("{} {}", self.provider, endpoint.api.name())).unwrap_or_default()
    }

    /// How long a prompt is likely to stay in the provider's cache.
    pub fn cache_minutes(&self) -> u32 {
        if self.uses_long_cache() {
            return LONG_CACHE_MINUTES;
        }
        let provider_minutes = self.endpoint.as_ref().and_then(|endpoint| endpoint.preset.cache_minutes);
        self.metadata.cache_minutes.or(provider_minutes).unwrap_or(DEFAULT_CACHE_MINUTES)
    }

    fn uses_long_cache(&self) -> bool {
        self.endpoint.as_ref().is_some_and(ProviderEndpoint::marks_for_long_cache)
    }

    pub fn supported_efforts(&self) -> Vec<Effort> {
        let refused = self.metadata.lacks_efforts.as_deref().unwrap_or_default();
        Effort::ALL
            .into_iter()
            .filter(|effort| self.thinking_fields_for(effort.name()).is_some() && !refused.contains(effort))
            .collect()
    }

    /// Fails if the model does not support `effort`.
    pub fn with_effort(self, effort: Option<Effort>) -> Result<Self> {
        if let Some(effort) = effort {
            let supported = self.supported_efforts();
            if supported.is_empty() {
                bail!(msg!("config-no-effort-switch", model = self.name, effort = effort.name()));
            }
            if !supported.contains(&effort) {
                let names = Message::list(supported.into_iter().map(Effort::name));
                bail!(msg!("config-unsupported-effort", model = self.name, effort = effort.name(), supported = names));
            }
        }
        Ok(Self { effort, ..self })
    }

    /// The fields that the model's effort adds to a request.
    pub fn thinking_fields(&self) -> Option<&'static RequestFields> {
        self.thinking_fields_for(self.effort.map_or("default", Effort::name))
    }

    fn thinking_fields_for(&self, effort: &str) -> Option<&'static RequestFields> {
        let ProviderEndpoint { api, preset, .. } = self.endpoint.as_ref()?;
        let own_style = self.metadata.thinking.as_deref().or(preset.thinking_style_for(&self.name));
        // A provider's own style of switch belongs to its usual API. Through another API, that API's style applies.
        let is_usual_api = preset.name.is_empty() || preset.api == *api;
        let style = match own_style {
            Some(style) if is_usual_api => style,
            _ => api.name(),
        };
        presets::thinking_fields_by_effort(style)?.get(effort)
    }
}

/// Parses a service's base address. The full address of an API is accepted too, since many services display that.
pub fn parse_base_url(text: &str) -> Result<Url> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.has_host());
    let mut url = url.with_context(|| msg!("config-bad-address"))?;
    let path = url.path().trim_end_matches('/');
    let base = [WireApi::Chat, WireApi::Responses, WireApi::Messages]
        .iter()
        .find_map(|api| path.strip_suffix(api.path())?.strip_suffix('/'));
    let path = base.unwrap_or(path).to_owned();
    url.set_path(&path);
    Ok(url)
}

pub fn is_loopback_url(url: &Url) -> bool {
    let Some(host) = url.host_str() else { return false };
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}
