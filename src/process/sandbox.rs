//! Limits where a command can write, and whether it can use the network. The kernel does the refusing.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Once;

use tokio::process::Command;

use super::MountNamespace;
use crate::protocol::AddedFolders;

/// The devices that stay writable under Landlock, since ordinary commands need them.
const DEVICES: [&str; 7] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/pts"];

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
}

impl SandboxBackend {
    /// Finds a backend that works on this system. `wanted` is the value of the setting `sandbox.kind`.
    pub fn detect(wanted: &str) -> Option<Self> {
        match wanted {
            "auto" | "landlock" if kernel::has_landlock() => Some(Self::Landlock),
            "auto" | "bubblewrap" if bubblewrap_works() => Some(Self::Bubblewrap),
            _ => None,
        }
    }
}

fn bubblewrap_works() -> bool {
    let probe = std::process::Command::new("bwrap").args(["--ro-bind", "/", "/", "true"]).stdin(Stdio::null()).output();
    probe.is_ok_and(|output| output.status.success())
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
            SandboxBackend::Landlock => self.landlock_command(program, writable),
            SandboxBackend::Bubblewrap => Ok(self.bubblewrap_command(program, &writable)),
        }
    }

    fn landlock_command(&self, program: &str, writable: Vec<PathBuf>) -> io::Result<Command> {
        let mut command = Command::new(program);
        kernel::confine(&mut command, writable.into_iter().chain(DEVICES.map(PathBuf::from)), self.network)?;
        Ok(command)
    }

    fn bubblewrap_command(&self, program: &str, writable: &[PathBuf]) -> Command {
        let mut command = Command::new("bwrap");
        command.args(["--ro-bind", "/", "/", "--dev", "/dev"]);
        if !self.network {
            command.arg("--unshare-net");
        }
        for path in writable.iter().filter_map(|path| path.canonicalize().ok()) {
            command.arg("--bind").args([&path, &path]);
        }
        command.args(["--", program]);
        command
    }

    fn prepare_writable_paths(&self, workspace: &Path) -> Vec<PathBuf> {
        self.tool_caches_created.call_once(|| {
            let search_path = std::env::var_os("PATH").unwrap_or_default();
            let is_installed =
                |program| std::env::split_paths(&search_path).any(|folder| folder.join(program).exists());
            for (_, cache) in self.tool_caches.iter().filter(|(program, _)| is_installed(*program)) {
                // A tool that cannot have its cache says so itself.
                let _ = crate::platform::create_private_folder(cache);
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

#[cfg(target_os = "linux")]
mod kernel {
    use std::os::fd::{AsRawFd, OwnedFd};

    use landlock::{ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules};
    use seccompiler::{
        BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    };

    use super::*;
    use crate::i18n::msg;

    /// Whether the kernel has Landlock in at least its third version.
    ///
    /// Before its second version Landlock forbids every move between folders, and before its third it misses truncation.
    pub fn has_landlock() -> bool {
        const ASK_VERSION: libc::c_uint = 1;
        // SAFETY: with this flag the call reads nothing and returns a number.
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0usize, ASK_VERSION) >= 3 }
    }

    pub fn confine(command: &mut Command, writable: impl Iterator<Item = PathBuf>, network: bool) -> io::Result<()> {
        let writes = AccessFs::from_write(ABI::V3);
        let ruleset =
            || Ruleset::default().handle_access(writes)?.create()?.add_rules(path_beneath_rules(writable, writes));
        let ruleset: Option<OwnedFd> = ruleset().map_err(io::Error::other)?.into();
        let ruleset = ruleset.ok_or_else(|| io::Error::other(msg!("text-sandbox-refused")))?;
        let filter = if network { None } else { Some(no_network_filter().map_err(io::Error::other)?) };
        let restrict = move || {
            // SAFETY: both calls take only numbers, and the descriptor is owned by this closure.
            let failed = unsafe {
                libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0
                    || libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) != 0
            };
            if failed || filter.as_ref().is_some_and(|filter| seccompiler::apply_filter(filter).is_err()) {
                return Err(io::Error::last_os_error());
            }
            Ok(())
        };
        // SAFETY: `restrict` makes only system calls, on data that was built before the fork.
        unsafe { command.pre_exec(restrict) };
        Ok(())
    }

    /// A seccomp filter that refuses every socket but a Unix one.
    ///
    /// Landlock's own network rules leave UDP open on most kernels, and io_uring can open a socket too.
    fn no_network_filter() -> Result<BpfProgram, seccompiler::BackendError> {
        let not_local = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, libc::AF_UNIX as u64)?;
        let rules =
            [(libc::SYS_socket, vec![SeccompRule::new(vec![not_local])?]), (libc::SYS_io_uring_setup, Vec::new())];
        let refusal = SeccompAction::Errno(libc::EACCES as u32);
        SeccompFilter::new(rules.into(), SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?.try_into()
    }
}

#[cfg(not(target_os = "linux"))]
mod kernel {
    use super::*;

    pub fn has_landlock() -> bool {
        false
    }

    pub fn confine(_: &mut Command, _: impl Iterator<Item = PathBuf>, _: bool) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
