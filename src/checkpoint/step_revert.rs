//! Works out the revert of one step, by a three-way merge of what the step found, what it left, and what is there now.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::diffs::UnstoredContents;
use super::disk::{content_id, parent_folders};
use super::net_changes::NetFileChanges;
use super::review::find_renames;
use super::{CheckpointManager, Revert, format_paths};
use crate::i18n::{Context, Message, msg};
use crate::protocol::{
    ContentId, Entry, EntryId, FileChange, FileState, Note, RawPath, RestorePreview, RevertConflict,
    RevertConflictPolicy, RevertKind, StepNaming, StepRevertPreview,
};
use crate::session::{StepChanges, TreeRoute};
use crate::text::encoding::Charset;
use crate::text::format;
use crate::text::merge::{self, MarkerLabels, MergeOutcome};
use crate::text::redact::Secrets;

const NEW_FOLDER_MODE: u32 = 0o755;
const MAX_LINES_NAMED: usize = 6;
const NOTE_REVERTED: &str = "The user reverted an earlier change and kept the later ones. Do not make it again unless \
    asked. Read these files again before you edit them";
const NOTE_MARKERS: &str = "These now have conflict markers";
const NOTE_SKIPPED: &str = "These had a conflict and were left as they were";

/// What reverting one step, or keeping a branch, would do to the disk as it is now.
#[derive(Default)]
pub struct StepRevertPlan {
    pub(super) purpose: MergePurpose,
    pub(super) changes: BTreeMap<RawPath, FileChange>,
    /// The results of merges, which the store does not have yet.
    pub(super) merged: UnstoredContents,
    pub(super) conflicts: Vec<PlannedConflict>,
    pub(super) uncaptured: BTreeMap<String, Message>,
    /// The paths with a change that stays, because the user has marked it as their own.
    pub(super) marked_as_mine: Vec<RawPath>,
}

/// It decides how a conflict is worded.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum MergePurpose {
    #[default]
    Revert,
    Keep,
}

/// What became of the paths that had a conflict.
pub struct SettledConflicts {
    pub marked: Vec<RawPath>,
    pub skipped: Vec<RawPath>,
}

pub(super) struct PlannedConflict {
    pub(super) path: RawPath,
    pub(super) reason: Message,
    /// For a text file: its state now, and its merged bytes with conflict markers.
    pub(super) with_markers: Option<(FileState, Vec<u8>)>,
}

impl CheckpointManager {
    pub fn plan_step_revert(&mut self, step: &StepChanges) -> Result<StepRevertPlan> {
        let route =
            TreeRoute { up: step.own.iter().rev().collect(), down: Vec::new(), user_paths: step.user_paths.clone() };
        let net = NetFileChanges::for_revert(&route);
        let mut changes = Vec::new();
        for (path, transition) in net.transitions {
            // A marked change between two calls of one reply would be taken back with them.
            let discards_marked_change = transition.discards_user_edit && net.marked_as_mine.contains(&path);
            if !discards_marked_change && self.disk.contains(&path) {
                changes.push(FileChange { path, before: transition.to, after: transition.from });
            }
        }
        let marked_as_mine = net.marked_as_mine.into_iter().collect();
        let mut plan = StepRevertPlan { uncaptured: net.uncaptured, marked_as_mine, ..Default::default() };

        let mut moved_paths = HashSet::new();
        for (deletion, creation) in find_renames(self, &changes) {
            if self.is_edited_since_move(deletion, creation) {
                self.plan_revert_of_move(&mut plan, deletion, creation)?;
                moved_paths.extend([deletion.path.clone(), creation.path.clone()]);
            }
        }
        changes.retain(|change| !moved_paths.contains(&change.path));
        self.follow_later_moves(&mut changes, &step.later);
        for FileChange { path, before, after } in changes {
            self.plan_revert_of_path(&mut plan, path, after, before)?;
        }
        self.keep_folders_in_use(&mut plan);
        self.add_missing_parents(&mut plan);
        Ok(plan)
    }

    pub fn preview_step_revert(
        &mut self,
        step: &StepChanges,
        plan: &StepRevertPlan,
        secrets: &Secrets,
    ) -> StepRevertPreview {
        let mut preview = self.preview_merge(step.entry, step.number, plan, secrets);
        preview.plan.refusal =
            (plan.changes.is_empty() && plan.conflicts.is_empty()).then(|| plan.why_nothing_is_left());
        preview
    }

