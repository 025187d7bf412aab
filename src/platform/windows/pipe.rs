//! Named pipes that only their own user can open. One thread can write to a pipe while another waits to read it.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::time::{Duration, Instant};
use std::{ptr, slice};

use windows_sys::Win32::Foundation::{
    ERROR_IO_PENDING, ERROR_NO_DATA, ERROR_PIPE_BUSY, ERROR_PIPE_CONNECTED, HANDLE, LocalFree, WAIT_OBJECT_0,
};
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::{
    GetTokenInformation, SECURITY_ATTRIBUTES, TOKEN_INFORMATION_CLASS, TOKEN_QUERY, TOKEN_USER, TokenElevation,
    TokenUser,
};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_FIRST_PIPE_INSTANCE, FILE_FLAG_OVERLAPPED, PIPE_ACCESS_DUPLEX, ReadFile, SECURITY_IDENTIFICATION,
    WriteFile,
};
use windows_sys::Win32::System::IO::{CancelIoEx, GetOverlappedResult, OVERLAPPED};
use windows_sys::Win32::System::Pipes::{
    ConnectNamedPipe, CreateNamedPipeW, GetNamedPipeClientProcessId, GetNamedPipeServerProcessId,
    PIPE_REJECT_REMOTE_CLIENTS, PIPE_UNLIMITED_INSTANCES,
};
use windows_sys::Win32::System::Threading::{
    INFINITE, OpenProcess, OpenProcessToken, PROCESS_QUERY_LIMITED_INFORMATION, WaitForMultipleObjects,
};

use super::win32::{Event, check, is_error, own, wide};

const NAME_PREFIX: &str = r"\\.\pipe\deepthink-";
const BUFFER_BYTES: u32 = 64 << 10;
/// A listener has no free instance from the moment at which it accepts until it has made the next.
const BUSY_TIMEOUT: Duration = Duration::from_secs(3);
const BUSY_RETRY_DELAY: Duration = Duration::from_millis(5);

pub struct NamedPipe {
    handle: OwnedHandle,
    is_server: bool,
}

impl NamedPipe {
    /// Makes the first instance of a pipe, and returns its name, which nobody could have guessed.
    pub fn create() -> io::Result<(Self, String)> {
        let name = format!("{NAME_PREFIX}{}-{:016x}", std::process::id(), RandomState::new().hash_one(0));
        Ok((Self::create_instance(&name, FILE_FLAG_FIRST_PIPE_INSTANCE)?, name))
    }

    pub fn create_next(name: &str) -> io::Result<Self> {
        Self::create_instance(name, 0)
    }

    fn create_instance(name: &str, flags: u32) -> io::Result<Self> {
        let only_this_user = wide(format!("D:P(A;;GA;;;{})", Account::of(std::process::id())?.user));
        let mut descriptor = ptr::null_mut();
        // SAFETY: both texts end in a NUL. The first call allocates the descriptor, which is freed after its one use.
        let handle = unsafe {
            let text = only_this_user.as_ptr();
            check(ConvertStringSecurityDescriptorToSecurityDescriptorW(
                text,
                SDDL_REVISION_1,
                &mut descriptor,
                ptr::null_mut(),
            ))?;
            let security = SECURITY_ATTRIBUTES {
                nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
                lpSecurityDescriptor: descriptor,
                bInheritHandle: 0,
            };
            let handle = own(CreateNamedPipeW(
                wide(name).as_ptr(),
                PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED | flags,
                PIPE_REJECT_REMOTE_CLIENTS,
                PIPE_UNLIMITED_INSTANCES,
                BUFFER_BYTES,
                BUFFER_BYTES,
                0,
                &security,
            ));
            LocalFree(descriptor);
            handle
        }?;
        Ok(Self { handle, is_server: true })
    }

