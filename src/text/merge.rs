//! Three-way merges of files. They work on bytes, so a file keeps its encoding and its line ends.

use similar::DiffTag;

use super::encoding::{self, Charset};
use super::{diff_ops, head};

const MAX_HUNK_BYTES: usize = 4000;
const MARKER_LENGTH: usize = 7;

pub enum MergeOutcome {
    Clean(Vec<u8>),
    /// The merged file, with conflict markers around the parts that both sides changed.
    Conflict(Vec<u8>),
    Binary,
}

/// What the conflict markers call the three versions. They are ASCII, which suits a file in almost any encoding.
pub struct MarkerLabels<'a> {
    pub base: &'a str,
    pub ours: &'a str,
    pub theirs: &'a str,
}

pub fn merge(base: &[u8], ours: &[u8], theirs: &[u8], labels: &MarkerLabels) -> MergeOutcome {
    if ours == base || ours == theirs {
        return MergeOutcome::Clean(theirs.to_vec());
    }
    if theirs == base {
        return MergeOutcome::Clean(ours.to_vec());
    }
    if [base, ours, theirs].iter().any(|bytes| Charset::detect(bytes).is_none()) {
        return MergeOutcome::Binary;
    }
    match merge_text(base, ours, theirs, labels) {
        Ok(merged) => MergeOutcome::Clean(merged),
        Err(marked) => MergeOutcome::Conflict(marked),
    }
}

/// The error is the merged text with conflict markers, which have the line ends of `ours`.
pub fn merge_text(base: &[u8], ours: &[u8], theirs: &[u8], labels: &MarkerLabels) -> Result<Vec<u8>, Vec<u8>> {
    // diffy's labels and line ends are fixed, so its markers are replaced. Their length tells them from the files' text.
    let length = longest_marker_run(base).max(longest_marker_run(ours)).max(longest_marker_run(theirs)) + 1;
    let merged = diffy::MergeOptions::new().set_conflict_marker_length(length).merge_bytes(base, ours, theirs);
    merged.map_err(|marked| replace_markers(&marked, length, labels, usual_line_end(ours)))
}

fn longest_marker_run(bytes: &[u8]) -> usize {
    let runs = bytes.chunk_by(|first, second| first == second);
    runs.filter(|run| b"<|=>".contains(&run[0])).map(<[u8]>::len).max().unwrap_or(0)
}

fn usual_line_end(bytes: &[u8]) -> &'static str {
    let crlf_count = memchr::memmem::find_iter(bytes, b"\r\n").count();
    if 2 * crlf_count > memchr::memchr_iter(b'\n', bytes).count() { "\r\n" } else { "\n" }
}

fn replace_markers(marked: &[u8], length: usize, labels: &MarkerLabels, line_end: &str) -> Vec<u8> {
    let marker = |sign: &str, length, label: &str| format!("{} {label}", sign.repeat(length)).trim_end().to_owned();
    let replacements = [
        (marker("<", length, "ours") + "\n", marker("<", MARKER_LENGTH, labels.ours) + line_end),
        (marker("|", length, "original") + "\n", marker("|", MARKER_LENGTH, labels.base) + line_end),
        (marker("=", length, "") + "\n", marker("=", MARKER_LENGTH, "") + line_end),
        (marker(">", length, "theirs") + "\n", marker(">", MARKER_LENGTH, labels.theirs) + line_end),
    ];
    let mut output = Vec::with_capacity(marked.len());
    for line in lines(marked) {
        let found = replacements.iter().find_map(|(old, new)| Some((line.strip_suffix(old.as_bytes())?, new)));
        let Some((unended_line, new_marker)) = found else {
            output.extend_from_slice(line);
            continue;
        };
        // diffy puts a marker right behind a last line that has no line end.
        if !unended_line.is_empty() {
            output.extend_from_slice(unended_line);
            output.extend_from_slice(line_end.as_bytes());
        }
        output.extend_from_slice(new_marker.as_bytes());
    }
    output
}

/// The line of `ours` at which each conflict begins, counted from 1. Clean parts of the merge shift those of `marked`.
pub fn conflict_lines(ours: &[u8], marked: &[u8]) -> Vec<usize> {
    let our_lines: Vec<_> = lines(ours).collect();
    let marked_lines: Vec<_> = lines(marked).collect();
    let mut numbers = Vec::new();
    let mut our_line = 1;
    for op in diff_ops(&our_lines, &marked_lines) {
        if op.tag() != DiffTag::Equal && marked_lines[op.new_range()].iter().any(|line| line.starts_with(b"<<<<<<<")) {
            numbers.push(our_line);
        }
        our_line += op.old_range().len();
    }
    numbers
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n')
}

/// The lines from each conflict's first marker to its last, cut short if they are many.
pub fn conflict_hunks(marked: &[u8]) -> String {
    let text = encoding::decode(marked);
    let mut lines = Vec::new();
    let mut is_in_conflict = false;
    for line in text.lines() {
        if is_in_conflict || line.starts_with("<<<<<<<") {
            lines.push(line);
            is_in_conflict = !line.starts_with(">>>>>>>");
        }
    }
    head(&lines.join("\n"), MAX_HUNK_BYTES).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(base: &str, ours: &str, theirs: &str) -> String {
        let labels = MarkerLabels { base: "B", ours: "O", theirs: "T" };
        String::from_utf8(merge_text(base.as_bytes(), ours.as_bytes(), theirs.as_bytes(), &labels).unwrap_err())
            .unwrap()
    }

    #[test]
    fn markers_get_lines_of_their_own_and_text_that_looks_like_one_is_kept() {
        assert_eq!(
            marked("=======\n\r\n\r\nb", "=======\n\r\n\r\no", "=======\n\r\n\r\nt="),
            "=======\n\r\n\r\n<<<<<<< O\r\no\r\n||||||| B\r\nb\r\n=======\r\nt=\r\n>>>>>>> T\r\n"
        );
    }

    #[test]
    fn conflicts_are_numbered_by_the_lines_of_our_file() {
        let ours = "1\n2\n3\no\n5\n6\no\n";
        let marked = marked("1\n2\n3\n4\n5\n6\n7\n", ours, "new\nnew\n1\n2\n3\nt\n5\n6\nt\n");
        assert_eq!(conflict_lines(ours.as_bytes(), marked.as_bytes()), [4, 7]);
    }
}
