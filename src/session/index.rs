//! A SQLite index of a workspace's sessions, for listing and searching them.
//!
//! The index is only a cache of the logs. Each use first reads what they have gained, and an index that is lost or
//! damaged is built again.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use rusqlite::{Connection, ErrorCode, params};

use super::database::{self, DatabaseSchema};
use super::log::id_from_path;
use super::log_reader::{SessionLogLine, SessionLogReader};
use super::summary::SummaryBuilder;
use super::{log_path, store};
use crate::config::Paths;
use crate::platform::FileDetails;
use crate::protocol::{Entry, EntryBody, SessionSearchHit, SessionSummary};
use crate::sorting::CompactSort;
use crate::text::{one_line, search_terms};

const MAX_EXCERPT_BYTES: usize = 240;
const MAX_HITS: u32 = 200;
/// The logs hold all that the index does, so another instance's lock is not worth a longer wait.
const BUSY_TIMEOUT: Duration = Duration::from_millis(100);

/// A release that changes the schema takes a new file name, so that two releases never fight over one index.
const FILE_NAME: &str = "index-1.db";
/// In `sessions`, `card` is the [`SummaryBuilder`] as JSON. `card_offset` and `text_offset` say how much of the log has
/// gone into that summary, and into the full-text index. A passage is one entry, found by its offset in the log.
const SCHEMA: DatabaseSchema = DatabaseSchema {
    version: 1,
    tables: "
        CREATE TABLE sessions (
            id TEXT PRIMARY KEY, inode INTEGER, size INTEGER, changed INTEGER,
            card TEXT, card_offset INTEGER, text_offset INTEGER);
        CREATE TABLE passages (id INTEGER PRIMARY KEY, session TEXT, offset INTEGER);
        CREATE INDEX passages_by_session ON passages (session);
        CREATE VIRTUAL TABLE words USING fts5(said, output, content = '', contentless_delete = 1,
            tokenize = 'porter unicode61');",
};

/// An open connection to the index. Each of the public functions opens its own.
pub struct SessionIndex<'a> {
    paths: &'a Paths,
    database: Connection,
}

/// Enough of a log's metadata to tell that it is unchanged, or has only grown.
#[derive(Clone, Copy, PartialEq)]
struct LogFingerprint {
    inode: i64,
    size: i64,
    changed: i64,
}

/// A session's summary, and how many bytes of its log have been read for it and for the full-text index.
#[derive(Default)]
struct IndexProgress {
    builder: SummaryBuilder,
    summary_offset: i64,
    text_offset: i64,
}

/// The text of an entry that a search looks at.
struct SearchableText {
    /// What the user or the model said.
    said: String,
    /// What tools were asked to do, or printed.
    output: String,
}

impl<'a> SessionIndex<'a> {
    /// Lists the workspace's sessions, the most recently used first.
    pub fn list(paths: &'a Paths) -> Result<Vec<SessionSummary>> {
        let mut sessions = Self::with_index(paths, Self::update_summaries)?;
        sessions.compact_sort_by(|a, b| (b.updated, &b.id).cmp(&(a.updated, &a.id)));
        Ok(sessions)
    }

    /// Finds each session that has any of the words, on any branch, with its best passage. The best come first.
    pub fn search(paths: &'a Paths, words: &str) -> Result<Vec<SessionSummary>> {
        let Some(query) = search_terms::for_query(words) else { return Ok(Vec::new()) };
        Self::with_index(paths, |index| {
            let sessions = index.update_summaries()?;
            index.update_text_index()?;
            index.search_hits(&query, words, sessions)
        })
    }

    /// Indexes one session now, so that the next list or search has nothing of it to read.
    pub fn refresh(paths: &'a Paths, id: &str) -> Result<()> {
        let mut index = Self::open(paths)?;
        let path = log_path(paths, id);
        let transaction = index.database.transaction()?;
        update_summary(&transaction, &path, LogFingerprint::of(&path)?)?;
        index_text(&transaction, &path)?;
        Ok(transaction.commit()?)
    }

    /// The next list or search builds it again.
    pub fn delete(paths: &Paths) {
        delete_index_files(paths);
    }

    fn open(paths: &'a Paths) -> Result<Self> {
        Ok(Self { paths, database: database::open_with_timeout(&index_path(paths), &SCHEMA, BUSY_TIMEOUT)? })
    }

    /// Runs `operation` on the stored index, then if that fails on a new one, and at last on one in memory.
    fn with_index<T: Default>(paths: &'a Paths, operation: impl Fn(&mut Self) -> Result<T>) -> Result<T> {
        if !paths.sessions_dir().is_dir() {
            return Ok(T::default());
        }
        let run_on_disk = || operation(&mut Self::open(paths)?);
        let mut result = run_on_disk();
        if result.as_ref().is_err_and(may_be_damage) {
            delete_index_files(paths);
            result = run_on_disk();
        }
        if result.is_ok() {
            return result;
        }
        // Listing must work even with a full disk, since that is when the user needs to find a session to delete.
        let database = database::initialize(Connection::open_in_memory()?, &SCHEMA)?;
        if result.is_err_and(|error| error_code(&error) == Some(ErrorCode::DatabaseBusy)) {
            // If this fails too, the summaries are read from the logs.
            let _ = copy_summaries(&index_path(paths), &database);
        }
        operation(&mut Self { paths, database })
    }

