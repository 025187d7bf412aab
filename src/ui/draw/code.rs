//! Lays out code blocks and diffs as rows. Their syntax colours are added later, when a row is painted.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use ratatui::style::Style;

use super::row::CodeOrigin;
use super::{DiffCode, StyledRow, Theme, span, wrap};
use crate::protocol::{Diff, DiffLine, DiffLineKind};
use crate::text::{escape_unprintable, slice, width};

/// Sanitised code for the highlighter.
#[derive(Debug, PartialEq)]
pub struct SourceCode {
    /// Stays the same while streamed code grows, so that its colours are extended and not computed again.
    pub id: u64,
    /// The language's name, or a file extension.
    pub language: String,
    /// The part of the file above `text`. It is not shown, but may leave a string or a comment open.
    pub lead_in: String,
    pub text: String,
}

impl SourceCode {
    pub fn new(identity: impl Hash, language: &str, text: String) -> Arc<Self> {
        let id = source_id(identity, language);
        Arc::new(Self { id, language: language.to_owned(), lead_in: String::new(), text })
    }

    /// Lines of the file at `path`, which gives the language.
    pub fn of_file(path: &str, lead_in: String, text: String) -> Arc<Self> {
        let language = path.rsplit(['.', '/']).next().unwrap_or_default();
        Arc::new(Self { id: source_id((&lead_in, &text), language), language: language.to_owned(), lead_in, text })
    }

    /// The rows for `text`, which is the line with this index.
    pub fn rows<'a>(
        self: &'a Arc<Self>,
        index: usize,
        text: &'a str,
        columns: usize,
    ) -> impl Iterator<Item = StyledRow> + 'a {
        wrap::hard_wrap_line(text, columns.max(1)).map(move |(offset, piece)| StyledRow {
            code: Some(CodeOrigin { source: self.clone(), line: index, offset, changed: None }),
            ..StyledRow::text(piece.to_owned(), Style::new())
        })
    }
}

fn source_id(identity: impl Hash, language: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    (identity, language).hash(&mut hasher);
    hasher.finish()
}

pub fn block_rows(source: &Arc<SourceCode>, columns: usize, theme: &Theme) -> Vec<StyledRow> {
    let mut rows = Vec::new();
    for (index, line) in source.text.lines().enumerate() {
        for row in source.rows(index, line, columns.saturating_sub(2)) {
            rows.push(row.prefixed(span(" ", Style::new())).with_background(theme.code_block));
        }
    }
    rows
}

/// The rows for at most `max_lines` lines of the diff, and the number of lines left out.
pub fn diff_rows(diff: &Diff, path: &str, max_lines: usize, columns: usize, theme: &Theme) -> (Vec<StyledRow>, usize) {
    let files = diff.files();
    if files.is_empty() {
        return hunk_rows(&diff.patch, diff.old_text.as_deref().unwrap_or_default(), path, max_lines, columns, theme);
    }
    // Each file gets an equal share of the lines, so that a long diff cannot hide what became of the others.
    let share = (max_lines / files.len()).saturating_sub(1);
    let mut rows = Vec::new();
    let mut left_out = 0;
    for (index, (heading, hunks)) in files.into_iter().enumerate() {
        let (file_rows, left_out_of_file) = hunk_rows(hunks, "", heading, share, columns, theme);
        left_out += left_out_of_file;
        if index < max_lines {
            rows.extend(heading_rows(heading, columns, theme));
            rows.extend(file_rows);
        } else {
            left_out += 1;
        }
    }
    (rows, left_out)
}

/// For a diff of several files, a list of them with an empty row under it.
pub fn file_list_rows(diff: &Diff, columns: usize, theme: &Theme) -> Vec<StyledRow> {
    let files = diff.files();
    if files.len() < 2 {
        return Vec::new();
    }
    let mut rows: Vec<_> = files.iter().flat_map(|(heading, _)| heading_rows(heading, columns, theme)).collect();
    rows.push(StyledRow::default());
    rows
}

