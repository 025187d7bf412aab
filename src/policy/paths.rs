//! Where a path really leads. Tools act on a [`Target`], so what was judged is what is touched.

use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};

use crate::config::Places;

const MAX_LINKS: u32 = 40;
const MAX_PATH_BYTES: usize = 4096;
const SENSITIVE: &str = "~/.ssh ~/.gnupg ~/.aws ~/.azure ~/.aliyun ~/.kube ~/.docker/config.json ~/.config/gcloud \
    ~/.config/gh ~/.netrc ~/.git-credentials ~/.npmrc ~/.pypirc ~/.cargo/credentials ~/.cargo/credentials.toml \
    ~/.password-store ~/.claude/.credentials.json ~/.codex/auth.json /etc/passwd /etc/shadow /etc/shadow- /etc/gshadow \
    /etc/sudoers /etc/sudoers.d /etc/ssh /etc/ssl/private";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zone {
    Workspace,
    /// Inside a `.git` of the workspace.
    Repository,
    /// Tool output that we saved for the model to look into.
    Outputs,
    /// The rest of our home: settings, keys, trust and logs.
    Private,
    /// Keys, credentials and the system's account files.
    Sensitive,
    Outside,
}

/// An absolute path with no link and no `..` in it. It need not exist.
#[derive(Clone, Debug)]
pub struct Target {
    path: PathBuf,
    written: PathBuf,
    zone: Zone,
    /// Relative to the workspace where that is possible.
    pub name: String,
}

impl Target {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Absolute, but with its links not followed.
    pub fn as_written(&self) -> &Path {
        &self.written
    }

    pub fn zone(&self) -> Zone {
        self.zone
    }
}

#[derive(Clone)]
pub struct Resolver {
    places: Places,
    outputs: PathBuf,
    /// Followed on first use, to keep their many links out of the start.
    sensitive: Arc<OnceLock<Vec<PathBuf>>>,
}

impl Resolver {
    pub fn new(places: &Places) -> Self {
        let home = follow(&places.home, &mut 0).unwrap_or_else(|_| places.home.clone());
        let places = Places { home, ..places.clone() };
        Self { outputs: places.outputs(), sensitive: Arc::default(), places }
    }

    fn sensitive(&self) -> &[PathBuf] {
        let listed = SENSITIVE.split_whitespace().map(|path| self.places.absolute(path));
        self.sensitive.get_or_init(|| listed.map(|path| follow(&path, &mut 0).unwrap_or(path)).collect())
    }

    pub fn resolve(&self, written: &str) -> Result<Target> {
        ensure!(!written.is_empty(), "the path is empty");
        self.resolve_path(&self.places.absolute(written))
    }

    pub fn resolve_path(&self, absolute: &Path) -> Result<Target> {
        let bytes = absolute.as_os_str().as_encoded_bytes();
        ensure!(bytes.len() <= MAX_PATH_BYTES && !bytes.contains(&0), "that is not a possible path");
        let path = follow(absolute, &mut 0)?;
        let mut written = PathBuf::new();
        absolute.components().for_each(|part| {
            if part == Component::ParentDir {
                written.pop();
            } else {
                written.push(part)
            }
        });
        // A key may be a link out of the folder that it is kept in.
        let zone = if self.is_sensitive(&written) { Zone::Sensitive } else { self.zone(&path) };
        Ok(Target { zone, name: self.name(&path), path, written })
    }

    /// As it does when it is the home folder.
    pub fn workspace_holds_secrets(&self) -> bool {
        self.sensitive().iter().chain([&self.places.home]).any(|path| path.starts_with(&self.places.workspace))
    }

    fn is_sensitive(&self, path: &Path) -> bool {
        // The environment of this very process holds its keys.
        let bytes = path.as_os_str().as_encoded_bytes();
        let is_under =
            |folder: &PathBuf| bytes.starts_with(folder.as_os_str().as_encoded_bytes()) && path.starts_with(folder);
        self.sensitive().iter().any(is_under) || (bytes.starts_with(b"/proc/") && path.ends_with("environ"))
    }

    pub fn name(&self, path: &Path) -> String {
        let relative = path.strip_prefix(&self.places.workspace).unwrap_or(path);
        if relative.as_os_str().is_empty() { ".".to_owned() } else { relative.to_string_lossy().into_owned() }
    }

    pub fn zone(&self, path: &Path) -> Zone {
        let Places { workspace, home, .. } = &self.places;
        let in_workspace = path.strip_prefix(workspace).ok();
        if let Ok(inside) = path.strip_prefix(home) {
            if path.starts_with(&self.outputs) {
                return Zone::Outputs;
            }
            if path.starts_with(self.places.demo_scratch()) {
                return Zone::Workspace;
            }
            if !workspace.starts_with(home)
                && ["skills", "commands", "agents", "plugins"].iter().any(|name| inside.starts_with(name))
            {
                return Zone::Outside;
            }
            // A project may itself lie inside the home; then only our own part of the home is closed.
            let ours = [
                "config.json",
                "models.json",
                "trust",
                "projects",
                "usage",
                "memory",
                "models",
                "packages.json",
                "logins",
            ]
            .iter()
            .any(|name| inside.starts_with(name));
            let is_another_copy = self.places.original.is_some() && in_workspace.is_none();
            if ours || is_another_copy || !workspace.starts_with(home) {
                return Zone::Private;
            }
        }
        match in_workspace {
            _ if self.is_sensitive(path) => Zone::Sensitive,
            Some(inside) if inside.iter().any(|name| name.eq_ignore_ascii_case(".git")) => Zone::Repository,
            Some(_) => Zone::Workspace,
            None => Zone::Outside,
        }
    }
}

/// Like `canonicalize`, but also for a file that is yet to be made, or a link to one.
fn follow(path: &Path, links: &mut u32) -> Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(resolved.pop()),
            other => {
                resolved.push(other);
                if let Ok(destination) = resolved.read_link() {
                    *links += 1;
                    ensure!(*links <= MAX_LINKS, "{} is a loop of links", resolved.display());
                    resolved.pop();
                    resolved = follow(&resolved.join(destination), links)?;
                }
            }
        }
    }
    Ok(resolved)
}
