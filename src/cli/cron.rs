//! `cron`: makes, lists and changes this folder's scheduled jobs, and runs them in the foreground.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::arguments::AgentFlags;
use super::output::{
    add_cost_fields, eprint_message, eprint_warning, eprint_warnings, localized, print, print_list, print_result,
    timestamp_json,
};
use super::{CliError, CliExitCode, non_interactive, usage_error};
use crate::config::{CliOverrides, Paths, SettingsSources};
use crate::i18n::{Context, msg, tr};
use crate::protocol::{Event, Money, ScheduledJobChange, ScheduledJobSummary, ScheduledRun};
use crate::schedule::{self, JobSchedule, ScheduledJobPermissions, ScheduledJobStore};
use crate::session::{database, now};
use crate::text::{format, one_line, sanitize, width};
use crate::worker;

const TEXT_COLUMNS: usize = 100;

// The arguments of `cron`.
#[derive(clap::Args)]
pub struct CronFlags {
    #[command(subcommand)]
    command: CronSubcommand,
    /// Report as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum CronSubcommand {
    /// Make a job; its mode, rules, model and cap are fixed now
    Add(Box<CronAddFlags>),
    /// The jobs and their next three runs
    List {
        /// Retired and finished jobs too
        #[arg(long)]
        all: bool,
    },
    /// The latest runs, of one job or of all
    Log {
        id: Option<i64>,
        /// How many to show
        #[arg(long, value_name = "N", default_value_t = 100)]
        last: usize,
    },
    /// Delete a job, and stop its run if it has one; its log stays
    Remove { id: i64 },
    /// Let a job's slots pass
    Pause { id: i64 },
    /// Take up a paused or a retired job again
    #[command(alias = "restore")]
    Resume { id: i64 },
    /// Make a job due at once
    Now { id: i64 },
    /// Fire jobs as they fall due, until stopped
    Run {
        /// Run what is due now, and exit
        #[arg(long)]
        once: bool,
        /// Trust this folder's configuration for this run
        #[arg(long)]
        trust: bool,
    },
    /// Have the system fire jobs from login on, with no screen open
    #[command(subcommand)]
    Service(super::cron_service::ServiceAction),
    /// Try the webhook that results are sent to
    #[command(subcommand)]
    Webhook(super::cron_webhook::WebhookAction),
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("schedule").required(true))]
struct CronAddFlags {
    #[arg(value_name = "PROMPT", required = true)]
    words: Vec<String>,
    /// Minute, hour, day, month and weekday, as in "0 9 * * 1-5"
    #[arg(long, value_name = "EXPR", group = "schedule")]
    cron: Option<String>,
    /// Such as 30m, 2h or 1d
    #[arg(long, value_name = "LENGTH", group = "schedule")]
    every: Option<String>,
    /// Once: "2027-01-31 09:00", 09:00 or "in 2h"
    #[arg(long, value_name = "TIME", group = "schedule")]
    at: Option<String>,
    /// Such as Asia/Shanghai [default: this system's]
    #[arg(long, value_name = "ZONE", alias = "zone", alias = "timezone")]
    tz: Option<String>,
    #[command(flatten)]
    agent: AgentFlags,
}

pub fn run(CronFlags { command, json }: CronFlags, sources: SettingsSources) -> Result<CliExitCode, CliError> {
    let paths = &sources.paths;
    match command {
        CronSubcommand::Add(flags) => add_job(&flags, sources, json)?,
        CronSubcommand::List { all } => list_jobs(paths, all, json)?,
        CronSubcommand::Log { id, last } => list_runs(paths, id, last, json)?,
        CronSubcommand::Remove { id } => change_job(paths, id, ScheduledJobChange::Remove, json)?,
        CronSubcommand::Pause { id } => change_job(paths, id, ScheduledJobChange::Pause, json)?,
        CronSubcommand::Resume { id } => change_job(paths, id, ScheduledJobChange::Resume, json)?,
        CronSubcommand::Now { id } => change_job(paths, id, ScheduledJobChange::RunNow, json)?,
        CronSubcommand::Run { once, trust } => return run_scheduler(sources, once, trust),
        CronSubcommand::Service(action) => super::cron_service::run(action, &sources, json)?,
        CronSubcommand::Webhook(action) => super::cron_webhook::run(action, sources, json)?,
    }
    Ok(CliExitCode::Success)
}

fn add_job(flags: &CronAddFlags, sources: SettingsSources, json: bool) -> Result<(), CliError> {
    if flags.agent.throwaway_container {
        return Err(usage_error(msg!("cli-cron-no-throwaway")));
    }
    let schedule_flags = [flags.cron.as_deref(), flags.every.as_deref(), flags.at.as_deref()];
    let job_schedule = JobSchedule::parse(schedule_flags, flags.tz.as_deref(), now()).map_err(usage_error)?;
    let overrides = flags.agent.overrides();
    if !overrides.added_folders.is_empty() {
        return Err(usage_error(msg!("project-folder-not-for-jobs")));
    }
    let max_cost = overrides.max_cost;
    let wants_demo = overrides.demo;
    let (settings, gate, _) = non_interactive::load_settings(sources, flags.agent.trust, overrides)?;

    let mut permissions = ScheduledJobPermissions::from_session(&gate, &settings.model, &settings);
    if let Some(amount) = max_cost {
        permissions.max_cost = Money::new(amount, permissions.max_cost.currency);
    }
    if settings.model.is_demo() && !wants_demo {
        permissions.model = None;
        eprint_warning(msg!("cli-cron-job-without-model"));
    } else if settings.model.pricing().is_none() {
        eprint_warning(msg!("cli-cron-unknown-price", model = &settings.model.name));
    }

    let prompt = flags.words.join(" ");
    let added = ScheduledJobStore::with(&settings.paths, |store| {
        match store.add(&settings.secrets.redact(&prompt), &job_schedule, &permissions, now()) {
            // Damage is the store's error, and not one of usage.
            Err(error) if database::is_damage(&error) => Err(error),
            added => Ok(added),
        }
    })?;
    let job = added.map_err(usage_error)?;
    Ok(print_result(json, job_json(&job), schedule::confirmation_message(&job))?)
}

