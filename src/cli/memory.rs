//! `memory`: the memories from the command line.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::arguments::FolderFlags;
use super::{Exit, Failure, answer, print, report, setup, stamp, tell};
use crate::agent::Services;
use crate::config::{Overrides, Sources};
use crate::knowledge::Knowledge;
use crate::knowledge::memory::{Memories, Memory};
use crate::protocol;
use crate::session::now;
use crate::text::language::{sentence, tr};
use crate::worker;

const PATIENCE: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub struct MemoryCommand {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    flags: FolderFlags,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Your profile, and this folder's memories
    List,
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

pub fn run(
    MemoryCommand { command, flags: FolderFlags { json, trust } }: MemoryCommand,
    sources: Sources,
) -> Result<Exit, Failure> {
    let needs_a_model = matches!(command, Command::Dream { undo: false });
    let (settings, gate, registry) =
        setup::unattended(sources, trust, Overrides { demo: !needs_a_model, ..Default::default() })?;
    let settings = Arc::new(settings);
    let knowledge = Knowledge::new(settings.clone());
    let memories = &knowledge.memories;
    let done = |message: String| answer(json, json!({"message": message}), &message);
    let work = async |cancel: &CancellationToken| match command {
        Command::List => {
            let line = |it: &Memory| format!("{:<10} {}: {}", it.kind.name(), it.name, it.description);
            report(json, &memories.read()?.memories(), |it| as_json(it, memories), line, "there are no memories yet")
        }
        Command::Search { words } => {
            let found = cancel.run_until_cancelled(knowledge.recall(&words.join(" "), PATIENCE, now())).await;
            let (found, caveat) = found.transpose()?.unwrap_or_default();
            caveat.iter().for_each(|caveat| tell(caveat));
            let value = |it: &crate::knowledge::memory::Recollection| {
                let mut value = it
                    .memory
                    .as_ref()
                    .map_or(json!({"path": memories.path_of(&it.key)}), |memory| as_json(memory, memories));
                (value["text"], value["score"]) =
                    (it.memory.as_ref().map_or(&*it.text, Memory::fact).into(), it.score.into());
                value
            };
            report(json, &found, value, |it| format!("{}\n", it.text), "no memory matches")
        }
        Command::Forget { name } => done(memories.change(|shelf| shelf.forget(&name))?),
        Command::Lint => report(
            json,
            &memories.read()?.lint(&settings.places, now()),
            |it| json!({"path": memories.path_of(&it.key), "kind": it.kind, "message": it.message}),
            |it| format!("{}: {}: {}", it.key, tr(&it.kind.replace('_', " ")), sentence(&it.message)),
            "nothing is wrong with the memories",
        ),
        Command::Dream { undo: true } => done(memories.undo_dream()?),
        Command::Dream { undo: false } => {
            anyhow::ensure!(!settings.model.is_demo(), "a dream needs a real model; run `deepthink-tui init`");
            let services = Services::new(settings.clone(), registry, protocol::link().1.events, &mut Vec::new());
            let outcome = worker::dream_now(&services, gate, cancel).await?;
            let changes = if outcome.files_changed > 0 { memories.last_dream()? } else { Vec::new() };
            let patches = changes
                .iter()
                .map(|it| (it.path.display().to_string(), it.diff.as_ref().map_or("", |diff| &diff.patch)));
            if json {
                let files: Value = patches.map(|(path, diff)| json!({"path": path, "diff": diff})).collect();
                return print(&json!({"message": outcome.answer, "files": files}).to_string());
            }
            done(patches.map(|(path, diff)| format!("--- {path}\n{diff}\n")).chain([outcome.answer]).collect())
        }
    };
    Ok(setup::until_signal(work)?)
}

fn as_json(memory: &Memory, memories: &Memories) -> Value {
    json!({
        "name": memory.name,
        "description": memory.description,
        "type": memory.kind.name(),
        "body": memory.body,
        "path": memories.path_of(&memory.key),
        "session": Some(&memory.session).filter(|session| !session.is_empty()),
        "updated": stamp(memory.updated),
        "faded": memory.has_faded(now()),
    })
}
