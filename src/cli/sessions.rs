//! `sessions`: does for scripts what the session picker and the tree do. `docs/sessions.md` describes the JSON.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

use super::bisect::BisectFlags;
use super::import::ImportFlags;
use super::output::{add_cost_fields, print, timestamp_json};
use super::relocation::{self, AdoptFlags};
use super::revert::{self, RevertFlags};
use super::rewind::{self, RewindFlags};
use super::{background, blame};
use crate::checkpoint::CheckpointManager;
use crate::config::{MaintenanceSettings, Paths};
use crate::i18n::{Message, tr};
use crate::protocol::{ExportFormat, RawPath, SessionSummary, TreeOutline};
use crate::session::{self, SessionIndex, SessionLog, export, now};
use crate::text::{format, one_line, width};

const TITLE_COLUMNS: usize = 80;

// The arguments of `sessions`.
#[derive(clap::Args)]
pub struct SessionsFlags {
    /// Report as JSON
    #[arg(long, global = true)]
    pub json: bool,

    #[command(subcommand)]
    pub command: SessionsCommand,
}

// A bisect runs commands, so it needs all the settings, and an import can be interrupted. The others work only on what
// is stored.
#[derive(clap::Subcommand)]
pub enum SessionsCommand {
    #[command(flatten)]
    Stored(SessionsSubcommand),
    /// Find the first step after which a command fails
    Bisect(BisectFlags),
    /// Import conversations from Claude Code, Codex, pi or opencode
    Import(ImportFlags),
}

