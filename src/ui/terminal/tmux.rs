//! Copies into tmux's buffer. As it is set up by default, tmux drops the sequence that sets the clipboard.

use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::thread;

/// `server` is the client's `TMUX`. With `-w`, tmux also passes the text on to its own terminal's clipboard.
pub fn load_buffer(server: &str, text: String) -> io::Result<()> {
    let mut command = Command::new("tmux");
    command.args(["load-buffer", "-w", "-"]).env("TMUX", server);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    // The screen must not wait for a server that is slow to read.
    thread::Builder::new().spawn(move || {
        if let Some(mut input) = child.stdin.take() {
            let _ = input.write_all(text.as_bytes());
        }
        let _ = child.wait();
    })?;
    Ok(())
}
