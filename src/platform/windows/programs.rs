//! How other programs are found, and how a command line is given to a shell.

use std::ffi::{OsStr, OsString};
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, io};

use crate::platform::ShellKind;
use crate::platform::shell_choice::{self, SCRIPT_VARIABLE, Shell};

/// `python3` is usually only a link to the Microsoft Store.
pub const PYTHON: &str = "python";
pub const DEFAULT_EDITOR: &str = "notepad";
/// `more` cannot show UTF-8.
pub const DEFAULT_PAGER: &str = "notepad";

/// What can be started without a shell. The system itself tries only the first, and so would miss `npx.cmd`.
const EXTENSIONS: [&str; 4] = ["exe", "com", "cmd", "bat"];

fn shell() -> io::Result<&'static Shell> {
    static CHOSEN: OnceLock<Shell> = OnceLock::new();
    if let Some(shell) = CHOSEN.get() {
        return Ok(shell);
    }
    let shell = shell_choice::choose(|name| env::var(name).ok(), |path| exists(Path::new(path)))?;
    Ok(CHOSEN.get_or_init(|| shell))
}

/// With no shell no command can start, and until then the strictest judgement holds.
pub fn shell_kind() -> ShellKind {
    shell().map_or(ShellKind::Cmd, |shell| shell.kind)
}

pub fn describe_system() -> &'static str {
    match shell_kind() {
        ShellKind::Bash => "windows\nThe bash tool runs Git Bash.",
        ShellKind::PowerShell => "windows\nThe bash tool runs PowerShell, not bash. Prefer one plain command a call.",
        ShellKind::Cmd => "windows\nThe bash tool runs one line of cmd.exe, not bash. Prefer one plain command a call.",
    }
}

pub fn shell_program(_unix_shell: &'static str) -> io::Result<&'static str> {
    Ok(&shell()?.program)
}

/// All the arguments are added as one, already quoted.
pub fn pass_line(command: &mut Command, line: &str) -> io::Result<()> {
    let invocation = shell_choice::invocation(shell()?.kind, line)?;
    command.raw_arg(invocation.arguments);
    if let Some(script) = invocation.script {
        command.env(SCRIPT_VARIABLE, script);
    }
    Ok(())
}

/// A bare name is never looked for in `folder`, whose files the model can write.
pub fn locate(program: &str, folder: &Path, search_path: Option<&OsStr>) -> OsString {
    let found = if program.contains(['/', '\\']) {
        // cmd would take a slash in a script's path for an option.
        with_extension(&folder.join(program).components().collect::<PathBuf>())
    } else {
        search(program, search_path)
    };
    found.map_or(program.into(), OsString::from)
}

pub fn is_on_path(program: &str) -> bool {
    search(program, None).is_some()
}

fn search(program: &str, search_path: Option<&OsStr>) -> Option<PathBuf> {
    let folders = search_path.map(OsString::from).or_else(|| env::var_os("PATH"))?;
    env::split_paths(&folders)
        .filter(|folder| folder.is_absolute())
        .find_map(|folder| with_extension(&folder.join(program)))
}

/// npm puts a script for bash, with no extension, beside each `.cmd`.
fn with_extension(path: &Path) -> Option<PathBuf> {
    if path.extension().is_some_and(|own| EXTENSIONS.iter().any(|extension| own.eq_ignore_ascii_case(extension))) {
        return exists(path).then(|| path.to_owned());
    }
    EXTENSIONS.iter().map(|extension| path.with_added_extension(extension)).find(|path| exists(path))
}

/// A program from the Microsoft Store is a kind of link that cannot be followed.
fn exists(program: &Path) -> bool {
    program.symlink_metadata().is_ok_and(|metadata| !metadata.is_dir())
}

/// No shell reads the line, so it can only be a program and its options.
pub fn with_arguments(line: &str, arguments: &[OsString], folder: &Path) -> (OsString, Vec<OsString>) {
    let words = if exists(Path::new(line)) { vec![line.to_owned()] } else { shell_choice::split_words(line) };
    let mut words = words.into_iter();
    let program = locate(&words.next().unwrap_or_default(), folder, None);
    (program, words.map(OsString::from).chain(arguments.iter().cloned()).collect())
}
