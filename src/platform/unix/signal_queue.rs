//! Catches signals without a thread or a runtime, for a process that does little else and may have to fork again.

use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::Signal;

use super::socket::Connection;
use crate::platform::client_events::Wakeup;

const SIGNALS: [Signal; 6] = [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT, Signal::TSTP, Signal::WINCH];

/// Where the handler writes the number of each signal.
static QUEUE: AtomicI32 = AtomicI32::new(-1);

/// Only one may exist at a time. Dropping it gives the signals their earlier handling back.
pub struct SignalQueue {
    reader: UnixStream,
    _writer: UnixStream,
    earlier_handlers: Vec<(Signal, libc::sighandler_t)>,
}

/// A signal that asks a client to end.
pub struct EndSignal(pub(super) Signal);

impl SignalQueue {
    pub fn catch() -> io::Result<Self> {
        let (reader, writer) = UnixStream::pair()?;
        writer.set_nonblocking(true)?;
        QUEUE.store(writer.as_raw_fd(), Ordering::SeqCst);
        let handler = enqueue as extern "C" fn(libc::c_int) as libc::sighandler_t;
        // SAFETY: `enqueue` makes one async-signal-safe system call.
        let install = |signal: &Signal| (*signal, unsafe { libc::signal(signal.as_raw(), handler) });
        Ok(Self { reader, _writer: writer, earlier_handlers: SIGNALS.iter().map(install).collect() })
    }

    /// Waits for a signal, or for the connection to be readable. If both hold, the connection comes first.
    pub fn wait(&self, connection: &Connection, timeout: Option<Duration>) -> io::Result<Wakeup> {
        let timeout = timeout.map(super::timespec);
        let mut watched = [PollFd::new(connection, PollFlags::IN), PollFd::new(&self.reader, PollFlags::IN)];
        if retry_on_intr(|| poll(&mut watched, timeout.as_ref()))? == 0 {
            return Ok(Wakeup::Timeout);
        }
        if !watched[0].revents().is_empty() {
            return Ok(Wakeup::Readable);
        }
        let mut number = [0];
        (&self.reader).read_exact(&mut number)?;
        let signal = Signal::from_named_raw(number[0].into()).ok_or(io::ErrorKind::InvalidData)?;
        Ok(match signal {
            Signal::WINCH => Wakeup::Resized,
            Signal::TSTP => Wakeup::SuspendRequested,
            _ => Wakeup::EndRequested(EndSignal(signal)),
        })
    }
}

impl Drop for SignalQueue {
    fn drop(&mut self) {
        for (signal, handler) in &self.earlier_handlers {
            // SAFETY: this is the handling that the signal had before.
            unsafe { libc::signal(signal.as_raw(), *handler) };
        }
    }
}

extern "C" fn enqueue(signal: libc::c_int) {
    let number = signal as u8;
    // SAFETY: one byte is read from `number`. The descriptor is open for as long as this handler is installed.
    unsafe { libc::write(QUEUE.load(Ordering::SeqCst), (&raw const number).cast(), 1) };
}
