//! Confines a command with Linux's Landlock, and with a seccomp filter if it may not use the network.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;

use landlock::{ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};
use tokio::process::Command;

use crate::i18n::msg;

/// The devices that stay writable, since ordinary commands need them.
const DEVICES: [&str; 7] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/pts"];

/// Whether the kernel has Landlock in at least its third version.
///
/// Before its second version Landlock forbids every move between folders, and before its third it misses truncation.
pub fn is_available() -> bool {
    const ASK_VERSION: libc::c_uint = 1;
    // SAFETY: with this flag the call reads nothing and returns a number.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0usize, ASK_VERSION) >= 3 }
}

pub fn command(program: &str, writable: Vec<PathBuf>, network: bool) -> io::Result<Command> {
    let writable = writable.into_iter().chain(DEVICES.map(PathBuf::from));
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
    let mut command = Command::new(program);
    // SAFETY: `restrict` makes only system calls, on data that was built before the fork.
    unsafe { command.pre_exec(restrict) };
    Ok(command)
}

/// A seccomp filter that refuses every socket but a Unix one.
///
/// Landlock's own network rules leave UDP open on most kernels, and io_uring can open a socket too.
fn no_network_filter() -> Result<BpfProgram, seccompiler::BackendError> {
    let not_local = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, libc::AF_UNIX as u64)?;
    let rules = [(libc::SYS_socket, vec![SeccompRule::new(vec![not_local])?]), (libc::SYS_io_uring_setup, Vec::new())];
    let refusal = SeccompAction::Errno(libc::EACCES as u32);
    SeccompFilter::new(rules.into(), SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?.try_into()
}
