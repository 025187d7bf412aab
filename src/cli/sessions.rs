//! `sessions …`: what the picker and the tree do, for scripts. The JSON shapes are in `docs/sessions.md`.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::{add_cost, print, tell};
use crate::checkpoint::{self, Checkpoints, Jump};
use crate::config::Housekeeping;
use crate::protocol::{
    Choice, Destination, EntryId, ExportFormat, FilePlan, Node, Outline, RawPath, Scope, SessionCard,
};
use crate::session::{self, Catalogue, InUse, Lineage, SessionLog, export, now};
use crate::text::language::{phrase, sentence, tr};
use crate::text::{format, one_line, width};

const TITLE_COLUMNS: usize = 80;

#[derive(clap::Args)]
pub struct Sessions {
    /// Report as JSON
    #[arg(long, global = true)]
    json: bool,

    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// This folder's sessions, the newest first
    List {
        /// Only this many
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// A session's steps, on every branch
    Tree { id: String },
    /// Make the conversation and the files what they were just after an entry
    Rewind(Rewind),
    /// Find the sessions that have any of the words, the best first
    Search {
        #[arg(required = true)]
        text: Vec<String>,
    },
    /// Print a session's current branch as a document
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
}

#[derive(clap::Args)]
struct Rewind {
    id: String,
    /// An id from `sessions tree`, `start`, or `undo` to take the last rewind back
    #[arg(value_parser = destination)]
    entry: Destination,
    /// Only the conversation
    #[arg(long)]
    chat: bool,
    /// Only the files
    #[arg(long)]
    files: bool,
    /// Show what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Overwrite files that you have changed since; `undo` brings them back
    #[arg(long)]
    force: bool,
}

fn destination(text: &str) -> Result<Destination, &'static str> {
    Destination::parse(text, Destination::After).ok_or("give an id from `sessions tree`, `start` or `undo`")
}

/// Both forms of a report.
pub struct Report(pub Value, String);

pub fn run(Sessions { json, action }: Sessions, settings: &Housekeeping, warnings: &mut Vec<String>) -> Result<()> {
    let (places, limits) = (&settings.places, settings.checkpoints);
    let show = |Report(value, text): Report| match json {
        true => print(&value.to_string()),
        false if text.is_empty() => Ok(()),
        false => print(text.trim_end()),
    };
    let mut read = |id: &str| SessionLog::read(session::find(places, id)?, warnings);
    show(match action {
        Action::List { limit } => cards(Catalogue::list(places)?.iter().take(limit.unwrap_or(usize::MAX))),
        Action::Search { text } => cards(Catalogue::search(places, &text.join(" "))?.iter()),
        Action::Tree { id } => tree(&session::outline(&read(&id)?.tree())),
        Action::Export { id, format, output } => {
            let log = read(&id)?;
            let format = format.or(output.as_deref().map(ExportFormat::of_path)).unwrap_or_default();
            let document = export::render(&log, format);
            match output {
                Some(path) => {
                    export::save(&document, &path)?;
                    Report(json!({"id": log.id(), "path": path.to_string_lossy()}), String::new())
                }
                None => Report(json!({"id": log.id(), "content": document}), document),
            }
        }
        Action::Fork { id } => {
            let fork = Checkpoints::fork(places, limits, &read(&id)?)?;
            Report(json!({"id": fork.id(), "path": fork.path().to_string_lossy()}), fork.id())
        }
        Action::Rename { id, title } => {
            let (mut log, title) = (session::open(places, &id, warnings)?, one_line(&title.join(" ")));
            let title = settings.secrets.redact(&title);
            session::rename(&mut log, &title)?;
            Report(json!({"id": log.id(), "title": title}), String::new())
        }
        Action::Delete { id } => {
            let id = session::id_of(&session::find(places, &id)?);
            Checkpoints::delete(places, limits, &id)?;
            Report(json!({"id": id, "deleted": true}), phrase!("Deleted {id}"))
        }
        Action::Rewind(order) => {
            let (report, outcome) = rewind(&order, settings, warnings)?;
            return show(report).and(outcome);
        }
    })
}

