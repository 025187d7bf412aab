//! The two halves of a search, and their blend.
//!
//! Each half scores evidence, not rank. Keywords count for more the more of the question they cover, and a vector
//! only as far as it stands out from what chance would give. So a weak embedder adds little, and cannot push
//! a good keyword hit down, while a paraphrase with no good keyword hit is left to the vectors.

use std::collections::HashMap;

use anyhow::Result;
use rusqlite::{OptionalExtension, params};

use super::index::{Index, PIECES_PER_CHUNK, blob};
use crate::text::{head, terms};

const QUESTION_BYTES: usize = 4000;
const MOST_TERMS: usize = 96;
/// The rarest words are scored first, and those past this many matches in all are too common to matter.
const MOST_MATCHES: i64 = 24_000;
const NEIGHBOURS: usize = 30;
/// Vectors that are read to learn how near any text is to the question.
const BACKGROUND: i64 = 48;
/// The share of a question that a hit has to cover for keywords to have their full say.
const CONVINCING_COVERAGE: f64 = 0.5;
/// Standard deviations of the vectors that one point of BM25 is worth.
const KEYWORD_SCALE: f64 = 2.0;
const TIE_BREAK: f64 = 0.02;

#[derive(Clone, Copy, Debug, Default)]
pub struct Evidence {
    pub bm25: f64,
    /// The share of the question's words that it has, the rare ones counting for more.
    pub coverage: f64,
    pub words: u32,
    pub cosine: Option<f64>,
    /// In standard deviations above what chance would give.
    pub surprise: f64,
}

pub type Findings = HashMap<i64, Evidence>;

impl Index {
    pub fn by_keywords(&self, question: &str) -> Result<Findings> {
        let (table, total) = (format!("{}_words", self.name), self.census()?.chunks as f64);
        let mut count = self
            .database
            .prepare_cached(&format!("SELECT count(*) FROM (SELECT 1 FROM {table} WHERE {table} MATCH ? LIMIT ?)"))?;
        let mut counted = Vec::new();
        for term in terms::of_question(head(question, QUESTION_BYTES)).into_iter().take(MOST_TERMS) {
            counted.push((count.query_row(params![term, MOST_MATCHES], |row| row.get::<_, i64>(0))?, term));
        }
        counted.sort();
        // FTS5's own weight is nothing for a word in half of the chunks, which in a few notes is any word.
        let odds = |matches: i64| (total - matches as f64 + 0.5).max(0.0) / (matches as f64 + 0.5);
        let (weight, fts_weight) =
            (|matches: i64| odds(matches.max(1)).ln_1p(), |matches| odds(matches).ln().max(1e-6));
        // Half of the pairs of a Chinese question straddle two words, and are nowhere.
        let is_stray = |(matches, term): &(i64, String)| *matches == 0 && !term.is_ascii();
        let whole: f64 = counted.iter().map(|it| weight(it.0) * if is_stray(it) { 0.5 } else { 1.0 }).sum();

        let mut score = self
            .database
            .prepare_cached(&format!("SELECT rowid, -bm25({table}) FROM {table} WHERE {table} MATCH ? LIMIT ?"))?;
        let (mut findings, mut room) = (Findings::new(), MOST_MATCHES);
        for (matches, term) in counted.iter().filter(|(matches, _)| *matches > 0) {
            if *matches > room {
                break;
            }
            room -= matches;
            let (weight, fts_weight) = (weight(*matches), fts_weight(*matches));
            for row in score.query_map(params![term, MOST_MATCHES], |row| Ok((row.get(0)?, row.get::<_, f64>(1)?)))? {
                let (chunk, score) = row?;
                let it = findings.entry(chunk).or_default();
                (it.bm25, it.coverage, it.words) =
                    (it.bm25 + score / fts_weight * weight, it.coverage + weight / whole, it.words + 1);
            }
        }
        Ok(findings)
    }

    /// `question` has length 1, as all stored vectors do, so the plain distance gives the cosine.
    pub fn by_vector(&self, question: &[f32], most: usize) -> Result<Findings> {
        self.database.pragma_update(None, "mmap_size", 1i64 << 34)?;
        let (table, question, most) = (format!("{}_vectors", self.name), blob(question), most.clamp(NEIGHBOURS, 4096));
        let cosine = |distance: f64| 1.0 - distance * distance / 2.0;
        let mut nearest = self
            .database
            .prepare_cached(&format!("SELECT rowid, distance FROM {table} WHERE vector MATCH ? AND k = ?"))?;
        let rows = nearest.query_map(params![question, most as i64], |row| Ok((row.get(0)?, cosine(row.get(1)?))))?;
        let nearest: Vec<(i64, f64)> = rows.collect::<Result<_, _>>()?;
        let Some(&(_, farthest)) = nearest.last() else { return Ok(Findings::new()) };

        let mut sample: Vec<_> = nearest.iter().map(|(_, cosine)| *cosine).collect();
        if nearest.len() == most {
            let ends =
                format!("SELECT (SELECT min(rowid) FROM {table}_rowids), (SELECT max(rowid) FROM {table}_rowids)");
            let (first, last): (i64, i64) = self.database.query_row(&ends, [], |row| Ok((row.get(0)?, row.get(1)?)))?;
            let mut one = self.database.prepare_cached(&format!(
                "SELECT vec_distance_l2(vector, ?) FROM {table} WHERE rowid = (SELECT min(rowid) FROM {table}_rowids WHERE rowid >= ?)"
            ))?;
            let spread = (0..BACKGROUND).map(|nth| {
                one.query_row(params![question, first + (last - first) * nth / BACKGROUND], |row| row.get(0)).optional()
            });
            sample = spread.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().map(cosine).collect();
        }
        let mean = sample.iter().sum::<f64>() / sample.len().max(1) as f64;
        let deviation =
            (sample.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / sample.len().max(1) as f64).sqrt().max(0.01);
        // The best of n random draws lies about this far out, and the last two deviations of that are let in.
        let chance =
            ((2.0 * (self.census()?.chunks.max(1) as f64).ln()).sqrt() - 2.0).max((farthest - mean) / deviation);
        let mut findings = Findings::new();
        for (piece, cosine) in nearest {
            let surprise =
                ((cosine - mean) / deviation - chance).max(0.0) + TIE_BREAK * (cosine - farthest) / deviation;
            findings.entry(piece / PIECES_PER_CHUNK).or_insert(Evidence {
                cosine: Some(cosine),
                surprise,
                ..Default::default()
            });
        }
        Ok(findings)
    }
}

/// The best first, with their scores.
pub fn blend(mut keywords: Findings, vectors: Findings, vector_weight: f64) -> Vec<(i64, f64, Evidence)> {
    let best = keywords.values().max_by(|a, b| a.bm25.total_cmp(&b.bm25));
    let conviction = best.map_or(0.0, |best| (best.coverage / CONVINCING_COVERAGE).min(1.0).powi(2));
    for (chunk, Evidence { cosine, surprise, .. }) in vectors {
        let it = keywords.entry(chunk).or_default();
        (it.cosine, it.surprise) = (cosine, surprise);
    }
    let score =
        |it: &Evidence| vector_weight * it.surprise + (1.0 - vector_weight) * KEYWORD_SCALE * conviction * it.bm25;
    let mut ranked: Vec<_> = keywords.into_iter().map(|(chunk, it)| (chunk, score(&it), it)).collect();
    ranked.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
    ranked
}
