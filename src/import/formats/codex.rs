//! Codex's rollouts: a list of the Responses API's items, among events that mostly repeat them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Format, Header, MalformedRecord, Parser, uuid_in_name};
use crate::config::Paths;
use crate::i18n::{Message, msg};
use crate::import::content::{Content, list, non_blank, string};
use crate::import::records::{RawRecord, RecordReader};
use crate::import::sources::files_below;
use crate::import::transcript::{Item, Transcript};
use crate::protocol::APPLY_PATCH;

/// These begin text that Codex has put into a user's message, as a part of its own prompt.
const INJECTED_TEXT: [&str; 9] = [
    "<environment_context>",
    "<user_instructions>",
    "# AGENTS.md",
    "<skill>",
    "<turn_aborted>",
    "<subagent_notification>",
    "<image>",
    "<image name=",
    "</image>",
];
const SHELL_COMMAND: &str = "<user_shell_command>";
const MAX_EARLIER_FILES: usize = 1000;
/// From Codex's home, a rollout is in `sessions/YEAR/MONTH/DAY`.
const ROLLOUT_DEPTH: usize = 5;
const ROLLOUT_FOLDERS: [&str; 2] = ["sessions", "archived_sessions"];

#[derive(Default)]
pub struct CodexParser {
    /// Where the conversation stood before each of the user's turns that has not been rolled back.
    turn_starts: Vec<Option<usize>>,
    /// It counts up whenever something parts the model's items, so that adjacent ones are one reply.
    reply_number: u64,
}

/// The start of another rollout, which comes before a rollout's own records.
pub struct EarlierFile {
    pub path: PathBuf,
    pub end_offset: u64,
}

pub fn header(record: &Value) -> Option<Header> {
    let meta = &record["payload"];
    match string(&record["type"]) {
        "session_meta" => Some(Header {
            is_subagent: meta["source"].get("subagent").is_some() || meta["thread_source"] == "subagent",
            ..Header::new(Format::Codex, &meta["id"], &meta["cwd"], &record["timestamp"])
        }),
        "response_item" | "turn_context" => {
            Some(Header::new(Format::Codex, &Value::Null, &meta["cwd"], &record["timestamp"]))
        }
        // The first releases wrote bare items, after a line with only these fields.
        "" if record.get("instructions").is_some() && record["id"].is_string() && record["timestamp"].is_string() => {
            Some(Header::new(Format::Codex, &record["id"], &Value::Null, &record["timestamp"]))
        }
        _ => None,
    }
}

/// The names that threads have been given, by their ids.
pub fn titles(paths: &Paths) -> HashMap<String, String> {
    let mut titles = HashMap::new();
    let index = paths.peer_path("~/.codex/session_index.jsonl");
    if index.is_file()
        && let Ok(mut reader) = RecordReader::open(&index)
    {
        while let Ok(Some(record)) = reader.next() {
            if let RawRecord::Object(record) = record
                && let Some(name) = non_blank(&record["thread_name"])
            {
                titles.insert(string(&record["id"]).to_owned(), name.to_owned());
            }
        }
    }
    titles
}

/// Follows `history_base`, which a forked or reverted thread has. The earliest file comes first.
pub fn earlier_files(path: &Path, warnings: &mut Vec<Message>) -> Vec<EarlierFile> {
    let mut files: Vec<EarlierFile> = Vec::new();
    let mut rollouts = None;
    while let Some(base) = history_base(files.last().map_or(path, |file| file.path.as_path())) {
        let id = string(&base["thread_id"]);
        // Each rollout is taken out as it is used, so a cycle ends.
        let found = rollouts.get_or_insert_with(|| other_rollouts(path)).remove(id);
        match found.zip(base["end_byte_offset"].as_u64()) {
            Some((path, end_offset)) if files.len() < MAX_EARLIER_FILES => files.push(EarlierFile { path, end_offset }),
            Some(_) | None => {
                warnings.push(msg!("import-start-missing", path = path.display(), id = id));
                break;
            }
        }
    }
    files.reverse();
    files
}

fn history_base(path: &Path) -> Option<Value> {
    let RawRecord::Object(first) = RecordReader::open(path).ok()?.next().ok()?? else { return None };
    Some(first["payload"]["history_base"].clone()).filter(|base| !base.is_null())
}

/// By their ids, the rollouts beside this one and in the rest of its Codex home.
fn other_rollouts(path: &Path) -> HashMap<String, PathBuf> {
    let is_rollout_folder = |folder: &&Path| ROLLOUT_FOLDERS.iter().any(|name| folder.ends_with(name));
    let mut files: Vec<_> = files_below(path.parent().unwrap_or(path), 1).flatten().collect();
    if let Some(home) = path.ancestors().take(ROLLOUT_DEPTH).find(is_rollout_folder).and_then(Path::parent) {
        for name in ROLLOUT_FOLDERS {
            files.extend(files_below(&home.join(name), ROLLOUT_DEPTH).flatten());
        }
    }
    files.into_iter().filter(|file| file != path).filter_map(|file| Some((uuid_in_name(&file)?, file))).collect()
}

