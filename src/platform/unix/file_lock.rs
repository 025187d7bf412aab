//! Locks on open files. They end with their process, and keep nobody from reading or writing.

use std::fs::{File, TryLockError};
use std::io;

pub fn exclusive(file: &File) -> io::Result<()> {
    file.lock()
}

pub fn shared(file: &File) -> io::Result<()> {
    file.lock_shared()
}

pub fn try_exclusive(file: &File) -> Result<(), TryLockError> {
    file.try_lock()
}

pub fn try_shared(file: &File) -> Result<(), TryLockError> {
    file.try_lock_shared()
}

pub fn release(file: &File) -> io::Result<()> {
    file.unlock()
}
