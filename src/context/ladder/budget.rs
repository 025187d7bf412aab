//! Rung 1: tool results and arguments that are too large for the window are cut to their head and tail.

use super::CompactionInputs;
use super::cuts::PruneBatch;
use crate::context::TokenCounts;
use crate::sorting::CompactSort;

/// The size of the line that says where the full text is.
const HINT_TOKENS: u64 = 70;
/// While older text can still give way, the new results keep at least this share of the window.
const MIN_NEW_RESULT_PERCENT: u64 = 5;

/// Cuts the newest round down to its budget. It has not been sent yet, so this costs no cache.
pub fn trim_oversized<'s>(counts: &'s TokenCounts, inputs: &'s CompactionInputs) -> PruneBatch<'s> {
    let mut cuts = PruneBatch::new(counts, inputs);
    let budget = inputs.percent_of_window(inputs.limits.result_percent);
    if let Some(newest_reply) = cuts.unsent_start.checked_sub(1) {
        cuts.trim_arguments(newest_reply, inputs.max_result_bytes.min(budget as usize), inputs.now);
    }
    trim_to_shared_budget(&mut cuts, budget);
    cuts
}

/// If the window is still tight after the summaries, cuts the newest results by the excess.
pub fn trim_newest_to_fit<'s>(counts: &'s TokenCounts, inputs: &'s CompactionInputs) -> PruneBatch<'s> {
    let mut cuts = PruneBatch::new(counts, inputs);
    let excess = counts.total.saturating_sub(inputs.tight_threshold());
    if excess > 0 {
        let unsent_tokens: u64 = unsent_results(&cuts).iter().map(|index| counts.tokens[*index]).sum();
        let budget = unsent_tokens.saturating_sub(excess).max(inputs.percent_of_window(MIN_NEW_RESULT_PERCENT));
        trim_to_shared_budget(&mut cuts, budget);
    }
    cuts
}

/// In a tight window, cuts earlier results and arguments whatever their age, the oldest first.
pub fn add_oldest_cuts(cuts: &mut PruneBatch) {
    let inputs = cuts.inputs;
    let mut remaining_tokens = cuts.counts.total.saturating_sub(cuts.saved_tokens());
    // In a small window even the usual head and tail are too much.
    let end_bytes = inputs.limits.trim_chars.min(inputs.window as usize / 20);
    for index in 0..cuts.unsent_start.saturating_sub(1) {
        if remaining_tokens <= inputs.collapse_threshold() {
            break;
        }
        let already_saved = cuts.saved_tokens_at(index);
        cuts.trim(index, (end_bytes, end_bytes), inputs.now);
        cuts.trim_arguments(index, end_bytes * 2, inputs.now);
        remaining_tokens = remaining_tokens.saturating_sub(cuts.saved_tokens_at(index) - already_saved);
    }
}

fn unsent_results(cuts: &PruneBatch) -> Vec<usize> {
    (cuts.unsent_start..cuts.counts.tokens.len()).take_while(|index| cuts.item(*index).is_tool_result()).collect()
}

/// Fits the unsent results into `budget` tokens. Small ones stay whole, and the large ones share the rest equally.
fn trim_to_shared_budget(cuts: &mut PruneBatch, mut budget: u64) {
    let mut results = unsent_results(cuts);
    results.compact_sort_by_key(|index| cuts.counts.tokens[*index]);
    for (done, &index) in results.iter().enumerate() {
        let tokens = cuts.counts.tokens[index];
        let share = budget / (results.len() - done) as u64;
        if tokens > share {
            let kept_bytes = cuts.item(index).text.len() as u64 * share.saturating_sub(HINT_TOKENS) / tokens;
            let end_bytes = (kept_bytes / 2) as usize;
            cuts.trim(index, (end_bytes, end_bytes), cuts.inputs.now);
        }
        budget = budget.saturating_sub(tokens - cuts.saved_tokens_at(index));
    }
}
