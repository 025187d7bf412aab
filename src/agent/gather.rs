//! Lets a fast stream's deltas gather in the socket. Waking for each one costs more than all that is done with it.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

/// Well under a frame.
const PAUSE: Duration = Duration::from_millis(12);
/// A short reply is not held up at all.
const SETTLED_AFTER: Duration = Duration::from_millis(300);
/// Below this the delta was already there, and above it pausing would add wake-ups.
const GAPS: std::ops::Range<Duration> = Duration::from_micros(300)..Duration::from_millis(6);

pub fn is_worth_it(streaming_for: Duration, waited: Duration) -> bool {
    streaming_for > SETTLED_AFTER && GAPS.contains(&waited)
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
