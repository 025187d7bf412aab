//! `package marketplace` and `package search`: the marketplaces that are known, and the plugins that they list.

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::output::{eprint_warning, print_list, print_result};
use crate::config::Paths;
use crate::extension::marketplace::{self, FetchedMarketplace};
use crate::extension::package::fetcher::Fetcher;
use crate::i18n::{Message, msg, tr};
use crate::protocol::{MarketplaceInfo, MarketplacePlugin, search_marketplaces};
use crate::text::one_line;

#[derive(clap::Subcommand)]
pub enum MarketplaceSubcommand {
    /// Add one from a git address, GitHub's OWNER/REPO or a folder
    Add { source: String },
    /// Your marketplaces, and those that Claude Code knows
    List,
    /// Fetch the catalogue of one again, or of all
    Update { name: Option<String> },
    /// Forget one, and keep the plugins that came from it
    Remove { name: String },
}

pub fn run(command: MarketplaceSubcommand, json: bool, fetcher: &Fetcher) -> Result<()> {
    let paths = &fetcher.paths;
    match command {
        MarketplaceSubcommand::Add { source } => {
            let added = marketplace::add(&source, fetcher)?;
            let plugins = msg!("market-plugins", count = added.plugin_count);
            print_result(json, fetched_json(&added), msg!("market-added", name = &added.name, plugins = plugins))
        }
        MarketplaceSubcommand::List => {
            print_list(json, &marketplace::list(paths)?, listed_json, listed_text, msg!("market-none"))
        }
        MarketplaceSubcommand::Update { name } => update(name, json, fetcher),
        MarketplaceSubcommand::Remove { name } => {
            marketplace::remove(&name, paths)?;
            print_result(json, json!({"name": name}), msg!("cli-removed", name = &name))
        }
    }
}

/// One that fails does not keep the others from being updated.
fn update(only: Option<String>, json: bool, fetcher: &Fetcher) -> Result<()> {
    let names = match only {
        Some(name) => vec![name],
        None => marketplace::own_names(&fetcher.paths)?,
    };
    let mut updated = Vec::new();
    let mut failures = Vec::new();
    for name in names {
        match marketplace::update(&name, fetcher) {
            Ok(fetched) => updated.push(fetched),
            Err(error) => failures.push(Message::verbatim(name).because(error)),
        }
    }
    if failures.is_empty() || !updated.is_empty() {
        let as_text = |fetched: &FetchedMarketplace| {
            tr!("market-updated", name = &fetched.name, plugins = msg!("market-plugins", count = fetched.plugin_count))
        };
        print_list(json, &updated, fetched_json, as_text, msg!("market-none"))?;
    }
    if !failures.is_empty() {
        bail!(Message::lines(failures));
    }
    Ok(())
}

pub fn search(words: &[String], json: bool, paths: &Paths) -> Result<()> {
    let marketplaces = marketplace::list(paths)?;
    for marketplace in &marketplaces {
        if let Some(problem) = &marketplace.problem {
            eprint_warning(Message::verbatim(&marketplace.name).because(problem));
        }
    }
    let matches = search_marketplaces(&marketplaces, None, &words.join(" "));
    let found: Vec<_> =
        matches.into_iter().map(|(outer, inner)| (&marketplaces[outer], &marketplaces[outer].plugins[inner])).collect();
    let as_json = |(marketplace, plugin): &(&MarketplaceInfo, &MarketplacePlugin)| {
        let mut object = json!(plugin);
        object["marketplace"] = marketplace.name.as_str().into();
        object
    };
    let as_text = |(marketplace, plugin): &(&MarketplaceInfo, &MarketplacePlugin)| {
        let state = plugin.state.label().localized();
        let state = if state.is_empty() { state } else { format!("[{state}] ") };
        format!("{}  {state}{}", one_line(&format!("{}@{}", plugin.name, marketplace.name)), plugin.description)
    };
    let when_empty = if marketplaces.is_empty() { msg!("market-none") } else { msg!("view-no-matches") };
    print_list(json, &found, as_json, as_text, when_empty)
}

fn fetched_json(fetched: &FetchedMarketplace) -> Value {
    json!({"name": fetched.name, "plugins": fetched.plugin_count})
}

fn listed_json(marketplace: &MarketplaceInfo) -> Value {
    let mut object = json!(marketplace);
    object["plugins"] = marketplace.plugins.len().into();
    object
}

fn listed_text(marketplace: &MarketplaceInfo) -> String {
    let mut status = marketplace.status();
    if let Some(problem) = &marketplace.problem {
        status = status.because(problem);
    }
    format!("{}  {}  {}", one_line(&marketplace.name), one_line(&marketplace.source), status.localized())
}
