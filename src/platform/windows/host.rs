//! Starts the host as a second run of the program, with the same arguments and on the same console.
//!
//! While a host has a console it gets that console's Ctrl+C and its closing itself, so a client has nothing to pass on.

use std::cell::RefCell;
use std::os::windows::io::AsRawHandle;
use std::os::windows::process::CommandExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{env, io};

use serde::Serialize;
use serde::de::DeserializeOwned;
use windows_sys::Win32::System::Console::GetConsoleCP;
use windows_sys::Win32::System::Threading::{
    CREATE_BREAKAWAY_FROM_JOB, DETACHED_PROCESS, GetCurrentProcess, TerminateProcess,
};

use super::pipe::NamedPipe;
use super::signals::TerminationSignals;
use super::socket::Connection;
use super::terminal;
pub use crate::platform::client_events::{HostStart, Wakeup};

pub const CAN_SUSPEND: bool = false;
/// Windows ends every process that a console has when its window is closed.
pub const SURVIVES_HANGUP: bool = false;

/// It makes a run of the program a host, and names the pipe to its client.
const PIPE_VARIABLE: &str = "DEEPTHINK_CLIENT_PIPE";
const SIGNAL_CHECK_INTERVAL: Duration = Duration::from_millis(50);

pub struct HostProcess(RefCell<Child>);

pub struct HostExit(i32);

pub struct EndSignal;

/// # Safety
///
/// It asks nothing of the caller here.
pub unsafe fn start(handover: &impl Serialize) -> io::Result<HostStart> {
    let (pipe, name) = NamedPipe::create()?;
    let mut command = Command::new(env::current_exe()?);
    command.args(env::args_os().skip(1)).env(PIPE_VARIABLE, name);
    // A child of a process without a console would get a window of its own.
    // SAFETY: the call has no preconditions.
    let flags = if unsafe { GetConsoleCP() } == 0 { DETACHED_PROCESS } else { 0 };
    // An SSH server ends its whole job with the connection. Not every job may be left.
    let child = match command.creation_flags(flags | CREATE_BREAKAWAY_FROM_JOB).spawn() {
        Ok(child) => child,
        Err(_) => command.creation_flags(flags).spawn()?,
    };
    pipe.accept(child.as_raw_handle())?;
    let connection = Connection::over(pipe)?;
    connection.send(handover)?;
    Ok(HostStart::InClient(HostProcess(RefCell::new(child)), connection))
}

pub fn starting_client<T: DeserializeOwned>() -> io::Result<Option<(Connection, T)>> {
    let Ok(name) = env::var(PIPE_VARIABLE) else { return Ok(None) };
    // SAFETY: on Windows this is safe in any thread.
    unsafe { env::remove_var(PIPE_VARIABLE) };
    let connection = Connection::over(NamedPipe::open(&name)?)?;
    let handover = connection.receive()?;
    Ok(Some((connection, handover)))
}

impl HostProcess {
    pub fn wait(&self) -> io::Result<HostExit> {
        Ok(HostExit(self.0.borrow_mut().wait()?.code().unwrap_or(1)))
    }

    pub fn has_ended(&self) -> bool {
        !matches!(self.0.borrow_mut().try_wait(), Ok(None))
    }
}

impl HostExit {
    /// Whoever kills a process chooses its exit code, so only the console can tell.
    pub fn was_abrupt(&self) -> bool {
        terminal::is_raw()
    }

    pub fn imitate(self) -> ! {
        std::process::exit(self.0)
    }
}

pub struct SignalQueue(RefCell<TerminationSignals>);

impl SignalQueue {
    pub fn catch() -> io::Result<Self> {
        Ok(Self(RefCell::new(TerminationSignals::listen()?)))
    }

    /// A signal matters to a client only until the host has answered, and that wait has a timeout.
    pub fn wait(&self, connection: &Connection, timeout: Option<Duration>) -> io::Result<Wakeup> {
        let started = Instant::now();
        while !connection.wait_for_input(timeout.map(|_| SIGNAL_CHECK_INTERVAL)) {
            if self.0.borrow_mut().take() {
                return Ok(Wakeup::EndRequested(EndSignal));
            }
            if timeout.is_some_and(|timeout| started.elapsed() >= timeout) {
                return Ok(Wakeup::Timeout);
            }
        }
        Ok(Wakeup::Readable)
    }
}

pub fn pass_on(_: EndSignal, _: Option<&HostProcess>, _: &Connection) {}

pub fn suspend(_: Option<&HostProcess>, _: bool) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Nothing but their connection ties a host to its client.
pub fn outlive_client() {}

pub fn kill_self() {
    // SAFETY: the calls take only a number and this process's own handle.
    unsafe { TerminateProcess(GetCurrentProcess(), 1) };
}

/// A console has no jobs.
pub fn leave_job_control() -> io::Result<()> {
    Ok(())
}
