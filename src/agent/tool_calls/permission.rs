//! Decides whether a call may run: its hooks, then the permission gate, then the user. What is judged is what runs.

use anyhow::{Error, anyhow};
use serde_json::{Value, json};

use super::audit::{self, PermissionDecider};
use super::{approval, file_hooks};
use crate::agent::Turn;
use crate::agent::turn::hooks;
use crate::context::ContextView;
use crate::extension::agents::DEFAULT_AGENT;
use crate::hooks::{HookDecision, HookMatchInput, HookOutcome};
use crate::i18n::{Message, id, msg};
use crate::policy::{
    PermissionDecision, PermissionGate, PermissionRequest, PermissionVerdict, ResolvedPath, commands_in,
};
use crate::process::run_blocking;
use crate::protocol::{DeniedCall, Event, HookEvent, ToolAccess, ToolCall, claude_name};
use crate::text::head;
use crate::tools::subagent::SPAWN;
use crate::tools::{PathArgument, PreparedCall, ToolKind, built_in_tool, kind_of};

const MAX_QUOTED_ARGUMENT_BYTES: usize = 1000;

/// A call whose arguments have been checked, with the kind of access that it needs.
pub struct ValidatedCall {
    pub access: ToolAccess,
    pub prepared: Box<dyn PreparedCall>,
    /// See [`HookMatchInput::shell_commands`]. They are looked for only if a hook needs them.
    pub shell_commands: Option<Vec<String>>,
    /// See [`PermissionDecision::is_plan_mode_exception`]. It is set when the gate has judged the call.
    pub is_plan_mode_exception: bool,
}

/// Why a call did not get as far as running. Each text is for the model.
pub enum ToolCallRefusal {
    /// The tool does not take these arguments.
    Invalid(Error),
    /// The call arrived broken, for example cut off.
    Malformed(String),
    Denied(Message),
    Cancelled,
}

impl From<Error> for ToolCallRefusal {
    fn from(error: Error) -> Self {
        Self::Invalid(error)
    }
}

/// A hook may rewrite `call`. What the hooks said is left in `hook_outcome`.
pub async fn check(
    turn: &Turn,
    call: &mut ToolCall,
    hook_outcome: &mut HookOutcome,
) -> Result<ValidatedCall, ToolCallRefusal> {
    if let Some(defect) = &call.defect {
        return Err(ToolCallRefusal::Malformed(defect.clone()));
    }
    let mut candidate = prepare(turn, call).await?;
    *hook_outcome = run_pre_hooks(turn, call, &candidate).await;
    let rewritten_input = hook_outcome.updated_input.take();
    if let Some(input) = &rewritten_input {
        call.arguments = input.to_string().into();
        let arguments = head(&call.arguments, MAX_QUOTED_ARGUMENT_BYTES);
        hook_outcome.additional_context.push(format!("A hook changed this call's arguments to {arguments}"));
        candidate = prepare(turn, call).await.map_err(|error| anyhow!("a hook rewrote the call wrongly: {error:#}"))?;
    }

    let subject = audit_subject(call, &*candidate.prepared);
    let (candidate, by_gate) = evaluate(turn, call, candidate).await?;
    let (mut decision, mut decider) = apply_hook_verdict(turn, by_gate, hook_outcome);
    if matches!(decider, PermissionDecider::Hook) {
        decision = turn.session.permissions.gate().without_question(decision);
    }
    if rewritten_input.is_some() {
        decision.reason = msg!("agent-reason-rewritten", reason = decision.reason);
    }
    let outcome = match decision.verdict {
        PermissionVerdict::Allow => Ok(candidate),
        PermissionVerdict::Deny => Err(decision.reason.clone()),
        _ if !turn.session.audience.can_answer() => Err(msg!("tool-result-nobody-to-ask", reason = &decision.reason)),
        PermissionVerdict::Routine | PermissionVerdict::Ask | PermissionVerdict::Insist => {
            decider = PermissionDecider::User;
            approval::ask(turn, call, candidate, &decision).await?
        }
    };
    match &outcome {
        Ok(_) => audit::log_allowed(turn, call, &subject, decider, &decision.reason.to_string()),
        Err(reason) => audit::log_denied(turn, call, &subject, decider, &reason.to_string()),
    }
    if outcome.is_err() && !turn.session.audience.can_answer() {
        turn.events.send_now(Event::CallDenied(Box::new(denied_call(call, subject, decision))));
    }
    outcome.map_err(ToolCallRefusal::Denied)
}

