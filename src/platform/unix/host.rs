//! Splits the program into the process that the shell waits for, and a child that can outlive it and change terminals.

use std::io;

use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_current_process_group, kill_process, waitpid};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use super::signal_queue::{EndSignal, SignalQueue};
use super::socket::Connection;
use super::terminal::wait_for_foreground;
pub use crate::platform::client_events::{HostStart, Wakeup};

/// Whether the shell can stop the program and continue it.
pub const CAN_SUSPEND: bool = true;
/// Whether a host can go on when the terminal that it is drawing on is closed.
pub const SURVIVES_HANGUP: bool = true;

/// A host, as the client that started it sees it.
pub struct HostProcess(Pid);

/// How a [`HostProcess`] ended.
pub enum HostExit {
    Code(i32),
    Signal(i32),
}

/// Forks, so the host has all that the client knows and needs no handover. On Linux it is killed with the client until
/// it calls [`outlive_client`].
///
/// # Safety
///
/// No other thread may be running, since the child would have its locks but not the thread.
pub unsafe fn start(_handover: &impl Serialize) -> io::Result<HostStart> {
    let (client_end, host_end) = Connection::pair()?;
    // SAFETY: the caller promises that this is the only thread.
    let id = unsafe { libc::fork() };
    if id < 0 {
        return Err(io::Error::last_os_error());
    }
    if let Some(id) = Pid::from_raw(id) {
        return Ok(HostStart::InClient(HostProcess(id), client_end));
    }
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    Ok(HostStart::InHost(host_end))
}

/// The client and its handover, if this is a host that [`start`] had to run from the beginning. Here it never is.
pub fn starting_client<T: DeserializeOwned>() -> io::Result<Option<(Connection, T)>> {
    Ok(None)
}

impl HostProcess {
    fn signal(&self, signal: Signal) {
        // This fails only if the child has ended.
        let _ = kill_process(self.0, signal);
    }

    pub fn wait(&self) -> io::Result<HostExit> {
        let status = retry_on_intr(|| waitpid(Some(self.0), WaitOptions::empty()))?.map(|(_, status)| status);
        Ok(match status.and_then(|status| status.terminating_signal()) {
            Some(signal) => HostExit::Signal(signal),
            None => HostExit::Code(status.and_then(|status| status.exit_status()).unwrap_or(1)),
        })
    }

    /// If it has ended, it is also cleared from the system's table of processes.
    pub fn has_ended(&self) -> bool {
        !matches!(waitpid(Some(self.0), WaitOptions::NOHANG), Ok(None))
    }
}

impl HostExit {
    /// Whether it had no chance to restore the terminal.
    pub fn was_abrupt(&self) -> bool {
        matches!(self, Self::Signal(_))
    }

    /// Ends this process in the same way.
    pub fn imitate(self) -> ! {
        match self {
            Self::Code(code) => std::process::exit(code),
            Self::Signal(signal) => {
                // SAFETY: both calls take only numbers.
                unsafe {
                    libc::signal(signal, libc::SIG_DFL);
                    libc::raise(signal);
                }
                std::process::exit(128 + signal)
            }
        }
    }
}

/// A client's own host ends with it. A session that was attached to outlasts its client.
pub fn pass_on(signal: EndSignal, own_host: Option<&HostProcess>, connection: &Connection) {
    match own_host {
        Some(host) => host.signal(signal.0),
        None => connection.stop_sending(),
    }
}

/// Stops the client and its own host, and returns once the shell has continued them in the foreground.
pub fn suspend(own_host: Option<&HostProcess>, with_whole_job: bool) -> io::Result<()> {
    let signal_host = |signal| own_host.inspect(|host| host.signal(signal));
    signal_host(Signal::STOP);
    let stopped =
        if with_whole_job { kill_current_process_group(Signal::STOP) } else { kill_process(getpid(), Signal::STOP) };
    wait_for_foreground();
    signal_host(Signal::CONT);
    Ok(stopped?)
}

/// It has to be called on the thread that [`start`] returned on.
pub fn outlive_client() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_parent_process_death_signal(None);
}

/// Ends this process as `kill -9` does.
pub fn kill_self() {
    let _ = kill_process(getpid(), Signal::KILL);
}

/// From here on no terminal sends this process a signal, and it may use any terminal that it is given.
pub fn leave_job_control() -> io::Result<()> {
    rustix::process::setsid()?;
    Ok(())
}
