//! Stores a folder's scheduled jobs and their runs in `jobs.db`, which all instances share, wherever they were started.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use rusqlite::{Connection, Row, TransactionBehavior, params};

use super::{
    DatabaseStamp, JobInbox, JobSchedule, ScheduledJob, ScheduledJobPermissions, folders, notice, stored_text,
};
use crate::config::{Paths, files};
use crate::i18n::{Context, Message, msg};
use crate::protocol::{
    RawPath, ScheduledJobChange, ScheduledJobState, ScheduledJobSummary, ScheduledRun, ScheduledRunOutcome,
};
use crate::session::database::{self, DatabaseSchema};
use crate::text::format;

const MAX_PROMPT_BYTES: usize = 256 << 10;
const MAX_JOBS: usize = 500;
/// In `jobs`, `rights` holds the permissions, or `null` for a reminder, `wanted_now` a request to run at once, and `news`
/// a notice for the user.
const SCHEMA: DatabaseSchema = DatabaseSchema {
    version: 2,
    tables: "CREATE TABLE jobs (
            id INTEGER PRIMARY KEY AUTOINCREMENT, prompt TEXT NOT NULL, schedule TEXT NOT NULL, rights TEXT NOT NULL,
            state TEXT NOT NULL, since INTEGER NOT NULL, next INTEGER, failures INTEGER NOT NULL DEFAULT 0,
            wanted_now INTEGER NOT NULL DEFAULT 0, news TEXT);
        CREATE TABLE runs (
            job INTEGER NOT NULL, slot INTEGER NOT NULL, outcome TEXT NOT NULL, slots INTEGER NOT NULL DEFAULT 1,
            started INTEGER NOT NULL, duration_ms INTEGER, session TEXT, spent TEXT, message TEXT NOT NULL DEFAULT '',
            translatable TEXT, PRIMARY KEY (job, slot));
        CREATE INDEX running ON runs (job) WHERE outcome = 'running';",
};

const FROM_VERSION_1: &str = "ALTER TABLE runs ADD COLUMN translatable TEXT; PRAGMA user_version = 2";

/// A connection to one folder's `jobs.db`.
pub struct ScheduledJobStore {
    pub(super) database: Connection,
    pub(super) paths: Paths,
}

impl ScheduledJobStore {
    /// Opens the store for `work`. Damage can show in any statement, so this is where it is given a name and a remedy.
    pub fn with<T>(paths: &Paths, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let result = Self::open(paths).and_then(|mut store| work(&mut store));
        if result.as_ref().is_err_and(database::is_damage) {
            bail!(msg!("schedule-store-damaged", path = database_path(paths).display()));
        }
        result
    }

    /// As [`Self::with`], without creating the store. It gives `None` if this folder has never had a job.
    pub fn with_existing<T>(paths: &Paths, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        if Self::exists(paths) { Self::with(paths, work).map(Some) } else { Ok(None) }
    }

    pub(super) fn open(paths: &Paths) -> Result<Self> {
        let path = database_path(paths);
        let database =
            Self::connect(&path).with_context(|| msg!("schedule-cannot-open-store", path = path.display()))?;
        folders::register(paths)?;
        Ok(Self { database, paths: paths.for_folder(paths.project_root()) })
    }

    pub fn exists(paths: &Paths) -> bool {
        database_path(paths).exists()
    }

    pub fn stamp(paths: &Paths) -> DatabaseStamp {
        DatabaseStamp::of(&database_path(paths))
    }

    pub fn folder(&self) -> &Paths {
        &self.paths
    }

    /// For a folder that has moved: if both of its paths have jobs, the old ones join the new under higher numbers.
    pub fn merge(old: &Paths, new: &Paths) -> Result<()> {
        if !Self::exists(old) {
            return Ok(());
        }
        folders::register(new)?;
        // The inbox only labels its items with the folder, which is no reason to leave the jobs behind.
        let _ = JobInbox::with_existing(new, |inbox| inbox.rename_folder(old, new));
        if !Self::exists(new) {
            return Ok(());
        }
        // Opening it brings it to the present version.
        drop(Self::open(old)?);
        Self::with(new, |store| {
            let offset = store.last_id()?;
            // The old rows are deleted too, so that no job is there twice if the file outlasts a crash.
            let copy = format!(
                "INSERT INTO main.jobs SELECT id + {offset}, prompt, schedule, rights, state, since, next, failures,
                    wanted_now, news FROM old.jobs;
                INSERT INTO main.runs SELECT job + {offset}, slot, outcome, slots, started, duration_ms, session, spent,
                    message, translatable FROM old.runs WHERE job IN (SELECT id FROM old.jobs);
                DELETE FROM old.jobs"
            );
            database::absorb(&mut store.database, &database_path(old), &copy)
        })
    }

