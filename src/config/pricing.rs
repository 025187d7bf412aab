//! What a model costs: its rates, their tiers, the times at which they are lower, and the dates on which they change.
//!
//! This module never reads the clock: callers pass the time.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::schema::{AMOUNT, CURRENCY, SettingSchema, SettingType, settings_section};
use crate::i18n::{Message, id, msg};
use crate::protocol::{Currency, Price, TokenUsage};
use crate::sorting::CompactSort;

const DAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
const MINUTES_PER_DAY: u16 = 24 * 60;
const MOMENT: SettingType =
    SettingType::ValidatedText(|text| parse_moment(text).is_some(), id!("config-expected-date"));

settings_section! {
    /// A model's prices per million tokens, as they are written in the settings and in the catalogue.
    #[derive(Clone, Debug, PartialEq, Serialize)]
    pub struct TokenRates {
        /// The prompt size above which this tier prices the whole request.
        #[serde(skip_serializing_if = "Option::is_none")]
        "above" => pub above: Option<u64>, Integer(0..=1_000_000_000);
        /// When this change takes effect: a date, which begins in UTC, or a time such as 2027-02-01T08:00:00Z.
        #[serde(skip_serializing_if = "Option::is_none")]
        "from" => pub from: Option<String>, MOMENT;
        /// The price of a million input tokens.
        "input" => pub input: Option<f64>, AMOUNT;
        /// The price of a million output tokens.
        "output" => pub output: Option<f64>, AMOUNT;
        /// The price of a million tokens that are read from the cache.
        #[serde(skip_serializing_if = "Option::is_none")]
        "cacheRead" => pub cache_read: Option<f64>, AMOUNT;
        /// The price of a million tokens that are written to the cache.
        #[serde(skip_serializing_if = "Option::is_none")]
        "cacheWrite" => pub cache_write: Option<f64>, AMOUNT;
        /// The price of a million tokens that are written to a cache that lives an hour.
        #[serde(skip_serializing_if = "Option::is_none")]
        "cacheWriteLong" => pub cache_write_long: Option<f64>, AMOUNT;
        /// The price of a million output tokens, for all the output of a reply that has any reasoning.
        #[serde(skip_serializing_if = "Option::is_none")]
        "thinkingOutput" => pub thinking_output: Option<f64>, AMOUNT;
        /// The currency of these prices. By default USD.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[cfg_attr(test, schemars(with = "Option<String>"))]
        "currency" => pub currency: Option<Currency>, CURRENCY;
        /// Prices for longer prompts. The highest tier that the whole prompt is `above` prices the whole request.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        // The derived schema cannot be inlined if it contains itself.
        #[cfg_attr(test, schemars(with = "Vec<serde_json::Value>"))]
        "tiers" => pub tiers: Vec<TokenRates>, List(&Section(TokenRates::tier_keys));
        /// The times at which the prices are different.
        #[serde(skip_serializing_if = "Option::is_none")]
        "offPeak" => pub off_peak: Option<OffPeakDiscount>, Section(OffPeakDiscount::keys);
        /// Later prices. The latest whose `from` has come replaces the rates and the tiers.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        #[cfg_attr(test, schemars(with = "Vec<serde_json::Value>"))]
        "changes" => pub changes: Vec<TokenRates>, List(&Section(TokenRates::change_keys));
        /// The date on which these prices were last seen at their source.
        #[serde(skip_serializing_if = "Option::is_none")]
        "asOf" => pub as_of: Option<String>, MOMENT;
    }
}

settings_section! {
    /// A discount that applies at certain times.
    #[derive(Clone, Debug, PartialEq, Serialize)]
    pub struct OffPeakDiscount {
        /// What the prices are multiplied by at those times.
        "factor" => pub factor: Option<f64>, Number(0.0..=100.0);
        /// The zone of the times, such as Asia/Shanghai. By default UTC.
        "timeZone" => pub time_zone: Option<String>, ValidatedText(is_time_zone, id!("config-expected-time-zone"));
        /// Days, hours or both, such as "Mon-Fri 18:00-09:00", or dates.
        "times" => pub times: Vec<String>, List(&ValidatedText(is_period, id!("config-expected-period")));
    }
}

