//! The composer, where the user types a draft, with the history of what was sent.
//!
//! tui-textarea edits by `char`. Moving and deleting here go by grapheme, and the caret is corrected,
//! so that an emoji made of several code points behaves as the one glyph it looks like.

use crossterm::event::KeyEvent;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::widgets::Widget;
use tui_textarea::{CursorMove, CursorRenderMode, TextArea, WrapMode};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::draw::Canvas;
use super::keys::key_name;
use crate::i18n::{msg, tr};
use crate::text::{format, is_unprintable, slice};

pub const MAX_DRAFT_BYTES: usize = 512 << 10;
/// The text area counts its rows, wrapped ones too, in 16 bits.
pub const MAX_DRAFT_LINES: usize = 40_000;
/// A paste with more lines or bytes than this is shown as a placeholder.
const MAX_INLINE_PASTE_LINES: usize = 20;
const MAX_INLINE_PASTE_BYTES: usize = 4000;

/// The text field for the next message.
pub struct Composer {
    text_area: TextArea<'static>,
    history: Vec<String>,
    /// The index of the history entry that is shown, and the draft that it replaced.
    history_cursor: Option<(usize, String)>,
    /// The placeholder that stands in the draft for each large paste, and the pasted text.
    paste_placeholders: Vec<(String, String)>,
}

impl Composer {
    pub fn new(history: Vec<String>) -> Self {
        let mut text_area = TextArea::default();
        text_area.set_wrap_mode(WrapMode::WordOrGlyph);
        text_area.set_cursor_render_mode(CursorRenderMode::Hidden);
        text_area.set_cursor_line_style(Style::new());
        text_area.set_selection_style(Style::new().reversed());
        text_area.set_undo_coalescing(true);
        Self { text_area, history, history_cursor: None, paste_placeholders: Vec::new() }
    }

    /// Draws a star for each character from now on.
    pub fn hide_text(&mut self) {
        self.text_area.set_mask_char('*');
    }

    pub fn is_empty(&self) -> bool {
        self.text_area.is_empty()
    }

    /// The draft, with each placeholder replaced by what was pasted.
    pub fn text(&self) -> String {
        let shown = self.shown_text();
        let mut text = String::new();
        let mut rest = shown.as_str();
        // This takes one pass, since pasted text may itself look like a placeholder.
        while let Some((offset, (placeholder, pasted))) = self.first_placeholder_in(rest) {
            text.push_str(slice(rest, ..offset));
            text.push_str(pasted);
            rest = slice(rest, offset + placeholder.len()..);
        }
        text + rest
    }

    fn shown_text(&self) -> String {
        self.text_area.lines().join("\n")
    }

    fn first_placeholder_in(&self, text: &str) -> Option<(usize, &(String, String))> {
        self.paste_placeholders.iter().filter_map(|paste| Some((text.find(&paste.0)?, paste))).min()
    }

    pub fn history(&self) -> &[String] {
        &self.history
    }

    /// The draft, if it is one line and was typed rather than recalled.
    pub fn typed_line(&self) -> Option<&str> {
        if let ([line], None) = (self.text_area.lines(), &self.history_cursor) { Some(line) } else { None }
    }

    /// What follows an `@` that begins the word at the caret.
    pub fn mention(&self) -> Option<&str> {
        if self.history_cursor.is_some() {
            return None;
        }
        let (before_caret, _) = self.split_at_caret();
        let (before, word) = before_caret.rsplit_once('@')?;
        let begins_word = !before.ends_with(|c: char| c.is_ascii_alphanumeric());
        (begins_word && !word.contains(char::is_whitespace)).then_some(word)
    }

    /// Replaces the mention at the caret, including its `@`, with `text` and a space.
    pub fn complete_mention(&mut self, text: &str) {
        let length = self.mention().map_or(0, |word| word.chars().count() + 1);
        self.delete_before_caret(length);
        self.text_area.insert_str(sanitize_input(text) + " ");
    }

    fn delete_before_caret(&mut self, chars: usize) {
        for _ in 0..chars {
            self.text_area.move_cursor(CursorMove::Back);
        }
        self.text_area.delete_str(chars);
    }

