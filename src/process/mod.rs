//! Child processes. Each gets its own session and process group, and ends with its owner.

pub mod helper;
mod members;
mod sandbox;
pub mod signals;
mod threads;

use std::ffi::OsString;
use std::io::{self, Seek, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{Either, join, select};
use rustix::process::{Pid, Signal};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::unix::pipe;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

pub use sandbox::{Confinement, Mechanism, Sandbox, repository_of};
pub use threads::{blocking, lock};

/// How long a group has between TERM and KILL. Short, because Esc waits for it.
const GRACE: Duration = Duration::from_millis(150);
const GRACE_POLL: Duration = Duration::from_millis(2);
const MOST_OUTPUT_BYTES: u64 = 4 << 20;
const SURVIVOR_POLL: Duration = Duration::from_millis(250);

/// Anything that would wait for a person ends at once instead.
const UNATTENDED: [(&str, &str); 10] = [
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

/// Where children run and what they may not see.
#[derive(Clone)]
pub struct Launcher {
    pub folder: PathBuf,
    pub hidden_variables: Vec<OsString>,
    pub sandbox: Option<Arc<Sandbox>>,
}

pub struct Finished {
    pub status: ExitStatus,
    pub output: String,
    pub errors: String,
}

impl Launcher {
    /// Starts `program` with no terminal. Its output and errors share the returned pipe, in order.
    pub fn spawn(
        &self,
        program: &str,
        arguments: &[&str],
        input: Stdio,
        confinement: Confinement,
    ) -> io::Result<(Group, pipe::Receiver)> {
        let (reader, writer) = io::pipe()?;
        let mut command = match self.sandbox.as_ref().filter(|_| confinement != Confinement::None) {
            Some(sandbox) => sandbox.command(program, &self.folder, confinement)?,
            None => Command::new(program),
        };
        command.args(arguments).stdin(input).stdout(writer.try_clone()?).stderr(writer);
        Ok((self.start(command)?, pipe::Receiver::from_owned_fd(reader.into())?))
    }

    /// Runs one of the user's own programs, outside the sandbox. What it leaves running ends with it.
    pub async fn run(
        &self,
        program: &str,
        arguments: &[String],
        variables: &[(&str, &str)],
        input: &str,
    ) -> io::Result<Finished> {
        let mut command = Command::new(program);
        command
            .args(arguments)
            .envs(variables.iter().copied())
            .stdin(as_input(input)?)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut group = self.start(command)?;
        let (mut output, mut errors) = (Vec::new(), Vec::new());
        let pipes = (group.leader.stdout.take(), group.leader.stderr.take());
        let exit = async {
            let status = group.leader_exit().await;
            group.terminate().await;
            status
        };
        let reading = join(read_into(&mut output, pipes.0), read_into(&mut errors, pipes.1));
        let status = match select(Box::pin(exit), Box::pin(reading)).await {
            Either::Left((status, reading)) => {
                // A daemon that it has left may hold the pipes for ever.
                let _ = tokio::time::timeout(GRACE, reading).await;
                status
            }
            Either::Right((_, exit)) => exit.await,
        }?;
        let [output, errors] = [output, errors].map(|bytes| crate::text::encoding::decode(&bytes).into_owned());
        Ok(Finished { status, output, errors })
    }

    /// Starts one of the user's own servers, outside the sandbox, with pipes for its input, output and errors.
    pub fn attach(
        &self,
        words: &[String],
        variables: &[(String, String)],
    ) -> io::Result<(Group, ChildStdin, ChildStdout, ChildStderr)> {
        let (program, arguments) = words.split_first().ok_or_else(|| io::Error::other("the command is empty"))?;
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
            _ => Err(io::Error::other("the child has no pipes")),
        }
    }

    /// A variable that the command has been given by name is not hidden.
    fn start(&self, mut command: Command) -> io::Result<Group> {
        let given: Vec<_> = command.as_std().get_envs().map(|(name, _)| name.to_owned()).collect();
        command
            .current_dir(&self.folder)
            .envs(UNATTENDED.into_iter().filter(|(name, _)| !given.iter().any(|it| it == name)));
        for name in self.hidden_variables.iter().filter(|name| !given.contains(name)) {
            command.env_remove(name);
        }
        // SAFETY: `detach` makes only async-signal-safe system calls and allocates nothing.
        unsafe { command.pre_exec(detach) };
        let leader = command.spawn()?;
        let id = leader.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        Ok(Group { leader, id: id.ok_or_else(|| io::Error::other("the child has no process id"))?, gone: false })
    }
}

/// A file, so that there is no size limit and a child that reads nothing blocks nobody.
pub fn as_input(content: impl AsRef<[u8]>) -> io::Result<Stdio> {
    let mut file = tempfile::tempfile()?;
    file.write_all(content.as_ref())?;
    file.rewind()?;
    Ok(file.into())
}

async fn read_into(bytes: &mut Vec<u8>, pipe: Option<impl AsyncRead + Unpin>) -> io::Result<usize> {
    let Some(pipe) = pipe else { return Ok(0) };
    pipe.take(MOST_OUTPUT_BYTES).read_to_end(bytes).await
}

fn detach() -> io::Result<()> {
    rustix::process::setsid()?;
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    Ok(())
}

/// A child and everything it started. Dropping it kills them all.
pub struct Group {
    leader: Child,
    id: Pid,
    /// Once the group is empty its id may be given to a stranger, and must not be signalled.
    gone: bool,
}

impl Group {
    /// The process groups that `kill` has to be given.
    pub fn ids(&self) -> Vec<i32> {
        members::groups(self.id).into_iter().map(Pid::as_raw_pid).collect()
    }

    pub async fn leader_exit(&mut self) -> io::Result<ExitStatus> {
        self.leader.wait().await
    }

    pub fn is_alive(&mut self) -> bool {
        let leader_runs = matches!(self.leader.try_wait(), Ok(None));
        self.gone = self.gone || !(leader_runs || members::any_alive(self.id));
        !self.gone
    }

    /// Waits until the last member has ended.
    pub async fn emptied(&mut self) -> io::Result<ExitStatus> {
        let status = self.leader_exit().await;
        while self.is_alive() {
            tokio::time::sleep(SURVIVOR_POLL).await;
        }
        status
    }

    pub async fn terminate(&mut self) {
        for signal in [Signal::TERM, Signal::KILL] {
            self.signal(signal);
            let deadline = tokio::time::Instant::now() + GRACE;
            while self.is_alive() && tokio::time::Instant::now() < deadline {
                tokio::time::sleep(GRACE_POLL).await;
            }
        }
    }

    fn signal(&self, signal: Signal) {
        if !self.gone {
            members::signal_all(self.id, signal);
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

/// With `$BROWSER`, or the desktop's own. Whoever calls this also shows the address, so a failure is no matter.
pub fn open_in_browser(url: &str, hidden_variables: &[OsString]) {
    let has_desktop = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| std::env::var_os(name).is_some());
    let usual = if cfg!(target_os = "macos") { Some("open") } else { has_desktop.then_some("xdg-open") };
    if let Some(program) = std::env::var_os("BROWSER").or(usual.map(OsString::from)).filter(|_| url.starts_with("http"))
    {
        let mut browser = Command::new(program);
        hidden_variables.iter().for_each(|name| _ = browser.env_remove(name));
        let _ =
            browser.arg(url).process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    }
}

/// "exit code 2" or "signal 9"
pub fn describe(status: ExitStatus) -> String {
    match (status.code(), status.signal()) {
        (Some(code), _) => format!("exit code {code}"),
        (None, signal) => format!("signal {}", signal.unwrap_or_default()),
    }
}
