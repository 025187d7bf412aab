//! The `limits` section: how far a turn may go and what it may cost.

use super::Model;
use super::schema::{AMOUNT, CURRENCY, settings_section};
use crate::protocol::{CostCaps, Currency, Money};

settings_section! {
    /// The `limits` section as the user wrote it.
    pub struct LimitsSection {
        /// How many steps a turn may take before it pauses.
        "maxSteps" => max_steps: u32 = 50, Integer(1..=1_000_000_000);
        /// How many uncached input tokens and output tokens a turn may use before it pauses.
        "maxTokens" => max_tokens: u64 = 500_000, Integer(1..=1_000_000_000_000);
        /// The most that a session may cost, on all its branches.
        "maxCost" => max_cost: Option<f64>, AMOUNT;
        /// The most that one turn may cost.
        "maxTurnCost" => max_turn_cost: Option<f64>, AMOUNT;
        /// The most that a local day may cost, in every folder and instance together.
        "maxDayCost" => max_day_cost: Option<f64>, AMOUNT;
        /// The currency of the cost caps. By default that of the model's price, and dollars as well.
        #[cfg_attr(test, schemars(with = "Option<String>"))]
        "currency" => currency: Option<Currency>, CURRENCY;
        /// How often a failed request is tried again.
        "maxRetries" => max_retries: u32 = 5, Integer(0..=100);
        /// The most requests that this instance sends in a minute.
        "requestsPerMinute" => requests_per_minute: Option<usize>, Integer(1..=100_000);
        /// The most of one tool result that the model gets, in bytes.
        "maxResultBytes" => max_result_bytes: usize = 30_000, Integer(1_000..=10_000_000);
    }
}

/// The limits that an agent works under, with the cost caps in their currency.
#[derive(Clone, Copy)]
pub struct AgentLimits {
    pub max_steps: u32,
    pub max_tokens: u64,
    pub cost_caps: CostCaps,
    pub max_retries: u32,
    pub requests_per_minute: Option<usize>,
    pub max_result_bytes: usize,
}

impl LimitsSection {
    pub(super) fn resolve(self, model: &Model, max_cost_flag: Option<f64>) -> AgentLimits {
        let model_currency = model.pricing().map(|pricing| pricing.currency());
        let currency = self.currency.or(model_currency).unwrap_or_default();
        let cap = |amount: Option<f64>| amount.map(|amount| Money::new(amount, currency));
        AgentLimits {
            max_steps: self.max_steps,
            max_tokens: self.max_tokens,
            cost_caps: CostCaps {
                turn: cap(self.max_turn_cost),
                session: cap(max_cost_flag.or(self.max_cost)),
                day: cap(self.max_day_cost),
                also_in_dollars: self.currency.is_none() && currency != Currency::Usd,
            },
            max_retries: self.max_retries,
            requests_per_minute: self.requests_per_minute,
            max_result_bytes: self.max_result_bytes,
        }
    }
}
