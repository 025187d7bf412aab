//! Reads an EPUB book: its chapters as Markdown, in the order of its spine.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use regex::Regex;

use super::package::{Package, resolve_link};
use super::{DocumentSection, TextBudget, html};
use crate::i18n::{Context, msg};

const CONTAINER_PART: &str = "META-INF/container.xml";

pub fn read_chapters(bytes: &[u8]) -> Result<Vec<DocumentSection>> {
    let mut package = Package::open(bytes, msg!("knowledge-not-epub"))?;
    let encrypted_parts = encrypted_parts(&mut package)?;
    let head = Regex::new(r"(?is)<head[\s>].*?</head\s*>")?;
    // In HTML these cannot close themselves, so `<script/>` would swallow the rest of the chapter.
    let empty_element = Regex::new(r"(?i)<(a|b|em|i|iframe|script|strong|style|textarea|title|h[1-6])(\s[^<>]*)?/>")?;
    let mut budget = TextBudget::default();
    let mut chapters = Vec::new();
    for part in spine(&mut package)? {
        ensure!(!encrypted_parts.contains(&part), msg!("knowledge-copy-protected"));
        let page = package.text(&part)?;
        let markdown = html::to_markdown_with_tables(&empty_element.replace_all(&head.replace(&page, ""), ""))?;
        budget.spend(&markdown)?;
        // A cover or a plate is only a picture.
        if !markdown.trim().is_empty() {
            chapters.push(DocumentSection::new(format!("chapter {}", chapters.len() + 1), markdown, "", true));
        }
    }
    Ok(chapters)
}

/// The names of the parts in reading order, without the table of contents.
fn spine(package: &mut Package) -> Result<Vec<String>> {
    let container = package.optional_xml(CONTAINER_PART)?;
    let root_file = container.find("rootfile").and_then(|file| file.attribute("full-path"));
    let root_part = resolve_link("", root_file.with_context(|| msg!("knowledge-not-epub"))?);
    let book = package.xml(&root_part)?;
    let mut items: HashMap<_, _> = book.find_all("item").into_iter().map(|item| (item.attribute("id"), item)).collect();
    let mut parts = Vec::new();
    for reference in book.find_all("itemref") {
        // Taking the item out reads it once, however often the spine names it.
        let Some(item) = items.remove(&reference.attribute("idref")) else { continue };
        let is_contents = item.attribute("properties").unwrap_or_default().split(' ').any(|name| name == "nav");
        let is_picture = item.attribute("media-type").unwrap_or_default().starts_with("image/");
        if !is_contents && !is_picture {
            parts.push(resolve_link(&root_part, item.attribute("href").unwrap_or_default()));
        }
    }
    Ok(parts)
}

/// Books without DRM list their fonts here too.
fn encrypted_parts(package: &mut Package) -> Result<HashSet<String>> {
    let encryption = package.optional_xml("META-INF/encryption.xml")?;
    let references = encryption.find_all("CipherReference");
    Ok(references.into_iter().filter_map(|reference| Some(resolve_link("", reference.attribute("URI")?))).collect())
}
