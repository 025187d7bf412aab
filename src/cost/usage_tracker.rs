//! Tracks what a session has spent, and the likely state of the provider's prompt cache.
//!
//! Both are derived from the log's entries, so a resumed session gets the same figures as a live one.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::config::DEFAULT_CACHE_MINUTES;
use crate::protocol::{
    CacheMiss, CacheMissCause, ContextReduction, ContextSize, Entry, EntryBody, EntryId, Money, Price, RaceKind,
    ReductionKind, RequestRecord, RewindScope, TokenUsage, UsageBasis, UsageMeter, UsageTotal,
};

const HIT_HISTORY_LEN: usize = 16;
/// A reply that took less time than this came in one burst, which says nothing about the model's speed.
const MIN_TIMED_MS: u64 = 100;
/// Caches work in blocks, so a little of the last prompt always misses. A miss counts only if it reaches both of these.
const MIN_MISS_TOKENS: u64 = 256;
const MIN_MISS_PERCENT: u64 = 20;

/// The running totals and cache state of one session. It must be shown each entry of the log, in order.
#[derive(Default)]
pub struct SessionUsageTracker {
    /// Whether this run uses the demo model. Simulated and real spending are never summed.
    simulated: bool,
    session: UsageTotal,
    turn: UsageTotal,
    phase: TurnPhase,
    /// For each of the latest requests, the percentage of its prompt that came from the cache.
    hit_history: VecDeque<u8>,
    tokens_per_second: Option<u64>,
    first_token_ms: Option<u64>,
    latest_setup: Option<Arc<Entry>>,
    last_request: Option<AnsweredRequest>,
    /// What we have changed since the last request that will make the next one miss the cache.
    pending_miss_cause: Option<CacheMissCause>,
    /// Whether the current model has ever reported reading or writing a cache.
    model_caches: bool,
    last_miss: Option<CacheMiss>,
}

#[derive(Default, PartialEq)]
enum TurnPhase {
    /// The user's message is not logged yet, but a skill or a recall of memories may already be spending.
    Starting,
    Running,
    #[default]
    Ended,
}

/// The latest request of the conversation that was answered.
#[derive(Clone, Copy)]
struct AnsweredRequest {
    entry: EntryId,
    usage: TokenUsage,
    cache_expires_at: i64,
}

impl SessionUsageTracker {
    pub fn new(simulated: bool) -> Self {
        Self { simulated, ..Self::default() }
    }

    pub fn observe(&mut self, entry: &Arc<Entry>) {
        match entry.body() {
            EntryBody::User(message) if !message.steering => self.observe_start_of_turn(),
            EntryBody::Race(race) if race.kind != RaceKind::Background => self.observe_start_of_turn(),
            EntryBody::TurnEnd(_) => self.phase = TurnPhase::Ended,
            EntryBody::Setup(setup) => {
                if let Some(earlier_entry) = self.latest_setup.replace(entry.clone())
                    && let Some(earlier) = earlier_entry.as_setup()
                    && let Some(change) = setup.change_from(earlier)
                {
                    self.pending_miss_cause = Some(change);
                }
            }
            EntryBody::Rewind(rewind) if rewind.scope != RewindScope::Files => {
                self.pending_miss_cause.get_or_insert(CacheMissCause::Rewind);
            }
            EntryBody::Reduction(reduction) => self.observe_reduction(reduction),
            // What came before a fork was paid for by the session that it was copied from.
            EntryBody::Fork(_) => {
                self.session = UsageTotal::default();
                self.turn = UsageTotal::default();
            }
            EntryBody::Request(record) if (record.basis == UsageBasis::Simulated) == self.simulated => {
                let spent = record.tally();
                self.session.add(&spent);
                self.turn.add(&spent);
                if record.continues_chat() {
                    self.observe_answered_request(entry, record);
                }
            }
            // The other entries cost nothing and leave the cache as it is.
            _ => {}
        }
    }

