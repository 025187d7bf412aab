//! Rung 2: clears what later steps have made needless, such as a file that was read again or has changed since.

use std::collections::HashMap;

use serde_json::Value;

use super::cuts::PruneBatch;
use crate::context::{ContextItem, ContextItemContent, TokenCounts};
use crate::protocol::{Entry, ToolCall, ToolResult};

/// Only this many of the latest images stay.
const MAX_IMAGES: usize = 2;
const MAX_OLD_ARGUMENT_BYTES: usize = 4000;

/// Walks the items from the newest to the oldest, so that each can be compared with what came after it.
pub fn add_cuts(cuts: &mut PruneBatch) {
    let counts = cuts.counts;
    let is_current_prompt = counts.view.current_prompt_predicate();
    let mut later = LaterToolResults { file_changes: latest_file_changes(counts), ..LaterToolResults::default() };
    let mut image_count = 0;
    for (index, item) in counts.view.items.iter().enumerate().rev() {
        let is_old = index < cuts.recent_start;
        image_count += item.images.len();
        let has_surplus_images = !item.images.is_empty() && image_count > MAX_IMAGES;
        match &item.kind {
            ContextItemContent::ToolResult(call, Some(result)) => {
                let mut reason = later.why_needless(item, call, result);
                if reason.is_none() && has_surplus_images {
                    reason = Some(("an old image", item.time));
                }
                if is_old && let Some((reason, since)) = reason {
                    cuts.clear(index, reason, since);
                } else if !item.is_reduced {
                    later.add_result(item, call, result);
                }
            }
            ContextItemContent::User(_) if is_old && has_surplus_images && !is_current_prompt(index) => {
                let paths: Vec<_> = item.images.iter().map(|image| image.path.display().to_string()).collect();
                cuts.replace(index, format!("{}\n[Old images, left out: {}]", item.text, paths.join(", ")), item.time);
            }
            ContextItemContent::Reply(_) if is_old => cuts.trim_arguments(index, MAX_OLD_ARGUMENT_BYTES, item.time),
            ContextItemContent::User(_)
            | ContextItemContent::Note(_)
            | ContextItemContent::Reply(_)
            | ContextItemContent::ToolResult(_, None)
            | ContextItemContent::Summary => {}
        }
    }
}

/// What came after the item that the walk has reached. Only results that are still whole count.
#[derive(Default)]
struct LaterToolResults<'a> {
    /// By a tool's name and arguments, the nearest later result and its time.
    results: HashMap<(&'a str, &'a str), (&'a ToolResult, i64)>,
    /// By path, the time of the nearest later read of the whole file.
    whole_reads: HashMap<&'a str, i64>,
    /// By path, the latest entry that changed the file.
    file_changes: HashMap<&'a str, &'a Entry>,
}

impl<'a> LaterToolResults<'a> {
    fn add_result(&mut self, item: &ContextItem, call: &'a ToolCall, result: &'a ToolResult) {
        self.results.insert((&call.name, &call.arguments), (result, item.time));
        if let Some(path) = path_read(result)
            && is_whole_file_read(call, &result.output)
        {
            self.whole_reads.insert(path, item.time);
        }
    }

    /// Returns the reason to give the model for clearing a result, and the time since which that reason has held.
    fn why_needless(&self, item: &ContextItem, call: &'a ToolCall, result: &ToolResult) -> Option<(&'static str, i64)> {
        let same_call = self.results.get(&(&*call.name, &*call.arguments));
        let Some(path) = path_read(result) else {
            let (later_result, time) = same_call?;
            return (later_result.output == result.output).then_some(("the same result comes later", *time));
        };
        if let Some(time) = same_call.map(|(_, time)| time).or_else(|| self.whole_reads.get(path)) {
            return Some(("read again later", *time));
        }
        let change = self.file_changes.get(path)?;
        (change.id > item.id).then_some(("the file has changed since", change.time))
    }
}

/// Looks back only as far as the earliest result in the view, since no change before it can outdate one.
fn latest_file_changes<'a>(counts: &TokenCounts<'a>) -> HashMap<&'a str, &'a Entry> {
    let first_id = counts.view.items.iter().filter(|item| item.is_tool_result()).map(|item| item.id).min();
    let mut latest = HashMap::new();
    for entry in counts.branch.iter().rev().take_while(|entry| first_id.is_some_and(|first| entry.id >= first)) {
        let Some(files) = entry.as_file_changes() else { continue };
        for path in files.changes.iter().filter_map(|change| change.path.to_str()) {
            latest.entry(path).or_insert(&**entry);
        }
    }
    latest
}

/// The file that a call read without editing it.
fn path_read(result: &ToolResult) -> Option<&str> {
    if result.detail.diff.is_some() {
        return None;
    }
    result.detail.seen.as_ref().map(|file| &*file.path)
}

/// A read of one page of a file cannot stand in for reads of its other pages.
fn is_whole_file_read(call: &ToolCall, output: &str) -> bool {
    let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    let starts_at_top = arguments["offset"].is_null() || arguments["offset"] == 1;
    // A read that stops early ends with a remark in brackets.
    starts_at_top && !output.trim_end().ends_with(".]")
}
