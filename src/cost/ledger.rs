//! A session's totals and the state of its cache, derived from the log's entries, live and on resume alike.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::config::DEFAULT_CACHE_MINUTES;
use crate::protocol::{
    Basis, Body, ContextSize, Entry, EntryId, Meter, Miss, MissCause, Money, RequestRecord, Rung, Scope, Tally, Usage,
};

const HIT_HISTORY: usize = 16;
/// A reply that came in one burst says nothing about speed.
const SHORTEST_TIMED_MS: u64 = 100;
/// Caches work in blocks, so a little of the last prompt always misses.
const SMALLEST_MISS_TOKENS: u64 = 256;
const SMALLEST_MISS_PERCENT: u64 = 20;

#[derive(Default)]
pub struct Ledger {
    /// Whether this run uses the demo model. Simulated and real spending are never summed.
    simulated: bool,
    session: Tally,
    turn: Tally,
    phase: Phase,
    hit_history: VecDeque<u8>,
    tokens_per_second: Option<u64>,
    first_token_ms: Option<u64>,
    setup: Option<Arc<Entry>>,
    latest: Option<Sent>,
    /// What we have done since that request that a cache cannot follow.
    change: Option<MissCause>,
    /// Whether this model has been seen to cache at all.
    caches: bool,
    last_miss: Option<Miss>,
}

#[derive(Default, PartialEq)]
enum Phase {
    /// A skill or a recall may spend before the user's message is logged.
    Opening,
    Running,
    #[default]
    Ended,
}

/// The latest request of the conversation that was answered.
#[derive(Clone, Copy)]
struct Sent {
    entry: EntryId,
    usage: Usage,
    cold_at: i64,
}

impl Ledger {
    pub fn new(simulated: bool) -> Self {
        Self { simulated, ..Self::default() }
    }

    pub fn observe(&mut self, entry: &Arc<Entry>) {
        match &entry.body {
            Body::User(message) if !message.steering => {
                if self.phase != Phase::Opening {
                    self.turn = Tally::default();
                }
                self.phase = Phase::Running;
            }
            Body::TurnEnd(_) => self.phase = Phase::Ended,
            Body::Setup(setup) => {
                if let Some(Body::Setup(earlier)) = self.setup.replace(entry.clone()).as_ref().map(|it| &it.body) {
                    self.change = setup.change_from(earlier).or(self.change);
                }
            }
            Body::Rewind(rewind) if rewind.scope != Scope::Files => {
                self.change = self.change.or(Some(MissCause::Rewind))
            }
            // The newest results have not been sent, so cutting them loses nothing.
            Body::Reduction(reduction)
                if reduction.from.is_some_and(|from| Some(from) < self.latest.map(|sent| sent.entry)) =>
            {
                let is_summary = matches!(reduction.rung, Rung::Collapse | Rung::Summary);
                let cause = if is_summary { MissCause::Summary } else { MissCause::Prune };
                self.change = self
                    .change
                    .filter(|earlier| !is_partial(*earlier) || *earlier == MissCause::Summary)
                    .or(Some(cause));
            }
            Body::Fork(_) => (self.session, self.turn) = Default::default(),
            Body::Request(record) if (record.basis == Basis::Simulated) == self.simulated => {
                let tally = record.tally();
                self.session.add(&tally);
                self.turn.add(&tally);
                if record.continues_chat() {
                    self.note_answered(entry, record);
                }
            }
            _ => {}
        }
    }

    fn note_answered(&mut self, entry: &Entry, record: &RequestRecord) {
        (self.tokens_per_second, self.first_token_ms) = (speed(record), record.first_token_ms);
        // A cache is renewed when the prompt is read, not when the reply ends.
        let sent_at = entry.time.saturating_sub(record.duration_ms as i64);
        if record.basis != Basis::Estimated {
            self.hit_history.extend(record.usage.hit_percent());
            self.hit_history.drain(..self.hit_history.len().saturating_sub(HIT_HISTORY));
            self.last_miss = self.miss(sent_at, record).or(self.last_miss);
        }
        let minutes = if record.cache_minutes == 0 { DEFAULT_CACHE_MINUTES } else { record.cache_minutes };
        self.latest = Some(Sent {
            entry: entry.id,
            usage: record.usage,
            cold_at: sent_at.saturating_add(i64::from(minutes) * 60_000),
        });
        let cached_before = self.caches && self.change.take() != Some(MissCause::Model);
        (self.caches, self.change) = (cached_before || record.usage.cache_read + record.usage.cache_write > 0, None);
    }

