//! Reads the present state of a path in the workspace. Links are never followed.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use crate::config::Paths;
use crate::config::ignore_rules::CACHE_FOLDERS;
use crate::platform::{self, FileFingerprint, FileKind, LookupError};
use crate::policy::{PathResolver, PathZone};
use crate::protocol::{AddedFolders, ContentId, FileState, RawPath, SkipReason};

/// The deepest folder that the latest path was found to lead through without a link.
///
/// Sharing one over a pass through sorted paths checks each folder once, and not once for every path below it.
#[derive(Default)]
pub struct CheckedFolders(PathBuf);

/// The part of the disk that checkpoints may read and write: the workspace, and the folders added to the session.
///
/// A path in the workspace is relative to `root`. Any other is absolute, which joining it to `root` leaves as it is.
#[derive(Clone)]
pub struct WorkspaceDisk {
    pub root: PathBuf,
    pub added_folders: AddedFolders,
    resolver: PathResolver,
    pub max_file_bytes: u64,
}

impl WorkspaceDisk {
    pub fn new(paths: &Paths, max_file_bytes: u64) -> Self {
        Self {
            root: paths.workspace.clone(),
            added_folders: paths.added_folders.clone(),
            resolver: PathResolver::new(paths),
            max_file_bytes,
        }
    }

    /// The folders from which a scan starts: the workspace, whose path is empty, and the added ones.
    pub fn top_folders(&self) -> Vec<RawPath> {
        let mut folders = vec![RawPath::default()];
        folders.extend(self.added_folders.list().into_iter().map(RawPath::new));
        folders
    }

    /// The absolute path of the top folder that `path` is in.
    pub fn top_folder_of(&self, path: &Path) -> PathBuf {
        self.added_folders.folder_of(path).unwrap_or_else(|| self.root.clone())
    }

    /// A path outside the workspace stays absolute.
    pub fn relative_path(&self, absolute: &Path) -> RawPath {
        RawPath::new(absolute.strip_prefix(&self.root).unwrap_or(absolute))
    }

    /// Whether checkpoints may touch the path. A session log can be edited, so every path from one is checked.
    pub fn contains(&self, path: &Path) -> bool {
        let absolute = self.root.join(path);
        let is_normalized = path
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::RootDir | Component::Prefix(_)));
        is_normalized && absolute != self.root && self.resolver.zone(&absolute) == PathZone::Workspace
    }

    /// Returns the absolute path, if every folder on the way to it is a real folder and not a link.
    pub fn resolve_without_links(&self, path: &Path, checked: &mut CheckedFolders) -> Option<PathBuf> {
        let parent = path.parent()?;
        if parent.as_os_str() != checked.0.as_os_str() {
            let shared = parent.components().zip(checked.0.components()).take_while(|(a, b)| a == b).count();
            checked.0 = parent.components().take(shared).collect();
            for name in parent.components().skip(shared) {
                let folder = checked.0.join(name);
                if !is_real_folder(&self.root.join(&folder)) {
                    return None;
                }
                checked.0 = folder;
            }
        }
        Some(self.root.join(path))
    }

    pub fn fingerprint(&self, path: &Path) -> Result<FileFingerprint, LookupError> {
        FileFingerprint::of(&self.root.join(path))
    }

    /// Returns the state of a path, with the bytes if it is a file that can be captured.
    pub fn read(&self, path: &Path) -> (FileState, Option<Vec<u8>>) {
        self.read_next(path, &mut CheckedFolders::default())
    }

    /// As [`Self::read`], for one of many paths.
    pub fn read_next(&self, path: &Path, checked: &mut CheckedFolders) -> (FileState, Option<Vec<u8>>) {
        let Some(absolute) = self.resolve_without_links(path, checked) else { return (FileState::Absent, None) };
        match FileFingerprint::of(&absolute) {
            Err(error) if error.is_not_found() => (FileState::Absent, None),
            Err(_) => (FileState::Skipped(SkipReason::Unreadable), None),
            Ok(fingerprint) => match self.state_without_content(&absolute, &fingerprint) {
                Some(state) => (state, None),
                None => self.read_file(&absolute, &fingerprint),
            },
        }
    }

    /// Returns the state of a path, or `None` for a file whose content has to be read to know it.
    pub fn state_without_content(&self, absolute: &Path, fingerprint: &FileFingerprint) -> Option<FileState> {
        match fingerprint.kind() {
            FileKind::File if fingerprint.size <= self.max_file_bytes => None,
            FileKind::File => Some(FileState::Skipped(SkipReason::TooLarge)),
            FileKind::Folder => Some(FileState::Folder { mode: fingerprint.permissions() }),
            FileKind::Link => match fs::read_link(absolute) {
                Ok(target) => Some(FileState::Link(RawPath::new(target))),
                Err(_) => Some(FileState::Skipped(SkipReason::Unreadable)),
            },
            FileKind::Special => Some(FileState::Skipped(SkipReason::Special)),
        }
    }

    pub fn read_file(&self, absolute: &Path, fingerprint: &FileFingerprint) -> (FileState, Option<Vec<u8>>) {
        match self.read_bytes(absolute, fingerprint.size) {
            Ok(bytes) if bytes.len() as u64 > self.max_file_bytes => (FileState::Skipped(SkipReason::TooLarge), None),
            Ok(bytes) => {
                (FileState::File { content: content_id(&bytes), mode: fingerprint.permissions() }, Some(bytes))
            }
            Err(_) => (FileState::Skipped(SkipReason::Unreadable), None),
        }
    }

    /// Reads up to one byte more than the limit, which shows whether the file has grown past it.
    fn read_bytes(&self, absolute: &Path, expected_size: u64) -> io::Result<Vec<u8>> {
        let file = platform::open_unless_link(absolute)?;
        let mut bytes = Vec::with_capacity(expected_size as usize + 1);
        file.take(self.max_file_bytes + 1).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

/// Returns the folders above a path, the nearest first, without the workspace itself or the file system's root.
pub fn parent_folders(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors().skip(1).filter(|folder| folder.parent().is_some())
}

/// Whether the path is a folder, and not a link to one.
pub fn is_real_folder(absolute: &Path) -> bool {
    fs::symlink_metadata(absolute).is_ok_and(|metadata| metadata.is_dir())
}

/// Whether a folder of this name is left out of checkpoints, and of everything that they report.
pub fn is_cache_name(name: &OsStr) -> bool {
    CACHE_FOLDERS.iter().any(|cache| name == *cache)
}

pub fn is_cache_folder(absolute: &Path) -> bool {
    absolute.file_name().is_some_and(is_cache_name) && is_real_folder(absolute)
}

pub fn content_id(bytes: &[u8]) -> ContentId {
    let hash = blake3::hash(bytes);
    ContentId(std::array::from_fn(|index| hash.as_bytes()[index]))
}
