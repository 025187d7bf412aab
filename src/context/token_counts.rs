//! Estimates how many tokens each item of the next request takes.

use std::cmp::Reverse;
use std::sync::Arc;

use super::{ContextItem, ContextView, TokenCalibration, prompt};
use crate::i18n::{Message, msg};
use crate::protocol::{ContextSize, Entry, EntryKind, TokenWeight};
use crate::sorting::CompactSort;
use crate::text::{format, tokens};

/// When a request cannot be made to fit, the error names this many of its largest parts.
const MAX_PARTS_NAMED: usize = 3;

/// A [`ContextView`] with the estimated tokens of each item, and of the whole request.
pub struct TokenCounts<'a> {
    pub branch: &'a [Arc<Entry>],
    pub view: ContextView<'a>,
    /// The tokens of each item of the view, in the same order.
    pub tokens: Vec<u64>,
    /// The tokens of the whole request, with the system prompt and the tools.
    pub total: u64,
    pub weight: TokenWeight,
    calibration: TokenCalibration,
    /// The total is tied to the provider's latest count. This factor makes the parts add up to it.
    scale: f64,
}

impl<'a> TokenCounts<'a> {
    pub fn of(branch: &'a [Arc<Entry>], calibration: TokenCalibration) -> Self {
        let view = ContextView::of(branch);
        let item_weights: Vec<_> = view.items.iter().map(ContextItem::weight).collect();
        let mut weight: TokenWeight = item_weights.iter().copied().sum();
        if let Some(setup) = branch.iter().rfind(|entry| entry.kind() == EntryKind::Setup) {
            weight = weight + tokens::of_logged(setup);
        }
        let total = calibration.prompt_tokens(weight);
        let scale = total as f64 / calibration.tokens(weight).max(1.0);
        let mut counts = Self { branch, view, tokens: Vec::new(), total, weight, calibration, scale };
        counts.tokens = item_weights.into_iter().map(|weight| counts.count(weight)).collect();
        counts
    }

    pub fn count(&self, weight: TokenWeight) -> u64 {
        (self.calibration.tokens(weight) * self.scale).round() as u64
    }

    pub fn count_text(&self, text: &str) -> u64 {
        self.count(tokens::of_message(text, []))
    }

    /// Splits the total into tool results, the rest of the chat, and the system prompt with the tools.
    pub fn size(&self) -> ContextSize {
        let is_result = |index: usize| self.view.items[index].is_tool_result();
        let results = self.sum_where(is_result).min(self.total);
        let chat = self.sum_where(|index| !is_result(index)).min(self.total - results);
        ContextSize { system: self.total - results - chat, chat, results }
    }

    /// The tokens that no reduction takes away: the system prompt, the tools and the user's current message.
    pub fn irreducible_tokens(&self) -> u64 {
        let is_current_prompt = self.view.current_prompt_predicate();
        self.total.saturating_sub(self.sum_where(|index| !is_current_prompt(index)))
    }

    /// Names the largest parts that no reduction takes away, as in "tool schemas 9.1k, your message 2.0k".
    pub fn describe_largest_irreducible(&self) -> Message {
        let mut parts = Vec::new();
        if let Some(setup) = self.view.setup {
            for section in &setup.system {
                parts.push((prompt::section_label(&section.name), self.count_text(&section.text)));
            }
            parts.push((msg!("context-part-tools"), self.count(setup.tools.iter().map(tokens::of_tool).sum())));
        }
        parts.push((msg!("context-part-message"), self.sum_where(self.view.current_prompt_predicate())));
        parts.push((msg!("context-part-pins"), self.sum_where(|index| self.view.items[index].pinned)));

        parts.retain(|(_, tokens)| *tokens > 0);
        parts.compact_sort_by_key(|(name, tokens)| Reverse((*tokens, name.to_string())));
        parts.truncate(MAX_PARTS_NAMED);
        Message::list(
            parts.into_iter().map(|(name, tokens)| Message::join([name, format::compact_count(tokens).into()], " ")),
        )
    }

    /// Sums the tokens of the items whose indices pass the test.
    fn sum_where(&self, is_counted: impl Fn(usize) -> bool) -> u64 {
        (0..self.tokens.len()).filter(|index| is_counted(*index)).map(|index| self.tokens[index]).sum()
    }
}
