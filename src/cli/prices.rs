//! `prices`: the catalogue's list prices, and refreshing them.

use anyhow::Result;
use serde_json::json;

use super::{print, tell};
use crate::config::Housekeeping;
use crate::config::catalogue::Catalogue;
use crate::config::tariff::Tariff;
use crate::provider::price_list;
use crate::text::language::phrase;
use crate::text::{format, one_line};

#[derive(clap::Args)]
pub struct Prices {
    /// First fetch LiteLLM's public list, or read one in its format from this address or file
    #[arg(long, value_name = "SOURCE")]
    refresh: Option<Option<String>>,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(prices: &Prices, settings: &Housekeeping, warnings: &mut Vec<String>) -> Result<()> {
    if let Some(source) = &prices.refresh {
        let count = super::block_on(price_list::refresh(source.as_deref(), &settings.network, &settings.places))??;
        tell(&format!("refreshed the prices of {}", format::plural(count, "model")));
    }
    let catalogue = Catalogue::load(&settings.places, warnings);
    if prices.json {
        return print(&json!(catalogue).to_string());
    }
    let lines = catalogue.models.iter().map(|(id, facts)| {
        let tariff = facts.price.clone().and_then(|rates| Tariff::new(rates, Default::default()));
        let (window, price) = (facts.context_window.map(format::count), tariff.map(|it| it.list_price().per_million()));
        format!("\n{:<44}{:>7}  {}", one_line(id), window.unwrap_or_default(), price.unwrap_or_default())
    });
    print(&phrase!(
        "Input / output per million tokens, as of {}{}",
        one_line(&catalogue.date),
        lines.collect::<String>()
    ))
}