    pub fn set_text(&mut self, text: &str) {
        self.text_area.clear();
        self.text_area.insert_str(sanitize_input(text));
    }

    /// Puts a returned message before the draft. It is never refused: if there is no room, it becomes a placeholder.
    pub fn prepend(&mut self, text: &str) {
        let text = if self.has_room_for(text) { text.to_owned() } else { self.add_paste_placeholder(text.to_owned()) };
        let draft = if self.is_empty() { text } else { format!("{text}\n{}", self.shown_text()) };
        self.set_text(&draft);
    }

    /// Returns the draft, adds it to the history and empties the composer.
    pub fn take(&mut self) -> String {
        let text = self.text();
        if !text.trim().is_empty() && self.history.last() != Some(&text) {
            self.history.push(text.clone());
        }
        self.history_cursor = None;
        self.paste_placeholders.clear();
        self.text_area.clear();
        text
    }

    /// Returns false, and changes nothing, if the draft would pass its limit.
    pub fn paste(&mut self, text: &str) -> bool {
        let text = sanitize_input(text);
        if !self.has_room_for(&text) {
            return false;
        }
        self.text_area.insert_str(text);
        true
    }

    /// As [`Self::paste`], but a large paste is shown as a placeholder.
    pub fn paste_or_collapse(&mut self, text: &str) -> bool {
        let text = sanitize_input(text);
        let is_large = text.lines().count() > MAX_INLINE_PASTE_LINES || text.len() > MAX_INLINE_PASTE_BYTES;
        if !is_large || !self.has_room_for(&text) {
            return self.paste(&text);
        }
        let placeholder = self.add_paste_placeholder(text);
        self.text_area.insert_str(placeholder);
        true
    }

    fn add_paste_placeholder(&mut self, text: String) -> String {
        let number = self.paste_placeholders.len() + 1;
        let lines = msg!("common-lines", count = text.lines().count());
        let size = format::bytes_label(text.len() as u64);
        let placeholder = tr!("ui-composer-paste-placeholder", number = number, lines = lines, size = size);
        self.paste_placeholders.push((placeholder.clone(), text));
        placeholder
    }

    fn has_room_for(&self, more: &str) -> bool {
        let text = self.text();
        let breaks = text.matches('\n').count() + more.matches('\n').count();
        text.len() + more.len() < MAX_DRAFT_BYTES && breaks < MAX_DRAFT_LINES
    }

    pub fn handle_key(&mut self, key: KeyEvent) {
        let (before, after) = self.split_at_caret();
        let char_count = |grapheme: Option<&str>| match grapheme {
            Some(grapheme) if !self.text_area.is_selecting() => grapheme.chars().count(),
            _ => 1,
        };
        // A placeholder before the caret is passed or deleted as a whole.
        let paste = self.paste_placeholders.iter().find(|(placeholder, _)| before.ends_with(placeholder));
        let placeholder_chars = paste.map(|(placeholder, _)| placeholder.chars().count());
        let chars_behind = placeholder_chars.unwrap_or_else(|| char_count(before.graphemes(true).next_back()));
        let chars_ahead = char_count(after.graphemes(true).next());
        let word_chars = placeholder_chars.unwrap_or_else(|| last_word_length(before));
        match &*key_name(key) {
            "Up" => self.move_caret_or_history(CursorMove::Up),
            "Down" => self.move_caret_or_history(CursorMove::Down),
            "Ctrl+U" => _ = self.text_area.delete_line_by_head(),
            // Most terminals send Ctrl+_ as Ctrl+7.
            "Ctrl+7" | "Ctrl+_" | "Ctrl+Shift+-" => _ = self.text_area.undo(),
            "Ctrl+W" | "Alt+Backspace" | "Ctrl+Backspace" if word_chars > 0 => self.delete_before_caret(word_chars),
            "Backspace" | "Left" => self.repeat_key(key, chars_behind),
            "Delete" | "Right" => self.repeat_key(key, chars_ahead),
            _ => self.repeat_key(key, 1),
        }
    }

    pub fn height(&mut self, columns: u16) -> u16 {
        self.text_area.measure(columns.max(1)).content_rows
    }

