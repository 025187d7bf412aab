//! A text file as lines of bytes, so that it can be compared and spliced without a change to any other byte.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;
use std::time::Duration;

use similar::{Algorithm, DiffTag};

use crate::checkpoint::disk::content_id;
use crate::i18n::{Message, msg};
use crate::protocol::ContentId;
use crate::text::encoding::Charset;
use crate::text::{diff_ops_with, format};

/// A comparison that takes longer than this is still correct, but may not be the smallest one.
const DIFF_TIMEOUT: Duration = Duration::from_millis(500);

pub struct TextLines {
    bytes: Vec<u8>,
    charset: Charset,
    lines: Vec<LineSpan>,
}

/// Where a line lies in the file's bytes.
struct LineSpan {
    text: Range<usize>,
    ending: Option<LineEnding>,
    /// The byte after its line end.
    end: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LineEnding {
    Lf,
    CrLf,
}

impl LineEnding {
    pub fn name(self) -> &'static str {
        match self {
            Self::Lf => "LF",
            Self::CrLf => "CRLF",
        }
    }

    fn text(self) -> &'static str {
        match self {
            Self::Lf => "\n",
            Self::CrLf => "\r\n",
        }
    }
}

/// A run of old lines and the new lines that took their place. Either may be empty, and both count from 0.
#[derive(Clone, Debug, PartialEq)]
pub struct LineEdit {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

impl TextLines {
    pub fn empty() -> Self {
        Self { bytes: Vec::new(), charset: Charset::utf8(), lines: Vec::new() }
    }

    /// The error says that the bytes are not text.
    pub fn new(bytes: Vec<u8>) -> Result<Self, Message> {
        let Some(charset) = Charset::detect(&bytes) else {
            return Err(msg!("checkpoint-remark-binary", size = format::bytes_label(bytes.len() as u64)));
        };
        let lines = split_lines(&bytes, charset);
        Ok(Self { bytes, charset, lines })
    }

    pub fn len(&self) -> usize {
        self.lines.len()
    }

    pub fn encoding_name(&self) -> &'static str {
        self.charset.name()
    }

    /// A line without its line end.
    pub fn text(&self, line: usize) -> Cow<'_, str> {
        self.charset.decode(self.raw_text(line))
    }

    pub fn lacks_newline(&self, line: usize) -> bool {
        self.lines[line].ending.is_none()
    }

    /// The line end that most lines have, if any line has one.
    pub fn usual_ending(&self) -> Option<LineEnding> {
        let count = |ending| self.lines.iter().filter(|line| line.ending == Some(ending)).count();
        match (count(LineEnding::Lf), count(LineEnding::CrLf)) {
            (0, 0) => None,
            (lf, crlf) if crlf > lf => Some(LineEnding::CrLf),
            _ => Some(LineEnding::Lf),
        }
    }

    /// Whether the same bytes mean the same in both. An encoding is a guess, and one edit can change the guess.
    pub fn shares_encoding_with(&self, other: &Self) -> bool {
        let names = [self.encoding_name(), other.encoding_name()];
        if names[0] == names[1] {
            return true;
        }
        if names.iter().any(|name| name.starts_with("UTF-16")) {
            return false;
        }
        if !names.contains(&"UTF-8") || self.bytes.is_ascii() || other.bytes.is_ascii() {
            return true;
        }
        let own_lines: HashSet<_> = self.non_ascii_lines().collect();
        other.non_ascii_lines().any(|line| own_lines.contains(line))
    }

    /// What turns this text into `new`. The kind of line end and the encoding do not count, since git converts both.
    pub fn edits_to(&self, new: &Self) -> Vec<LineEdit> {
        let as_bytes = self.shares_encoding_with(new);
        let old_keys = self.keys(as_bytes);
        let new_keys = new.keys(as_bytes);
        let mut edits: Vec<LineEdit> = Vec::new();
        let mut old_start = 0;
        let mut new_start = 0;
        for op in diff_ops_with(Algorithm::Patience, DIFF_TIMEOUT, &old_keys, &new_keys) {
            let old_end = old_start + op.old_range().len();
            let new_end = new_start + op.new_range().len();
            if op.tag() != DiffTag::Equal {
                let adjoining = edits.pop_if(|last| last.old.end == old_start && last.new.end == new_start);
                edits.push(match adjoining {
                    Some(last) => LineEdit { old: last.old.start..old_end, new: last.new.start..new_end },
                    None => LineEdit { old: old_start..old_end, new: new_start..new_end },
                });
            }
            old_start = old_end;
            new_start = new_end;
        }
        edits
    }

    /// Names an edit that led to this text by its place in the old text and by the bytes that it wrote.
    pub fn edit_id(&self, edit: &LineEdit) -> ContentId {
        let place = format!("{}-{}:", edit.old.start, edit.old.end);
        content_id(
            &[place.as_bytes(), &self.bytes[self.offset_of(edit.new.start)..self.offset_of(edit.new.end)]].concat(),
        )
    }

    /// The file's bytes with these edits taken back, which must be in order.
    /// It is `None` if the file has been given an encoding that lacks a character of the old lines.
    pub fn without_edits(&self, edits: &[LineEdit], old: &Self) -> Option<Vec<u8>> {
        let as_bytes = self.shares_encoding_with(old);
        let converted_ending = self.usual_ending().filter(|ending| old.usual_ending() != Some(*ending));
        let mut bytes = Vec::with_capacity(self.bytes.len());
        let mut copied = 0;
        for edit in edits {
            bytes.extend_from_slice(&self.bytes[copied..self.offset_of(edit.new.start)]);
            for line in edit.old.clone() {
                if as_bytes {
                    bytes.extend_from_slice(old.raw_text(line));
                } else {
                    bytes.extend_from_slice(&self.charset.encode(&old.text(line))?);
                }
                if let Some(ending) = old.lines[line].ending {
                    bytes.extend_from_slice(&self.charset.encode(converted_ending.unwrap_or(ending).text())?);
                }
            }
            copied = self.offset_of(edit.new.end);
        }
        bytes.extend_from_slice(&self.bytes[copied..]);
        Some(bytes)
    }

    fn raw_text(&self, line: usize) -> &[u8] {
        &self.bytes[self.lines[line].text.clone()]
    }

    /// The byte at which a line starts. `line` may be the number of lines.
    fn offset_of(&self, line: usize) -> usize {
        match line.checked_sub(1) {
            Some(previous) => self.lines[previous].end,
            None => self.charset.bom_len,
        }
    }

    fn non_ascii_lines(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|line| self.raw_text(line)).filter(|text| !text.is_ascii())
    }

    /// What two lines must have in common to be the same.
    fn keys(&self, as_bytes: bool) -> Vec<(Cow<'_, [u8]>, bool)> {
        let key = |line| {
            let text: Cow<[u8]> =
                if as_bytes { self.raw_text(line).into() } else { self.text(line).into_owned().into_bytes().into() };
            (text, self.lacks_newline(line))
        };
        (0..self.len()).map(key).collect()
    }
}

