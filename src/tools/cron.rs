//! `cron`: lists and changes the folder's scheduled jobs. A job outlives the session, so adding one always asks.

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::blocking::run_cancellable;
use super::{PreparedCall, SubagentToolScope, Tool, ToolArguments, ToolContext, ToolFuture, ToolOutput, ToolRun};
use crate::config::Paths;
use crate::i18n::{Context, MessageId, id};
use crate::policy::{PermissionRequest, PermissionVerdict};
use crate::protocol::{CallPreview, Event, ScheduledJobChange, ScheduledJobSummary, ToolAccess};
use crate::schedule::{self, JobSchedule, ScheduledJobPermissions, ScheduledJobStore};
use crate::session::now;
use crate::text::{format, one_line, width};

const PROMPT_COLUMNS: usize = 200;
const SCHEDULER_NOTICE: &str = "Jobs fire while this program or `deepthink-tui cron run` is open in this folder.";

/// The `cron` tool.
pub struct CronTool;

impl Tool for CronTool {
    fn name(&self) -> &'static str {
        "cron"
    }

    fn description(&self) -> &'static str {
        "Schedule a prompt to run unattended in a new session. add takes one of cron, every and at."
    }

    fn parameters(&self) -> Value {
        json!({
            "type": "object",
            "properties": {
                "action": {"type": "string", "enum": ["add", "list", "pause", "resume", "remove"]},
                "prompt": {"type": "string"},
                "cron": {"type": "string"},
                "every": {"type": "string", "description": "Such as 30m"},
                "at": {"type": "string", "description": "2027-01-31 09:00, 09:00 or in 2h"},
                "zone": {"type": "string", "description": "Default: the user's"},
                "id": {"type": "integer"},
            },
            "required": ["action"],
        })
    }

    fn access(&self) -> ToolAccess {
        ToolAccess::Write
    }

    fn request_for_action(&self, action: &str) -> Option<PermissionRequest<'static>> {
        (action == "list").then(|| PermissionRequest::new(self.name(), ToolAccess::Read))
    }

    fn uses_stored_data(&self) -> bool {
        true
    }

    fn is_available_to_subagent(&self, _: SubagentToolScope) -> bool {
        false
    }

    /// Nobody is there to approve a job that another job adds.
    fn is_available_to_scheduled_job(&self) -> bool {
        false
    }

    fn prepare(&self, arguments: ToolArguments, _: &ToolContext) -> Result<Box<dyn PreparedCall>> {
        let arguments: CronArguments = arguments.parse()?;
        let change_call = |change, verb| -> Result<CronCall> {
            let id = arguments.id.context("give the job's id")?;
            Ok(CronCall::Change { id, change, verb })
        };
        let call = match arguments.action {
            CronAction::Add => {
                ensure!(!arguments.prompt.trim().is_empty(), "a job needs a prompt");
                let timings = [&arguments.cron, &arguments.every, &arguments.at].map(Option::as_deref);
                let schedule = JobSchedule::parse(timings, arguments.zone.as_deref(), now())?;
                CronCall::Add { prompt: arguments.prompt, schedule }
            }
            CronAction::List => CronCall::List,
            CronAction::Pause => change_call(ScheduledJobChange::Pause, "pause")?,
            CronAction::Resume => change_call(ScheduledJobChange::Resume, "resume")?,
            CronAction::Remove => change_call(ScheduledJobChange::Remove, "remove")?,
        };
        Ok(Box::new(call))
    }
}

#[derive(Deserialize)]
struct CronArguments {
    action: CronAction,
    #[serde(default)]
    prompt: String,
    cron: Option<String>,
    every: Option<String>,
    at: Option<String>,
    zone: Option<String>,
    id: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum CronAction {
    Add,
    List,
    Pause,
    Resume,
    Remove,
}

enum CronCall {
    Add { prompt: String, schedule: JobSchedule },
    List,
    Change { id: i64, change: ScheduledJobChange, verb: &'static str },
}

impl PreparedCall for CronCall {
    fn access(&self) -> Option<ToolAccess> {
        matches!(self, Self::List).then_some(ToolAccess::Read)
    }

    fn rule_subject(&self) -> Option<&str> {
        Some(match self {
            Self::Add { .. } => "add",
            Self::List => "list",
            Self::Change { verb, .. } => verb,
        })
    }

