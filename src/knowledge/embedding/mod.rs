//! Turns text into vectors, with a remote service or a local model. Without either, no vector is ever made up.

mod bert;
pub mod download;
mod encoder;
mod local;
mod remote;
mod weights;

use std::sync::Arc;

use anyhow::{Result, bail, ensure};

pub use local::run_embedder_subprocess;
pub use remote::EmbeddingInputRejected;

use self::local::LocalEmbedder;
use self::remote::RemoteEmbedder;
use crate::config::{EmbeddingSource, Settings};
use crate::cost::EmbeddingSpend;
use crate::i18n::{Message, msg};

const MAX_DIMENSIONS: usize = 8192;

/// The embedding model that the settings name.
#[derive(Clone)]
pub enum Embedder {
    Local(Arc<LocalEmbedder>),
    Remote(Arc<RemoteEmbedder>),
}

impl Embedder {
    /// The error says why the settings give no usable embedder.
    pub fn from_settings(settings: &Settings, spend: &Arc<EmbeddingSpend>) -> Result<Self> {
        let default_dir = download::model_dir(&settings.paths);
        Ok(match &settings.rag.embedding {
            EmbeddingSource::Auto | EmbeddingSource::Local => {
                ensure!(download::is_complete(&default_dir), msg!("knowledge-no-embedder"));
                Self::Local(LocalEmbedder::open(default_dir)?.into())
            }
            EmbeddingSource::Folder(folder) => Self::Local(LocalEmbedder::open(folder.clone())?.into()),
            EmbeddingSource::Remote { model, batch_size, max_tokens } => {
                Self::Remote(RemoteEmbedder::new(model, *batch_size, *max_tokens, settings, spend.clone())?.into())
            }
            EmbeddingSource::Off => bail!(msg!("knowledge-embedding-off")),
            EmbeddingSource::Unusable(reason) => bail!(Message::from(reason)),
        })
    }

    /// Identifies the model. Vectors from embedders with different ids cannot be compared.
    pub fn id(&self) -> String {
        match self {
            Self::Local(local) => local.id.clone(),
            Self::Remote(service) => service.id.clone(),
        }
    }

    /// The most text that goes into one vector, leaving room for a heading.
    pub fn max_input_tokens(&self) -> usize {
        match self {
            Self::Local(local) => local.max_tokens,
            Self::Remote(service) => service.max_tokens,
        }
    }

    pub fn batch_size(&self) -> usize {
        match self {
            Self::Local(local) => local.batch_size(),
            Self::Remote(service) => service.batch_size(),
        }
    }

    /// Returns a unit vector for each text, or an empty one where the vector has no direction.
    pub async fn embed(&self, texts: Vec<String>) -> Result<Vec<Vec<f32>>> {
        let count = texts.len();
        let mut vectors = match self {
            Self::Local(local) => local.embed(&texts).await?,
            Self::Remote(service) => service.embed(&texts).await?,
        };
        ensure!(vectors.len() == count, msg!("knowledge-wrong-vector-count", vectors = vectors.len(), texts = count));
        let are_uniform =
            vectors.iter().all(|vector| vector.len() == vectors[0].len() && vector.len() <= MAX_DIMENSIONS);
        ensure!(are_uniform, msg!("knowledge-uneven-vectors"));
        for vector in &mut vectors {
            normalize(vector);
        }
        Ok(vectors)
    }
}

/// The translatable message of an error from [`Embedder::embed`].
pub fn error_message(error: &anyhow::Error) -> Message {
    match error.downcast_ref() {
        Some(EmbeddingInputRejected(message)) => message.clone(),
        None => Message::from(error),
    }
}

/// Scales a vector to length 1, or empties it if its length is zero or not finite.
fn normalize(vector: &mut Vec<f32>) {
    let length = vector.iter().map(|value| value * value).sum::<f32>().sqrt();
    if !length.is_normal() {
        vector.clear();
    }
    for value in vector {
        *value /= length;
    }
}
