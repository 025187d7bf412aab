//! The two steps of `/setup` that are not queries: the test request, and saving the answers.

use std::sync::Arc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::changes::CheckedChange;
use crate::agent::{Session, SessionChange};
use crate::config::setup::{self, KeyOnFile};
use crate::config::{Model, Settings};
use crate::cost::UsageStore;
use crate::i18n::{Message, msg};
use crate::protocol::{ModelSetup, Response, SetupCheck};
use crate::provider::ModelProbe;

/// These win over the settings file at the next start.
const OVERRIDING_VARIABLES: [&str; 4] =
    ["DEEPTHINK_BASE_URL", "DEEPTHINK_MODEL", "DEEPTHINK_API_KEY", "MAIN_MODEL_NAME"];

/// Sends a test request, and if the key is refused, another to the same provider's other region.
pub async fn check(settings: &Settings, setup: &ModelSetup, cancel: &CancellationToken) -> Result<SetupCheck> {
    hide_key(settings, setup);
    let model = settings.model_registry.model_to_set_up(setup)?;
    let probe = ModelProbe::send(Arc::new(model), settings, cancel).await;
    book(settings, &probe);
    let asked = &setup.provider;
    // An address that the user has typed is checked as it is.
    let other = if setup.base_url.is_none() { probe.try_other_region(settings, cancel).await } else { None };
    let Some(other) = other else {
        return Ok(SetupCheck {
            provider: asked.clone(),
            passed: probe.outcome.is_ok(),
            findings: vec![verdict(&probe)],
        });
    };
    book(settings, &other);
    let found = &other.model.provider;
    Ok(if !other.recognised_key() {
        let findings = match &other.outcome {
            Err(error) if error.status == Some(401) => {
                vec![msg!("setup-refused-in-both", asked = asked, other = found)]
            }
            Ok(_) | Err(_) => vec![verdict(&probe), verdict(&other)],
        };
        SetupCheck { provider: asked.clone(), passed: false, findings }
    } else if keeps_key_at(settings, setup, &other.model) {
        let findings = vec![msg!("setup-other-region", asked = asked, found = found), verdict(&other)];
        SetupCheck { provider: found.clone(), passed: other.outcome.is_ok(), findings }
    } else {
        let findings = vec![msg!("setup-stored-key-of-other-region", found = found)];
        SetupCheck { provider: asked.clone(), passed: false, findings }
    })
}

/// Whether the same answers would have the same key in the other region. One that is stored for this region would not.
fn keeps_key_at(settings: &Settings, setup: &ModelSetup, other: &Model) -> bool {
    let moved = ModelSetup { provider: other.provider.clone(), currency: None, ..setup.clone() };
    let key = settings.model_registry.endpoint_to_set_up(&moved).ok().and_then(|endpoint| endpoint.api_key);
    other.endpoint.as_ref().is_some_and(|endpoint| endpoint.api_key == key)
}

fn verdict(probe: &ModelProbe) -> Message {
    match &probe.outcome {
        Ok(_) if probe.called_tool() => msg!("setup-model-works", model = probe.model.id()),
        Ok(_) => msg!("setup-model-called-no-tool", model = probe.model.id()),
        Err(error) => error.message.clone(),
    }
}

/// The request belongs to no session. A home that cannot be written to is reported when the answers are saved.
fn book(settings: &Settings, probe: &ModelProbe) {
    let _ = UsageStore::new(&settings.paths).append(probe.time, "setup", &probe.record);
}

/// Saves the answers, and returns the change to their model.
pub fn save(session: &Session, setup: &ModelSetup) -> CheckedChange {
    let settings = session.settings();
    let model = save_and_adopt(settings, setup).map_err(|error| Box::new(Response::Failed(error.into())))?;
    let file = settings.paths.display_with_tilde(&settings.paths.user_settings_file());
    session.events.notice(msg!("setup-saved", model = model.id(), file = file));
    if let Some(price) = setup::describe_price(setup) {
        session.events.notice(price);
    }
    if let Some(variable) = OVERRIDING_VARIABLES.iter().find(|name| settings.environment().get(name).is_some()) {
        session.events.warn(msg!("setup-overridden", variable = *variable));
    }
    Ok(SessionChange::Model(Box::new(model)))
}

fn save_and_adopt(settings: &Settings, setup: &ModelSetup) -> Result<Model> {
    hide_key(settings, setup);
    // Answers that name no usable model must not reach the file, where they would stop the next start.
    settings.model_registry.model_to_set_up(setup)?;
    setup::save(&settings.paths, setup, settings.model_registry.configured_provider(), KeyOnFile::Keep)?;
    settings.model_registry.adopt(setup)
}

fn hide_key(settings: &Settings, setup: &ModelSetup) {
    if let Some(key) = &setup.api_key {
        settings.secrets.add(key.clone());
    }
}
