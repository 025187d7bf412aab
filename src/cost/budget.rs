//! The caps on what a turn, a session and a day may cost. They are checked before every request.

use std::cmp::Ordering;

use crate::config::Model;
use crate::i18n::{Message, msg};
use crate::protocol::{CostCaps, Currency, Money, UsageTotal};

const WARN_AT_PERCENT: u128 = 80;

/// Enforces the three caps, and remembers which warnings were given and which caps the user chose to go past.
///
/// Where a method takes `spent`, it is the totals of the turn, the session and the day, in that order.
pub struct CostBudget {
    caps: Vec<CostCap>,
    /// The date that the state of the day's cap belongs to.
    today: String,
}

#[derive(Clone, Copy, PartialEq)]
enum CapPeriod {
    Turn,
    Session,
    Day,
}

struct CostCap {
    period: CapPeriod,
    limit: Money,
    /// What had been spent when the user last chose to go past the cap. Doing so allows as much again.
    spent_at_override: u64,
    /// How far spending had come when it was last looked at, and so what the user has been told.
    level: CapLevel,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum CapLevel {
    Below,
    Near,
    UsedUp,
    Past,
}

impl CostCap {
    fn new(period: CapPeriod, limit: Money) -> Self {
        Self { period, limit, spent_at_override: 0, level: CapLevel::Below }
    }

    /// Counts only what is spent beyond `spent_pico` from now on.
    fn restart_from(&mut self, spent_pico: u64) {
        self.spent_at_override = spent_pico;
        self.level = CapLevel::Below;
    }

    /// What has been spent in its period and its currency.
    fn spent_pico(&self, [turn, session, day]: [&UsageTotal; 3]) -> u64 {
        let total = match self.period {
            CapPeriod::Turn => turn,
            CapPeriod::Session => session,
            CapPeriod::Day => day,
        };
        spent_in(total, self.limit.currency)
    }

    fn counted_pico(&self, spent: [&UsageTotal; 3]) -> u64 {
        self.spent_pico(spent).saturating_sub(self.spent_at_override)
    }

    fn level_at(&self, counted_pico: u64) -> CapLevel {
        let is_near = u128::from(counted_pico) * 100 >= u128::from(self.limit.pico) * WARN_AT_PERCENT;
        match counted_pico.cmp(&self.limit.pico) {
            Ordering::Greater => CapLevel::Past,
            Ordering::Equal => CapLevel::UsedUp,
            Ordering::Less if is_near => CapLevel::Near,
            Ordering::Less => CapLevel::Below,
        }
    }

    fn describe(&self) -> Message {
        let limit = self.limit.to_string();
        match self.period {
            CapPeriod::Turn => msg!("cost-cap-turn", limit = limit),
            CapPeriod::Session => msg!("cost-cap-session", limit = limit),
            CapPeriod::Day => msg!("cost-cap-day", limit = limit),
        }
    }
}

impl CostBudget {
    pub fn new(limits: CostCaps) -> Self {
        let by_period =
            [(CapPeriod::Turn, limits.turn), (CapPeriod::Session, limits.session), (CapPeriod::Day, limits.day)];
        let mut caps = Vec::new();
        for (period, limit) in by_period {
            let Some(limit) = limit else { continue };
            caps.push(CostCap::new(period, limit));
            if limits.also_in_dollars && limit.currency != Currency::Usd {
                caps.push(CostCap::new(period, Money { currency: Currency::Usd, ..limit }));
            }
        }
        Self { caps, today: String::new() }
    }

    /// Returns any new warnings, or as the error which cap has been reached.
    pub fn check(&mut self, spent: [&UsageTotal; 3]) -> Result<Vec<Message>, Message> {
        for cap in &self.caps {
            // Even a cap of zero allows one more request once the user has chosen to go past it.
            let allowed_pico = if self.was_overridden(cap.period) { cap.limit.pico.max(1) } else { cap.limit.pico };
            if cap.counted_pico(spent) >= allowed_pico {
                return Err(msg!("cost-cap-reached", cap = cap.describe()));
            }
        }
        Ok(self.warnings(spent))
    }

