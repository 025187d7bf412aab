//! Asks the user whether a call may run, and remembers an answer that is meant to last.

use anyhow::Result;

use super::permission::{self, ValidatedCall};
use crate::agent::Turn;
use crate::i18n::{Message, id, msg};
use crate::policy::{PathZone, PermissionDecision, PermissionVerdict};
use crate::process::run_blocking;
use crate::protocol::{
    ApprovalAnswer, ApprovalRequest, CallPreview, Event, RuleKind, RuleOrigin, RuleText, SubagentRecord, ToolCall,
};
use crate::text::width;

const TASK_COLUMNS: usize = 30;

/// The inner error is what the model is told if the answer is no.
pub async fn ask(
    turn: &Turn,
    call: &ToolCall,
    candidate: ValidatedCall,
    decision: &PermissionDecision,
) -> Result<Result<ValidatedCall, Message>> {
    let (candidate, preview) = preview(turn, candidate).await?;
    let secrets = &turn.session.settings().secrets;
    let can_be_remembered = decision.verdict != PermissionVerdict::Insist;
    let mut rules = decision.suggested_rules.clone().unwrap_or_default();
    if !can_be_remembered || rules.iter().any(|rule| secrets.found_in(rule)) {
        rules.clear();
    }
    let command = candidate.prepared.command().map(str::to_owned);
    let (id, answer) = turn.session.permissions.open_approval();
    turn.events.send_now(Event::ApprovalAsked(ApprovalRequest {
        id,
        call: call.id.clone(),
        agent: turn.tool_context().agent_number,
        branch: turn.session.main().branch.as_ref().map(|branch| branch.number),
        asker: asker(turn),
        tool: call.name.clone(),
        path: candidate.prepared.target().map(|target| target.display_name.clone()),
        reason: decision.reason.clone(),
        preview,
        rules: rules.clone(),
        can_allow_exact_command: can_be_remembered && command.is_some(),
    }));
    match answer.await.unwrap_or(ApprovalAnswer::No { reason: String::new() }) {
        ApprovalAnswer::No { reason } if reason.is_empty() => return Ok(Err(msg!("tool-result-refused"))),
        ApprovalAnswer::No { reason } => return Ok(Err(msg!("tool-result-refused").because(secrets.redact(&reason)))),
        ApprovalAnswer::ForSession if can_be_remembered => remember(turn, rules, command, RuleOrigin::Session),
        ApprovalAnswer::Always if can_be_remembered => remember(turn, rules, command, RuleOrigin::Saved),
        ApprovalAnswer::Once | ApprovalAnswer::ForSession | ApprovalAnswer::Always => {}
    }
    // The mode may have changed while the question was open.
    let (candidate, current) = permission::evaluate(turn, call, candidate).await?;
    if current.verdict == PermissionVerdict::Deny {
        return Ok(Err(current.reason));
    }
    Ok(Ok(candidate))
}

/// Adds the rules. Where there are none, the exact command is allowed for the session instead.
fn remember(turn: &Turn, rules: Vec<String>, command: Option<String>, origin: RuleOrigin) {
    let added: Result<()> = turn.session.permissions.change_gate(|gate| {
        if rules.is_empty()
            && let Some(command) = command
        {
            gate.approve_for_session(&command);
        }
        for text in rules {
            gate.set_rule(RuleText { kind: RuleKind::Allow, text, origin: origin.clone() }, true)?;
        }
        Ok(())
    });
    if let Err(error) = added {
        turn.events.warn(msg!("agent-rule-not-saved", cause = error));
    }
    turn.session.main().save_state();
}

fn asker(turn: &Turn) -> Message {
    match &turn.session.main().branch {
        Some(branch) if turn.session.is_subagent() => Message::list([branch.label.clone(), asking_agent(turn)]),
        Some(branch) => branch.label.clone(),
        None => asking_agent(turn),
    }
}

fn asking_agent(turn: &Turn) -> Message {
    let number = turn.tool_context().agent_number;
    let name = SubagentRecord::label_of(number);
    match number.and_then(|number| turn.tool_context().subagents.agent(number).ok()) {
        Some(record) => Message::join([name, format!("({})", width::truncate(&record.task, TASK_COLUMNS)).into()], " "),
        None => name,
    }
}

async fn preview(turn: &Turn, mut candidate: ValidatedCall) -> Result<(ValidatedCall, CallPreview)> {
    let tool_context = turn.tool_context().clone();
    let label = candidate.prepared.wait_label().unwrap_or(id!("agent-activity-preview"));
    let work = run_blocking(move || {
        let targets = || candidate.prepared.target().into_iter().chain(candidate.prepared.write_targets());
        let is_outside = targets().any(|target| target.zone() == PathZone::Outside);
        if targets().any(|target| target.is_unchecked()) {
            return Ok((candidate, CallPreview::None));
        }
        let preview = match candidate.prepared.preview(&tool_context) {
            Ok(CallPreview::Code { language, source }) => {
                CallPreview::Code { language, source: tool_context.secrets.redact(&source).into_owned() }
            }
            Ok(preview) => preview,
            // The error may quote a file that the model has not been allowed to read.
            Err(_) if is_outside => CallPreview::None,
            Err(error) => return Err(error),
        };
        Ok((candidate, preview))
    });
    turn.label_if_slow(Some(label), work).await
}
