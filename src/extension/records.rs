//! The files in which we keep what the user has installed: a version, and records by name.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::config::{Paths, files};
use crate::i18n::{Context, msg};

const FORMAT_VERSION: u64 = 1;

type Edit<'a, T> = dyn FnMut(&mut BTreeMap<String, T>) -> Result<()> + 'a;

/// `list` names both the file and the key in it.
pub fn read<T: DeserializeOwned>(list: &str, paths: &Paths) -> Result<BTreeMap<String, T>> {
    let path = file_of(list, paths);
    let Some(text) = files::read_text(&path)? else { return Ok(BTreeMap::new()) };
    let damaged = || msg!("extension-package-list-damaged", path = path.display());
    let root: Value = serde_json::from_str(&text).with_context(damaged)?;
    let version = root["version"].as_u64().with_context(damaged)?;
    ensure!(version <= FORMAT_VERSION, msg!("extension-package-list-newer", path = path.display()));
    serde_json::from_value(root[list].clone()).with_context(damaged)
}

/// Changes the records under a lock. If `edit` fails, the file stays as it was.
pub fn update<T: Serialize + DeserializeOwned>(list: &str, paths: &Paths, edit: &mut Edit<T>) -> Result<()> {
    let _lock = files::lock(&paths.data_home.join("config.lock"))?;
    let mut records = read(list, paths)?;
    edit(&mut records)?;
    let json = serde_json::to_vec_pretty(&json!({"version": FORMAT_VERSION, list: records}))?;
    files::write_private_atomically(&file_of(list, paths), &json)
}

fn file_of(list: &str, paths: &Paths) -> PathBuf {
    paths.data_home.join(format!("{list}.json"))
}
