//! The marketplaces and their plugins, as a front end shows them.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::Value;

use super::known;
use crate::config::{Paths, as_list};
use crate::extension::package::catalogue::{CatalogueEntry, PluginSource};
use crate::extension::package::fetcher::SourceFolder;
use crate::extension::package::git_source::{GitRevision, describe_source, is_same_source};
use crate::extension::package::{self, PackageOrigin};
use crate::i18n::Message;
use crate::protocol::{MarketplaceInfo, MarketplacePlugin, MarketplacePluginState};
use crate::text::one_line;

/// Reads every catalogue from disk, and fetches nothing.
pub fn list(paths: &Paths) -> Result<Vec<MarketplaceInfo>> {
    let packages = package::installed(paths)?;
    let mut listed = Vec::new();
    for marketplace in known(paths)? {
        let mut info = MarketplaceInfo {
            name: marketplace.name.clone(),
            source: describe_source(&marketplace.source),
            commit: marketplace.commit.clone(),
            read_only: marketplace.is_from_claude_code,
            ..MarketplaceInfo::default()
        };
        match marketplace.read_catalogue() {
            Ok((folder, catalogue)) => {
                info.plugins = catalogue.entries.iter().map(|entry| describe(entry, &folder, &packages)).collect();
                info.description = catalogue.description;
            }
            Err(error) => info.problem = Some(Message::from(error)),
        }
        listed.push(info);
    }
    Ok(listed)
}

fn describe(
    entry: &CatalogueEntry,
    marketplace: &SourceFolder,
    packages: &BTreeMap<String, PackageOrigin>,
) -> MarketplacePlugin {
    let fields = &entry.fields;
    let line = |value: &Value| one_line(value.as_str().unwrap_or_default());
    let revision = match &entry.source {
        Ok(PluginSource::Git { repository, .. }) => Some(&repository.revision),
        Ok(PluginSource::InMarketplace { .. }) | Err(_) => None,
    };
    let installed = packages.values().find(|origin| {
        origin.plugin.as_ref() == Some(&entry.name) && is_same_source(&origin.source, &marketplace.source)
    });
    let state = match (installed, revision) {
        (Some(origin), Some(GitRevision::Pinned(pin))) if !origin.revision.starts_with(pin.as_str()) => {
            MarketplacePluginState::Outdated
        }
        (Some(_), _) => MarketplacePluginState::Installed,
        (None, _) if entry.source.is_err() => MarketplacePluginState::Refused,
        (None, _) => MarketplacePluginState::Available,
    };
    let keywords = ["category", "tags", "keywords"].into_iter().flat_map(|key| as_list(&fields[key]));
    MarketplacePlugin {
        name: entry.name.clone(),
        description: line(&fields["description"]),
        author: line(fields["author"].get("name").unwrap_or(&fields["author"])),
        keywords: keywords.map(line).collect(),
        location: entry.source.as_ref().map(|source| source.describe(marketplace)).unwrap_or_default(),
        revision: revision.and_then(GitRevision::name).map(str::to_owned),
        state,
        problem: entry.source.as_ref().err().cloned(),
    }
}
