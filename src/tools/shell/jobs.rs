//! Process groups that outlived their call. They are listed, logged, and ended with the session.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::execution::Execution;
use crate::process::describe;
use crate::protocol::{Event, Events, Job};
use crate::tools::lock;

pub struct Jobs {
    slots: Mutex<Vec<Slot>>,
    events: Events,
}

struct Slot {
    job: Job,
    stop: CancellationToken,
    task: Option<JoinHandle<()>>,
    model_was_told: bool,
}

impl Jobs {
    pub fn new(events: Events) -> Self {
        Self { slots: Mutex::default(), events }
    }

    pub(super) fn next_number(&self) -> u32 {
        lock(&self.slots).last().map_or(1, |slot| slot.job.number + 1)
    }

    pub(super) async fn adopt(self: &Arc<Self>, command: &str, log: PathBuf, execution: Execution) {
        let job = Job { number: self.next_number(), command: command.to_owned(), log, ending: None };
        let stop = CancellationToken::new();
        let task = tokio::spawn(self.clone().watch(job.number, execution, stop.clone()));
        lock(&self.slots).push(Slot { job, stop, task: Some(task), model_was_told: false });
        self.announce().await;
    }

    pub fn stop(&self, number: u32) {
        lock(&self.slots).iter().filter(|slot| slot.job.number == number).for_each(|slot| slot.stop.cancel());
    }

    pub async fn stop_all(&self) {
        let stop = |slot: &mut Slot| {
            slot.stop.cancel();
            slot.task.take()
        };
        let tasks: Vec<_> = lock(&self.slots).iter_mut().filter_map(stop).collect();
        futures_util::future::join_all(tasks).await;
    }

    /// A sentence for each job that has ended since the model was last told.
    pub fn take_news(&self) -> Vec<String> {
        let news = |slot: &mut Slot| {
            let ending = slot.job.ending.as_ref().filter(|_| !slot.model_was_told)?;
            slot.model_was_told = true;
            Some(format!("Job {} has ended ({ending}). Log: {}", slot.job.number, slot.job.log.display()))
        };
        lock(&self.slots).iter_mut().filter_map(news).collect()
    }

    async fn watch(
        self: Arc<Self>,
        number: u32,
        Execution { mut group, mut reader }: Execution,
        stop: CancellationToken,
    ) {
        let keep_reading = async {
            reader.read_to_end().await;
            std::future::pending().await
        };
        let exit = tokio::select! {
            exit = group.emptied() => exit.ok(),
            () = stop.cancelled() => None,
            never = keep_reading => never,
        };
        group.terminate().await;
        reader.finish();
        if let Some(slot) = lock(&self.slots).iter_mut().find(|slot| slot.job.number == number) {
            slot.job.ending = Some(exit.map_or_else(|| "stopped".to_owned(), describe));
        }
        self.announce().await;
    }

    async fn announce(&self) {
        let jobs = lock(&self.slots).iter().map(|slot| slot.job.clone()).collect();
        self.events.send(Event::Jobs(jobs)).await;
    }
}
