//! The agent: a [`Turn`] works on a [`Session`] in a [`Workspace`]. It knows no wire format, no vendor and no screen.
//!
//! The three types hold state and little else. What is done with them is in plain functions, a folder for each job.

pub mod actions;
mod compaction;
mod diagnostics;
pub mod model;
pub mod prompt;
pub mod race;
mod request;
mod services;
mod session;
mod subagent;
mod tool_calls;
pub mod turn;
mod workspace;

pub use prompt::git_status::EarlyGitStatus;
pub use services::SharedServices;
pub use session::{ActiveSession, Audience, PendingSessionChange, Session, SessionChange, SessionOptions};
pub use turn::{Turn, TurnInput};
pub use workspace::Workspace;

use crate::i18n::{Message, msg};

/// The error of something that Esc ended before it was done.
fn stopped() -> Message {
    msg!("agent-stopped")
}
