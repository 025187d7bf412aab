//! Reads the YAML front matter of a Markdown file. It is often not valid YAML, so each key is read by itself.

use std::borrow::Cow;

use anyhow::{Result, bail};
use serde_json::Value;

use super::sanitize::is_plain_line;
use super::{sanitize, slice};
use crate::i18n::msg;

/// YAML may read these words as something other than text, in any letter case.
const YAML_KEYWORDS: [&str; 12] =
    ["true", "false", "yes", "no", "y", "n", "on", "off", "null", "nan", "inf", "infinity"];

/// A Markdown file, split into the fields of its front matter and its body.
#[derive(Default)]
pub struct FrontMatterDocument {
    fields: Vec<FrontMatterField>,
    pub body: String,
}

struct FrontMatterField {
    key: String,
    line: usize,
    /// All that follows the colon, up to the next key.
    raw: String,
}

impl FrontMatterDocument {
    /// A file without front matter is all body. An error begins with its line number.
    pub fn parse(text: &str) -> Result<Self> {
        let text = match memchr::memchr(b'\r', text.as_bytes()) {
            Some(_) => Cow::Owned(text.replace("\r\n", "\n").replace('\r', "\n")),
            None => Cow::Borrowed(text),
        };
        let start = leading_comment_len(&text);
        let first_line = slice(&text, ..start).matches('\n').count() + 1;
        let mut body_start = start;
        let lines = slice(&text, start..).lines().inspect(|line| body_start += line.len() + 1);
        let mut lines = lines.zip(first_line..).skip_while(|(line, _)| line.trim().is_empty());
        let Some((_, opening_line)) = lines.next().filter(|(line, _)| is_fence(line.trim_start())) else {
            return Ok(Self { fields: Vec::new(), body: text.trim().to_owned() });
        };
        let mut fields = Vec::new();
        loop {
            let Some((line, number)) = lines.next() else {
                bail!(msg!("text-front-matter-unclosed", line = opening_line))
            };
            // Text that was copied from a terminal may keep its colour codes.
            let line = if line.contains('\x1b') { sanitize(line) } else { line.into() };
            if is_fence(&line) {
                break;
            }
            add_line(&mut fields, &line, number)?;
        }
        Ok(Self { fields, body: slice(&text, body_start..).trim().to_owned() })
    }

    /// A document without front matter, whatever `body` begins with.
    pub fn of_body(body: String) -> Self {
        Self { fields: Vec::new(), body }
    }

    /// Returns the value as text, or `None` if it is missing or empty.
    pub fn text(&self, key: &str) -> Option<String> {
        let field = self.field(key)?;
        let is_quoted_or_block = field.raw.trim_start().starts_with(['"', '\'', '|', '>']);
        if field.is_prose() {
            return Some(field.words());
        }
        let text = match field.value() {
            Ok(Value::String(text)) if is_quoted_or_block => text,
            Ok(Value::Null) => return None,
            // YAML's reading of unquoted text is used only if it is one word, as in `model: opus # the best`. Otherwise
            // the raw text is used, because YAML would cut `Fix issue #12` at the `#` and read `[file]` as a list.
            Ok(Value::String(text)) if !text.contains(' ') => text,
            _ => field.words(),
        };
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        let Some(field) = self.field(key) else { return Ok(None) };
        let word = field.raw.split('#').next().unwrap_or_default().trim().trim_matches(['"', '\'']).to_lowercase();
        Ok(match &*word {
            "" => None,
            "true" | "yes" | "on" | "1" => Some(true),
            "false" | "no" | "off" | "0" => Some(false),
            _ => bail!(msg!("text-front-matter-not-a-flag", line = field.line, key = key)),
        })
    }

    /// Reads a YAML list, or words separated by commas or spaces outside brackets.
    ///
    /// A list with unmatched brackets is an error. Lists such as `disallowed-tools` limit what a skill or an agent may
    /// do, so ignoring one would lift the limit.
    pub fn list(&self, key: &str) -> Result<Option<Vec<String>>> {
        self.items(key, is_word_separator)
    }

    /// As [`Self::list`], for patterns of paths. A space does not separate those, since a file's name may have one.
    pub fn globs(&self, key: &str) -> Result<Option<Vec<String>>> {
        self.items(key, |c| ",，\n".contains(c))
    }

    fn items(&self, key: &str, is_separator: fn(char) -> bool) -> Result<Option<Vec<String>>> {
        let Some(field) = self.field(key) else { return Ok(None) };
        let texts = match field.value() {
            Ok(Value::Null) => return Ok(None),
            Ok(Value::String(text)) => vec![text],
            Ok(Value::Array(items)) if items.iter().all(Value::is_string) => {
                items.iter().filter_map(Value::as_str).map(str::to_owned).collect()
            }
            Err(error) if field.has_unquoted_star_key() => return Err(error),
            _ => vec![field.raw.trim().trim_start_matches('[').trim_end_matches(']').replace("- ", " ")],
        };
        match texts.iter().map(|text| split_outside_brackets(text, is_separator)).collect::<Option<Vec<_>>>() {
            Some(lists) => Ok(Some(lists.concat())),
            None => bail!(msg!("text-front-matter-open-bracket", line = field.line, key = key)),
        }
    }

