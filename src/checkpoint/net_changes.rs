//! Works out the net effect on files of moving from one entry of the session tree to another.
//!
//! Steps are undone up to the common ancestor and then redone down to the destination. This module does no I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use super::disk::{is_cache_name, parent_folders};
use super::moves::WholeMove;
use crate::i18n::{Message, msg};
use crate::protocol::{EntryId, FileChanges, FileState, RawPath, SkipReason};
use crate::session::TreeRoute;

/// The net change to one path.
pub struct FileTransition {
    /// The state at the start of the route, according to the log. It may be one that was not captured.
    pub from: FileState,
    pub to: FileState,
    /// When `from` was logged, in milliseconds.
    pub logged_ms: i64,
    /// Whether the user edited the file between two steps, and this route would take that edit out.
    pub discards_user_edit: bool,
    /// Whether the route undoes a change that may be another author's.
    pub is_contested: bool,
    /// The first step of the route that changed this path, and the latest so far.
    first_step: EntryId,
    last_step: EntryId,
}

impl FileTransition {
    fn unchanged(state: FileState, step: EntryId, logged_ms: i64) -> Self {
        Self {
            from: state.clone(),
            to: state,
            logged_ms,
            discards_user_edit: false,
            is_contested: false,
            first_step: step,
            last_step: step,
        }
    }

    /// Whether the log has what it takes to bring about `to`.
    fn is_restorable(&self) -> bool {
        match (self.from.skip(), &self.to) {
            (_, FileState::Skipped(_)) => false,
            // Something new that the settings leave out stays. Something that only missed being saved may go.
            (Some(skip), FileState::Absent) => matches!(skip, SkipReason::Interrupted | SkipReason::StoreFull),
            _ => true,
        }
    }
}

/// The net move of something that has no saved content.
pub struct NetMove {
    pub rename: WholeMove,
    /// Whether other steps of the route changed it too, which moving it does not undo.
    pub was_edited: bool,
}

/// What a route through the session tree does to files.
#[derive(Default)]
pub struct NetFileChanges {
    pub transitions: BTreeMap<RawPath, FileTransition>,
    /// What may have changed along the route but cannot be restored, with the reason. A folder's name ends in `/`.
    pub uncaptured: BTreeMap<String, Message>,
    /// Those of `uncaptured` that the log takes to be gone.
    pub gone: Vec<(RawPath, SkipReason)>,
    /// The other fields say what happens if none of these is made.
    pub moves: Vec<NetMove>,
    /// The paths with a change that is left out, because the user has marked it as their own.
    pub marked_as_mine: BTreeSet<RawPath>,
}

#[derive(Clone, Copy, PartialEq)]
enum ReplayDirection {
    Undo,
    Redo,
}

/// One entry about files on the route.
struct RouteStep<'a> {
    id: EntryId,
    time: i64,
    files: &'a FileChanges,
    direction: ReplayDirection,
}

impl NetFileChanges {
    /// What a rewind does. It leaves out every change that a mark speaks of.
    pub fn of(route: &TreeRoute) -> Self {
        Self::with_unlogged(route, None)
    }

    /// As [`Self::of`], as if `unlogged` had been logged at the start of the route.
    pub fn with_unlogged(route: &TreeRoute, unlogged: Option<&FileChanges>) -> Self {
        Self::leaving_out(&steps_of(route, unlogged), |step, path| route.user_paths.covers(step.id, path))
    }

    /// What a revert takes back. It leaves out only what the user wrote.
    pub fn for_revert(route: &TreeRoute) -> Self {
        Self::leaving_out(&steps_of(route, None), |step, path| route.user_paths.is_author(step.id, step.files, path))
    }

    /// What a review shows. A mark does not say which of several changes to a file was the user's, and the agent's work
    /// must never be hidden, so a marked file is only left out if it changed once.
    pub fn for_review(route: &TreeRoute) -> Self {
        let steps = steps_of(route, None);
        let mut change_counts: HashMap<&RawPath, usize> = HashMap::new();
        for change in steps.iter().flat_map(|step| &step.files.changes) {
            *change_counts.entry(&change.path).or_default() += 1;
        }
        Self::leaving_out(&steps, |step, path| {
            route.user_paths.is_author(step.id, step.files, path) && change_counts.get(path) == Some(&1)
        })
    }

    fn leaving_out(steps: &[RouteStep], is_users_own: impl Fn(&RouteStep, &RawPath) -> bool) -> Self {
        let mut net = Self::default();
        for step in steps {
            net.add_step(step, |path| is_users_own(step, path));
        }
        net.keep_folders_of_marked_paths();
        net.moves = net.net_moves(steps);
        // Renames are followed in the order in which they happened, which is the reverse of undoing them.
        for step in steps.iter().rev().filter(|step| step.direction == ReplayDirection::Undo) {
            net.follow_renames(step.files);
        }
        net.keep_only_restorable_changes();
        net.merge_duplicate_folders();
        net
    }

