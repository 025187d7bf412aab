//! Starts and ends child processes. Each is in a group with all that it starts, and ends with its owner.

mod desktop;
pub mod git;
mod git_dir;
pub mod helper;
mod namespace;
mod parallel;
mod sandbox;
mod threads;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::io::{self, Seek, Write};
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{Either, join, select};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

#[cfg(unix)]
use self::unix as system;
#[cfg(windows)]
use self::windows as system;
use crate::i18n::msg;
use crate::platform::{self, programs};
use crate::text::encoding;

pub use desktop::{notify_desktop, open_in_browser};
pub use git_dir::find_git_dir;
pub use namespace::{MountNamespace, MountStep, make_whiteout};
pub use parallel::parallel_map;
pub use sandbox::{Sandbox, SandboxBackend, SandboxMode};
pub use system::{OutputPipe, ProcessGroup, PseudoTerminal, describe_exit_status, kill_marked, run_output_keeper};
pub use threads::{lock, run_blocking, spawn_blocking_task, spawn_task};

pub const TERMINAL_COLUMNS: u16 = 80;
pub const TERMINAL_ROWS: u16 = 24;

/// How long a group has between TERM and KILL. It is short because Esc waits for it.
const KILL_GRACE_PERIOD: Duration = Duration::from_millis(150);
const KILL_POLL_INTERVAL: Duration = Duration::from_millis(2);
const MAX_OUTPUT_BYTES: u64 = 4 << 20;
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(250);