    pub fn preview_merge(
        &mut self,
        entry: EntryId,
        number: usize,
        plan: &StepRevertPlan,
        secrets: &Secrets,
    ) -> StepRevertPreview {
        let changes: Vec<_> = plan.changes.values().cloned().collect();
        let mut conflicts = Vec::new();
        for PlannedConflict { path, reason, with_markers } in &plan.conflicts {
            let hunks = with_markers.as_ref().map(|(_, bytes)| secrets.redact(&merge::conflict_hunks(bytes)).into());
            conflicts.push(RevertConflict { path: path.clone(), reason: reason.clone(), hunks });
        }
        let plan = RestorePreview {
            files: self.diffs_with(&changes, &plan.merged, secrets),
            uncaptured: plan.uncaptured.clone().into_iter().collect(),
            marked_as_mine: plan.marked_as_mine.clone(),
            ..Default::default()
        };
        StepRevertPreview { entry, number, plan, conflicts }
    }

    /// `left` is what the step left at the path, and `found` what was there before it.
    pub(super) fn plan_revert_of_path(
        &mut self,
        plan: &mut StepRevertPlan,
        path: RawPath,
        left: FileState,
        found: FileState,
    ) -> Result<()> {
        let (on_disk, bytes) = self.disk.read(&path);
        if on_disk == found {
            return Ok(());
        }
        if on_disk == left {
            plan.add_change(path, on_disk, found);
            return Ok(());
        }
        let (
            FileState::File { content: left_id, mode: left_mode },
            FileState::File { content: found_id, mode: found_mode },
            FileState::File { mode: disk_mode, .. },
            Some(bytes),
        ) = (&left, &found, &on_disk, bytes)
        else {
            // A file that the step made and that has been deleted since is already as it should be, so this one differs.
            let reason = match on_disk {
                FileState::Absent => msg!("revert-conflict-deleted"),
                _ if found == FileState::Absent && plan.purpose == MergePurpose::Keep => {
                    msg!("branch-conflict-deleted")
                }
                _ if found == FileState::Absent => msg!("revert-conflict-made-and-changed"),
                _ => msg!("revert-conflict-replaced"),
            };
            plan.conflicts.push(PlannedConflict { path, reason, with_markers: None });
            return Ok(());
        };
        let mode = if disk_mode == left_mode { *found_mode } else { *disk_mode };
        let left_bytes = self.stored_content(&path, *left_id)?;
        let found_bytes = self.stored_content(&path, *found_id)?;
        let (base, theirs) = match plan.purpose {
            MergePurpose::Revert => (msg!("revert-side-after"), msg!("revert-side-before")),
            MergePurpose::Keep => (msg!("branch-side-start"), msg!("branch-side-end")),
        };
        let labels = MarkerLabels {
            base: &base.to_string(),
            ours: &msg!("revert-side-now").to_string(),
            theirs: &theirs.to_string(),
        };
        match merge::merge(&left_bytes, &bytes, &found_bytes, &labels) {
            MergeOutcome::Clean(merged) => plan.add_merged(path, on_disk, merged, mode),
            MergeOutcome::Conflict(marked) => {
                // The markers are ASCII, which would be nonsense in the middle of UTF-16.
                let takes_markers = Charset::detect(&marked).is_some() && !marked.contains(&0);
                let reason = describe_overlap(&merge::conflict_lines(&bytes, &marked));
                let with_markers = takes_markers.then_some((on_disk, marked));
                plan.conflicts.push(PlannedConflict { path, reason, with_markers });
            }
            MergeOutcome::Binary => {
                plan.conflicts.push(PlannedConflict {
                    path,
                    reason: msg!("revert-conflict-binary"),
                    with_markers: None,
                });
            }
        }
        Ok(())
    }

    fn stored_content(&mut self, path: &RawPath, id: ContentId) -> Result<Vec<u8>> {
        let content = self.store()?.get(id)?;
        content.with_context(|| msg!("checkpoint-contents-gone", paths = path.display()))
    }

