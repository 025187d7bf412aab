//! Lists the files of a review. Lines are only read to pair a few moved files, so it is quick however much has changed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;

use super::versions::OldVersions;
use super::{renames, uncommitted, versions};
use crate::checkpoint::CheckpointManager;
use crate::checkpoint::net_changes::NetFileChanges;
use crate::i18n::{Context, msg};
use crate::protocol::{
    BaseVersion, Entry, EntryId, FileChanges, FileEffect, RawPath, ReviewFile, ReviewList, ReviewScope,
};
use crate::session::{AncestryKind, SessionTree, TreeRoute};

const MAX_FILES: usize = 10_000;

/// By the path of each created file that was moved there, the deleted file that it was.
type MoveOrigins = HashMap<RawPath, ReviewFile>;

pub fn list_files(checkpoints: &mut CheckpointManager, tree: &SessionTree, scope: ReviewScope) -> Result<ReviewList> {
    let start = match scope {
        ReviewScope::Turn => start_of_last_turn(tree),
        ReviewScope::Branch | ReviewScope::Uncommitted => None,
        ReviewScope::Between { from, .. } => Some(position_of(tree, from)?),
    };
    let route = tree.route(start, end_of(tree, scope)?, AncestryKind::Files);
    let mut list = match scope {
        ReviewScope::Uncommitted => uncommitted::list(checkpoints, MAX_FILES)?,
        ReviewScope::Turn | ReviewScope::Branch | ReviewScope::Between { .. } => along(checkpoints, &route, scope),
    };
    let logged = logged_moves(&list.files, &route.down);
    join_moved_files(&mut list.files, logged);
    let similar = moves_by_content(checkpoints, &list.files)?;
    join_moved_files(&mut list.files, similar);
    Ok(list)
}

/// The position in the tree whose steps have made the scope's new versions.
pub fn end_of(tree: &SessionTree, scope: ReviewScope) -> Result<Option<usize>> {
    match scope {
        ReviewScope::Turn | ReviewScope::Branch | ReviewScope::Uncommitted => Ok(tree.head()),
        ReviewScope::Between { to, .. } => position_of(tree, to).map(Some),
    }
}

fn position_of(tree: &SessionTree, id: EntryId) -> Result<usize> {
    tree.position(id).with_context(|| msg!("checkpoint-no-such-entry"))
}

fn start_of_last_turn(tree: &SessionTree) -> Option<usize> {
    let mut ancestors = std::iter::successors(tree.head(), |position| tree.parent(*position, AncestryKind::Chat));
    ancestors.find(|position| tree.entries[*position].as_user_message().is_some_and(|message| !message.steering))
}

fn along(checkpoints: &CheckpointManager, route: &TreeRoute, scope: ReviewScope) -> ReviewList {
    let mut list = ReviewList::default();
    for (path, transition) in NetFileChanges::for_review(route).transitions {
        let old = versions::without_folder(transition.from);
        let logged = versions::without_folder(transition.to);
        if old == logged || !checkpoints.disk.contains(&path) {
            continue;
        }
        if list.files.len() == MAX_FILES {
            list.omitted += 1;
            continue;
        }
        let new = if scope.ends_on_disk() { versions::on_disk(checkpoints, &path).state } else { logged };
        if old != new {
            list.files.push(ReviewFile { path, moved_from: None, old: BaseVersion::Checkpoint(old), new });
        }
    }
    list
}

/// Makes one file of each created file and the deleted one that it was.
fn join_moved_files(files: &mut Vec<ReviewFile>, mut origins: MoveOrigins) {
    let mut joined = HashSet::new();
    for file in files.iter_mut() {
        if let Some(origin) = origins.remove(&file.path)
            && joined.insert(origin.path.clone())
        {
            file.old = origin.old;
            file.moved_from = Some(origin.path);
        }
    }
    files.retain(|file| !joined.contains(&file.path));
}

fn with_effect(files: &[ReviewFile], effect: FileEffect) -> impl Iterator<Item = &ReviewFile> {
    files.iter().filter(move |file| file.effect() == effect)
}

/// The moves that the steps have logged. They hold however much other steps have edited the file.
fn logged_moves(files: &[ReviewFile], steps: &[&Arc<Entry>]) -> MoveOrigins {
    let mut moves = Vec::new();
    for entry in steps.iter().rev() {
        if let Some(step) = entry.as_file_changes()
            && !step.moved.is_empty()
        {
            moves.push(moved_files(step));
        }
    }
    let deleted: HashMap<_, _> = with_effect(files, FileEffect::Delete).map(|file| (&file.path, file)).collect();
    let mut origins = MoveOrigins::new();
    for file in with_effect(files, FileEffect::Create) {
        let old_path = moves.iter().fold(&file.path, |path, old_paths| old_paths.get(path).copied().unwrap_or(path));
        if let Some(origin) = deleted.get(old_path) {
            origins.insert(file.path.clone(), (*origin).clone());
        }
    }
    origins
}

/// The moves that only the lines show: the user's own, and those of a command that also edited the file.
fn moves_by_content(checkpoints: &mut CheckpointManager, files: &[ReviewFile]) -> Result<MoveOrigins> {
    let deleted: Vec<_> = with_effect(files, FileEffect::Delete).collect();
    let created: Vec<_> = with_effect(files, FileEffect::Create).collect();
    if !renames::can_pair(deleted.len(), created.len()) {
        return Ok(MoveOrigins::new());
    }
    let old_versions = OldVersions::of(checkpoints, &deleted.iter().copied().cloned().collect::<Vec<_>>())?;
    let pairs = renames::pair_similar(&deleted, &created, |file| {
        if file.effect() == FileEffect::Delete {
            old_versions.load(checkpoints, file)
        } else {
            versions::new_version(checkpoints, file)
        }
    });
    Ok(pairs.into_iter().map(|(old, new)| (new.path.clone(), old.clone())).collect())
}

/// The old path of each file that a step moved, by its new path.
/// A new file can be given the inode of a deleted one, so a move only counts if the content came along.
fn moved_files(step: &FileChanges) -> HashMap<&RawPath, &RawPath> {
    let changes: HashMap<_, _> = step.changes.iter().map(|change| (&change.path, change)).collect();
    let mut origins = HashMap::new();
    for (old, new) in &step.moved {
        if let Some((source, target)) = changes.get(old).zip(changes.get(new))
            && source.before.content() == target.after.content()
        {
            origins.insert(new, old);
        }
    }
    origins
}
