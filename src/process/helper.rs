//! Runs this same program as a child, for work that may crash, hang or take much memory.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::system;
pub use super::system::set_resource_limits;

const READ_BYTES: usize = 64 << 10;

/// A running helper, which is killed when this is dropped.
pub struct HelperProcess(pub Child);

impl HelperProcess {
    pub fn start(arguments: &[&std::ffi::OsStr], input: Stdio, output: Stdio) -> io::Result<Self> {
        helper_command()?.args(arguments).stdin(input).stdout(output).stderr(Stdio::null()).spawn().map(Self)
    }
}

impl Drop for HelperProcess {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Its environment is empty, so that it has no API key.
fn helper_command() -> io::Result<Command> {
    // This link still leads to our own code after an upgrade has replaced the file.
    let own_image = PathBuf::from("/proc/self/exe");
    let is_linked = cfg!(unix) && own_image.exists();
    let mut command = Command::new(if is_linked { own_image } else { std::env::current_exe()? });
    command.arg("helper").env_clear();
    system::prepare_helper(&mut command);
    Ok(command)
}

/// A server dies on its next write once nobody holds the other end of its output. So a command that may outlive us
/// gets a keeper: a helper that holds that end too, and takes over when we let go, even if we are killed.
///
/// It waits for its standard input to close, so the end that it is to read goes in the place of its standard output.
pub(super) fn output_keeper_command(log: &Path, max_log_bytes: u64) -> io::Result<Command> {
    let mut command = helper_command()?;
    command.arg("keep-output").arg(log).arg(max_log_bytes.to_string());
    Ok(command)
}

/// The keeper appends to `log` if that exists by then, until it has `max_log_bytes`. It discards the rest.
pub(super) fn keep_output(
    log: &Path,
    max_log_bytes: u64,
    mut read: impl FnMut(&mut [u8]) -> io::Result<usize>,
) -> io::Result<()> {
    io::copy(&mut io::stdin(), &mut io::sink())?;
    let mut log = OpenOptions::new().append(true).open(log).ok();
    let mut buffer = vec![0; READ_BYTES];
    while let count @ 1.. = read(&mut buffer)? {
        if let Some(file) = &mut log
            && file.metadata().is_ok_and(|metadata| metadata.len() < max_log_bytes)
        {
            // A full disk must not stop the server.
            let _ = file.write_all(&buffer[..count]);
        }
    }
    Ok(())
}
