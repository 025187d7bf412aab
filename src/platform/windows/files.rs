//! Files on Windows. A new file gets its access rights from its folder, so of a mode only "read-only" is kept.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::os::windows::fs::{FileExt, FileTypeExt, MetadataExt, OpenOptionsExt};
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};
use std::ptr;
use std::time::{Duration, SystemTime};

use memmap2::{MmapOptions, MmapRaw};
use windows_sys::Win32::Foundation::{ERROR_PRIVILEGE_NOT_HELD, ERROR_SHARING_VIOLATION, ERROR_USER_MAPPED_FILE};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, DELETE, FILE_ATTRIBUTE_READONLY, FILE_BASIC_INFO, FILE_FLAG_BACKUP_SEMANTICS,
    FILE_FLAG_OPEN_REPARSE_POINT, FILE_GENERIC_WRITE, FILE_READ_ATTRIBUTES, FILE_SHARE_DELETE, FILE_SHARE_READ,
    FILE_SHARE_WRITE, FILE_WRITE_ATTRIBUTES, FileBasicInfo, GetDiskFreeSpaceExW, GetFileInformationByHandle,
    GetFileInformationByHandleEx, REPLACEFILE_IGNORE_MERGE_ERRORS, ReOpenFile, ReplaceFileW,
};
use windows_sys::Win32::System::Memory::VirtualUnlock;

use super::win32::{check, is_error, own, wide};
use crate::i18n::msg;
use crate::platform::fingerprint::{FILE_TYPE, FOLDER_TYPE, LINK_TYPE};
use crate::platform::{FileDetails, FileFingerprint, FileId, LookupError};

const OWNER_WRITE: u32 = 0o200;
/// Windows counts time in steps of 100 ns from the year 1601.
const TICKS_AT_UNIX_EPOCH: i64 = 116_444_736_000_000_000;
/// A virus scanner or an indexer opens each new file for a moment.
const BUSY_RETRIES: u32 = 10;
const BUSY_RETRY_DELAY: Duration = Duration::from_millis(20);

pub struct OpenFolder(PathBuf);

impl OpenFolder {
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::of(path, &path.metadata()?)
    }

    pub fn open_unless_link(path: &Path) -> io::Result<Self> {
        Self::of(path, &path.symlink_metadata()?)
    }

    fn of(path: &Path, metadata: &Metadata) -> io::Result<Self> {
        if metadata.is_dir() { Ok(Self(path.to_owned())) } else { Err(ErrorKind::NotADirectory.into()) }
    }

    pub fn fingerprint(&self) -> Result<FileFingerprint, LookupError> {
        fingerprint(&self.0)
    }

    pub fn fingerprint_of(&self, name: &Path) -> Result<FileFingerprint, LookupError> {
        fingerprint(&self.0.join(name))
    }
}

pub fn fingerprint(path: &Path) -> Result<FileFingerprint, LookupError> {
    let read = || -> io::Result<FileFingerprint> {
        let file = open_for_metadata(path, FILE_FLAG_OPEN_REPARSE_POINT)?;
        let metadata = file.metadata()?;
        let details = details_of_open(&file)?;
        let modified_nanos = to_unix_nanos(metadata.last_write_time().cast_signed());
        let (file_type, changed_nanos) = match (metadata.is_symlink(), metadata.is_dir()) {
            (true, _) => (LINK_TYPE, details.changed_nanos),
            // On FAT, a folder's time stays as it is when a file is added. A time to come is never relied on.
            (false, true) if change_ticks(&file)? == 0 => (FOLDER_TYPE, i64::MAX),
            (false, true) => (FOLDER_TYPE, details.changed_nanos),
            (false, false) => (FILE_TYPE, details.changed_nanos),
        };
        let mode = file_type | mode_of(&metadata);
        Ok(FileFingerprint { inode: details.id.inode, size: metadata.len(), modified_nanos, changed_nanos, mode })
    };
    read().map_err(|error| LookupError(error.raw_os_error().unwrap_or_default()))
}

pub fn details(path: &Path, metadata: &Metadata) -> io::Result<FileDetails> {
    details_of_open(&open_for_metadata(path, if metadata.is_symlink() { FILE_FLAG_OPEN_REPARSE_POINT } else { 0 })?)
}