/// With these variables, a program that would wait for a person ends at once instead.
const NON_INTERACTIVE_ENV: [(&str, &str); 10] = [
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("GIT_EDITOR", "false"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("PYTHONUNBUFFERED", "1"),
];

/// A command that has a terminal gets these as well. Python's newer REPL would indent typed code a second time.
const TERMINAL_ENV: [(&str, &str); 3] = [("TERM", "xterm"), ("GIT_TERMINAL_PROMPT", "1"), ("PYTHON_BASIC_REPL", "1")];

/// Bubblewrap dies of a Ctrl+C that reaches it. This script gives the terminal to a process group without it, and keeps
/// Ctrl+Z from stopping that group, which nothing would continue.
const RUN_AS_FOREGROUND_GROUP: &str = r#"trap "" TSTP; set -m; "$0" "$@"; exit"#;

/// Starts child processes in a folder, with API keys hidden from them and, if asked, inside the sandbox.
#[derive(Clone)]
pub struct ProcessLauncher {
    pub cwd: PathBuf,
    pub hidden_variables: Vec<OsString>,
    /// These are set for every child.
    pub variables: Vec<(&'static str, OsString)>,
    pub sandbox: Option<Arc<Sandbox>>,
    /// Every child starts in it, also one that runs outside the sandbox.
    pub namespace: Option<Arc<MountNamespace>>,
    /// Whether the commands of tools may outlive this process. Hooks and MCP servers never do.
    pub leaves_commands_running: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ChildLifetime {
    EndsWithUs,
    MayOutliveUs,
}

/// Our ends of a child's input, output and errors, where those are pipes.
type ChildPipes = (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>);

/// What can be told, from a terminal alone, of whether a program is waiting there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(windows, allow(dead_code))]
pub enum TerminalReadState {
    /// Something has been typed that no program has read yet.
    HasUnreadInput,
    /// A program is blocked reading a line, or has asked for single keys.
    Reading,
    /// A program has asked for a line without echo, as it does for a password.
    ReadingHidden,
    Unknown,
}

/// How a program ended, and what it printed.
pub struct ProcessOutput {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl ProcessLauncher {
    /// A launcher without a sandbox.
    pub fn new(cwd: PathBuf, hidden_variables: Vec<OsString>) -> Self {
        Self {
            cwd,
            hidden_variables,
            variables: Vec::new(),
            sandbox: None,
            namespace: None,
            leaves_commands_running: false,
        }
    }

    /// Starts `program` with no terminal. Its output and errors share the returned pipe, in order.
    pub fn spawn(
        &self,
        program: &str,
        arguments: &[&str],
        input: Stdio,
        sandbox_mode: SandboxMode,
    ) -> io::Result<(ProcessGroup, OutputPipe)> {
        let mut command = self.confined_command(program, sandbox_mode)?;
        command.args(arguments).stdin(input);
        self.start_with_output(command)
    }

    /// As [`Self::spawn`], for a command line, and with no input.
    pub fn spawn_shell(&self, line: &str, sandbox_mode: SandboxMode) -> io::Result<(ProcessGroup, OutputPipe)> {
        with_shell(|shell| {
            let mut command = self.confined_command(shell, sandbox_mode)?;
            programs::pass_line(command.as_std_mut(), line)?;
            command.stdin(Stdio::null());
            self.start_with_output(command)
        })
    }

    /// Starts a command line with a terminal of its own for its input, output and errors.
    pub fn spawn_in_terminal(
        &self,
        line: &str,
        sandbox_mode: SandboxMode,
    ) -> io::Result<(ProcessGroup, PseudoTerminal)> {
        with_shell(|shell| {
            let mut command = self.confined_command(shell, sandbox_mode)?;
            let has_bubblewrap =
                self.sandbox.as_ref().is_some_and(|sandbox| sandbox.backend == SandboxBackend::Bubblewrap);
            if has_bubblewrap && sandbox_mode != SandboxMode::None {
                command.args(["-c", RUN_AS_FOREGROUND_GROUP, shell]);
            }
            programs::pass_line(command.as_std_mut(), line)?;
            command.envs(TERMINAL_ENV);
            self.prepare_tool_command(&mut command)?;
            PseudoTerminal::spawn(command)
        })
    }

    fn start_with_output(&self, mut command: Command) -> io::Result<(ProcessGroup, OutputPipe)> {
        let (reader, writer) = OutputPipe::open()?;
        command.stdout(writer.try_clone()?).stderr(writer);
        self.prepare_tool_command(&mut command)?;
        Ok((ProcessGroup::spawn(command)?, reader))
    }

    fn confined_command(&self, program: &str, sandbox_mode: SandboxMode) -> io::Result<Command> {
        match &self.sandbox {
            Some(sandbox) if sandbox_mode != SandboxMode::None => {
                sandbox.command(program, &self.cwd, sandbox_mode, self.namespace.as_deref())
            }
            _ => Ok(self.command(program, &[])),
        }
    }

    /// A command with these variables, whose program is looked for on the `PATH` that it will have.
    fn command(&self, program: &str, variables: &[(&str, &str)]) -> Command {
        let given = variables.iter().map(|(name, value)| (*name, OsStr::new(*value)));
        let mut all = given.chain(self.variables.iter().map(|(name, value)| (*name, value.as_os_str())));
        let search_path = all.find(|(name, _)| name.eq_ignore_ascii_case("PATH")).map(|(_, value)| value);
        let mut command = Command::new(programs::locate(program, &self.cwd, search_path));
        command.envs(variables.iter().copied());
        command
    }

    /// Runs one of the user's own programs, outside the sandbox. What it leaves running ends with it.
    pub async fn run(
        &self,
        program: &str,
        arguments: &[String],
        variables: &[(&str, &str)],
        input: &str,
    ) -> io::Result<ProcessOutput> {
        let mut command = self.command(program, variables);
        command.args(arguments);
        self.run_to_end(command, input).await
    }

    /// As [`Self::run`], for a command line. Unix gives it to `unix_shell`, and Windows to the shell of all commands.
    pub async fn run_shell(
        &self,
        unix_shell: &'static str,
        line: &str,
        variables: &[(&str, &str)],
        input: &str,
    ) -> io::Result<ProcessOutput> {
        let mut command = self.command(programs::shell_program(unix_shell)?, variables);
        programs::pass_line(command.as_std_mut(), line)?;
        self.run_to_end(command, input).await
    }

    async fn run_to_end(&self, mut command: Command, input: &str) -> io::Result<ProcessOutput> {
        command.stdin(stdin_from(input)?).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut group = self.start(command)?;
        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
        let (_, stdout_pipe, stderr_pipe) = group.take_pipes();
        let exit = async {
            let status = group.wait_for_leader().await;
            group.terminate().await;
            status
        };
        let reading = join(read_into(&mut stdout, stdout_pipe), read_into(&mut stderr, stderr_pipe));
        let status = match select(Box::pin(exit), Box::pin(reading)).await {
            Either::Left((status, reading)) => {
                // A daemon that the program has left behind may hold the pipes for ever.
                let _ = tokio::time::timeout(KILL_GRACE_PERIOD, reading).await;
                status
            }
            Either::Right((_, exit)) => exit.await,
        }?;
        Ok(ProcessOutput {
            status,
            stdout: decode_output(&stdout).into_owned(),
            stderr: decode_output(&stderr).into_owned(),
        })
    }

    /// Starts one of the user's own servers, outside the sandbox, with pipes for its input, output and errors.
    pub fn spawn_piped(
        &self,
        words: &[String],
        variables: &[(String, String)],
    ) -> io::Result<(ProcessGroup, ChildStdin, ChildStdout, ChildStderr)> {
        let (program, arguments) = words.split_first().ok_or_else(|| io::Error::other(msg!("text-command-empty")))?;
        let variables: Vec<_> = variables.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        let mut command = self.command(program, &variables);
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut group = self.start(command)?;
        match group.take_pipes() {
            (Some(input), Some(output), Some(errors)) => Ok((group, input, output, errors)),
            _ => Err(io::Error::other(msg!("text-child-without-pipes"))),
        }
    }

    fn start(&self, mut command: Command) -> io::Result<ProcessGroup> {
        self.prepare(&mut command, ChildLifetime::EndsWithUs)?;
        ProcessGroup::spawn(command)
    }

    fn prepare_tool_command(&self, command: &mut Command) -> io::Result<()> {
        let lifetime =
            if self.leaves_commands_running { ChildLifetime::MayOutliveUs } else { ChildLifetime::EndsWithUs };
        self.prepare(command, lifetime)
    }

    /// Has `command` start apart from our terminal. A variable that was set on it is neither hidden nor replaced.
    fn prepare(&self, command: &mut Command, lifetime: ChildLifetime) -> io::Result<()> {
        let explicit: Vec<_> = command.as_std().get_envs().map(|(name, _)| name.to_owned()).collect();
        match &self.namespace {
            // This comes before `detach`, because a change of user namespace clears the signal that it asks for.
            Some(namespace) => namespace.enter_before(command, &self.cwd)?,
            None => _ = command.current_dir(&self.cwd),
        }
        let non_interactive = NON_INTERACTIVE_ENV.into_iter().chain(system::SYSTEM_ENV);
        let fixed = non_interactive.map(|(name, value)| (name, OsStr::new(value)));
        for (name, value) in fixed.chain(self.variables.iter().map(|(name, value)| (*name, value.as_os_str()))) {
            if !explicit.iter().any(|explicit_name| explicit_name == name) {
                command.env(name, value);
            }
        }
        for name in self.hidden_variables.iter().filter(|name| !explicit.contains(name)) {
            command.env_remove(name);
        }
        system::detach(command, lifetime);
        Ok(())
    }
}

/// Makes a child's input from a file, so that there is no size limit and a child that reads nothing blocks nobody.
pub fn stdin_from(content: impl AsRef<[u8]>) -> io::Result<Stdio> {
    let mut file = tempfile::tempfile()?;
    file.write_all(content.as_ref())?;
    file.rewind()?;
    Ok(file.into())
}

async fn read_into(bytes: &mut Vec<u8>, pipe: Option<impl AsyncRead + Unpin>) -> io::Result<usize> {
    let Some(pipe) = pipe else { return Ok(0) };
    pipe.take(MAX_OUTPUT_BYTES).read_to_end(bytes).await
}

/// Starts something with bash, or with sh on a Unix that lacks it.
fn with_shell<T>(start: impl Fn(&str) -> io::Result<T>) -> io::Result<T> {
    match start(programs::shell_program("bash")?) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => start(programs::shell_program("sh")?),
        started => started,
    }
}

impl ProcessGroup {
    /// Waits until the last member has ended.
    pub async fn wait_for_all(&mut self) -> io::Result<ExitStatus> {
        let status = self.wait_for_leader().await;
        while self.is_alive() {
            tokio::time::sleep(EXIT_POLL_INTERVAL).await;
        }
        status
    }
}

/// Decodes what a program has printed: in the encoding that the system gives programs, or else in one that is guessed.
pub fn decode_output(bytes: &[u8]) -> Cow<'_, str> {
    match platform::decode_program_output(bytes) {
        Some(text) => Cow::Owned(text),
        None => encoding::decode(bytes),
    }
}
