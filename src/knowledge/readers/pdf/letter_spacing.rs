//! Closes up letter-spaced words, such as `差 旅 报 销`, and leaves apart the short words and table cells that look like them.

use std::collections::HashSet;

use crate::sorting::CompactSort;
use crate::text::is_cjk;

// These distances are in ems.
/// Justified Chinese text is stretched by less than this, anywhere in its line.
const MAX_STRETCH: f64 = 0.24;
/// A wider gap that no space character fills is one between cells.
const MAX_LETTER_GAP: f64 = 1.02;
/// Two full-width spaces, as in `目　　录`.
const MAX_SPACES: f64 = 2.1;
/// A gap between spaced words is at least this many times as wide as one between their letters.
const WORD_GAP_RATIO: f64 = 1.6;
/// Fewer characters than this are joined only if they stand apart from the rest of their line.
const MIN_LETTERS_IN_TEXT: usize = 4;

/// Glyphs with no gap between them.
pub struct Word {
    pub text: String,
    /// The distance from the word before.
    pub gap: f64,
    /// How much of the gap is filled by space characters, if it has any.
    pub spaces: Option<f64>,
}

impl Word {
    fn may_continue(&self, previous: &Self) -> bool {
        let spaces = self.spaces.unwrap_or(0.0);
        let is_near = spaces <= MAX_SPACES && self.gap - spaces <= MAX_LETTER_GAP;
        let ends_clause = previous.text.ends_with([',', '.', ';', ':', ')']);
        // A spaced label runs into its value, as in `姓　　名：张三`.
        let before_colon = self.text.split_inclusive('：').next().unwrap_or_default();
        is_near && !ends_clause && is_single(before_colon) && is_single(&previous.text)
    }

    fn is_stretched_from(&self, previous: &Self) -> bool {
        self.spaces.is_none()
            && self.gap < MAX_STRETCH
            && previous.text.ends_with(is_cjk)
            && self.text.starts_with(is_cjk)
    }
}

/// Returns the text of a line.
pub fn join_words(line: &[Word]) -> String {
    let mut is_joined = vec![false; line.len()];
    let mut start = 0;
    for run in line.chunk_by(|previous, word| word.may_continue(previous)) {
        let end = start + run.len();
        if let Some(max_gap) = widest_letter_gap(run) {
            let is_apart = |index: usize| index == 0 || line.get(index).is_none_or(|word| word.gap > max_gap);
            let is_long = run.len() >= MIN_LETTERS_IN_TEXT;
            let is_label = run.last().is_some_and(|word| word.text.contains('：'));
            if (is_long || is_label || (is_apart(start) && is_apart(end))) && spells_words(run, max_gap) {
                for (joined, word) in is_joined[start..end].iter_mut().zip(run).skip(1) {
                    *joined = word.gap <= max_gap;
                }
            }
        }
        start = end;
    }
    let mut text = String::new();
    for (index, word) in line.iter().enumerate() {
        if index > 0 && !is_joined[index] && !word.is_stretched_from(&line[index - 1]) {
            text.push(' ');
        }
        text += &word.text;
    }
    text
}

/// Whether `text` is one letter or digit, perhaps with punctuation, or one Chinese punctuation mark.
fn is_single(text: &str) -> bool {
    match text.chars().filter(|c| c.is_alphanumeric()).count() {
        0 => text.starts_with(is_cjk),
        count => count == 1,
    }
}

/// Most gaps in a run of single characters are inside words. A run of one has none.
fn widest_letter_gap(run: &[Word]) -> Option<f64> {
    let mut gaps: Vec<f64> = run.iter().skip(1).map(|word| word.gap).collect();
    gaps.compact_sort_by(f64::total_cmp);
    gaps.get(gaps.len().checked_sub(1)? / 2).map(|median| median * WORD_GAP_RATIO)
}

fn spells_words(run: &[Word], max_gap: f64) -> bool {
    run.chunk_by(|_, word| word.gap <= max_gap).any(|group| {
        let characters = group.iter().flat_map(|word| word.text.chars());
        let letters: Vec<char> = characters.filter(|c| c.is_alphabetic()).flat_map(char::to_lowercase).collect();
        // Korean puts spaces between its words, of which many have one syllable.
        let ideographs = letters.iter().filter(|c| is_cjk(**c) && !('가'..='힣').contains(*c)).count();
        ideographs > 1 || is_pronounceable(&letters)
    })
}

/// This tells a word from options (`A B C D`), answers (`Y N Y`), sizes (`S M L`) and variables (`u v w`).
fn is_pronounceable(letters: &[char]) -> bool {
    let distinct: HashSet<&char> = letters.iter().collect();
    let has_vowel = letters.iter().any(|c| "aeiouаеиоуыя".contains(*c));
    let is_grades = letters.iter().all(|c| ('a'..='f').contains(c));
    let is_alphabet = letters.windows(2).all(|pair| pair[0] as u32 + 1 == pair[1] as u32);
    distinct.len() > 2 && has_vowel && !is_grades && !is_alphabet
}
