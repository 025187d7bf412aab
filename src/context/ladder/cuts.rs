//! Collects cuts to tool results, arguments and images. Whatever is cut tells the model where its full text is.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::{CompactionInputs, CompactionStep};
use crate::context::edits::restored_entries;
use crate::context::{ContextItem, ContextItemContent, TokenCounts};
use crate::protocol::{
    AssistantContent, ContextReduction, Entry, EntryBody, EntryId, ReductionEdit, ReductionKind, ToolCall,
};
use crate::text::{head, tail, tokens, width};

/// The model is taken to be still working with this many of the latest rounds.
const RECENT_ROUNDS: usize = 4;
const MIN_SAVED_TOKENS: u64 = 20;
const MAX_TITLE_COLUMNS: usize = 80;
/// A shortened argument keeps at most this much of its start, and as much of its end.
const MAX_ARGUMENT_END_BYTES: usize = 500;

/// Cuts that are logged together, because each separate reduction would cost a cache miss.
///
/// An item is named by its index in the context view. `since` is always the time at which a cut first became possible.
pub struct PruneBatch<'s> {
    pub counts: &'s TokenCounts<'s>,
    pub inputs: &'s CompactionInputs<'s>,
    /// The first item of the recent rounds.
    pub recent_start: usize,
    /// The first item after the latest reply. From here on nothing has been sent yet.
    pub unsent_start: usize,
    pub has_age_cuts: bool,
    by_item: BTreeMap<usize, PruneEdit>,
    /// What the user has restored is not cut again until the window is tight.
    restored_by_user: HashSet<EntryId>,
}

struct PruneEdit {
    edit: ReductionEdit,
    saved_tokens: u64,
    eligible_since: i64,
}

impl<'s> PruneBatch<'s> {
    pub fn new(counts: &'s TokenCounts, inputs: &'s CompactionInputs) -> Self {
        let items = &counts.view.items;
        let mut replies_from_newest =
            (0..items.len()).rev().filter(|index| matches!(items[*index].kind, ContextItemContent::Reply(_)));
        let newest_reply = replies_from_newest.next();
        // The newest reply has been taken, and `nth` counts from zero.
        let oldest_recent_reply = replies_from_newest.nth(RECENT_ROUNDS - 2);
        Self {
            counts,
            inputs,
            recent_start: oldest_recent_reply.unwrap_or(0),
            unsent_start: newest_reply.map_or(items.len(), |index| index + 1),
            has_age_cuts: false,
            by_item: BTreeMap::new(),
            restored_by_user: if inputs.is_tight(counts) { HashSet::new() } else { restored_entries(counts.branch) },
        }
    }

    pub fn item(&self, index: usize) -> &'s ContextItem<'s> {
        &self.counts.view.items[index]
    }

    pub fn saved_tokens(&self) -> u64 {
        self.by_item.values().map(|cut| cut.saved_tokens).sum()
    }

    pub fn saved_tokens_at(&self, index: usize) -> u64 {
        self.by_item.get(&index).map_or(0, |cut| cut.saved_tokens)
    }

    pub fn first_index(&self) -> Option<usize> {
        self.by_item.keys().next().copied()
    }

    /// For each cut, the tokens that it saves and the time at which it first became possible.
    pub fn savings(&self) -> impl Iterator<Item = (u64, i64)> {
        self.by_item.values().map(|cut| (cut.saved_tokens, cut.eligible_since))
    }

    /// Replaces a tool result with one line that says what it was. Returns whether the cut was added.
    pub fn clear(&mut self, index: usize, reason: &str, since: i64) -> bool {
        let item = self.item(index);
        let Some(path) = self.full_output_path(index) else { return false };
        let is_already_cleared = item.is_reduced && !item.text.contains('\n');
        if is_already_cleared {
            return false;
        }
        let title = width::truncate(&item.title(), MAX_TITLE_COLUMNS).into_owned();
        self.replace(index, format!("[{title}: {reason}. The full text is in {}]", path.display()), since)
    }

    /// Cuts out the middle of a tool result. Returns whether the cut was added.
    pub fn trim(&mut self, index: usize, (head_bytes, tail_bytes): (usize, usize), since: i64) -> bool {
        let item = self.item(index);
        let ContextItemContent::ToolResult(_, Some(result)) = &item.kind else { return false };
        if item.text.len() <= head_bytes + tail_bytes {
            return false;
        }
        let Some(path) = self.full_output_path(index) else { return false };
        self.replace(index, cut_middle(&result.output, head_bytes, tail_bytes, &path), since)
    }

