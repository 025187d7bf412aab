//! Claims due slots and records how their runs ended. A slot is claimed in one transaction before it runs.
//!
//! Whoever runs a job holds its lock file. So runs of one job never overlap, and a run that is recorded as
//! running while nobody holds the lock was interrupted by a crash.

use std::time::Duration;

use anyhow::Result;
use rusqlite::{Connection, ErrorCode, params};

use super::notice::DeactivationCause;
use super::store::{self, ScheduledJobStore};
use super::{JobSchedule, ScheduledJob, stored_text};
use crate::config::{Paths, files};
use crate::i18n::{Message, msg};
use crate::protocol::{ScheduledJobState, ScheduledRunOutcome, UsageTotal};
use crate::session::{self, SessionLog, database};
use crate::sorting::CompactSort;

/// A job that has been paused or overdue for this long is retired. The notices in `schedule.ftl` name the same time.
const RETIRED_AFTER_MS: i64 = 7 * 86_400_000;
/// A list can be read without the lock, so it waits only as long as a healthy instance would hold it.
const LISTING_BUSY_TIMEOUT: Duration = Duration::from_millis(100);
pub(super) const FAILURES_TO_PAUSE: u32 = 3;
/// This is more than the slots of a job that is due every second for a week.
const MAX_SLOTS_COUNTED: usize = 1_000_000;

/// The right to run one slot of a job. It holds the job's lock until it is dropped.
pub struct ClaimedJobRun {
    pub job: ScheduledJob,
    pub slot: i64,
    /// The id of the session that it runs in. A reminder has none.
    pub session: Option<String>,
    started: i64,
    _lock: files::FileLockGuard,
}

/// How a run ended and what it cost.
pub struct JobRunResult {
    pub outcome: ScheduledRunOutcome,
    pub usage: UsageTotal,
    /// The answer, or what went wrong.
    pub message: Message,
}

fn try_lock_job(paths: &Paths, job: i64) -> Result<Option<files::FileLockGuard>> {
    Ok(files::try_lock(&paths.project_data_dir().join("running").join(job.to_string()))?)
}

impl ScheduledJobStore {
    /// Claims up to `limit` of the due jobs that `can_run` accepts, the longest due first.
    /// Each comes with a new session log.
    pub fn claim_due(
        &mut self,
        now: i64,
        limit: usize,
        can_run: impl Fn(&ScheduledJob) -> bool,
    ) -> Result<Vec<(ClaimedJobRun, SessionLog)>> {
        self.recover_and_retire(now)?;
        let transaction = self.database.transaction()?;
        let mut claims = Vec::new();
        let mut jobs = store::current_jobs(&transaction)?;
        jobs.retain(|job| is_due(job, now) && can_run(job));
        jobs.compact_sort_by_key(|job| job.next_slot);
        for mut job in jobs {
            if claims.len() >= limit {
                break;
            }
            let Some(lock) = try_lock_job(&self.paths, job.id)? else { continue };
            let slot = advance(&transaction, &mut job, now)?;
            store::save(&transaction, &job)?;
            let Some(slot) = slot else { continue };
            let log = session::create_for_scheduled_job(&self.paths, job.id);
            let session = (!job.is_reminder()).then(|| log.id());
            // The slot can already have a run only if the clock was set back.
            let insert =
                "INSERT OR IGNORE INTO runs (job, slot, outcome, started, session) VALUES (?, ?, 'running', ?, ?)";
            let inserted_rows = transaction.execute(insert, params![job.id, slot, now, session])?;
            if inserted_rows == 1 {
                claims.push((ClaimedJobRun { job, slot, session, started: now, _lock: lock }, log));
            }
        }
        transaction.commit()?;
        Ok(claims)
    }

