//! What is spent outside any conversation, on embeddings, until the open session takes it into its log.

use std::sync::Mutex;

use tokio::sync::Notify;

use super::Book;
use crate::config::Places;
use crate::process::lock;
use crate::protocol::{RequestRecord, Tally};

/// What `usage --by session` shows when no session is open.
const NO_SESSION: &str = "knowledge";

pub struct Tab {
    book: Mutex<Book>,
    /// The open session, and what it has not logged yet.
    owed: Mutex<Option<(String, Vec<RequestRecord>)>>,
    pub grew: Notify,
}

impl Tab {
    pub fn new(places: &Places) -> Self {
        Self { book: Book::new(places).into(), owed: Mutex::default(), grew: Notify::new() }
    }

    pub fn open_for(&self, session: String) {
        *lock(&self.owed) = Some((session, Vec::new()));
    }

    pub fn today(&self, now: i64) -> Tally {
        lock(&self.book).today(now)
    }

    /// It is in the book at once, so that a crash loses no money.
    pub fn charge(&self, time: i64, record: RequestRecord) {
        let mut owed = lock(&self.owed);
        // With a full disk, storing what was paid for is about to fail too.
        let _ = lock(&self.book).post(time, owed.as_ref().map_or(NO_SESSION, |(session, _)| session), &record);
        let Some((_, records)) = owed.as_mut() else { return };
        // An ingest makes thousands of requests, and the log needs only their sum.
        match records
            .iter_mut()
            .find(|it| (&it.model, it.price, it.basis) == (&record.model, record.price, record.basis))
        {
            Some(sum) => sum.usage.input = sum.usage.input.saturating_add(record.usage.input),
            None => records.push(record),
        }
        self.grew.notify_one();
    }

    pub fn owed_by(&self, session: &str) -> Vec<Tally> {
        let owed = lock(&self.owed);
        owed.iter().filter(|(open, _)| open == session).flat_map(|(_, it)| it).map(RequestRecord::tally).collect()
    }

    pub fn settle(&self, session: &str) -> Vec<RequestRecord> {
        let mut owed = lock(&self.owed);
        owed.as_mut().filter(|(open, _)| open == session).map(|(_, it)| std::mem::take(it)).unwrap_or_default()
    }
}
