//! Claude Code's transcripts: lines that name their parents, with a message of the Messages API in each.

use std::collections::HashMap;
use std::io;

use serde_json::Value;

use super::{Format, Header, MalformedRecord, Parser, salvage_string};
use crate::import::content::{Content, list, non_blank, string};
use crate::import::records::RecordReader;
use crate::import::transcript::{Item, Link, Transcript};

/// These begin text that Claude Code has put into a user's message. It is sent to the model, but nobody typed it.
const ADDED_TEXT: [&str; 7] = [
    "<bash-input>",
    "<bash-stdout>",
    "<bash-stderr>",
    "<local-command-",
    "<ide_",
    "<task-notification>",
    "[Request interrupted by user",
];
/// Such a block is a part of Claude Code's own prompt.
const REMINDER: (&str, &str) = ("<system-reminder>", "</system-reminder>");

#[derive(Default)]
pub struct ClaudeCodeParser {
    /// The latest record of a user's or an assistant's, which is where the conversation stands.
    last_message: Option<usize>,
    /// The stretch of messages that the latest compaction has kept, until its summary comes.
    kept: Option<KeptSegment>,
    /// Whatever hangs off the end of a kept stretch after its compaction belongs below the summary.
    summaries_by_tail: HashMap<String, usize>,
    custom_title: Option<String>,
    generated_title: Option<String>,
    /// The titles of older releases, each with the record that it is for. That may be in another file.
    leaf_titles: Vec<(String, String)>,
}

struct KeptSegment {
    head: String,
    tail: String,
    /// Whether the stretch is sent before the summary, which is then of the messages that followed it.
    comes_first: bool,
}

pub fn header(record: &Value) -> Option<Header> {
    let is_linked = record["uuid"].is_string() && record.get("parentUuid").is_some();
    is_linked.then(|| Header {
        is_subagent: record["isSidechain"] == true,
        ..Header::new(Format::ClaudeCode, &record["sessionId"], &record["cwd"], &record["timestamp"])
    })
}

/// A fork begins with copies of records that have another session's id, and is named by the id of its later ones.
pub fn prefer_id_in_name(header: &mut Header, name: Option<String>, rest: &mut RecordReader) -> io::Result<()> {
    let Some(name) = name.filter(|name| *name != header.id) else { return Ok(()) };
    while rest.next()?.is_some() {
        if salvage_string(rest.bytes(), "sessionId") == Some(name.as_str()) {
            header.id = name;
            break;
        }
    }
    Ok(())
}

impl Parser for ClaudeCodeParser {
    fn add(&mut self, record: &Value, transcript: &mut Transcript) -> Result<(), MalformedRecord> {
        let kind = string(&record["type"]);
        let Some(id) = record["uuid"].as_str().filter(|_| record.get("parentUuid").is_some()) else {
            self.note_title(record);
            return if matches!(kind, "user" | "assistant") { Err(MalformedRecord) } else { Ok(()) };
        };
        if record["isSidechain"] == true {
            return Ok(());
        }
        transcript.set_time(&record["timestamp"]);
        let mut parent = match self.summaries_by_tail.get(string(&record["parentUuid"])) {
            Some(summary) => Link::Index(Some(*summary)),
            None => transcript.link(&record["parentUuid"]),
        };
        let content = &record["message"]["content"];
        let is_message = matches!(kind, "user" | "assistant");
        if is_message && !content.is_string() && !content.is_array() {
            return Err(MalformedRecord);
        }
        let mut kept_tail = None;
        let items = match kind {
            "user" if record["isCompactSummary"] == true => {
                let kept = self.kept.take();
                kept_tail = kept.as_ref().map(|kept| kept.tail.clone());
                summary(transcript.store.content(content).text(), kept).into_iter().collect()
            }
            "user" => user_items(content, record["isMeta"] == true, transcript),
            "assistant" => reply(record, transcript).into_iter().collect(),
            "attachment" => queued_message(&record["attachment"], transcript).into_iter().collect(),
            "system" if record["subtype"] == "compact_boundary" => {
                parent = self.begin_compaction(record, transcript);
                Vec::new()
            }
            _ => Vec::new(),
        };
        transcript.add(id, parent, items);
        if is_message {
            self.last_message = transcript.head;
        }
        self.summaries_by_tail.extend(kept_tail.zip(transcript.head));
        Ok(())
    }

    fn skip_damaged(&mut self, record: &[u8], transcript: &mut Transcript) {
        transcript.note_damaged_child_of(salvage_string(record, "parentUuid").unwrap_or_default());
    }

