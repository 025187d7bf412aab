//! Tells each agent's format by its content, and feeds the records of a conversation to that format's parser.

mod claude_code;
pub mod codex;
mod opencode;
mod pi;

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::content::{ContentStore, non_blank, time};
use super::opencode_database;
use super::progress::Progress;
use super::records::{MAX_RECORD_BYTES, RawRecord, RecordReader};
use super::sources::Source;
use super::transcript::Transcript;
use crate::i18n::{Message, msg};
use crate::protocol::PeerAgent;
use crate::text::{format, tail};

/// A transcript may begin with bookkeeping or damage, but not with more than this.
const MAX_RECORDS_BEFORE_HEADER: usize = 2000;
/// Without one JSON object in this many records, a file is something else.
const MAX_RECORDS_BEFORE_JSON: usize = 20;
const UUID_BYTES: usize = 36;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    ClaudeCode,
    Codex,
    Pi,
    Opencode,
}

/// What the start of a transcript says about it.
pub struct Header {
    pub format: Format,
    /// The agent's own id for the conversation.
    pub id: String,
    /// The working folder.
    pub folder: Option<String>,
    /// In Unix milliseconds.
    pub started: Option<i64>,
    /// A subagent's report is a result in its parent's conversation, and its own steps are not imported.
    pub is_subagent: bool,
}

/// A record of a known kind lacks what that kind needs.
struct MalformedRecord;

trait Parser {
    /// Records of unknown kinds are passed over.
    fn add(&mut self, record: &Value, transcript: &mut Transcript) -> Result<(), MalformedRecord>;

    /// Is given each record that could not be used.
    fn skip_damaged(&mut self, _record: &[u8], _transcript: &mut Transcript) {}

    fn finish(&mut self, _transcript: &mut Transcript) {}
}

/// The reading of one conversation, which may be spread over several files.
struct Reading<'a> {
    parser: Box<dyn Parser>,
    transcript: &'a mut Transcript,
    progress: &'a Progress,
    warnings: &'a mut Vec<Message>,
    stops_at_first_message: bool,
}

impl Format {
    pub const ALL: [Self; 4] = [Self::ClaudeCode, Self::Codex, Self::Pi, Self::Opencode];

    /// It begins the ids of imported sessions, by which a second import knows them.
    pub fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude",
            Self::Codex => "codex",
            Self::Pi => "pi",
            Self::Opencode => "opencode",
        }
    }

    pub fn agent(self) -> PeerAgent {
        match self {
            Self::ClaudeCode => PeerAgent::ClaudeCode,
            Self::Codex => PeerAgent::Codex,
            Self::Pi => PeerAgent::Pi,
            Self::Opencode => PeerAgent::Opencode,
        }
    }

    fn parser(self) -> Box<dyn Parser> {
        match self {
            Self::ClaudeCode => Box::<claude_code::ClaudeCodeParser>::default(),
            Self::Codex => Box::<codex::CodexParser>::default(),
            Self::Pi => Box::<pi::PiParser>::default(),
            Self::Opencode => Box::<opencode::OpencodeParser>::default(),
        }
    }
}

impl Header {
    /// The id is empty if the record has none, as when the first line is lost.
    fn new(format: Format, id: &Value, folder: &Value, started: &Value) -> Self {
        Self {
            format,
            id: non_blank(id).unwrap_or_default().to_owned(),
            folder: non_blank(folder).map(str::to_owned),
            started: time(started),
            is_subagent: false,
        }
    }
}

/// Returns `None` if no agent that we know has written the file.
pub fn read_header(path: &Path) -> Result<Option<Header>> {
    let mut reader = RecordReader::open(path)?;
    let mut subagent = None;
    let mut has_json = false;
    for count in 0..MAX_RECORDS_BEFORE_HEADER {
        let record = match reader.next()? {
            Some(RawRecord::Object(record)) => record,
            Some(RawRecord::Damaged | RawRecord::TooLarge) if has_json || count < MAX_RECORDS_BEFORE_JSON => continue,
            Some(RawRecord::Damaged | RawRecord::TooLarge) | None => break,
        };
        has_json = true;
        let header = if reader.is_document {
            opencode::header(&record)
        } else {
            claude_code::header(&record).or_else(|| codex::header(&record)).or_else(|| pi::header(&record))
        };
        let Some(mut header) = header else { continue };
        if header.format == Format::ClaudeCode {
            // Older releases keep a subagent's records among the main agent's.
            if header.is_subagent {
                subagent = Some(header);
                continue;
            }
            claude_code::prefer_id_in_name(&mut header, uuid_in_name(path), &mut reader)?;
        }
        if header.id.is_empty() {
            header.id = uuid_in_name(path).unwrap_or_else(|| blake3::hash(record.to_string().as_bytes()).to_string());
        }
        return Ok(Some(header));
    }
    Ok(subagent)
}