    /// For an entry of a running branch, whose spending is the session's, and whose prompt cache is its own.
    pub fn observe_of_branch(&mut self, entry: &Entry) {
        if let Some(record) = entry.as_request()
            && (record.basis == UsageBasis::Simulated) == self.simulated
        {
            self.session.add(&record.tally());
            if self.phase != TurnPhase::Ended {
                self.turn.add(&record.tally());
            }
        }
    }

    fn observe_start_of_turn(&mut self) {
        if self.phase != TurnPhase::Starting {
            self.turn = UsageTotal::default();
        }
        self.phase = TurnPhase::Running;
    }

    fn observe_reduction(&mut self, reduction: &ContextReduction) {
        let (Some(first_changed), Some(last_request)) = (reduction.from, self.last_request) else { return };
        // What came after the last request has not been sent, so cutting it loses no cache.
        if first_changed >= last_request.entry {
            return;
        }
        let has_greater_cause =
            self.pending_miss_cause.is_some_and(|cause| !keeps_prefix(cause) || cause == CacheMissCause::Summary);
        if !has_greater_cause {
            let is_summary =
                matches!(reduction.rung, ReductionKind::Collapse | ReductionKind::Summary | ReductionKind::Plan);
            self.pending_miss_cause = Some(if is_summary { CacheMissCause::Summary } else { CacheMissCause::Prune });
        }
    }

    fn observe_answered_request(&mut self, entry: &Entry, record: &RequestRecord) {
        self.tokens_per_second = tokens_per_second(record);
        self.first_token_ms = record.first_token_ms;
        // A cache is renewed when the prompt is read, not when the reply ends.
        let sent_at = entry.time.saturating_sub(record.duration_ms as i64);
        if record.basis != UsageBasis::Estimated {
            if let Some(percent) = record.usage.hit_percent() {
                self.hit_history.push_back(percent);
            }
            if self.hit_history.len() > HIT_HISTORY_LEN {
                self.hit_history.pop_front();
            }
            if let Some(miss) = self.detect_cache_miss(sent_at, record) {
                self.last_miss = Some(miss);
            }
        }
        let cache_minutes = if record.cache_minutes == 0 { DEFAULT_CACHE_MINUTES } else { record.cache_minutes };
        self.last_request = Some(AnsweredRequest {
            entry: entry.id,
            usage: record.usage,
            cache_expires_at: sent_at.saturating_add(i64::from(cache_minutes) * 60_000),
        });
        if self.pending_miss_cause.take() == Some(CacheMissCause::Model) {
            self.model_caches = false;
        }
        if record.usage.cache_read > 0 || record.usage.cache_write > 0 {
            self.model_caches = true;
        }
    }

    /// Returns a miss if much less was read from the cache than the last request should have left there.
    fn detect_cache_miss(&self, sent_at: i64, record: &RequestRecord) -> Option<CacheMiss> {
        if !self.model_caches {
            return None;
        }
        let earlier = self.last_request?;
        let usage = record.usage;
        let expected_tokens = earlier.usage.prompt().min(usage.prompt());
        let missed_tokens = expected_tokens.saturating_sub(usage.cache_read);
        if missed_tokens < MIN_MISS_TOKENS.max(expected_tokens / 100 * MIN_MISS_PERCENT) {
            return None;
        }
        let cause = if self.prefix_is_intact() && sent_at > earlier.cache_expires_at {
            CacheMissCause::Expiry
        } else {
            self.pending_miss_cause.unwrap_or(CacheMissCause::NotOurs)
        };
        let cost = record.price.map(|price| cost_of_miss(missed_tokens, usage, price));
        Some(CacheMiss { cause, tokens: missed_tokens, cost })
    }

    /// Takes note of a change that has been made but will not be logged until the next turn.
    pub fn expect_cache_miss(&mut self, change: CacheMissCause) {
        self.pending_miss_cause = Some(change);
    }

    pub fn session_total(&self) -> &UsageTotal {
        &self.session
    }

    /// What counts against the turn's cap. Between turns nothing does.
    pub fn turn_total(&self) -> UsageTotal {
        if self.phase == TurnPhase::Ended { UsageTotal::default() } else { self.turn.clone() }
    }