    fn finish(&mut self, transcript: &mut Transcript) {
        transcript.head = self.last_message;
        let leaf_title = self.leaf_titles.drain(..).rfind(|(leaf, _)| transcript.index_of(leaf).is_some());
        let title = self.custom_title.take().or(self.generated_title.take());
        transcript.title = title.or(leaf_title.map(|(_, title)| title)).unwrap_or_default();
    }
}

impl ClaudeCodeParser {
    fn note_title(&mut self, record: &Value) {
        let text = |field: &str| non_blank(&record[field]).map(str::to_owned);
        match string(&record["type"]) {
            "custom-title" => self.custom_title = text("customTitle"),
            "ai-title" => self.generated_title = text("aiTitle"),
            "summary" => self.leaf_titles.extend(text("leafUuid").zip(text("summary"))),
            _ => {}
        }
    }

    /// A boundary has no parent of its own. Returns the end of what it replaces, so that all stays in one tree.
    fn begin_compaction(&mut self, boundary: &Value, transcript: &Transcript) -> Link {
        let segment = &boundary["compactMetadata"]["preservedSegment"];
        let tail = transcript.index_of(string(&segment["tailUuid"]));
        self.kept = tail.map(|_| KeptSegment {
            head: string(&segment["headUuid"]).to_owned(),
            tail: string(&segment["tailUuid"]).to_owned(),
            comes_first: segment["anchorUuid"] == boundary["uuid"],
        });
        Link::Index(tail.or(transcript.index_of(string(&boundary["logicalParentUuid"]))).or(self.last_message))
    }
}

fn summary(text: String, kept: Option<KeptSegment>) -> Option<Item> {
    if text.is_empty() {
        return None;
    }
    Some(match kept {
        Some(kept) if kept.comes_first => Item::Note(text),
        kept => Item::Summary { text, first_kept: kept.map(|kept| kept.head) },
    })
}

/// The results in a user's record, and then what else it says.
fn user_items(content: &Value, is_meta: bool, transcript: &mut Transcript) -> Vec<Item> {
    let mut items = Vec::new();
    for block in list(content).iter().filter(|block| block["type"] == "tool_result") {
        let output = transcript.store.content(&block["content"]);
        items.push(Item::Result(transcript.store.result(&block["tool_use_id"], output, block["is_error"] == true)));
    }
    if !is_meta {
        let steering = !items.is_empty();
        items.extend(user_message(transcript.store.content(content), steering));
    }
    items
}

fn user_message(mut content: Content, steering: bool) -> Option<Item> {
    let mut added = Vec::new();
    for whole in std::mem::take(&mut content.texts) {
        let text = without_leading_reminders(&whole);
        if text.starts_with("<command-message>") {
            content.texts.push(slash_command(text));
        } else if text.starts_with("<command-name>") {
            added.push(format!("The user ran:\n{}", slash_command(text)));
        } else if ADDED_TEXT.iter().any(|start| text.starts_with(start)) {
            added.push(text.to_owned());
        } else if !text.is_empty() {
            content.texts.push(text.to_owned());
        }
    }
    Item::user(content, added, steering)
}

fn without_leading_reminders(mut text: &str) -> &str {
    while text.starts_with(REMINDER.0)
        && let Some((_, rest)) = text.split_once(REMINDER.1)
    {
        text = rest.trim_start();
    }
    text
}

/// The command as it was typed.
fn slash_command(text: &str) -> String {
    let inside = |tag: &str| text.split_once(&format!("<{tag}>"))?.1.split(&format!("</{tag}>")).next();
    let Some(name) = inside("command-name") else { return text.to_owned() };
    format!("{name} {}", inside("command-args").unwrap_or_default()).trim().to_owned()
}

/// What the person typed while a turn was running is an attachment.
fn queued_message(attachment: &Value, transcript: &mut Transcript) -> Option<Item> {
    if attachment["type"] != "queued_command" || attachment["isMeta"] == true {
        return None;
    }
    let steering = true;
    user_message(transcript.store.content(&attachment["prompt"]), steering)
}

fn reply(record: &Value, transcript: &mut Transcript) -> Option<Item> {
    let message = &record["message"];
    if record["isApiErrorMessage"] == true || record["isMeta"] == true || message["model"] == "<synthetic>" {
        return None;
    }
    transcript.set_model(&message["model"]);
    let mut calls = Vec::new();
    for block in list(&message["content"]).iter().filter(|block| block["type"] == "tool_use") {
        calls.push(transcript.store.call(&block["id"], string(&block["name"]), &block["input"]));
    }
    let text = transcript.store.content(&message["content"]).text();
    Some(Item::Reply { reply_id: string(&message["id"]).to_owned(), text, calls })
}
