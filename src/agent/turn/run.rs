//! The turn loop: ask the model, run its tool calls, and go on until it is done or something stops it.

use anyhow::Result;

use super::limits::{StepLimits, TokenLimit};
use super::unusable_reply::UnusableReply;
use super::{Turn, goal, hooks, messages};
use crate::agent::prompt::{instructions, setup, tool_list};
use crate::agent::request::{self, SideRequestError, StepOutcome};
use crate::agent::workspace::checkpoint;
use crate::agent::{actions, model, subagent, tool_calls};
use crate::i18n::msg;
use crate::protocol::{EntryBody, Event, LimitKind, TurnEnd};

/// What starts a turn.
pub enum TurnInput {
    Message(String),
    /// Goes on from a limit or an error, with fresh allowances.
    Resume,
    /// A background job has ended since the last turn. The note that says so is all that the model is sent.
    JobNews,
    /// The user's message to a subagent that has ended. The main model is not asked.
    SubagentFollowUp {
        agent: u32,
        text: String,
    },
}

/// How often the model has been sent back to work in this turn, by cause.
#[derive(Default)]
struct ContinuationCounts {
    consecutive_unusable_replies: u32,
    stop_hook: u32,
    goal: u32,
}

pub async fn run(mut turn: Turn, input: TurnInput) -> TurnEnd {
    turn.events.send_now(Event::TurnStarted);
    let end = match prepare_and_run(&mut turn, input).await {
        Ok(end) => end,
        Err(error) => match error.downcast_ref() {
            Some(SideRequestError::TurnEnded(end)) => end.clone(),
            _ => TurnEnd::failed(error),
        },
    };
    finish(&turn, end)
}

/// Logs the end of a turn, and tells the front end of it.
pub fn finish(turn: &Turn, end: TurnEnd) -> TurnEnd {
    let end = log_end(turn, end).unwrap_or_else(TurnEnd::failed);
    tracing::debug!(session = turn.session.id(), end = end.name(), "turn ended");
    turn.session.recorder.flush();
    model::fallback::end(turn);
    turn.session.ledger.publish_meter();
    turn.events.send_now(Event::TurnEnded(end.clone()));
    end
}

async fn prepare_and_run(turn: &mut Turn, input: TurnInput) -> Result<TurnEnd> {
    let is_main_agent = !turn.session.is_subagent();
    if is_main_agent {
        model::use_selected(turn).await;
    }
    if !matches!(input, TurnInput::Resume) {
        turn.session.ledger.begin_turn();
    }
    if is_main_agent {
        checkpoint::try_to_log_unfinished_call(turn).await;
        turn.session.subagents.begin_turn();
        tool_list::prepare_extensions(turn).await;
        hooks::run_session_start(turn).await;
    }
    instructions::prepare(turn).await;
    match input {
        TurnInput::Message(text) => messages::log_first_message(turn, text).await?,
        TurnInput::Resume => messages::prepare_to_resume(turn)?,
        TurnInput::JobNews => setup::update(turn)?,
        TurnInput::SubagentFollowUp { agent, text } => return subagent::follow_up(turn, agent, text).await,
    }
    turn.active_session().announce_branch_position();
    if is_main_agent {
        turn.token_limit = TokenLimit::starting_now(&turn.session);
    }
    run_steps(turn).await
}

async fn run_steps(turn: &mut Turn) -> Result<TurnEnd> {
    let mut limits = StepLimits::new(turn.session.limits.max_steps);
    let mut retries = ContinuationCounts::default();
    loop {
        if let Some(end) = limits.begin_step(turn) {
            return Ok(end);
        }
        messages::deliver_waiting(turn, limits.loops.take_warning()).await?;
        let (reply, hit_output_limit) = match request::next_reply(turn).await? {
            StepOutcome::Replied { reply, hit_output_limit } => (reply, hit_output_limit),
            StepOutcome::Ended(end) => return Ok(end),
        };
        if !reply.calls.is_empty() {
            retries.consecutive_unusable_replies = 0;
            tool_calls::run_all(turn, &reply.calls, &mut limits.loops).await?;
        } else if hit_output_limit {
            let message = msg!("agent-limit-output");
            return Ok(TurnEnd::Braked { brake: LimitKind::OutputLength, message });
        } else if let Some(unusable) = UnusableReply::detect(&reply) {
            retries.consecutive_unusable_replies += 1;
            unusable.ask_again(turn, retries.consecutive_unusable_replies)?;
        } else if let Some(end) = try_to_finish(turn, &reply.text, &mut retries).await? {
            return Ok(end);
        }
    }
}

/// The model has answered without a call. `None` means that the user, a hook or the goal has more for it to do.
async fn try_to_finish(turn: &mut Turn, answer: &str, retries: &mut ContinuationCounts) -> Result<Option<TurnEnd>> {
    retries.consecutive_unusable_replies = 0;
    if turn.session.inbox.has_steering() {
        return Ok(None);
    }
    if !hooks::run_stop(turn, answer, &mut retries.stop_hook).await? {
        return Ok(None);
    }
    // A goal that was set or removed during the last reply counts for this turn.
    actions::apply_pending_changes(turn).await?;
    goal::check(turn, &mut retries.goal).await
}

fn log_end(turn: &Turn, end: TurnEnd) -> Result<TurnEnd> {
    let ledger = &turn.session.ledger;
    let end = match ledger.log_embedding_spend() {
        Ok(()) => end,
        Err(error) => TurnEnd::failed(error),
    };
    if end == TurnEnd::Done {
        ledger.warn_of_near_caps();
    }
    turn.record(EntryBody::TurnEnd(end.clone()))?;
    Ok(end)
}
