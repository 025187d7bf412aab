//! Writes an export as Markdown.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

use super::{ExportBlock, MARKDOWN_OPTIONS, is_safe_link, printable};
use crate::sorting::CompactSort;
use crate::text::{format, slice};

/// Escaping one construct can bring another to light. After this many passes the whole text is shown as source.
const MAX_ESCAPE_PASSES: usize = 8;
const SYNTAX_CHARACTERS: &str = "\\`*_[]<>!&#|~";

pub fn render(blocks: &[ExportBlock]) -> String {
    blocks.iter().map(render_block).collect::<Vec<_>>().join("\n\n") + "\n"
}

fn render_block(block: &ExportBlock) -> String {
    match block {
        ExportBlock::Title(title) => format!("# {}", escape(title)),
        ExportBlock::Speaker(name) => format!("## {name}"),
        ExportBlock::UserText(text) => fenced("text", text),
        ExportBlock::Markdown(text) => sanitize_markdown(text),
        ExportBlock::Notice(text) => format!("*{}*", escape(text)),
        ExportBlock::Details(heading, code_blocks) => {
            let body: String =
                code_blocks.iter().map(|code| format!("\n\n{}", fenced(code.language, code.text))).collect();
            format!("### {}{body}", escape(heading))
        }
    }
}

fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if SYNTAX_CHARACTERS.contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

fn fenced(language: &str, text: &str) -> String {
    format::code_block(language, &printable(text))
}

/// Turns the raw HTML, images and unsafe links in the model's Markdown into text, and leaves no fence open.
fn sanitize_markdown(original: &str) -> String {
    let mut text = printable(original.trim_end());
    for _ in 0..MAX_ESCAPE_PASSES {
        let ranges = unsafe_ranges(&text);
        if ranges.is_empty() {
            return close_open_fence(text);
        }
        text = escape_ranges(&text, ranges);
    }
    fenced("markdown", original)
}

/// The ranges must be sorted by their starts. One that begins inside an earlier one is skipped.
fn escape_ranges(text: &str, ranges: Vec<Range<usize>>) -> String {
    let mut escaped = String::new();
    let mut copied_up_to = 0;
    for range in ranges {
        if range.start >= copied_up_to {
            escaped.push_str(slice(text, copied_up_to..range.start));
            copied_up_to = range.end;
            escaped.push_str(&escape(slice(text, range)));
        }
    }
    escaped + slice(text, copied_up_to..)
}

/// Finds the raw HTML, the images and the unsafe links, in the order in which they start.
fn unsafe_ranges(text: &str) -> Vec<Range<usize>> {
    let events = Parser::new_ext(text, MARKDOWN_OPTIONS).into_offset_iter();
    // A link definition counts even if this text does not use it, because it would apply to every other message too.
    let definitions = events.reference_definitions().iter().filter(|(_, link)| !is_safe_link(&link.dest));
    let mut ranges: Vec<_> = definitions.map(|(_, link)| link.span.clone()).collect();
    for (event, range) in events {
        match event {
            Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. }) => ranges.push(range),
            Event::Start(Tag::Link { dest_url, .. }) if !is_safe_link(&dest_url) => ranges.push(range),
            _ => {}
        }
    }
    ranges.compact_sort_by_key(|range| range.start);
    ranges
}

/// An open fence would swallow the rest of the document. It is found by whether it swallows a paragraph added after it.
fn close_open_fence(text: String) -> String {
    let probe = format!("{text}\n\nafter");
    let open_block = Parser::new_ext(&probe, MARKDOWN_OPTIONS).into_offset_iter().find(|(event, range)| {
        matches!(event, Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_)))) && range.end == probe.len()
    });
    let Some((_, range)) = open_block else { return text };
    let block = slice(&probe, range.start..).trim_start();
    let fence: String = block.chars().take_while(|character| block.starts_with(*character)).collect();
    format!("{text}\n{fence}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_markdown_never_leaves_markup_or_swallows_what_follows() {
        let pieces = [
            "<b>",
            "<script>",
            "<!--",
            "\n",
            "\n\n",
            "```",
            "~~~",
            "`",
            "![a](",
            "[a]",
            "(javascript:x)",
            ")",
            "\\",
            "> ",
            "中",
        ];
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let text: String = (0..8).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let document =
                render(&[ExportBlock::UserText(&text), ExportBlock::Markdown(&text), ExportBlock::Speaker("End")]);
            assert!(unsafe_ranges(&document).is_empty(), "{document}");
            assert!(Parser::new(&document).any(|event| event == Event::Text("End".into())), "{document}");
        }
    }
}
