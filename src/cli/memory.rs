//! `memory`: adds, imports, lists, searches, moves, checks and tidies the memories.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::arguments::WorkspaceFlags;
use super::output::{eprint_message, eprint_warning, print_list, print_result, timestamp_json};
use super::{CliError, CliExitCode, non_interactive};
use crate::config::{CliOverrides, Paths, SettingsSources};
use crate::i18n::{Message, msg};
use crate::knowledge::KnowledgeBase;
use crate::knowledge::memory::{Memory, MemoryFolders, MemoryKind, MemoryScope, RecalledMemory};
use crate::protocol::Event;
use crate::session::now;
use crate::text::width;
use crate::worker::{self, DreamReport};

const EMBEDDING_TIMEOUT: Duration = Duration::from_secs(600);
const SCOPE_COLUMNS: usize = 13;
const KIND_COLUMNS: usize = 11;

// The arguments of `memory`.
#[derive(clap::Args)]
pub struct MemoryFlags {
    #[command(subcommand)]
    command: MemorySubcommand,
    #[command(flatten)]
    flags: WorkspaceFlags,
}

#[derive(clap::Subcommand)]
enum MemorySubcommand {
    /// Your personal memories, and this folder's
    List,
    /// Remember something, in this folder or in all
    Add {
        /// Remember it in every folder
        #[arg(long)]
        personal: bool,
        /// What it is about [default: user if personal, or else project]
        #[arg(long = "type", value_name = "TYPE", value_parser = kind_parser())]
        kind: Option<MemoryKind>,
        #[arg(required = true, value_name = "TEXT")]
        words: Vec<String>,
    },
    /// Make one personal, or keep it to this folder
    Move {
        name: String,
        /// Where it is to apply
        #[arg(long, value_name = "SCOPE", value_parser = scope_parser())]
        to: MemoryScope,
    },
    /// Copy the memories in this folder's .memory/, which stays unchanged
    Import,
    /// The memories and the journal's lines that fit a query
    Search {
        #[arg(required = true, value_name = "QUERY")]
        words: Vec<String>,
    },
    /// Delete one
    Forget { name: String },
    /// Find dead paths, duplicates, conflicts, expired entries and a stale index, with no model
    Lint,
    /// Have the model merge and prune them, and fold in the journal
    Dream {
        /// Take the last dream back
        #[arg(long)]
        undo: bool,
    },
}

fn kind_parser() -> impl TypedValueParser<Value = MemoryKind> {
    PossibleValuesParser::new(MemoryKind::ALL.map(MemoryKind::name))
        .map(|name| MemoryKind::from_name(&name).unwrap_or_default())
}

fn scope_parser() -> impl TypedValueParser<Value = MemoryScope> {
    PossibleValuesParser::new([MemoryScope::Personal.name(), MemoryScope::Folder.name()])
        .map(|name| MemoryScope::personal_if(name == MemoryScope::Personal.name()))
}

pub fn run(MemoryFlags { command, flags }: MemoryFlags, sources: SettingsSources) -> Result<CliExitCode, CliError> {
    let WorkspaceFlags { json, trust } = flags;
    let needs_model = matches!(command, MemorySubcommand::Dream { undo: false });
    let overrides = if needs_model { CliOverrides::default() } else { non_interactive::without_chat_model() };
    let (settings, gate, registry) = non_interactive::load_settings(sources, trust, overrides)?;
    let settings = Arc::new(settings);
    let knowledge = KnowledgeBase::new(settings.clone());
    let memories = &knowledge.memories;
    Ok(non_interactive::run_until_signal(async |cancel| match command {
        MemorySubcommand::List => list(memories, json),
        MemorySubcommand::Add { personal, kind, words } => {
            add(memories, &words.join(" "), kind, MemoryScope::personal_if(personal), json)
        }
        MemorySubcommand::Move { name, to } => {
            print_confirmation(json, memories.update(|store| store.move_to(&name, to, now()))?)
        }
        MemorySubcommand::Import => import(memories, &settings.paths, json),
        MemorySubcommand::Search { words } => search(&knowledge, &words.join(" "), cancel, json).await,
        MemorySubcommand::Forget { name } => print_confirmation(json, memories.update(|store| store.forget(&name))?),
        MemorySubcommand::Lint => lint(memories, &settings.paths, json),
        MemorySubcommand::Dream { undo: true } => print_confirmation(json, memories.undo_dream()?),
        MemorySubcommand::Dream { undo: false } => {
            ensure!(!settings.model.is_demo(), msg!("cli-memory-dream-needs-model"));
            let dream = async |events| worker::dream(settings.clone(), registry, gate, &events, cancel).await;
            let report = non_interactive::with_events(dream, print_dream_event).await?;
            print_dream_report(&report, memories, json)
        }
    })?)
}

