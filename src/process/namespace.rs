//! A mount namespace that commands can be started in, and whose files this process can reach from outside.
//!
//! A short-lived child makes the mounts. Open descriptors then keep the namespace alive, so there is no process to look
//! after, and the mounts end with this program however it ends.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

/// One change to what a namespace shows. A path means what it does after the steps before.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub enum MountStep {
    /// Shows `lower` at `target`, and sends every change to `upper`. The kernel needs `work` empty, beside `upper`.
    Overlay {
        lower: PathBuf,
        upper: PathBuf,
        work: PathBuf,
        target: PathBuf,
    },
    /// Shows `source`, with the mounts in it, at `target`.
    Bind {
        source: PathBuf,
        target: PathBuf,
    },
    Unmount(PathBuf),
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub struct MountNamespace {
    /// The user namespace that an ordinary user needs in order to mount. It is `None` where there was no need for one.
    user: Option<File>,
    mounts: File,
    root: File,
}

impl MountNamespace {
    /// Makes a namespace from this process's own, or from `outer`. It fails where the system does not allow that.
    pub fn create(outer: Option<&Self>, steps: &[MountStep]) -> io::Result<Self> {
        kernel::create(outer, steps)
    }

    /// The path at which this process finds the namespace's root folder.
    pub fn root(&self) -> PathBuf {
        kernel::root(self)
    }

    /// The path at which this process finds what the namespace has at `path`, if it has anything there.
    pub(super) fn locate(&self, path: &Path) -> Option<PathBuf> {
        let located = self.root().join(path.strip_prefix("/").ok()?);
        located.exists().then_some(located)
    }

    /// Has `command` start in this namespace, in `cwd`. The namespace must live until the command has started.
    pub(super) fn enter_before(&self, command: &mut tokio::process::Command, cwd: &Path) -> io::Result<()> {
        kernel::enter_before(self, command, cwd)
    }
}

/// Makes the mark in an overlay's upper folder that hides the lower folder's entry of the same name.
pub fn make_whiteout(path: &Path) -> io::Result<()> {
    kernel::make_whiteout(path)
}

#[cfg(target_os = "linux")]
mod kernel {
    use std::ffi::{CStr, CString};
    use std::os::fd::{AsRawFd, RawFd};
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::MetadataExt;
    use std::os::unix::process::CommandExt;
    use std::process::{Command, Stdio};

    use rustix::fs::{CWD, FileType, Mode, OFlags};

    use super::*;

    pub fn create(outer: Option<&MountNamespace>, steps: &[MountStep]) -> io::Result<MountNamespace> {
        let outer = outer.map(Descriptors::of);
        let calls = steps.iter().map(MountCall::of).collect::<io::Result<Vec<_>>>()?;
        let user_map = format!("{0} {0} 1", rustix::process::geteuid().as_raw());
        let group_map = format!("{0} {0} 1", rustix::process::getegid().as_raw());
        let set_up = move || {
            if let Some(outer) = outer {
                outer.enter()?;
            }
            unshare(&user_map, &group_map)?;
            // Without this, the mounts would spread to the namespace that this one was copied from.
            mount(c"none", c"/", c"", libc::MS_REC | libc::MS_SLAVE, c"")?;
            calls.iter().try_for_each(MountCall::make)
        };
        // The child waits for the end of its input, which keeps it alive until its namespace has been opened.
        let mut command = Command::new("/bin/sh");
        command.args(["-c", "read -r line"]).env_clear().stdin(Stdio::piped());
        command.stdout(Stdio::null()).stderr(Stdio::null());
        // SAFETY: `set_up` makes only system calls, on data that was built before the fork.
        unsafe { command.pre_exec(set_up) };
        let mut child = command.spawn()?;
        let namespace = open_namespace_of(child.id());
        let _ = child.kill();
        let _ = child.wait();
        namespace
    }

    pub fn enter_before(
        namespace: &MountNamespace,
        command: &mut tokio::process::Command,
        cwd: &Path,
    ) -> io::Result<()> {
        let descriptors = Descriptors::of(namespace);
        let cwd = c_path(cwd)?;
        let enter = move || {
            descriptors.enter()?;
            Ok(rustix::process::chdir(cwd.as_c_str())?)
        };
        // SAFETY: `enter` makes only system calls, on data that was built before the fork.
        unsafe { command.pre_exec(enter) };
        Ok(())
    }

    pub fn root(namespace: &MountNamespace) -> PathBuf {
        Path::new("/proc/self/fd").join(namespace.root.as_raw_fd().to_string())
    }

    pub fn make_whiteout(path: &Path) -> io::Result<()> {
        Ok(rustix::fs::mknodat(CWD, path, FileType::CharacterDevice, Mode::empty(), 0)?)
    }

