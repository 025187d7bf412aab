//! The one writer of an open session's log. It redacts an entry, appends it, updates what is derived from the log, and
//! tells the front end.
//!
//! No method waits, so two entries that are appended one after the other are neighbours in the log. The session tree
//! relies on that to pair a request with its reply, and changed files with their tool result.
//!
//! A running branch has a recorder of its own, with its own position and totals, which writes through the session's.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use serde_json::Value;

use super::{SessionLog, SessionSnapshot, now};
use crate::config::Model;
use crate::context::TokenCalibration;
use crate::cost::SessionUsageTracker;
use crate::process::{lock, run_blocking};
use crate::protocol::{BranchAuthors, CacheMissCause, Entry, EntryBody, EntryId, Event, EventSender};
use crate::text::redact::Secrets;

pub struct SessionRecorder {
    id: String,
    secrets: Secrets,
    events: EventSender,
    state: Mutex<RecorderState>,
    /// For a running branch, the recorder that has the file.
    writer: Option<Arc<SessionRecorder>>,
}

struct RecorderState {
    log: SessionLog,
    usage: SessionUsageTracker,
    calibration: TokenCalibration,
    /// The name of the model that `calibration` is for.
    model: String,
    is_turn_running: bool,
}

impl SessionRecorder {
    pub fn new(log: SessionLog, model: &Model, secrets: Secrets, events: EventSender) -> Self {
        Self::with_writer(log, model, secrets, events, None)
    }

    /// Logs the start of a running branch below `from`, and returns its recorder.
    pub fn start_branch(
        self: &Arc<Self>,
        number: u32,
        from: EntryId,
        model: &Model,
        events: EventSender,
    ) -> Result<Self> {
        let start = self.append_beside(Some(from), EntryBody::BranchStart { number }, now())?;
        let log = lock(&self.state).log.copy_standing_at(start.id);
        Ok(Self::with_writer(log, model, self.secrets.clone(), events, Some(self.clone())))
    }

    fn with_writer(
        log: SessionLog,
        model: &Model,
        secrets: Secrets,
        events: EventSender,
        writer: Option<Arc<Self>>,
    ) -> Self {
        let id = log.id();
        let state = RecorderState {
            log,
            usage: SessionUsageTracker::default(),
            calibration: TokenCalibration::default(),
            model: String::new(),
            is_turn_running: false,
        };
        let recorder = Self { id, secrets, events, state: Mutex::new(state), writer };
        recorder.recount_for(model);
        recorder
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn snapshot(&self) -> SessionSnapshot {
        let state = lock(&self.state);
        SessionSnapshot::new(&state.log, state.calibration)
    }

    pub fn last_id(&self) -> EntryId {
        lock(&self.state).log.last_id()
    }

    /// A session in which nothing has been logged has no file.
    pub fn is_empty(&self) -> bool {
        lock(&self.state).log.entries().is_empty()
    }

    /// Reads the session's totals and the state of its prompt cache.
    pub fn usage<T>(&self, read: impl FnOnce(&SessionUsageTracker) -> T) -> T {
        read(&lock(&self.state).usage)
    }

    pub fn append(&self, body: EntryBody) -> Result<Arc<Entry>> {
        self.append_at(body, now())
    }

    pub fn append_at(&self, body: EntryBody, time: i64) -> Result<Arc<Entry>> {
        let body = self.redact(body)?;
        let mut state = lock(&self.state);
        match &body {
            EntryBody::Request(record) if record.model == state.model => state.calibration.observe(record),
            EntryBody::TurnEnd(_) => state.is_turn_running = false,
            _ => {}
        }
        let entry = match &self.writer {
            Some(writer) => {
                let entry = writer.append_beside(state.log.branch().last().map(|parent| parent.id), body, time)?;
                state.log.follow(entry.clone());
                entry
            }
            None => state.log.append(body, time)?,
        };
        state.usage.observe(&entry);
        self.events.send_now(Event::Entry(entry.clone()));
        Ok(entry)
    }

    fn append_beside(&self, parent: Option<EntryId>, body: EntryBody, time: i64) -> Result<Arc<Entry>> {
        let mut state = lock(&self.state);
        let entry = state.log.append_beside(parent, body, time)?;
        state.usage.observe_of_branch(&entry);
        Ok(entry)
    }

    /// Lets a lower layer write entries that cost nothing, such as a title. The front end is not told of them.
    pub fn write_with<T>(&self, write: impl FnOnce(&mut SessionLog) -> T) -> T {
        let mut state = lock(&self.state);
        let length_before = state.log.entries().len();
        let outcome = write(&mut state.log);
        state.take_in_entries_from(length_before);
        outcome
    }

    /// As [`Self::write_with`], for slow work on another thread. Until it ends, readers see the log as it was, and
    /// nothing else may write to it.
    pub async fn write_in_background<T: Send + 'static>(
        &self,
        write: impl FnOnce(&mut SessionLog) -> T + Send + 'static,
    ) -> Result<T> {
        let mut log = lock(&self.state).take_log();
        let length_before = log.entries().len();
        let (outcome, log) = run_blocking(move || Ok((write(&mut log), log))).await?;
        let mut state = lock(&self.state);
        state.log = log;
        state.take_in_entries_from(length_before);
        Ok(outcome)
    }

