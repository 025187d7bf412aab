//! The folders in which people keep agent definitions, ours and other programs'.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

use super::Places;

const DEEPEST: usize = 5;
const MOST_FILES: usize = 5000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Agent,
}

/// Whose conventions a file follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Claude,
    Codex,
    Opencode,
}

/// Each program's folder in a project and in the home folder, and the folders in those. The first to have a name wins.
const SHELVES: [(&str, &str, Dialect, &[&str]); 4] = [
    (".deepthink", "", Dialect::Claude, &["agents"]),
    (".claude", "~/.claude", Dialect::Claude, &["agents"]),
    (".codex", "~/.codex", Dialect::Codex, &["agents"]),
    (".opencode", "~/.config/opencode", Dialect::Opencode, &["agents", "agent"]),
];

pub struct Found {
    pub path: PathBuf,
    /// From the file's place on its shelf.
    pub name: String,
    pub dialect: Dialect,
}

pub fn in_project(places: &Places, kind: Kind) -> Vec<Found> {
    // Started in the home folder, the project's shelves are the user's.
    let is_own = |folder: &PathBuf| SHELVES.iter().all(|(_, user, ..)| user_folder(places, user) != *folder);
    gather(kind, |(project, _)| Some(places.workspace.join(project)).filter(is_own))
}

pub fn of_user(places: &Places, kind: Kind) -> Vec<Found> {
    gather(kind, |(_, user)| Some(user_folder(places, user)))
}

fn user_folder(places: &Places, written: &str) -> PathBuf {
    if written.is_empty() { places.home.clone() } else { places.absolute(written) }
}

fn gather(kind: Kind, folder: impl Fn((&str, &str)) -> Option<PathBuf>) -> Vec<Found> {
    let mut found = Vec::new();
    for (project, user, dialect, shelves) in SHELVES {
        let Some(folder) = folder((project, user)) else { continue };
        shelves.iter().for_each(|shelf| found.extend(on_shelf(&folder.join(shelf), kind, dialect)));
    }
    // People link one program's folder to another's.
    let mut seen = HashSet::new();
    found.retain(|file| seen.insert(file.path.canonicalize().unwrap_or_else(|_| file.path.clone())));
    found
}

fn on_shelf(shelf: &Path, _: Kind, dialect: Dialect) -> Vec<Found> {
    if !shelf.is_dir() {
        return Vec::new();
    }
    let mut walk = WalkBuilder::new(shelf);
    walk.standard_filters(false).hidden(true).follow_links(true).max_depth(Some(DEEPEST)).sort_by_file_name(Ord::cmp);
    let describe = |path: PathBuf| {
        let extension = path.extension()?.to_ascii_lowercase();
        let name = path.file_stem()?.to_string_lossy().into_owned();
        let fits = (extension == "md" || extension == "toml") && !name.eq_ignore_ascii_case("README") && path.is_file();
        fits.then_some(Found { path, name, dialect })
    };
    walk.build().flatten().filter_map(|entry| describe(entry.into_path())).take(MOST_FILES).collect()
}
