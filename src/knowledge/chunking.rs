//! Splits text into chunks: first at its headings, then by length at the best available break. It does no I/O.
//!
//! An edited text is split around the chunks that it had before. Otherwise an edit would shift every later break, and
//! all those chunks would need new vectors.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag};

use super::readers::DocumentSection;
use crate::text::{head, one_line, slice};

/// This is large enough for an abstract or a page of notes to stay whole, which is when keywords rank it best.
const MAX_CHUNK_TOKENS: usize = 500;
/// An edit leaves no shorter chunk than this beside one that it could be joined to.
const MIN_CHUNK_TOKENS: usize = 100;
const MAX_HEADING_BYTES: usize = 120;
/// Where text may be split, from the best place to the worst.
const SEPARATORS: [&[&str]; 5] =
    [&["\n\n"], &["\n"], &["。", "！", "？", ". ", "! ", "? "], &["；", "，", "; ", ", "], &[" "]];

/// A passage of a source, which is the unit that is indexed and retrieved.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chunk {
    /// Where it is in its source, such as "lines 3-9" or "page 2". This is stored, and the model cites it.
    pub position: String,
    /// The headings above it, outermost first, separated by " > ".
    pub heading: String,
    pub text: String,
}

impl Chunk {
    pub fn innermost_heading(&self) -> &str {
        self.heading.rsplit(" > ").next().unwrap_or_default()
    }
}

pub fn split_into_chunks(sections: &[DocumentSection]) -> Vec<Chunk> {
    split_again(sections, &[])
}

/// Splits a document whose `earlier` chunks are to stay as they are, as far as it still has their text.
pub fn split_again(sections: &[DocumentSection], earlier: &[Chunk]) -> Vec<Chunk> {
    let mut earlier: Vec<&str> = earlier.iter().map(|chunk| &*chunk.text).collect();
    earlier.sort_unstable();
    let mut chunks = Vec::new();
    for section in sections {
        split_section(section, &earlier, &mut chunks);
    }
    // A chunk that has nothing else to be cited by gets its number.
    let count = chunks.len();
    for (index, chunk) in chunks.iter_mut().enumerate() {
        if count > 1 && chunk.position.is_empty() && chunk.heading.is_empty() {
            chunk.position = format!("part {}/{count}", index + 1);
        }
    }
    chunks
}

fn split_section(section: &DocumentSection, earlier: &[&str], chunks: &mut Vec<Chunk>) {
    let spans = if section.has_headings {
        split_by_headings(&section.text)
    } else {
        vec![(String::new(), 0..section.text.len())]
    };
    let mut line = 1;
    let mut lines_counted_to = 0;
    for (heading, span) in spans {
        for piece in split_around(slice(&section.text, span.clone()), earlier) {
            let start = span.start + piece.start;
            line += slice(&section.text, lines_counted_to..start).matches('\n').count();
            lines_counted_to = start;
            let text = slice(&section.text, start..span.start + piece.end).to_owned();
            let position = describe_position(section, line, line + text.matches('\n').count());
            chunks.push(Chunk { position, heading: heading.clone(), text });
        }
    }
}

/// Splits `text` so that each of the sorted `earlier` texts that it holds is a piece, unless that would leave a scrap.
fn split_around(text: &str, earlier: &[&str]) -> Vec<Range<usize>> {
    if earlier.is_empty() || quarter_tokens(text) <= MAX_CHUNK_TOKENS * 4 {
        return split_by_tokens(text, MAX_CHUNK_TOKENS);
    }
    let split = |range: Range<usize>| {
        let pieces = split_by_tokens(slice(text, range.clone()), MAX_CHUNK_TOKENS);
        pieces.into_iter().map(move |piece| range.start + piece.start..range.start + piece.end)
    };
    let is_scrap = |gap: Range<usize>| {
        let gap = slice(text, gap).trim_start_matches('\n').trim_end();
        !gap.is_empty() && is_short(gap) && earlier.binary_search(&gap).is_err()
    };
    let mut pieces = Vec::new();
    let mut gap_start = 0;
    for kept in find_earlier(text, earlier) {
        // A scrap is joined to the earlier chunk that follows it.
        if !is_scrap(gap_start..kept.start) {
            pieces.extend(split(gap_start..kept.start));
            gap_start = kept.end;
            pieces.push(kept);
        }
    }
    if is_scrap(gap_start..text.len())
        && let Some(last) = pieces.pop()
    {
        gap_start = last.start;
    }
    pieces.extend(split(gap_start..text.len()));
    pieces
}

