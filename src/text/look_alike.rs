//! Compares text up to characters that look alike, which a person or a model may be unable to tell apart or to type.

use std::ops::Range;

use similar::DiffTag;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::{diff_ops, slice};

/// How far a full-width form lies from its ASCII character.
const FULL_WIDTH_OFFSET: u32 = 0xFEE0;

/// What a keyboard gives in place of a typographic or full-width mark or space.
fn plain_form(character: char) -> Option<impl ExactSizeIterator<Item = char>> {
    let (plain, count) = match character {
        '\u{2018}'..='\u{201B}' | '\u{2032}' | '\u{02BC}' => ('\'', 1),
        '\u{201C}'..='\u{201F}' | '\u{2033}' => ('"', 1),
        '\u{2010}'..='\u{2015}' | '\u{2212}' => ('-', 1),
        '\u{00A0}' | '\u{2000}'..='\u{200A}' | '\u{202F}' | '\u{205F}' | '\u{3000}' => (' ', 1),
        '。' => ('.', 1),
        '…' => ('.', 3),
        '\u{FF01}'..='\u{FF5E}' => {
            (char::from_u32(u32::from(character) - FULL_WIDTH_OFFSET).filter(char::is_ascii_punctuation)?, 1)
        }
        _ => return None,
    };
    Some(std::iter::repeat_n(plain, count))
}

/// The text with each look-alike mark in its plain form.
pub fn fold(text: &str) -> String {
    FoldedText::new(text).text
}

/// Two file names look alike if this is the same for both. An accent may be a character of its own in either.
pub fn fold_name(name: &str) -> String {
    fold(&name.nfc().collect::<String>())
}

/// Spells the characters that set a name apart from its look-alikes as JSON escapes.
pub fn escape(name: &str) -> String {
    let mut escaped = String::new();
    for character in name.chars() {
        if plain_form(character).is_some() || is_combining_mark(character) {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Folded text, and the way between its offsets and the original's.
pub struct FoldedText {
    pub text: String,
    folds: Vec<FoldedMark>,
}

struct FoldedMark {
    original: Range<usize>,
    folded: Range<usize>,
}

impl FoldedText {
    pub fn new(original: &str) -> Self {
        let mut text = String::with_capacity(original.len());
        let mut folds = Vec::new();
        for (at, character) in original.char_indices() {
            match plain_form(character) {
                Some(plain) => {
                    let folded = text.len()..text.len() + plain.len();
                    folds.push(FoldedMark { original: at..at + character.len_utf8(), folded });
                    text.extend(plain);
                }
                None => text.push(character),
            }
        }
        Self { text, folds }
    }

    /// `None` if the range begins or ends inside one mark, such as between the dots of an ellipsis.
    pub fn original_range(&self, folded: Range<usize>) -> Option<Range<usize>> {
        let convert = |offset: usize| match self.last_mark(|mark| mark.folded.start < offset) {
            Some(mark) => Some(mark.original.end + offset.checked_sub(mark.folded.end)?),
            None => Some(offset),
        };
        Some(convert(folded.start)?..convert(folded.end)?)
    }

    fn folded_offset(&self, original: usize) -> usize {
        match self.last_mark(|mark| mark.original.end <= original) {
            Some(mark) => mark.folded.end + (original - mark.original.end),
            None => original,
        }
    }

    fn last_mark(&self, is_before: impl Fn(&FoldedMark) -> bool) -> Option<&FoldedMark> {
        self.folds[..self.folds.partition_point(is_before)].last()
    }
}

/// Makes the change from `old` to `new` in `actual`, which looks like `old`. What is not changed keeps its characters.
pub fn carry_change(actual: &str, old: &str, new: &str) -> String {
    if actual == old {
        return new.to_owned();
    }
    let folded_actual = FoldedText::new(actual);
    let folded_old = FoldedText::new(old);
    if folded_actual.text != folded_old.text {
        return new.to_owned();
    }
    let old_words = split_words(old);
    let new_words = split_words(new);
    let mut changed = String::new();
    let mut old_offset = 0;
    for op in diff_ops(&old_words, &new_words) {
        let start = folded_old.folded_offset(old_offset);
        old_offset += old_words[op.old_range()].iter().map(|word| word.len()).sum::<usize>();
        match folded_actual.original_range(start..folded_old.folded_offset(old_offset)) {
            Some(range) if op.tag() == DiffTag::Equal => changed.push_str(slice(actual, range)),
            Some(_) | None => changed.extend(new_words[op.new_range()].iter().copied()),
        }
    }
    changed
}

/// A run of ASCII letters and digits is one word, and so is every other character.
fn split_words(text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let run = rest.find(|character: char| !character.is_ascii_alphanumeric()).unwrap_or(rest.len());
        let (word, after) = rest.split_at(run.max(first.len_utf8()));
        words.push(word);
        rest = after;
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_change_names_loses_its_characters() {
        for (actual, old, new, expected) in [
            ("Press “Save” twice…", "Press \"Save\" twice...", "Hit \"Open\" once...", "Hit “Open” once…"),
            ("don’t — go", "don't - go", "doesn't - go \"far\"", "doesn’t — go \"far\""),
            ("总价（元），含税。", "总价(元),含税.", "单价(元);不含税.", "单价（元）;不含税。"),
            ("a, b", "a， b", "a， c", "a, c"),
            ("wait…", "wait...", "wait.", "wait."),
        ] {
            assert_eq!(carry_change(actual, old, new), expected);
        }
    }

    #[test]
    fn letters_and_digits_are_never_folded() {
        assert_eq!(fold("Ａ１，é"), "Ａ１,é");
        assert_eq!(fold_name("cafe\u{301}\u{202f}（1）"), "café (1)");
    }
}
