//! What each command does. When it is done is the dispatcher's business.

pub mod attachments;
pub mod changes;
pub mod conversation;
mod lock_wait;
pub mod manage;
mod memories;
pub mod races;
pub mod schedule;
pub mod sessions;
pub mod setup;
