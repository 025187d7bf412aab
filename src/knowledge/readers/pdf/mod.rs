//! Extracts the text of a PDF, page by page.

mod fallback;
mod layout;
mod letter_spacing;

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Result, ensure};
use pdf_extract::{Document, Object};

use self::layout::PageLayout;
use super::{DocumentSection, TextBudget};
use crate::i18n::{Context, msg};

/// A font has no more glyphs than this.
const MAX_GLYPHS: usize = 1 << 16;

pub fn extract_pages(bytes: &[u8]) -> Result<Vec<DocumentSection>> {
    let mut document = Document::load_mem(bytes).with_context(|| msg!("knowledge-not-pdf"))?;
    ensure!(!document.is_encrypted() || document.decrypt("").is_ok(), msg!("knowledge-needs-password"));
    expand_width_ranges(&mut document);
    let mut budget = TextBudget::default();
    let mut pages = Vec::new();
    for (number, page) in document.get_pages() {
        let layout = lay_out_page(&document, number).or_else(|| fallback::lay_out_page(&document, page));
        let text = layout.map(PageLayout::into_text).unwrap_or_default();
        budget.spend(&text)?;
        pages.push(DocumentSection::new(format!("page {number}"), text, "", false));
    }
    ensure!(pages.iter().any(|page| !page.text.is_empty()), msg!("knowledge-pdf-no-text"));
    Ok(pages)
}

fn lay_out_page(document: &Document, page_number: u32) -> Option<PageLayout> {
    let extract = || {
        let mut layout = PageLayout::default();
        pdf_extract::output_doc_page(document, &mut layout, page_number).ok()?;
        Some(layout)
    };
    // The library panics on the fonts that Chinese documents often leave unembedded.
    catch_unwind(AssertUnwindSafe(extract)).ok().flatten()
}

/// A font may give one width to a range of glyphs, as browsers' fonts do. The library misreads that form, and then
/// sees gaps inside words, so each range is rewritten as a list.
fn expand_width_ranges(document: &mut Document) {
    let mut expanded = Vec::new();
    for (id, object) in &document.objects {
        if let Ok(widths) = object.as_dict().and_then(|font| font.get_deref(b"W", document)).and_then(Object::as_array)
            && object.as_dict().is_ok_and(|font| font.has(b"CIDSystemInfo"))
            && let Some(widths) = widths_as_lists(widths)
        {
            expanded.push((*id, widths));
        }
    }
    for (id, widths) in expanded {
        if let Ok(font) = document.get_dictionary_mut(id) {
            font.set("W", Object::Array(widths));
        }
    }
}

/// Each entry is `first [width…]` or `first last width`.
fn widths_as_lists(mut entries: &[Object]) -> Option<Vec<Object>> {
    let mut lists = Vec::new();
    let mut glyphs = 0usize;
    loop {
        match entries {
            [] => return Some(lists),
            [first, list @ Object::Array(_), rest @ ..] => {
                lists.extend([first.clone(), list.clone()]);
                entries = rest;
            }
            [
                Object::Integer(first),
                Object::Integer(last),
                width @ (Object::Integer(_) | Object::Real(_)),
                rest @ ..,
            ] => {
                let count = usize::try_from(last.checked_sub(*first)?).ok()? + 1;
                glyphs = glyphs.checked_add(count).filter(|glyphs| *glyphs <= MAX_GLYPHS)?;
                lists.extend([Object::Integer(*first), Object::Array(vec![width.clone(); count])]);
                entries = rest;
            }
            _ => return None,
        }
    }
}
