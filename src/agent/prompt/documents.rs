//! Tells the model that there is a knowledge base, which it would otherwise have no reason to search.

use crate::agent::Turn;
use crate::context::ContextView;
use crate::i18n::id;
use crate::knowledge::DocumentsOverview;
use crate::protocol::Note;
use crate::text::{head, one_line};

const NO_DOCUMENTS: &str = "The knowledge base is empty now.";
const MAX_ROOTS_BYTES: usize = 120;
const MAX_EXAMPLES_BYTES: usize = 60;

/// It is due once there are documents, and again when they come from other places or a summary has swallowed it.
pub async fn note(turn: &Turn) -> Option<Note> {
    let session = &turn.session;
    let knowledge = &session.services.knowledge;
    let can_search = session.tools.has_built_in("rag") && !turn.client.model.is_demo();
    if !can_search || session.is_subagent() || knowledge.memories.is_dreaming() {
        return None;
    }
    let overview = knowledge.documents_overview(session.permissions.gate());
    let overview = turn.label_if_slow(Some(id!("agent-activity-recall")), overview);
    // An index that cannot be read is reported by the first search of it.
    let overview = turn.cancel.run_until_cancelled(overview).await?.ok()?;
    // The logged note has its keys hidden, and has to compare equal.
    let text = session.settings().secrets.redact(&describe(&overview)).into_owned();
    let snapshot = turn.snapshot();
    let view = ContextView::of(snapshot.branch());
    let told = view.latest_note(Note::DOCUMENTS).unwrap_or(NO_DOCUMENTS);
    // Only the first line counts, because files come and go too often to be worth a note each time.
    (told.lines().next() != text.lines().next()).then(|| Note::new(Note::DOCUMENTS, text))
}

fn describe(overview: &DocumentsOverview) -> String {
    if overview.roots.is_empty() {
        return NO_DOCUMENTS.to_owned();
    }
    let roots: Vec<_> = overview.roots.iter().map(|root| root.label().to_string()).collect();
    let roots = list_within(&roots, MAX_ROOTS_BYTES);
    let examples = list_within(&overview.examples, MAX_EXAMPLES_BYTES);
    format!(
        "The user's documents are indexed from: {roots}\nFiles ({}): {examples}\n\
         Search them with rag for what they may cover. Cite the file and its page, sheet or slide.",
        overview.file_count
    )
}

/// As many of the names as fit in `bytes`, and at least the start of the first.
fn list_within(names: &[String], bytes: usize) -> String {
    let mut list = String::new();
    for name in names.iter().map(|name| one_line(name)) {
        if list.is_empty() {
            list += head(&name, bytes);
        } else if list.len() + name.len() <= bytes {
            list += &format!(", {name}");
        } else {
            return format!("{list}, …");
        }
    }
    list
}
