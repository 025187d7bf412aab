//! Finds the memories and the journal's lines that bear on a text.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;

use super::{Memory, Shelf};
use crate::knowledge::chunks::{self, Chunk};
use crate::knowledge::index::{Collection, Index};
use crate::knowledge::readers::Part;
use crate::knowledge::{Knowledge, Question, ingest};
use crate::process::blocking;

const CANDIDATES: usize = 24;

pub struct Recollection {
    pub key: String,
    /// `None` for a line of the journal.
    pub memory: Option<Memory>,
    /// As the model reads it.
    pub text: String,
    pub score: f64,
    pub is_convincing: bool,
}

impl Knowledge {
    /// The best first. An embedder that takes longer than `patience` is done without.
    pub async fn recall(
        &self,
        text: &str,
        patience: Duration,
        now: i64,
    ) -> Result<(Vec<Recollection>, Option<String>)> {
        let memories = self.memories.clone();
        let shelf = blocking(move || memories.read()).await?;
        let all = shelf.memories();
        if all.is_empty() && shelf.journal().next().is_none() {
            return Ok(Default::default());
        }
        self.with_index(Collection::Memories, move |index| follow(index, &shelf)).await?;
        let question = || Question::new(text, Collection::Memories, CANDIDATES);
        let in_full = async {
            // The search says so if there are no vectors.
            let _ = self.fill(Collection::Memories, &|_, _| {}).await;
            self.search(question()).await
        };
        let answer = match tokio::time::timeout(patience, in_full).await {
            Ok(answer) => answer?,
            Err(_) => self.search(Question { vector_weight: Some(0.0), ..question() }).await?,
        };
        let (mut seen, mut found) = (HashSet::new(), Vec::new());
        for hit in answer.hits {
            let memory = all.iter().find(|memory| memory.key == hit.source).cloned();
            let day = hit.source.rsplit('/').next().unwrap_or_default().trim_end_matches(".md");
            let text = memory
                .as_ref()
                .map_or_else(|| format!("from the journal of {day}:\n{}", hit.chunk.text), |it| it.quote(now));
            let (score, is_convincing) =
                (hit.score * memory.as_ref().map_or(1.0, |it| it.strength(now)), hit.is_convincing());
            found.extend(seen.insert(text.clone()).then_some(Recollection {
                key: hit.source,
                memory,
                text,
                score,
                is_convincing,
            }));
        }
        found.sort_by(|a, b| b.score.total_cmp(&a.score));
        Ok((found, answer.caveat))
    }
}

fn follow(index: &Index, shelf: &Shelf) -> Result<()> {
    let of_memory = |it: &Memory| {
        let text = if it.fact().contains(&it.description) {
            it.fact().to_owned()
        } else {
            format!("{}\n{}", it.description, it.fact())
        };
        let chunks = chunks::of(&[Part { text, ..Default::default() }]).into_iter();
        (it.key.clone(), chunks.map(|chunk| Chunk { heading: it.name.replace('-', " "), ..chunk }).collect())
    };
    let of_day = |(key, text): (&str, &str)| {
        let lines =
            text.lines().filter_map(|line| line.split(" (session ").next()).filter(|line| !line.trim().is_empty());
        (key.to_owned(), lines.map(|line| Chunk { text: line.to_owned(), ..Default::default() }).collect())
    };
    let sources: Vec<(String, Vec<Chunk>)> =
        shelf.memories().iter().map(of_memory).chain(shelf.journal().map(of_day)).collect();
    index.change(|index| {
        let mut kept = HashSet::new();
        for (key, chunks) in &sources {
            let hash = blake3::hash(format!("{chunks:?}").as_bytes()).to_string();
            let known = index.source(key)?.filter(|known| known.hash == hash);
            kept.insert(known.map_or_else(|| index.put(key, &hash, 0, chunks), |known| Ok(known.id))?);
        }
        ingest::remove_all_but(index, "", &kept).map(drop)
    })
}
