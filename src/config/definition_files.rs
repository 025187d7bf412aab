//! Finds the files that define agents, skills and commands, in our folders and in those of other agents.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Paths, files};
use crate::i18n::{Context, Message, msg};
use crate::platform::{FileDetails, FileId};
use crate::protocol::PeerAgent;

const MAX_VISITED: usize = 50_000;
const MAX_DEPTH: usize = 5;
const MAX_FILES: usize = 5000;
const SKILL_FILE: &str = "SKILL.md";

/// What a definition file defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DefinitionKind {
    Agent,
    Skill,
    Command,
}

impl DefinitionKind {
    pub const ALL: [Self; 3] = [Self::Agent, Self::Skill, Self::Command];

    pub fn name(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Skill => "skill",
            Self::Command => "command",
        }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Agent => "agents",
            Self::Skill => "skills",
            Self::Command => "commands",
        }
    }

    pub fn label(self) -> Message {
        match self {
            Self::Agent => msg!("config-agent"),
            Self::Skill => msg!("config-skill"),
            Self::Command => msg!("config-command"),
        }
    }

    pub fn plural_label(self) -> Message {
        match self {
            Self::Agent => msg!("config-agents"),
            Self::Skill => msg!("config-skills"),
            Self::Command => msg!("config-commands"),
        }
    }
}

/// Whose conventions a file follows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DefinitionDialect {
    #[default]
    Claude,
    Codex,
    Pi,
    Opencode,
    Gemini,
}

/// Where one program keeps its definitions.
struct DefinitionFolderLayout {
    /// `None` for our own.
    agent: Option<PeerAgent>,
    project_dir: &'static str,
    /// Whether `project_dir` also counts in each folder above the workspace, up to the repository's root.
    is_inherited: bool,
    /// `None` stands for our own home, which the user can move.
    user_dir: Option<&'static str>,
    dialect: DefinitionDialect,
    agents: &'static [&'static str],
    skills: &'static [&'static str],
    commands: &'static [&'static str],
}

/// The first program to define a name wins.
static LAYOUTS: [DefinitionFolderLayout; 7] = [
    DefinitionFolderLayout {
        agent: None,
        project_dir: ".deepthink",
        is_inherited: false,
        user_dir: None,
        dialect: DefinitionDialect::Claude,
        agents: &["agents"],
        skills: &["skills"],
        commands: &["commands"],
    },
    DefinitionFolderLayout {
        agent: Some(PeerAgent::ClaudeCode),
        project_dir: ".claude",
        is_inherited: true,
        user_dir: Some("~/.claude"),
        dialect: DefinitionDialect::Claude,
        agents: &["agents"],
        skills: &["skills"],
        commands: &["commands"],
    },
    DefinitionFolderLayout {
        agent: Some(PeerAgent::Shared),
        project_dir: ".agents",
        is_inherited: true,
        user_dir: Some("~/.agents"),
        dialect: DefinitionDialect::Codex,
        agents: &[],
        skills: &["skills"],
        commands: &[],
    },
    DefinitionFolderLayout {
        agent: Some(PeerAgent::Codex),
        project_dir: ".codex",
        is_inherited: false,
        user_dir: Some("~/.codex"),
        dialect: DefinitionDialect::Codex,
        agents: &["agents"],
        skills: &["skills"],
        commands: &["prompts"],
    },
    DefinitionFolderLayout {
        agent: Some(PeerAgent::Pi),
        project_dir: ".pi",
        is_inherited: false,
        user_dir: Some("~/.pi/agent"),
        dialect: DefinitionDialect::Pi,
        agents: &[],
        skills: &["skills"],
        commands: &["prompts"],
    },
    DefinitionFolderLayout {
        agent: Some(PeerAgent::Opencode),
        project_dir: ".opencode",
        is_inherited: false,
        user_dir: Some("~/.config/opencode"),
        dialect: DefinitionDialect::Opencode,
        agents: &["agents", "agent"],
        skills: &["skills", "skill"],
        commands: &["commands", "command"],
    },
    DefinitionFolderLayout {
        agent: Some(PeerAgent::GeminiCli),
        project_dir: ".gemini",
        is_inherited: false,
        user_dir: Some("~/.gemini"),
        dialect: DefinitionDialect::Gemini,
        agents: &["agents"],
        skills: &["skills"],
        commands: &["commands"],
    },
];

