//! A sentence embedder of the BERT family: it tokenises texts, runs the encoder on batches of them, and pools.
//!
//! Four fifths of a multilingual model is its table of word embeddings. That table stays in the memory-mapped file,
//! and only the rows that a text needs are read.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use rayon::prelude::*;
use serde_json::Value;
use tokenizers::{Tokenizer, TruncationParams};

use super::encoder::{Encoder, EncoderConfig, add_to};
use super::weights::Weights;
use crate::i18n::{Context, msg};

const WORD_EMBEDDINGS: &str = "embeddings.word_embeddings.weight";
const POSITION_EMBEDDINGS: &str = "embeddings.position_embeddings.weight";
const TOKEN_TYPE_EMBEDDINGS: &str = "embeddings.token_type_embeddings.weight";
/// Short texts share a pass over the weights, up to this many tokens. More would only take more memory.
const MAX_BATCH_TOKENS: usize = 256;

/// A loaded model and its tokenizer.
pub struct BertModel {
    tokenizer: Tokenizer,
    weights: Weights,
    width: usize,
    /// The embedding of the first token type is already added to these.
    position_embeddings: Vec<f32>,
    encoder: Encoder,
    /// Whether a text's vector is that of its first token. Otherwise it is the mean over all tokens.
    uses_cls_pooling: bool,
}

/// Reads a JSON file of the model. A missing or broken file gives null.
pub fn read_json_or_null(folder: &Path, name: &str) -> Value {
    std::fs::read(folder.join(name)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
}

impl BertModel {
    pub fn load(folder: &Path) -> Result<Self> {
        let config = read_json_or_null(folder, "config.json");
        ensure!(config["model_type"] == "bert", msg!("knowledge-not-bert"));
        let count = |key: &str| {
            let count = config[key].as_u64().with_context(|| msg!("knowledge-config-lacks-key", key = key))?;
            anyhow::Ok(count as usize)
        };
        let weights = Weights::open(folder)?;
        let [_, width] = weights.matrix_shape(WORD_EMBEDDINGS)?;
        let [positions, _] = weights.matrix_shape(POSITION_EMBEDDINGS)?;
        let tokenizer = load_tokenizer(folder, count("max_position_embeddings")?.min(positions))?;
        let encoder_config = EncoderConfig {
            width,
            layers: count("num_hidden_layers")?,
            heads: count("num_attention_heads")?,
            layer_norm_epsilon: config["layer_norm_eps"].as_f64().unwrap_or(1e-12) as f32,
        };
        Ok(Self {
            tokenizer,
            width,
            position_embeddings: load_position_embeddings(&weights, positions, width)?,
            encoder: Encoder::load(&weights, encoder_config)?,
            uses_cls_pooling: read_json_or_null(folder, "1_Pooling/config.json")["pooling_mode_cls_token"] == true,
            weights,
        })
    }

    /// Returns a vector for each text. The work is shared among the threads of the current rayon pool.
    pub fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let tokenised: Vec<_> = texts.iter().map(|text| self.tokenise(text)).collect::<Result<_>>()?;
        let batches = split_into_batches(&tokenised);
        let results: Vec<_> = batches.par_iter().with_max_len(1).map(|batch| self.embed_batch(batch)).collect();
        Ok(results.into_iter().collect::<Result<Vec<_>>>()?.concat())
    }

    fn tokenise(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.tokenizer.encode(text, true).map_err(|error| anyhow!(error))?.get_ids().to_vec())
    }

    fn embed_batch(&self, texts: &[Vec<u32>]) -> Result<Vec<Vec<f32>>> {
        let mut hidden = Vec::new();
        for token_ids in texts {
            for (id, position) in token_ids.iter().zip(self.position_embeddings.chunks(self.width)) {
                let word = self.weights.read_row(WORD_EMBEDDINGS, *id as usize)?;
                let mut embedding = word.with_context(|| msg!("knowledge-wrong-tokenizer"))?;
                add_to(&mut embedding, position);
                hidden.extend(embedding);
            }
        }
        let lengths: Vec<_> = texts.iter().map(Vec::len).filter(|length| *length > 0).collect();
        self.encoder.forward(&mut hidden, &lengths)?;
        let mut rows = hidden.chunks(self.width);
        let pool_next = |token_ids: &Vec<u32>| self.pool(&rows.by_ref().take(token_ids.len()).collect::<Vec<_>>());
        Ok(texts.iter().map(pool_next).collect())
    }

    /// Makes a text's vector from those of its tokens. A text without tokens gets zeros.
    fn pool(&self, tokens: &[&[f32]]) -> Vec<f32> {
        let count = if self.uses_cls_pooling { 1 } else { tokens.len().max(1) };
        let mut sums = vec![0.0; self.width];
        for token in tokens.iter().take(count) {
            add_to(&mut sums, token);
        }
        sums.into_iter().map(|sum| sum / count as f32).collect()
    }
}

fn load_tokenizer(folder: &Path, max_tokens: usize) -> Result<Tokenizer> {
    let mut tokenizer: Tokenizer = std::fs::read_to_string(folder.join("tokenizer.json"))?
        .parse()
        .map_err(|error| anyhow!("tokenizer.json: {error}"))?;
    let truncation = TruncationParams { max_length: max_tokens, ..Default::default() };
    tokenizer.with_padding(None).with_truncation(Some(truncation)).map_err(|error| anyhow!(error))?;
    Ok(tokenizer)
}

fn load_position_embeddings(weights: &Weights, positions: usize, width: usize) -> Result<Vec<f32>> {
    let [types, _] = weights.matrix_shape(TOKEN_TYPE_EMBEDDINGS)?;
    let token_types = weights.read(TOKEN_TYPE_EMBEDDINGS, types * width)?;
    let mut embeddings = weights.read(POSITION_EMBEDDINGS, positions * width)?;
    for position in embeddings.chunks_mut(width) {
        add_to(position, &token_types[..width]);
    }
    Ok(embeddings)
}

/// Groups consecutive texts. One that is longer than a batch stands alone.
fn split_into_batches(texts: &[Vec<u32>]) -> Vec<&[Vec<u32>]> {
    let mut batches = Vec::new();
    let mut start = 0;
    let mut tokens = 0;
    for (index, text) in texts.iter().enumerate() {
        if tokens > 0 && tokens + text.len() > MAX_BATCH_TOKENS {
            batches.push(&texts[start..index]);
            start = index;
            tokens = 0;
        }
        tokens += text.len();
    }
    batches.push(&texts[start..]);
    batches
}
