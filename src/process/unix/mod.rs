//! Children on Unix. Each leads a session and a process group of its own.

mod descendants;
pub mod desktop;
mod group;
mod output;
mod terminal;

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use rustix::process::{Resource, Rlimit, setrlimit};

pub use self::descendants::kill_marked;
pub use self::group::ProcessGroup;
pub use self::output::{OutputPipe, run_output_keeper};
pub use self::terminal::PseudoTerminal;
use super::ChildLifetime;
use crate::i18n::{Message, msg};

/// The variables that every child gets on this system.
pub const SYSTEM_ENV: [(&str, &str); 0] = [];

/// Has the child leave our terminal and, on Linux, die with us unless it may outlive us.
pub fn detach(command: &mut tokio::process::Command, lifetime: ChildLifetime) {
    let prepare = move || -> io::Result<()> {
        rustix::process::setsid()?;
        if lifetime == ChildLifetime::EndsWithUs {
            #[cfg(target_os = "linux")]
            rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
        }
        Ok(())
    };
    // SAFETY: `prepare` makes only async-signal-safe system calls and allocates nothing.
    unsafe { command.pre_exec(prepare) };
}

/// Our Ctrl+C does not reach the child.
pub fn keep_off_terminal(command: &mut Command) {
    command.process_group(0);
}

/// Gives a run of this program with an empty environment what it cannot do without, which here is nothing.
pub fn prepare_helper(_: &mut Command) {}

/// A helper calls this to limit itself. Where a limit cannot be set, its parent's deadline still holds.
pub fn set_resource_limits(memory_bytes: u64, cpu_seconds: u64) {
    for (resource, limit) in [(Resource::Data, memory_bytes), (Resource::Cpu, cpu_seconds), (Resource::Core, 0)] {
        let _ = setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) });
    }
}

/// Says how a process ended, as in "exit code 2" or "signal 9".
pub fn describe_exit_status(status: ExitStatus) -> Message {
    match status.code() {
        Some(code) => msg!("text-exit-code", code = code),
        None => msg!("text-exit-signal", signal = status.signal().unwrap_or_default()),
    }
}
