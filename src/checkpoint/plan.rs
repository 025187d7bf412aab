//! Plans a rewind by comparing a route's net changes with the disk.
//! The plan says what would be written, what conflicts with the user's edits, and what cannot be restored.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::disk::{CheckedFolders, is_cache_folder, parent_folders};
use super::moves::WholeMove;
use super::net_changes::{FileTransition, NetFileChanges, NetMove};
use super::store::{self, CheckpointStore};
use super::{CheckpointManager, format_paths};
use crate::i18n::{Message, msg};
use crate::protocol::{ContentId, FileChange, FileDiff, FileEffect, FileState, RawPath, RestorePreview, SkipReason};
use crate::session::TreeRoute;
use crate::sorting::CompactSort;
use crate::text::redact::Secrets;

const NEW_FOLDER_MODE: u32 = 0o755;
/// About what a content takes in the store besides its own bytes.
const BYTES_PER_ROW: u64 = 512;

/// What a rewind would do to the disk.
#[derive(Default)]
pub struct RestorePlan {
    /// The steps are sorted by path.
    pub steps: Vec<RestoreStep>,
    pub moves: Vec<WholeMove>,
    /// The user's edits that have already brought a path to where the rewind would take it.
    pub anticipated: Vec<FileChange>,
    pub marked_as_mine: Vec<RawPath>,
    uncaptured: BTreeMap<String, Message>,
}

/// What a rewind would do to one path.
pub struct RestoreStep {
    /// `before` is what is on the disk now, and `after` is what the rewind would put there.
    pub change: FileChange,
    /// What should be on the disk now, according to the log.
    pub expected: FileState,
    /// Whether the step would overwrite something that the agent may not have written, or that cannot be saved first.
    pub is_conflict: bool,
    /// Why what is on the disk now cannot be saved first, if it cannot.
    pub unsavable: Option<SkipReason>,
    is_contested: bool,
}

impl RestoreStep {
    /// Says why the step is a conflict, unless the reason is the usual one: the user's own edit.
    fn conflict_remark(&self) -> Option<Message> {
        match self.unsavable {
            Some(skip) => Some(msg!("checkpoint-remark-unsavable", reason = skip.label())),
            None => self.is_contested.then(|| msg!("checkpoint-remark-contested")),
        }
    }
}

impl CheckpointManager {
    /// The route has to start at the head of this session.
    pub fn plan_restore(&mut self, route: &TreeRoute) -> RestorePlan {
        self.forget_replaced_store();
        let mut net = NetFileChanges::with_unlogged(route, self.waiting_changes().as_ref());
        self.correct_what_is_not_gone(&mut net);
        let moves = self.take_possible_moves(&mut net);
        let marked_as_mine = net.marked_as_mine.into_iter().collect();
        let mut plan = RestorePlan { moves, marked_as_mine, uncaptured: net.uncaptured, ..Default::default() };
        let mut checked = CheckedFolders::default();
        for (path, transition) in net.transitions {
            if self.disk.contains(&path) {
                let (on_disk, _) = self.disk.read_next(&path, &mut checked);
                self.plan_path(path, transition, on_disk, &mut plan);
            }
        }
        // A store that cannot be read is reported by the checks that come before a preview or a rewind.
        let _ = self.leave_out_dropped_contents(&mut plan).and_then(|()| self.mark_what_has_no_room(&mut plan));
        self.add_missing_folders(&mut plan.steps);
        plan
    }

    /// Something that the log takes to be gone may have been left by an earlier rewind, or made again.
    fn correct_what_is_not_gone(&self, net: &mut NetFileChanges) {
        for (path, skip) in net.gone.iter().filter(|(path, _)| self.disk.fingerprint(path).is_ok()) {
            for name in names_of(path) {
                if let Some(reason) = net.uncaptured.get_mut(&name) {
                    *reason = skip.label().into();
                }
            }
        }
    }

    /// Returns the moves that the disk allows, and takes what they settle out of `net`.
    fn take_possible_moves(&self, net: &mut NetFileChanges) -> Vec<WholeMove> {
        let mut moves = Vec::new();
        for NetMove { rename, was_edited } in std::mem::take(&mut net.moves) {
            if !rename.is_possible(&self.disk) {
                continue;
            }
            let [name, folder_name] = names_of(&rename.to);
            let is_unwatched_folder = net.uncaptured.contains_key(&folder_name);
            for path in [&rename.from, &rename.to] {
                net.remove_transitions_under(path);
                for name in names_of(path) {
                    net.uncaptured.remove(&name);
                }
            }
            if was_edited || is_unwatched_folder {
                let name = if is_unwatched_folder { folder_name } else { name };
                net.uncaptured.insert(name, msg!("checkpoint-moved-as-it-is"));
            }
            moves.push(rename);
        }
        moves
    }

