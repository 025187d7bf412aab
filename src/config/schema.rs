//! The keys of a settings file, as one table, and the check of a file against it.
//!
//! Each file is checked alone, before merging, so that an error can name the file it is in.

use std::ops::RangeInclusive;

use anyhow::{Result, anyhow, bail};
use serde_json::{Map, Value};

use super::{Environment, model, presets, tariff};
use crate::text::{head, suggestion};

/// Groups of keys, so that sections can share some.
type Keys = &'static [&'static [(&'static str, Kind)]];

enum Kind {
    Section(Keys),
    /// Names of the user's choosing, each with such a section.
    Named(Keys),
    /// A section, or text alone for its first key.
    Brief(Keys),
    List(&'static Kind),
    Text,
    /// Text that passes a test, and what to say if it does not.
    Valid(fn(&str) -> bool, &'static str),
    OneOf(&'static [&'static str]),
    Among(fn() -> Vec<&'static str>),
    Whole(RangeInclusive<u64>),
    Number(RangeInclusive<f64>),
    Flag,
    /// Read elsewhere, since it merges in another way.
    Apart,
}

const AMOUNT: Kind = Kind::Number(0.0..=1e6);
const SECONDS: Kind = Kind::Number(0.01..=86_400.0);
const TOKENS: Kind = Kind::Whole(16..=1_000_000_000);
const CURRENCY: Kind = Kind::OneOf(&["USD", "CNY"]);
const EFFORT: Kind = Kind::OneOf(&["off", "low", "medium", "high", "max"]);
const URL: Kind =
    Kind::Valid(|url| model::parse_base_url(url).is_ok(), "an address such as \"https://api.example.com/v1\"");

const ROOT: Keys = &[&[
    ("model", Kind::Section(&[MODEL, SERVICE, FACTS])),
    ("providers", Kind::Named(&[SERVICE, &[("like", Kind::Among(preset_names))]])),
    ("models", Kind::Named(&[FACTS])),
    ("fallback", Kind::List(&Kind::Text)),
    ("sideModel", Kind::Text),
    ("network", Kind::Section(&[NETWORK])),
    ("limits", Kind::Section(&[LIMITS])),
    ("context", Kind::Section(&[CONTEXT])),
    ("goal", Kind::Section(&[&[("text", Kind::Text), ("maxChecks", Kind::Whole(1..=1000)), ("timeout", SECONDS)]])),
    ("checkpoints", Kind::Section(&[CHECKPOINTS])),
    ("ui", Kind::Section(&[UI])),
    ("keys", Kind::Apart),
    ("subagents", Kind::Section(&[SUBAGENTS])),
    ("cron", Kind::Section(&[&[("enabled", Kind::Flag), ("maxCost", AMOUNT)]])),
    ("rag", Kind::Section(&[RAG])),
    ("memory", Kind::Section(&[&[("mode", Kind::OneOf(&["on", "journal", "off"])), ("narrow", Kind::Flag)]])),
    ("permissions", Kind::Apart),
    ("hooks", Kind::Apart),
    ("sandbox", Kind::Section(&[SANDBOX])),
    ("mcpServers", Kind::Apart),
    ("plugins", Kind::Apart),
]];

type Group = &'static [(&'static str, Kind)];

const UI: Group = &[
    ("theme", Kind::Text),
    ("language", Kind::OneOf(&["auto", "en", "zh", "zh-CN"])),
    ("notify", Kind::OneOf(&["bell", "desktop", "off"])),
    ("ascii", Kind::Flag),
    ("ambiguousWide", Kind::Flag),
    ("mouse", Kind::Flag),
];
const MODEL: Group = &[("provider", Kind::Text), ("effort", EFFORT), ("maxOutput", TOKENS)];
const SERVICE: Group = &[
    ("name", Kind::Text),
    ("baseURL", URL),
    ("apiKey", Kind::Text),
    ("api", Kind::OneOf(&["chat", "responses", "messages"])),
    ("cache", Kind::OneOf(&["implicit", "marks", "objects"])),
    ("cacheTTL", Kind::OneOf(&["5m", "1h"])),
    ("discover", Kind::Flag),
    ("firstTokenTimeout", SECONDS),
    ("stallTimeout", SECONDS),
];
const FACTS: Group = &[
    ("contextWindow", Kind::Whole(256..=1_000_000_000)),
    ("outputLimit", TOKENS),
    ("images", Kind::Flag),
    ("promoteTools", Kind::Flag),
    ("thinking", Kind::Among(presets::thinking_styles)),
    ("lacksEfforts", Kind::List(&EFFORT)),
    ("cacheMinutes", Kind::Whole(1..=100_000)),
    ("price", Kind::Section(&[RATES, PRICE])),
];
const RATES: Group = &[
    ("input", AMOUNT),
    ("output", AMOUNT),
    ("cacheRead", AMOUNT),
    ("cacheWrite", AMOUNT),
    ("cacheWriteLong", AMOUNT),
    ("thinkingOutput", AMOUNT),
];
const PRICE: Group = &[
    ("currency", CURRENCY),
    ("tiers", Kind::List(&Kind::Section(&[&[("above", Kind::Whole(0..=1_000_000_000))], RATES]))),
    ("offPeak", Kind::Section(&[OFF_PEAK])),
];
const OFF_PEAK: Group = &[
    ("factor", Kind::Number(0.0..=100.0)),
    ("timeZone", Kind::Valid(|name| tariff::time_zone(name).is_some(), "a zone such as \"Asia/Shanghai\"")),
    (
        "times",
        Kind::List(&Kind::Valid(
            |text| tariff::Period::parse(text).is_some(),
            "days, hours or both, such as \"Mon-Fri 18:00-09:00\", or a date",
        )),
    ),
];
const NETWORK: Group = &[
    (
        "proxy",
        Kind::Valid(
            |url| url.contains("://") && reqwest::Proxy::all(url).is_ok(),
            "an address such as \"http://127.0.0.1:7890\"",
        ),
    ),
    ("caFile", Kind::Text),
    ("pricesURL", Kind::Text),
];
const LIMITS: Group = &[
    ("maxSteps", Kind::Whole(1..=1_000_000_000)),
    ("maxTokens", Kind::Whole(1..=1_000_000_000_000)),
    ("maxCost", AMOUNT),
    ("maxTurnCost", AMOUNT),
    ("maxDayCost", AMOUNT),
    ("currency", CURRENCY),
    ("maxRetries", Kind::Whole(0..=100)),
    ("requestsPerMinute", Kind::Whole(1..=100_000)),
    ("maxResultBytes", Kind::Whole(1_000..=10_000_000)),
];
const SUBAGENTS: Group = &[
    ("maxDepth", Kind::Whole(0..=16)),
    ("maxConcurrent", Kind::Whole(1..=128)),
    ("maxPerTurn", Kind::Whole(1..=10_000)),
];
const RAG: Group = &[
    ("embedding", Kind::Brief(&[EMBEDDING])),
    ("vectorWeight", Kind::Number(0.0..=1.0)),
    ("auto", Kind::Flag),
    ("budget", TOKENS),
];
const EMBEDDING: Group = &[
    ("name", Kind::Text),
    ("model", Kind::Text),
    ("folder", Kind::Text),
    ("baseURL", URL),
    ("apiKey", Kind::Text),
    ("batch", Kind::Whole(1..=2048)),
    ("maxTokens", Kind::Whole(64..=1_000_000)),
    ("price", Kind::Section(&[&[("input", AMOUNT), ("currency", CURRENCY)]])),
];
const PERCENT: Kind = Kind::Whole(5..=100);
const CONTEXT: Group = &[
    ("resultPercent", PERCENT),
    ("tightPercent", PERCENT),
    ("micro", Kind::Flag),
    ("age", Kind::OneOf(&["batch", "clock", "off"])),
    ("trimAfter", Kind::Number(0.0..=1e7)),
    ("clearAfter", Kind::Number(0.0..=1e7)),
    ("trimChars", Kind::Whole(0..=1_000_000)),
    ("collapsePercent", PERCENT),
    ("summaryPercent", PERCENT),
];
const SANDBOX: Group = &[
    ("kind", Kind::OneOf(&["auto", "landlock", "bubblewrap", "off"])),
    ("network", Kind::Flag),
    ("writable", Kind::List(&Kind::Text)),
    ("temporary", Kind::List(&Kind::Text)),
];
const CHECKPOINTS: Group = &[
    ("enabled", Kind::Flag),
    ("maxFileBytes", Kind::Whole(1..=500_000_000)),
    ("maxFiles", Kind::Whole(1..=10_000_000)),
    ("maxStoreBytes", Kind::Whole(1_000_000..=1_000_000_000_000)),
];

fn preset_names() -> Vec<&'static str> {
    presets::all().iter().map(|preset| &*preset.name).collect()
}

pub struct Checker<'a> {
    pub file: &'a str,
    pub environment: &'a Environment,
    pub warnings: &'a mut Vec<String>,
}

