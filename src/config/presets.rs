//! Known services and their quirks, from `assets/providers.toml`, which explains each field.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use reqwest::Url;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Environment, WireApi};
use crate::protocol::Currency;

/// Fields to add to the JSON body of a request.
pub type RequestFields = Map<String, Value>;

/// A known provider and its quirks. The default value stands for a service of which nothing is known.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderPreset {
    pub name: String,
    pub chinese_names: Vec<String>,
    pub base_url: String,
    other_urls: Vec<String>,
    chat_urls: Vec<String>,
    pub in_gateway_names: bool,
    pub url_template: Option<String>,
    pub key_variable: Option<String>,
    other_key_variables: Vec<String>,
    pub model: Option<String>,
    pub api: WireApi,
    pub catalogue: Option<String>,
    pub models: Vec<String>,
    currencies: Vec<Currency>,
    pub plan: bool,
    pub plan_preset: Option<String>,
    pub local: bool,
    pub discovers: bool,
    thinking: Option<String>,
    thinking_for: BTreeMap<String, String>,
    pub output_field: Option<String>,
    pub session_field: Option<String>,
    pub body: RequestFields,
    pub body_with_tools: RequestFields,
    pub short_by_default: bool,
    pub eager_input: bool,
    pub holds_calls: bool,
    pub queues: bool,
    pub reasoning_required: bool,
    pub foreign_signature: Option<Value>,
    pub marks_for: Vec<String>,
    pub cache_minutes: Option<u32>,
    pub implicit_read: Option<u64>,
    pub marked: Option<[u64; 2]>,
    pub passing: Vec<String>,
    pub takes_unions: bool,
    pub reports_cost: bool,
    pub retries_402: bool,
}

/// Phrases by which the kinds of a provider's errors are told apart.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProviderErrorPatterns {
    pub out_of_credit: Vec<String>,
    pub passing: Vec<String>,
    pub overflow: Vec<String>,
    pub bad_key: Vec<String>,
    pub flagged: Vec<String>,
    pub window_after: Vec<String>,
    pub refused: Vec<String>,
    pub role_order: Vec<String>,
    pub call_markup: Vec<String>,
    pub size: SizeErrorPatterns,
}

/// Regular expressions for the parts of a complaint that a request is too large.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SizeErrorPatterns {
    pub excess: Vec<String>,
    pub window: Vec<String>,
    pub conversation: Vec<String>,
    pub request: Vec<String>,
    pub measure: Vec<String>,
    pub other_cause: Vec<String>,
    pub rate: Vec<String>,
    pub output_limit: Vec<String>,
    pub input_count: Vec<String>,
    pub output_count: Vec<String>,
}

/// For each quirk that goes with a model to any server, parts of the names of the models that have it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelQuirks {
    pub strict_roles: Vec<String>,
}

#[derive(Deserialize)]
struct ProvidersFile {
    provider: Vec<ProviderPreset>,
    thinking: BTreeMap<String, BTreeMap<String, RequestFields>>,
    model_quirks: ModelQuirks,
    errors: ProviderErrorPatterns,
    apply_patch: PatchModels,
}

/// The starts of the names of models.
#[derive(Deserialize)]
struct PatchModels {
    models: Vec<String>,
    except: Vec<String>,
}

static PROVIDERS_FILE: LazyLock<ProvidersFile> =
    LazyLock::new(|| toml::from_str(include_str!("../../assets/providers.toml")).expect("a built-in asset"));

/// The provider name for any service that is given by its address.
pub const CUSTOM: &str = "custom";

pub const CUSTOM_CHINESE_NAMES: [&str; 2] = ["自定义", "其他"];

const OTHER_REGION_SUFFIX: &str = "-intl";

impl ProviderPreset {
    /// The variables that may hold its key, in the order in which they are read.
    fn key_variables(&self) -> impl Iterator<Item = &str> {
        self.key_variable.iter().chain(&self.other_key_variables).map(String::as_str)
    }