pub fn read(
    source: &Source,
    transcript: &mut Transcript,
    progress: &Progress,
    warnings: &mut Vec<Message>,
) -> Result<()> {
    let parser = source.header.format.parser();
    Reading { parser, transcript, progress, warnings, stops_at_first_message: false }.run(source)
}

/// Whether an import would make a session. An agent that is opened and closed again may leave a transcript too.
pub fn has_message(source: &Source) -> bool {
    let mut transcript = Transcript::new(ContentStore::default(), 0);
    let outcome = Reading {
        parser: source.header.format.parser(),
        transcript: &mut transcript,
        progress: &Progress::unseen(),
        warnings: &mut Vec::new(),
        stops_at_first_message: true,
    }
    .run(source);
    outcome.is_ok() && transcript.has_message
}

impl Reading<'_> {
    fn run(mut self, source: &Source) -> Result<()> {
        if source.is_in_database {
            self.read_database(source)?;
        } else {
            if source.header.format == Format::Codex {
                for earlier in codex::earlier_files(&source.path, self.warnings) {
                    self.read_file(&earlier.path, earlier.end_offset)?;
                }
            }
            self.read_file(&source.path, u64::MAX)?;
        }
        self.parser.finish(self.transcript);
        Ok(())
    }

    fn wants_more(&self) -> bool {
        !(self.stops_at_first_message && self.transcript.has_message)
    }

    fn read_file(&mut self, path: &Path, end_offset: u64) -> Result<()> {
        let mut reader = RecordReader::open(path)?;
        let mut damaged_count = 0_usize;
        let mut first_damaged_line = None;
        while self.wants_more()
            && reader.offset < end_offset
            && let Some(record) = reader.next()?
        {
            self.progress.reading(reader.file_position())?;
            match record {
                RawRecord::Object(record) if self.parser.add(&record, self.transcript).is_ok() => continue,
                RawRecord::Object(_) | RawRecord::Damaged => {
                    damaged_count += 1;
                    first_damaged_line.get_or_insert(reader.line);
                }
                RawRecord::TooLarge => {
                    let size = format::bytes(MAX_RECORD_BYTES);
                    self.warnings.push(msg!(
                        "import-too-large",
                        path = path.display(),
                        line = reader.line,
                        size = size
                    ));
                }
            }
            self.parser.skip_damaged(reader.bytes(), self.transcript);
        }
        if let Some(line) = first_damaged_line {
            let records = msg!("common-damaged-records", count = damaged_count);
            self.warnings.push(msg!("import-damaged", records = records, path = path.display(), line = line));
        }
        if reader.has_guessed_encoding {
            self.warnings.push(msg!("import-not-utf8", path = path.display()));
        }
        Ok(())
    }

    fn read_database(&mut self, source: &Source) -> Result<()> {
        let mut malformed = 0;
        let damaged = opencode_database::read(source, &mut |record, bytes_read| {
            self.progress.reading(bytes_read)?;
            malformed += usize::from(self.parser.add(record, self.transcript).is_err());
            Ok(self.wants_more())
        })?;
        if damaged + malformed > 0 {
            let records = msg!("common-damaged-records", count = damaged + malformed);
            self.warnings.push(msg!("import-damaged-rows", records = records, path = source.name()));
        }
        Ok(())
    }
}

/// The agents end the name of a transcript with the conversation's id.
fn uuid_in_name(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_str()?;
    let id = tail(name.split('.').next()?, UUID_BYTES);
    let is_uuid = id.len() == UUID_BYTES && id.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    is_uuid.then(|| id.to_owned())
}

/// The first string with this name in a record that cannot be parsed.
fn salvage_string<'a>(record: &'a [u8], name: &str) -> Option<&'a str> {
    let key = format!("\"{name}\":");
    let start = memchr::memmem::find(record, key.as_bytes())? + key.len();
    let value = record[start..].trim_ascii_start().strip_prefix(b"\"")?;
    str::from_utf8(&value[..memchr::memchr(b'"', value)?]).ok()
}
