//! Runs a search: refreshes the documents, looks up keywords and vectors side by side, ranks the chunks, and loads the
//! best as passages.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use rusqlite::OptionalExtension;

use super::chunking::{self, Chunk};
use super::freshness::{HitChecker, RefreshOutcome, Staleness};
use super::index::{SearchCollection, SearchIndex};
use super::ranking::{self, Neighbours, RankedChunk, RelevanceSignals};
use super::{KnowledgeBase, embedding, location};
use crate::i18n::{Message, msg};
use crate::policy::PermissionGate;
use crate::text::{search_terms, slice};

const NEAR_DUPLICATE_SIMILARITY: f64 = 0.9;
/// Hidden chunks and near duplicates are skipped, so more candidates are read than hits are wanted.
const MAX_CANDIDATES_PER_HIT: usize = 50;

/// What to search for, and where.
pub struct SearchQuery {
    pub text: String,
    pub collection: SearchCollection,
    pub limit: usize,
    /// From 0, for keywords only, to 1, for vectors only. `None` takes it from the settings.
    pub vector_weight: Option<f64>,
    /// Hides the documents that have been denied since they were ingested, and says which files a refresh may read.
    pub gate: Option<Arc<PermissionGate>>,
    /// Whether to read the files that have changed first, which needs a gate. If not, their passages are marked.
    pub refreshes: bool,
}

/// The hits of a search, best first.
#[derive(Default)]
pub struct SearchResults {
    pub hits: Vec<PassageHit>,
    /// Says what is behind, and why the search could use no vectors, or only some.
    pub warning: Option<Message>,
    /// Whether there were more changed files than could be read before the search.
    pub is_behind: bool,
}

/// A chunk that a search found, with its source and its score.
pub struct PassageHit {
    pub source: String,
    pub modified: i64,
    pub chunk: Chunk,
    pub score: f64,
    pub signals: RelevanceSignals,
    pub is_personal: bool,
    /// Why the passage may not be what its file says now.
    pub staleness: Option<Staleness>,
}

impl SearchQuery {
    pub fn new(text: &str, collection: SearchCollection, limit: usize) -> Self {
        Self { text: text.to_owned(), collection, limit, vector_weight: None, gate: None, refreshes: true }
    }
}

impl PassageHit {
    /// Names the passage, as in "docs/a.md, lines 3-9", and says if it is personal or stale.
    pub fn citation(&self) -> Message {
        let Chunk { position, heading, .. } = &self.chunk;
        let location = if position.is_empty() { Message::verbatim(heading) } else { location::describe(position) };
        let mut citation = Message::verbatim(&self.source);
        if !location.is_empty() {
            citation = msg!("knowledge-location-within", outer = citation, inner = location);
        }
        if self.is_personal {
            citation = msg!("knowledge-personal-name", name = citation);
        }
        if let Some(staleness) = self.staleness {
            citation = msg!("knowledge-stale-name", name = citation, reason = staleness.label());
        }
        citation
    }

    /// Whether the match is good enough to spend tokens on when nobody asked for a search.
    pub fn is_strong_match(&self) -> bool {
        let RelevanceSignals { term_coverage, matched_terms, cosine, vector_score, .. } = self.signals;
        let has_strong_keywords = term_coverage >= 0.2 || matched_terms >= 3;
        let has_strong_vector = cosine.is_some_and(|cosine| cosine >= 0.55 || (cosine >= 0.4 && vector_score >= 1.0));
        has_strong_keywords || has_strong_vector
    }
}

/// The vector half of a search, ready to be run.
#[derive(Default)]
struct VectorQuery {
    /// `None` if the embedder was not asked, and empty if the text has no direction.
    vector: Option<Arc<[f32]>>,
    /// The collections whose vectors it can be compared with.
    collections: Vec<SearchCollection>,
    /// The share of all the chunks that have such a vector.
    embedded_share: f64,
    warning: Option<Message>,
}

