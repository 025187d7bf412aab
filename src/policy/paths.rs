//! Resolves a path to where it really leads, and says which zone that is in.
//! Tools act on the same [`ResolvedPath`] that the gate checked, so a link cannot make the two differ.

use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, bail, ensure};

use super::look_alike_names;
use crate::config::Paths;
use crate::i18n::{Context, msg};
use crate::platform::windows_path::{Destination, SystemDisk, WindowsPath};
use crate::platform::{PathSyntax, stored_form};

const MAX_SYMLINKS: u32 = 40;
const MAX_PATH_BYTES: usize = 4096;
const SENSITIVE_PATHS: &str = "~/.ssh ~/.gnupg ~/.aws ~/.azure ~/.aliyun ~/.kube ~/.docker/config.json ~/.config/gcloud \
    ~/.config/gh ~/.netrc ~/.git-credentials ~/.npmrc ~/.pypirc ~/.cargo/credentials ~/.cargo/credentials.toml \
    ~/.password-store ~/.claude/.credentials.json ~/.codex/auth.json /etc/passwd /etc/shadow /etc/shadow- /etc/gshadow \
    /etc/sudoers /etc/sudoers.d /etc/ssh /etc/ssl/private";
/// The last three are other ways to name any file.
const MACOS_SENSITIVE_PATHS: [&str; 7] = [
    "~/Library/Keychains",
    "/Library/Keychains",
    "/etc/master.passwd",
    "/var/db/dslocal",
    "/.vol",
    "/.nofollow",
    "/.resolve",
];
const WINDOWS_SENSITIVE_PATHS: [&str; 7] = [
    "~/_netrc",
    "~/AppData/Roaming/gcloud",
    "~/AppData/Roaming/gnupg",
    "~/AppData/Roaming/GitHub CLI",
    "~/AppData/Roaming/Microsoft/Credentials",
    "~/AppData/Roaming/Microsoft/Protect",
    "~/AppData/Local/Microsoft/Credentials",
];
/// These folders of the data home hold the user's extensions, which are treated like any file outside the workspace.
const EXTENSION_FOLDERS: [&str; 4] = ["skills", "commands", "agents", "plugins"];
/// These entries of the data home stay closed to tools even when the workspace is inside the data home.
const APP_DATA_NAMES: [&str; 15] = [
    "logs",
    "demo-data",
    "config.json",
    "models.json",
    "trust",
    "folders",
    "projects",
    "usage",
    "memory",
    "knowledge",
    "models",
    "packages.json",
    "marketplaces",
    "marketplaces.json",
    "logins",
];

/// The kind of location that a path is in, which decides what tools may do there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathZone {
    /// In the workspace, or in a folder that the user has added.
    Workspace,
    /// Inside a `.git` of one of those.
    GitDir,
    /// Long tool output that was saved for the model to read.
    ToolOutputs,
    /// This program's settings, keys, trust records and logs.
    AppData,
    /// Keys, credentials and the system's account files.
    Sensitive,
    Outside,
}

/// An absolute path with no link and no `..` in it. It need not exist, but what does is spelled as on the disk.
#[derive(Clone, Debug, PartialEq)]
pub struct ResolvedPath {
    path: PathBuf,
    location: PathBuf,
    lexical_path: PathBuf,
    look_alike: Option<PathBuf>,
    zone: PathZone,
    is_unchecked: bool,
    /// The path as people are shown it: relative to the workspace if it is inside, and otherwise absolute.
    pub display_name: String,
}

impl ResolvedPath {
    /// The path at which this process reads or writes the file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The path by which rules, hooks and commands know the file. It differs from [`Self::path`] in a mounted copy.
    pub fn location(&self) -> &Path {
        &self.location
    }

    /// Returns the absolute path as it was written, with `..` removed but no link followed.
    pub fn lexical_path(&self) -> &Path {
        &self.lexical_path
    }

