//! Fits a list of skills or agents into a number of bytes of the system prompt.

use crate::text::markdown_preview;

const SHORTER_DESCRIPTION_BYTES: [usize; 4] = [400, 200, 100, 50];

/// Lists names with their descriptions, of at most `description_bytes` each. To fit, descriptions are cut shorter, then
/// left out, and then names are. A list without descriptions ends in `search_hint`, which says how to find any entry.
pub fn fit(entries: &[(&str, &str)], description_bytes: usize, max_bytes: usize, search_hint: &str) -> String {
    let shorter = SHORTER_DESCRIPTION_BYTES.into_iter().filter(|bytes| *bytes < description_bytes);
    let mut lengths = [description_bytes].into_iter().chain(shorter);
    if let Some(text) = lengths.find_map(|bytes| with_descriptions(entries, bytes, max_bytes)) {
        return text;
    }
    let mut names = Vec::new();
    let mut bytes = 0;
    for (name, _) in entries {
        bytes += name.len() + ", ".len();
        if bytes > max_bytes {
            break;
        }
        names.push(*name);
    }
    format!(" {} ({} in all; {search_hint})", names.join(", "), entries.len())
}

/// Returns `None` if the list does not fit.
fn with_descriptions(entries: &[(&str, &str)], description_bytes: usize, max_bytes: usize) -> Option<String> {
    let mut text = String::new();
    for (name, description) in entries {
        text += &format!("\n- {name}: {}", markdown_preview(description, description_bytes));
        if text.len() > max_bytes {
            return None;
        }
    }
    Some(text)
}
