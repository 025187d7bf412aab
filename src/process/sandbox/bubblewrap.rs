//! Confines a command with bubblewrap, which mounts everything else read-only.

use std::path::PathBuf;
use std::process::Stdio;

use tokio::process::Command;

pub fn is_available() -> bool {
    let probe =
        || std::process::Command::new("bwrap").args(["--ro-bind", "/", "/", "true"]).stdin(Stdio::null()).output();
    cfg!(target_os = "linux") && probe().is_ok_and(|output| output.status.success())
}

pub fn command(program: &str, writable: &[PathBuf], network: bool) -> Command {
    let mut command = Command::new("bwrap");
    command.args(["--ro-bind", "/", "/", "--dev", "/dev"]);
    if !network {
        command.arg("--unshare-net");
    }
    for path in writable.iter().filter_map(|path| path.canonicalize().ok()) {
        command.arg("--bind").args([&path, &path]);
    }
    command.args(["--", program]);
    command
}
