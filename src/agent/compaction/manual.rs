//! The changes that the user makes to the context by hand: pins, drops, summaries and `/compact`.

use anyhow::{Result, bail, ensure};

use super::summary::{self, SummaryTrigger};
use crate::agent::Turn;
use crate::agent::turn::hooks;
use crate::context::ladder::{SummarySelection, spans};
use crate::context::{self, ContextItem, ContextItemContent, TokenCounts};
use crate::i18n::{Context, Message, msg};
use crate::protocol::{ContextEdit, ContextReduction, EntryBody, EntryId, ReductionEdit, ReductionKind, ToolCall};
use crate::text::format;

const DROPPED: &str = "[Dropped by the user.]";

/// Returns what it did, in words.
pub async fn apply_edit(turn: &Turn, edit: &ContextEdit) -> Result<Message> {
    let snapshot = turn.snapshot();
    let counts = snapshot.token_counts();
    let item = |id: &EntryId| position_of(&counts, *id).map(|position| &counts.view.items[position]);
    // The second of each pair is the earliest entry that reads differently afterwards.
    let (edits, changed_from) = match edit {
        ContextEdit::Compact { focus } => {
            return summarise(turn, spans::all_but_last(&counts), ReductionKind::Summary, focus).await;
        }
        ContextEdit::Summarise { first, last } => {
            let selection = spans::between(&counts, position_of(&counts, *first)?, position_of(&counts, *last)?);
            return summarise(turn, selection, ReductionKind::Collapse, "").await;
        }
        ContextEdit::Undo => {
            let latest = context::active_reductions(snapshot.branch()).pop();
            let (entry, reduction) = latest.context(msg!("agent-edit-nothing-to-undo"))?;
            (vec![ReductionEdit::Undo { entry: entry.id }], reduction.from)
        }
        ContextEdit::Pin { entry } => (vec![ReductionEdit::Pin { entry: *entry, pinned: !item(entry)?.pinned }], None),
        ContextEdit::Drop { entry } => (drop_item(item(entry)?)?, Some(item(entry)?.entry_range.0)),
        ContextEdit::Restore { entry } => {
            let item = item(entry)?;
            ensure!(item.is_reduced, msg!("agent-edit-whole"));
            (vec![ReductionEdit::Restore { entry: *entry }], Some(item.entry_range.0))
        }
        ContextEdit::Rewrite { entry, text } => {
            let item = item(entry)?;
            let is_summary = matches!(item.kind, ContextItemContent::Summary);
            ensure!(is_summary && !text.trim().is_empty(), msg!("agent-edit-only-summary"));
            (vec![ReductionEdit::Text { entry: *entry, text: text.clone() }], Some(item.entry_range.0))
        }
    };
    let before = counts.total;
    let mut reduction =
        ContextReduction { rung: ReductionKind::Manual, edits, from: changed_from, before, after: before };
    reduction.after = snapshot.clone().with_entry(EntryBody::Reduction(reduction.clone())).token_counts().total;
    let description = reduction.describe(format::compact_count);
    super::log_reduction(turn, reduction)?;
    Ok(description)
}

fn position_of(counts: &TokenCounts, id: EntryId) -> Result<usize> {
    let position = counts.view.items.iter().position(|item| item.id == id);
    position.context(msg!("agent-edit-gone"))
}

/// A dropped reply keeps its calls, without their arguments, since each result must still follow its call.
fn drop_item(item: &ContextItem) -> Result<Vec<ReductionEdit>> {
    if item.pinned {
        bail!(msg!("agent-edit-pinned"));
    }
    let mut edits = vec![ReductionEdit::Text { entry: item.id, text: DROPPED.to_owned() }];
    if let ContextItemContent::Reply(reply) = &item.kind {
        let calls = reply.calls.iter().map(|call| ToolCall { arguments: "{}".into(), ..call.clone() }).collect();
        edits.push(ReductionEdit::Calls { entry: item.id, calls });
    }
    Ok(edits)
}

async fn summarise(
    turn: &Turn,
    selection: Option<SummarySelection>,
    kind: ReductionKind,
    focus: &str,
) -> Result<Message> {
    let selection = selection.context(msg!("agent-edit-nothing-to-summarise"))?;
    let summarised = summary::summarise(turn, &selection, kind, SummaryTrigger::Manual { focus }).await;
    let reduction = summarised.context(msg!("agent-edit-no-summary"))?;
    let description = reduction.describe(format::compact_count);
    super::log_reduction(turn, reduction)?;
    super::note_summary_success(turn);
    super::log_hook_notes(turn, hooks::run_after_summary(turn).await)?;
    Ok(description)
}
