//! Makes the vectors that chunks are waiting for.

use anyhow::Result;

use super::Knowledge;
use super::chunks::{self, Chunk};
use super::embedding::Embedder;
use super::index::{Collection, Index};
use crate::config::files;
use crate::text::{head, slice};

const FAILURES_IN_A_ROW: u32 = 3;
const HEADING_BYTES: usize = 60;

impl Knowledge {
    /// Chunks that wait for a vector, and whether there are vectors from another embedder.
    pub async fn backlog(&self, collection: Collection) -> Result<(i64, bool)> {
        let id =
            self.embedder().ok().filter(|_| Index::path(&self.settings.places).exists()).map(|embedder| embedder.id());
        let Some(id) = id else { return Ok((0, false)) };
        let read = move |index: &Index| {
            Ok((index.unembedded(&id)?, index.census()?.space.is_some_and(|(made_by, _)| made_by != id)))
        };
        self.with_index(collection, read).await
    }

    /// Embeds what waits. Each batch is stored as it comes, so dropping this loses at most one.
    pub async fn fill(&self, collection: Collection, progress: &(dyn Fn(i64, i64) + Sync)) -> Result<()> {
        let (total, _) = self.backlog(collection).await?;
        if total == 0 {
            return Ok(());
        }
        let mark = self.settings.places.project_data().join("running").join(collection.name());
        // Two at once would pay twice.
        let Some(_lock) = files::try_lock(&mark)? else { return Ok(()) };
        let (embedder, mut after, mut done, mut failures, mut last_failure) = (self.embedder()?, 0, 0, 0, None);
        let mut alone = 0;
        loop {
            progress(done, total);
            let (id, most) = (embedder.id(), if alone > 0 { 1 } else { embedder.batch() });
            let batch = self.with_index(collection, move |index| index.to_embed(&id, after, most)).await?;
            let Some(&(last, _)) = batch.last() else { return last_failure.map_or(Ok(()), Err) };
            let count = batch.len();
            alone -= usize::from(alone > 0);
            match self.embed_batch(&embedder, collection, batch).await {
                Ok(()) => failures = 0,
                // One chunk that a service will not take must not hold up the rest.
                Err(error) if !error.is::<super::embedding::Refused>() || failures >= FAILURES_IN_A_ROW => {
                    return Err(error);
                }
                Err(_) if count > 1 => {
                    alone = count;
                    continue;
                }
                Err(error) => (failures, last_failure) = (failures + 1, Some(error)),
            }
            (after, done) = (last, done + count as i64);
        }
    }

    async fn embed_batch(&self, embedder: &Embedder, collection: Collection, batch: Vec<(i64, Chunk)>) -> Result<()> {
        let texts = |Chunk { heading, text, .. }: &Chunk| {
            let title = head(heading.rsplit(" > ").next().unwrap_or_default(), HEADING_BYTES);
            let pieces = chunks::pieces(text, embedder.piece_tokens()).into_iter().map(|range| slice(text, range));
            pieces
                .map(|piece| if piece.contains(title) { piece.to_owned() } else { format!("{title}\n{piece}") })
                .collect()
        };
        let (ids, pieces): (Vec<i64>, Vec<Vec<String>>) = batch.iter().map(|(id, chunk)| (*id, texts(chunk))).unzip();
        let (mut vectors, id) = (embedder.embed(pieces.concat()).await?.into_iter(), embedder.id());
        let store = move |index: &Index| {
            let mut each = ids.iter().zip(&pieces);
            each.try_for_each(|(chunk, pieces)| {
                index.put_vectors(&id, *chunk, &vectors.by_ref().take(pieces.len()).collect::<Vec<_>>())
            })
        };
        self.with_index(collection, move |index| index.change(store)).await
    }
}
