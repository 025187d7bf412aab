//! The demo model: a script behind the ordinary provider interface, so the loop and the tools are real.
//! Its token usage is simulated, and is marked as such.

mod script;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use futures_util::stream::{self, StreamExt};

use self::script::DemoReply;
use super::{Provider, ProviderError, ReplyEnd, ReplyStream, StreamEvent};
use crate::config::{Paths, files, presets};
use crate::protocol::{ModelRequest, TokenUsage, ToolCall, UsageBasis};
use crate::text::tokens;

const SAMPLE: &str = include_str!("../../../assets/demo/cart.rs");
/// The name and the text of each sample document. They are written beside the sample file, into `documents/`.
const DOCUMENTS: [(&str, &str); 2] = [
    ("travel.md", include_str!("../../../assets/demo/documents/travel.md")),
    ("差旅制度.md", include_str!("../../../assets/demo/documents/travel.zh-CN.md")),
];
const CHUNK_CHARS: usize = 8;
const CHUNK_INTERVAL: Duration = Duration::from_millis(12);
const SLOW_CHUNK_INTERVAL: Duration = Duration::from_millis(90);
const CACHE_BLOCK_TOKENS: u64 = 64;

/// Streams scripted replies, with simulated rate limits and a simulated prompt cache.
pub struct DemoProvider {
    model_name: String,
    /// The scratch file that the script reads and edits.
    sample: PathBuf,
    sample_name: String,
    failures_so_far: AtomicU32,
    /// The simulated cache holds the previous prompt.
    previous_prompt_tokens: AtomicU64,
}

impl DemoProvider {
    pub fn new(model_name: &str, paths: &Paths) -> Self {
        let sample = paths.demo_scratch_dir().join("cart.rs");
        let sample_name = paths.display_with_tilde(&sample);
        Self::with_sample(model_name.to_owned(), sample, sample_name)
    }

    fn with_sample(model_name: String, sample: PathBuf, sample_name: String) -> Self {
        Self {
            model_name,
            sample,
            sample_name,
            failures_so_far: AtomicU32::new(0),
            previous_prompt_tokens: AtomicU64::new(0),
        }
    }

    fn reply_events(&self, request: &ModelRequest, reply: DemoReply) -> Result<Vec<StreamEvent>, ProviderError> {
        if self.failures_so_far.fetch_add(1, Ordering::Relaxed) < reply.failures {
            let error = ProviderError::from_status(429, "simulated rate limit", presets::generic());
            return Err(ProviderError { retry_after: Some(Duration::from_secs(1)), ..error });
        }
        self.failures_so_far.store(0, Ordering::Relaxed);
        if reply.cache_is_cold {
            self.previous_prompt_tokens.store(0, Ordering::Relaxed);
        }
        if reply.needs_fresh_sample {
            files::write_private_atomically(&self.sample, SAMPLE.as_bytes()).map_err(ProviderError::fatal)?;
        }
        if reply.needs_documents {
            for (name, text) in DOCUMENTS {
                let path = self.sample.with_file_name(script::DOCUMENTS_FOLDER).join(name);
                files::write_private_atomically(&path, text.as_bytes()).map_err(ProviderError::fatal)?;
            }
        }
        let mut calls = Vec::new();
        let mut output_tokens = tokens::estimate(&reply.reasoning) + tokens::estimate(&reply.text);
        for (tool, arguments) in reply.calls {
            let call = ToolCall::new(&format!("demo_{:08x}", fastrand::u32(..)), &tool, arguments);
            output_tokens += tokens::estimate(&call.arguments);
            calls.push(call);
        }

        let mut events = Vec::new();
        for text in split_into_chunks(&reply.reasoning) {
            events.push(StreamEvent::Reasoning { text, field: "reasoning_content" });
        }
        for text in split_into_chunks(&reply.text) {
            events.push(StreamEvent::Text(text));
        }
        events.push(StreamEvent::Usage(self.simulate_usage(request, output_tokens), UsageBasis::Simulated));
        events.push(StreamEvent::Finished(ReplyEnd { calls, ..Default::default() }));
        Ok(events)
    }

    fn simulate_usage(&self, request: &ModelRequest, output: u64) -> TokenUsage {
        let prompt = tokens::of_request(request).tokens();
        let previous = self.previous_prompt_tokens.swap(prompt, Ordering::Relaxed);
        let cache_read = if previous <= prompt { previous - previous % CACHE_BLOCK_TOKENS } else { 0 };
        TokenUsage { input: prompt - cache_read, cache_read, output, ..TokenUsage::default() }
    }
}

impl Provider for DemoProvider {
    fn request_body(&self, _: &ModelRequest) -> Vec<u8> {
        b"The demo model is a script, so nothing is sent anywhere.".to_vec()
    }

    fn for_new_conversation(&self) -> Arc<dyn Provider> {
        Arc::new(Self::with_sample(self.model_name.clone(), self.sample.clone(), self.sample_name.clone()))
    }

    fn stream(&self, request: &ModelRequest) -> ReplyStream {
        let reply = script::next_reply(&request.messages, &self.model_name, &self.sample_name);
        let interval = if reply.slow { SLOW_CHUNK_INTERVAL } else { CHUNK_INTERVAL };
        let items = match self.reply_events(request, reply) {
            Ok(events) => events.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        };
        let paced = stream::iter(items).then(move |item| async move {
            tokio::time::sleep(interval).await;
            item
        });
        paced.boxed()
    }
}

fn split_into_chunks(text: &str) -> Vec<String> {
    text.chars().collect::<Vec<_>>().chunks(CHUNK_CHARS).map(String::from_iter).collect()
}
