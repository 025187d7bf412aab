//! What a request holds besides the conversation: the system prompt, the list of tools, and the notes that go with a
//! message.

pub(super) mod clock;
pub(super) mod documents;
pub(super) mod git_status;
pub mod instructions;
pub mod job_results;
pub(super) mod mentions;
pub(super) mod notes;
pub(super) mod recall;
pub mod setup;
pub(super) mod skills;
pub(super) mod tool_list;

/// A share of a model's window in bytes, at about four to a token, for a listing that must not crowd out the work.
fn listing_budget(context_window: u64, percent: u64) -> usize {
    const MIN_BYTES: u64 = 1000;
    const MAX_BYTES: u64 = 16_000;
    (context_window * percent / 100 * 4).clamp(MIN_BYTES, MAX_BYTES) as usize
}
