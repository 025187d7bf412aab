//! Scrolls and draws the transcript.
//!
//! A position is a block and a row in it, and layout works outward from there, so a frame costs the same in a
//! session of any length.

use std::ops::Range;

use ratatui::layout::Rect;

use super::block::{ChatBlock, ChatBlockContent};
use super::{ChatPlace, ChatTranscript};
use crate::protocol::SiblingSide;
use crate::ui::draw::{Canvas, Theme};

/// Blocks further than this from the view give up their rows.
const CACHED_BLOCK_MARGIN: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct ScrollPosition {
    block: usize,
    row: usize,
}

/// The scroll position, and what the latest frame showed.
#[derive(Default)]
pub struct ChatViewport {
    /// The first row in view, or `None` to follow the end. New output never moves a position that is set.
    top: Option<ScrollPosition>,
    area: Rect,
    /// The block on each row of the latest frame.
    block_by_row: Vec<usize>,
    /// Outside this range no block is laid out.
    cached_blocks: Range<usize>,
}

impl ChatViewport {
    pub fn block_at(&self, column: u16, row: u16) -> Option<usize> {
        if column >= self.area.right() {
            return None;
        }
        self.block_by_row.get(usize::from(row.checked_sub(self.area.y)?)).copied()
    }
}

impl ChatTranscript {
    pub fn is_scrolled(&self) -> bool {
        self.viewport.top.is_some()
    }

    pub fn page_rows(&self) -> isize {
        (self.viewport.area.height as isize - 2).max(1)
    }

    pub fn scroll_to_start(&mut self, theme: &Theme) {
        self.viewport.top = Some(ScrollPosition::default());
        self.scroll(0, theme);
    }

    pub fn scroll_to_end(&mut self) {
        self.viewport.top = None;
    }

    pub fn scroll(&mut self, rows: isize, theme: &Theme) {
        let mut layout = ViewportLayout { blocks: &mut self.blocks, viewport: &mut self.viewport, theme };
        let from = layout.top();
        let to = if rows < 0 {
            layout.move_up(from, rows.unsigned_abs())
        } else {
            layout.move_down(from, rows.unsigned_abs())
        };
        self.viewport.top = layout.has_more_below(to).then_some(to);
    }

    pub fn jump_to_message(&mut self, side: SiblingSide, theme: &Theme) {
        let top = ViewportLayout { blocks: &mut self.blocks, viewport: &mut self.viewport, theme }.top();
        let is_message = |index: &usize| {
            matches!(self.blocks[*index].content, ChatBlockContent::User { .. } | ChatBlockContent::Race(..))
        };
        let block = match side {
            SiblingSide::Older => (0..top.block).rfind(is_message).or(Some(0)),
            SiblingSide::Newer => (top.block + 1..self.blocks.len()).find(is_message),
        };
        self.viewport.top = block.map(|block| ScrollPosition { block, row: 0 });
        self.scroll(0, theme);
    }

    /// Scrolls to a place, and from there to the first row of its block that has `words`.
    pub fn scroll_to_match(&mut self, ChatPlace { block, segment }: ChatPlace, words: &str, theme: &Theme) {
        let Some(found) = self.blocks.get_mut(block) else { return };
        if let ChatBlockContent::Reasoning { expanded, .. } | ChatBlockContent::User { expanded, .. } =
            found.content_mut()
        {
            *expanded = true;
        }
        let columns = self.viewport.area.width.into();
        let rows_above = found.rows_above_segment(segment, columns, theme);
        let words = words.to_lowercase();
        let mut rows = found.rows(columns, theme).iter().skip(rows_above);
        let row = rows_above + rows.position(|row| row.plain_text().to_lowercase().contains(&words)).unwrap_or(0);
        self.viewport.top = Some(ScrollPosition { block, row });
        self.scroll(0, theme);
    }

    /// Discards all rows. They hold their colours, so this is needed when the theme changes.
    pub fn invalidate_layout(&mut self) {
        for block in &mut self.blocks {
            block.invalidate_layout();
        }
    }

    pub fn draw(&mut self, area: Rect, canvas: &mut Canvas) {
        self.viewport.block_by_row.clear();
        if area.is_empty() {
            return;
        }
        self.viewport.area = area;
        let mut layout = ViewportLayout { blocks: &mut self.blocks, viewport: &mut self.viewport, theme: canvas.theme };
        let top = layout.top();
        let mut lines = area.rows();
        for index in top.block..layout.blocks.len() {
            let first_row = if index == top.block { top.row } else { 0 };
            let gap = layout.gap_above(index);
            let height = layout.block_height(index);
            let rows = layout.blocks[index].rows(area.width.into(), canvas.theme);
            for (row, line) in (first_row..height).zip(lines.by_ref()) {
                if row >= gap {
                    canvas.draw_row(line, &rows[row - gap]);
                }
                layout.viewport.block_by_row.push(index);
            }
            if layout.viewport.block_by_row.len() >= area.height.into() {
                break;
            }
        }
        layout.evict_distant_rows(top.block);
    }
}

/// Moves through the transcript by rows, and lays out each block that it passes.
struct ViewportLayout<'a> {
    blocks: &'a mut [ChatBlock],
    viewport: &'a mut ChatViewport,
    theme: &'a Theme,
}

