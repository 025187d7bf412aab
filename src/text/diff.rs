//! Compares two texts, in bounded time.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, DiffTag};

use super::slice;
use crate::protocol::Diff;

/// A diff that takes longer than this is still correct, but may not be the smallest one.
const DIFF_TIMEOUT: Duration = Duration::from_millis(100);
const CONTEXT_LINES: usize = 2;
/// Hunks further down than this are coloured as if the file began with them.
const MAX_OLD_TEXT_BYTES: usize = 256 << 10;

/// The steps that turn one list of lines or words into another.
pub fn diff_ops<T: Hash + Eq>(old: &[T], new: &[T]) -> Vec<DiffOp> {
    diff_ops_with(Algorithm::Myers, DIFF_TIMEOUT, old, new)
}

/// The items are numbered first, because `similar` adds 150 KB to the program for each type that it compares.
pub fn diff_ops_with<T: Hash + Eq>(algorithm: Algorithm, timeout: Duration, old: &[T], new: &[T]) -> Vec<DiffOp> {
    let mut numbers = HashMap::new();
    let mut number_of = |item| {
        let unused = numbers.len();
        *numbers.entry(item).or_insert(unused)
    };
    let old: Vec<usize> = old.iter().map(&mut number_of).collect();
    let new: Vec<usize> = new.iter().map(&mut number_of).collect();
    similar::capture_diff_slices_deadline(algorithm, &old, &new, Some(Instant::now() + timeout))
}

pub fn diff(old: &str, new: &str) -> Diff {
    let old_lines = split_lines(old);
    let new_lines = split_lines(new);
    let ops = diff_ops(&old_lines, &new_lines);
    let added = ops.iter().filter(|op| is_change(op)).map(|op| op.new_range().len()).sum();
    let removed = ops.iter().filter(|op| is_change(op)).map(|op| op.old_range().len()).sum();
    let last_change = ops.iter().rposition(is_change).unwrap_or(0);
    let lines_above: usize = ops[..last_change].iter().map(|op| op.old_range().len()).sum();
    let bytes_above: usize = old.split_inclusive('\n').take(lines_above).map(str::len).sum();
    let old_text = (bytes_above <= MAX_OLD_TEXT_BYTES).then(|| slice(old, ..bytes_above).into());
    Diff { added, removed, patch: unified_patch(ops, &old_lines, &new_lines).into(), old_text, whole_files: Vec::new() }
}

/// The numbers, from 1, of the lines of `new` that `old` does not have.
pub fn inserted_lines(old: &str, new: &str) -> HashSet<usize> {
    let ops = diff_ops(&split_lines(old), &split_lines(new));
    ops.into_iter().filter(is_change).flat_map(|op| op.new_range()).map(|index| index + 1).collect()
}

/// Each line keeps its end, which is LF, CRLF or a lone CR.
fn split_lines(text: &str) -> Vec<&str> {
    let mut lines = Vec::new();
    let mut start = 0;
    for index in memchr::memchr2_iter(b'\n', b'\r', text.as_bytes()) {
        if !slice(text, index..).starts_with("\r\n") {
            lines.push(slice(text, start..=index));
            start = index + 1;
        }
    }
    if start < text.len() {
        lines.push(slice(text, start..));
    }
    lines
}

fn is_change(op: &DiffOp) -> bool {
    op.tag() != DiffTag::Equal
}

fn unified_patch(ops: Vec<DiffOp>, old_lines: &[&str], new_lines: &[&str]) -> String {
    let mut patch = String::new();
    for hunk in similar::group_diff_ops(ops, CONTEXT_LINES) {
        let (Some(first), Some(last)) = (hunk.first(), hunk.last()) else { continue };
        let old_range = hunk_range(first.old_range().start..last.old_range().end);
        let new_range = hunk_range(first.new_range().start..last.new_range().end);
        patch += &format!("@@ -{old_range} +{new_range} @@\n");
        for change in hunk.iter().flat_map(|op| op.iter_changes(old_lines, new_lines)) {
            let line_end = if change.value().ends_with(['\n', '\r']) { "" } else { "\n" };
            patch += &format!("{}{}{line_end}", change.tag(), change.value());
        }
    }
    patch
}

/// A unified diff counts lines from 1, leaves out a length of 1, and names an empty range by the line above it.
fn hunk_range(lines: Range<usize>) -> String {
    match lines.len() {
        0 => format!("{},0", lines.start),
        1 => format!("{}", lines.start + 1),
        length => format!("{},{length}", lines.start + 1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_patch_is_a_unified_diff_whatever_ends_the_lines() {
        let numbered: String = (1..=20).map(|number| format!("{number}\n")).collect();
        let two_hunks = numbered.replacen("2\n", "", 1).replace("18", "十八");
        let cases = [
            ("a", "a", ""),
            ("", "a", "@@ -0,0 +1 @@\n+a\n"),
            ("a\nb\n", "", "@@ -1,2 +0,0 @@\n-a\n-b\n"),
            ("a", "a\n", "@@ -1 +1 @@\n-a\n+a\n"),
            ("a\r\nb\r\n", "a\r\n茶\r\n", "@@ -1,2 +1,2 @@\n a\r\n-b\r\n+茶\r\n"),
            ("a\rb", "a\r\r\nc", "@@ -1,2 +1,3 @@\n a\r-b\n+\r\n+c\n"),
            (
                &numbered,
                &two_hunks,
                "@@ -1,4 +1,3 @@\n 1\n-2\n 3\n 4\n@@ -16,5 +15,5 @@\n 16\n 17\n-18\n+十八\n 19\n 20\n",
            ),
        ];
        for (old, new, patch) in cases {
            assert_eq!(&*diff(old, new).patch, patch, "from {old:?} to {new:?}");
        }
    }
}
