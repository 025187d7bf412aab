//! Which model a session uses: the user's choice, what its server says about it, and the fallbacks.

mod discovery;
pub(super) mod fallback;
mod selection;

use std::sync::Arc;

use anyhow::Result;

pub use discovery::discover;
pub use selection::ModelSelection;

use super::{Session, Turn};
use crate::config::Model;
use crate::config::pricing::parse_moment;
use crate::i18n::msg;
use crate::protocol::{Event, ModelChoice, PromptCostEstimate, RequestSetup, RewindTarget, TokenUsage};
use crate::provider::ModelClient;
use crate::session::now;
use crate::{context, cost};

const RETIREMENT_NOTICE_MS: i64 = 30 * 24 * 60 * 60 * 1000;

/// What the next request's prompt would cost with and without a change of model or effort.
pub struct ModelSwitchCost {
    pub staying: PromptCostEstimate,
    pub switching: PromptCostEstimate,
}

pub fn resolve(session: &Session, choice: &ModelChoice) -> Result<Model> {
    let settings = session.settings();
    let current = session.models.selected().model;
    let default = settings.default_model();
    // These two may carry settings that the name alone would not give.
    let known = [&current, &default].into_iter().find(|model| model.id() == choice.model);
    let model = match known {
        Some(model) => {
            let default_effort = default.effort.filter(|_| default.id() == choice.model);
            Model { effort: default_effort, ..Model::clone(model) }
        }
        None => settings.model_registry.resolve_by_name(&choice.model, &current)?,
    };
    match choice.effort {
        Some(effort) => model.with_effort(Some(effort)),
        None => Ok(model),
    }
}

/// The model that a retry is to run on, if it names one.
pub fn for_retry(session: &Session, target: &RewindTarget) -> Result<Option<Model>> {
    let RewindTarget::Retry { model: Some(name) } = target else { return Ok(None) };
    resolve(session, &ModelChoice { model: name.clone(), effort: None }).map(Some)
}

/// Makes `model` the one that turns begin on, also after the session is reopened.
pub fn select(session: &Session, model: Model) {
    session.models.remember_choice(&model);
    replace(session, model);
    session.models.request_discovery();
}

/// Selects again what was selected in this session, unless the command line names a model.
pub fn restore_choice(session: &Session) {
    if session.settings().model_is_from_cli {
        let model = session.models.selected().model;
        if !model.is_demo() {
            session.models.remember_choice(&model);
        }
        return;
    }
    let Some(choice) = logged_choice(session) else { return };
    match resolve(session, &choice) {
        Ok(model) => select(session, model),
        Err(error) => session.events.warn(msg!("agent-model-not-restored", model = choice.model, cause = error)),
    }
}

/// The choice in the latest setup, on whatever branch.
fn logged_choice(session: &Session) -> Option<ModelChoice> {
    for entry in session.recorder.snapshot().log().entries().iter().rev() {
        if let Some(setup) = entry.as_setup() {
            return setup.chosen.clone();
        }
    }
    None
}

/// Takes the selected model's price afresh from the catalogue on disk.
pub fn reload_prices(session: &Session) -> Result<()> {
    let registry = &session.settings().model_registry;
    registry.reload_catalogue();
    let current = session.models.selected().model;
    if !current.is_demo() {
        let listed = registry.resolve_by_name(&current.id(), &current)?.metadata;
        replace(session, Model { metadata: listed.with_fallback(current.metadata.clone()), ..Model::clone(&current) });
    }
    Ok(())
}

/// `None` unless changing to `other` would throw a large, warm cache away.
pub fn cache_loss(session: &Session, other: &Model) -> Option<ModelSwitchCost> {
    let current = session.models.selected().model;
    let is_same = other.id() == current.id() && other.effort == current.effort;
    let cached = session.recorder.usage(|usage| usage.cached_tokens(now()));
    let tokens = session.recorder.snapshot().token_counts().total;
    if is_same || cached.min(tokens) < PromptCostEstimate::LARGE_TOKENS {
        return None;
    }
    let usage = TokenUsage { input: tokens, ..TokenUsage::default() };
    let estimate = |model: &Model| cost::estimate_prompt_cost(tokens, cached, model.price(&usage, now()));
    Some(ModelSwitchCost { staying: estimate(&current), switching: estimate(other) })
}

/// Puts the turn on the selected model, once its server has been asked about it. Esc does not wait for the server.
pub(super) async fn use_selected(turn: &mut Turn) {
    turn.cancel.run_until_cancelled(discover(&turn.session)).await;
    let previous = std::mem::replace(&mut turn.client, turn.session.models.selected());
    if !Arc::ptr_eq(&previous.provider, &turn.client.provider) {
        turn.session.models.retire(previous);
    }
}

pub(super) fn warn_if_caps_cannot_hold(session: &Session, model: &Model) {
    if let Some(warning) = cost::unenforceable_cap_warning(session.limits.cost_caps, model) {
        session.warn_once(&warning.to_string(), warning);
    }
}

fn warn_if_retiring(session: &Session, model: &Model) {
    let Some(date) = &model.metadata.retires else { return };
    let warning = match parse_moment(date) {
        Some(time) if time <= now() => msg!("agent-model-retired", model = model.id(), date = date),
        Some(time) if time <= now() + RETIREMENT_NOTICE_MS => {
            msg!("agent-model-retires", model = model.id(), date = date)
        }
        Some(_) | None => return,
    };
    session.warn_once(&warning.to_string(), warning);
}

fn replace(session: &Session, model: Model) {
    let model = Arc::new(model);
    session.models.replace(ModelClient::new(model.clone(), &session.settings().paths));
    announce(session, &model);
    if let Some(logged) = context::latest_setup(session.recorder.snapshot().branch()) {
        let next = RequestSetup {
            model: model.name.clone(),
            service: model.provider_api_id(),
            effort: model.effort,
            ..logged.clone()
        };
        if let Some(cause) = next.change_from(logged) {
            session.recorder.expect_cache_miss(cause);
        }
    }
    session.ledger.publish_meter();
}

/// Counts the session's tokens for the model that answers from now on, and tells the front end of it.
fn announce(session: &Session, model: &Model) {
    session.recorder.recount_for(model);
    session.events.send_now(Event::Profile(Box::new(session.settings().profile(model))));
}
