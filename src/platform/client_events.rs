//! What a client learns from the system. Each variant is there for all systems, though not all of them can give it.

use super::Connection;
use super::host::{EndSignal, HostProcess};

/// The process in which `host::start` has returned, with its end of their connection.
pub enum HostStart {
    InClient(HostProcess, Connection),
    #[cfg_attr(windows, expect(dead_code))]
    InHost(Connection),
}

/// What ended a client's wait.
#[cfg_attr(windows, expect(dead_code))]
pub enum Wakeup {
    Readable,
    Timeout,
    Resized,
    SuspendRequested,
    EndRequested(EndSignal),
}