    fn open_namespace_of(process_id: u32) -> io::Result<MountNamespace> {
        let open = |name: &str| File::open(format!("/proc/{process_id}/{name}"));
        // A kernel without user namespaces has no such file.
        let user = match (open("ns/user"), std::fs::metadata("/proc/self/ns/user")) {
            (Ok(user), Ok(own)) if user.metadata()?.ino() != own.ino() => Some(user),
            _ => None,
        };
        Ok(MountNamespace { user, mounts: open("ns/mnt")?, root: open("root")? })
    }

    /// Only a user who may not mount gets a user namespace, because in one the files of all others belong to nobody.
    fn unshare(user_map: &str, group_map: &str) -> io::Result<()> {
        // SAFETY: the call takes only flags.
        if unsafe { libc::unshare(libc::CLONE_NEWNS) } == 0 {
            return Ok(());
        }
        // SAFETY: the call takes only flags.
        check(unsafe { libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS) })?;
        let files =
            [(c"/proc/self/setgroups", "deny"), (c"/proc/self/uid_map", user_map), (c"/proc/self/gid_map", group_map)];
        for (path, text) in files {
            let file = rustix::fs::open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
            rustix::io::write(file, text.as_bytes())?;
        }
        Ok(())
    }

    /// What a child needs in order to enter a namespace.
    #[derive(Clone, Copy)]
    struct Descriptors {
        user: Option<RawFd>,
        mounts: RawFd,
        root: RawFd,
    }

    impl Descriptors {
        fn of(namespace: &MountNamespace) -> Self {
            Self {
                user: namespace.user.as_ref().map(File::as_raw_fd),
                mounts: namespace.mounts.as_raw_fd(),
                root: namespace.root.as_raw_fd(),
            }
        }

        fn enter(self) -> io::Result<()> {
            // SAFETY: the calls take only numbers and a constant string.
            unsafe {
                if let Some(user) = self.user {
                    check(libc::setns(user, libc::CLONE_NEWUSER))?;
                }
                check(libc::setns(self.mounts, libc::CLONE_NEWNS))?;
                // Entering resets the root folder, which would take the command out of a chroot that we run in.
                check(libc::fchdir(self.root))?;
                check(libc::chroot(c".".as_ptr()))
            }
        }
    }

    /// A [`MountStep`] with its strings ready, since a child may not allocate before its program starts.
    enum MountCall {
        Overlay { options: CString, target: CString },
        Bind { source: CString, target: CString },
        Unmount(CString),
    }

    impl MountCall {
        fn of(step: &MountStep) -> io::Result<Self> {
            Ok(match step {
                MountStep::Overlay { lower, upper, work, target } => {
                    Self::Overlay { options: overlay_options(lower, upper, work)?, target: c_path(target)? }
                }
                MountStep::Bind { source, target } => Self::Bind { source: c_path(source)?, target: c_path(target)? },
                MountStep::Unmount(target) => Self::Unmount(c_path(target)?),
            })
        }

        fn make(&self) -> io::Result<()> {
            match self {
                Self::Overlay { options, target } => mount(c"overlay", target, c"overlay", 0, options),
                Self::Bind { source, target } => mount(source, target, c"", libc::MS_BIND | libc::MS_REC, c""),
                // SAFETY: `target` is a valid string that outlives the call.
                Self::Unmount(target) => check(unsafe { libc::umount2(target.as_ptr(), libc::MNT_DETACH) }),
            }
        }
    }

    fn overlay_options(lower: &Path, upper: &Path, work: &Path) -> io::Result<CString> {
        // An ordinary user's overlay needs `userxattr`. Without `volatile`, its end would sync the whole file system.
        let mut options = b"userxattr,volatile".to_vec();
        for (name, path) in [(",lowerdir=", lower), (",upperdir=", upper), (",workdir=", work)] {
            options.extend(name.as_bytes());
            for byte in path.as_os_str().as_bytes() {
                if b",:\\".contains(byte) {
                    options.push(b'\\');
                }
                options.push(*byte);
            }
        }
        Ok(CString::new(options)?)
    }

    fn mount(source: &CStr, target: &CStr, kind: &CStr, flags: libc::c_ulong, options: &CStr) -> io::Result<()> {
        // SAFETY: all four are valid strings that outlive the call.
        check(unsafe { libc::mount(source.as_ptr(), target.as_ptr(), kind.as_ptr(), flags, options.as_ptr().cast()) })
    }

    fn c_path(path: &Path) -> io::Result<CString> {
        Ok(CString::new(path.as_os_str().as_bytes())?)
    }

    fn check(result: libc::c_int) -> io::Result<()> {
        if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}

#[cfg(not(target_os = "linux"))]
mod kernel {
    use super::*;

    pub fn create(_: Option<&MountNamespace>, _: &[MountStep]) -> io::Result<MountNamespace> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn enter_before(_: &MountNamespace, _: &mut tokio::process::Command, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// No namespace can be made, so this is never asked.
    pub fn root(_: &MountNamespace) -> PathBuf {
        PathBuf::new()
    }

    pub fn make_whiteout(_: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
