//! Files on Unix.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use memmap2::{MmapOptions, MmapRaw, UncheckedAdvice};
use rustix::fs::{AtFlags, Mode, OFlags, Stat};
use rustix::io::Errno;

use crate::platform::fingerprint::NANOS_PER_SECOND;
use crate::platform::{FileDetails, FileFingerprint, FileId, LookupError};

/// A folder whose entries are looked up by name, which saves the system from walking its path for each.
pub struct OpenFolder(OwnedFd);

impl OpenFolder {
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::open_with(path, OFlags::empty())
    }

    pub fn open_unless_link(path: &Path) -> io::Result<Self> {
        Self::open_with(path, OFlags::NOFOLLOW)
    }

    fn open_with(path: &Path, flags: OFlags) -> io::Result<Self> {
        Ok(Self(rustix::fs::open(path, flags | OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?))
    }

    pub fn fingerprint(&self) -> Result<FileFingerprint, LookupError> {
        to_fingerprint(rustix::fs::fstat(&self.0))
    }

    /// A link is not followed. An absolute `name` is looked up as it is.
    pub fn fingerprint_of(&self, name: &Path) -> Result<FileFingerprint, LookupError> {
        to_fingerprint(rustix::fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW))
    }
}

pub fn fingerprint(path: &Path) -> Result<FileFingerprint, LookupError> {
    to_fingerprint(rustix::fs::lstat(path))
}

#[allow(clippy::unnecessary_cast, reason = "the types of these fields differ between systems")]
fn to_fingerprint(stat: Result<Stat, Errno>) -> Result<FileFingerprint, LookupError> {
    let stat = stat.map_err(|error| LookupError(error.raw_os_error()))?;
    let to_nanos = |seconds: i64, nanos: i64| seconds.saturating_mul(NANOS_PER_SECOND).saturating_add(nanos);
    Ok(FileFingerprint {
        inode: stat.st_ino as u64,
        size: stat.st_size as u64,
        modified_nanos: to_nanos(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
        changed_nanos: to_nanos(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
        mode: stat.st_mode as u32,
    })
}

pub fn details(_: &Path, metadata: &Metadata) -> io::Result<FileDetails> {
    let changed_nanos = metadata.ctime().wrapping_mul(NANOS_PER_SECOND).wrapping_add(metadata.ctime_nsec());
    Ok(FileDetails { id: id_of(metadata), link_count: metadata.nlink(), changed_nanos })
}

fn id_of(metadata: &Metadata) -> FileId {
    FileId { device: metadata.dev(), inode: metadata.ino() }
}

/// Whether `file` is the one that is at `path` now.
pub fn is_file_at(file: &File, path: &Path) -> bool {
    file.metadata().is_ok_and(|open| path.metadata().is_ok_and(|found| id_of(&open) == id_of(&found)))
}

/// If this is false, they are of two files.
pub fn may_be_same_file(one: &Metadata, other: &Metadata) -> bool {
    one.ino() == other.ino()
}

/// The permission bits.
pub fn mode_of(metadata: &Metadata) -> u32 {
    metadata.mode() & 0o7777
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

pub fn set_file_mode(file: &File, mode: u32) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(mode))
}

pub fn copy_owner(file: &File, like: &Metadata) -> io::Result<()> {
    std::os::unix::fs::fchown(file, Some(like.uid()), Some(like.gid()))
}

/// Options with which a new file gets at most this mode.
pub fn creation_options(mode: u32) -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(mode);
    options
}

/// Makes the folder and those above it, for the owner alone.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens for reading what was a file when it was listed, and may have become a link or a pipe since.
pub fn open_unless_link(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

pub fn symlink(target: impl AsRef<Path>, link: impl AsRef<Path>) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// Puts the file or link at `new` in the place of whatever file or link is at `path`.
pub fn replace_file(new: &Path, path: &Path) -> io::Result<()> {
    fs::rename(new, path)
}

/// Removes a link or a file, even a read-only one.
pub fn remove_file(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
}

/// Takes away what keeps the owner from removing a folder's entries.
pub fn make_removable(folder: &Path) -> io::Result<()> {
    set_mode(folder, 0o700)
}

/// It also works on a file that was opened for appending.
pub fn truncate(file: &File, length: u64) -> io::Result<()> {
    file.set_len(length)
}

pub fn set_modified(path: &Path, time: SystemTime) -> io::Result<()> {
    File::open(path)?.set_modified(time)
}

/// Makes the names in a folder safe from a power cut.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// How much more this user may put on the disk that holds `file`.
pub fn free_bytes(file: &Path) -> io::Result<u64> {
    let disk = rustix::fs::statvfs(file)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// It may move the file's own position.
pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

/// It may move the file's own position.
pub fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize()
}

/// The inverse of `OsStr::as_encoded_bytes`, for a path that was stored or that git has printed.
pub fn path_from_bytes(bytes: &[u8]) -> Cow<'_, Path> {
    Cow::Borrowed(Path::new(OsStr::from_bytes(bytes)))
}

/// The one spelling in which a path is stored and compared. A relative one has `/` on every system.
pub fn stored_form(path: Cow<'_, OsStr>) -> Cow<'_, OsStr> {
    path
}

/// Maps an empty file, which grows into the mapping, so that a limit on file size meets only what is written.
pub fn map_for_growth(file: &File, length: usize) -> io::Result<MmapRaw> {
    MmapOptions::new().len(length).map_raw_read_only(file)
}

pub fn release_pages(mapping: &MmapRaw) {
    // SAFETY: the mapping is shared and read-only, so its pages come back as they were.
    let _ = unsafe { mapping.unchecked_advise(UncheckedAdvice::DontNeed) };
}
