//! Runs the hooks for a patch or a list of edits once for each file, so that a hook which was written for plain edits
//! guards these too.

use serde_json::Value;

use super::permission;
use crate::agent::Turn;
use crate::agent::turn::hooks;
use crate::hooks::{HookDecision, HookMatchInput, HookOutcome};
use crate::i18n::msg;
use crate::protocol::{HookEvent, ToolCall, claude_name};
use crate::tools::SingleFileCall;

/// The strictest answer for any file holds for the call.
pub async fn run_before(turn: &Turn, call: &ToolCall, files: &[SingleFileCall]) -> HookOutcome {
    let mut gathered = HookOutcome::default();
    let mut has_undecided_file = false;
    for file in files {
        if turn.stop_reason().is_some() || gathered.block_reason().is_some() {
            break;
        }
        let subject = subject(call, file);
        let mut outcome = HookOutcome::default();
        if turn.session.hooks.has_matching(HookEvent::PreToolUse, subject) {
            outcome = hooks::run_matching(turn, HookEvent::PreToolUse, subject, input(call, file)).await;
            take_out_derived_arguments(&mut outcome, file);
        }
        has_undecided_file |= outcome.decision.is_none();
        gathered.merge(outcome);
    }
    // A hook that allows one file has not allowed the others.
    gathered.decision.take_if(|(decision, _)| has_undecided_file && *decision == HookDecision::Allow);
    gathered
}

/// What the `PostToolUse` hooks are to be run with: once for the whole call, or else once for each of its files.
pub fn runs_after<'a>(
    turn: &Turn,
    call: &'a ToolCall,
    whole_call: HookMatchInput<'a>,
    files: &'a [SingleFileCall],
) -> Vec<(HookMatchInput<'a>, Value)> {
    let has_hook = |subject: HookMatchInput| turn.session.hooks.has_matching(HookEvent::PostToolUse, subject);
    let mut runs = Vec::new();
    if files.is_empty() && has_hook(whole_call) {
        runs.push((whole_call, permission::hook_input(call, whole_call)));
    }
    // A formatter would only fail on a file that is gone.
    for file in files.iter().filter(|file| !file.removes_file && has_hook(subject(call, file))) {
        runs.push((subject(call, file), input(call, file)));
    }
    runs
}

fn subject<'a>(call: &'a ToolCall, file: &'a SingleFileCall) -> HookMatchInput<'a> {
    HookMatchInput { name: Some(&call.name), target: Some(&file.target), shell_commands: None }
}

fn input(call: &ToolCall, file: &SingleFileCall) -> Value {
    let mut input = permission::hook_input(call, subject(call, file));
    input["tool_name"] = claude_name(file.tool).into();
    for (name, text) in &file.arguments {
        input["tool_input"][*name] = text.as_str().into();
    }
    input
}

/// A rewrite of a derived argument cannot be honoured, and must not be dropped in silence, so it refuses the call.
fn take_out_derived_arguments(outcome: &mut HookOutcome, file: &SingleFileCall) {
    let Some(Value::Object(rewritten)) = &mut outcome.updated_input else { return };
    let mut changed_argument = None;
    for (name, text) in &file.arguments {
        if rewritten.remove(*name).is_some_and(|value| value != text.as_str()) {
            changed_argument = Some(*name);
        }
    }
    if let Some(name) = changed_argument {
        outcome.updated_input = None;
        outcome.decision = Some((HookDecision::Block, msg!("agent-hook-cannot-rewrite", argument = name)));
    }
}
