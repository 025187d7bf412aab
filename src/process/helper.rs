//! Runs this same program as a child, for work that may crash, hang or take much memory.

use std::io;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rustix::process::{Resource, Rlimit, setrlimit};

/// A running helper, which is killed when this is dropped.
pub struct HelperProcess(pub Child);

impl HelperProcess {
    /// Starts a helper with an empty environment, so that it has no API key.
    pub fn start(arguments: &[&std::ffi::OsStr], input: Stdio, output: Stdio) -> io::Result<Self> {
        let mut command = Command::new(own_program()?);
        command.arg("helper").args(arguments).env_clear();
        command.stdin(input).stdout(output).stderr(Stdio::null()).spawn().map(Self)
    }
}

impl Drop for HelperProcess {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub(super) fn own_program() -> io::Result<PathBuf> {
    // This link still leads to our own code after an upgrade has replaced the file.
    let own_image = PathBuf::from("/proc/self/exe");
    if own_image.exists() { Ok(own_image) } else { std::env::current_exe() }
}

/// A helper calls this to limit itself. Where a limit cannot be set, its parent's deadline still holds.
pub fn set_resource_limits(memory_bytes: u64, cpu_seconds: u64) {
    for (resource, limit) in [(Resource::Data, memory_bytes), (Resource::Cpu, cpu_seconds), (Resource::Core, 0)] {
        let _ = setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) });
    }
}
