//! What the next request holds, item by item, and its exact body.

use std::path::Path;

use crate::agent::ActiveSession;
use crate::agent::prompt::instructions::{notes, short_name};
use crate::agent::prompt::setup::with_due_setup;
use crate::config::Paths;
use crate::context::prompt::{instruction_files_in, instructions_heading};
use crate::context::{self, ContextItem, ContextItemContent, TokenCounts};
use crate::i18n::Message;
use crate::protocol::{
    AssistantContent, ContextItemKind, ContextReport, ContextReportItem, EntryBody, EntryKind, TokenUsage, TokenWeight,
};
use crate::session::{SessionSnapshot, StepNumbers, now};
use crate::text::{format, markdown_preview, tokens};

const TITLE_BYTES: usize = 1000;

pub fn report(active: &ActiveSession, snapshot: SessionSnapshot) -> ContextReport {
    let snapshot = as_next_request(active, snapshot);
    let counts = snapshot.token_counts();
    let mut items = setup_items(&counts, &active.session.settings().paths);
    let is_cache_warm = active.session.recorder.usage(|usage| usage.is_cache_warm(now()));
    let cached = match cached_conversation_items(&counts) {
        Some(cached) if is_cache_warm => items.len() + cached,
        _ => 0,
    };
    let numbers = StepNumbers::of(&snapshot.log().tree());
    for (item, tokens) in counts.view.items.iter().zip(&counts.tokens) {
        items.push(conversation_item(item, *tokens, &counts, &numbers));
    }
    let usage = TokenUsage { input: counts.total, ..TokenUsage::default() };
    let latest_reduction = context::active_reductions(snapshot.branch()).pop();
    ContextReport {
        items,
        cached,
        price: active.session.models.selected().model.price(&usage, now()),
        undoable: latest_reduction.map(|(_, reduction)| reduction.describe(format::compact_count)),
    }
}

/// The body that would be sent now, indented for reading.
pub fn request_body(active: &ActiveSession, snapshot: SessionSnapshot) -> String {
    let snapshot = as_next_request(active, snapshot);
    let mut request = context::build_request(snapshot.branch());
    request.session = active.session.id().to_owned();
    let client = active.session.models.selected();
    let window = active.session.models.window_of(&client.model);
    request.output_limit = Some(client.model.output_limit_after(snapshot.token_counts().total, window));
    let body = client.provider.request_body(&request);
    match serde_json::from_slice::<serde_json::Value>(&body) {
        Ok(json) => format!("{json:#}"),
        Err(_) => String::from_utf8_lossy(&body).into_owned(),
    }
}

/// During a turn the setup is fixed, and calls that are still running have no results to show yet.
fn as_next_request(active: &ActiveSession, snapshot: SessionSnapshot) -> SessionSnapshot {
    if active.session.recorder.is_turn_running() && context::latest_setup(snapshot.branch()).is_some() {
        snapshot.without_running_calls()
    } else {
        with_due_setup(active, snapshot)
    }
}

/// How many items of the conversation still read as they did when they were last sent. `None` if not even the setup does.
fn cached_conversation_items(counts: &TokenCounts) -> Option<usize> {
    let since_sent = &counts.branch[context::last_answered_request(counts.branch)?..];
    let mut first_changed = since_sent[0].id;
    for entry in since_sent {
        match entry.body() {
            EntryBody::Setup(_) => return None,
            EntryBody::Reduction(reduction) => {
                first_changed = reduction.from.unwrap_or(first_changed).min(first_changed)
            }
            _ => {}
        }
    }
    Some(counts.view.items.iter().take_while(|item| item.entry_range.1 < first_changed).count())
}

