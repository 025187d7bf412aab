//! `cron`: lists and changes the user's scheduled jobs, and gives their results. A job outlives the session, so adding one always asks.

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::blocking::run_cancellable;
use super::{PreparedCall, SubagentToolScope, Tool, ToolArguments, ToolContext, ToolFuture, ToolOutput, ToolRun};
use crate::config::Paths;
use crate::i18n::{Context, Message, MessageId, id, msg};
use crate::policy::{PermissionRequest, PermissionVerdict};
use crate::protocol::{CallPreview, Event, ScheduledJobChange, ScheduledJobSummary, ToolAccess};
use crate::schedule::{self, JobInbox, JobSchedule, ScheduledJobPermissions, ScheduledJobStore, folders};
use crate::session::now;
use crate::text::{format, one_line, width};

const PROMPT_COLUMNS: usize = 200;
const RESULTS_LISTED: u32 = 3;
const MAX_LISTED_RESULT_BYTES: usize = 2 << 10;

/// The `cron` tool.
pub struct CronTool;

impl Tool for CronTool {
    fn name(&self) -> &'static str {
        "cron"
    }

    fn description(&self) -> &'static str {
        "Schedule a prompt to run unattended in a new session. add takes one of cron, every and at; remind only shows the prompt."
    }

    fn parameters(&self) -> Value {
        json!({
            "type": "object",
            "properties": {
                "action": {"type": "string", "enum": ["add", "list", "pause", "resume", "remove"]},
                "prompt": {"type": "string"},
                "remind": {"type": "boolean"},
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
                CronCall::Add { prompt: arguments.prompt, schedule, remind: arguments.remind.unwrap_or(false) }
            }
            CronAction::List => CronCall::List { id: arguments.id },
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
    remind: Option<bool>,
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
    Add {
        prompt: String,
        schedule: JobSchedule,
        remind: bool,
    },
    /// With an `id`, it gives that job's latest result whole.
    List {
        id: Option<i64>,
    },
    Change {
        id: i64,
        change: ScheduledJobChange,
        verb: &'static str,
    },
}

impl PreparedCall for CronCall {
    fn access(&self) -> Option<ToolAccess> {
        matches!(self, Self::List { .. }).then_some(ToolAccess::Read)
    }

    fn rule_subject(&self) -> Option<&str> {
        Some(match self {
            Self::Add { .. } => "add",
            Self::List { .. } => "list",
            Self::Change { verb, .. } => verb,
        })
    }

    fn default_verdict(&self) -> Option<(PermissionVerdict, MessageId)> {
        match self {
            Self::List { .. } => None,
            Self::Add { remind: true, .. } => Some((PermissionVerdict::Ask, id!("tool-reason-cron-remind"))),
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
        let (heading, prompt) = match self {
            Self::Add { prompt, schedule, remind } => {
                let slots = std::iter::successors(schedule.first_slot(now()), |slot| schedule.next_slot_after(*slot));
                let next = format::local_time_list(&slots.take(3).collect::<Vec<_>>());
                let when = if *remind {
                    msg!("schedule-preview-reminder", schedule = schedule.describe())
                } else {
                    msg!("schedule-preview-job", schedule = schedule.describe())
                };
                (Message::lines([when, msg!("schedule-preview-next", times = next)]), prompt.clone())
            }
            Self::List { .. } => return Ok(CallPreview::None),
            Self::Change { id, change, .. } => {
                let folder = folder_of_job(&tool_context.paths, *id)?;
                let jobs = ScheduledJobStore::with(&folder, |store| store.summaries(now()))?;
                let job =
                    jobs.into_iter().find(|job| job.id == *id).with_context(|| format!("there is no job {id}"))?;
                (describe_change(&job, *change), job.prompt)
            }
        };
        Ok(CallPreview::Code { language: "text", source: format!("{}\n\n{prompt}", heading.localized()) })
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
            Self::Add { prompt, schedule, remind } => {
                let permissions = ScheduledJobPermissions::from_session(&run.gate, &run.model, &run.context.settings);
                let prompt = run.context.secrets.redact(&prompt).into_owned();
                run_cancellable(&run.cancel, move |write_gate| {
                    let job = ScheduledJobStore::with(&paths, |store| {
                        store.wait_until_writable()?;
                        write_gate.begin_write()?;
                        store.add(&prompt, &schedule, (!remind).then_some(&permissions), now())
                    })?;
                    Ok(schedule::confirmation_message(&job).to_string())
                })
                .await
            }
            Self::List { id: None } => run_cancellable(&run.cancel, move |_| list_jobs(&paths)).await,
            Self::List { id: Some(id) } => run_cancellable(&run.cancel, move |_| latest_result(&paths, id)).await,
            Self::Change { id, change, .. } => {
                run_cancellable(&run.cancel, move |write_gate| {
                    ScheduledJobStore::with(&folder_of_job(&paths, id)?, |store| {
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

/// This folder if it has the job, or else the only other folder that does.
fn folder_of_job(paths: &Paths, id: i64) -> Result<Paths> {
    if ScheduledJobStore::with_existing(paths, |store| store.contains(id))? == Some(true) {
        return Ok(paths.clone());
    }
    match folders::with_job(paths, id).as_slice() {
        [] => bail!("there is no job {id}"),
        [only] => Ok(only.clone()),
        _ => bail!("several other folders have a job {id}; the user can choose one in /cron"),
    }
}

fn describe_change(job: &ScheduledJobSummary, change: ScheduledJobChange) -> Message {
    let folder = &job.folder_name;
    let action = match change {
        ScheduledJobChange::Pause => msg!("schedule-preview-pause", id = job.id, folder = folder),
        ScheduledJobChange::Remove => msg!("schedule-preview-remove", id = job.id, folder = folder),
        ScheduledJobChange::Resume | ScheduledJobChange::RunNow => {
            msg!("schedule-preview-resume", id = job.id, folder = folder)
        }
    };
    let facts =
        msg!("cli-cron-job-facts", state = job.state.label(), schedule = &job.schedule, permissions = &job.rights);
    Message::lines([action, facts])
}

/// The current jobs of every folder, and then the latest results.
fn list_jobs(paths: &Paths) -> Result<String> {
    let mut warnings = Vec::new();
    let jobs = folders::gather(paths, &mut warnings, |store| store.summaries(now()))?;
    let mut lines: Vec<_> =
        jobs.iter().filter(|job| job.state.is_current()).map(|job| format_job(job, paths)).collect();
    if lines.is_empty() {
        lines.push("No job is scheduled.".to_owned());
    }
    match JobInbox::with_existing(paths, |inbox| inbox.recent(0, RESULTS_LISTED)) {
        Ok(items) => {
            for item in items.unwrap_or_default() {
                lines.push(format!("\n{}", schedule::describe_for_model(&item, MAX_LISTED_RESULT_BYTES)));
            }
        }
        Err(error) => warnings.push(error.into()),
    }
    lines.extend(warnings.iter().map(|warning| format!("Warning: {warning}")));
    Ok(lines.join("\n"))
}

fn latest_result(paths: &Paths, id: i64) -> Result<String> {
    let mut items = JobInbox::with_existing(paths, |inbox| inbox.all())?.unwrap_or_default();
    items.retain(|item| item.job == id);
    match items.iter().find(|item| *item.folder == *paths.project_root()).or(items.first()) {
        Some(item) => Ok(schedule::describe_for_model(item, usize::MAX)),
        // Some models fill in every argument, and mean the plain list.
        None => list_jobs(paths),
    }
}

fn format_job(job: &ScheduledJobSummary, paths: &Paths) -> String {
    let folder = if *job.folder == *paths.project_root() { String::new() } else { format!("in {}; ", job.folder_name) };
    let last = job.last.as_ref().map(|run| format!("; last run {}", run.outcome.name())).unwrap_or_default();
    let next = job.next.first().map(|next| format!("; next {}", format::local_time_list(&[*next]))).unwrap_or_default();
    let prompt = one_line(&job.prompt);
    let prompt = width::truncate(&prompt, PROMPT_COLUMNS);
    format!("{}. [{folder}{}, {}{next}{last}; {}] {prompt}", job.id, job.state.name(), job.schedule, job.rights)
}