    fn default_verdict(&self) -> Option<(PermissionVerdict, MessageId)> {
        match self {
            Self::List => None,
            Self::Add { .. } => Some((PermissionVerdict::Ask, id!("tool-reason-cron-add"))),
            Self::Change { change: ScheduledJobChange::Pause, .. } => {
                Some((PermissionVerdict::Routine, id!("tool-reason-cron-pause")))
            }
            Self::Change { .. } => Some((PermissionVerdict::Ask, id!("tool-reason-cron-change"))),
        }
    }

    fn wait_label(&self) -> Option<MessageId> {
        Some(id!("agent-activity-jobs-lock"))
    }

    fn preview(&mut self, tool_context: &ToolContext) -> Result<CallPreview> {
        let source = match self {
            Self::Add { prompt, schedule } => {
                let slots = std::iter::successors(schedule.first_slot(now()), |slot| schedule.next_slot_after(*slot));
                let next: Vec<_> = slots.take(3).collect();
                format!("Runs {}\nNext: {}\n\n{prompt}", schedule.describe(), format::local_time_list(&next))
            }
            Self::List => return Ok(CallPreview::None),
            Self::Change { id, verb, .. } => {
                let job = job_summaries(&tool_context.paths)?.into_iter().find(|job| job.id == *id);
                let job = job.with_context(|| format!("this folder has no job {id}"))?;
                format!("{verb} {}", format_job(&job))
            }
        };
        Ok(CallPreview::Code { language: "text", source })
    }

    fn run(self: Box<Self>, run: ToolRun) -> ToolFuture {
        Box::pin(async move {
            let output = self.execute(&run).await?;
            run.events.send(Event::ListsChanged).await;
            Ok(output)
        })
    }
}

impl CronCall {
    /// Opening the store and writing to it can each wait a long time for another instance's lock.
    async fn execute(self, run: &ToolRun) -> Result<ToolOutput> {
        let paths = run.context.paths.clone();
        match self {
            Self::Add { prompt, schedule } => {
                let permissions = ScheduledJobPermissions::from_session(&run.gate, &run.model, &run.context.settings);
                let prompt = run.context.secrets.redact(&prompt).into_owned();
                run_cancellable(&run.cancel, move |write_gate| {
                    let job = ScheduledJobStore::with(&paths, |store| {
                        store.wait_until_writable()?;
                        write_gate.begin_write()?;
                        store.add(&prompt, &schedule, &permissions, now())
                    })?;
                    Ok(format!("{} {SCHEDULER_NOTICE}", schedule::confirmation_message(&job)))
                })
                .await
            }
            Self::List => run_cancellable(&run.cancel, move |_| list_jobs(&paths)).await,
            Self::Change { id, change, .. } => {
                run_cancellable(&run.cancel, move |write_gate| {
                    ScheduledJobStore::with(&paths, |store| {
                        store.wait_until_writable()?;
                        write_gate.begin_write()?;
                        Ok(store.change(id, change, now())?.to_string())
                    })
                })
                .await
            }
        }
    }
}

fn list_jobs(paths: &Paths) -> Result<String> {
    let jobs = job_summaries(paths)?;
    let lines: Vec<_> = jobs.iter().filter(|job| job.state.is_current()).map(format_job).collect();
    Ok(if lines.is_empty() { "This folder has no job.".to_owned() } else { lines.join("\n") })
}

fn job_summaries(paths: &Paths) -> Result<Vec<ScheduledJobSummary>> {
    Ok(ScheduledJobStore::with_existing(paths, |store| store.summaries(now()))?.unwrap_or_default())
}

fn format_job(job: &ScheduledJobSummary) -> String {
    let last = job.last.as_ref().map(|run| format!("; last run {}", run.outcome.name())).unwrap_or_default();
    let next = job.next.first().map(|next| format!("; next {}", format::local_time_list(&[*next]))).unwrap_or_default();
    let prompt = one_line(&job.prompt);
    let prompt = width::truncate(&prompt, PROMPT_COLUMNS);
    format!("{}. [{}, {}{next}{last}; {}] {prompt}", job.id, job.state.name(), job.schedule, job.rights)
}