#[derive(clap::Subcommand)]
pub enum SessionsSubcommand {
    /// This folder's sessions, the newest first
    List {
        /// Only this many
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
        /// Those of every folder
        #[arg(long)]
        all: bool,
    },
    /// Wait until a session has no work in progress
    Wait { id: String },
    /// Stop a session's work, as Esc does
    Stop { id: String },
    /// A session's steps, on every branch
    Tree { id: String },
    /// Make the conversation and the files what they were just after an entry
    Rewind(RewindFlags),
    /// Take back the file changes of one step, and keep the later ones
    Revert(RevertFlags),
    /// The step of the current branch that wrote each line of a file
    Blame { id: String, path: String },
    /// Find the sessions that have any of the words, the best first
    Search {
        #[arg(required = true)]
        text: Vec<String>,
    },
    /// Print a session's current branch as a document, or all of it as an ATIF trajectory
    Export {
        id: String,
        /// [default: by the file's extension, else markdown]
        #[arg(long, ignore_case = true)]
        format: Option<ExportFormat>,
        /// Write to a new file instead
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Give a session a title
    Rename {
        id: String,
        #[arg(required = true)]
        title: Vec<String>,
    },
    /// Copy a session's current branch to a new session, and print its id
    Fork { id: String },
    /// Delete a session with its checkpoints, for good
    Delete { id: String },
    /// Bring over the sessions, memories and jobs stored under this folder's old path
    Adopt(AdoptFlags),
}

pub fn run(
    command: SessionsSubcommand,
    json: bool,
    settings: &MaintenanceSettings,
    warnings: &mut Vec<Message>,
) -> Result<()> {
    let paths = &settings.paths;
    let mut read_log = |id: &str| SessionLog::read(session::find(paths, id)?, warnings);
    let print_report = |value: Value, text: &str| {
        if json {
            print(&value.to_string())
        } else if text.is_empty() {
            Ok(())
        } else {
            print(text.trim_end())
        }
    };
    match command {
        SessionsSubcommand::List { limit, all } => {
            let mut sessions =
                if all { background::list_all(paths)? } else { session::list_with_states(paths, false)? };
            sessions.truncate(limit.unwrap_or(usize::MAX));
            if all {
                for session in &mut sessions {
                    session.folder.get_or_insert_with(|| RawPath::new(&paths.workspace));
                }
            }
            print_report(sessions_json(&sessions), &format_sessions(&sessions, paths))
        }
        SessionsSubcommand::Wait { id } => background::wait(&id, paths, json),
        SessionsSubcommand::Stop { id } => background::stop(&id, paths, json),
        SessionsSubcommand::Search { text } => {
            let mut sessions = SessionIndex::search(paths, &text.join(" "))?;
            session::mark_states(&mut sessions, &session::LiveSession::list(paths));
            print_report(sessions_json(&sessions), &format_sessions(&sessions, paths))
        }
        SessionsSubcommand::Tree { id } => {
            let outline = session::outline(&read_log(&id)?.tree());
            print_report(tree_json(&outline), &format_tree(&outline))
        }
        SessionsSubcommand::Blame { id, path } => blame::run(&read_log(&id)?, &path, settings, json),
        SessionsSubcommand::Export { id, format, output } => {
            let log = read_log(&id)?;
            let format = format.or(output.as_deref().map(ExportFormat::of_path)).unwrap_or_default();
            let document = export::render(&log, format, paths, warnings);
            match output {
                Some(path) => {
                    export::save(&document, &path)?;
                    print_report(json!({"id": log.id(), "path": path.to_string_lossy()}), "")
                }
                None => print_report(json!({"id": log.id(), "content": document}), &document),
            }
        }
        SessionsSubcommand::Fork { id } => {
            let fork = CheckpointManager::fork(paths, settings.checkpoints, &read_log(&id)?)?;
            print_report(json!({"id": fork.id(), "path": fork.path().to_string_lossy()}), &fork.id())
        }
        SessionsSubcommand::Rename { id, title } => {
            let mut log = session::open(paths, &id, warnings)?;
            let title = one_line(&title.join(" "));
            let title = settings.secrets.redact(&title);
            session::rename(&mut log, &title)?;
            print_report(json!({"id": log.id(), "title": title}), "")
        }
        SessionsSubcommand::Delete { id } => {
            let id = session::id_from_path(&session::find(paths, &id)?);
            CheckpointManager::delete(paths, settings.checkpoints, &id)?;
            print_report(json!({"id": id, "deleted": true}), &tr!("cli-sessions-deleted", id = &id))
        }
        SessionsSubcommand::Revert(flags) => revert::run(&flags, settings, json, warnings),
        SessionsSubcommand::Adopt(flags) => relocation::adopt(&flags, paths, json, warnings),
        SessionsSubcommand::Rewind(flags) => rewind::run(&flags, settings, json, warnings),
    }
}

fn format_sessions(sessions: &[SessionSummary], paths: &Paths) -> String {
    let now = now();
    let mut text = String::new();
    let id_columns = sessions.iter().map(|session| session.id.len()).max().unwrap_or(0);
    for session in sessions {
        let id = one_line(&session.id);
        let age = width::pad_start(&format::time_ago(session.updated, now).localized(), 10);
        let cost = session.spent.cost_text().unwrap_or_default();
        let title = width::truncate(&session.title, TITLE_COLUMNS);
        let state = session.state.label().map(|label| format!("[{}] ", label.localized())).unwrap_or_default();
        let folder =
            session.folder.as_ref().map(|folder| format!("  ({})", one_line(&paths.display_with_tilde(folder))));
        text += &format!("{id:id_columns$}  {age}  {cost:>8}  {state}{title}{}\n", folder.unwrap_or_default());
        if let Some(hit) = &session.hit {
            text += &format!("    {}: {}\n", hit.entry, hit.excerpt);
        }
    }
    text
}

pub fn sessions_json(sessions: &[SessionSummary]) -> Value {
    sessions.iter().map(session_json).collect()
}

fn session_json(session: &SessionSummary) -> Value {
    let mut value = json!({
        "id": session.id,
        "title": session.title,
        "path": session.path.to_string_lossy(),
        "started": timestamp_json(session.started),
        "updated": timestamp_json(session.updated),
        "turns": session.turns,
        "model": session.model,
        "preview": session.last_answer,
        "forked_from": session.origins.last(),
        "state": session.state,
    });
    if let Some(folder) = &session.folder {
        value["folder"] = json!(folder.to_string_lossy());
    }
    add_cost_fields(&mut value, &session.spent);
    if let Some(hit) = &session.hit {
        value["entry"] = json!(hit.entry);
        value["text"] = json!(hit.excerpt);
        value["score"] = json!(hit.score);
    }
    value
}

/// A line for each step, under a heading wherever a step does not follow the one above it.
fn format_tree(outline: &TreeOutline) -> String {
    let mut lines = Vec::new();
    let mut above = None;
    for index in in_runs(outline) {
        let node = &outline.nodes[index];
        if node.parent != above.replace(index) {
            lines.push(match node.parent {
                Some(parent) => tr!("cli-sessions-branch-from", entry = outline.nodes[parent].entry.id.to_string()),
                None => tr!("cli-sessions-branch-from-start"),
            });
        }
        let marker = if outline.current == Some(index) { '*' } else { ' ' };
        let label = node.label.as_ref().map(|label| format!("[{label}] ")).unwrap_or_default();
        let title = node.title.localized();
        let title = width::truncate(&title, TITLE_COLUMNS);
        lines.push(format!("{marker} {:>4}  {:<11}  {label}{title}", node.entry.id, node.kind.name()));
        lines.extend(node.git.iter().map(|event| format!("{:21}{}", "", one_line(&event.localized()))));
    }
    lines.join("\n")
}

/// The positions of the nodes, each followed by its first child. The branches of a race take their steps in turns.
fn in_runs(outline: &TreeOutline) -> Vec<usize> {
    let mut runs: Vec<Vec<usize>> = Vec::new();
    let mut run_ending_at = HashMap::new();
    for (index, node) in outline.nodes.iter().enumerate() {
        let run = node.parent.and_then(|parent| run_ending_at.remove(&parent)).unwrap_or(runs.len());
        if run == runs.len() {
            runs.push(Vec::new());
        }
        runs[run].push(index);
        run_ending_at.insert(index, run);
    }
    runs.concat()
}

pub fn tree_json(outline: &TreeOutline) -> Value {
    let mut nodes = Vec::new();
    for (index, node) in outline.nodes.iter().enumerate() {
        let mut value = json!({
            "id": node.entry.id,
            "number": node.number,
            "parent": node.parent.map(|parent| outline.nodes[parent].entry.id),
            "kind": node.kind.name(),
            "text": node.entry.body().text(),
            "title": node.title,
            "label": node.label,
            "current": outline.current == Some(index),
            "context_tokens": node.context,
            "files": path_strings(&node.files),
            "git": node.git,
        });
        add_cost_fields(&mut value, &node.spent);
        nodes.push(value);
    }
    nodes.into()
}

pub fn path_strings(paths: &[RawPath]) -> Vec<String> {
    paths.iter().map(|path| path.to_string_lossy().into_owned()).collect()
}
