//! Turns the bytes of a streamed response into [`StreamEvent`]s. Each API supplies only an [`ApiEventParser`].

use std::collections::VecDeque;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use reqwest::Response;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{Instant, timeout, timeout_at};

use super::body_reader::BodyReader;
use super::http::root_cause;
use super::request_log::RequestLog;
use super::sse::SseDecoder;
use super::think_tags::ThinkTagSplitter;
use super::tool_calls::is_cut_off;
use super::{ProviderError, ReplyEnd, ReplyStream, StreamEvent};
use crate::config::presets::ProviderPreset;
use crate::i18n::msg;
use crate::text::{format, one_line, width};

/// How long to wait for the usage after the stop reason, and for the end of the body after the last event.
const TRAILER_TIMEOUT: Duration = Duration::from_secs(3);

/// This is far more than the text of any reply, because each token comes wrapped in some hundreds of bytes.
const MAX_STREAM_BYTES: usize = 512 << 20;
const MAX_EXCERPT_COLUMNS: usize = 120;
/// The last event of Chat Completions, which gateways also send in the other APIs.
const DONE: &str = "[DONE]";

/// Parses the events of one API. It does no I/O.
pub trait ApiEventParser: Send {
    /// Parses the data of one server-sent event, and appends what it means to `events`.
    fn parse_event(&mut self, data: &str, events: &mut Vec<StreamEvent>) -> Result<(), StreamEventError>;

    /// Parses the body from a server that did not stream. Returns false if it is not a reply in this API.
    fn parse_unstreamed_body(&mut self, body: Value, events: &mut Vec<StreamEvent>) -> bool;

    /// Why the reply stopped, once the server has said. Some gateways never do.
    fn stop_reason(&self) -> Option<&str>;

    /// Whether the API's last event has come.
    fn is_done(&self) -> bool;

    fn finish(&mut self, hit_output_limit: bool) -> ReplyEnd;
}

/// Why an event could not be parsed into part of a reply.
pub enum StreamEventError {
    /// The event is an error object, although the status of the response was 200.
    ServerError(Value),
    InvalidJson(serde_json::Error),
}

pub fn parse_json<T: DeserializeOwned>(data: &str) -> Result<T, StreamEventError> {
    serde_json::from_str(data).map_err(StreamEventError::InvalidJson)
}

/// Decodes one response, and checks that it is a complete reply. It does no I/O.
pub struct ReplyDecoder {
    sse: SseDecoder,
    parser: Box<dyn ApiEventParser>,
    preset: &'static ProviderPreset,
    think_tags: ThinkTagSplitter,
    saw_event: bool,
    saw_done: bool,
    total_bytes: usize,
}

impl ReplyDecoder {
    pub fn new(parser: Box<dyn ApiEventParser>, preset: &'static ProviderPreset) -> Self {
        Self {
            sse: SseDecoder::default(),
            parser,
            preset,
            think_tags: ThinkTagSplitter::default(),
            saw_event: false,
            saw_done: false,
            total_bytes: 0,
        }
    }

    pub fn push(&mut self, bytes: &[u8], events: &mut Vec<StreamEvent>) -> Result<(), ProviderError> {
        self.total_bytes += bytes.len();
        if self.total_bytes > MAX_STREAM_BYTES {
            let limit = format::bytes(MAX_STREAM_BYTES as u64);
            return Err(ProviderError::fatal(msg!("provider-reply-too-large", limit = limit)));
        }
        for data in self.sse.push(bytes)? {
            self.handle_event(&data, events)?;
        }
        Ok(())
    }

