//! What requests cost: a session's ledger, the book of all sessions, and the caps on both.

mod book;
mod budget;
mod ledger;
mod report;
mod tab;

pub use book::{Book, Posting};
pub use budget::{Budget, unenforceable};
pub use ledger::Ledger;
pub use report::{group, local_day};
pub use tab::Tab;

use crate::protocol::{Price, Quote, Usage};

/// The price of a prompt if its first `cacheable` tokens are still in the cache, and if they are not.
pub fn quote(tokens: u64, cacheable: u64, price: Option<Price>) -> Quote {
    // What misses is written to the cache, and where that costs nothing extra the two rates are the same.
    let with =
        |cache_read: u64| Some(price?.of(&Usage { cache_write: tokens - cache_read, cache_read, ..Usage::default() }));
    Quote { tokens, warm: with(cacheable.min(tokens)), cold: with(0) }
}
