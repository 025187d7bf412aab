//! The screen's own words in the user's language. English is the source, and `assets/zh.toml` has the Chinese.
//!
//! Logs and events stay in English, so what the worker says is translated here too, by the shape of its sentence.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use crate::text::{format, slice};

const CHINESE: &str = include_str!("../../assets/zh.toml");
/// No sentence of ours is longer, and the limit keeps matching cheap.
const MAX_SENTENCE_BYTES: usize = 2000;
/// A template with fewer fixed letters could match anything.
const TELLING_BYTES: usize = 9;

static TABLE: OnceLock<BTreeMap<String, String>> = OnceLock::new();

/// As `format!`, in the user's language.
macro_rules! phrase {
    ($template:literal $($arguments:tt)*) => {
        $crate::ui::language::refill($template, format!($template $($arguments)*))
    };
}
pub(super) use phrase;

pub fn speak_chinese() {
    TABLE.get_or_init(|| toml::from_str(CHINESE).expect("a built-in asset"));
}

/// A fixed text of ours.
pub fn tr(english: &str) -> &str {
    TABLE.get().and_then(|table| table.get(english)).map_or(english, String::as_str)
}

pub fn plural(count: usize, noun: &str) -> String {
    let template = TABLE.get().and_then(|table| table.get(&format!("# {noun}")));
    template.map_or_else(|| format::plural(count, noun), |template| fill(template, &[&count.to_string()]))
}

/// A message that was put together elsewhere. One of an unknown shape stays as it is.
pub fn sentence(english: &str) -> String {
    let table = TABLE.get().filter(|_| english.len() <= MAX_SENTENCE_BYTES);
    let shapes =
        table.into_iter().flatten().filter(|(key, _)| key.len() >= TELLING_BYTES + 2 * key.matches("{}").count());
    let matches = shapes.filter_map(|(key, chinese)| Some((key.len(), chinese, values(key, english)?)));
    match matches.max_by_key(|(length, ..)| *length) {
        Some((_, chinese, values)) => fill(chinese, &values.into_iter().map(tr).collect::<Vec<_>>()),
        None => tr(english).to_owned(),
    }
}

/// `english` was made from `template`. The spaces around the template are kept.
pub fn refill(template: &str, english: String) -> String {
    let translated = || {
        let (table, shape) = (TABLE.get()?, shape_of(template));
        let (before, after) = (shape.len() - shape.trim_start().len(), shape.len() - shape.trim_end().len());
        let core = fill(table.get(shape.trim())?, &values(&shape, &english)?);
        Some([slice(&shape, ..before), &core, slice(&shape, shape.len() - after..)].concat())
    };
    translated().unwrap_or(english)
}

/// With every blank as `{}`.
fn shape_of(template: &str) -> String {
    let fixed = template.split('{').map(|part| part.split_once('}').map_or(part, |(_, fixed)| fixed));
    fixed.collect::<Vec<_>>().join("{}")
}

/// What stands in `text` for each blank of `shape`.
fn values<'a>(shape: &str, text: &'a str) -> Option<Vec<&'a str>> {
    let Some((first, others)) = shape.split_once("{}") else { return (shape == text).then(Vec::new) };
    let mut fixed: Vec<_> = others.split("{}").collect();
    let (mut rest, mut values) = (text.strip_prefix(first)?.strip_suffix(fixed.pop()?)?, Vec::new());
    for between in fixed {
        let value;
        (value, rest) = rest.split_once(between)?;
        values.push(value);
    }
    values.push(rest);
    Some(values)
}

fn fill(template: &str, values: &[&str]) -> String {
    let part = |(nth, part): (usize, &str)| match part.split_once('}') {
        Some((number, fixed)) => {
            [values.get(number.parse().unwrap_or(nth).wrapping_sub(1)).copied().unwrap_or_default(), fixed].concat()
        }
        None => part.to_owned(),
    };
    template.split('{').enumerate().map(part).collect()
}

#[cfg(test)]
mod tests {
    use regex::Regex;

    use super::*;

    /// Values of a form, and words for the model, for standard error after the screen has closed, and for a test.
    const NOT_ON_SCREEN: [&str; 7] =
        ["true", "false", "I approve", "cannot take", "the agent stopped", "a panic for", "a built-in"];

    #[test]
    fn no_string_is_missing_and_every_translation_keeps_its_blanks() {
        let table: BTreeMap<String, String> = toml::from_str(CHINESE).unwrap();
        for (english, chinese) in table.iter().filter(|(english, _)| !english.starts_with('#')) {
            assert_eq!(english.matches('{').count(), chinese.matches('{').count(), "{english}");
        }
        let literal =
            Regex::new(r#"//.*|'"'|(tr\(|phrase!\(\s*|plural\([^"]*|\("[^"]+", )?"((?:[^"\\]|\\[\s\S])*)""#).unwrap();
        let (prose, line_break) =
            (Regex::new(r"\b[A-Za-z][a-z]+ [a-z]{2,}\b").unwrap(), Regex::new(r"\\\n\s*").unwrap());
        let (mut missing, mut seen) = (Vec::new(), 0);
        for file in ignore::Walk::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src/ui")).flatten() {
            let is_exempt = ["tests.rs", "keys.rs", "theme.rs", "highlight.rs", "picker.rs"]
                .iter()
                .any(|it| file.file_name() == *it);
            let source = std::fs::read_to_string(file.path()).ok().filter(|_| !is_exempt).unwrap_or_default();
            for found in literal.captures_iter(source.split("#[cfg(test)]\nmod").next().unwrap()) {
                let (before, Some(text)) = (found.get(1).map_or("", |it| it.as_str()), found.get(2)) else { continue };
                let text =
                    shape_of(&line_break.replace_all(text.as_str(), "")).replace("\\n", "\n").replace("\\\"", "\"");
                let key = match before {
                    "tr(" => text.clone(),
                    _ if before.starts_with("plural") => format!("# {text}"),
                    _ if table.contains_key(&text) => text.clone(),
                    _ => text.trim().to_owned(),
                };
                let is_shown =
                    (!before.is_empty() && text.contains(|c: char| c.is_ascii_lowercase())) || prose.is_match(&text);
                seen += usize::from(is_shown);
                let is_there = table.contains_key(&key) || table.contains_key(&format!("# {key}"));
                if is_shown && !is_there && !NOT_ON_SCREEN.iter().any(|it| key.starts_with(it)) {
                    missing.push(key);
                }
            }
        }
        assert!(missing.is_empty() && seen > 400, "{seen} seen, and these missing: {missing:#?}");
    }

    #[test]
    fn values_move_into_a_translation_unchanged() {
        let values = values(&shape_of("retry {n} of {of} in {:>3} s"), "retry 1 of {2} in 中 s").unwrap();
        assert_eq!(fill("{3}后 {1}/{2}", &values), "中后 1/{2}");
    }
}