    pub fn begin_turn(&mut self) {
        self.turn = UsageTotal::default();
        self.phase = TurnPhase::Starting;
    }

    pub fn resume_turn(&mut self) {
        self.phase = TurnPhase::Running;
    }

    /// Whether the next prompt will begin as the last one did.
    fn prefix_is_intact(&self) -> bool {
        self.pending_miss_cause.is_none_or(keeps_prefix)
    }

    /// The last request, if the model is known to cache and the next prompt can use what that request cached.
    fn cached_request(&self) -> Option<AnsweredRequest> {
        if self.model_caches && self.prefix_is_intact() { self.last_request } else { None }
    }

    /// Whether the start of the last prompt is likely still in the cache. A server may cache without saying so.
    pub fn is_cache_warm(&self, now: i64) -> bool {
        self.last_request.is_some_and(|request| now < request.cache_expires_at) && self.prefix_is_intact()
    }

    pub fn is_cache_cold(&self, now: i64) -> bool {
        !self.is_cache_warm(now)
    }

    /// The tokens that are likely in the provider's cache.
    pub fn cached_tokens(&self, now: i64) -> u64 {
        match self.cached_request() {
            Some(request) if now < request.cache_expires_at => request.usage.prompt(),
            _ => 0,
        }
    }

    /// Guesses how a prompt of this size will be billed, for use until the provider reports it.
    pub fn expected_usage(&self, prompt_tokens: u64, now: i64) -> TokenUsage {
        let was_reduced = matches!(self.pending_miss_cause, Some(CacheMissCause::Prune | CacheMissCause::Summary));
        let cache_read = if was_reduced { 0 } else { self.cached_tokens(now).min(prompt_tokens) };
        let uncached = prompt_tokens - cache_read;
        let bills_cache_writes = self.last_request.is_some_and(|request| request.usage.cache_write > 0);
        if bills_cache_writes {
            TokenUsage { cache_read, cache_write: uncached, ..TokenUsage::default() }
        } else {
            TokenUsage { cache_read, input: uncached, ..TokenUsage::default() }
        }
    }

    /// The figures for the screen. They include this agent's unfinished request and those of its subagents.
    pub fn meter(
        &self,
        context: ContextSize,
        day: Option<UsageTotal>,
        in_flight: Option<&RequestRecord>,
        subagents_in_flight: &UsageTotal,
    ) -> UsageMeter {
        let own_in_flight = in_flight.map(RequestRecord::tally_so_far);
        let with_in_flight = |mut total: UsageTotal| {
            if let Some(own_in_flight) = &own_in_flight {
                total.add(own_in_flight);
            }
            total.add(subagents_in_flight);
            total
        };
        UsageMeter {
            session: with_in_flight(self.session.clone()),
            turn: with_in_flight(self.turn.clone()),
            day: day.map(with_in_flight),
            hit_history: self.hit_history.iter().copied().collect(),
            tokens_per_second: in_flight.and_then(tokens_per_second).or(self.tokens_per_second),
            first_token_ms: in_flight.and_then(|record| record.first_token_ms).or(self.first_token_ms),
            cold_at: self.cached_request().map(|request| request.cache_expires_at),
            last_miss: self.last_miss,
            context,
        }
    }
}

/// Whether the prompt after this change is still the same up to some point, so that part of the cache can be used.
fn keeps_prefix(change: CacheMissCause) -> bool {
    matches!(change, CacheMissCause::Rewind | CacheMissCause::Prune | CacheMissCause::Summary)
}

/// How much more the missed tokens cost than they would have from the cache.
fn cost_of_miss(missed_tokens: u64, usage: TokenUsage, price: Price) -> Money {
    let paid_rate = if usage.cache_write > 0 { price.cache_write } else { price.input };
    Money { pico: missed_tokens.saturating_mul(paid_rate.saturating_sub(price.cache_read)), currency: price.currency }
}