    /// Draws the draft and returns the caret's cell.
    pub fn draw(&self, area: Rect, canvas: &mut Canvas) -> Option<Position> {
        // One column is kept free for a caret at the end of a full row.
        let text_area = Rect { width: area.width.saturating_sub(1), ..area };
        if text_area.width < 2 || text_area.height == 0 {
            return (!area.is_empty()).then(|| area.as_position());
        }
        self.text_area.render(text_area, canvas.buffer);
        let caret = self.text_area.rendered_cursor_position()?;
        // The text area adds up the widths of code points, so the row before the caret is measured again by grapheme.
        let mut by_char = 0;
        let mut by_grapheme = 0;
        for grapheme in self.split_at_caret().0.graphemes(true).rev() {
            if by_char >= usize::from(caret.x - area.x) || grapheme == "\t" {
                break;
            }
            by_char += grapheme.chars().filter_map(UnicodeWidthChar::width).sum::<usize>();
            by_grapheme += grapheme.width();
        }
        let x = (usize::from(caret.x) + by_grapheme)
            .saturating_sub(by_char)
            .clamp(area.x.into(), usize::from(area.right() - 1));
        Some(Position { x: x as u16, ..caret })
    }

    fn repeat_key(&mut self, key: KeyEvent, times: usize) {
        for _ in 0..times {
            self.text_area.input(key);
        }
    }

    fn split_at_caret(&self) -> (&str, &str) {
        let (row, column) = self.text_area.cursor();
        let line = &self.text_area.lines()[row];
        line.split_at(line.char_indices().nth(column).map_or(line.len(), |(offset, _)| offset))
    }

    /// Up and Down move the caret until it reaches an edge, and then walk the history.
    fn move_caret_or_history(&mut self, direction: CursorMove) {
        let caret = self.text_area.cursor();
        self.text_area.move_cursor(direction);
        if self.text_area.cursor() != caret {
            return;
        }
        let current = self.history_cursor.as_ref().map(|(index, _)| *index);
        let next = if direction == CursorMove::Up {
            current.unwrap_or(self.history.len()).checked_sub(1)
        } else {
            current.map(|index| index + 1)
        };
        let Some(next) = next else { return };
        let draft = match self.history_cursor.take() {
            Some((_, draft)) => draft,
            None => self.text(),
        };
        match self.history.get(next).cloned() {
            Some(recalled) => {
                self.set_text(&recalled);
                self.history_cursor = Some((next, draft));
            }
            None => self.set_text(&draft),
        }
    }
}

fn sanitize_input(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n").replace(|c| is_unprintable(c) && !matches!(c, '\n' | '\t'), "")
}

/// The number of characters from the start of the last word to the end of `text`. Chinese punctuation ends a word too.
fn last_word_length(text: &str) -> usize {
    let in_word = |c: char| c.is_alphanumeric() || c == '_';
    let kept = text.trim_end_matches(|c| !in_word(c)).trim_end_matches(in_word);
    text.chars().count() - kept.chars().count()
}

#[cfg(test)]
mod tests {
    use crossterm::event::{KeyCode, KeyModifiers};

    use super::*;

    fn after(text: &str, keys: &[KeyEvent]) -> String {
        let mut composer = Composer::new(vec!["old".into(), "newer".into()]);
        composer.paste(text);
        for key in keys {
            composer.handle_key(*key);
        }
        composer.text()
    }

    #[test]
    fn edits_work_on_graphemes_and_words() {
        let [left, backspace, delete] = [KeyCode::Left, KeyCode::Backspace, KeyCode::Delete].map(KeyEvent::from);
        assert_eq!(after("中👨‍👩‍👧", &[backspace]), "中");
        assert_eq!(after("中❤️a", &[left, left, delete]), "中a");
        assert_eq!(after("你好，世界。", &[KeyEvent::new(KeyCode::Char('w'), KeyModifiers::CONTROL)]), "你好，");
        assert_eq!(after("a\r\nb\rc\x1b\td", &[]), "a\nb\nc\td");
    }

    #[test]
    fn history_gives_the_draft_back() {
        let [up, down] = [KeyCode::Up, KeyCode::Down].map(KeyEvent::from);
        assert_eq!(after("draft", &[up, up, up]), "old");
        assert_eq!(after("draft", &[up, up, down, down, down]), "draft");
    }
}