    pub fn key_in<'a>(&self, environment: &'a Environment) -> Option<&'a str> {
        self.key_variables().find_map(|name| environment.get(name))
    }

    /// What it bills in. The first is the default.
    pub fn currencies(&self) -> &[Currency] {
        if self.currencies.is_empty() { &[Currency::Usd] } else { &self.currencies }
    }

    /// The same provider's preset for the other region, which has its own accounts and keys.
    pub fn other_region(&self) -> Option<&'static Self> {
        match self.name.strip_suffix(OTHER_REGION_SUFFIX) {
            Some(mainland) => find(mainland),
            None => find(&format!("{}{OTHER_REGION_SUFFIX}", self.name)),
        }
    }

    /// The API to use at `url`, unless the settings name one.
    pub fn api_at(&self, url: &Url) -> WireApi {
        let mut chat_urls = self.other_region().into_iter().chain([self]).flat_map(|preset| &preset.chat_urls);
        let is_chat_only = chat_urls.any(|pattern| match_url(pattern, url).is_some_and(|found| found.has_path));
        if is_chat_only { WireApi::Chat } else { self.api }
    }

    /// Whether `url` is on one of the provider's own hosts for this preset.
    pub fn is_hosted_at(&self, url: &Url) -> bool {
        self.best_match(url).is_some()
    }

    fn best_match(&self, url: &Url) -> Option<UrlMatch> {
        self.other_urls.iter().chain([&self.base_url]).filter_map(|pattern| match_url(pattern, url)).max()
    }

    /// The style of thinking switch that this model takes here.
    pub fn thinking_style_for(&self, model: &str) -> Option<&str> {
        let by_prefix = self.thinking_for.iter().find(|(prefix, _)| model.starts_with(*prefix));
        by_prefix.map(|(_, style)| style).or(self.thinking.as_ref()).map(String::as_str)
    }
}

pub fn all() -> &'static [ProviderPreset] {
    &PROVIDERS_FILE.provider
}

pub(super) fn names() -> Vec<&'static str> {
    all().iter().map(|preset| preset.name.as_str()).collect()
}

pub fn find(name: &str) -> Option<&'static ProviderPreset> {
    all().iter().find(|preset| preset.name.eq_ignore_ascii_case(name))
}

/// The preset that an address belongs to. Where several share a host, as a plan and its provider do, the path decides.
pub fn find_by_url(url: &Url) -> Option<&'static ProviderPreset> {
    let matches = all().iter().filter_map(|preset| Some((preset.best_match(url)?, preset)));
    // Of equal matches `max_by_key` takes the last, and the first in the file is wanted.
    matches.rev().max_by_key(|(found, _)| *found).map(|(_, preset)| preset)
}

/// How well an address fits one of a preset's. The fields are in the order of their weight.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct UrlMatch {
    /// How much of the host the pattern spells out.
    host_bytes: usize,
    shared_path_segments: usize,
    /// Whether the address has the pattern's whole path.
    has_path: bool,
}

/// `None` unless `url` has the scheme, host and port of `pattern`, in which `*` stands for the start of the host.
fn match_url(pattern: &str, url: &Url) -> Option<UrlMatch> {
    let rest = pattern.strip_prefix(url.scheme())?.strip_prefix("://")?;
    let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
    let actual_host = match url.port() {
        Some(port) => format!("{}:{port}", url.host_str()?),
        None => url.host_str()?.to_owned(),
    };
    let is_same_host = match host.strip_prefix('*') {
        Some(ending) => actual_host.ends_with(ending),
        None => actual_host == host,
    };
    if !is_same_host {
        return None;
    }
    let segments = path.split_terminator('/');
    let shared = segments.clone().zip(url.path_segments()?).take_while(|(ours, theirs)| ours == theirs).count();
    Some(UrlMatch { host_bytes: host.len(), shared_path_segments: shared, has_path: shared == segments.count() })
}

/// The preset for a service of which nothing is known.
pub fn generic() -> &'static ProviderPreset {
    static GENERIC: LazyLock<ProviderPreset> = LazyLock::new(ProviderPreset::default);
    &GENERIC
}

/// For one style of thinking switch, the fields that each effort adds to a request.
pub fn thinking_fields_by_effort(style: &str) -> Option<&'static BTreeMap<String, RequestFields>> {
    PROVIDERS_FILE.thinking.get(style)
}

pub fn thinking_styles() -> Vec<&'static str> {
    PROVIDERS_FILE.thinking.keys().map(String::as_str).collect()
}

/// Compiles a list of the file's regular expressions into one. `\b` becomes an ASCII boundary, because Chinese puts no
/// space around an English word.
pub fn any_of(patterns: &[String]) -> regex::Regex {
    regex::Regex::new(&patterns.join("|").replace(r"\b", r"(?-u:\b)")).expect("a built-in asset")
}

pub fn model_quirks() -> &'static ModelQuirks {
    &PROVIDERS_FILE.model_quirks
}

/// A gateway may put the maker before a model's name.
pub(super) fn is_trained_on_patches(model: &str) -> bool {
    let name = model.rsplit('/').next().unwrap_or(model).to_lowercase();
    let is_among = |prefixes: &[String]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    is_among(&PROVIDERS_FILE.apply_patch.models) && !is_among(&PROVIDERS_FILE.apply_patch.except)
}

pub fn error_patterns() -> &'static ProviderErrorPatterns {
    &PROVIDERS_FILE.errors
}

pub fn api_key_variables<'a>() -> impl Iterator<Item = &'a str> {
    all().iter().flat_map(|preset| preset.key_variables()).chain(["DEEPTHINK_API_KEY"])
}