    /// Returns the value as YAML reads it, or null if it is missing.
    pub fn value(&self, key: &str) -> Result<Value> {
        self.field(key).map_or(Ok(Value::Null), FrontMatterField::value)
    }

    pub fn line_of(&self, key: &str) -> usize {
        self.field(key).map_or(1, |field| field.line)
    }

    fn field(&self, key: &str) -> Option<&FrontMatterField> {
        self.fields.iter().find(|field| field.key.bytes().eq(key_letters(key)))
    }
}

impl FrontMatterField {
    /// Whether the value begins with several unquoted words, of which YAML could not make one word or nothing.
    fn is_prose(&self) -> bool {
        let Some((word, rest)) = self.raw.trim_start().split_once(' ') else { return false };
        word.starts_with(char::is_alphabetic) && is_plain_line(word) && rest.starts_with(char::is_alphanumeric)
    }

    /// YAML takes such a key for a reference to another value.
    fn has_unquoted_star_key(&self) -> bool {
        self.raw.lines().skip(1).any(|line| line.trim_start().starts_with('*') && line.contains(": "))
    }

    fn words(&self) -> String {
        let text = self.raw.trim();
        if is_plain_line(text) { text.to_owned() } else { text.split_whitespace().collect::<Vec<_>>().join(" ") }
    }

    fn value(&self) -> Result<Value> {
        match self.simple_text() {
            Some(text) => Ok(text.into()),
            None => self.yaml_value(),
        }
    }

    /// The value, if it is a line of text in which YAML would interpret nothing. Most are, and the parser is slow.
    fn simple_text(&self) -> Option<&str> {
        let text = self.raw.trim_matches(' ');
        let bytes = text.as_bytes();
        let simple = match bytes {
            [quote @ (b'"' | b'\''), inside @ .., last] if last == quote => {
                memchr::memchr2(*quote, b'\\', inside).is_none().then(|| slice(text, 1..text.len() - 1))
            }
            _ => {
                let is_keyword = YAML_KEYWORDS.iter().any(|word| word.eq_ignore_ascii_case(text));
                let has_mark = memchr::memchr2(b':', b'#', bytes).is_some();
                (text.starts_with(char::is_alphabetic) && !is_keyword && !has_mark).then_some(text)
            }
        };
        simple.filter(|text| is_plain_line(text))
    }

    fn yaml_value(&self) -> Result<Value> {
        match serde_saphyr::from_str::<Value>(&format!("key: {}\n", self.raw.replace('\t', "  "))) {
            Ok(mut parsed) if parsed.is_object() => Ok(parsed["key"].take()),
            _ if self.has_unquoted_star_key() => {
                bail!(msg!("text-front-matter-unquoted-star", line = self.line, key = &self.key))
            }
            _ => bail!(msg!("text-front-matter-invalid-yaml", line = self.line, key = &self.key)),
        }
    }
}

/// The length of an HTML comment above the front matter, where a licence often stands.
fn leading_comment_len(text: &str) -> usize {
    match text.trim_start().strip_prefix("<!--").and_then(|comment| comment.split_once("-->")) {
        Some((_, rest)) if rest.trim_start().starts_with("---") => text.len() - rest.len(),
        _ => 0,
    }
}

fn is_fence(line: &str) -> bool {
    line.trim_end() == "---"
}

