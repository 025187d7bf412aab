//! How other programs are found, and how a command line is given to a shell.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;
use std::process::Command;

use crate::platform::ShellKind;

pub const PYTHON: &str = "python3";
pub const DEFAULT_EDITOR: &str = "vi";
pub const DEFAULT_PAGER: &str = "less +G";

pub fn shell_kind() -> ShellKind {
    ShellKind::Bash
}

/// What the model is told of the system.
pub fn describe_system() -> &'static str {
    std::env::consts::OS
}

/// The program that runs the lines that Unix gives to `unix_shell`.
pub fn shell_program(unix_shell: &'static str) -> io::Result<&'static str> {
    Ok(unix_shell)
}

/// Has a command that starts the [`shell_program`] run `line`.
pub fn pass_line(command: &mut Command, line: &str) -> io::Result<()> {
    command.args(["-c", line]);
    Ok(())
}

/// The name under which `program` is started in `folder`, by a child whose `PATH` is `search_path` or else ours.
pub fn locate(program: &str, _folder: &Path, _search_path: Option<&OsStr>) -> OsString {
    program.into()
}

pub fn is_on_path(program: &str) -> bool {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&folders).any(|folder| folder.join(program).is_file())
}

/// The program and the arguments that run `line`, such as `$EDITOR`, with `arguments`, which are never read as code.
pub fn with_arguments(line: &str, arguments: &[OsString], _folder: &Path) -> (OsString, Vec<OsString>) {
    let mut shell_arguments = ["-c", &format!("{line} \"$@\""), "sh"].map(OsString::from).to_vec();
    shell_arguments.extend_from_slice(arguments);
    ("sh".into(), shell_arguments)
}