    /// Brings every summary up to date with its log, forgets the sessions that are gone, and returns the summaries.
    fn update_summaries(&mut self) -> Result<Vec<SessionSummary>> {
        let transaction = self.database.transaction()?;
        let mut indexed: HashMap<String, (LogFingerprint, String)> = transaction
            .prepare("SELECT id, inode, size, changed, card FROM sessions")?
            .query_map([], |row| {
                let fingerprint = LogFingerprint { inode: row.get(1)?, size: row.get(2)?, changed: row.get(3)? };
                Ok((row.get(0)?, (fingerprint, row.get(4)?)))
            })?
            .collect::<Result<_, _>>()?;
        let mut sessions = Vec::with_capacity(indexed.len());
        for path in store::log_paths(self.paths) {
            let Ok(fingerprint) = LogFingerprint::of(&path) else { continue };
            let id = id_from_path(&path);
            let summary = match indexed.remove(&id) {
                Some((indexed_fingerprint, json)) if indexed_fingerprint == fingerprint => serde_json::from_str(&json)?,
                _ => update_summary(&transaction, &path, fingerprint)?,
            };
            sessions.push(SessionSummary { id, path, ..summary });
        }
        for deleted_id in indexed.keys() {
            remove_from_index(&transaction, deleted_id)?;
        }
        transaction.commit()?;
        Ok(sessions)
    }

    fn update_text_index(&mut self) -> Result<()> {
        let transaction = self.database.transaction()?;
        let outdated_ids: Vec<String> = transaction
            .prepare("SELECT id FROM sessions WHERE text_offset < card_offset")?
            .query_map([], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        for id in outdated_ids {
            index_text(&transaction, &log_path(self.paths, &id))?;
        }
        Ok(transaction.commit()?)
    }

    fn search_hits(&self, query: &str, words: &str, sessions: Vec<SessionSummary>) -> Result<Vec<SessionSummary>> {
        let mut sessions: HashMap<_, _> = sessions.into_iter().map(|session| (session.id.clone(), session)).collect();
        // What was said weighs more than a tool's output. SQLite takes `offset` from the row that `min` picks.
        let mut statement = self.database.prepare(
            "WITH found AS MATERIALIZED (SELECT rowid, bm25(words, 4, 1) AS rank FROM words WHERE words MATCH ?)
             SELECT session, offset, min(rank) AS best FROM found JOIN passages ON passages.id = found.rowid
             GROUP BY session ORDER BY best, session DESC LIMIT ?",
        )?;
        let rows = statement.query_map(params![query, MAX_HITS], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?;
        let best_passages: Vec<(String, i64, f64)> = rows.collect::<Result<_, _>>()?;
        let mut found = Vec::new();
        for (id, offset, rank) in best_passages {
            let Some(session) = sessions.remove(&id) else { continue };
            let Some(entry) = read_entry_at(&session.path, offset) else { continue };
            let SearchableText { said, output } = SearchableText::of(&entry);
            let excerpt = one_line(search_terms::excerpt(&(said + &output), words, MAX_EXCERPT_BYTES));
            found.push(SessionSummary {
                hit: Some(SessionSearchHit { entry: entry.id, excerpt, score: -rank }),
                ..session
            });
        }
        Ok(found)
    }
}

impl LogFingerprint {
    fn of(path: &Path) -> io::Result<Self> {
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let details = FileDetails::of(path, &metadata)?;
        Ok(Self { inode: details.id.inode as i64, size: metadata.len() as i64, changed: details.changed_nanos })
    }
}

impl SearchableText {
    fn of(entry: &Entry) -> Self {
        match entry.body() {
            EntryBody::ToolResult(result) => Self { said: String::new(), output: result.output.to_string() },
            EntryBody::Assistant(reply) => Self {
                said: reply.text.clone(),
                output: reply.calls.iter().map(|call| format!("\n{}", call.subject())).collect(),
            },
            body => Self { said: body.text().to_owned(), output: String::new() },
        }
    }
}

fn index_path(paths: &Paths) -> PathBuf {
    paths.project_data_dir().join(FILE_NAME)
}

/// A busy database or a full disk says nothing about the index, and building it again would not help.
fn may_be_damage(error: &anyhow::Error) -> bool {
    !matches!(error_code(error), Some(ErrorCode::DatabaseBusy | ErrorCode::DiskFull))
}

fn error_code(error: &anyhow::Error) -> Option<ErrorCode> {
    error.downcast_ref::<rusqlite::Error>().and_then(rusqlite::Error::sqlite_error_code)
}

/// An index that another instance is writing can still be read, which spares reading every log again.
fn copy_summaries(stored_index: &Path, database: &Connection) -> rusqlite::Result<()> {
    database.busy_timeout(BUSY_TIMEOUT)?;
    database.execute("ATTACH ? AS stored", [stored_index.to_string_lossy()])?;
    let copied = database.execute_batch(
        "INSERT INTO main.sessions SELECT id, inode, size, changed, card, card_offset, 0 FROM stored.sessions",
    );
    database.execute_batch("DETACH stored")?;
    copied
}

fn delete_index_files(paths: &Paths) {
    for suffix in ["", "-wal", "-shm"] {
        let _ = fs::remove_file(index_path(paths).with_file_name(format!("{FILE_NAME}{suffix}")));
    }
}

/// If the log has only grown, this reads just the new part. After any other change it starts again.
fn update_summary(database: &Connection, path: &Path, fingerprint: LogFingerprint) -> Result<SessionSummary> {
    let id = id_from_path(path);
    let LogFingerprint { inode, size, changed } = fingerprint;
    let before_growth: rusqlite::Result<(String, i64, i64)> = database
        .prepare_cached("SELECT card, card_offset, text_offset FROM sessions WHERE id = ? AND inode = ? AND size < ?")?
        .query_row(params![id, inode, size], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)));
    let mut progress = match before_growth {
        Ok((json, summary_offset, text_offset)) => {
            IndexProgress { builder: serde_json::from_str(&json)?, summary_offset, text_offset }
        }
        Err(_) => {
            remove_from_index(database, &id)?;
            IndexProgress::default()
        }
    };
    progress.summary_offset = read_entries_from(path, progress.summary_offset, |_, entry| {
        progress.builder.add_entry(entry);
        Ok(())
    })?;
    let json = serde_json::to_string(&progress.builder)?;
    let row = params![id, inode, size, changed, json, progress.summary_offset, progress.text_offset];
    database.prepare_cached("INSERT OR REPLACE INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?)")?.execute(row)?;
    Ok(progress.builder.summary)
}

