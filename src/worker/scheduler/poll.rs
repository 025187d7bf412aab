//! One look at the stores of all folders, which claims the jobs that are due. It blocks.
//!
//! A store is opened only if it has changed or something in it is due, so many folders cost little while nothing happens.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::Result;

use super::folder_setup::{FolderSetup, SchedulerHost};
use crate::agent::Audience;
use crate::config::Paths;
use crate::i18n::{Message, msg};
use crate::process::lock;
use crate::schedule::{ClaimedJobRun, DatabaseStamp, ScheduledJob, ScheduledJobStore, folders};
use crate::session::{SessionLog, now};

const MAX_RUNS_AT_ONCE: usize = 3;
/// Reminders are counted apart, so that none waits for a model.
const MAX_REMINDERS_AT_ONCE: usize = 4;
/// A crash, a folder that is back and a key that was added all leave the store as it was.
const MAX_UNOPENED_MS: i64 = 60_000;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct JobKey {
    folder: PathBuf,
    id: i64,
    is_reminder: bool,
}

pub struct PollRequest {
    pub running: HashSet<JobKey>,
    /// The jobs that are not to be claimed again.
    pub skipped: HashSet<JobKey>,
    pub is_detached: bool,
    pub opens_every_store: bool,
}

#[derive(Default)]
pub struct SchedulePoll {
    /// For a user who has never had a job, nothing ticks.
    pub has_had_jobs: bool,
    pub due: Vec<DueRun>,
    pub next_due: Option<i64>,
    /// The jobs that are running here and have been removed meanwhile.
    pub removed: Vec<JobKey>,
    /// Only those that the last look at the same folder did not give.
    pub warnings: Vec<Message>,
}

pub struct DueRun {
    pub key: JobKey,
    pub paths: Paths,
    pub claim: ClaimedJobRun,
    pub log: SessionLog,
    /// A reminder needs none, and fires even if its folder has gone.
    pub setup: Option<FolderSetup>,
}

pub struct JobPoller {
    host: SchedulerHost,
    folders: Mutex<HashMap<PathBuf, FolderState>>,
}

/// What was found when a folder's store was last opened.
#[derive(Default)]
struct FolderState {
    stamp: DatabaseStamp,
    opened: i64,
    next_due: Option<i64>,
    /// Whether a job that could run was left unclaimed, or the store could not be read.
    must_retry: bool,
    warnings: Vec<Message>,
}

impl JobPoller {
    pub fn new(host: SchedulerHost) -> Self {
        Self { host, folders: Mutex::default() }
    }

    pub fn poll(&self, request: &PollRequest) -> SchedulePoll {
        let here = &self.host.settings.paths;
        let mut poll = SchedulePoll { has_had_jobs: true, ..SchedulePoll::default() };
        let mut states = lock(&self.folders);
        for folder in folders::all(here) {
            let state = states.entry(folder.workspace.clone()).or_default();
            let stamp = ScheduledJobStore::stamp(&folder);
            if request.opens_every_store || state.is_outdated(stamp, now()) {
                let found = ScheduledJobStore::with(&folder, |store| self.look(&folder, store, request, &mut poll));
                let found = found.unwrap_or_else(|error| FolderState {
                    must_retry: true,
                    warnings: vec![msg!("worker-jobs-cannot-run", cause = error)],
                    ..FolderState::default()
                });
                let new_warnings = found.warnings.iter().filter(|warning| !state.warnings.contains(*warning));
                poll.warnings.extend(new_warnings.map(|warning| folders::label(&folder, here, warning.clone())));
                *state = FolderState { stamp, opened: now(), ..found };
            }
            poll.next_due = poll.next_due.into_iter().chain(state.next_due).min();
        }
        poll
    }

