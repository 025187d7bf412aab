//! Compares two texts, in bounded time.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::time::{Duration, Instant};

use similar::udiff::UnifiedHunkHeader;
use similar::{Algorithm, DiffOp, DiffTag, DiffableStr};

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
    let old_lines = old.tokenize_lines();
    let new_lines = new.tokenize_lines();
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
    let ops = diff_ops(&old.tokenize_lines(), &new.tokenize_lines());
    ops.into_iter().filter(is_change).flat_map(|op| op.new_range()).map(|index| index + 1).collect()
}

fn is_change(op: &DiffOp) -> bool {
    op.tag() != DiffTag::Equal
}

fn unified_patch(ops: Vec<DiffOp>, old_lines: &[&str], new_lines: &[&str]) -> String {
    let mut patch = String::new();
    for hunk in similar::group_diff_ops(ops, CONTEXT_LINES) {
        patch += &format!("{}\n", UnifiedHunkHeader::new(&hunk));
        for change in hunk.iter().flat_map(|op| op.iter_changes(old_lines, new_lines)) {
            let line_end = if change.value().ends_with_newline() { "" } else { "\n" };
            patch += &format!("{}{}{line_end}", change.tag(), change.value());
        }
    }
    patch
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_patch_is_the_one_that_the_library_would_write() {
        let numbered: String = (1..=20).map(|number| format!("line {number}\n")).collect();
        let two_hunks = numbered.replace("line 2\n", "").replace("line 18", "十八");
        let texts = ["", "a", "a\n", "a\r\nb\r\n", "a\rb", &numbered, &two_hunks];
        for old in texts {
            for new in texts {
                let library = similar::TextDiff::from_lines(old, new);
                let expected = library.unified_diff().context_radius(2).missing_newline_hint(false).to_string();
                assert_eq!(&*diff(old, new).patch, expected, "from {old:?} to {new:?}");
            }
        }
    }
}
