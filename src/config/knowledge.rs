//! The `memory` and `rag` sections, and the choice of the embedding model.

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::model::BASE_URL;
use super::model_section::ModelSection;
use super::pricing::TokenRates;
use super::schema::{TOKENS, settings_section, unset_variable_error, variant_names};
use super::{Model, ModelRegistry};
use crate::i18n::{Message, msg};

const DEFAULT_EMBEDDING_MODEL: &str = "text-embedding-3-small";
const DEFAULT_MODEL_HUB_URL: &str = "https://huggingface.co";

settings_section! {
    /// The `memory` section.
    #[derive(Clone, Copy)]
    pub struct MemorySettings {
        /// With `journal`, new memories go to a daily log until a dream folds them in. `off` removes all memory.
        "mode" => pub mode: MemoryMode, OneOfComputed(variant_names::<MemoryMode>);
        /// Whether a model picks among the memories that a search found.
        "narrow" => pub narrow: bool, Bool;
    }
}

/// How the agent may use its memory.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum MemoryMode {
    #[default]
    On,
    Journal,
    Off,
}

settings_section! {
    /// The `rag` section as the user wrote it.
    pub struct RagSection {
        /// The embedding model: `auto`, `local`, `off`, a folder, an address, PROVIDER/NAME, or an object.
        "embedding" => embedding: EmbeddingSection, SectionOrText(EmbeddingSection::keys);
        /// The vectors' share of a passage's score. The rest is from its keywords.
        "vectorWeight" => vector_weight: f64 = 0.7, Number(0.0..=1.0);
        /// Whether each message gets the passages that fit it.
        "auto" => auto: bool, Bool;
        /// How many tokens of passages a message gets with `auto`.
        "budget" => budget: u64 = 1500, TOKENS;
    }
}

settings_section! {
    /// The `rag.embedding` section as the user wrote it.
    struct EmbeddingSection {
        /// The embedding model's name.
        "name" => name: Option<String>, Text;
        /// Another spelling of `name`.
        "model" => model: Option<String>, Text;
        /// A folder that holds a local model.
        "folder" => folder: Option<String>, Text;
        /// The address of an OpenAI-compatible service.
        "baseURL" => base_url: Option<String>, BASE_URL;
        /// The service's API key. Write ${VAR} to take it from the environment.
        "apiKey" => api_key: Option<String>, Text;
        /// How many texts go in one request. It is halved while the service refuses it.
        "batch" => batch: usize = 10, Integer(1..=2048);
        /// The most tokens in one text.
        "maxTokens" => max_tokens: usize = 512, Integer(64..=1_000_000);
        /// The price per million tokens.
        "price" => price: Option<TokenRates>, Section(TokenRates::embedding_keys);
    }
    extra {
        /// By key, the values that use an unset variable.
        unresolved: Map<String, Value>,
    }
}

/// The resolved settings of the knowledge base.
pub struct RagSettings {
    pub embedding: EmbeddingSource,
    pub vector_weight: f64,
    /// The tokens that each prompt may retrieve, if retrieval is automatic.
    pub auto_retrieval_tokens: Option<u64>,
    /// Where the local model is downloaded from.
    pub model_hub_url: String,
}

/// Which model makes the knowledge base's vectors.
pub enum EmbeddingSource {
    /// The local model, but only if it has been downloaded already.
    Auto,
    /// The local model, which is downloaded if need be.
    Local,
    Folder(PathBuf),
    Remote {
        model: Box<Model>,
        batch_size: usize,
        max_tokens: usize,
    },
    Off,
    /// The setting is wrong. That stops only the knowledge base, which reports this message when it is used.
    Unusable(Message),
}

impl RagSection {
    pub(super) fn resolve(self, model_registry: &ModelRegistry) -> RagSettings {
        let embedding = self
            .embedding
            .resolve(model_registry)
            .unwrap_or_else(|error| EmbeddingSource::Unusable(msg!("config-embedding-unusable").because(error)));
        let model_hub_url = model_registry.environment.get("HF_ENDPOINT").unwrap_or(DEFAULT_MODEL_HUB_URL);
        RagSettings {
            embedding,
            vector_weight: self.vector_weight,
            auto_retrieval_tokens: self.auto.then_some(self.budget),
            model_hub_url: model_hub_url.trim_end_matches('/').to_owned(),
        }
    }
}

impl EmbeddingSection {
    fn resolve(self, model_registry: &ModelRegistry) -> Result<EmbeddingSource> {
        if let Some(record) = self.unresolved.values().next() {
            bail!(unset_variable_error(record));
        }
        // When the whole section is written as text, that text arrives as the name but may be an address or a folder.
        let mut name = self.name.or(self.model);
        let base_url = self.base_url.or(name.take_if(|name| name.contains("://")));
        let folder = self.folder.or(name.take_if(|name| base_url.is_none() && name.starts_with(['/', '~', '.'])));
        if let Some(folder) = folder {
            return Ok(EmbeddingSource::Folder(model_registry.paths.absolute(&folder)));
        }
        let mut model = match (base_url, name) {
            (Some(url), name) => {
                let base_url = url.trim_end_matches('/').trim_end_matches("/embeddings").to_owned();
                let section = ModelSection { base_url: Some(base_url), api_key: self.api_key, ..Default::default() };
                model_registry.model_at_url(&section, name.as_deref().unwrap_or(DEFAULT_EMBEDDING_MODEL))?
            }
            (None, None) => return Ok(EmbeddingSource::Auto),
            (None, Some(name)) => match name.to_lowercase().as_str() {
                "auto" => return Ok(EmbeddingSource::Auto),
                "local" => return Ok(EmbeddingSource::Local),
                "off" => return Ok(EmbeddingSource::Off),
                _ => model_registry.resolve_by_name(&name, &ModelRegistry::demo_model())?,
            },
        };
        if let Some(price) = self.price {
            model.metadata.price = Some(TokenRates { output: Some(0.0), ..price });
        }
        Ok(EmbeddingSource::Remote { model: Box::new(model), batch_size: self.batch, max_tokens: self.max_tokens })
    }
}
