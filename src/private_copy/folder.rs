//! A folder to work in, the user's own or a private copy: what its paths mean, and how its commands are started.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::process::ExitStatus;
use std::sync::{Arc, Once};
use std::time::Duration;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::CopyRequest;
use crate::config::{Paths, Settings};
use crate::i18n::{Context, msg};
use crate::process::{
    MountNamespace, OutputPipe, ProcessLauncher, Sandbox, SandboxBackend, SandboxMode, decode_output, find_git_dir,
};
use crate::protocol::AddedFolders;
use crate::text::redact::Secrets;
use crate::text::tail;

/// Far more is kept than is shown, so that a key is redacted whole wherever the shown part begins.
const KEPT_OUTPUT_BYTES: usize = 64 << 10;
const SHOWN_OUTPUT_BYTES: usize = 4000;
const SHOWN_OUTPUT_LINES: usize = 20;
/// A daemon that a command has left behind may hold its output open for ever.
const LAST_OUTPUT_WAIT: Duration = Duration::from_millis(100);
/// An activated environment names the real folder in these.
const SEARCH_PATH_VARIABLES: [&str; 4] = ["PATH", "VIRTUAL_ENV", "PYTHONPATH", "NODE_PATH"];

#[derive(Clone)]
pub struct WorkingFolder {
    pub paths: Paths,
    /// For a mounted copy it also keeps the mounts alive, without which `paths` leads nowhere.
    pub launcher: ProcessLauncher,
}

/// How a command ended.
pub struct CommandOutcome {
    pub status: ExitStatus,
    /// The last lines that it printed, with keys redacted.
    pub output_end: String,
}

impl WorkingFolder {
    pub fn of_user(settings: &Settings, backend: Option<SandboxBackend>) -> Self {
        Self::new(settings, settings.paths.clone(), backend)
    }

    /// The user's own folder, together with those that are added to a session.
    pub fn of_session(settings: &Settings, added_folders: AddedFolders, backend: Option<SandboxBackend>) -> Self {
        Self::new(settings, settings.paths.with_added_folders(added_folders), backend)
    }

    pub(super) fn of_copy(request: &CopyRequest, namespace: Option<MountNamespace>) -> Self {
        let CopyRequest { source, settings, .. } = request;
        let paths = match &namespace {
            Some(namespace) => source.paths.for_mounted_copy(namespace.root()),
            None => source.paths.for_isolated_copy(request.files_dir()),
        };
        let backend = source.launcher.sandbox.as_ref().map(|sandbox| sandbox.backend);
        let mut folder = Self::new(settings, paths, backend);
        folder.launcher.namespace = namespace.map(Arc::new);
        folder.launcher.variables = variables_for_copy(settings, &folder.paths);
        folder
    }

    fn new(settings: &Settings, paths: Paths, backend: Option<SandboxBackend>) -> Self {
        let mut launcher = ProcessLauncher::new(paths.workspace.clone(), settings.api_key_variables.clone());
        launcher.sandbox = backend.map(|backend| Arc::new(build_sandbox(backend, settings, &paths)));
        // A copy is deleted when its work is done, so nothing can go on running in it.
        launcher.leaves_commands_running = settings.is_throwaway && paths.original_workspace.is_none();
        Self { paths, launcher }
    }

    /// Runs a command line of the user's in the sandbox, to its end. What it leaves running ends with it.
    pub async fn run(&self, command: &str, secrets: &Secrets, cancel: &CancellationToken) -> Result<CommandOutcome> {
        let (status, output) = self.capture(command, KEPT_OUTPUT_BYTES, cancel).await?;
        Ok(CommandOutcome { status, output_end: last_lines(&output, secrets) })
    }

