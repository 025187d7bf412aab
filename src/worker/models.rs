//! The commands and questions that are about models and what they have cost.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::join_all;

use super::Worker;
use crate::config::{Endpoint, Model};
use crate::cost::{self, Book};
use crate::protocol::{Body, Event, ModelCard, ModelChoice, RequestRecord, SessionCommand, Spending, Usage};
use crate::provider::{discovery, price_list};
use crate::session::now;
use crate::text::format;
use crate::text::language::{sentence, tr};

const DISCOVERY_PATIENCE: Duration = Duration::from_secs(4);
const DAYS_SHOWN: i64 = 30;

impl Worker {
    /// With `discover`, servers that have no list in the catalogue are asked for theirs.
    pub(super) async fn model_cards(&self, discover: bool) -> Vec<ModelCard> {
        let (roster, current) = (&self.agent.services.settings.roster, &self.agent.services.line.model);
        let with_found = async |(provider, endpoint, mut models): (String, Endpoint, Vec<Model>)| {
            let asks = discover && endpoint.discover && endpoint.quirks.catalogue.is_none();
            let found = if asks {
                discovery::models(&endpoint, DISCOVERY_PATIENCE).await.unwrap_or_default()
            } else {
                Vec::new()
            };
            for (name, facts) in found {
                models.retain(|model| model.name != name);
                let model = roster.named(&format!("{provider}/{name}"), current);
                models.extend(model.map(|model| Model { facts: model.facts.clone().over(facts), ..model }));
            }
            models
        };
        let listed = join_all(roster.services().into_iter().map(with_found)).await;
        let start = Some(&*self.agent.services.settings.model).filter(|model| model.id() != current.id());
        let first: Vec<_> = std::iter::once(&**current).chain(start).collect();
        let others = listed.iter().flatten().filter(|model| first.iter().all(|known| known.id() != model.id()));
        first.iter().copied().chain(others).map(|model| self.card(model)).collect()
    }

    fn card(&self, model: &Model) -> ModelCard {
        let price = model.price(&Usage::default(), now());
        ModelCard {
            id: model.id(),
            window: model.facts.context_window,
            price,
            off_peak: price != model.tariff().map(|tariff| tariff.list_price()),
            images: model.takes_images(),
        }
    }

    pub(super) async fn choose(&mut self, choice: ModelChoice, confirmed: bool) -> Result<()> {
        let model = self.agent.resolve(&choice)?;
        let Some((staying, leaving)) = self.agent.cost_of_leaving(&model).filter(|_| !confirmed) else {
            let effort = model.effort.map(|effort| format!(", thinking {}", effort.name())).unwrap_or_default();
            let done = format!("Now on {}{effort}", model.id());
            self.agent.choose(model).await;
            self.tell(Event::Done(done)).await;
            return Ok(());
        };
        let price = |money: Option<crate::protocol::Money>| {
            money.map_or("an unknown amount".to_owned(), |money| money.to_string())
        };
        let text = format!(
            "About {} tokens are in the cache, and {} would have to read them anew.\n\n\
             The next request's prompt would cost {} instead of {}.",
            format::count(staying.tokens),
            model.id(),
            price(leaving.cold),
            price(staying.warm),
        );
        self.tell(Event::Costly(text, SessionCommand::Choose { choice, confirmed: true })).await;
        Ok(())
    }

    pub(super) async fn refresh_prices(&mut self, cancel: &tokio_util::sync::CancellationToken) -> Result<()> {
        self.tell(Event::Chore(Some("fetching prices"))).await;
        let settings = self.agent.services.settings.clone();
        let Some(count) =
            cancel.run_until_cancelled(price_list::refresh(None, &settings.roster.network, &settings.places)).await
        else {
            return Ok(());
        };
        let done = format!("Refreshed the prices of {}", format::plural(count?, "model"));
        self.agent.reprice().await?;
        self.tell(Event::Done(done)).await;
        Ok(())
    }

    pub(super) fn spending(&self) -> Spending {
        let entries = self.agent.log().entries();
        let own = &entries[entries.iter().rposition(|entry| matches!(entry.body, Body::Fork(_))).unwrap_or(0)..];
        let simulated = self.agent.services.line.model.is_demo();
        let requests = || {
            let records = own
                .iter()
                .filter_map(|entry| if let Body::Request(it) = &entry.body { Some((entry, it)) } else { None });
            records.filter(move |(_, record)| (record.basis == crate::protocol::Basis::Simulated) == simulated)
        };
        let book = Book::new(&self.agent.services.settings.places);
        let (postings, _) = book.postings(&cost::local_day(now() - (DAYS_SHOWN - 1) * 86_400_000), false);
        let in_words =
            |record: &RequestRecord| record.describe().split(", ").map(sentence).collect::<Vec<_>>().join(", ");
        Spending {
            by_request: cost::group(
                requests().map(|(entry, record)| (format!("{} {}", entry.id, in_words(record)), record)),
            ),
            by_agent: cost::group(
                requests().map(|(_, it)| (format!("{}: {}", sentence(it.agent_name()), tr(it.purpose.name())), it)),
            ),
            by_model: cost::group(requests().map(|(_, record)| (record.model_id(), record))),
            by_day: cost::group(postings.iter().map(|posting| (cost::local_day(posting.time), &posting.record))),
            prices_date: self.agent.services.settings.roster.catalogue().date.clone(),
        }
    }
}
