//! A session's current branch as a document. Nothing that a user, a model or a tool wrote becomes markup
//! that could run or load anything.

mod html;
mod markdown;

use std::fs::OpenOptions;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use pulldown_cmark::Options;

use super::{SessionLog, card};
use crate::platform::OpenOptionsExt;
use crate::protocol::{Body, ExportFormat, Note, ToolCall, TurnEnd};
use crate::text::{format, one_line};

const MARKDOWN: Options = Options::ENABLE_TABLES.union(Options::ENABLE_STRIKETHROUGH).union(Options::ENABLE_TASKLISTS);

enum Part<'a> {
    Title(String),
    Speaker(&'static str),
    /// Shown exactly as it was typed.
    Typed(&'a str),
    Markdown(&'a str),
    /// A heading, and blocks with their languages.
    Detail(String, Vec<(&'static str, &'a str)>),
    Remark(String),
}

pub fn render(log: &SessionLog, format: ExportFormat) -> String {
    let parts = parts(log);
    match format {
        ExportFormat::Markdown => markdown::render(&parts),
        ExportFormat::Html => html::render(&parts),
    }
}

/// Never replaces a file.
pub fn save(document: &str, path: &Path) -> Result<()> {
    let failure = || format!("cannot write {}", path.display());
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path).with_context(failure)?;
    file.write_all(document.as_bytes()).inspect_err(|_| drop(std::fs::remove_file(path))).with_context(failure)
}

fn parts(log: &SessionLog) -> Vec<Part<'_>> {
    let card = card::of(log);
    let facts = [Some(card.id), Some(format::local_time(card.started)), Some(card.model), card.spent.cost_text()];
    let mut parts =
        vec![Part::Title(card.title), Part::Remark(facts.into_iter().flatten().collect::<Vec<_>>().join(", "))];
    let (mut calls, mut model_has_spoken): (&[ToolCall], _) = (&[], false);
    for entry in log.branch() {
        match &entry.body {
            Body::User(message) => {
                parts.extend([Part::Speaker("User"), Part::Typed(&message.text)]);
                model_has_spoken = false;
            }
            Body::Assistant(reply) => {
                parts.extend((!std::mem::replace(&mut model_has_spoken, true)).then_some(Part::Speaker("Assistant")));
                let thought = reply.reasoning.iter();
                parts
                    .extend(thought.map(|thought| Part::Detail("Reasoning".to_owned(), vec![("text", &thought.text)])));
                parts.extend((!reply.text.trim().is_empty()).then_some(Part::Markdown(&reply.text)));
                calls = &reply.calls;
            }
            Body::ToolResult(result) => {
                let Some(call) = calls.iter().find(|call| call.id == result.call) else { continue };
                let heading = one_line(&format!("{} ({}) {}", call.name, result.status.name(), call.subject()));
                let asked =
                    result.detail.diff.as_ref().map_or(("json", &*call.arguments), |diff| ("diff", &diff.patch));
                parts.push(Part::Detail(heading, vec![asked, ("text", &result.output)]));
            }
            Body::Rewind(rewind) => {
                let summaries = rewind.notes.iter().filter(|note| note.topic == Note::BRANCH);
                parts.extend(
                    summaries.map(|note| Part::Detail("Another branch".to_owned(), vec![("text", &note.text)])),
                );
            }
            Body::TurnEnd(TurnEnd::Interrupted) => parts.push(Part::Remark("Interrupted.".to_owned())),
            Body::TurnEnd(TurnEnd::Failed { message } | TurnEnd::Braked { message, .. }) => {
                parts.push(Part::Remark(one_line(message)));
            }
            _ => {}
        }
    }
    parts
}

fn is_safe_link(address: &str) -> bool {
    let address = address.to_ascii_lowercase();
    ["https://", "http://", "mailto:", "#"].iter().any(|start| address.starts_with(start))
}

/// Control characters would reach the terminal of whoever prints the file.
fn printable(text: &str) -> String {
    text.split('\t').map(crate::text::sanitize).collect::<Vec<_>>().join("\t")
}
