//! Writes a number in one of Word's numbering formats.

const CHINESE_DIGITS: &str = "〇一二三四五六七八九";
const ROMAN_NUMERALS: [(u32, &str); 13] = [
    (1000, "M"),
    (900, "CM"),
    (500, "D"),
    (400, "CD"),
    (100, "C"),
    (90, "XC"),
    (50, "L"),
    (40, "XL"),
    (10, "X"),
    (9, "IX"),
    (5, "V"),
    (4, "IV"),
    (1, "I"),
];

/// A format that is unknown, or that cannot write this number, gives decimal digits.
pub fn format(number: u32, format: &str) -> String {
    let numeral = match format {
        "none" => Some(String::new()),
        _ if !(1..10_000).contains(&number) => None,
        "decimalZero" => Some(format!("{number:02}")),
        "upperLetter" => Some(letters(number)),
        "lowerLetter" => Some(letters(number).to_lowercase()),
        "upperRoman" => Some(roman(number)),
        "lowerRoman" => Some(roman(number).to_lowercase()),
        "chineseCounting" | "taiwaneseCounting" if number >= 100 => Some(digit_by_digit(number, CHINESE_DIGITS)),
        // Word in Chinese stores a typed 一、 as `japaneseCounting`.
        "chineseCounting"
        | "chineseCountingThousand"
        | "taiwaneseCounting"
        | "taiwaneseCountingThousand"
        | "japaneseCounting" => {
            let numeral = with_units(number, "零一二三四五六七八九", "十百千");
            Some(if (10..20).contains(&number) { numeral.chars().skip(1).collect() } else { numeral })
        }
        "chineseLegalSimplified" => Some(with_units(number, "零壹贰叁肆伍陆柒捌玖", "拾佰仟")),
        "ideographLegalTraditional" => Some(with_units(number, "零壹貳參肆伍陸柒捌玖", "拾佰仟")),
        "ideographDigital" | "taiwaneseDigital" => Some(digit_by_digit(number, CHINESE_DIGITS)),
        "decimalFullWidth" | "decimalFullWidth2" => Some(digit_by_digit(number, "０１２３４５６７８９")),
        "ideographTraditional" => symbol("甲乙丙丁戊己庚辛壬癸", number - 1),
        "ideographZodiac" => symbol("子丑寅卯辰巳午未申酉戌亥", number - 1),
        "ideographEnclosedCircle" => symbol("㈠㈡㈢㈣㈤㈥㈦㈧㈨㈩", number - 1),
        "decimalEnclosedCircle" | "decimalEnclosedCircleChinese" => one_of_twenty('①', number),
        "decimalEnclosedParen" => one_of_twenty('⑴', number),
        "decimalEnclosedFullstop" => one_of_twenty('⒈', number),
        _ => None,
    };
    numeral.unwrap_or_else(|| number.to_string())
}

fn symbol(symbols: &str, index: u32) -> Option<String> {
    symbols.chars().nth(index as usize).map(String::from)
}

fn one_of_twenty(first: char, number: u32) -> Option<String> {
    (first..).take(20).nth(number as usize - 1).map(String::from)
}

/// After Z come AA and BB.
fn letters(number: u32) -> String {
    let letter = char::from(b'A' + ((number - 1) % 26) as u8);
    letter.to_string().repeat(number.div_ceil(26) as usize)
}

fn roman(mut number: u32) -> String {
    let mut numeral = String::new();
    for (value, letters) in ROMAN_NUMERALS {
        numeral += &letters.repeat((number / value) as usize);
        number %= value;
    }
    numeral
}

fn digit_by_digit(number: u32, digits: &str) -> String {
    number.to_string().chars().filter_map(|digit| symbol(digits, digit.to_digit(10)?)).collect()
}

/// Writes a number below 10,000 as it is spoken, such as 一百零五. `units` are those for 10, 100 and 1,000.
fn with_units(number: u32, digits: &str, units: &str) -> String {
    let mut numeral = String::new();
    let mut has_skipped_place = false;
    for place in (0..4).rev() {
        let digit = number / 10u32.pow(place) % 10;
        if digit == 0 {
            has_skipped_place = !numeral.is_empty();
            continue;
        }
        if std::mem::take(&mut has_skipped_place) {
            numeral.extend(symbol(digits, 0));
        }
        numeral.extend(symbol(digits, digit));
        if place > 0 {
            numeral.extend(symbol(units, place - 1));
        }
    }
    numeral
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_written_as_word_shows_them() {
        for (name, numbers, expected) in [
            ("chineseCountingThousand", [10, 12, 105, 1010], "十 十二 一百零五 一千零一十"),
            ("chineseCounting", [1, 20, 21, 101], "一 二十 二十一 一〇一"),
            ("chineseLegalSimplified", [2, 10, 110, 0], "贰 壹拾 壹佰壹拾 0"),
            ("lowerRoman", [4, 9, 1994, u32::MAX], "iv ix mcmxciv 4294967295"),
            ("upperLetter", [1, 26, 27, 28], "A Z AA BB"),
            ("decimalEnclosedCircleChinese", [1, 2, 20, 21], "① ② ⑳ 21"),
            ("ideographTraditional", [1, 2, 10, 11], "甲 乙 癸 11"),
        ] {
            assert_eq!(numbers.map(|number| format(number, name)).join(" "), expected);
        }
    }
}
