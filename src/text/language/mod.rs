//! Our own words in the user's language. English is the source, and `assets/zh/` has the Chinese.
//!
//! Logs, events and what the model reads stay in English, so a message is translated where it is shown, by its shape.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{format, slice};

type Table = BTreeMap<String, String>;

/// No sentence of ours is longer, and the limits keep matching cheap.
const MAX_SENTENCE_BYTES: usize = 2000;
const DEEPEST: u8 = 8;
/// A template with fewer fixed letters could match anything.
const TELLING_BYTES: usize = 6;
/// What joins an error to its cause, or to its remedy.
const JOINTS: [(&str, &str); 3] = [(": ", "："), ("; ", "；"), ("\n", "\n")];

static IS_CHINESE: AtomicBool = AtomicBool::new(false);
static CHINESE: LazyLock<Table> = LazyLock::new(|| {
    let files = [
        include_str!("../../../assets/zh/commands.toml"),
        include_str!("../../../assets/zh/messages.toml"),
        include_str!("../../../assets/zh/screen.toml"),
    ];
    files.into_iter().flat_map(|text| toml::from_str::<Table>(text).expect("a built-in asset")).collect()
});

/// As `format!`, in the user's language.
macro_rules! phrase {
    ($template:literal $($arguments:tt)*) => {
        $crate::text::language::refill($template, format!($template $($arguments)*))
    };
}
pub(crate) use phrase;

pub fn speak_chinese(is_wanted: bool) {
    IS_CHINESE.store(is_wanted, Ordering::Relaxed);
}

pub fn is_chinese() -> bool {
    IS_CHINESE.load(Ordering::Relaxed)
}

#[cfg(test)]
pub fn has_chinese(english: &str) -> bool {
    translate(&CHINESE, english, DEEPEST).is_some()
}

fn table() -> Option<&'static Table> {
    is_chinese().then(|| &*CHINESE)
}

/// A fixed text of ours.
pub fn tr(english: &str) -> &str {
    table().and_then(|table| table.get(english)).map_or(english, String::as_str)
}

pub fn plural(count: usize, noun: &str) -> String {
    let template = table().and_then(|table| table.get(&format!("# {noun}")));
    template.map_or_else(|| format::plural(count, noun), |template| fill(template, &[&count.to_string()]))
}

/// A message that was put together elsewhere. One of an unknown shape stays as it is.
pub fn sentence(english: &str) -> String {
    table().and_then(|table| translate(table, english, DEEPEST)).unwrap_or_else(|| english.to_owned())
}

/// A report, each of whose lines is a message.
pub fn by_line(english: &str) -> String {
    english.split_inclusive('\n').map(sentence).collect()
}

/// `None` if none of it is ours.
fn translate(table: &Table, text: &str, depth: u8) -> Option<String> {
    let (depth, core) = (depth.checked_sub(1)?, text.trim());
    let (before, after) = (slice(text, ..text.len() - text.trim_start().len()), slice(text, text.trim_end().len()..));
    if let Some(chinese) = table.get(core) {
        return Some([before, chinese, after].concat());
    }
    let inner = |text: &str| translate(table, text, depth);
    let opening = super::head(core, MAX_SENTENCE_BYTES);
    let mut cuts: Vec<_> =
        JOINTS.iter().flat_map(|joint| opening.match_indices(joint.0).map(move |(at, _)| (at, *joint))).collect();
    cuts.sort_unstable();
    cuts.truncate(DEEPEST.into());
    cuts.extend((opening == core).then_some((core.len(), ("", ""))));
    // The shape that explains the most wins, and with the shortest start, so that no cause ends up inside a blank.
    let fitting = cuts.iter().filter_map(|cut| Some((best_shape(table, slice(core, ..cut.0))?, cut)));
    let (start, (at, joint)) = match fitting.min_by_key(|((fixed, ..), _)| std::cmp::Reverse(*fixed)) {
        Some(((_, chinese, values), cut)) => {
            let values: Vec<_> = values.into_iter().map(|it| inner(it).unwrap_or_else(|| it.to_owned())).collect();
            (fill(chinese, &values.iter().map(String::as_str).collect::<Vec<_>>()), cut)
        }
        // A file's name may lead a message of ours, but lines under a line of someone else's are theirs too.
        None => {
            let (at, joint) = cuts.first().filter(|(at, joint)| *at < core.len() && joint.0 != "\n")?;
            let rest = inner(slice(core, at + joint.0.len()..))?;
            return Some([before, slice(core, ..*at), joint.1, &rest, after].concat());
        }
    };
    let rest = slice(core, at + joint.0.len()..);
    Some([before, &start, joint.1, inner(rest).as_deref().unwrap_or(rest), after].concat())
}

/// How many bytes of `text` it fixes, its Chinese, and what fills its blanks.
fn best_shape<'t, 'a>(table: &'t Table, text: &'a str) -> Option<(usize, &'t str, Vec<&'a str>)> {
    if let Some((count, noun)) = text.split_once(' ').filter(|(count, _)| count.parse::<u64>().is_ok())
        && let Some(chinese) =
            [noun, noun.trim_end_matches('s')].iter().find_map(|noun| table.get(&format!("# {noun}")))
    {
        return Some((noun.len(), chinese, vec![count]));
    }
    let first = text.bytes().next()?;
    let fitting = table.iter().filter(|(shape, _)| shape.starts_with('{') || shape.bytes().next() == Some(first));
    let fitting = fitting.filter_map(|(shape, chinese)| {
        let values = values(shape, text)?;
        let fixed = shape.len() - 2 * values.len();
        (fixed >= TELLING_BYTES || values.is_empty()).then_some((fixed, chinese.as_str(), values))
    });
    fitting.max_by_key(|(fixed, ..)| *fixed)
}

/// `english` was made from `template`. The spaces around the template are kept.
pub fn refill(template: &str, english: String) -> String {
    let translated = || {
        let (table, shape) = (table()?, shape_of(template));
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
mod tests;
