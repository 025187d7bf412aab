//! What the next request holds, item by item: a branch with its reductions applied, and every call answered once.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::edits::{ActiveEdits, SummarySpan};
use super::latest_setup;
use crate::protocol::{
    AssistantContent, AssistantMessage, CacheMissCause, Entry, EntryId, EntryKind, Image, Note, RequestSetup,
    RewindScope, TokenWeight, ToolCall, ToolResult, UserMessage,
};
use crate::text::{one_line, tokens};

const OUTCOME_UNKNOWN: &str =
    "Outcome unknown: the program stopped before this call's result was saved. Check before repeating it.";
const REWOUND_BEFORE_RESULT: &str = "No result: the user rewound the conversation to before this call ended.";

/// A branch of the log as the model will see it.
pub struct ContextView<'a> {
    /// The latest system prompt and tools.
    pub setup: Option<&'a RequestSetup>,
    pub items: Vec<ContextItem<'a>>,
}

/// One message, tool result or summary in a [`ContextView`].
pub struct ContextItem<'a> {
    /// The entry that the item comes from. A result that never came has the id of the reply that made the call.
    pub id: EntryId,
    /// The first and last entry that the item stands for. They differ only for a summary.
    pub entry_range: (EntryId, EntryId),
    pub time: i64,
    pub kind: ContextItemContent<'a>,
    /// The text as it is sent, after any reduction.
    pub text: Cow<'a, str>,
    pub images: &'a [Image],
    pub pinned: bool,
    pub is_reduced: bool,
    /// The entry, if the item is sent just as that holds it and so has its weight.
    whole_entry: Option<&'a Entry>,
}

