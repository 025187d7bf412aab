//! `cron`: makes, lists and changes scheduled jobs.
//!
//! Lists cover every folder. A change is to a job of this folder unless `--folder` names another, so that a script which
//! removes all that it finds listed cannot reach further than it means to.

use anyhow::{Result, bail};
use serde_json::json;

use super::arguments::AgentFlags;
use super::cron_output::{format_job, format_run, job_json, run_json};
use super::cron_runner::run_scheduler;
use super::output::{eprint_warning, eprint_warnings, print_list, print_result};
use super::{CliError, CliExitCode, non_interactive, usage_error};
use crate::config::{CliOverrides, Paths, Settings, SettingsSources};
use crate::i18n::{Message, msg, tr};
use crate::protocol::{Money, ScheduledJobChange, ScheduledRun};
use crate::relocation;
use crate::schedule::{self, JobSchedule, ScheduledJobPermissions, ScheduledJobStore, folders};
use crate::session::{database, now};
use crate::sorting::CompactSort;
use crate::text::one_line;

// The arguments of `cron`.
#[derive(clap::Args)]
pub struct CronFlags {
    #[command(subcommand)]
    command: CronSubcommand,
    /// Report as JSON
    #[arg(long, global = true)]
    json: bool,
}

// Which job a subcommand is about.
#[derive(clap::Args)]
struct JobFlags {
    id: i64,
    /// The job's folder, if it is not this one
    #[arg(long, value_name = "PATH")]
    folder: Option<String>,
}

