//! Runs the user's hooks at the moments of a session and a turn. Those around a tool call are in `tool_calls`.

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::Turn;
use crate::agent::prompt::tool_list;
use crate::hooks::{HookMatchInput, HookOutcome};
use crate::i18n::{Message, msg};
use crate::process::lock;
use crate::protocol::{EntryBody, HookEvent, Note};

const MAX_STOP_HOOK_RETRIES: u32 = 8;

/// Runs the hooks that match, and does what any hook can ask for, whatever its event: a warning, or a stop.
pub async fn run_matching(turn: &Turn, event: HookEvent, subject: HookMatchInput<'_>, input: Value) -> HookOutcome {
    if event != HookEvent::SessionEnd {
        turn.show_activity(msg!("agent-activity-hook"));
    }
    let outcome = turn.session.hooks.run(event, subject, turn.session.permissions.mode(), input).await;
    for failure in &outcome.failures {
        turn.events.warn(failure);
    }
    for message in &outcome.system_messages {
        turn.events.warn(message);
    }
    if let Some(reason) = &outcome.stop_reason {
        turn.request_stop(reason.clone());
    }
    outcome
}

/// For an event whose hooks are matched by a name alone. If the turn is stopped, the outcome is empty.
pub async fn run_event(turn: &Turn, event: HookEvent, name: Option<&str>, input: Value) -> HookOutcome {
    let subject = HookMatchInput { name, ..HookMatchInput::default() };
    if !turn.session.hooks.has_matching(event, subject) {
        return HookOutcome::default();
    }
    turn.cancel.run_until_cancelled(run_matching(turn, event, subject, input)).await.unwrap_or_default()
}

/// These run with the first turn, so that a slow one delays no start-up and Esc can stop it.
pub async fn run_session_start(turn: &Turn) {
    let Some(source) = lock(&turn.session.start_source).take() else { return };
    pass_context_to_model(turn, &run_session_start_for(turn, source).await);
}

/// Runs the `SessionStart` hooks that restore what a summary may have lost. The caller logs the notes that they give.
pub async fn run_after_summary(turn: &Turn) -> Vec<Note> {
    if turn.session.is_subagent() {
        return Vec::new();
    }
    // A summary may be the first thing that is done in a reopened session.
    tool_list::add_plugin_hooks(turn);
    let outcome = run_session_start_for(turn, "compact").await;
    outcome.additional_context.iter().map(|text| Note::new(Note::HOOK, text)).collect()
}

async fn run_session_start_for(turn: &Turn, source: &str) -> HookOutcome {
    let outcome = run_event(turn, HookEvent::SessionStart, Some(source), json!({"source": source})).await;
    if let Some(reason) = outcome.block_reason() {
        turn.events.warn(msg!("agent-hook-session-start", reason = reason));
    }
    outcome
}

/// These only run if the `SessionStart` hooks have.
pub async fn run_session_end(turn: &Turn, reason: &str) {
    let has_started = lock(&turn.session.start_source).is_none();
    if has_started {
        run_event(turn, HookEvent::SessionEnd, Some(reason), json!({"reason": reason})).await;
    }
}

/// Fails if the message must not be sent.
pub(super) async fn run_prompt_submit(turn: &Turn, text: &str) -> Result<()> {
    let event = HookEvent::UserPromptSubmit;
    if turn.session.is_subagent() || !turn.session.hooks.has_matching(event, HookMatchInput::default()) {
        return Ok(());
    }
    if turn.is_cancelled() {
        bail!(msg!("agent-hook-prompt-not-run"));
    }
    let outcome = run_event(turn, event, None, json!({"prompt": text})).await;
    if let Some(reason) = outcome.block_reason().or(outcome.stop_reason.as_ref()) {
        bail!(msg!("agent-hook-prompt-blocked", reason = reason));
    }
    if turn.is_cancelled() {
        bail!(msg!("agent-hook-prompt-stopped"));
    }
    pass_context_to_model(turn, &outcome);
    Ok(())
}

/// Returns whether the turn may end as done. `retries` counts how often a hook has sent the model back in this turn.
pub(super) async fn run_stop(turn: &Turn, answer: &str, retries: &mut u32) -> Result<bool> {
    let input = json!({"stop_hook_active": *retries > 0, "last_assistant_message": answer});
    let outcome = match &turn.session.parent {
        Some(link) => run_event(turn, HookEvent::SubagentStop, Some(&link.definition_name), input).await,
        None => run_event(turn, HookEvent::Stop, None, input).await,
    };
    pass_context_to_model(turn, &outcome);
    let Some(reason) = outcome.block_reason() else {
        return Ok(outcome.stop_reason.is_none() && !turn.is_cancelled());
    };
    *retries += 1;
    if *retries > MAX_STOP_HOOK_RETRIES {
        turn.request_stop(msg!("agent-hook-stop-persists", count = MAX_STOP_HOOK_RETRIES, reason = reason));
    } else {
        let text: Message = msg!("agent-note-stop-hook", reason = reason);
        turn.record(EntryBody::Note(Note::shown(Note::STOP_HOOK, text)))?;
    }
    Ok(false)
}

fn pass_context_to_model(turn: &Turn, outcome: &HookOutcome) {
    for text in &outcome.additional_context {
        turn.session.inbox.add_note(Note::new(Note::HOOK, text));
    }
}