    pub fn finish_run(&mut self, claim: ClaimedJobRun, result: &JobRunResult, now: i64) -> Result<()> {
        let transaction = self.database.transaction()?;
        let message = result.message.to_string();
        let translatable = stored_text::translatable_form(&result.message);
        let duration = (now - claim.started).max(0);
        let spent = serde_json::to_string(&result.usage)?;
        transaction.execute(
            "UPDATE runs SET outcome = ?, duration_ms = ?, spent = ?, message = ?, translatable = ?
            WHERE job = ? AND slot = ?",
            params![result.outcome.name(), duration, spent, message, translatable, claim.job.id, claim.slot],
        )?;
        apply_outcome(&transaction, claim.job.id, result.outcome, &result.message, now)?;
        Ok(transaction.commit()?)
    }

    pub fn due_jobs(&self, now: i64) -> Result<Vec<ScheduledJob>> {
        let mut jobs = store::current_jobs(&self.database)?;
        jobs.retain(|job| is_due(job, now));
        Ok(jobs)
    }

    /// The earliest time after `now` at which a job is due.
    pub fn next_due_after(&self, now: i64) -> Result<Option<i64>> {
        let query = "SELECT min(next) FROM jobs WHERE state = 'active' AND next > ?";
        Ok(self.database.query_row(query, [now], |row| row.get(0))?)
    }

    /// Records the runs that a crash interrupted, and retires the jobs that have long been paused or overdue.
    pub fn recover_and_retire(&mut self, now: i64) -> Result<()> {
        let transaction = self.database.transaction()?;
        record_interrupted_runs(&transaction, &self.paths, now)?;
        retire_neglected_jobs(&transaction, now)?;
        Ok(transaction.commit()?)
    }

    /// As [`Self::recover_and_retire`], but it is left for another time if another instance holds the lock.
    pub fn recover_unless_locked(&mut self, now: i64) -> Result<()> {
        self.database.busy_timeout(LISTING_BUSY_TIMEOUT)?;
        let result = self.recover_and_retire(now);
        self.database.busy_timeout(database::BUSY_TIMEOUT)?;
        let code = result.as_ref().err().and_then(|error| error.downcast_ref::<rusqlite::Error>()?.sqlite_error_code());
        if code == Some(ErrorCode::DatabaseBusy) { Ok(()) } else { result }
    }
}

fn record_interrupted_runs(database: &Connection, paths: &Paths, now: i64) -> Result<()> {
    let mut query = database.prepare("SELECT job FROM runs WHERE outcome = 'running'")?;
    let running_jobs = query.query_map([], |row| row.get(0))?.collect::<Result<Vec<i64>, _>>()?;
    for id in running_jobs {
        if try_lock_job(paths, id)?.is_some() {
            let update = "UPDATE runs SET outcome = 'interrupted', message = ? WHERE job = ? AND outcome = 'running'";
            let message = msg!("schedule-run-interrupted");
            database.execute(update, params![message.to_string(), id])?;
            apply_outcome(database, id, ScheduledRunOutcome::Interrupted, &message, now)?;
        }
    }
    Ok(())
}

fn retire_neglected_jobs(database: &Connection, now: i64) -> Result<()> {
    for mut job in store::current_jobs(database)? {
        if job.state == ScheduledJobState::Paused {
            if now - job.state_since >= RETIRED_AFTER_MS {
                deactivate(database, &mut job, DeactivationCause::LeftPaused, now)?;
            }
        } else if let Some(slot) = job.next_slot
            && now - slot >= RETIRED_AFTER_MS
            // A reminder costs nothing, and is better late than never.
            && !job.is_reminder()
        {
            record_missed(database, job.id, slot, 1 + later_slots(&job, slot, now).count(), now)?;
            deactivate(database, &mut job, DeactivationCause::LeftOverdue, now)?;
        }
    }
    Ok(())
}

fn is_due(job: &ScheduledJob, now: i64) -> bool {
    job.run_requested || due_slot(job, now).is_some()
}