    /// The absolute path that was given, if it only looks like the real one.
    pub fn look_alike(&self) -> Option<&Path> {
        self.look_alike.as_deref()
    }

    pub fn zone(&self) -> PathZone {
        self.zone
    }

    /// Whether it is on a network share or a device, where nothing may be looked at before the user has agreed.
    pub fn is_unchecked(&self) -> bool {
        self.is_unchecked
    }

    pub fn may_exist(&self) -> bool {
        self.is_unchecked || self.path.exists()
    }
}

/// Makes a [`ResolvedPath`] from a path that a user or a model wrote.
#[derive(Clone)]
pub struct PathResolver {
    paths: Paths,
    tool_outputs_dir: PathBuf,
    folded_data_home: PathBuf,
    /// These are resolved on first use, because following their links would slow start-up.
    sensitive_paths: Arc<OnceLock<Vec<SensitivePath>>>,
}

struct SensitivePath {
    location: PathBuf,
    folded: PathBuf,
}

/// What following a path's links has found.
struct FollowedPath {
    location: PathBuf,
    lexical_path: PathBuf,
    is_unchecked: bool,
}

impl PathResolver {
    pub fn new(paths: &Paths) -> Self {
        let data_home = real_folder(paths, &paths.data_home);
        let folded_data_home = paths.syntax.folded(&data_home).into_owned();
        let paths = Paths { data_home, ..paths.clone() };
        Self { tool_outputs_dir: paths.tool_outputs_dir(), folded_data_home, sensitive_paths: Arc::default(), paths }
    }

    /// Resolves a path that may be relative to the workspace or begin with `~`.
    pub fn resolve(&self, path: &str) -> Result<ResolvedPath> {
        ensure!(!path.is_empty(), msg!("policy-path-empty"));
        if self.paths.syntax == PathSyntax::Windows && !path.starts_with('~') {
            // The standard library would misread some prefixes while joining.
            return self.resolve_typed(Path::new(path));
        }
        self.resolve_typed(&self.paths.absolute(path))
    }

    /// As [`Self::resolve_path`], except that a name which does not exist stands for the one that looks like it.
    pub fn resolve_typed(&self, absolute: &Path) -> Result<ResolvedPath> {
        let is_windows = self.paths.syntax == PathSyntax::Windows;
        if is_windows {
            let written = as_windows_path(&self.paths, absolute)?;
            ensure!(!written.names_a_device(), msg!("policy-path-device", path = absolute.display()));
            ensure!(!written.has_stream, msg!("policy-path-stream", path = absolute.display()));
        }
        let exact = self.resolve_path(absolute)?;
        if exact.may_exist() {
            return Ok(exact);
        }
        match look_alike_names::real_path(&self.paths, if is_windows { &exact.lexical_path } else { absolute })? {
            Some(real) => Ok(ResolvedPath { look_alike: Some(exact.lexical_path), ..self.resolve_path(&real)? }),
            None => Ok(exact),
        }
    }

    /// Takes every name exactly as it is, as a command would.
    pub fn resolve_path(&self, absolute: &Path) -> Result<ResolvedPath> {
        let absolute = &*self.paths.as_commands_see(absolute);
        let bytes = absolute.as_os_str().as_encoded_bytes();
        ensure!(bytes.len() <= MAX_PATH_BYTES && !bytes.contains(&0), msg!("policy-path-impossible"));
        let FollowedPath { location, lexical_path, is_unchecked } = follow(&self.paths, absolute)?;
        // A key file may be a link that leads out of its sensitive folder, so the path as written counts too.
        let is_sensitive = self.is_sensitive(&self.paths.syntax.folded(&lexical_path));
        let zone = if is_sensitive { PathZone::Sensitive } else { self.zone(&location) };
        let path = self.paths.on_disk(&location);
        let display_name = self.display_name(&location);
        Ok(ResolvedPath { zone, is_unchecked, display_name, path, location, lexical_path, look_alike: None })
    }