fn change_job(paths: &Paths, id: i64, change: ScheduledJobChange, json: bool) -> Result<()> {
    let confirmation = ScheduledJobStore::with_existing(paths, |store| store.change(id, change, now()))?;
    let confirmation = confirmation.with_context(|| msg!("cli-cron-no-such-job", id = id))?;
    print_result(json, json!({"id": id, "message": confirmation}), confirmation)
}

fn list_jobs(paths: &Paths, include_ended: bool, json: bool) -> Result<()> {
    let listed =
        ScheduledJobStore::with_existing(paths, |store| Ok((store.summaries(now())?, store.pending_notices(false)?)))?;
    let (mut jobs, notices) = listed.unwrap_or_default();
    eprint_warnings(notices);
    jobs.retain(|job| include_ended || job.state.is_current());
    print_list(json, &jobs, job_json, format_job, msg!("cli-cron-no-jobs"))
}

fn list_runs(paths: &Paths, job_id: Option<i64>, limit: usize, json: bool) -> Result<()> {
    let runs = ScheduledJobStore::with_existing(paths, |store| {
        store.recover_unless_locked(now())?;
        store.runs(job_id, limit)
    })?;
    let runs = runs.unwrap_or_default();
    let format_line = |run: &ScheduledRun| tr!("cli-cron-job", id = format!("{:<4}", run.job)) + &format_run(run);
    print_list(json, &runs, run_json, format_line, msg!("cli-cron-no-runs"))
}

fn run_scheduler(sources: SettingsSources, once: bool, has_trust_flag: bool) -> Result<CliExitCode, CliError> {
    let (settings, ..) = non_interactive::load_settings(sources, has_trust_flag, CliOverrides::default())?;
    // A store that cannot be opened ends the command at once.
    ScheduledJobStore::with_existing(&settings.paths, |_| Ok(()))?;
    if settings.model.is_demo() {
        eprint_warning(msg!("cli-cron-runner-without-model"));
    }
    let folder = settings.paths.display_with_tilde(&settings.paths.workspace);
    Ok(non_interactive::run_until_signal(async |cancel| {
        // The signal handlers are installed by now, so whoever reads this line may send a signal.
        if !once {
            eprint_message(msg!("cli-cron-running", folder = folder));
        }
        let scheduler = async |events| worker::run_scheduler(Arc::new(settings), events, cancel, once).await;
        non_interactive::with_events(scheduler, print_scheduler_event).await;
        Ok(())
    })?)
}

fn print_scheduler_event(event: Event) {
    match event {
        Event::Notice(notice) => {
            // Run as a service, the scheduler must keep going when its log cannot be written.
            let _ = print(&format!("{}  {}", format::local_time(now()), sanitize(&notice.localized())));
        }
        Event::Warning(warning) => eprint_warning(warning),
        _ => {}
    }
}

fn format_job(job: &ScheduledJobSummary) -> String {
    let mut lines = vec![
        format!("{:<5}{}", job.id, truncate_line(&job.prompt)),
        tr!("cli-cron-job-facts", state = job.state.label(), schedule = &job.schedule, permissions = &job.rights),
    ];
    if !job.next.is_empty() {
        lines.push(tr!("cli-cron-next", times = format::local_time_list(&job.next)));
    }
    if let Some(run) = &job.last {
        lines.push(tr!("cli-cron-last", run = format_run(run)));
    }
    lines.join("\n     ")
}

fn format_run(run: &ScheduledRun) -> String {
    let mut columns = vec![format::local_time(run.slot), run.outcome_label().localized()];
    if let Some(duration_ms) = run.duration_ms {
        columns.push(format::duration(Duration::from_millis(duration_ms.unsigned_abs())));
    }
    if let Some(cost) = run.spent.cost_text() {
        columns.push(cost);
    }
    columns.push(truncate_line(&localized(&run.message)));
    columns.join("  ").trim_end().to_owned()
}

fn truncate_line(text: &str) -> String {
    width::truncate(&one_line(text), TEXT_COLUMNS).into_owned()
}

fn job_json(job: &ScheduledJobSummary) -> Value {
    json!({
        "id": job.id,
        "prompt": job.prompt,
        "schedule": job.schedule,
        "state": job.state.name(),
        "next": job.next.iter().copied().map(timestamp_json).collect::<Value>(),
        "allowance": job.rights,
        "last": job.last.as_ref().map(run_json),
    })
}

fn run_json(run: &ScheduledRun) -> Value {
    let mut value = json!({
        "job": run.job,
        "slot": timestamp_json(run.slot),
        "slots": run.slots,
        "outcome": run.outcome.name(),
        "started": timestamp_json(run.started),
        "duration_ms": run.duration_ms,
        "session_id": run.session,
        "message": run.message,
    });
    add_cost_fields(&mut value, &run.spent);
    value
}
