//! A child and all that it has started.

use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::os::windows::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use tokio::process::{Child, Command};
use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::Threading::{CREATE_NO_WINDOW, CREATE_SUSPENDED, GetExitCodeProcess, TerminateProcess};

use super::job::{self, Job};
use super::output::{OutputKeeper, OutputPipe};
use super::terminal::PseudoTerminal;
use crate::i18n::msg;
use crate::platform::win32::check;
use crate::process::{ChildPipes, KILL_GRACE_PERIOD, KILL_POLL_INTERVAL};

const TERMINAL_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A pseudoconsole sends what a program has printed a frame or two later.
const LAST_FRAME_WAIT: Duration = Duration::from_millis(100);

// The standard library does not give out a child's thread, which `ResumeThread` would need.
#[link(name = "ntdll")]
unsafe extern "system" {
    fn NtResumeProcess(process: HANDLE) -> i32;
}

/// Dropping it kills them all, unless they are to be left running.
pub struct ProcessGroup {
    leader: Leader,
    job: Job,
    keeper: Option<OutputKeeper>,
}

enum Leader {
    Piped(Box<Child>),
    /// The standard library cannot start a process in a pseudoconsole, so this is a bare handle.
    InTerminal(OwnedHandle),
}

impl ProcessGroup {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let child = command.creation_flags(CREATE_SUSPENDED | CREATE_NO_WINDOW).spawn()?;
        let process = child.raw_handle().ok_or_else(|| io::Error::other(msg!("text-child-without-id")))?;
        Ok(Self { job: run_in_job(process)?, leader: Leader::Piped(Box::new(child)), keeper: None })
    }

    pub(super) fn of_suspended(process: OwnedHandle) -> io::Result<Self> {
        Ok(Self { job: run_in_job(process.as_raw_handle())?, leader: Leader::InTerminal(process), keeper: None })
    }

    pub fn take_pipes(&mut self) -> ChildPipes {
        match &mut self.leader {
            Leader::Piped(child) => (child.stdin.take(), child.stdout.take(), child.stderr.take()),
            Leader::InTerminal(_) => (None, None, None),
        }
    }

    pub fn leave_running(&mut self, output: &OutputPipe, log: &Path, max_log_bytes: u64) -> io::Result<()> {
        self.keeper = Some(OutputKeeper::start(output, log, max_log_bytes)?);
        self.job.leave_running()
    }

    /// A pseudoconsole ends with the process that made it, and takes its programs along.
    pub fn leave_running_in(&mut self, _: &PseudoTerminal, _: &Path, _: u64) -> io::Result<()> {
        Ok(())
    }

    /// The options have dashes, because Git Bash would take `/F` for a path.
    pub fn stop_command(&self) -> String {
        let members: String = self.job.members().iter().map(|id| format!(" -PID {id}")).collect();
        format!("taskkill -F{members}")
    }

    pub async fn wait_for_leader(&mut self) -> io::Result<ExitStatus> {
        let process = match &mut self.leader {
            Leader::Piped(child) => return child.wait().await,
            Leader::InTerminal(process) => process,
        };
        while job::is_running(process) {
            tokio::time::sleep(TERMINAL_POLL_INTERVAL).await;
        }
        tokio::time::sleep(LAST_FRAME_WAIT).await;
        let mut code = 0;
        // SAFETY: the call writes one number, to `code`.
        check(unsafe { GetExitCodeProcess(process.as_raw_handle(), &mut code) })?;
        Ok(ExitStatus::from_raw(code))
    }

    pub fn is_alive(&mut self) -> bool {
        !self.job.members().is_empty()
    }

    /// Windows has no way to ask a program on another console to end, so they are killed at once.
    pub async fn terminate(&mut self) {
        self.job.kill();
        let deadline = tokio::time::Instant::now() + KILL_GRACE_PERIOD;
        while self.is_alive() && tokio::time::Instant::now() < deadline {
            tokio::time::sleep(KILL_POLL_INTERVAL).await;
        }
    }
}

/// The process was started suspended, so it can start nothing before it is in the job.
fn run_in_job(process: HANDLE) -> io::Result<Job> {
    let start = || {
        let job = Job::new()?;
        job.assign(process)?;
        // SAFETY: the call takes only an open handle.
        if unsafe { NtResumeProcess(process) } < 0 { Err(io::ErrorKind::PermissionDenied.into()) } else { Ok(job) }
    };
    // SAFETY: the call takes only an open handle and a number.
    start().inspect_err(|_: &io::Error| _ = unsafe { TerminateProcess(process, 1) })
}
