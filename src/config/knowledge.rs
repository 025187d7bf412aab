//! The settings of the memory and the knowledge base, and which embedder they come to.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::sections::ModelSection;
use super::tariff::Rates;
use super::{Model, Roster};

const USUAL_SERVICE_MODEL: &str = "text-embedding-3-small";

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct MemorySettings {
    pub mode: MemoryMode,
    /// Whether a model picks among the memories that a search found.
    pub narrow: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MemoryMode {
    #[default]
    On,
    Journal,
    Off,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RagSection {
    embedding: EmbeddingSection,
    vector_weight: Option<f64>,
    auto: bool,
    budget: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EmbeddingSection {
    #[serde(alias = "model")]
    name: Option<String>,
    folder: Option<String>,
    #[serde(rename = "baseURL")]
    base_url: Option<String>,
    api_key: Option<String>,
    unresolved: serde_json::Map<String, serde_json::Value>,
    batch: Option<usize>,
    max_tokens: Option<usize>,
    price: Option<Rates>,
}

pub struct RagSettings {
    pub embedding: Embedding,
    pub vector_weight: f64,
    /// The tokens that each prompt may retrieve, if retrieval is automatic.
    pub budget: Option<u64>,
    /// Where the local model comes from.
    pub hub: String,
}

pub enum Embedding {
    /// The local model if it has been downloaded.
    Auto,
    /// The local model, which may be downloaded.
    Local,
    Folder(PathBuf),
    Service {
        model: Box<Model>,
        batch: usize,
        max_tokens: usize,
    },
    Off,
    /// With the reason.
    Unusable(String),
}

impl RagSection {
    pub(super) fn resolve(self, roster: &Roster) -> RagSettings {
        let unusable = |error| Embedding::Unusable(format!("`rag.embedding` cannot be used: {error:#}"));
        RagSettings {
            embedding: self.embedding.resolve(roster).unwrap_or_else(unusable),
            vector_weight: self.vector_weight.unwrap_or(0.7),
            budget: self.auto.then(|| self.budget.unwrap_or(1500)),
            hub: roster
                .environment
                .get("HF_ENDPOINT")
                .unwrap_or("https://huggingface.co")
                .trim_end_matches('/')
                .to_owned(),
        }
    }
}

impl EmbeddingSection {
    fn resolve(mut self, roster: &Roster) -> Result<Embedding> {
        if let Some(problem) = self.unresolved.values().find_map(|problem| problem.as_str()) {
            anyhow::bail!("{problem}");
        }
        self.base_url = self.base_url.or(self.name.take_if(|name| name.contains("://")));
        self.folder =
            self.folder.or(self.name.take_if(|name| self.base_url.is_none() && name.starts_with(['/', '~', '.'])));
        let name = self.name.as_deref();
        let mut model = match (&self.folder, &self.base_url, name.map(str::to_lowercase).as_deref()) {
            (Some(folder), ..) => return Ok(Embedding::Folder(roster.places.absolute(folder))),
            (_, None, None | Some("auto")) => return Ok(Embedding::Auto),
            (_, None, Some("local")) => return Ok(Embedding::Local),
            (_, None, Some("off")) => return Ok(Embedding::Off),
            (_, None, _) => roster.named(name.context("it names no model")?, &Roster::demo())?,
            (_, Some(url), _) => {
                let base_url = Some(url.trim_end_matches('/').trim_end_matches("/embeddings").to_owned());
                let section = ModelSection { base_url, api_key: self.api_key, ..Default::default() };
                roster.at_address(&section, name.unwrap_or(USUAL_SERVICE_MODEL))?
            }
        };
        model.facts.price = self.price.map(|price| Rates { output: Some(0.0), ..price }).or(model.facts.price);
        // Where a service takes fewer, the batch is halved until it does.
        Ok(Embedding::Service {
            model: Box::new(model),
            batch: self.batch.unwrap_or(10),
            max_tokens: self.max_tokens.unwrap_or(512),
        })
    }
}
