//! The marketplaces that the user has added, and those that Claude Code knows, which are only read.

mod claude_code;
mod listing;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

pub use self::claude_code::peer_items;
pub use self::listing::list;
use super::package::catalogue::Catalogue;
use super::package::fetcher::{Fetcher, SourceFolder};
use super::package::git_source::{describe_source, expand_shorthand, is_same_source};
use super::plugin_manifest::join_within;
use super::records;
use crate::config::{Paths, files};
use crate::i18n::{Context, Message, msg};
use crate::process::git::Git;
use crate::text::{did_you_mean, one_line};

const RECORDS: &str = "marketplaces";
const MAX_NAME_BYTES: usize = 64;

#[derive(Serialize, Deserialize)]
struct MarketplaceRecord {
    /// A folder's absolute path, or a git address.
    source: String,
    /// The commit of our copy. A folder is read where it is, and has neither.
    commit: Option<String>,
}

/// A marketplace that is known by name. Its catalogue has not been read yet.
struct Marketplace {
    name: String,
    source: String,
    commit: Option<String>,
    /// Where its files are, or why it cannot be used.
    folder: Result<PathBuf, Message>,
    is_from_claude_code: bool,
}

/// A marketplace that has just been fetched.
pub struct FetchedMarketplace {
    pub name: String,
    pub plugin_count: usize,
}

impl Marketplace {
    fn open(&self) -> Result<SourceFolder> {
        SourceFolder::at(&self.folder.clone()?, self.source.clone(), self.commit.clone())
    }

    fn read_catalogue(&self) -> Result<(SourceFolder, Catalogue)> {
        let folder = self.open()?;
        let catalogue = read_catalogue(&folder)?;
        Ok((folder, catalogue))
    }
}

/// Ours come first, and hide those of Claude Code's that have the same name.
fn known(paths: &Paths) -> Result<Vec<Marketplace>> {
    let records = read_records(paths)?;
    let mut peers = claude_code::marketplaces(paths);
    peers.retain(|marketplace| !records.contains_key(&marketplace.name));
    let own = records.into_iter().map(|(name, MarketplaceRecord { source, commit })| {
        let folder = if commit.is_some() { copy_dir(&name, paths) } else { Ok(PathBuf::from(&source)) };
        Marketplace { name, source, commit, folder: folder.map_err(Message::from), is_from_claude_code: false }
    });
    Ok(own.chain(peers).collect())
}

fn find(name: &str, paths: &Paths) -> Result<Marketplace> {
    let mut known = known(paths)?;
    let index = known.iter().position(|marketplace| marketplace.name == name).with_context(|| {
        let hint = did_you_mean(name, known.iter().map(|marketplace| marketplace.name.as_str()));
        msg!("market-no-such-marketplace", name = name, hint = hint)
    })?;
    Ok(known.swap_remove(index))
}

fn find_own(name: &str, paths: &Paths) -> Result<Marketplace> {
    let marketplace = find(name, paths)?;
    if marketplace.is_from_claude_code {
        bail!(msg!("market-read-only", name = name, source = describe_source(&marketplace.source)));
    }
    Ok(marketplace)
}

/// The names of the marketplaces that the user has added.
pub fn own_names(paths: &Paths) -> Result<Vec<String>> {
    Ok(read_records(paths)?.into_keys().collect())
}

/// A marketplace as it was last fetched.
pub fn open(name: &str, paths: &Paths) -> Result<SourceFolder> {
    let marketplace = find(name, paths)?;
    let mut folder = marketplace.open()?;
    if marketplace.is_from_claude_code && !folder.is_local() {
        // Claude Code downloads some marketplaces as archives, which have no commit.
        let head = Git::for_references(&folder.root).run(&["rev-parse", "HEAD"], b"").ok();
        folder.commit = head.map(|commit| String::from_utf8_lossy(&commit).trim().to_owned());
    }
    Ok(folder)
}