/// This works on a folder, and on a file that another program has opened for itself alone.
fn open_for_metadata(path: &Path, flags: u32) -> io::Result<File> {
    File::options().access_mode(FILE_READ_ATTRIBUTES).custom_flags(FILE_FLAG_BACKUP_SEMANTICS | flags).open(path)
}

fn details_of_open(file: &File) -> io::Result<FileDetails> {
    let mut info = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the call fills in `info`.
    check(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut info) })?;
    let join = |high: u32, low: u32| (u64::from(high) << 32) | u64::from(low);
    let id = FileId { device: info.dwVolumeSerialNumber.into(), inode: join(info.nFileIndexHigh, info.nFileIndexLow) };
    let changed_ticks = match change_ticks(file)? {
        0 => join(info.ftLastWriteTime.dwHighDateTime, info.ftLastWriteTime.dwLowDateTime).cast_signed(),
        ticks => ticks,
    };
    Ok(FileDetails { id, link_count: info.nNumberOfLinks.into(), changed_nanos: to_unix_nanos(changed_ticks) })
}

/// When the content or the metadata last changed, or 0 where the file system does not keep that.
fn change_ticks(file: &File) -> io::Result<i64> {
    let mut info = FILE_BASIC_INFO::default();
    let size = size_of_val(&info) as u32;
    // SAFETY: the call writes at most `size` bytes to `info`.
    check(unsafe { GetFileInformationByHandleEx(file.as_raw_handle(), FileBasicInfo, (&raw mut info).cast(), size) })?;
    Ok(info.ChangeTime)
}

fn to_unix_nanos(ticks: i64) -> i64 {
    ticks.saturating_sub(TICKS_AT_UNIX_EPOCH).saturating_mul(100)
}

pub fn is_file_at(file: &File, path: &Path) -> bool {
    let found = open_for_metadata(path, 0).and_then(|found| details_of_open(&found));
    found.is_ok_and(|found| details_of_open(file).is_ok_and(|open| open.id == found.id))
}

pub fn may_be_same_file(one: &Metadata, other: &Metadata) -> bool {
    one.creation_time() == other.creation_time()
}

/// On a folder, "read-only" only tells Explorer that it has an icon of its own.
pub fn mode_of(metadata: &Metadata) -> u32 {
    match (metadata.is_file(), metadata.permissions().readonly()) {
        (true, true) => 0o444,
        (true, false) => 0o644,
        (false, _) => 0o755,
    }
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    let metadata = path.symlink_metadata()?;
    let mut permissions = metadata.permissions();
    permissions.set_readonly(mode & OWNER_WRITE == 0);
    if metadata.is_file() && permissions != metadata.permissions() {
        fs::set_permissions(path, permissions)
    } else {
        Ok(())
    }
}

pub fn set_file_mode(file: &File, mode: u32) -> io::Result<()> {
    let mut permissions = file.metadata()?.permissions();
    permissions.set_readonly(mode & OWNER_WRITE == 0);
    file.set_permissions(permissions)
}

/// [`replace_file`] carries the access rights over.
pub fn copy_owner(_: &File, _: &Metadata) -> io::Result<()> {
    Ok(())
}

pub fn creation_options(mode: u32) -> OpenOptions {
    let mut options = OpenOptions::new();
    if mode & OWNER_WRITE == 0 {
        options.attributes(FILE_ATTRIBUTE_READONLY);
    }
    options
}

/// What is in the user's profile is closed to other users already.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

/// The flag that opens a link itself would also keep OneDrive from fetching a file, so this looks first.
pub fn open_unless_link(path: &Path) -> io::Result<File> {
    if path.is_symlink() { Err(ErrorKind::InvalidInput.into()) } else { File::open(path) }
}

pub fn symlink(target: impl AsRef<Path>, link: impl AsRef<Path>) -> io::Result<()> {
    let link = link.as_ref();
    // A link with `/` in it would lead nowhere.
    let target = PathBuf::from(replace_unit(target.as_ref().as_os_str(), b'/', b'\\'));
    let made = if link.parent().unwrap_or(link).join(&target).is_dir() {
        std::os::windows::fs::symlink_dir(target, link)
    } else {
        std::os::windows::fs::symlink_file(target, link)
    };
    match made {
        Err(error) if is_error(&error, ERROR_PRIVILEGE_NOT_HELD) => {
            Err(io::Error::new(ErrorKind::PermissionDenied, msg!("text-link-needs-privilege")))
        }
        outcome => outcome,
    }
}