fn heading_rows(heading: &str, columns: usize, theme: &Theme) -> Vec<StyledRow> {
    wrap::plain(&escape_unprintable(heading), theme.title, columns)
}

fn hunk_rows(
    hunks: &str,
    old_text: &str,
    path: &str,
    max_lines: usize,
    columns: usize,
    theme: &Theme,
) -> (Vec<StyledRow>, usize) {
    let mut patch = hunks.lines();
    // The first line is a hunk header, which is neither counted nor shown.
    let (lines, hunk_starts) = parse_patch(patch.by_ref().take(max_lines.saturating_add(1)));
    let code = DiffCode::new(path, old_text, &lines);
    let digits = lines.iter().map(|line| line.number().to_string().len()).max().unwrap_or(1);
    let gap_row = || StyledRow::text(format!("{:>digits$}", width::ellipsis()), theme.muted);

    let mut rows = Vec::new();
    let mut hunk_starts = hunk_starts.into_iter().skip(1).peekable();
    for (index, line) in lines.iter().enumerate() {
        if hunk_starts.next_if_eq(&index).is_some() {
            rows.push(gap_row());
        }
        let style = theme.diff_line(line.kind);
        let sign = line.kind.sign();
        for (nth, row) in code.rows(index, columns.saturating_sub(digits + 3), theme).into_iter().enumerate() {
            let number = if nth == 0 { line.number().to_string() } else { String::new() };
            let gutter = span(format!("{number:>digits$} {sign} "), style);
            rows.push(row.prefixed(gutter).with_background(Style { bg: style.bg, ..Style::new() }));
        }
    }
    rows.extend(hunk_starts.map(|_| gap_row()));
    (rows, patch.count())
}

/// Numbers the lines of a unified diff. It also returns the index of the line at which each hunk starts.
fn parse_patch<'a>(patch: impl Iterator<Item = &'a str>) -> (Vec<DiffLine>, Vec<usize>) {
    let mut lines = Vec::new();
    let mut hunk_starts = Vec::new();
    let mut old: usize = 0;
    let mut new: usize = 0;
    for line in patch {
        let kind = match line.chars().next() {
            Some('@') => {
                old = hunk_start(line, '-').unwrap_or(0);
                new = hunk_start(line, '+').unwrap_or(0);
                hunk_starts.push(lines.len());
                continue;
            }
            Some('-') => DiffLineKind::Removed,
            Some('+') => DiffLineKind::Added,
            _ => DiffLineKind::Context,
        };
        lines.push(DiffLine { kind, old, new, text: slice(line, 1..).to_owned(), lacks_newline: false, entry: None });
        if kind != DiffLineKind::Added {
            old = old.saturating_add(1);
        }
        if kind != DiffLineKind::Removed {
            new = new.saturating_add(1);
        }
    }
    (lines, hunk_starts)
}

/// The line number that follows `sign` in a header such as `@@ -9,2 +9,2 @@`.
fn hunk_start(header: &str, sign: char) -> Option<usize> {
    let (_, range) = header.split_once(sign)?;
    range.split([',', ' ']).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diff_is_numbered_and_hides_nothing() {
        let patch = "@@ -9,2 +9,2 @@\n a\r\n-\tb\n+中\x1b[2K\n@@ -40 +40,2 @@\n c\n+d\n".to_owned();
        let (rows, left_out) = diff_rows(
            &Diff { added: 2, removed: 1, patch: patch.into(), ..Diff::default() },
            "a.rs",
            5,
            40,
            &Theme::default(),
        );
        assert_eq!(
            rows.iter().map(StyledRow::plain_text).collect::<Vec<_>>(),
            [" 9   a", "10 -     b", "10 + 中\\u{1b}[2K", " …", "40   c"]
        );
        assert_eq!(left_out, 1);
    }
}
