//! A search from question to passages.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use rusqlite::OptionalExtension;

use super::Knowledge;
use super::chunks::{self, Chunk};
use super::index::{Collection, Index};
use super::ranking::{self, Evidence, Findings};
use crate::policy::Gate;
use crate::text::{slice, terms};

const NEAR_DUPLICATE: f64 = 0.9;

pub struct Question {
    pub text: String,
    pub collection: Collection,
    pub most: usize,
    /// `None` is as in the settings.
    pub vector_weight: Option<f64>,
    /// For documents that have been denied since they were ingested.
    pub gate: Option<Arc<Gate>>,
}

#[derive(Default)]
pub struct Answer {
    pub hits: Vec<Hit>,
    /// Why vectors had no part in it, or not their full part.
    pub caveat: Option<String>,
}

pub struct Hit {
    pub source: String,
    pub modified: i64,
    pub chunk: Chunk,
    pub score: f64,
    pub evidence: Evidence,
}

impl Question {
    pub fn new(text: &str, collection: Collection, most: usize) -> Self {
        Self { text: text.to_owned(), collection, most, vector_weight: None, gate: None }
    }
}

impl Hit {
    /// "docs/a.md, lines 3-9"
    pub fn citation(&self) -> String {
        let Chunk { position, heading, .. } = &self.chunk;
        let place = [position, heading].into_iter().find(|place| !place.is_empty());
        place.map_or(self.source.clone(), |place| format!("{}, {place}", self.source))
    }

    /// Whether it is worth the tokens when nobody has asked for it.
    pub fn is_convincing(&self) -> bool {
        let Evidence { coverage, words, cosine, surprise, .. } = self.evidence;
        coverage >= 0.2
            || words >= 3
            || cosine.is_some_and(|cosine| cosine >= 0.4 && (surprise >= 1.0 || cosine >= 0.55))
    }
}

impl Knowledge {
    pub async fn search(&self, question: Question) -> Result<Answer> {
        let (places, collection) = (self.settings.places.clone(), question.collection);
        if !Index::path(&places).exists() || question.text.trim().is_empty() {
            return Ok(Answer::default());
        }
        let weight = question.vector_weight.unwrap_or(self.settings.rag.vector_weight);
        let (text, most) = (question.text.clone(), question.most);
        let by_keywords =
            self.with_index(
                collection,
                move |index| if weight < 1.0 { index.by_keywords(&text) } else { Ok(Findings::new()) },
            );
        let by_vector = async {
            if weight > 0.0 {
                self.by_vector(&question.text, collection, 3 * most).await
            } else {
                Ok(Default::default())
            }
        };
        let (keywords, vectors) = tokio::join!(by_keywords, by_vector);
        let (vectors, caveat) = vectors
            .unwrap_or_else(|error| (Findings::new(), Some(format!("This search used keywords only: {error:#}."))));
        let weight = if vectors.is_empty() { 0.0 } else { weight };
        let ranked = ranking::blend(keywords?, vectors, weight);
        let mut hits = self.with_index(collection, move |index| passages(index, ranked, &question)).await?;
        for hit in hits.iter_mut().filter(|_| collection == Collection::Documents) {
            hit.source = self.name_of(&hit.source);
        }
        Ok(Answer { hits, caveat })
    }

    async fn by_vector(&self, text: &str, collection: Collection, most: usize) -> Result<(Findings, Option<String>)> {
        let embedder = self.embedder()?;
        let id = embedder.id();
        let (census, waiting) =
            self.with_index(collection, move |index| Ok((index.census()?, index.unembedded(&id)?))).await?;
        let Some((_, length)) = census.space.filter(|(made_by, _)| *made_by == embedder.id()) else {
            return if census.chunks == 0 {
                Ok(Default::default())
            } else {
                bail!("the vectors of {} are not made yet", embedder.id())
            };
        };
        let opening = chunks::pieces(text, embedder.piece_tokens()).into_iter().next().unwrap_or_default();
        let vector =
            embedder.embed(vec![self.settings.secrets.redact(slice(text, opening)).into_owned()]).await?.concat();
        if vector.len() != length && !vector.is_empty() {
            self.with_index(collection, |index| index.change(Index::drop_vectors)).await?;
            bail!("{} now gives vectors of another length, so they are to be made again", embedder.id());
        }
        let findings = self.with_index(collection, move |index| {
            if vector.is_empty() { Ok(Findings::new()) } else { index.by_vector(&vector, most) }
        });
        // While few chunks have a vector, the nearest of them must not outrank one that has only its keywords yet.
        let (mut findings, share) = (findings.await?, 1.0 - waiting as f64 / census.chunks.max(waiting).max(1) as f64);
        findings.values_mut().for_each(|it| it.surprise *= share);
        Ok((findings, (waiting > 0).then(|| format!("{waiting} of {} chunks have no vector yet.", census.chunks))))
    }
}

fn passages(index: &Index, ranked: Vec<(i64, f64, Evidence)>, question: &Question) -> Result<Vec<Hit>> {
    let query = "SELECT path, modified, position, heading, text FROM chunks JOIN sources ON source = sources.id WHERE chunks.id = ?";
    let (mut query, mut hits) = (index.database.prepare_cached(query)?, Vec::<(Hit, HashSet<String>)>::new());
    for (id, score, evidence) in ranked.into_iter().take(question.most * 50) {
        if hits.len() == question.most {
            break;
        }
        let read = |row: &rusqlite::Row| {
            let chunk = Chunk { position: row.get(2)?, heading: row.get(3)?, text: row.get(4)? };
            Ok(Hit { source: row.get(0)?, modified: row.get(1)?, chunk, score, evidence })
        };
        let is_hidden = |hit: &Hit| question.gate.as_ref().is_some_and(|gate| gate.hides(Path::new(&hit.source)));
        let Some(hit) = query.query_row([id], read).optional()?.filter(|hit| !is_hidden(hit)) else { continue };
        let words = terms::set_of(&hit.chunk.text);
        // Two that differ in a word of the question, or in a figure, are not the same to whoever asked.
        let repeats = |(other, theirs): &(Hit, _)| {
            other.evidence.coverage >= evidence.coverage
                && terms::likeness(&words, theirs) >= NEAR_DUPLICATE
                && !(has_own_figure(&words, theirs) && has_own_figure(theirs, &words))
        };
        if !hits.iter().any(repeats) {
            hits.push((hit, words));
        }
    }
    Ok(hits.into_iter().map(|(hit, _)| hit).collect())
}

fn has_own_figure(words: &HashSet<String>, others: &HashSet<String>) -> bool {
    words.difference(others).any(|word| word.contains(|c: char| c.is_ascii_digit()))
}
