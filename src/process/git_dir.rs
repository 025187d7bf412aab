//! Finds the repository that the sandbox has to leave writable for git to work in a folder.
//!
//! A project controls its own `.git` file. So a repository elsewhere counts only if it names that project in turn.

use std::fs;
use std::path::{Path, PathBuf};

use crate::platform::RealPath;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Where git keeps this folder's history, which for a subfolder, a worktree or a submodule is outside it.
pub fn find_git_dir(workspace: &Path) -> Option<PathBuf> {
    let checkout = workspace.ancestors().find(|folder| folder.join(".git").exists())?;
    let marker = checkout.join(".git");
    let repository = if marker.is_dir() {
        marker
    } else {
        let git_dir = resolve(checkout, read_small_file(&marker)?.strip_prefix("gitdir:")?)?;
        if is_submodule_at(&git_dir, checkout) { git_dir } else { repository_of_worktree(&git_dir, &marker)? }
    };
    is_repository(&repository).then_some(repository)
}

/// A worktree's own state is in `REPOSITORY/worktrees/NAME`, where the file `gitdir` has the path of its `.git` file.
fn repository_of_worktree(git_dir: &Path, marker: &Path) -> Option<PathBuf> {
    let registered_marker = resolve(git_dir, &read_small_file(&git_dir.join("gitdir"))?)?;
    let worktrees = git_dir.parent()?;
    if registered_marker != marker || !worktrees.ends_with("worktrees") {
        return None;
    }
    worktrees.parent().map(Path::to_owned)
}

/// A submodule's repository names its checkout in `core.worktree`. A sparse checkout has that in a file of its own.
fn is_submodule_at(git_dir: &Path, checkout: &Path) -> bool {
    let names_checkout = |line: &str| match line.split_once('=') {
        Some((key, value)) if key.trim().eq_ignore_ascii_case("worktree") => {
            resolve(git_dir, value.trim().trim_matches('"')).is_some_and(|folder| folder == checkout)
        }
        _ => false,
    };
    let mut configs = ["config", "config.worktree"].into_iter().filter_map(|name| read_small_file(&git_dir.join(name)));
    configs.any(|config| config.lines().any(names_checkout))
}

fn is_repository(folder: &Path) -> bool {
    folder.join("HEAD").is_file() && folder.join("objects").is_dir() && folder.join("refs").is_dir()
}

/// Where a path that git has written leads, which may be relative to `base`.
fn resolve(base: &Path, path: &str) -> Option<PathBuf> {
    base.join(path.trim()).real_path().ok()
}

fn read_small_file(path: &Path) -> Option<String> {
    // Opening a pipe would hang.
    let metadata = path.metadata().ok()?;
    if metadata.is_file() && metadata.len() <= MAX_FILE_BYTES { fs::read_to_string(path).ok() } else { None }
}
