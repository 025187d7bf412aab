//! Runs git for the program's own needs, outside the sandbox.
//!
//! A repository's settings can name programs for git to run, and the model can write those settings. So the file system
//! monitor, hooks, filters and transports are turned off here. Callers must keep to commands that print no patch, since
//! those run `textconv` and external diff programs.

use std::ffi::OsString;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::{stdin_from, system};
use crate::i18n::{Context, msg};
use crate::platform::path_from_bytes;
use crate::text::{encoding, one_line};

const TIMEOUT: Duration = Duration::from_secs(30);

const SETTINGS: [&str; 3] = ["core.fsmonitor=", "core.hooksPath=/dev/null", "log.showSignature=false"];

const VARIABLES: [(&str, &str); 6] = [
    // `status` would otherwise refresh the index, and its lock would fail the user's own git commands.
    ("GIT_OPTIONAL_LOCKS", "0"),
    // A partial clone fetches a missing object through a program that its settings name.
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_ALLOW_PROTOCOL", ""),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_LITERAL_PATHSPECS", "1"),
    ("LC_ALL", "C"),
];

/// These would make git look at something other than the folder's own repository and settings.
pub const REMOVED_VARIABLES: [&str; 5] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_CONFIG"];

/// Git, as run in one folder. Its methods block, so they are not for the worker's thread.
pub struct Git {
    folder: PathBuf,
    /// Whether git may look for a repository above the folder.
    searches_upwards: bool,
    /// The settings that turn off each filter that is defined.
    filter_overrides: Vec<OsString>,
}

impl Git {
    /// This succeeds outside a repository too.
    pub fn open(folder: &Path) -> Result<Self> {
        let mut git = Self { folder: folder.to_owned(), searches_upwards: true, filter_overrides: Vec::new() };
        // No single setting turns filters off, so each has to be named.
        let listing = git.output(&["config", "-z", "--name-only", "--get-regexp", r"^filter\..*\."], b"")?;
        let has_no_match = listing.status.code() == Some(1);
        let keys = if has_no_match { Vec::new() } else { successful_output(listing)? };
        for key in keys.split(|byte| *byte == 0).filter(|key| !key.is_empty()) {
            // `-c` ends a key at its first `=`, so such a filter would stay on.
            ensure!(!key.contains(&b'='), msg!("text-git-filter-name", key = String::from_utf8_lossy(key)));
            let mut setting = path_from_bytes(key).into_owned().into_os_string();
            setting.push("=");
            git.filter_overrides.push(setting);
        }
        Ok(git)
    }

    /// For the repository whose `.git` is in `folder`. It leaves filters on, so it is only for commands that read no
    /// working files.
    pub fn for_references(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), searches_upwards: false, filter_overrides: Vec::new() }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn has_filters(&self) -> bool {
        !self.filter_overrides.is_empty()
    }

    /// The folder's path inside its repository's working tree, or `None` if it is in no repository.
    pub fn prefix(&self) -> Result<Option<PathBuf>> {
        let output = self.output(&["rev-parse", "--show-prefix"], b"")?;
        if !output.status.success() && String::from_utf8_lossy(&output.stderr).contains("not a git repository") {
            return Ok(None);
        }
        let line = successful_output(output)?;
        Ok(Some(path_from_bytes(line.strip_suffix(b"\n").unwrap_or(&line)).into_owned()))
    }

    /// Returns what git printed, and fails with git's own words unless it succeeded.
    pub fn run(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        successful_output(self.output(arguments, input)?)
    }

    /// Fails only if git could not be run to its end.
    pub fn output(&self, arguments: &[&str], input: &[u8]) -> Result<Output> {
        let mut child = self.command(arguments, input)?.spawn().with_context(|| msg!("text-git-cannot-run"))?;
        let stdout = read_on_thread(child.stdout.take());
        let stderr = read_on_thread(child.stderr.take());
        let Ok(stdout) = stdout.recv_timeout(TIMEOUT) else {
            let _ = child.kill();
            let _ = child.wait();
            bail!(msg!("text-git-timed-out", seconds = TIMEOUT.as_secs()));
        };
        let status = child.wait()?;
        Ok(Output { status, stdout: stdout?, stderr: stderr.recv_timeout(TIMEOUT)?? })
    }

    fn command(&self, arguments: &[&str], input: &[u8]) -> io::Result<Command> {
        let mut command = Command::new("git");
        for setting in SETTINGS {
            command.args(["-c", setting]);
        }
        for setting in &self.filter_overrides {
            command.arg("-c").arg(setting);
        }
        if !self.searches_upwards {
            command.arg("--git-dir=.git");
        }
        for name in REMOVED_VARIABLES {
            command.env_remove(name);
        }
        command.args(arguments).envs(VARIABLES).current_dir(&self.folder);
        system::keep_off_terminal(&mut command);
        command.stdin(if input.is_empty() { Stdio::null() } else { stdin_from(input)? });
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        Ok(command)
    }
}

fn successful_output(output: Output) -> Result<Vec<u8>> {
    ensure!(output.status.success(), msg!("text-git-failed", error = one_line(&encoding::decode(&output.stderr))));
    Ok(output.stdout)
}

fn read_on_thread(pipe: Option<impl Read + Send + 'static>) -> mpsc::Receiver<io::Result<Vec<u8>>> {
    let (sender, receiver) = mpsc::channel();
    if let Some(mut pipe) = pipe {
        // If the thread cannot start, the sender is dropped and the caller's wait fails.
        let _ = std::thread::Builder::new().spawn(move || {
            let mut bytes = Vec::new();
            let _ = sender.send(pipe.read_to_end(&mut bytes).map(|_| bytes));
        });
    }
    receiver
}
