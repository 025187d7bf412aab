//! Writes a frame to the terminal: only the cells that changed, in one write.
//!
//! ratatui's own writer trusts its idea of a glyph's width, so one emoji that the terminal measures
//! differently shifts the rest of the row. This one places the cursor again after any glyph of uncertain width.

use std::io::{self, Write};

use crossterm::queue;
use crossterm::style::{Attribute, Colors, SetAttribute, SetColors};
use ratatui::backend::IntoCrossterm;
use ratatui::buffer::{Buffer, Cell};
use ratatui::layout::{Position, Rect};
use ratatui::style::{Color, Modifier};

use crate::text::width::grapheme_width;
use crate::text::{is_cjk, is_unprintable};

/// Holds the frame back until it is whole, and hides the cursor while it travels.
const BEGIN_FRAME: &[u8] = b"\x1b[?2026h\x1b[?25l";
const END_FRAME: &[u8] = b"\x1b[?2026l";
/// This is far beyond any real window, and small enough to allocate.
const MAX_DIMENSION: u16 = 2000;

const ATTRIBUTES: [(Modifier, Attribute); 6] = [
    (Modifier::BOLD, Attribute::Bold),
    (Modifier::DIM, Attribute::Dim),
    (Modifier::ITALIC, Attribute::Italic),
    (Modifier::UNDERLINED, Attribute::Underlined),
    (Modifier::REVERSED, Attribute::Reverse),
    (Modifier::CROSSED_OUT, Attribute::CrossedOut),
];

/// Keeps the frame that the terminal shows, so that the next one can be sent as a difference.
#[derive(Default)]
pub struct ScreenRenderer {
    next: Buffer,
    shown: Buffer,
    shown_cursor: Option<Position>,
    /// Whether what the terminal shows is unknown, so that every cell has to be sent.
    stale: bool,
}

impl ScreenRenderer {
    /// Takes the terminal's present size, and repaints everything with the next frame.
    pub fn invalidate(&mut self) {
        let (columns, rows) =
            crossterm::terminal::size().ok().filter(|size| size.0 > 0 && size.1 > 0).unwrap_or((80, 24));
        let area = Rect::new(0, 0, columns.min(MAX_DIMENSION), rows.min(MAX_DIMENSION));
        self.next = Buffer::empty(area);
        self.shown = Buffer::empty(area);
        self.stale = true;
    }

    pub fn shown(&self) -> &Buffer {
        &self.shown
    }

    /// `paint` fills a blank buffer and says where the caret is.
    pub fn draw(&mut self, paint: impl FnOnce(&mut Buffer) -> Option<Position>) -> io::Result<()> {
        self.next.reset();
        let cursor = paint(&mut self.next);
        let frame = self.encode(cursor)?;
        let mut out = io::stdout().lock();
        out.write_all(&frame)?;
        out.flush()
    }

    /// The bytes that turn the shown frame into the next one. There are none if nothing changed.
    fn encode(&mut self, cursor: Option<Position>) -> io::Result<Vec<u8>> {
        let mut writer = AnsiWriter { out: BEGIN_FRAME.to_vec(), cursor: None, style: AnsiWriter::PLAIN };
        let columns = usize::from(self.next.area.width).max(1);
        for (y, (new, old)) in self.next.content.chunks(columns).zip(self.shown.content.chunks(columns)).enumerate() {
            if self.stale {
                writer.move_to(0, y)?;
                writer.set_style(AnsiWriter::PLAIN)?;
                writer.out.extend_from_slice(b"\x1b[K");
            }
            writer.write_row(y, new, old)?;
        }
        std::mem::swap(&mut self.next, &mut self.shown);
        self.stale = false;
        if writer.out.len() == BEGIN_FRAME.len() && cursor == self.shown_cursor {
            return Ok(Vec::new());
        }
        self.shown_cursor = cursor;
        writer.set_style(AnsiWriter::PLAIN)?;
        if let Some(Position { x, y }) = cursor {
            write!(writer.out, "\x1b[{};{}H\x1b[?25h", y + 1, x + 1)?;
        }
        writer.out.extend_from_slice(END_FRAME);
        Ok(writer.out)
    }
}

/// Builds escape sequences, and tracks the terminal's cursor and style so as to leave out those that change nothing.
struct AnsiWriter {
    out: Vec<u8>,
    /// This is `None` when the terminal's cursor may not be where we think.
    cursor: Option<(usize, usize)>,
    style: (Color, Color, Modifier),
}