    fn add_step(&mut self, step: &RouteStep, is_users_own: impl Fn(&RawPath) -> bool) {
        let &RouteStep { id, time, files, direction } = step;
        for change in &files.changes {
            if is_users_own(&change.path) {
                self.marked_as_mine.insert(change.path.clone());
                continue;
            }
            let (from, to) = match direction {
                ReplayDirection::Undo => (&change.after, &change.before),
                ReplayDirection::Redo => (&change.before, &change.after),
            };
            let transition = self
                .transitions
                .entry(change.path.clone())
                .or_insert_with(|| FileTransition::unchanged(from.clone(), id, time));
            // If two steps disagree about the file, the user edited it between them, and going back loses that edit.
            transition.discards_user_edit |= transition.to != *from && transition.last_step > id;
            transition.to = to.clone();
            transition.last_step = id;
        }
        for path in files.contested.iter().filter(|_| direction == ReplayDirection::Undo) {
            if let Some(transition) = self.transitions.get_mut(path) {
                // In an entry without a call, the other author is the user.
                transition.is_contested |= files.call.is_some();
                transition.discards_user_edit |= files.call.is_none();
            }
        }
        for (folder, skip) in &files.unwatched {
            if folder.file_name().is_some_and(is_cache_name) {
                continue;
            }
            let name = if folder.as_os_str().is_empty() { "./".to_owned() } else { format!("{}/", folder.display()) };
            self.uncaptured.insert(name, msg!("checkpoint-untracked-folder", reason = skip.label()));
        }
        // These two names stand in the place of a path, in JSON too, so they stay in English.
        if files.more_unwatched > 0 {
            self.uncaptured
                .insert(msg!("checkpoint-more-folders").to_string(), msg!("checkpoint-more-untracked-folders"));
        }
        if let Some(failure) = files.stored_failure.as_ref().map(|stored| &stored.0).or(files.failure.as_ref()) {
            self.uncaptured
                .insert(msg!("checkpoint-unknown-changes", entry = id.to_string()).to_string(), failure.clone());
        }
    }

    /// A folder that was made together with a file of the user's has to stay with it.
    fn keep_folders_of_marked_paths(&mut self) {
        for folder in self.marked_as_mine.iter().flat_map(|path| parent_folders(path)) {
            let transition = self.transitions.get(folder.as_os_str());
            if transition.is_some_and(|transition| transition.from.is_folder() && transition.to == FileState::Absent) {
                self.transitions.remove(folder.as_os_str());
            }
        }
    }

    /// Joins the moves of the steps, and keeps those that agree with what the end of the route has at both paths.
    fn net_moves(&self, steps: &[RouteStep]) -> Vec<NetMove> {
        let mut origins: BTreeMap<&RawPath, &RawPath> = BTreeMap::new();
        for step in steps {
            for (old, new) in &step.files.carried {
                let (from, to) = if step.direction == ReplayDirection::Undo { (new, old) } else { (old, new) };
                let origin = origins.remove(from).unwrap_or(from);
                origins.insert(to, origin);
            }
        }
        let has_several_steps = |top: &Path| {
            let transitions =
                paths_at_or_under(&self.transitions, top).into_iter().map(|path| &self.transitions[&path]);
            transitions.flat_map(|it| [it.first_step, it.last_step]).collect::<HashSet<_>>().len() > 1
        };
        let mut moves = Vec::new();
        for (to, from) in origins.into_iter().filter(|(to, from)| to != from) {
            let is_vacated = self.transitions.get(from).is_none_or(|transition| transition.to == FileState::Absent);
            let is_wanted = self.transitions.get(to).is_none_or(|transition| match transition.to {
                FileState::Absent => false,
                // An earlier version from the store is more exact than the file as it is now.
                FileState::File { .. } => transition.first_step == transition.last_step,
                _ => true,
            });
            if is_vacated && is_wanted {
                let was_edited = has_several_steps(from) || has_several_steps(to);
                moves.push(NetMove { rename: WholeMove { from: from.clone(), to: to.clone() }, was_edited });
            }
        }
        moves
    }

