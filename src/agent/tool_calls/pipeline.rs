//! The path of one tool call: permission, checkpoint, run, hook, and the cap on its result.

use std::panic::AssertUnwindSafe;
use std::time::{Duration, Instant};

use anyhow::{Error, anyhow};
use futures_util::FutureExt;
use serde_json::{Value, json};

use super::permission::{self, ToolCallRefusal, ValidatedCall};
use super::{audit, file_hooks};
use crate::agent::prompt::instructions;
use crate::agent::turn::hooks;
use crate::agent::workspace::checkpoint::{self, UnloggedChanges};
use crate::agent::{Turn, diagnostics};
use crate::checkpoint::WriteScope;
use crate::context::wrap_in_note_tag;
use crate::hooks::{HookMatchInput, HookOutcome};
use crate::i18n::{Message, msg};
use crate::policy::ResolvedPath;
use crate::process::SandboxMode;
use crate::protocol::{Event, HookEvent, PermissionMode, ToolAccess, ToolCall, ToolResult, ToolStatus};
use crate::tools::{PreparedCall, ToolKind, ToolOutput, kind_of};

/// A longer error mostly quotes a file or a server, and is not worth storing twice.
const MAX_REMARK_BYTES: usize = 1000;

/// A call that has ended. Nothing of it is in the log yet.
pub struct FinishedCall {
    pub result: ToolResult,
    pub changes: Option<UnloggedChanges>,
}

/// What a call gave, and how long the tool itself took.
struct TimedOutput {
    output: ToolOutput,
    duration: Duration,
}

/// What a call has to be protected by while it runs.
enum ToolCallProtection {
    None,
    ReadLock,
    Checkpoint(WriteScope),
}

pub async fn run_one(turn: &Turn, call: &ToolCall) -> FinishedCall {
    let mut hook_outcome = HookOutcome::default();
    let (TimedOutput { mut output, duration }, changes) =
        match run_if_allowed(turn, call.clone(), &mut hook_outcome).await {
            Ok(ran) => ran,
            Err(refusal) => (TimedOutput { output: refusal_output(refusal), duration: Duration::ZERO }, None),
        };
    for context in &hook_outcome.additional_context {
        output.text += &format!("\n{}", wrap_in_note_tag(context));
    }
    output.detail.hooks.0 = hook_outcome.run_summaries;
    let ToolOutput { status, text, mut detail } = turn.tool_context().truncate_output(output);
    // What a hook or the cap has taken out of the text must not reach the log in the remark.
    detail.remark.take_if(|remark| !text.contains(&remark.0.to_string()));
    tracing::debug!(tool = call.name, call = call.id.0, status = status.name(), ?duration, "tool call ended");
    turn.events.send(Event::ToolFinished(call.id.clone(), status, duration)).await;
    let duration_ms = duration.as_millis() as u64;
    FinishedCall {
        result: ToolResult { call: call.id.clone(), status, output: text.into(), duration_ms, detail },
        changes,
    }
}

/// What the hooks before and after the call say is gathered in `hook_outcome`.
async fn run_if_allowed(
    turn: &Turn,
    mut call: ToolCall,
    hook_outcome: &mut HookOutcome,
) -> Result<(TimedOutput, Option<UnloggedChanges>), ToolCallRefusal> {
    let check = permission::check(turn, &mut call, hook_outcome);
    let allowed = turn.cancel.run_until_cancelled(check).await.ok_or(ToolCallRefusal::Cancelled)??;
    let protection = protection_for(&allowed, kind_of(&call.name));
    let target = allowed.prepared.target().cloned();
    let shell_commands = allowed.shell_commands.as_deref();
    let subject = HookMatchInput { name: Some(&call.name), target: target.as_ref(), shell_commands };
    let files = allowed.prepared.single_file_calls().to_vec();
    let hook_runs = file_hooks::runs_after(turn, &call, subject, &files);
    let declared = declared_files(&*allowed.prepared);
    let touched: Vec<_> = declared.iter().chain(allowed.prepared.read_target()).cloned().collect();
    let edited = if allowed.access == ToolAccess::Write { declared } else { Vec::new() };
    // The hook runs inside the checkpoint, so that what a formatter changes is rewound with the edit.
    let work = async {
        diagnostics::record_baselines(turn, &edited).await;
        if turn.is_cancelled() {
            return TimedOutput { output: refusal_output(ToolCallRefusal::Cancelled), duration: Duration::ZERO };
        }
        let mut ran = run_tool(turn, &call, allowed.prepared, allowed.is_plan_mode_exception).await;
        if ran.output.status == ToolStatus::Ok {
            diagnostics::mark_as_edited(turn, &edited);
        }
        ran.output.detail.instructions = instructions::touched::instruction_files(turn, &touched).await;
        if ran.output.status != ToolStatus::Cancelled {
            for (subject, input) in hook_runs {
                run_post_hooks(turn, subject, input, &mut ran.output, hook_outcome).await;
            }
        }
        ran
    };
    let (ran, changes) = match protection {
        ToolCallProtection::None => return Ok((work.await, None)),
        ToolCallProtection::ReadLock => {
            return Ok((checkpoint::with_read_lock(turn, work).await.ok_or(ToolCallRefusal::Cancelled)?, None));
        }
        ToolCallProtection::Checkpoint(scope) => {
            checkpoint::with_checkpoint(turn, &call.id, scope, work).await.ok_or(ToolCallRefusal::Cancelled)?
        }
    };
    let written = match target {
        Some(target) if ran.output.status == ToolStatus::Ok => vec![target.display_name],
        None if ran.output.detail.diff.is_some() => {
            ran.output.detail.seen_files().map(|file| file.path.clone()).collect()
        }
        _ => changes.changes.changes.iter().map(|change| change.path.display().to_string()).collect(),
    };
    audit::log_writes(turn, &call, written);
    Ok((ran, Some(changes)))
}

