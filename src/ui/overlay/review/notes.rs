//! What the user notes while reviewing: comments on lines, and the files that have been seen.

use std::collections::HashMap;

use crate::i18n::tr;
use crate::protocol::{DiffLine, RawPath, ReviewFile};
use crate::sorting::CompactSort;
use crate::text::{format, head};

const MAX_QUOTED_LINES: usize = 40;
const MAX_QUOTED_LINE_BYTES: usize = 500;
/// A shorter line, such as `}`, is too common to be recognised in another place.
const MIN_DISTINCTIVE_BYTES: usize = 8;

#[derive(Default)]
pub struct ReviewNotes {
    pub comments: Vec<ReviewComment>,
    /// A mark is for both versions of a file, so it no longer holds once the file has changed again.
    seen: HashMap<RawPath, Vec<ReviewFile>>,
}

pub struct ReviewComment {
    pub path: RawPath,
    /// The lines that it is about. It is shown under the last one.
    pub lines: Vec<DiffLine>,
    pub text: String,
}

impl ReviewNotes {
    pub fn is_seen(&self, file: &ReviewFile) -> bool {
        self.seen.get(&file.path).is_some_and(|marks| marks.contains(file))
    }

    /// Returns whether the file is now marked.
    pub fn toggle_seen(&mut self, file: &ReviewFile) -> bool {
        let was_seen = self.is_seen(file);
        let marks = self.seen.entry(file.path.clone()).or_default();
        marks.retain(|mark| mark.old != file.old);
        if !was_seen {
            marks.push(file.clone());
        }
        !was_seen
    }

    pub fn count_comments(&self, path: &RawPath) -> usize {
        self.comments.iter().filter(|comment| comment.path == *path).count()
    }

    /// Makes one message of all comments, in the order of their files and lines, and forgets them.
    pub fn take_message(&mut self) -> Option<String> {
        if self.comments.is_empty() {
            return None;
        }
        let mut comments = std::mem::take(&mut self.comments);
        comments.compact_sort_by_key(|comment| (comment.path.clone(), comment.lines.first().map(|line| line.new)));
        let mut parts = vec![tr!("review-message-heading", count = comments.len())];
        for comment in comments {
            parts.push(format!("{}\n{}\n{}", comment.place(), comment.quote(), comment.text));
        }
        Some(parts.join("\n\n"))
    }
}

impl ReviewComment {
    /// Finds its last line among a file's lines, and takes over the number that the line has there.
    pub fn follow_lines(&mut self, lines: &[DiffLine]) -> Option<usize> {
        let anchor = self.lines.last()?.clone();
        let is_distinctive = anchor.text.trim().len() >= MIN_DISTINCTIVE_BYTES;
        let is_same = |line: &DiffLine| {
            let is_in_place = line.old == anchor.old || line.new == anchor.new;
            line.text == anchor.text && line.is_removed() == anchor.is_removed() && (is_distinctive || is_in_place)
        };
        let same_lines = lines.iter().enumerate().filter(|(_, line)| is_same(line));
        let (index, found) = same_lines.min_by_key(|(_, line)| distance(line, &anchor))?;
        for line in &mut self.lines {
            line.old = (line.old + found.old).saturating_sub(anchor.old);
            line.new = (line.new + found.new).saturating_sub(anchor.new);
        }
        Some(index)
    }

    /// The numbers of its lines, such as `41` or `41-43`. They are those of the new file, unless all were removed.
    pub fn line_numbers(&self) -> String {
        let mut numbers =
            self.lines.iter().filter(|line| line.is_removed() == self.is_on_removed_lines()).map(DiffLine::number);
        let first = numbers.next().unwrap_or_default();
        match numbers.next_back() {
            Some(last) => format!("{first}-{last}"),
            None => first.to_string(),
        }
    }

    pub fn is_on_removed_lines(&self) -> bool {
        self.lines.iter().all(DiffLine::is_removed)
    }

    fn place(&self) -> String {
        let place = format!("{}:{}", self.path.display(), self.line_numbers());
        if self.is_on_removed_lines() { tr!("review-message-removed", place = place) } else { place }
    }

    fn quote(&self) -> String {
        let mut quote = String::new();
        for line in self.lines.iter().take(MAX_QUOTED_LINES) {
            quote.push(line.kind.sign());
            quote.extend([head(&line.text, MAX_QUOTED_LINE_BYTES), "\n"]);
        }
        format::code_block("diff", &quote)
    }
}

/// How far apart two lines of different versions of a diff are. The old file does not change, so it counts first.
pub fn distance(first: &DiffLine, second: &DiffLine) -> (usize, usize) {
    (first.old.abs_diff(second.old), first.new.abs_diff(second.new))
}
