//! opencode's sessions: a record about the session, and then its messages. In version 1 a message is `{info, parts}`,
//! and in version 2 it is flat and has a `type`.

use serde_json::Value;

use super::{Format, Header, MalformedRecord, Parser};
use crate::import::content::{Content, list, non_blank, string};
use crate::import::transcript::{Item, Transcript};

const PRUNED_OUTPUT: &str = "[This old output was removed to save room.]";
/// A session has such a title until a model has given it one.
const DEFAULT_TITLE: &str = "New session - ";

#[derive(Default)]
pub struct OpencodeParser {
    /// The message from which on all was undone.
    reverted_from: Option<String>,
    /// The first message that the latest compaction keeps.
    tail_start: Option<String>,
}

pub fn header(record: &Value) -> Option<Header> {
    if is_about_session(record) {
        let folder = record.get("directory").unwrap_or(&record["location"]["directory"]);
        let header = Header::new(Format::Opencode, &record["id"], folder, &record["time"]["created"]);
        return Some(Header { is_subagent: record["parentID"].is_string(), ..header });
    }
    let info = &record["info"];
    let is_message = info["role"].is_string() && record["parts"].is_array();
    is_message.then(|| Header::new(Format::Opencode, &info["sessionID"], &Value::Null, &info["time"]["created"]))
}

fn is_about_session(record: &Value) -> bool {
    record["id"].is_string() && record.get("type").is_none() && record.get("role").is_none()
}

impl Parser for OpencodeParser {
    fn add(&mut self, record: &Value, transcript: &mut Transcript) -> Result<(), MalformedRecord> {
        if is_about_session(record) {
            let title = non_blank(&record["title"]).filter(|title| !title.starts_with(DEFAULT_TITLE));
            title.unwrap_or_default().clone_into(&mut transcript.title);
            self.reverted_from = record["revert"]["messageID"].as_str().map(str::to_owned);
            return Ok(());
        }
        let info = record.get("info").unwrap_or(record);
        let role = info.get("role").unwrap_or(&record["type"]).as_str().ok_or(MalformedRecord)?;
        let parts = list(record.get("parts").unwrap_or(&record["content"]));
        transcript.set_time(&info["time"]["created"]);
        // Other records refer to a message by this one, which stands for its start.
        transcript.append(string(&info["id"]), Vec::new());
        let item = match role {
            "user" => self.user_message(record, parts, transcript),
            "assistant" if has_failed(info) => None,
            "assistant" if info["summary"] == true => {
                let text = transcript.store.content(&record["parts"]).text();
                let is_whole = !text.is_empty() && info["error"].is_null();
                is_whole.then(|| Item::Summary { text, first_kept: self.tail_start.take() })
            }
            "assistant" => {
                transcript.set_model(info.get("modelID").unwrap_or(&info["model"]["id"]));
                // One message may hold the replies to several requests.
                for step in parts.split(|part| part["type"] == "step-start") {
                    add_reply(step, transcript);
                }
                None
            }
            "compaction" if !matches!(string(&record["status"]), "running" | "failed") => {
                let texts: Vec<_> = [&record["summary"], &record["recent"]].into_iter().filter_map(non_blank).collect();
                non_blank(&record["summary"]).map(|_| Item::Summary { text: texts.join("\n\n"), first_kept: None })
            }
            "synthetic" | "skill" => non_blank(&record["text"]).map(|text| Item::Note(text.to_owned())),
            "shell" => {
                let output = record["output"].get("output").unwrap_or(&record["output"]);
                Some(Item::shell_command(string(&record["command"]), string(output)))
            }
            _ => None,
        };
        transcript.append("", item.into_iter().collect());
        Ok(())
    }

    fn finish(&mut self, transcript: &mut Transcript) {
        if let Some(start) = self.reverted_from.as_ref().and_then(|id| transcript.index_of(id)) {
            transcript.head = Some(start);
        }
    }
}

impl OpencodeParser {
    fn user_message(&mut self, record: &Value, parts: &[Value], transcript: &mut Transcript) -> Option<Item> {
        let mut typed = transcript.store.content(&record["text"]);
        let mut added = Vec::new();
        for part in parts.iter().filter(|part| part["ignored"] != true) {
            if part["type"] == "compaction" {
                self.tail_start = part["tail_start_id"].as_str().map(str::to_owned);
            } else if part["synthetic"] == true {
                added.extend(non_blank(&part["text"]).map(str::to_owned));
            } else {
                transcript.store.add_block(part, &mut typed);
            }
        }
        for file in list(&record["files"]) {
            transcript.store.add_attachment(file, &mut typed);
        }
        let steering = false;
        Item::user(typed, added, steering)
    }
}

fn add_reply(parts: &[Value], transcript: &mut Transcript) {
    let mut results = Vec::new();
    let mut content = Content::default();
    let mut calls = Vec::new();
    for part in parts.iter().filter(|part| part["ignored"] != true) {
        match string(&part["type"]) {
            "text" => transcript.store.add_block(part, &mut content),
            "tool" => {
                let id = part.get("callID").unwrap_or(&part["id"]);
                let name = string(part.get("tool").unwrap_or(&part["name"]));
                calls.push(transcript.store.call(id, name, &part["state"]["input"]));
                results.push((id, part));
            }
            _ => {}
        }
    }
    transcript.append("", vec![Item::Reply { reply_id: String::new(), text: content.text(), calls }]);
    for (id, part) in results {
        add_result(id, part, transcript);
    }
}

/// A reply that the person interrupted is sent as far as it came.
fn has_failed(message: &Value) -> bool {
    let error = &message["error"];
    !error.is_null() && error["name"] != "MessageAbortedError" && error["type"] != "aborted"
}

fn add_result(call: &Value, part: &Value, transcript: &mut Transcript) {
    let state = &part["state"];
    let is_error = state["status"] == "error";
    let output = match string(&state["status"]) {
        "completed" => state.get("output").unwrap_or(&state["content"]),
        "error" => state["error"].get("message").unwrap_or(&state["error"]),
        _ => return,
    };
    let mut content = transcript.store.content(output);
    for file in list(&state["attachments"]) {
        transcript.store.add_attachment(file, &mut content);
    }
    transcript.set_time(state["time"].get("end").unwrap_or(&part["time"]["completed"]));
    let result = transcript.store.result(call, content, is_error);
    let id = format!("result:{}", transcript.records.len());
    transcript.append(&id, vec![Item::Result(result)]);
    if !state["time"]["compacted"].is_null() || !part["time"]["pruned"].is_null() {
        transcript.append("", vec![Item::Edit { target: id, replacement: Some(PRUNED_OUTPUT.to_owned()) }]);
    }
}
