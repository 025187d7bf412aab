//! A pseudo-terminal for a command: this process reads what the command shows there, and types for it.

use std::ffi::{CStr, OsStr};
use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustix::io::Errno;
use rustix::termios::{InputModes, LocalModes, OptionalActions, Winsize, tcgetattr, tcsetattr, tcsetwinsize};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::process::Command;

use super::ProcessGroup;
use crate::process::{TERMINAL_COLUMNS, TERMINAL_ROWS, TerminalReadState, lock};

/// Our end of a command's terminal. Dropping it hangs up.
pub struct PseudoTerminal {
    master: AsyncFd<OwnedFd>,
    /// The command's end, opened once more and without blocking. It is only looked at.
    device: File,
}

impl PseudoTerminal {
    /// Starts a command that is to lead a session, with a new terminal for its input, output and errors.
    pub fn spawn(mut command: Command) -> io::Result<(ProcessGroup, Self)> {
        let (terminal, device) = Self::open()?;
        command.stdin(device.try_clone()?).stdout(device.try_clone()?).stderr(device);
        // SAFETY: `take_control` makes one async-signal-safe system call and allocates nothing.
        unsafe { command.pre_exec(take_control) };
        Ok((ProcessGroup::spawn(command)?, terminal))
    }

    /// Also returns the end that the command gets.
    fn open() -> io::Result<(Self, File)> {
        let (master, device_path) = open_master()?;
        let command_end = open_device(&device_path, 0)?;
        let device = open_device(&device_path, libc::O_NONBLOCK)?;
        tcsetwinsize(&device, Winsize { ws_row: TERMINAL_ROWS, ws_col: TERMINAL_COLUMNS, ws_xpixel: 0, ws_ypixel: 0 })?;
        // Without this, Backspace would erase only the last byte of a Chinese character.
        let mut modes = tcgetattr(&device)?;
        modes.input_modes |= InputModes::IUTF8;
        tcsetattr(&device, OptionalActions::Now, &modes)?;
        rustix::io::ioctl_fionbio(&master, true)?;
        // SAFETY: an `OwnedFd` keeps its one descriptor open until it is dropped.
        let master = unsafe { AsyncFd::register(master) }?;
        Ok((Self { master, device }, command_end))
    }

    pub async fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.master.async_io(Interest::READABLE, |master| Ok(rustix::io::read(master, &mut *buffer)?)).await
    }

    /// Fails if there is nothing to read at this moment.
    pub fn read_now(&self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::io::read(self.master.get_ref(), buffer)?)
    }

    /// Waits until the terminal takes some of `bytes`, and returns how many.
    pub async fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        self.master.async_io(Interest::WRITABLE, |master| Ok(rustix::io::write(master, bytes)?)).await
    }

    pub fn read_state(&self) -> TerminalReadState {
        let Ok(modes) = tcgetattr(&self.device) else { return TerminalReadState::Unknown };
        if rustix::io::ioctl_fionread(&self.device).is_ok_and(|unread| unread > 0) {
            TerminalReadState::HasUnreadInput
        } else if !modes.local_modes.contains(LocalModes::ICANON) {
            TerminalReadState::Reading
        } else if !modes.local_modes.contains(LocalModes::ECHO) {
            TerminalReadState::ReadingHidden
        } else if self.has_blocked_reader() {
            TerminalReadState::Reading
        } else {
            TerminalReadState::Unknown
        }
    }

    /// Linux lets one process at a time read a terminal, and refuses even a read of no bytes while another is waiting.
    fn has_blocked_reader(&self) -> bool {
        let nothing: &mut [u8] = &mut [];
        rustix::io::read(&self.device, nothing) == Err(Errno::AGAIN)
    }
}

impl AsFd for PseudoTerminal {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.master.as_fd()
    }
}

/// Runs in the child, once it leads a session. It makes the terminal on its standard input the session's own, which
/// `/dev/tty` and Ctrl+C depend on.
fn take_control() -> io::Result<()> {
    // SAFETY: descriptor 0 is open, and stays so for the whole call.
    let input = unsafe { BorrowedFd::borrow_raw(libc::STDIN_FILENO) };
    Ok(rustix::process::ioctl_tiocsctty(input)?)
}

/// `openpty` is not used, because a child that another thread starts at that moment would inherit its descriptors.
fn open_master() -> io::Result<(OwnedFd, PathBuf)> {
    /// `ptsname` returns one buffer to all threads.
    static NAME_BUFFER: Mutex<()> = Mutex::new(());

    // SAFETY: the call takes only flags.
    let descriptor = unsafe { libc::posix_openpt(libc::O_RDWR | libc::O_NOCTTY | libc::O_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor has just been opened, and nothing else owns it.
    let master = unsafe { OwnedFd::from_raw_fd(descriptor) };
    // SAFETY: both calls take only an open descriptor.
    if unsafe { libc::grantpt(master.as_raw_fd()) != 0 || libc::unlockpt(master.as_raw_fd()) != 0 } {
        return Err(io::Error::last_os_error());
    }
    let _name_buffer = lock(&NAME_BUFFER);
    // SAFETY: the call takes only an open descriptor.
    let name = unsafe { libc::ptsname(master.as_raw_fd()) };
    if name.is_null() {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the name ends in a NUL, and is copied before the lock is released.
    let name = unsafe { CStr::from_ptr(name) };
    Ok((master, PathBuf::from(OsStr::from_bytes(name.to_bytes()))))
}

fn open_device(path: &Path, flags: libc::c_int) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).custom_flags(libc::O_NOCTTY | flags).open(path)
}
