//! Copies a package's files, so that no link in the copy leads out of it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use tokio_util::sync::CancellationToken;

use super::fetcher::{TEMP_DIR_PREFIX, is_content_of};
use crate::i18n::msg;
use crate::platform::{self, RealPath};
use crate::text::format;

const MAX_FILES: usize = 20_000;
const MAX_BYTES: u64 = 500 << 20;

pub(super) struct CopiedTree {
    pub digest: String,
    /// The paths that were not copied: special files, and links that lead out of the source.
    pub skipped: Vec<String>,
}

struct TreeCopy<'a> {
    root: &'a Path,
    source_root: &'a Path,
    destination: &'a Path,
    cancel: &'a CancellationToken,
    /// The folders whose contents are being copied, the outermost first.
    open_folders: Vec<PathBuf>,
    digest: blake3::Hasher,
    skipped: Vec<String>,
    file_count: usize,
    bytes: u64,
}

/// Copies `root`, which lies in `source_root`. Both have their links resolved.
///
/// Plugins of one repository share files through links, so a link to elsewhere in `source_root` becomes a copy.
pub(super) fn copy_tree(
    root: &Path,
    source_root: &Path,
    destination: &Path,
    cancel: &CancellationToken,
) -> Result<CopiedTree> {
    let mut copy = TreeCopy {
        root,
        source_root,
        destination,
        cancel,
        open_folders: Vec::new(),
        digest: blake3::Hasher::new(),
        skipped: Vec::new(),
        file_count: 0,
        bytes: 0,
    };
    copy.copy_folder(root, Path::new(""))?;
    Ok(CopiedTree { digest: format!("{:.16}", copy.digest.finalize().to_string()), skipped: copy.skipped })
}

impl TreeCopy<'_> {
    fn copy_folder(&mut self, folder: &Path, relative: &Path) -> Result<()> {
        fs::create_dir_all(self.destination.join(relative))?;
        let mut names = Vec::new();
        for entry in fs::read_dir(folder)? {
            names.push(entry?.file_name());
        }
        names.retain(|name| name != ".git" && !name.to_string_lossy().starts_with(TEMP_DIR_PREFIX));
        names.sort();
        self.open_folders.push(folder.to_owned());
        for name in names {
            let relative = relative.join(&name);
            self.digest.update(relative.as_os_str().as_encoded_bytes());
            self.copy_entry(&folder.join(name), &relative)?;
        }
        self.open_folders.pop();
        Ok(())
    }

    fn copy_entry(&mut self, path: &Path, relative: &Path) -> Result<()> {
        ensure!(!self.cancel.is_cancelled(), msg!("market-stopped"));
        let metadata = path.symlink_metadata()?;
        self.file_count += 1;
        self.bytes += metadata.len();
        ensure!(
            self.file_count <= MAX_FILES && self.bytes <= MAX_BYTES,
            msg!("extension-package-too-large", count = MAX_FILES, size = format::bytes(MAX_BYTES))
        );
        if metadata.is_symlink() {
            self.copy_link(path, relative)?;
        } else if metadata.is_dir() {
            self.copy_folder(path, relative)?;
        } else if metadata.is_file() {
            let copy = self.destination.join(relative);
            fs::copy(path, &copy)?;
            self.digest.update_reader(fs::File::open(copy)?)?;
        } else {
            self.skipped.push(relative.display().to_string());
        }
        Ok(())
    }

    fn copy_link(&mut self, link: &Path, relative: &Path) -> Result<()> {
        let target = link.real_path().ok().filter(|target| is_content_of(self.source_root, target));
        match &target {
            Some(target) if let Ok(inside) = target.strip_prefix(self.root) => {
                // The link is written anew, since the original may get there by a way that only exists in the source.
                let to_root: PathBuf = relative.iter().skip(1).map(|_| "..").collect();
                platform::symlink(Path::new(".").join(to_root).join(inside), self.destination.join(relative))?;
            }
            // A folder that holds the link would be copied without end.
            Some(target) if !self.open_folders.iter().any(|folder| folder.starts_with(target)) => {
                self.copy_entry(target, relative)?;
            }
            Some(_) | None => self.skipped.push(relative.display().to_string()),
        }
        Ok(())
    }
}
