//! The pipe from which a command's output is read, and the helper that keeps it open once this process has gone.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::windows::io::{AsHandle, OwnedHandle};
use std::path::Path;
use std::process::{Child, Stdio};
use std::ptr;
use std::time::Instant;

use windows_sys::Win32::System::Pipes::CreatePipe;

use crate::platform::win32::{bytes_in_pipe, check, own, pause_after};
use crate::process::helper;

/// The pipe is only looked at now and then, so the usual 4 KB would hold a command up.
const PIPE_BYTES: u32 = 1 << 20;

/// Nothing is read ahead, so once a command has ended, all that it printed can be read without waiting.
pub struct OutputPipe(File);

impl OutputPipe {
    /// Also returns the end that the command gets.
    pub fn open() -> io::Result<(Self, File)> {
        let (reader, writer) = pipe()?;
        Ok((Self(reader.into()), writer.into()))
    }

    pub async fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let started = Instant::now();
        loop {
            match self.read_now(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => return outcome,
            }
            tokio::time::sleep(pause_after(started.elapsed())).await;
        }
    }

    pub fn read_now(&self, buffer: &mut [u8]) -> io::Result<usize> {
        match bytes_in_pipe(&self.0) {
            Ok(0) => Err(ErrorKind::WouldBlock.into()),
            Ok(count) => {
                let count = count.min(buffer.len());
                (&self.0).read(&mut buffer[..count])
            }
            Err(_) => Ok(0),
        }
    }
}

/// Returns the reading end and the writing end.
pub fn pipe() -> io::Result<(OwnedHandle, OwnedHandle)> {
    let mut reader = ptr::null_mut();
    let mut writer = ptr::null_mut();
    // SAFETY: the call writes two new handles.
    unsafe {
        check(CreatePipe(&mut reader, &mut writer, ptr::null(), PIPE_BYTES))?;
        Ok((own(reader)?, own(writer)?))
    }
}

/// The keeper waits until this is dropped, which closes its standard input.
pub struct OutputKeeper {
    _process: Child,
}

impl OutputKeeper {
    pub fn start(output: &OutputPipe, log: &Path, max_log_bytes: u64) -> io::Result<Self> {
        let mut command = helper::output_keeper_command(log, max_log_bytes)?;
        // A folder cannot be removed while it is a process's working folder.
        command.current_dir(std::env::temp_dir());
        command.stdin(Stdio::piped()).stdout(output.0.try_clone()?).stderr(Stdio::null());
        Ok(Self { _process: command.spawn()? })
    }
}

pub fn run_output_keeper(log: &Path, max_log_bytes: u64) -> io::Result<()> {
    let mut output = File::from(io::stdout().as_handle().try_clone_to_owned()?);
    helper::keep_output(log, max_log_bytes, |buffer| output.read(buffer))
}
