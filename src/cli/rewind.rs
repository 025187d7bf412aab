//! `sessions rewind`: takes a session's conversation and files back to an entry, or shows what that would do.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::output::{eprint_message, print};
use super::sessions::path_strings;
use crate::checkpoint::git::GitRewindPlan;
use crate::checkpoint::{self, CheckpointManager, RewindOptions};
use crate::config::MaintenanceSettings;
use crate::i18n::{Message, msg, tr};
use crate::protocol::{
    ConflictChoice, EntryId, FileDiff, GitCrossing, GitMove, RestorePreview, RewindScope, RewindTarget, StepNaming,
};
use crate::session::{self, AncestryKind, SessionInUseError, SessionLog, SessionTree, StepNumbers};
use crate::text::one_line;

// The arguments of `sessions rewind`.
#[derive(clap::Args)]
pub struct RewindFlags {
    id: String,
    /// An id from `sessions tree`, `start`, or `undo` to take the last rewind back
    #[arg(value_parser = parse_target)]
    entry: RewindTarget,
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
    /// Also move the git branch back, over this session's own commits that no remote has
    #[arg(long, conflicts_with = "chat")]
    git: bool,
}

fn parse_target(text: &str) -> Result<RewindTarget, String> {
    RewindTarget::parse(text, RewindTarget::After).ok_or_else(|| tr!("cli-rewind-invalid-target"))
}

impl RewindFlags {
    fn scope(&self) -> RewindScope {
        match (self.chat, self.files) {
            (true, false) => RewindScope::Chat,
            (false, true) => RewindScope::Files,
            (true, true) | (false, false) => RewindScope::Both,
        }
    }
}

pub fn run(flags: &RewindFlags, settings: &MaintenanceSettings, json: bool, warnings: &mut Vec<Message>) -> Result<()> {
    let paths = &settings.paths;
    let path = session::find(paths, &flags.id)?;
    let (mut log, is_writable) = match SessionLog::open(path.clone(), &paths.workspace, warnings) {
        Ok(log) => (log, true),
        Err(error) if flags.dry_run && error.is::<SessionInUseError>() => (SessionLog::read(path, warnings)?, false),
        Err(error) => return Err(error),
    };
    let mut checkpoints = CheckpointManager::for_log(paths, settings.checkpoints, &log);
    if is_writable {
        // The preview is only right once the log has the file changes that a crash left unrecorded.
        checkpoints.recover(&mut log)?;
    }

    let tree = log.tree();
    let destination = session::resolve_destination(&tree, &flags.entry)?;
    let entry = tree.entries[destination.position].id;
    let preview = if flags.scope() == RewindScope::Chat {
        RestorePreview::default()
    } else {
        let route = tree.route(tree.head(), Some(destination.position), AncestryKind::Files);
        let steps = checkpoints.plan_restore(&route);
        checkpoints.preview_restore(steps, &settings.secrets)
    };

    let git = GitRewindPlan::new(&paths.workspace, &tree, &destination);
    let place = if let RewindTarget::After(id) = flags.entry { describe_after(&tree, id) } else { destination.title };

    let last_entry_before = log.last_id();
    let outcome = check_and_apply(flags, &preview, &git, entry, &mut checkpoints, &mut log);
    let git_moves = outcome.as_deref().unwrap_or_default();
    let was_applied = log.last_id() != last_entry_before;
    if outcome.is_ok() {
        eprint_message(if was_applied {
            msg!("cli-rewind-done", destination = place)
        } else {
            msg!("cli-rewind-dry-run", destination = place)
        });
    }
    // The preview is printed also when the rewind is refused, because it shows why.
    if json {
        let mut report = preview_json(&preview, entry, was_applied);
        report["git"] = git.crossings.iter().map(|crossing| crossing_json(crossing, git_moves)).collect();
        print(&report.to_string())?;
    } else {
        print_preview(&preview)?;
        report_marked_paths(&preview);
        report_git(&git.crossings, git_moves);
    }
    outcome?;
    Ok(())
}

fn describe_after(tree: &SessionTree, id: EntryId) -> Message {
    match StepNumbers::of(tree).number(id) {
        Some(number) => msg!("session-target-after-step", step = StepNaming::NumberAndId.describe(number, id)),
        None => msg!("session-target-after-entry", id = id.0),
    }
}

pub fn report_marked_paths(preview: &RestorePreview) {
    if !preview.marked_as_mine.is_empty() {
        eprint_message(msg!("authorship-left-alone", paths = checkpoint::format_paths(&preview.marked_as_mine)));
    }
}

