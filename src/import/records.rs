//! Reads the JSON records of a transcript one at a time, so that one bad record never spoils another.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek};
use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use crate::text::encoding;

pub const MAX_RECORD_BYTES: u64 = 128 << 20;
const BUFFER_BYTES: usize = 64 << 10;
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
const UTF8_BOM: &[u8] = b"\xef\xbb\xbf";
/// PowerShell's `>` writes UTF-16.
const UTF16_BOMS: [&[u8]; 2] = [b"\xff\xfe", b"\xfe\xff"];
/// Some releases of opencode print a line of text before the document.
const MAX_PREAMBLE_BYTES: usize = 200;

/// A record is a line, or in the one document that opencode exports, an object just below the top.
pub struct RecordReader {
    input: Box<dyn BufRead>,
    /// It shares its position with `input`.
    file: File,
    pub is_document: bool,
    record: Vec<u8>,
    /// The line on which the latest record begins, from 1.
    pub line: usize,
    lines_ended: usize,
    /// The number of bytes that the records so far take, after decompression.
    pub offset: u64,
    /// Whether a record was not UTF-8, so that its encoding had to be guessed.
    pub has_guessed_encoding: bool,
}

pub enum RawRecord {
    Object(Value),
    Damaged,
    TooLarge,
}

impl RecordReader {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let mut input: Box<dyn BufRead> = Box::new(BufReader::with_capacity(BUFFER_BYTES, file.try_clone()?));
        if input.fill_buf()?.starts_with(ZSTD_MAGIC) {
            input = Box::new(BufReader::with_capacity(BUFFER_BYTES, zstd::Decoder::with_buffer(input)?));
        }
        let start = input.fill_buf()?;
        if UTF16_BOMS.iter().any(|mark| start.starts_with(mark)) {
            let mut bytes = Vec::new();
            input.take(MAX_RECORD_BYTES + 1).read_to_end(&mut bytes)?;
            if bytes.len() as u64 > MAX_RECORD_BYTES {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            input = Box::new(Cursor::new(encoding::decode(&bytes).into_owned()));
        }
        let document_start = after_opening_of_document(input.fill_buf()?);
        input.consume(document_start.unwrap_or(0));
        Ok(Self {
            input,
            file,
            is_document: document_start.is_some(),
            record: Vec::new(),
            line: 0,
            lines_ended: 0,
            offset: 0,
            has_guessed_encoding: false,
        })
    }

    /// Returns `None` at the end of the file.
    pub fn next(&mut self) -> io::Result<Option<RawRecord>> {
        loop {
            self.record.clear();
            self.line = self.lines_ended + 1;
            match if self.is_document { self.read_object() } else { self.read_line() } {
                // The rest of a compressed file cannot be read after a fault in it.
                Err(error) if error.raw_os_error().is_none() => {
                    self.input = Box::new(io::empty());
                    return Ok(Some(RawRecord::Damaged));
                }
                outcome => outcome?,
            }
            if self.record.is_empty() {
                return Ok(None);
            }
            if self.record.len() as u64 > MAX_RECORD_BYTES {
                return Ok(Some(RawRecord::TooLarge));
            }
            let record = self.record.strip_prefix(UTF8_BOM).unwrap_or(&self.record).trim_ascii();
            if record.is_empty() {
                continue;
            }
            let Some(value) = parse(record) else { return Ok(Some(RawRecord::Damaged)) };
            self.has_guessed_encoding |= str::from_utf8(record).is_err();
            return Ok(Some(RawRecord::Object(value)));
        }
    }

    /// The latest record as it was written.
    pub fn bytes(&self) -> &[u8] {
        &self.record
    }

    /// How much of the file itself has been read.
    pub fn file_position(&self) -> u64 {
        (&self.file).stream_position().unwrap_or(0)
    }

