//! Reads the lines of a session file. It takes no lock, and one bad line never spoils another.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::i18n::msg;
use crate::protocol::{Entry, EntryId};

const FORMAT_VERSION: u32 = 1;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// An entry's id and its parent's are written first, within this many bytes.
const MAX_IDS_BYTES: usize = 64;

/// The first line of a session file.
#[derive(Serialize, Deserialize)]
pub struct SessionLogHeader {
    format: String,
    version: u32,
    #[serde(default)]
    workspace: String,
}

impl SessionLogHeader {
    pub fn new(workspace: &str) -> Self {
        Self { format: "deepthink-session".into(), version: FORMAT_VERSION, workspace: workspace.to_owned() }
    }
}

/// What one line of a session file turned out to be.
pub enum SessionLogLine {
    Entry(Box<Entry>),
    Damaged,
    /// The header, or a blank line.
    Other,
}

/// Reads a session file line by line, from any offset at which a line starts.
pub struct SessionLogReader<'a> {
    reader: BufReader<&'a File>,
    line: Vec<u8>,
    /// The byte at which the next line starts.
    pub offset: u64,
}

impl<'a> SessionLogReader<'a> {
    pub fn at_offset(mut file: &'a File, offset: u64) -> Result<Self> {
        file.seek(SeekFrom::Start(offset))?;
        Ok(Self { reader: BufReader::with_capacity(1 << 16, file), line: Vec::new(), offset })
    }

    /// Stands at the first line that starts in `range`, or at the end of the range if none does.
    pub fn at_first_line_in(file: &'a File, range: &Range<u64>) -> Result<Self> {
        let Some(before) = range.start.checked_sub(1) else { return Self::at_offset(file, 0) };
        let mut lines = Self::at_offset(file, before)?;
        lines.offset += (&mut lines.reader).take(range.end - before).skip_until(b'\n')? as u64;
        Ok(lines)
    }

    /// Returns `None` at the end of the file. It fails if the header has a format newer than this release's.
    pub fn next(&mut self) -> Result<Option<SessionLogLine>> {
        let is_first = self.offset == 0;
        self.line.clear();
        self.offset += self.reader.read_until(b'\n', &mut self.line)? as u64;
        if self.line.is_empty() {
            return Ok(None);
        }
        let line = self.line();
        if is_first && let Ok(SessionLogHeader { version, .. }) = serde_json::from_slice(line) {
            ensure!(version <= FORMAT_VERSION, msg!("session-log-too-new", version = version));
            return Ok(Some(SessionLogLine::Other));
        }
        Ok(Some(match serde_json::from_slice(line) {
            Ok(entry) => SessionLogLine::Entry(entry),
            Err(_) if line.is_empty() => SessionLogLine::Other,
            Err(_) => SessionLogLine::Damaged,
        }))
    }

    /// The latest line as it was written, without its ending.
    pub fn line(&self) -> &[u8] {
        self.line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.line).trim_ascii()
    }

    /// The id and the parent at the start of a damaged line, if they have survived.
    pub fn salvage_ids(&self) -> Option<(EntryId, EntryId)> {
        let line = self.line();
        let start = String::from_utf8_lossy(&line[..line.len().min(MAX_IDS_BYTES)]);
        let (id, rest) = start.strip_prefix("{\"id\":\"")?.split_once("\",\"parent\":\"")?;
        let (parent, _) = rest.split_once('"')?;
        Some((EntryId(id.parse().ok()?), EntryId(parent.parse().ok()?)))
    }

    /// Whether the latest line was cut off by a crash, or is still being written.
    pub fn is_mid_line(&self) -> bool {
        !self.line.ends_with(b"\n")
    }
}
