//! Tokens and money, in whole numbers so that sums are exact.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::i18n::{MessageId, id};

/// Four disjoint counts: no token is in two of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenUsage {
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
    /// The part of `cache_write` that is kept for an hour or more.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cache_write_long: u64,
    /// The part of `output` that is thinking.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reasoning: u64,
}

impl TokenUsage {
    pub fn prompt(&self) -> u64 {
        self.uncached().saturating_add(self.cache_read)
    }

    pub fn uncached(&self) -> u64 {
        self.input.saturating_add(self.cache_write)
    }

    pub fn hit_percent(&self) -> Option<u8> {
        let share = (u128::from(self.cache_read) * 100).checked_div(self.prompt().into())?;
        u8::try_from(share).ok()
    }

    pub fn add(&mut self, other: &Self) {
        self.input = self.input.saturating_add(other.input);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.output = self.output.saturating_add(other.output);
        self.cache_write_long = self.cache_write_long.saturating_add(other.cache_write_long);
        self.reasoning = self.reasoning.saturating_add(other.reasoning);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Currency {
    #[default]
    Usd,
    Cny,
}

/// What one token of each kind costs, in the units of [`Money::pico`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Price {
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_write_long: Option<u64>,
    pub output: u64,
    pub currency: Currency,
}

impl Price {
    pub fn of(&self, usage: &TokenUsage) -> Money {
        let long = usage.cache_write_long.min(usage.cache_write);
        let parts = [
            (usage.input, self.input),
            (usage.cache_read, self.cache_read),
            (usage.cache_write - long, self.cache_write),
            (long, self.cache_write_long.unwrap_or(self.cache_write)),
            (usage.output, self.output),
        ];
        let pico = parts.iter().fold(0u64, |sum, (tokens, each)| sum.saturating_add(tokens.saturating_mul(*each)));
        Money { pico, currency: self.currency }
    }

    /// Input and output per million tokens, as in "$3 / $15".
    pub fn per_million(&self) -> String {
        let [input, output] =
            [self.input, self.output].map(|each| format!("{}{}", self.currency.sign(), each as f64 / 1e6));
        format!("{input} / {output}")
    }
}

impl Currency {
    pub const ALL: [Self; 2] = [Self::Usd, Self::Cny];

    pub fn label(self) -> MessageId {
        match self {
            Self::Usd => id!("common-dollars"),
            Self::Cny => id!("common-yuan"),
        }
    }

    pub fn sign(self) -> char {
        match self {
            Self::Usd => '$',
            Self::Cny => '¥',
        }
    }

