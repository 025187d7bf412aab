//! `subagent`: reads the transcript of a subagent that has ended, or applies or discards the changes that it proposes.

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::ProposalFiles;
use crate::config::Settings;
use crate::i18n::{Context, Message, MessageId, id, msg};
use crate::policy::{PermissionVerdict, ResolvedPath};
use crate::protocol::{
    CallPreview, ExportFormat, ProposalDecision, ProposalOutcome, SubagentRecord, SubagentStatus, ToolAccess,
};
use crate::session::{SessionLog, export};
use crate::text::format;
use crate::tools::{
    PreparedCall, SubagentToolScope, Tool, ToolArguments, ToolContext, ToolFuture, ToolOutput, ToolRun, run_blocking,
};

const MAX_PATHS_LISTED: usize = 20;

/// The `subagent` tool.
pub struct SubagentTool;

impl Tool for SubagentTool {
    fn name(&self) -> &'static str {
        "subagent"
    }

    fn description(&self) -> &'static str {
        "Read a subagent's steps, or apply or discard an isolated one's diff. force applies it with \
         conflicts marked."
    }

    fn parameters(&self) -> Value {
        json!({
            "type": "object",
            "properties": {
                "action": {"type": "string", "enum": ["read", "apply", "force", "discard"]},
                "number": {"type": "integer"},
            },
            "required": ["action", "number"],
        })
    }

    fn access(&self) -> ToolAccess {
        ToolAccess::Read
    }

    fn is_enabled(&self, settings: &Settings) -> bool {
        settings.subagents.max_depth > 0
    }

    fn is_available_to_subagent(&self, limits: SubagentToolScope) -> bool {
        limits.may_delegate
    }

    fn prepare(&self, arguments: ToolArguments, tool_context: &ToolContext) -> Result<Box<dyn PreparedCall>> {
        let SubagentArguments { action, number } = arguments.parse()?;
        let record = tool_context.subagents.agent(number)?;
        let decision = match action {
            SubagentAction::Read => return Ok(Box::new(ReadTranscriptCall(record))),
            SubagentAction::Apply => ProposalDecision::Apply,
            SubagentAction::Force => ProposalDecision::Force,
            SubagentAction::Discard => ProposalDecision::Discard,
        };
        ensure!(
            tool_context.agent_number.is_none() || record.under == tool_context.agent_number,
            "agent {number} is not one of yours"
        );
        resolve_proposal(number, decision, tool_context)
    }
}

#[derive(Deserialize)]
struct SubagentArguments {
    action: SubagentAction,
    number: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum SubagentAction {
    Read,
    Apply,
    Force,
    Discard,
}

struct ReadTranscriptCall(SubagentRecord);

struct ResolveProposalCall {
    record: SubagentRecord,
    decision: ProposalDecision,
    changes: ProposalFiles,
    targets: Vec<ResolvedPath>,
}

/// Prepares the call that carries out a decision on an agent's proposal, whether the model or the user made it.
pub fn resolve_proposal(
    number: u32,
    decision: ProposalDecision,
    tool_context: &ToolContext,
) -> Result<Box<dyn PreparedCall>> {
    let record = tool_context.subagents.agent(number)?;
    ensure!(!record.state.is_live(), msg!("tool-agent-still-running", number = number));
    ensure!(
        record.state != SubagentStatus::CutOff || record.proposal.is_none(),
        msg!("tool-agent-cut-off", number = number)
    );
    let proposal = record.open_proposal().with_context(|| msg!("tool-agent-no-proposal", number = number))?;
    let mut targets = Vec::new();
    if decision != ProposalDecision::Discard {
        for path in &proposal.paths {
            targets.push(tool_context.resolver.resolve_path(&tool_context.paths.workspace.join(path))?);
        }
    }
    let changes = ProposalFiles::from_proposal(proposal, &tool_context.paths)?;
    Ok(Box::new(ResolveProposalCall { record, decision, changes, targets }))
}

/// Says that a decision on the proposal of `record` has been carried out.
pub fn describe_proposal_decision(record: &SubagentRecord, decision: ProposalDecision) -> Message {
    match decision {
        ProposalDecision::Discard => msg!("tool-proposal-discarded", number = record.number),
        ProposalDecision::Apply | ProposalDecision::Force => {
            let paths = record.proposal.as_ref().map_or(&[][..], |proposal| &proposal.paths);
            let paths = format::truncated_list(paths.iter().map(|path| path.display().to_string()), MAX_PATHS_LISTED);
            msg!("tool-proposal-applied", number = record.number, paths = paths)
        }
    }
}

impl PreparedCall for ReadTranscriptCall {
    fn run(self: Box<Self>, run: ToolRun) -> ToolFuture {
        Box::pin(run.read_blocking(move |run| {
            let Self(record) = *self;
            let path = run.context.paths.subagent_log_file(&record.session, record.number);
            let log = SessionLog::read(path, &mut Vec::new())?;
            Ok(ToolOutput::ok(export::render(&log, ExportFormat::Markdown, &run.context.paths, &mut Vec::new())))
        }))
    }
}

impl PreparedCall for ResolveProposalCall {
    fn access(&self) -> Option<ToolAccess> {
        (self.decision != ProposalDecision::Discard).then_some(ToolAccess::Write)
    }

    fn write_targets(&self) -> &[ResolvedPath] {
        &self.targets
    }

    fn default_verdict(&self) -> Option<(PermissionVerdict, MessageId)> {
        Some((PermissionVerdict::Allow, id!("tool-reason-proposal")))
    }

    fn preview(&mut self, tool_context: &ToolContext) -> Result<CallPreview> {
        Ok(CallPreview::Code { language: "diff", source: self.changes.patch(&tool_context.secrets) })
    }

    fn run(self: Box<Self>, run: ToolRun) -> ToolFuture {
        Box::pin(async move {
            let Self { mut record, decision, changes, .. } = *self;
            let mut text = describe_proposal_decision(&record, decision).to_string();
            let outcome = match decision {
                ProposalDecision::Discard => ProposalOutcome::Discarded,
                ProposalDecision::Apply | ProposalDecision::Force => {
                    let workspace = run.context.paths.workspace_on_disk();
                    let force = decision == ProposalDecision::Force;
                    // This waits for no lock, and is not abandoned on cancel, so a proposal is never half applied.
                    for conflict in run_blocking(move || changes.apply(&workspace, force)).await? {
                        text += &format!("\nConflict in {conflict}");
                    }
                    ProposalOutcome::Applied
                }
            };
            if let Some(proposal) = &mut record.proposal {
                proposal.fate = Some(outcome);
            }
            run.context.subagents.update(record);
            Ok(ToolOutput::ok(text))
        })
    }
}
