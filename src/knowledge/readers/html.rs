//! Converts HTML to Markdown for a model to read.

use anyhow::Result;
use regex::Regex;

use super::html_nesting;

pub fn to_markdown(html: &str) -> Result<String> {
    let tags_without_text = vec!["script", "style", "noscript", "template", "svg", "iframe", "img"];
    let converter = htmd::HtmlToMarkdown::builder().skip_tags(tags_without_text).build();
    let markdown = converter.convert(html_nesting::limit_depth(html).as_str())?;
    Ok(unescape_markdown(&markdown))
}

/// As [`to_markdown`], for a page whose tables hold data rather than its layout. The converter keeps the rows of a
/// table only if it has a header, so each gets an empty one in a page that has none.
pub fn to_markdown_with_tables(html: &str) -> Result<String> {
    if html.to_ascii_lowercase().contains("<th") {
        return to_markdown(html);
    }
    to_markdown(&Regex::new(r"(?i)<table(\s[^<>]*)?>")?.replace_all(html, "<table><thead></thead>"))
}

/// Removes backslash escapes, except in code. This Markdown is never rendered, so a model would copy
/// `MAX\_SIZE` as it is.
fn unescape_markdown(markdown: &str) -> String {
    let mut text = String::new();
    let mut chars = markdown.chars().peekable();
    let mut in_code = false;
    while let Some(c) = chars.next() {
        if c == '`' {
            in_code = !in_code;
        }
        if c == '\\'
            && !in_code
            && let Some(escaped) = chars.next_if(|next| "\\_*&<>[].!+-=~|".contains(*next))
        {
            text.push(escaped);
        } else {
            text.push(c);
        }
    }
    text
}
