//! pi's sessions: a header, and then entries that name their parents. The last entry is where the conversation stands.

use serde_json::Value;

use super::{Format, Header, MalformedRecord, Parser, salvage_string};
use crate::import::content::{list, non_blank, string};
use crate::import::transcript::{Item, Transcript};

const BRANCH_SUMMARY_HEADING: &str = "This is a summary of a branch that the conversation has left:";

#[derive(Default)]
pub struct PiParser {
    /// Version 1 has no ids, and refers to an entry by its place in the file.
    records_read: u64,
}

pub fn header(record: &Value) -> Option<Header> {
    if record["type"] == "session" && record["id"].is_string() {
        return Some(Header::new(Format::Pi, &record["id"], &record["cwd"], &record["timestamp"]));
    }
    let is_message = record["type"] == "message" && record["message"]["role"].is_string();
    is_message.then(|| Header::new(Format::Pi, &Value::Null, &Value::Null, &record["timestamp"]))
}

impl Parser for PiParser {
    fn add(&mut self, record: &Value, transcript: &mut Transcript) -> Result<(), MalformedRecord> {
        transcript.set_time(&record["timestamp"]);
        let target = || string(&record["targetId"]).to_owned();
        let item = match string(&record["type"]) {
            "message" if !record["message"]["role"].is_string() => return Err(MalformedRecord),
            "message" => message(&record["message"], transcript),
            "compaction" => non_blank(&record["summary"]).map(|text| {
                let index = record["firstKeptEntryIndex"].as_u64().map(|index| index.to_string());
                let first_kept = record["firstKeptEntryId"].as_str().map(str::to_owned).or(index);
                Item::Summary { text: text.to_owned(), first_kept }
            }),
            "branch_summary" => {
                non_blank(&record["summary"]).map(|text| Item::Note(format!("{BRANCH_SUMMARY_HEADING}\n{text}")))
            }
            "custom_message" => note(&record["content"], transcript),
            "context_edit" => {
                let replacement = &record["replacement"];
                let text = transcript.store.content(replacement.get("content").unwrap_or(replacement)).text();
                Some(Item::Edit { target: target(), replacement: (!replacement.is_null()).then_some(text) })
            }
            "label" => Some(Item::Label { target: target(), text: string(&record["label"]).to_owned() }),
            "session_info" => {
                string(&record["name"]).clone_into(&mut transcript.title);
                None
            }
            _ => None,
        };
        let items = item.into_iter().collect();
        match record.get("parentId") {
            Some(parent) => {
                let parent = transcript.link(parent);
                transcript.add(string(&record["id"]), parent, items);
            }
            None => transcript.append(&self.records_read.to_string(), items),
        }
        self.records_read += 1;
        Ok(())
    }

    fn skip_damaged(&mut self, record: &[u8], transcript: &mut Transcript) {
        self.records_read += 1;
        transcript.note_damaged_child_of(salvage_string(record, "parentId").unwrap_or_default());
    }
}

fn message(message: &Value, transcript: &mut Transcript) -> Option<Item> {
    let content = &message["content"];
    match string(&message["role"]) {
        "user" => {
            let steering = false;
            Item::user(transcript.store.content(content), Vec::new(), steering)
        }
        "assistant" if matches!(string(&message["stopReason"]), "error" | "aborted") => None,
        "assistant" => {
            transcript.set_model(&message["model"]);
            let mut calls = Vec::new();
            for block in list(content).iter().filter(|block| block["type"] == "toolCall") {
                calls.push(transcript.store.call(&block["id"], string(&block["name"]), &block["arguments"]));
            }
            Some(Item::Reply { reply_id: String::new(), text: transcript.store.content(content).text(), calls })
        }
        "toolResult" => {
            let output = transcript.store.content(content);
            Some(Item::Result(transcript.store.result(&message["toolCallId"], output, message["isError"] == true)))
        }
        // The person chose to keep this from the model, which could otherwise find it by a search of old sessions.
        "bashExecution" if message["excludeFromContext"] == true => None,
        "bashExecution" => Some(Item::shell_command(string(&message["command"]), string(&message["output"]))),
        "custom" | "hookMessage" => note(content, transcript),
        _ => None,
    }
}

fn note(content: &Value, transcript: &mut Transcript) -> Option<Item> {
    let text = transcript.store.content(content).text();
    (!text.is_empty()).then_some(Item::Note(text))
}
