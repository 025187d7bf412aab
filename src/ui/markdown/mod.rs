//! Renders streamed Markdown. It is cut into segments as it arrives, and only the last one is ever parsed again.

mod emphasis;
mod render;
mod segments;
mod table;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

pub use render::render;
pub use segments::{MarkdownSegment, MarkdownSegmentKind, MarkdownSegmenter};

use super::draw::{StyledRow, Theme};

/// Renders a text that is complete.
pub fn render_text(text: &str, columns: usize, theme: &Theme) -> Vec<StyledRow> {
    render_segments(&MarkdownSegmenter::cut(text), columns, theme)
}

pub fn render_segments(segments: &[MarkdownSegment], columns: usize, theme: &Theme) -> Vec<StyledRow> {
    let mut rows = Vec::new();
    for segment in segments {
        let identity = BuildHasherDefault::<DefaultHasher>::default().hash_one(&segment.source);
        if !rows.is_empty() && !segment.continued {
            rows.push(StyledRow::default());
        }
        rows.extend(render(segment, identity, columns, theme));
    }
    rows
}

#[cfg(test)]
mod tests;
