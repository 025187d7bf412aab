//! Finds the text to replace. Matching ignores line endings, and what is written keeps the file's own.

use std::ops::Range;

use anyhow::{Result, bail, ensure};

use super::MAX_IN_MEMORY_BYTES;
use super::text_file::TextSplice;
use crate::text::look_alike::{self, FoldedText};
use crate::text::{encoding, format, head, line_numbers, slice, width};

const MAX_HINT_LINES: usize = 30;
const MAX_SCORED_LINES: usize = 50_000;
/// Lines that score no more than this are too unlike the text to be offered as a hint.
const MIN_HINT_SCORE: f64 = 0.4;

/// The splices that put `new` in place of `old`, which must occur exactly once unless `replace_all` is set.
/// Where it does not occur at all, text that differs only in look-alike punctuation stands in for it.
pub fn splices(text: &str, old: &str, new: &str, replace_all: bool) -> Result<Vec<TextSplice>> {
    let normalized = LfNormalizedText::new(text);
    let text = &normalized.text;
    let line_end = if encoding::has_cr_line_ends(text) { "\r" } else { "\n" };
    let old = to_lf(old).replace('\n', line_end);
    let new = to_lf(new).replace('\n', line_end);
    ensure!(!old.is_empty(), "old_string is empty; to create or replace a whole file, use write_file");
    ensure!(old != new, "old_string and new_string are the same");
    let mut matches = find_matches(text, &old, replace_all)?;
    if matches.is_empty() {
        let folded = FoldedText::new(text);
        let look_alikes = find_matches(&folded.text, &look_alike::fold(&old), replace_all)?;
        matches.extend(look_alikes.into_iter().filter_map(|range| folded.original_range(range)));
    }
    ensure!(!matches.is_empty(), "old_string was not found. {}", miss_hint(text, &old));
    let added = matches.len().saturating_mul(new.len());
    ensure!(added as u64 <= MAX_IN_MEMORY_BYTES, "the file would pass {}", format::bytes(MAX_IN_MEMORY_BYTES));
    let splice = |range: Range<usize>| {
        let actual = slice(text, range.clone());
        normalized.splice(range.start, actual, &look_alike::carry_change(actual, &old, &new))
    };
    Ok(matches.into_iter().map(splice).collect())
}

fn find_matches(text: &str, old: &str, replace_all: bool) -> Result<Vec<Range<usize>>> {
    // The search goes on from inside the match, because overlapping matches are ambiguous too.
    if !replace_all
        && let Some(first) = text.find(old)
        && slice(text, text.ceil_char_boundary(first + 1)..).contains(old)
    {
        let line_number = |offset: usize| slice(text, ..offset).matches('\n').count() + 1;
        let lines: Vec<_> = text.match_indices(old).take(10).map(|(at, _)| line_number(at).to_string()).collect();
        bail!(
            "old_string occurs more than once (line {}); add surrounding lines, or set replace_all",
            lines.join(", ")
        );
    }
    Ok(text.match_indices(old).map(|(at, _)| at..at + old.len()).collect())
}

/// The splice that turns all of `text` into `new`.
pub fn whole_file_splice(text: &str, new: &str) -> TextSplice {
    // A file without a line ending has no convention to keep, and CRLF in the new content is deliberate.
    if !text.contains('\n') || new.contains("\r\n") {
        return TextSplice { range: 0..text.len(), text: new.to_owned() };
    }
    let normalized = LfNormalizedText::new(text);
    normalized.splice(0, &normalized.text, new)
}

fn to_lf(text: &str) -> String {
    text.replace("\r\n", "\n")
}

/// Text with LF endings only, and the way back to the original.
pub struct LfNormalizedText<'a> {
    original: &'a str,
    pub text: String,
    /// The offsets in `text` of the newlines that were CRLF.
    crlf_offsets: Vec<usize>,
    newline_offsets: Vec<usize>,
}

impl<'a> LfNormalizedText<'a> {
    pub fn new(original: &'a str) -> Self {
        let crlf_offsets = original.match_indices("\r\n").enumerate().map(|(removed, (at, _))| at - removed).collect();
        let text = to_lf(original);
        let newline_offsets = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        Self { original, text, crlf_offsets, newline_offsets }
    }

    /// Lines that `old` and `new` share at either end are left out, and so keep their bytes.
    pub fn splice(&self, at: usize, old: &str, new: &str) -> TextSplice {
        let lines = |text| str::split_inclusive(text, '\n');
        let length_if_equal = |(a, b): (&str, &str)| (a == b).then_some(a.len());
        let prefix_len: usize = lines(old).zip(lines(new)).map_while(length_if_equal).sum();
        let old = slice(old, prefix_len..);
        let new = slice(new, prefix_len..);
        let suffix_len: usize = lines(old).rev().zip(lines(new).rev()).map_while(length_if_equal).sum();
        let start = at + prefix_len;
        let end = start + old.len() - suffix_len;

        // The nth new line ends as the nth replaced line did; further ones follow the last of those.
        let first = self.newline_offsets.partition_point(|newline| *newline < start);
        let last = self.newline_offsets.partition_point(|newline| *newline < end).saturating_sub(1).max(first);
        let mut text = String::with_capacity(new.len());
        for (index, line) in lines(slice(new, ..new.len() - suffix_len)).enumerate() {
            let replaced_newline = self.newline_offsets.get((first + index).min(last)).or(self.newline_offsets.last());
            let was_crlf = replaced_newline.is_some_and(|newline| self.crlf_offsets.binary_search(newline).is_ok());
            match line.strip_suffix('\n') {
                Some(line) if was_crlf => text.extend([line, "\r\n"]),
                _ => text.push_str(line),
            }
        }
        let in_original =
            |offset| (offset + self.crlf_offsets.partition_point(|newline| *newline < offset)).min(self.original.len());
        TextSplice { range: in_original(start)..in_original(end), text }
    }
}

