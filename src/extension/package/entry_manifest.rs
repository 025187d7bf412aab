//! Writes what a catalogue's entry declares into the manifest of the plugin's copy, which then loads like any other.

use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use serde_json::{Map, Value};

use super::catalogue::{CatalogueEntry, PluginSource};
use crate::config::{as_list, files};
use crate::extension::plugin_manifest::{CLAUDE_MANIFEST, NATIVE_MANIFEST};
use crate::i18n::{Context, Message, msg};

/// The fields that declare components, each with where they are if nothing is declared.
const COMPONENTS: [(&str, &str); 5] = [
    ("commands", "commands"),
    ("agents", "agents"),
    ("skills", "skills"),
    ("hooks", "hooks/hooks.json"),
    ("mcpServers", ".mcp.json"),
];
/// The last two are carried over so that the manifest's reader names them as unsupported.
const PLAIN_FIELDS: [&str; 5] = ["name", "version", "description", "lspServers", "outputStyles"];

/// An entry adds to the plugin's own manifest. With `strict: false` it takes the manifest's place.
pub(super) fn apply(entry: &CatalogueEntry, root: &Path, warnings: &mut Vec<Message>) -> Result<()> {
    let file_name = if root.join(NATIVE_MANIFEST).is_file() { NATIVE_MANIFEST } else { CLAUDE_MANIFEST };
    let own = files::read_json_or_toml(&root.join(file_name)).context(file_name)?.map(|(_, value)| value);
    let mut manifest = match &own {
        Some(Value::Object(fields)) if entry.fields["strict"] != false => fields.clone(),
        Some(_) | None => Map::new(),
    };
    let extends_own = !manifest.is_empty();
    for key in PLAIN_FIELDS {
        if let Some(value) = entry.fields.get(key) {
            manifest.entry(key).or_insert_with(|| value.clone());
        }
    }
    for (key, default_path) in COMPONENTS {
        let declared = as_list(&entry.fields[key]);
        if declared.is_empty() {
            continue;
        }
        let mut items = manifest.get(key).map(|own| as_list(own).to_vec()).unwrap_or_default();
        // A list replaces the default folder, which the plugin's own manifest was relying on.
        if extends_own && items.is_empty() && root.join(default_path).is_dir() {
            items.push(default_path.into());
        }
        items.extend_from_slice(declared);
        let mut paths = to_paths(key, default_path, &items, root, warnings)?;
        if key == "skills" && shares_marketplace_root(entry) {
            paths.extend(exclusions_of_other_skills(&paths, root));
        }
        manifest.insert(key.to_owned(), paths.into());
    }
    let manifest = Value::Object(manifest);
    if own.as_ref() != Some(&manifest) {
        files::write_private_atomically(&root.join(file_name), format!("{manifest:#}").as_bytes())?;
    }
    Ok(())
}

/// A manifest has room for one inline declaration of hooks or servers, so each is moved to a file of its own.
fn to_paths(
    key: &str,
    default_path: &str,
    items: &[Value],
    root: &Path,
    warnings: &mut Vec<Message>,
) -> Result<Vec<String>> {
    let is_in_files = default_path.ends_with(".json");
    let mut paths: Vec<String> = Vec::new();
    for (index, item) in items.iter().enumerate() {
        match item {
            // What is listed twice would run twice, and the default file is always read.
            Value::String(path) if is_in_files && normalised(path) == Path::new(default_path) => {}
            Value::String(path) if paths.iter().any(|earlier| normalised(earlier) == normalised(path)) => {}
            Value::String(path) => paths.push(path.clone()),
            Value::Object(_) if is_in_files && items.iter().take(index).any(|earlier| earlier == item) => {}
            Value::Object(_) if is_in_files => {
                let path = format!(".claude-plugin/inline-{key}-{}.json", index + 1);
                files::write_private_atomically(&root.join(&path), format!("{item:#}").as_bytes())?;
                paths.push(path);
            }
            _ => warnings.push(msg!("market-not-a-path", key = key)),
        }
    }
    Ok(paths)
}

fn shares_marketplace_root(entry: &CatalogueEntry) -> bool {
    matches!(&entry.source, Ok(PluginSource::InMarketplace { path }) if normalised(path).as_os_str().is_empty())
}

/// Entries at a marketplace's root share one `skills` folder, and each has only the skills that it lists.
fn exclusions_of_other_skills(listed: &[String], root: &Path) -> Vec<String> {
    let Ok(entries) = fs::read_dir(root.join("skills")) else { return Vec::new() };
    let listed: Vec<_> = listed.iter().map(|path| normalised(path)).collect();
    let mut folders: Vec<_> = entries.flatten().map(|entry| Path::new("skills").join(entry.file_name())).collect();
    let mut exclusions = Vec::new();
    while let Some(folder) = folders.pop() {
        if listed.iter().any(|path| folder.starts_with(path)) {
            continue;
        }
        if !listed.iter().any(|path| path.starts_with(&folder)) {
            exclusions.push(format!("!{}", globset::escape(&folder.to_string_lossy())));
        } else if let Ok(entries) = fs::read_dir(root.join(&folder)) {
            folders.extend(entries.flatten().map(|entry| folder.join(entry.file_name())));
        }
    }
    exclusions.sort();
    exclusions
}

fn normalised(path: &str) -> PathBuf {
    Path::new(path).components().filter(|part| *part != Component::CurDir).collect()
}