    fn plan_path(&self, path: RawPath, transition: FileTransition, on_disk: FileState, plan: &mut RestorePlan) {
        let FileTransition { from, to, logged_ms, discards_user_edit, is_contested, .. } = transition;
        if on_disk == to {
            // A folder may just have been left by an earlier rewind, because it was not empty.
            if on_disk != from && from.skip().is_none() && !on_disk.is_folder() {
                plan.anticipated.push(FileChange { path, before: from, after: on_disk });
            }
            return;
        }
        let unsavable = on_disk.skip();
        if let Some(skip) = unsavable
            && to == FileState::Absent
        {
            // Deleting it would bring nothing back, and could not be undone.
            plan.uncaptured.insert(path.display().to_string(), msg!("checkpoint-now-skipped", reason = skip.label()));
            return;
        }
        // If the step's outcome was not captured, only the time can tell whether the file still holds it.
        let is_as_logged = match from {
            FileState::Skipped(_) => self.disk.fingerprint(&path).is_ok_and(|found| found.changed_ms() <= logged_ms),
            _ => on_disk == from,
        };
        let is_edited = !is_as_logged || (discards_user_edit && on_disk != FileState::Absent);
        plan.steps.push(RestoreStep {
            change: FileChange { path, before: on_disk, after: to },
            expected: from,
            is_conflict: is_edited || is_contested || unsavable.is_some(),
            unsavable,
            is_contested,
        });
    }

    /// Names the paths whose saved content was dropped to make room, so that the rest can still be restored.
    /// Content that is missing although the store should have it stays in the plan, which is then refused.
    fn leave_out_dropped_contents(&mut self, plan: &mut RestorePlan) -> Result<()> {
        // What a rewind overwrites is saved first, so a renamed file supplies its own content.
        let on_disk: HashSet<_> = plan.steps.iter().filter_map(|step| step.change.before.content()).collect();
        let mut missing = HashSet::new();
        for id in plan.steps.iter().filter_map(|step| step.change.after.content()) {
            if !on_disk.contains(&id) && !self.store()?.has(id)? {
                missing.insert(id);
            }
        }
        if missing.is_empty() {
            return Ok(());
        }
        let retained = self.store()?.retained_ids()?;
        plan.steps.retain(|RestoreStep { change, .. }| {
            let was_dropped = change.after.content().is_some_and(|id| missing.contains(&id) && !retained.contains(&id));
            if was_dropped {
                plan.uncaptured.insert(change.path.display().to_string(), msg!("checkpoint-content-gone"));
            }
            !was_dropped
        });
        Ok(())
    }

    /// Makes a conflict of each step that overwrites a file for which the store has no room. Small files fit first.
    fn mark_what_has_no_room(&mut self, plan: &mut RestorePlan) -> Result<()> {
        let mut unsaved = Vec::new();
        for step in &mut plan.steps {
            if let Some(id) = step.change.before.content()
                && !self.store()?.has(id)?
            {
                let size = self.disk.fingerprint(&step.change.path).map_or(0, |fingerprint| fingerprint.size);
                unsaved.push((size.saturating_add(BYTES_PER_ROW), step));
            }
        }
        if unsaved.is_empty() {
            return Ok(());
        }
        unsaved.compact_sort_by_key(|(size, _)| *size);
        let mut room = self.store()?.room()?;
        for (size, step) in unsaved {
            if size > room {
                step.is_conflict = true;
                step.unsavable = Some(SkipReason::StoreFull);
            }
            room = room.saturating_sub(size);
        }
        Ok(())
    }