/// Parses a date, or a date with a time, to Unix milliseconds. Without an offset it is in UTC.
pub fn parse_moment(text: &str) -> Option<i64> {
    let in_utc = || format!("{}Z", text.parse::<jiff::civil::DateTime>().ok()?).parse().ok();
    let time: jiff::Timestamp = text.parse().ok().or_else(in_utc)?;
    Some(time.as_millisecond())
}

fn is_time_zone(name: &str) -> bool {
    time_zone(name).is_some()
}

fn is_period(text: &str) -> bool {
    OffPeakPeriod::parse(text).is_some()
}

impl TokenRates {
    /// The keys of a model's `price`.
    pub(super) fn price_keys() -> Vec<&'static SettingSchema> {
        Self::keys_where(|key| !matches!(key, "above" | "from"))
    }

    /// The keys of one of a price's `tiers`.
    fn tier_keys() -> Vec<&'static SettingSchema> {
        Self::keys_where(|key| !matches!(key, "from" | "currency" | "tiers" | "offPeak" | "changes" | "asOf"))
    }

    /// The keys of one of a price's `changes`.
    fn change_keys() -> Vec<&'static SettingSchema> {
        Self::keys_where(|key| !matches!(key, "above" | "currency" | "offPeak" | "changes" | "asOf"))
    }

    /// The keys of an embedding model's `price`.
    pub(super) fn embedding_keys() -> Vec<&'static SettingSchema> {
        Self::keys_where(|key| matches!(key, "input" | "currency"))
    }

    fn keys_where(is_wanted: fn(&str) -> bool) -> Vec<&'static SettingSchema> {
        Self::keys().into_iter().filter(|setting| is_wanted(setting.key)).collect()
    }

    /// Names the first required key that is missing, for an error message.
    pub fn missing_key(&self) -> Option<Message> {
        if self.input.is_none() {
            Some("`input`".into())
        } else if self.output.is_none() {
            Some("`output`".into())
        } else if self.off_peak.as_ref().is_some_and(|discount| discount.factor.is_none()) {
            Some("`offPeak.factor`".into())
        } else if self.tiers.iter().any(|tier| tier.above.is_none() || tier.missing_key().is_some()) {
            Some(msg!("config-price-tier-keys"))
        } else if self.changes.iter().any(|change| change.start().is_none() || change.missing_key().is_some()) {
            Some(msg!("config-price-change-keys"))
        } else {
            None
        }
    }

    /// These prices as they stand at `time_ms`, with the changes that are then still to come.
    pub fn advanced_to(&self, time_ms: i64) -> Self {
        let mut changes = self.changes.clone();
        changes.retain(|change| change.start() > Some(time_ms));
        changes.compact_sort_by_key(Self::start);
        Self {
            from: None,
            currency: self.currency,
            off_peak: self.off_peak.clone(),
            as_of: self.as_of.clone(),
            changes,
            ..self.in_force_at(time_ms).clone()
        }
    }

    /// Takes over from an older list what the public one does not carry: holidays, and announced changes.
    pub(super) fn keep_calendar_of(&mut self, older: &Self) {
        // Other rates mean that the newer list has caught up with the change, or knows better.
        if self.changes.is_empty() && self.input == older.input && self.output == older.output {
            self.changes = older.changes.clone();
        }
        let (Some(discount), Some(older_discount)) = (&mut self.off_peak, &older.off_peak) else { return };
        for time in &older_discount.times {
            if time.parse::<Date>().is_ok() && !discount.times.contains(time) {
                discount.times.push(time.clone());
            }
        }
    }

    fn in_force_at(&self, time_ms: i64) -> &Self {
        let due = self.changes.iter().filter(|change| change.start() <= Some(time_ms));
        due.max_by_key(|change| change.start()).unwrap_or(self)
    }

    fn start(&self) -> Option<i64> {
        parse_moment(self.from.as_deref()?)
    }
}

/// A provider's rule for cache rates, in percent of the input price.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CachePricingRule {
    /// The defaults apply where the model lists no cache rate of its own.
    pub default_read_percent: Option<u64>,
    pub default_write_percent: Option<u64>,
    pub max_read_percent: Option<u64>,
}

/// A complete set of rates, which can price a request.
#[derive(Clone, Debug, PartialEq)]
pub struct Pricing {
    rates: TokenRates,
    cache_rule: CachePricingRule,
}