    fn miss(&self, sent_at: i64, record: &RequestRecord) -> Option<Miss> {
        let (earlier, usage) = (self.latest.filter(|_| self.caches)?, record.usage);
        let expected = earlier.usage.prompt().min(usage.prompt());
        let tokens = expected.saturating_sub(usage.cache_read);
        let extra = |price: crate::protocol::Price| {
            let paid = if usage.cache_write > 0 { price.cache_write } else { price.input };
            Money { pico: tokens.saturating_mul(paid.saturating_sub(price.cache_read)), currency: price.currency }
        };
        let cause = match self.change {
            change if change.is_none_or(is_partial) && sent_at > earlier.cold_at => MissCause::Expiry,
            change => change.unwrap_or(MissCause::NotOurs),
        };
        let matters = tokens >= SMALLEST_MISS_TOKENS.max(expected / 100 * SMALLEST_MISS_PERCENT);
        matters.then(|| Miss { cause, tokens, cost: record.price.map(extra) })
    }

    /// A change that has been made but is not logged until the next turn.
    pub fn expect(&mut self, change: MissCause) {
        self.change = Some(change);
    }

    pub fn session(&self) -> &Tally {
        &self.session
    }

    /// What counts against the turn's cap. Between turns nothing does.
    pub fn turn(&self) -> Tally {
        if self.phase == Phase::Ended { Tally::default() } else { self.turn.clone() }
    }

    pub fn begin_turn(&mut self) {
        (self.turn, self.phase) = (Tally::default(), Phase::Opening);
    }

    pub fn resume_turn(&mut self) {
        self.phase = Phase::Running;
    }

    fn cached(&self) -> Option<Sent> {
        self.latest.filter(|_| self.caches && self.change.is_none_or(is_partial))
    }

    /// Whether the start of the last prompt is likely still in the cache. A server may cache without saying so.
    pub fn is_alive(&self, now: i64) -> bool {
        self.latest.is_some_and(|sent| now < sent.cold_at) && self.change.is_none_or(is_partial)
    }

    pub fn is_cold(&self, now: i64) -> bool {
        !self.is_alive(now)
    }

    /// The tokens that are likely in the provider's cache.
    pub fn warm_tokens(&self, now: i64) -> u64 {
        self.cached().filter(|sent| now < sent.cold_at).map_or(0, |sent| sent.usage.prompt())
    }

    /// A guess at how a prompt of this size will be billed, until the provider says.
    pub fn expected_usage(&self, prompt: u64, now: i64) -> Usage {
        let was_reduced = matches!(self.change, Some(MissCause::Prune | MissCause::Summary));
        let cache_read = if was_reduced { 0 } else { self.warm_tokens(now).min(prompt) };
        let writes = self.latest.is_some_and(|sent| sent.usage.cache_write > 0);
        let (input, cache_write) = if writes { (0, prompt - cache_read) } else { (prompt - cache_read, 0) };
        Usage { input, cache_read, cache_write, ..Usage::default() }
    }

    /// `others` is what subagents have in flight.
    pub fn meter(
        &self,
        context: ContextSize,
        mut day: Option<Tally>,
        in_flight: Option<&RequestRecord>,
        others: &Tally,
    ) -> Meter {
        let (mut session, mut turn) = (self.session.clone(), self.turn.clone());
        for tally in in_flight.map(RequestRecord::tally).iter().chain([others]) {
            [&mut session, &mut turn].into_iter().chain(&mut day).for_each(|total| total.add(tally));
        }
        Meter {
            session,
            turn,
            day,
            hit_history: self.hit_history.iter().copied().collect(),
            tokens_per_second: in_flight.and_then(speed).or(self.tokens_per_second),
            first_token_ms: in_flight.and_then(|record| record.first_token_ms).or(self.first_token_ms),
            cold_at: self.cached().map(|sent| sent.cold_at),
            last_miss: self.last_miss,
            context,
        }
    }
}