    /// Shortens each string argument of more than `max_bytes` in the calls of a reply.
    pub fn trim_arguments(&mut self, index: usize, max_bytes: usize, since: i64) {
        let item = self.item(index);
        let ContextItemContent::Reply(reply) = &item.kind else { return };
        if item.is_reduced || reply.calls.iter().all(|call| call.arguments.len() <= max_bytes) {
            return;
        }
        let path = entry_output_path(self.inputs.outputs_folder, item.id);
        let calls: Vec<_> = reply.calls.iter().map(|call| shorten_arguments(call, max_bytes, &path)).collect();
        let tokens_after = self.counts.count(tokens::of_reply(&AssistantContent { calls: &calls, ..*reply }));
        self.add_if_better(index, ReductionEdit::Calls { entry: item.id, calls }, tokens_after, since);
    }

    /// Replaces an item's text and images with `text`. Returns whether the cut was added.
    pub fn replace(&mut self, index: usize, text: String, since: i64) -> bool {
        let tokens_after = self.counts.count_text(&text);
        self.add_if_better(index, ReductionEdit::Text { entry: self.item(index).id, text }, tokens_after, since)
    }

    /// Returns `None` if the batch has no cuts.
    pub fn into_step(self, rung: ReductionKind) -> Option<CompactionStep> {
        let first_cut_entry = self.item(self.first_index()?).id;
        let before = self.counts.total;
        let after = before.saturating_sub(self.saved_tokens());
        let edits = self.by_item.into_values().map(|cut| cut.edit).collect();
        Some(CompactionStep::Apply(ContextReduction { rung, edits, from: Some(first_cut_entry), before, after }))
    }

    /// Of two cuts to one item, the one that saves more is kept. A pinned or restored item is never cut.
    fn add_if_better(&mut self, index: usize, edit: ReductionEdit, tokens_after: u64, since: i64) -> bool {
        let item = self.item(index);
        if item.pinned || self.restored_by_user.contains(&item.id) {
            return false;
        }
        let saved_tokens = self.counts.tokens[index].saturating_sub(tokens_after);
        if saved_tokens < MIN_SAVED_TOKENS || saved_tokens <= self.saved_tokens_at(index) {
            return false;
        }
        self.by_item.insert(index, PruneEdit { edit, saved_tokens, eligible_since: since });
        true
    }

    /// Where a tool result's full text is, or will be once the cut is logged. Other items have no such path.
    fn full_output_path(&self, index: usize) -> Option<PathBuf> {
        let item = self.item(index);
        let ContextItemContent::ToolResult(_, Some(result)) = &item.kind else { return None };
        Some(
            result.detail.full_output.clone().unwrap_or_else(|| entry_output_path(self.inputs.outputs_folder, item.id)),
        )
    }
}

/// A call whose arguments are not a JSON object is left as it is.
fn shorten_arguments(call: &ToolCall, max_bytes: usize, full_text_path: &Path) -> ToolCall {
    let Ok(mut arguments @ Value::Object(_)) = serde_json::from_str(&call.arguments) else { return call.clone() };
    let end_bytes = (max_bytes / 4).min(MAX_ARGUMENT_END_BYTES);
    let mut values = vec![&mut arguments];
    while let Some(value) = values.pop() {
        match value {
            Value::String(text) if text.len() > max_bytes => {
                *text = cut_middle(text, end_bytes, end_bytes, full_text_path);
            }
            Value::Array(items) => values.extend(items),
            Value::Object(fields) => values.extend(fields.values_mut()),
            _ => {}
        }
    }
    ToolCall { arguments: arguments.to_string().into(), ..call.clone() }
}

fn cut_middle(text: &str, head_bytes: usize, tail_bytes: usize, path: &Path) -> String {
    let hint = format!("[Cut. The full text is in {} (use grep, or read_file with an offset).]", path.display());
    format!("{}\n{hint}\n{}", head(text, head_bytes), tail(text, tail_bytes))
}

fn entry_output_path(outputs_folder: &Path, entry: EntryId) -> PathBuf {
    outputs_folder.join(format!("step-{entry}.txt"))
}

/// Returns the file that a cut to this entry refers to, and the text to save in it.
///
/// Returns `None` if the tool has already saved its full output, or if no cut to the entry refers to a file.
pub fn full_text_to_save(entry: &Entry, outputs_folder: &Path) -> Option<(PathBuf, String)> {
    let text = match entry.body() {
        EntryBody::ToolResult(result) if result.detail.full_output.is_none() => result.output.to_string(),
        EntryBody::Assistant(reply) if !reply.calls.is_empty() => reply.calls.iter().map(call_as_text).collect(),
        _ => return None,
    };
    Some((entry_output_path(outputs_folder, entry.id), text))
}

/// Writes string arguments without JSON's escapes, so that the model can search and page through them by line.
fn call_as_text(call: &ToolCall) -> String {
    let arguments: Map<String, Value> = serde_json::from_str(&call.arguments).unwrap_or_default();
    let mut text = format!("=== {}\n", call.name);
    for (name, value) in arguments {
        let value = match value {
            Value::String(string) => string,
            other => other.to_string(),
        };
        text.push_str(&format!("--- {name}\n{value}\n"));
    }
    text
}
