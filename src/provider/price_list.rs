//! Refreshes the model catalogue from LiteLLM's public price list, when the user asks for it.
//!
//! This is the only converter of that format: the script that writes the built-in catalogue runs it too.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use reqwest::{Method, Url};
use serde_json::Value;

use super::http::HttpClient;
use crate::config::catalogue::{ModelCatalogue, ModelMetadata};
use crate::config::presets::ProviderPreset;
use crate::config::pricing::{OffPeakDiscount, TokenRates, parse_moment};
use crate::config::{NetworkSettings, Paths, presets};
use crate::i18n::{Context, msg};
use crate::protocol::Currency;
use crate::sorting::{CompactCollect, CompactSort};
use crate::text::encoding;

const PUBLIC_LIST_URL: &str =
    "https://raw.githubusercontent.com/BerriAI/litellm/main/model_prices_and_context_window.json";
const FETCH_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_FILE_BYTES: u64 = 32 << 20;
/// An alias may name another alias. The limit ends a chain that goes round.
const MAX_ALIAS_HOPS: usize = 8;
const REASONING_RATE: &str = "output_cost_per_reasoning_token";
const DAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

/// Loads the list from `source`, a URL or a file, and returns the number of models. On any failure the old prices stay.
pub async fn refresh(source: Option<&str>, network: &NetworkSettings, paths: &Paths) -> Result<usize> {
    let source = source.or(network.prices_url.as_deref()).unwrap_or(PUBLIC_LIST_URL);
    let list = match Url::parse(source).ok().filter(|url| url.has_host()) {
        Some(url) => HttpClient::unauthenticated(url, network)
            .request_json(Method::GET, "", None, FETCH_TIMEOUT)
            .await
            .map_err(|error| anyhow!(error.message)),
        None => read_list_file(&paths.absolute(source)),
    };
    let list = list.context(msg!("provider-price-list-unavailable"))?;
    let models = parse_models(&list);
    ensure!(!models.is_empty(), msg!("provider-price-list-invalid"));
    let count = models.len();
    let today = jiff::ZonedDateTime::now().date().to_string();
    let aliases = parse_aliases(&list, &models);
    ModelCatalogue::new(today, "LiteLLM's list, in USD per million tokens".to_owned(), models, aliases).save(paths)?;
    Ok(count)
}

fn read_list_file(path: &Path) -> Result<Value> {
    let metadata = path.metadata().with_context(|| path.display())?;
    let is_usable = metadata.is_file() && metadata.len() <= MAX_FILE_BYTES;
    ensure!(is_usable, msg!("provider-price-list-bad-file", path = path.display()));
    serde_json::from_str(&encoding::decode(&std::fs::read(path)?)).with_context(|| path.display())
}

fn parse_models(list: &Value) -> BTreeMap<String, ModelMetadata> {
    list.as_object().into_iter().flatten().filter_map(|(id, entry)| parse_model(id, entry)).compact_collect()
}

/// An alias counts only within its model's group, since another host has other prices.
fn parse_aliases(list: &Value, models: &BTreeMap<String, ModelMetadata>) -> BTreeMap<String, String> {
    let mut aliases = BTreeMap::new();
    for (alias, entry) in list.as_object().into_iter().flatten() {
        let chain = std::iter::successors(entry["alias_of"].as_str(), |id| list[*id]["alias_of"].as_str());
        let Some(target) = chain.take(MAX_ALIAS_HOPS).last() else { continue };
        let Some(group) = list[target]["litellm_provider"].as_str() else { continue };
        let is_same_host = alias.split_once('/').is_none_or(|(host, _)| host == group);
        let alias = catalogue_key(group, alias);
        let target = catalogue_key(group, target);
        if is_same_host && models.contains_key(&target) && !models.contains_key(&alias) {
            aliases.insert(alias, target);
        }
    }
    aliases
}

/// The list puts the provider before some of its ids and not before others.
fn catalogue_key(group: &str, id: &str) -> String {
    let prefix = format!("{group}/");
    format!("{prefix}{}", id.strip_prefix(&prefix).unwrap_or(id))
}

/// Returns the catalogue's key and metadata for a chat model that has a price and whose provider has a preset.
fn parse_model(id: &str, entry: &Value) -> Option<(String, ModelMetadata)> {
    if !matches!(entry["mode"].as_str(), Some("chat" | "responses")) {
        return None;
    }
    let group = entry["litellm_provider"].as_str()?;
    let in_group = |preset: &&ProviderPreset| preset.catalogue.as_deref() == Some(group);
    let mut hosts = presets::all().iter().filter(in_group).peekable();
    hosts.peek()?;
    // For a provider that bills only in yuan, the list's dollars are a conversion.
    let dollar_host = hosts.find(|preset| !preset.plan && preset.currencies().contains(&Currency::Usd));
    let mut price = parse_price(entry)?;
    price.changes = parse_changes(entry);
    if dollar_host.is_some_and(|preset| preset.implicit_read.is_some()) {
        rule_out_assumed_cache_discount(&mut price);
    }
    let tokens =
        |key: &str| entry[key].as_f64().filter(|tokens| (16.0..=4e9).contains(tokens)).map(|tokens| tokens as u64);
    let metadata = ModelMetadata {
        context_window: tokens("max_input_tokens"),
        output_limit: tokens("max_output_tokens"),
        images: entry["supports_vision"].as_bool(),
        price: dollar_host.map(|_| price),
        retires: entry["deprecation_date"].as_str().filter(|date| parse_moment(date).is_some()).map(str::to_owned),
        ..Default::default()
    };
    Some((catalogue_key(group, id), metadata))
}