impl AnsiWriter {
    const PLAIN: (Color, Color, Modifier) = (Color::Reset, Color::Reset, Modifier::empty());

    fn write_row(&mut self, y: usize, new: &[Cell], old: &[Cell]) -> io::Result<()> {
        if new == old {
            return Ok(());
        }
        let mut x = 0;
        let mut rewrite_until = 0;
        while x < new.len() {
            let columns = cell_width(&new[x]);
            if new[x] != old[x] || x < rewrite_until {
                // Whatever a wide glyph covered has to be written again once it is gone.
                let covered = (x..(x + columns).min(new.len())).map(|at| at + cell_width(&old[at])).max();
                rewrite_until = rewrite_until.max(covered.unwrap_or(0));
                self.write_glyph(x, y, &new[x], columns)?;
            }
            x += columns;
        }
        Ok(())
    }

    fn write_glyph(&mut self, x: usize, y: usize, cell: &Cell, columns: usize) -> io::Result<()> {
        let symbol =
            if cell.symbol().is_empty() || cell.symbol().contains(is_unprintable) { " " } else { cell.symbol() };
        let has_certain_width = symbol.is_ascii() || (symbol.len() == 3 && columns == 2 && symbol.starts_with(is_cjk));
        self.move_to(x, y)?;
        self.set_style((cell.fg, cell.bg, cell.modifier))?;
        if !has_certain_width && columns == 2 {
            // If the terminal draws it narrow, its second cell must not keep an old letter.
            write!(self.out, "  \x1b[{};{}H", y + 1, x + 1)?;
        }
        self.out.extend_from_slice(symbol.as_bytes());
        self.cursor = has_certain_width.then_some((x + columns, y));
        Ok(())
    }

    fn move_to(&mut self, x: usize, y: usize) -> io::Result<()> {
        if self.cursor == Some((x, y)) {
            return Ok(());
        }
        self.cursor = Some((x, y));
        write!(self.out, "\x1b[{};{}H", y + 1, x + 1)
    }

    fn set_style(&mut self, style: (Color, Color, Modifier)) -> io::Result<()> {
        if self.style == style {
            return Ok(());
        }
        self.style = style;
        let (foreground, background, modifier) = style;
        self.out.extend_from_slice(b"\x1b[0m");
        let colour = |colour: Color| (colour != Color::Reset).then(|| colour.into_crossterm());
        queue!(self.out, SetColors(Colors { foreground: colour(foreground), background: colour(background) }))?;
        for (flag, attribute) in ATTRIBUTES {
            if modifier.contains(flag) {
                queue!(self.out, SetAttribute(attribute))?;
            }
        }
        Ok(())
    }
}

fn cell_width(cell: &Cell) -> usize {
    if cell.symbol().len() == 1 { 1 } else { grapheme_width(cell.symbol()).max(1) }
}

#[cfg(test)]
mod tests {
    use ratatui::style::Style;

    use super::*;

    #[test]
    fn a_terminal_ends_up_with_the_frame_whatever_it_showed_before() {
        let area = Rect::new(0, 0, 12, 2);
        let mut screen =
            ScreenRenderer { next: Buffer::empty(area), shown: Buffer::empty(area), shown_cursor: None, stale: true };
        let mut terminal = vt100::Parser::new(2.try_into().unwrap(), 12.try_into().unwrap(), 0);
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..2000 {
            let line: String = (0..5).map(|_| ["a", " ", "中", "文", "⚠️", "①"][random.usize(..6)]).collect();
            screen.next.reset();
            screen.next.set_string(0, 0, &line, Style::new());
            screen.next.set_string(10, 0, "|", Style::new());
            // Like many terminals, this one is made to draw ⚠️ one column wide, where we count two.
            terminal
                .process(String::from_utf8(screen.encode(None).unwrap()).unwrap().replace('\u{fe0f}', "").as_bytes());
            let shown = terminal.screen().contents();
            assert_eq!(shown.trim_end().trim_end_matches('|').trim_end(), line.replace('\u{fe0f}', " ").trim_end());
            assert_eq!(terminal.screen().cell(0, 10).unwrap().contents(), "|");
        }
    }

    #[test]
    fn an_unchanged_frame_sends_nothing() {
        let area = Rect::new(0, 0, 4, 1);
        let mut screen =
            ScreenRenderer { next: Buffer::empty(area), shown: Buffer::empty(area), shown_cursor: None, stale: true };
        assert!(!screen.encode(Some(Position::ORIGIN)).unwrap().is_empty());
        assert!(screen.encode(Some(Position::ORIGIN)).unwrap().is_empty());
    }
}
