//! Limits where a command can write, and whether it can use the network. The kernel does the refusing.

mod bubblewrap;
#[cfg(target_os = "linux")]
mod landlock;
mod seatbelt;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Once;

use tokio::process::Command;

use super::MountNamespace;
use crate::i18n::Message;
use crate::platform::create_private_folder;
use crate::protocol::AddedFolders;

/// How far one command is confined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SandboxMode {
    None,
    WorkspaceWrite,
    ReadOnly,
}

/// The mechanism that confines commands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SandboxBackend {
    Landlock,
    Bubblewrap,
    Seatbelt,
}

impl SandboxBackend {
    /// Finds a backend that works on this system. `wanted` is the value of the setting `sandbox.kind`.
    pub fn detect(wanted: &str) -> Option<Self> {
        match wanted {
            "auto" | "landlock" if landlock::is_available() => Some(Self::Landlock),
            "auto" | "bubblewrap" if bubblewrap::is_available() => Some(Self::Bubblewrap),
            _ if tries_seatbelt(wanted) && seatbelt::probe_failure().is_none() => Some(Self::Seatbelt),
            _ => None,
        }
    }

    /// Why [`Self::detect`] found nothing, if that is because a backend failed its probe.
    pub fn probe_failure(wanted: &str) -> Option<Message> {
        if tries_seatbelt(wanted) { seatbelt::probe_failure() } else { None }
    }

    /// Its value of `sandbox.kind`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Landlock => "landlock",
            Self::Bubblewrap => "bubblewrap",
            Self::Seatbelt => "seatbelt",
        }
    }
}

fn tries_seatbelt(wanted: &str) -> bool {
    (wanted == "seatbelt" && cfg!(unix)) || (wanted == "auto" && cfg!(target_os = "macos"))
}

/// What confined commands may write to and reach.
pub struct Sandbox {
    pub backend: SandboxBackend,
    pub network: bool,
    pub writable_paths: Vec<PathBuf>,
    pub added_folders: AddedFolders,
    /// These are writable too, and are created before the first command if their program is installed.
    pub tool_caches: Vec<(&'static str, PathBuf)>,
    pub tool_caches_created: Once,
    /// Where running sessions keep their records. Whoever can write to one can attach to its session.
    pub live_dir: PathBuf,
}

impl Sandbox {
    pub(super) fn command(
        &self,
        program: &str,
        workspace: &Path,
        mode: SandboxMode,
        namespace: Option<&MountNamespace>,
    ) -> io::Result<Command> {
        let mut writable =
            if mode == SandboxMode::ReadOnly { Vec::new() } else { self.prepare_writable_paths(workspace) };
        if let Some(namespace) = namespace {
            let as_command_sees_it = |path: PathBuf| {
                let path = path.canonicalize().ok()?;
                let located = namespace.locate(&path)?;
                // Landlock's rules are made out here and name the folders themselves. Bubblewrap looks paths up inside.
                Some(if self.backend == SandboxBackend::Landlock { located } else { path })
            };
            writable = writable.into_iter().filter_map(as_command_sees_it).collect();
        }
        match self.backend {
            SandboxBackend::Landlock => landlock::command(program, writable, self.network),
            SandboxBackend::Bubblewrap => Ok(bubblewrap::command(program, &writable, self.network)),
            SandboxBackend::Seatbelt => Ok(seatbelt::command(program, &writable, &self.live_dir, self.network).into()),
        }
    }

    fn prepare_writable_paths(&self, workspace: &Path) -> Vec<PathBuf> {
        self.tool_caches_created.call_once(|| {
            let search_path = std::env::var_os("PATH").unwrap_or_default();
            let is_installed =
                |program| std::env::split_paths(&search_path).any(|folder| folder.join(program).exists());
            for (_, cache) in self.tool_caches.iter().filter(|(program, _)| is_installed(*program)) {
                // A tool that cannot have its cache says so itself.
                let _ = create_private_folder(cache);
            }
        });
        let mut writable = self.writable_paths.clone();
        writable.extend(self.tool_caches.iter().map(|(_, cache)| cache.clone()));
        writable.push(workspace.to_owned());
        // A link that has taken an added folder's place must not make its target writable.
        let is_in_place = |folder: &PathBuf| folder.canonicalize().is_ok_and(|real| real == *folder);
        writable.extend(self.added_folders.list().into_iter().filter(is_in_place));
        writable
    }
}

#[cfg(not(target_os = "linux"))]
mod landlock {
    use super::*;

    pub fn is_available() -> bool {
        false
    }

    pub fn command(_: &str, _: Vec<PathBuf>, _: bool) -> io::Result<Command> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
