//! Carries out a rewind, all or nothing: it saves the present files, writes a crash journal, restores the old files,
//! and then logs the rewind.
//!
//! The log entry is what commits a rewind. Without it the files are rolled back, at once or at the next start.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::authors::FolderAuthor;
use super::disk::{CheckedFolders, WorkspaceDisk};
use super::journal::CrashJournal;
use super::moves::WholeMove;
use super::net_changes::NetFileChanges;
use super::plan::{RestorePlan, RestoreStep};
use super::store::CheckpointStore;
use super::{CheckpointManager, REWIND_JOURNAL_EXTENSION, journals_dir, restore};
use crate::config::{CheckpointLimits, Paths};
use crate::i18n::{Context, Message, msg};
use crate::protocol::{
    ConflictChoice, EntryBody, EntryId, FileChange, FileChanges, GitMove, Note, RawPath, RewindRecord, RewindScope,
};
use crate::session::{self, AncestryKind, SessionLog, now};
use crate::sorting::CompactSort;
use crate::text::format;

const MAX_PATHS_SHOWN: usize = 20;
/// These two begin the notes that tell the model when the files no longer agree with the conversation.
const CHAT_ONLY_NOTE: &str = "The chat was rewound but the files were not. These are not as you left them";
const FILES_ONLY_NOTE: &str = "The user restored these files to another state, so read them again";

/// Where to rewind to, and how.
pub struct RewindOptions<'a> {
    pub to: EntryId,
    pub scope: RewindScope,
    /// The user's choice for each file that they have edited since. A conflict without a choice fails the rewind.
    pub conflict_choices: &'a [(RawPath, ConflictChoice)],
    /// Notes for the model, which are logged with the rewind.
    pub notes: Vec<Note>,
    /// How git has been moved for this rewind, which is logged with it.
    pub git_moves: Vec<GitMove>,
}

/// What a rewind did to the files.
#[derive(Default)]
pub struct RewindOutcome {
    /// The number of files that were restored.
    pub restored: usize,
    /// The paths at which the user's own version stays: conflicts that they kept, and what they marked as theirs.
    pub kept: Vec<RawPath>,
    /// The paths that could not be written because something else is in their place.
    pub blocked: Vec<RawPath>,
}

/// The content of a rewind's crash journal.
#[derive(Serialize, Deserialize)]
struct RewindIntent {
    /// The last entry of the log before the rewind. A rewind or a revert after it means that it was committed.
    last_entry: EntryId,
    changes: Vec<FileChange>,
    #[serde(default)]
    moves: Vec<WholeMove>,
    /// The paths that the user agreed to overwrite even if they cannot be saved first.
    #[serde(skip)]
    expendable: HashSet<RawPath>,
}

impl RewindIntent {
    /// Returns the paths that something else was in the way of.
    fn apply(&self, disk: &WorkspaceDisk, store: &CheckpointStore) -> Result<Vec<RawPath>> {
        // The moves come first, because they empty folders that the changes remove.
        self.moves.iter().try_for_each(|rename| rename.apply(disk))?;
        restore::apply(disk, store, &self.changes)
    }

    fn roll_back(&self, disk: &WorkspaceDisk, store: &CheckpointStore) -> Result<()> {
        self.moves.iter().try_for_each(|rename| rename.reversed().apply(disk))?;
        restore::revert(disk, store, &self.changes)
    }

    fn written_paths(&self) -> Vec<RawPath> {
        let moved = self.moves.iter().flat_map(|rename| [&rename.from, &rename.to]);
        self.changes.iter().map(|change| &change.path).chain(moved).cloned().collect()
    }
}

impl CheckpointManager {
    pub fn rewind(&mut self, log: &mut SessionLog, options: RewindOptions) -> Result<RewindOutcome> {
        let RewindOptions { to, scope, conflict_choices, mut notes, git_moves } = options;
        let tree = log.tree();
        let destination = tree.position(to).context(msg!("checkpoint-no-such-entry"))?;
        let route = tree.route(tree.head(), Some(destination), AncestryKind::Files);
        if scope == RewindScope::Chat {
            let differing: Vec<_> = NetFileChanges::of(&route).transitions.into_keys().collect();
            add_note(&mut notes, CHAT_ONLY_NOTE, &differing);
            log_rewind(log, FileChanges::default(), to, scope, notes, git_moves)?;
            return Ok(RewindOutcome::default());
        }

        let RestorePlan { steps, moves, anticipated, marked_as_mine, .. } = self.plan_restore(&route);
        let (steps, mut kept) = resolve_conflicts(steps, conflict_choices)?;
        kept.extend(marked_as_mine);
        kept.sort();
        kept.dedup();
        let user_edits = user_edits(&steps, anticipated);
        if steps.is_empty() && moves.is_empty() {
            log_rewind(log, user_edits, to, scope, notes, git_moves)?;
            return Ok(RewindOutcome { kept, ..Default::default() });
        }
        let unsavable_steps = steps.iter().filter(|step| step.unsavable.is_some());
        let expendable = unsavable_steps.map(|step| step.change.path.clone()).collect();
        let changes: Vec<_> = steps.into_iter().map(|step| step.change).collect();
        let file_changes = changes.iter().filter(|change| !change.is_of_a_folder());
        let mut file_paths: Vec<_> = file_changes.map(|change| change.path.clone()).collect();
        file_paths.extend(moves.iter().map(|rename| rename.to.clone()));
        if scope == RewindScope::Files {
            add_note(&mut notes, FILES_ONLY_NOTE, &file_paths);
        }
        let intent = RewindIntent { last_entry: log.last_id(), changes, moves, expendable };
        let blocked = self.carry_out(&intent, || {
            log_rewind(log, user_edits, to, scope, notes, git_moves)?;
            log.sync();
            Ok(())
        })?;
        Ok(RewindOutcome { restored: file_paths.len().saturating_sub(blocked.len()), kept, blocked })
    }

