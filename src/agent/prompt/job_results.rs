//! Gives the model the results of scheduled jobs that the user has just been shown, so that they can be talked about.

use std::collections::HashSet;
use std::sync::Mutex;

use crate::agent::{Audience, Session, Turn};
use crate::i18n::msg;
use crate::process::{lock, run_blocking};
use crate::protocol::{InboxItem, Note};
use crate::schedule::{JobInbox, describe_for_model};
use crate::session::now;

/// The user pays for these without having asked, so they are few and short. The `cron` tool has the rest.
const MAX_RESULTS: u32 = 3;
const MAX_RESULT_BYTES: usize = 4 << 10;
const MAX_CHOSEN_RESULT_BYTES: usize = 64 << 10;
/// A program has no chat in which earlier results are shown at the start, so it gets those of the last hour.
const PROGRAM_LOOKS_BACK_MS: i64 = 3_600_000;

/// Which items of the inbox the model has been given since the worker started.
pub struct GivenJobResults {
    started: i64,
    items: Mutex<HashSet<i64>>,
}

impl GivenJobResults {
    pub fn starting_now() -> Self {
        Self { started: now(), items: Mutex::default() }
    }
}

/// The notes that go with a message of the user's.
pub async fn notes_for(turn: &Turn) -> Vec<Note> {
    let session = &turn.session;
    let given = &session.services.job_results;
    let since = match session.audience {
        Audience::Person => given.started,
        Audience::Program => given.started - PROGRAM_LOOKS_BACK_MS,
        Audience::Script => return Vec::new(),
    };
    let paths = &session.settings().paths;
    if !session.is_users_own() || !JobInbox::exists(paths) {
        return Vec::new();
    }
    let paths = paths.clone();
    let read = run_blocking(move || JobInbox::with(&paths, |inbox| inbox.recent(since, MAX_RESULTS)));
    // The user is told of an inbox that cannot be read by the task that watches it.
    let Some(Ok(mut items)) = turn.cancel.run_until_cancelled(read).await else { return Vec::new() };
    items.retain(|item| lock(&given.items).insert(item.id));
    items.iter().rev().map(|item| Note::new(Note::JOB_RESULT, describe_for_model(item, MAX_RESULT_BYTES))).collect()
}

/// Has an item that the user chose go with the next request.
pub fn attach(session: &Session, item: &InboxItem) {
    lock(&session.services.job_results.items).insert(item.id);
    let note = Note::new(Note::JOB_RESULT, describe_for_model(item, MAX_CHOSEN_RESULT_BYTES));
    let heading = item.heading(&session.settings().paths.workspace);
    session.inbox.add_note(note.with_notice(msg!("schedule-result-attached", heading = heading)));
}
