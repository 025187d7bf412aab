//! Tells whether a database may have changed, without opening it.

use std::path::Path;
use std::time::{Duration, SystemTime};

/// A file system's clock is coarse, so a file that was written this recently can change and keep its time.
const SETTLING_TIME: Duration = Duration::from_secs(2);

/// When a database was last written. Take it before reading, so that a write in between shows next time.
#[derive(Clone, Copy, Default)]
pub struct DatabaseStamp(Option<SystemTime>);

impl DatabaseStamp {
    pub(super) fn of(database: &Path) -> Self {
        // An empty write-ahead log only means that someone has the database open.
        let written = |path: &Path| path.metadata().ok().filter(|metadata| metadata.len() > 0)?.modified().ok();
        let latest = written(database).max(written(&database.with_extension("db-wal")));
        Self(latest.filter(|time| time.elapsed().is_ok_and(|age| age >= SETTLING_TIME)))
    }

    pub fn may_differ_from(self, earlier: Self) -> bool {
        self.0.is_none() || self.0 != earlier.0
    }
}
