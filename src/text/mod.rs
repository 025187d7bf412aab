//! Text from outside: decoding it, measuring it, cutting it and making it safe to show.

mod chinese;
mod diff;
pub mod encoding;
pub mod format;
pub mod front_matter;
#[cfg(test)]
pub mod fuzz;
pub mod input_method;
pub mod line_numbers;
pub mod look_alike;
pub mod merge;
pub mod redact;
mod sanitize;
pub mod search_terms;
pub mod tokens;
pub mod width;

use std::slice::SliceIndex;

use crate::i18n::{Message, msg};

pub use diff::{diff, diff_ops, diff_ops_with, inserted_lines};
pub use sanitize::{escape_unprintable, is_unprintable, markdown_preview, one_line, sanitize};

/// Like `&text[range]`, except that a range off a character boundary gives nothing instead of a panic.
pub fn slice(text: &str, range: impl SliceIndex<str, Output = str>) -> &str {
    text.get(range).unwrap_or_default()
}

/// The longest start of `text` within `bytes`.
pub fn head(text: &str, bytes: usize) -> &str {
    slice(text, ..text.floor_char_boundary(bytes))
}

/// The longest end of `text` within `bytes`.
pub fn tail(text: &str, bytes: usize) -> &str {
    slice(text, text.ceil_char_boundary(text.len().saturating_sub(bytes))..)
}

/// Whether `c` is an ideograph, kana, hangul or their full-width punctuation.
pub fn is_cjk(c: char) -> bool {
    matches!(c, '\u{2E80}'..='\u{9FFF}' | '\u{AC00}'..='\u{D7A3}' | '\u{F900}'..='\u{FAFF}' | '\u{FF01}'..='\u{FF60}')
}

/// A "did you mean" to append to an error, or nothing when no candidate is close to `word`.
pub fn did_you_mean<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Message {
    let word = head(word, 64).to_lowercase();
    let scored = candidates.into_iter().map(|name| (strsim::jaro_winkler(&word, &name.to_lowercase()), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, name)) if score > 0.8 => msg!("common-did-you-mean", name = name),
        _ => Message::default(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn byte_cuts_land_on_characters() {
        assert_eq!(head("a中文", 3), "a");
        assert_eq!(head("a中文", 99), "a中文");
        assert_eq!(tail("中文a", 5), "文a");
        assert_eq!(slice("中文", 1..), "");
    }

    #[test]
    fn suggests_only_near_names() {
        assert_eq!(did_you_mean("maxStep", ["maxSteps", "maxCost"]).to_string(), " (did you mean `maxSteps`?)");
        assert_eq!(did_you_mean("zzz", ["maxSteps"]).to_string(), "");
    }
}
