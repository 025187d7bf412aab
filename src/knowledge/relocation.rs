//! Readies the search index for a project that has moved. It names documents by their full paths.

use std::fs;

use anyhow::Result;

use super::freshness::{Coverage, PathMark};
use super::index::{SearchCollection, SearchIndex, at_or_inside};
use crate::config::Paths;
use crate::i18n::{Message, msg};

/// Afterwards the index under `old` has the new paths, and can take the place of one under `new` that has no documents.
pub fn prepare_index_for_move(old: &Paths, new: &Paths, warnings: &mut Vec<Message>) -> Result<()> {
    if SearchIndex::path(old, SearchCollection::PersonalDocuments).exists() {
        rename_documents(old, new, SearchCollection::PersonalDocuments)?;
    }
    let old_path = SearchIndex::path(old, SearchCollection::Documents);
    let new_path = SearchIndex::path(new, SearchCollection::Documents);
    if !old_path.exists() {
        return Ok(());
    }
    let Coverage { roots, forgotten } = rename_documents(old, new, SearchCollection::Documents)?;
    if !new_path.exists() {
        return Ok(());
    }
    // What an index has of memories and sessions is read from them again.
    if roots.is_empty() {
        return Ok(fs::remove_file(old_path)?);
    }
    let index = SearchIndex::open(new, SearchCollection::Documents)?;
    if index.roots()?.is_empty() {
        drop(index);
        return Ok(fs::remove_file(new_path)?);
    }
    for root in &roots {
        index.add_root(root)?;
    }
    for path in &forgotten {
        index.add_mark(PathMark::Forgotten, path)?;
    }
    warnings.push(msg!("knowledge-moved-needs-ingest"));
    Ok(())
}

/// Returns what the index covers, by the new paths.
fn rename_documents(old: &Paths, new: &Paths, collection: SearchCollection) -> Result<Coverage> {
    let index = SearchIndex::open(old, collection)?;
    let folders = [old.workspace.to_string_lossy(), new.workspace.to_string_lossy()];
    index.transaction(|index| {
        for table in ["sources", "roots", "skipped", "marks"] {
            let statement = format!(
                "UPDATE OR IGNORE {table} SET path = ?2 || substr(path, length(?1) + 1) WHERE {}",
                at_or_inside()
            );
            index.database.execute(&statement, [&*folders[0], &*folders[1]])?;
        }
        index.clear_snapshot()?;
        index.coverage()
    })
}