/// Where `text` holds one of the sorted `earlier` texts, without cutting a word. Short ones might be there by chance.
fn find_earlier(text: &str, earlier: &[&str]) -> Vec<Range<usize>> {
    let is_break = |offset: usize| {
        !slice(text, ..offset).ends_with(char::is_alphanumeric)
            || !slice(text, offset..).starts_with(char::is_alphanumeric)
    };
    let mut found = Vec::new();
    let mut found_to = 0;
    for (start, _) in text.char_indices() {
        if start < found_to || !is_break(start) {
            continue;
        }
        let rest = slice(text, start..);
        // A text that `rest` begins with sorts just before it.
        let candidate = earlier[..earlier.partition_point(|other| *other <= rest)].last();
        if let Some(candidate) = candidate
            && rest.starts_with(*candidate)
            && is_break(start + candidate.len())
            && !is_short(candidate)
        {
            found_to = start + candidate.len();
            found.push(start..found_to);
        }
    }
    found
}

fn is_short(text: &str) -> bool {
    quarter_tokens(text) < MIN_CHUNK_TOKENS * 4
}

/// Gives a position such as "page 2", "line 3" or "sheet Sales, rows 3-9".
fn describe_position(section: &DocumentSection, first_line: usize, last_line: usize) -> String {
    let DocumentSection { name, unit, .. } = section;
    if unit.is_empty() {
        return name.clone();
    }
    let lines = if first_line == last_line {
        format!("{unit} {first_line}")
    } else {
        format!("{unit}s {first_line}-{last_line}")
    };
    if name.is_empty() { lines } else { format!("{name}, {lines}") }
}

/// Returns each span of the text with the headings above it. A heading with no text under it joins the next span.
fn split_by_headings(markdown: &str) -> Vec<(String, Range<usize>)> {
    let mut spans = Vec::new();
    // The level and the title of each heading above the current position.
    let mut headings: Vec<(usize, String)> = Vec::new();
    let mut span_start = 0;
    let mut body_start = 0;
    let join_titles =
        |headings: &[(usize, String)]| headings.iter().map(|(_, title)| &**title).collect::<Vec<_>>().join(" > ");
    for (event, range) in Parser::new_ext(markdown, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS).into_offset_iter() {
        let Event::Start(Tag::Heading { level, .. }) = event else { continue };
        if !slice(markdown, body_start..range.start).trim().is_empty() {
            spans.push((join_titles(&headings), span_start..range.start));
            span_start = range.start;
        }
        let title = slice(markdown, range.clone()).lines().next().unwrap_or_default().trim_matches(['#', ' ']);
        headings.retain(|(outer_level, _)| *outer_level < level as usize);
        headings.push((level as usize, one_line(head(title, MAX_HEADING_BYTES))));
        body_start = range.end;
    }
    spans.push((join_titles(&headings), span_start..markdown.len()));
    spans
}

/// Splits text into pieces of similar length and at most about `max_tokens`. Together they hold all of the text,
/// except for the newlines before each piece and the whitespace after it.
pub fn split_by_tokens(text: &str, max_tokens: usize) -> Vec<Range<usize>> {
    let max_size = max_tokens * 4;
    let mut remaining_size = quarter_tokens(text);
    let mut pieces = Vec::new();
    let mut start = 0;
    while start < text.len() {
        let piece = next_piece(slice(text, start..), remaining_size, max_size);
        let without_blank_lines = piece.trim_start_matches('\n');
        let content_start = start + piece.len() - without_blank_lines.len();
        let content = without_blank_lines.trim_end();
        if !content.is_empty() {
            pieces.push(content_start..content_start + content.len());
        }
        start += piece.len();
        remaining_size = remaining_size.saturating_sub(quarter_tokens(piece));
    }
    pieces
}

/// The first piece of `text`, which has at least one character. The sizes are in quarter tokens.
fn next_piece(text: &str, text_size: usize, max_size: usize) -> &str {
    if text_size <= max_size {
        return text;
    }
    // The piece may be a fifth larger than an even share, because it is then shortened to a good break.
    let piece_count = text_size.div_ceil(max_size);
    let target_size = (text_size / piece_count * 6 / 5).min(max_size);
    let mut size = 0;
    for (offset, c) in text.char_indices() {
        size += char_quarter_tokens(c);
        if size > target_size && offset > 0 {
            return slice(text, ..best_split_point(slice(text, ..offset)));
        }
    }
    text
}

