//! The files of a branch that ran in a private copy: storing them, and merging them into the folder.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::disk::content_id;
use super::net_changes::NetFileChanges;
use super::step_revert::{MergePurpose, PlannedConflict, SettledConflicts, StepRevertPlan};
use super::store::CompressedContent;
use super::{CheckpointManager, format_paths};
use crate::i18n::msg;
use crate::private_copy::PathContent;
use crate::protocol::{Entry, FileChange, FileState, RawPath, RevertConflictPolicy, SkipReason};
use crate::session::TreeRoute;
use crate::sorting::CompactCollect;

/// What keeping a branch writes to the folder.
pub struct KeptFiles {
    /// These are sorted by path.
    pub changes: Vec<FileChange>,
    /// The results of merges, which the store does not have yet.
    pub new_contents: Vec<Vec<u8>>,
    pub conflicts: SettledConflicts,
}

impl CheckpointManager {
    /// Stores what a copy holds at one path. No file is too large for this, because the copy is about to go.
    pub fn store_content(&mut self, content: &PathContent) -> Result<FileState> {
        let (bytes, mode) = match content {
            PathContent::File { bytes, mode } => (bytes, *mode),
            PathContent::Symlink(target) => return Ok(FileState::Link(RawPath::new(target))),
            PathContent::Absent | PathContent::Other => return Ok(FileState::Absent),
        };
        let id = content_id(bytes);
        let session_id = self.session_id.clone();
        self.forget_replaced_store();
        let store = self.store()?;
        let _gc_lock = store.lock_against_gc()?;
        if !store.has(id)? && !store.put([CompressedContent::new(id, bytes)?])?.is_empty() {
            return Ok(FileState::Skipped(SkipReason::StoreFull));
        }
        store.retain(&session_id, [id])?;
        Ok(FileState::File { content: id, mode })
    }

    /// Works out a three-way merge of what a branch found, what it left, and what is in the folder now.
    pub fn plan_keep(&mut self, branch: &[Arc<Entry>]) -> Result<StepRevertPlan> {
        let net = NetFileChanges::of(&TreeRoute { down: branch.iter().collect(), ..Default::default() });
        let mut plan = StepRevertPlan { purpose: MergePurpose::Keep, ..Default::default() };
        // The copy is gone, so leaving these out has to be the user's choice.
        for (path, reason) in net.uncaptured {
            plan.conflicts.push(PlannedConflict { path: RawPath::new(path), reason, with_markers: None });
        }
        for (path, transition) in net.transitions {
            if !self.disk.contains(&path) {
                let reason = SkipReason::Outside.label().into();
                plan.conflicts.push(PlannedConflict { path, reason, with_markers: None });
                continue;
            }
            // Whether a folder is there matters to the merge, and its mode does not.
            let (on_disk, _) = self.disk.read(&path);
            let alike =
                |state: FileState| if state.is_folder() && on_disk.is_folder() { on_disk.clone() } else { state };
            self.plan_revert_of_path(&mut plan, path, alike(transition.from), alike(transition.to))?;
        }
        self.keep_folders_in_use(&mut plan);
        self.add_missing_parents(&mut plan);
        Ok(plan)
    }
}

impl StepRevertPlan {
    /// Settles the conflicts by `policy`. It fails if that refuses them.
    pub fn into_kept_files(mut self, policy: RevertConflictPolicy) -> Result<KeptFiles> {
        let conflicts = self.settle_conflicts(policy);
        if policy == RevertConflictPolicy::Refuse && !conflicts.skipped.is_empty() {
            bail!(msg!("branch-keep-conflicts", paths = format_paths(&conflicts.skipped)));
        }
        let new_contents = self.merged.into_values().collect();
        Ok(KeptFiles { changes: self.changes.into_values().collect(), new_contents, conflicts })
    }
}

/// The state at the end of a route of each path that the route changes.
pub fn states_after(route: &TreeRoute) -> BTreeMap<RawPath, FileState> {
    NetFileChanges::of(route).transitions.into_iter().map(|(path, transition)| (path, transition.to)).compact_collect()
}