fn denied_call(call: &ToolCall, subject: String, decision: PermissionDecision) -> DeniedCall {
    let rule_can_allow = decision.verdict < PermissionVerdict::Insist && !decision.is_plan_mode_exception;
    let rules = decision.suggested_rules.filter(|_| rule_can_allow).unwrap_or_default();
    DeniedCall { tool: call.name.clone(), subject, reason: decision.reason, rules }
}

async fn prepare(turn: &Turn, call: &ToolCall) -> anyhow::Result<ValidatedCall> {
    let (access, prepared) = turn.session.tools.prepare(call, &turn.client.model, turn.tool_context())?;
    if kind_of(&call.name) == ToolKind::Edit {
        turn.tool_context().update_known_files(&ContextView::of(turn.snapshot().branch()));
    }
    let mut shell_commands = None;
    if call.name == "bash" && turn.session.hooks.needs_shell_commands() {
        let line = prepared.command().unwrap_or_default().to_owned();
        shell_commands = analyse_command(turn, move || Ok(commands_in(&line))).await?;
    }
    Ok(ValidatedCall { access, prepared, shell_commands, is_plan_mode_exception: false })
}

/// A command can take long to parse, so that is done on another thread, which Esc does not wait for.
async fn analyse_command<T: Send + 'static>(
    turn: &Turn,
    analyse: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    turn.label_if_slow(Some(id!("agent-activity-permission")), run_blocking(analyse)).await
}

async fn run_pre_hooks(turn: &Turn, call: &ToolCall, candidate: &ValidatedCall) -> HookOutcome {
    let files = candidate.prepared.single_file_calls();
    if !files.is_empty() {
        return file_hooks::run_before(turn, call, files).await;
    }
    let shell_commands = candidate.shell_commands.as_deref();
    let subject = HookMatchInput { name: Some(&call.name), target: candidate.prepared.target(), shell_commands };
    if turn.stop_reason().is_some() || !turn.session.hooks.has_matching(HookEvent::PreToolUse, subject) {
        return HookOutcome::default();
    }
    hooks::run_matching(turn, HookEvent::PreToolUse, subject, hook_input(call, subject)).await
}

/// The call as a hook that was written for Claude Code expects it.
pub fn hook_input(call: &ToolCall, subject: HookMatchInput) -> Value {
    let mut input: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    if let Some(fields) = input.as_object_mut()
        && let Some(target) = subject.target
    {
        let path_argument = built_in_tool(&call.name).and_then(|tool| tool.path_argument());
        let key = path_argument.map_or("file_path", PathArgument::hook_key);
        fields.remove("path");
        fields.insert(key.to_owned(), target.location().to_string_lossy().into());
    }
    if call.name == SPAWN && input.is_object() {
        input["subagent_type"] = input["agent"].as_str().unwrap_or(DEFAULT_AGENT).to_owned().into();
    }
    json!({"tool_name": claude_name(&call.name), "tool_input": input, "tool_use_id": call.id})
}

/// Gives the call back with the gate's decision.
pub async fn evaluate(
    turn: &Turn,
    call: &ToolCall,
    candidate: ValidatedCall,
) -> anyhow::Result<(ValidatedCall, PermissionDecision)> {
    let gate = turn.session.permissions.gate();
    let tool = call.name.clone();
    let is_sandboxed = turn.workspace.is_sandboxed();
    let is_on_scratch_data = turn.uses_demo_data(&call.name);
    let has_command = candidate.prepared.command().is_some() || candidate.prepared.typed_input().is_some();
    let judge = move || {
        let decision = strictest_decision(&gate, &tool, &candidate, is_sandboxed, is_on_scratch_data);
        Ok((ValidatedCall { is_plan_mode_exception: decision.is_plan_mode_exception, ..candidate }, decision))
    };
    if has_command { analyse_command(turn, judge).await } else { judge() }
}