    /// As [`Self::run`], with the output as it was printed. Of a longer one, at least the last half of `kept_bytes` stay.
    pub async fn capture(
        &self,
        command: &str,
        kept_bytes: usize,
        cancel: &CancellationToken,
    ) -> Result<(ExitStatus, Vec<u8>)> {
        let started = self.launcher.spawn_shell(command, SandboxMode::WorkspaceWrite);
        let (mut group, pipe) = started.with_context(|| msg!("tool-cannot-start-shell"))?;
        let mut output = Vec::new();
        let status = {
            let mut exit = pin!(async {
                let status = cancel.run_until_cancelled(group.wait_for_leader()).await;
                group.terminate().await;
                status
            });
            let mut reading = pin!(keep_end_of(pipe, &mut output, kept_bytes));
            tokio::select! {
                status = &mut exit => {
                    let _ = tokio::time::timeout(LAST_OUTPUT_WAIT, reading).await;
                    status
                }
                () = &mut reading => exit.await,
            }
        };
        Ok((status.with_context(|| msg!("copy-stopped"))??, output))
    }
}

fn build_sandbox(backend: SandboxBackend, settings: &Settings, paths: &Paths) -> Sandbox {
    let config = &settings.sandbox;
    let mut writable_paths: Vec<_> = config.writable_paths.iter().chain(&config.temp_dirs).cloned().collect();
    let mut tool_caches = config.tool_caches.clone();
    match &paths.original_workspace {
        None => writable_paths.extend(find_git_dir(&paths.workspace)),
        // The copy is mounted over the original, so no path leads there.
        Some(original) if *original == paths.workspace => {}
        Some(original) => {
            let is_apart = |path: &Path| !original.starts_with(path) && !path.starts_with(original);
            writable_paths.retain(|path| is_apart(path));
            tool_caches.retain(|(_, path)| is_apart(path));
        }
    }
    // A copy is there so that nothing of the user's changes.
    let is_copy = paths.original_workspace.is_some();
    let added_folders = if is_copy { AddedFolders::default() } else { paths.added_folders.clone() };
    Sandbox {
        backend,
        network: config.network,
        writable_paths,
        added_folders,
        tool_caches,
        tool_caches_created: Once::new(),
        live_dir: paths.live_dir(),
    }
}

fn variables_for_copy(settings: &Settings, paths: &Paths) -> Vec<(&'static str, OsString)> {
    let mut variables = Vec::new();
    // Git must not find a repository above the copy, where `git stash` would change the user's own files.
    if let Some(parent) = paths.workspace.parent() {
        variables.push(("GIT_CEILING_DIRECTORIES", parent.into()));
    }
    let original = &settings.paths.workspace;
    if *original == paths.workspace {
        return variables;
    }
    let in_copy = |path: PathBuf| match path.strip_prefix(original) {
        Ok(inside) => paths.workspace.join(inside),
        Err(_) => path,
    };
    for name in SEARCH_PATH_VARIABLES {
        if let Some(value) = std::env::var_os(name)
            && let Ok(value) = std::env::join_paths(std::env::split_paths(&value).map(in_copy))
        {
            variables.push((name, value));
        }
    }
    variables
}

async fn keep_end_of(pipe: OutputPipe, output: &mut Vec<u8>, kept_bytes: usize) {
    let mut buffer = vec![0; KEPT_OUTPUT_BYTES];
    while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
        output.extend_from_slice(&buffer[..count]);
        if output.len() > 2 * kept_bytes {
            let cut = output.len() - kept_bytes;
            // A cut inside a character would make the rest look like another encoding.
            let line_start = memchr::memchr(b'\n', &output[cut..cut + kept_bytes / 2]).map_or(0, |at| at + 1);
            output.drain(..cut + line_start);
        }
        // A command that never pauses must not keep the thread from noticing Esc.
        tokio::task::yield_now().await;
    }
}

fn last_lines(output: &[u8], secrets: &Secrets) -> String {
    let text = decode_output(output);
    let text = secrets.redact(&text);
    let lines: Vec<_> = tail(text.trim_end(), SHOWN_OUTPUT_BYTES).lines().collect();
    lines[lines.len().saturating_sub(SHOWN_OUTPUT_LINES)..].join("\n")
}
