//! Gets the model's next reply in the conversation, and recovers from the errors that another request can avoid.

use anyhow::Result;

use super::retry::{self, RetriedRequestOutcome};
use crate::agent::prompt::{documents, git_status, recall, tool_list};
use crate::agent::turn::messages;
use crate::agent::{Turn, actions, compaction, model};
use crate::context;
use crate::i18n::Message;
use crate::protocol::{AssistantMessage, EntryBody, TurnEnd};
use crate::provider::ProviderErrorKind;
use crate::session::StepNumbers;

/// How often one request is reduced while the server refuses it without saying how large its window is.
const MAX_BLIND_REDUCTIONS: u32 = 4;

pub enum StepOutcome {
    /// The reply is as the model wrote it, since hiding a key in the log must not change what runs.
    Replied {
        reply: AssistantMessage,
        hit_output_limit: bool,
    },
    Ended(TurnEnd),
}

pub async fn next_reply(turn: &mut Turn) -> Result<StepOutcome> {
    let mut reductions = 0;
    loop {
        prepare_request(turn).await?;
        if turn.is_cancelled() {
            return Ok(StepOutcome::Ended(TurnEnd::Interrupted));
        }
        let (kind, cause) = match retry::send(turn, &turn.client, None).await? {
            RetriedRequestOutcome::Finished { reply, hit_output_limit } => {
                log_reply(turn, &reply)?;
                return Ok(StepOutcome::Replied { reply, hit_output_limit });
            }
            RetriedRequestOutcome::Stopped { end, partial_reply } => {
                log_reply(turn, &partial_reply)?;
                return Ok(StepOutcome::Ended(end));
            }
            RetriedRequestOutcome::Superseded => continue,
            RetriedRequestOutcome::Failed { kind, cause } => (kind, cause),
        };
        if !recover(turn, kind, &cause, &mut reductions).await? {
            return Ok(StepOutcome::Ended(end_after_failure(turn, kind, cause)));
        }
    }
}

/// Makes the changes that are pending, and makes the request fit the window.
async fn prepare_request(turn: &mut Turn) -> Result<()> {
    let last_entry = turn.session.recorder.last_id();
    actions::apply_pending_changes(turn).await?;
    compaction::make_room(turn).await?;
    if turn.session.recorder.last_id() != last_entry && !turn.is_cancelled() {
        renew_notes(turn).await?;
    }
    Ok(())
}

/// The goal may be new, and a summary may have swallowed the date, the mode, the goal, instructions or the memories.
async fn renew_notes(turn: &Turn) -> Result<()> {
    git_status::refresh(turn).await;
    messages::deliver_waiting(turn, None).await?;
    if let Some(briefing) = recall::memory_briefing(turn) {
        turn.record(EntryBody::Note(briefing))?;
    }
    if let Some(note) = documents::note(turn).await {
        turn.record(EntryBody::Note(note))?;
    }
    Ok(())
}

/// Returns whether something was changed that makes another request worth sending.
async fn recover(turn: &mut Turn, kind: ProviderErrorKind, cause: &Message, reductions: &mut u32) -> Result<bool> {
    if turn.is_cancelled() {
        return Ok(false);
    }
    if turn.session.inbox.pending_model().is_some() {
        return Ok(true);
    }
    match kind {
        ProviderErrorKind::Unavailable => model::fallback::begin(turn, cause),
        ProviderErrorKind::ContextOverflow(window)
            if *reductions == 0 || (window.is_none() && *reductions < MAX_BLIND_REDUCTIONS) =>
        {
            *reductions += 1;
            let is_shorter = compaction::shrink_after_overflow(turn, window).await?;
            if is_shorter && !turn.is_cancelled() {
                renew_notes(turn).await?;
            }
            Ok(is_shorter)
        }
        ProviderErrorKind::InvalidRequest if tool_list::leave_out_rejected(turn, cause)? => {
            messages::deliver_waiting(turn, None).await?;
            Ok(true)
        }
        _ => Ok(false),
    }
}

fn end_after_failure(turn: &Turn, kind: ProviderErrorKind, cause: Message) -> TurnEnd {
    if turn.is_cancelled() {
        return TurnEnd::Interrupted;
    }
    if matches!(kind, ProviderErrorKind::InvalidRequest | ProviderErrorKind::ContentFiltered)
        && let Some(suspects) = describe_suspects(turn)
    {
        return TurnEnd::failed(Message::lines([cause, suspects]));
    }
    TurnEnd::failed(cause)
}

fn describe_suspects(turn: &Turn) -> Option<Message> {
    let snapshot = turn.snapshot();
    let numbers = StepNumbers::of(&snapshot.log().tree());
    context::describe_added_since_accepted(snapshot.branch(), |entry| numbers.nearest(entry))
}

fn log_reply(turn: &Turn, reply: &AssistantMessage) -> Result<()> {
    if *reply != AssistantMessage::default() {
        turn.record(EntryBody::Assistant(reply.clone()))?;
    }
    if !reply.calls.is_empty() {
        turn.session.ledger.publish_meter();
    }
    Ok(())
}