fn due_slot(job: &ScheduledJob, now: i64) -> Option<i64> {
    job.next_slot.filter(|next| job.state == ScheduledJobState::Active && *next <= now)
}

/// The slots after `after` that are due by `now`.
fn later_slots(job: &ScheduledJob, after: i64, now: i64) -> impl Iterator<Item = i64> + use<> {
    job.schedule.slots_after(after).take_while(move |slot| *slot <= now).take(MAX_SLOTS_COUNTED)
}

/// Moves the job past every slot that is due. Returns the one to run, which is the latest.
fn advance(database: &Connection, job: &mut ScheduledJob, now: i64) -> Result<Option<i64>> {
    let was_requested = std::mem::take(&mut job.run_requested);
    let Some(first) = due_slot(job, now) else {
        // The run was requested ahead of its time. For a one-off job it replaces the scheduled run.
        if job.schedule.is_one_off() {
            job.next_slot = None;
        }
        return Ok(Some(now));
    };
    // An off-peak job that has missed its hours waits for the next ones.
    if matches!(job.schedule, JobSchedule::OffPeak { .. })
        && !was_requested
        && job.schedule.first_slot(now) != Some(now)
    {
        job.next_slot = job.schedule.first_slot(now);
        record_missed(database, job.id, first, 1, now)?;
        return Ok(None);
    }
    let mut missed = 0;
    let mut latest = first;
    for slot in later_slots(job, first, now) {
        missed += 1;
        latest = slot;
    }
    if missed > 0 {
        record_missed(database, job.id, first, missed, now)?;
    }
    job.next_slot = job.schedule.next_slot_after(now);
    Ok(Some(latest))
}

fn record_missed(database: &Connection, job: i64, first: i64, count: usize, now: i64) -> Result<()> {
    let insert = "INSERT OR IGNORE INTO runs (job, slot, outcome, slots, started) VALUES (?, ?, 'missed', ?, ?)";
    database.execute(insert, params![job, first, count as i64, now])?;
    Ok(())
}

/// Updates a job for the outcome of its run, unless the job has been removed meanwhile.
fn apply_outcome(
    database: &Connection,
    id: i64,
    outcome: ScheduledRunOutcome,
    message: &Message,
    now: i64,
) -> Result<()> {
    let Ok(mut job) = store::load_job(database, id) else { return Ok(()) };
    job.consecutive_failures = match outcome {
        ScheduledRunOutcome::Done | ScheduledRunOutcome::Denied => 0,
        ScheduledRunOutcome::Failed => job.consecutive_failures.saturating_add(1),
        ScheduledRunOutcome::Running | ScheduledRunOutcome::Interrupted | ScheduledRunOutcome::Missed => {
            job.consecutive_failures
        }
    };
    let was_last_run = job.next_slot.is_none();
    if was_last_run && outcome == ScheduledRunOutcome::Done {
        job.set_state(ScheduledJobState::Finished, now);
    } else if was_last_run && outcome == ScheduledRunOutcome::Denied {
        // It can be resumed once it has been allowed more. Its result says how, so it needs no notice.
        job.set_state(ScheduledJobState::Retired, now);
    } else if was_last_run {
        deactivate(database, &mut job, DeactivationCause::UnfinishedRun(message), now)?;
    } else if job.consecutive_failures >= FAILURES_TO_PAUSE && job.state == ScheduledJobState::Active {
        deactivate(database, &mut job, DeactivationCause::RepeatedFailures(message), now)?;
    }
    store::save(database, &job)
}

/// Pauses or retires a job, and leaves a notice for the user.
fn deactivate(database: &Connection, job: &mut ScheduledJob, cause: DeactivationCause, now: i64) -> Result<()> {
    job.set_state(cause.new_state(), now);
    job.run_requested = false;
    database.execute("UPDATE jobs SET news = ? WHERE id = ?", params![cause.notice(job.id).to_string(), job.id])?;
    store::save(database, job)
}
