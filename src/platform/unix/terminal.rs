//! The terminal on the standard files: its modes, its input, and changing it for another.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::thread::JoinHandleExt;
use std::thread::JoinHandle;
use std::time::Duration;

pub use crossterm::event::{poll as poll_event, read as read_event};
pub use crossterm::terminal::disable_raw_mode;
use rustix::io::Errno;
use rustix::termios::{LocalModes, OptionalActions, QueueSelector, Termios, tcflush, tcgetattr, tcsetattr};

/// Whether keys, the mouse and answers come as escape sequences, and are therefore asked for with them.
pub const REPORTS_IN_SEQUENCES: bool = true;

/// Whether both the standard input and the standard output are a terminal that the screen can use.
pub fn is_available() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

pub struct SavedModes(Option<Termios>);

impl SavedModes {
    pub fn now() -> Self {
        Self(tcgetattr(io::stdin()).ok())
    }

    pub fn restore(&self) {
        if let Some(modes) = &self.0 {
            let _ = tcsetattr(io::stdin(), OptionalActions::Now, modes);
        }
    }
}

pub fn enable_raw_mode() -> io::Result<()> {
    // A terminal that was closed could not be restored, and crossterm would take this one for raw as well.
    if crossterm::terminal::is_raw_mode_enabled()? {
        let modes = tcgetattr(io::stdin())?;
        disable_raw_mode()?;
        tcsetattr(io::stdin(), OptionalActions::Now, &modes)?;
    }
    crossterm::terminal::enable_raw_mode()
}

/// What it takes, besides any sequences, to get the mouse or to leave it to the terminal.
pub fn set_mouse_mode(_is_captured: bool) -> io::Result<()> {
    Ok(())
}

/// Until `run` returns, Ctrl+C does not end this program.
pub fn without_interrupts<T>(run: impl FnOnce() -> T) -> io::Result<T> {
    let stdin = io::stdin();
    let original = tcgetattr(&stdin)?;
    let mut without_signals = original.clone();
    without_signals.local_modes.remove(LocalModes::ISIG);
    tcsetattr(&stdin, OptionalActions::Now, &without_signals)?;
    let outcome = run();
    tcsetattr(&stdin, OptionalActions::Now, &original)?;
    Ok(outcome)
}

pub fn discard_input() -> io::Result<()> {
    Ok(tcflush(io::stdin(), QueueSelector::IFlush)?)
}

/// Returns whether there may be input. It takes none, so another program can have the terminal meanwhile.
pub fn wait_for_input(timeout: Option<Duration>) -> io::Result<bool> {
    super::poll_for_input(&io::stdin(), timeout)
}

/// How many bytes have arrived, or `None` if what has arrived makes no event. It fails once the terminal is gone.
pub fn waiting_bytes() -> io::Result<Option<u64>> {
    Ok(Some(rustix::io::ioctl_fionread(io::stdin())?))
}

/// A thread in [`wait_for_input`] keeps the old terminal open. This makes it begin its call again, with the new one.
pub fn interrupt_reader(thread: &JoinHandle<()>) {
    // SAFETY: the handle keeps the thread's id valid. The signal ends nothing, whether or not it has a handler.
    unsafe { libc::pthread_kill(thread.as_pthread_t() as _, libc::SIGWINCH) };
}

/// Whether a write failed because the terminal has been closed.
pub fn is_closed(error: &io::Error) -> bool {
    Errno::from_io_error(error) == Some(Errno::IO)
}

/// A job that the shell has put in the background is stopped here, until it is in the foreground again.
pub fn wait_for_foreground() {
    let _ = rustix::termios::tcdrain(io::stdin());
}

/// A client's standard input, output and error.
pub struct LentTerminal(pub(super) [OwnedFd; 3]);

impl LentTerminal {
    /// Makes them this process's own.
    pub fn adopt(self) -> io::Result<()> {
        replace_standard_files(self.0)
    }
}

/// Lets go of the terminal or the pipes that the standard files lead to.
pub fn release() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    replace_standard_files([&null; 3])?;
    // What a closed terminal did not take must not reach the next one.
    io::stdout().flush()
}

fn replace_standard_files(files: [impl AsFd; 3]) -> io::Result<()> {
    for (file, number) in files.iter().zip(0..) {
        // SAFETY: the standard descriptors stay open, and whoever uses them does so by their numbers.
        if unsafe { libc::dup2(file.as_fd().as_raw_fd(), number) } < 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}