    /// The body as it would be logged, with every API key hidden.
    pub fn redact(&self, body: EntryBody) -> Result<EntryBody> {
        redact(body, &self.secrets)
    }

    /// Derives the totals and the token calibration again, for another model. Money spent on any branch stays spent.
    pub fn recount_for(&self, model: &Model) {
        let state = &mut *lock(&self.state);
        state.model.clone_from(&model.name);
        state.calibration = TokenCalibration::of_branch(state.log.branch(), &model.name);
        state.usage = SessionUsageTracker::new(model.is_demo());
        if self.writer.is_some() {
            for entry in state.log.branch() {
                state.usage.observe(entry);
            }
        } else {
            let mut authors = BranchAuthors::default();
            for entry in state.log.entries() {
                match authors.observe(entry) {
                    Some(_) => state.usage.observe_of_branch(entry),
                    None => state.usage.observe(entry),
                }
            }
        }
        // A resumed turn has no message in the log to show that it is running.
        if state.is_turn_running {
            state.usage.resume_turn();
        }
    }

    pub fn is_turn_running(&self) -> bool {
        lock(&self.state).is_turn_running
    }

    /// Gives the log's file up, so that another instance can open the session, or it can be deleted. Queries that are
    /// still running keep their snapshots.
    pub fn close(&self) {
        drop(lock(&self.state).take_log());
    }

    pub fn begin_turn(&self) {
        let mut state = lock(&self.state);
        state.is_turn_running = true;
        state.log.forget_reads();
        state.usage.begin_turn();
    }

    pub fn resume_turn(&self) {
        let mut state = lock(&self.state);
        state.is_turn_running = true;
        state.usage.resume_turn();
    }

    /// Notes a change that will cost the prompt cache, but is not logged until the next request.
    pub fn expect_cache_miss(&self, cause: CacheMissCause) {
        lock(&self.state).usage.expect_cache_miss(cause);
    }

    /// Waits until the log is on the disk, so it is not for the worker's thread.
    pub fn sync(&self) {
        let file = lock(&self.state).log.clone_file_handle();
        if let Some(file) = file {
            let _ = file.sync_data();
        }
    }

    /// Frees the bodies of the entries that the latest turn has not read.
    pub fn release_idle_bodies(&self) {
        lock(&self.state).log.release_idle_bodies();
    }

    /// Makes the log safe from a power cut without waiting for the disk, and frees the text of its tool calls.
    pub fn flush(&self) {
        let state = lock(&self.state);
        state.log.release_text();
        if let Some(file) = state.log.clone_file_handle() {
            tokio::task::spawn_blocking(move || file.sync_data());
        }
    }
}

impl RecorderState {
    /// Takes the log with its file, and leaves a copy for reading.
    fn take_log(&mut self) -> SessionLog {
        let copy = self.log.read_only_copy();
        std::mem::replace(&mut self.log, copy)
    }

    /// Updates what is derived from the log, after entries were written that may have moved its branch.
    fn take_in_entries_from(&mut self, position: usize) {
        for entry in &self.log.entries()[position..] {
            self.usage.observe(entry);
        }
        self.calibration = TokenCalibration::of_branch(self.log.branch(), &self.model);
    }
}

pub(super) fn redact(body: EntryBody, secrets: &Secrets) -> Result<EntryBody> {
    if secrets.is_empty() {
        return Ok(body);
    }
    let mut value = serde_json::to_value(&body)?;
    if redact_strings(&mut value, secrets) { Ok(serde_json::from_value(value)?) } else { Ok(body) }
}

/// Returns whether anything was hidden.
fn redact_strings(value: &mut Value, secrets: &Secrets) -> bool {
    let mut has_hidden = false;
    match value {
        Value::String(text) if secrets.found_in(text) => {
            *text = secrets.redact(text).into_owned();
            has_hidden = true;
        }
        Value::Array(items) => {
            for item in items {
                has_hidden |= redact_strings(item, secrets);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                has_hidden |= redact_strings(field, secrets);
            }
        }
        _ => {}
    }
    has_hidden
}
