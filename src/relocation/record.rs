//! The record of which folder was last seen at a path. `docs/sessions.md` describes its format.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::config::{Paths, files};
use crate::platform::{FileDetails, FileId};
use crate::protocol::RawPath;

const FORMAT_VERSION: u32 = 1;

/// What a folder keeps when it is renamed, and what a copy of it does not get.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct FolderIdentity {
    device: u64,
    inode: u64,
    /// In nanoseconds since the Unix epoch, where the file system keeps it. A deleted folder's inode is soon given to
    /// a new one, and only this tells the two apart.
    created: Option<u64>,
}

impl FolderIdentity {
    pub fn of(folder: &Path) -> Option<Self> {
        let metadata = folder.metadata().ok()?;
        let since_epoch = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let created = since_epoch.and_then(|time| u64::try_from(time.as_nanos()).ok()).filter(|time| *time > 0);
        let FileId { device, inode } = FileDetails::of(folder, &metadata).ok()?.id;
        Some(Self { device, inode, created })
    }

    pub fn is_surely(self, other: Self) -> bool {
        self == other && self.created.is_some()
    }

    /// The device is left out, because its number can change when a drive is mounted again.
    pub fn may_be(self, other: Self) -> bool {
        self.inode == other.inode && self.created == other.created
    }
}

#[derive(Serialize, Deserialize)]
pub struct FolderRecord {
    pub version: u32,
    pub path: RawPath,
    pub identity: FolderIdentity,
    /// The folder that was at this path before, and that much of the stored data may be about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<FolderIdentity>,
    /// Whether the folder's data is still stored under its old path.
    #[serde(default, rename = "pending", skip_serializing_if = "std::ops::Not::not")]
    pub is_move_pending: bool,
}

impl FolderRecord {
    pub fn new(paths: &Paths, identity: FolderIdentity) -> Self {
        let path = RawPath::new(&paths.workspace);
        Self { version: FORMAT_VERSION, path, identity, earlier: None, is_move_pending: false }
    }

    pub fn exists(paths: &Paths) -> bool {
        record_path(paths).exists()
    }

    pub fn read(paths: &Paths) -> Option<Self> {
        Self::read_file(&record_path(paths))
    }

    pub fn read_all(paths: &Paths) -> impl Iterator<Item = Self> + use<> {
        let entries = fs::read_dir(records_dir(paths)).into_iter().flatten().flatten();
        entries.filter_map(|entry| Self::read_file(&entry.path()))
    }

    /// A record that cannot be read counts as none, so that the user is asked about a move.
    fn read_file(path: &Path) -> Option<Self> {
        let record: Self = serde_json::from_str(&files::read_text(path).ok()??).ok()?;
        (record.version == FORMAT_VERSION).then_some(record)
    }

    /// A record that is lost only makes a move unsure. So a failure is ignored, and no start waits for the disk.
    pub fn write(&self, paths: &Paths) {
        let write = || -> Result<()> {
            let folder = records_dir(paths);
            files::create_private_folder(&folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&serde_json::to_vec(self)?)?;
            file.persist(record_path(paths))?;
            Ok(())
        };
        let _ = write();
    }

    pub fn remove(paths: &Paths) {
        // Data from before there were records has none.
        let _ = fs::remove_file(record_path(paths));
    }
}

pub fn records_dir(paths: &Paths) -> PathBuf {
    paths.data_home.join("folders")
}

fn record_path(paths: &Paths) -> PathBuf {
    records_dir(paths).join(format!("{}.json", paths.workspace_key()))
}
