//! How `cron` prints a job and a run, as text and as JSON.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use super::inbox;
use super::output::{add_cost_fields, timestamp_json};
use crate::i18n::tr;
use crate::protocol::{ScheduledJobSummary, ScheduledRun};
use crate::text::{format, one_line, width};

const TEXT_COLUMNS: usize = 100;

pub fn format_job(job: &ScheduledJobSummary, here: &Path) -> String {
    let mut lines = vec![format!("{:<5}{}", job.id, truncate_line(&job.prompt))];
    if *job.folder != *here {
        lines.push(tr!("schedule-folder", folder = one_line(&job.folder_name)));
    }
    if job.is_folder_gone && !job.remind {
        lines.push(tr!("schedule-folder-gone"));
    }
    lines.push(tr!(
        "cli-cron-job-facts",
        state = job.state.label(),
        schedule = &job.schedule,
        permissions = &job.rights
    ));
    if !job.next.is_empty() {
        lines.push(tr!("cli-cron-next", times = format::local_time_list(&job.next)));
    }
    if let Some(run) = &job.last {
        lines.push(tr!("cli-cron-last", run = format_run(run)));
    }
    lines.join("\n     ")
}

pub fn format_run(run: &ScheduledRun) -> String {
    let mut columns = vec![format::local_time(run.slot), run.outcome_label().localized()];
    if let Some(duration_ms) = run.duration_ms {
        columns.push(format::duration(Duration::from_millis(duration_ms.unsigned_abs())));
    }
    if let Some(cost) = run.spent.cost_text() {
        columns.push(cost);
    }
    columns.push(inbox::preview(&run.message, run.outcome));
    columns.join("  ").trim_end().to_owned()
}

fn truncate_line(text: &str) -> String {
    width::truncate(&one_line(text), TEXT_COLUMNS).into_owned()
}

pub fn job_json(job: &ScheduledJobSummary) -> Value {
    json!({
        "id": job.id,
        "folder": job.folder.to_string_lossy(),
        "remind": job.remind,
        "prompt": job.prompt,
        "schedule": job.schedule,
        "state": job.state.name(),
        "next": job.next.iter().copied().map(timestamp_json).collect::<Value>(),
        "allowance": job.rights,
        "last": job.last.as_ref().map(run_json),
    })
}

pub fn run_json(run: &ScheduledRun) -> Value {
    let mut value = json!({
        "job": run.job,
        "folder": run.folder.to_string_lossy(),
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
