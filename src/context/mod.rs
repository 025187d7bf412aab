//! Turns a branch of the session log into a request that fits the model's context window.
//!
//! This module does no I/O and reads no clock, so the same entries always give the same bytes.

mod calibration;
mod edits;
pub mod ladder;
pub mod prompt;
mod rejection;
mod request;
mod token_counts;
mod view;

pub use calibration::{TokenCalibration, seems_truncated};
pub use edits::active_reductions;
pub use rejection::describe_added_since_accepted;
pub use request::{build_request, last_answered_request, latest_setup, pending_rewind_notes};
pub use token_counts::TokenCounts;
pub use view::{ContextItem, ContextItemContent, ContextView, wrap_in_note_tag};
