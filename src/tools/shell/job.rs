//! `job`: lists background jobs, reads their new output, waits for them, types into them and stops them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::BackgroundJobs;
use super::execution::{DEFAULT_TIMEOUT, timeout_from_seconds};
use super::running_job::{Job, JobState, MAX_INPUT_BYTES, Typist};
use super::waiting::{self, SENT_TO_BACKGROUND, WaitEnd};
use crate::i18n::{MessageId, id};
use crate::policy::{PermissionRequest, PermissionVerdict, TypedInput};
use crate::process::SandboxMode;
use crate::protocol::{CallPreview, JobPrompt, ToolAccess, ToolStatus};
use crate::text::format;
use crate::tools::{
    PreparedCall, SubagentToolScope, Tool, ToolArguments, ToolContext, ToolFuture, ToolOutput, ToolRun,
};

pub const JOB: &str = "job";
/// What is typed into need not be a REPL, and may never come to another prompt.
const DEFAULT_SEND_TIMEOUT: Duration = Duration::from_secs(10);
/// A terminal drops, without a word, what a line has beyond 4,095 bytes.
const MAX_LINE_BYTES: usize = 4000;
const VERDICT_WITHOUT_TYPING: (PermissionVerdict, MessageId) = (PermissionVerdict::Allow, id!("tool-reason-job"));

/// The `job` tool.
pub struct JobTool;

impl Tool for JobTool {
    fn name(&self) -> &'static str {
        JOB
    }

    fn description(&self) -> &'static str {
        "Manage bash's jobs. Only new output is shown. wait ends at an exit, a prompt or timeout \
         seconds. send types text into a tty job, then Enter unless enter is false."
    }

    fn parameters(&self) -> Value {
        json!({
            "type": "object",
            "properties": {
                "action": {"type": "string", "enum": ["list", "output", "wait", "send", "stop"]},
                "number": {"type": "integer"},
                "text": {"type": "string"},
                "enter": {"type": "boolean"},
                "timeout": {"type": "number"},
            },
            "required": ["action"],
        })
    }

    fn access(&self) -> ToolAccess {
        ToolAccess::Exec
    }

    fn request_for_action(&self, action: &str) -> Option<PermissionRequest<'static>> {
        Some(if action == "send" {
            let typed_input = Some(TypedInput { text: "", into_command: "…" });
            PermissionRequest { typed_input, ..PermissionRequest::new(JOB, ToolAccess::Exec) }
        } else {
            let default_verdict = Some(VERDICT_WITHOUT_TYPING);
            PermissionRequest { default_verdict, ..PermissionRequest::new(JOB, ToolAccess::Read) }
        })
    }

    /// It goes wherever `bash` does. An agent reaches only its own jobs.
    fn is_available_to_subagent(&self, _: SubagentToolScope) -> bool {
        true
    }

    fn prepare(&self, arguments: ToolArguments, context: &ToolContext) -> Result<Box<dyn PreparedCall>> {
        let arguments: JobArguments = arguments.parse()?;
        let job = || choose_job(&context.background_jobs, arguments.number);
        Ok(Box::new(match arguments.action {
            JobAction::List => JobCall::List,
            JobAction::Output => JobCall::Output(job()?),
            JobAction::Wait => JobCall::Wait(job()?, timeout_from_seconds(arguments.timeout, DEFAULT_TIMEOUT)),
            JobAction::Send => JobCall::Send(SendCall::new(job()?, &arguments)?),
            JobAction::Stop => JobCall::Stop(job()?),
        }))
    }
}

#[derive(Deserialize)]
struct JobArguments {
    action: JobAction,
    number: Option<u32>,
    text: Option<String>,
    enter: Option<bool>,
    timeout: Option<f64>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum JobAction {
    List,
    Output,
    Wait,
    Send,
    Stop,
}

/// Without a number, it is the only job, or else the only one that is running.
fn choose_job(jobs: &BackgroundJobs, number: Option<u32>) -> Result<Arc<Job>> {
    if let Some(number) = number {
        return jobs.find(number);
    }
    let mut candidates = jobs.all();
    ensure!(!candidates.is_empty(), "there are no jobs");
    if candidates.len() > 1 {
        candidates.retain(|job| job.read(|state| state.end.is_none()));
    }
    match &candidates[..] {
        [job] => Ok(job.clone()),
        _ => bail!("there are several jobs, so give `number`"),
    }
}

enum JobCall {
    List,
    Output(Arc<Job>),
    Wait(Arc<Job>, Duration),
    Send(SendCall),
    Stop(Arc<Job>),
}

struct SendCall {
    job: Arc<Job>,
    text: String,
    /// The text with the start of its first line, if that was typed earlier. A line is judged whole.
    whole_lines: String,
    timeout: Duration,
}

impl SendCall {
    fn new(job: Arc<Job>, arguments: &JobArguments) -> Result<Self> {
        job.ensure_takes_input()?;
        let Some(text) = &arguments.text else { bail!("send needs `text`; an empty one presses Enter") };
        let mut text = text.replace("\r\n", "\n").replace('\r', "\n");
        // A final line break is Enter already, and Ctrl+C or an arrow is a key of its own.
        let ends_with_key = text.ends_with(char::is_control) || text.starts_with('\x1b');
        if arguments.enter.unwrap_or(!ends_with_key) && !text.ends_with('\n') {
            text.push('\n');
        }
        let whole_lines = job.read(|state| state.unfinished_line.clone()) + &text;
        ensure!(
            text.len() <= MAX_INPUT_BYTES && whole_lines.lines().all(|line| line.len() <= MAX_LINE_BYTES),
            "a terminal takes at most {} at once, in lines of {MAX_LINE_BYTES} bytes; put the text in a file",
            format::bytes(MAX_INPUT_BYTES as u64)
        );
        Ok(Self { job, text, whole_lines, timeout: timeout_from_seconds(arguments.timeout, DEFAULT_SEND_TIMEOUT) })
    }
}

impl JobCall {
    fn as_send(&self) -> Option<&SendCall> {
        if let Self::Send(send) = self { Some(send) } else { None }
    }

