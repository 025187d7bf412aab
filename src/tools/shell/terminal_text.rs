//! Turns what a command writes to its terminal into the plain text that a person would have seen there.
//!
//! A line is final once it has scrolled off the screen. The lines on the screen can still be redrawn, so they are
//! compared with the ones that were last handed out, and given again from the first that differs.

use std::collections::VecDeque;
use std::num::NonZeroU16;

use vt100::capture::{BasicFormattedCaptureRange, BasicFormattedCaptureState, RowContents, basic_formatted_to_plain};

use crate::process::{TERMINAL_COLUMNS, TERMINAL_ROWS};
use crate::text::slice;
use crate::text::width::width;

const ROWS: NonZeroU16 = NonZeroU16::new(TERMINAL_ROWS).unwrap();
const COLUMNS: NonZeroU16 = NonZeroU16::new(TERMINAL_COLUMNS).unwrap();
/// A longer line is handed out in pieces, so that one without an end takes no more memory than this.
const MAX_LINE_BYTES: usize = 64 << 10;
/// Fills a last column that a wide character does not fit in. Without it the emulator takes the row for a whole line.
const WRAP_FILLER: &str = "\u{FDD0}";

/// An emulated terminal, and what has been handed out of its text.
pub struct TerminalText {
    emulator: vt100::Parser<EmulatorOutput>,
    /// The lines that were on the screen when it was last taken, without those that have scrolled off since.
    taken_lines: VecDeque<String>,
    /// The same for the alternate screen of a full-screen program, which is always handed out whole.
    taken_alternate_screen: String,
}

/// What the emulator gives besides its screen.
#[derive(Default)]
struct EmulatorOutput {
    /// The text that has scrolled off. The break after a row is only added with the next row.
    scrolled: String,
    capture_state: BasicFormattedCaptureState,
    replies: String,
}

impl vt100::Callbacks for EmulatorOutput {
    fn on_scroll(&mut self, row: RowContents<'_>, alternate_screen: bool) {
        if !alternate_screen {
            let mut formatted = String::new();
            // Writing to a string cannot fail.
            let _ = row.write_formatted_basic(&mut formatted, &mut self.capture_state);
            self.scrolled += &plain(&formatted);
        }
    }

    /// Line editors ask where the cursor is and what terminal this is, and wait for the answers.
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        prefix: Option<u8>,
        _: Option<u8>,
        parameters: &[&[u16]],
        action: char,
    ) {
        match (prefix, parameters, action) {
            (None, [[6]], 'n') => {
                let (row, column) = screen.cursor_position();
                self.replies += &format!("\x1b[{};{}R", row + 1, column + 1);
            }
            (None, [] | [[0]], 'c') => self.replies += "\x1b[?1;2c",
            _ => {}
        }
    }
}

impl TerminalText {
    pub fn new() -> Self {
        Self {
            emulator: vt100::Parser::new_with_callbacks(ROWS, COLUMNS, 0, EmulatorOutput::default()),
            taken_lines: VecDeque::new(),
            taken_alternate_screen: String::new(),
        }
    }

    /// Returns the text that has become final and was not handed out before.
    pub fn push(&mut self, written: &str) -> String {
        self.emulate(written);
        let scrolled = &mut self.emulator.callbacks_mut().scrolled;
        let final_bytes = match scrolled.rfind('\n') {
            Some(last_break) => last_break + 1,
            None if scrolled.len() > MAX_LINE_BYTES => scrolled.len(),
            None => 0,
        };
        let finished: String = scrolled.drain(..final_bytes).collect();
        self.without_taken_lines(&finished)
    }

    /// Returns what is new on the screen since the last call.
    pub fn take_screen(&mut self) -> String {
        let text = self.screen_text();
        if self.emulator.screen().alternate_screen() {
            let previous = std::mem::replace(&mut self.taken_alternate_screen, text.clone());
            return if previous == text { String::new() } else { text };
        }
        self.taken_alternate_screen.clear();
        let new = self.without_taken_lines(&text);
        self.taken_lines = text.split_inclusive('\n').map(str::to_owned).collect();
        new
    }

    /// The lines that are not final yet, each with its break. A line that the terminal has wrapped is whole.
    pub fn screen_text(&self) -> String {
        let screen = self.emulator.screen();
        let output = self.emulator.callbacks();
        let mut text = if screen.alternate_screen() {
            plain(&screen.contents_formatted_basic())
        } else {
            let mut formatted = String::new();
            let mut state = output.capture_state.clone();
            let _ = screen.write_contents_formatted_basic(&mut formatted, BasicFormattedCaptureRange::Full(&mut state));
            output.scrolled.clone() + &plain(&formatted)
        };
        text.truncate(text.trim_end_matches('\n').len());
        if !text.is_empty() {
            text.push('\n');
        }
        text
    }

    pub fn rows(&self) -> Vec<String> {
        self.emulator.screen().rows(0, COLUMNS.get()).map(|row| row.replace(WRAP_FILLER, "")).collect()
    }

    /// The row and the column, from 0.
    pub fn cursor(&self) -> (u16, u16) {
        self.emulator.screen().cursor_position()
    }

    /// The answers to the command's questions, which are to be typed for it.
    pub fn take_replies(&mut self) -> String {
        std::mem::take(&mut self.emulator.callbacks_mut().replies)
    }

