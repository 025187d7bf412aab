//! A child and all that it has started.

use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::process::ExitStatus;

use rustix::process::{Pid, Signal};
use tokio::process::{Child, Command};

use super::descendants;
use super::output::{OutputKeeper, OutputPipe};
use super::terminal::PseudoTerminal;
use crate::i18n::msg;
use crate::process::{ChildPipes, KILL_GRACE_PERIOD, KILL_POLL_INTERVAL};

/// Dropping it kills them all, unless they are to be left running.
pub struct ProcessGroup {
    leader: Child,
    id: Pid,
    /// Once the group is empty its id may be given to a stranger, and must not be signalled.
    has_exited: bool,
    keeper: Option<OutputKeeper>,
}

impl ProcessGroup {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let leader = command.spawn()?;
        let id = leader.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let id = id.ok_or_else(|| io::Error::other(msg!("text-child-without-id")))?;
        Ok(Self { leader, id, has_exited: false, keeper: None })
    }

    pub fn take_pipes(&mut self) -> ChildPipes {
        (self.leader.stdin.take(), self.leader.stdout.take(), self.leader.stderr.take())
    }

    /// From now on the processes survive when this is dropped. What they then write to `output` goes to `log`.
    pub fn leave_running(&mut self, output: &OutputPipe, log: &Path, max_log_bytes: u64) -> io::Result<()> {
        self.keeper = Some(OutputKeeper::start(output.as_fd(), log, max_log_bytes)?);
        Ok(())
    }

    /// As [`Self::leave_running`], for processes that have a terminal.
    pub fn leave_running_in(&mut self, terminal: &PseudoTerminal, log: &Path, max_log_bytes: u64) -> io::Result<()> {
        self.keeper = Some(OutputKeeper::start(terminal.as_fd(), log, max_log_bytes)?);
        Ok(())
    }

    /// The command line that ends them.
    pub fn stop_command(&self) -> String {
        let groups: String = descendants::groups(self.id).iter().map(|id| format!(" -{}", id.as_raw_pid())).collect();
        format!("kill --{groups}")
    }

    pub async fn wait_for_leader(&mut self) -> io::Result<ExitStatus> {
        self.leader.wait().await
    }

    pub fn is_alive(&mut self) -> bool {
        let leader_runs = matches!(self.leader.try_wait(), Ok(None));
        self.has_exited = self.has_exited || !(leader_runs || descendants::any_alive(self.id));
        !self.has_exited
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