    /// Whether `location` is in one of the folders, which are as the settings name them.
    pub(super) fn is_in_any(&self, location: &Path, folders: &[PathBuf]) -> bool {
        // On macOS the temporary folders lie behind links, and on Windows they often have short names.
        let is_in_real =
            |folder: &Path| self.paths.syntax.ignores_case() && location.starts_with(real_folder(&self.paths, folder));
        folders.iter().any(|folder| location.starts_with(folder) || is_in_real(folder))
    }

    pub(super) fn syntax(&self) -> PathSyntax {
        self.paths.syntax
    }

    /// Whether keys or this program's data lie inside the workspace, as they do when it is the user's home folder.
    pub fn workspace_holds_secrets(&self) -> bool {
        self.closed_paths().any(|path| self.paths.root_of(path).is_some())
    }

    /// Where keys and this program's data are kept.
    pub(super) fn closed_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.sensitive_paths().iter().map(|sensitive| &sensitive.location).chain([&self.paths.data_home])
    }

    pub fn display_name(&self, path: &Path) -> String {
        let path = &*self.paths.as_commands_see(path);
        let relative = path.strip_prefix(&self.paths.workspace).unwrap_or(path);
        if relative.as_os_str().is_empty() {
            ".".to_owned()
        } else {
            stored_form(relative.as_os_str().into()).display().to_string()
        }
    }

    /// Returns the zone of a path whose links have already been followed.
    /// It is closed if any spelling of it is, and open only as it is spelled.
    pub fn zone(&self, path: &Path) -> PathZone {
        let folded = self.paths.syntax.folded(path);
        if let Some(zone) = self.zone_in_data_home(path, &folded) {
            return zone;
        }
        if self.is_sensitive(&folded) {
            return PathZone::Sensitive;
        }
        let inside = match path.strip_prefix(&self.paths.workspace) {
            Ok(relative) => relative,
            Err(_) if self.paths.added_folders.contains(path) => path,
            Err(_) => return PathZone::Outside,
        };
        let is_in_git_dir = self.paths.syntax.folded(inside).iter().any(|name| name.eq_ignore_ascii_case(".git"));
        if is_in_git_dir { PathZone::GitDir } else { PathZone::Workspace }
    }

    /// Returns `None` if the path is outside the data home, or is an ordinary path that happens to be inside it.
    fn zone_in_data_home(&self, path: &Path, folded: &Path) -> Option<PathZone> {
        let Paths { workspace, data_home, original_workspace, .. } = &self.paths;
        let relative = folded.strip_prefix(&self.folded_data_home).ok()?;
        if path.starts_with(&self.tool_outputs_dir) {
            return Some(PathZone::ToolOutputs);
        }
        if path.starts_with(self.paths.demo_scratch_dir()) {
            return Some(PathZone::Workspace);
        }
        if !workspace.starts_with(data_home) {
            let is_extension = EXTENSION_FOLDERS.iter().any(|name| path.starts_with(data_home.join(name)));
            return Some(if is_extension { PathZone::Outside } else { PathZone::AppData });
        }
        // The workspace itself is inside the data home, so the data home cannot be closed as a whole.
        let is_app_data = APP_DATA_NAMES.iter().any(|name| relative.starts_with(name));
        let is_outside_own_copy = original_workspace.is_some() && !path.starts_with(workspace);
        (is_app_data || is_outside_own_copy).then_some(PathZone::AppData)
    }

    fn is_sensitive(&self, folded: &Path) -> bool {
        let bytes = folded.as_os_str().as_encoded_bytes();
        // Comparing bytes rules out most paths more cheaply than comparing components does.
        let is_under =
            |folder: &Path| bytes.starts_with(folder.as_os_str().as_encoded_bytes()) && folded.starts_with(folder);
        // The environment of this very process holds API keys.
        let is_process_environment = bytes.starts_with(b"/proc/") && folded.ends_with("environ");
        self.sensitive_paths().iter().any(|sensitive| is_under(&sensitive.folded)) || is_process_environment
    }

    fn sensitive_paths(&self) -> &[SensitivePath] {
        self.sensitive_paths.get_or_init(|| {
            let of_this_system: &[&str] = match self.paths.syntax {
                PathSyntax::Posix => &[],
                PathSyntax::MacOs => &MACOS_SENSITIVE_PATHS,
                PathSyntax::Windows => &WINDOWS_SENSITIVE_PATHS,
            };
            let resolve = |path| {
                let location = real_folder(&self.paths, &self.paths.absolute(path));
                SensitivePath { folded: self.paths.syntax.folded(&location).into_owned(), location }
            };
            SENSITIVE_PATHS.split_whitespace().chain(of_this_system.iter().copied()).map(resolve).collect()
        })
    }
}