/// The offset after the best separator in the last two thirds of `text`, or its end if it has none there.
fn best_split_point(text: &str) -> usize {
    let after_last = |separators: &&[&str]| {
        separators.iter().filter_map(|separator| Some(text.rfind(separator)? + separator.len())).max()
    };
    SEPARATORS.iter().filter_map(after_last).find(|offset| *offset > text.len() / 3).unwrap_or(text.len())
}

/// Estimates a size in quarters of a token, for embedders that spend a whole token on each Chinese character or symbol.
fn quarter_tokens(text: &str) -> usize {
    text.chars().map(char_quarter_tokens).sum()
}

fn char_quarter_tokens(c: char) -> usize {
    match c {
        ' ' | 'a'..='z' | 'A'..='Z' => 1,
        '\u{80}'..='\u{7ff}' | '0'..='9' | '\n' | '\t' => 2,
        _ => 4,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_follow_headings_and_know_their_lines() {
        let text = "intro\n\n# 部署\n## 回滚\nsteps\n```\n# no heading\n```\n\n## Other\nmore\n".to_owned();
        let chunks = split_into_chunks(&[DocumentSection {
            text,
            unit: "line".into(),
            has_headings: true,
            ..Default::default()
        }]);
        let positions: Vec<_> = chunks.iter().map(|chunk| format!("{}: {}", chunk.position, chunk.heading)).collect();
        assert_eq!(positions, ["line 1: ", "lines 3-8: 部署 > 回滚", "lines 10-11: 部署 > Other"]);
    }

    #[test]
    fn text_with_no_lines_and_no_headings_is_cited_by_its_part() {
        let chunks = split_into_chunks(&[DocumentSection {
            text: "word ".repeat(600),
            has_headings: true,
            ..Default::default()
        }]);
        assert_eq!(chunks.iter().map(|chunk| &*chunk.position).collect::<Vec<_>>(), ["part 1/2", "part 2/2"]);
    }

    #[test]
    fn edits_change_few_chunks_lose_nothing_and_leave_no_scraps() {
        let mut random = fastrand::Rng::with_seed(7);
        let paragraph = |random: &mut fastrand::Rng| {
            (0..random.usize(1..12)).map(|_| format!("第{}条规定，rule applies。", random.u32(..))).collect::<String>()
        };
        let split = |paragraphs: &[String], earlier: &[Chunk]| {
            split_again(&[DocumentSection { text: paragraphs.join("\n\n"), ..Default::default() }], earlier)
        };
        let mut paragraphs: Vec<_> = (0..60).map(|_| paragraph(&mut random)).collect();
        let mut chunks = split(&paragraphs, &[]);
        let mut new_chunks = 0;
        for _ in 0..100 {
            let at = random.usize(..paragraphs.len());
            match random.u8(..4) {
                0 => paragraphs.insert(at, paragraph(&mut random)),
                1 => paragraphs[at] = paragraph(&mut random),
                2 => paragraphs.push(format!("Note {}.", random.u32(..))),
                _ => drop(paragraphs.remove(at)),
            }
            let edited = split(&paragraphs, &chunks);
            new_chunks += edited.iter().filter(|new| chunks.iter().all(|old| old.text != new.text)).count();
            let words: String = edited.iter().flat_map(|chunk| chunk.text.split_whitespace()).collect();
            assert_eq!(words, paragraphs.concat().split_whitespace().collect::<String>());
            assert!(edited.iter().all(|chunk| quarter_tokens(&chunk.text) <= MAX_CHUNK_TOKENS * 4));
            chunks = edited;
        }
        assert!(new_chunks <= 150, "{new_chunks}");
        assert!(chunks.len() <= split(&paragraphs, &[]).len() * 3 / 2, "{}", chunks.len());
    }

    #[test]
    fn any_text_is_cut_into_pieces_that_fit_and_lose_nothing() {
        let mut random = fastrand::Rng::with_seed(5);
        let bits = ["word", " ", "\n", "\n\n", "部署", "。", ". ", "🙂", "x", "{}"];
        for _ in 0..200 {
            let kinds = random.usize(1..=bits.len());
            let text: String = (0..random.usize(..400)).map(|_| bits[random.usize(..kinds)]).collect();
            let cut: Vec<_> = split_by_tokens(&text, 20).into_iter().map(|range| slice(&text, range)).collect();
            assert!(cut.iter().all(|piece| quarter_tokens(piece) <= 80 && !piece.trim().is_empty()), "{text:?}");
            assert_eq!(
                cut.concat().split_whitespace().collect::<String>(),
                text.split_whitespace().collect::<String>()
            );
        }
    }
}
