//! Embeds text through an OpenAI-compatible `/embeddings` endpoint, and records what that costs.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use reqwest::Method;
use serde_json::{Value, json};

use crate::config::{Model, ProviderEndpoint, Settings, WireApi};
use crate::cost::{CostBudget, EmbeddingSpend};
use crate::i18n::{Context, Message, msg};
use crate::protocol::{CostCaps, RequestPurpose, RequestRecord, TokenUsage, UsageBasis, UsageTotal};
use crate::provider::{HttpClient, ProviderError, retry};
use crate::session::now;
use crate::sorting::CompactSort;
use crate::text::redact::Secrets;
use crate::text::tokens;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_RETRIES: u32 = 3;

/// An embedding service. Its requests are retried, and count towards the daily cost cap.
pub struct RemoteEmbedder {
    pub id: String,
    pub max_tokens: usize,
    model: Model,
    http: HttpClient,
    /// It starts as configured, and shrinks if the service refuses that many texts at once.
    batch_size: AtomicUsize,
    embedding_spend: Arc<EmbeddingSpend>,
    caps: CostCaps,
    max_retries: u32,
    secrets: Secrets,
}

/// The service refused this text, and may well accept another.
#[derive(Debug)]
pub struct EmbeddingInputRejected(pub Message);

impl std::fmt::Display for EmbeddingInputRejected {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for EmbeddingInputRejected {}

impl RemoteEmbedder {
    pub fn new(
        model: &Model,
        batch_size: usize,
        max_tokens: usize,
        settings: &Settings,
        embedding_spend: Arc<EmbeddingSpend>,
    ) -> Result<Self> {
        let endpoint = model.endpoint.clone().with_context(|| msg!("knowledge-no-embedding-service"))?;
        Ok(Self {
            id: format!("{} at {}", model.name, endpoint.base_url.host_str().unwrap_or_default()),
            max_tokens,
            model: model.clone(),
            http: HttpClient::for_endpoint(&ProviderEndpoint { api: WireApi::Chat, ..endpoint }),
            batch_size: batch_size.into(),
            embedding_spend,
            caps: CostCaps { turn: None, session: None, ..settings.limits.cost_caps },
            max_retries: settings.limits.max_retries.min(MAX_RETRIES),
            secrets: settings.secrets.clone(),
        })
    }

    pub fn batch_size(&self) -> usize {
        self.batch_size.load(Ordering::Relaxed)
    }

    /// Services seldom say how many texts they take at once, so a batch that is refused is halved.
    pub async fn embed(&self, mut texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let mut vectors = Vec::new();
        let mut batch_size = self.batch_size();
        let mut was_halved = false;
        let mut attempt = 0;
        while !texts.is_empty() {
            self.check_daily_cap()?;
            let (batch, rest) = texts.split_at(batch_size.min(texts.len()));
            let error = match self.request(batch).await {
                Ok(response) => {
                    vectors.extend(parse_vectors(&response, batch.len())?);
                    texts = rest;
                    attempt = 0;
                    continue;
                }
                Err(error) => error,
            };
            attempt += 1;
            if matches!(error.status, Some(400 | 413 | 422)) {
                if batch.len() <= 1 {
                    return Err(EmbeddingInputRejected(self.failure_message(error)).into());
                }
                batch_size = batch.len() / 2;
                was_halved = true;
                continue;
            }
            match retry::retry_delay(&error, attempt, fastrand::f64()) {
                Some(delay) if attempt <= self.max_retries => tokio::time::sleep(delay).await,
                Some(_) | None => bail!(self.failure_message(error)),
            }
        }
        if was_halved {
            // Every text was accepted in smaller batches, so the size of the batch was the problem.
            self.batch_size.store(batch_size, Ordering::Relaxed);
        }
        Ok(vectors)
    }

    fn check_daily_cap(&self) -> Result<()> {
        if self.caps.day.is_some() {
            let nothing = UsageTotal::default();
            let today = self.embedding_spend.total_today(now());
            CostBudget::new(self.caps).check([&nothing, &nothing, &today]).map_err(|message| anyhow!(message))?;
        }
        Ok(())
    }

    fn failure_message(&self, error: ProviderError) -> Message {
        msg!("knowledge-embedder-failed", embedder = &self.id, cause = self.secrets.redact_message(error.message))
    }

    /// Sends one batch and records its cost.
    async fn request(&self, texts: &[String]) -> Result<Value, ProviderError> {
        let body = json!({"model": self.model.name, "input": texts});
        let time = now();
        let response = self.http.request_json(Method::POST, "embeddings", Some(&body), REQUEST_TIMEOUT).await?;
        let usage = &response["usage"];
        let (input, basis) = match usage["prompt_tokens"].as_u64().or(usage["total_tokens"].as_u64()) {
            Some(reported) => (reported, UsageBasis::Reported),
            None => (texts.iter().map(|text| tokens::estimate(text)).sum(), UsageBasis::Estimated),
        };
        let record = RequestRecord {
            purpose: RequestPurpose::Embedding,
            basis,
            ..self.model.request_record(TokenUsage { input, ..TokenUsage::default() }, time)
        };
        self.embedding_spend.record(time, record);
        Ok(response)
    }
}

fn parse_vectors(response: &Value, count: usize) -> Result<Vec<Vec<f32>>> {
    let mut items: Vec<_> = response["data"].as_array().into_iter().flatten().collect();
    items.compact_sort_by_key(|item| item["index"].as_u64());
    let vectors: Option<Vec<_>> = items.into_iter().map(parse_vector).collect();
    vectors.filter(|vectors| vectors.len() == count).with_context(|| msg!("knowledge-response-lacks-vectors"))
}

fn parse_vector(item: &Value) -> Option<Vec<f32>> {
    item["embedding"].as_array()?.iter().map(|value| Some(value.as_f64()? as f32)).collect()
}
