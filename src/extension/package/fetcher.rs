//! Makes the files of a source available: a folder as it is, and a repository as a temporary clone.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};
use tempfile::TempDir;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::git_source::{GitRevision, GitSource, describe_source};
use crate::config::{Paths, files};
use crate::extension::plugin_manifest::join_within;
use crate::i18n::{Context, msg};
use crate::platform::RealPath;
use crate::process::git::REMOVED_VARIABLES;
use crate::process::{ProcessLauncher, ProcessOutput};
use crate::text::{encoding, one_line};

pub(super) const TEMP_DIR_PREFIX: &str = ".staging";
/// A temporary folder of this age was left by a process that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const GIT_SETTINGS: [&str; 6] = [
    "core.hooksPath=/dev/null",
    "advice.detachedHead=false",
    "protocol.ext.allow=never",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=120",
    // Maintenance would go on in the background, in a folder that is about to be removed.
    "maintenance.auto=false",
];
const SKIP_LARGE_FILES: (&str, &str) = ("GIT_LFS_SKIP_SMUDGE", "1");

/// The files of a plugin or a marketplace, and where they came from.
pub struct SourceFolder {
    /// Its links are resolved.
    pub root: PathBuf,
    /// The source in a form that means the same from any working folder: a folder's absolute path, or a git address.
    pub source: String,
    pub commit: Option<String>,
    /// Holds the files of a fresh clone.
    _temp_dir: Option<TempDir>,
}

impl SourceFolder {
    /// For files that are on disk already.
    pub fn at(folder: &Path, source: String, commit: Option<String>) -> Result<Self> {
        let root = folder.real_path().with_context(|| msg!("config-cannot-read", path = folder.display()))?;
        Ok(Self { root, source, commit, _temp_dir: None })
    }

    /// Whether the source is a folder of the user's, and not a copy of a repository.
    pub fn is_local(&self) -> bool {
        Path::new(&self.source).is_absolute()
    }

    pub fn describe(&self) -> String {
        describe_source(&self.source)
    }

    /// Follows a path that a catalogue gave, links included, and refuses one that leaves this folder.
    pub(super) fn resolve(&self, path: &str) -> Result<PathBuf> {
        let resolved = join_within(&self.root, path)?.real_path();
        let resolved = resolved.with_context(|| msg!("extension-package-no-folder", path = one_line(path)))?;
        ensure!(is_content_of(&self.root, &resolved), msg!("extension-path-leads-out", path = one_line(path)));
        Ok(resolved)
    }
}

/// Whether a path without links lies in `folder`, and not in a `.git` there, whose settings can hold a token.
pub(super) fn is_content_of(folder: &Path, path: &Path) -> bool {
    path.strip_prefix(folder).is_ok_and(|relative| !relative.iter().any(|part| part.eq_ignore_ascii_case(".git")))
}

/// Opens sources. Its methods block, so they are not for the worker's thread.
pub struct Fetcher {
    pub paths: Paths,
    pub(super) cancel: CancellationToken,
    terminal: GitTerminal,
}

/// Whether git can ask for a password.
enum GitTerminal {
    /// It shares ours, and so also gets the user's Ctrl+C.
    Shared,
    /// It runs in a process group of its own, which is killed when the fetch is cancelled.
    None { runtime: Handle, hidden_variables: Vec<OsString> },
}

impl Fetcher {
    pub fn for_command_line(paths: &Paths) -> Self {
        Self { paths: paths.clone(), cancel: CancellationToken::new(), terminal: GitTerminal::Shared }
    }

    /// It must be made on the worker's runtime, and used on another thread.
    pub fn for_worker(paths: &Paths, hidden_variables: &[OsString], cancel: CancellationToken) -> Self {
        let mut hidden_variables = hidden_variables.to_vec();
        hidden_variables.extend(REMOVED_VARIABLES.map(OsString::from));
        let terminal = GitTerminal::None { runtime: Handle::current(), hidden_variables };
        Self { paths: paths.clone(), cancel, terminal }
    }

    /// Opens a folder or a git address that the user gave.
    pub fn open(&self, source: &str) -> Result<SourceFolder> {
        ensure!(!source.starts_with("npm:"), msg!("extension-package-npm"));
        let folder = self.paths.absolute(source);
        if folder.is_dir() && !source.ends_with(".git") {
            return SourceFolder::at(&folder, folder.real_path()?.display().to_string(), None);
        }
        self.clone_repository(&GitSource::parse(source)?)
    }