/// The tool schemas and the sections of the system prompt, with an item for each instruction file.
fn setup_items(counts: &TokenCounts, paths: &Paths) -> Vec<ContextReportItem> {
    let Some(setup) = counts.view.setup else { return Vec::new() };
    let item = |kind, title: Message, text: String, weight: TokenWeight| ContextReportItem {
        kind,
        entry: None,
        step: None,
        title,
        instruction_files: Vec::new(),
        text: text.into(),
        tokens: counts.count(weight),
        whole_tokens: None,
        pinned: false,
    };
    let mut items = Vec::new();
    for tool in &setup.tools {
        let text = format!("{}\n\n{:#}", tool.description, tool.parameters);
        items.push(item(ContextItemKind::Tool, Message::verbatim(&tool.name), text, tokens::of_tool(tool)));
    }
    for section in &setup.system {
        let part = |text: String| {
            let weight = tokens::of_text(&text);
            item(ContextItemKind::Prompt, context::prompt::section_label(&section.name), text, weight)
        };
        let files = instruction_files_in(section);
        if files.is_empty() {
            items.push(part(section.text.clone()));
        }
        for file in files {
            let instruction_files = vec![short_name(paths, Path::new(&file.path))];
            items.push(ContextReportItem { instruction_files, ..part(instructions_heading(&file.path) + &file.text) });
        }
    }
    items
}

fn conversation_item(
    item: &ContextItem,
    tokens: u64,
    counts: &TokenCounts,
    numbers: &StepNumbers,
) -> ContextReportItem {
    let (kind, text) = match &item.kind {
        ContextItemContent::User(_) => (ContextItemKind::User, item.text.clone()),
        ContextItemContent::Note(_) => (ContextItemKind::Note, item.text.clone()),
        ContextItemContent::ToolResult(..) => (ContextItemKind::Result, item.text.clone()),
        ContextItemContent::Summary => (ContextItemKind::Summary, item.text.clone()),
        ContextItemContent::Reply(reply) => (ContextItemKind::Reply, reply_text(reply).into()),
    };
    let title = match &item.kind {
        ContextItemContent::Reply(reply) if !reply.text.trim().is_empty() => markdown_preview(&item.text, TITLE_BYTES),
        _ => item.title(),
    };
    // A result that never came has no entry to edit.
    let is_missing_result = matches!(item.kind, ContextItemContent::ToolResult(_, None));
    let entry = (!is_missing_result).then_some(item.id);
    ContextReportItem {
        kind,
        entry,
        step: entry.and_then(|entry| numbers.number(entry)),
        title: title.into(),
        instruction_files: instruction_files_of(item),
        text: text.trim().into(),
        tokens,
        whole_tokens: item.is_reduced.then(|| tokens_before_reduction(item, counts)),
        pinned: item.pinned,
    }
}

fn instruction_files_of(item: &ContextItem) -> Vec<String> {
    let held = match item.kind {
        _ if item.is_reduced => &[],
        ContextItemContent::User(message) => message.notes.as_slice(),
        ContextItemContent::Note(note) => std::slice::from_ref(note),
        ContextItemContent::Reply(_) | ContextItemContent::ToolResult(..) | ContextItemContent::Summary => &[],
    };
    held.iter().filter_map(notes::file_in).map(str::to_owned).collect()
}

fn reply_text(reply: &AssistantContent) -> String {
    let mut paragraphs = Vec::new();
    if let Some(reasoning) = reply.reasoning {
        paragraphs.push(format!("(thinking) {}", reasoning.text));
    }
    paragraphs.push(reply.text.to_owned());
    for call in reply.calls {
        paragraphs.push(format!("{} {}", call.name, call.arguments));
    }
    paragraphs.join("\n\n")
}

fn tokens_before_reduction(item: &ContextItem, counts: &TokenCounts) -> u64 {
    let (first, last) = item.entry_range;
    let start = counts.branch.partition_point(|entry| entry.id < first);
    let entries = counts.branch[start..].iter().take_while(|entry| entry.id <= last);
    let conversation = entries.filter(|entry| entry.kind() != EntryKind::Setup);
    counts.count(conversation.map(|entry| tokens::of_logged(entry)).sum())
}