    fn connect(path: &Path) -> Result<Connection> {
        // As in `database::open`, an existing file must not be opened a second time.
        if !path.exists() {
            files::open_private(path)?;
        }
        let mut database = Connection::open(path)?;
        migrate(&mut database)?;
        let database = database::initialize(database, &SCHEMA)?;
        // If a power cut lost a claim, its slot would run twice.
        database.pragma_update(None, "synchronous", "FULL")?;
        Ok(database)
    }

    /// Waits for another instance's lock without changing anything, so that the caller can still give up afterwards.
    pub fn wait_until_writable(&mut self) -> Result<()> {
        Ok(self.database.transaction()?.rollback()?)
    }

    /// Without `permissions`, the job is a reminder.
    pub fn add(
        &mut self,
        prompt: &str,
        schedule: &JobSchedule,
        permissions: Option<&ScheduledJobPermissions>,
        now: i64,
    ) -> Result<ScheduledJobSummary> {
        ensure!(!prompt.trim().is_empty(), msg!("schedule-prompt-missing"));
        ensure!(
            prompt.len() <= MAX_PROMPT_BYTES,
            msg!("schedule-prompt-too-long", size = format::bytes(MAX_PROMPT_BYTES as u64))
        );
        ensure!(current_jobs(&self.database)?.len() < MAX_JOBS, msg!("schedule-too-many-jobs", count = MAX_JOBS));
        let schedule_json = serde_json::to_string(schedule)?;
        let permissions_json = serde_json::to_string(&permissions)?;
        let last_elsewhere = self.last_id_elsewhere();
        self.database.execute(
            "INSERT INTO jobs (id, prompt, schedule, rights, state, since, next)
            VALUES (1 + max(?, (SELECT coalesce(max(seq), 0) FROM sqlite_sequence)), ?, ?, ?, 'active', ?, ?)",
            params![last_elsewhere, prompt.trim(), schedule_json, permissions_json, now, schedule.first_slot(now)],
        )?;
        self.summary(&load_job(&self.database, self.database.last_insert_rowid())?)
    }

    fn last_id(&self) -> Result<i64> {
        Ok(self.database.query_row("SELECT coalesce(max(seq), 0) FROM sqlite_sequence", [], |row| row.get(0))?)
    }

    /// A new job is numbered above those of all folders, so that a list of them all is not confusing. Nothing relies on
    /// that, so no lock is held, and a store that cannot be read is passed over.
    fn last_id_elsewhere(&self) -> i64 {
        let others = folders::all(&self.paths).into_iter().filter(|other| other.workspace != self.paths.workspace);
        others.filter_map(|other| Self::with(&other, |store| store.last_id()).ok()).max().unwrap_or(0)
    }

    /// Adds allow rules to a job, and returns a confirmation.
    pub fn allow(&mut self, id: i64, rules: &[String]) -> Result<Message> {
        let transaction = self.database.transaction()?;
        let job = load_job(&transaction, id)?;
        let mut permissions = job.permissions.with_context(|| msg!("schedule-reminder-has-no-rules", id = id))?;
        for rule in rules {
            permissions.allow(rule, &self.paths)?;
        }
        let permissions_json = serde_json::to_string(&permissions)?;
        transaction.execute("UPDATE jobs SET rights = ? WHERE id = ?", params![permissions_json, id])?;
        transaction.commit()?;
        let mut sentences = vec![msg!("schedule-job-allowed", id = id, rules = rules.join(", "))];
        if job.state == ScheduledJobState::Retired {
            sentences.push(msg!("schedule-resume-to-repeat", id = id));
        }
        Ok(Message::sentences(sentences))
    }