pub fn replace_file(new: &Path, path: &Path) -> io::Result<()> {
    let Ok(old) = path.symlink_metadata() else { return retry_while_busy(|| fs::rename(new, path)) };
    let replacement = new.symlink_metadata()?;
    if !(old.is_file() && replacement.is_file()) {
        // A link to a folder is a folder to a rename.
        if old.is_symlink() || replacement.is_symlink() {
            remove_file(path)?;
        }
        return retry_while_busy(|| fs::rename(new, path));
    }
    set_mode(new, OWNER_WRITE)?;
    set_mode(path, OWNER_WRITE)?;
    let outcome = replace_writable_file(new, path);
    // If this fails, the content is right all the same.
    let _ = set_mode(path, mode_of(if outcome.is_ok() { &replacement } else { &old }));
    outcome
}

fn replace_writable_file(new: &Path, path: &Path) -> io::Result<()> {
    let open_to_delete = || File::options().access_mode(DELETE).open(path).map(drop);
    // A replacement that fails half-way leaves a file of its own behind, so it is only tried where it can work.
    if retry_while_busy(open_to_delete).is_err() {
        return write_in_place(new, path).map_err(explain_busy);
    }
    // Unlike a rename, this keeps the old file's access rights and attributes.
    // SAFETY: both names end in a NUL, and outlive the call.
    let replaced = unsafe {
        let flags = REPLACEFILE_IGNORE_MERGE_ERRORS;
        ReplaceFileW(wide(path).as_ptr(), wide(new).as_ptr(), ptr::null(), flags, ptr::null(), ptr::null())
    };
    if replaced != 0 {
        return Ok(());
    }
    match retry_while_busy(|| fs::rename(new, path)) {
        Err(error) if is_busy(&error) => write_in_place(new, path).map_err(explain_busy),
        outcome => outcome,
    }
}

/// Most programs let others write a file that they have open, but not take its name.
fn write_in_place(new: &Path, path: &Path) -> io::Result<()> {
    let bytes = fs::read(new)?;
    let mut file = File::options().write(true).open(path)?;
    // This comes first, so that a file which is mapped is refused before any of it has changed.
    file.set_len(bytes.len() as u64)?;
    file.write_all(&bytes)?;
    let _ = fs::remove_file(new);
    Ok(())
}

pub fn remove_file(path: &Path) -> io::Result<()> {
    let metadata = path.symlink_metadata()?;
    if metadata.file_type().is_symlink_dir() {
        return fs::remove_dir(path);
    }
    set_mode(path, OWNER_WRITE)?;
    retry_while_busy(|| fs::remove_file(path))
        .inspect_err(|_| _ = set_mode(path, mode_of(&metadata)))
        .map_err(explain_busy)
}

fn retry_while_busy(attempt: impl Fn() -> io::Result<()>) -> io::Result<()> {
    for _ in 0..BUSY_RETRIES {
        match attempt() {
            Err(error) if is_busy(&error) => std::thread::sleep(BUSY_RETRY_DELAY),
            outcome => return outcome,
        }
    }
    attempt()
}

/// A rename over an open file is reported as a denial of access.
fn is_busy(error: &io::Error) -> bool {
    error.kind() == ErrorKind::PermissionDenied || is_error(error, ERROR_SHARING_VIOLATION)
}

fn explain_busy(error: io::Error) -> io::Error {
    let is_in_use = is_error(&error, ERROR_SHARING_VIOLATION) || is_error(&error, ERROR_USER_MAPPED_FILE);
    if is_in_use { io::Error::other(msg!("text-file-in-use")) } else { error }
}

pub fn make_removable(folder: &Path) -> io::Result<()> {
    fs::read_dir(folder)?.try_for_each(|entry| set_mode(&entry?.path(), OWNER_WRITE))
}

