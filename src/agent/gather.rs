//! Lets a fast stream's deltas gather in the socket. Waking for each one costs more than all that is done with it.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

/// Well under a frame.
const PAUSE: Duration = Duration::from_millis(12);
/// A short reply is not held up at all.
const SETTLED_AFTER: Duration = Duration::from_millis(300);
/// Outside these gaps, pausing would save no wake-ups.
const GAPS: std::ops::Range<Duration> = Duration::from_micros(300)..Duration::from_millis(6);

#[derive(Default)]
pub struct Gatherer {
    sleeps: u64,
}

impl Gatherer {
    /// To be asked after each delta. Unless the runtime slept for it, more may be waiting, and a busy machine must not fall behind.
    pub fn is_worth_it(&mut self, streaming_for: Duration, waited: Duration) -> bool {
        let sleeps = Handle::current().metrics().worker_park_count(0);
        let has_slept = std::mem::replace(&mut self.sleeps, sleeps) != sleeps;
        has_slept && streaming_for > SETTLED_AFTER && GAPS.contains(&waited)
    }
}

/// Holds the whole thread, since the runtime wakes for a socket whether or not anyone reads it. Esc ends it at once.
pub fn pause(cancel: &CancellationToken) {
    let (waker, mut cancelled) = (Waker::from(Arc::new(Unpark(thread::current()))), pin!(cancel.cancelled()));
    if cancelled.as_mut().poll(&mut Context::from_waker(&waker)).is_pending() {
        thread::park_timeout(PAUSE);
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

#[cfg(test)]
#[tokio::test]
async fn deltas_that_are_already_there_are_never_held_up() {
    let (mut gatherer, long, gap) = (Gatherer::default(), Duration::from_secs(1), Duration::from_millis(1));
    gatherer.is_worth_it(long, gap);
    tokio::task::yield_now().await;
    assert!(!gatherer.is_worth_it(long, gap));
    while !gatherer.is_worth_it(long, gap) {
        tokio::time::sleep(gap).await;
    }
    assert!(!gatherer.is_worth_it(long, gap));
}
