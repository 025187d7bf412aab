//! Models behind one interface. A provider makes one attempt; waiting and retrying are the agent's.

mod cache_object;
mod calls;
mod chat;
mod demo;
pub mod discovery;
mod error;
mod history;
mod http;
mod messages;
pub mod price_list;
mod responses;
pub mod retry;
mod sse;
mod stream;
mod wire;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use serde_json::Value;

pub use calls::has_stray_call;
pub use error::{Fault, ProviderError};
pub use http::{Http, root_cause};

use crate::config::{Model, Places};
use crate::protocol::{Basis, Money, Request, ToolCall, Usage};

pub type Pieces = BoxStream<'static, Result<Piece, ProviderError>>;

pub trait Provider: Send + Sync {
    /// The stream ends after [`Piece::Finished`] or an error. Dropping it hangs up.
    fn stream(&self, request: &Request) -> Pieces;

    /// What would be sent for this request.
    fn body(&self, request: &Request) -> Vec<u8>;

    /// For another conversation on the same connections.
    fn sibling(&self) -> Arc<dyn Provider>;

    /// Does slow set-up ahead of the first request.
    fn warm_up(&self) {}

    /// Deletes whatever it keeps on the server.
    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}

/// Real progress in a reply. Keep-alive traffic yields none.
#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    Reasoning {
        text: String,
        field: &'static str,
    },
    Text(String),
    /// More of a tool call's arguments; the whole call comes with `Finished`.
    CallFragment {
        tool: String,
        text: String,
    },
    /// The model has begun to think, and may show nothing of it for a long time.
    Pondering,
    /// Replaces any earlier figure.
    Usage(Usage, Basis),
    Charged(Money),
    /// A cache object of this many tokens was made for the request, and is billed apart from it.
    CacheObject(u64),
    Warning(String),
    Finished(Ending),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ending {
    pub calls: Vec<ToolCall>,
    pub cut_by_length: bool,
    pub native: Vec<Value>,
}

/// A model and the way to it.
#[derive(Clone)]
pub struct Line {
    pub model: Arc<Model>,
    pub provider: Arc<dyn Provider>,
}

impl Line {
    pub fn to(model: Arc<Model>, places: &Places) -> Self {
        let provider: Arc<dyn Provider> = match &model.endpoint {
            Some(endpoint) => Arc::new(wire::Wire::new(model.clone(), endpoint.clone())),
            None => Arc::new(demo::Demo::new(places)),
        };
        Self { model, provider }
    }

    pub fn sibling(&self) -> Self {
        Self { model: self.model.clone(), provider: self.provider.sibling() }
    }
}

#[cfg(test)]
mod tests;