fn tokens_per_second(record: &RequestRecord) -> Option<u64> {
    let writing_ms = record.duration_ms.saturating_sub(record.first_token_ms?);
    (writing_ms >= MIN_TIMED_MS).then(|| record.usage.output.saturating_mul(1000) / writing_ms)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Currency::{self, Cny, Usd};
    use crate::protocol::{Price, RequestSetup};

    const WARM: TokenUsage =
        TokenUsage { input: 60, cache_read: 900, cache_write: 40, output: 50, cache_write_long: 0, reasoning: 0 };

    fn request(usage: TokenUsage, currency: Option<Currency>, basis: UsageBasis) -> EntryBody {
        let price = currency.map(|currency| Price {
            input: 3_000_000,
            cache_read: 300_000,
            cache_write: 3_750_000,
            cache_write_long: None,
            output: 15_000_000,
            currency,
        });
        EntryBody::Request(RequestRecord { usage, basis, price, ..Default::default() })
    }

    fn paid(usage: TokenUsage) -> EntryBody {
        request(usage, Some(Usd), UsageBasis::Reported)
    }

    /// Makes a tracker that has seen these entries, `minutes` apart.
    fn tracker_of(minutes: i64, bodies: impl IntoIterator<Item = EntryBody>) -> SessionUsageTracker {
        let mut tracker = SessionUsageTracker::new(false);
        for (body, index) in bodies.into_iter().zip(0..) {
            tracker.observe(&Arc::new(Entry::new(EntryId(0), None, index * minutes * 60_000, body)));
        }
        tracker
    }

    #[test]
    fn a_thousand_requests_sum_exactly() {
        let tracker = tracker_of(0, vec![paid(WARM); 1000]);
        assert_eq!(tracker.session_total().cost_in(Usd), Some(Money::new(1.35, Usd)));
        assert_eq!((&tracker.session_total().saved[..], tracker.last_miss), (&[Money::new(2.43, Usd)][..], None));
    }

    #[test]
    fn a_simulated_request_counts_as_an_estimate_only_while_it_is_in_flight() {
        let record = RequestRecord { usage: WARM, basis: UsageBasis::Simulated, ..Default::default() };
        let tracker = SessionUsageTracker::new(true);
        let meter = tracker.meter(ContextSize::default(), None, Some(&record), &UsageTotal::default());
        assert_eq!((meter.turn.estimated, record.tally().estimated), (true, false));
    }

    #[test]
    fn other_currencies_unknown_prices_and_simulated_usage_are_not_summed() {
        let mixed = tracker_of(0, [paid(WARM), request(WARM, Some(Cny), UsageBasis::Reported)]);
        assert_eq!((mixed.session_total().cost.len(), mixed.session_total().cost_in(Usd)), (2, None));
        assert_eq!(tracker_of(0, [request(WARM, None, UsageBasis::Reported)]).session_total().cost_in(Usd), None);
        assert_eq!(
            tracker_of(0, [request(WARM, Some(Usd), UsageBasis::Simulated)]).session_total(),
            &UsageTotal::default()
        );
    }

    #[test]
    fn the_cache_is_expected_to_go_cold() {
        let tracker = tracker_of(0, [paid(WARM)]);
        assert_eq!([1000, 300_000].map(|now| tracker.expected_usage(1200, now).cache_read), [1000, 0]);
    }

    #[test]
    fn a_miss_has_its_cause_and_its_cost() {
        let cold = TokenUsage { input: 1100, ..TokenUsage::default() };
        let setup = |model: &str| EntryBody::Setup(RequestSetup { model: model.into(), ..Default::default() });
        let miss =
            |minutes, model| tracker_of(minutes, [setup("a"), paid(WARM), setup(model), paid(cold)]).last_miss.unwrap();
        assert_eq!(
            miss(0, "a"),
            CacheMiss { cause: CacheMissCause::NotOurs, tokens: 1000, cost: Some(Money::new(0.0027, Usd)) }
        );
        assert_eq!([miss(3, "a").cause, miss(3, "b").cause], [CacheMissCause::Expiry, CacheMissCause::Model]);
        assert_eq!(tracker_of(0, [paid(cold), paid(cold)]).last_miss, None);
    }
}