#[derive(clap::Subcommand)]
enum CronSubcommand {
    /// Make a job; its mode, rules, model and cap are fixed now
    Add(Box<CronAddFlags>),
    /// The jobs of every folder, and their next three runs
    List {
        /// Retired and finished jobs too
        #[arg(long)]
        all: bool,
        /// Only this folder's, as in --folder .
        #[arg(long, value_name = "PATH")]
        folder: Option<String>,
    },
    /// The latest runs, of one job or of all
    Log {
        id: Option<i64>,
        /// How many to show
        #[arg(long, value_name = "N", default_value_t = 100)]
        last: usize,
        /// Only this folder's, as in --folder .
        #[arg(long, value_name = "PATH")]
        folder: Option<String>,
    },
    /// Delete a job, and stop its run if it has one; its log stays
    Remove(JobFlags),
    /// Let a job's slots pass
    Pause(JobFlags),
    /// Take up a paused or a retired job again
    #[command(alias = "restore")]
    Resume(JobFlags),
    /// Make a job due at once
    Now(JobFlags),
    /// Let a job do something that it was denied
    Allow {
        #[command(flatten)]
        job: JobFlags,
        /// Such as "Edit(/**)" or "Bash(git pull *)"
        #[arg(value_name = "RULE", required = true)]
        rules: Vec<String>,
    },
    /// Fire the jobs of every folder as they fall due, until stopped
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
    /// Only show the text when it is due; no model is asked
    #[arg(long)]
    remind: bool,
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
    eprint_warnings(relocation::register_job_folders(paths));
    match command {
        CronSubcommand::Add(flags) => add_job(&flags, sources, json)?,
        CronSubcommand::List { all, folder } => list_jobs(paths, folder.as_deref(), all, json)?,
        CronSubcommand::Log { id, last, folder } => list_runs(paths, folder.as_deref(), id, last, json)?,
        CronSubcommand::Remove(job) => change_job(paths, &job, ScheduledJobChange::Remove, json)?,
        CronSubcommand::Pause(job) => change_job(paths, &job, ScheduledJobChange::Pause, json)?,
        CronSubcommand::Resume(job) => change_job(paths, &job, ScheduledJobChange::Resume, json)?,
        CronSubcommand::Now(job) => change_job(paths, &job, ScheduledJobChange::RunNow, json)?,
        CronSubcommand::Allow { job, rules } => edit_job(paths, &job, json, |store| store.allow(job.id, &rules))?,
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
    if let Some(flag) = flags.agent.script.first_for_one_run() {
        return Err(usage_error(msg!("switch-flag-not-for-jobs", flag = flag)));
    }
    let schedule_flags = [flags.cron.as_deref(), flags.every.as_deref(), flags.at.as_deref()];
    let job_schedule = JobSchedule::parse(schedule_flags, flags.tz.as_deref(), now()).map_err(usage_error)?;
    let overrides = flags.agent.overrides();
    if !overrides.added_folders.is_empty() {
        return Err(usage_error(msg!("project-folder-not-for-jobs")));
    }
    let (settings, permissions) = if flags.remind {
        let (settings, ..) =
            non_interactive::load_settings(sources, flags.agent.trust, non_interactive::without_chat_model())?;
        (settings, None)
    } else {
        let (settings, permissions) = permissions_for_job(sources, flags.agent.trust, overrides)?;
        (settings, Some(permissions))
    };

    let prompt = flags.words.join(" ");
    let added = ScheduledJobStore::with(&settings.paths, |store| {
        match store.add(&settings.secrets.redact(&prompt), &job_schedule, permissions.as_ref(), now()) {
            // Damage is the store's error, and not one of usage.
            Err(error) if database::is_damage(&error) => Err(error),
            added => Ok(added),
        }
    })?;
    let job = added.map_err(usage_error)?;
    Ok(print_result(json, job_json(&job), schedule::confirmation_message(&job))?)
}

fn permissions_for_job(
    sources: SettingsSources,
    has_trust_flag: bool,
    overrides: CliOverrides,
) -> Result<(Settings, ScheduledJobPermissions), CliError> {
    let max_cost = overrides.max_cost;
    let wants_demo = overrides.demo;
    let (settings, gate, _) = non_interactive::load_settings(sources, has_trust_flag, overrides)?;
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
    Ok((settings, permissions))
}

fn change_job(paths: &Paths, job: &JobFlags, change: ScheduledJobChange, json: bool) -> Result<()> {
    edit_job(paths, job, json, |store| store.change(job.id, change, now()))
}

/// `edit` is given the store that has the job, and returns the confirmation.
fn edit_job(
    paths: &Paths,
    job: &JobFlags,
    json: bool,
    edit: impl FnOnce(&mut ScheduledJobStore) -> Result<Message>,
) -> Result<()> {
    let id = job.id;
    let folder = named_folder(paths, job.folder.as_deref());
    if ScheduledJobStore::with_existing(&folder, |store| store.contains(id))? != Some(true) {
        let options = folders::with_job(paths, id).into_iter().map(|other| {
            format!("--folder {}", relocation::quote_for_shell(&paths.display_with_tilde(&other.workspace)))
        });
        let options = Message::list(options);
        if options.is_empty() {
            bail!(msg!("cli-cron-no-such-job", id = id));
        }
        bail!(msg!("cli-cron-job-is-elsewhere", id = id, options = options));
    }
    let confirmation = ScheduledJobStore::with(&folder, edit)?;
    print_result(json, json!({"id": id, "message": confirmation}), confirmation)
}

/// The folder that `--folder` names, which need not exist any more, or else this one.
fn named_folder(paths: &Paths, typed: Option<&str>) -> Paths {
    match typed {
        Some(typed) => relocation::find_folder(paths, &paths.absolute(typed)),
        None => paths.clone(),
    }
}

/// What `read` finds in the store of the named folder, or without one in those of all.
fn read_stores<T>(
    paths: &Paths,
    folder: Option<&str>,
    read: impl FnMut(&mut ScheduledJobStore) -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    if folder.is_some() {
        return Ok(ScheduledJobStore::with_existing(&named_folder(paths, folder), read)?.unwrap_or_default());
    }
    let mut warnings = Vec::new();
    let found = folders::gather(paths, &mut warnings, read);
    eprint_warnings(warnings);
    found
}

fn list_jobs(paths: &Paths, folder: Option<&str>, include_ended: bool, json: bool) -> Result<()> {
    let mut jobs = read_stores(paths, folder, |store| {
        let jobs = store.summaries(now())?;
        for notice in store.pending_notices(false)? {
            eprint_warning(folders::label(store.folder(), paths, notice));
        }
        Ok(jobs)
    })?;
    jobs.retain(|job| include_ended || job.state.is_current());
    print_list(json, &jobs, job_json, |job| format_job(job, &paths.workspace), msg!("cli-cron-no-jobs"))
}

fn list_runs(paths: &Paths, folder: Option<&str>, job_id: Option<i64>, limit: usize, json: bool) -> Result<()> {
    let mut is_own_job = false;
    let mut runs = read_stores(paths, folder, |store| {
        store.recover_unless_locked(now())?;
        let runs = store.runs(job_id, limit)?;
        if let Some(id) = job_id
            && store.folder().workspace == paths.workspace
        {
            is_own_job = !runs.is_empty() || store.contains(id)?;
        }
        Ok(runs)
    })?;
    if is_own_job {
        runs.retain(|run| *run.folder == *paths.workspace);
    } else {
        runs.compact_sort_by_key(|run| std::cmp::Reverse(run.started));
        runs.truncate(limit);
    }
    let format_line = |run: &ScheduledRun| {
        let mut line = tr!("cli-cron-job", id = format!("{:<4}", run.job));
        if *run.folder != *paths.workspace {
            line += &format!("{}  ", one_line(&paths.display_with_tilde(&run.folder)));
        }
        line + &format_run(run)
    };
    print_list(json, &runs, run_json, format_line, msg!("cli-cron-no-runs"))
}