/// Says why `old` may be missing from `text`, in a way that lets the next attempt succeed.
pub fn miss_hint(text: &str, old: &str) -> String {
    let has_numbers = |text: &str| text.lines().any(|line| line_numbers::strip(line).is_some());
    let unnumbered: Vec<_> = old.lines().map(|line| line_numbers::strip(line).unwrap_or(line)).collect();
    // The lines of a table may begin with numbers of their own.
    if has_numbers(old) && (!has_numbers(text) || text.contains(&unnumbered.join("\n"))) {
        return "Your text includes the line numbers of read_file, which are not in the file; leave each number and \
                its tab out."
            .to_owned();
    }
    nearest_match_hint(text, old)
}

/// Quotes the lines of `text` that are most like `old`, so that the next attempt can copy them.
fn nearest_match_hint(text: &str, old: &str) -> String {
    let without_spaces = |line: &str| head(line.trim(), 200).split_whitespace().collect::<String>();
    let lines: Vec<&str> = text.lines().take(MAX_SCORED_LINES).collect();
    let actual: Vec<String> = lines.iter().map(|line| without_spaces(line)).collect();
    let wanted: Vec<String> = old.trim_matches('\n').lines().take(MAX_HINT_LINES).map(without_spaces).collect();
    let longest = (0..wanted.len()).max_by_key(|index| wanted[*index].len()).unwrap_or(0);
    // A position scores one for each equal line, and up to one more for its likeness to the longest wanted line.
    let score = |start: usize| {
        let equal_lines = wanted.iter().zip(&actual[start..]).filter(|(a, b)| a == b && !a.is_empty()).count();
        let likeness = match (wanted.get(longest), actual.get(start + longest)) {
            (Some(a), Some(b)) => strsim::sorensen_dice(a, b),
            _ => 0.0,
        };
        equal_lines as f64 + likeness
    };
    let best = (0..lines.len()).rev().map(|start| (score(start), start)).max_by(|a, b| a.0.total_cmp(&b.0));
    let Some((_, start)) = best.filter(|(score, _)| *score > MIN_HINT_SCORE) else {
        return "Nothing like it is there; read the file again.".to_owned();
    };
    let end = (start + wanted.len()).min(lines.len());
    let hint = if actual[start..end] == wanted { ", which differ only in spaces or tabs" } else { "" };
    let shown: Vec<_> = lines[start..end].iter().map(|line| width::truncate(line, 400)).collect();
    format!("The nearest lines are {}-{end}{hint}:\n{}", start + 1, shown.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply(text: &str, splices: &[TextSplice]) -> String {
        let mut text = text.to_owned();
        for splice in splices.iter().rev() {
            text.replace_range(splice.range.clone(), &splice.text);
        }
        text
    }

    fn edit(text: &str, old: &str, new: &str) -> String {
        match splices(text, old, new, false) {
            Ok(found) => apply(text, &found),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn line_endings_are_ignored_and_kept() {
        assert_eq!(
            edit("{\r\n\ta\r\n\tb\r\n}\r\n", "\ta\n\tb", "\tA\n\tnew\n\tB"),
            "{\r\n\tA\r\n\tnew\r\n\tB\r\n}\r\n"
        );
        assert_eq!(edit("a\r\nb\nc\r\nd\n", "a\nb\nc", "A\nB\nC"), "A\r\nB\nC\r\nd\n");
        assert_eq!(edit("a\nb\r\nc\n", "a\nb\nc\n", "new\na\nb\nc\n"), "new\na\nb\r\nc\n");
        assert_eq!(edit("a\r\nb", "b", "b\r\nc"), "a\r\nb\r\nc");
        assert_eq!(edit("a\r\nb\r\n", "\nb", ""), "a\r\n");
        assert_eq!(apply("a\r\nb\r\n", &[whole_file_splice("a\r\nb\r\n", "a\nx\ny\n")]), "a\r\nx\r\ny\r\n");
    }

    #[test]
    fn an_edit_is_a_plain_replacement_apart_from_line_endings() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut text = |max_len| {
            (0..random.usize(1..max_len)).map(|_| ["a", "中", "\n", "\r\n"][random.usize(..4)]).collect::<String>()
        };
        for _ in 0..3000 {
            let file = text(20);
            let old = text(4);
            let new = text(5);
            if let Ok(found) = splices(&file, &old, &new, true) {
                assert_eq!(
                    to_lf(&apply(&file, &found)),
                    to_lf(&file).replace(&to_lf(&old), &to_lf(&new)),
                    "{file:?} {old:?} {new:?}"
                );
            }
            assert_eq!(to_lf(&apply(&file, &[whole_file_splice(&file, &new)])), to_lf(&new));
        }
    }

    #[test]
    fn a_miss_shows_the_nearest_real_lines() {
        let file = "fn main() {\n\tlet total = 1;\n\tprint(total);\n}\n";
        let spaces = edit(file, "    let total = 1;\n    print(total);", "x");
        assert!(
            spaces.ends_with("lines are 2-3, which differ only in spaces or tabs:\n\tlet total = 1;\n\tprint(total);"),
            "{spaces}"
        );
        assert!(edit(file, "let totals = 2;", "x").ends_with("lines are 2-2:\n\tlet total = 1;"));
        assert!(edit(file, "完全无关", "x").ends_with("read the file again."));
    }

    #[test]
    fn ambiguity_is_refused() {
        assert!(edit("x\ny\nx\n", "x", "z").contains("more than once (line 1, 3)"));
        assert!(edit("aaa", "aa", "b").contains("more than once"));
    }
}
