//! What the next request holds, item by item: a branch with its reductions applied, and every call answered once.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::edits::{Edits, Span};
use super::latest_setup;
use crate::protocol::{
    Body, Entry, EntryId, Image, MissCause, Note, Reply, Said, Scope, Setup, ToolCall, ToolResult, UserMessage, Weight,
};
use crate::text::{one_line, tokens};

const OUTCOME_UNKNOWN: &str =
    "Outcome unknown: the program stopped before this call's result was saved. Check before repeating it.";
const REWOUND: &str = "No result: the user rewound the conversation to before this call ended.";

pub struct View<'a> {
    pub setup: Option<&'a Setup>,
    pub items: Vec<Item<'a>>,
}

pub struct Item<'a> {
    /// A result that never came has the id of its reply.
    pub id: EntryId,
    /// The first and last entry that it stands for.
    pub covers: (EntryId, EntryId),
    pub time: i64,
    pub part: Part<'a>,
    /// As it is sent.
    pub text: Cow<'a, str>,
    pub images: &'a [Image],
    pub pinned: bool,
    pub is_cut: bool,
}

pub enum Part<'a> {
    User(&'a UserMessage),
    Note(&'a Note),
    Reply(Said<'a>),
    Result(&'a ToolCall, Option<&'a ToolResult>),
    Summary,
}

impl Item<'_> {
    pub fn weight(&self) -> Weight {
        match &self.part {
            Part::Reply(said) => tokens::of_reply(said),
            _ => tokens::of_message(&self.text, self.images),
        }
    }

    pub fn title(&self) -> String {
        one_line(&match &self.part {
            Part::User(message) if !self.is_cut => Cow::Borrowed(&*message.text),
            Part::Note(note) if !self.is_cut => Cow::Borrowed(&*note.text),
            Part::Result(call, _) => format!("{} {}", call.name, call.subject()).into(),
            Part::Reply(said) if said.text.trim().is_empty() => {
                format!("({})", said.calls.iter().map(|call| &*call.name).collect::<Vec<_>>().join(", ")).into()
            }
            _ => Cow::Borrowed(&*self.text),
        })
    }
}

impl<'a> View<'a> {
    pub fn of(branch: &'a [Arc<Entry>]) -> Self {
        let (setup, edits) = (latest_setup(branch), Edits::of(branch));
        let mut builder = Builder { edits: &edits, items: Vec::new(), open: None, results: Vec::new() };
        let (mut change, mut spans) = (None, edits.spans.iter().peekable());
        for entry in branch {
            while let Some(span) = spans.next_if(|span| span.last < entry.id) {
                builder.summary(span);
            }
            match &entry.body {
                Body::Setup(then) => change = setup.and_then(|now| now.change_from(then)),
                Body::User(message) => {
                    builder.message(entry, Part::User(message), || user_text(message), &message.images)
                }
                Body::Note(note) => builder.message(entry, Part::Note(note), || tagged(&note.text).into(), &[]),
                Body::Assistant(reply) if !reply.text.trim().is_empty() || !reply.calls.is_empty() => {
                    builder.reply(entry, reply, change)
                }
                Body::ToolResult(result) if builder.open.is_some() => builder.results.push((entry, result)),
                Body::Rewind(rewind) if rewind.scope != Scope::Files => builder.close_calls(REWOUND),
                _ => {}
            }
        }
        builder.close_calls(OUTCOME_UNKNOWN);
        Self { setup, items: builder.items }
    }

    /// A round is an item with the results that follow it. A call and its result only ever move together.
    pub fn rounds(&self) -> Vec<Range<usize>> {
        let mut start = 0;
        let rounds = self.items.chunk_by(|_, next| matches!(next.part, Part::Result(..)));
        let range = |round: &[Item]| {
            start += round.len();
            start - round.len()..start
        };
        rounds.map(range).collect()
    }

    /// Whether the item is the request being worked on, or steers it.
    pub fn live_test(&self) -> impl Fn(usize) -> bool {
        let opening = self.items.iter().rposition(|item| matches!(item.part, Part::User(message) if !message.steering));
        move |at| at >= opening.unwrap_or(0) && matches!(self.items[at].part, Part::User(_))
    }

    /// What the model can still read on `topic`, so that what a summary swallowed is told again.
    pub fn latest_note(&self, topic: &str) -> Option<&'a str> {
        self.notes().rev().find(|note| note.topic == topic).map(|note| &*note.text)
    }

    pub fn notes(&self) -> impl DoubleEndedIterator<Item = &'a Note> {
        self.items.iter().filter(|item| !item.is_cut).flat_map(|item| match item.part {
            Part::User(message) => message.notes.as_slice(),
            Part::Note(note) => std::slice::from_ref(note),
            _ => &[],
        })
    }
}

