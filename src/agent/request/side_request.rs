//! Questions to a model that do not become part of the conversation: summaries, goal checks, `/btw` and the like.

use std::fmt;

use anyhow::{Error, Result, bail};

use super::retry::{self, RetriedRequestOutcome};
use crate::agent::prompt::setup;
use crate::agent::{Turn, compaction, model, stopped};
use crate::i18n::{Message, msg};
use crate::protocol::{RequestPurpose, TurnEnd};
use crate::provider::{ModelClient, ProviderErrorKind};

/// The side model is only asked if the conversation takes less of its window than this.
const SIDE_MODEL_MAX_PERCENT: u64 = 90;

pub struct SideRequest {
    pub purpose: RequestPurpose,
    pub prompt: String,
    /// Whether the conversation is sent before the prompt.
    pub includes_conversation: bool,
    /// Whether the side model answers, where there is one.
    pub prefers_side_model: bool,
}

impl SideRequest {
    pub fn new(purpose: RequestPurpose, prompt: String) -> Self {
        Self { purpose, prompt, includes_conversation: true, prefers_side_model: true }
    }

    /// A request that holds nothing but the prompt.
    pub fn standalone(purpose: RequestPurpose, prompt: String) -> Self {
        Self { includes_conversation: false, ..Self::new(purpose, prompt) }
    }
}

/// The failures of a side request that change what its caller does next. Downcast an error to find one.
#[derive(Debug)]
pub enum SideRequestError {
    ContextOverflow(Message),
    Unavailable(Message),
    /// Esc or a limit stopped it, and stops the turn too.
    TurnEnded(TurnEnd),
    /// The model called a tool or was cut off, where a whole text was needed.
    Unfinished,
}

impl SideRequestError {
    fn message(&self) -> Message {
        match self {
            Self::ContextOverflow(message)
            | Self::Unavailable(message)
            | Self::TurnEnded(TurnEnd::Braked { message, .. } | TurnEnd::Failed { message }) => message.clone(),
            Self::TurnEnded(TurnEnd::Done | TurnEnd::Interrupted) => stopped(),
            Self::Unfinished => msg!("agent-side-unfinished"),
        }
    }

    fn into_error(self) -> Error {
        self.message().into_error_of(self)
    }
}

impl fmt::Display for SideRequestError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message().fmt(f)
    }
}

/// Returns the model's answer. The request passes the same limits and lands in the same ledger as any other.
pub async fn ask(turn: &Turn, request: &SideRequest) -> Result<String> {
    setup::replace_imported(turn)?;
    let client = client_for(turn, request);
    model::warn_if_caps_cannot_hold(&turn.session, &client.model);
    let result = retry::send(turn, &client, Some(request)).await?;
    turn.session.ledger.publish_meter();
    let failure = match result {
        RetriedRequestOutcome::Finished { reply, hit_output_limit } => {
            let is_unfinished = hit_output_limit || !reply.calls.is_empty();
            if request.purpose == RequestPurpose::Summary && is_unfinished {
                SideRequestError::Unfinished
            } else if reply.text.trim().is_empty() {
                bail!(msg!("agent-side-empty"));
            } else {
                return Ok(reply.text);
            }
        }
        RetriedRequestOutcome::Failed { kind: ProviderErrorKind::ContextOverflow(window), cause } => {
            compaction::learn_window(turn, &client.model, window);
            SideRequestError::ContextOverflow(cause)
        }
        RetriedRequestOutcome::Failed { kind: ProviderErrorKind::Unavailable, cause } => {
            SideRequestError::Unavailable(cause)
        }
        RetriedRequestOutcome::Failed { cause, .. } => bail!(cause),
        RetriedRequestOutcome::Stopped { end, .. } => SideRequestError::TurnEnded(end),
        RetriedRequestOutcome::Superseded => SideRequestError::TurnEnded(TurnEnd::Interrupted),
    };
    Err(failure.into_error())
}

/// As [`ask`], and shortens the conversation if its last reply has taken it past the window.
pub async fn ask_making_room(turn: &Turn, request: &SideRequest) -> Result<String> {
    let answer = ask(turn, request).await;
    let has_overflowed =
        answer.as_ref().is_err_and(|error| matches!(error.downcast_ref(), Some(SideRequestError::ContextOverflow(_))));
    if has_overflowed && turn.is_at_head() && compaction::shrink_after_overflow(turn, None).await? {
        return ask(turn, request).await;
    }
    answer
}

fn client_for(turn: &Turn, request: &SideRequest) -> ModelClient {
    let Some(side) = turn.session.models.side().filter(|_| request.prefers_side_model) else {
        return turn.client.clone();
    };
    let room = side.model.context_window() / 100 * SIDE_MODEL_MAX_PERCENT;
    let fits = !request.includes_conversation || turn.snapshot().token_counts().total < room;
    if fits { side.clone() } else { turn.client.clone() }
}