    /// Ends the reply with [`StreamEvent::Finished`] or an error. Call it when no more bytes will come.
    pub fn finish(&mut self, events: &mut Vec<StreamEvent>) -> Result<(), ProviderError> {
        for data in self.sse.finish() {
            // An incomplete last event only shows where the stream was cut, so it is not reported as broken.
            if data == DONE || serde_json::from_str::<serde::de::IgnoredAny>(&data).is_ok() {
                self.handle_event(&data, events)?;
            }
        }
        let body = self.sse.non_sse_text();
        if !self.saw_event && !body.is_empty() {
            let parsed: Value = serde_json::from_str(&body).unwrap_or_default();
            if !parsed["error"].is_null() {
                return Err(ProviderError::from_stream_error(&parsed["error"], self.preset));
            }
            let mut whole_reply = Vec::new();
            if !self.parser.parse_unstreamed_body(parsed, &mut whole_reply) {
                return Err(ProviderError::fatal(msg!("provider-not-a-reply", excerpt = excerpt(&body))));
            }
            self.pass_on(whole_reply, events);
            self.saw_done = true;
        }
        self.think_tags.finish(events);
        let end = match self.parser.stop_reason().map(is_output_limit) {
            Some(hit_output_limit) => self.parser.finish(hit_output_limit?),
            None => {
                // A gateway also ends the stream properly when its own source broke off, which half a call gives away.
                let end = self.parser.finish(false);
                if !self.is_done() || end.calls.iter().any(is_cut_off) {
                    return Err(ProviderError::broken_stream(msg!("provider-stream-ended-early")));
                }
                end
            }
        };
        events.push(StreamEvent::Finished(end));
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.saw_done || self.parser.is_done()
    }

    fn handle_event(&mut self, data: &str, events: &mut Vec<StreamEvent>) -> Result<(), ProviderError> {
        self.saw_event = true;
        self.saw_done |= data == DONE;
        if self.is_done() || matches!(data, "ping" | "keep-alive" | "null") {
            return Ok(());
        }
        let mut parsed = Vec::new();
        let result = self.parser.parse_event(data, &mut parsed);
        self.pass_on(parsed, events);
        result.map_err(|error| match error {
            StreamEventError::ServerError(error) => ProviderError::from_stream_error(&error, self.preset),
            StreamEventError::InvalidJson(error) => {
                let message = msg!("provider-broken-event", cause = error.to_string(), excerpt = excerpt(data));
                ProviderError::broken_stream(message)
            }
        })
    }

    fn pass_on(&mut self, parsed: Vec<StreamEvent>, events: &mut Vec<StreamEvent>) {
        for event in parsed {
            self.think_tags.push(event, events);
        }
    }
}

/// Whether the output limit ended the reply. It is an error if the reason means that the reply cannot be used.
fn is_output_limit(stop_reason: &str) -> Result<bool, ProviderError> {
    // Gemini adds its own reason, as in `content_filter: RECITATION`.
    let (kind, detail) = stop_reason.split_once(':').unwrap_or((stop_reason, ""));
    match kind.trim().to_lowercase().as_str() {
        "error" | "network_error" | "insufficient_system_resource" | "abort" => {
            Err(ProviderError::broken_stream(msg!("provider-reply-aborted", reason = excerpt(stop_reason))))
        }
        "content_filter" | "sensitive" | "refusal" => Err(ProviderError::filtered(&excerpt(detail))),
        // Some gateways pass Gemini's reason on by itself.
        "safety" | "recitation" | "prohibited_content" => Err(ProviderError::filtered(&excerpt(kind))),
        "function_call_filter" | "malformed_function_call" => Err(ProviderError::malformed_call(&excerpt(stop_reason))),
        other => Ok(matches!(other, "length" | "max_tokens" | "max_output_tokens" | "model_context_window_exceeded")),
    }
}

/// Streams the events of a response whose headers have arrived.
pub fn read_reply(response: Response, decoder: ReplyDecoder, log: Option<RequestLog>) -> ReplyStream {
    let body = Some(BodyReader::start(response));
    let reader = ReplyStreamReader { body, decoder, log, ready: VecDeque::new(), trailer_deadline: None };
    stream::unfold(reader, ReplyStreamReader::next).boxed()
}

