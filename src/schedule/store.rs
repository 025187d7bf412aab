//! `jobs.db`: a folder's jobs and their runs, shared by every instance that is started there.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, Row, params};

use super::{Job, Rights, When};
use crate::config::Places;
use crate::protocol::{JobCard, JobChange, JobRun, JobState, RunOutcome};
use crate::session::database::{self, Schema};
use crate::text::format;

const MAX_PROMPT_BYTES: usize = 256 << 10;
const MOST_JOBS: usize = 500;
const SCHEMA: Schema = Schema {
    version: 1,
    tables: "CREATE TABLE jobs (
            id INTEGER PRIMARY KEY AUTOINCREMENT, prompt TEXT NOT NULL, schedule TEXT NOT NULL, rights TEXT NOT NULL,
            state TEXT NOT NULL, since INTEGER NOT NULL, next INTEGER, failures INTEGER NOT NULL DEFAULT 0,
            wanted_now INTEGER NOT NULL DEFAULT 0, news TEXT);
        CREATE TABLE runs (
            job INTEGER NOT NULL, slot INTEGER NOT NULL, outcome TEXT NOT NULL, slots INTEGER NOT NULL DEFAULT 1,
            started INTEGER NOT NULL, duration_ms INTEGER, session TEXT, spent TEXT, message TEXT NOT NULL DEFAULT '',
            PRIMARY KEY (job, slot));
        CREATE INDEX running ON runs (job) WHERE outcome = 'running';",
};

pub struct Schedule {
    pub(super) database: Connection,
    pub(super) places: Places,
}

impl Schedule {
    pub fn open(places: &Places) -> Result<Self> {
        let path = path_of(places);
        Self::connect(&path)
            .map(|database| Self { database, places: places.clone() })
            .with_context(|| format!("cannot use {}", path.display()))
    }

    /// `None` if this folder has never had a job. Looking leaves nothing behind.
    pub fn existing(places: &Places) -> Result<Option<Self>> {
        Self::exists(places).then(|| Self::open(places)).transpose()
    }

    pub fn exists(places: &Places) -> bool {
        path_of(places).exists()
    }

    pub async fn until_it_exists(places: &Places, interval: std::time::Duration) {
        crate::platform::until_exists(&path_of(places), interval).await;
    }

    fn connect(path: &Path) -> Result<Connection> {
        let database = database::open(path, &SCHEMA)?;
        // A claim that a power cut took back would be a slot fired twice.
        database.pragma_update(None, "synchronous", "FULL")?;
        Ok(database)
    }

    pub fn add(&mut self, prompt: &str, when: &When, rights: &Rights, now: i64) -> Result<JobCard> {
        ensure!(!prompt.trim().is_empty(), "a job needs a prompt");
        ensure!(
            prompt.len() <= MAX_PROMPT_BYTES,
            "a job's prompt is at most {}",
            format::bytes(MAX_PROMPT_BYTES as u64)
        );
        ensure!(current_jobs(&self.database)?.len() < MOST_JOBS, "a folder has at most {MOST_JOBS} jobs; remove one");
        self.database.execute(
            "INSERT INTO jobs (prompt, schedule, rights, state, since, next) VALUES (?, ?, ?, 'active', ?, ?)",
            params![prompt.trim(), serde_json::to_string(when)?, serde_json::to_string(rights)?, now, when.first(now)],
        )?;
        self.card(&job(&self.database, self.database.last_insert_rowid())?)
    }

    /// Returns what to tell whoever asked.
    pub fn change(&mut self, id: i64, change: JobChange, now: i64) -> Result<String> {
        let transaction = self.database.transaction()?;
        let mut job = job(&transaction, id)?;
        let state = job.state.name();
        let done = match change {
            JobChange::Pause => {
                ensure!(job.state == JobState::Active, "job {id} is {state}");
                (job.state, job.since) = (JobState::Paused, now);
                format!("Paused job {id}")
            }
            JobChange::Resume => {
                ensure!(matches!(job.state, JobState::Paused | JobState::Retired), "job {id} is {state}");
                (job.state, job.since, job.failures, job.next) = (JobState::Active, now, 0, job.when.first(now));
                transaction.execute("UPDATE jobs SET news = NULL WHERE id = ?", [id])?;
                format!("Job {id} runs next at {}", format::times(job.next.as_slice()))
            }
            JobChange::RunNow => {
                ensure!(job.state.is_current(), "job {id} is {state}");
                job.wanted_now = true;
                format!("Job {id} is due now")
            }
            JobChange::Remove => {
                transaction.execute("DELETE FROM jobs WHERE id = ?", [id])?;
                format!("Removed job {id}")
            }
        };
        save(&transaction, &job)?;
        transaction.commit()?;
        Ok(done)
    }

