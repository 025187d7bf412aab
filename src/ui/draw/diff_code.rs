//! The code of a diff's lines, with the words that changed in each.
//!
//! The old and the new lines are coloured as parts of two whole files, since a hunk may start inside a string.

use std::ops::Range;
use std::sync::Arc;

use similar::DiffTag;
use unicode_segmentation::UnicodeSegmentation;

use super::code::SourceCode;
use super::{StyledRow, Theme};
use crate::protocol::{DiffLine, DiffLineKind};
use crate::text::{diff_ops, escape_unprintable, slice};

/// Longer lines are not compared word by word.
const MAX_WORD_DIFF_BYTES: usize = 1000;

/// It names a line by its index among the lines that it was made from.
pub struct DiffCode {
    old: Arc<SourceCode>,
    new: Arc<SourceCode>,
    lines: Vec<LinePlace>,
    counterparts: Vec<Option<usize>>,
}

/// Where a line is in the old source if it was removed, and otherwise in the new one.
struct LinePlace {
    kind: DiffLineKind,
    line: usize,
    bytes: Range<usize>,
}

/// The text of one side while it is put together.
#[derive(Default)]
struct SideText {
    text: String,
    line_count: usize,
}

impl SideText {
    fn push(&mut self, kind: DiffLineKind, line: &str) -> LinePlace {
        let place = LinePlace { kind, line: self.line_count, bytes: self.text.len()..self.text.len() + line.len() };
        self.text.extend([line, "\n"]);
        self.line_count += 1;
        place
    }
}

impl DiffCode {
    /// `old_text` fills in what lies above and between the hunks. It is empty if the file is not at hand.
    pub fn new(path: &str, old_text: &str, lines: &[DiffLine]) -> Self {
        let mut old_lines = old_text.lines().zip(1usize..).peekable();
        let mut lead_in = String::new();
        let mut old = SideText::default();
        let mut new = SideText::default();
        let mut places = Vec::with_capacity(lines.len());
        for line in lines {
            while let Some((unchanged, _)) = old_lines.next_if(|(_, number)| *number < line.old) {
                if places.is_empty() {
                    lead_in.extend([unchanged, "\n"]);
                } else {
                    old.push(DiffLineKind::Context, unchanged);
                    new.push(DiffLineKind::Context, unchanged);
                }
            }
            if line.kind != DiffLineKind::Added {
                old_lines.next();
            }
            let text = escape_unprintable(&line.text);
            if line.kind == DiffLineKind::Context {
                old.push(line.kind, &text);
            }
            places.push(if line.is_removed() { old.push(line.kind, &text) } else { new.push(line.kind, &text) });
        }
        Self {
            old: SourceCode::of_file(path, lead_in.clone(), old.text),
            new: SourceCode::of_file(path, lead_in, new.text),
            lines: places,
            counterparts: pair_changed_lines(lines),
        }
    }

    /// The added line that took a removed one's place, or the other way round.
    pub fn counterpart(&self, index: usize) -> Option<usize> {
        self.counterparts[index]
    }

    /// One line's code, wrapped to `columns`.
    pub fn rows(&self, index: usize, columns: usize, theme: &Theme) -> Vec<StyledRow> {
        self.first_rows(index, usize::MAX, columns, theme)
    }

    /// As [`Self::rows`], but it takes no longer for a minified line than for one that fills `max_rows`.
    pub fn first_rows(&self, index: usize, max_rows: usize, columns: usize, theme: &Theme) -> Vec<StyledRow> {
        let place = &self.lines[index];
        let text = self.text(index);
        let changed_bytes = self.counterpart(index).and_then(|other| changed_words(text, self.text(other)));
        let changed = changed_bytes.map(|ranges| (ranges, Theme::changed_words_style(theme.diff_line(place.kind))));
        let mut rows: Vec<_> = self.source(place).rows(place.line, text, columns).take(max_rows).collect();
        for origin in rows.iter_mut().filter_map(|row| row.code.as_mut()) {
            origin.changed.clone_from(&changed);
        }
        rows
    }

    fn source(&self, place: &LinePlace) -> &Arc<SourceCode> {
        if place.kind == DiffLineKind::Removed { &self.old } else { &self.new }
    }

    fn text(&self, index: usize) -> &str {
        let place = &self.lines[index];
        slice(&self.source(place).text, place.bytes.clone())
    }
}

/// The index of each line's counterpart: the nth line of a removed run goes with the nth of the added run after it.
fn pair_changed_lines(lines: &[DiffLine]) -> Vec<Option<usize>> {
    let mut counterparts = vec![None; lines.len()];
    let mut unpaired = 0..0;
    for (index, line) in lines.iter().enumerate() {
        match line.kind {
            DiffLineKind::Removed if index > 0 && lines[index - 1].is_removed() => unpaired.end = index + 1,
            DiffLineKind::Removed => unpaired = index..index + 1,
            DiffLineKind::Added => {
                if let Some(removed) = unpaired.next() {
                    counterparts[removed] = Some(index);
                    counterparts[index] = Some(removed);
                }
            }
            DiffLineKind::Context => unpaired = 0..0,
        }
    }
    counterparts
}

/// The bytes of `line` that differ from `other`.
/// It is `None` if they have too little in common for marking them to help.
fn changed_words(line: &str, other: &str) -> Option<Arc<[Range<usize>]>> {
    if line.len() > MAX_WORD_DIFF_BYTES || other.len() > MAX_WORD_DIFF_BYTES {
        return None;
    }
    let words = split_words(line);
    let offset_of = |index: usize| words[..index].iter().map(|word| word.len()).sum::<usize>();
    let ranges: Arc<[_]> = diff_ops(&words, &split_words(other))
        .iter()
        .filter(|op| matches!(op.tag(), DiffTag::Delete | DiffTag::Replace))
        .map(|op| offset_of(op.old_range().start)..offset_of(op.old_range().end))
        .collect();
    let changed_bytes: usize = ranges.iter().map(Range::len).sum();
    (changed_bytes * 3 <= line.trim().len() * 2).then_some(ranges)
}

/// Each Chinese character is a word. Unicode's rules would also make one word of `items.len`, so dots part words here.
fn split_words(line: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for word in line.split_word_bounds() {
        for part in word.split_inclusive('.') {
            match part.strip_suffix('.') {
                Some(name) if !name.is_empty() => words.extend([name, "."]),
                _ => words.push(part),
            }
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked<'a>(line: &'a str, other: &str) -> Vec<&'a str> {
        changed_words(line, other).unwrap().iter().map(|range| slice(line, range.clone())).collect()
    }

    #[test]
    fn only_the_words_that_changed_are_marked() {
        assert_eq!(marked("let n = items.count();", "let n = items.len();"), ["count"]);
        assert_eq!(marked("返回商品的平均价格。", "返回商品的最高价格。"), ["平均"]);
    }

    #[test]
    fn each_side_is_a_part_of_its_own_file() {
        let line = |kind, old, text: &str| DiffLine {
            kind,
            old,
            new: 0,
            text: text.into(),
            lacks_newline: false,
            entry: None,
        };
        let lines = [
            line(DiffLineKind::Removed, 2, "b"),
            line(DiffLineKind::Added, 3, "B"),
            line(DiffLineKind::Context, 4, "d"),
        ];
        let code = DiffCode::new("a.py", "a\nb\nc\n", &lines);
        assert_eq!([&code.old.lead_in, &code.old.text, &code.new.text], ["a\n", "b\nc\nd\n", "B\nc\nd\n"]);
        assert_eq!([code.text(0), code.text(1), code.text(2)], ["b", "B", "d"]);
    }
}
