//! Starts and ends child processes. Each gets its own session and process group, and ends with its owner.

mod descendants;
pub mod git;
mod git_dir;
pub mod helper;
mod namespace;
mod notifier;
mod output_keeper;
mod parallel;
mod sandbox;
pub mod signals;
mod terminal;
mod threads;

use std::ffi::OsString;
use std::io::{self, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{Either, join, select};
use rustix::process::{Pid, Signal};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::unix::pipe;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

use self::output_keeper::OutputKeeper;
use crate::i18n::{Message, msg};
use crate::text::encoding;

pub use descendants::kill_marked;
pub use git_dir::find_git_dir;
pub use namespace::{MountNamespace, MountStep, make_whiteout};
pub use notifier::notify_desktop;
pub use output_keeper::run_output_keeper;
pub use parallel::parallel_map;
pub use sandbox::{Sandbox, SandboxBackend, SandboxMode};
pub use terminal::{PseudoTerminal, TerminalReadState};
pub use threads::{lock, run_blocking};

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
    ) -> io::Result<(ProcessGroup, pipe::Receiver)> {
        let (reader, writer) = io::pipe()?;
        let mut command = self.confined_command(program, sandbox_mode)?;
        command.args(arguments).stdin(input).stdout(writer.try_clone()?).stderr(writer);
        self.prepare_tool_command(&mut command)?;
        Ok((ProcessGroup::spawn(command)?, pipe::Receiver::from_owned_fd(reader.into())?))
    }

    /// Starts `shell` with a terminal of its own for its input, output and errors.
    pub fn spawn_in_terminal(
        &self,
        shell: &str,
        arguments: &[&str],
        sandbox_mode: SandboxMode,
    ) -> io::Result<(ProcessGroup, PseudoTerminal)> {
        let (terminal, device) = PseudoTerminal::open()?;
        let mut command = self.confined_command(shell, sandbox_mode)?;
        let has_bubblewrap = self.sandbox.as_ref().is_some_and(|sandbox| sandbox.backend == SandboxBackend::Bubblewrap);
        if has_bubblewrap && sandbox_mode != SandboxMode::None {
            command.args(["-c", RUN_AS_FOREGROUND_GROUP, shell]);
        }
        command.args(arguments).envs(TERMINAL_ENV);
        command.stdin(device.try_clone()?).stdout(device.try_clone()?).stderr(device);
        self.prepare_tool_command(&mut command)?;
        // SAFETY: `take_control` makes one async-signal-safe system call and allocates nothing.
        unsafe { command.pre_exec(terminal::take_control) };
        Ok((ProcessGroup::spawn(command)?, terminal))
    }

    fn confined_command(&self, program: &str, sandbox_mode: SandboxMode) -> io::Result<Command> {
        match &self.sandbox {
            Some(sandbox) if sandbox_mode != SandboxMode::None => {
                sandbox.command(program, &self.cwd, sandbox_mode, self.namespace.as_deref())
            }
            _ => Ok(Command::new(program)),
        }
    }

    /// Runs one of the user's own programs, outside the sandbox. What it leaves running ends with it.
    pub async fn run(
        &self,
        program: &str,
        arguments: &[String],
        variables: &[(&str, &str)],
        input: &str,
    ) -> io::Result<ProcessOutput> {
        let mut command = Command::new(program);
        command
            .args(arguments)
            .envs(variables.iter().copied())
            .stdin(stdin_from(input)?)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut group = self.start(command)?;
        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
        let stdout_pipe = group.leader.stdout.take();
        let stderr_pipe = group.leader.stderr.take();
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
            stdout: encoding::decode(&stdout).into_owned(),
            stderr: encoding::decode(&stderr).into_owned(),
        })
    }

    /// Starts one of the user's own servers, outside the sandbox, with pipes for its input, output and errors.
    pub fn spawn_piped(
        &self,
        words: &[String],
        variables: &[(String, String)],
    ) -> io::Result<(ProcessGroup, ChildStdin, ChildStdout, ChildStderr)> {
        let (program, arguments) = words.split_first().ok_or_else(|| io::Error::other(msg!("text-command-empty")))?;
        let mut command = Command::new(program);
        command
            .args(arguments)
            .envs(variables.iter().cloned())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut group = self.start(command)?;
        match (group.leader.stdin.take(), group.leader.stdout.take(), group.leader.stderr.take()) {
            (Some(input), Some(output), Some(errors)) => Ok((group, input, output, errors)),
            _ => Err(io::Error::other(msg!("text-child-without-pipes"))),
        }
    }

    fn start(&self, mut command: Command) -> io::Result<ProcessGroup> {
        self.prepare(&mut command, detach)?;
        ProcessGroup::spawn(command)
    }

    fn prepare_tool_command(&self, command: &mut Command) -> io::Result<()> {
        self.prepare(command, if self.leaves_commands_running { leave_terminal } else { detach })
    }

    /// Has `command` start in a session of its own. A variable that was set on it is neither hidden nor replaced.
    fn prepare(&self, command: &mut Command, detach: fn() -> io::Result<()>) -> io::Result<()> {
        let explicit: Vec<_> = command.as_std().get_envs().map(|(name, _)| name.to_owned()).collect();
        match &self.namespace {
            // This comes before `detach`, because a change of user namespace clears the signal that it asks for.
            Some(namespace) => namespace.enter_before(command, &self.cwd)?,
            None => _ = command.current_dir(&self.cwd),
        }
        let non_interactive = NON_INTERACTIVE_ENV.map(|(name, value)| (name, OsString::from(value)));
        for (name, value) in non_interactive.iter().chain(&self.variables) {
            if !explicit.iter().any(|explicit_name| explicit_name == *name) {
                command.env(name, value);
            }
        }
        for name in self.hidden_variables.iter().filter(|name| !explicit.contains(name)) {
            command.env_remove(name);
        }
        // SAFETY: `detach` makes only async-signal-safe system calls and allocates nothing.
        unsafe { command.pre_exec(detach) };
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

/// Runs in the child before its program starts. It leaves our terminal and, on Linux, arranges to die with us.
fn detach() -> io::Result<()> {
    leave_terminal()?;
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    Ok(())
}

fn leave_terminal() -> io::Result<()> {
    rustix::process::setsid()?;
    Ok(())
}

/// A child and everything it started. Dropping it kills them all, unless they are to be left running.
pub struct ProcessGroup {
    leader: Child,
    id: Pid,
    /// Once the group is empty its id may be given to a stranger, and must not be signalled.
    has_exited: bool,
    keeper: Option<OutputKeeper>,
}

impl ProcessGroup {
    fn spawn(mut command: Command) -> io::Result<Self> {
        let leader = command.spawn()?;
        let id = leader.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let id = id.ok_or_else(|| io::Error::other(msg!("text-child-without-id")))?;
        Ok(Self { leader, id, has_exited: false, keeper: None })
    }

    /// From now on the processes survive when this is dropped. What they then write to `output` goes to `log`.
    pub fn leave_running(&mut self, output: impl AsFd, log: &Path, max_log_bytes: u64) -> io::Result<()> {
        self.keeper = Some(OutputKeeper::start(output.as_fd(), log, max_log_bytes)?);
        Ok(())
    }

    /// The process groups that `kill` has to be given.
    pub fn group_ids(&self) -> Vec<i32> {
        descendants::groups(self.id).into_iter().map(Pid::as_raw_pid).collect()
    }

    pub async fn wait_for_leader(&mut self) -> io::Result<ExitStatus> {
        self.leader.wait().await
    }

    pub fn is_alive(&mut self) -> bool {
        let leader_runs = matches!(self.leader.try_wait(), Ok(None));
        self.has_exited = self.has_exited || !(leader_runs || descendants::any_alive(self.id));
        !self.has_exited
    }

    /// Waits until the last member has ended.
    pub async fn wait_for_all(&mut self) -> io::Result<ExitStatus> {
        let status = self.wait_for_leader().await;
        while self.is_alive() {
            tokio::time::sleep(EXIT_POLL_INTERVAL).await;
        }
        status
    }

    /// Asks the group to end, and kills what is left after the grace period.
    pub async fn terminate(&mut self) {
        for signal in [Signal::TERM, Signal::KILL] {
            self.signal(signal);
            let deadline = tokio::time::Instant::now() + KILL_GRACE_PERIOD;
            while self.is_alive() && tokio::time::Instant::now() < deadline {
                tokio::time::sleep(KILL_POLL_INTERVAL).await;
            }
        }
    }

    fn signal(&self, signal: Signal) {
        if !self.has_exited {
            descendants::signal_all(self.id, signal);
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if self.keeper.is_none() {
            self.signal(Signal::KILL);
        }
    }
}

/// Opens a web address. Callers also show the address to the user, so a failure is ignored.
pub fn open_in_browser(url: &str, hidden_variables: &[OsString]) {
    if !url.starts_with("http") {
        return;
    }
    let Some(program) = browser_program() else { return };
    let mut browser = Command::new(program);
    for name in hidden_variables {
        browser.env_remove(name);
    }
    browser.arg(url).process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let _ = browser.spawn();
}

/// `$BROWSER`, or else the desktop's own opener if there is a desktop.
fn browser_program() -> Option<OsString> {
    if let Some(program) = std::env::var_os("BROWSER") {
        return Some(program);
    }
    if cfg!(target_os = "macos") {
        return Some("open".into());
    }
    let has_desktop = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| std::env::var_os(name).is_some());
    has_desktop.then(|| "xdg-open".into())
}

/// Says how a process ended, as in "exit code 2" or "signal 9".
pub fn describe_exit_status(status: ExitStatus) -> Message {
    match status.code() {
        Some(code) => msg!("text-exit-code", code = code),
        None => msg!("text-exit-signal", signal = status.signal().unwrap_or_default()),
    }
}