    fn is_edited_since_move(&self, deletion: &FileChange, creation: &FileChange) -> bool {
        let (at_new_path, _) = self.disk.read(&creation.path);
        let (at_old_path, _) = self.disk.read(&deletion.path);
        at_new_path.content().is_some() && at_new_path != creation.after && at_old_path == FileState::Absent
    }

    /// The file gets its old name back and keeps its later edits. On a conflict it stays under the new name.
    fn plan_revert_of_move(
        &mut self,
        plan: &mut StepRevertPlan,
        deletion: &FileChange,
        creation: &FileChange,
    ) -> Result<()> {
        let new_path = &creation.path;
        self.plan_revert_of_path(plan, new_path.clone(), creation.after.clone(), deletion.before.clone())?;
        if plan.conflicts.last().is_some_and(|conflict| conflict.path == *new_path) {
            return Ok(());
        }
        let (on_disk, _) = self.disk.read(new_path);
        let reverted = plan.changes.remove(new_path).map_or(on_disk.clone(), |change| change.after);
        plan.add_change(new_path.clone(), on_disk, FileState::Absent);
        plan.add_change(deletion.path.clone(), FileState::Absent, reverted);
        Ok(())
    }

    /// Gives each edit of a file that is no longer at its path the name that the later steps have moved it to.
    fn follow_later_moves(&mut self, changes: &mut [FileChange], later: &[Arc<Entry>]) {
        let is_edit = |change: &FileChange| change.before.content().is_some() && change.after.content().is_some();
        let has_gone = |change: &FileChange| self.disk.fingerprint(&change.path).is_err();
        let edits: Vec<_> = changes.iter_mut().filter(|change| is_edit(change) && has_gone(change)).collect();
        if edits.is_empty() {
            return;
        }
        let names = self.later_names(later);
        for edit in edits {
            if let Some(new_path) = names.get(&edit.path).filter(|path| self.disk.contains(path)) {
                edit.path = new_path.clone();
            }
        }
    }

    /// For each path that these entries move, the name that it has after the last of them.
    fn later_names(&mut self, entries: &[Arc<Entry>]) -> HashMap<RawPath, RawPath> {
        let mut names: HashMap<RawPath, RawPath> = HashMap::new();
        // Going backwards, the final name of a move's target is already known.
        for entry in entries.iter().rev() {
            let Some(files) = entry.as_file_changes() else { continue };
            let renames = find_renames(self, &files.changes);
            // The lines come last and so win, because a new file can be given the inode of a deleted one.
            let logged = files.moved.iter().map(|(old, new)| (old, new));
            let moves = logged.chain(renames.iter().map(|(deletion, creation)| (&deletion.path, &creation.path)));
            let moves: Vec<_> = moves.map(|(old, new)| (old.clone(), names.get(new).unwrap_or(new).clone())).collect();
            names.extend(moves);
        }
        names
    }

    /// A folder that the step made stays if anything else has been put in it since.
    pub(super) fn keep_folders_in_use(&self, plan: &mut StepRevertPlan) {
        let is_removal = |change: &&FileChange| change.before.is_folder() && !change.after.is_folder();
        let folders: Vec<_> = plan.changes.values().filter(is_removal).cloned().collect();
        // The deepest come first, because a folder that stays keeps its parent too.
        for folder in folders.into_iter().rev() {
            let Ok(entries) = fs::read_dir(self.disk.root.join(&folder.path)) else { continue };
            let is_removed = |name| {
                let change = plan.changes.get(&RawPath::new(folder.path.join(name)));
                change.is_some_and(|change| change.after == FileState::Absent)
            };
            if entries.filter_map(Result::ok).map(|entry| entry.file_name()).all(is_removed) {
                continue;
            }
            plan.changes.remove(&folder.path);
            if folder.after != FileState::Absent {
                let reason = msg!("revert-conflict-replaced");
                plan.conflicts.push(PlannedConflict { path: folder.path, reason, with_markers: None });
            }
        }
    }