fn is_key(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.trim_end().chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

/// Adds a line of front matter, which either starts a field or continues the last one.
fn add_line(fields: &mut Vec<FrontMatterField>, line: &str, number: usize) -> Result<()> {
    if line.starts_with('#') {
        return Ok(());
    }
    if let Some((key, raw)) = line.split_once([':', '：']).filter(|(key, _)| is_key(key)) {
        fields.push(FrontMatterField { key: normalize_key(key), line: number, raw: raw.to_owned() });
    } else if let Some(field) = fields.last_mut() {
        if is_misplaced_restriction(line, field) {
            bail!(msg!("text-front-matter-misplaced-limit", line = number));
        }
        field.raw.extend(["\n", line]);
    } else if !line.trim().is_empty() {
        bail!(msg!("text-front-matter-expected-key", line = number));
    }
    Ok(())
}

/// Whether `line` starts with a key that limits a skill or an agent, such as `allowed-tools`, but is wrongly indented
/// or lacks its colon. It would be read as more text of the field `above`, and the limit would silently not apply.
fn is_misplaced_restriction(line: &str, above: &FrontMatterField) -> bool {
    let word = normalize_key(line.trim_start().split([':', '：', ' ', '=']).next().unwrap_or_default());
    let opens_block =
        above.raw.lines().next().is_none_or(|rest| rest.trim().is_empty() || rest.trim().starts_with(['|', '>']));
    ["allowedtools", "disallowedtools", "disablemodelinvocation"].contains(&&*word)
        && !(opens_block && line.starts_with("  "))
}

/// `allowed-tools`, `allowed_tools` and `AllowedTools` are one key.
fn normalize_key(key: &str) -> String {
    key_letters(key.trim()).map(char::from).collect()
}

fn key_letters(key: &str) -> impl Iterator<Item = u8> {
    key.bytes().filter(|byte| !matches!(byte, b'-' | b'_')).map(|byte| byte.to_ascii_lowercase())
}

/// Returns `None` if the brackets do not match.
pub fn split_list_items(text: &str) -> Option<Vec<String>> {
    split_outside_brackets(text, is_word_separator)
}

fn is_word_separator(c: char) -> bool {
    c.is_whitespace() || ",，、".contains(c)
}

fn split_outside_brackets(text: &str, is_separator: fn(char) -> bool) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut start = 0;
    let mut depth = 0u32;
    for (at, c) in text.char_indices().chain([(text.len(), ',')]) {
        match c {
            '(' | '{' => depth += 1,
            ')' | '}' => depth = depth.checked_sub(1)?,
            _ if depth == 0 && is_separator(c) => {
                words.push(slice(text, start..at).trim().trim_matches(['"', '\'']).to_owned());
                start = at + c.len_utf8();
            }
            _ => {}
        }
    }
    words.retain(|word| !word.is_empty());
    (depth == 0).then_some(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn front_matter_is_read_as_people_write_it() {
        let text = "\r\n---\r\nName:x\r\ndescription: Use for: tests #1\r\nargument-hint: [a] [b]\r\nfolded: >\r\n  one\r\n  two\r\n\
            tools: Read, Bash(git log, x) Grep\r\nlisted:\r\n- Read\r\n- \"Bash(ls *)\"\r\noff: No\r\n---\r\nbody\r\n---\r\nmore";
        let document = FrontMatterDocument::parse(text).unwrap();
        let texts = ["name", "description", "argument_hint", "folded", "off"].map(|key| document.text(key).unwrap());
        assert_eq!(texts, ["x", "Use for: tests #1", "[a] [b]", "one two", "No"]);
        assert_eq!(document.list("tools").unwrap().unwrap(), ["Read", "Bash(git log, x)", "Grep"]);
        assert_eq!(document.list("listed").unwrap().unwrap(), ["Read", "Bash(ls *)"]);
        assert_eq!((document.flag("off").unwrap(), &*document.body), (Some(false), "body\n---\nmore"));
    }

    #[test]
    fn what_is_read_without_the_parser_is_what_the_parser_reads() {
        let check = |bytes: &[u8]| {
            let field = FrontMatterField { key: String::new(), line: 1, raw: String::from_utf8_lossy(bytes).into() };
            if let Some(text) = field.simple_text() {
                assert_eq!(field.yaml_value().unwrap(), text);
            }
        };
        let seeds =
            [" Read, Bash(git log *)", " \"处理，it's: #1 \"", " 'a \"b\"'", " e5", " No", "\"null\"", "'1'", "''"];
        seeds.iter().for_each(|seed| check(seed.as_bytes()));
        let words = ["Infinity", "inF", "NaN", "nULL", "tRue", "Y", "e", "E10", "x1F", "o17", "é", "一", "a-", "a,"];
        let marks = ["a [b] {c}", "a *b &c !d", "a %b @c `d`", "a | b > c", "a ? b - c", "a ---", "a ...", "a\\n"];
        let blanks = ["a  b", "a\tb", "a\u{a0}", "a\u{85}b", "a\u{2028}b", "a\u{3000}b", "a\u{feff}b", "a\u{7f}"];
        let quoted = ["\"a\" \"b\"", "'it''s'", "\"a\\nb\"", "' a '", "' '", "\"a\" # c", "'~'", "\"<<\"", "'.inf'"];
        for value in words.iter().chain(&marks).chain(&blanks).chain(&quoted) {
            check(format!(" {value}").as_bytes());
        }
        crate::text::fuzz::fuzz(&seeds, check);
    }

    #[test]
    fn what_is_broken_is_named_by_its_line() {
        let error = |text| {
            FrontMatterDocument::parse(text).and_then(|document| document.list("tools")).err().unwrap().to_string()
        };
        assert!(error("---\nname: x\nbody").starts_with("line 1:"));
        assert!(error("---\nname: x\ntools: Bash(ls\n---").starts_with("line 3:"));
        assert!(error("---\ntools:\n  *: false\n  read: true\n---").contains("`*` needs quotes"));
    }

    #[test]
    fn damaged_front_matter_is_read_or_its_line_is_named() {
        let seed = "<!-- a -->\n---\nname: x\ntext: >\n  one\ntools: [Read, \"Bash(a, b)\"]\nhooks:\n  - {a: &x 1, b: *x}\n---\nbody";
        crate::text::fuzz::fuzz(&[seed], |bytes| {
            let read = |document: FrontMatterDocument| {
                document.text("text");
                document.list("tools")?;
                document.value("hooks")?;
                document.flag("name")
            };
            let error = FrontMatterDocument::parse(&String::from_utf8_lossy(bytes)).and_then(read).err();
            assert!(error.is_none_or(|error| error.to_string().starts_with("line ")));
        });
    }
}
