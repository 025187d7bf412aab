//! The platform's names as Windows supplies them.

pub mod file_lock;
pub mod files;
pub mod host;
mod pipe;
pub mod programs;
pub mod signals;
pub mod socket;
pub mod terminal;
pub mod win32;

use std::borrow::Cow;
use std::os::windows::io::AsRawHandle;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::Globalization::{
    CP_OEMCP, GetUserDefaultUILanguage, MB_ERR_INVALID_CHARS, MultiByteToWideChar,
};
use windows_sys::Win32::System::Console::GetStdHandle;
use windows_sys::Win32::System::Threading::{BELOW_NORMAL_PRIORITY_CLASS, GetCurrentProcess, SetPriorityClass};

pub fn prepare_process() {
    for number in terminal::STANDARD_HANDLES {
        // A child gets every handle that can be inherited. Whoever reads our output would wait for that child too.
        // SAFETY: the calls take only numbers and a handle, and fail if that is not open.
        unsafe { SetHandleInformation(GetStdHandle(number), HANDLE_FLAG_INHERIT, 0) };
    }
    // Without a console there is nobody to show a sequence to.
    let _ = terminal::enable_sequences();
}

/// `HOME` is passed over, since only some terminals set it, and all of them must lead to the same data.
pub fn user_home(_home_variable: Option<&str>) -> Option<PathBuf> {
    std::env::home_dir()
}

/// Letter case makes no difference to a variable's name.
pub fn variable_name(name: Cow<'_, str>) -> Cow<'_, str> {
    Cow::Owned(name.to_uppercase())
}

pub fn system_locale() -> Option<&'static str> {
    const LANGUAGE_BITS: u16 = 0x3ff;
    const CHINESE: u16 = 4;
    // SAFETY: the call has no preconditions.
    (unsafe { GetUserDefaultUILanguage() } & LANGUAGE_BITS == CHINESE).then_some("zh")
}

/// Each child has a new console, whose code page is the system's OEM one: GBK on a Chinese system.
pub fn decode_program_output(bytes: &[u8]) -> Option<String> {
    if str::from_utf8(bytes).is_ok() || bytes.contains(&0) {
        return None;
    }
    let length = i32::try_from(bytes.len()).ok()?;
    let mut units = vec![0; bytes.len()];
    // SAFETY: both buffers have `length` elements.
    let count = unsafe {
        MultiByteToWideChar(CP_OEMCP, MB_ERR_INVALID_CHARS, bytes.as_ptr(), length, units.as_mut_ptr(), length)
    };
    (count > 0).then(|| String::from_utf16_lossy(&units[..count as usize]))
}

pub fn wait_for_data(pipe: &impl AsRawHandle, timeout: Duration) -> bool {
    let started = Instant::now();
    // The question fails for a file, and for a pipe that has ended. Neither keeps a reader waiting.
    while matches!(win32::bytes_in_pipe(pipe), Ok(0)) {
        if started.elapsed() >= timeout {
            return false;
        }
        std::thread::sleep(win32::pause_after(started.elapsed()));
    }
    true
}

pub fn lower_priority() {
    // SAFETY: the calls take only a number and this process's own handle.
    unsafe { SetPriorityClass(GetCurrentProcess(), BELOW_NORMAL_PRIORITY_CLASS) };
}

/// The system's heap gives freed pages back by itself.
pub fn trim_heap() {}

/// The system takes unused pages out of a process by itself.
pub fn release_code() {}

pub fn local_time_zone() -> jiff::tz::TimeZone {
    jiff::tz::TimeZone::system()
}
