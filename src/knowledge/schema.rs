//! The tables of `knowledge.db`, and the migration from its first version.

use std::path::Path;

use anyhow::Result;
use rusqlite::{Connection, OpenFlags, TransactionBehavior, params};

use super::chunking::Chunk;
use super::index::{embedding_digest, full_text_terms};
use crate::session::database::{self, DatabaseSchema};

/// A macro, because both the schema and the migration need it as a literal.
macro_rules! added_in_version_2 {
    () => {
        "CREATE INDEX sources_by_hash ON sources (hash);
        CREATE INDEX chunks_by_digest ON chunks (digest);
        CREATE TABLE skipped (path TEXT PRIMARY KEY, fingerprint INTEGER) WITHOUT ROWID;
        CREATE TABLE marks (mark TEXT, path TEXT, PRIMARY KEY (mark, path)) WITHOUT ROWID;
        CREATE TABLE snapshot (path BLOB NOT NULL, entries BLOB);"
    };
}

const SCHEMA: DatabaseSchema = DatabaseSchema {
    version: 2,
    tables: concat!(
        "CREATE TABLE sources (
            id INTEGER PRIMARY KEY, collection TEXT NOT NULL, path TEXT NOT NULL, hash TEXT NOT NULL,
            modified INTEGER NOT NULL, chunks INTEGER NOT NULL, fingerprint INTEGER,
            reader INTEGER NOT NULL DEFAULT 1, UNIQUE (collection, path));
        CREATE TABLE chunks (
            id INTEGER PRIMARY KEY AUTOINCREMENT, source INTEGER NOT NULL, position TEXT NOT NULL,
            heading TEXT NOT NULL, text TEXT NOT NULL, digest INTEGER);
        CREATE INDEX chunks_by_source ON chunks (source);
        CREATE TABLE unembedded (collection TEXT, chunk INTEGER, PRIMARY KEY (collection, chunk)) WITHOUT ROWID;
        CREATE TABLE collections (name TEXT PRIMARY KEY, chunks INTEGER NOT NULL DEFAULT 0, embedder TEXT, dimensions INTEGER);
        INSERT INTO collections (name) VALUES ('documents'), ('memories'), ('sessions');
        CREATE TABLE roots (path TEXT PRIMARY KEY);
        CREATE VIRTUAL TABLE documents_words USING fts5(words, content = '', tokenize = 'porter unicode61');
        CREATE VIRTUAL TABLE memories_words USING fts5(words, content = '', tokenize = 'porter unicode61');
        CREATE VIRTUAL TABLE sessions_words USING fts5(words, content = '', tokenize = 'porter unicode61');",
        added_in_version_2!()
    ),
};

pub fn open(path: &Path) -> Result<Connection> {
    let opened = database::open(path, &SCHEMA);
    if opened.is_err() && path.exists() && migrate_from_version_1(path)? {
        return database::open(path, &SCHEMA);
    }
    opened
}

/// Returns whether the file now has the present version. No vector is touched.
fn migrate_from_version_1(path: &Path) -> Result<bool> {
    let mut database = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    database.busy_timeout(database::BUSY_TIMEOUT)?;
    let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let version: u32 = transaction.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version != 1 {
        // Another instance may have migrated it while this one waited for the lock.
        return Ok(version == SCHEMA.version);
    }
    transaction.execute_batch(
        "ALTER TABLE sources ADD COLUMN fingerprint INTEGER;
         ALTER TABLE sources ADD COLUMN reader INTEGER NOT NULL DEFAULT 1;
         ALTER TABLE chunks ADD COLUMN digest INTEGER;",
    )?;
    for collection_name in ["documents", "memories", "sessions"] {
        index_again(&transaction, collection_name)?;
    }
    transaction.execute_batch(added_in_version_2!())?;
    transaction.pragma_update(None, "user_version", SCHEMA.version)?;
    transaction.commit()?;
    Ok(true)
}

/// Makes each chunk's digest, and its terms with Traditional Chinese folded.
fn index_again(database: &Connection, collection_name: &str) -> Result<()> {
    let table = format!("{collection_name}_words");
    database.execute_batch(&format!("INSERT INTO {table} ({table}) VALUES ('delete-all')"))?;
    let mut list_chunks = database
        .prepare("SELECT chunks.id FROM sources JOIN chunks ON source = sources.id WHERE collection = ? ORDER BY 1")?;
    let ids: Vec<i64> = list_chunks.query_map([collection_name], |row| row.get(0))?.collect::<Result<_, _>>()?;
    let mut read_chunk = database.prepare("SELECT heading, text FROM chunks WHERE id = ?")?;
    let mut write_digest = database.prepare("UPDATE chunks SET digest = ? WHERE id = ?")?;
    let mut write_terms = database.prepare(&format!("INSERT INTO {table} (rowid, words) VALUES (?, ?)"))?;
    for id in ids {
        let chunk = read_chunk
            .query_row([id], |row| Ok(Chunk { heading: row.get(0)?, text: row.get(1)?, ..Default::default() }))?;
        write_digest.execute([embedding_digest(collection_name, &chunk), id])?;
        write_terms.execute(params![id, full_text_terms(&chunk.heading, &chunk.text)])?;
    }
    Ok(database.execute_batch(&format!("INSERT INTO {table} ({table}) VALUES ('optimize')"))?)
}