/// Whether the prompt is the same up to some point.
fn is_partial(change: MissCause) -> bool {
    matches!(change, MissCause::Rewind | MissCause::Prune | MissCause::Summary)
}

fn speed(record: &RequestRecord) -> Option<u64> {
    let writing_ms = record.duration_ms.saturating_sub(record.first_token_ms?);
    (writing_ms >= SHORTEST_TIMED_MS).then(|| record.usage.output.saturating_mul(1000) / writing_ms)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Currency::{self, Cny, Usd};
    use crate::protocol::{Price, Setup};

    const WARM: Usage =
        Usage { input: 60, cache_read: 900, cache_write: 40, output: 50, cache_write_long: 0, reasoning: 0 };

    fn request(usage: Usage, currency: Option<Currency>, basis: Basis) -> Body {
        let (input, cache_read, cache_write, output) = (3_000_000, 300_000, 3_750_000, 15_000_000);
        let price =
            currency.map(|currency| Price { input, cache_read, cache_write, cache_write_long: None, output, currency });
        Body::Request(RequestRecord { usage, basis, price, ..Default::default() })
    }

    fn paid(usage: Usage) -> Body {
        request(usage, Some(Usd), Basis::Reported)
    }

    /// The entries come `minutes` apart.
    fn ledger_of(minutes: i64, bodies: impl IntoIterator<Item = Body>) -> Ledger {
        let mut ledger = Ledger::new(false);
        for (body, nth) in bodies.into_iter().zip(0..) {
            ledger.observe(&Arc::new(Entry { id: EntryId(0), parent: None, time: nth * minutes * 60_000, body }));
        }
        ledger
    }

    #[test]
    fn a_thousand_requests_sum_exactly() {
        let ledger = ledger_of(0, vec![paid(WARM); 1000]);
        assert_eq!(ledger.session().cost_in(Usd), Some(Money::new(1.35, Usd)));
        assert_eq!((&ledger.session().saved[..], ledger.last_miss), (&[Money::new(2.43, Usd)][..], None));
    }

    #[test]
    fn what_cannot_be_added_is_not() {
        let mixed = ledger_of(0, [paid(WARM), request(WARM, Some(Cny), Basis::Reported)]);
        assert_eq!((mixed.session().cost.len(), mixed.session().cost_in(Usd)), (2, None));
        assert_eq!(ledger_of(0, [request(WARM, None, Basis::Reported)]).session().cost_in(Usd), None);
        assert_eq!(ledger_of(0, [request(WARM, Some(Usd), Basis::Simulated)]).session(), &Tally::default());
    }

    #[test]
    fn the_cache_is_expected_to_go_cold() {
        let ledger = ledger_of(0, [paid(WARM)]);
        assert_eq!([1000, 300_000].map(|now| ledger.expected_usage(1200, now).cache_read), [1000, 0]);
    }

    #[test]
    fn a_miss_has_its_cause_and_its_cost() {
        let cold = Usage { input: 1100, ..Usage::default() };
        let setup = |model: &str| Body::Setup(Setup { model: model.into(), ..Default::default() });
        let miss =
            |minutes, model| ledger_of(minutes, [setup("a"), paid(WARM), setup(model), paid(cold)]).last_miss.unwrap();
        assert_eq!(miss(0, "a"), Miss { cause: MissCause::NotOurs, tokens: 1000, cost: Some(Money::new(0.0027, Usd)) });
        assert_eq!([miss(3, "a").cause, miss(3, "b").cause], [MissCause::Expiry, MissCause::Model]);
        assert_eq!(ledger_of(0, [paid(cold), paid(cold)]).last_miss, None);
    }
}
