//! Reads words and numbers off the start of a text. Full-width and Traditional characters match their plain forms.

const TRADITIONAL: &str = "點週後號鐘時兩個禮間過這頭裡與於";
const SIMPLIFIED: &str = "点周后号钟时两个礼间过这头里与于";
const NUMERALS: [(&str, u32); 10] =
    [("一", 1), ("二", 2), ("两", 2), ("三", 3), ("四", 4), ("五", 5), ("六", 6), ("七", 7), ("八", 8), ("九", 9)];

/// A position in a text. A method that does not find what it looks for leaves the position as it was.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub rest: &'a str,
}

impl Cursor<'_> {
    /// Runs `parse`, and moves on only if it succeeds.
    pub fn attempt<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        let value = parse(&mut ahead)?;
        *self = ahead;
        Some(value)
    }

    /// Whether `parse` would succeed here.
    pub fn sees<T>(mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> bool {
        parse(&mut self).is_some()
    }

    pub fn peek(self) -> Option<char> {
        self.rest.chars().next().map(fold)
    }

    pub fn next_char(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next()?;
        self.rest = chars.as_str();
        Some(fold(next))
    }

    pub fn skip_spaces(&mut self) {
        self.rest = self.rest.trim_start();
    }

    /// Whether a space, a punctuation mark or the end of the text is next.
    pub fn is_at_boundary(self) -> bool {
        self.peek().is_none_or(|next| !next.is_alphanumeric())
    }

    /// Whether one of `words` is next, with no space before it.
    pub fn is_before(mut self, words: &[&str]) -> bool {
        self.adjacent(words).is_some()
    }

    /// Reads the first of `words` that is next, with no space before it.
    pub fn adjacent(&mut self, words: &[&str]) -> Option<()> {
        words.iter().find_map(|word| {
            self.attempt(|ahead| word.chars().all(|wanted| ahead.next_char() == Some(wanted)).then_some(()))
        })
    }

    /// As [`Self::adjacent`], after any spaces.
    pub fn word(&mut self, words: &[&str]) -> Option<()> {
        self.attempt(|ahead| {
            ahead.skip_spaces();
            ahead.adjacent(words)
        })
    }

    /// As [`Self::word`], for a word that may be left out.
    pub fn skip(&mut self, words: &[&str]) -> bool {
        self.word(words).is_some()
    }

    /// Reads the first word of `table` that is next, after any spaces, and gives its meaning.
    pub fn look_up<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        table.iter().find(|(word, _)| self.skip(&[*word])).map(|(_, meaning)| *meaning)
    }

    /// Reads a number such as `25` or `二十五`, after any spaces.
    pub fn number(&mut self) -> Option<u32> {
        self.attempt(|ahead| {
            ahead.skip_spaces();
            ahead.digits().or_else(|| ahead.numeral())
        })
    }

    pub fn digit(&mut self) -> Option<u32> {
        self.attempt(|ahead| ahead.next_char()?.to_digit(10))
    }

    pub fn digits(&mut self) -> Option<u32> {
        std::iter::from_fn(|| self.digit()).reduce(|value, digit| value.saturating_mul(10).saturating_add(digit))
    }

    fn numeral(&mut self) -> Option<u32> {
        let hundreds = self.attempt(|ahead| {
            let count = ahead.numeral_digit()?;
            ahead.adjacent(&["百"]).map(|()| count * 100)
        });
        let tens = self.attempt(|ahead| {
            let count = ahead.numeral_digit().unwrap_or(1);
            ahead.adjacent(&["十"]).map(|()| count * 10)
        });
        let tens = tens.or_else(|| self.adjacent(&["零", "〇"]).map(|()| 0));
        // 一百二 is 120, and 一百零二 is 102.
        let last_place = if hundreds.is_some() && tens.is_none() { 10 } else { 1 };
        let last = self.numeral_digit().map(|digit| digit * last_place);
        [hundreds, tens, last].into_iter().flatten().reduce(|sum, part| sum + part)
    }

    fn numeral_digit(&mut self) -> Option<u32> {
        if self.is_at_boundary() { None } else { self.look_up(&NUMERALS) }
    }
}

fn fold(c: char) -> char {
    const FULL_WIDTH_OFFSET: u32 = 0xFEE0;
    let plain = match c {
        '！'..='～' => char::from_u32(u32::from(c) - FULL_WIDTH_OFFSET),
        _ => TRADITIONAL.chars().zip(SIMPLIFIED.chars()).find(|(form, _)| *form == c).map(|(_, plain)| plain),
    };
    plain.unwrap_or(c).to_ascii_lowercase()
}
