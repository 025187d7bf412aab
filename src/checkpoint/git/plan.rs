//! Works out what a rewind crosses in git and whether HEAD may come along, and makes that move.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::repository::Repository;
use crate::i18n::{Context, Message, msg};
use crate::protocol::{
    Entry, GitBranchUpdate, GitCrossing, GitHead, GitMove, GitRecord, Note, RawPath, RewindScope, in_repository,
    short_git_id,
};
use crate::session::{AncestryKind, RewindPoint, SessionTree, logged_folders};

/// A rewind over hundreds of commits names only the first of them.
const MAX_EVENTS: usize = 12;
const NOTE_MOVED: &str = "The user rewound, and moved git along.";
const NOTE_NOT_MOVED: &str = "The user rewound, but git was not rewound. Check git status before you commit.";

/// What one rewind means for the workspace's repositories.
pub struct GitRewindPlan {
    workspace: PathBuf,
    pub crossings: Vec<GitCrossing>,
    /// Whether the rewind is the undo of one that moved git. Git then moves back unless the user says no.
    pub moves_by_default: bool,
}

/// What the log says about one repository along a rewind's route.
#[derive(Default)]
struct RouteThroughRepository {
    head_at_end: GitHead,
    events: Vec<Message>,
    /// The branches that HEAD was on along the route. `None` stands for a detached HEAD.
    branches: HashSet<Option<String>>,
}

impl GitRewindPlan {
    /// It runs git only if the route has a record of it.
    pub fn new(workspace: &Path, tree: &SessionTree, destination: &RewindPoint) -> Self {
        let mut routes = routes_through_repositories(tree, destination.position);
        let mut reversals = BTreeMap::new();
        for undone in &destination.undone_git_moves {
            routes.entry(undone.repository.clone()).or_default().head_at_end = undone.from.clone();
            reversals.insert(undone.repository.clone(), undone.reversed());
        }
        let added_folders = logged_folders(tree.entries);
        routes.retain(|name, _| name.is_relative() || added_folders.iter().any(|folder| name.starts_with(folder)));
        let mut crossings = Vec::new();
        for (name, route) in routes {
            let reversal = reversals.remove(&name);
            let crossing = plan_crossing(workspace, name, route, reversal, tree);
            if crossing.now != crossing.then || !crossing.events.is_empty() {
                crossings.push(crossing);
            }
        }
        Self { workspace: workspace.to_owned(), crossings, moves_by_default: !destination.undone_git_moves.is_empty() }
    }

    /// The moves to make. `is_asked` is the user's choice, if they made one. To ask for moves of which none is allowed
    /// is an error.
    pub fn chosen_moves(&self, scope: RewindScope, is_asked: Option<bool>) -> Result<Vec<GitMove>> {
        // HEAD belongs with the files.
        if scope == RewindScope::Chat || !is_asked.unwrap_or(self.moves_by_default) {
            return Ok(Vec::new());
        }
        let moves: Vec<_> = self.crossings.iter().filter_map(|crossing| crossing.offer.clone()).collect();
        if is_asked == Some(true)
            && moves.is_empty()
            && let Some(obstacle) = self.crossings.iter().find_map(|crossing| crossing.obstacle.clone())
        {
            bail!(msg!("git-refused", obstacle = obstacle));
        }
        Ok(moves)
    }

    /// Makes the moves, and then calls `rewind`. If anything fails, the moves are taken back.
    pub fn move_and_then<T>(&self, moves: &[GitMove], rewind: impl FnOnce() -> Result<T>) -> Result<T> {
        let Some((first, rest)) = moves.split_first() else { return rewind() };
        let repository = Repository::find(&self.workspace, &first.repository).context(msg!("git-obstacle-gone"))?;
        repository.apply(first).context(msg!("git-cannot-move"))?;
        let outcome = self.move_and_then(rest, rewind);
        if let Err(cause) = &outcome {
            let head = first.to.describe();
            repository.apply(&first.reversed()).context(msg!("git-cannot-move-back", cause = cause, head = head))?;
        }
        outcome
    }

