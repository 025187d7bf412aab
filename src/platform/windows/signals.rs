//! Listens for Ctrl+C, Ctrl+Break and the closing of the console.
//!
//! Windows forgets a process's handlers when it changes consoles, and tokio installs its own only once.

use std::io;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::watch;
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};

use super::win32::check;
use crate::platform::Termination;

static LATEST: LazyLock<watch::Sender<Termination>> = LazyLock::new(|| watch::Sender::new(Termination::Requested));
pub(super) static IGNORES_INTERRUPTS: AtomicBool = AtomicBool::new(false);

pub struct TerminationSignals(watch::Receiver<Termination>);

impl TerminationSignals {
    pub fn listen() -> io::Result<Self> {
        let receiver = LATEST.subscribe();
        install_handler()?;
        Ok(Self(receiver))
    }

    pub async fn recv(&mut self) -> Termination {
        // The sender is never dropped.
        let _ = self.0.changed().await;
        *self.0.borrow_and_update()
    }

    /// Whether one has come since the last call.
    pub(super) fn take(&mut self) -> bool {
        self.0.borrow_and_update().has_changed()
    }
}

/// If it is there twice, the first takes every event.
pub(super) fn install_handler() -> io::Result<()> {
    // SAFETY: `handle` has the signature that the system calls, and may run on any thread.
    check(unsafe { SetConsoleCtrlHandler(Some(handle), 1) })
}

/// The system runs this on a new thread.
extern "system" fn handle(event: u32) -> i32 {
    if matches!(event, CTRL_C_EVENT | CTRL_BREAK_EVENT) {
        if !IGNORES_INTERRUPTS.load(Ordering::SeqCst) {
            LATEST.send_replace(Termination::Requested);
        }
        return 1;
    }
    LATEST.send_replace(Termination::Hangup);
    // The process is ended when this returns, or else after five seconds. It needs them to wind its work down.
    loop {
        std::thread::park();
    }
}
