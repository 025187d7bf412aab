//! Watches one child during its call: shows its output live, and returns when it exits, times out, waits for input,
//! is sent to the background or is cancelled.

use std::process::ExitStatus;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep_until, timeout};

use super::output::{CommandChannel, CommandOutput, CommandRemark, READ_BYTES};
use super::running_job::{JobEnd, JobState};
use super::waiting::{self, LIVE_INTERVAL, SENT_TO_BACKGROUND, WaitEnd};
use crate::i18n::msg;
use crate::process::{ProcessGroup, describe_exit_status, spawn_task};
use crate::protocol::{Event, ToolStatus};
use crate::text::format;
use crate::tools::capture::MAX_FILE_BYTES;
use crate::tools::{ToolOutput, ToolRun};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
/// After the shell exits, how long its children have to finish before they become a background job.
pub const STRAGGLER_WAIT: Duration = Duration::from_millis(100);
const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;
/// This is long enough for a background command that fails at once to say so.
const BACKGROUND_WAIT: Duration = Duration::from_millis(300);

/// How long a call waits for its command. A command that is still running then becomes a background job.
#[derive(Clone, Copy)]
pub enum CommandWaitMode {
    /// The user can end the wait early.
    Timeout(Duration),
    /// The caller goes by whether the command succeeds, so the user cannot send it to the background.
    Check(Duration),
    Background,
}

impl CommandWaitMode {
    fn limit(self) -> Duration {
        match self {
            Self::Timeout(limit) | Self::Check(limit) => limit,
            Self::Background => BACKGROUND_WAIT,
        }
    }

    /// The status and the remark for a command that has used up its time.
    fn describe_expiry(self) -> (ToolStatus, CommandRemark) {
        match self {
            Self::Timeout(limit) | Self::Check(limit) => {
                let outcome = msg!("tool-result-command-timed-out", duration = format::duration(limit));
                (ToolStatus::Error, CommandRemark::of(outcome))
            }
            Self::Background => (ToolStatus::Ok, CommandRemark::default()),
        }
    }
}

/// The time that a `timeout` argument stands for.
pub fn timeout_from_seconds(seconds: Option<f64>, default: Duration) -> Duration {
    match seconds {
        Some(seconds) if seconds > 0.0 => Duration::from_secs_f64(seconds.min(MAX_TIMEOUT_SECONDS)),
        _ => default,
    }
}

/// A command's processes and their output.
pub struct RunningCommand {
    pub group: ProcessGroup,
    pub channel: CommandChannel,
    pub output: CommandOutput,
}

/// Why a call no longer waits for a command without a terminal.
enum ForegroundEnd {
    Exited(ExitStatus),
    Expired,
    SentToBackground,
}

impl RunningCommand {
    pub fn new(group: ProcessGroup, channel: CommandChannel, run: &ToolRun) -> Self {
        Self { group, output: CommandOutput::new(&channel, &run.context), channel }
    }

    pub async fn supervise(mut self, command: &str, wait_mode: CommandWaitMode, run: ToolRun) -> Result<ToolOutput> {
        if run.context.launcher.leaves_commands_running {
            let log = self.output.log_path();
            match &self.channel {
                CommandChannel::Pipe(pipe) => self.group.leave_running(pipe, log, MAX_FILE_BYTES as u64)?,
                CommandChannel::Terminal(terminal) => {
                    self.group.leave_running_in(terminal, log, MAX_FILE_BYTES as u64)?
                }
            }
        }
        match self.channel {
            CommandChannel::Pipe(_) => self.supervise_piped(command, wait_mode, run).await,
            CommandChannel::Terminal(_) => Ok(self.supervise_in_terminal(command, wait_mode, run).await),
        }
    }

    async fn supervise_piped(mut self, command: &str, wait_mode: CommandWaitMode, run: ToolRun) -> Result<ToolOutput> {
        let Some(end) = run.cancel.run_until_cancelled(self.stream(wait_mode, &run)).await.transpose()? else {
            self.group.terminate().await;
            self.channel.drain_into(&mut self.output);
            return Ok(self.output.take_all().into_result_of(ToolStatus::Cancelled, cancelled()));
        };
        if matches!(end, ForegroundEnd::Exited(_)) {
            let _ = timeout(STRAGGLER_WAIT, self.read_to_end()).await;
        }
        let is_alive = self.group.is_alive();
        let is_pipe_open = self.channel.drain_into(&mut self.output);
        let printed = if is_alive { self.output.take_new() } else { self.output.take_all() };

        let (status, mut remark) = match end {
            ForegroundEnd::Exited(exit) => describe_exit(exit, printed.sandbox_hint(&run).or(printed.terminal_hint())),
            ForegroundEnd::Expired => wait_mode.describe_expiry(),
            ForegroundEnd::SentToBackground => (ToolStatus::Ok, CommandRemark::for_model(SENT_TO_BACKGROUND)),
        };
        if is_alive {
            let stop_command = self.group.stop_command();
            let job = run.context.background_jobs.start(command, self, &run);
            job.leave_own_call();
            let log = job.log.display();
            remark.text += &format!("Still running as job {}. Log: {log} Stop it with: {stop_command}", job.number);
        } else if is_pipe_open {
            // A daemon has left the group with our pipe. Closing it would kill the daemon on its next write.
            let channel = self.channel;
            spawn_task(async move {
                let mut buffer = vec![0; READ_BYTES];
                while channel.read(&mut buffer).await > 0 {}
            });
        }
        Ok(printed.into_result_of(status, remark))
    }

