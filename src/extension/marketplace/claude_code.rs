//! The marketplaces that Claude Code knows. They are read from its own copies, which are never written.

use std::path::Path;

use anyhow::{Result, bail};
use serde_json::Value;

use super::{Marketplace, read_records};
use crate::config::{Paths, Settings, files};
use crate::extension::package::git_source::GitSource;
use crate::i18n::{Message, msg};
use crate::platform::RealPath;
use crate::protocol::{PeerAgent, PeerItem, PeerItemKind};
use crate::text::one_line;

const KNOWN_MARKETPLACES: &str = "~/.claude/plugins/known_marketplaces.json";

/// A list that cannot be read counts as one marketplace that cannot be used, so that it is named.
pub(super) fn marketplaces(paths: &Paths) -> Vec<Marketplace> {
    let new = |name: &str, source, folder| Marketplace {
        name: name.to_owned(),
        source,
        commit: None,
        folder,
        is_from_claude_code: true,
    };
    let list = paths.peer_path(KNOWN_MARKETPLACES);
    let known = match files::read_json_or_toml(&list) {
        Ok(Some((_, Value::Object(known)))) => known,
        Ok(Some(_) | None) => return Vec::new(),
        Err(error) => return vec![new("known_marketplaces.json", list.display().to_string(), Err(error.into()))],
    };
    let mut marketplaces = Vec::new();
    for (name, record) in &known {
        let folder = match record["installLocation"].as_str() {
            Some(location) => paths.absolute(location),
            None => list.with_file_name("marketplaces").join(name),
        };
        marketplaces.push(match source_of(&record["source"], &folder) {
            Ok(source) => new(name, source, Ok(folder)),
            Err(error) => new(name, String::new(), Err(error.into())),
        });
    }
    marketplaces
}

/// The source as we record it, so that a plugin can still be updated once Claude Code's copy is stale or gone.
fn source_of(source: &Value, folder: &Path) -> Result<String> {
    match source["source"].as_str().unwrap_or_default() {
        "github" => Ok(GitSource::from_catalogue(source, "repo", true)?.to_source()),
        "git" => Ok(GitSource::from_catalogue(source, "url", true)?.to_source()),
        "directory" | "file" => Ok(folder.real_path().unwrap_or_else(|_| folder.to_owned()).display().to_string()),
        kind => bail!(msg!("market-unsupported-marketplace", kind = one_line(kind))),
    }
}

/// Each marketplace that Claude Code knows, and why it is not offered if it is not.
pub fn peer_items(settings: &Settings) -> Vec<PeerItem> {
    items_in(&settings.paths)
}

fn items_in(paths: &Paths) -> Vec<PeerItem> {
    let own = read_records(paths).unwrap_or_default();
    let mut items = Vec::new();
    for marketplace in marketplaces(paths) {
        let name = one_line(&marketplace.name);
        let (label, unused_because) = match marketplace.read_catalogue() {
            _ if own.contains_key(&marketplace.name) => (name.into(), Some(msg!("market-hidden-by-own"))),
            Ok((_, catalogue)) => (msg!("market-peer-label", name = name, count = catalogue.entries.len()), None),
            Err(error) => (name.into(), Some(Message::from(error))),
        };
        items.push(PeerItem {
            agent: PeerAgent::ClaudeCode,
            kind: PeerItemKind::Marketplace,
            label,
            file: paths.peer_path(KNOWN_MARKETPLACES),
            unused_because,
        });
    }
    items
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_of_claude_codes_marketplaces_is_offered_or_has_its_reason() {
        let home = tempfile::tempdir().unwrap();
        let home = home.path();
        let write = |name: &str, value: Value| {
            files::write_private_atomically(&home.join(name), value.to_string().as_bytes()).unwrap();
        };
        let paths = Paths { user_home: Some(home.to_owned()), ..Paths::new(home.to_owned(), home.join("data")) };
        assert!(items_in(&paths).is_empty());

        let on_github =
            |folder: &str| json!({"source": {"source": "github", "repo": "a/b"}, "installLocation": folder});
        let web = json!({"source": {"source": "url", "url": "https://h.test/marketplace.json"}});
        let known =
            json!({"shop": on_github("~/shop"), "gone": on_github("~/gone"), "web": web, "mine": on_github("~/shop")});
        write(".claude/plugins/known_marketplaces.json", known);
        write("shop/.claude-plugin/marketplace.json", json!({"plugins": [{"name": "kit", "source": "./kit"}]}));
        write("data/marketplaces.json", json!({"version": 1, "marketplaces": {"mine": {"source": "/mine"}}}));

        let items = items_in(&paths);
        assert_eq!(items[0].label.to_string(), "shop, with 1 plugin");
        assert_eq!(items[0].unused_because, None);
        for (item, reason) in items[1..].iter().zip(["cannot read", "`url`", "of your own"]) {
            assert!(item.unused_because.as_ref().unwrap().to_string().contains(reason), "{item:?}");
        }
        assert_eq!(items.len(), 4);
    }
}
