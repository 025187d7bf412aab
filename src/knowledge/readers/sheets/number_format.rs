//! Applies those of Excel's number formats that say what a number means: percentages, currencies, units and codes.
//!
//! Any other number keeps all its digits. None gets separators between its thousands, which would hide it from a search.

const MAX_DECIMALS: usize = 15;

/// One section of a format code, such as `"¥"#,##0.00`.
#[derive(Default)]
struct Pattern {
    prefix: String,
    /// The placeholders, with the point and the commas between them.
    digits: String,
    suffix: String,
    is_percentage: bool,
    /// Whether `General` stands in place of placeholders.
    is_general: bool,
}

/// `code` has a section for positive numbers, and may have another for negative ones.
pub fn format_number(value: f64, code: &str) -> String {
    let mut sections = code.split(';');
    let positive = sections.next().unwrap_or_default();
    let section = if value < 0.0 { sections.next().unwrap_or(positive) } else { positive };
    match Pattern::parse(section) {
        Some(pattern) if pattern.adds_meaning() && value.is_finite() => pattern.format(value),
        Some(_) | None => without_float_noise(value).to_string(),
    }
}

/// Excel shows 15 digits, and so hides that 0.1 + 0.2 is stored as 0.30000000000000004.
fn without_float_noise(value: f64) -> f64 {
    if value.fract() == 0.0 { value } else { format!("{value:.14e}").parse().unwrap_or(value) }
}

impl Pattern {
    /// Returns `None` for fractions, exponents, conditions, and text between the digits.
    fn parse(section: &str) -> Option<Self> {
        let mut pattern = Self::default();
        let mut chars = section.chars();
        while let Some(c) = chars.next() {
            match c {
                '0' | '#' | '?' | '.' | ',' if pattern.suffix.is_empty() => pattern.digits.push(c),
                '0' | '#' | '?' | '/' | '@' => return None,
                'G' if chars.as_str().starts_with("eneral") => {
                    chars.nth(5);
                    pattern.is_general = true;
                }
                '"' => pattern.add_text(&chars.by_ref().take_while(|c| *c != '"').collect::<String>()),
                '\\' | '!' => pattern.add_text(&chars.next()?.to_string()),
                // These pad the cell with the next character.
                '_' | '*' => _ = chars.next(),
                '[' => {
                    let tag: String = chars.by_ref().take_while(|c| *c != ']').collect();
                    if tag.starts_with(['<', '>', '=']) {
                        return None;
                    }
                    // A currency comes with its locale, as in `[$¥-804]`. Any other tag is a colour.
                    if let Some(currency) = tag.strip_prefix('$') {
                        pattern.add_text(currency.split('-').next()?);
                    }
                }
                _ => {
                    pattern.is_percentage |= c == '%';
                    pattern.add_text(&c.to_string());
                }
            }
        }
        (pattern.is_general || !pattern.digits.is_empty()).then_some(pattern)
    }

    fn add_text(&mut self, text: &str) {
        if self.digits.is_empty() && !self.is_general {
            self.prefix += text;
        } else {
            self.suffix += text;
        }
    }

    /// The text before and after the digits, without the marks of a negative number, which always gets a minus.
    fn affixes(&self) -> (&str, &str) {
        (
            self.prefix.trim_start_matches(['(', '-', ' ']).trim_end_matches('('),
            self.suffix.trim_end_matches([')', '-', ' ']),
        )
    }

    fn whole_and_fraction(&self) -> (&str, &str) {
        self.digits.split_once('.').unwrap_or((&self.digits, ""))
    }

    fn adds_meaning(&self) -> bool {
        self.affixes() != ("", "") || self.whole_and_fraction().0.matches('0').count() > 1
    }

    fn format(&self, value: f64) -> String {
        let sign = if value < 0.0 { "-" } else { "" };
        let (prefix, suffix) = self.affixes();
        let prefix = if value < 0.0 { prefix.trim_end_matches('-') } else { prefix };
        // Each comma after the last placeholder divides by a thousand.
        let thousands = self.digits.len() - self.digits.trim_end_matches(',').len();
        let scaled = value.abs() * if self.is_percentage { 100.0 } else { 1.0 } / 1000f64.powi(thousands as i32);
        let digits = if self.is_general { without_float_noise(scaled).to_string() } else { self.format_digits(scaled) };
        format!("{sign}{prefix}{digits}{suffix}")
    }

    fn format_digits(&self, value: f64) -> String {
        let (whole, fraction) = self.whole_and_fraction();
        let decimals = fraction.matches(['0', '#', '?']).count().min(MAX_DECIMALS);
        // Excel rounds a half up, where `format!` would round it to an even digit.
        let scale = 10f64.powi(decimals as i32);
        let rounded = format!("{:.decimals$}", without_float_noise(value * scale).round() / scale);
        let (whole_digits, fraction_digits) = rounded.split_once('.').unwrap_or((&rounded, ""));
        let whole_width = whole.matches('0').count().min(MAX_DECIMALS * 2);
        let fraction_width = fraction.matches('0').count().min(decimals);
        let text = format!("{whole_digits:0>whole_width$}.{:0<fraction_width$}", fraction_digits.trim_end_matches('0'));
        text.trim_end_matches('.').to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CASES: [(f64, &str, &str); 16] = [
        (0.125, "0.0%", "12.5%"),
        (0.125, "0%", "13%"),
        (0.07, "0.00%", "7.00%"),
        (-0.5, "0.##%", "-50%"),
        (1234.5, r##""¥"#,##0.00"##, "¥1234.50"),
        (-1234.5, r##""¥"#,##0.00;[Red]"¥"\-#,##0.00"##, "-¥1234.50"),
        (-3.0, "_($* #,##0_);_($* (#,##0)", "-$3"),
        (9.0, r"#,##0.00\ [$€-407]", "9.00 €"),
        (2.5, r#"General"天""#, "2.5天"),
        (1_250_000.0, r#"0.0,,"M""#, "1.3M"),
        (123.0, "000000", "000123"),
        (12.0, r#"0"%""#, "12%"),
        (1234.567, "#,##0.00_);(#,##0.00)", "1234.567"),
        (0.1 + 0.2, "General", "0.3"),
        (12345.0, "0.00E+00", "12345"),
        (123456.0, r#"0\.0,"万""#, "123456"),
    ];

    #[test]
    fn a_number_keeps_the_meaning_that_its_format_gives_it() {
        for (value, code, expected) in CASES {
            assert_eq!(format_number(value, code), expected, "{code}");
        }
    }

    #[test]
    fn a_damaged_format_never_panics() {
        crate::text::fuzz::fuzz(&CASES.map(|(_, code, _)| code), |bytes| {
            for value in [-1.5, 0.0, f64::MAX, f64::NAN] {
                format_number(value, &String::from_utf8_lossy(bytes));
            }
        });
    }
}
