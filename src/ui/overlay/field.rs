//! Typing inside an overlay.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::{Position, Rect};

use crate::text::language::tr;
use crate::text::width;
use crate::ui::composer::Composer;
use crate::ui::draw::{Canvas, Row};
use crate::ui::keys::key_name;

pub struct Field {
    prompt: &'static str,
    editor: Composer,
    pub many_lines: bool,
}

pub enum Typing {
    Accepted,
    Cancelled,
    /// The key is one that moves through a list.
    Moved,
    Edited,
}

impl Field {
    pub fn new(prompt: &'static str, text: &str) -> Self {
        let mut editor = Composer::new(Vec::new());
        editor.set_text(text);
        Self { prompt: tr(prompt.trim_end()), editor, many_lines: false }
    }

    pub fn of_many_lines(text: &str) -> Self {
        Self { many_lines: true, ..Self::new("", text) }
    }

    pub fn text(&self) -> String {
        if self.many_lines { self.editor.text() } else { self.editor.text().trim().to_owned() }
    }

    /// Returns false if there is no room for it.
    pub fn paste(&mut self, text: &str) -> bool {
        let in_a_line = || text.trim_end_matches(['\r', '\n']).replace("\r\n", " ").replace(['\r', '\n'], " ");
        self.editor.paste(&if self.many_lines { text.to_owned() } else { in_a_line() })
    }

    pub fn key(&mut self, key: KeyEvent) -> Typing {
        match key.code {
            KeyCode::Enter => return Typing::Accepted,
            KeyCode::Esc => return Typing::Cancelled,
            _ if self.many_lines && key_name(key) == "Ctrl+J" => self.editor.key(KeyCode::Enter.into()),
            KeyCode::Up | KeyCode::Down | KeyCode::PageUp | KeyCode::PageDown if !self.many_lines => {
                return Typing::Moved;
            }
            KeyCode::Tab | KeyCode::Null => {}
            _ if key_name(key) == "Ctrl+C" => return Typing::Cancelled,
            _ if matches!(&*key_name(key), "Ctrl+J" | "Ctrl+M") => return Typing::Accepted,
            _ => self.editor.key(key),
        }
        Typing::Edited
    }

    pub fn draw(&mut self, area: Rect, canvas: &mut Canvas) -> Option<Position> {
        canvas.row(area, &Row::text(self.prompt, canvas.theme.accent));
        let width = area.width.saturating_sub(width::width(self.prompt) as u16 + 1);
        self.editor.draw(Rect { x: area.right() - width, width, ..area }, canvas)
    }
}
