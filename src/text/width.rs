//! Measures text in terminal columns. Every cut for display is made here, between graphemes.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, Ordering};

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::slice;

/// Properties of the terminal, set once at start-up.
static AMBIGUOUS_IS_WIDE: AtomicBool = AtomicBool::new(false);
static ASCII_ONLY: AtomicBool = AtomicBool::new(false);

pub fn configure_terminal(ambiguous_is_wide: bool, ascii_only: bool) {
    AMBIGUOUS_IS_WIDE.store(ambiguous_is_wide, Ordering::Relaxed);
    ASCII_ONLY.store(ambiguous_is_wide || ascii_only, Ordering::Relaxed);
}

/// Whether our own lines and marks must be ASCII. Box-drawing characters are of ambiguous width, so this is also true
/// for a terminal that draws such characters wide.
pub fn ascii_only() -> bool {
    ASCII_ONLY.load(Ordering::Relaxed)
}

fn ambiguous_is_wide() -> bool {
    AMBIGUOUS_IS_WIDE.load(Ordering::Relaxed)
}

pub fn width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.graphemes(true).map(grapheme_width).sum() }
}

pub fn grapheme_width(grapheme: &str) -> usize {
    let columns = if ambiguous_is_wide() { grapheme.width_cjk() } else { grapheme.width() };
    columns.min(2)
}

/// The columns that a terminal takes if it draws each character of `grapheme` by itself.
pub fn width_of_parts(grapheme: &str) -> usize {
    grapheme.chars().filter_map(UnicodeWidthChar::width).sum()
}

/// Splits `text` after as many graphemes as fit in `columns`.
pub fn split_at_width(text: &str, columns: usize) -> (&str, &str) {
    let mut used = 0;
    let overflow = text.grapheme_indices(true).find(|(_, grapheme)| {
        used += grapheme_width(grapheme);
        used > columns
    });
    text.split_at(overflow.map_or(text.len(), |(at, _)| at))
}

pub fn ellipsis() -> &'static str {
    if ascii_only() { "~" } else { "…" }
}

/// Adds spaces after `text` to fill `columns`, and always at least one.
pub fn pad(text: &str, columns: usize) -> String {
    format!("{text}{}", " ".repeat(columns.saturating_sub(width(text)).max(1)))
}

/// Adds spaces before `text` to fill `columns`.
pub fn pad_start(text: &str, columns: usize) -> String {
    format!("{}{text}", " ".repeat(columns.saturating_sub(width(text))))
}

/// Cuts `text` to at most `columns`, ending it in an ellipsis if anything was cut.
pub fn truncate(text: &str, columns: usize) -> Cow<'_, str> {
    if fits(text, columns) {
        return text.into();
    }
    if columns == 0 {
        return "".into();
    }
    let (kept, _) = split_at_width(text, columns - 1);
    format!("{kept}{}", ellipsis()).into()
}

/// Like [`truncate`], but keeps the end, which is the telling part of a path.
pub fn truncate_start(text: &str, columns: usize) -> Cow<'_, str> {
    if fits(text, columns) {
        return text.into();
    }
    if columns == 0 {
        return "".into();
    }
    // The ellipsis takes one column.
    let mut used = 1;
    let kept = text.grapheme_indices(true).rev().take_while(|(_, grapheme)| {
        used += grapheme_width(grapheme);
        used <= columns
    });
    let start = kept.last().map_or(text.len(), |(at, _)| at);
    format!("{}{}", ellipsis(), slice(text, start..)).into()
}

/// Unlike a comparison with [`width`], this stops early in a long text.
fn fits(text: &str, columns: usize) -> bool {
    let (_, overflow) = split_at_width(text, columns);
    overflow.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_never_split_a_grapheme_or_overflow() {
        for lead in ["", "a", "aa"] {
            let text = format!("{lead}{}👨‍👩‍👧❤️", "汉".repeat(200));
            for columns in 0..410 {
                assert!(width(&truncate(&text, columns)) <= columns);
                assert!(width(&truncate_start(&text, columns)) <= columns);
                assert!(!split_at_width(&text, columns).0.ends_with('\u{200d}'));
            }
        }
    }

    #[test]
    fn marks_what_was_cut() {
        assert_eq!(truncate("你好世界", 5), "你好…");
        assert_eq!(truncate("你好", 4), "你好");
        assert_eq!(truncate_start("~/项目/shop", 8), "…目/shop");
    }
}
