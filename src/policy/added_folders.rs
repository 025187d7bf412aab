//! Decides which folders may be added to a session. In an added folder the sandbox lets commands write anywhere, so one
//! that holds keys or this program's own data is refused.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::{PathResolver, PathZone, PermissionGate};
use crate::config::Paths;
use crate::i18n::{Context, msg};
use crate::platform::RealPath;
use crate::protocol::AddedFolders;
use crate::session::{SessionLog, logged_folders};

/// What is in these is the kernel's, and scanning it for a checkpoint could hang.
const KERNEL_FOLDERS: [&str; 2] = ["/proc", "/sys"];
const DEVICE_FOLDER: &str = "/dev";

impl PermissionGate {
    /// The list that this gate judges by. It belongs to one session, and begins empty.
    pub fn added_folders(&self) -> &AddedFolders {
        &self.paths.added_folders
    }

    /// Where a folder that the user typed really is. It fails if the folder may not be added.
    pub fn resolve_folder_to_add(&self, typed: &str) -> Result<PathBuf> {
        let resolve = || {
            let mut target = self.resolver.resolve(typed)?;
            if target.is_unchecked() {
                // The user has named the share, so it may be looked at.
                target = self.resolver.resolve_path(&target.path().real_path()?)?;
            }
            ensure!(target.path().metadata()?.is_dir(), msg!("project-folder-is-a-file"));
            target.path().read_dir()?;
            if target.zone() != PathZone::Workspace {
                self.resolver.ensure_may_be_added(target.location())?;
            }
            Ok::<_, anyhow::Error>(target.location().to_owned())
        };
        resolve().with_context(|| msg!("project-folder-cannot-add", path = typed))
    }

    pub fn check_folders_to_add(&self, typed: &[String]) -> Result<()> {
        typed.iter().try_for_each(|path| self.resolve_folder_to_add(path).map(drop))
    }
}

/// The folders that a log has added, without those that may not be. One that has been deleted stays, so that a rewind
/// can bring it back.
pub fn added_folders_of(paths: &Paths, log: &SessionLog) -> AddedFolders {
    let logged = logged_folders(log.entries());
    if logged.is_empty() {
        return AddedFolders::default();
    }
    let resolver = PathResolver::new(paths);
    let may_be_added = |folder: &PathBuf| {
        let is_real_path = resolver.resolve_path(folder).is_ok_and(|target| target.location() == folder);
        folder.is_absolute()
            && is_real_path
            && !folder.starts_with(&paths.workspace)
            && resolver.ensure_may_be_added(folder).is_ok()
    };
    logged.into_iter().filter(may_be_added).collect()
}

impl PathResolver {
    fn ensure_may_be_added(&self, folder: &Path) -> Result<()> {
        let syntax = self.syntax();
        let holds_home = self.resolve("~").is_ok_and(|home| syntax.may_be_inside(home.location(), folder));
        ensure!(folder.parent().is_some() && !holds_home, msg!("project-folder-too-wide"));
        let is_kernels = KERNEL_FOLDERS.iter().any(|kernel_folder| folder.starts_with(kernel_folder));
        ensure!(!is_kernels && folder != Path::new(DEVICE_FOLDER), msg!("project-folder-protected"));
        let is_in_git_folder = syntax.folded(folder).iter().any(|name| name.eq_ignore_ascii_case(".git"));
        let is_closed = self.closed_paths().any(|closed| syntax.may_be_inside(folder, closed));
        ensure!(!is_closed && !is_in_git_folder, msg!("project-folder-protected"));
        if let Some(closed) = self.closed_paths().find(|closed| syntax.may_be_inside(closed, folder) && closed.exists())
        {
            bail!(msg!("project-folder-holds-secrets", path = closed.display()));
        }
        Ok(())
    }
}