/// The report is shown also when the rewind is refused, since it says why.
fn rewind(order: &Rewind, settings: &Housekeeping, warnings: &mut Vec<String>) -> Result<(Report, Result<()>)> {
    let places = &settings.places;
    let path = session::find(places, &order.id)?;
    let mut checkpoints = Checkpoints::new(places, settings.checkpoints, &session::id_of(&path));
    // A preview is only true once what a crash left unlogged is in the log.
    let mut log = match SessionLog::open(path.clone(), &places.workspace, warnings) {
        Err(error) if order.dry_run && error.is::<InUse>() => SessionLog::read(path, warnings)?,
        opened => opened.and_then(|mut log| checkpoints.recover(&mut log).map(|()| log))?,
    };
    let scope = match (order.chat, order.files) {
        (true, false) => Scope::Chat,
        (false, true) => Scope::Files,
        _ => Scope::Both,
    };
    let (tree, last_entry) = (log.tree(), log.last_id());
    let place = session::locate(&tree, &order.entry)?;
    let (to, mut plan) = (tree.entries[place.at].id, FilePlan::default());
    if scope != Scope::Chat {
        let steps = checkpoints.plan(&tree.route(tree.head(), Some(place.at), Lineage::Files));
        plan = checkpoints.describe(steps, &settings.secrets);
    }

    let mut apply = || {
        if let Some(refusal) = &plan.refusal {
            bail!("{refusal}");
        }
        if !plan.conflicts.is_empty() && !order.force {
            let names = checkpoint::names(&plan.conflicts);
            bail!("nothing was changed, because of a conflict: you have edited {names} since; --force overwrites");
        }
        if !order.dry_run {
            let choices: Vec<_> = plan.conflicts.iter().map(|path| (path.clone(), Choice::Overwrite)).collect();
            let outcome = checkpoints.rewind(&mut log, Jump { to, scope, choices: &choices, notes: Vec::new() })?;
            let blocked = checkpoint::names(&outcome.blocked);
            ensure!(blocked.is_empty(), "rewound, except that something else is in the way of {blocked}");
        }
        Ok(())
    };
    let outcome = apply();
    let applied = log.last_id() != last_entry;
    if outcome.is_ok() {
        tell(&format!("{} to {}", if applied { "rewound" } else { "would rewind" }, place.title));
    }
    Ok((plan_report(&plan, to, applied), outcome))
}

fn plan_report(plan: &FilePlan, entry: EntryId, applied: bool) -> Report {
    let (mut files, mut lines) = (Vec::new(), Vec::new());
    for file in &plan.files {
        let (path, conflict) = (file.path.to_string_lossy(), plan.conflicts.binary_search(&file.path).is_ok());
        let patch = file.diff.as_ref().map(|diff| &diff.patch);
        files.push(json!({"path": path, "action": file.effect.name(), "conflict": conflict, "remark": file.remark, "diff": patch}));
        lines.push(format!(
            "{}  {}{}",
            tr(file.effect.name()),
            one_line(&path),
            if conflict { phrase!("  (conflict)") } else { String::new() }
        ));
    }
    lines.extend(
        plan.uncaptured.iter().map(|(path, why)| one_line(&phrase!("not captured: {path} ({})", sentence(why)))),
    );
    let uncaptured: Vec<_> =
        plan.uncaptured.iter().map(|(path, reason)| json!({"path": path, "reason": reason})).collect();
    let conflicts = names(&plan.conflicts);
    let value =
        json!({"entry": entry, "applied": applied, "files": files, "conflicts": conflicts, "not_captured": uncaptured});
    Report(value, lines.join("\n"))
}

pub fn cards<'a>(cards: impl Iterator<Item = &'a SessionCard>) -> Report {
    let (mut values, mut text, now) = (Vec::new(), String::new(), now());
    for card in cards {
        let mut value = json!({
            "id": card.id,
            "title": card.title,
            "path": card.path.to_string_lossy(),
            "started": super::stamp(card.started),
            "updated": super::stamp(card.updated),
            "turns": card.turns,
            "model": card.model,
            "preview": card.last_answer,
            "forked_from": card.origins.last(),
        });
        add_cost(&mut value, &card.spent);
        let (age, cost) = (format::age(card.updated, now), card.spent.cost_text().unwrap_or_default());
        text +=
            &format!("{}  {age:>10}  {cost:>8}  {}\n", one_line(&card.id), width::truncate(&card.title, TITLE_COLUMNS));
        if let Some(hit) = &card.hit {
            (value["entry"], value["text"], value["score"]) = (json!(hit.entry), json!(hit.excerpt), json!(hit.score));
            text += &format!("    {}: {}\n", hit.entry, hit.excerpt);
        }
        values.push(value);
    }
    Report(values.into(), text)
}

pub fn tree(outline: &Outline) -> Report {
    let id = |at: Option<usize>| at.map(|at| outline.nodes[at].entry.id);
    let describe = |(at, node): (usize, &Node)| {
        let mut value = json!({
            "id": node.entry.id,
            "parent": id(node.parent),
            "kind": node.kind.name(),
            "text": node.entry.body.text(),
            "title": node.title,
            "label": node.label,
            "current": outline.here == Some(at),
            "context_tokens": node.context,
            "files": names(&node.files),
        });
        add_cost(&mut value, &node.spent);
        let forks = (node.parent != at.checked_sub(1))
            .then(|| id(node.parent).map_or(tr("the start").to_owned(), String::from));
        let line = format!(
            "{}{} {:>4}  {:<11}  {}{}",
            forks.map(|from| phrase!("branch from {from}\n")).unwrap_or_default(),
            if outline.here == Some(at) { '*' } else { ' ' },
            node.entry.id,
            node.kind.name(),
            node.label.as_ref().map(|label| format!("[{label}] ")).unwrap_or_default(),
            width::truncate(&node.title, TITLE_COLUMNS),
        );
        (value, line)
    };
    let (values, lines): (Vec<_>, Vec<_>) = outline.nodes.iter().enumerate().map(describe).unzip();
    Report(values.into(), lines.join("\n"))
}

fn names(paths: &[RawPath]) -> Vec<String> {
    paths.iter().map(|path| path.to_string_lossy().into_owned()).collect()
}