impl Parser for CodexParser {
    fn add(&mut self, record: &Value, transcript: &mut Transcript) -> Result<(), MalformedRecord> {
        let payload = &record["payload"];
        transcript.set_time(&record["timestamp"]);
        match string(&record["type"]) {
            "response_item" | "compacted" if !payload.is_object() => return Err(MalformedRecord),
            "response_item" => return self.add_item(payload, transcript),
            "compacted" => {
                self.reply_number += 1;
                let summary = summary(payload, transcript);
                transcript.append("", summary.into_iter().collect());
            }
            "turn_context" => transcript.set_model(&payload["model"]),
            "event_msg" => self.add_event(payload, transcript),
            _ if payload.is_null() => return self.add_item(record, transcript),
            _ => {}
        }
        Ok(())
    }
}

impl CodexParser {
    fn add_item(&mut self, item: &Value, transcript: &mut Transcript) -> Result<(), MalformedRecord> {
        let store = &mut transcript.store;
        let name = string(&item["name"]);
        let reply = |text, calls| Item::Reply { reply_id: self.reply_number.to_string(), text, calls };
        let call = |call| reply(String::new(), vec![call]);
        let added = match string(&item["type"]) {
            "message" if !item["content"].is_array() && !item["content"].is_string() => return Err(MalformedRecord),
            "message" if item["role"] == "assistant" => reply(store.content(&item["content"]).text(), Vec::new()),
            "message" if item["role"] == "user" => {
                let Some(message) = user_message(item, transcript) else { return Ok(()) };
                message
            }
            "function_call" => call(store.call(&item["call_id"], name, &item["arguments"])),
            "custom_tool_call" => {
                // Our own tool of this name takes the same text, and the model will copy what it sees here.
                let field = if name == APPLY_PATCH { "patch" } else { "input" };
                call(store.call(&item["call_id"], name, &json!({field: item["input"]})))
            }
            "local_shell_call" => call(store.call(&item["call_id"], "local_shell", &item["action"])),
            "function_call_output" | "custom_tool_call_output" => {
                let output = &item["output"];
                let content = store.content(output.get("content").unwrap_or(output));
                Item::Result(store.result(&item["call_id"], content, output["success"] == false))
            }
            _ => return Ok(()),
        };
        if matches!(added, Item::User(_)) {
            self.turn_starts.push(transcript.head);
        }
        if !matches!(added, Item::Reply { .. }) {
            self.reply_number += 1;
        }
        transcript.append("", vec![added]);
        Ok(())
    }

    fn add_event(&mut self, event: &Value, transcript: &mut Transcript) {
        match string(&event["type"]) {
            "thread_rolled_back" => {
                let turns = event["num_turns"].as_u64().unwrap_or(0);
                let remaining = (self.turn_starts.len() as u64).saturating_sub(turns) as usize;
                if let Some(start) = self.turn_starts.drain(remaining..).next() {
                    transcript.head = start;
                    self.reply_number += 1;
                }
            }
            "thread_name_updated" => string(&event["thread_name"]).clone_into(&mut transcript.title),
            _ => {}
        }
    }
}

fn user_message(item: &Value, transcript: &mut Transcript) -> Option<Item> {
    let mut typed = Content::default();
    let mut added = Vec::new();
    typed.texts.extend(non_blank(&item["content"]).filter(|text| !is_injected(text)).map(str::to_owned));
    // Newer releases say who wrote each block.
    let authors = &item["internal_chat_message_metadata_passthrough"]["content_item_metadata"];
    for (index, block) in list(&item["content"]).iter().enumerate() {
        let text = string(&block["text"]);
        if text.starts_with(SHELL_COMMAND) {
            added.push(text.to_owned());
        } else if !is_injected(text) && authors[index]["provenance"]["type"] != "harness" {
            transcript.store.add_block(block, &mut typed);
        }
    }
    let steering = false;
    Item::user(typed, added, steering)
}

fn is_injected(text: &str) -> bool {
    INJECTED_TEXT.iter().any(|start| text.trim_start().starts_with(start))
}

/// The replacement is the user's latest messages and then the summary, which become one text.
///
/// Returns `None` for a summary that only the service which wrote it can read. The original items are then sent.
fn summary(compacted: &Value, transcript: &mut Transcript) -> Option<Item> {
    let mut texts = Vec::new();
    for item in list(&compacted["replacement_history"]) {
        if item["type"] != "reasoning" && item["encrypted_content"].is_string() {
            return None;
        }
        if item["role"] == "user" || item["role"] == "assistant" {
            let content = transcript.store.content(&item["content"]);
            texts.extend(content.texts.into_iter().filter(|text| !is_injected(text)));
        }
    }
    if let Some(message) = non_blank(&compacted["message"])
        && !texts.iter().any(|text| text.contains(message))
    {
        texts.push(message.to_owned());
    }
    (!texts.is_empty()).then(|| Item::Summary { text: texts.join("\n\n"), first_kept: None })
}
