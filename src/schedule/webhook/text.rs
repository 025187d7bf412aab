//! Fits a result into a chat message, and keeps the service from reading anything in it as markup.

use crate::text::{head, slice};

/// What follows `@` to mention a whole group, in one service or another.
const EVERYONE: [&str; 5] = ["all", "_all", "everyone", "所有人", "全体成员"];

/// Even in a text message, the services act on tags such as `<at user_id="all">` and `<@name>`, and on `[text](link)`.
/// None of them has an escape, so the character that starts one becomes its full-width twin.
pub fn without_markup(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        let after = slice(text, at + c.len_utf8()..);
        plain.push(match c {
            '<' if starts_tag(after) => '＜',
            '@' if EVERYONE.iter().any(|name| head(after, name.len()).eq_ignore_ascii_case(name)) => '＠',
            '(' if plain.ends_with(']') => '（',
            c => c,
        });
    }
    plain
}

fn starts_tag(after_bracket: &str) -> bool {
    after_bracket.starts_with(|c: char| c.is_ascii_alphabetic() || "/@!".contains(c))
}

/// `text`, or its start and then `notice`, within `max_bytes` even once it is escaped for JSON.
pub fn cut_to_fit(text: &str, max_bytes: usize, notice: &str) -> String {
    if start_within(text, max_bytes).len() == text.len() {
        return text.to_owned();
    }
    let ending = format!("…\n{notice}");
    let room = max_bytes.saturating_sub(ending.chars().map(escaped_bytes).sum());
    format!("{}{ending}", start_within(text, room))
}

fn start_within(text: &str, max_bytes: usize) -> &str {
    let mut used = 0;
    for (at, c) in text.char_indices() {
        used += escaped_bytes(c);
        if used > max_bytes {
            return head(text, at);
        }
    }
    text
}

fn escaped_bytes(c: char) -> usize {
    if matches!(c, '"' | '\\' | '\n') { 2 } else { c.len_utf8() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_service_would_act_on_is_changed() {
        let marked = r#"<at user_id="all">x</at> <@bob> @ALL @所有人 [a](http://b)"#;
        assert_eq!(without_markup(marked), r#"＜at user_id="all">x＜/at> ＜@bob> ＠ALL ＠所有人 [a]（http://b)"#);
        let ordinary = "1 < 2, a@example.com, f(x) [1] **重要**";
        assert_eq!(without_markup(ordinary), ordinary);
    }

    #[test]
    fn a_text_that_just_fits_is_not_cut() {
        assert_eq!(cut_to_fit("一二三四", 12, "c"), "一二三四");
        assert_eq!(cut_to_fit("一二三四", 11, "c"), "一…\nc");
    }
}
