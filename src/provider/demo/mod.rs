//! The demo model: a script behind the ordinary provider interface, so the loop and the tools are real.
//! Its usage is simulated and says so.

mod script;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use futures_util::stream::{self, StreamExt};

use self::script::Line;
use super::{Ending, Piece, Pieces, Provider, ProviderError};
use crate::config::{Places, files, presets};
use crate::protocol::{Basis, Request, ToolCall, Usage};
use crate::text::tokens;

const SAMPLE: &str = include_str!("../../../assets/demo/cart.rs");
const PIECE_CHARS: usize = 8;
const PIECE_INTERVAL: Duration = Duration::from_millis(12);
const SLOW_PIECE_INTERVAL: Duration = Duration::from_millis(90);
const CACHE_BLOCK_TOKENS: u64 = 64;

pub struct Demo {
    sample: PathBuf,
    sample_name: String,
    failures_so_far: AtomicU32,
    /// The simulated cache holds the previous prompt.
    previous_prompt: AtomicU64,
}

impl Demo {
    pub fn new(places: &Places) -> Self {
        let sample = places.demo_scratch().join("cart.rs");
        let sample_name = places.with_tilde(&sample);
        Self { sample, sample_name, failures_so_far: AtomicU32::new(0), previous_prompt: AtomicU64::new(0) }
    }

    fn answer(&self, request: &Request, line: Line) -> Result<Vec<Piece>, ProviderError> {
        let Line { reasoning, text, calls, failures, needs_fresh_sample, cold, .. } = line;
        if self.failures_so_far.fetch_add(1, Ordering::Relaxed) < failures {
            let error = ProviderError::from_status(429, "simulated rate limit", presets::plain());
            return Err(ProviderError { retry_after: Some(Duration::from_secs(1)), ..error });
        }
        self.failures_so_far.store(0, Ordering::Relaxed);
        if cold {
            self.previous_prompt.store(0, Ordering::Relaxed);
        }
        if needs_fresh_sample {
            files::replace_private(&self.sample, SAMPLE.as_bytes())
                .map_err(|error| ProviderError::fatal(format!("{error:#}")))?;
        }
        let call = |(tool, arguments): (String, _)| {
            ToolCall::new(&format!("demo_{:08x}", fastrand::u32(..)), &tool, arguments)
        };
        let calls: Vec<_> = calls.into_iter().map(call).collect();
        let written = [&*reasoning, &*text].into_iter().chain(calls.iter().map(|call| &*call.arguments));
        let usage = self.simulate_usage(request, written.map(tokens::estimate).sum());

        let thinking = split(&reasoning).into_iter().map(|text| Piece::Reasoning { text, field: "reasoning_content" });
        let ending = [Piece::Usage(usage, Basis::Simulated), Piece::Finished(Ending { calls, ..Default::default() })];
        Ok(thinking.chain(split(&text).into_iter().map(Piece::Text)).chain(ending).collect())
    }

    fn simulate_usage(&self, request: &Request, output: u64) -> Usage {
        let prompt = tokens::of_request(request).tokens();
        let previous = self.previous_prompt.swap(prompt, Ordering::Relaxed);
        let cache_read = if previous <= prompt { previous - previous % CACHE_BLOCK_TOKENS } else { 0 };
        Usage { input: prompt - cache_read, cache_read, output, ..Usage::default() }
    }
}

impl Provider for Demo {
    fn body(&self, _: &Request) -> Vec<u8> {
        b"The demo model is a script, so nothing is sent anywhere.".to_vec()
    }

    fn sibling(&self) -> Arc<dyn Provider> {
        let (sample, sample_name) = (self.sample.clone(), self.sample_name.clone());
        Arc::new(Self { sample, sample_name, failures_so_far: AtomicU32::new(0), previous_prompt: AtomicU64::new(0) })
    }

    fn stream(&self, request: &Request) -> Pieces {
        let line = script::next_line(&request.messages, &self.sample_name);
        let interval = if line.slow { SLOW_PIECE_INTERVAL } else { PIECE_INTERVAL };
        let items = self
            .answer(request, line)
            .map_or_else(|error| vec![Err(error)], |pieces| pieces.into_iter().map(Ok).collect());
        let paced = stream::iter(items).then(move |item| async move {
            tokio::time::sleep(interval).await;
            item
        });
        paced.boxed()
    }
}

fn split(text: &str) -> Vec<String> {
    text.chars().collect::<Vec<_>>().chunks(PIECE_CHARS).map(String::from_iter).collect()
}
