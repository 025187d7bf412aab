//! Gives a copy a repository of its own, which shares its source's history.

use std::fs::{self, File};
use std::io::{self, Write};

use super::{CopyRequest, mounts};

/// A copy is of use without a history, so a failure is ignored.
pub async fn share_history(request: &CopyRequest, is_mounted: bool) {
    let source = &request.source;
    if !source.paths.workspace_on_disk().join(".git").exists() {
        return;
    }
    if request.cancel.run_until_cancelled(clone(request)).await == Some(true) {
        let _ = move_into_copy(request, is_mounted);
    }
}

/// The clone has no remote through which to change the source. Its index is filled without reading the files, which
/// git does by itself at the first `git status`.
async fn clone(request: &CopyRequest) -> bool {
    let source = request.source.paths.workspace.display().to_string();
    let clone = request.storage.join("clone").display().to_string();
    if !git(request, &["clone", "-q", "--shared", "--no-checkout", "--origin", "origin", "--", &source, &clone]).await
        || !git(request, &["-C", &clone, "remote", "remove", "origin"]).await
    {
        return false;
    }
    // This fails in a repository that has no commit yet.
    git(request, &["-C", &clone, "read-tree", "HEAD"]).await;
    true
}

/// Returns whether it succeeded.
async fn git(request: &CopyRequest, arguments: &[&str]) -> bool {
    let arguments: Vec<_> = arguments.iter().map(|argument| (*argument).to_owned()).collect();
    request.source.launcher.run("git", &arguments, &[], "").await.is_ok_and(|output| output.status.success())
}

fn move_into_copy(request: &CopyRequest, is_mounted: bool) -> io::Result<()> {
    let repository = request.storage.join("clone/.git");
    let objects = mounts::git_objects(request);
    if is_mounted && objects.is_dir() {
        let mut alternates =
            File::options().create(true).append(true).open(repository.join("objects/info/alternates"))?;
        alternates.write_all(&[objects.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
    }
    // Without the source's own rules, git would take what they ignore for new files.
    let _ =
        fs::copy(request.source.paths.workspace_on_disk().join(".git/info/exclude"), repository.join("info/exclude"));
    fs::rename(repository, request.files_dir().join(".git"))
}
