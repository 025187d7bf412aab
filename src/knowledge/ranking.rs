//! Scores chunks by keywords (BM25) and by vectors, and blends the two scores.
//!
//! The blend uses the strength of each match, not its rank. Keywords count for more the more of the query they cover,
//! and a vector counts only as far as it stands out from chance. So a weak embedder adds little and cannot push a good
//! keyword hit down, while a paraphrase with no good keyword hit is left to the vectors.
//!
//! Several indexes are scored as if they were one, so that personal documents and a folder's compete fairly.

use anyhow::Result;
use rusqlite::{OptionalExtension, params};

use super::index::{MAX_VECTORS_PER_CHUNK, SearchCollection, SearchIndex, vector_to_blob};
use crate::text::{head, search_terms};

const MAX_QUERY_BYTES: usize = 4000;
const MAX_QUERY_TERMS: usize = 96;
/// Terms are scored rarest first. Once they have this many matches in all, the rest are too common to matter.
const MAX_KEYWORD_MATCHES: usize = 24_000;
const MIN_NEIGHBOURS: usize = 30;
/// sqlite-vec returns no more neighbours than this.
const MAX_NEIGHBOURS: usize = 4096;
/// How many vectors are sampled to learn how similar an arbitrary chunk is to the query.
const BASELINE_SAMPLE_SIZE: i64 = 48;
/// The share of the query that the best keyword hit must cover for keywords to get their full weight.
const FULL_CONFIDENCE_COVERAGE: f64 = 0.5;
/// One point of BM25 is worth this many standard deviations of vector similarity.
const KEYWORD_SCALE: f64 = 2.0;
/// Keeps the neighbours that do not stand out from chance in their order of similarity.
const TIE_BREAK_WEIGHT: f64 = 0.02;

/// How well one chunk matches a query, by each measure.
#[derive(Clone, Copy, Debug, Default)]
pub struct RelevanceSignals {
    pub bm25: f64,
    /// The share of the query's terms that the chunk has. Rare terms count for more.
    pub term_coverage: f64,
    pub matched_terms: u32,
    pub cosine: Option<f64>,
    /// How far the cosine is above what chance would give, in standard deviations.
    pub vector_score: f64,
}

/// Names a chunk among those of several indexes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChunkKey {
    pub collection: SearchCollection,
    pub id: i64,
}

/// A chunk that matched. Its score is set by [`hybrid_rank`].
pub struct RankedChunk {
    pub key: ChunkKey,
    pub score: f64,
    pub signals: RelevanceSignals,
}

/// One term of a query, and the chunks that have it.
struct TermMatches {
    term: String,
    count: usize,
    /// Each chunk with the term's weight in it. It is empty if the term is too common to be scored.
    weights: Vec<(ChunkKey, f64)>,
}

/// Returns the chunks that have any term of the query, in the order of their keys.
pub fn keyword_search(indexes: &[SearchIndex], query: &str) -> Result<Vec<RankedChunk>> {
    let chunk_count = count_chunks(indexes)? as f64;
    let terms = terms_by_rarity(indexes, query)?;
    // The usual inverse document frequency is zero for a term that half of the chunks have, and among a few notes
    // that is any term. This one stays positive.
    let odds = |matches: usize| (chunk_count - matches as f64 + 0.5).max(0.0) / (matches as f64 + 0.5);
    let idf = |matches: usize| odds(matches.max(1)).ln_1p();

    let mut total_idf = 0.0;
    let mut matches = Vec::with_capacity(terms.iter().map(|term| term.weights.len()).sum());
    for TermMatches { term, count, weights } in terms {
        let term_idf = idf(count);
        // Chinese is searched in pairs of characters. Half of a query's pairs straddle two words and match nothing.
        let may_straddle_words = count == 0 && !term.is_ascii();
        total_idf += term_idf * if may_straddle_words { 0.5 } else { 1.0 };
        matches.extend(weights.into_iter().map(|(key, weight)| (key, weight, term_idf)));
    }
    // Each term's matches are in order already, so this only merges them.
    matches.sort_by_key(|(key, ..)| *key);

    let mut chunks = Vec::with_capacity(matches.len());
    for of_chunk in matches.chunk_by(|a, b| a.0 == b.0) {
        let mut signals = RelevanceSignals::default();
        for (_, weight, term_idf) in of_chunk {
            signals.bm25 += weight * term_idf;
            signals.term_coverage += term_idf / total_idf;
            signals.matched_terms += 1;
        }
        chunks.push(RankedChunk { key: of_chunk[0].0, score: 0.0, signals });
    }
    Ok(chunks)
}