    /// Tells the model where git stands after the rewind, which its conversation no longer shows.
    pub fn note(&self, moves: &[GitMove]) -> Option<Note> {
        let mut lines = Vec::new();
        for crossing in &self.crossings {
            match moves.iter().find(|git_move| git_move.repository == crossing.repository) {
                Some(git_move) => lines.push(format!("{NOTE_MOVED} {}", git_move.describe_done())),
                None => lines.push(format!("{NOTE_NOT_MOVED} {}", crossing.describe())),
            }
            if !crossing.events.is_empty() {
                lines.push(msg!("git-crossed", events = Message::list(crossing.events.clone())).to_string());
            }
        }
        (!lines.is_empty()).then(|| Note::new(Note::REWIND, lines.join("\n")))
    }

    /// Tells the user what became of git, in a sentence for each repository.
    pub fn describe_outcome(&self, moves: &[GitMove]) -> Vec<Message> {
        let mut sentences = Vec::new();
        for crossing in &self.crossings {
            match moves.iter().find(|git_move| git_move.repository == crossing.repository) {
                Some(git_move) => sentences.push(git_move.describe_done()),
                None => {
                    let stays = msg!("git-stays", head = crossing.now.describe());
                    sentences.push(in_repository(&crossing.repository, stays));
                }
            }
        }
        sentences
    }
}

fn git_records(entry: &Entry) -> &[GitRecord] {
    if let Some(files) = entry.as_file_changes() { &files.git } else { &[] }
}

fn routes_through_repositories(tree: &SessionTree, destination: usize) -> BTreeMap<RawPath, RouteThroughRepository> {
    let route = tree.route(tree.head(), Some(destination), AncestryKind::Files);
    let mut routes: BTreeMap<RawPath, RouteThroughRepository> = BTreeMap::new();
    // The events read best in the order in which they happened.
    for record in route.up.iter().rev().chain(&route.down).flat_map(|entry| git_records(entry)) {
        let route = routes.entry(record.repository.clone()).or_default();
        route.events.extend(record.events());
        route.branches.extend([record.before.branch.clone(), record.head_after().branch.clone()]);
    }
    let undone = route.up.iter().flat_map(|entry| git_records(entry)).map(|record| (record, &record.before));
    let redone = route.down.iter().flat_map(|entry| git_records(entry)).map(|record| (record, record.head_after()));
    for (record, head) in undone.chain(redone) {
        routes.entry(record.repository.clone()).or_default().head_at_end = head.clone();
    }
    routes
}

fn plan_crossing(
    workspace: &Path,
    name: RawPath,
    mut route: RouteThroughRepository,
    reversal: Option<GitMove>,
    tree: &SessionTree,
) -> GitCrossing {
    let repository = Repository::find(workspace, &name);
    let now = repository.as_ref().map(Repository::head).unwrap_or_default();
    let mut offer = None;
    let mut obstacle = None;
    if now != route.head_at_end {
        let planned = repository.context(msg!("git-obstacle-gone")).and_then(|repository| {
            let planner = MovePlanner { repository, now: &now, own_commits: commits_of_session(tree) };
            match reversal {
                Some(reversal) => planner.check_reversal(reversal),
                None => planner.plan(&name, &route),
            }
        });
        match planned {
            Ok(git_move) => offer = Some(git_move),
            Err(error) => obstacle = Some(Message::from(error)),
        }
    }
    if route.events.len() > MAX_EVENTS {
        let omitted = route.events.split_off(MAX_EVENTS).len();
        route.events.push(msg!("git-event-more", count = omitted));
    }
    GitCrossing { repository: name, now, then: route.head_at_end, events: route.events, offer, obstacle }
}

/// The ids of the commits that any step of the session made, on whatever branch of its tree.
fn commits_of_session<'a>(tree: &SessionTree<'a>) -> HashSet<&'a str> {
    let records = tree.entries.iter().flat_map(|entry| git_records(entry));
    records.flat_map(|record| &record.commits).map(|commit| commit.id.as_str()).collect()
}

