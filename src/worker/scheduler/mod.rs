//! Fires the user's scheduled jobs, whichever folder they belong to.
//!
//! `poll` claims what is due, `run` carries it out in the job's own folder, and `delivery` records how it ended. A front
//! end learns of that from `inbox_watch`, in the same way whether this process ran the job or another.

mod delivery;
mod denials;
mod folder_setup;
mod inbox_watch;
mod poll;
mod run;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

pub use self::folder_setup::SchedulerHost;
use self::poll::{DueRun, JobKey, JobPoller, PollRequest, SchedulePoll};
use crate::agent::Audience;
use crate::i18n::msg;
use crate::process::run_blocking;
use crate::protocol::{Event, EventSender, ScreenLink};
use crate::relocation;
use crate::schedule::folders;
use crate::session::now;

/// The stores are polled because other instances change them too, and a timer does not count the time that a laptop sleeps.
const POLL_INTERVAL_ON_SCREEN: Duration = Duration::from_secs(5);
const POLL_INTERVAL_AS_SERVICE: Duration = Duration::from_secs(1);
/// A look at a store takes milliseconds unless it is locked, and that is not worth holding up the exit for.
const MAX_WAIT_AT_EXIT: Duration = Duration::from_secs(1);

pub struct Scheduler {
    pub host: SchedulerHost,
    pub events: EventSender,
    /// It is notified when this instance may have changed the schedule.
    pub wake: Arc<Notify>,
    /// The scheduler notifies it when it has put something in the inbox.
    pub delivered: Notify,
    /// While it is detached no job is started, since the process ends with the session's own work.
    pub screen: Option<ScreenLink>,
}

impl Scheduler {
    /// Until `stop`, tells a front end what arrives in the inbox. A screen also fires the jobs.
    pub async fn serve_front_end(&self, stop: &CancellationToken) {
        let SchedulerHost { settings, audience, .. } = &self.host;
        if !audience.can_answer() {
            return;
        }
        let started = now();
        for warning in relocation::register_job_folders_once(&settings.paths).await {
            self.events.warn(warning);
        }
        // A user who has never had a job stays here, where nothing ticks.
        while !folders::any(&settings.paths) {
            tokio::select! {
                () = folders::wait_for_first(&settings.paths, POLL_INTERVAL_ON_SCREEN) => {}
                () = self.wake.notified() => {}
                () = stop.cancelled() => return,
            }
        }
        let fire = async {
            if *audience == Audience::Person && settings.cron.enabled {
                self.serve(stop, false).await;
            }
        };
        tokio::join!(fire, stop.run_until_cancelled(inbox_watch::watch(self, started)));
    }

    /// Ends once `stop` has fired and the runs have been recorded, or with `once` when what is due now has run.
    pub async fn serve(&self, stop: &CancellationToken, once: bool) {
        let poller = Arc::new(JobPoller::new(self.host.clone()));
        let mut runs = FuturesUnordered::new();
        let mut cancel_by_job: HashMap<JobKey, CancellationToken> = HashMap::new();
        let mut already_run = HashSet::new();
        let mut was_woken = false;
        while !stop.is_cancelled() {
            let request = PollRequest {
                running: cancel_by_job.keys().cloned().collect(),
                skipped: already_run.clone(),
                is_detached: self.screen.as_ref().is_some_and(|screen| !screen.is_attached()),
                opens_every_store: std::mem::take(&mut was_woken),
            };
            let mut poll = tokio::select! {
                poll = self.poll(&poller, request) => poll,
                () = stop.cancelled().then(|()| tokio::time::sleep(MAX_WAIT_AT_EXIT)) => break,
            };
            for warning in &poll.warnings {
                self.events.warn(warning);
                self.events.send_now(Event::ListsChanged);
            }
            for cancel in poll.removed.iter().filter_map(|job| cancel_by_job.get(job)) {
                cancel.cancel();
            }
            for due in std::mem::take(&mut poll.due) {
                let cancel = stop.child_token();
                cancel_by_job.insert(due.key.clone(), cancel.clone());
                if once {
                    already_run.insert(due.key.clone());
                }
                runs.push(self.run_and_deliver(due, cancel));
            }
            if once && runs.is_empty() {
                return;
            }
            tokio::select! {
                Some(job) = runs.next() => {
                    cancel_by_job.remove(&job);
                }
                () = self.wait_for_next_poll(&poll) => {}
                () = self.wake.notified() => was_woken = true,
                () = stop.cancelled() => {}
            }
        }
        while runs.next().await.is_some() {}
    }

    async fn run_and_deliver(&self, due: DueRun, cancel: CancellationToken) -> JobKey {
        let DueRun { key, paths, claim, log, setup } = due;
        self.events.send_now(Event::ListsChanged);
        // A turn's future is large, and a scheduler that has nothing to run should not hold room for one.
        let summary = Box::pin(run::run(&claim, &paths, setup, log, &cancel)).await;
        delivery::deliver(self, paths, claim, summary, &cancel).await;
        key
    }

    async fn poll(&self, poller: &Arc<JobPoller>, request: PollRequest) -> SchedulePoll {
        if !folders::any(&self.host.settings.paths) {
            return SchedulePoll::default();
        }
        let poller = poller.clone();
        run_blocking(move || Ok(poller.poll(&request))).await.unwrap_or_else(|error| SchedulePoll {
            has_had_jobs: true,
            warnings: vec![msg!("worker-jobs-cannot-run", cause = error)],
            ..SchedulePoll::default()
        })
    }

    async fn wait_for_next_poll(&self, last: &SchedulePoll) {
        let interval =
            if self.host.audience == Audience::Person { POLL_INTERVAL_ON_SCREEN } else { POLL_INTERVAL_AS_SERVICE };
        if !last.has_had_jobs {
            return folders::wait_for_first(&self.host.settings.paths, interval).await;
        }
        let until_due = last.next_due.map(|due| Duration::from_millis(u64::try_from(due - now()).unwrap_or(0)));
        tokio::time::sleep(until_due.unwrap_or(interval).min(interval)).await;
    }
}