impl DefinitionFolderLayout {
    fn user_folder(&self, paths: &Paths) -> PathBuf {
        match self.user_dir {
            Some(folder) => paths.peer_path(folder),
            None => paths.data_home.clone(),
        }
    }

    /// The folders under `base` that hold definitions of this kind.
    fn search_folders(&self, base: &Path, kind: DefinitionKind) -> Vec<(PathBuf, DefinitionDialect)> {
        let names = match kind {
            DefinitionKind::Agent => self.agents,
            DefinitionKind::Skill => self.skills,
            DefinitionKind::Command => self.commands,
        };
        names.iter().map(|name| (base.join(name), self.dialect)).collect()
    }
}

/// A file that defines an agent, a skill or a command. It has been found but not yet read.
#[derive(Clone)]
pub struct DefinitionFile {
    pub path: PathBuf,
    /// The name that follows from the file's path in the folder that was searched.
    pub name: String,
    pub dialect: DefinitionDialect,
    /// Its size when it was found, or `None` for a broken link.
    pub size: Option<u64>,
}

impl DefinitionFile {
    pub fn read_text(&self) -> Result<String> {
        let size = self.size.with_context(|| msg!("config-broken-link"))?;
        files::read_text_of_size(&self.path, size)
            .with_context(|| msg!("config-cannot-read", path = self.path.display()))
    }
}

/// The workspace, and then each folder above it up to the repository's root.
pub fn project_folders(paths: &Paths) -> Vec<&Path> {
    let levels = paths.workspace.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    paths.workspace.ancestors().take(levels + 1).collect()
}

/// Each program's folders in the project, in order of precedence.
fn project_bases(paths: &Paths) -> Vec<(PathBuf, &'static DefinitionFolderLayout)> {
    let mut bases = Vec::new();
    for folder in project_folders(paths) {
        let layouts = LAYOUTS.iter().filter(|layout| layout.is_inherited || folder == paths.workspace);
        bases.extend(layouts.map(|layout| (folder.join(layout.project_dir), layout)));
    }
    // In the home folder, the project's folders are the user's.
    let user_folders = LAYOUTS.each_ref().map(|layout| layout.user_folder(paths));
    bases.retain(|(base, _)| !user_folders.contains(base));
    bases
}

/// Each program's folders that are the user's, in order of precedence.
fn user_bases(paths: &Paths) -> Vec<(PathBuf, &'static DefinitionFolderLayout)> {
    let mut bases = Vec::new();
    for layout in &LAYOUTS {
        if layout.dialect == DefinitionDialect::Opencode {
            bases.extend(paths.added_opencode_folder().map(|folder| (folder.to_owned(), layout)));
        }
        bases.push((layout.user_folder(paths), layout));
    }
    bases
}

/// Every folder that is searched for other agents' definitions, with the agent that it belongs to.
pub fn peer_folders(paths: &Paths) -> Vec<(PathBuf, PeerAgent)> {
    let mut folders = Vec::new();
    for (base, layout) in project_bases(paths).into_iter().chain(user_bases(paths)) {
        let Some(agent) = layout.agent else { continue };
        let names = [layout.agents, layout.skills, layout.commands].concat();
        folders.extend(names.iter().map(|name| (base.join(name), agent)));
    }
    folders
}

pub fn find_in_project(paths: &Paths, kind: DefinitionKind) -> Vec<DefinitionFile> {
    let mut folders = Vec::new();
    if kind == DefinitionKind::Skill {
        folders.push((paths.workspace.join(".skills"), DefinitionDialect::Claude));
    }
    for (base, layout) in project_bases(paths) {
        folders.extend(layout.search_folders(&base, kind));
    }
    find_in_folders(folders, kind)
}

pub fn find_for_user(paths: &Paths, kind: DefinitionKind) -> Vec<DefinitionFile> {
    let folders = user_bases(paths).into_iter().flat_map(|(base, layout)| layout.search_folders(&base, kind));
    find_in_folders(folders.collect(), kind)
}

/// Searches these folders in order. A path may also name a single file.
pub fn find_in_folders(folders: Vec<(PathBuf, DefinitionDialect)>, kind: DefinitionKind) -> Vec<DefinitionFile> {
    let mut walker = DefinitionFileWalker { kind, found: Vec::new(), seen: HashSet::new() };
    for (folder, dialect) in folders {
        walker.visit(&folder, &[], dialect);
    }
    walker.found
}

