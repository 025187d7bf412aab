//! Reads opencode's database, and gives its rows in the shape that `opencode export` prints.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::Result;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, OpenFlags, Row};
use serde_json::{Value, json};

use super::formats::{Format, Header};
use super::records;
use super::sources::Source;
use crate::platform::RealPath;

const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";
/// The size of a conversation is only for the progress bar, and adding it up would read all of it.
const TYPICAL_MESSAGE_BYTES: u64 = 8 << 10;

pub fn is_database(path: &Path) -> io::Result<bool> {
    let mut start = Vec::new();
    File::open(path)?.take(SQLITE_MAGIC.len() as u64).read_to_end(&mut start)?;
    Ok(start == SQLITE_MAGIC)
}

/// Returns `None` if the database is another program's.
pub fn sources(path: &Path) -> Result<Option<Vec<Source>>> {
    let database = open(path)?;
    if !has_table(&database, "session")? || !has_table(&database, "part")? {
        return Ok(None);
    }
    let mut statement = database.prepare(
        "SELECT id, directory, parent_id IS NOT NULL, time_created, time_updated,
            (SELECT count(*) FROM message WHERE session_id = session.id) FROM session",
    )?;
    let mut rows = statement.query([])?;
    let mut sources = Vec::new();
    while let Some(row) = rows.next()? {
        let header = Header {
            format: Format::Opencode,
            id: row.get(0)?,
            folder: row.get(1)?,
            is_subagent: row.get(2)?,
            started: row.get(3)?,
        };
        let bytes = u64::from(row.get::<_, u32>(5)?) * TYPICAL_MESSAGE_BYTES;
        sources.push(Source { path: path.to_owned(), is_in_database: true, header, bytes, modified: row.get(4)? });
    }
    Ok(Some(sources))
}

/// Visits the session's own record and then its messages, until `visit` returns false. Each comes with about how many
/// bytes have been read. Returns the number of rows that were damaged.
pub fn read(source: &Source, visit: &mut dyn FnMut(&Value, u64) -> Result<bool>) -> Result<usize> {
    let mut database = open(&source.path)?;
    // All the queries see one state, even if opencode is writing.
    let database = database.transaction()?;
    let id = &source.header.id;
    let (title, revert): (Option<String>, Option<String>) =
        database
            .query_row("SELECT title, revert FROM session WHERE id = ?", [id], |row| Ok((row.get(0)?, row.get(1)?)))?;
    let revert = revert.and_then(|revert| records::parse(revert.as_bytes()));
    visit(&json!({"id": id, "title": title, "revert": revert}), 0)?;

    let mut damaged = 0;
    let mut bytes_read = 0;
    let mut parts_query = database.prepare("SELECT id, data FROM part WHERE message_id = ? ORDER BY id")?;
    let mut query = database.prepare("SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id")?;
    let mut messages = query.query([id])?;
    while let Some(row) = messages.next()? {
        let Some(info) = object_in(row, &mut damaged)? else { continue };
        let mut parts = Vec::new();
        let mut rows = parts_query.query([info["id"].as_str()])?;
        while let Some(row) = rows.next()? {
            parts.extend(object_in(row, &mut damaged)?);
        }
        bytes_read += TYPICAL_MESSAGE_BYTES;
        if !visit(&Value::from_iter([("info", info), ("parts", parts.into())]), bytes_read)? {
            return Ok(damaged);
        }
    }

    // Version 2 has a table of its own, with flat messages.
    if bytes_read == 0 && has_table(&database, "session_message")? {
        let mut query =
            database.prepare("SELECT id, data, type FROM session_message WHERE session_id = ? ORDER BY seq")?;
        let mut messages = query.query([id])?;
        while let Some(row) = messages.next()? {
            let Some(mut message) = object_in(row, &mut damaged)? else { continue };
            message["type"] = row.get::<_, String>(2)?.into();
            if !visit(&message, 0)? {
                break;
            }
        }
    }
    Ok(damaged)
}

/// The object in a row whose first columns are `id` and `data`.
fn object_in(row: &Row, damaged: &mut usize) -> Result<Option<Value>> {
    let Some(mut object) = row.get_ref(1)?.as_bytes().ok().and_then(records::parse) else {
        *damaged += 1;
        return Ok(None);
    };
    object["id"] = row.get::<_, String>(0)?.into();
    Ok(Some(object))
}

fn has_table(database: &Connection, name: &str) -> rusqlite::Result<bool> {
    database.prepare("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?")?.exists([name])
}

/// Even a read-only connection would make or change the files beside a database, without these options.
fn open(path: &Path) -> Result<Connection> {
    let path = path.real_path()?;
    let mut shared_memory = path.clone().into_os_string();
    shared_memory.push("-shm");
    let option = if PathBuf::from(shared_memory).exists() { "readonly_shm=1" } else { "immutable=1" };
    let uri = format!("file:{}?{option}", percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC));
    Ok(Connection::open_with_flags(uri, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)?)
}
