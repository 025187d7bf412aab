//! A slot's life on disk: claimed in one transaction before it runs, and given an outcome after.
//!
//! Whoever runs a job holds its lock file. So runs of one job never overlap, and a run that is recorded as
//! going on while nobody holds the lock was cut by a crash.

use anyhow::Result;
use rusqlite::{Connection, params};

use super::store::{self, Schedule};
use super::{Job, When};
use crate::config::{Places, files};
use crate::protocol::{JobState, RunOutcome, Tally};
use crate::session::{self, SessionLog};
use crate::text::{head, one_line};

const RETIRED_AFTER_MS: i64 = 7 * 86_400_000;
const FAILURES_TO_PAUSE: u32 = 3;
/// More than a week of seconds.
const MOST_SLOTS_COUNTED: usize = 1_000_000;
const MESSAGE_BYTES: usize = 400;
const CUT: &str = "the program ended before the run did";

pub struct Claim {
    pub job: Job,
    pub slot: i64,
    started: i64,
    _lock: files::Held,
}

pub struct Ending {
    pub outcome: RunOutcome,
    pub spent: Tally,
    pub message: String,
}

fn take_lock(places: &Places, job: i64) -> Result<Option<files::Held>> {
    Ok(files::try_lock(&places.project_data().join("running").join(job.to_string()))?)
}

impl Schedule {
    /// Takes up to `most` of the due jobs that `can_run`, the longest due first, each with a session to run in.
    pub fn claim(&mut self, now: i64, most: usize, can_run: impl Fn(&Job) -> bool) -> Result<Vec<(Claim, SessionLog)>> {
        self.tidy(now)?;
        let (transaction, mut claims) = (self.database.transaction()?, Vec::new());
        let mut jobs = store::current_jobs(&transaction)?;
        jobs.retain(|job| (job.wanted_now || due_slot(job, now).is_some()) && can_run(job));
        jobs.sort_by_key(|job| job.next);
        for mut job in jobs {
            let lock = if claims.len() < most { take_lock(&self.places, job.id)? } else { None };
            let Some(lock) = lock else { continue };
            let slot = advance(&transaction, &mut job, now)?;
            let log = session::create_for_job(&self.places, job.id);
            // Only a clock that was set back can lead to a slot that is taken.
            let insert =
                "INSERT OR IGNORE INTO runs (job, slot, outcome, started, session) VALUES (?, ?, 'running', ?, ?)";
            let slot = slot
                .map(|slot| transaction.execute(insert, params![job.id, slot, now, log.id()]).map(|rows| (slot, rows)));
            store::save(&transaction, &job)?;
            if let Some((slot, 1)) = slot.transpose()? {
                claims.push((Claim { job, slot, started: now, _lock: lock }, log));
            }
        }
        transaction.commit()?;
        Ok(claims)
    }

    pub fn finish(&mut self, claim: Claim, ending: &Ending, now: i64) -> Result<()> {
        let (transaction, message) =
            (self.database.transaction()?, one_line(head(ending.message.trim(), MESSAGE_BYTES)));
        let (duration, spent) = ((now - claim.started).max(0), serde_json::to_string(&ending.spent)?);
        transaction.execute(
            "UPDATE runs SET outcome = ?, duration_ms = ?, spent = ?, message = ? WHERE job = ? AND slot = ?",
            params![ending.outcome.name(), duration, spent, message, claim.job.id, claim.slot],
        )?;
        conclude(&transaction, claim.job.id, ending.outcome, &message, now)?;
        Ok(transaction.commit()?)
    }

    /// When the next job that `can_run` is due.
    pub fn next_due(&self, can_run: impl Fn(&Job) -> bool) -> Result<Option<i64>> {
        let jobs = store::current_jobs(&self.database)?;
        Ok(jobs.iter().filter(|job| job.state == JobState::Active && can_run(job)).filter_map(|job| job.next).min())
    }

