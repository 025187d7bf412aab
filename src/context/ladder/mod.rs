//! Decides how to shrink a request that is growing too large. It only decides: the agent acts on it and logs it.
//!
//! The remedies form a ladder of six rungs, and the cheapest is tried first:
//!
//! 1. `budget` cuts new results and arguments that are too large for the window.
//! 2. `micro` clears what later steps have made needless.
//! 3. `age` trims, and later clears, old results.
//! 4. `spans` has the model summarise the middle of the conversation, which is called a collapse.
//! 5. `spans` has the model summarise all but the recent work.
//! 6. `spans` drops the oldest rounds without a summary, which is called a snip.

mod age;
mod budget;
mod cuts;
mod micro;
pub mod spans;

use std::path::Path;

pub use cuts::full_text_to_save;
pub use spans::SummarySelection;

use self::cuts::PruneBatch;
use super::TokenCounts;
use crate::config::{AgePruningMode, CompactionSettings};
use crate::protocol::{ContextReduction, ReductionKind};

/// A smaller batch of cuts is not worth a log entry, even when the cache is cold.
const MIN_BATCH_TOKENS: u64 = 1000;
/// In a tight window a batch must free this share of the window, or there would be one at every step.
const MIN_TIGHT_BATCH_PERCENT: u64 = 5;
/// A warm cache is given up only once sending the needless text has cost this many times what caching again will.
const PAYBACK_FACTOR: f64 = 2.0;

/// Everything besides the conversation that a decision about compaction depends on.
pub struct CompactionInputs<'a> {
    pub limits: &'a CompactionSettings,
    pub window: u64,
    /// The tokens of the window that are kept free for the reply.
    pub reply_reserve: u64,
    pub now: i64,
    /// The next request will miss the cache whatever we do, so cuts cost nothing.
    pub cache_is_cold: bool,
    /// The price of a cached token as a share of an uncached one's.
    pub cache_read_price_ratio: f64,
    pub may_summarise: bool,
    /// The most that one result or argument may have, however large the window is.
    pub max_result_bytes: usize,
    /// The folder in which the full text of whatever is cut will be saved.
    pub outputs_folder: &'a Path,
}

impl CompactionInputs<'_> {
    /// The most that a request may hold.
    pub fn max_prompt_tokens(&self) -> u64 {
        self.window.saturating_sub(self.reply_reserve)
    }

    /// A share of the window in tokens, but never more than a request may hold.
    pub fn percent_of_window(&self, percent: u64) -> u64 {
        (self.window * percent / 100).min(self.max_prompt_tokens())
    }

    pub fn summary_threshold(&self) -> u64 {
        self.percent_of_window(self.limits.summary_percent)
    }

    fn collapse_threshold(&self) -> u64 {
        self.percent_of_window(self.limits.collapse_percent)
    }

    fn tight_threshold(&self) -> u64 {
        self.percent_of_window(self.limits.tight_percent)
    }

    fn is_tight(&self, counts: &TokenCounts) -> bool {
        counts.total > self.tight_threshold()
    }
}

/// What the agent should do next to shrink the request.
pub enum CompactionStep {
    /// Log this reduction, which needs no model.
    Apply(ContextReduction),
    /// Ask the model for a summary of these items, and log it as a reduction of this kind.
    Summarise(SummarySelection, ReductionKind),
}

/// Goes down the ladder once, before one request. Each stage is tried at most once, so it always ends.
#[derive(Default)]
pub struct CompactionPlanner {
    stages_tried: usize,
    was_tight: bool,
    /// The pruning waits until after a collapse, so that the request for the summary can still use the cache.
    prune_deferred: bool,
}

#[derive(Clone, Copy)]
enum CompactionStage {
    TrimOversized,
    Prune,
    Collapse,
    DeferredPrune,
    Summary,
    TrimNewest,
    Snip,
}

const STAGES: [CompactionStage; 7] = [
    CompactionStage::TrimOversized,
    CompactionStage::Prune,
    CompactionStage::Collapse,
    CompactionStage::DeferredPrune,
    CompactionStage::Summary,
    CompactionStage::TrimNewest,
    CompactionStage::Snip,
];

impl CompactionPlanner {
    /// Returns the next step, or `None` when there is no more to do. `counts` must include the effect of the last step.
    pub fn next(&mut self, counts: &TokenCounts, inputs: &CompactionInputs) -> Option<CompactionStep> {
        while let Some(stage) = STAGES.get(self.stages_tried) {
            self.stages_tried += 1;
            if let Some(step) = self.try_stage(*stage, counts, inputs) {
                return Some(step);
            }
        }
        None
    }

