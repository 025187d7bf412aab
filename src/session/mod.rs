//! Sessions on disk: append-only logs with one writer each, the tree in a log, and an index of them all.

mod bulk_writer;
pub mod database;
pub mod export;
pub mod history;
mod index;
mod live;
mod log;
mod log_loader;
mod log_reader;
mod notices;
mod outline;
mod packing;
mod races;
mod recorder;
mod rewind_target;
mod shape;
mod snapshot;
mod step_changes;
mod step_numbers;
mod store;
mod summary;
mod tree;

pub use bulk_writer::BulkLogWriter;
pub use index::SessionIndex;
pub use live::{LiveClaim, LiveSession, PROGRAM_VERSION, list_with_states, mark_states};
pub use log::{SessionInUseError, SessionLog, id_from_path};
pub use notices::{NoticeKind, SessionNotice};
pub use outline::outline;
pub use races::{branch_entries, entries_outside_branches, races};
pub use recorder::SessionRecorder;
pub use rewind_target::{RewindPoint, resolve_destination};
pub use shape::TreeShape;
pub use snapshot::SessionSnapshot;
pub use step_changes::StepChanges;
pub use step_numbers::StepNumbers;
pub use store::{
    SessionSelector, create, create_for_scheduled_job, delete, find, fork, log_path, log_paths, open, rename,
};
pub use summary::MAX_TITLE_COLUMNS;
pub use tree::{AncestryKind, SessionTree, TreeRoute, logged_folders};

/// The time of an entry that is written now.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
