//! Cuts Markdown into segments that can be rendered separately.
//! Where a cut falls does not depend on how the text arrived.

use crate::text::slice;

/// Past its soft limit, a segment ends before the next unindented line that follows a blank one.
const PROSE_SOFT_LIMIT_BYTES: usize = 4 << 10;
const CODE_SOFT_LIMIT_BYTES: usize = 8 << 10;
/// Past its hard limit, a segment ends before the next line.
const PROSE_HARD_LIMIT_BYTES: usize = 16 << 10;
const CODE_HARD_LIMIT_BYTES: usize = 24 << 10;
const MAX_LINE_BYTES: usize = 16 << 10;

/// A piece of Markdown that can be rendered without the text around it.
#[derive(Clone, Debug, PartialEq)]
pub struct MarkdownSegment {
    pub kind: MarkdownSegmentKind,
    /// For code, this holds only the lines between the fences.
    pub source: String,
    /// Whether it was split from the previous segment for its size, and so is drawn without a gap.
    pub continued: bool,
}

impl MarkdownSegment {
    fn empty(kind: MarkdownSegmentKind) -> Self {
        Self { kind, source: String::new(), continued: false }
    }
}

/// Whether a segment is a fenced code block or anything else.
#[derive(Clone, Debug, PartialEq)]
pub enum MarkdownSegmentKind {
    Prose,
    Code { language: String },
}

#[derive(Clone, Copy)]
struct CodeFence {
    mark: char,
    length: usize,
    indent: usize,
}

impl CodeFence {
    fn closes(self, open: Self) -> bool {
        self.mark == open.mark && self.length >= open.length && self.indent < open.indent + 4
    }
}

/// Splits Markdown into segments while it is still arriving.
#[derive(Clone, Default)]
pub struct MarkdownSegmenter {
    current: Option<MarkdownSegment>,
    partial_line: String,
    /// The fence of the code block that is open.
    fence: Option<CodeFence>,
    after_blank: bool,
    /// Whether the line in progress was too long and has been cut already.
    mid_line: bool,
}

impl MarkdownSegmenter {
    /// The segments of a text that is complete.
    pub fn cut(text: &str) -> Vec<MarkdownSegment> {
        let mut segmenter = Self::default();
        let mut segments = segmenter.push(text);
        segments.extend(segmenter.unfinished());
        segments
    }

    /// Returns the segments that `text` completes.
    pub fn push(&mut self, text: &str) -> Vec<MarkdownSegment> {
        let mut finished = Vec::new();
        for piece in text.split_inclusive('\n') {
            // A whole line, as most of a resumed session's are, needs no copy.
            if self.partial_line.is_empty() && piece.ends_with('\n') && piece.len() <= MAX_LINE_BYTES {
                self.push_line(piece, &mut finished);
                self.mid_line = false;
                continue;
            }
            let mut pending = std::mem::take(&mut self.partial_line) + piece;
            let mut taken = 0;
            while pending.len() - taken > MAX_LINE_BYTES {
                let end = pending.floor_char_boundary(taken + MAX_LINE_BYTES);
                self.push_line(slice(&pending, taken..end), &mut finished);
                taken = end;
                self.mid_line = true;
            }
            if piece.ends_with('\n') {
                self.push_line(slice(&pending, taken..), &mut finished);
                taken = pending.len();
                self.mid_line = false;
            }
            pending.drain(..taken);
            self.partial_line = pending;
        }
        finished
    }

    /// The segments that are not complete yet, as they would be if the text ended here.
    pub fn unfinished(&self) -> Vec<MarkdownSegment> {
        let mut rest = self.clone();
        let mut segments = Vec::new();
        let line = std::mem::take(&mut rest.partial_line);
        // A line that may become a fence is held back, or it would flash by as text.
        if !line.trim_start().chars().all(|c| c == '`' || self.fence.is_some_and(|fence| fence.mark == c)) {
            rest.push_line(&line, &mut segments);
        }
        rest.finish_segment(&mut segments);
        segments
    }

    fn push_line(&mut self, line: &str, finished: &mut Vec<MarkdownSegment>) {
        let is_blank = line.trim_start().is_empty();
        let at_margin = !line.starts_with([' ', '\t']);
        let starts_block = self.after_blank && at_margin && !is_blank;
        self.after_blank = is_blank;
        let fence_on_line = if self.mid_line { None } else { parse_fence(line) };
        let size = self.current.as_ref().map_or(0, |open| open.source.len());
        let in_code = self.current.as_ref().is_some_and(|open| open.kind != MarkdownSegmentKind::Prose);
        let is_too_long_for_code = size > CODE_HARD_LIMIT_BYTES || (size > CODE_SOFT_LIMIT_BYTES && starts_block);

        match (self.fence, fence_on_line) {
            (Some(open), Some((fence, ""))) if fence.closes(open) => {
                self.fence = None;
                if in_code {
                    self.finish_segment(finished);
                    return;
                }
            }
            (Some(_), _) if in_code && is_too_long_for_code => self.split_segment(finished),
            (Some(_), _) if in_code => {}
            (None, Some((fence, info))) if at_margin => {
                let language = info.split([' ', ',', '{', ':']).next().unwrap_or_default().to_owned();
                self.finish_segment(finished);
                self.fence = Some(fence);
                self.current = Some(MarkdownSegment::empty(MarkdownSegmentKind::Code { language }));
                return;
            }
            // An indented fence belongs to a list item, and stays in its prose.
            (None, Some((fence, _))) => self.fence = Some(fence),
            (None, None) if starts_block && (!is_list_item(line) || size > PROSE_SOFT_LIMIT_BYTES) => {
                self.finish_segment(finished)
            }
            _ if size > PROSE_HARD_LIMIT_BYTES => self.split_segment(finished),
            _ => {}
        }
        if self.current.is_some() || !is_blank {
            let segment = self.current.get_or_insert_with(|| MarkdownSegment::empty(MarkdownSegmentKind::Prose));
            segment.source.push_str(line);
        }
    }

    fn finish_segment(&mut self, finished: &mut Vec<MarkdownSegment>) {
        if let Some(segment) = self.current.take() {
            finished.push(segment);
        }
    }

    /// Ends the current segment and continues it in a new one of the same kind.
    fn split_segment(&mut self, finished: &mut Vec<MarkdownSegment>) {
        let Some(segment) = self.current.take() else { return };
        self.current = Some(MarkdownSegment { continued: true, ..MarkdownSegment::empty(segment.kind.clone()) });
        finished.push(segment);
    }
}

/// If `line` is a code fence, returns it with the info string that follows it.
fn parse_fence(line: &str) -> Option<(CodeFence, &str)> {
    let text = line.trim_start();
    let mark = text.chars().next().filter(|c| matches!(c, '`' | '~'))?;
    let info = text.trim_start_matches(mark);
    let fence = CodeFence { mark, length: text.len() - info.len(), indent: line.len() - text.len() };
    (fence.length >= 3 && !info.contains('`')).then_some((fence, info.trim()))
}

fn is_list_item(line: &str) -> bool {
    let after_number = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let markers: &[&str] = if after_number.len() < line.len() { &[". ", ") "] } else { &["- ", "* ", "+ "] };
    markers.iter().any(|marker| after_number.starts_with(marker))
}