    /// Adds a step for each folder above a restored path that the user has removed, or replaced with something else.
    fn add_missing_folders(&self, steps: &mut Vec<RestoreStep>) {
        let planned: HashSet<&Path> = steps.iter().map(|step| &*step.change.path).collect();
        let mut seen = HashSet::new();
        let mut folders = Vec::new();
        for step in steps.iter().filter(|step| step.change.after != FileState::Absent) {
            let unseen = parent_folders(&step.change.path).take_while(|folder| seen.insert(*folder));
            folders.extend(unseen.filter(|folder| !planned.contains(folder)).map(RawPath::new));
        }
        folders.sort();
        let mut checked = CheckedFolders::default();
        for path in folders.into_iter().filter(|folder| self.disk.contains(folder)) {
            let (on_disk, _) = self.disk.read_next(&path, &mut checked);
            let is_conflict = match on_disk {
                FileState::Absent => false,
                FileState::File { .. } | FileState::Link(_) => true,
                FileState::Folder { .. } | FileState::Skipped(_) => continue,
            };
            let expected = FileState::Folder { mode: NEW_FOLDER_MODE };
            let change = FileChange { path, before: on_disk, after: expected.clone() };
            steps.push(RestoreStep { change, expected, is_conflict, unsavable: None, is_contested: false });
        }
        steps.compact_sort_by(|a, b| a.change.path.cmp(&b.change.path));
    }

    /// Turns the plan into what the user is shown before confirming.
    pub fn preview_restore(&mut self, plan: RestorePlan, secrets: &Secrets) -> RestorePreview {
        let conflicts =
            plan.steps.iter().filter(|step| step.is_conflict).map(|step| step.change.path.clone()).collect();
        let mut remarks: HashMap<_, _> =
            plan.steps.iter().filter_map(|step| Some((step.change.path.clone(), step.conflict_remark()?))).collect();
        let changes: Vec<_> = plan.steps.into_iter().map(|step| step.change).collect();
        let on_disk: HashSet<_> = changes.iter().filter_map(|change| change.before.content()).collect();
        let checked = self
            .check_folders_replaceable(&changes)
            .and_then(|()| self.check_contents(&changes, |store, id| Ok(store.has(id)? || on_disk.contains(&id))));

        let mut files = self.diffs(&changes, secrets);
        for file in &mut files {
            file.remark = remarks.remove(&file.path).or(file.remark.take());
        }
        for WholeMove { from, to } in plan.moves {
            let remark = Some(msg!("checkpoint-remark-moved", path = from.display()));
            files.push(FileDiff { path: to, effect: FileEffect::Create, remark, diff: None });
        }
        files.compact_sort_by(|a, b| a.path.cmp(&b.path));
        let refusal = checked.err().map(|error| self.describe_refusal(&error));
        let uncaptured = plan.uncaptured.into_iter().collect();
        RestorePreview { files, conflicts, uncaptured, marked_as_mine: plan.marked_as_mine, refusal }
    }

    /// A preview changes nothing, so it only names a damaged store.
    fn describe_refusal(&self, error: &anyhow::Error) -> Message {
        if !store::is_damage(error) {
            return error.into();
        }
        msg!("checkpoint-store-damaged", path = CheckpointStore::path(&self.paths.checkpoints_dir()).display())
    }

    /// Fails if a folder has to give way to a file but holds something that the rewind would not remove.
    /// `changes` must be sorted by path.
    pub(super) fn check_folders_replaceable(&self, changes: &[FileChange]) -> Result<()> {
        let is_planned =
            |path: &Path| changes.binary_search_by(|change| change.path.as_os_str().cmp(path.as_os_str())).is_ok();
        let folders: Vec<_> = changes.iter().filter(|change| change.before.is_folder()).collect();
        for replaced in folders.iter().filter(|change| !change.is_of_a_folder()) {
            for folder in folders.iter().filter(|folder| folder.path.starts_with(&replaced.path)) {
                let Ok(entries) = fs::read_dir(self.disk.root.join(&folder.path)) else { continue };
                for entry in entries.filter_map(Result::ok) {
                    let path = folder.path.join(entry.file_name());
                    if !is_planned(&path) && !is_cache_folder(&entry.path()) {
                        bail!(msg!("checkpoint-in-the-way", path = path.display(), file = replaced.path.display()));
                    }
                }
            }
        }
        Ok(())
    }

    /// Fails unless `is_available` accepts every content that `changes` would write.
    pub(super) fn check_contents(
        &mut self,
        changes: &[FileChange],
        is_available: impl Fn(&CheckpointStore, ContentId) -> Result<bool>,
    ) -> Result<()> {
        let mut missing = Vec::new();
        for change in changes {
            if let Some(id) = change.after.content()
                && !is_available(self.store()?, id)?
            {
                missing.push(change.path.clone());
            }
        }
        ensure!(missing.is_empty(), msg!("checkpoint-contents-gone", paths = format_paths(&missing)));
        Ok(())
    }
}

/// Returns the two names that a path may have among what is not captured: as a file, and as a folder.
fn names_of(path: &Path) -> [String; 2] {
    [path.display().to_string(), format!("{}/", path.display())]
}