    /// Pauses, resumes or removes a job, or makes it due now, and returns a confirmation.
    pub fn change(&mut self, id: i64, change: ScheduledJobChange, now: i64) -> Result<Message> {
        let transaction = self.database.transaction()?;
        let mut job = load_job(&transaction, id)?;
        let wrong_state = msg!("schedule-wrong-state", id = id, state = job.state.label());
        let confirmation = match change {
            ScheduledJobChange::Pause => {
                ensure!(job.state == ScheduledJobState::Active, wrong_state);
                job.set_state(ScheduledJobState::Paused, now);
                msg!("schedule-job-paused", id = id)
            }
            ScheduledJobChange::Resume => {
                ensure!(matches!(job.state, ScheduledJobState::Paused | ScheduledJobState::Retired), wrong_state);
                job.set_state(ScheduledJobState::Active, now);
                job.consecutive_failures = 0;
                job.next_slot = job.schedule.first_slot(now);
                transaction.execute("UPDATE jobs SET news = NULL WHERE id = ?", [id])?;
                msg!("schedule-job-resumed", id = id, time = format::local_time_list(job.next_slot.as_slice()))
            }
            ScheduledJobChange::RunNow => {
                ensure!(job.state.is_current(), wrong_state);
                job.run_requested = true;
                msg!("schedule-job-due-now", id = id)
            }
            ScheduledJobChange::Remove => {
                transaction.execute("DELETE FROM jobs WHERE id = ?", [id])?;
                msg!("schedule-job-removed", id = id)
            }
        };
        save(&transaction, &job)?;
        transaction.commit()?;
        Ok(confirmation)
    }

    pub fn contains(&self, id: i64) -> Result<bool> {
        Ok(self.database.prepare_cached("SELECT 1 FROM jobs WHERE id = ?")?.exists([id])?)
    }

    /// The active and paused jobs, followed by the past ones from the latest back.
    pub fn summaries(&mut self, now: i64) -> Result<Vec<ScheduledJobSummary>> {
        self.recover_unless_locked(now)?;
        let history = query_jobs(&self.database, "state NOT IN ('active', 'paused') ORDER BY since DESC")?;
        current_jobs(&self.database)?.iter().chain(&history).map(|job| self.summary(job)).collect()
    }

    /// Up to `limit` runs of one job or of all, the latest first. A removed job's runs are kept.
    pub fn runs(&self, job: Option<i64>, limit: usize) -> Result<Vec<ScheduledRun>> {
        let selection =
            if job.is_some() { "job = ?1 ORDER BY slot DESC" } else { "?1 IS NULL ORDER BY started DESC, slot DESC" };
        let mut query = self.database.prepare_cached(&format!("SELECT * FROM runs WHERE {selection} LIMIT ?2"))?;
        let runs = query
            .query_map(params![job, i64::try_from(limit).unwrap_or(i64::MAX)], |row| run_from_row(row, &self.paths))?;
        Ok(runs.collect::<Result<_, _>>()?)
    }

    /// The notices about paused and retired jobs that the user has not seen. With `mark_shown`, they are cleared.
    pub fn pending_notices(&mut self, mark_shown: bool) -> Result<Vec<Message>> {
        // A deferred transaction that only reads takes no lock.
        let behavior = if mark_shown { TransactionBehavior::Immediate } else { TransactionBehavior::Deferred };
        let transaction = self.database.transaction_with_behavior(behavior)?;
        let query = "SELECT id, news, coalesce(message, '') AS message, translatable FROM jobs
            LEFT JOIN runs ON job = id AND slot = (SELECT max(slot) FROM runs WHERE job = jobs.id)
            WHERE news IS NOT NULL";
        let notices = transaction.prepare(query)?.query_map([], notice_from_row)?.collect::<Result<_, _>>()?;
        if mark_shown {
            transaction.execute("UPDATE jobs SET news = NULL WHERE news IS NOT NULL", [])?;
        }
        transaction.commit()?;
        Ok(notices)
    }