    fn read_line(&mut self) -> io::Result<()> {
        self.offset += (&mut self.input).take(MAX_RECORD_BYTES + 1).read_until(b'\n', &mut self.record)? as u64;
        if self.record.len() as u64 > MAX_RECORD_BYTES && !self.record.ends_with(b"\n") {
            self.offset += self.input.skip_until(b'\n')? as u64;
        }
        self.lines_ended += 1;
        Ok(())
    }

    fn read_object(&mut self) -> io::Result<()> {
        let mut scanner = ObjectScanner::default();
        loop {
            let buffer = self.input.fill_buf()?;
            let mut used = 0;
            for &byte in buffer {
                used += 1;
                if byte == b'\n' {
                    self.lines_ended += 1;
                }
                let is_in_object = scanner.take(byte);
                if !is_in_object {
                    self.line = self.lines_ended + 1;
                } else if self.record.len() as u64 <= MAX_RECORD_BYTES {
                    self.record.push(byte);
                }
                if scanner.has_ended {
                    break;
                }
            }
            self.input.consume(used);
            self.offset += used as u64;
            if used == 0 || scanner.has_ended {
                return Ok(());
            }
        }
    }
}

/// Finds where the next JSON object begins and ends, without parsing it.
#[derive(Default)]
struct ObjectScanner {
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    /// The number of spaces that the current line begins with.
    indent: usize,
    is_in_indent: bool,
    /// The indent of the line on which the object began.
    opening_indent: usize,
    has_ended: bool,
}

impl ObjectScanner {
    /// Returns whether the byte is part of the object.
    fn take(&mut self, byte: u8) -> bool {
        let is_first_on_line = self.is_in_indent && byte != b' ';
        self.is_in_indent &= byte == b' ';
        match byte {
            // No string holds a line break, so damage to a quote ends with its line.
            b'\n' => {
                self.is_in_string = false;
                self.is_escaped = false;
                self.is_in_indent = true;
                self.indent = 0;
            }
            b' ' if self.is_in_indent => self.indent += 1,
            _ if self.is_escaped => self.is_escaped = false,
            b'\\' if self.is_in_string => self.is_escaped = true,
            b'"' => self.is_in_string = !self.is_in_string,
            _ if self.is_in_string => {}
            b'{' => {
                if self.depth == 0 {
                    self.opening_indent = self.indent;
                }
                self.depth += 1;
            }
            b'}' if self.depth > 0 => {
                // In an indented document, the indent tells the end of an object even if a brace in it is lost.
                let closes_by_indent = is_first_on_line && self.indent > 0 && self.indent == self.opening_indent;
                self.depth = if closes_by_indent { 0 } else { self.depth - 1 };
                self.has_ended = self.depth == 0;
            }
            _ => {}
        }
        self.depth > 0 || self.has_ended
    }
}

/// If the file is an export of opencode's, this is the offset just after its first brace.
fn after_opening_of_document(start: &[u8]) -> Option<usize> {
    let offset = start.iter().take(MAX_PREAMBLE_BYTES).position(|byte| *byte == b'{')? + 1;
    let rest = start[offset..].trim_ascii_start();
    (rest.starts_with(b"\"info\"") || rest.starts_with(b"\"messages\"")).then_some(offset)
}

/// Returns `None` for anything but a JSON object.
pub fn parse(record: &[u8]) -> Option<Value> {
    if !record.starts_with(b"{") {
        return None;
    }
    let strictly = serde_json::from_slice(record);
    strictly.or_else(|_| serde_json::from_str(&without_lone_surrogates(&encoding::decode(record)))).ok()
}

/// JavaScript writes half of an emoji where it has cut a string there, and our parser refuses that.
fn without_lone_surrogates(json: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..|(\\u[dD][89a-fA-F]..)";
        Regex::new(pattern).expect("the pattern is valid")
    });
    ESCAPE.replace_all(json, |found: &Captures| match found.get(1) {
        Some(_) => char::REPLACEMENT_CHARACTER.to_string(),
        None => found[0].to_owned(),
    })
}