    /// Writes the files and then calls `commit`. If either fails, the files are rolled back.
    /// Returns the paths that something else was in the way of.
    ///
    /// `commit` logs an entry after `last_entry`, and waits until it is on the disk, since the journal is removed next.
    pub(super) fn restore_atomically(
        &mut self,
        last_entry: EntryId,
        changes: Vec<FileChange>,
        commit: impl FnOnce() -> Result<()>,
    ) -> Result<Vec<RawPath>> {
        self.carry_out(&RewindIntent { last_entry, changes, moves: Vec::new(), expendable: HashSet::new() }, commit)
    }

    /// Restores as one more author in the folder, so that no call of another session is blamed for it.
    fn carry_out(&mut self, intent: &RewindIntent, commit: impl FnOnce() -> Result<()>) -> Result<Vec<RawPath>> {
        self.complete_abandoned_calls();
        let author = FolderAuthor::begin(&self.paths, Some(intent.written_paths()));
        let outcome = self.restore_or_roll_back(intent, commit);
        author.end();
        outcome
    }

    fn restore_or_roll_back(
        &mut self,
        intent: &RewindIntent,
        commit: impl FnOnce() -> Result<()>,
    ) -> Result<Vec<RawPath>> {
        let (_gc_lock, journal) = self.prepare(intent).map_err(|error| self.handle_damage(error))?;
        let disk = self.disk.clone();
        let store = self.store()?;
        let result = intent.apply(&disk, store).and_then(|blocked| {
            commit()?;
            Ok(blocked)
        });
        if let Err(cause) = &result {
            // If the rollback fails too, the journal stays for the next start.
            intent.roll_back(&disk, store).with_context(|| msg!("checkpoint-rollback-postponed", cause = cause))?;
        }
        journal.remove();
        result.context(msg!("checkpoint-nothing-changed"))
    }

    /// Checks that the rewind is possible, saves what it will overwrite, and writes its journal.
    /// Returns the journal, after the lock that keeps the contents from being collected.
    fn prepare(&mut self, intent: &RewindIntent) -> Result<(File, CrashJournal)> {
        let gc_lock = self.store()?.lock_against_gc()?;
        self.check_folders_replaceable(&intent.changes)?;
        let mut checked = CheckedFolders::default();
        for change in &intent.changes {
            let saved = self.capture_next(&change.path, &mut checked)?;
            match saved.skip() {
                Some(_) if intent.expendable.contains(&change.path) => {}
                Some(skip) => {
                    bail!(msg!("checkpoint-cannot-save-first", path = change.path.display(), reason = skip.label()))
                }
                None => ensure!(saved == change.before, msg!("checkpoint-just-changed", path = change.path.display())),
            }
        }
        // This comes second, because a file that was just saved may hold the content for another path.
        self.check_contents(&intent.changes, |store, id| Ok(store.get(id)?.is_some()))?;
        self.store()?.flush()?;
        let journal = CrashJournal::begin(self.journal_path(REWIND_JOURNAL_EXTENSION), intent)?;
        journal.flush()?;
        Ok((gc_lock, journal))
    }
}

/// Rolls back every rewind in this workspace that a crash interrupted, and returns a warning for each.
pub fn recover_interrupted_rewinds(paths: &Paths, limits: CheckpointLimits) -> Vec<Message> {
    let Ok(entries) = fs::read_dir(journals_dir(paths)) else { return Vec::new() };
    let mut warnings = Vec::new();
    for entry in entries.filter_map(Result::ok) {
        let path = entry.path();
        if path.extension().is_none_or(|extension| extension != REWIND_JOURNAL_EXTENSION) {
            continue;
        }
        match roll_back_if_interrupted(paths, limits, &path) {
            Ok(false) => {}
            Ok(true) => warnings.push(msg!("checkpoint-rewind-rolled-back")),
            Err(error) => warnings.push(msg!("checkpoint-cannot-roll-back", cause = &error, path = path.display())),
        }
    }
    warnings
}

