//! Any branch of any log yields a request that a strict provider accepts.

use std::sync::Arc;

use super::view::{Part, View};
use crate::protocol::{Body, Entry, Message, Note, Request, Said, Setup, ToolStatus};

/// Some chat templates reject two user messages in a row.
const NO_REPLY: &str = "(No reply is recorded.)";
const NO_START: &str = "(The start of this conversation is left out.)";
const IMAGES_READ: &str = "<note>These are the images that you read.</note>";

pub fn request(branch: &[Arc<Entry>]) -> Request<'_> {
    View::of(branch).into_request()
}

impl<'a> View<'a> {
    pub fn into_request(self) -> Request<'a> {
        let (mut messages, mut images_read) = (Vec::with_capacity(self.items.len()), Vec::new());
        let mut items = self.items.into_iter().peekable();
        while let Some(item) = items.next() {
            match (item.part, messages.last_mut()) {
                (Part::Reply(said), last) => {
                    let is_first = last.is_none();
                    messages.extend(is_first.then(|| Message::user(NO_START)));
                    messages.push(Message::Assistant(said));
                }
                (Part::Result(call, result), _) => {
                    let failed = result.is_none_or(|result| result.status != ToolStatus::Ok);
                    let output = if let std::borrow::Cow::Borrowed(text) = item.text { text } else { "" };
                    messages.push(Message::ToolResult { call: &call.id, output, failed });
                    images_read.extend(item.images);
                    // Chat Completions takes no image in a result, and one way serves all three APIs.
                    if !images_read.is_empty() && items.peek().is_none_or(|next| !matches!(next.part, Part::Result(..)))
                    {
                        messages.push(Message::User(IMAGES_READ.into(), std::mem::take(&mut images_read)));
                    }
                }
                (Part::Summary, Some(Message::User(text, _))) => {
                    text.to_mut().push_str(&format!("\n\n{}", past(&item.text)))
                }
                (Part::Summary, _) => messages.push(Message::user(past(&item.text))),
                (part, last) => {
                    if matches!(part, Part::User(message) if !message.steering)
                        && matches!(last, Some(Message::User(..)))
                    {
                        messages.push(Message::Assistant(Said { text: NO_REPLY, ..Default::default() }));
                    }
                    messages.push(Message::User(item.text, item.images.iter().collect()));
                }
            }
        }
        let sections = self.setup.into_iter().flat_map(|setup| &setup.system).map(|section| &*section.text);
        let (system, tools) =
            (sections.collect::<Vec<_>>().join("\n\n"), self.setup.map_or(&[][..], |setup| &setup.tools));
        Request { session: String::new(), system, tools, messages }
    }
}

fn past(summary: &str) -> String {
    super::tagged(&format!("{}\n\n{summary}", include_str!("../../assets/prompt/past.md").trim()))
}

pub fn latest_setup(branch: &[Arc<Entry>]) -> Option<&Setup> {
    branch.iter().rev().find_map(|entry| if let Body::Setup(setup) = &entry.body { Some(setup) } else { None })
}

/// What the latest rewinds have to tell the model, if it has not been told yet.
pub fn untold_rewind_notes(branch: &[Arc<Entry>]) -> Vec<Note> {
    let tells = |entry: &Arc<Entry>| match &entry.body {
        Body::Note(note) => [Note::REWIND, Note::BRANCH].contains(&&*note.topic),
        body => matches!(body, Body::User(_) | Body::Assistant(_)),
    };
    let since = &branch[branch.iter().rposition(tells).unwrap_or(0)..];
    since
        .iter()
        .flat_map(|entry| if let Body::Rewind(rewind) = &entry.body { &*rewind.notes } else { &[] })
        .cloned()
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{CallId, EntryId, Reply, ToolCall, ToolResult, UserMessage};

    fn random_body(random: &mut fastrand::Rng) -> Body {
        let id = |n: usize| format!("c{n}");
        match random.u8(..5) {
            0 => Body::User(UserMessage { text: "hi".into(), steering: random.bool(), ..Default::default() }),
            1 => Body::Note(Note::new("t", "n")),
            2 => {
                let calls = (0..random.usize(..4)).map(|n| ToolCall::new(&id(n), "t", "{}")).collect();
                Body::Assistant(Reply { text: ["", "a"][random.usize(..2)].into(), calls, ..Default::default() })
            }
            _ => Body::ToolResult(ToolResult {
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
            let entry = |n| Arc::new(Entry { id: EntryId(n), parent: None, time: 0, body: random_body(&mut random) });
            let branch: Vec<_> = (0..12).map(entry).collect();
            let messages = request(&branch).messages;
            assert!(matches!(messages.first(), None | Some(Message::User(..))));
            let mut owed: Vec<&CallId> = Vec::new();
            for message in &messages {
                match message {
                    Message::ToolResult { call, .. } => assert_eq!(owed.pop(), Some(*call)),
                    Message::User(..) => assert!(owed.is_empty()),
                    Message::Assistant(Said { text, calls, .. }) => {
                        assert!(owed.is_empty() && !(text.is_empty() && calls.is_empty()));
                        owed = calls.iter().rev().map(|call| &call.id).collect();
                    }
                }
            }
            assert!(owed.is_empty());
        }
    }
}