struct DefinitionFileWalker {
    kind: DefinitionKind,
    found: Vec<DefinitionFile>,
    /// The device and inode of all that has been visited, because people link one program's folder to another's.
    seen: HashSet<FileId>,
}

impl DefinitionFileWalker {
    /// `components` are the names that lead from the searched folder down to `path`.
    fn visit(&mut self, path: &Path, components: &[&str], dialect: DefinitionDialect) {
        if self.found.len() >= MAX_FILES {
            return;
        }
        // Trying the usual name first spares listing each of hundreds of folders.
        if self.kind == DefinitionKind::Skill && self.add_if_file(&path.join(SKILL_FILE), file_name(path), dialect) {
            return;
        }
        let Ok(entries) = fs::read_dir(path) else {
            self.visit_file(path, components, dialect);
            return;
        };
        // Links that lead round in a circle would multiply the visits at each level.
        let is_new = FileDetails::at(path).is_ok_and(|folder| self.seen.insert(folder.id));
        if !is_new || self.seen.len() > MAX_VISITED || components.len() >= MAX_DEPTH {
            return;
        }
        let mut is_file_by_name = BTreeMap::new();
        for entry in entries.flatten() {
            let Ok(name) = entry.file_name().into_string() else { continue };
            if !name.starts_with('.') && name != "node_modules" {
                is_file_by_name.insert(name, entry.file_type().is_ok_and(|kind| kind.is_file()));
            }
        }
        for (name, is_file) in &is_file_by_name {
            let path = path.join(name);
            let components = [components, &[name]].concat();
            if !is_file {
                self.visit(&path, &components, dialect);
            } else if self.found.len() < MAX_FILES
                && let Some(name) = definition_name(self.kind, dialect, &path, &components)
            {
                self.add_if_file(&path, name, dialect);
            }
        }
    }

    fn visit_file(&mut self, path: &Path, components: &[&str], dialect: DefinitionDialect) {
        if !components.is_empty() && path.is_symlink() && !path.exists() {
            // A broken link is listed, so that whoever reads it reports it.
            self.found.push(DefinitionFile { path: path.to_owned(), name: file_stem(path), dialect, size: None });
        } else if let Some(name) = definition_name(self.kind, dialect, path, components) {
            self.add_if_file(path, name, dialect);
        }
    }

    /// Returns whether there is such a file, even if it has been added before.
    fn add_if_file(&mut self, path: &Path, name: String, dialect: DefinitionDialect) -> bool {
        let Some(file) = path.metadata().ok().filter(fs::Metadata::is_file) else { return false };
        if FileDetails::of(path, &file).is_ok_and(|file| self.seen.insert(file.id)) {
            self.found.push(DefinitionFile { path: path.to_owned(), name, dialect, size: Some(file.len()) });
        }
        true
    }
}

/// The name of what the file at `path` defines, or `None` if it is not a definition of this kind.
fn definition_name(
    kind: DefinitionKind,
    dialect: DefinitionDialect,
    path: &Path,
    components: &[&str],
) -> Option<String> {
    let stem = file_stem(path);
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let is_gemini = dialect == DefinitionDialect::Gemini;
    let is_readable = match kind {
        // Gemini CLI takes an agent whose file begins with `_` for a draft.
        DefinitionKind::Agent if is_gemini => extension == "md" && !stem.starts_with('_'),
        DefinitionKind::Agent => extension == "md" || extension == "toml",
        DefinitionKind::Command if is_gemini => extension == "toml",
        DefinitionKind::Command | DefinitionKind::Skill => extension == "md",
    };
    if !is_readable || stem.eq_ignore_ascii_case("README") {
        return None;
    }
    match kind {
        DefinitionKind::Agent => Some(stem),
        DefinitionKind::Skill if stem.eq_ignore_ascii_case("SKILL") => path.parent().map(file_name),
        DefinitionKind::Skill => (components.len() <= 1).then_some(stem),
        // `git/commit.md` is the command `git:commit`.
        DefinitionKind::Command => {
            let mut parts = components.to_vec();
            parts.pop();
            parts.push(&stem);
            Some(parts.join(":"))
        }
    }
}

fn file_stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