/// The gate's strictest decision on the call itself and on each file that it would write or read.
fn strictest_decision(
    gate: &PermissionGate,
    tool: &str,
    candidate: &ValidatedCall,
    is_sandboxed: bool,
    is_on_scratch_data: bool,
) -> PermissionDecision {
    let prepared = &candidate.prepared;
    let for_file = |tool: &str, access: ToolAccess, target: &ResolvedPath| {
        let decision = gate.evaluate(&PermissionRequest::new(tool, access).with_target(target));
        let reason = msg!("agent-reason-for-file", path = &target.display_name, reason = &decision.reason);
        PermissionDecision { reason, ..decision }
    };
    // A patch of several files is nothing but its writes, so there is no call to judge apart from them.
    if kind_of(tool) == ToolKind::Edit {
        let decisions = prepared.write_targets().iter().map(|target| for_file(tool, ToolAccess::Write, target));
        if let Some(strictest) = decisions.reduce(PermissionDecision::merge_stricter) {
            return strictest;
        }
    }
    let default_verdict = match prepared.default_verdict() {
        // Nothing that the demo stores can act for the user later, so it is no graver than an edit.
        Some((PermissionVerdict::Ask, reason)) if is_on_scratch_data => Some((PermissionVerdict::Routine, reason)),
        verdict => verdict,
    };
    let mut decision = gate.evaluate(&PermissionRequest {
        tool,
        access: candidate.access,
        target: prepared.target(),
        command: prepared.command(),
        typed_input: prepared.typed_input(),
        name: prepared.rule_subject(),
        default_verdict,
        leaves_sandbox: prepared.leaves_sandbox() && is_sandboxed,
    });
    for target in prepared.write_targets() {
        decision = decision.merge_stricter(for_file("write_file", ToolAccess::Write, target));
    }
    if let Some(target) = prepared.read_target() {
        decision = decision.merge_stricter(for_file("read_file", ToolAccess::Read, target));
    }
    decision
}

/// A hook can spare a question that a rule could spare, and no more. One that failed has given no verdict.
fn apply_hook_verdict(
    turn: &Turn,
    gate: PermissionDecision,
    hooks: &HookOutcome,
) -> (PermissionDecision, PermissionDecider) {
    let by_hook = |verdict, reason: Message| (PermissionDecision::new(verdict, reason), PermissionDecider::Hook);
    if gate.verdict == PermissionVerdict::Deny {
        return (gate, PermissionDecider::Gate);
    }
    if let Some(reason) = turn.stop_reason() {
        return by_hook(PermissionVerdict::Deny, msg!("agent-reason-hook-stopped", reason = reason));
    }
    if let Some(reason) = hooks.block_reason() {
        let reason = reason.clone().map_verbatim(|text| text.trim_end_matches('.').to_owned());
        return by_hook(PermissionVerdict::Deny, msg!("agent-hook-refused", reason = reason));
    }
    if let Some(failure) = hooks.failures.first() {
        return by_hook(PermissionVerdict::Insist, failure.clone());
    }
    match &hooks.decision {
        Some((HookDecision::Ask, reason)) => {
            by_hook(PermissionVerdict::Insist, msg!("agent-reason-hook-asks", reason = reason))
        }
        Some((HookDecision::Allow, reason))
            if gate.verdict < PermissionVerdict::Insist && !gate.is_plan_mode_exception =>
        {
            by_hook(PermissionVerdict::Allow, reason.clone())
        }
        _ => (gate, PermissionDecider::Gate),
    }
}

fn audit_subject(call: &ToolCall, prepared: &dyn PreparedCall) -> String {
    match (prepared.command(), prepared.target()) {
        (Some(command), _) => command.to_owned(),
        (None, Some(target)) => target.display_name.clone(),
        (None, None) => call.subject(),
    }
}
