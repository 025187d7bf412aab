//! Paints rows into a frame. Nothing is written outside the given area, at any size.

use std::time::Instant;

use ratatui::buffer::{Buffer, Cell};
use ratatui::layout::Rect;
use ratatui::style::Style;
use unicode_segmentation::UnicodeSegmentation;

use super::highlight::SyntaxTokenKind;
use super::row::CodeOrigin;
use super::{Highlighter, StyledRow, Theme};
use crate::text::width::{grapheme_width, width};
use crate::text::{head, is_unprintable, slice};

/// One frame's buffer, with what is needed to paint rows into it.
pub struct Canvas<'a> {
    pub buffer: &'a mut Buffer,
    pub theme: &'a Theme,
    pub highlighter: &'a mut Highlighter,
    pub now: Instant,
}

impl Canvas<'_> {
    pub fn draw_rows<'r>(&mut self, area: Rect, rows: impl IntoIterator<Item = &'r StyledRow>) {
        for (line, row) in area.rows().zip(rows) {
            self.draw_row(line, row);
        }
    }

    pub fn draw_row(&mut self, area: Rect, row: &StyledRow) {
        let mut rest = Rect { height: area.height.min(1), ..area }.intersection(self.buffer.area);
        if rest.is_empty() {
            return;
        }
        if let Some((from, style)) = row.background {
            let from = from.min(rest.width.into());
            for cell in &mut cells_in(self.buffer, rest)[from..] {
                cell.set_style(style);
            }
        }
        for (index, span) in row.spans.iter().enumerate() {
            let is_last = index + 1 == row.spans.len();
            match &row.code {
                Some(origin) if is_last => self.draw_code(&mut rest, &span.content, origin),
                _ => write_text(self.buffer, &mut rest, &span.content, span.style),
            }
        }
    }

    /// Fills `area` with a line glyph.
    pub fn draw_rule(&mut self, area: Rect, glyph: &str, style: Style) {
        for position in area.intersection(self.buffer.area).positions() {
            self.buffer[position].set_symbol(glyph).set_style(style);
        }
    }

    fn draw_code(&mut self, rest: &mut Rect, text: &str, origin: &CodeOrigin) {
        let theme = self.theme;
        let line = *rest;
        let mut painted = 0;
        for (end, token) in self.highlighter.tokens(&origin.source, origin.line, self.now) {
            let end = text.floor_char_boundary(end.saturating_sub(origin.offset));
            let style = match token {
                SyntaxTokenKind::Plain => Style::new(),
                SyntaxTokenKind::Comment => theme.comment,
                SyntaxTokenKind::String => theme.string,
                SyntaxTokenKind::Constant => theme.constant,
                SyntaxTokenKind::Keyword => theme.keyword,
                SyntaxTokenKind::Function => theme.function,
                SyntaxTokenKind::Type => theme.type_name,
                SyntaxTokenKind::Added => theme.added,
                SyntaxTokenKind::Removed => theme.removed,
            };
            write_text(self.buffer, rest, slice(text, painted..end), style);
            painted = end;
        }
        write_text(self.buffer, rest, slice(text, painted..), Style::new());
        let Some((ranges, style)) = &origin.changed else { return };
        let column = |byte: usize| width(head(text, byte.saturating_sub(origin.offset))) as u16;
        for range in ranges.iter() {
            let start = column(range.start);
            let end = column(range.end);
            self.buffer.set_style(Rect { x: line.x + start, width: end - start, ..line }.intersection(line), *style);
        }
    }
}

/// The cells of the first row of `area`, which must not be empty. The buffer's own methods find each cell anew.
fn cells_in(buffer: &mut Buffer, area: Rect) -> &mut [Cell] {
    let first = buffer.index_of(area.x, area.y);
    &mut buffer.content[first..first + usize::from(area.width)]
}

/// Writes `text` at the left edge of `rest`, and shrinks `rest` by the columns that it took.
fn write_text(buffer: &mut Buffer, rest: &mut Rect, text: &str, style: Style) {
    if rest.width == 0 {
        return;
    }
    // Most text is of this kind, and each of its bytes is a cell.
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        let count = text.len().min(rest.width.into());
        for (index, cell) in cells_in(buffer, *rest)[..count].iter_mut().enumerate() {
            cell.set_symbol(slice(text, index..=index)).set_style(style);
        }
        rest.x += count as u16;
        rest.width -= count as u16;
        return;
    }
    for grapheme in text.graphemes(true) {
        let columns = grapheme_width(grapheme) as u16;
        if columns > rest.width {
            rest.width = 0;
        } else if columns > 0 && !grapheme.starts_with(is_unprintable) {
            buffer[(rest.x, rest.y)].set_symbol(grapheme).set_style(style);
            rest.x += columns;
            rest.width -= columns;
        }
        if rest.width == 0 {
            break;
        }
    }
}