/// Where a folder of our own choosing leads, or else the folder as it is.
fn real_folder(paths: &Paths, folder: &Path) -> PathBuf {
    match follow(paths, folder) {
        Ok(followed) => followed.location,
        Err(_) => folder.to_owned(),
    }
}

fn follow(paths: &Paths, absolute: &Path) -> Result<FollowedPath> {
    let location = match paths.syntax {
        PathSyntax::Posix => follow_symlinks(paths, absolute, &mut 0)?,
        PathSyntax::MacOs => paths.syntax.stored_spelling(&follow_symlinks(paths, absolute, &mut 0)?),
        PathSyntax::Windows => return follow_on_windows(paths, absolute),
    };
    Ok(FollowedPath { location, lexical_path: normalize_lexically(absolute), is_unchecked: false })
}

fn follow_on_windows(paths: &Paths, path: &Path) -> Result<FollowedPath> {
    let mut folders = vec![paths.workspace.clone(), paths.project_root().to_owned(), paths.data_home.clone()];
    folders.extend(paths.user_home.clone());
    folders.extend(paths.added_folders.list());
    let in_use: Vec<_> =
        folders.iter().filter_map(|folder| WindowsPath::parse_absolute(&folder.to_string_lossy())).collect();
    let written = as_windows_path(paths, path)?;
    let (location, is_unchecked) = match written.resolve(&in_use, &SystemDisk) {
        Destination::Checked(location) => (location, false),
        Destination::Unchecked(location) => (location, true),
        Destination::LinkLoop => bail!(msg!("policy-link-loop", path = path.display())),
    };
    Ok(FollowedPath { location: location.to_string().into(), lexical_path: written.to_string().into(), is_unchecked })
}

/// A path that is not absolute is taken from the workspace.
pub(super) fn as_windows_path(paths: &Paths, path: &Path) -> Result<WindowsPath> {
    let workspace = WindowsPath::parse_absolute(&paths.workspace.to_string_lossy());
    Ok(workspace.context(msg!("policy-path-impossible"))?.join(&path.to_string_lossy()))
}

/// Removes each `..` with the name before it, without looking at the disk.
fn normalize_lexically(path: &Path) -> PathBuf {
    let mut normalized = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            normalized.pop();
        } else {
            normalized.push(component);
        }
    }
    normalized
}

/// Works like `canonicalize`, but also for a file that does not exist yet, or a link to one.
fn follow_symlinks(paths: &Paths, path: &Path, links_followed: &mut u32) -> Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => {
                resolved.pop();
            }
            Component::Prefix(_) | Component::RootDir | Component::Normal(_) => {
                resolved.push(component);
                if let Ok(destination) = paths.on_disk(&resolved).read_link() {
                    *links_followed += 1;
                    ensure!(*links_followed <= MAX_SYMLINKS, msg!("policy-link-loop", path = resolved.display()));
                    resolved.pop();
                    resolved = follow_symlinks(paths, &resolved.join(destination), links_followed)?;
                }
            }
        }
    }
    Ok(resolved)
}

#[cfg(test)]
mod tests;
