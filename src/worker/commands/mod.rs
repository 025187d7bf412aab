//! What each command does. When it is done is the dispatcher's business.

pub mod attachments;
pub mod changes;
pub mod conversation;
pub mod inbox;
mod lock_wait;
pub mod manage;
pub mod marketplace;
mod memories;
pub mod races;
pub mod schedule;
pub mod sessions;
pub mod setup;
