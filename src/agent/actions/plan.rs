//! What happens to the session when the user approves a plan.

use anyhow::{Result, ensure};

use crate::agent::Turn;
use crate::context::ladder::spans;
use crate::context::{ContextItemContent, TokenCounts};
use crate::i18n::{Context, msg};
use crate::protocol::{EntryBody, PermissionMode, ReductionKind, TurnEnd};

/// The message that has the plan carried out.
pub const PLAN_APPROVED: &str = "I approve the plan. Carry it out.";
const PLANNING_CLEARED: &str = "The conversation that led to your plan was cleared. Read files again as you need them.";

/// Fails if there is no plan. With `clean_context`, all that came before the plan leaves the model's context.
///
/// That is a reduction like any other, so the log keeps the conversation, and a rewind or an undo brings it back.
pub fn accept_plan(turn: &Turn, clean_context: bool) -> Result<()> {
    ensure!(turn.session.permissions.mode() == PermissionMode::Plan, msg!("agent-plan-not-in-plan-mode"));
    if !clean_context {
        return Ok(());
    }
    let snapshot = turn.snapshot();
    let counts = snapshot.token_counts();
    let plan = finished_answer(&counts).context(msg!("agent-plan-unfinished"))?;
    if let Some(planning) = spans::all_before(&counts, plan) {
        turn.record(EntryBody::Reduction(planning.to_reduction(&counts, ReductionKind::Plan, PLANNING_CLEARED)))?;
        turn.session.ledger.publish_meter();
    }
    Ok(())
}

/// The index of the item that ended the conversation, if that is an answer that the model finished.
fn finished_answer(counts: &TokenCounts) -> Option<usize> {
    let items = &counts.view.items;
    let index = items.iter().rposition(|item| !matches!(item.kind, ContextItemContent::Note(_)))?;
    let item = &items[index];
    let is_answer = matches!(&item.kind, ContextItemContent::Reply(reply) if reply.calls.is_empty());
    let mut later_entries = counts.branch.iter().filter(|entry| entry.id > item.id);
    let was_cut_short =
        later_entries.any(|entry| matches!(entry.body(), EntryBody::TurnEnd(end) if *end != TurnEnd::Done));
    (is_answer && !item.is_reduced && !was_cut_short).then_some(index)
}