impl Pricing {
    /// Returns `None` if a required rate is missing.
    pub fn new(rates: TokenRates, cache_rule: CachePricingRule) -> Option<Self> {
        rates.missing_key().is_none().then_some(Self { rates, cache_rule })
    }

    pub fn currency(&self) -> Currency {
        self.rates.currency.unwrap_or_default()
    }

    /// The date on which the rates were last seen at their source.
    pub fn as_of(&self) -> Option<&str> {
        self.rates.as_of.as_deref()
    }

    /// The price for a short prompt at `time_ms`, without any off-peak discount.
    pub fn list_price(&self, time_ms: i64) -> Price {
        self.scaled_price(&TokenUsage::default(), time_ms, 1.0)
    }

    pub fn price(&self, usage: &TokenUsage, time_ms: i64) -> Price {
        let discount = self.rates.off_peak.as_ref().filter(|discount| discount.is_active_at(time_ms));
        self.scaled_price(usage, time_ms, discount.and_then(|discount| discount.factor).unwrap_or(1.0))
    }

    /// The hours at which the price is lower, if there are any.
    pub fn off_peak(&self) -> Option<&OffPeakDiscount> {
        self.rates.off_peak.as_ref().filter(|discount| discount.factor.is_some_and(|factor| factor < 1.0))
    }

    fn scaled_price(&self, usage: &TokenUsage, time_ms: i64, factor: f64) -> Price {
        let in_force = self.rates.in_force_at(time_ms);
        let exceeded_tiers = in_force.tiers.iter().filter(|tier| tier.above < Some(usage.prompt()));
        let rates = exceeded_tiers.max_by_key(|tier| tier.above).unwrap_or(in_force);
        let per_token = |per_million: Option<f64>| per_million.map(|amount| (amount * factor * 1e6).round() as u64);
        let input = per_token(rates.input).unwrap_or(0);
        let share = |percent: Option<u64>| percent.map(|percent| input.saturating_mul(percent) / 100);
        let read = per_token(rates.cache_read).or(share(self.cache_rule.default_read_percent)).unwrap_or(input);
        // In the lists that prices come from, a write that costs nothing is one that costs nothing extra.
        let write =
            per_token(rates.cache_write).filter(|price| *price > 0).or(share(self.cache_rule.default_write_percent));
        let output = if usage.reasoning > 0 { rates.thinking_output.or(rates.output) } else { rates.output };
        Price {
            input,
            cache_read: read.min(share(self.cache_rule.max_read_percent).unwrap_or(u64::MAX)),
            cache_write: write.unwrap_or(input),
            cache_write_long: per_token(rates.cache_write_long),
            output: per_token(output).unwrap_or(0),
            currency: self.currency(),
        }
    }
}

impl OffPeakDiscount {
    /// The first moment from `now_ms` on, within a week, at which the discount applies.
    pub fn next_active_time(&self, now_ms: i64) -> Option<i64> {
        const MINUTE_MS: i64 = 60_000;
        let mut minutes = (0..=7 * i64::from(MINUTES_PER_DAY)).map(|minute| (now_ms / MINUTE_MS + minute) * MINUTE_MS);
        minutes.find(|time| self.is_active_at(*time)).map(|time| time.max(now_ms))
    }

    pub fn is_active_at(&self, time_ms: i64) -> bool {
        let zone = self.time_zone.as_deref().and_then(time_zone).unwrap_or(TimeZone::UTC);
        let time = zone.to_datetime(jiff::Timestamp::from_millisecond(time_ms).unwrap_or_default());
        let minute = time.hour() as u16 * 60 + time.minute() as u16;
        self.times
            .iter()
            .filter_map(|text| OffPeakPeriod::parse(text))
            .any(|period| period.contains(time.date(), minute))
    }
}

pub fn time_zone(name: &str) -> Option<TimeZone> {
    if name.eq_ignore_ascii_case("UTC") { Some(TimeZone::UTC) } else { TimeZone::get(name).ok() }
}

/// A period such as `Mon-Fri 22:00-06:00`, `Sat`, `12:00-14:00` or `2027-01-01`.
///
/// Hours that pass midnight cover both the start and the end of each day that is named.
pub struct OffPeakPeriod {
    date: Option<Date>,
    /// The first and the last day, counted from Monday.
    days: (usize, usize),
    /// The start and the end, in minutes after midnight.
    minutes: (u16, u16),
}