struct ReplyStreamReader {
    /// `None` once the reply has finished or failed.
    body: Option<BodyReader>,
    decoder: ReplyDecoder,
    log: Option<RequestLog>,
    /// What has been decoded but not yet yielded.
    ready: VecDeque<Result<StreamEvent, ProviderError>>,
    /// Set once the stop reason has come, so that a server that keeps the stream open cannot hold up the turn.
    trailer_deadline: Option<Instant>,
}

impl ReplyStreamReader {
    async fn next(mut self) -> Option<(Result<StreamEvent, ProviderError>, Self)> {
        while self.ready.is_empty() {
            let body = self.body.take()?;
            self.read_more(body).await;
        }
        self.ready.pop_front().map(|item| (item, self))
    }

    async fn read_more(&mut self, body: BodyReader) {
        let mut events = Vec::new();
        let result = self.decode_next_chunk(body, &mut events).await;
        if self.decoder.parser.stop_reason().is_some() && (self.trailer_deadline.is_none() || !events.is_empty()) {
            self.trailer_deadline = Some(Instant::now() + TRAILER_TIMEOUT);
        }
        if events.is_empty() && result.is_ok() {
            events.push(StreamEvent::KeepAlive);
        }
        self.ready.extend(events.into_iter().map(Ok));
        if let Err(error) = result {
            if let Some(log) = &self.log {
                // What has streamed so far is the conversation, so only a body that is not SSE is logged.
                let body = self.decoder.sse.non_sse_text();
                log.failure(&error, if body.is_empty() { None } else { Some(&body) });
            }
            self.ready.push_back(Err(error));
        }
    }

    /// Puts `body` back into `self` only if there is more to read.
    async fn decode_next_chunk(
        &mut self,
        mut body: BodyReader,
        events: &mut Vec<StreamEvent>,
    ) -> Result<(), ProviderError> {
        let chunk = match self.trailer_deadline {
            Some(deadline) => timeout_at(deadline, body.chunk()).await.unwrap_or(Ok(None)),
            None => body.chunk().await,
        };
        let bytes = match chunk {
            Ok(Some(bytes)) => bytes,
            Err(error) if self.decoder.parser.stop_reason().is_none() => {
                let message = msg!("provider-connection-broke", cause = root_cause(&error));
                return Err(ProviderError::broken_stream(message));
            }
            Ok(None) | Err(_) => return self.decoder.finish(events),
        };
        self.decoder.push(&bytes, events)?;
        if self.decoder.is_done() {
            // Reading the body to its end lets the next request reuse the connection.
            tokio::spawn(timeout(TRAILER_TIMEOUT, async move { while let Ok(Some(_)) = body.chunk().await {} }));
            return self.decoder.finish(events);
        }
        self.body = Some(body);
        Ok(())
    }
}

/// The greatest of the numbers at these JSON pointers.
pub fn token_count(usage: &Value, pointers: &[&str]) -> Option<u64> {
    // This is far above any real count, and low enough that a sum of counts cannot overflow.
    const MAX_TOKENS: u64 = 1 << 32;
    pointers.iter().filter_map(|pointer| usage.pointer(pointer)?.as_f64()).map(|n| (n as u64).min(MAX_TOKENS)).max()
}

fn excerpt(text: &str) -> String {
    width::truncate(&one_line(text), MAX_EXCERPT_COLUMNS).into_owned()
}

/// Decodes a whole response, fed in chunks whose sizes `chunk_size` chooses.
#[cfg(test)]
pub fn decode_in_chunks(
    parser: impl ApiEventParser + 'static,
    stream: &[u8],
    mut chunk_size: impl FnMut() -> usize,
) -> Result<Vec<StreamEvent>, ProviderError> {
    let mut decoder = ReplyDecoder::new(Box::new(parser), crate::config::presets::generic());
    let mut events = Vec::new();
    let mut rest = stream;
    while !rest.is_empty() {
        let (chunk, after) = rest.split_at(chunk_size().min(rest.len()));
        decoder.push(chunk, &mut events)?;
        rest = after;
    }
    decoder.finish(&mut events)?;
    Ok(events)
}
