//! Rungs 4 to 6: whole rounds are replaced by a summary or, as a last resort, by a remark that they were dropped.
//!
//! The user's current message, the pinned items and the todo list stay word for word. This code sees to that, so it
//! does not depend on the model that writes the summary.

use std::ops::Range;

use super::CompactionInputs;
use crate::context::{ContextItem, ContextItemContent, TokenCounts};
use crate::protocol::{ContextReduction, EntryId, ReductionEdit, ReductionKind, TodoStatus};
use crate::text::{format, head, tail};

/// The shares of the window that the most recent rounds may keep in a collapse and in a full summary.
const COLLAPSE_KEEPS_PERCENT: u64 = 20;
const SUMMARY_KEEPS_PERCENT: u64 = 8;
/// A summary of less than this share of the window frees too little to pay for its request.
const MIN_SUMMARISED_PERCENT: u64 = 10;
const SNIP_DOWN_TO_PERCENT: u64 = 60;
const MIN_SUMMARY_TOKENS: u64 = 150;
const MAX_SUMMARY_TOKENS: u64 = 4000;
/// The size of the heading that is put before a summary.
const HEADING_TOKENS: u64 = 60;

/// The items that one summary is to replace.
#[derive(Clone, Debug)]
pub struct SummarySelection {
    /// Their indices in the context view.
    pub items: Vec<usize>,
    pub tokens: u64,
    first: EntryId,
    last: EntryId,
    /// The entries between `first` and `last` that stay as they are.
    keep: Vec<EntryId>,
    /// The unfinished todo list, which is appended to the summary. It is empty if there is none.
    todos: String,
}

/// Rung 4: selects what lies between the first message and the recent work.
///
/// It stops before the current turn if the finished turns alone free enough.
pub fn middle(counts: &TokenCounts, inputs: &CompactionInputs) -> Option<SummarySelection> {
    let rounds = counts.view.rounds();
    let is_current_prompt = counts.view.current_prompt_predicate();
    let starts_with_user_message = matches!(counts.view.items.first()?.kind, ContextItemContent::User(_));
    let start = usize::from(starts_with_user_message);
    let recent = first_recent_round(counts, &rounds, inputs.percent_of_window(COLLAPSE_KEEPS_PERCENT));
    let current_turn = rounds.iter().position(|round| is_current_prompt(round.start)).unwrap_or(recent);
    let needed_tokens = counts.total.saturating_sub(inputs.collapse_threshold());
    let selection = match select(counts, start..current_turn.min(recent)) {
        Some(finished_turns) if finished_turns.tokens > needed_tokens => finished_turns,
        _ => select(counts, start..recent)?,
    };
    selection.is_worth_summarising(inputs).then_some(selection)
}

/// Rung 5: selects everything before the recent work.
pub fn all_but_recent(counts: &TokenCounts, inputs: &CompactionInputs) -> Option<SummarySelection> {
    let recent = first_recent_round(counts, &counts.view.rounds(), inputs.percent_of_window(SUMMARY_KEEPS_PERCENT));
    select(counts, 0..recent).filter(|selection| selection.is_worth_summarising(inputs))
}

/// Selects every round but the last.
pub fn all_but_last(counts: &TokenCounts) -> Option<SummarySelection> {
    select(counts, 0..counts.view.rounds().len().checked_sub(1)?)
}

/// Selects every round before an item that has no pin, even the user's current message.
pub fn all_before(counts: &TokenCounts, item: usize) -> Option<SummarySelection> {
    select_where(counts, |_, round| round.end <= item)
}

/// Selects the rounds that two items are in, and the rounds between. The items may be given in either order.
pub fn between(counts: &TokenCounts, one_item: usize, other_item: usize) -> Option<SummarySelection> {
    let rounds = counts.view.rounds();
    let round_of = |item: usize| rounds.partition_point(|round| round.end <= item);
    let first = round_of(one_item.min(other_item));
    let last = round_of(one_item.max(other_item));
    select(counts, first..last + 1)
}

/// Rung 6: drops the oldest rounds without a summary, and the newest too if nothing less will fit.
pub fn drop_oldest_rounds(counts: &TokenCounts, inputs: &CompactionInputs) -> Option<ContextReduction> {
    let round_count = counts.view.rounds().len();
    let fits = |reduction: &ContextReduction| reduction.after <= inputs.max_prompt_tokens();

    // A binary search finds the fewest rounds whose loss reaches the target.
    let target_tokens = inputs.percent_of_window(SNIP_DOWN_TO_PERCENT);
    let candidates: Vec<_> = (1..round_count).collect();
    let too_few = candidates.partition_point(|count| {
        drop_first_rounds(counts, *count).is_none_or(|reduction| reduction.after > target_tokens)
    });
    let keeping_newest = drop_first_rounds(counts, (too_few + 1).min(round_count.saturating_sub(1)));
    keeping_newest.filter(fits).or_else(|| drop_first_rounds(counts, round_count).filter(fits))
}

fn drop_first_rounds(counts: &TokenCounts, round_count: usize) -> Option<ContextReduction> {
    let selection = select(counts, 0..round_count)?;
    let dropped = format::plural(selection.items.len(), "message");
    let remark = format!("{dropped} dropped without a summary, to fit the window.");
    Some(selection.to_reduction(counts, ReductionKind::Snip, &remark))
}