impl Checker<'_> {
    /// The file's settings with keys spelled our way, variables expanded and values of the right type.
    pub fn check(&mut self, root: &Value) -> Result<Value> {
        match root {
            Value::Null => Ok(Map::new().into()),
            Value::Object(section) => self.section("", section, ROOT),
            _ => bail!(r#"{}: settings must be an object, such as {{"model": {{"name": "..."}}}}"#, self.file),
        }
    }

    fn section(&mut self, prefix: &str, section: &Map<String, Value>, keys: Keys) -> Result<Value> {
        let known = || keys.iter().copied().flatten();
        let (mut checked, mut unresolved) = (Map::new(), Map::new());
        for (written, value) in section.iter().filter(|(key, value)| !value.is_null() && !key.starts_with(['$', '/'])) {
            let Some((key, kind)) = known().find(|(key, _)| same_key(key, written)) else {
                let hint = suggestion(written, known().map(|(key, _)| *key));
                self.warnings.push(format!(
                    "{}: unknown key `{prefix}{}` is ignored{hint}",
                    self.file,
                    head(written, 64)
                ));
                continue;
            };
            let path = format!("{prefix}{key}");
            let value = match value.as_str().map(|text| self.environment.expand(text.trim())) {
                Some(Ok(text)) if text.is_empty() => continue,
                Some(Ok(text)) => &Value::String(text),
                Some(Err(variable)) => {
                    let problem = format!("{}: `{path}` uses ${{{variable}}}, which is not set; export it", self.file);
                    if !matches!(*key, "name" | "baseURL" | "apiKey") {
                        bail!(problem);
                    }
                    unresolved.insert((*key).to_owned(), problem.into());
                    continue;
                }
                None => value,
            };
            checked.insert((*key).to_owned(), self.value(&path, value, kind)?);
        }
        if !unresolved.is_empty() {
            checked.insert("unresolved".to_owned(), unresolved.into());
        }
        Ok(checked.into())
    }

    fn value(&mut self, path: &str, value: &Value, kind: &Kind) -> Result<Value> {
        let text = value.as_str();
        let number = value.as_f64().or_else(|| text?.parse().ok());
        let (checked, wanted) = match (kind, value) {
            (Kind::Section(keys) | Kind::Brief(keys), Value::Object(section)) => {
                return self.section(&format!("{path}."), section, keys);
            }
            (Kind::Brief(keys), Value::String(_)) => return Ok(serde_json::json!({keys[0][0].0: value})),
            (Kind::Section(keys) | Kind::Brief(keys), _) => {
                (None, format!(r#"an object, such as {{"{}": ...}}"#, keys[0][0].0))
            }
            (Kind::Named(keys), Value::Object(sections)) => {
                let mut check = |(name, it): (&String, _)| {
                    Ok((name.clone(), self.value(&format!("{path}.{name}"), it, &Kind::Section(keys))?))
                };
                return sections.iter().map(&mut check).collect::<Result<Map<_, _>>>().map(Value::from);
            }
            (Kind::Named(_), _) => (None, r#"an object of objects, such as {"name": {...}}"#.to_owned()),
            (Kind::List(kind), _) => {
                // One item needs no brackets.
                let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                let check = |item: &Value| match item
                    .as_str()
                    .filter(|_| value.is_array())
                    .map(|text| self.environment.expand(text))
                {
                    Some(Ok(text)) => self.value(path, &text.into(), kind),
                    _ => self.value(path, item, kind),
                };
                return items.iter().map(check).collect();
            }
            (Kind::Apart, _) => return Ok(Value::Null),
            (Kind::Text, _) => (text.map(Value::from), "text in quotes".to_owned()),
            (Kind::Valid(test, wanted), _) => (text.filter(|text| test(text)).map(Value::from), (*wanted).to_owned()),
            (Kind::Among(names), _) => one_of(text, &names()),
            (Kind::OneOf(names), _) => one_of(text, names),
            (Kind::Whole(range), _) => (
                number
                    .filter(|n| n.fract() == 0.0 && *n >= 0.0 && range.contains(&(*n as u64)))
                    .map(|n| (n as u64).into()),
                format!("a whole number from {} to {}", range.start(), range.end()),
            ),
            (Kind::Number(range), _) => (
                number.filter(|n| range.contains(n)).map(Value::from),
                format!("a number from {} to {}", range.start(), range.end()),
            ),
            (Kind::Flag, _) => (
                value.as_bool().or_else(|| text?.to_lowercase().parse().ok()).map(Value::from),
                "true or false".to_owned(),
            ),
        };
        // The value is not quoted, because it could be a key in the wrong place.
        checked.ok_or_else(|| anyhow!("{}: `{path}` has a value that cannot be used; set it to {wanted}", self.file))
    }
}

/// `baseURL`, `baseUrl` and `base_url` are one key.
pub fn same_key(ours: &str, written: &str) -> bool {
    ours.eq_ignore_ascii_case(&written.trim().replace(['_', '-'], ""))
}

/// The value of a key however it is spelled, or null.
pub fn field<'a>(value: &'a Value, name: &str) -> &'a Value {
    let found = value.as_object().and_then(|object| object.iter().find(|(key, _)| same_key(name, key)));
    found.map_or(&Value::Null, |(_, value)| value)
}

fn one_of(text: Option<&str>, names: &[&str]) -> (Option<Value>, String) {
    let found = names.iter().find(|name| text.is_some_and(|text| name.eq_ignore_ascii_case(text)));
    (found.map(|name| Value::from(*name)), format!("one of {}", names.join(", ")))
}