    /// Returns a warning for each cap that spending has come near or passed since the last call.
    pub fn warnings(&mut self, spent: [&UsageTotal; 3]) -> Vec<Message> {
        let mut warnings = Vec::new();
        for cap in &mut self.caps {
            let counted = Money { pico: cap.counted_pico(spent), ..cap.limit };
            let level = cap.level_at(counted.pico);
            if level <= std::mem::replace(&mut cap.level, level) {
                continue;
            }
            let spent = counted.to_string();
            match level {
                CapLevel::Below => {}
                CapLevel::Near => warnings.push(msg!("cost-cap-near", spent = spent, cap = cap.describe())),
                CapLevel::UsedUp => warnings.push(msg!("cost-cap-used-up", spent = spent, cap = cap.describe())),
                CapLevel::Past => warnings.push(msg!("cost-cap-past", spent = spent, cap = cap.describe())),
            }
        }
        warnings
    }

    /// The user's choice to go past the day's cap does not carry over to the next day.
    pub fn reset_if_new_day(&mut self, now: i64) {
        let today = super::report::local_day(now);
        if today != self.today {
            self.today = today;
            self.restart(CapPeriod::Day);
        }
    }

    pub fn begin_turn(&mut self) {
        self.restart(CapPeriod::Turn);
    }

    /// Allows as much again under each cap that has been reached, because the user has chosen to go on.
    pub fn extend_reached_caps(&mut self, spent: [&UsageTotal; 3]) {
        for cap in &mut self.caps {
            if cap.counted_pico(spent) >= cap.limit.pico {
                cap.restart_from(cap.spent_pico(spent));
            }
        }
    }

    fn was_overridden(&self, period: CapPeriod) -> bool {
        self.caps.iter().any(|cap| cap.period == period && cap.spent_at_override > 0)
    }

    fn restart(&mut self, period: CapPeriod) {
        for cap in self.caps.iter_mut().filter(|cap| cap.period == period) {
            cap.restart_from(0);
        }
    }
}

/// Warns if there is a cap but the model is on a plan, or its price is unknown or in another currency.
pub fn unenforceable_cap_warning(caps: CostCaps, model: &Model) -> Option<Message> {
    let cap = caps.turn.or(caps.session).or(caps.day)?;
    let reports_cost = model.endpoint.as_ref().is_some_and(|endpoint| endpoint.preset.reports_cost);
    let currency = match model.pricing() {
        Some(pricing) => Some(pricing.currency()),
        None => reports_cost.then(Currency::default),
    };
    match currency {
        None if model.is_on_plan() => Some(msg!("cost-cap-on-plan", model = &model.name)),
        None => Some(msg!("cost-cap-no-price", model = &model.name)),
        Some(Currency::Usd) if caps.also_in_dollars => None,
        Some(currency) if currency != cap.currency => Some(msg!(
            "cost-cap-other-currency",
            cap_currency = cap.currency.code(),
            model = &model.name,
            model_currency = currency.code(),
        )),
        Some(_) => None,
    }
}

fn spent_in(total: &UsageTotal, currency: Currency) -> u64 {
    total.cost.iter().find(|money| money.currency == currency).map_or(0, |money| money.pico)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cap_warns_once_then_pauses_and_going_on_allows_as_much_again_until_the_next_day() {
        let dollars = |amount| Money::new(amount, Currency::Usd);
        let mut budget = CostBudget::new(CostCaps { day: Some(dollars(1.0)), ..Default::default() });
        let day =
            |amount| UsageTotal { cost: vec![Money::new(9.0, Currency::Cny), dollars(amount)], ..Default::default() };
        let check = |budget: &mut CostBudget, amount| {
            budget.check([&day(0.0), &day(0.0), &day(amount)]).ok().map(|warnings| warnings.len())
        };
        assert_eq!([0.79, 0.8, 0.9, 1.0].map(|amount| check(&mut budget, amount)), [Some(0), Some(1), Some(0), None]);
        budget.extend_reached_caps([&day(0.0), &day(0.0), &day(1.2)]);
        assert_eq!([1.2, 2.1, 2.2].map(|amount| check(&mut budget, amount)), [Some(0), Some(1), None]);
        budget.reset_if_new_day(0);
        assert_eq!([1.3, 0.1].map(|amount| check(&mut budget, amount)), [None, Some(0)]);
    }
}