/// Fails if the rewind is refused. Otherwise it rewinds, unless this is a dry run, and returns how it moved git.
fn check_and_apply(
    flags: &RewindFlags,
    preview: &RestorePreview,
    git: &GitRewindPlan,
    to: EntryId,
    checkpoints: &mut CheckpointManager,
    log: &mut SessionLog,
) -> Result<Vec<GitMove>> {
    if let Some(refusal) = &preview.refusal {
        bail!(refusal.clone());
    }
    if !preview.conflicts.is_empty() && !flags.force {
        bail!(msg!("cli-rewind-conflicts", paths = checkpoint::format_paths(&preview.conflicts)));
    }
    let git_moves = git.chosen_moves(flags.scope(), flags.git.then_some(true))?;
    if flags.dry_run {
        return Ok(Vec::new());
    }
    let choices: Vec<_> = preview.conflicts.iter().map(|path| (path.clone(), ConflictChoice::Overwrite)).collect();
    let notes = Vec::from_iter(git.note(&git_moves));
    let options =
        RewindOptions { to, scope: flags.scope(), conflict_choices: &choices, notes, git_moves: git_moves.clone() };
    let blocked = git.move_and_then(&git_moves, || checkpoints.rewind(log, options))?.blocked;
    ensure!(blocked.is_empty(), msg!("cli-rewind-blocked", paths = checkpoint::format_paths(&blocked)));
    Ok(git_moves)
}

/// This goes to standard error, because scripts read each line of the output as a file.
fn report_git(crossings: &[GitCrossing], moves: &[GitMove]) {
    for crossing in crossings {
        if let Some(made) = moves.iter().find(|made| made.repository == crossing.repository) {
            eprint_message(made.describe_done());
        } else {
            eprint_message(crossing.describe());
            if let Some(offer) = &crossing.offer {
                eprint_message(msg!("git-cli-offer", offer = offer.describe_offer()));
            }
            if let Some(obstacle) = &crossing.obstacle {
                eprint_message(msg!("git-not-offered", obstacle = obstacle));
            }
        }
        if !crossing.events.is_empty() {
            eprint_message(msg!("git-crossed", events = Message::list(crossing.events.clone())));
        }
    }
}

fn crossing_json(crossing: &GitCrossing, moves: &[GitMove]) -> Value {
    json!({
        "repository": crossing.repository.to_string_lossy(),
        "now": crossing.now,
        "then": crossing.then,
        "events": crossing.events,
        "can_move": crossing.offer.is_some(),
        "obstacle": crossing.obstacle,
        "moved": moves.iter().any(|made| made.repository == crossing.repository),
    })
}

fn is_conflict(preview: &RestorePreview, file: &FileDiff) -> bool {
    preview.conflicts.binary_search(&file.path).is_ok()
}

pub fn print_preview(preview: &RestorePreview) -> Result<()> {
    for file in &preview.files {
        let mut line = format!("{}  {}", file.effect.label().localized(), one_line(&file.path.to_string_lossy()));
        if is_conflict(preview, file) {
            line += &format!("  {}", tr!("cli-rewind-conflict-mark"));
            line.extend(file.remark.iter().map(|remark| format!("  {}", one_line(&remark.localized()))));
        }
        print(&line)?;
    }
    for (path, reason) in &preview.uncaptured {
        let path = RestorePreview::uncaptured_label(path);
        print(&one_line(&tr!("cli-rewind-not-captured", path = path, reason = reason)))?;
    }
    Ok(())
}

fn preview_json(preview: &RestorePreview, entry: EntryId, was_applied: bool) -> Value {
    json!({
        "entry": entry,
        "applied": was_applied,
        "files": files_json(preview),
        "conflicts": path_strings(&preview.conflicts),
        "not_captured": uncaptured_json(preview),
        "marked_as_mine": path_strings(&preview.marked_as_mine),
    })
}

pub fn files_json(preview: &RestorePreview) -> Value {
    let file_json = |file: &FileDiff| {
        json!({
            "path": file.path.to_string_lossy(),
            "action": file.effect.name(),
            "conflict": is_conflict(preview, file),
            "remark": file.remark,
            "diff": file.diff.as_ref().map(|diff| &diff.patch),
        })
    };
    preview.files.iter().map(file_json).collect()
}

pub fn uncaptured_json(preview: &RestorePreview) -> Value {
    preview.uncaptured.iter().map(|(path, reason)| json!({"path": path, "reason": reason})).collect()
}