/// The source of an installed package as it is now. If that is a marketplace of the user's, our copy is updated too.
pub fn open_latest(source: &str, fetcher: &Fetcher) -> Result<SourceFolder> {
    let records = read_records(&fetcher.paths)?;
    let Some((name, _)) = records.iter().find(|(_, record)| record.source == source) else {
        return fetcher.open(source);
    };
    update(name, fetcher)?;
    open(name, &fetcher.paths)
}

/// Adds a folder, a git address or GitHub's `OWNER/REPO`, under the name that its catalogue gives.
pub fn add(source: &str, fetcher: &Fetcher) -> Result<FetchedMarketplace> {
    let source = source.trim();
    ensure!(!source.is_empty(), msg!("market-no-source"));
    let is_folder = fetcher.paths.absolute(source).is_dir();
    let folder = fetcher.open(&if is_folder { source.to_owned() } else { expand_shorthand(source) })?;
    let catalogue = read_catalogue(&folder)?;
    let folder_name = folder.root.file_name().unwrap_or_default().to_string_lossy();
    let name = if catalogue.name.is_empty() { folder_name.into_owned() } else { catalogue.name };
    let is_plain = name.starts_with(char::is_alphanumeric)
        && name.len() <= MAX_NAME_BYTES
        && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    ensure!(is_plain, msg!("extension-plugin-bad-name", name = one_line(&name)));
    store(&name, &folder, fetcher)?;
    Ok(FetchedMarketplace { name, plugin_count: catalogue.entries.len() })
}

/// Fetches the catalogue again. The installed plugins stay as they are, and so does the old copy if this fails.
pub fn update(name: &str, fetcher: &Fetcher) -> Result<FetchedMarketplace> {
    let folder = fetcher.open(&find_own(name, &fetcher.paths)?.source)?;
    let catalogue = read_catalogue(&folder)?;
    store(name, &folder, fetcher)?;
    Ok(FetchedMarketplace { name: name.to_owned(), plugin_count: catalogue.entries.len() })
}

/// Forgets a marketplace and deletes our copy of it. The plugins that were installed from it stay.
pub fn remove(name: &str, paths: &Paths) -> Result<()> {
    find_own(name, paths)?;
    records::update::<MarketplaceRecord>(RECORDS, paths, &mut |records| {
        records.remove(name);
        Ok(files::remove_folder(&copy_dir(name, paths)?)?)
    })
}

fn read_catalogue(folder: &SourceFolder) -> Result<Catalogue> {
    Catalogue::read(folder)?.with_context(|| msg!("market-no-catalogue", source = folder.describe()))
}

/// Records the marketplace, and keeps the files of a clone in place of the earlier ones.
fn store(name: &str, folder: &SourceFolder, fetcher: &Fetcher) -> Result<()> {
    let paths = &fetcher.paths;
    let trash = fetcher.temp_dir()?;
    records::update::<MarketplaceRecord>(RECORDS, paths, &mut |records| {
        // Two names that differ only in case would share a folder on some systems.
        if let Some((old_name, old)) = records.iter().find(|(old_name, _)| old_name.eq_ignore_ascii_case(name)) {
            ensure!(
                old_name == name && is_same_source(&old.source, &folder.source),
                msg!("market-name-taken", name = old_name, source = describe_source(&old.source))
            );
        }
        if !folder.is_local() {
            files::remove_folder(&folder.root.join(".git"))?;
            replace_folder(&copy_dir(name, paths)?, &folder.root, &trash.path().join("replaced"))?;
        }
        let record = MarketplaceRecord { source: folder.source.clone(), commit: folder.commit.clone() };
        records.insert(name.to_owned(), record);
        Ok(())
    })
}

fn replace_folder(target: &Path, replacement: &Path, aside: &Path) -> Result<()> {
    files::create_private_folder(target)?;
    fs::rename(target, aside)?;
    if let Err(error) = fs::rename(replacement, target) {
        let _ = fs::rename(aside, target);
        return Err(error.into());
    }
    Ok(())
}

fn copy_dir(name: &str, paths: &Paths) -> Result<PathBuf> {
    join_within(&paths.data_home.join("marketplaces"), name)
}

fn read_records(paths: &Paths) -> Result<BTreeMap<String, MarketplaceRecord>> {
    records::read(RECORDS, paths)
}
