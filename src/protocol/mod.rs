//! What the layers say to each other. Data, and the link that carries it: no clock and no policy.

mod bulk;
mod context;
mod entry;
mod event;
mod files;
mod guard;
mod link;
mod listing;
mod query;
mod request;
mod schedule;
mod team;
mod tool;
mod tree;
mod usage;

pub use bulk::*;
pub use context::*;
pub use entry::*;
pub use event::*;
pub use files::*;
pub use guard::*;
pub use link::*;
pub use listing::*;
pub use query::*;
pub use request::*;
pub use schedule::*;
pub use team::*;
pub use tool::*;
pub use tree::*;
pub use usage::*;
