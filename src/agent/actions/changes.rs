//! Makes the changes that alter what the model sees: its model, its goal, its context, and a subagent's proposal.
//! They are only made between two requests.

use anyhow::Result;

use super::hunk_revert;
use crate::agent::prompt::setup;
use crate::agent::workspace::checkpoint;
use crate::agent::{SessionChange, Turn, compaction, model, stopped};
use crate::checkpoint::WriteScope;
use crate::config::Model;
use crate::i18n::{Context, Message, msg};
use crate::protocol::{CallId, EntryBody, Goal, Note, ProposalDecision, Response, RevertConflictPolicy, StepName};
use crate::session::StepChanges;
use crate::tools::{describe_proposal_decision, subagent};

/// Makes the changes that the user has asked for during this turn. One that fails is refused, and the turn goes on.
pub async fn apply_pending_changes(turn: &mut Turn) -> Result<()> {
    while !turn.is_cancelled()
        && let Some(pending) = turn.session.inbox.take_oldest_change()
    {
        let changes_model = matches!(pending.change, SessionChange::Model(_));
        // The future is large, and seldom needed.
        pending.responder.reply(Box::pin(apply_change(turn, pending.change)).await);
        if changes_model {
            model::use_selected(turn).await;
            setup::update(turn)?;
        }
    }
    Ok(())
}

pub async fn apply_change(turn: &Turn, change: SessionChange) -> Result<Response> {
    let confirmation = match change {
        SessionChange::Model(model) => select_model(turn, *model),
        SessionChange::Goal(goal) => return set_goal(turn, goal),
        SessionChange::AddFolder(folder) => turn.active_session().add_folder(folder)?,
        SessionChange::RevertStep { step, on_conflict } => return revert_step(turn, step, on_conflict).await,
        SessionChange::Context(edit) => compaction::apply_edit(turn, &edit).await?,
        SessionChange::RevertHunk(hunk) => hunk_revert::revert(turn, hunk).await?,
        SessionChange::UndoHunkRevert => hunk_revert::undo(turn).await?,
        SessionChange::Proposal { agent, decision } => resolve_proposal(turn, agent, decision).await?,
    };
    Ok(Response::confirmation(confirmation))
}

fn select_model(turn: &Turn, model: Model) -> Message {
    let confirmation = match model.effort {
        Some(effort) => msg!("agent-now-on-with-effort", model = model.id(), effort = effort.label()),
        None => msg!("agent-now-on", model = model.id()),
    };
    model::select(&turn.session, model);
    confirmation
}

fn set_goal(turn: &Turn, goal: Goal) -> Result<Response> {
    let current = turn.snapshot().goal().cloned().unwrap_or_default();
    if goal != current {
        turn.record(EntryBody::Goal(goal))?;
    }
    Ok(Response::DONE)
}

/// The revert's note is shown in the chat, so there is nothing more to confirm.
async fn revert_step(turn: &Turn, step: StepName, on_conflict: RevertConflictPolicy) -> Result<Response> {
    checkpoint::revert(turn, move |checkpoints, log| {
        let step = StepChanges::find(&log.tree(), step)?;
        checkpoints.plan_step_revert(&step)?.into_revert(&step, on_conflict)
    })
    .await?;
    Ok(Response::DONE)
}

/// The user has seen the diff, so nobody is asked to approve it. The model is told with its next request.
async fn resolve_proposal(turn: &Turn, agent: u32, decision: ProposalDecision) -> Result<Message> {
    let record = turn.tool_context().subagents.agent(agent)?;
    let work = subagent::resolve_proposal(agent, decision, turn.tool_context())?.run(turn.user_tool_run());
    let checkpointed = checkpoint::with_checkpoint(turn, &CallId::of_user(), WriteScope::Workspace, work).await;
    let (output, mut changes) = checkpointed.with_context(stopped)?;
    changes.changes.agent = Some(agent);
    changes.log(turn)?;
    let output = output?.text;

    let confirmation = describe_proposal_decision(&record, decision);
    // The lines after the first name any conflicts.
    let mut lines = vec![confirmation.clone()];
    lines.extend(output.lines().skip(1).map(Message::verbatim));
    let notice = msg!("agent-note-user-decided", outcome = Message::lines(lines));
    turn.record(EntryBody::Note(Note::new(Note::AGENT, format!("The user decided. {output}")).with_notice(notice)))?;
    Ok(confirmation)
}
