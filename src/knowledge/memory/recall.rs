//! Finds the memories and the journal entries that are relevant to a text.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;

use super::{Memory, MemoryScope, MemoryStore};
use crate::i18n::{Message, msg};
use crate::knowledge::chunking::{self, Chunk};
use crate::knowledge::index::{SearchCollection, SearchIndex};
use crate::knowledge::readers::DocumentSection;
use crate::knowledge::{KnowledgeBase, PassageHit, SearchQuery, ingest};
use crate::process::run_blocking;
use crate::sorting::CompactSort;

const MAX_CANDIDATES: usize = 24;

/// A memory or a journal entry that a search found.
pub struct RecalledMemory {
    pub key: String,
    /// `None` for a journal entry.
    pub memory: Option<Memory>,
    /// The text as the model reads it.
    pub text: String,
    /// The same text, for people.
    pub message: Message,
    /// One line that says what was recalled.
    pub notice: Message,
    /// The score of the search, reduced for a memory that is fading.
    pub score: f64,
    pub is_strong_match: bool,
}

impl RecalledMemory {
    fn from_hit(hit: PassageHit, memories: &[Memory], now: i64) -> Self {
        let memory = memories.iter().find(|memory| memory.key == hit.source).cloned();
        let (message, notice) = match &memory {
            Some(memory) => {
                let message = msg!(
                    "knowledge-memory-found",
                    name = &memory.name,
                    scope = memory.scope().label(),
                    kind = memory.kind.label(),
                    age = memory.age(now),
                    text = memory.content()
                );
                (message, recall_notice(memory, now))
            }
            None => {
                let day = hit.source.rsplit('/').next().unwrap_or_default().trim_end_matches(".md");
                let notice = msg!("knowledge-recalled-journal", day = day);
                (msg!("knowledge-journal-entry", day = day, entry = &hit.chunk.text), notice)
            }
        };
        let text = match &memory {
            Some(memory) => memory.format_for_model(now),
            None => message.to_string(),
        };
        Self {
            text,
            message,
            notice,
            score: hit.score * memory.as_ref().map_or(1.0, |memory| memory.decay_weight(now)),
            is_strong_match: hit.is_strong_match(),
            key: hit.source,
            memory,
        }
    }
}

fn recall_notice(memory: &Memory, now: i64) -> Message {
    let name = &memory.name;
    let kind = memory.kind.label();
    let age = memory.age(now);
    match memory.scope() {
        MemoryScope::Personal => msg!("knowledge-recalled-personal-memory", name = name, kind = kind, age = age),
        MemoryScope::Folder => msg!("knowledge-recalled-memory", name = name, kind = kind, age = age),
    }
}

impl KnowledgeBase {
    /// Returns the matches, best first, and the search's warning. If the embedder takes longer than `timeout`,
    /// only keywords are used.
    pub async fn recall_memories(
        &self,
        text: &str,
        timeout: Duration,
        now: i64,
    ) -> Result<(Vec<RecalledMemory>, Option<Message>)> {
        let files = self.memories.clone();
        let store = run_blocking(move || files.read()).await?;
        let memories = store.memories();
        if memories.is_empty() && store.journal().next().is_none() {
            return Ok((Vec::new(), None));
        }
        self.with_index(SearchCollection::Memories, move |index| sync_index(index, &store)).await?;
        let query = || SearchQuery::new(text, SearchCollection::Memories, MAX_CANDIDATES);
        let hybrid_search = async {
            // If this fails, the search warns that vectors are missing.
            let _ = self.embed_pending(SearchCollection::Memories, &|_, _| {}).await;
            self.search(query()).await
        };
        let results = match tokio::time::timeout(timeout, hybrid_search).await {
            Ok(results) => results?,
            Err(_) => self.search(SearchQuery { vector_weight: Some(0.0), ..query() }).await?,
        };
        // Several chunks of one memory may match, and only its best counts.
        let mut seen_texts = HashSet::new();
        let mut recalled = Vec::new();
        for hit in results.hits {
            let candidate = RecalledMemory::from_hit(hit, &memories, now);
            if seen_texts.insert(candidate.text.clone()) {
                recalled.push(candidate);
            }
        }
        recalled.compact_sort_by(|a, b| b.score.total_cmp(&a.score));
        Ok((recalled, results.warning))
    }
}

/// Updates the search index to match the memory files, which people may have edited.
fn sync_index(index: &SearchIndex, store: &MemoryStore) -> Result<()> {
    let mut sources = Vec::new();
    for memory in store.memories() {
        sources.push((memory.key.clone(), memory_chunks(&memory)));
    }
    for (key, text) in store.journal() {
        sources.push((key.to_owned(), journal_chunks(text)));
    }
    index.transaction(|index| {
        let mut source_ids = HashSet::new();
        for (key, chunks) in &sources {
            let hash = blake3::hash(format!("{chunks:?}").as_bytes()).to_string();
            source_ids.insert(match index.find_source(key)? {
                Some(known) if known.hash == hash => known.id,
                Some(_) | None => index.upsert_source(key, &hash, 0, chunks)?,
            });
        }
        ingest::remove_sources_except(index, "", &source_ids)?;
        Ok(())
    })
}

/// The memory's name is the heading of its chunks, and its description is included unless the body repeats it.
fn memory_chunks(memory: &Memory) -> Vec<Chunk> {
    let text = if memory.content().contains(&memory.description) {
        memory.content().to_owned()
    } else {
        format!("{}\n{}", memory.description, memory.content())
    };
    let mut chunks = chunking::split_into_chunks(&[DocumentSection { text, ..Default::default() }]);
    for chunk in &mut chunks {
        chunk.heading = memory.name.replace('-', " ");
    }
    chunks
}

/// Each entry of a day is one chunk, without the id of its session.
fn journal_chunks(day: &str) -> Vec<Chunk> {
    let entries =
        day.lines().filter_map(|line| line.split(" (session ").next()).filter(|entry| !entry.trim().is_empty());
    entries.map(|entry| Chunk { text: entry.to_owned(), ..Default::default() }).collect()
}