/// The call's target, and the further files that it says it will write.
fn declared_files(call: &dyn PreparedCall) -> Vec<ResolvedPath> {
    call.target().into_iter().chain(call.write_targets()).cloned().collect()
}

fn protection_for(call: &ValidatedCall, kind: ToolKind) -> ToolCallProtection {
    if call.prepared.waits_for_command() {
        return ToolCallProtection::Checkpoint(WriteScope::Workspace);
    }
    match (call.access, call.prepared.target()) {
        (ToolAccess::Read, Some(_)) => ToolCallProtection::ReadLock,
        (ToolAccess::Read | ToolAccess::Network | ToolAccess::Db, _) => ToolCallProtection::None,
        (ToolAccess::Write, Some(target)) => ToolCallProtection::Checkpoint(WriteScope::for_files([target.path()])),
        (ToolAccess::Write, None) if kind == ToolKind::Edit => {
            let paths = call.prepared.write_targets().iter().map(|target| target.path());
            ToolCallProtection::Checkpoint(WriteScope::for_files(paths))
        }
        // It only writes this program's own data, such as a memory.
        (ToolAccess::Write, None) if call.prepared.write_targets().is_empty() => ToolCallProtection::None,
        (ToolAccess::Write | ToolAccess::Exec, _) => ToolCallProtection::Checkpoint(WriteScope::Workspace),
    }
}

async fn run_tool(
    turn: &Turn,
    call: &ToolCall,
    prepared: Box<dyn PreparedCall>,
    is_plan_mode_exception: bool,
) -> TimedOutput {
    turn.events.send(Event::ToolStarted(call.id.clone())).await;
    let confinement = if turn.session.permissions.mode() == PermissionMode::Plan && !is_plan_mode_exception {
        SandboxMode::ReadOnly
    } else if prepared.leaves_sandbox() {
        SandboxMode::None
    } else {
        SandboxMode::WorkspaceWrite
    };
    let started = Instant::now();
    let wait_label = prepared.wait_label();
    let mut tool_run = turn.tool_run(&call.id, confinement);
    if turn.uses_demo_data(&call.name) {
        match tool_run.context.with_demo_data(turn.events.clone()) {
            Ok(context) => tool_run.context = context.into(),
            Err(error) => return TimedOutput { output: error_output(error), duration: started.elapsed() },
        }
    }
    let run = AssertUnwindSafe(prepared.run(tool_run)).catch_unwind();
    let output = match turn.label_if_slow(wait_label, run).await {
        Ok(Ok(output)) => output,
        Ok(Err(error)) => error_output(error),
        Err(_) => error_output(anyhow!("the tool crashed")),
    };
    TimedOutput { output, duration: started.elapsed() }
}

async fn run_post_hooks(
    turn: &Turn,
    subject: HookMatchInput<'_>,
    mut input: Value,
    output: &mut ToolOutput,
    gathered: &mut HookOutcome,
) {
    input["tool_response"] = json!({"stdout": output.text, "stderr": "", "success": output.status == ToolStatus::Ok});
    let run = hooks::run_matching(turn, HookEvent::PostToolUse, subject, input);
    let Some(outcome) = turn.cancel.run_until_cancelled(run).await else {
        // The hook may be there to take something out of the result, so the model gets none of it.
        output.replace_text("It ran, but the user cancelled the hook that has to see its result first.".to_owned());
        return;
    };
    if let Some(reason) = outcome.block_reason() {
        gathered.additional_context.push(format!("A hook objects: {reason}"));
    }
    gathered.additional_context.extend(outcome.additional_context);
    gathered.run_summaries.extend(outcome.run_summaries);
    if let Some(text) = outcome.updated_output {
        output.replace_text(text);
    }
}

fn refusal_output(refusal: ToolCallRefusal) -> ToolOutput {
    match refusal {
        ToolCallRefusal::Invalid(error) => error_output(error),
        ToolCallRefusal::Malformed(defect) => ToolOutput::new(ToolStatus::Error, defect),
        ToolCallRefusal::Denied(reason) => own_words(ToolStatus::Denied, msg!("tool-result-denied", reason = reason)),
        ToolCallRefusal::Cancelled => own_words(ToolStatus::Cancelled, msg!("tool-result-cancelled")),
    }
}

fn error_output(error: Error) -> ToolOutput {
    let output = ToolOutput::new(ToolStatus::Error, format!("Error: {error:#}"));
    if output.text.len() > MAX_REMARK_BYTES {
        output
    } else {
        output.with_remark(msg!("tool-result-error", error = error))
    }
}

fn own_words(status: ToolStatus, message: Message) -> ToolOutput {
    ToolOutput::new(status, message.to_string()).with_remark(message)
}
