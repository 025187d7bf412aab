//! Writes a frame to the terminal: only the cells that changed, in one write.
//!
//! ratatui's own writer trusts its idea of a glyph's width, so one emoji that the terminal measures
//! differently shifts the rest of the row. This one places the cursor again after any glyph of uncertain width.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};
use std::ops::Range;

use crossterm::queue;
use crossterm::style::{Attribute, Colors, SetAttribute, SetColors};
use ratatui::backend::IntoCrossterm;
use ratatui::buffer::{Buffer, Cell};
use ratatui::layout::{Position, Rect};
use ratatui::style::{Color, Modifier};

use crate::text::width::{grapheme_width, width_of_parts};
use crate::text::{is_cjk, is_unprintable};

/// Holds the frame back until it is whole, and hides the cursor while it travels.
const BEGIN_FRAME: &[u8] = b"\x1b[?2026h\x1b[?25l";
const END_FRAME: &[u8] = b"\x1b[?2026l";
/// This is far beyond any real window, and small enough to allocate.
const MAX_DIMENSION: u16 = 2000;

/// A foreground, a background and their attributes.
type CellStyle = (Color, Color, Modifier);

const PLAIN: CellStyle = (Color::Reset, Color::Reset, Modifier::empty());

const NAMED_COLOURS: [Color; 16] = {
    use Color::*;
    [
        Black,
        Red,
        Green,
        Yellow,
        Blue,
        Magenta,
        Cyan,
        Gray,
        DarkGray,
        LightRed,
        LightGreen,
        LightYellow,
        LightBlue,
        LightMagenta,
        LightCyan,
        White,
    ]
};

const ATTRIBUTES: [(Modifier, Attribute); 6] = [
    (Modifier::BOLD, Attribute::Bold),
    (Modifier::DIM, Attribute::Dim),
    (Modifier::ITALIC, Attribute::Italic),
    (Modifier::UNDERLINED, Attribute::Underlined),
    (Modifier::REVERSED, Attribute::Reverse),
    (Modifier::CROSSED_OUT, Attribute::CrossedOut),
];

/// Remembers what the terminal shows, so that the next frame can be sent as a difference.
#[derive(Default)]
pub struct ScreenRenderer {
    frame: Buffer,
    /// One for each cell of the frame. A second buffer would be twice the size, and much slower to compare.
    shown: Vec<CellFingerprint>,
    shown_cursor: Option<Position>,
    /// Whether what the terminal shows is unknown, so that every cell has to be sent.
    stale: bool,
}

impl ScreenRenderer {
    fn blank(area: Rect) -> Self {
        let frame = Buffer::empty(area);
        let shown = vec![CellFingerprint::of(&Cell::EMPTY); frame.content.len()];
        Self { frame, shown, shown_cursor: None, stale: true }
    }

    /// Takes the terminal's present size, and repaints everything with the next frame.
    pub fn invalidate(&mut self) {
        let (columns, rows) =
            crossterm::terminal::size().ok().filter(|size| size.0 > 0 && size.1 > 0).unwrap_or((80, 24));
        *self = Self::blank(Rect::new(0, 0, columns.min(MAX_DIMENSION), rows.min(MAX_DIMENSION)));
    }

    pub fn shown(&self) -> &Buffer {
        &self.frame
    }

    /// `paint` fills a blank buffer and says where the caret is.
    pub fn draw(&mut self, paint: impl FnOnce(&mut Buffer) -> Option<Position>) -> io::Result<()> {
        if !self.stale {
            self.frame.reset();
        }
        let cursor = paint(&mut self.frame);
        send(&self.encode(cursor)?)
    }

    /// Like [`Self::draw`], but only `area` is blanked and looked at. It does nothing until a whole frame is shown.
    pub fn draw_part(&mut self, area: Rect, paint: impl FnOnce(&mut Buffer) -> Option<Position>) -> io::Result<()> {
        if self.stale {
            return Ok(());
        }
        for position in area.positions() {
            self.frame[position].reset();
        }
        let cursor = paint(&mut self.frame);
        send(&self.encode_rows(area, cursor)?)
    }

    /// The bytes that turn what is shown into the frame. There are none if nothing changed.
    fn encode(&mut self, cursor: Option<Position>) -> io::Result<Vec<u8>> {
        self.encode_rows(self.frame.area, cursor)
    }