/// In the list, a model without a cache rate has no cache, so its provider's usual discount must not apply.
fn rule_out_assumed_cache_discount(rates: &mut TokenRates) {
    rates.cache_read = rates.cache_read.or(rates.input);
    for nested in rates.tiers.iter_mut().chain(&mut rates.changes) {
        rule_out_assumed_cache_discount(nested);
    }
}

/// Each entry of `scheduled_pricing` names only the rates that change, and null for one that goes.
fn parse_changes(entry: &Value) -> Vec<TokenRates> {
    let mut scheduled = Vec::new();
    for change in entry["scheduled_pricing"].as_array().into_iter().flatten() {
        if let (Some(from), Some(rates)) = (change["effective_at"].as_str(), change.as_object())
            && let Some(start) = parse_moment(from)
        {
            scheduled.push((start, from, rates));
        }
    }
    scheduled.compact_sort_by_key(|(start, ..)| *start);

    let mut in_force = entry.clone();
    let mut changes = Vec::new();
    for (_, from, rates) in scheduled {
        let thinking_cost_the_same = in_force[REASONING_RATE] == in_force["output_cost_per_token"];
        if thinking_cost_the_same {
            in_force[REASONING_RATE] = Value::Null;
        }
        for (key, value) in rates {
            in_force[key] = value.clone();
        }
        if let Some(price) = parse_price(&in_force) {
            changes.push(TokenRates { from: Some(from.to_owned()), off_peak: None, ..price });
        }
    }
    changes
}

/// The list gives tiers in two ways: as a `tiered_pricing` array, or as keys that end in `_above_200k_tokens`
/// or the like.
fn parse_price(entry: &Value) -> Option<TokenRates> {
    let mut tiers = Vec::new();
    for tier in entry["tiered_pricing"].as_array().into_iter().flatten() {
        let above = tier["range"][0].as_f64().map(|tokens| tokens as u64);
        tiers.push(TokenRates { above, ..parse_rates(tier, "") });
    }
    let base = if tiers.is_empty() { parse_rates(entry, "") } else { tiers.remove(0) };
    let threshold =
        |key: &str| key.strip_prefix("input_cost_per_token_above_")?.strip_suffix("k_tokens")?.parse::<u32>().ok();
    let rates = entry.as_object()?.iter().filter(|(_, rate)| !rate.is_null());
    for thousands in rates.filter_map(|(key, _)| threshold(key)) {
        let tier = parse_rates(entry, &format!("_above_{thousands}k_tokens"));
        tiers.push(TokenRates {
            above: Some(u64::from(thousands) * 1000),
            output: tier.output.or(base.output),
            ..tier
        });
    }
    let off_peak = parse_off_peak(&entry["off_peak_pricing"], base.input?);
    let price = TokenRates { above: None, tiers, off_peak, ..base };
    price.missing_key().is_none().then_some(price)
}

/// Reads the keys that end in `suffix`, and converts their prices per token to prices per million tokens.
fn parse_rates(entry: &Value, suffix: &str) -> TokenRates {
    let rate = |key: &str| {
        entry[format!("{key}{suffix}")]
            .as_f64()
            .filter(|per_token| (0.0..1.0).contains(per_token))
            .map(|per_token| (per_token * 1e12).round() / 1e6)
    };
    let output = rate("output_cost_per_token");
    TokenRates {
        input: rate("input_cost_per_token"),
        output,
        cache_read: rate("cache_read_input_token_cost"),
        cache_write: rate("cache_creation_input_token_cost").filter(|price| *price > 0.0),
        cache_write_long: rate("cache_creation_input_token_cost_above_1hr")
            .or(rate("cache_creation_input_token_cost_above_12hr")),
        thinking_output: rate(REASONING_RATE).filter(|price| Some(*price) != output),
        ..Default::default()
    }
}

fn parse_off_peak(entry: &Value, peak_input: f64) -> Option<OffPeakDiscount> {
    let factor = (parse_rates(entry, "").input? / peak_input * 1e6).round() / 1e6;
    if !factor.is_finite() {
        return None;
    }
    let windows = entry["windows"].as_array().map_or(std::slice::from_ref(entry), Vec::as_slice);
    let mut times = Vec::new();
    for window in windows {
        let hours = &window["hours_utc"];
        let hour_ranges = hours.as_array().map_or(std::slice::from_ref(hours), Vec::as_slice);
        let days = match window["weekdays"].as_array() {
            Some(numbers) => day_ranges(numbers),
            None => vec!["Mon-Sun".to_owned()],
        };
        for day in days {
            for range in hour_ranges.iter().filter_map(Value::as_str) {
                times.push(format!("{day} {range}"));
            }
        }
    }
    Some(OffPeakDiscount { factor: Some(factor), time_zone: None, times })
}

/// Joins days that follow each other, as in `Mon-Fri`. The list numbers them from 1, which is Monday.
fn day_ranges(numbers: &[Value]) -> Vec<String> {
    let days: Vec<usize> = (0..DAYS.len()).filter(|day| numbers.iter().any(|number| *number == day + 1)).collect();
    let runs = days.chunk_by(|day, next| day + 1 == *next);
    runs.map(|run| format!("{}-{}", DAYS[run[0]], DAYS[run[run.len() - 1]])).collect()
}