/// Returns whether the journal's rewind had to be rolled back.
fn roll_back_if_interrupted(paths: &Paths, limits: CheckpointLimits, journal_path: &Path) -> Result<bool> {
    let Some((journal, intent)) = CrashJournal::open_abandoned::<RewindIntent>(journal_path) else { return Ok(false) };
    let session_id = journal_path.file_stem().unwrap_or_default().to_string_lossy();
    let log = SessionLog::read(session::log_path(paths, &session_id), &mut Vec::new());
    let was_committed = log.as_ref().is_ok_and(|log| {
        log.entries().iter().any(|entry| entry.id > intent.last_entry && commits_a_restore(entry.body()))
    });
    if !was_committed {
        let mut checkpoints = match &log {
            Ok(log) => CheckpointManager::for_log(paths, limits, log),
            Err(_) => CheckpointManager::new(paths, limits, &session_id),
        };
        let disk = checkpoints.disk.clone();
        intent.roll_back(&disk, checkpoints.store()?)?;
    }
    journal.remove();
    Ok(!was_committed)
}

fn commits_a_restore(body: &EntryBody) -> bool {
    matches!(body, EntryBody::Rewind(_) | EntryBody::Files(FileChanges { revert: Some(_), .. }))
}

/// Returns the steps to take, and the paths for which the user keeps their own version.
fn resolve_conflicts(
    steps: Vec<RestoreStep>,
    choices: &[(RawPath, ConflictChoice)],
) -> Result<(Vec<RestoreStep>, Vec<RawPath>)> {
    let choices: HashMap<_, _> = choices.iter().map(|(path, choice)| (path, *choice)).collect();
    let mut accepted = Vec::new();
    let mut kept = Vec::new();
    let mut undecided = Vec::new();
    for step in steps {
        let choice = choices.get(&step.change.path);
        if step.is_conflict && choice.is_none() {
            undecided.push(step.change.path);
        } else if step.is_conflict && choice == Some(&ConflictChoice::KeepMine) {
            kept.push(step.change.path);
        } else {
            accepted.push(step);
        }
    }
    ensure!(undecided.is_empty(), msg!("checkpoint-unresolved-conflicts", paths = format_paths(&undecided)));
    Ok((accepted, kept))
}

/// Returns how the disk differs from the log at the paths that the rewind settles: the user's edits that the steps
/// overwrite, and those that anticipated the rewind.
fn user_edits(steps: &[RestoreStep], anticipated: Vec<FileChange>) -> FileChanges {
    // The user has not agreed to overwrite these, so a later rewind that crosses them has to ask.
    let contested = anticipated.iter().map(|change| change.path.clone()).collect();
    let mut edits = anticipated;
    for RestoreStep { change, expected, .. } in steps {
        if change.before != *expected {
            edits.push(FileChange {
                path: change.path.clone(),
                before: expected.clone(),
                after: change.before.clone(),
            });
        }
    }
    edits.compact_sort_by(|a, b| a.path.cmp(&b.path));
    FileChanges { changes: edits, contested, ..Default::default() }
}

/// Appends the rewind to the log. The user's edits are first added to the branch that is being left,
/// so that undoing the rewind brings them back.
fn log_rewind(
    log: &mut SessionLog,
    user_edits: FileChanges,
    to: EntryId,
    scope: RewindScope,
    notes: Vec<Note>,
    git: Vec<GitMove>,
) -> Result<()> {
    if !user_edits.changes.is_empty() {
        log.append(EntryBody::Files(user_edits), now())?;
    }
    let from = log.branch().last().map_or(to, |entry| entry.id);
    let (chat_parent, files_parent) = match scope {
        RewindScope::Both => (to, to),
        RewindScope::Chat => (to, from),
        RewindScope::Files => (from, to),
    };
    log.append_under(
        chat_parent,
        EntryBody::Rewind(RewindRecord { from, files: files_parent, scope, notes, git }),
        now(),
    )
}

/// Adds a note about `paths` for the model, unless there are none.
fn add_note(notes: &mut Vec<Note>, text: &str, paths: &[RawPath]) {
    if !paths.is_empty() {
        notes.push(Note::new(Note::REWIND, format!("{text}: {}", format_paths(paths))));
    }
}

/// Lists the first few paths, and says how many more there are.
pub fn format_paths(paths: &[RawPath]) -> Message {
    format::truncated_list(paths.iter().map(|path| path.display().to_string()), MAX_PATHS_SHOWN)
}