    pub(super) fn clone_repository(&self, repository: &GitSource) -> Result<SourceFolder> {
        let temp_dir = self.temp_dir()?;
        // A plugin that does not name itself is named after its folder.
        let name = repository.url.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']).next();
        let name = name.filter(|name| name.starts_with(char::is_alphanumeric)).unwrap_or("plugin");
        let root = temp_dir.path().real_path()?.join(name);
        let source = repository.to_source();
        let commit = self.check_out(repository, &root);
        ensure!(!self.cancel.is_cancelled(), msg!("market-stopped"));
        let commit = commit.with_context(|| msg!("market-cannot-fetch", source = describe_source(&source)))?;
        Ok(SourceFolder { root, source, commit: Some(commit), _temp_dir: Some(temp_dir) })
    }

    /// It lies among the plugins, so that what is made in it can be renamed into place.
    pub fn temp_dir(&self) -> Result<TempDir> {
        let parent = self.paths.user_plugins_dir();
        files::create_private_folder(&parent)?;
        for entry in fs::read_dir(&parent)?.flatten() {
            let age = entry.metadata().and_then(|metadata| metadata.modified()).ok().and_then(|at| at.elapsed().ok());
            if entry.file_name().to_string_lossy().starts_with(TEMP_DIR_PREFIX) && age > Some(ABANDONED_AFTER) {
                let _ = files::remove_folder(&entry.path());
            }
        }
        Ok(tempfile::Builder::new().prefix(TEMP_DIR_PREFIX).tempdir_in(parent)?)
    }

    /// Returns the commit that is checked out.
    fn check_out(&self, GitSource { url, revision }: &GitSource, folder: &Path) -> Result<String> {
        fs::create_dir(folder)?;
        let clone = |extent| self.git(folder, &["clone", "--quiet", "--no-recurse-submodules", extent, "--", url, "."]);
        match revision.name() {
            None => _ = clone("--depth=1")?,
            Some(name) if self.check_out_alone(url, name, folder).is_ok() => {}
            // A shortened id, and on some servers any id, can only be found in the whole history.
            Some(name) => {
                files::remove_folder(folder)?;
                fs::create_dir(folder)?;
                clone("--no-single-branch")?;
                self.git(folder, &["checkout", "--quiet", name, "--"])?;
            }
        }
        let commit = self.git(folder, &["rev-parse", "HEAD"])?;
        if let GitRevision::Pinned(pin) = revision {
            // A branch can be named like a commit.
            ensure!(commit.starts_with(pin.as_str()), msg!("market-wrong-commit", commit = commit));
        }
        Ok(commit)
    }

    /// Fetches one commit without its history.
    fn check_out_alone(&self, url: &str, name: &str, folder: &Path) -> Result<String> {
        self.git(folder, &["init", "--quiet"])?;
        self.git(folder, &["fetch", "--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules", "--", url, name])?;
        self.git(folder, &["checkout", "--quiet", "FETCH_HEAD", "--"])
    }

    fn git(&self, folder: &Path, arguments: &[&str]) -> Result<String> {
        let settings = GIT_SETTINGS.into_iter().flat_map(|setting| ["-c", setting]);
        let arguments: Vec<_> = settings.chain(arguments.iter().copied()).map(str::to_owned).collect();
        let output = match &self.terminal {
            GitTerminal::Shared => run_git_at_terminal(folder, &arguments),
            GitTerminal::None { runtime, hidden_variables } => {
                let launcher = ProcessLauncher::new(folder.to_owned(), hidden_variables.clone());
                let run = self.cancel.run_until_cancelled(launcher.run("git", &arguments, &[SKIP_LARGE_FILES], ""));
                runtime.block_on(run).with_context(|| msg!("market-stopped"))?
            }
        };
        let output = output.with_context(|| msg!("extension-package-no-git"))?;
        ensure!(output.status.success(), msg!("extension-package-git-failed", output = output.stderr.trim()));
        Ok(output.stdout.trim().to_owned())
    }
}

fn run_git_at_terminal(folder: &Path, arguments: &[String]) -> std::io::Result<ProcessOutput> {
    let mut command = Command::new("git");
    for name in REMOVED_VARIABLES {
        command.env_remove(name);
    }
    let output = command.args(arguments).current_dir(folder).envs([SKIP_LARGE_FILES]).stdin(Stdio::null()).output()?;
    Ok(ProcessOutput {
        status: output.status,
        stdout: encoding::decode(&output.stdout).into_owned(),
        stderr: encoding::decode(&output.stderr).into_owned(),
    })
}