fn terms_by_rarity(indexes: &[SearchIndex], query: &str) -> Result<Vec<TermMatches>> {
    let mut terms = Vec::new();
    for term in search_terms::keyword_queries(head(query, MAX_QUERY_BYTES)).into_iter().take(MAX_QUERY_TERMS) {
        let mut weights = Vec::new();
        for index in indexes {
            let found = index.term_weights(&term, MAX_KEYWORD_MATCHES - weights.len())?;
            weights.extend(found.into_iter().map(|(id, weight)| (index.key_of(id), weight)));
        }
        terms.push(TermMatches { term, count: weights.len(), weights });
        terms.sort_by(|a, b| (a.count, &a.term).cmp(&(b.count, &b.term)));
        let mut matches_so_far = 0;
        for term in &mut terms {
            matches_so_far += term.count;
            if matches_so_far > MAX_KEYWORD_MATCHES {
                term.weights = Vec::new();
            }
        }
    }
    Ok(terms)
}

fn count_chunks(indexes: &[SearchIndex]) -> Result<i64> {
    indexes.iter().map(|index| Ok(index.stats()?.chunk_count)).sum()
}

/// The vectors that are nearest to a query's.
#[derive(Default)]
pub struct Neighbours {
    /// The chunk and the cosine of each, nearest first.
    nearest: Vec<(ChunkKey, f64)>,
    /// Whether there were fewer vectors than were asked for.
    are_all_vectors: bool,
    chunk_count: i64,
}

/// `query` must be a unit vector.
pub fn find_neighbours(indexes: &[SearchIndex], query: &[f32], limit: usize) -> Result<Neighbours> {
    let query = vector_to_blob(query);
    let limit = limit.clamp(MIN_NEIGHBOURS, MAX_NEIGHBOURS);
    let mut nearest = Vec::new();
    for index in indexes {
        nearest.extend(index.nearest_vectors(&query, limit)?);
    }
    nearest.sort_by(|a, b| b.1.total_cmp(&a.1));
    nearest.truncate(limit);
    Ok(Neighbours { are_all_vectors: nearest.len() < limit, nearest, chunk_count: count_chunks(indexes)? })
}

/// The cosines between `query` and vectors that are spread evenly through the indexes.
pub fn sample_cosines(indexes: &[SearchIndex], query: &[f32]) -> Result<Vec<f64>> {
    let query = vector_to_blob(query);
    let chunk_count = count_chunks(indexes)?.max(1);
    let mut cosines = Vec::new();
    for index in indexes {
        let share = BASELINE_SAMPLE_SIZE * index.stats()?.chunk_count / chunk_count;
        cosines.extend(index.sample_cosines(&query, share)?);
    }
    Ok(cosines)
}

impl Neighbours {
    /// Scores each chunk by how far it stands out from a `sample` of cosines.
    pub fn score(self, sample: Vec<f64>) -> Vec<RankedChunk> {
        let Some(&(_, farthest)) = self.nearest.last() else { return Vec::new() };
        let baseline =
            if self.are_all_vectors { self.nearest.iter().map(|(_, cosine)| *cosine).collect() } else { sample };
        let (mean, deviation) = mean_and_deviation(&baseline);
        // The best of n random draws lies about sqrt(2 ln n) deviations above the mean. A neighbour starts to count two
        // deviations short of that.
        let best_by_chance = (2.0 * (self.chunk_count.max(1) as f64).ln()).sqrt();
        let threshold = (best_by_chance - 2.0).max((farthest - mean) / deviation);
        let mut chunks = Vec::new();
        for (key, cosine) in self.nearest {
            let above_chance = ((cosine - mean) / deviation - threshold).max(0.0);
            let vector_score = above_chance + TIE_BREAK_WEIGHT * (cosine - farthest) / deviation;
            let signals = RelevanceSignals { cosine: Some(cosine), vector_score, ..Default::default() };
            chunks.push(RankedChunk { key, score: 0.0, signals });
        }
        // A chunk is scored by its nearest piece, which comes first.
        chunks.sort_by_key(|chunk| chunk.key);
        chunks.dedup_by_key(|chunk| chunk.key);
        chunks
    }
}

