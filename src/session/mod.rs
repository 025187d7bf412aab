//! Sessions on disk: append-only logs with one writer each, the tree in a log, and an index of them all.

mod card;
mod catalogue;
pub mod database;
mod destination;
pub mod export;
pub mod history;
mod log;
mod outline;
mod records;
mod store;
mod tree;

pub use catalogue::Catalogue;
pub use destination::{Place, locate};
pub use log::{InUse, SessionLog, id_of};
pub use outline::{outline, siblings};
pub use store::{Selection, create, create_for_job, delete, find, fork, logs, open, path_of, rename};
pub use tree::{Lineage, Route, Tree};

/// The time of an entry that is written now.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