impl OffPeakPeriod {
    pub fn parse(text: &str) -> Option<Self> {
        let mut period = Self { date: None, days: (0, 6), minutes: (0, MINUTES_PER_DAY) };
        for word in text.split_whitespace() {
            let (from, to) = word.split_once('-').unwrap_or((word, word));
            if word.contains(':') {
                if !word.contains('-') {
                    return None;
                }
                period.minutes = (parse_clock_time(from)?, parse_clock_time(to)?);
            } else if let Ok(date) = word.parse() {
                period.date = Some(date);
            } else {
                period.days = (parse_weekday(from)?, parse_weekday(to)?);
            }
        }
        (!text.trim().is_empty()).then_some(period)
    }

    fn contains(&self, date: Date, minute: u16) -> bool {
        let (first, last) = self.days;
        let (from, to) = self.minutes;
        let day = date.weekday().to_monday_zero_offset() as usize;
        let in_hours = if from < to { (from..to).contains(&minute) } else { minute >= from || minute < to };
        let in_days = (day + 7 - first) % 7 <= (last + 7 - first) % 7;
        in_hours && in_days && self.date.is_none_or(|only| only == date)
    }
}

fn parse_weekday(name: &str) -> Option<usize> {
    DAYS.iter().position(|day| day.eq_ignore_ascii_case(name))
}

/// Parses `HH:MM` to minutes after midnight.
fn parse_clock_time(text: &str) -> Option<u16> {
    let (hours, minutes) = text.split_once(':')?;
    let hours = u16::from(hours.parse::<u8>().ok()?);
    let minutes = u16::from(minutes.parse::<u8>().ok()?);
    let total = hours * 60 + minutes;
    (minutes < 60 && total <= MINUTES_PER_DAY).then_some(total)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::catalogue::ModelCatalogue;

    fn listed(id: &str, rule: CachePricingRule) -> Pricing {
        Pricing::new(ModelCatalogue::built_in().models[id].price.clone().unwrap(), rule).unwrap()
    }

    fn at(time: &str) -> i64 {
        time.parse::<jiff::Timestamp>().unwrap().as_millisecond()
    }

    #[test]
    fn the_same_usage_costs_half_outside_beijings_working_hours() {
        let pricing = listed("deepseek/deepseek-flash", CachePricingRule::default());
        let times = ["21T10:00", "21T11:59", "21T12:00", "21T20:00", "26T10:00"];
        let prices =
            times.map(|time| pricing.price(&TokenUsage::default(), at(&format!("2026-12-{time}+08:00"))).input);
        assert_eq!(prices, [300_000, 300_000, 150_000, 150_000, 150_000]);
    }

    #[test]
    fn a_tier_goes_by_the_whole_prompt_and_reprices_all_of_the_request() {
        let pricing = listed("dashscope/qwen3-coder-plus", CachePricingRule::default());
        let output =
            |cache_read| pricing.price(&TokenUsage { input: 1, cache_read, ..TokenUsage::default() }, 0).output;
        assert_eq!([31_999, 32_000, 300_000].map(output), [5_000_000, 9_000_000, 60_000_000]);
    }

    #[test]
    fn thinking_and_a_providers_cache_rule_change_the_rates() {
        let rates =
            TokenRates { input: Some(0.4), output: Some(1.2), thinking_output: Some(4.0), ..Default::default() };
        let rule = CachePricingRule { default_read_percent: Some(20), ..Default::default() };
        let pricing = Pricing::new(rates, rule).unwrap();
        let price = pricing.price(&TokenUsage { reasoning: 1, ..TokenUsage::default() }, 0);
        assert_eq!((price.output, price.cache_read, pricing.list_price(0).output), (4_000_000, 80_000, 1_200_000));
    }

    #[test]
    fn periods_wrap_round_midnight_and_the_week() {
        let holds =
            |text, date: &str, minute| OffPeakPeriod::parse(text).unwrap().contains(date.parse().unwrap(), minute);
        assert!(holds("sun-MON 22:00-06:00", "2026-12-21", 60) && !holds("Sun-Mon 22:00-06:00", "2026-12-22", 60));
        assert!(holds("2027-01-01", "2027-01-01", 600) && !holds("2027-01-01", "2027-01-02", 600));
        assert!(["", "Monday", "9:00", "25:00-26:00"].iter().all(|text| OffPeakPeriod::parse(text).is_none()));
    }
}
