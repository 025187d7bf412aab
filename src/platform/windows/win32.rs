//! What every call of the Windows API needs, here and in `process`.

use std::ffi::OsStr;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::time::Duration;
use std::{io, ptr};

use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE};
use windows_sys::Win32::System::Pipes::PeekNamedPipe;
use windows_sys::Win32::System::Threading::{CreateEventW, SetEvent};

pub fn check(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub fn is_error(error: &io::Error, code: u32) -> bool {
    error.raw_os_error() == Some(code.cast_signed())
}

/// Takes what a call has returned, which may be either of the two values that mean a failure.
///
/// # Safety
///
/// Nothing else may own the handle.
pub unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: it is open, and the caller promises the rest.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// The text in UTF-16, with a NUL at its end.
pub fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

/// How much can be read without waiting. It fails once the pipe has ended and is empty.
pub fn bytes_in_pipe(pipe: &impl AsRawHandle) -> io::Result<usize> {
    let mut count = 0;
    // SAFETY: the call writes one number, to `count`.
    check(unsafe {
        PeekNamedPipe(pipe.as_raw_handle(), ptr::null_mut(), 0, ptr::null_mut(), &mut count, ptr::null_mut())
    })?;
    Ok(count as usize)
}

/// An unnamed pipe cannot be waited on, only asked. The longer it has been silent, the less often it is.
pub fn pause_after(silence: Duration) -> Duration {
    (silence / 8).clamp(Duration::from_millis(1), Duration::from_millis(100))
}

/// A flag that a thread can wait for together with other handles.
pub struct Event(OwnedHandle);

impl Event {
    /// Once it is set, it stays so.
    pub fn lasting() -> io::Result<Self> {
        // SAFETY: the call takes only flags, and returns a new handle.
        unsafe { own(CreateEventW(ptr::null(), 1, 0, ptr::null())) }.map(Self)
    }

    pub fn set(&self) {
        // SAFETY: the handle is open.
        unsafe { SetEvent(self.handle()) };
    }

    pub fn handle(&self) -> HANDLE {
        self.0.as_raw_handle()
    }
}