    fn try_stage(
        &mut self,
        stage: CompactionStage,
        counts: &TokenCounts,
        inputs: &CompactionInputs,
    ) -> Option<CompactionStep> {
        match stage {
            CompactionStage::TrimOversized => budget::trim_oversized(counts, inputs).into_step(ReductionKind::Budget),
            CompactionStage::Prune => self.prune_step(counts, inputs),
            CompactionStage::Collapse => {
                let selection = self.collapse_selection(counts, inputs)?;
                Some(CompactionStep::Summarise(selection, ReductionKind::Collapse))
            }
            CompactionStage::DeferredPrune if self.prune_deferred => {
                eligible_cuts(counts, inputs).into_step(ReductionKind::Prune)
            }
            CompactionStage::Summary if inputs.may_summarise && counts.total >= inputs.summary_threshold() => {
                let selection = spans::all_but_recent(counts, inputs)?;
                Some(CompactionStep::Summarise(selection, ReductionKind::Summary))
            }
            CompactionStage::TrimNewest => budget::trim_newest_to_fit(counts, inputs).into_step(ReductionKind::Budget),
            CompactionStage::Snip if counts.total > inputs.max_prompt_tokens() => {
                spans::drop_oldest_rounds(counts, inputs).map(CompactionStep::Apply)
            }
            CompactionStage::DeferredPrune | CompactionStage::Summary | CompactionStage::Snip => None,
        }
    }

    fn prune_step(&mut self, counts: &TokenCounts, inputs: &CompactionInputs) -> Option<CompactionStep> {
        self.was_tight = inputs.is_tight(counts);
        let cuts = eligible_cuts(counts, inputs);
        let saved_tokens = cuts.saved_tokens();

        let is_warm_and_fits = !inputs.cache_is_cold && counts.total < inputs.max_prompt_tokens();
        self.prune_deferred = is_warm_and_fits
            && counts.total.saturating_sub(saved_tokens) > inputs.collapse_threshold()
            && self.collapse_selection(counts, inputs).is_some();

        let is_due_by_clock = inputs.limits.age == AgePruningMode::Clock && cuts.has_age_cuts;
        let overflows = counts.total > inputs.max_prompt_tokens();
        let relieves_tight_window = self.was_tight && saved_tokens >= inputs.percent_of_window(MIN_TIGHT_BATCH_PERCENT);
        let is_due = is_due_by_clock
            || overflows
            || relieves_tight_window
            || (saved_tokens >= MIN_BATCH_TOKENS
                && (inputs.cache_is_cold || is_worth_cache_miss(&cuts, counts, inputs)));
        if is_due && !self.prune_deferred { cuts.into_step(ReductionKind::Prune) } else { None }
    }

    fn collapse_selection(&self, counts: &TokenCounts, inputs: &CompactionInputs) -> Option<SummarySelection> {
        let is_due = self.was_tight && inputs.may_summarise && counts.total > inputs.collapse_threshold();
        if is_due { spans::middle(counts, inputs) } else { None }
    }
}

/// Collects all the cuts that can be made without a model's help.
fn eligible_cuts<'s>(counts: &'s TokenCounts, inputs: &'s CompactionInputs) -> PruneBatch<'s> {
    let mut cuts = PruneBatch::new(counts, inputs);
    if inputs.limits.micro {
        micro::add_cuts(&mut cuts);
    }
    if inputs.limits.age != AgePruningMode::Off {
        age::add_cuts(&mut cuts);
    }
    if inputs.is_tight(counts) && inputs.limits.tight_percent < inputs.limits.summary_percent {
        budget::add_oldest_cuts(&mut cuts);
    }
    cuts
}

/// Whether the cuts are worth making although everything after the first of them must then be cached again.
///
/// Nobody knows how many requests are to come, so it goes by those that have been. As in the ski-rental problem, the
/// needless text is carried until that has cost more than removing it would.
fn is_worth_cache_miss(cuts: &PruneBatch, counts: &TokenCounts, inputs: &CompactionInputs) -> bool {
    let earliest = cuts.savings().map(|(_, eligible_since)| eligible_since).min().unwrap_or(i64::MAX);
    let recent = counts.branch.iter().filter(|entry| entry.time >= earliest);
    let requests = recent.filter(|entry| entry.as_request().is_some_and(|record| record.continues_chat()));
    let request_times: Vec<_> = requests.map(|entry| entry.time).collect();
    let mut carried_tokens = 0;
    for (saved_tokens, eligible_since) in cuts.savings() {
        let requests_since = request_times.len() - request_times.partition_point(|time| *time < eligible_since);
        carried_tokens += saved_tokens * requests_since as u64;
    }
    let tokens_from_first_cut: u64 = counts.tokens[cuts.first_index().unwrap_or(0)..].iter().sum();
    let recached_tokens = tokens_from_first_cut.saturating_sub(cuts.saved_tokens());
    let price_ratio = inputs.cache_read_price_ratio;
    carried_tokens as f64 * price_ratio >= PAYBACK_FACTOR * recached_tokens as f64 * (1.0 - price_ratio)
}

#[cfg(test)]
mod tests;