    async fn carry_out(self, run: &ToolRun) -> Result<ToolOutput> {
        Ok(match self {
            Self::List => list(&run.context.background_jobs),
            Self::Output(job) => report(&job, WaitEnd::Ready, run),
            Self::Wait(job, limit) => wait_and_report(&job, limit, run).await,
            Self::Send(send) => {
                send.job.type_text(&send.text, Typist::Model)?;
                wait_and_report(&send.job, send.timeout, run).await
            }
            Self::Stop(job) => {
                job.stop_and_wait().await;
                report(&job, WaitEnd::Ready, run)
            }
        })
    }
}

impl PreparedCall for JobCall {
    /// Only typing can make a job do something that it was not allowed when it was started.
    fn access(&self) -> Option<ToolAccess> {
        Some(if self.as_send().is_some() { ToolAccess::Exec } else { ToolAccess::Read })
    }

    fn rule_subject(&self) -> Option<&str> {
        Some(match self {
            Self::List => "list",
            Self::Output(_) => "output",
            Self::Wait(..) => "wait",
            Self::Send(_) => "send",
            Self::Stop(_) => "stop",
        })
    }

    fn default_verdict(&self) -> Option<(PermissionVerdict, MessageId)> {
        self.as_send().is_none().then_some(VERDICT_WITHOUT_TYPING)
    }

    fn typed_input(&self) -> Option<TypedInput<'_>> {
        self.as_send().map(|send| TypedInput { text: &send.whole_lines, into_command: &send.job.command })
    }

    fn leaves_sandbox(&self) -> bool {
        self.as_send().is_some_and(|send| send.job.confinement == SandboxMode::None)
    }

    fn waits_for_command(&self) -> bool {
        matches!(self, Self::Wait(..) | Self::Send(_) | Self::Stop(_))
    }

    fn preview(&mut self, _: &ToolContext) -> Result<CallPreview> {
        Ok(match self.as_send() {
            Some(send) => CallPreview::Code { language: "text", source: send.whole_lines.clone() },
            None => CallPreview::None,
        })
    }

    fn run(self: Box<Self>, run: ToolRun) -> ToolFuture {
        Box::pin(async move {
            let output = self.carry_out(&run).await;
            // An end that the model has now seen is no longer news.
            run.context.background_jobs.announce();
            output
        })
    }
}

fn list(jobs: &BackgroundJobs) -> ToolOutput {
    let mut lines = Vec::new();
    for job in jobs.all() {
        job.take_unreported_end();
        let summary = job.summary();
        let status = match (summary.exit_status, summary.prompt) {
            (Some(status), _) => format!("ended, {status}"),
            (None, Some(JobPrompt::Input)) => "running, waits for input".to_owned(),
            (None, Some(JobPrompt::Password)) => "running, asks for a password".to_owned(),
            (None, None) if summary.has_terminal => "running, tty".to_owned(),
            (None, None) => "running".to_owned(),
        };
        lines.push(format!("{} ({status}): {}", job.number, job.short_command()));
    }
    ToolOutput::ok(if lines.is_empty() { "There are no jobs.".to_owned() } else { lines.join("\n") })
}

async fn wait_and_report(job: &Job, limit: Duration, run: &ToolRun) -> ToolOutput {
    let wait_end = waiting::wait(job, limit, run, JobState::has_news).await;
    report(job, wait_end, run)
}

fn report(job: &Job, wait_end: WaitEnd, run: &ToolRun) -> ToolOutput {
    let report = job.report();
    let mut remark = String::new();
    if report.printed.text.is_empty() {
        remark += "No new output. ";
    }
    let number = job.number;
    if let Some(end) = report.end {
        remark += &format!("Job {number} has ended ({}).", end.describe());
    } else {
        let prompt = waiting::describe_prompt(report.prompt, run);
        remark += &match wait_end {
            WaitEnd::Ready => format!("Job {number} is still running{prompt}"),
            // With the time in it, waiting again for a long build is not taken for a loop.
            WaitEnd::Expired => {
                format!("Job {number} is still running after {}{prompt}", format::duration(job.started.elapsed()))
            }
            WaitEnd::SentToBackground => format!("{SENT_TO_BACKGROUND}Job {number} is still running{prompt}"),
            WaitEnd::Cancelled => format!("The user cancelled the wait. Job {number} is still running{prompt}"),
        };
    }
    let status = if wait_end == WaitEnd::Cancelled { ToolStatus::Cancelled } else { ToolStatus::Ok };
    report.printed.into_result(status, &remark)
}
