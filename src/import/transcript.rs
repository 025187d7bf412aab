//! A conversation in a form that no longer depends on its agent: records that name their parents, in any order.

use std::collections::HashMap;

use serde_json::Value;

use super::content::{self, Content, ContentStore, non_blank, or_placeholder};
use crate::protocol::{Note, ToolCall, ToolResult, UserMessage};
use crate::session::now;

/// Records are known by their index in `records`.
pub struct Transcript {
    pub records: Vec<Record>,
    /// The record that the conversation stands at. It is the latest one, unless a parser moves it.
    pub head: Option<usize>,
    /// It is empty if the agent gave none.
    pub title: String,
    pub model: String,
    /// Whether anyone has said anything.
    pub has_message: bool,
    pub store: ContentStore,
    indices: HashMap<String, usize>,
    /// For each parent that was unknown when it was named, the record that takes its place if it never comes.
    stand_ins: HashMap<String, Option<usize>>,
    next_stand_in: Option<usize>,
    /// The time of a record that has none.
    latest_time: i64,
    import_time: i64,
}

pub struct Record {
    pub parent: Link,
    pub time: i64,
    pub items: Vec<Item>,
}

#[derive(PartialEq)]
pub enum Link {
    /// `None` is the start of the conversation.
    Index(Option<usize>),
    /// The record with this id had not been read yet.
    Unseen(String),
}

/// What a record adds to the conversation. Other records are named by their ids.
pub enum Item {
    User(Box<UserMessage>),
    /// Something that the model was told, and that nobody typed to it.
    Note(String),
    /// Part of a reply. Neighbouring parts with the same `reply_id` are joined.
    Reply {
        reply_id: String,
        text: String,
        calls: Vec<ToolCall>,
    },
    Result(Box<ToolResult>),
    /// Replaces all that came before it, except from `first_kept` on.
    Summary {
        text: String,
        first_kept: Option<String>,
    },
    /// Changes what is sent of an earlier record. Without a replacement, nothing is.
    Edit {
        target: String,
        replacement: Option<String>,
    },
    Label {
        target: String,
        text: String,
    },
}

impl Item {
    /// `added` is what the agent sent along with the person's words. Returns `None` if there is nothing at all.
    pub fn user(typed: Content, added: Vec<String>, steering: bool) -> Option<Self> {
        if typed.texts.is_empty() && typed.images.is_empty() {
            return (!added.is_empty()).then(|| Self::Note(added.join("\n\n")));
        }
        let text = or_placeholder(typed.text());
        let notes = added.into_iter().map(|text| Note::new(Note::IMPORTED, text)).collect();
        Some(Self::User(Box::new(UserMessage { text, steering, images: typed.images, notes })))
    }

    /// A command that the person ran without the model, worded as our own `!` is.
    pub fn shell_command(command: &str, output: &str) -> Self {
        Self::Note(format!("The user ran:\n$ {command}\n{}", output.trim_end()))
    }
}

impl Transcript {
    /// `file_time` is used until a record has a time of its own.
    pub fn new(store: ContentStore, file_time: i64) -> Self {
        Self {
            records: Vec::new(),
            head: None,
            title: String::new(),
            model: String::new(),
            has_message: false,
            store,
            indices: HashMap::new(),
            stand_ins: HashMap::new(),
            next_stand_in: None,
            latest_time: file_time,
            import_time: now(),
        }
    }

    /// Sets the time of the records that are added from now on, if `value` is one.
    pub fn set_time(&mut self, value: &Value) {
        self.latest_time = content::time(value).unwrap_or(self.latest_time);
    }

    pub fn set_model(&mut self, name: &Value) {
        if let Some(name) = non_blank(name) {
            name.clone_into(&mut self.model);
        }
    }

    /// The link that a field with a parent's id stands for.
    pub fn link(&mut self, parent: &Value) -> Link {
        let Some(id) = parent.as_str() else { return Link::Index(None) };
        if let Some(index) = self.indices.get(id) {
            return Link::Index(Some(*index));
        }
        self.stand_ins.entry(id.to_owned()).or_insert(self.next_stand_in);
        Link::Unseen(id.to_owned())
    }

    /// `id` is empty for a record that nothing refers to. A record that was written twice counts once.
    pub fn add(&mut self, id: &str, parent: Link, items: Vec<Item>) {
        if let Some(index) = self.index_of(id)
            && self.records[index].parent == parent
        {
            self.head = Some(index);
            return;
        }
        self.has_message |= items.iter().any(|item| match item {
            Item::User(_) | Item::Summary { .. } => true,
            Item::Reply { text, calls, .. } => !text.is_empty() || !calls.is_empty(),
            Item::Note(_) | Item::Result(_) | Item::Edit { .. } | Item::Label { .. } => false,
        });
        let index = self.records.len();
        self.records.push(Record { parent, time: self.latest_time.min(self.import_time).max(1), items });
        if !id.is_empty() {
            self.indices.insert(id.to_owned(), index);
        }
        self.head = Some(index);
        self.next_stand_in = Some(index);
    }

    /// Adds a record below the head.
    pub fn append(&mut self, id: &str, items: Vec<Item>) {
        self.add(id, Link::Index(self.head), items);
    }

    /// Keeps the child of a damaged record on its own branch, if the record's parent can still be read.
    pub fn note_damaged_child_of(&mut self, parent: &str) {
        self.next_stand_in = self.index_of(parent).or(self.next_stand_in);
    }

    pub fn index_of(&self, id: &str) -> Option<usize> {
        self.indices.get(id).copied()
    }

    /// For a record that was lost to damage, this is the record before it.
    pub fn stand_in_for(&self, id: &str) -> Option<usize> {
        self.stand_ins.get(id).copied().flatten()
    }

    pub fn parent_of(&self, index: usize) -> Option<usize> {
        match &self.records[index].parent {
            Link::Index(parent) => *parent,
            Link::Unseen(id) => self.index_of(id).or_else(|| self.stand_in_for(id)),
        }
    }
}