/// Decides whether HEAD may move. Its errors say why not.
struct MovePlanner<'a> {
    repository: Repository,
    now: &'a GitHead,
    own_commits: HashSet<&'a str>,
}

/// Whose commits a branch may be moved back over.
#[derive(Clone, Copy, PartialEq)]
enum DroppableCommits {
    Own,
    /// An undo may also take off again the commits of others that the undone move had put back.
    OwnOrRestored,
}

impl MovePlanner<'_> {
    fn plan(&self, name: &RawPath, route: &RouteThroughRepository) -> Result<GitMove> {
        let to = &route.head_at_end;
        ensure!(!to.is_missing(), msg!("git-obstacle-new-repository"));
        ensure!(route.branches.contains(&self.now.branch), msg!("git-obstacle-switched-by-user"));
        let mut branch = None;
        if let Some(name) = &to.branch {
            let tip = self.repository.branch_tip(name);
            if tip != to.commit {
                branch = Some(GitBranchUpdate { name: name.clone(), from: tip, to: to.commit.clone() });
            }
        }
        let git_move = GitMove { repository: name.clone(), from: self.now.clone(), to: to.clone(), branch };
        self.check(&git_move, DroppableCommits::Own)?;
        Ok(git_move)
    }

    /// A move is taken back only while all that it moved is still where it was put.
    fn check_reversal(&self, reversal: GitMove) -> Result<GitMove> {
        let mut is_unchanged = reversal.from == *self.now;
        if let Some(update) = &reversal.branch {
            is_unchanged &= self.repository.branch_tip(&update.name) == update.from;
        }
        if let Some(name) = reversal.to.branch.as_ref().filter(|_| reversal.to.branch != reversal.from.branch) {
            is_unchanged &= self.repository.branch_tip(name) == reversal.to.commit;
        }
        ensure!(is_unchanged, msg!("git-obstacle-moved-since"));
        self.check(&reversal, DroppableCommits::OwnOrRestored)?;
        Ok(reversal)
    }

    fn check(&self, git_move: &GitMove, droppable: DroppableCommits) -> Result<()> {
        let GitMove { from, to, branch, .. } = git_move;
        ensure!(!self.repository.has_operation_in_progress()?, msg!("git-obstacle-in-progress"));
        if let Some(commit) = &to.commit {
            ensure!(self.repository.has_commit(commit), msg!("git-obstacle-commit-gone", id = short_git_id(commit)));
        }
        if let Some(name) = to.branch.as_ref().filter(|_| to.branch != from.branch)
            && let Some(path) = self.repository.worktree_on(name)?
        {
            bail!(msg!("git-obstacle-other-worktree", branch = name, path = path));
        }
        if let Some(GitBranchUpdate { from: Some(tip), to: target, .. }) = branch {
            self.check_commits_left_behind(tip, target.as_deref(), droppable)?;
        }
        // No branch keeps the commits of a detached HEAD, so a commit of the user's there must not be left behind.
        if let (None, Some(commit), DroppableCommits::Own) = (&from.branch, &from.commit, droppable) {
            let is_known = self.own_commits.contains(commit.as_str()) || self.repository.is_referenced(commit)?;
            ensure!(is_known, msg!("git-obstacle-foreign-commit", id = short_git_id(commit)));
        }
        Ok(())
    }

    fn check_commits_left_behind(&self, tip: &str, target: Option<&str>, droppable: DroppableCommits) -> Result<()> {
        for (id, is_pushed) in self.repository.commits_left_behind(tip, target)? {
            let is_own = self.own_commits.contains(id.as_str());
            if is_own || droppable == DroppableCommits::Own {
                ensure!(!is_pushed, msg!("git-obstacle-pushed", id = short_git_id(&id)));
                ensure!(is_own, msg!("git-obstacle-foreign-commit", id = short_git_id(&id)));
            }
        }
        Ok(())
    }
}
