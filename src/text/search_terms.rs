//! Makes terms for SQLite's full-text search, whose own tokenizers cannot find a word inside Chinese text.
//!
//! A run of Chinese is indexed as its overlapping pairs and its last character, so that any word of two
//! characters is a term and any single character begins one. The table must use `porter unicode61`.

use std::collections::HashSet;

use super::{chinese, head, is_cjk, slice};
use crate::sorting::CompactSort;

const MAX_QUERY_TERMS: usize = 64;
const ENGLISH_STOP_WORDS: &str = "a about an and any are as at be been but by can could did do does for from had has have how i if in \
    into is it its me my of on or our please s should so t than that the their there these they this to us was we were what when \
    where which who why will with would you your";
const CHINESE_STOP_WORDS: &str =
    "为什么 是什么 怎么样 怎么办 什么 怎么 怎样 如何 哪些 哪个 哪里 多少 请问 帮我 一下 我们 是否 吗 呢";

/// Rewrites `text` into the form that is indexed.
pub fn for_index(text: &str) -> String {
    let mut terms = String::with_capacity(text.len());
    for run in script_runs(text) {
        if run.starts_with(is_ideograph) {
            for pair in bigrams(run) {
                terms.extend([" ", pair, " "]);
            }
            if let Some(last) = run.chars().next_back() {
                terms.extend([' ', last, ' ']);
            }
        } else {
            terms.push_str(run);
        }
    }
    terms
}

/// A query that matches any of the words, so that partial matches are ranked too. Every term is quoted,
/// so nothing that a user types is syntax. Returns `None` if there is no word in it.
pub fn for_query(words: &str) -> Option<String> {
    let mut terms = Vec::new();
    for run in query_runs(words) {
        let pairs: Vec<_> = if run.starts_with(is_ideograph) { bigrams(run).collect() } else { Vec::new() };
        if pairs.is_empty() {
            terms.push(format!("\"{}\"*", run.replace(|c: char| !c.is_alphanumeric(), " ")));
        } else {
            if pairs.len() > 1 {
                terms.push(format!("\"{}\"", pairs.join(" ")));
            }
            terms.extend(pairs.iter().map(|pair| format!("\"{pair}\"")));
        }
    }
    terms.truncate(MAX_QUERY_TERMS);
    (!terms.is_empty()).then(|| terms.join(" OR "))
}

/// The distinct words of a question, each as a query of its own. Words that say nothing of the subject are left out.
pub fn keyword_queries(question: &str) -> Vec<String> {
    let question = fold(question).to_lowercase();
    let mut stripped = question.clone();
    for stop_word in CHINESE_STOP_WORDS.split(' ') {
        stripped = stripped.replace(stop_word, " ");
    }
    let is_stop_word = |word: &str| ENGLISH_STOP_WORDS.split(' ').any(|stop_word| stop_word == word);
    let mut keywords: Vec<_> = words(&stripped).filter(|word| !is_stop_word(word)).collect();
    if keywords.is_empty() {
        keywords = words(&question).collect();
    }
    // One character among longer words is more often a particle than a subject.
    let is_lone_ideograph = |word: &str| word.chars().count() == 1 && word.starts_with(is_ideograph);
    if keywords.len() > 3 {
        keywords.retain(|word| !is_lone_ideograph(word));
    }
    let mut seen = HashSet::new();
    keywords.retain(|word| seen.insert(word.clone()));
    keywords.iter().map(|word| format!("\"{word}\"{}", if is_lone_ideograph(word) { "*" } else { "" })).collect()
}

/// How much of the two texts' words they share, from 0 to 1.
pub fn jaccard_similarity(first: &HashSet<String>, second: &HashSet<String>) -> f64 {
    let shared = first.intersection(second).count();
    shared as f64 / (first.len() + second.len() - shared).max(1) as f64
}

/// The items that have any of the words in their name or their description, the best first.
/// A rare word counts for more than a common one, and one in the name for more than one in the description.
pub fn best_matches<'a, T: ?Sized>(
    query: &str,
    items: impl Iterator<Item = &'a T>,
    texts: impl Fn(&'a T) -> (&'a str, &'a str),
    limit: usize,
) -> Vec<&'a T> {
    let mut candidates = Vec::new();
    for item in items {
        let (name, description) = texts(item);
        candidates.push((item, name.to_lowercase(), description.to_lowercase()));
    }
    let mut scores = vec![0.0; candidates.len()];
    for word in word_set(head(query, 1000)) {
        let stem = word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(&word);
        let hits: Vec<_> = candidates
            .iter()
            .map(|(_, name, description)| 2.0 * f64::from(name.contains(stem)) + f64::from(description.contains(stem)))
            .collect();
        let matching = hits.iter().filter(|hit| **hit > 0.0).count();
        let rarity = (candidates.len() as f64 / matching.max(1) as f64).ln_1p();
        for (score, hit) in scores.iter_mut().zip(hits) {
            *score += hit * rarity;
        }
    }
    let mut ranked: Vec<_> = scores.into_iter().zip(candidates).filter(|(score, _)| *score > 0.0).collect();
    ranked.compact_sort_by(|(first, _), (second, _)| second.total_cmp(first));
    ranked.into_iter().take(limit).map(|(_, (item, ..))| item).collect()
}

