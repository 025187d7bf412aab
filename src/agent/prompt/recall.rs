//! What is looked up for a message and sent with it as notes: memories, and passages of the knowledge base.
//!
//! A note that the model can still read is never sent again. A failure here warns, and the turn goes on.

use std::time::Duration;

use anyhow::Result;

use super::documents;
use crate::agent::request::{self, SideRequest};
use crate::agent::{Session, Turn};
use crate::config::MemoryMode;
use crate::context::ContextView;
use crate::i18n::{id, msg};
use crate::knowledge::memory::RecalledMemory;
use crate::knowledge::{SearchCollection, SearchQuery, SearchResults};
use crate::process::run_blocking;
use crate::protocol::{Note, RequestPurpose};
use crate::session::now;
use crate::text::{head, markdown_preview, tokens};

const NARROWING_PROMPT: &str = include_str!("../../../assets/prompt/recall.md");
const MAX_RECALLED: usize = 3;
const MAX_CANDIDATES: usize = 10;
const CANDIDATE_BYTES: usize = 400;
const MAX_RETRIEVED: usize = 8;
/// This allows for an embedder that has to load on the first message.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_QUERY_BYTES: usize = 4000;
const MAX_NOTE_BYTES: usize = 9000;

pub async fn notes_for(turn: &Turn, message: &str) -> Vec<Note> {
    let session = &turn.session;
    let passage_tokens = retrieval_budget(session);
    // A script could make no use of the user's own memories and documents.
    if turn.client.model.is_demo() {
        return Vec::new();
    }
    let mut notes = Vec::from_iter(documents::note(turn).await);
    if passage_tokens.is_none() && !uses_memory(session) {
        return notes;
    }
    turn.show_activity(msg!("agent-activity-recall"));
    let query = head(message, MAX_QUERY_BYTES);
    notes.extend(memory_briefing(turn));
    let memories = recall_memories(turn, query).await;
    let passages = turn.cancel.run_until_cancelled(retrieve_passages(turn, query, passage_tokens.unwrap_or(0))).await;
    let Some(passages) = passages.filter(|_| !turn.is_cancelled()) else { return notes };
    for found in [memories, passages] {
        match found {
            Ok(found) => notes.extend(found),
            Err(error) => session.warn_once("recall", msg!("agent-recall-failed", cause = error)),
        }
    }
    notes
}

/// The user's profile and the index of the memories. It is due at the start, and once a summary has swallowed it.
pub fn memory_briefing(turn: &Turn) -> Option<Note> {
    let is_wanted = uses_memory(&turn.session) && !turn.client.model.is_demo();
    if !is_wanted || ContextView::of(turn.snapshot().branch()).latest_note(Note::MEMORY).is_some() {
        return None;
    }
    let (briefing, warning) = match turn.session.services.knowledge.memories.read() {
        Ok(store) => store.startup_context(now()),
        Err(error) => (None, Some(error.into())),
    };
    if let Some(warning) = warning {
        turn.session.warn_once("memories", warning);
    }
    let briefing = briefing?;
    Some(Note::new(Note::MEMORY, briefing.to_string()).with_notice(briefing.first_line()))
}

fn uses_memory(session: &Session) -> bool {
    let memories = &session.services.knowledge.memories;
    let is_on = session.settings().memory.mode != MemoryMode::Off;
    is_on && !session.is_subagent() && !memories.is_dreaming() && memories.may_have_any()
}

/// How many tokens of passages may go with a message. `None` if none are retrieved.
fn retrieval_budget(session: &Session) -> Option<u64> {
    let knowledge = &session.services.knowledge;
    let budget = session.settings().rag.auto_retrieval_tokens?;
    (!session.is_subagent() && !knowledge.memories.is_dreaming() && knowledge.has_index()).then_some(budget)
}

async fn recall_memories(turn: &Turn, query: &str) -> Result<Vec<Note>> {
    if !uses_memory(&turn.session) {
        return Ok(Vec::new());
    }
    let knowledge = turn.session.services.knowledge.clone();
    let search = knowledge.recall_memories(query, SEARCH_TIMEOUT, now());
    let Some(outcome) = turn.cancel.run_until_cancelled(search).await else { return Ok(Vec::new()) };
    let (mut found, _) = outcome?;
    let model_narrows = turn.session.settings().memory.narrow;
    if model_narrows {
        found.truncate(MAX_CANDIDATES);
    } else {
        found.retain(|memory| memory.is_strong_match);
        found.truncate(MAX_RECALLED);
    }
    drop_known(turn, &mut found);
    if model_narrows && !found.is_empty() {
        found = narrow(turn, query, found).await;
    }
    if !found.is_empty() {
        let keys: Vec<_> = found.iter().map(|memory| memory.key.clone()).collect();
        let mark = run_blocking(move || knowledge.memories.mark_recalled(&keys, now()));
        let mark = turn.label_if_slow(Some(id!("agent-activity-memory-lock")), mark);
        turn.cancel.run_until_cancelled(mark).await.transpose()?;
    }
    Ok(found.iter().map(recalled_note).collect())
}

