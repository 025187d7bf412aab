//! What a Chinese input method types where ASCII is meant, and the words for yes and no.

const YES_WORDS: [&str; 12] = ["y", "yes", "是", "是的", "好", "好的", "对", "行", "可以", "确定", "同意", "允许"];
const NO_WORDS: [&str; 10] = ["n", "no", "否", "不", "不是", "不要", "不行", "不用", "取消", "拒绝"];
/// How far the full-width forms lie from the ASCII characters, which they repeat in order.
const FULL_WIDTH_OFFSET: u32 = '！' as u32 - '!' as u32;

/// `ｙ` as `y`, `２` as `2` and `／` as `/`. Any other character stays.
pub fn half_width(character: char) -> char {
    match character {
        '！'..='～' => char::from_u32(u32::from(character) - FULL_WIDTH_OFFSET).unwrap_or(character),
        '\u{3000}' => ' ',
        '￥' => '¥',
        other => other,
    }
}

pub fn to_half_width(text: &str) -> String {
    text.chars().map(half_width).collect()
}

/// `None` unless the whole text is a word for yes or no.
pub fn yes_or_no(text: &str) -> Option<bool> {
    let word = to_half_width(text.trim()).to_lowercase();
    if YES_WORDS.contains(&word.as_str()) {
        return Some(true);
    }
    NO_WORDS.contains(&word.as_str()).then_some(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_word_answers() {
        assert_eq!(["Ｙ", "yes", " 好的 ", "是"].map(yes_or_no), [Some(true); 4]);
        assert_eq!(["ｎ", "否", "不要"].map(yes_or_no), [Some(false); 3]);
        assert_eq!(["", "是不是", "好像不对"].map(yes_or_no), [None; 3]);
        assert_eq!(to_half_width("／ｈｅｌｐ\u{3000}２．５￥，中"), "/help 2.5¥,中");
    }
}
