//! Reads a price as people type it in a set-up, and says what was understood.

use anyhow::{Result, bail, ensure};

use crate::config::parse_base_url;
use crate::config::presets::{self, CUSTOM};
use crate::config::pricing::TokenRates;
use crate::i18n::{Message, msg};
use crate::protocol::{Currency, ModelSetup};
use crate::text::input_method::to_half_width;

const MAX_PRICE: f64 = 1e6;
const UNKNOWN_WORDS: [&str; 7] = ["", "unknown", "未知", "不知道", "不清楚", "跳过", "无"];
/// A name comes before any other that is a part of it.
const CURRENCY_NAMES: [(&str, Currency); 11] = [
    ("usd", Currency::Usd),
    ("美元", Currency::Usd),
    ("美金", Currency::Usd),
    ("$", Currency::Usd),
    ("cny", Currency::Cny),
    ("rmb", Currency::Cny),
    ("yuan", Currency::Cny),
    ("人民币", Currency::Cny),
    ("元", Currency::Cny),
    ("块", Currency::Cny),
    ("¥", Currency::Cny),
];

/// Whether the answer says that the price is not known.
pub fn is_unknown_price(answer: &str) -> bool {
    UNKNOWN_WORDS.contains(&to_half_width(answer).to_lowercase().as_str())
}

/// Parses an answer such as `0.3 1.2 0.006 USD` or `2元 8元`: the input, the output, and optionally the cached input.
/// The currency is `None` unless the answer names one.
pub fn parse_price(answer: &str) -> Result<TokenRates> {
    // A bare ASCII comma is left to be refused, since it may stand for a decimal point.
    let separated = answer.replace(['，', '、'], " ").replace(", ", " ").replace('。', ".");
    let mut text = to_half_width(&separated).to_lowercase().replace('/', " ");
    let mut currency = None;
    for (name, named) in CURRENCY_NAMES {
        if text.contains(name) {
            ensure!(currency.is_none_or(|earlier| earlier == named), msg!("setup-price-two-currencies"));
            currency = Some(named);
            text = text.replace(name, " ");
        }
    }
    let parse_amount = |word: &str| word.parse::<f64>().ok().filter(|amount| (0.0..=MAX_PRICE).contains(amount));
    let amounts: Option<Vec<_>> = text.split_whitespace().map(parse_amount).collect();
    let Some([input, output, cached @ ..]) = amounts.as_deref() else { bail!(msg!("cli-init-price-example")) };
    ensure!(cached.len() <= 1, msg!("cli-init-too-many-amounts"));
    Ok(TokenRates {
        input: Some(*input),
        output: Some(*output),
        cache_read: Some(*cached.first().unwrap_or(input)),
        currency,
        ..Default::default()
    })
}

pub fn currency_named(word: &str) -> Option<Currency> {
    let word = to_half_width(word).to_lowercase();
    CURRENCY_NAMES.iter().find(|(name, _)| *name == word).map(|(_, currency)| *currency)
}

/// The currency of a price that names none. It is `None` if the provider leaves that open, and it has to be asked for.
pub fn implied_currency(setup: &ModelSetup) -> Option<Currency> {
    if setup.currency.is_some() {
        return setup.currency;
    }
    let preset = if setup.provider == CUSTOM {
        presets::find_by_url(&parse_base_url(setup.base_url.as_deref()?).ok()?)
    } else {
        presets::find(&setup.provider)
    };
    match preset?.currencies() {
        [only] => Some(*only),
        _ => None,
    }
}

/// The price among the answers, with its currency.
pub(super) fn rates_of(setup: &ModelSetup) -> Result<Option<TokenRates>> {
    let Some(price) = &setup.price else { return Ok(None) };
    let mut rates = parse_price(price)?;
    rates.currency = Some(rates.currency.or(implied_currency(setup)).unwrap_or_default());
    Ok(Some(rates))
}

/// The price as it is saved, so that the user can see a wrong currency at once.
pub fn describe_price(setup: &ModelSetup) -> Option<Message> {
    let rates = rates_of(setup).ok()??;
    let currency = rates.currency?;
    let amount = |amount: Option<f64>| format!("{}{}", currency.sign(), amount.unwrap_or_default());
    Some(msg!(
        "setup-saved-price",
        currency = currency.label(),
        input = amount(rates.input),
        output = amount(rates.output),
        cached = amount(rates.cache_read),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_ways_to_write_a_price_are_read_and_doubtful_ones_refused() {
        let read = |answer| parse_price(answer).ok().map(|rates| (rates.input, rates.output, rates.currency));
        for answer in
            ["2元 8元", "2元，8元", "¥2 ¥8", "￥２\u{3000}￥８", "2 8 人民币", "2/8 RMB", "2。0 8 块", "2, 8 CNY"]
        {
            assert_eq!(read(answer), Some((Some(2.0), Some(8.0), Some(Currency::Cny))), "{answer}");
        }
        for answer in ["$2 $8", "2美元 8美元", "2 8 usd"] {
            assert_eq!(read(answer), Some((Some(2.0), Some(8.0), Some(Currency::Usd))), "{answer}");
        }
        assert_eq!(read("2 8"), Some((Some(2.0), Some(8.0), None)));
        for answer in ["2元", "¥2 $8", "0,8 2", "2 8 欧元", "-1 2", "nan 2", "1 2 3 4"] {
            assert_eq!(read(answer), None, "{answer}");
        }
    }
}