/// What a [`ContextItem`] is, with the part of the log that it comes from.
pub enum ContextItemContent<'a> {
    User(&'a UserMessage),
    Note(&'a Note),
    Reply(AssistantContent<'a>),
    /// A call, and its result if the log has one.
    ToolResult(&'a ToolCall, Option<&'a ToolResult>),
    Summary,
}

impl ContextItem<'_> {
    pub fn weight(&self) -> TokenWeight {
        if let Some(entry) = self.whole_entry {
            return tokens::of_logged(entry);
        }
        if let ContextItemContent::Reply(reply) = &self.kind {
            return tokens::of_reply(reply);
        }
        tokens::of_message(&self.text, self.images)
    }

    /// Names the item in one line. The model may read it, so it is never translated.
    pub fn title(&self) -> String {
        match &self.kind {
            ContextItemContent::User(message) if !self.is_reduced => one_line(&message.text),
            ContextItemContent::Note(note) if !self.is_reduced => one_line(&note.text),
            ContextItemContent::ToolResult(call, _) => one_line(&format!("{} {}", call.name, call.subject())),
            ContextItemContent::Reply(reply) if reply.text.trim().is_empty() => {
                let tool_names: Vec<_> = reply.calls.iter().map(|call| &*call.name).collect();
                one_line(&format!("({})", tool_names.join(", ")))
            }
            ContextItemContent::User(_)
            | ContextItemContent::Note(_)
            | ContextItemContent::Reply(_)
            | ContextItemContent::Summary => one_line(&self.text),
        }
    }

    pub(super) fn is_tool_result(&self) -> bool {
        matches!(self.kind, ContextItemContent::ToolResult(..))
    }
}

impl<'a> ContextView<'a> {
    pub fn of(branch: &'a [Arc<Entry>]) -> Self {
        let setup = latest_setup(branch);
        let edits = ActiveEdits::of(branch);
        let mut builder =
            ContextViewBuilder { edits: &edits, items: Vec::new(), open_reply: None, results: Vec::new() };
        // How the latest setup differs from the one that the current entry was written under.
        let mut setup_change = None;
        let mut summaries = edits.summaries.iter().peekable();
        for entry in branch {
            while let Some(summary) = summaries.next_if(|summary| summary.last < entry.id) {
                builder.push_summary(summary);
            }
            // The bodies that the model does not see are left unread, so that they can leave memory.
            match entry.kind() {
                EntryKind::User | EntryKind::Note | EntryKind::Assistant if edits.hides(entry.id) => {
                    builder.close_calls(OUTCOME_UNKNOWN);
                }
                EntryKind::Setup if let Some(earlier) = entry.as_setup() => {
                    // Comparing the latest with itself would read every tool's schema.
                    let later = setup.filter(|latest| !std::ptr::eq(*latest, earlier));
                    setup_change = later.and_then(|latest| latest.change_from(earlier));
                }
                EntryKind::User if let Some(message) = entry.as_user_message() => {
                    builder.push_message(entry, ContextItemContent::User(message), user_text(message), &message.images);
                }
                EntryKind::Note if let Some(note) = entry.as_note() => {
                    builder.push_message(
                        entry,
                        ContextItemContent::Note(note),
                        wrap_in_note_tag(&note.text).into(),
                        &[],
                    );
                }
                EntryKind::Assistant if let Some(reply) = entry.as_reply().filter(|reply| !is_blank(reply)) => {
                    builder.push_reply(entry, reply, setup_change);
                }
                EntryKind::ToolResult
                    if builder.open_reply.is_some()
                        && let Some(result) = entry.as_tool_result() =>
                {
                    builder.results.push((entry, result));
                }
                EntryKind::Rewind if entry.as_rewind().is_some_and(|rewind| rewind.scope != RewindScope::Files) => {
                    builder.close_calls(REWOUND_BEFORE_RESULT);
                }
                // The model never sees the other entries.
                _ => {}
            }
        }
        builder.close_calls(OUTCOME_UNKNOWN);
        Self { setup, items: builder.items }
    }

    /// Groups the items' indices into rounds. A round is one item with the tool results that follow it.
    ///
    /// Compaction works on whole rounds, so that a call and its result are never parted.
    pub fn rounds(&self) -> Vec<Range<usize>> {
        let mut rounds = Vec::new();
        let mut start = 0;
        for round in self.items.chunk_by(|_, next| next.is_tool_result()) {
            rounds.push(start..start + round.len());
            start += round.len();
        }
        rounds
    }

    /// Returns a test of whether the item at an index is the message that began the current turn or steers it.
    pub fn current_prompt_predicate(&self) -> impl Fn(usize) -> bool {
        let begins_turn =
            |item: &ContextItem| matches!(item.kind, ContextItemContent::User(message) if !message.steering);
        let turn_start = self.items.iter().rposition(begins_turn).unwrap_or(0);
        move |index| index >= turn_start && matches!(self.items[index].kind, ContextItemContent::User(_))
    }

    /// The latest note on `topic` that the model can still read. One that a summary replaced has to be given again.
    pub fn latest_note(&self, topic: &str) -> Option<&'a str> {
        self.notes().rev().find(|note| note.topic == topic).map(|note| &*note.text)
    }

    /// The notes that the model can still read in full, oldest first.
    pub fn notes(&self) -> impl DoubleEndedIterator<Item = &'a Note> {
        self.items.iter().filter(|item| !item.is_reduced).flat_map(|item| match item.kind {
            ContextItemContent::User(message) => message.notes.as_slice(),
            ContextItemContent::Note(note) => std::slice::from_ref(note),
            ContextItemContent::Reply(_) | ContextItemContent::ToolResult(..) | ContextItemContent::Summary => &[],
        })
    }
}

struct ContextViewBuilder<'a, 'e> {
    edits: &'e ActiveEdits<'a>,
    items: Vec<ContextItem<'a>>,
    /// The latest reply and its calls, until their results have been added to `items`.
    open_reply: Option<(&'a Entry, &'a [ToolCall])>,
    /// The results logged since that reply. They are held back so that they can be added in the order of the calls.
    results: Vec<(&'a Entry, &'a ToolResult)>,
}