    pub fn open(name: &str) -> io::Result<Self> {
        if !name.strip_prefix(NAME_PREFIX).is_some_and(|rest| rest.chars().all(|c| c.is_ascii_hexdigit() || c == '-')) {
            return Err(ErrorKind::InvalidData.into());
        }
        let mut options = File::options();
        // The last flag keeps whoever listens from acting as this user.
        options.read(true).write(true).custom_flags(FILE_FLAG_OVERLAPPED).security_qos_flags(SECURITY_IDENTIFICATION);
        let deadline = Instant::now() + BUSY_TIMEOUT;
        loop {
            match options.open(name) {
                Ok(file) => return Ok(Self { handle: file.into(), is_server: false }),
                Err(error) if is_error(&error, ERROR_PIPE_BUSY) && Instant::now() < deadline => {
                    std::thread::sleep(BUSY_RETRY_DELAY);
                }
                Err(error) if is_error(&error, ERROR_PIPE_BUSY) || error.kind() == ErrorKind::NotFound => {
                    return Err(ErrorKind::ConnectionRefused.into());
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Waits for a client. It fails if `stop`, an event or a process, is signalled first.
    pub fn accept(&self, stop: HANDLE) -> io::Result<()> {
        // SAFETY: `complete` keeps the operation alive until it has ended.
        match self.complete(Some(stop), |operation| unsafe { ConnectNamedPipe(self.handle(), operation) }) {
            // The client came before the call, and may even have left.
            Err(error) if is_error(&error, ERROR_PIPE_CONNECTED) || is_error(&error, ERROR_NO_DATA) => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    pub fn read_exact(&self, mut buffer: &mut [u8], stop: &Event) -> io::Result<()> {
        while !buffer.is_empty() {
            let length = buffer.len().min(BUFFER_BYTES as usize) as u32;
            // SAFETY: `complete` returns only when the operation is done with the buffer.
            let count = self.complete(Some(stop.handle()), |operation| unsafe {
                ReadFile(self.handle(), buffer.as_mut_ptr(), length, ptr::null_mut(), operation)
            })?;
            buffer = &mut buffer[count..];
        }
        Ok(())
    }

    pub fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let length = bytes.len().min(BUFFER_BYTES as usize) as u32;
            // SAFETY: `complete` returns only when the operation is done with the bytes.
            let count = self.complete(None, |operation| unsafe {
                WriteFile(self.handle(), bytes.as_ptr(), length, ptr::null_mut(), operation)
            })?;
            bytes = &bytes[count..];
        }
        Ok(())
    }

    /// The process at the other end.
    pub fn peer_id(&self) -> io::Result<u32> {
        let mut id = 0;
        // SAFETY: either call writes one number, to `id`.
        check(unsafe {
            if self.is_server {
                GetNamedPipeClientProcessId(self.handle(), &mut id)
            } else {
                GetNamedPipeServerProcessId(self.handle(), &mut id)
            }
        })?;
        Ok(id)
    }

    /// Starts an operation, cancels it if `stop` is signalled, and waits until it has ended either way.
    fn complete(&self, stop: Option<HANDLE>, start: impl FnOnce(*mut OVERLAPPED) -> i32) -> io::Result<usize> {
        let done = Event::lasting()?;
        let mut operation = OVERLAPPED { hEvent: done.handle(), ..Default::default() };
        let operation = &raw mut operation;
        match check(start(operation)) {
            Ok(()) => {}
            Err(error) if !is_error(&error, ERROR_IO_PENDING) => return Err(error),
            // SAFETY: the handles are open, and `operation` is alive.
            Err(_) => unsafe {
                if let Some(stop) = stop
                    && WaitForMultipleObjects(2, [done.handle(), stop].as_ptr(), 0, INFINITE) != WAIT_OBJECT_0
                {
                    CancelIoEx(self.handle(), operation);
                }
            },
        }
        let mut count = 0;
        // SAFETY: `operation` is alive, and the call writes one number, to `count`.
        check(unsafe { GetOverlappedResult(self.handle(), operation, &mut count, 1) })?;
        Ok(count as usize)
    }

    fn handle(&self) -> HANDLE {
        self.handle.as_raw_handle()
    }
}

/// Whose rights a process has.
#[derive(PartialEq)]
pub struct Account {
    /// The user's SID.
    pub user: String,
    /// Whether it was run as administrator.
    is_elevated: bool,
}

impl Account {
    pub fn of(process_id: u32) -> io::Result<Self> {
        // SAFETY: each handle is new. `user` begins with a `TOKEN_USER` that points into it, so it must not move. The
        // text that the system allocates ends in a NUL, and is copied before it is freed.
        unsafe {
            let process = own(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, 0, process_id))?;
            let mut token = ptr::null_mut();
            check(OpenProcessToken(process.as_raw_handle(), TOKEN_QUERY, &mut token))?;
            let token = own(token)?;
            let mut elevation = 0_u32;
            read_token(&token, TokenElevation, &mut elevation)?;
            let mut user = [0_usize; 32];
            read_token(&token, TokenUser, &mut user)?;
            let mut text = ptr::null_mut();
            check(ConvertSidToStringSidW((*user.as_ptr().cast::<TOKEN_USER>()).User.Sid, &mut text))?;
            let length = (0..).take_while(|index| *text.add(*index) != 0).count();
            let user = String::from_utf16_lossy(slice::from_raw_parts(text, length));
            LocalFree(text.cast());
            Ok(Self { user, is_elevated: elevation != 0 })
        }
    }
}

/// # Safety
///
/// Any bytes must be a valid `T`.
unsafe fn read_token<T>(token: &OwnedHandle, class: TOKEN_INFORMATION_CLASS, into: &mut T) -> io::Result<()> {
    let size = size_of::<T>() as u32;
    let mut written = 0;
    // SAFETY: the call writes at most `size` bytes.
    check(unsafe { GetTokenInformation(token.as_raw_handle(), class, ptr::from_mut(into).cast(), size, &mut written) })
}
