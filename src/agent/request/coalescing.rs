//! Lets a fast stream's deltas gather in the socket. Waking for each one costs more than all that is done with it.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

/// This is half a frame of the screen.
const PAUSE: Duration = Duration::from_millis(20);
/// A short reply is not held up at all.
const MIN_STREAMING_TIME: Duration = Duration::from_millis(300);
/// With deltas closer together or further apart than this, pausing would save no wake-ups.
const GAPS: std::ops::Range<Duration> = Duration::from_micros(300)..Duration::from_millis(6);

/// Decides when a pause would save wake-ups.
#[derive(Default)]
pub struct DeltaCoalescer {
    /// How often the runtime had gone to sleep when this was last asked.
    sleeps: u64,
}

impl DeltaCoalescer {
    /// Ask this after each delta. Unless the runtime slept while waiting for it, more deltas may be waiting already,
    /// and a busy machine must not fall behind.
    pub fn should_pause(&mut self, streaming_for: Duration, waited: Duration) -> bool {
        let sleeps = Handle::current().metrics().worker_park_count(0);
        let has_slept = std::mem::replace(&mut self.sleeps, sleeps) != sleeps;
        has_slept && streaming_for > MIN_STREAMING_TIME && GAPS.contains(&waited)
    }
}

/// Parks the whole thread, since the runtime wakes for a socket whether or not anyone reads it. Esc ends the pause at
/// once, and so does any request from the front end.
pub fn pause(cancel: &CancellationToken) {
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut cancelled = pin!(cancel.cancelled());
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
    let mut coalescer = DeltaCoalescer::default();
    let long = Duration::from_secs(1);
    let gap = Duration::from_millis(1);
    coalescer.should_pause(long, gap);
    tokio::task::yield_now().await;
    assert!(!coalescer.should_pause(long, gap));
    while !coalescer.should_pause(long, gap) {
        tokio::time::sleep(gap).await;
    }
    assert!(!coalescer.should_pause(long, gap));
}
