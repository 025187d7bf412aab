//! All that the program takes from Unix, apart from what `process` does with children. A port supplies these names.

#[cfg(not(unix))]
compile_error!("deepthink-tui needs a Unix system; on Windows, use WSL");

mod fingerprint;
mod fork;
mod path_syntax;
pub mod service;
mod signal_queue;
mod socket;
mod spool;
mod watch;
pub mod windows_path;

pub use fingerprint::FileFingerprint;
pub use fork::{
    ChildExit, ForkedChild, fork, interrupt_thread, kill_self, leave_job_control, outlive_parent,
    release_standard_files, replace_standard_files, wait_for_foreground,
};
pub use path_syntax::PathSyntax;
pub use rustix::event::{PollFd, PollFlags, Timespec, poll};
pub use rustix::fs::{AtFlags, FileType, Mode, OFlags, Stat, fstat, lstat, open, statat, statvfs};
pub use rustix::io::{Errno, ioctl_fionread, read, retry_on_intr};
pub use rustix::process::{Signal, getpid, kill_current_process_group, kill_process};
pub use rustix::termios::{LocalModes, OptionalActions, QueueSelector, Termios, tcflush, tcgetattr, tcsetattr};
pub use signal_queue::{SignalQueue, Wakeup};
pub use socket::{Connection, Listener, WatchedConnection};
pub use spool::{SpooledText, TextSpool};
pub use std::os::fd::{AsFd, OwnedFd};
pub use std::os::unix::ffi::{OsStrExt, OsStringExt};
pub use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown, symlink};
pub use tokio::net::unix::pipe;
pub use tokio::signal::unix::{Signal as SignalListener, SignalKind, signal};
pub use watch::wait_until_exists;

pub fn is_open_for_writing(file: impl AsFd) -> bool {
    rustix::fs::fcntl_getfl(file).is_ok_and(|flags| flags & OFlags::RWMODE == OFlags::WRONLY)
}

/// Lets the screen and the user's builds come first. On Linux it holds for this thread and those that it starts later.
pub fn lower_priority() {
    let _ = rustix::process::nice(10);
}

/// Returns freed memory to the system, which glibc otherwise keeps wherever something in use lies above it.
pub fn trim_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `malloc_trim` has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Unmaps the code and the constants that this process has read so far. What it still needs is mapped again on use.
pub fn release_code() {
    #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
    {
        unsafe extern "C" fn release(object: *mut libc::dl_phdr_info, _: usize, _: *mut libc::c_void) -> libc::c_int {
            // SAFETY: the loader passes a valid description. A segment that was never writable has no content of its
            // own, so it reads the same from its file afterwards. Only pages that lie wholly in it are named.
            unsafe {
                let object = &*object;
                for segment in std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) {
                    if segment.p_type == libc::PT_LOAD && segment.p_flags & libc::PF_W == 0 {
                        let page = libc::sysconf(libc::_SC_PAGESIZE) as u64;
                        let start = (object.dlpi_addr + segment.p_vaddr).next_multiple_of(page);
                        let end = (object.dlpi_addr + segment.p_vaddr + segment.p_memsz) / page * page;
                        libc::madvise(start as *mut _, end.saturating_sub(start) as usize, libc::MADV_DONTNEED);
                    }
                }
            }
            0
        }
        // SAFETY: `release` has the signature that the loader calls, and ignores the data pointer.
        unsafe { libc::dl_iterate_phdr(Some(release), std::ptr::null_mut()) };
    }
}
