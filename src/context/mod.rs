//! From the log to a request that fits. No I/O and no clock: the same entries always give the same bytes.

mod calibration;
mod edits;
pub mod ladder;
mod projection;
pub mod prompt;
mod rejection;
mod sheet;
mod view;

pub use calibration::{Calibration, seems_truncated};
pub use edits::in_force;
pub use projection::{latest_setup, request, untold_rewind_notes};
pub use rejection::news_since_accepted;
pub use sheet::Sheet;
pub use view::{Item, Part, View, tagged};