impl KnowledgeBase {
    /// If the embedder is missing or fails, the search uses keywords only and says so in its warning.
    pub async fn search(&self, query: SearchQuery) -> Result<SearchResults> {
        let collections = self.searched_collections(query.collection);
        if collections.is_empty() || query.text.trim().is_empty() {
            return Ok(SearchResults::default());
        }
        let vector_weight = query.vector_weight.unwrap_or(self.settings.rag.vector_weight);
        let (refresh, vector_query) = self.prepare_search(&query, &collections, vector_weight > 0.0).await;
        let vector_query = vector_query.unwrap_or_else(|error| VectorQuery {
            warning: Some(keywords_only(embedding::error_message(&error))),
            ..VectorQuery::default()
        });

        // The scan of the vectors takes longest, so all else is done on one thread beside it.
        let text = query.text.clone();
        let beside_scan = async {
            let find = move |indexes: &[SearchIndex]| {
                if vector_weight < 1.0 { ranking::keyword_search(indexes, &text) } else { Ok(Vec::new()) }
            };
            let keywords = self.with_indexes(&collections, find).await;
            (keywords, self.with_vector(&vector_query, ranking::sample_cosines).await)
        };
        let neighbour_count = 3 * query.limit;
        let scan = self.with_vector(&vector_query, move |indexes, vector| {
            ranking::find_neighbours(indexes, vector, neighbour_count)
        });
        let (neighbours, (keywords, sample)) = tokio::join!(scan, beside_scan);
        let keywords = keywords?;

        let mut warnings = refresh.warnings;
        warnings.extend(vector_query.warning);
        let mut vectors = match neighbours.and_then(|neighbours: Neighbours| Ok(neighbours.score(sample?))) {
            Ok(vectors) => vectors,
            Err(error) => {
                warnings.push(keywords_only(error.into()));
                Vec::new()
            }
        };
        // While few chunks have a vector, the nearest of them must not outrank a chunk that has only its keywords yet.
        for chunk in &mut vectors {
            chunk.signals.vector_score *= vector_query.embedded_share;
        }
        let vector_weight = if vectors.is_empty() { 0.0 } else { vector_weight };
        let holds_files = query.collection.holds_files();
        let load = move |indexes: &[SearchIndex]| {
            let ranked = ranking::hybrid_rank(keywords, vectors, vector_weight, query.limit * MAX_CANDIDATES_PER_HIT);
            load_hits(indexes, ranked, &query)
        };
        let mut hits = self.with_indexes(&collections, load).await?;
        if holds_files {
            for hit in &mut hits {
                hit.source = self.display_path(&hit.source);
            }
        }
        let warning = (!warnings.is_empty()).then(|| Message::sentences(warnings));
        Ok(SearchResults { hits, warning, is_behind: refresh.is_behind })
    }

    /// Refreshes the documents while the query is being embedded.
    async fn prepare_search(
        &self,
        query: &SearchQuery,
        collections: &[SearchCollection],
        uses_vectors: bool,
    ) -> (RefreshOutcome, Result<VectorQuery>) {
        let refreshing = async {
            match &query.gate {
                Some(gate) if query.refreshes && query.collection.holds_files() => {
                    self.refresh_before_search(query.collection, gate.clone(), uses_vectors).await
                }
                Some(_) | None => RefreshOutcome::default(),
            }
        };
        if !uses_vectors {
            return (refreshing.await, Ok(VectorQuery::default()));
        }
        let (refresh, vector_query) = tokio::join!(refreshing, self.vector_query(&query.text, collections, None));
        let vector_query = match vector_query {
            // Its counts are from before the refresh.
            Ok(early) if refresh.has_changed => self.vector_query(&query.text, collections, early.vector).await,
            unchanged => unchanged,
        };
        (refresh, vector_query)
    }

    /// Embeds `text`, unless its `vector` is known or there is nothing to compare it with.
    async fn vector_query(
        &self,
        text: &str,
        collections: &[SearchCollection],
        vector: Option<Arc<[f32]>>,
    ) -> Result<VectorQuery> {
        let embedder = self.embedder()?;
        let embedder_id = embedder.id();
        let read_stats = move |indexes: &[SearchIndex]| {
            let mut total = 0;
            let mut unembedded = 0;
            let mut comparable = Vec::new();
            for index in indexes {
                let stats = index.stats()?;
                total += stats.chunk_count;
                unembedded += index.count_unembedded(&embedder_id)?;
                if let Some((stored_by, dimensions)) = stats.embedding_space
                    && stored_by == embedder_id
                {
                    comparable.push((index.collection, dimensions));
                }
            }
            Ok((total, unembedded, comparable))
        };
        let (total, unembedded, comparable) = self.with_indexes(collections, read_stats).await?;
        if comparable.is_empty() {
            let reason = msg!("knowledge-vectors-not-made", embedder = embedder.id());
            return Ok(VectorQuery { warning: (total > 0).then(|| keywords_only(reason)), ..VectorQuery::default() });
        }

        let vector: Arc<[f32]> = match vector {
            Some(vector) => vector,
            None => {
                // Of a query that is too long for the embedder, only the start is used.
                let first_piece =
                    chunking::split_by_tokens(text, embedder.max_input_tokens()).into_iter().next().unwrap_or_default();
                let input = self.settings.secrets.redact(slice(text, first_piece)).into_owned();
                embedder.embed(vec![input]).await?.concat().into()
            }
        };
        for &(collection, dimensions) in &comparable {
            if vector.len() != dimensions && !vector.is_empty() {
                self.with_index(collection, |index| index.transaction(SearchIndex::drop_vectors)).await?;
                bail!(msg!("knowledge-dimensions-changed", embedder = embedder.id()));
            }
        }
        Ok(VectorQuery {
            vector: Some(vector),
            collections: comparable.into_iter().map(|(collection, _)| collection).collect(),
            embedded_share: 1.0 - unembedded as f64 / total.max(unembedded).max(1) as f64,
            warning: (unembedded > 0).then(|| msg!("knowledge-vectors-missing", missing = unembedded, total = total)),
        })
    }

