//! Installs a plugin from a folder, a git repository or a marketplace's catalogue. Files are only copied: nothing in
//! the package is run.

pub mod catalogue;
mod copy;
mod entry_manifest;
pub mod fetcher;
pub mod git_source;
mod review;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use self::catalogue::{Catalogue, CatalogueEntry, PluginSource};
use self::fetcher::{Fetcher, SourceFolder};
use self::git_source::is_same_source;
use super::plugin_manifest::join_within;
use super::plugins::Plugin;
use super::records;
use crate::config::{Paths, files};
use crate::i18n::{Context, Message, msg};
use crate::protocol::PluginReview;

const RECORDS: &str = "packages";

/// Where an installed package came from.
#[derive(Clone, Serialize, Deserialize)]
pub struct PackageOrigin {
    /// What an update fetches again: the plugin itself, or the marketplace that lists it.
    pub source: String,
    /// The plugin that was chosen, if the source is a marketplace.
    pub plugin: Option<String>,
    /// The commit, or for a folder a digest of its files.
    pub revision: String,
    /// Where the marketplace said that the plugin's files are. Earlier releases did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
}

impl PackageOrigin {
    /// Whether both are the same plugin, at whichever revision.
    fn is_same_plugin(&self, other: &Self) -> bool {
        let is_same_entry = self.plugin.is_none() || other.plugin.is_none() || self.plugin == other.plugin;
        is_same_entry && is_same_source(&self.source, &other.source)
    }
}

/// A package that has been fetched and read, and is not installed yet. Dropping it leaves nothing.
pub struct StagedPackage {
    pub plugin: Plugin,
    pub origin: PackageOrigin,
    pub review: PluginReview,
    /// The name of the installed package that this is another version of.
    pub replaces: Option<String>,
    staged_dir: PathBuf,
    temp_dir: tempfile::TempDir,
}

/// The installed packages, by the name of their plugin.
pub fn installed(paths: &Paths) -> Result<BTreeMap<String, PackageOrigin>> {
    records::read(RECORDS, paths)
}

/// Copies a package into a temporary folder and reads it. If `source` is a marketplace, `chosen` names one of its
/// plugins, which is fetched from wherever the catalogue says.
pub fn stage(source: &SourceFolder, chosen: Option<&str>, fetcher: &Fetcher) -> Result<StagedPackage> {
    let paths = &fetcher.paths;
    let entry = choose_entry(source, chosen)?;
    let clone;
    let (holder, path) = match entry.as_ref().map(|entry| entry.source.clone()).transpose()? {
        None => (source, String::new()),
        Some(PluginSource::InMarketplace { path }) => (source, path),
        Some(PluginSource::Git { repository, path }) => {
            clone = fetcher.clone_repository(&repository)?;
            (&clone, path)
        }
    };
    let root = holder.resolve(&path)?;
    ensure!(root.is_dir(), msg!("extension-package-no-folder", path = &path));

    let temp_dir = fetcher.temp_dir()?;
    let folder_name = root.file_name().with_context(|| msg!("extension-package-unnamed"))?;
    let staged_dir = temp_dir.path().join("copy").join(folder_name);
    let copied = copy::copy_tree(&root, &holder.root, &staged_dir, &fetcher.cancel)?;
    let mut warnings = Vec::new();
    if let Some(entry) = &entry {
        entry_manifest::apply(entry, &staged_dir, &mut warnings)?;
    }
    let plugin = Plugin::read(&staged_dir, paths, None)?;
    warnings.extend(plugin.warnings.iter().cloned());
    if plugin.describe_contents().is_empty() {
        warnings.insert(0, msg!("extension-package-empty"));
        bail!(Message::join(warnings, msg!("extension-clause-separator")));
    }
    warnings.extend(copied.skipped.iter().map(|path| msg!("cli-package-skipped-file", path = path)));

    let origin = PackageOrigin {
        source: source.source.clone(),
        location: entry.as_ref().map(|_| git_source::describe_location(&holder.source, &path)),
        plugin: entry.map(|entry| entry.name),
        revision: holder.commit.clone().unwrap_or(copied.digest),
    };
    let previous = find_previous(&installed(paths)?, &plugin.name, &origin, paths)?;
    let review = review::review(&plugin, &origin, holder.commit.is_some(), previous.as_ref(), warnings, paths);
    Ok(StagedPackage { plugin, origin, review, replaces: previous.map(|(name, _)| name), staged_dir, temp_dir })
}

/// Returns `None` if the source is a plugin and no marketplace.
fn choose_entry(source: &SourceFolder, chosen: Option<&str>) -> Result<Option<CatalogueEntry>> {
    match (Catalogue::read(source)?, chosen) {
        (None, None) => Ok(None),
        (None, Some(_)) => bail!(msg!("market-no-catalogue", source = source.describe())),
        (Some(catalogue), None) if catalogue.entries.is_empty() => Ok(None),
        (Some(catalogue), chosen) => catalogue.choose(chosen).map(Some),
    }
}

/// The installed version of the plugin, which may have had another name. It fails if something else has the name.
fn find_previous(
    packages: &BTreeMap<String, PackageOrigin>,
    name: &str,
    origin: &PackageOrigin,
    paths: &Paths,
) -> Result<Option<(String, PackageOrigin)>> {
    if let Some(old) = packages.get(name).filter(|old| old.is_same_plugin(origin)) {
        return Ok(Some((name.to_owned(), old.clone())));
    }
    ensure!(!paths.user_plugins_dir().join(name).exists(), msg!("extension-package-name-taken", name = name));
    let is_same_entry = |old: &PackageOrigin| old.plugin.is_some() && old.plugin == origin.plugin;
    let renamed = packages.iter().find(|(_, old)| is_same_entry(old) && old.is_same_plugin(origin));
    Ok(renamed.map(|(old_name, old)| (old_name.clone(), old.clone())))
}

impl StagedPackage {
    /// Moves the package among the user's plugins, in place of any earlier version from the same source.
    pub fn install(self, paths: &Paths) -> Result<()> {
        let name = &self.plugin.name;
        let target = paths.user_plugins_dir().join(name);
        records::update::<PackageOrigin>(RECORDS, paths, &mut |packages| {
            // Another instance may have installed something since the package was staged.
            let previous = find_previous(packages, name, &self.origin, paths)?;
            let old_name = previous.map_or(name.clone(), |(old_name, _)| old_name);
            let old_folder = join_within(&paths.user_plugins_dir(), &old_name)?;
            let replaced = self.temp_dir.path().join("replaced");
            if old_folder.exists() {
                fs::rename(&old_folder, &replaced)?;
            }
            if let Err(error) = fs::rename(&self.staged_dir, &target) {
                // The earlier version is put back, if there was one.
                let _ = fs::rename(&replaced, &old_folder);
                return Err(error.into());
            }
            packages.remove(&old_name);
            packages.insert(name.clone(), self.origin.clone());
            Ok(())
        })
    }
}

/// Uninstalls a package. The data that its plugin has stored is kept.
pub fn remove(name: &str, paths: &Paths) -> Result<()> {
    records::update::<PackageOrigin>(RECORDS, paths, &mut |packages| {
        packages.remove(name).with_context(|| msg!("extension-package-not-installed", name = name))?;
        Ok(files::remove_folder(&join_within(&paths.user_plugins_dir(), name)?)?)
    })
}

/// As much of a commit or a digest as people are shown in a list.
pub fn short_revision(revision: &str) -> String {
    format!("{revision:.12}")
}