    fn look(
        &self,
        folder: &Paths,
        store: &mut ScheduledJobStore,
        request: &PollRequest,
        poll: &mut SchedulePoll,
    ) -> Result<FolderState> {
        for key in request.running.iter().filter(|key| key.folder == folder.workspace) {
            if !store.contains(key.id)? {
                poll.removed.push(key.clone());
            }
        }
        if request.is_detached {
            return Ok(FolderState { must_retry: true, ..FolderState::default() });
        }
        let now = now();
        store.recover_and_retire(now)?;
        let is_free = |job: &ScheduledJob| {
            let key = JobKey::new(folder, job);
            !request.running.contains(&key) && !request.skipped.contains(&key)
        };
        let mut state = FolderState::default();
        let mut due = store.due_jobs(now)?;
        due.retain(is_free);
        if !due.is_empty() {
            let setup = self.host.setup_for(folder).map_err(Message::from);
            due.retain(|job| self.may_run(job, &setup, &mut state.warnings));
            let claimed = claim(folder, store, &due, setup.ok(), request, poll)?;
            state.must_retry = claimed < due.len();
        }
        state.next_due = store.next_due_after(now)?;
        state.warnings.extend(store.pending_notices(self.host.audience == Audience::Person)?);
        Ok(state)
    }

    /// A job that cannot run here stays due, since another instance may have what it lacks.
    fn may_run(&self, job: &ScheduledJob, setup: &Result<FolderSetup, Message>, warnings: &mut Vec<Message>) -> bool {
        let is_left_to_service = setup.as_ref().is_ok_and(|setup| !setup.settings().cron.enabled);
        if is_left_to_service && self.host.audience == Audience::Person {
            return false;
        }
        let Some(permissions) = &job.permissions else { return true };
        // The demo neither spends on a real model nor stands in for one.
        let lacks_a_model =
            |setup: &FolderSetup| setup.settings().default_model().is_demo() && permissions.needs_a_real_model();
        let cause = match setup {
            Ok(setup @ FolderSetup::Own(_)) => return !lacks_a_model(setup),
            _ if self.host.is_demo() => return false,
            Ok(setup @ FolderSetup::Other { warnings: about_folder, .. }) if lacks_a_model(setup) => {
                let no_model = msg!("schedule-folder-has-no-model");
                about_folder.iter().fold(no_model, Message::because)
            }
            Ok(FolderSetup::Other { .. }) => return true,
            Err(cause) => cause.clone(),
        };
        warnings.push(msg!("schedule-job-waits", job = job.id, cause = cause));
        false
    }
}

/// Claims as many of `jobs` as there is room for, and returns how many that were.
fn claim(
    folder: &Paths,
    store: &mut ScheduledJobStore,
    jobs: &[ScheduledJob],
    setup: Option<FolderSetup>,
    request: &PollRequest,
    poll: &mut SchedulePoll,
) -> Result<usize> {
    let count_before = poll.due.len();
    for (is_reminder, limit) in [(true, MAX_REMINDERS_AT_ONCE), (false, MAX_RUNS_AT_ONCE)] {
        let wanted: HashSet<_> = jobs.iter().filter(|job| job.is_reminder() == is_reminder).map(|job| job.id).collect();
        let under_way = request.running.iter().chain(poll.due.iter().map(|due| &due.key));
        let room = limit.saturating_sub(under_way.filter(|key| key.is_reminder == is_reminder).count());
        if wanted.is_empty() || room == 0 {
            continue;
        }
        for (claim, log) in store.claim_due(now(), room, |job| wanted.contains(&job.id))? {
            let key = JobKey::new(folder, &claim.job);
            poll.due.push(DueRun { key, paths: folder.clone(), claim, log, setup: setup.clone() });
        }
    }
    Ok(poll.due.len() - count_before)
}

impl JobKey {
    fn new(folder: &Paths, job: &ScheduledJob) -> Self {
        Self { folder: folder.workspace.clone(), id: job.id, is_reminder: job.is_reminder() }
    }
}

impl FolderState {
    fn is_outdated(&self, stamp: DatabaseStamp, now: i64) -> bool {
        self.must_retry
            || stamp.may_differ_from(self.stamp)
            || self.next_due.is_some_and(|due| due <= now)
            || (now - self.opened).abs() >= MAX_UNOPENED_MS
    }
}
