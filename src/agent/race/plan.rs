//! Checks a race before it starts, puts its models in order, and says what it is likely to cost.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::publish;
use crate::agent::prompt::setup;
use crate::agent::{ActiveSession, Session, actions, model};
use crate::config::Model;
use crate::cost::RaceHistory;
use crate::i18n::msg;
use crate::protocol::{
    ArmedRace, BranchEstimate, ModelChoice, RaceKind, RacePlan, RequestRecord, TokenUsage, UsageBasis, UsageTotal,
};
use crate::session::now;
use crate::sorting::CompactSort;

/// A typical task, for a model that has finished no branch in this project.
const TYPICAL_STEPS: u64 = 8;
const TYPICAL_RESULT_TOKENS: u64 = 1500;
const TYPICAL_REPLY_TOKENS: u64 = 400;

/// A race whose models can be used.
pub struct PreparedRace {
    pub(super) plan: RacePlan,
    /// In the order of the plan's names.
    pub(super) models: Vec<Arc<Model>>,
    estimates: Vec<BranchEstimate>,
}

/// Has the next turn be this race.
pub fn arm(active: &ActiveSession, plan: RacePlan) -> Result<()> {
    ensure!(plan.kind != RaceKind::Background, msg!("branch-background-not-armed"));
    let session = &active.session;
    let mut race = PreparedRace::new(session, plan)?;
    let typical = typical_usage(setup::with_due_setup(active, session.recorder.snapshot()).token_counts().total);
    if race.plan.cheapest_first {
        race.order_by_price(typical);
    }
    let history = RaceHistory::since(&session.settings().paths, "");
    for (name, model) in race.plan.models.iter().zip(&race.models) {
        let (usage, earlier_branches) = history.mean_usage(&model.id()).unwrap_or((typical, 0));
        race.estimates.push(BranchEstimate { model: name.clone(), likely: cost_of(model, usage), earlier_branches });
    }
    session.races.arm(race);
    publish(session);
    Ok(())
}

impl PreparedRace {
    pub(super) fn new(session: &Session, mut plan: RacePlan) -> Result<Self> {
        ensure!(session.settings().checkpoints.enabled, msg!("branch-needs-checkpoints"));
        let most = RacePlan::MAX_BRANCHES;
        ensure!((1..=most).contains(&plan.models.len()), msg!("branch-model-count", most = most));
        plan.check = plan.check.filter(|command| !command.trim().is_empty());
        if plan.check.is_some() {
            actions::ensure_may_run_commands(session)?;
        } else {
            ensure!(plan.kind != RaceKind::Ladder && !plan.keep_proposed, msg!("branch-needs-check"));
        }
        let mut models = Vec::new();
        for name in &mut plan.models {
            *name = name.trim().to_owned();
            models.push(resolve_model(session, name)?);
        }
        Ok(Self { plan, models, estimates: Vec::new() })
    }

    pub(super) fn describe(&self) -> ArmedRace {
        let mut total = UsageTotal::default();
        for estimate in &self.estimates {
            total.add(&estimate.likely);
        }
        ArmedRace { plan: self.plan.clone(), estimates: self.estimates.clone(), total }
    }

    /// A plan comes first and an unknown price last. With two currencies, the given order is all that there is to go by.
    fn order_by_price(&mut self, usage: TokenUsage) {
        let mut currencies: Vec<_> = self.models.iter().filter_map(|model| Some(model.pricing()?.currency())).collect();
        currencies.dedup();
        if currencies.len() > 1 {
            return;
        }
        let mut named: Vec<_> = self.plan.models.drain(..).zip(self.models.drain(..)).collect();
        named.compact_sort_by_key(|(_, model)| {
            let cost = cost_of(model, usage);
            (cost.unpriced, cost.cost.first().map(|money| money.pico))
        });
        (self.plan.models, self.models) = named.into_iter().unzip();
    }
}

fn resolve_model(session: &Session, name: &str) -> Result<Arc<Model>> {
    let current = session.models.selected().model;
    // With its present effort, the session's own model can use the cache that the conversation has left.
    if name == current.name || name == current.id() {
        return Ok(current);
    }
    let model = model::resolve(session, &ModelChoice { model: name.to_owned(), effort: None })?;
    // Simulated and real spending are never summed, so no cap could hold both.
    ensure!(model.is_demo() == current.is_demo(), msg!("branch-demo-and-real", model = name));
    Ok(Arc::new(model))
}

/// The first request pays for the whole conversation, and each later one reads from the cache what was sent before.
fn typical_usage(prompt_tokens: u64) -> TokenUsage {
    let added_by_step = TYPICAL_RESULT_TOKENS + TYPICAL_REPLY_TOKENS;
    let later_steps = TYPICAL_STEPS - 1;
    TokenUsage {
        cache_write: prompt_tokens + later_steps * added_by_step,
        cache_read: (0..later_steps).map(|step| prompt_tokens + step * added_by_step).sum(),
        output: TYPICAL_STEPS * TYPICAL_REPLY_TOKENS,
        ..TokenUsage::default()
    }
}

fn cost_of(model: &Model, usage: TokenUsage) -> UsageTotal {
    // A price may rise with the length of one prompt, which the sum of several says nothing about.
    let price = model.price(&TokenUsage::default(), now());
    RequestRecord { basis: UsageBasis::Estimated, price, ..model.request_record(usage, now()) }.tally()
}
