//! The folders in which people keep agents, skills and commands, ours and other programs'.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Places, files};
use crate::platform::MetadataExt;

const MOST_VISITED: usize = 50_000;
const DEEPEST: usize = 5;
const MOST_FILES: usize = 5000;
const SKILL_FILE: &str = "SKILL.md";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Agent,
    Skill,
    Command,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Agent, Self::Skill, Self::Command];

    pub fn name(self) -> &'static str {
        ["agent", "skill", "command"][self as usize]
    }

    pub fn plural(self) -> &'static str {
        ["agents", "skills", "commands"][self as usize]
    }
}

/// Whose conventions a file follows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    #[default]
    Claude,
    Codex,
    Pi,
    Opencode,
}

/// Each program's folder in a project and in the home folder, and by [`Kind`] the folders in those.
/// The first to have a name wins.
const SHELVES: [(&str, &str, Dialect, [&[&str]; 3]); 6] = [
    (".deepthink", "", Dialect::Claude, [&["agents"], &["skills"], &["commands"]]),
    (".claude", "~/.claude", Dialect::Claude, [&["agents"], &["skills"], &["commands"]]),
    (".agents", "~/.agents", Dialect::Codex, [&[], &["skills"], &[]]),
    (".codex", "~/.codex", Dialect::Codex, [&["agents"], &["skills"], &["prompts"]]),
    (".pi", "~/.pi/agent", Dialect::Pi, [&[], &["skills"], &["prompts"]]),
    (
        ".opencode",
        "~/.config/opencode",
        Dialect::Opencode,
        [&["agents", "agent"], &["skills", "skill"], &["commands", "command"]],
    ),
];

#[derive(Clone)]
pub struct Found {
    pub path: PathBuf,
    /// From the file's place on its shelf.
    pub name: String,
    pub dialect: Dialect,
}

impl Found {
    pub fn text(&self) -> Result<String> {
        files::read_text(&self.path)?.context("it is a link that leads nowhere")
    }
}

pub fn in_project(places: &Places, kind: Kind) -> Vec<Found> {
    // Started in the home folder, the project's shelves are the user's.
    let is_own = |folder: &PathBuf| SHELVES.iter().all(|(_, user, ..)| user_folder(places, user) != *folder);
    let mut shelves = shelves(kind, |(project, _)| Some(places.workspace.join(project)).filter(is_own));
    if kind == Kind::Skill {
        shelves.insert(0, (places.workspace.join(".skills"), Dialect::Claude));
        let above = places.workspace.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
        let folders = places.workspace.ancestors().skip(1).take(above).map(|folder| folder.join(".agents"));
        shelves.extend(folders.filter(is_own).map(|folder| (folder.join("skills"), Dialect::Codex)));
    }
    gather(shelves, kind)
}

pub fn of_user(places: &Places, kind: Kind) -> Vec<Found> {
    gather(shelves(kind, |(_, user)| Some(user_folder(places, user))), kind)
}

/// A shelf may also be one file.
pub fn gather(shelves: Vec<(PathBuf, Dialect)>, kind: Kind) -> Vec<Found> {
    let mut search = Search { kind, found: Vec::new(), seen: HashSet::new() };
    shelves.iter().for_each(|(shelf, dialect)| search.visit(shelf, &[], *dialect));
    search.found
}

fn user_folder(places: &Places, written: &str) -> PathBuf {
    if written.is_empty() { places.home.clone() } else { places.absolute(written) }
}

fn shelves(kind: Kind, folder: impl Fn((&str, &str)) -> Option<PathBuf>) -> Vec<(PathBuf, Dialect)> {
    let folders =
        SHELVES.iter().filter_map(|(project, user, dialect, names)| Some((folder((project, user))?, dialect, names)));
    folders
        .flat_map(|(folder, dialect, names)| names[kind as usize].iter().map(move |name| (folder.join(name), *dialect)))
        .collect()
}

struct Search {
    kind: Kind,
    found: Vec<Found>,
    /// People link one program's folder to another's.
    seen: HashSet<(u64, u64)>,
}

impl Search {
    /// `trail` is the names from the shelf down to `path`.
    fn visit(&mut self, path: &Path, trail: &[&str], dialect: Dialect) {
        let stem = |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let folder_name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        // Trying the usual name first spares reading each of hundreds of folders.
        if self.found.len() >= MOST_FILES
            || (self.kind == Kind::Skill && self.take(&path.join(SKILL_FILE), folder_name(path), dialect))
        {
            return;
        }
        let Ok(entries) = fs::read_dir(path) else {
            // Whoever reads it then says that it leads nowhere.
            if !trail.is_empty() && path.is_symlink() && !path.exists() {
                return self.found.push(Found { path: path.to_owned(), name: stem(path), dialect });
            }
            let (name, extension) = (stem(path), path.extension().unwrap_or_default().to_ascii_lowercase());
            let name = match self.kind {
                _ if name.eq_ignore_ascii_case("README") => None,
                Kind::Agent => (extension == "md" || extension == "toml").then_some(name),
                _ if extension != "md" => None,
                Kind::Skill if name.eq_ignore_ascii_case("SKILL") => path.parent().map(folder_name),
                Kind::Skill => (trail.len() <= 1).then_some(name),
                Kind::Command => Some([&trail[..trail.len().saturating_sub(1)], &[&*name]].concat().join(":")),
            };
            name.into_iter().for_each(|name| _ = self.take(path, name, dialect));
            return;
        };
        // Links that lead round in a circle would multiply the visits at each level.
        if !path.metadata().is_ok_and(|folder| self.seen.insert((folder.dev(), folder.ino())))
            || self.seen.len() > MOST_VISITED
        {
            return;
        }
        let mut names: Vec<_> = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.retain(|name| !name.starts_with('.') && name != "node_modules" && trail.len() < DEEPEST);
        names.sort();
        names.iter().for_each(|name| self.visit(&path.join(name), &[trail, &[name]].concat(), dialect));
    }

    /// Returns whether there is such a file.
    fn take(&mut self, path: &Path, name: String, dialect: Dialect) -> bool {
        let file = path.metadata().ok().filter(fs::Metadata::is_file);
        if file.as_ref().is_some_and(|file| self.seen.insert((file.dev(), file.ino()))) {
            self.found.push(Found { path: path.to_owned(), name, dialect });
        }
        file.is_some()
    }
}