/// Adds a log's new entries to the full-text index.
fn index_text(database: &Connection, path: &Path) -> Result<()> {
    let id = id_from_path(path);
    let start_offset =
        database.prepare_cached("SELECT text_offset FROM sessions WHERE id = ?")?.query_row([&id], |row| row.get(0))?;
    let mut insert_passage = database.prepare_cached("INSERT INTO passages (session, offset) VALUES (?, ?)")?;
    let mut insert_words = database.prepare_cached("INSERT INTO words (rowid, said, output) VALUES (?, ?, ?)")?;
    let end_offset = read_entries_from(path, start_offset, |offset, entry| {
        let text = SearchableText::of(entry);
        let said = search_terms::for_index(&text.said);
        let output = search_terms::for_index(&text.output);
        if !said.is_empty() || !output.is_empty() {
            let passage_id = insert_passage.insert(params![id, offset])?;
            insert_words.execute(params![passage_id, said, output])?;
        }
        Ok(())
    })?;
    database.prepare_cached("UPDATE sessions SET text_offset = ? WHERE id = ?")?.execute(params![end_offset, id])?;
    Ok(())
}

/// Visits each entry from `offset` on, with its own offset. Returns where the last complete line ends.
///
/// A log that cannot be read is not an error here. It is listed all the same, and says what is wrong when it is opened.
fn read_entries_from(path: &Path, mut offset: i64, mut visit: impl FnMut(i64, &Entry) -> Result<()>) -> Result<i64> {
    let Ok(file) = File::open(path) else { return Ok(offset) };
    let mut reader = SessionLogReader::at_offset(&file, offset as u64)?;
    while let Ok(Some(line)) = reader.next()
        && !reader.is_mid_line()
    {
        if let SessionLogLine::Entry(entry) = line {
            visit(offset, &entry)?;
        }
        offset = reader.offset as i64;
    }
    Ok(offset)
}

fn read_entry_at(path: &Path, offset: i64) -> Option<Box<Entry>> {
    let file = File::open(path).ok()?;
    let mut reader = SessionLogReader::at_offset(&file, offset as u64).ok()?;
    if let Ok(Some(SessionLogLine::Entry(entry))) = reader.next() { Some(entry) } else { None }
}

fn remove_from_index(database: &Connection, id: &str) -> Result<()> {
    for statement in [
        "DELETE FROM words WHERE rowid IN (SELECT id FROM passages WHERE session = ?)",
        "DELETE FROM passages WHERE session = ?",
        "DELETE FROM sessions WHERE id = ?",
    ] {
        database.prepare_cached(statement)?.execute([id])?;
    }
    Ok(())
}
