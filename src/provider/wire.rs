//! A model on a server, in whichever of the three APIs it speaks.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::cache_object::CacheObjects;
use super::http::Http;
use super::stream::{Decoder, Dialect, read};
use super::{Pieces, Provider, chat, messages, responses};
use crate::config::presets::Fields;
use crate::config::{Api, CacheMode, Endpoint, Model};
use crate::protocol::Request;

pub struct Wire {
    model: Arc<Model>,
    endpoint: Endpoint,
    http: Http,
    objects: Option<CacheObjects>,
}

/// What an encoder needs besides the request.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub model: &'a Model,
    pub endpoint: &'a Endpoint,
}

impl Target<'_> {
    /// The fields that come before the tools and the messages. Only what a service is known to take is sent.
    pub fn head(&self, request: &Request, output_limit: Option<(&str, u64)>) -> Fields {
        let quirks = self.endpoint.quirks;
        let mut head = Fields::from_iter([
            ("model".to_owned(), self.model.name.clone().into()),
            ("stream".to_owned(), true.into()),
        ]);
        head.extend(output_limit.map(|(field, tokens)| (field.to_owned(), tokens.into())));
        let session = quirks.session_field.clone().filter(|_| !request.session.is_empty());
        head.extend(session.map(|field| (field, request.session.clone().into())));
        head.extend(Some(quirks.body.clone()).filter(|_| quirks.api == self.endpoint.api).into_iter().flatten());
        head.extend(self.model.thinking_fields().cloned().into_iter().flatten());
        head
    }

    /// The `cache_control` of a block that ends a prefix worth caching, if this service needs marks.
    pub fn mark(&self) -> Option<Value> {
        let mut mark = serde_json::json!({"type": "ephemeral"});
        if self.endpoint.long_cache {
            mark["ttl"] = "1h".into();
        }
        (self.endpoint.cache == CacheMode::Marks).then_some(mark)
    }
}

impl Wire {
    pub fn new(model: Arc<Model>, endpoint: Endpoint) -> Self {
        Self::over(Http::to(&endpoint), model, endpoint)
    }

    fn over(http: Http, model: Arc<Model>, endpoint: Endpoint) -> Self {
        let objects = (endpoint.cache == CacheMode::Objects).then(|| CacheObjects::new(http.clone(), &model.name));
        Self { model, endpoint, http, objects }
    }
}

impl Provider for Wire {
    fn body(&self, request: &Request) -> Vec<u8> {
        let target = Target { model: &self.model, endpoint: &self.endpoint };
        match self.endpoint.api {
            Api::Chat => chat::body(request, target),
            Api::Responses => responses::body(request, target),
            Api::Messages => messages::body(request, target),
        }
    }

    fn stream(&self, request: &Request) -> Pieces {
        let (body, api, http) = (self.body(request), self.endpoint.api, self.http.clone());
        let dialect: Box<dyn Dialect> = match api {
            Api::Chat => Box::new(chat::Events::new(self.endpoint.quirks)),
            Api::Responses => Box::<responses::Events>::default(),
            Api::Messages => Box::<messages::Events>::default(),
        };
        let (objects, quirks) =
            (self.objects.as_ref().map(|objects| objects.for_request(request)), self.endpoint.quirks);
        let response = stream::once(async move {
            let (body, news) = match &objects {
                Some(objects) => objects.apply(body).await,
                None => (body, None),
            };
            let reply = match http.post(api.path(), body).await {
                Ok(response) => read(response, Decoder::new(dialect, quirks)),
                Err(error) => {
                    let error = objects.iter().fold(error, |error, objects| objects.explain(error));
                    stream::iter([Err(error)]).boxed()
                }
            };
            Ok(stream::iter(news.map(Ok)).chain(reply))
        });
        response.try_flatten().boxed()
    }

    fn sibling(&self) -> Arc<dyn Provider> {
        Arc::new(Self::over(self.http.clone(), self.model.clone(), self.endpoint.clone()))
    }

    fn warm_up(&self) {
        // A failure is kept, and reported by the first request.
        let _ = self.http.client();
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            if let Some(objects) = &self.objects {
                objects.delete().await;
            }
        })
    }
}
