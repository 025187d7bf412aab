//! Replays the reductions in a branch of the log, to find which edits of the context are in force now.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::protocol::{ContextReduction, Entry, EntryId, ReductionEdit, ToolCall};
use crate::sorting::CompactSort;

/// The net effect of all the reductions on a branch.
#[derive(Default)]
pub struct ActiveEdits<'a> {
    /// The texts that are sent in place of these entries' own.
    pub texts: HashMap<EntryId, &'a str>,
    /// The shortened calls that are sent in place of these replies' own.
    pub calls: HashMap<EntryId, &'a [ToolCall]>,
    pub pinned: HashSet<EntryId>,
    /// The summaries that no later summary has replaced, in the order of their last entries.
    pub summaries: Vec<SummarySpan<'a>>,
    /// A reply in one of these ranges was written after text that has since changed. They are sorted and disjoint.
    rewritten: Vec<RangeInclusive<EntryId>>,
    /// Pairs a summary's id with entries that it does not hide: those of an inner summary that it kept, and that the
    /// user has since restored.
    reopened: Vec<(EntryId, RangeInclusive<EntryId>)>,
}

/// A summary, and the range of entries that it replaces.
#[derive(Clone, Copy)]
pub struct SummarySpan<'a> {
    /// The id of the reduction that made the summary.
    pub id: EntryId,
    pub time: i64,
    pub first: EntryId,
    pub last: EntryId,
    /// The entries in the range that stay as they are.
    pub keep: &'a [EntryId],
    pub text: &'a str,
}

impl<'a> ActiveEdits<'a> {
    pub fn of(branch: &'a [Arc<Entry>]) -> Self {
        let mut edits = Self { rewritten: rewritten_ranges(branch), ..Self::default() };
        for (entry, reduction) in active_reductions(branch) {
            for edit in &reduction.edits {
                edits.apply(entry, edit);
            }
        }
        edits.summaries = edits.visible_summaries();
        edits
    }

    /// Whether a summary stands in for this entry.
    pub fn hides(&self, id: EntryId) -> bool {
        self.summaries.iter().any(|summary| {
            (summary.first..=summary.last).contains(&id)
                && !summary.keep.contains(&id)
                && !self.is_reopened(summary, id)
        })
    }

    /// Whether any text before this entry has been edited since the entry was written.
    pub fn follows_a_change(&self, id: EntryId) -> bool {
        let index = self.rewritten.partition_point(|range| *range.end() < id);
        self.rewritten.get(index).is_some_and(|range| *range.start() <= id)
    }

    fn is_reopened(&self, summary: &SummarySpan, id: EntryId) -> bool {
        self.reopened.iter().any(|(summary_id, entries)| *summary_id == summary.id && entries.contains(&id))
    }

    fn visible_summaries(&self) -> Vec<SummarySpan<'a>> {
        let mut visible: Vec<SummarySpan> = Vec::new();
        for summary in self.summaries.iter().rev() {
            let is_replaced = visible.iter().any(|later| {
                later.first <= summary.first
                    && summary.last <= later.last
                    && !later.keep.contains(&summary.id)
                    && !self.is_reopened(later, summary.first)
            });
            if !is_replaced {
                visible.push(*summary);
            }
        }
        visible.compact_sort_by_key(|summary| (summary.last, summary.id));
        visible
    }

    fn apply(&mut self, reduction_entry: &Entry, edit: &'a ReductionEdit) {
        match edit {
            ReductionEdit::Text { entry, text } => {
                self.texts.insert(*entry, text);
            }
            ReductionEdit::Calls { entry, calls } => {
                self.calls.insert(*entry, calls);
            }
            ReductionEdit::Span { first, last, keep, text } => {
                self.summaries.push(SummarySpan {
                    id: reduction_entry.id,
                    time: reduction_entry.time,
                    first: *first,
                    last: *last,
                    keep,
                    text,
                });
            }
            ReductionEdit::Restore { entry } => self.restore(*entry),
            ReductionEdit::Pin { entry, pinned: true } => {
                self.pinned.insert(*entry);
            }
            ReductionEdit::Pin { entry, pinned: false } => {
                self.pinned.remove(entry);
            }
            // `active_reductions` has already left out what was undone.
            ReductionEdit::Undo { .. } => {}
        }
    }

    fn restore(&mut self, id: EntryId) {
        self.texts.remove(&id);
        self.calls.remove(&id);
        let Some(index) = self.summaries.iter().position(|summary| summary.id == id) else { return };
        let restored = self.summaries.remove(index);
        for outer in self.summaries.iter().filter(|summary| summary.keep.contains(&id)) {
            self.reopened.push((outer.id, restored.first..=restored.last));
        }
    }
}

/// For each reduction, the range from the first entry that it changed to the reduction itself.
fn rewritten_ranges(branch: &[Arc<Entry>]) -> Vec<RangeInclusive<EntryId>> {
    let mut ranges: Vec<RangeInclusive<EntryId>> = Vec::new();
    for (entry, reduction) in reductions(branch) {
        let Some(mut start) = reduction.from else { continue };
        // Overlapping ranges are merged as they come, so that the list stays short and in order.
        while let Some(earlier) = ranges.pop_if(|earlier| *earlier.end() >= start) {
            start = start.min(*earlier.start());
        }
        ranges.push(start..=entry.id);
    }
    ranges
}

/// The reductions that have not been undone. The undos themselves are left out too.
pub fn active_reductions(branch: &[Arc<Entry>]) -> Vec<(&Entry, &ContextReduction)> {
    let mut active: Vec<(&Entry, &ContextReduction)> = Vec::new();
    for (entry, reduction) in reductions(branch) {
        if let [ReductionEdit::Undo { entry: undone }] = reduction.edits[..] {
            active.retain(|(earlier, _)| earlier.id != undone);
        } else {
            active.push((entry, reduction));
        }
    }
    active
}

/// The entries that the user has made whole again, by a restore or an undo.
pub fn restored_entries(branch: &[Arc<Entry>]) -> HashSet<EntryId> {
    let mut restored = HashSet::new();
    for (_, reduction) in reductions(branch) {
        if let Some(ReductionEdit::Restore { entry }) = reduction.edits.first() {
            restored.insert(*entry);
        } else if let Some(ReductionEdit::Undo { entry: undone_id }) = reduction.edits.first() {
            for (_, undone) in reductions(branch).filter(|(entry, _)| entry.id == *undone_id) {
                restored.extend(undone.edits.iter().filter_map(shortened_entry));
            }
        }
    }
    restored
}

fn shortened_entry(edit: &ReductionEdit) -> Option<EntryId> {
    match edit {
        ReductionEdit::Text { entry, .. } | ReductionEdit::Calls { entry, .. } => Some(*entry),
        ReductionEdit::Span { .. }
        | ReductionEdit::Restore { .. }
        | ReductionEdit::Pin { .. }
        | ReductionEdit::Undo { .. } => None,
    }
}

fn reductions(branch: &[Arc<Entry>]) -> impl Iterator<Item = (&Entry, &ContextReduction)> {
    branch.iter().filter_map(|entry| Some((&**entry, entry.as_reduction()?)))
}
