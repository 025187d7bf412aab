//! Which rows of the transcript are in view. A position is a block and a row in it, and layout works
//! outward from there, so a frame costs the same in a session of any length.

use std::ops::Range;

use ratatui::layout::Rect;

use super::Chat;
use super::block::{Block, Content};
use crate::protocol::Side;
use crate::ui::draw::{Canvas, Theme};

/// Blocks further than this from the view give up their rows.
const KEPT_AROUND: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    block: usize,
    row: usize,
}

#[derive(Default)]
pub struct Viewport {
    /// `None` follows the end. New output never moves a position that is set.
    top: Option<Position>,
    area: Rect,
    /// The block on each row of the latest frame.
    shown: Vec<usize>,
    /// Outside this range no block is laid out.
    warm: Range<usize>,
}

impl Viewport {
    pub fn block_at(&self, column: u16, row: u16) -> Option<usize> {
        self.shown.get(usize::from(row.checked_sub(self.area.y)?)).copied().filter(|_| column < self.area.right())
    }
}

impl Chat {
    pub fn is_scrolled(&self) -> bool {
        self.viewport.top.is_some()
    }

    pub fn page_rows(&self) -> isize {
        (self.viewport.area.height as isize - 2).max(1)
    }

    pub fn scroll_to_start(&mut self, theme: &Theme) {
        self.viewport.top = Some(Position::default());
        self.scroll(0, theme);
    }

    pub fn scroll_to_end(&mut self) {
        self.viewport.top = None;
    }

    pub fn scroll(&mut self, rows: isize, theme: &Theme) {
        let mut walk = Walk { blocks: &mut self.blocks, viewport: &mut self.viewport, theme };
        let from = walk.top();
        let to = if rows < 0 { walk.back(from, rows.unsigned_abs()) } else { walk.forward(from, rows.unsigned_abs()) };
        self.viewport.top = walk.leaves_more_below(to).then_some(to);
    }

    pub fn jump_to_message(&mut self, side: Side, theme: &Theme) {
        let top = Walk { blocks: &mut self.blocks, viewport: &mut self.viewport, theme }.top();
        let is_message = |at: &usize| matches!(self.blocks[*at].content, Content::User { .. });
        let block = match side {
            Side::Older => (0..top.block).rfind(is_message).or(Some(0)),
            Side::Newer => (top.block + 1..self.blocks.len()).find(is_message),
        };
        self.viewport.top = block.map(|block| Position { block, row: 0 });
        self.scroll(0, theme);
    }

    /// Scrolls to a block, and within it to the first row that has `words`.
    pub fn reveal(&mut self, block: usize, words: &str, theme: &Theme) {
        let Some(found) = self.blocks.get_mut(block) else { return };
        if let Content::Reasoning { open, .. } | Content::User { open, .. } = found.edit() {
            *open = true;
        }
        let (rows, words) = (found.rows(self.viewport.area.width.into(), theme), words.to_lowercase());
        let row = rows.iter().position(|row| row.plain().to_lowercase().contains(&words)).unwrap_or(0);
        self.viewport.top = Some(Position { block, row });
        self.scroll(0, theme);
    }

    /// Rows hold their colours.
    pub fn forget_layout(&mut self) {
        self.blocks.iter_mut().for_each(Block::forget_rows);
    }

    pub fn draw(&mut self, area: Rect, canvas: &mut Canvas) {
        self.viewport.shown.clear();
        if area.is_empty() {
            return;
        }
        self.viewport.area = area;
        let mut walk = Walk { blocks: &mut self.blocks, viewport: &mut self.viewport, theme: canvas.theme };
        let top = walk.top();
        let (mut lines, mut skip) = (area.rows(), top.row);
        for at in top.block..walk.blocks.len() {
            let (gap, height) = (walk.gap(at), walk.height(at));
            let rows = walk.blocks[at].rows(area.width.into(), canvas.theme);
            for (row, line) in (std::mem::take(&mut skip)..height).zip(lines.by_ref()) {
                row.checked_sub(gap).into_iter().for_each(|row| canvas.row(line, &rows[row]));
                walk.viewport.shown.push(at);
            }
            if walk.viewport.shown.len() >= area.height.into() {
                break;
            }
        }
        walk.release_distant(top.block);
    }
}

struct Walk<'a> {
    blocks: &'a mut [Block],
    viewport: &'a mut Viewport,
    theme: &'a Theme,
}

