//! What the session has cost by request, agent and model, and what the folder has cost by day.

use crate::agent::Session;
use crate::cost::{self, RaceHistory, UsageStore};
use crate::i18n::Message;
use crate::protocol::{CostReport, EntryId, EntryKind, RequestRecord, UsageBasis};
use crate::session::{SessionSnapshot, now};

const DAYS_SHOWN: i64 = 30;
const DAY_MS: i64 = 24 * 60 * 60 * 1000;

pub fn report(session: &Session, snapshot: &SessionSnapshot) -> CostReport {
    let settings = session.settings();
    let model = session.models.selected().model;
    let requests = own_requests(snapshot, model.is_demo());
    let subtotals = |name: fn(EntryId, &RequestRecord) -> Message| {
        cost::subtotals_by_name(requests.iter().map(|(id, record)| (name(*id, record), *record)))
    };
    let first_day = cost::local_day(now() - (DAYS_SHOWN - 1) * DAY_MS);
    let (stored, _) = UsageStore::new(&settings.paths).records_since(&first_day, false);
    let price_date = model.metadata.price.as_ref().and_then(|price| price.as_of.clone());
    let has_own_price = model.metadata.price.is_some() && price_date.is_none();
    CostReport {
        by_request: subtotals(|id, record| Message::join([id.to_string().into(), record.describe()], " ")),
        by_agent: subtotals(|_, record| Message::join([record.agent_label(), record.purpose.label().into()], ": ")),
        by_model: subtotals(|_, record| record.model_id().into()),
        by_day: cost::subtotals_by_name(stored.iter().map(|usage| (cost::local_day(usage.time).into(), &usage.record))),
        races: RaceHistory::since(&settings.paths, "").statistics(),
        prices_date: price_date.unwrap_or_else(|| settings.model_registry.catalogue().date.clone()),
        has_own_price,
    }
}

/// The requests on every branch, except those that a fork copied. Simulated and real ones are never mixed.
fn own_requests(snapshot: &SessionSnapshot, simulated: bool) -> Vec<(EntryId, &RequestRecord)> {
    let mut requests = Vec::new();
    for entry in snapshot.log().entries() {
        if entry.kind() == EntryKind::Fork {
            requests.clear();
        } else if let Some(record) = entry.as_request()
            && (record.basis == UsageBasis::Simulated) == simulated
        {
            requests.push((entry.id, record));
        }
    }
    requests
}
