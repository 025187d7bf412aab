//! Notes where each repository stands before a step, and afterwards what the step did to it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::repository::{GitFolders, Repository, RepositoryState};
use crate::platform::FileFingerprint;
use crate::protocol::{GitRecord, RawPath};
use crate::session::now;
use crate::sorting::CompactCollect;

/// Each repository costs a few runs of git at first, and a home folder can hold hundreds.
const MAX_NESTED_REPOSITORIES: usize = 50;
/// Git changes a reference by renaming a lock file, which changes the times of the folder that holds it.
const WATCHED_SHARED_FOLDERS: [&str; 6] = ["", "refs", "refs/heads", "refs/tags", "reftable", "worktrees"];

/// Records the repositories of one workspace. It runs git only for those whose folders have changed.
pub struct GitRecorder {
    workspace: PathBuf,
    known: HashMap<RawPath, KnownRepository>,
}

/// The repositories before a step, by their folders. One that git could not read has no state.
pub struct GitBaseline(BTreeMap<RawPath, Option<Arc<RepositoryState>>>);

struct KnownRepository {
    folders: GitFolders,
    /// It is `None` if the folders had only just changed, so that a further change might not show in their times.
    fingerprints: Option<Vec<Option<FileFingerprint>>>,
    state: Arc<RepositoryState>,
}

impl GitRecorder {
    pub fn new(workspace: &Path) -> Self {
        Self { workspace: workspace.to_owned(), known: HashMap::new() }
    }

    /// `nested` are the folders below the workspace that hold a `.git`, the shallowest first.
    pub fn before_step(&mut self, nested: &[RawPath]) -> GitBaseline {
        let mut states = BTreeMap::new();
        for name in nested.iter().take(MAX_NESTED_REPOSITORIES).chain([&RawPath::default()]) {
            states.insert(name.clone(), self.state(name));
        }
        // The rest are listed too, or they would look new after the step.
        states.extend(nested.iter().skip(MAX_NESTED_REPOSITORIES).map(|name| (name.clone(), None)));
        GitBaseline(states)
    }

    /// The workspace's own repository always gets a record, and a nested one only if the step did something to it.
    pub fn after_step(&mut self, baseline: &GitBaseline, nested: &[RawPath]) -> Vec<GitRecord> {
        let names: BTreeSet<_> = baseline.0.keys().chain(nested.iter().take(MAX_NESTED_REPOSITORIES)).compact_collect();
        let mut records = Vec::new();
        for name in names {
            let Some(before) = baseline.0.get(name).cloned().unwrap_or(Some(Arc::default())) else { continue };
            let Some(after) = self.state(name) else { continue };
            let record = self.compare(name, &before, &after);
            let is_own_repository = name.as_os_str().is_empty() && !after.head.is_missing();
            if is_own_repository || !record.events().is_empty() {
                records.push(record);
            }
        }
        records
    }

    fn compare(&self, name: &RawPath, before: &RepositoryState, after: &RepositoryState) -> GitRecord {
        let mut record = GitRecord {
            repository: name.clone(),
            before: before.head.clone(),
            after: (after.head != before.head).then(|| after.head.clone()),
            ..GitRecord::default()
        };
        // A repository that comes or goes, by a move too, brings along commits and stashes that are not the step's.
        if before == after || before.head.is_missing() || after.head.is_missing() {
            return record;
        }
        record.stashed = only_in(&after.stashes, &before.stashes);
        record.unstashed = only_in(&before.stashes, &after.stashes);
        record.worktrees_added = only_in(&after.worktrees, &before.worktrees);
        record.worktrees_removed = only_in(&before.worktrees, &after.worktrees);
        if let Some(repository) = Repository::find(&self.workspace, name) {
            // Commits that are not known to be the session's are never moved back over, so a failure is safe.
            record.commits = repository.commits_made_since(before, &after.head).unwrap_or_default();
        }
        record
    }

    /// A folder that is no repository has the default state. `None` means that git could not read it.
    fn state(&mut self, name: &RawPath) -> Option<Arc<RepositoryState>> {
        let known = self.known.remove(name);
        let Some(repository) = Repository::find(&self.workspace, name) else { return Some(Arc::default()) };
        let current = match known {
            Some(known) if known.fingerprints.as_ref() == Some(&fingerprints(&known.folders)) => known,
            _ => read(&repository).inspect_err(|error| tracing::debug!("git is not recorded: {error:#}")).ok()?,
        };
        let state = current.state.clone();
        self.known.insert(name.clone(), current);
        Some(state)
    }
}

fn read(repository: &Repository) -> Result<KnownRepository> {
    let folders = repository.folders()?;
    let started = now();
    let fingerprints = fingerprints(&folders);
    let is_reliable = fingerprints.iter().flatten().all(|fingerprint| fingerprint.is_reliable(started));
    let state = Arc::new(repository.state(&folders)?);
    Ok(KnownRepository { folders, fingerprints: is_reliable.then_some(fingerprints), state })
}

fn fingerprints(folders: &GitFolders) -> Vec<Option<FileFingerprint>> {
    let mut paths = vec![folders.own.clone(), folders.own.join("reftable")];
    paths.extend(WATCHED_SHARED_FOLDERS.map(|name| folders.shared.join(name)));
    paths.iter().map(|path| FileFingerprint::of(path).ok()).collect()
}

fn only_in(list: &[String], other: &[String]) -> Vec<String> {
    list.iter().filter(|item| !other.contains(item)).cloned().collect()
}
