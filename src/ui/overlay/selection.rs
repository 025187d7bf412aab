//! The chosen row of a list, and the part of the list that is in view. Only that part is laid out.

use crossterm::event::KeyEvent;
use ratatui::layout::Rect;

use super::scroller::moved;
use crate::text::language::tr;
use crate::ui::draw::{Canvas, Row, wrap};

#[derive(Default)]
pub struct Selection {
    pub at: usize,
    top: usize,
    height: usize,
}

impl Selection {
    pub fn on_last() -> Self {
        Self { at: usize::MAX, ..Self::default() }
    }

    /// Returns the selected item, if there are any.
    pub fn key(&mut self, key: KeyEvent, count: usize) -> Option<usize> {
        let last = count.checked_sub(1)?;
        self.at = moved(self.at.min(last), key, self.height).min(last);
        Some(self.at)
    }

    pub fn draw(
        &mut self,
        area: Rect,
        count: usize,
        if_empty: &'static str,
        canvas: &mut Canvas,
        row: impl Fn(usize) -> Row,
    ) {
        let Some(last) = count.checked_sub(1) else {
            return canvas.rows(area, &wrap::plain(tr(if_empty), canvas.theme.muted, area.width.into()));
        };
        (self.at, self.height) = (self.at.min(last), area.height.into());
        // Some rows stay in view on either side of the choice.
        let margin = (self.height / 4).min(3);
        self.top = self.top.max((self.at + 1 + margin).saturating_sub(self.height)).min(self.at.saturating_sub(margin));
        self.top = self.top.min(count.saturating_sub(self.height));
        for (line, at) in area.rows().zip(self.top..count) {
            canvas.row(line, &if at == self.at { row(at).filled(canvas.theme.selected) } else { row(at) });
        }
    }
}