    pub fn has(&self, id: i64) -> Result<bool> {
        Ok(self.database.prepare_cached("SELECT 1 FROM jobs WHERE id = ?")?.exists([id])?)
    }

    /// The current ones first, and then the history, the latest first.
    pub fn cards(&mut self, now: i64) -> Result<Vec<JobCard>> {
        self.tidy(now)?;
        let history = jobs(&self.database, "state NOT IN ('active', 'paused') ORDER BY since DESC")?;
        current_jobs(&self.database)?.iter().chain(&history).map(|job| self.card(job)).collect()
    }

    /// The latest first. A removed job's stay.
    pub fn runs(&self, job: Option<i64>, most: usize) -> Result<Vec<JobRun>> {
        let which =
            if job.is_some() { "job = ?1 ORDER BY slot DESC" } else { "?1 IS NULL ORDER BY started DESC, slot DESC" };
        let mut query = self.database.prepare_cached(&format!("SELECT * FROM runs WHERE {which} LIMIT ?2"))?;
        let runs = query.query_map(params![job, i64::try_from(most).unwrap_or(i64::MAX)], run_in)?;
        Ok(runs.collect::<Result<_, _>>()?)
    }

    /// What has happened to jobs that the user has yet to be told. With `take`, this counts as telling.
    pub fn news(&mut self, take: bool) -> Result<Vec<String>> {
        let transaction = self.database.transaction()?;
        let told = transaction
            .prepare("SELECT news FROM jobs WHERE news IS NOT NULL")?
            .query_map([], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        if take {
            transaction.execute("UPDATE jobs SET news = NULL WHERE news IS NOT NULL", [])?;
        }
        transaction.commit()?;
        Ok(told)
    }

    fn card(&self, job: &Job) -> Result<JobCard> {
        Ok(JobCard {
            id: job.id,
            prompt: job.prompt.clone(),
            schedule: job.when.describe(),
            state: job.state,
            next: job.upcoming(),
            allowance: job.rights.describe(),
            last: self.runs(Some(job.id), 1)?.pop(),
        })
    }
}

fn path_of(places: &Places) -> PathBuf {
    places.project_data().join("jobs.db")
}

pub(super) fn job(database: &Connection, id: i64) -> Result<Job> {
    jobs(database, &format!("id = {id}"))?.pop().with_context(|| format!("this folder has no job {id}"))
}

pub(super) fn current_jobs(database: &Connection) -> Result<Vec<Job>> {
    jobs(database, "state IN ('active', 'paused') ORDER BY id")
}

fn jobs(database: &Connection, condition: &str) -> Result<Vec<Job>> {
    let read = |row: &Row| {
        let (id, text) = (row.get("id")?, |column| row.get::<_, String>(column));
        let (state, damaged) = (text("state")?, || format!("the record of job {id} is damaged"));
        Ok(Job {
            id,
            prompt: text("prompt")?,
            when: serde_json::from_str(&text("schedule")?).with_context(damaged)?,
            rights: serde_json::from_str(&text("rights")?).with_context(damaged)?,
            state: JobState::ALL.into_iter().find(|it| it.name() == state).with_context(damaged)?,
            since: row.get("since")?,
            next: row.get("next")?,
            failures: row.get("failures")?,
            wanted_now: row.get("wanted_now")?,
        })
    };
    database.prepare(&format!("SELECT * FROM jobs WHERE {condition}"))?.query_and_then([], read)?.collect()
}

pub(super) fn save(database: &Connection, job: &Job) -> Result<()> {
    database.execute(
        "UPDATE jobs SET state = ?, since = ?, next = ?, failures = ?, wanted_now = ? WHERE id = ?",
        params![job.state.name(), job.since, job.next, job.failures, job.wanted_now, job.id],
    )?;
    Ok(())
}

fn run_in(row: &Row) -> rusqlite::Result<JobRun> {
    let (outcome, spent): (String, Option<String>) = (row.get("outcome")?, row.get("spent")?);
    Ok(JobRun {
        job: row.get("job")?,
        slot: row.get("slot")?,
        outcome: RunOutcome::ALL.into_iter().find(|it| it.name() == outcome).unwrap_or(RunOutcome::Interrupted),
        slots: row.get("slots")?,
        started: row.get("started")?,
        duration_ms: row.get("duration_ms")?,
        session: row.get("session")?,
        spent: spent.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default(),
        message: row.get("message")?,
    })
}
