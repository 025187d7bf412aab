//! Builds the request for a model. Any branch of any log yields one that a strict provider accepts.

use std::borrow::Cow;
use std::sync::Arc;

use super::view::{ContextItem, ContextItemContent, ContextView};
use crate::protocol::{AssistantContent, Entry, EntryBody, ModelMessage, ModelRequest, Note, RequestSetup, ToolStatus};

/// Some chat templates reject two user messages in a row, so this reply is put between them.
const NO_REPLY: &str = "(No reply is recorded.)";
/// A conversation must begin with a user message, so this one is put before a reply that would come first.
const NO_START: &str = "(The start of this conversation is left out.)";
const IMAGES_READ: &str = "<note>These are the images that you read.</note>";

pub fn build_request(branch: &[Arc<Entry>]) -> ModelRequest<'_> {
    ContextView::of(branch).into_request()
}

impl<'a> ContextView<'a> {
    pub fn into_request(self) -> ModelRequest<'a> {
        let mut request = ModelRequest {
            session: String::new(),
            system: String::new(),
            tools: &[],
            messages: model_messages(self.items),
            output_limit: None,
        };
        if let Some(setup) = self.setup {
            let sections: Vec<_> = setup.system.iter().map(|section| &*section.text).collect();
            request.system = sections.join("\n\n");
            request.tools = &setup.tools;
        }
        request
    }
}

fn model_messages(items: Vec<ContextItem<'_>>) -> Vec<ModelMessage<'_>> {
    let mut messages = Vec::with_capacity(items.len());
    let mut images_read = Vec::new();
    let mut items = items.into_iter().peekable();
    while let Some(item) = items.next() {
        match item.kind {
            ContextItemContent::User(message) => {
                if !message.steering && matches!(messages.last(), Some(ModelMessage::User(..))) {
                    messages.push(ModelMessage::Assistant(AssistantContent { text: NO_REPLY, ..Default::default() }));
                }
                messages.push(ModelMessage::User(item.text, item.images.iter().collect()));
            }
            ContextItemContent::Note(note) => {
                // A reply with no text is left out of the view, but a note about it must still come after a reply.
                let is_about_a_reply = [Note::EMPTY_REPLY, Note::STRAY_CALL].contains(&note.topic.as_str());
                if is_about_a_reply
                    && matches!(messages.last(), Some(ModelMessage::User(..) | ModelMessage::ToolResult { .. }))
                {
                    messages.push(ModelMessage::Assistant(AssistantContent { text: NO_REPLY, ..Default::default() }));
                }
                messages.push(ModelMessage::User(item.text, item.images.iter().collect()));
            }
            ContextItemContent::Reply(reply) => {
                if messages.is_empty() {
                    messages.push(ModelMessage::user(NO_START));
                }
                messages.push(ModelMessage::Assistant(reply));
            }
            ContextItemContent::ToolResult(call, result) => {
                let failed = result.is_none_or(|result| result.status != ToolStatus::Ok);
                // The view always borrows a result's text from the log.
                let output = if let Cow::Borrowed(text) = item.text { text } else { "" };
                messages.push(ModelMessage::ToolResult { call: &call.id, output, failed });
                // Chat Completions takes no image in a result, so for all three APIs images follow the round's results.
                images_read.extend(item.images);
                if !images_read.is_empty() && !items.peek().is_some_and(ContextItem::is_tool_result) {
                    messages.push(ModelMessage::User(IMAGES_READ.into(), std::mem::take(&mut images_read)));
                }
            }
            ContextItemContent::Summary => {
                let summary = summary_message(&item.text);
                if let Some(ModelMessage::User(text, _)) = messages.last_mut() {
                    text.to_mut().push_str(&format!("\n\n{summary}"));
                } else {
                    messages.push(ModelMessage::user(summary));
                }
            }
        }
    }
    messages
}

fn summary_message(summary: &str) -> String {
    super::wrap_in_note_tag(&format!("{}\n\n{summary}", include_str!("../../assets/prompt/past.md").trim()))
}

/// The model, system prompt and tools that were last logged on this branch.
pub fn latest_setup(branch: &[Arc<Entry>]) -> Option<&RequestSetup> {
    branch.iter().rev().find_map(|entry| entry.as_setup())
}

/// The position of the latest request that carried this conversation and was answered.
pub fn last_answered_request(branch: &[Arc<Entry>]) -> Option<usize> {
    branch.iter().rposition(|entry| entry.as_request().is_some_and(|record| record.continues_chat()))
}

/// The notes of the latest rewinds that the model has not been given yet.
pub fn pending_rewind_notes(branch: &[Arc<Entry>]) -> Vec<Note> {
    let start = branch.iter().rposition(|entry| settles_earlier_rewinds(entry.body())).unwrap_or(0);
    let mut notes = Vec::new();
    for entry in &branch[start..] {
        if let Some(rewind) = entry.as_rewind() {
            notes.extend_from_slice(&rewind.notes);
        }
    }
    notes
}

/// Whether this entry shows that the model has been told about any rewinds before it.
fn settles_earlier_rewinds(body: &EntryBody) -> bool {
    if let EntryBody::Note(note) = body {
        return note.topic == Note::REWIND || note.topic == Note::BRANCH;
    }
    matches!(body, EntryBody::User(_) | EntryBody::Assistant(_))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{AssistantMessage, CallId, EntryId, ToolCall, ToolResult, UserMessage};

    fn random_body(random: &mut fastrand::Rng) -> EntryBody {
        let id = |n: usize| format!("c{n}");
        match random.u8(..5) {
            0 => EntryBody::User(UserMessage { text: "hi".into(), steering: random.bool(), ..Default::default() }),
            1 => EntryBody::Note(Note::new("t", "n")),
            2 => {
                let calls = (0..random.usize(..4)).map(|n| ToolCall::new(&id(n), "t", "{}")).collect();
                EntryBody::Assistant(AssistantMessage {
                    text: ["", "a"][random.usize(..2)].into(),
                    calls,
                    ..Default::default()
                })
            }
            _ => EntryBody::ToolResult(ToolResult {
                call: CallId(id(random.usize(..4))),
                status: ToolStatus::Ok,
                output: "r".into(),
                duration_ms: 0,
                detail: Default::default(),
            }),
        }
    }

    #[test]
    fn any_log_pairs_every_call_with_one_result() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..500 {
            let entry = |n| Arc::new(Entry::new(EntryId(n), None, 0, random_body(&mut random)));
            let branch: Vec<_> = (0..12).map(entry).collect();
            let messages = build_request(&branch).messages;
            assert!(matches!(messages.first(), None | Some(ModelMessage::User(..))));
            let mut unanswered: Vec<&CallId> = Vec::new();
            for message in &messages {
                match message {
                    ModelMessage::ToolResult { call, .. } => assert_eq!(unanswered.pop(), Some(*call)),
                    ModelMessage::User(..) => assert!(unanswered.is_empty()),
                    ModelMessage::Assistant(AssistantContent { text, calls, .. }) => {
                        assert!(unanswered.is_empty() && !(text.is_empty() && calls.is_empty()));
                        unanswered = calls.iter().rev().map(|call| &call.id).collect();
                    }
                }
            }
            assert!(unanswered.is_empty());
        }
    }
}
