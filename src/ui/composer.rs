//! The draft, its history and its caret.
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
use crate::text::language::{phrase, plural};
use crate::text::{format, is_unprintable, slice};

pub const MAX_DRAFT_BYTES: usize = 512 << 10;
/// The text area counts its rows, wrapped ones too, in 16 bits.
pub const MAX_DRAFT_LINES: usize = 40_000;
/// A paste with more lines or bytes than this is shown as a chip.
const CHIP_FROM: (usize, usize) = (20, 4000);

pub struct Composer {
    area: TextArea<'static>,
    history: Vec<String>,
    /// The history entry on show, and the draft that it displaced.
    browsing: Option<(usize, String)>,
    /// What stands in the draft for each large paste, and that paste.
    chips: Vec<(String, String)>,
}

impl Composer {
    pub fn new(history: Vec<String>) -> Self {
        let mut area = TextArea::default();
        area.set_wrap_mode(WrapMode::WordOrGlyph);
        area.set_cursor_render_mode(CursorRenderMode::Hidden);
        area.set_cursor_line_style(Style::new());
        area.set_selection_style(Style::new().reversed());
        area.set_undo_coalescing(true);
        Self { area, history, browsing: None, chips: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.area.is_empty()
    }

    pub fn text(&self) -> String {
        let (shown, mut text) = (self.area.lines().join("\n"), String::new());
        let mut rest = &*shown;
        // In one pass, since a paste may itself hold the words of a chip.
        while let Some((at, (chip, pasted))) = self.chips.iter().filter_map(|it| Some((rest.find(&it.0)?, it))).min() {
            text.extend([slice(rest, ..at), pasted]);
            rest = slice(rest, at + chip.len()..);
        }
        text + rest
    }

    pub fn history(&self) -> &[String] {
        &self.history
    }

    /// The draft, if it is one line and was typed rather than recalled.
    pub fn typed_line(&self) -> Option<&str> {
        if let ([line], None) = (self.area.lines(), &self.browsing) { Some(line) } else { None }
    }

    /// What follows an `@` that begins the word at the caret.
    pub fn mention(&self) -> Option<&str> {
        let (before, word) = self.around_caret().0.rsplit_once('@').filter(|_| self.browsing.is_none())?;
        (!word.contains(char::is_whitespace) && !before.ends_with(|c: char| c.is_ascii_alphanumeric())).then_some(word)
    }

    /// Replaces that word, with its `@`.
    pub fn complete_mention(&mut self, text: &str) {
        let length = self.mention().map_or(0, |word| word.chars().count() + 1);
        (0..length).for_each(|_| self.area.move_cursor(CursorMove::Back));
        self.area.delete_str(length);
        self.area.insert_str(clean(text) + " ");
    }

    pub fn set_text(&mut self, text: &str) {
        self.area.clear();
        self.area.insert_str(clean(text));
    }

    /// Nothing that comes back is refused. What the editor has no room for becomes a chip.
    pub fn prepend(&mut self, text: &str) {
        let text = if self.has_room_for(text) { text.to_owned() } else { self.chip_for(text.to_owned()) };
        self.set_text(&if self.is_empty() { text } else { format!("{text}\n{}", self.area.lines().join("\n")) });
    }

    /// Empties the draft into the history.
    pub fn take(&mut self) -> String {
        let text = self.text();
        if !text.trim().is_empty() && self.history.last() != Some(&text) {
            self.history.push(text.clone());
        }
        self.browsing = None;
        self.chips.clear();
        self.area.clear();
        text
    }

    /// Returns false, and changes nothing, if the draft would pass its limit.
    pub fn paste(&mut self, text: &str) -> bool {
        let text = clean(text);
        self.has_room_for(&text).then(|| self.area.insert_str(text)).is_some()
    }

    /// As [`Self::paste`], but a large paste takes only a few words of the screen.
    pub fn paste_or_chip(&mut self, text: &str) -> bool {
        let text = clean(text);
        if (text.lines().count() <= CHIP_FROM.0 && text.len() <= CHIP_FROM.1) || !self.has_room_for(&text) {
            return self.paste(&text);
        }
        let chip = self.chip_for(text);
        self.area.insert_str(chip);
        true
    }

    fn chip_for(&mut self, text: String) -> String {
        let (lines, number) = (plural(text.lines().count(), "line"), self.chips.len() + 1);
        let chip = phrase!("[paste {number}: {lines}, {}]", format::bytes(text.len() as u64));
        self.chips.push((chip.clone(), text));
        chip
    }

    fn has_room_for(&self, more: &str) -> bool {
        let text = self.text();
        let breaks = text.matches('\n').count() + more.matches('\n').count();
        text.len() + more.len() < MAX_DRAFT_BYTES && breaks < MAX_DRAFT_LINES
    }

    pub fn key(&mut self, key: KeyEvent) {
        let (before, after) = self.around_caret();
        let length = |grapheme: Option<&str>| {
            grapheme.filter(|_| !self.area.is_selecting()).map_or(1, |text| text.chars().count())
        };
        let (behind, ahead) = (length(before.graphemes(true).next_back()), length(after.graphemes(true).next()));
        let chip = self.chips.iter().find(|(chip, _)| before.ends_with(chip)).map(|(chip, _)| chip.chars().count());
        let (behind, word) = (chip.unwrap_or(behind), chip.unwrap_or_else(|| word_length(before)));
        match &*key_name(key) {
            "Up" => self.move_or_browse(CursorMove::Up),
            "Down" => self.move_or_browse(CursorMove::Down),
            "Ctrl+U" => _ = self.area.delete_line_by_head(),
            // Most terminals send Ctrl+_ as Ctrl+7.
            "Ctrl+7" | "Ctrl+_" | "Ctrl+Shift+-" => _ = self.area.undo(),
            "Ctrl+W" | "Alt+Backspace" | "Ctrl+Backspace" if word > 0 => {
                (0..word).for_each(|_| self.area.move_cursor(CursorMove::Back));
                self.area.delete_str(word);
            }
            "Backspace" | "Left" => self.repeat(key, behind),
            "Delete" | "Right" => self.repeat(key, ahead),
            _ => self.repeat(key, 1),
        }
    }

    pub fn height(&mut self, columns: u16) -> u16 {
        self.area.measure(columns.max(1)).content_rows
    }

    /// Returns the caret's cell.
    pub fn draw(&self, area: Rect, canvas: &mut Canvas) -> Option<Position> {
        // One column is kept free for a caret at the end of a full row.
        let text_area = Rect { width: area.width.saturating_sub(1), ..area };
        if text_area.width < 2 || text_area.height == 0 {
            return (!area.is_empty()).then(|| area.as_position());
        }
        self.area.render(text_area, canvas.buffer);
        let caret = self.area.rendered_cursor_position()?;
        let (mut by_char, mut by_grapheme) = (0, 0);
        for grapheme in self.around_caret().0.graphemes(true).rev() {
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

    fn repeat(&mut self, key: KeyEvent, times: usize) {
        for _ in 0..times {
            self.area.input(key);
        }
    }

    fn around_caret(&self) -> (&str, &str) {
        let (row, column) = self.area.cursor();
        let line = &self.area.lines()[row];
        line.split_at(line.char_indices().nth(column).map_or(line.len(), |(at, _)| at))
    }

    /// Up and Down move the caret until it reaches an edge, and then walk the history.
    fn move_or_browse(&mut self, direction: CursorMove) {
        let caret = self.area.cursor();
        self.area.move_cursor(direction);
        if self.area.cursor() != caret {
            return;
        }
        let at = self.browsing.as_ref().map_or(self.history.len(), |(at, _)| *at);
        let next = if direction == CursorMove::Up { at.checked_sub(1) } else { self.browsing.as_ref().map(|_| at + 1) };
        let Some(next) = next else { return };
        let draft = self.browsing.take().map_or_else(|| self.text(), |(_, draft)| draft);
        let recalled = self.history.get(next).cloned();
        self.set_text(recalled.as_ref().unwrap_or(&draft));
        self.browsing = recalled.map(|_| (next, draft));
    }
}

fn clean(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n").replace(|c| is_unprintable(c) && !matches!(c, '\n' | '\t'), "")
}

/// The characters in the word at the end of `text`, with what follows it. Chinese punctuation ends a word too.
fn word_length(text: &str) -> usize {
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
        keys.iter().for_each(|key| composer.key(*key));
        composer.text()
    }

    #[test]
    fn edits_go_by_what_the_eye_sees() {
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