/// A handle for appending lacks the right to change the length, so the file is opened once more.
pub fn truncate(file: &File, length: u64) -> io::Result<()> {
    if file.metadata()?.len() == length {
        return Ok(());
    }
    let sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    // SAFETY: the call takes only an open handle and flags, and returns a new handle.
    File::from(unsafe { own(ReOpenFile(file.as_raw_handle(), FILE_GENERIC_WRITE, sharing, 0)) }?).set_len(length)
}

pub fn set_modified(path: &Path, time: SystemTime) -> io::Result<()> {
    File::options().access_mode(FILE_WRITE_ATTRIBUTES).open(path)?.set_modified(time)
}

/// NTFS writes a file's name to its journal when the file itself is flushed.
pub fn sync_folder(_: &Path) -> io::Result<()> {
    Ok(())
}

pub fn free_bytes(file: &Path) -> io::Result<u64> {
    let folder = wide(file.parent().unwrap_or(file));
    let mut free = 0;
    // SAFETY: the name ends in a NUL, and the call writes one number, to `free`.
    check(unsafe { GetDiskFreeSpaceExW(folder.as_ptr(), &mut free, ptr::null_mut(), ptr::null_mut()) })?;
    Ok(free)
}

pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    let mut filled = 0;
    while filled < buffer.len() {
        match file.seek_read(&mut buffer[filled..], offset + filled as u64)? {
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            count => filled += count,
        }
    }
    Ok(())
}

pub fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    let mut written = 0;
    while written < bytes.len() {
        match file.seek_write(&bytes[written..], offset + written as u64)? {
            0 => return Err(ErrorKind::WriteZero.into()),
            count => written += count,
        }
    }
    Ok(())
}

/// The standard library puts the prefix back wherever a path is too long to do without.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    let real = path.canonicalize()?;
    let bytes = real.as_os_str().as_encoded_bytes();
    let plain = match bytes.strip_prefix(br"\\?\") {
        Some([b'U', b'N', b'C', share @ ..]) => [b"\\", share].concat(),
        Some(on_drive @ [_, b':', ..]) => on_drive.to_vec(),
        _ => return Ok(real),
    };
    Ok(path_from_bytes(&plain).into_owned())
}

/// The bytes are UTF-8, except that a name may hold half of a surrogate pair.
pub fn path_from_bytes(mut bytes: &[u8]) -> Cow<'_, Path> {
    if let Ok(text) = str::from_utf8(bytes) {
        return Cow::Borrowed(Path::new(text));
    }
    let mut units = Vec::new();
    while let Some(chunk) = bytes.utf8_chunks().next() {
        units.extend(chunk.valid().encode_utf16());
        bytes = match &bytes[chunk.valid().len()..] {
            [0xed, high @ 0xa0..=0xbf, low @ 0x80..=0xbf, rest @ ..] => {
                units.push(0xd000 | (u16::from(high & 0x3f) << 6) | u16::from(low & 0x3f));
                rest
            }
            [_, rest @ ..] => {
                units.push(0xfffd);
                rest
            }
            [] => &[],
        };
    }
    Cow::Owned(OsString::from_wide(&units).into())
}

/// An absolute path has backslashes, as the system gives it.
pub fn stored_form(path: Cow<'_, OsStr>) -> Cow<'_, OsStr> {
    let (from, to) = if Path::new(&path).is_absolute() { (b'/', b'\\') } else { (b'\\', b'/') };
    if path.as_encoded_bytes().contains(&from) { Cow::Owned(replace_unit(&path, from, to)) } else { path }
}

fn replace_unit(text: &OsStr, from: u8, to: u8) -> OsString {
    let units: Vec<u16> =
        text.encode_wide().map(|unit| if unit == u16::from(from) { to.into() } else { unit }).collect();
    OsString::from_wide(&units)
}

/// A mapping cannot reach beyond the end of its file.
pub fn map_for_growth(file: &File, length: usize) -> io::Result<MmapRaw> {
    file.set_len(length as u64)?;
    MmapOptions::new().len(length).map_raw_read_only(file)
}

pub fn release_pages(mapping: &MmapRaw) {
    // Unlocking pages that were not locked takes them out of the working set.
    // SAFETY: the range is mapped, and its content stays as it is.
    unsafe { VirtualUnlock(mapping.as_ptr().cast(), mapping.len()) };
}
