//! Locks on open files. They end with their process, and keep nobody from reading or writing.
//!
//! Windows refuses every other handle the bytes that are locked, and the standard library locks them all. So the lock
//! is on one byte that lies far beyond the end of any file.

use std::fs::{File, TryLockError};
use std::io;
use std::os::windows::io::AsRawHandle;

use windows_sys::Win32::Foundation::ERROR_LOCK_VIOLATION;
use windows_sys::Win32::Storage::FileSystem::{
    LOCKFILE_EXCLUSIVE_LOCK, LOCKFILE_FAIL_IMMEDIATELY, LockFileEx, UnlockFile,
};
use windows_sys::Win32::System::IO::OVERLAPPED;

use super::win32::{check, is_error};

/// The upper half of the byte's offset.
const OFFSET_HIGH: u32 = 1 << 30;

pub fn exclusive(file: &File) -> io::Result<()> {
    lock(file, LOCKFILE_EXCLUSIVE_LOCK)
}

pub fn shared(file: &File) -> io::Result<()> {
    lock(file, 0)
}

pub fn try_exclusive(file: &File) -> Result<(), TryLockError> {
    try_lock(file, LOCKFILE_EXCLUSIVE_LOCK)
}

pub fn try_shared(file: &File) -> Result<(), TryLockError> {
    try_lock(file, 0)
}

pub fn release(file: &File) -> io::Result<()> {
    // SAFETY: the call takes only an open handle and numbers.
    check(unsafe { UnlockFile(file.as_raw_handle(), 0, OFFSET_HIGH, 1, 0) })
}

fn try_lock(file: &File, flags: u32) -> Result<(), TryLockError> {
    lock(file, flags | LOCKFILE_FAIL_IMMEDIATELY).map_err(|error| {
        if is_error(&error, ERROR_LOCK_VIOLATION) { TryLockError::WouldBlock } else { TryLockError::Error(error) }
    })
}

fn lock(file: &File, flags: u32) -> io::Result<()> {
    let mut position = OVERLAPPED::default();
    position.Anonymous.Anonymous.OffsetHigh = OFFSET_HIGH;
    // SAFETY: our files are not opened for overlapped I/O, so the call is done with `position` when it returns.
    check(unsafe { LockFileEx(file.as_raw_handle(), flags, 0, 1, 0, &mut position) })
}
