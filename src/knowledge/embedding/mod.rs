//! Text to vectors, by a service or by a model on this machine. There is no other way: no vector is ever made up.

mod bert;
pub mod download;
mod local;
mod service;

use std::sync::Arc;

use anyhow::{Result, bail, ensure};

pub use local::serve;
pub use service::Refused;

use self::local::Local;
use self::service::Service;
use crate::config::{Embedding, Settings};
use crate::cost::Tab;
use crate::process::blocking;

#[derive(Clone)]
pub enum Embedder {
    Local(Arc<Local>),
    Service(Arc<Service>),
}

impl Embedder {
    /// The error says why there is none.
    pub fn of(settings: &Settings, tab: &Arc<Tab>) -> Result<Self> {
        let usual = download::folder(&settings.places);
        Ok(match &settings.rag.embedding {
            Embedding::Auto | Embedding::Local if download::is_complete(&usual) => {
                Self::Local(Local::at(usual)?.into())
            }
            Embedding::Auto | Embedding::Local => {
                bail!("there is no embedder; `deepthink-tui rag download` gets the local one, or set `rag.embedding`")
            }
            Embedding::Folder(folder) => Self::Local(Local::at(folder.clone())?.into()),
            Embedding::Service { model, batch, max_tokens } => {
                Self::Service(Service::new(model, *batch, *max_tokens, settings, tab.clone())?.into())
            }
            Embedding::Off => bail!("`rag.embedding` is off"),
            Embedding::Unusable(why) => bail!("{why}"),
        })
    }

    /// Vectors under two of these cannot be compared.
    pub fn id(&self) -> String {
        match self {
            Self::Local(local) => local.id.clone(),
            Self::Service(service) => service.id.clone(),
        }
    }

    /// The most text for one vector, with room for a heading.
    pub fn piece_tokens(&self) -> usize {
        match self {
            Self::Local(local) => local.max_tokens,
            Self::Service(service) => service.max_tokens,
        }
    }

    pub fn batch(&self) -> usize {
        match self {
            // So that a question never waits long behind an ingest.
            Self::Local(_) => 1,
            Self::Service(service) => service.batch(),
        }
    }

    /// One for each text, of length 1, or empty where it would have no direction.
    pub async fn embed(&self, texts: Vec<String>) -> Result<Vec<Vec<f32>>> {
        let count = texts.len();
        let mut vectors = match self.clone() {
            Self::Local(local) => blocking(move || local.embed(&texts)).await?,
            Self::Service(service) => service.embed(&texts).await?,
        };
        ensure!(vectors.len() == count, "the embedder gave {} vectors for {count} texts", vectors.len());
        ensure!(
            vectors.iter().all(|it| it.len() == vectors[0].len() && it.len() <= 8192),
            "the embedder's vectors are uneven or too long"
        );
        for vector in &mut vectors {
            let length = vector.iter().map(|value| value * value).sum::<f32>().sqrt();
            vector.retain(|_| length.is_normal());
            vector.iter_mut().for_each(|value| *value /= length);
        }
        Ok(vectors)
    }
}
