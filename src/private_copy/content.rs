//! Reads and writes what is at one path, whole.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Component, Path, PathBuf};

use crate::config::files::{TEMP_FILE_PREFIX, create_temp_file, put_in_place};
use crate::platform;

/// What is at a path. A link is never followed.
#[derive(Clone, PartialEq)]
pub enum PathContent {
    Absent,
    File {
        bytes: Vec<u8>,
        mode: u32,
    },
    Symlink(PathBuf),
    /// A folder or a special file, or anything below a link.
    Other,
}

impl PathContent {
    pub fn read(root: &Path, path: &Path) -> io::Result<Self> {
        let full = root.join(path);
        if is_under_symlink(root, path) {
            return Ok(Self::Other);
        }
        match full.symlink_metadata() {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(Self::Absent),
            Err(error) => Err(error),
            Ok(metadata) if metadata.is_symlink() => fs::read_link(full).map(Self::Symlink),
            Ok(metadata) if metadata.is_file() => {
                Ok(Self::File { bytes: fs::read(full)?, mode: platform::mode_of(&metadata) & 0o777 })
            }
            Ok(_) => Ok(Self::Other),
        }
    }

    /// Only files and links are compared and proposed, so here anything else counts as absent.
    pub fn read_snapshot(root: &Path, path: &Path) -> io::Result<Self> {
        let content = Self::read(root, path)?;
        Ok(if content == Self::Other { Self::Absent } else { content })
    }

    /// Puts this content at `full`. A file is replaced in one rename.
    pub fn write_to(&self, full: &Path) -> io::Result<()> {
        let folder = full.parent().unwrap_or(full);
        if !matches!(self, Self::File { .. }) && full.symlink_metadata().is_ok_and(|metadata| !metadata.is_dir()) {
            platform::remove_file(full)?;
        }
        let make_room = || {
            // A folder in the way is removed only if it is empty.
            let _ = fs::remove_dir(full);
            fs::create_dir_all(folder)
        };
        match self {
            Self::File { bytes, mode } => {
                make_room()?;
                let mut temp_file = create_temp_file(folder, TEMP_FILE_PREFIX, 0o600)?;
                temp_file.write_all(bytes)?;
                platform::set_file_mode(temp_file.as_file(), *mode)?;
                put_in_place(temp_file.into_temp_path(), full)
            }
            Self::Symlink(target) => {
                make_room()?;
                platform::symlink(target, full)
            }
            Self::Absent | Self::Other => Ok(()),
        }
    }
}

/// Whether a stored path stays inside the folder that it is relative to. Another program may have edited the record.
pub fn is_plain_path(path: &Path) -> bool {
    !path.as_os_str().is_empty() && path.components().all(|part| matches!(part, Component::Normal(_)))
}

pub(super) fn is_under_symlink(root: &Path, path: &Path) -> bool {
    path.ancestors().skip(1).any(|folder| !folder.as_os_str().is_empty() && root.join(folder).is_symlink())
}