    fn summary(&self, job: &ScheduledJob) -> Result<ScheduledJobSummary> {
        Ok(ScheduledJobSummary {
            id: job.id,
            folder: RawPath::new(&self.paths.workspace),
            folder_name: self.paths.display_with_tilde(&self.paths.workspace),
            is_folder_gone: folders::is_gone(&self.paths),
            remind: job.is_reminder(),
            prompt: job.prompt.clone(),
            schedule: job.schedule.describe(),
            state: job.state,
            next: job.upcoming_runs(),
            rights: match &job.permissions {
                Some(permissions) => permissions.describe(),
                None => msg!("schedule-reminder-rights"),
            },
            last: self.runs(Some(job.id), 1)?.pop(),
        })
    }
}

fn database_path(paths: &Paths) -> PathBuf {
    paths.project_data_dir().join("jobs.db")
}

fn migrate(database: &mut Connection) -> Result<()> {
    let is_version_1 = |database: &Connection| -> rusqlite::Result<bool> {
        Ok(database.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? == 1)
    };
    database.busy_timeout(database::BUSY_TIMEOUT)?;
    if is_version_1(database)? {
        let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Another instance may have done it while this one waited for the lock.
        if is_version_1(&transaction)? {
            transaction.execute_batch(FROM_VERSION_1)?;
        }
        transaction.commit()?;
    }
    Ok(())
}

pub(super) fn load_job(database: &Connection, id: i64) -> Result<ScheduledJob> {
    query_jobs(database, &format!("id = {id}"))?.pop().with_context(|| msg!("schedule-no-such-job", id = id))
}

/// The jobs that are active or paused.
pub(super) fn current_jobs(database: &Connection) -> Result<Vec<ScheduledJob>> {
    query_jobs(database, "state IN ('active', 'paused') ORDER BY id")
}

fn query_jobs(database: &Connection, condition: &str) -> Result<Vec<ScheduledJob>> {
    database.prepare(&format!("SELECT * FROM jobs WHERE {condition}"))?.query_and_then([], job_from_row)?.collect()
}

fn job_from_row(row: &Row) -> Result<ScheduledJob> {
    let id: i64 = row.get("id")?;
    let text = |column| row.get::<_, String>(column);
    let damaged = || msg!("schedule-job-damaged", id = id);
    let state_name = text("state")?;
    Ok(ScheduledJob {
        id,
        prompt: text("prompt")?,
        schedule: serde_json::from_str(&text("schedule")?).with_context(damaged)?,
        permissions: serde_json::from_str(&text("rights")?).with_context(damaged)?,
        state: ScheduledJobState::ALL.into_iter().find(|state| state.name() == state_name).with_context(damaged)?,
        state_since: row.get("since")?,
        next_slot: row.get("next")?,
        consecutive_failures: row.get("failures")?,
        run_requested: row.get("wanted_now")?,
    })
}

fn notice_from_row(row: &Row) -> rusqlite::Result<Message> {
    Ok(notice::restore(row.get("news")?, row.get("id")?, &run_message(row)?))
}

fn run_message(row: &Row) -> rusqlite::Result<Message> {
    let english: String = row.get("message")?;
    // An interrupted run has one of these. They are known by their English, which is all that version 1 kept.
    let mut interruptions = [msg!("schedule-run-interrupted"), msg!("agent-stopped")].into_iter();
    match interruptions.find(|message| message.to_string() == english) {
        Some(interruption) => Ok(interruption),
        None => Ok(stored_text::restore(english, row.get("translatable")?)),
    }
}

pub(super) fn save(database: &Connection, job: &ScheduledJob) -> Result<()> {
    database.execute(
        "UPDATE jobs SET state = ?, since = ?, next = ?, failures = ?, wanted_now = ? WHERE id = ?",
        params![job.state.name(), job.state_since, job.next_slot, job.consecutive_failures, job.run_requested, job.id],
    )?;
    Ok(())
}

fn run_from_row(row: &Row, paths: &Paths) -> rusqlite::Result<ScheduledRun> {
    let spent: Option<String> = row.get("spent")?;
    Ok(ScheduledRun {
        job: row.get("job")?,
        folder: RawPath::new(&paths.workspace),
        slot: row.get("slot")?,
        outcome: ScheduledRunOutcome::from_name(&row.get::<_, String>("outcome")?),
        slots: row.get("slots")?,
        started: row.get("started")?,
        duration_ms: row.get("duration_ms")?,
        session: row.get("session")?,
        spent: spent.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default(),
        message: run_message(row)?,
    })
}
