//! A batch of cuts to results, arguments and images. What is cut always says where the whole is.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Situation, Step};
use crate::context::edits::brought_back;
use crate::context::{Item, Part, Sheet};
use crate::protocol::{Body, Edit, Entry, EntryId, Reduction, Rung, Said, ToolCall};
use crate::text::{head, tail, tokens, width};

/// The model is still working with these.
const RECENT_ROUNDS: usize = 4;
const SMALLEST_SAVING: u64 = 20;
const SUBJECT_COLUMNS: usize = 80;

pub struct Cuts<'s> {
    pub sheet: &'s Sheet<'s>,
    pub now: &'s Situation<'s>,
    /// Where the recent rounds begin, and the results that have not been sent yet.
    pub recent: usize,
    pub fresh: usize,
    pub has_aged: bool,
    by_item: BTreeMap<usize, Cut>,
    /// What the user brought back stays until the window is tight.
    spared: HashSet<EntryId>,
}

struct Cut {
    edit: Edit,
    saved: u64,
    /// When it could first have been made.
    since: i64,
}

impl<'s> Cuts<'s> {
    pub fn new(sheet: &'s Sheet, now: &'s Situation) -> Self {
        let items = &sheet.view.items;
        let mut replies = (0..items.len()).rev().filter(|at| matches!(items[*at].part, Part::Reply(_)));
        let fresh = replies.next().map_or(items.len(), |at| at + 1);
        Self {
            sheet,
            now,
            recent: replies.nth(RECENT_ROUNDS - 2).unwrap_or(0),
            fresh,
            has_aged: false,
            by_item: BTreeMap::new(),
            spared: if now.is_tight(sheet) { HashSet::new() } else { brought_back(sheet.branch) },
        }
    }

    pub fn item(&self, at: usize) -> &'s Item<'s> {
        &self.sheet.view.items[at]
    }

    pub fn saved(&self) -> u64 {
        self.by_item.values().map(|cut| cut.saved).sum()
    }

    pub fn saved_on(&self, at: usize) -> u64 {
        self.by_item.get(&at).map_or(0, |cut| cut.saved)
    }

    pub fn first(&self) -> Option<usize> {
        self.by_item.keys().next().copied()
    }

    /// What each saves, and since when it could have.
    pub fn each(&self) -> impl Iterator<Item = (u64, i64)> {
        self.by_item.values().map(|cut| (cut.saved, cut.since))
    }

    /// Leaves a line that says what the result was. Returns whether that is worth doing.
    pub fn clear(&mut self, at: usize, why: &str, since: i64) -> bool {
        let (item, Some(path)) = (self.item(at), self.whole_of(at)) else { return false };
        if item.is_cut && !item.text.contains('\n') {
            return false;
        }
        let title = width::truncate(&item.title(), SUBJECT_COLUMNS).into_owned();
        self.replace(at, format!("[{title}: {why}. The full text is in {}]", path.display()), since)
    }

    /// Leaves this many bytes at each end of a result.
    pub fn trim(&mut self, at: usize, ends: (usize, usize), since: i64) -> bool {
        let (Part::Result(_, Some(result)), Some(path)) = (&self.item(at).part, self.whole_of(at)) else {
            return false;
        };
        self.item(at).text.len() > ends.0 + ends.1 && self.replace(at, trimmed(&result.output, ends, &path), since)
    }

    /// Shortens each string of more than `bytes` in the calls of a reply.
    pub fn trim_arguments(&mut self, at: usize, bytes: usize, since: i64) {
        let (item, Part::Reply(said)) = (self.item(at), &self.item(at).part) else { return };
        if item.is_cut || said.calls.iter().all(|call| call.arguments.len() <= bytes) {
            return;
        }
        let path = step_file(self.now.outputs, item.id);
        let shorten = |call: &ToolCall| {
            let mut arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
            for value in arguments.as_object_mut().into_iter().flat_map(|fields| fields.values_mut()) {
                if let Some(text) = value.as_str().filter(|text| text.len() > bytes) {
                    *value = trimmed(text, (bytes.min(2000) / 4, bytes.min(2000) / 4), &path).into();
                }
            }
            ToolCall {
                arguments: if arguments.is_object() { arguments.to_string().into() } else { call.arguments.clone() },
                ..call.clone()
            }
        };
        let calls: Vec<_> = said.calls.iter().map(shorten).collect();
        let left = self.sheet.count(tokens::of_reply(&Said { calls: &calls, ..*said }));
        self.offer(at, Edit::Calls { entry: item.id, calls }, left, since);
    }

    pub fn replace(&mut self, at: usize, text: String, since: i64) -> bool {
        let left = self.sheet.count_text(&text);
        self.offer(at, Edit::Text { entry: self.item(at).id, text }, left, since)
    }

    pub fn into_step(self, rung: Rung) -> Option<Step> {
        let (from, before, after) =
            (Some(self.item(self.first()?).id), self.sheet.total, self.sheet.total.saturating_sub(self.saved()));
        Some(Step::Apply(Reduction {
            rung,
            edits: self.by_item.into_values().map(|cut| cut.edit).collect(),
            from,
            before,
            after,
        }))
    }

    /// Of two cuts to one item the deeper is taken. A pinned item takes none.
    fn offer(&mut self, at: usize, edit: Edit, left: u64, since: i64) -> bool {
        let saved = self.sheet.tokens[at].saturating_sub(left);
        let is_taken = !self.item(at).pinned
            && !self.spared.contains(&self.item(at).id)
            && saved >= SMALLEST_SAVING.max(self.saved_on(at) + 1);
        if is_taken {
            self.by_item.insert(at, Cut { edit, saved, since });
        }
        is_taken
    }

    fn whole_of(&self, at: usize) -> Option<PathBuf> {
        let Part::Result(_, Some(result)) = &self.item(at).part else { return None };
        Some(result.detail.full_output.clone().unwrap_or_else(|| step_file(self.now.outputs, self.item(at).id)))
    }
}

fn trimmed(text: &str, (start, end): (usize, usize), path: &Path) -> String {
    let hint = format!("[Cut. The full text is in {} (use grep, or read_file with an offset).]", path.display());
    format!("{}\n{hint}\n{}", head(text, start), tail(text, end))
}

fn step_file(outputs: &Path, entry: EntryId) -> PathBuf {
    outputs.join(format!("step-{entry}.txt"))
}

/// The file that a cut to this entry refers to, with what belongs in it. `None` if there is one already.
pub fn saved_text(entry: &Entry, outputs: &Path) -> Option<(PathBuf, String)> {
    let strings = |call: &ToolCall| {
        let arguments: serde_json::Map<String, Value> = serde_json::from_str(&call.arguments).unwrap_or_default();
        let field = |(name, value): (String, Value)| {
            format!("--- {name}\n{}\n", value.as_str().map_or(value.to_string(), str::to_owned))
        };
        format!("=== {}\n{}", call.name, arguments.into_iter().map(field).collect::<String>())
    };
    let text = match &entry.body {
        Body::ToolResult(result) if result.detail.full_output.is_none() => result.output.to_string(),
        Body::Assistant(reply) if !reply.calls.is_empty() => reply.calls.iter().map(strings).collect(),
        _ => return None,
    };
    Some((step_file(outputs, entry.id), text))
}