    pub fn code(self) -> &'static str {
        match self {
            Self::Usd => "USD",
            Self::Cny => "CNY",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct CostCaps {
    pub turn: Option<Money>,
    pub session: Option<Money>,
    pub day: Option<Money>,
    /// Whether each amount also caps what is spent in dollars. A cap that names no currency may have been written when
    /// its model had no price in yuan, and was then in dollars.
    pub also_in_dollars: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Money {
    /// Units of 10^-12, so that a price per million tokens with six decimals is whole per token.
    pub pico: u64,
    pub currency: Currency,
}

impl Money {
    const PICO_PER_UNIT: f64 = 1e12;

    pub fn new(amount: f64, currency: Currency) -> Self {
        Self { pico: (amount * Self::PICO_PER_UNIT).round() as u64, currency }
    }

    pub fn amount(self) -> f64 {
        self.pico as f64 / Self::PICO_PER_UNIT
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = self.currency.sign();
        let whole_cents = self.pico.is_multiple_of(10_000_000_000);
        let decimals = if whole_cents || self.amount() >= 10.0 { 2 } else { 4 };
        write!(f, "{sign}{:.decimals$}", self.amount())
    }
}

/// The sum of some requests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UsageTotal {
    pub usage: TokenUsage,
    /// One amount per currency; they are never added together.
    pub cost: Vec<Money>,
    /// What the cached tokens would have cost on top, had they missed.
    pub saved: Vec<Money>,
    /// Whether some tokens had no price, so `cost` is only a floor.
    pub unpriced: bool,
    pub estimated: bool,
    /// Whether a subscription paid for some of the tokens. Those have no price, and are in no amount.
    #[serde(default)]
    pub plan: bool,
}

impl UsageTotal {
    pub fn add(&mut self, other: &Self) {
        self.usage.add(&other.usage);
        add_by_currency(&mut self.cost, &other.cost);
        add_by_currency(&mut self.saved, &other.saved);
        self.unpriced |= other.unpriced;
        self.estimated |= other.estimated;
        self.plan |= other.plan;
    }

    /// An estimate is marked with `~`, and what has no price with `?`. `None` when no amount is known
    /// and no plan has paid.
    pub fn cost_text(&self) -> Option<String> {
        let mut amounts: Vec<_> = self.cost.iter().map(Money::to_string).collect();
        if self.plan {
            amounts.push(id!("cost-on-plan").localized());
        }
        let about = if self.estimated && !self.cost.is_empty() { "~" } else { "" };
        let more = if self.unpriced { " + ?" } else { "" };
        (!amounts.is_empty()).then(|| format!("{about}{}{more}", amounts.join(" + ")))
    }

    /// For a narrow column: `?` for an unknown price, and `nothing` where nothing was spent.
    pub fn cost_or(&self, nothing: &str) -> String {
        self.cost_text().unwrap_or_else(|| if self.unpriced { "?" } else { nothing }.to_owned())
    }

    /// The whole cost, when it is known and all in `currency`.
    pub fn cost_in(&self, currency: Currency) -> Option<Money> {
        match self.cost.as_slice() {
            _ if self.unpriced => None,
            [] if self.plan => None,
            [] => Some(Money { pico: 0, currency }),
            [money] if money.currency == currency => Some(*money),
            _ => None,
        }
    }
}

fn add_by_currency(totals: &mut Vec<Money>, amounts: &[Money]) {
    for amount in amounts {
        match totals.iter_mut().find(|total| total.currency == amount.currency) {
            Some(total) => total.pico = total.pico.saturating_add(amount.pico),
            None => totals.push(*amount),
        }
    }
}

/// Everything on the cost panel. It includes the request in flight, as an estimate.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct UsageMeter {
    pub session: UsageTotal,
    pub turn: UsageTotal,
    /// The cache hit rate of the latest requests, oldest first.
    pub hit_history: Vec<u8>,
    pub tokens_per_second: Option<u64>,
    pub first_token_ms: Option<u64>,
    /// When the provider is likely to drop the prompt from its cache, in Unix milliseconds.
    pub cold_at: Option<i64>,
    pub last_miss: Option<CacheMiss>,
    /// Today's spending in every folder. It is only counted when there is a cap on it.
    pub day: Option<UsageTotal>,
    pub context: ContextSize,
}

/// Tokens that the last request had sent and this one paid for again.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct CacheMiss {
    pub cause: CacheMissCause,
    pub tokens: u64,
    /// What they cost on top of what they would have cost from the cache.
    pub cost: Option<Money>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CacheMissCause {
    Model,
    Effort,
    Tools,
    Instructions,
    Rewind,
    Prune,
    Summary,
    Expiry,
    NotOurs,
}

impl CacheMissCause {
    pub fn label(self) -> MessageId {
        match self {
            Self::Model => id!("label-miss-model"),
            Self::Effort => id!("label-miss-effort"),
            Self::Tools => id!("label-miss-tools"),
            Self::Instructions => id!("label-miss-instructions"),
            Self::Rewind => id!("label-miss-rewind"),
            Self::Prune => id!("label-miss-prune"),
            Self::Summary => id!("label-miss-summary"),
            Self::Expiry => id!("label-miss-expiry"),
            Self::NotOurs => id!("label-miss-not-ours"),
        }
    }
}

/// The tokens that the next request would hold, by kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ContextSize {
    /// The system prompt and the tool schemas.
    pub system: u64,
    pub chat: u64,
    pub results: u64,
}

impl ContextSize {
    pub fn total(&self) -> u64 {
        self.system.saturating_add(self.chat).saturating_add(self.results)
    }
}
