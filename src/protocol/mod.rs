//! The data that the layers exchange, and the channels between a front end and the worker. It has no clock and no
//! policy.

mod added_folders;
mod approval;
mod attach;
mod authorship;
mod bisect;
mod channels;
mod command;
mod context;
mod entry;
mod entry_body;
mod event;
mod files;
mod git;
mod inbox;
mod large_text;
mod lazy_body;
mod listing;
mod marketplace;
mod model_request;
mod query;
mod question;
mod race;
mod request_record;
mod revert;
mod review;
mod rules;
mod schedule;
mod setup;
mod subagent;
mod switching;
mod tool;
mod tree;
mod usage;

pub use added_folders::*;
pub use approval::*;
pub use attach::*;
pub use authorship::*;
pub use bisect::*;
pub use channels::*;
pub use command::*;
pub use context::*;
pub use entry::*;
pub use entry_body::*;
pub use event::*;
pub use files::*;
pub use git::*;
pub use inbox::*;
pub use large_text::*;
pub use listing::*;
pub use marketplace::*;
pub use model_request::*;
pub use query::*;
pub use question::*;
pub use race::*;
pub use request_record::*;
pub use revert::*;
pub use review::*;
pub use rules::*;
pub use schedule::*;
pub use setup::*;
pub use subagent::*;
pub use switching::*;
pub use tool::*;
pub use tree::*;
pub use usage::*;

/// For `skip_serializing_if`, so that stored records leave out fields that have their default.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
