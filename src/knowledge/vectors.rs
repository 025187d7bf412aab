//! Embeds the chunks that have no vector yet, in batches.

use anyhow::Result;

use super::KnowledgeBase;
use super::chunking::{self, Chunk};
use super::embedding::{Embedder, EmbeddingInputRejected};
use super::index::{SearchCollection, SearchIndex};
use crate::config::files;
use crate::text::{head, slice};

const MAX_CONSECUTIVE_REJECTIONS: u32 = 3;
const MAX_HEADING_BYTES: usize = 60;

impl KnowledgeBase {
    /// Returns how many chunks have no vector, and whether the stored vectors are from another embedder.
    pub async fn embedding_backlog(&self, collection: SearchCollection) -> Result<(i64, bool)> {
        let embedder_id = match self.embedder() {
            Ok(embedder) if self.has_index_of(collection) => embedder.id(),
            Ok(_) | Err(_) => return Ok((0, false)),
        };
        let read_backlog = move |index: &SearchIndex| {
            Ok((index.count_unembedded(&embedder_id)?, index.stats()?.has_vectors_from_other_than(&embedder_id)))
        };
        self.with_index(collection, read_backlog).await
    }

    /// The collections that a search of `collection` covers and that lack vectors, each with its
    /// [`Self::embedding_backlog`].
    ///
    /// Personal documents that another embedder has done are left out. Two folders may name different embedders, and
    /// each would otherwise pay to replace the other's vectors.
    pub async fn embedding_backlogs(&self, collection: SearchCollection) -> Result<Vec<(SearchCollection, i64, bool)>> {
        let mut backlogs = Vec::new();
        for collection in self.searched_collections(collection) {
            let (unembedded, embedder_has_changed) = self.embedding_backlog(collection).await?;
            if unembedded > 0 && !(collection.is_personal() && embedder_has_changed) {
                backlogs.push((collection, unembedded, embedder_has_changed));
            }
        }
        Ok(backlogs)
    }

    /// Embeds every chunk that has no vector, and tells `progress` how many are done and the total.
    /// Each batch is stored as it arrives, so dropping this future loses at most one.
    pub async fn embed_pending(
        &self,
        collection: SearchCollection,
        progress: &(dyn Fn(i64, i64) + Sync),
    ) -> Result<()> {
        let (total, _) = self.embedding_backlog(collection).await?;
        if total == 0 {
            return Ok(());
        }
        // Two instances that embedded the same chunks at once would pay for them twice.
        let lock_path = SearchIndex::lock_path(&self.settings.paths, collection, collection.name());
        let Some(_lock) = files::try_lock(&lock_path)? else { return Ok(()) };
        let embedder = self.embedder()?;
        let mut cursor = 0;
        let mut done = 0;
        let mut consecutive_rejections = 0;
        let mut last_rejection = None;
        // The chunks of a rejected batch are sent again one by one, so that one bad chunk does not hold up the rest.
        let mut chunks_to_send_singly: usize = 0;
        loop {
            progress(done, total);
            let embedder_id = embedder.id();
            let limit = if chunks_to_send_singly > 0 { 1 } else { embedder.batch_size() };
            let batch = self
                .with_index(collection, move |index| index.next_chunks_to_embed(&embedder_id, cursor, limit))
                .await?;
            let Some(&(last_id, _)) = batch.last() else { break };
            let count = batch.len();
            chunks_to_send_singly = chunks_to_send_singly.saturating_sub(1);
            match self.embed_batch(&embedder, collection, batch).await {
                Ok(()) => consecutive_rejections = 0,
                Err(error) => {
                    // Any other kind of error ends the run.
                    let EmbeddingInputRejected(message) = error.downcast::<EmbeddingInputRejected>()?;
                    if consecutive_rejections >= MAX_CONSECUTIVE_REJECTIONS {
                        return Err(message.into());
                    }
                    if count > 1 {
                        chunks_to_send_singly = count;
                        continue;
                    }
                    consecutive_rejections += 1;
                    last_rejection = Some(message);
                }
            }
            cursor = last_id;
            done += count as i64;
        }
        match last_rejection {
            Some(message) => Err(message.into()),
            None => Ok(()),
        }
    }

    async fn embed_batch(
        &self,
        embedder: &Embedder,
        collection: SearchCollection,
        batch: Vec<(i64, Chunk)>,
    ) -> Result<()> {
        let mut texts = Vec::new();
        let mut piece_counts = Vec::new();
        for (chunk_id, chunk) in &batch {
            let pieces = embedding_inputs(chunk, embedder.max_input_tokens());
            piece_counts.push((*chunk_id, pieces.len()));
            texts.extend(pieces);
        }
        let mut vectors = embedder.embed(texts).await?.into_iter();
        let embedder_id = embedder.id();
        let store = move |index: &SearchIndex| {
            for (chunk_id, piece_count) in piece_counts {
                let chunk_vectors: Vec<_> = vectors.by_ref().take(piece_count).collect();
                index.store_vectors(&embedder_id, chunk_id, &chunk_vectors)?;
            }
            Ok(())
        };
        self.with_index(collection, move |index| index.transaction(store)).await
    }
}

/// Splits a chunk into pieces that fit the embedder. Each carries the chunk's innermost heading, for context.
fn embedding_inputs(chunk: &Chunk, max_tokens: usize) -> Vec<String> {
    let title = head(chunk.innermost_heading(), MAX_HEADING_BYTES);
    let mut inputs = Vec::new();
    for range in chunking::split_by_tokens(&chunk.text, max_tokens) {
        let piece = slice(&chunk.text, range);
        inputs.push(if piece.contains(title) { piece.to_owned() } else { format!("{title}\n{piece}") });
    }
    inputs
}