impl Walk<'_> {
    /// A position that was set at another size is adjusted for this frame only, so it survives a resize.
    fn top(&mut self) -> Position {
        let set = self.viewport.top.filter(|top| top.block < self.blocks.len());
        let set = set.map(|top| Position { row: top.row.min(self.height(top.block).saturating_sub(1)), ..top });
        set.filter(|top| self.leaves_more_below(*top)).unwrap_or_else(|| {
            self.back(Position { block: self.blocks.len(), row: 0 }, self.viewport.area.height.into())
        })
    }

    fn leaves_more_below(&mut self, top: Position) -> bool {
        self.forward(top, self.viewport.area.height.into()).block < self.blocks.len()
    }

    fn back(&mut self, mut at: Position, mut rows: usize) -> Position {
        while rows > at.row && at.block > 0 {
            rows -= at.row;
            at = Position { block: at.block - 1, row: self.height(at.block - 1) };
        }
        Position { row: at.row.saturating_sub(rows), ..at }
    }

    fn forward(&mut self, mut at: Position, rows: usize) -> Position {
        at.row += rows;
        while at.block < self.blocks.len() && at.row >= self.height(at.block) {
            at = Position { block: at.block + 1, row: at.row - self.height(at.block) };
        }
        at
    }

    fn height(&mut self, at: usize) -> usize {
        let warm = &mut self.viewport.warm;
        *warm = warm.start.min(at)..warm.end.max(at + 1);
        self.gap(at) + self.blocks[at].rows(self.viewport.area.width.into(), self.theme).len()
    }

    /// The blank rows above a block.
    fn gap(&self, at: usize) -> usize {
        let joined = match &self.blocks[at].content {
            Content::Markdown(segment) => segment.continued,
            Content::Tool(_) => at > 0 && self.blocks[at - 1].is_compact_tool(),
            _ => false,
        };
        usize::from(!joined)
    }

    fn release_distant(&mut self, top: usize) {
        let bottom = self.viewport.shown.last().copied().unwrap_or(top);
        let near = top.saturating_sub(KEPT_AROUND)..bottom + KEPT_AROUND;
        let warm = std::mem::replace(&mut self.viewport.warm, near.clone());
        let distant = (warm.start..near.start).chain(near.end..warm.end.min(self.blocks.len()));
        distant.for_each(|at| self.blocks[at].forget_rows());
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use ratatui::buffer::Buffer;

    use super::*;
    use crate::ui::chat::Tone;
    use crate::ui::draw::Highlighter;

    fn frame(chat: &mut Chat, width: u16) -> Vec<String> {
        let mut buffer = Buffer::empty(Rect::new(0, 0, width, 4));
        let mut highlighter = Highlighter::new(tokio::sync::mpsc::unbounded_channel().0);
        chat.draw(
            buffer.area,
            &mut Canvas {
                buffer: &mut buffer,
                theme: &Theme::default(),
                highlighter: &mut highlighter,
                now: Instant::now(),
            },
        );
        buffer
            .content
            .chunks(width.into())
            .map(|row| row.iter().map(|cell| cell.symbol()).collect::<String>().trim().to_owned())
            .collect()
    }

    fn long_chat() -> Chat {
        let mut chat = Chat::default();
        (0..2000).for_each(|n| chat.notice(Tone::Quiet, &format!("n{n}")));
        chat
    }

    #[test]
    fn only_blocks_in_view_are_laid_out() {
        let mut chat = long_chat();
        let laid_out = |chat: &Chat| chat.blocks.iter().filter(|block| block.is_laid_out()).count();
        assert_eq!(frame(&mut chat, 20), ["", "n1998", "", "n1999"]);
        assert_eq!(laid_out(&chat), 2);
        for _ in 0..500 {
            chat.scroll(-4, &Theme::default());
            frame(&mut chat, 20);
        }
        assert!(laid_out(&chat) <= 2 * KEPT_AROUND + 4);
    }

    #[test]
    fn a_scrolled_view_stays_through_output_and_resizes() {
        let mut chat = long_chat();
        frame(&mut chat, 20);
        chat.scroll(-5, &Theme::default());
        let before = frame(&mut chat, 20);
        assert_eq!(before, ["n1995", "", "n1996", ""]);
        chat.stream_text("more\n\nand more", Instant::now());
        frame(&mut chat, 1);
        assert_eq!(frame(&mut chat, 20), before);
        chat.scroll(99, &Theme::default());
        assert!(!chat.is_scrolled());
        assert_eq!(frame(&mut chat, 20), ["", "more", "", "and more"]);
    }
}
