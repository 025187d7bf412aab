//! Exports a session's current branch as a document, or all of it as a trajectory. Either is always in English.
//!
//! Nothing that a user, a model or a tool wrote may become markup that could run or load anything.

mod atif;
mod html;
mod markdown;

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use pulldown_cmark::Options;

use super::{SessionLog, summary};
use crate::config::Paths;
use crate::i18n::{Context, Message, msg};
use crate::platform;
use crate::protocol::{EntryBody, ExportFormat, Note, ToolCall, ToolResult, TurnEnd};
use crate::text::{format, one_line, sanitize};

const MARKDOWN_OPTIONS: Options =
    Options::ENABLE_TABLES.union(Options::ENABLE_STRIKETHROUGH).union(Options::ENABLE_TASKLISTS);

/// One part of the document, before it is written in either format.
enum ExportBlock<'a> {
    Title(String),
    Speaker(&'static str),
    /// This is shown exactly as it was typed.
    UserText(&'a str),
    Markdown(&'a str),
    /// A heading with code blocks under it, which HTML shows folded.
    Details(String, Vec<CodeBlock<'a>>),
    Notice(String),
}

struct CodeBlock<'a> {
    language: &'static str,
    text: &'a str,
}

/// `paths` leads to the logs of the session's subagents.
pub fn render(log: &SessionLog, format: ExportFormat, paths: &Paths, warnings: &mut Vec<Message>) -> String {
    match format {
        ExportFormat::Markdown => markdown::render(&document_blocks(log)),
        ExportFormat::Html => html::render(&document_blocks(log)),
        ExportFormat::Atif => atif::render(log, paths, warnings),
    }
}

/// Writes a new file that only the user can read. It fails if the path exists, and leaves no partial file behind.
pub fn save(document: &str, path: &Path) -> Result<()> {
    let cannot_write = || msg!("session-export-cannot-write", path = path.display());
    let mut file =
        platform::creation_options(0o600).write(true).create_new(true).open(path).with_context(cannot_write)?;
    let written = file.write_all(document.as_bytes());
    if written.is_err() {
        let _ = fs::remove_file(path);
    }
    written.with_context(cannot_write)
}

fn document_blocks(log: &SessionLog) -> Vec<ExportBlock<'_>> {
    let mut blocks = heading_blocks(log);
    blocks.extend(conversation_blocks(log));
    blocks
}

fn heading_blocks(log: &SessionLog) -> Vec<ExportBlock<'_>> {
    let summary = summary::from_log(log);
    let mut facts = vec![summary.id, format::local_time(summary.started), summary.model];
    if let Some(cost) = summary.spent.cost_text() {
        facts.push(cost);
    }
    vec![ExportBlock::Title(summary.title), ExportBlock::Notice(facts.join(", "))]
}

fn conversation_blocks(log: &SessionLog) -> Vec<ExportBlock<'_>> {
    let mut blocks = Vec::new();
    let mut latest_calls: &[ToolCall] = &[];
    let mut is_assistant_speaking = false;
    for entry in log.branch() {
        match entry.body() {
            EntryBody::User(message) => {
                blocks.push(ExportBlock::Speaker("User"));
                blocks.push(ExportBlock::UserText(&message.text));
                is_assistant_speaking = false;
            }
            EntryBody::Assistant(reply) => {
                if !is_assistant_speaking {
                    blocks.push(ExportBlock::Speaker("Assistant"));
                    is_assistant_speaking = true;
                }
                if let Some(reasoning) = &reply.reasoning {
                    blocks.push(text_details("Reasoning", &reasoning.text));
                }
                if !reply.text.trim().is_empty() {
                    blocks.push(ExportBlock::Markdown(&reply.text));
                }
                latest_calls = &reply.calls;
            }
            EntryBody::ToolResult(result) => {
                if let Some(call) = latest_calls.iter().find(|call| call.id == result.call) {
                    blocks.push(tool_call_details(call, result));
                }
            }
            EntryBody::Rewind(rewind) => {
                for branch_summary in rewind.notes.iter().filter(|note| note.topic == Note::BRANCH) {
                    blocks.push(text_details("Another branch", &branch_summary.text));
                }
            }
            EntryBody::TurnEnd(TurnEnd::Interrupted) => blocks.push(ExportBlock::Notice("Interrupted.".to_owned())),
            EntryBody::TurnEnd(TurnEnd::Failed { message } | TurnEnd::Braked { message, .. }) => {
                blocks.push(ExportBlock::Notice(one_line(&message.to_string())));
            }
            // The other entries are bookkeeping.
            _ => {}
        }
    }
    blocks
}

fn text_details<'a>(heading: &str, text: &'a str) -> ExportBlock<'a> {
    ExportBlock::Details(heading.to_owned(), vec![CodeBlock { language: "text", text }])
}

/// An edit is shown as its diff, and any other call as its arguments.
fn tool_call_details<'a>(call: &'a ToolCall, result: &'a ToolResult) -> ExportBlock<'a> {
    let heading = one_line(&format!("{} ({}) {}", call.name, result.status.name(), call.subject()));
    let input = match &result.detail.diff {
        Some(diff) => CodeBlock { language: "diff", text: &diff.patch },
        None => CodeBlock { language: "json", text: &call.arguments },
    };
    ExportBlock::Details(heading, vec![input, CodeBlock { language: "text", text: &result.output }])
}

fn is_safe_link(address: &str) -> bool {
    let address = address.to_ascii_lowercase();
    ["https://", "http://", "mailto:", "#"].iter().any(|prefix| address.starts_with(prefix))
}

/// Keeps tabs but no other control characters, which would reach the terminal of whoever prints the file.
fn printable(text: &str) -> String {
    text.split('\t').map(sanitize).collect::<Vec<_>>().join("\t")
}