    /// A file that comes back needs its folders, which a later step may have removed or replaced.
    pub(super) fn add_missing_parents(&self, plan: &mut StepRevertPlan) {
        let written = plan.changes.values().filter(|change| change.after != FileState::Absent);
        for path in written.map(|change| change.path.clone()).collect::<Vec<_>>() {
            let mut missing = Vec::new();
            let mut is_blocked = false;
            for folder in parent_folders(&path).map(RawPath::new) {
                let planned = plan.changes.get(&folder).map(|change| change.after.clone());
                match planned.unwrap_or_else(|| self.disk.read(&folder).0) {
                    FileState::Folder { .. } => {}
                    FileState::Absent => missing.push(folder),
                    FileState::File { .. } | FileState::Link(_) | FileState::Skipped(_) => is_blocked = true,
                }
            }
            if is_blocked {
                plan.changes.remove(&path);
                plan.conflicts.push(PlannedConflict {
                    path,
                    reason: msg!("revert-conflict-parent"),
                    with_markers: None,
                });
                continue;
            }
            for folder in missing {
                plan.add_change(folder, FileState::Absent, FileState::Folder { mode: NEW_FOLDER_MODE });
            }
        }
    }
}

impl StepRevertPlan {
    /// Settles the conflicts by `policy`. It fails if that refuses them, or if nothing is left to change.
    pub fn into_revert(mut self, step: &StepChanges, policy: RevertConflictPolicy) -> Result<Revert> {
        let SettledConflicts { marked, skipped } = self.settle_conflicts(policy);
        if policy == RevertConflictPolicy::Refuse && !skipped.is_empty() {
            bail!(msg!("revert-conflicts", paths = format_paths(&skipped)));
        }
        if self.changes.is_empty() {
            bail!(self.why_nothing_is_left());
        }

        let changes: Vec<_> = self.changes.into_values().collect();
        let mut paths: Vec<_> = changes.iter().filter(|change| !change.is_of_a_folder()).collect();
        if paths.is_empty() {
            paths = changes.iter().collect();
        }
        let paths = format_paths(&paths.into_iter().map(|change| change.path.clone()).collect::<Vec<_>>());
        let mut text = format!("{NOTE_REVERTED}: {paths}");
        let mut notice =
            vec![msg!("revert-done", step = StepNaming::Number.describe(step.number, step.entry), paths = paths)];
        if !marked.is_empty() {
            text += &format!("\n{NOTE_MARKERS}: {}", format_paths(&marked));
            notice.push(msg!("revert-done-markers", paths = format_paths(&marked)));
        }
        if !skipped.is_empty() {
            text += &format!("\n{NOTE_SKIPPED}: {}", format_paths(&skipped));
            notice.push(msg!("revert-done-skipped", paths = format_paths(&skipped)));
        }
        if !self.marked_as_mine.is_empty() {
            notice.push(msg!("authorship-left-alone", paths = format_paths(&self.marked_as_mine)));
        }
        let note = Note::new(Note::REVERT, text).with_notice(Message::sentences(notice));
        let new_contents = self.merged.into_values().collect();
        Ok(Revert { kind: RevertKind::Step(step.entry), changes, new_contents, note })
    }

    pub(super) fn settle_conflicts(&mut self, policy: RevertConflictPolicy) -> SettledConflicts {
        let mut marked = Vec::new();
        let mut skipped = Vec::new();
        for conflict in std::mem::take(&mut self.conflicts) {
            match conflict.with_markers {
                Some((on_disk @ FileState::File { mode, .. }, bytes)) if policy == RevertConflictPolicy::Markers => {
                    self.add_merged(conflict.path.clone(), on_disk, bytes, mode);
                    marked.push(conflict.path);
                }
                _ => skipped.push(conflict.path),
            }
        }
        SettledConflicts { marked, skipped }
    }

    fn why_nothing_is_left(&self) -> Message {
        if self.marked_as_mine.is_empty() {
            msg!("revert-nothing-left")
        } else {
            msg!("revert-only-marked", paths = format_paths(&self.marked_as_mine))
        }
    }

    fn add_change(&mut self, path: RawPath, before: FileState, after: FileState) {
        if before != after {
            self.changes.insert(path.clone(), FileChange { path, before, after });
        }
    }

    fn add_merged(&mut self, path: RawPath, before: FileState, bytes: Vec<u8>, mode: u32) {
        let content = content_id(&bytes);
        self.merged.insert(content, bytes);
        self.add_change(path, before, FileState::File { content, mode });
    }
}

fn describe_overlap(lines: &[usize]) -> Message {
    let numbers = format::truncated_list(lines.iter().map(usize::to_string), MAX_LINES_NAMED);
    msg!("revert-conflict-lines", count = lines.len(), numbers = numbers)
}