impl<'a> ContextViewBuilder<'a, '_> {
    fn push_message(&mut self, entry: &Entry, kind: ContextItemContent<'a>, text: Cow<'a, str>, images: &'a [Image]) {
        self.close_calls(OUTCOME_UNKNOWN);
        self.push_item(entry, kind, text, images);
    }

    fn push_reply(&mut self, entry: &'a Entry, reply: &'a AssistantMessage, setup_change: Option<CacheMissCause>) {
        self.close_calls(OUTCOME_UNKNOWN);
        let edited_text = self.edits.texts.get(&entry.id).copied();
        let edited_calls = self.edits.calls.get(&entry.id).copied().filter(|calls| calls.len() == reply.calls.len());
        // A provider's signed blocks are sent back only while everything before them is unchanged.
        let is_signature_valid =
            matches!(setup_change, None | Some(CacheMissCause::Effort)) && !self.edits.follows_a_change(entry.id);
        let content = AssistantContent {
            text: edited_text.unwrap_or(&reply.text),
            reasoning: if edited_text.is_none() { reply.reasoning.as_ref() } else { None },
            calls: edited_calls.unwrap_or(&reply.calls),
            native: if is_signature_valid { &reply.native } else { &[] },
            foreign: setup_change == Some(CacheMissCause::Model),
        };
        let item = self.push_item(entry, ContextItemContent::Reply(content), content.text.into(), &[]);
        item.is_reduced |= edited_calls.is_some();
        item.whole_entry = (!item.is_reduced && !content.foreign).then_some(entry);
        self.open_reply = Some((entry, &reply.calls));
    }

    fn push_summary(&mut self, summary: &SummarySpan<'a>) {
        self.close_calls(OUTCOME_UNKNOWN);
        let text = self.edits.texts.get(&summary.id).copied().unwrap_or(summary.text);
        self.items.push(ContextItem {
            id: summary.id,
            entry_range: (summary.first, summary.last),
            time: summary.time,
            kind: ContextItemContent::Summary,
            text: text.into(),
            images: &[],
            pinned: self.edits.pinned.contains(&summary.id),
            is_reduced: true,
            whole_entry: None,
        });
    }

    /// Adds one result for each call of the open reply, with `placeholder` as the text of any that is missing.
    ///
    /// A logged result that answers none of the calls is left out.
    fn close_calls(&mut self, placeholder: &'static str) {
        let Some((reply_entry, calls)) = self.open_reply.take() else { return };
        let results = std::mem::take(&mut self.results);
        for call in calls {
            match results.iter().find(|(_, result)| result.call == call.id) {
                Some((entry, result)) => {
                    let kind = ContextItemContent::ToolResult(call, Some(result));
                    let images = result.detail.image.as_deref().map(std::slice::from_ref).unwrap_or_default();
                    let item = self.push_item(entry, kind, Cow::Borrowed(&result.output), images);
                    item.whole_entry = (!item.is_reduced).then_some(*entry);
                }
                None => {
                    let item = self.push_item(
                        reply_entry,
                        ContextItemContent::ToolResult(call, None),
                        placeholder.into(),
                        &[],
                    );
                    // The item shares the reply's id, but an edit of the reply's text must not apply to it.
                    item.text = placeholder.into();
                    item.is_reduced = false;
                }
            }
        }
    }

    /// If a reduction has replaced the entry's text, that text takes the place of both `text` and `images`.
    fn push_item(
        &mut self,
        entry: &Entry,
        kind: ContextItemContent<'a>,
        text: Cow<'a, str>,
        images: &'a [Image],
    ) -> &mut ContextItem<'a> {
        let edited_text = self.edits.texts.get(&entry.id).copied();
        let is_reduced = edited_text.is_some();
        self.items.push_mut(ContextItem {
            id: entry.id,
            entry_range: (entry.id, entry.id),
            time: entry.time,
            kind,
            text: edited_text.map_or(text, Cow::Borrowed),
            images: if is_reduced { &[] } else { images },
            pinned: self.edits.pinned.contains(&entry.id),
            is_reduced,
            whole_entry: None,
        })
    }
}

fn is_blank(reply: &AssistantMessage) -> bool {
    reply.text.trim().is_empty() && reply.calls.is_empty()
}

/// The user's message, followed by the notes that were attached to it.
fn user_text(message: &UserMessage) -> Cow<'_, str> {
    if message.notes.is_empty() {
        return Cow::Borrowed(&message.text);
    }
    let notes: Vec<_> = message.notes.iter().map(|note| wrap_in_note_tag(&note.text)).collect();
    format!("{}\n\n{}", message.text, notes.join("\n")).into()
}

/// Escapes any closing tag in `text`, so that text from outside cannot end the note and go on as if it were the user.
pub fn wrap_in_note_tag(text: &str) -> String {
    format!("<note>{}</note>", text.replace("</note>", "<\\/note>"))
}
