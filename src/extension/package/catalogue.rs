//! Reads a marketplace's catalogue, in Claude Code's format. A faulty entry spoils only itself.

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::fetcher::SourceFolder;
use super::git_source::{GitSource, describe_location};
use crate::config::files;
use crate::extension::plugin_manifest::join_within;
use crate::i18n::{Context, Message, msg};
use crate::text::{did_you_mean, format, one_line};

const CATALOGUE_FILE: &str = ".claude-plugin/marketplace.json";
const MAX_ENTRIES: usize = 20_000;
const MAX_NAMES_SHOWN: usize = 20;

pub struct Catalogue {
    /// It is empty if the catalogue gives none.
    pub name: String,
    pub description: String,
    pub entries: Vec<CatalogueEntry>,
}

/// One plugin of a catalogue.
pub struct CatalogueEntry {
    pub name: String,
    /// Where the plugin is, or why it cannot be installed.
    pub source: Result<PluginSource, Message>,
    /// The entry as it is written, which may hold any field of a plugin's manifest.
    pub fields: Value,
}

/// A `path` is relative to the root of the marketplace or the repository, and has no `..`.
#[derive(Clone)]
pub enum PluginSource {
    InMarketplace { path: String },
    Git { repository: GitSource, path: String },
}

impl Catalogue {
    /// Returns `None` if the folder has no catalogue.
    pub fn read(folder: &SourceFolder) -> Result<Option<Self>> {
        if !folder.root.join(CATALOGUE_FILE).is_file() {
            return Ok(None);
        }
        let file = files::read_json_or_toml(&folder.resolve(CATALOGUE_FILE)?).context(CATALOGUE_FILE)?;
        let (_, catalogue) = file.unwrap_or_default();
        let listed = catalogue["plugins"].as_array().map_or(&[][..], Vec::as_slice);
        ensure!(listed.len() <= MAX_ENTRIES, msg!("market-too-many-entries", count = MAX_ENTRIES));
        let plugins_dir = catalogue["metadata"]["pluginRoot"].as_str();
        let mut entries = Vec::new();
        for (index, fields) in listed.iter().enumerate() {
            let (name, source) = match fields["name"].as_str() {
                Some(name) => {
                    (name.to_owned(), parse_source(&fields["source"], plugins_dir, folder).map_err(Message::from))
                }
                None => (format!("#{}", index + 1), Err(msg!("extension-plugin-tool-no-name"))),
            };
            entries.push(CatalogueEntry { name, source, fields: fields.clone() });
        }
        let description = catalogue["description"].as_str().or(catalogue["metadata"]["description"].as_str());
        Ok(Some(Self {
            name: catalogue["name"].as_str().unwrap_or_default().to_owned(),
            description: one_line(description.unwrap_or_default()),
            entries,
        }))
    }

    /// The entry of that name. A catalogue with one entry needs none.
    pub(super) fn choose(mut self, name: Option<&str>) -> Result<CatalogueEntry> {
        let index = match name {
            None if self.entries.len() == 1 => 0,
            None => {
                let names = self.entries.iter().map(|entry| one_line(&entry.name));
                bail!(msg!("extension-package-choose-plugin", names = format::truncated_list(names, MAX_NAMES_SHOWN)));
            }
            Some(name) => self.entries.iter().position(|entry| entry.name == name).with_context(|| {
                let hint = did_you_mean(name, self.entries.iter().map(|entry| entry.name.as_str()));
                msg!("market-no-such-plugin", name = name, hint = hint)
            })?,
        };
        Ok(self.entries.swap_remove(index))
    }
}

impl PluginSource {
    /// Where the files are, for people.
    pub fn describe(&self, marketplace: &SourceFolder) -> String {
        match self {
            Self::InMarketplace { path } => describe_location(&marketplace.source, path),
            Self::Git { repository, path } => describe_location(&repository.url, path),
        }
    }
}

fn parse_source(source: &Value, plugins_dir: Option<&str>, marketplace: &SourceFolder) -> Result<PluginSource> {
    let bad_field =
        |key: &str, value: &Value| msg!("market-bad-field", key = key, value = one_line(&value.to_string()));
    if let Value::String(path) = source {
        let path = match plugins_dir {
            Some(folder) if !path.starts_with(['.', '/']) => format!("{}/{path}", folder.trim_end_matches('/')),
            Some(_) | None => path.clone(),
        };
        join_within(&marketplace.root, &path)?;
        return Ok(PluginSource::InMarketplace { path });
    }
    let kind = source["source"].as_str().with_context(|| bad_field("source", source))?;
    let address_key = match kind {
        "github" => "repo",
        "url" | "git-subdir" => "url",
        _ => bail!(msg!("market-unsupported-source", kind = one_line(kind))),
    };
    let repository = GitSource::from_catalogue(source, address_key, marketplace.is_local())?;
    let path = match &source["path"] {
        Value::String(path) => path.clone(),
        Value::Null if kind != "git-subdir" => String::new(),
        other => bail!(bad_field("path", other)),
    };
    join_within(&marketplace.root, &path)?;
    Ok(PluginSource::Git { repository, path })
}
