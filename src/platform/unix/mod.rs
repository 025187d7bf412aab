//! The platform's names as Linux and macOS supply them. What each is for is said here.

pub mod file_lock;
pub mod files;
pub mod host;
pub mod programs;
mod signal_queue;
pub mod signals;
pub mod socket;
pub mod terminal;
mod time_zone;

use std::borrow::Cow;
use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

pub use time_zone::local_time_zone;

/// What has to be done before anything is printed or started.
pub fn prepare_process() {
    // Left alone, glibc raises both limits whenever a large block is freed, and each thread's heap then keeps up to 64 MB.
    // Beyond its first padding, a thread's heap grows by one system call for each page.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for (setting, bytes) in
        [(libc::M_MMAP_THRESHOLD, 2 << 20), (libc::M_TRIM_THRESHOLD, 2 << 20), (libc::M_TOP_PAD, 1 << 20)]
    {
        // SAFETY: `mallopt` takes only numbers, and no other thread is running yet.
        unsafe { libc::mallopt(setting, bytes) };
    }
}

pub fn user_home(home_variable: Option<&str>) -> Option<PathBuf> {
    home_variable.map(PathBuf::from).or_else(std::env::home_dir)
}

/// The spelling under which a variable is kept and looked up.
pub fn variable_name(name: Cow<'_, str>) -> Cow<'_, str> {
    name
}

/// The user's language, where the system has it in another place than the variables.
pub fn system_locale() -> Option<&'static str> {
    None
}

/// The text that a child has printed, if the system knows its encoding and that is not UTF-8.
pub fn decode_program_output(_: &[u8]) -> Option<String> {
    None
}

/// Returns false if a read would still have to wait when the time is up.
pub fn wait_for_data(pipe: &impl AsFd, timeout: Duration) -> bool {
    poll_for_input(pipe, Some(timeout)).unwrap_or(true)
}

fn poll_for_input(file: &impl AsFd, timeout: Option<Duration>) -> io::Result<bool> {
    let timeout = timeout.map(timespec);
    Ok(retry_on_intr(|| poll(&mut [PollFd::new(file, PollFlags::IN)], timeout.as_ref()))? > 0)
}

fn timespec(duration: Duration) -> Timespec {
    Timespec { tv_sec: duration.as_secs().cast_signed(), tv_nsec: duration.subsec_nanos().into() }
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