    /// The same for the rows that `area` lies in.
    fn encode_rows(&mut self, area: Rect, cursor: Option<Position>) -> io::Result<Vec<u8>> {
        let mut writer = AnsiWriter::begin_frame();
        let columns = usize::from(self.frame.area.width).max(1);
        let rows = self.frame.content.chunks(columns).zip(self.shown.chunks_mut(columns)).enumerate();
        for (y, (cells, shown)) in rows.skip(area.y.into()).take(area.height.into()) {
            if self.stale {
                writer.move_to(0, y)?;
                writer.set_style(PLAIN)?;
                writer.out.extend_from_slice(b"\x1b[K");
            }
            writer.write_row(y, cells, shown)?;
        }
        self.stale = false;
        if writer.out.len() == BEGIN_FRAME.len() && cursor == self.shown_cursor {
            return Ok(Vec::new());
        }
        self.shown_cursor = cursor;
        writer.set_style(PLAIN)?;
        if let Some(Position { x, y }) = cursor {
            write!(writer.out, "\x1b[{};{}H\x1b[?25h", y + 1, x + 1)?;
        }
        writer.out.extend_from_slice(END_FRAME);
        Ok(writer.out)
    }
}

fn send(frame: &[u8]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(frame)?;
    out.flush()
}

/// Tells whether a cell looks as it did. It holds only numbers, since each frame compares thousands.
#[derive(Clone, Copy, PartialEq)]
struct CellFingerprint {
    /// The bytes of the glyph, or their hash if they do not fit.
    glyph: u64,
    colours: u64,
    attributes: u16,
    columns: u16,
}

impl CellFingerprint {
    #[inline(always)]
    fn of(cell: &Cell) -> Self {
        let (glyph, columns) = match cell.symbol().as_bytes() {
            [byte] => (u64::from(*byte), 1),
            _ => glyph_number_and_columns(cell.symbol()),
        };
        let colours = match (cell.fg, cell.bg) {
            (Color::Reset, Color::Reset) => 0,
            (foreground, background) => {
                u64::from(colour_number(foreground)) << 32 | u64::from(colour_number(background))
            }
        };
        Self { glyph, colours, attributes: cell.modifier.bits(), columns }
    }
}

fn glyph_number_and_columns(glyph: &str) -> (u64, u16) {
    let number = if glyph.len() <= size_of::<u64>() {
        glyph.bytes().fold(0, |packed, byte| packed << 8 | u64::from(byte))
    } else {
        BuildHasherDefault::<DefaultHasher>::new().hash_one(glyph)
    };
    (number, grapheme_width(glyph).max(1) as u16)
}

/// No two colours have the same number.
fn colour_number(colour: Color) -> u32 {
    u32::from_be_bytes(match colour {
        Color::Reset => [0; 4],
        Color::Rgb(red, green, blue) => [1, red, green, blue],
        Color::Indexed(index) => [2, 0, 0, index],
        named => [3, 0, 0, NAMED_COLOURS.iter().take_while(|other| **other != named).count() as u8],
    })
}

/// Builds escape sequences, and tracks the terminal's cursor and style so as to leave out those that change nothing.
struct AnsiWriter {
    out: Vec<u8>,
    /// This is `None` when the terminal's cursor may not be where we think.
    cursor: Option<(usize, usize)>,
    style: CellStyle,
    /// Where in `out` each style was first set. A frame has few styles, and changes between them hundreds of times.
    style_sequences: Vec<(CellStyle, Range<usize>)>,
}

impl AnsiWriter {
    fn begin_frame() -> Self {
        Self { out: BEGIN_FRAME.to_vec(), cursor: None, style: PLAIN, style_sequences: Vec::new() }
    }

    /// Writes the cells that differ from `shown`, and brings that up to date.
    fn write_row(&mut self, y: usize, cells: &[Cell], shown: &mut [CellFingerprint]) -> io::Result<()> {
        let mut next_glyph = 0;
        let mut rewrite_until = 0;
        for (x, (cell, shown)) in cells.iter().zip(shown).enumerate() {
            let new = CellFingerprint::of(cell);
            let is_covered = x < next_glyph;
            if !is_covered {
                next_glyph = x + usize::from(new.columns);
            }
            if new == *shown && x >= rewrite_until {
                continue;
            }
            // Whatever a wide glyph covered has to be written again once it is gone.
            rewrite_until = rewrite_until.max(x + usize::from(shown.columns.max(new.columns)));
            *shown = new;
            if !is_covered {
                self.write_glyph(x, y, cell, new.columns.into())?;
                // A terminal that does not join the parts of an emoji has drawn them over the cells after it.
                if new.columns > 1 {
                    rewrite_until = rewrite_until.max(x + width_of_parts(cell.symbol()));
                }
            }
        }
        Ok(())
    }

