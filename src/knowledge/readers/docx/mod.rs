//! Reads a Word document: its body as Markdown, and then its headers, footers, notes and comments.

mod markdown;
mod numbering;
mod numerals;
mod styles;

use std::collections::HashSet;

use anyhow::{Result, ensure};

use self::markdown::MarkdownConverter;
use self::numbering::Numbering;
use self::styles::Styles;
use super::DocumentSection;
use super::package::Package;
use crate::i18n::msg;
use crate::sorting::CompactSort;

/// Each is the name of an element, the start of its reference's name and of its part's name, and our label for it.
const NOTE_KINDS: [&str; 3] = ["footnote", "endnote", "comment"];

pub fn read_document(bytes: &[u8]) -> Result<Vec<DocumentSection>> {
    let mut package = Package::open(bytes, msg!("knowledge-not-word"))?;
    let main_part = package.main_part("word/document.xml")?;
    ensure!(package.has(&main_part), msg!("knowledge-not-word"));
    let document = package.xml(&main_part)?;
    ensure!(document.name == "document", msg!("knowledge-not-word"));
    let styles = package.optional_xml("word/styles.xml")?;
    let numbering = package.optional_xml("word/numbering.xml")?;
    let mut converter = MarkdownConverter::new(Styles::new(&styles), Numbering::new(&numbering));
    let mut sections = vec![DocumentSection::new("", converter.convert(&document)?, "", true)];
    for kind in ["header", "footer"] {
        sections.extend(read_margin(&mut package, &mut converter, kind)?);
    }
    for kind in NOTE_KINDS {
        sections.extend(read_notes(&mut package, &mut converter, kind)?);
    }
    Ok(sections)
}

/// Reads the headers or the footers. Each section of a document has up to three, which mostly say the same.
fn read_margin(
    package: &mut Package,
    converter: &mut MarkdownConverter,
    kind: &str,
) -> Result<Option<DocumentSection>> {
    let mut seen = HashSet::new();
    let mut paragraphs = Vec::new();
    for part in package.xml_parts(&format!("word/{kind}")) {
        for paragraph in converter.convert(&package.xml(&part)?)?.split("\n\n") {
            let is_page_number = paragraph.trim_matches(['-', '—', ' ']).parse::<u8>().is_ok();
            if !paragraph.is_empty() && !is_page_number && seen.insert(paragraph.to_owned()) {
                paragraphs.push(paragraph.to_owned());
            }
        }
    }
    Ok((!paragraphs.is_empty()).then(|| DocumentSection::new(kind, paragraphs.join("\n"), "", false)))
}

fn read_notes(package: &mut Package, converter: &mut MarkdownConverter, kind: &str) -> Result<Vec<DocumentSection>> {
    let mut notes = Vec::new();
    for note in package.optional_xml(&format!("word/{kind}s.xml"))?.find_all(kind) {
        // The lines that separate notes from the page are stored as notes of other types.
        if note.attribute("type").is_some_and(|note_type| note_type != "normal") {
            continue;
        }
        let text = converter.convert(note)?;
        if text.is_empty() {
            continue;
        }
        let number = converter.note_number(kind, note.attribute("id").unwrap_or_default());
        let text = match note.attribute("author") {
            Some(author) if !author.is_empty() => format!("{author}: {text}"),
            Some(_) | None => text,
        };
        notes.push((number, DocumentSection::new(format!("{kind} {number}"), text, "", false)));
    }
    notes.compact_sort_by_key(|(number, _)| *number);
    Ok(notes.into_iter().map(|(_, section)| section).collect())
}
