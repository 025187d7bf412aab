//! The pipe from which a command's output is read, and the helper that keeps it open once this process has gone.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::process::Stdio;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use crate::process::{ChildLifetime, helper};

pub struct OutputPipe(pipe::Receiver);

impl OutputPipe {
    /// Also returns the end that the command gets.
    pub fn open() -> io::Result<(Self, File)> {
        let (reader, writer) = io::pipe()?;
        Ok((Self(pipe::Receiver::from_owned_fd(reader.into())?), OwnedFd::from(writer).into()))
    }

    /// Returns 0 once no more can come. Nothing is lost if the future is dropped.
    pub async fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            self.0.readable().await?;
            match self.0.try_read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => return outcome,
            }
        }
    }

    /// Fails if there is nothing to read at this moment.
    pub fn read_now(&self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::io::read(&self.0, buffer)?)
    }
}

impl AsFd for OutputPipe {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// The keeper waits until this is dropped, which closes its standard input.
pub struct OutputKeeper {
    _process: Child,
}

impl OutputKeeper {
    pub fn start(output: BorrowedFd, log: &Path, max_log_bytes: u64) -> io::Result<Self> {
        let mut command = Command::from(helper::output_keeper_command(log, max_log_bytes)?);
        // Every start of this program looks for a home folder, and a container's user may have none.
        command.env("HOME", "/").current_dir("/");
        command.stdin(Stdio::piped()).stdout(output.try_clone_to_owned()?).stderr(Stdio::null());
        super::detach(&mut command, ChildLifetime::MayOutliveUs);
        Ok(Self { _process: command.spawn()? })
    }
}

/// The work of the keeper's process. It ends when the last writer has closed the output.
pub fn run_output_keeper(log: &Path, max_log_bytes: u64) -> io::Result<()> {
    let output = io::stdout();
    helper::keep_output(log, max_log_bytes, |buffer| {
        loop {
            match rustix::io::read(&output, &mut *buffer) {
                // The descriptor is still in the non-blocking mode that its first reader gave it.
                Err(Errno::AGAIN | Errno::INTR) => {
                    rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&output, PollFlags::IN)], None))?;
                }
                outcome => return Ok(outcome?),
            }
        }
    })
}