pub fn word_set(text: &str) -> HashSet<String> {
    words(&text.to_lowercase()).collect()
}

fn words(text: &str) -> impl Iterator<Item = String> {
    query_runs(text).flat_map(words_of_run)
}

/// Ideographs count by their pairs. An identifier such as `a.rs` or `max_size` counts both whole and by its parts.
fn words_of_run(run: &str) -> Vec<String> {
    let is_ideographic = run.starts_with(is_ideograph);
    let mut words: Vec<String> = if is_ideographic {
        bigrams(run).map(str::to_owned).collect()
    } else {
        run.split(|c: char| !c.is_alphanumeric()).filter(|part| !part.is_empty()).map(str::to_owned).collect()
    };
    if words.is_empty() {
        words.push(run.to_owned());
    } else if !is_ideographic && (2..=8).contains(&words.len()) {
        words.insert(0, words.join(" "));
    }
    words
}

/// Appends to `text` the words that a line break has cut in two, and the parts of names such as `getUserById`.
pub fn with_derived_words(text: &str) -> String {
    let mut extended = text.to_owned();
    for (line, next) in text.lines().zip(text.lines().skip(1)) {
        if !line.starts_with('#') {
            push_word_across_lines(&mut extended, line, next);
        }
    }
    for word in text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| word.len() < 64) {
        let parts =
            word.as_bytes().chunk_by(|before, after| !(before.is_ascii_lowercase() && after.is_ascii_uppercase()));
        for part in parts.filter(|part| part.len() < word.len()) {
            extended.extend([" ", &String::from_utf8_lossy(part)]);
        }
    }
    extended
}

/// Appends the pair of ideographs or the hyphenated word that spans the break between two lines, if there is one.
fn push_word_across_lines(text: &mut String, line: &str, next: &str) {
    let Some(last) = line.chars().next_back() else { return };
    let Some(first) = next.chars().next() else { return };
    if is_ideograph(last) && is_ideograph(first) {
        text.extend([' ', last, first]);
    } else if first.is_ascii_lowercase()
        && let Some(before_hyphen) = line.strip_suffix('-')
    {
        let start = before_hyphen.rsplit(' ').next().unwrap_or_default();
        let end = next.split(' ').next().unwrap_or_default();
        text.extend([" ", start, end]);
    }
}

/// Gives text the one form in which it is indexed and searched for: half-width letters and Simplified Chinese.
pub fn fold(text: &str) -> String {
    to_half_width(text).chars().map(chinese::to_simplified).collect()
}

/// Turns full-width letters and digits, as a Chinese input method types them, into ASCII.
pub fn to_half_width(text: &str) -> String {
    const FULL_WIDTH_OFFSET: u32 = 0xFEE0;
    let convert = |c: char| match c {
        '\u{FF01}'..='\u{FF5E}' => char::from_u32(u32::from(c) - FULL_WIDTH_OFFSET).unwrap_or(c),
        _ => c,
    };
    text.chars().map(convert).collect()
}

/// About `bytes` of `text`, from shortly before the first of the words that it has.
pub fn excerpt<'a>(text: &'a str, words: &str, bytes: usize) -> &'a str {
    let lower = text.to_ascii_lowercase();
    let pairs = query_runs(words).filter(|run| run.starts_with(is_ideograph)).flat_map(bigrams);
    let found = query_runs(words).chain(pairs).find_map(|word| lower.find(&word.to_ascii_lowercase()));
    let start = text.floor_char_boundary(found.unwrap_or(0).saturating_sub(bytes / 8));
    head(slice(text, start..), bytes)
}

/// Splits at spaces and at changes of script, and trims the punctuation from each piece.
fn query_runs(words: &str) -> impl Iterator<Item = &str> {
    let runs = words.split_whitespace().flat_map(script_runs);
    runs.map(|run| run.trim_matches(|c: char| !c.is_alphanumeric())).filter(|run| !run.is_empty())
}

fn is_ideograph(c: char) -> bool {
    is_cjk(c) && c.is_alphanumeric() && !('\u{FF01}'..='\u{FF60}').contains(&c)
}

/// Splits `text` wherever ideographs begin or end.
fn script_runs(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let ideographic = is_ideograph(text.chars().next()?);
        let end = text.find(|c| is_ideograph(c) != ideographic).unwrap_or(text.len());
        let (run, rest) = text.split_at(end);
        text = rest;
        Some(run)
    })
}

/// The overlapping pairs of characters in `run`.
fn bigrams(run: &str) -> impl Iterator<Item = &str> {
    let seconds = run.char_indices().skip(1);
    run.char_indices().zip(seconds).map(|((start, _), (at, second))| slice(run, start..at + second.len_utf8()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chinese_is_indexed_by_pairs_and_syntax_is_quoted_away() {
        let terms = for_index("周五部署redis集群。");
        assert_eq!(terms.split_whitespace().collect::<Vec<_>>().join(" "), "周五 五部 部署 署 redis 集群 群 。");
        assert_eq!(for_query("部署 \"a.rs\" 群").unwrap(), r#""部署" OR "a rs"* OR "群"*"#);
        assert_eq!(for_query("* ( ？"), None);
    }
}
