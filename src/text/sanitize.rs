//! The one filter between outside text and a terminal.

use std::borrow::Cow;
use std::iter::Peekable;
use std::str::Chars;

use super::width::width;
use super::{head, slice};

const TAB_STOP: usize = 4;
const ONE_LINE_BYTES: usize = 1000;

/// For each byte, whether an unprintable character, or white space other than a space, can begin with it.
static MAY_BEGIN_ODD_CHARACTER: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < table.len() {
        table[byte] = matches!(byte, ..0x20 | 0x7F | 0xC2 | 0xE1..=0xE3 | 0xEF);
        byte += 1;
    }
    table
};

/// Whether `c` is a control character, or one of the direction overrides that can make a command read as another.
pub fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}' | '\u{FEFF}')
}

/// Leaves printable text and newlines. Escape sequences go, tabs become spaces, and of a line
/// that was overwritten after a carriage return only its last version stays.
pub fn sanitize(text: &str) -> Cow<'_, str> {
    if !text.contains(|c| c != '\n' && is_unprintable(c)) {
        return text.into();
    }
    let mut clean = String::with_capacity(text.len());
    let mut line_start = 0;
    let mut last_tab_stop = 0;
    let mut overwrite = false;
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\x1b' => skip_escape_sequence(&mut chars),
            '\r' => overwrite = true,
            '\n' => {
                clean.push('\n');
                line_start = clean.len();
                last_tab_stop = line_start;
                overwrite = false;
            }
            c if c != '\t' && is_unprintable(c) => {}
            c => {
                if std::mem::take(&mut overwrite) {
                    clean.truncate(line_start);
                    last_tab_stop = line_start;
                }
                if c == '\t' {
                    let past_stop = width(slice(&clean, last_tab_stop..)) % TAB_STOP;
                    clean.extend(std::iter::repeat_n(' ', TAB_STOP - past_stop));
                    last_tab_stop = clean.len();
                } else {
                    clean.push(c);
                }
            }
        }
    }
    clean.into()
}

/// Spells out what cannot be printed instead of dropping it, so that nothing is hidden in text that a person approves.
pub fn escape_unprintable(text: &str) -> String {
    let mut visible = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unprintable(c) && !matches!(c, '\n' | '\t') {
            visible.extend(c.escape_default())
        } else {
            visible.push(c)
        }
    }
    sanitize(&visible).into_owned()
}

/// The start of `text` as a single sanitised line, for titles and lists.
pub fn one_line(text: &str) -> String {
    let start = head(text, ONE_LINE_BYTES);
    if is_plain_line(start) {
        return start.trim().to_owned();
    }
    sanitize(start).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Whether all of `text` is printable, and its only white space is single spaces.
pub(super) fn is_plain_line(text: &str) -> bool {
    let mut rest = text;
    while let Some(at) = rest.bytes().position(|byte| MAY_BEGIN_ODD_CHARACTER[usize::from(byte)]) {
        let mut chars = slice(rest, at..).chars();
        if chars.next().is_some_and(|c| c.is_whitespace() || is_unprintable(c)) {
            return false;
        }
        rest = chars.as_str();
    }
    !text.contains("  ")
}

/// [`one_line`] of a reply, without the commonest marks of Markdown.
pub fn markdown_preview(markdown: &str, bytes: usize) -> String {
    let start = head(markdown.trim_start(), bytes);
    if !start.starts_with(['#', '~']) && memchr::memchr3(b'\n', b'*', b'`', start.as_bytes()).is_none() {
        return one_line(start);
    }
    let lines = start.lines().map(|line| line.trim_start_matches(['#', ' ']));
    let prose: Vec<_> = lines.filter(|line| !line.starts_with("```") && !line.starts_with("~~~")).collect();
    one_line(&prose.join(" ").replace("**", "").replace('`', ""))
}

/// Consumes the rest of an escape sequence whose ESC has just been read.
fn skip_escape_sequence(chars: &mut Peekable<Chars>) {
    match chars.next_if(|c| (' '..='~').contains(c)) {
        Some('[') => {
            while chars.next_if(|c| (' '..='?').contains(c)).is_some() {}
            chars.next_if(|c| ('@'..='~').contains(c));
        }
        // A string that is never terminated must not swallow the lines after it.
        Some(']' | 'P' | 'X' | '^' | '_') => while chars.next_if(|c| !matches!(c, '\x07' | '\x1b' | '\n')).is_some() {},
        Some(' '..='/') => {
            chars.next_if(|c| ('0'..='~').contains(c));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_line_is_told_by_its_bytes_as_by_its_characters() {
        for c in '\0'..=char::MAX {
            let is_plain = c == ' ' || !(c.is_whitespace() || is_unprintable(c));
            assert_eq!(is_plain_line(c.encode_utf8(&mut [0; 4])), is_plain, "{c:?}");
        }
        assert!(is_plain_line("a b，c") && !is_plain_line("a  b"));
    }

    #[test]
    fn keeps_only_what_a_reader_would_see() {
        for (raw, clean) in [
            ("\x1b[2J\x1b[1;31mred\x1b[0m", "red"),
            ("a\x1b]0;title\x07b\x1b]8;;url\x1b\\c", "abc"),
            ("\x1b]0;never ends\nnext", "\nnext"),
            ("10%\r50%\r100%\r\ndone\r", "100%\ndone"),
            ("a\tb\n中\tc", "a   b\n中  c"),
            ("\x1b(Bx\u{9b}\u{202e}\x08y\x1b", "xy"),
        ] {
            assert_eq!(sanitize(raw), clean, "{raw:?}");
        }
        assert_eq!(escape_unprintable("rm x\rls\x1b[2K"), "rm x\\rls\\u{1b}[2K");
        assert_eq!(one_line("  ls \\\n  -l\x1b[0m"), "ls \\ -l");
    }
}