    /// Records the runs that a crash has cut, and retires the jobs that have been left.
    pub fn tidy(&mut self, now: i64) -> Result<()> {
        let transaction = self.database.transaction()?;
        let mut running = transaction.prepare("SELECT job FROM runs WHERE outcome = 'running'")?;
        let ids = running.query_map([], |row| row.get(0))?.collect::<Result<Vec<i64>, _>>()?;
        drop(running);
        for id in ids {
            if take_lock(&self.places, id)?.is_some() {
                let mark = "UPDATE runs SET outcome = 'interrupted', message = ? WHERE job = ? AND outcome = 'running'";
                transaction.execute(mark, params![CUT, id])?;
                conclude(&transaction, id, RunOutcome::Interrupted, CUT, now)?;
            }
        }
        for mut job in store::current_jobs(&transaction)? {
            let is_paused = job.state == JobState::Paused;
            let Some(since) =
                if is_paused { Some(job.since) } else { job.next }.filter(|it| now - it >= RETIRED_AFTER_MS)
            else {
                continue;
            };
            if !is_paused {
                record_missed(&transaction, job.id, since, 1 + later_slots(&job, since, now).count(), now)?;
            }
            let how = if is_paused { "paused" } else { "overdue" };
            set_aside(&transaction, &mut job, JobState::Retired, &format!("it was {how} for 7 days"), now)?;
        }
        Ok(transaction.commit()?)
    }
}

fn due_slot(job: &Job, now: i64) -> Option<i64> {
    job.next.filter(|next| job.state == JobState::Active && *next <= now)
}

fn later_slots(job: &Job, after: i64, now: i64) -> impl Iterator<Item = i64> + use<> {
    job.when.slots_after(after).take_while(move |slot| *slot <= now).take(MOST_SLOTS_COUNTED)
}

/// Moves the job past every slot that is due. Returns the one to run, which is the latest.
fn advance(database: &Connection, job: &mut Job, now: i64) -> Result<Option<i64>> {
    let was_wanted = std::mem::take(&mut job.wanted_now);
    let Some(first) = due_slot(job, now) else {
        job.next.take_if(|_| job.when.is_one_off());
        return Ok(Some(now));
    };
    if matches!(job.when, When::OffPeak { .. }) && !was_wanted && job.when.first(now) != Some(now) {
        job.next = job.when.first(now);
        return record_missed(database, job.id, first, 1, now).map(|()| None);
    }
    let (missed, latest) = later_slots(job, first, now).fold((0, first), |(missed, _), slot| (missed + 1, slot));
    if missed > 0 {
        record_missed(database, job.id, first, missed, now)?;
    }
    job.next = job.when.after(now);
    Ok(Some(latest))
}

fn record_missed(database: &Connection, job: i64, first: i64, count: usize, now: i64) -> Result<()> {
    let insert = "INSERT OR IGNORE INTO runs (job, slot, outcome, slots, started) VALUES (?, ?, 'missed', ?, ?)";
    database.execute(insert, params![job, first, count as i64, now])?;
    Ok(())
}

/// What a run's outcome means for its job, if that is still there.
fn conclude(database: &Connection, id: i64, outcome: RunOutcome, message: &str, now: i64) -> Result<()> {
    let Ok(mut job) = store::job(database, id) else { return Ok(()) };
    job.failures = match outcome {
        RunOutcome::Done => 0,
        RunOutcome::Failed => job.failures.saturating_add(1),
        _ => job.failures,
    };
    match (job.next, outcome) {
        (None, RunOutcome::Done) => (job.state, job.since) = (JobState::Finished, now),
        (None, _) => {
            set_aside(database, &mut job, JobState::Retired, &format!("its run did not finish: {message}"), now)?
        }
        _ if job.failures >= FAILURES_TO_PAUSE && job.state == JobState::Active => {
            let why = format!("it failed {FAILURES_TO_PAUSE} times in a row: {message}");
            set_aside(database, &mut job, JobState::Paused, &why, now)?;
        }
        _ => {}
    }
    store::save(database, &job)
}

fn set_aside(database: &Connection, job: &mut Job, state: JobState, why: &str, now: i64) -> Result<()> {
    (job.state, job.since, job.wanted_now) = (state, now, false);
    let news =
        format!("job {} is {}, because {}. /cron can resume it.", job.id, state.name(), why.trim_end_matches('.'));
    database.execute("UPDATE jobs SET news = ? WHERE id = ?", params![news, job.id])?;
    store::save(database, job)
}