fn split_lines(bytes: &[u8], charset: Charset) -> Vec<LineSpan> {
    let newline = charset.encode("\n").unwrap_or_default();
    let carriage_return = charset.encode("\r").unwrap_or_default();
    let unit = newline.len().max(1);
    let mut lines = Vec::new();
    let mut start = charset.bom_len;
    while start < bytes.len() {
        let rest = &bytes[start..];
        let length = match &*newline {
            [byte] => memchr::memchr(*byte, rest),
            wide => rest.chunks(unit).position(|found| found == wide).map(|units| units * unit),
        };
        let line = match length {
            None => LineSpan { text: start..bytes.len(), ending: None, end: bytes.len() },
            Some(length) if rest[..length].ends_with(&carriage_return) => LineSpan {
                text: start..start + length - unit,
                ending: Some(LineEnding::CrLf),
                end: start + length + unit,
            },
            Some(length) => {
                LineSpan { text: start..start + length, ending: Some(LineEnding::Lf), end: start + length + unit }
            }
        };
        start = line.end;
        lines.push(line);
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(bytes: impl AsRef<[u8]>) -> TextLines {
        TextLines::new(bytes.as_ref().to_vec()).unwrap()
    }

    fn without_first_edit(old: impl AsRef<[u8]>, new: impl AsRef<[u8]>) -> Vec<u8> {
        let old = lines(old);
        let new = lines(new);
        new.without_edits(&old.edits_to(&new)[..1], &old).unwrap()
    }

    fn utf16(text: &str) -> Vec<u8> {
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
    }

    #[test]
    fn a_revert_keeps_every_other_byte() {
        assert_eq!(without_first_edit("a\r\nb\nc\r\nd\r\n", "A\r\nb\nc\r\nD"), b"a\r\nb\nc\r\nD");
        assert_eq!(without_first_edit("\u{feff}a\nb\n", "\u{feff}b\n"), "\u{feff}a\nb\n".as_bytes());
        assert_eq!(without_first_edit("a\nb", "a\nb\nc\n"), b"a\nb");
        assert_eq!(without_first_edit(b"\xb2\xe8\nb\nc\n", "b\nC\n"), b"\xb2\xe8\nb\nC\n");
        assert_eq!(without_first_edit(b"\xff\n\xc3\xa9\n", "x\né\n"), b"\xff\n\xc3\xa9\n");
        assert_eq!(without_first_edit(utf16("上\r\nb\r\nc"), utf16("下\r\nb\r\nC")), utf16("上\r\nb\r\nC"));
    }

    #[test]
    fn old_lines_come_back_in_the_present_encoding_and_line_ends() {
        assert_eq!(without_first_edit("茶\nb\nc\n", utf16("x\r\nb\r\nC\r\n")), utf16("茶\r\nb\r\nC\r\n"));
    }

    #[test]
    fn edits_reverted_one_by_one_in_any_order_lead_back_to_the_old_text() {
        let mut random = fastrand::Rng::with_seed(16);
        for _ in 0..500 {
            let mut text = || (0..random.usize(..24)).map(|_| ["a", "b", "\n", "\n"][random.usize(..4)]).collect();
            let [old_text, mut new_text]: [String; 2] = [text(), text()];
            let old = lines(&old_text);
            for _ in 0..100 {
                let new = lines(&new_text);
                let Some(edit) = random.choice(old.edits_to(&new)) else { break };
                new_text = String::from_utf8(new.without_edits(&[edit], &old).unwrap()).unwrap();
            }
            assert_eq!(new_text, old_text);
        }
    }
}
