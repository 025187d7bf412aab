//! What a request to a model used and cost. The session log and the usage ledger both store it.

use serde::{Deserialize, Serialize};

use super::{Money, Price, SubagentRecord, TokenUsage, TokenWeight, UsageTotal, is_default};
use crate::i18n::{Message, MessageId, id, msg};

/// One request to a model, whatever became of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RequestRecord {
    pub model: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub provider: String,
    /// The subagent that made it, or `None` for the main agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub purpose: RequestPurpose,
    pub outcome: RequestOutcome,
    pub usage: TokenUsage,
    pub basis: UsageBasis,
    pub price: Option<Price>,
    /// Whether a subscription paid for it, in which case it has no price.
    #[serde(default, skip_serializing_if = "is_default")]
    pub plan: bool,
    /// What the provider says it charged, which wins over the price.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub charged: Option<Money>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cache_minutes: u32,
    /// Our own measure of the prompt, from which the estimate is calibrated, and the tokens that we expected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weight: Option<TokenWeight>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub expected: u64,
    pub duration_ms: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_token_ms: Option<u64>,
}

impl RequestRecord {
    pub fn cost(&self) -> Option<Money> {
        self.charged.or(self.price.map(|price| price.of(&self.usage)))
    }

    /// This request alone, as a total that can be added to others.
    pub fn tally(&self) -> UsageTotal {
        if self.usage == TokenUsage::default() && self.charged.is_none() {
            return UsageTotal::default();
        }
        let saved = |price: Price| Money {
            pico: self.usage.cache_read.saturating_mul(price.input.saturating_sub(price.cache_read)),
            currency: price.currency,
        };
        UsageTotal {
            usage: self.usage,
            cost: self.cost().into_iter().collect(),
            saved: self.price.into_iter().map(saved).collect(),
            unpriced: self.cost().is_none() && !self.plan,
            plan: self.plan,
            estimated: self.basis == UsageBasis::Estimated,
        }
    }

    /// The tally of a request that has not ended. It is an estimate for the demo model too.
    pub fn tally_so_far(&self) -> UsageTotal {
        let mut total = self.tally();
        total.estimated |= total.usage != TokenUsage::default();
        total
    }

    /// The model, and whatever else sets it apart from an ordinary reply.
    pub fn describe(&self) -> Message {
        let agent = self.agent.as_ref().map(|_| self.agent_label());
        let purpose = (self.purpose != RequestPurpose::Reply).then(|| self.purpose.label().into());
        let outcome = match self.outcome {
            RequestOutcome::Completed => None,
            RequestOutcome::Interrupted => Some(msg!("label-request-stopped")),
            RequestOutcome::Failed => Some(msg!("label-request-failed")),
        };
        Message::list([agent, purpose, outcome, Some(Message::verbatim(&self.model))].into_iter().flatten())
    }

    pub fn agent_label(&self) -> Message {
        SubagentRecord::label_of(self.agent.as_deref().and_then(SubagentRecord::number_in))
    }

    pub fn agent_name(&self) -> &str {
        self.agent.as_deref().unwrap_or("main")
    }

    pub fn model_id(&self) -> String {
        if self.provider.is_empty() { self.model.clone() } else { format!("{}/{}", self.provider, self.model) }
    }

    /// Whether it was answered, and its prompt was this log's conversation and nothing else.
    pub fn continues_chat(&self) -> bool {
        self.outcome == RequestOutcome::Completed && self.purpose == RequestPurpose::Reply && self.agent.is_none()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RequestPurpose {
    #[default]
    Reply,
    BranchSummary,
    Summary,
    SideQuestion,
    GoalCheck,
    CacheObject,
    Doctor,
    Embedding,
    Recall,
    #[serde(other)]
    Other,
}

impl RequestPurpose {
    pub fn name(self) -> &'static str {
        match self {
            Self::Reply => "reply",
            Self::BranchSummary => "branch summary",
            Self::Summary => "summary",
            Self::SideQuestion => "side question",
            Self::GoalCheck => "goal check",
            Self::CacheObject => "cache object",
            Self::Doctor => "doctor",
            Self::Embedding => "embedding",
            Self::Recall => "recall",
            Self::Other => "other",
        }
    }

    pub fn label(self) -> MessageId {
        match self {
            Self::Reply => id!("label-purpose-reply"),
            Self::BranchSummary => id!("label-purpose-branch-summary"),
            Self::Summary => id!("label-purpose-summary"),
            Self::SideQuestion => id!("label-purpose-side-question"),
            Self::GoalCheck => id!("label-purpose-goal-check"),
            Self::CacheObject => id!("label-purpose-cache-object"),
            Self::Doctor => id!("label-purpose-doctor"),
            Self::Embedding => id!("label-purpose-embedding"),
            Self::Recall => id!("label-purpose-recall"),
            Self::Other => id!("label-purpose-other"),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RequestOutcome {
    #[default]
    Completed,
    Interrupted,
    Failed,
}

/// Where a usage figure came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UsageBasis {
    #[default]
    Reported,
    Estimated,
    Simulated,
}