    fn write_glyph(&mut self, x: usize, y: usize, cell: &Cell, columns: usize) -> io::Result<()> {
        self.move_to(x, y)?;
        self.set_style((cell.fg, cell.bg, cell.modifier))?;
        let symbol = cell.symbol();
        if let [letter @ b' '..=b'~'] = symbol.as_bytes() {
            self.out.push(*letter);
            self.cursor = Some((x + 1, y));
            return Ok(());
        }
        let symbol = if symbol.is_empty() || symbol.contains(is_unprintable) { " " } else { symbol };
        let has_certain_width = symbol.is_ascii() || (symbol.len() == 3 && columns == 2 && symbol.starts_with(is_cjk));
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

    fn set_style(&mut self, style: CellStyle) -> io::Result<()> {
        if self.style == style {
            return Ok(());
        }
        self.style = style;
        if let Some((_, sequence)) = self.style_sequences.iter().find(|(known, _)| *known == style) {
            self.out.extend_from_within(sequence.clone());
            return Ok(());
        }
        let start = self.out.len();
        let (foreground, background, modifier) = style;
        self.out.extend_from_slice(b"\x1b[0m");
        let colour = |colour: Color| (colour != Color::Reset).then(|| colour.into_crossterm());
        queue!(self.out, SetColors(Colors { foreground: colour(foreground), background: colour(background) }))?;
        for (flag, attribute) in ATTRIBUTES {
            if modifier.contains(flag) {
                queue!(self.out, SetAttribute(attribute))?;
            }
        }
        self.style_sequences.push((style, start..self.out.len()));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use ratatui::style::Style;

    use super::*;

    #[test]
    fn a_terminal_ends_up_with_the_frame_whatever_it_showed_before() {
        let mut screen = ScreenRenderer::blank(Rect::new(0, 0, 12, 2));
        let mut terminal = vt100::Parser::new(2.try_into().unwrap(), 12.try_into().unwrap(), 0);
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..2000 {
            let line: String = (0..5).map(|_| ["a", " ", "中", "文", "⚠️", "①"][random.usize(..6)]).collect();
            screen.frame.reset();
            screen.frame.set_string(0, 0, &line, Style::new());
            screen.frame.set_string(10, 0, "|", Style::new());
            // Like many terminals, this one is made to draw ⚠️ one column wide, where we count two.
            terminal
                .process(String::from_utf8(screen.encode(None).unwrap()).unwrap().replace('\u{fe0f}', "").as_bytes());
            let shown = terminal.screen().contents();
            assert_eq!(shown.trim_end().trim_end_matches('|').trim_end(), line.replace('\u{fe0f}', " ").trim_end());
            assert_eq!(terminal.screen().cell(0, 10).unwrap().contents(), "|");
        }
    }

    #[test]
    fn an_emoji_that_the_terminal_draws_in_parts_leaves_nothing_behind() {
        for emoji in ["👍🏽", "👨‍👩‍👧"] {
            let mut screen = ScreenRenderer::blank(Rect::new(0, 0, 12, 1));
            let mut terminal = vt100::Parser::new(1.try_into().unwrap(), 12.try_into().unwrap(), 0);
            for (start, end) in [("", "end"), (emoji, "end"), (emoji, ""), ("", "")] {
                screen.frame.reset();
                screen.frame.set_string(0, 0, start, Style::new());
                screen.frame.set_string(2, 0, end, Style::new());
                terminal.process(&screen.encode(None).unwrap());
                assert_eq!(terminal.screen().contents_between(0, 2, 0, 12).trim_end(), end, "after {start:?}");
            }
        }
    }

    #[test]
    fn a_change_of_style_alone_or_deep_in_a_long_glyph_is_sent() {
        let mut screen = ScreenRenderer::blank(Rect::new(0, 0, 8, 1));
        let mut terminal = vt100::Parser::new(1.try_into().unwrap(), 8.try_into().unwrap(), 0);
        let mut show = |glyph: &str, colours: [u8; 4]| {
            screen.frame.reset();
            for (x, colour) in (0..).zip(colours) {
                screen.frame.set_string(x, 0, glyph, Style::new().fg(Color::Indexed(colour)));
            }
            terminal.process(&screen.encode(None).unwrap());
            for (x, colour) in (0..).zip(colours) {
                let cell = terminal.screen().cell(0, x).unwrap();
                assert_eq!((cell.contents(), cell.fgcolor()), (glyph, vt100::Color::Idx(colour)));
            }
        };
        show("a", [20, 21, 20, 21]);
        show("a", [21, 21, 22, 20]);
        show("a\u{300}\u{301}\u{302}\u{303}", [21, 21, 22, 20]);
        show("b\u{300}\u{301}\u{302}\u{303}", [21, 21, 22, 20]);
    }

    #[test]
    fn every_colour_has_a_number_of_its_own() {
        let others = [Color::Reset, Color::Rgb(0, 0, 0), Color::Rgb(0, 0, 1), Color::Indexed(0), Color::Indexed(1)];
        let numbers: HashSet<_> = NAMED_COLOURS.into_iter().chain(others).map(colour_number).collect();
        assert_eq!(numbers.len(), NAMED_COLOURS.len() + others.len());
    }

    #[test]
    fn an_unchanged_frame_sends_nothing() {
        let mut screen = ScreenRenderer::blank(Rect::new(0, 0, 4, 1));
        assert!(!screen.encode(Some(Position::ORIGIN)).unwrap().is_empty());
        assert!(screen.encode(Some(Position::ORIGIN)).unwrap().is_empty());
    }
}
