//! Asks git for the branch and the uncommitted files. It blocks, so it is not for the worker's thread.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::platform::path_from_bytes;
use crate::process::git::Git;

/// Looking into a submodule would run git there, with filters that have not been turned off.
const STATUS_ARGUMENTS: [&str; 10] = [
    "status",
    "--porcelain=v2",
    "-z",
    "--branch",
    "--no-ahead-behind",
    "--untracked-files=normal",
    "--no-renames",
    "--ignore-submodules=all",
    "--",
    ".",
];

#[derive(Default)]
pub struct GitStatus {
    /// `None` for a detached `HEAD`.
    pub branch: Option<String>,
    /// `None` before the first commit.
    pub commit: Option<String>,
    pub uncommitted: Vec<UncommittedPath>,
}

pub struct UncommittedPath {
    /// The two letters of `git status --short`.
    pub code: String,
    /// It is relative to the workspace.
    pub path: PathBuf,
    /// Whether it stands for all of an untracked folder.
    pub is_folder: bool,
}

/// `None` outside a repository.
pub fn read(workspace: &Path) -> Result<Option<GitStatus>> {
    let git = Git::open(workspace)?;
    let Some(prefix) = git.prefix()? else { return Ok(None) };
    Ok(Some(parse(&git.run(&STATUS_ARGUMENTS, b"")?, &prefix)))
}

/// Git names paths from the top of the repository, and `prefix` is the way from there to the workspace.
fn parse(output: &[u8], prefix: &Path) -> GitStatus {
    let mut status = GitStatus::default();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    for record in output.split(|byte| *byte == 0) {
        if let Some(commit) = record.strip_prefix(b"# branch.oid ") {
            status.commit = (commit != b"(initial)").then(|| text(commit));
        } else if let Some(branch) = record.strip_prefix(b"# branch.head ") {
            status.branch = (branch != b"(detached)").then(|| text(branch));
        } else if let Some(path) = parse_path(record, prefix) {
            status.uncommitted.push(path);
        }
    }
    status
}

fn parse_path(record: &[u8], prefix: &Path) -> Option<UncommittedPath> {
    let (code, field_count) = match record.first()? {
        b'1' => (record.get(2..4)?, 9),
        b'u' => (record.get(2..4)?, 11),
        b'?' => (b"??".as_slice(), 2),
        _ => return None,
    };
    let name = record.splitn(field_count, |byte| *byte == b' ').last()?;
    Some(UncommittedPath {
        code: String::from_utf8_lossy(code).replace('.', " "),
        path: path_from_bytes(name).strip_prefix(prefix).ok()?.to_owned(),
        is_folder: name.ends_with(b"/"),
    })
}