impl ViewportLayout<'_> {
    /// A position that was set at another size is adjusted for this frame only, so it survives a resize.
    fn top(&mut self) -> ScrollPosition {
        if let Some(mut top) = self.viewport.top
            && top.block < self.blocks.len()
        {
            top.row = top.row.min(self.block_height(top.block).saturating_sub(1));
            if self.has_more_below(top) {
                return top;
            }
        }
        let end = ScrollPosition { block: self.blocks.len(), row: 0 };
        self.move_up(end, self.viewport.area.height.into())
    }

    fn has_more_below(&mut self, top: ScrollPosition) -> bool {
        self.move_down(top, self.viewport.area.height.into()).block < self.blocks.len()
    }

    fn move_up(&mut self, mut position: ScrollPosition, mut rows: usize) -> ScrollPosition {
        while rows > position.row && position.block > 0 {
            rows -= position.row;
            position = ScrollPosition { block: position.block - 1, row: self.block_height(position.block - 1) };
        }
        ScrollPosition { row: position.row.saturating_sub(rows), ..position }
    }

    fn move_down(&mut self, mut position: ScrollPosition, rows: usize) -> ScrollPosition {
        position.row += rows;
        while position.block < self.blocks.len() && position.row >= self.block_height(position.block) {
            position =
                ScrollPosition { block: position.block + 1, row: position.row - self.block_height(position.block) };
        }
        position
    }

    fn block_height(&mut self, index: usize) -> usize {
        let cached = &mut self.viewport.cached_blocks;
        *cached = cached.start.min(index)..cached.end.max(index + 1);
        self.gap_above(index) + self.blocks[index].rows(self.viewport.area.width.into(), self.theme).len()
    }

    /// The number of blank rows above a block.
    fn gap_above(&self, index: usize) -> usize {
        let joined = match &self.blocks[index].content {
            ChatBlockContent::Markdown(segment) => segment.continued,
            ChatBlockContent::Tool(_) => index > 0 && self.blocks[index - 1].is_compact_tool(),
            ChatBlockContent::User { .. }
            | ChatBlockContent::Reasoning { .. }
            | ChatBlockContent::UncutReply(_)
            | ChatBlockContent::Race(..)
            | ChatBlockContent::Notice(..) => false,
        };
        usize::from(!joined)
    }

    fn evict_distant_rows(&mut self, top: usize) {
        let bottom = self.viewport.block_by_row.last().copied().unwrap_or(top);
        let near = top.saturating_sub(CACHED_BLOCK_MARGIN)..bottom + CACHED_BLOCK_MARGIN;
        let cached = std::mem::replace(&mut self.viewport.cached_blocks, near.clone());
        let distant = (cached.start..near.start).chain(near.end..cached.end.min(self.blocks.len()));
        for index in distant {
            self.blocks[index].invalidate_layout();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::time::Instant;

    use ratatui::buffer::Buffer;

    use super::*;
    use crate::protocol::{AssistantMessage, EntryBody};
    use crate::ui::chat::NoticeLevel;
    use crate::ui::draw::Highlighter;

    fn frame(chat: &mut ChatTranscript, width: u16) -> Vec<String> {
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

    fn long_chat() -> ChatTranscript {
        let mut chat = ChatTranscript::default();
        for n in 0..2000 {
            chat.add_notice(NoticeLevel::Info, format!("n{n}"));
        }
        chat
    }

    #[test]
    fn only_blocks_in_view_are_laid_out() {
        let mut chat = long_chat();
        let laid_out = |chat: &ChatTranscript| chat.blocks.iter().filter(|block| block.is_laid_out()).count();
        assert_eq!(frame(&mut chat, 20), ["", "n1998", "", "n1999"]);
        assert_eq!(laid_out(&chat), 2);
        for _ in 0..500 {
            chat.scroll(-4, &Theme::default());
            frame(&mut chat, 20);
        }
        assert!(laid_out(&chat) <= 2 * CACHED_BLOCK_MARGIN + 4);
    }

    #[test]
    fn a_reply_from_the_log_is_shown_found_and_copied_like_one_that_streamed() {
        let text = "# 茶\n\nsame\n\n```rust\nlet same = 1;\n```\n\n- one\n- same\n\nsame\n\nend\n\nof it\n\nall";
        let reply = EntryBody::Assistant(AssistantMessage { text: text.to_owned(), ..Default::default() });
        let (mut streamed, mut logged) = (ChatTranscript::default(), ChatTranscript::default());
        streamed.stream_text(text, Instant::now());
        let seen = [&mut streamed, &mut logged].map(|chat| {
            chat.add_entry(&reply, Path::new(""));
            let mut frames = vec![frame(chat, 30)];
            let lines = chat.searchable_lines();
            for (place, ..) in lines.iter().filter(|(_, _, line)| line.contains("same")) {
                chat.scroll_to_match(*place, "same", &Theme::default());
                let mut rows = frame(chat, 30);
                // The match is in the first row or the second, as its block has a gap above it or not.
                rows.drain(..rows.iter().position(|row| row.contains("same")).unwrap());
                frames.push(rows[..3].to_vec());
            }
            let lines: Vec<_> = lines.into_iter().map(|(.., line)| line).collect();
            let copies: Vec<_> = chat.copyable_items().into_iter().map(|(_, text)| text).collect();
            (frames, lines, copies, chat.as_text())
        });
        assert_eq!((streamed.blocks.len(), logged.blocks.len()), (8, 1));
        assert_eq!(seen[0], seen[1]);
        assert_eq!(seen[1].0[1], ["same", "", "end"]);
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
