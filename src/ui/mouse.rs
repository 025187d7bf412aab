//! The mouse: the wheel scrolls, a click opens or folds, and a drag selects what is on the screen and copies it.

use std::ops::Range;

use crossterm::event::{KeyCode, MouseButton, MouseEvent, MouseEventKind};
use ratatui::buffer::Buffer;
use ratatui::layout::Position;
use ratatui::style::Modifier;

use super::app::App;
use super::effects::TerminalEffect;
use super::input;
use super::overlay::ReadOnlyPage;
use crate::sorting::CompactSort;
use crate::text::width::width;

const WHEEL_ROWS: isize = 3;

/// What has to be remembered between mouse events.
#[derive(Default)]
pub struct MouseState {
    /// What has been dragged over since the left button went down.
    pub selection: Option<MouseSelection>,
    /// The column at which the chat ended in the latest frame.
    pub divider_column: u16,
}

/// The cells between two positions on the screen, in reading order.
#[derive(Clone, Copy)]
pub struct MouseSelection {
    from: Position,
    to: Position,
    /// A selection stays on its own side of the line between the chat and the panel.
    divider_column: u16,
}

pub fn handle_event(app: &mut App, event: MouseEvent) {
    let position = Position::new(event.column, event.row);
    match event.kind {
        MouseEventKind::ScrollUp => scroll(app, -WHEEL_ROWS, KeyCode::Up),
        MouseEventKind::ScrollDown => scroll(app, WHEEL_ROWS, KeyCode::Down),
        MouseEventKind::Down(MouseButton::Left) => {
            let divider_column = app.mouse.divider_column;
            app.mouse.selection = Some(MouseSelection { from: position, to: position, divider_column });
        }
        MouseEventKind::Drag(MouseButton::Left) => {
            if let Some(selection) = &mut app.mouse.selection {
                selection.to = position;
            }
        }
        MouseEventKind::Up(MouseButton::Left) => release_button(app, position),
        _ => {}
    }
}

/// An overlay gets the wheel as arrow keys.
fn scroll(app: &mut App, rows: isize, arrow: KeyCode) {
    if app.overlays.is_empty() {
        app.state.chat.scroll(rows, &app.theme);
        return;
    }
    // Arrows that are typed into a command would walk through its history.
    if app.overlays.top().is_some_and(|top| top.takes_raw_input()) {
        return;
    }
    for _ in 0..WHEEL_ROWS {
        input::offer_to_overlay(app, arrow.into(), None);
    }
}

fn release_button(app: &mut App, position: Position) {
    let Some(selection) = app.mouse.selection.take() else { return };
    if selection.from != position {
        app.effects.push(TerminalEffect::CopySelection(MouseSelection { to: position, ..selection }));
    } else if app.overlays.is_empty()
        && let Some(tool_number) = app.state.chat.handle_click(position.x, position.y)
    {
        app.open(ReadOnlyPage::tool_call(tool_number));
    }
}

impl MouseSelection {
    pub fn highlight(self, buffer: &mut Buffer) {
        if self.from == self.to {
            return;
        }
        for (y, columns) in self.rows(buffer) {
            for x in columns {
                buffer[(x, y)].modifier.toggle(Modifier::REVERSED);
            }
        }
    }

    pub fn text(self, buffer: &Buffer) -> String {
        let mut lines = Vec::new();
        for (y, mut columns) in self.rows(buffer) {
            let mut line = String::new();
            while let Some(x) = columns.next() {
                let symbol = buffer[(x, y)].symbol();
                line += symbol;
                // A wide character also covers the next cell.
                if width(symbol) > 1 {
                    columns.next();
                }
            }
            lines.push(line.trim_end().to_owned());
        }
        lines.join("\n")
    }

    /// Each selected row, with its selected columns.
    fn rows(self, buffer: &Buffer) -> Vec<(u16, Range<u16>)> {
        let area = buffer.area;
        let mut ends = [self.from, self.to];
        ends.compact_sort_by_key(|position| (position.y, position.x));
        let [first, last] = ends;
        let divider = self.divider_column.min(area.width);
        let side = if self.from.x < divider { 1..divider } else { divider + 2..area.width };
        let mut rows = Vec::new();
        for y in first.y..area.height.min(last.y.saturating_add(1)) {
            let start = if y == first.y { first.x.max(side.start) } else { side.start };
            let end = if y == last.y { last.x.saturating_add(1).min(side.end) } else { side.end };
            rows.push((y, start..end));
        }
        rows
    }
}
