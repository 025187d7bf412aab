//! One interface to every model API. A provider makes a single attempt; the agent does the waiting and retrying.

mod body_reader;
mod chat;
mod demo;
pub mod discovery;
mod encode;
mod error;
mod extra_body;
mod gemini_cache;
mod http;
pub mod key_command;
mod messages;
mod overflow;
pub mod price_list;
mod probe;
mod remote;
mod request_log;
mod responses;
pub mod retry;
mod sse;
mod stream;
mod think_tags;
mod tool_calls;
mod workarounds;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use serde_json::Value;

pub use error::{ProviderError, ProviderErrorKind};
pub use http::{HttpClient, root_cause};
pub use probe::ModelProbe;
pub use tool_calls::has_tool_call_markup;

use crate::config::{Model, Paths};
use crate::i18n::Message;
use crate::protocol::{ModelRequest, Money, TokenUsage, ToolCall, UsageBasis};

/// The events of one reply, as they arrive.
pub type ReplyStream = BoxStream<'static, Result<StreamEvent, ProviderError>>;

/// Sends requests to one model, whether on a server or the built-in demo.
pub trait Provider: Send + Sync {
    /// Sends the request. The stream ends after [`StreamEvent::Finished`] or an error, and dropping it disconnects.
    fn stream(&self, request: &ModelRequest) -> ReplyStream;

    /// The bytes that [`Self::stream`] would send for this request.
    fn request_body(&self, request: &ModelRequest) -> Vec<u8>;

    /// A provider that shares the connections of this one, but none of its per-conversation state.
    fn for_new_conversation(&self) -> Arc<dyn Provider>;

    /// Does slow set-up ahead of the first request.
    fn warm_up(&self) {}

    /// Deletes whatever the provider has stored on the server.
    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}

/// Something that has come of a reply.
#[derive(Clone, Debug, PartialEq)]
pub enum StreamEvent {
    /// More of the model's reasoning. `field` names the JSON field that carried it, in which it must be sent back.
    Reasoning {
        text: String,
        field: &'static str,
    },
    Text(String),
    /// More of a tool call's arguments; the whole call comes with `Finished`.
    ToolCallDelta {
        tool: String,
        text: String,
    },
    /// The model has begun to think, and may show nothing of it for a long time.
    ReasoningStarted,
    /// The server sent something that adds nothing to the reply. It can do so for ever, so this is not progress.
    KeepAlive,
    /// The tokens used so far. It replaces any earlier count. An estimated one lacks output that is still to come.
    Usage(TokenUsage, UsageBasis),
    /// What the service says that the request cost.
    ReportedCost(Money),
    /// A cache object of this many tokens was made for the request, and is billed apart from it.
    CacheObjectCreated(u64),
    Warning(Message),
    Finished(ReplyEnd),
}

/// What is known only once a reply is complete.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReplyEnd {
    pub calls: Vec<ToolCall>,
    pub hit_output_limit: bool,
    /// The reply in the API's own format, kept when it holds signed reasoning that must be sent back unchanged.
    pub native_blocks: Vec<Value>,
}

/// A model, and the provider that sends requests to it.
#[derive(Clone)]
pub struct ModelClient {
    pub model: Arc<Model>,
    pub provider: Arc<dyn Provider>,
}

impl ModelClient {
    pub fn new(model: Arc<Model>, paths: &Paths) -> Self {
        let provider: Arc<dyn Provider> = match &model.endpoint {
            Some(endpoint) => Arc::new(remote::RemoteProvider::new(model.clone(), endpoint.clone())),
            None => Arc::new(demo::DemoProvider::new(&model.name, paths)),
        };
        Self { model, provider }
    }

    pub fn for_new_conversation(&self) -> Self {
        Self { model: self.model.clone(), provider: self.provider.for_new_conversation() }
    }
}

#[cfg(test)]
mod tests;