    /// Runs `work` on the query's vector and the indexes that it can be compared with, if it has one.
    async fn with_vector<T: Default + Send + 'static>(
        &self,
        query: &VectorQuery,
        work: impl FnOnce(&[SearchIndex], &[f32]) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let Some(vector) = query.vector.clone().filter(|vector| !vector.is_empty()) else { return Ok(T::default()) };
        self.with_indexes(&query.collections, move |indexes| work(indexes, &vector)).await
    }
}

fn keywords_only(reason: Message) -> Message {
    msg!("knowledge-keywords-only", reason = reason)
}

/// A hit with the set of its words, for finding near duplicates.
struct HitWithWords {
    hit: PassageHit,
    words: HashSet<String>,
}

impl HitWithWords {
    /// Two passages that differ in a word of the query, or in a number, are not the same to whoever asked.
    fn duplicates(&self, better: &Self) -> bool {
        let differs_in_number =
            || has_distinct_number(&self.words, &better.words) && has_distinct_number(&better.words, &self.words);
        let is_more_current = self.hit.staleness.is_none() && better.hit.staleness.is_some();
        !is_more_current
            && better.hit.signals.term_coverage >= self.hit.signals.term_coverage
            && search_terms::jaccard_similarity(&self.words, &better.words) >= NEAR_DUPLICATE_SIMILARITY
            && !differs_in_number()
    }
}

/// Loads the best of the ranked chunks, leaving out hidden files, deleted ones and near duplicates.
fn load_hits(indexes: &[SearchIndex], ranked: Vec<RankedChunk>, query: &SearchQuery) -> Result<Vec<PassageHit>> {
    let mut checker = HitChecker::default();
    let mut accepted: Vec<HitWithWords> = Vec::new();
    for chunk in ranked {
        if accepted.len() == query.limit {
            break;
        }
        let Some(index) = indexes.iter().find(|index| index.collection == chunk.key.collection) else { continue };
        let Some(mut hit) = load_hit(index, &chunk)? else { continue };
        if query.gate.as_ref().is_some_and(|gate| gate.is_path_hidden(Path::new(&hit.source))) {
            continue;
        }
        if index.collection.holds_files() {
            hit.staleness = checker.staleness_of(index, &hit.source)?;
        }
        if hit.staleness == Some(Staleness::Deleted) {
            continue;
        }
        let candidate = HitWithWords { words: search_terms::word_set(&hit.chunk.text), hit };
        if !accepted.iter().any(|better| candidate.duplicates(better)) {
            accepted.push(candidate);
        }
    }
    Ok(accepted.into_iter().map(|candidate| candidate.hit).collect())
}

/// Returns `None` if another instance has removed the chunk since it was ranked.
fn load_hit(index: &SearchIndex, ranked: &RankedChunk) -> Result<Option<PassageHit>> {
    let mut statement = index.database.prepare_cached(
        "SELECT path, modified, position, heading, text FROM chunks JOIN sources ON source = sources.id
         WHERE chunks.id = ?",
    )?;
    let hit_from_row = |row: &rusqlite::Row| {
        Ok(PassageHit {
            source: row.get(0)?,
            modified: row.get(1)?,
            chunk: Chunk { position: row.get(2)?, heading: row.get(3)?, text: row.get(4)? },
            score: ranked.score,
            signals: ranked.signals,
            is_personal: index.collection.is_personal(),
            staleness: None,
        })
    };
    Ok(statement.query_row([ranked.key.id], hit_from_row).optional()?)
}

fn has_distinct_number(words: &HashSet<String>, others: &HashSet<String>) -> bool {
    words.difference(others).any(|word| word.contains(|c: char| c.is_ascii_digit()))
}
