//! Tells from a file's metadata whether it has changed.

use std::path::Path;
use std::time::UNIX_EPOCH;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::system::files;

pub(super) const NANOS_PER_SECOND: i64 = 1_000_000_000;
const NANOS_PER_MILLISECOND: i64 = 1_000_000;
/// A second write within one tick of the file system's clock leaves a file's times as they were.
/// These are safe bounds for the tick of a file system with precise times, and of one with rounded times.
const FINE_TICK_NANOS: i64 = NANOS_PER_SECOND / 25;
const COARSE_TICK_NANOS: i64 = 2 * NANOS_PER_SECOND;

/// The bits of a mode that say what kind of thing it is, as every Unix has them.
const TYPE_BITS: u32 = 0o170_000;
pub(super) const FILE_TYPE: u32 = 0o100_000;
pub(super) const FOLDER_TYPE: u32 = 0o040_000;
pub(super) const LINK_TYPE: u32 = 0o120_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    File,
    Folder,
    Link,
    /// A pipe, a socket or a device.
    Special,
}

/// Why a path could not be looked at, as the system's own code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LookupError(pub(super) i32);

impl LookupError {
    pub fn is_not_found(self) -> bool {
        io::Error::from(self).kind() == io::ErrorKind::NotFound
    }

    /// Whether nothing is there, which is also so where a file has taken the place of one of its folders.
    pub fn leads_nowhere(self) -> bool {
        matches!(io::Error::from(self).kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
    }
}

impl From<LookupError> for io::Error {
    fn from(error: LookupError) -> Self {
        Self::from_raw_os_error(error.0)
    }
}

/// What is the same for all the names of one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
}

/// What the standard library's metadata does not tell on every system.
pub struct FileDetails {
    pub id: FileId,
    pub link_count: u64,
    /// When its content or its metadata last changed, in nanoseconds since the Unix epoch.
    pub changed_nanos: i64,
}

impl FileDetails {
    /// Links are followed.
    pub fn at(path: &Path) -> io::Result<Self> {
        Self::of(path, &path.metadata()?)
    }

    /// Of the thing at `path` whose metadata this is. On Unix that takes no further call.
    pub fn of(path: &Path, metadata: &fs::Metadata) -> io::Result<Self> {
        files::details(path, metadata)
    }
}

/// The metadata that shows whether a file has changed, without reading it.
/// Every write changes one of the fields, unless it falls in the same clock tick as the write before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredFingerprint", into = "StoredFingerprint")]
pub struct FileFingerprint {
    pub inode: u64,
    pub size: u64,
    pub(super) modified_nanos: i64,
    pub(super) changed_nanos: i64,
    pub(super) mode: u32,
}

/// The store keeps a fingerprint as a JSON array, which is smaller than an object.
type StoredFingerprint = (u64, u64, i64, i64, u32);

impl From<StoredFingerprint> for FileFingerprint {
    fn from((inode, size, modified_nanos, changed_nanos, mode): StoredFingerprint) -> Self {
        Self { inode, size, modified_nanos, changed_nanos, mode }
    }
}

impl From<FileFingerprint> for StoredFingerprint {
    fn from(FileFingerprint { inode, size, modified_nanos, changed_nanos, mode }: FileFingerprint) -> Self {
        (inode, size, modified_nanos, changed_nanos, mode)
    }
}

impl FileFingerprint {
    pub fn of(path: &Path) -> Result<Self, LookupError> {
        files::fingerprint(path)
    }

    pub fn changed_ms(&self) -> i64 {
        self.changed_nanos / NANOS_PER_MILLISECOND
    }

    pub fn is_folder(&self) -> bool {
        self.kind() == FileKind::Folder
    }

    /// Whether the entry is unchanged. Only a folder's mode counts, since its contents have a listing of their own.
    pub fn matches(&self, other: &Self) -> bool {
        if self.is_folder() { self.mode == other.mode } else { self == other }
    }

    /// Whether the very thing that had this fingerprint is at `absolute` now.
    pub fn is_found_at(&self, absolute: &Path) -> bool {
        let Ok(found) = Self::of(absolute) else { return false };
        // The number of a deleted inode is soon given to a new one, so the number alone proves nothing.
        let existed_then = || {
            let created = fs::symlink_metadata(absolute).and_then(|metadata| metadata.created()).ok();
            let age = created.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
            age.is_some_and(|age| i64::try_from(age.as_nanos()).is_ok_and(|nanos| nanos <= self.changed_nanos))
        };
        found.inode == self.inode && (found.modified_nanos == self.modified_nanos || existed_then())
    }

    /// Whether any write after `now_ms` is certain to change this fingerprint.
    pub fn is_reliable(&self, now_ms: i64) -> bool {
        // A time that is a whole number of hundredths of a second probably comes from a file system that rounds.
        let looks_rounded = self.changed_nanos % (NANOS_PER_SECOND / 100) == 0;
        let tick = if looks_rounded { COARSE_TICK_NANOS } else { FINE_TICK_NANOS };
        self.changed_nanos.saturating_add(tick) < now_ms.saturating_mul(NANOS_PER_MILLISECOND)
    }

    /// A number that differs if any field does, for storing many fingerprints in little space.
    pub fn digest(&self) -> i64 {
        const MULTIPLIER: u64 = 0x9E37_79B9_7F4A_7C15;
        let fields = [self.inode, self.size, self.modified_nanos as u64, self.changed_nanos as u64, self.mode.into()];
        fields.into_iter().fold(1, |digest: u64, field| (digest ^ field).wrapping_mul(MULTIPLIER).rotate_left(29))
            as i64
    }

    pub fn kind(&self) -> FileKind {
        match self.mode & TYPE_BITS {
            FILE_TYPE => FileKind::File,
            FOLDER_TYPE => FileKind::Folder,
            LINK_TYPE => FileKind::Link,
            _ => FileKind::Special,
        }
    }

    pub fn permissions(&self) -> u32 {
        self.mode & 0o7777
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fingerprint_is_stored_as_an_array() {
        let fingerprint = FileFingerprint { inode: 1, size: 2, modified_nanos: 3, changed_nanos: 4, mode: 5 };
        assert_eq!(serde_json::to_string(&fingerprint).unwrap(), "[1,2,3,4,5]");
        assert_eq!(serde_json::from_str::<FileFingerprint>("[1,2,3,4,5]").unwrap(), fingerprint);
    }
}