struct Builder<'a, 'e> {
    edits: &'e Edits<'a>,
    items: Vec<Item<'a>>,
    /// The reply whose calls wait for their results.
    open: Option<(&'a Entry, &'a [ToolCall])>,
    results: Vec<(&'a Entry, &'a ToolResult)>,
}

impl<'a> Builder<'a, '_> {
    fn message(&mut self, entry: &Entry, part: Part<'a>, text: impl FnOnce() -> Cow<'a, str>, images: &'a [Image]) {
        self.close_calls(OUTCOME_UNKNOWN);
        if !self.edits.hides(entry.id) {
            self.push(entry, part, text(), images);
        }
    }

    fn reply(&mut self, entry: &'a Entry, reply: &'a Reply, change: Option<MissCause>) {
        self.close_calls(OUTCOME_UNKNOWN);
        if self.edits.hides(entry.id) {
            return;
        }
        let text = self.edits.texts.get(&entry.id).copied();
        let calls = self.edits.calls.get(&entry.id).copied().filter(|calls| calls.len() == reply.calls.len());
        let is_as_signed = matches!(change, None | Some(MissCause::Effort)) && !self.edits.follows_a_change(entry.id);
        let said = Said {
            text: text.unwrap_or(&reply.text),
            reasoning: reply.reasoning.as_ref().filter(|_| text.is_none()),
            calls: calls.unwrap_or(&reply.calls),
            native: if is_as_signed { &reply.native } else { &[] },
            foreign: change == Some(MissCause::Model),
        };
        self.push(entry, Part::Reply(said), said.text.into(), &[]).is_cut |= calls.is_some();
        self.open = Some((entry, &reply.calls));
    }

    fn summary(&mut self, span: &Span<'a>) {
        self.close_calls(OUTCOME_UNKNOWN);
        let (id, text) = (span.id, self.edits.texts.get(&span.id).copied().unwrap_or(span.text).into());
        let (covers, pinned) = ((span.first, span.last), self.edits.pinned.contains(&id));
        self.items.push(Item {
            id,
            covers,
            time: span.time,
            part: Part::Summary,
            text,
            images: &[],
            pinned,
            is_cut: true,
        });
    }

    /// Results that answer no call are forgotten.
    fn close_calls(&mut self, if_missing: &'static str) {
        let Some((reply, calls)) = self.open.take() else { return };
        let results = std::mem::take(&mut self.results);
        for call in calls {
            match results.iter().find(|(_, result)| result.call == call.id) {
                Some((entry, result)) => {
                    self.push(
                        entry,
                        Part::Result(call, Some(result)),
                        Cow::Borrowed(&result.output),
                        result.detail.image.as_slice(),
                    );
                }
                None => {
                    let item = self.push(reply, Part::Result(call, None), if_missing.into(), &[]);
                    (item.text, item.is_cut) = (if_missing.into(), false);
                }
            }
        }
    }

    fn push(&mut self, entry: &Entry, part: Part<'a>, text: Cow<'a, str>, images: &'a [Image]) -> &mut Item<'a> {
        let (id, cut) = (entry.id, self.edits.texts.get(&entry.id).copied());
        let (text, images) = cut.map_or((text, images), |text| (text.into(), &[]));
        let pinned = self.edits.pinned.contains(&id);
        self.items.push_mut(Item {
            id,
            covers: (id, id),
            time: entry.time,
            part,
            text,
            images,
            pinned,
            is_cut: cut.is_some(),
        })
    }
}

fn user_text(message: &UserMessage) -> Cow<'_, str> {
    if message.notes.is_empty() {
        return Cow::Borrowed(&message.text);
    }
    format!(
        "{}\n\n{}",
        message.text,
        message.notes.iter().map(|note| tagged(&note.text)).collect::<Vec<_>>().join("\n")
    )
    .into()
}

/// Text from outside must not end the note and go on as the user.
pub fn tagged(text: &str) -> String {
    format!("<note>{}</note>", text.replace("</note>", "<\\/note>"))
}
