//! Children on Windows. Each has a job object and a console of its own, without a window.

pub mod desktop;
mod group;
mod job;
mod output;
mod terminal;

use std::os::windows::process::CommandExt;
use std::process::{Command, ExitStatus};

use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;

pub use self::group::ProcessGroup;
use self::job::Job;
pub use self::output::{OutputPipe, run_output_keeper};
pub use self::terminal::PseudoTerminal;
use super::ChildLifetime;
use crate::i18n::{Message, msg};

/// Python would write to a pipe in a code page of its own, and cmd would prefer the working folder's programs.
pub const SYSTEM_ENV: [(&str, &str); 2] = [("PYTHONIOENCODING", "utf-8"), ("NoDefaultCurrentDirectoryInExePath", "1")];

/// [`ProcessGroup`] sees to this when it starts the child.
pub fn detach(_: &mut tokio::process::Command, _: ChildLifetime) {}

/// Our Ctrl+C does not reach the child, and no window opens for it when we have no console.
pub fn keep_off_terminal(command: &mut Command) {
    command.creation_flags(CREATE_NO_WINDOW);
}

pub fn prepare_helper(command: &mut Command) {
    keep_off_terminal(command);
    // The system's own libraries need the first, and every start of this program looks for a home folder.
    for name in ["SystemRoot", "USERPROFILE"] {
        if let Some(value) = std::env::var_os(name) {
            command.env(name, value);
        }
    }
}

pub fn set_resource_limits(memory_bytes: u64, cpu_seconds: u64) {
    let _ = Job::limit_this_process(memory_bytes, cpu_seconds);
}

/// Nothing can be left: a process cannot leave its job, and that ends with its [`ProcessGroup`] or with this program.
pub fn kill_marked(_variable: &str, _value: &str) {}

pub fn describe_exit_status(status: ExitStatus) -> Message {
    match status.code().unwrap_or_default() {
        // The codes of crashes are known in hexadecimal.
        code @ ..0 => msg!("text-exit-code", code = format!("{code:#X}")),
        code => msg!("text-exit-code", code = code),
    }
}