    /// Carries a path's protection over to its new name, when it holds someone else's edit or was never captured.
    /// Undoing the rename would otherwise delete the only copy.
    fn follow_renames(&mut self, files: &FileChanges) {
        for (old_path, new_path) in files.moved.iter().chain(&files.carried) {
            let Some(origin) = self.transitions.get(old_path) else { continue };
            let (discards_user_edit, is_contested) = (origin.discards_user_edit, origin.is_contested);
            if let Some(skip) = origin.to.skip() {
                self.remove_transitions_under(new_path);
                let reason = msg!("checkpoint-moved-away", path = new_path.display(), reason = skip.label());
                self.uncaptured.insert(old_path.display().to_string(), reason);
                let reason = msg!("checkpoint-moved-here", path = old_path.display(), reason = skip.label());
                self.uncaptured.insert(new_path.display().to_string(), reason);
                // This placeholder lets a later rename of the new path be followed too.
                let placeholder = FileTransition::unchanged(FileState::Skipped(skip), EntryId(0), 0);
                self.transitions.insert(new_path.clone(), placeholder);
            } else if let Some(renamed) = self.transitions.get_mut(new_path) {
                renamed.discards_user_edit |= discards_user_edit;
                renamed.is_contested |= is_contested;
            }
        }
    }

    /// Removes the transitions of `top` and of everything below it.
    pub fn remove_transitions_under(&mut self, top: &Path) {
        for path in paths_at_or_under(&self.transitions, top) {
            self.transitions.remove(&path);
        }
    }

    /// Drops the transitions that change nothing, and moves those that cannot be restored to `uncaptured`.
    fn keep_only_restorable_changes(&mut self) {
        self.transitions.retain(|path, transition| {
            let skip = transition.to.skip().or(transition.from.skip());
            let Some(skip) = skip.filter(|_| !transition.is_restorable()) else {
                return transition.from != transition.to || transition.discards_user_edit;
            };
            self.uncaptured.entry(path.display().to_string()).or_insert_with(|| {
                if transition.from != FileState::Absent {
                    return Message::from(skip.label());
                }
                self.gone.push((path.clone(), skip));
                msg!("checkpoint-gone-for-good", reason = skip.label())
            });
            false
        });
    }

    /// An untracked folder that was also created or removed is listed as both `name` and `name/`.
    /// This keeps only `name/`, with the reason that `name` had.
    fn merge_duplicate_folders(&mut self) {
        let folder_names: Vec<_> = self.uncaptured.keys().map(|name| format!("{name}/")).collect();
        for folder_name in folder_names {
            if self.uncaptured.contains_key(&folder_name)
                && let Some(reason) = self.uncaptured.remove(folder_name.trim_end_matches('/'))
            {
                self.uncaptured.insert(folder_name, reason);
            }
        }
    }
}

/// Returns the route's entries about files, without those that only stood in for a later one.
fn steps_of<'a>(route: &'a TreeRoute, unlogged: Option<&'a FileChanges>) -> Vec<RouteStep<'a>> {
    let mut steps = Vec::new();
    if let Some(files) = unlogged {
        steps.push(RouteStep { id: EntryId(u32::MAX), time: i64::MAX, files, direction: ReplayDirection::Undo });
    }
    for (entries, direction) in [(&route.up, ReplayDirection::Undo), (&route.down, ReplayDirection::Redo)] {
        for entry in entries {
            if let Some(files) = entry.as_file_changes() {
                steps.push(RouteStep { id: entry.id, time: entry.time, files, direction });
            }
        }
    }
    let mut latest_of_call: HashMap<&str, EntryId> = HashMap::new();
    let call_of = |step: &RouteStep<'a>| step.files.call.as_ref().map_or("", |call| call.0.as_str());
    for step in steps.iter().filter(|step| !step.files.unfinished) {
        let latest = latest_of_call.entry(call_of(step)).or_insert(step.id);
        *latest = step.id.max(*latest);
    }
    steps.retain(|step| !step.files.unfinished || latest_of_call.get(call_of(step)).is_none_or(|id| *id < step.id));
    steps
}

fn paths_at_or_under<T>(by_path: &BTreeMap<RawPath, T>, top: &Path) -> Vec<RawPath> {
    let top_with_slash = RawPath::new(top.join(""));
    let below = by_path.range(top_with_slash..).take_while(|(path, _)| path.starts_with(top));
    by_path.get_key_value(top.as_os_str()).into_iter().chain(below).map(|(path, _)| path.clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::FileChange;

    /// Looking through all the paths for each renamed one would take ten billion comparisons here.
    #[test]
    fn following_many_renames_of_ignored_files_does_not_take_quadratic_time() {
        let ignored = FileState::Skipped(SkipReason::Ignored);
        let mut files = FileChanges::default();
        for number in 0..70_000 {
            let [old, new] = ["old", "new"].map(|folder| RawPath::new(format!("{folder}/{number}.log")));
            files.changes.push(FileChange { path: old.clone(), before: ignored.clone(), after: FileState::Absent });
            files.changes.push(FileChange { path: new.clone(), before: FileState::Absent, after: ignored.clone() });
            files.moved.push((old, new));
        }
        let net = NetFileChanges::with_unlogged(&TreeRoute::default(), Some(&files));
        assert_eq!((net.transitions.len(), net.uncaptured.len(), net.gone.len()), (0, 140_000, 0));
    }
}