    /// Spells typed text as a keyboard would: a line ends with Enter, and the arrows follow the program's mode.
    pub fn encode_input(&self, text: &str) -> String {
        let mut keys = text.replace("\r\n", "\r").replace('\n', "\r");
        if self.emulator.screen().application_cursor() {
            for key in ['A', 'B', 'C', 'D', 'H', 'F'] {
                keys = keys.replace(&format!("\x1b[{key}"), &format!("\x1bO{key}"));
            }
        }
        keys
    }

    fn emulate(&mut self, written: &str) {
        let mut start = 0;
        for (offset, _) in written.match_indices(is_wide) {
            self.emulator.process(slice(written, start..offset).as_bytes());
            start = offset;
            if self.cursor().1 == COLUMNS.get() - 1 {
                self.emulator.process(WRAP_FILLER.as_bytes());
            }
        }
        self.emulator.process(slice(written, start..).as_bytes());
    }

    /// Leaves out the lines at the start of `text` that are still as they were when the screen was taken.
    fn without_taken_lines(&mut self, text: &str) -> String {
        let mut unchanged_bytes = 0;
        for line in text.split_inclusive('\n') {
            if self.taken_lines.pop_front().is_none_or(|taken| taken != line) {
                self.taken_lines.clear();
                break;
            }
            unchanged_bytes += line.len();
        }
        slice(text, unchanged_bytes..).to_owned()
    }
}

fn is_wide(character: char) -> bool {
    !character.is_ascii() && width(character.encode_utf8(&mut [0; 4])) > 1
}

fn plain(formatted: &str) -> String {
    basic_formatted_to_plain(formatted).collect::<String>().replace(WRAP_FILLER, "")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn new_text(terminal: &mut TerminalText, written: &str) -> String {
        terminal.push(written) + &terminal.take_screen()
    }

    #[test]
    fn only_the_last_drawing_of_a_line_is_kept() {
        for (written, seen) in [
            ("\x1b[1;31mred\x1b[0m\x1b]0;title\x07\r\n", "red\n"),
            ("10%\r50%\r\x1b[K100%\r\ndone\r\n", "100%\ndone\n"),
            ("a 1\r\nb 1\r\n\x1b[2Aa 2\r\nb 2\r\n", "a 2\nb 2\n"),
            ("typo\x08\x08\x1b[Kpe", "type\n"),
        ] {
            assert_eq!(new_text(&mut TerminalText::new(), written), seen);
        }
    }

    #[test]
    fn a_wrapped_line_stays_whole() {
        for line in ["long ".repeat(900), "文字".repeat(900), format!("a{}", "文字".repeat(900))] {
            assert_eq!(new_text(&mut TerminalText::new(), &format!("{line}\r\n")), format!("{line}\n"));
        }
        let endless = "x".repeat(3 * MAX_LINE_BYTES);
        assert!(TerminalText::new().push(&endless).len() > MAX_LINE_BYTES);
    }

    #[test]
    fn each_line_is_handed_out_once_however_the_screen_has_scrolled() {
        let mut terminal = TerminalText::new();
        for count in [3, 30, 1, 24, 0, 100, 23] {
            let lines: String = (0..count).map(|n| format!("line {}\n", n % 2)).collect();
            assert_eq!(new_text(&mut terminal, &lines.replace('\n', "\r\n")), lines);
        }
        assert_eq!(new_text(&mut terminal, ">>> "), ">>> \n");
        assert_eq!(new_text(&mut terminal, "6*7\r\n42\r\n>>> "), ">>> 6*7\n42\n>>> \n");
    }

    #[test]
    fn a_full_screen_is_handed_out_whole_when_it_changes() {
        let mut terminal = TerminalText::new();
        assert_eq!(new_text(&mut terminal, "before\r\n"), "before\n");
        assert_eq!(new_text(&mut terminal, "\x1b[?1049h\x1b[Hmenu\r\n> tea"), "menu\n> tea\n");
        assert_eq!(new_text(&mut terminal, ""), "");
        assert_eq!(new_text(&mut terminal, "\r> jam"), "menu\n> jam\n");
        assert_eq!(new_text(&mut terminal, "\x1b[?1049lafter\r\n"), "after\n");
    }

    #[test]
    fn questions_are_answered_and_arrows_follow_the_mode() {
        let mut terminal = TerminalText::new();
        terminal.push("ab\x1b[6n\x1b[c");
        assert_eq!(terminal.take_replies(), "\x1b[1;3R\x1b[?1;2c");
        assert_eq!(terminal.encode_input("\x1b[A\n"), "\x1b[A\r");
        terminal.push("\x1b[?1h");
        assert_eq!(terminal.encode_input("\x1b[A\r\n"), "\x1bOA\r");
    }

    #[test]
    fn damaged_output_gives_plain_text() {
        let seeds = [
            "\x1b[2;20r\x1b[24;79H中文\x1b[3L\x1b[2M\x1b[5@\x1b[4P\x1b[9X\r\n\x1bM\x1b[3S\x1b[2T",
            "\x1b[?1049h\x1b7\x1b[1;80H👨‍👩‍👧\x1b8\x1b[38;5;1mx\x1b[3b\x1b[2J\x1b[?1049l\x1b]0;t\x07\t\x08\x1b[6n",
        ];
        crate::text::fuzz::fuzz(&seeds, |bytes| {
            assert!(!new_text(&mut TerminalText::new(), &String::from_utf8_lossy(bytes)).contains(['\x1b', '\r']));
        });
    }
}