fn print_confirmation(json: bool, message: Message) -> Result<()> {
    print_result(json, json!({"message": message}), message)
}

fn list(memories: &MemoryFolders, json: bool) -> Result<()> {
    print_list(
        json,
        &memories.read()?.memories(),
        |memory| memory_json(memory, memories),
        memory_line,
        msg!("cli-memory-none"),
    )
}

fn memory_line(memory: &Memory) -> String {
    let scope = width::pad(&memory.scope().label().localized(), SCOPE_COLUMNS);
    let kind = width::pad(&memory.kind.label().localized(), KIND_COLUMNS);
    match memory.remark() {
        "" => format!("{scope}{kind}{}", memory.name),
        remark => format!("{scope}{kind}{}: {remark}", memory.name),
    }
}

fn add(memories: &MemoryFolders, text: &str, kind: Option<MemoryKind>, scope: MemoryScope, json: bool) -> Result<()> {
    let (memory, message) = memories.update(|store| store.add(text, kind, scope, now()))?;
    let mut value = memory_json(&memory, memories);
    value["message"] = json!(message);
    print_result(json, value, message)
}

fn import(memories: &MemoryFolders, paths: &Paths, json: bool) -> Result<()> {
    let report = memories.import(paths, now())?;
    let skipped: Vec<_> = report.skipped.iter().map(|(file, reason)| json!({"file": file, "reason": reason})).collect();
    let value = json!({"imported": report.imported, "already_present": report.already_present, "skipped": skipped});
    print_result(json, value, report.summary())
}

async fn search(knowledge: &KnowledgeBase, query: &str, cancel: &CancellationToken, json: bool) -> Result<()> {
    let recalled = cancel.run_until_cancelled(knowledge.recall_memories(query, EMBEDDING_TIMEOUT, now())).await;
    let (hits, warning) = recalled.transpose()?.unwrap_or_default();
    if let Some(warning) = warning {
        eprint_message(warning);
    }
    print_list(
        json,
        &hits,
        |hit| hit_json(hit, &knowledge.memories),
        |hit| format!("{}\n", hit.message.localized()),
        msg!("cli-memory-no-match"),
    )
}

fn lint(memories: &MemoryFolders, paths: &Paths, json: bool) -> Result<()> {
    print_list(
        json,
        &memories.read()?.lint(paths, now()),
        |issue| {
            let scope = MemoryScope::of_key(&issue.key).name();
            json!({"path": memories.path_of(&issue.key), "scope": scope, "kind": issue.kind, "message": issue.message})
        },
        |issue| {
            let scope = MemoryScope::of_key(&issue.key).label().localized();
            format!("{} ({scope}): {}: {}", issue.key, issue.label.localized(), issue.message.localized())
        },
        msg!("cli-memory-no-issues"),
    )
}

fn print_dream_event(event: Event) {
    if let Event::Warning(warning) = event {
        eprint_warning(warning);
    }
}

/// Prints a diff of each file that the dream changed, and then its summary.
fn print_dream_report(report: &DreamReport, memories: &MemoryFolders, json: bool) -> Result<()> {
    let changes = if report.files_changed > 0 { memories.last_dream_diffs()? } else { Vec::new() };
    let mut files = Vec::new();
    let mut text = String::new();
    for change in &changes {
        let path = change.path.to_string_lossy();
        let patch = change.diff.as_ref().map_or("", |diff| &diff.patch);
        files.push(json!({"path": path, "diff": patch}));
        text += &format!("--- {path}\n{patch}\n");
    }
    text += &report.summary.localized();
    print_result(json, json!({"message": report.summary, "files": files}), text)
}

/// A hit is a memory, or else a line of the journal.
fn hit_json(hit: &RecalledMemory, memories: &MemoryFolders) -> Value {
    let (mut value, text) = match &hit.memory {
        Some(memory) => (memory_json(memory, memories), memory.content()),
        None => (json!({"path": memories.path_of(&hit.key), "scope": MemoryScope::Folder.name()}), &*hit.text),
    };
    value["text"] = text.into();
    value["score"] = hit.score.into();
    value
}

fn memory_json(memory: &Memory, memories: &MemoryFolders) -> Value {
    json!({
        "name": memory.name,
        "description": memory.description,
        "type": memory.kind.name(),
        "scope": memory.scope().name(),
        "body": memory.body,
        "path": memories.path_of(&memory.key),
        "session": if memory.session.is_empty() { None } else { Some(&memory.session) },
        "updated": timestamp_json(memory.updated),
        "faded": memory.has_faded(now()),
    })
}
