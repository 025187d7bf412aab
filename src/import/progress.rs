//! Says how far an import has come, and stops it on request.

use anyhow::{Result, ensure};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::i18n::msg;

/// Less than this is imported before anyone could read a progress bar.
const MIN_BYTES_SHOWN: u64 = 4 << 20;

/// Reading a source and writing its session each count as half of the work on it.
pub struct Progress {
    percent: watch::Sender<u64>,
    cancel: CancellationToken,
    total_bytes: u64,
    finished_bytes: u64,
    source_bytes: u64,
}

impl Progress {
    pub fn new(total_bytes: u64, percent: watch::Sender<u64>, cancel: CancellationToken) -> Self {
        Self { percent, cancel, total_bytes, finished_bytes: 0, source_bytes: 0 }
    }

    /// For work that nobody watches or stops.
    pub fn unseen() -> Self {
        Self::new(0, watch::Sender::new(0), CancellationToken::new())
    }

    pub fn begin_source(&mut self, bytes: u64) {
        self.finished_bytes += self.source_bytes;
        self.source_bytes = bytes;
    }

    /// It fails once the import has been stopped.
    pub fn reading(&self, bytes_read: u64) -> Result<()> {
        self.report(bytes_read.min(self.source_bytes) / 2)
    }

    /// It fails once the import has been stopped.
    pub fn writing(&self, steps_written: usize, steps: usize) -> Result<()> {
        let half = self.source_bytes / 2;
        self.report(half + half.saturating_mul(steps_written as u64) / steps.max(1) as u64)
    }

    fn report(&self, bytes_of_source: u64) -> Result<()> {
        ensure!(!self.cancel.is_cancelled(), msg!("import-stopped", count = 0));
        if self.total_bytes >= MIN_BYTES_SHOWN {
            let percent = (self.finished_bytes + bytes_of_source).saturating_mul(100) / self.total_bytes;
            if percent > *self.percent.borrow() {
                self.percent.send_replace(percent);
            }
        }
        Ok(())
    }
}