/// Finds where the latest rounds that fit in `budget` tokens begin. The last round is recent however large it is.
fn first_recent_round(counts: &TokenCounts, rounds: &[Range<usize>], mut budget: u64) -> usize {
    let mut recent_count = 0;
    for round in rounds.iter().rev() {
        let tokens: u64 = counts.tokens[round.clone()].iter().sum();
        if tokens > budget {
            break;
        }
        budget -= tokens;
        recent_count += 1;
    }
    rounds.len().saturating_sub(recent_count.max(1))
}

/// Selects these rounds, except the user's current message and any with a pinned item. Returns `None` if none is left.
fn select(counts: &TokenCounts, wanted_rounds: Range<usize>) -> Option<SummarySelection> {
    let is_current_prompt = counts.view.current_prompt_predicate();
    select_where(counts, |index, round| wanted_rounds.contains(&index) && !is_current_prompt(round.start))
}

/// `is_wanted` is given the index of each round and its items. A round with a pinned item is never selected.
fn select_where(counts: &TokenCounts, is_wanted: impl Fn(usize, &Range<usize>) -> bool) -> Option<SummarySelection> {
    let items = &counts.view.items;
    let mut selected = Vec::new();
    let mut kept_round_starts = Vec::new();
    for (round_index, round) in counts.view.rounds().into_iter().enumerate() {
        let is_selected = is_wanted(round_index, &round) && !items[round.clone()].iter().any(|item| item.pinned);
        if is_selected {
            selected.extend(round);
        } else {
            kept_round_starts.push(&items[round.start]);
        }
    }
    let first = selected.iter().map(|index| items[*index].entry_range.0).min()?;
    let last = selected.iter().map(|index| items[*index].entry_range.1).max()?;
    kept_round_starts.retain(|item| first <= item.entry_range.0 && item.entry_range.1 <= last);
    Some(SummarySelection {
        tokens: selected.iter().map(|index| counts.tokens[*index]).sum(),
        items: selected,
        first,
        last,
        keep: kept_round_starts.iter().map(|item| item.id).collect(),
        todos: todo_list_text(counts),
    })
}

fn todo_list_text(counts: &TokenCounts) -> String {
    let latest = counts.branch.iter().rev().find_map(|entry| entry.as_tool_result()?.detail.todos.as_ref());
    let Some(todos) = latest else { return String::new() };
    if todos.iter().all(|todo| todo.status == TodoStatus::Done) {
        return String::new();
    }
    let mut text = "\n\nYour todo list at this point:".to_owned();
    for todo in todos {
        let status = match todo.status {
            TodoStatus::Pending => "pending",
            TodoStatus::Active => "active",
            TodoStatus::Done => "done",
        };
        text.push_str(&format!("\n[{status}] {}", todo.text));
    }
    text
}

impl SummarySelection {
    /// The most tokens that the summary of these items may take.
    pub fn max_summary_tokens(&self, window: u64) -> u64 {
        (self.tokens / 3).min(window / 10).clamp(MIN_SUMMARY_TOKENS, MAX_SUMMARY_TOKENS)
    }

    /// Makes the reduction that replaces the items with `summary`.
    pub fn to_reduction(&self, counts: &TokenCounts, rung: ReductionKind, summary: &str) -> ContextReduction {
        let text = format!("{}{}", summary.trim(), self.todos);
        let after = counts.total.saturating_sub(self.tokens) + counts.count_text(&text) + HEADING_TOKENS;
        let edits = vec![ReductionEdit::Span { first: self.first, last: self.last, keep: self.keep.clone(), text }];
        ContextReduction { rung, edits, from: Some(self.first), before: counts.total, after }
    }

    /// Writes the items as plain text, in chunks of at most about `max_tokens`, for a model that cannot take them all.
    pub fn text_chunks(&self, counts: &TokenCounts, max_tokens: u64) -> Vec<String> {
        let mut chunks = Vec::new();
        let mut chunk = String::new();
        let mut chunk_tokens = 0;
        for index in &self.items {
            let mut text = plain_text(&counts.view.items[*index]);
            let tokens = counts.count_text(&text);
            if tokens > max_tokens {
                let end_bytes = (text.len() as u64 * max_tokens / tokens / 2) as usize;
                text = format!("{}\n[...]\n{}", head(&text, end_bytes), tail(&text, end_bytes));
            }
            if chunk_tokens > 0 && chunk_tokens + tokens > max_tokens {
                chunks.push(std::mem::take(&mut chunk));
                chunk_tokens = 0;
            }
            chunk_tokens += tokens;
            chunk.push_str(&text);
            chunk.push_str("\n\n");
        }
        chunks.push(chunk);
        chunks
    }

    fn is_worth_summarising(&self, inputs: &CompactionInputs) -> bool {
        self.tokens >= inputs.percent_of_window(MIN_SUMMARISED_PERCENT)
    }
}

fn plain_text(item: &ContextItem) -> String {
    match &item.kind {
        ContextItemContent::User(_) => format!("User: {}", item.text),
        ContextItemContent::Reply(reply) => {
            let mut text = format!("Assistant: {}", reply.text);
            for call in reply.calls {
                text.push_str(&format!("\n{} {}", call.name, call.arguments));
            }
            text
        }
        ContextItemContent::ToolResult(call, _) => format!("Result of {}: {}", call.name, item.text),
        ContextItemContent::Note(_) | ContextItemContent::Summary => format!("Earlier: {}", item.text),
    }
}