    /// A command with a terminal is a job from its start, so that the user can type into it at any time.
    async fn supervise_in_terminal(self, command: &str, wait_mode: CommandWaitMode, run: ToolRun) -> ToolOutput {
        let jobs = &run.context.background_jobs;
        let job = jobs.start(command, self, &run);
        let is_ready = |state: &JobState| state.has_news() || state.shell_exit.is_some();
        let wait_end = waiting::wait(&job, wait_mode.limit(), &run, is_ready).await;
        if wait_end == WaitEnd::Cancelled {
            job.stop_and_wait().await;
        }
        let report = job.report();
        job.leave_own_call();
        jobs.forget_if_unseen(&job);

        let hint = report.printed.sandbox_hint(&run);
        let (status, mut remark) = match (wait_end, report.end, report.shell_exit) {
            (WaitEnd::Cancelled, ..) | (_, Some(JobEnd::Stopped), _) => (ToolStatus::Cancelled, cancelled()),
            (_, Some(JobEnd::Exited(exit)), _) | (_, None, Some(exit)) => describe_exit(exit, hint),
            (WaitEnd::Expired, None, None) => wait_mode.describe_expiry(),
            (WaitEnd::SentToBackground, None, None) => (ToolStatus::Ok, CommandRemark::for_model(SENT_TO_BACKGROUND)),
            (WaitEnd::Ready, None, None) => (ToolStatus::Ok, CommandRemark::default()),
        };
        if report.end.is_none() {
            remark.text +=
                &format!("Still running as job {}{}", job.number, waiting::describe_prompt(report.prompt, &run));
        } else if remark.text.is_empty() && report.printed.text.is_empty() {
            remark.text += "No output.";
        }
        report.printed.into_result_of(status, remark)
    }

    async fn stream(&mut self, wait_mode: CommandWaitMode, run: &ToolRun) -> Result<ForegroundEnd> {
        let foreground = match wait_mode {
            CommandWaitMode::Timeout(_) => Some(run.context.background_jobs.enter_foreground()),
            CommandWaitMode::Check(_) | CommandWaitMode::Background => None,
        };
        let sent_to_background = foreground.as_ref().map(|wait| wait.sent_to_background.clone()).unwrap_or_default();
        let deadline = Instant::now() + wait_mode.limit();
        let mut buffer = vec![0; READ_BYTES];
        let mut is_open = true;
        let mut show_at = None;
        loop {
            tokio::select! {
                biased;
                exit = self.group.wait_for_leader() => return Ok(ForegroundEnd::Exited(exit?)),
                () = sent_to_background.cancelled() => return Ok(ForegroundEnd::SentToBackground),
                () = sleep_until(show_at.map_or(deadline, |at: Instant| at.min(deadline))) => {
                    if Instant::now() >= deadline {
                        return Ok(ForegroundEnd::Expired);
                    }
                    show_at = None;
                    run.events.send(Event::ToolOutput(run.call_id.clone(), self.output.latest())).await;
                }
                count = self.channel.read(&mut buffer), if is_open => {
                    is_open = count > 0;
                    self.output.push(&buffer[..count]);
                    show_at.get_or_insert_with(|| Instant::now() + LIVE_INTERVAL);
                }
            }
        }
    }

    async fn read_to_end(&mut self) {
        let mut buffer = vec![0; READ_BYTES];
        while let count @ 1.. = self.channel.read(&mut buffer).await {
            self.output.push(&buffer[..count]);
        }
    }
}

fn describe_exit(exit: ExitStatus, failure_hint: Option<&str>) -> (ToolStatus, CommandRemark) {
    if exit.success() {
        return (ToolStatus::Ok, CommandRemark::default());
    }
    let mut remark = CommandRemark::of(msg!("tool-result-command-failed", status = describe_exit_status(exit)));
    remark.text += failure_hint.unwrap_or_default();
    (ToolStatus::Error, remark)
}

fn cancelled() -> CommandRemark {
    CommandRemark::of(msg!("tool-result-command-cancelled"))
}