fn recalled_note(memory: &RecalledMemory) -> Note {
    Note::new(Note::RECALL, format!("Recalled {}", head(&memory.text, MAX_NOTE_BYTES)))
        .with_notice(memory.notice.clone())
}

/// Leaves out the memories that the model can already read, in the briefing or in an earlier note.
fn drop_known(turn: &Turn, found: &mut Vec<RecalledMemory>) {
    let snapshot = turn.snapshot();
    let view = ContextView::of(snapshot.branch());
    found.retain(|recalled| {
        let content = recalled.memory.as_ref().map_or(&*recalled.text, |memory| memory.content());
        let is_in_profile = recalled.memory.as_ref().is_some_and(|memory| memory.is_in_profile());
        // With no briefing in the log yet, one that has the whole profile goes with this message.
        let is_in_briefing = is_in_profile && view.latest_note(Note::MEMORY).is_none_or(|text| text.contains(content));
        let start = head(content, MAX_NOTE_BYTES / 2);
        let was_recalled = view.notes().any(|note| note.topic == Note::RECALL && note.text.contains(start));
        !is_in_briefing && !was_recalled
    });
}

/// Has a model choose among the candidates. If it cannot be asked, the search's own judgement stands.
async fn narrow(turn: &Turn, query: &str, candidates: Vec<RecalledMemory>) -> Vec<RecalledMemory> {
    let mut prompt = format!("{}\n\nRequest: {query}\n\nMemories:", NARROWING_PROMPT.trim());
    for (number, candidate) in (1..).zip(&candidates) {
        prompt += &format!("\n{number}. {}", markdown_preview(&candidate.text, CANDIDATE_BYTES));
    }
    let answer = request::ask(turn, &SideRequest::standalone(RequestPurpose::Recall, prompt)).await;
    let mut chosen = Vec::new();
    for (number, candidate) in (1..).zip(candidates) {
        let is_chosen = match &answer {
            Ok(answer) => names_number(answer, number),
            Err(_) => candidate.is_strong_match,
        };
        if is_chosen && chosen.len() < MAX_RECALLED {
            chosen.push(candidate);
        }
    }
    chosen
}

fn names_number(answer: &str, number: usize) -> bool {
    !answer.contains("NONE") && answer.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.parse() == Ok(number))
}

async fn retrieve_passages(turn: &Turn, query: &str, mut tokens_left: u64) -> Result<Vec<Note>> {
    if tokens_left == 0 {
        return Ok(Vec::new());
    }
    let knowledge = &turn.session.services.knowledge;
    let search = || SearchQuery {
        gate: Some(turn.session.permissions.gate()),
        refreshes: !turn.workspace.is_private_copy(),
        ..SearchQuery::new(query, SearchCollection::Documents, MAX_RETRIEVED)
    };
    let results = match tokio::time::timeout(SEARCH_TIMEOUT, knowledge.search(search())).await {
        Ok(results) => results?,
        // The embedder or the refresh is too slow, so the keywords that are indexed have to do.
        Err(_) => {
            let results =
                knowledge.search(SearchQuery { vector_weight: Some(0.0), refreshes: false, ..search() }).await?;
            SearchResults { is_behind: search().refreshes, ..results }
        }
    };
    knowledge.catch_up_in_background(&results, turn.session.permissions.gate(), &turn.events).await;
    let snapshot = turn.snapshot();
    let view = ContextView::of(snapshot.branch());
    let mut notes = Vec::new();
    for hit in results.hits.iter().filter(|hit| hit.is_strong_match()) {
        let citation = hit.citation();
        let note = Note::new(Note::RETRIEVED, format!("Retrieved {citation}:\n{}", hit.chunk.text));
        let Some(left) = tokens_left.checked_sub(tokens::estimate(&note.text)) else { continue };
        tokens_left = left;
        if !view.notes().any(|told| *told == note) {
            notes.push(note.with_notice(msg!("agent-note-retrieved", citation = citation)));
        }
    }
    Ok(notes)
}
