//! Writes the answers of a set-up to the user's settings, without losing the key of the service that they replace.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::price::rates_of;
use crate::config::catalogue::ModelMetadata;
use crate::config::model_section::SERVICE_KEYS;
use crate::config::presets::{self, CUSTOM};
use crate::config::{Paths, files, loose_field, parse_base_url, try_update_user_settings};
use crate::protocol::ModelSetup;

/// These describe one model, as the keys of [`ModelMetadata`] do.
const MODEL_KEYS: [&str; 3] = ["effort", "maxOutput", "cacheTTL"];
/// The name in `providers` for a replaced service that had neither a name nor a host.
const PREVIOUS_SERVICE: &str = "previous";
const CREDENTIAL_KEYS: [&str; 3] = ["apiKey", "apiKeyCommand", "headers"];

/// What becomes of the key that the file has for the same service, if the answers bring none.
#[derive(Clone, Copy, PartialEq)]
pub enum KeyOnFile {
    Keep,
    Remove,
}

/// `implied_provider` is the one that the file's `model` section is about if it names neither a provider nor an address.
pub fn save(paths: &Paths, setup: &ModelSetup, implied_provider: Option<&str>, key_on_file: KeyOnFile) -> Result<()> {
    let root = files::read_value_or_null(&paths.user_settings_file());
    let old = loose_field(&root, "model");
    let old_url = loose_field(old, "baseURL").as_str();
    let unnamed = if old_url.is_some() { Some(CUSTOM) } else { implied_provider };
    let old_provider = loose_field(old, "provider").as_str().or(unnamed).map(str::to_lowercase);
    let is_same_service = old_provider.as_ref() == Some(&setup.provider) && old_url == setup.base_url.as_deref();
    let is_same_model = is_same_service && *loose_field(old, "name") == setup.model;

    let mut changes = Map::new();
    changes.insert("provider".to_owned(), json!(setup.provider));
    changes.insert("name".to_owned(), json!(setup.model));
    changes.insert("baseURL".to_owned(), json!(setup.base_url));
    let mut set = |key: &str, value: Value| changes.insert(key.to_owned(), value);
    if !is_same_service {
        keep_as_provider(paths, &root, old_provider.as_deref(), old_url)?;
        for key in SERVICE_KEYS {
            set(key, Value::Null);
        }
    }
    if !is_same_model {
        for key in ModelMetadata::keys().iter().map(|setting| setting.key).chain(MODEL_KEYS) {
            set(key, Value::Null);
        }
    }
    if setup.api_key.is_some() || key_on_file == KeyOnFile::Remove {
        set("apiKey", json!(setup.api_key));
    }
    if setup.api_key.is_some() {
        set("apiKeyCommand", Value::Null);
    }
    if let Some(currency) = setup.currency {
        set("currency", json!(currency));
    }
    if let Some(rates) = rates_of(setup)? {
        set("price", json!(rates));
    }
    let changes: Vec<_> = changes.iter().map(|(key, value)| (key.as_str(), value.clone())).collect();
    try_update_user_settings(paths, "model", &changes)
}

/// Moves the service of the `model` section to `providers`, if it has a key or headers, so that `/model` still has it.
/// One that was given by its address is named after its host.
fn keep_as_provider(paths: &Paths, root: &Value, provider: Option<&str>, url: Option<&str>) -> Result<()> {
    let old = loose_field(root, "model");
    if CREDENTIAL_KEYS.iter().all(|key| loose_field(old, key).is_null()) {
        return Ok(());
    }
    let host = url.and_then(|url| parse_base_url(url).ok()?.host_str().map(str::to_owned));
    let name = match (url, provider) {
        (None, Some(provider)) => provider.to_owned(),
        (Some(_), _) | (None, None) => host.unwrap_or_else(|| PREVIOUS_SERVICE.to_owned()),
    };
    let mut entry = loose_field(root, "providers")[&name].as_object().cloned().unwrap_or_default();
    for key in SERVICE_KEYS.into_iter().chain(["baseURL", "name"]) {
        let value = loose_field(old, key);
        if !value.is_null() {
            entry.insert(key.to_owned(), value.clone());
        }
    }
    if let Some(preset) = provider.and_then(presets::find).filter(|preset| preset.name != name) {
        entry.insert("like".to_owned(), json!(preset.name));
    }
    try_update_user_settings(paths, "providers", &[(&name, entry.into())])
}
