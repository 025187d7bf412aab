//! Converts HTML to Markdown for a model to read.

use anyhow::Result;

use super::html_nesting;

pub fn to_markdown(html: &str) -> Result<String> {
    let tags_without_text = vec!["script", "style", "noscript", "template", "svg", "iframe", "img"];
    let converter = htmd::HtmlToMarkdown::builder().skip_tags(tags_without_text).build();
    let markdown = converter.convert(html_nesting::limit_depth(html).as_str())?;
    Ok(unescape_markdown(&markdown))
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