impl SearchIndex {
    fn key_of(&self, id: i64) -> ChunkKey {
        ChunkKey { collection: self.collection, id }
    }

    /// Only a connection that reads vectors maps the file, so that an ingest does not seem to take its size in memory.
    fn mapped_vector_table(&self) -> Result<String> {
        self.database.pragma_update(None, "mmap_size", 1i64 << 34)?;
        Ok(format!("{}_vectors", self.collection.name()))
    }

    fn nearest_vectors(&self, query: &[u8], limit: usize) -> Result<Vec<(ChunkKey, f64)>> {
        let table = self.mapped_vector_table()?;
        let mut statement = self
            .database
            .prepare_cached(&format!("SELECT rowid, distance FROM {table} WHERE vector MATCH ? AND k = ?"))?;
        let rows = statement.query_map(params![query, limit as i64], |row| {
            let vector_id: i64 = row.get(0)?;
            Ok((self.key_of(vector_id / MAX_VECTORS_PER_CHUNK), cosine_from_distance(row.get(1)?)))
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    fn sample_cosines(&self, query: &[u8], count: i64) -> Result<Vec<f64>> {
        let table = self.mapped_vector_table()?;
        let mut id_range = self.database.prepare_cached(&format!(
            "SELECT ifnull((SELECT min(rowid) FROM {table}_rowids), 0),
                    ifnull((SELECT max(rowid) FROM {table}_rowids), 0)"
        ))?;
        let (first, last): (i64, i64) = id_range.query_row([], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let mut distance_to = self.database.prepare_cached(&format!(
            "SELECT vec_distance_l2(vector, ?) FROM {table}
             WHERE rowid = (SELECT min(rowid) FROM {table}_rowids WHERE rowid >= ?)"
        ))?;
        let mut cosines = Vec::new();
        for step in 0..count {
            let vector_id = first + (last - first) * step / count;
            if let Some(distance) = distance_to.query_row(params![query, vector_id], |row| row.get(0)).optional()? {
                cosines.push(cosine_from_distance(distance));
            }
        }
        Ok(cosines)
    }
}

/// All our vectors have length 1, so their Euclidean distance gives their cosine.
fn cosine_from_distance(distance: f64) -> f64 {
    1.0 - distance * distance / 2.0
}

/// The standard deviation has a floor, because scores are divided by it.
fn mean_and_deviation(values: &[f64]) -> (f64, f64) {
    let count = values.len().max(1) as f64;
    let mean = values.iter().sum::<f64>() / count;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count;
    (mean, variance.sqrt().max(0.01))
}

/// Blends the keyword and vector signals, and returns the best `limit` chunks, best first.
pub fn hybrid_rank(
    keywords: Vec<RankedChunk>,
    vectors: Vec<RankedChunk>,
    vector_weight: f64,
    limit: usize,
) -> Vec<RankedChunk> {
    let best = keywords.iter().map(|chunk| &chunk.signals).max_by(|a, b| a.bm25.total_cmp(&b.bm25));
    let keyword_confidence = best.map_or(0.0, |best| (best.term_coverage / FULL_CONFIDENCE_COVERAGE).min(1.0).powi(2));
    let keyword_weight = (1.0 - vector_weight) * KEYWORD_SCALE * keyword_confidence;
    let keyword_count = keywords.len();
    let mut ranked = keywords;
    for chunk in vectors {
        match ranked[..keyword_count].binary_search_by_key(&chunk.key, |other| other.key) {
            Ok(at) => {
                ranked[at].signals.cosine = chunk.signals.cosine;
                ranked[at].signals.vector_score = chunk.signals.vector_score;
            }
            Err(_) => ranked.push(chunk),
        }
    }
    for chunk in &mut ranked {
        chunk.score = vector_weight * chunk.signals.vector_score + keyword_weight * chunk.signals.bm25;
    }
    let best_first = |a: &RankedChunk, b: &RankedChunk| b.score.total_cmp(&a.score).then_with(|| a.key.cmp(&b.key));
    if ranked.len() > limit {
        ranked.select_nth_unstable_by(limit, best_first);
        ranked.truncate(limit);
    }
    ranked.sort_unstable_by(best_first);
    ranked
}
