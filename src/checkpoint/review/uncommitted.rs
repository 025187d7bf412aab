//! Asks git which files differ from `HEAD`, and for their committed contents. The comparing is left to the review.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use anyhow::{Result, ensure};

use super::versions::{self, LoadedVersion, MAX_COMPARED_BYTES, OldVersions};
use crate::checkpoint::CheckpointManager;
use crate::checkpoint::disk::content_id;
use crate::i18n::{Context, Message, msg};
use crate::platform::path_from_bytes;
use crate::process::git::Git;
use crate::protocol::{BaseVersion, FileState, RawPath, ReviewFile, ReviewList};
use crate::sorting::CompactSort;

const LINK_MODE: u32 = 0o120000;
const SUBMODULE_MODE: u32 = 0o160000;
const EXECUTABLE_BIT: u32 = 0o100;
const PERMISSION_BITS: u32 = 0o777;
/// This bounds the memory that one query takes.
const MAX_BATCH_BYTES: usize = 64 << 20;

/// A path that `git status` reports.
#[derive(Default)]
struct StatusEntry {
    /// The blob and the mode that it has in `HEAD`, if it is there.
    committed: Option<(String, u32)>,
    /// Git knows whether the file system's modes mean anything.
    has_same_mode: bool,
    /// The index differs from both `HEAD` and the file, so those two may be the same.
    may_be_unchanged: bool,
}

pub fn list(checkpoints: &mut CheckpointManager, max_files: usize) -> Result<ReviewList> {
    let git = Git::open(&checkpoints.disk.root)?;
    let prefix = git.prefix()?.with_context(|| msg!("review-no-repository"))?;
    // Looking into a submodule would run git there, with filters that have not been turned off.
    let arguments = [
        "status",
        "--porcelain=v2",
        "-z",
        "--untracked-files=all",
        "--no-renames",
        "--ignore-submodules=all",
        "--",
        ".",
    ];
    let mut entries = parse_status(&git.run(&arguments, b"")?, &prefix);
    entries.retain(|path, _| checkpoints.disk.contains(path));

    let omitted = entries.len().saturating_sub(max_files);
    let mut files = Vec::new();
    let mut doubtful = Vec::new();
    for (path, entry) in entries.into_iter().take(max_files) {
        let new = versions::on_disk(checkpoints, &path).state;
        let old = match (entry.committed, &new) {
            (None, FileState::Absent) | (Some((_, SUBMODULE_MODE)), _) => continue,
            (None, _) => BaseVersion::Checkpoint(FileState::Absent),
            (Some((blob, LINK_MODE)), _) => BaseVersion::Git { blob, mode: LINK_MODE },
            // Git only records whether a file is executable, so no other difference of mode is a change.
            (Some((blob, committed)), FileState::File { mode, .. })
                if entry.has_same_mode || committed & EXECUTABLE_BIT == mode & EXECUTABLE_BIT =>
            {
                BaseVersion::Git { blob, mode: *mode }
            }
            (Some((blob, mode)), _) => BaseVersion::Git { blob, mode: mode & PERMISSION_BITS },
        };
        let file = ReviewFile { path, moved_from: None, old, new };
        if entry.may_be_unchanged { doubtful.push(file) } else { files.push(file) }
    }
    let old_versions = OldVersions::of(checkpoints, &doubtful)?;
    files.extend(doubtful.into_iter().filter(|file| old_versions.load(checkpoints, file).state != file.new));
    files.compact_sort_by(|first, second| first.path.cmp(&second.path));
    Ok(ReviewList { files, omitted })
}

/// Git names paths from the top of the repository, and `prefix` is the way from there to the workspace.
fn parse_status(output: &[u8], prefix: &Path) -> BTreeMap<RawPath, StatusEntry> {
    let mut entries = BTreeMap::new();
    for record in output.split(|byte| *byte == 0) {
        let fields = |count| record.splitn(count, |byte| *byte == b' ').collect::<Vec<_>>();
        let fields = match record.first() {
            Some(b'1') => fields(9),
            Some(b'u') => fields(11),
            Some(b'?') => fields(2),
            _ => continue,
        };
        let Some(path) = fields.last().map(|path| path_from_bytes(path)) else { continue };
        let Ok(path) = path.strip_prefix(prefix) else { continue };
        // A file that was taken out of the index is reported twice: as deleted, and as untracked.
        let entry: &mut StatusEntry = entries.entry(RawPath::new(path)).or_default();
        let (states, head_mode, file_mode, blob) = match fields[..] {
            [_, states, _, head_mode, _, file_mode, blob, _, _] => (states, head_mode, file_mode, blob),
            // In a conflict, the second stage is the side of `HEAD`.
            [_, states, _, _, head_mode, _, file_mode, _, blob, _, _] => (states, head_mode, file_mode, blob),
            _ => {
                entry.may_be_unchanged = entry.committed.is_some();
                continue;
            }
        };
        let mode = u32::from_str_radix(&String::from_utf8_lossy(head_mode), 8).unwrap_or(0);
        entry.committed = (mode != 0).then(|| (String::from_utf8_lossy(blob).into_owned(), mode));
        entry.has_same_mode = head_mode == file_mode;
        entry.may_be_unchanged = mode != 0 && !states.contains(&b'.');
    }
    entries
}

/// The committed contents of some files.
#[derive(Default)]
pub struct Blobs {
    /// By the blob's id. The error says why it was not read.
    contents: HashMap<String, Result<Vec<u8>, Message>>,
    /// What git stores for these paths is a filter's output, such as an LFS pointer, and not the file.
    filtered: HashSet<RawPath>,
}

impl Blobs {
    /// Git is only run if some file's old version is in it.
    pub fn read(workspace: &Path, files: &[ReviewFile]) -> Result<Self> {
        let mut ids = String::new();
        let mut paths = Vec::new();
        for file in files {
            if let BaseVersion::Git { blob, .. } = &file.old {
                ensure!(blob.bytes().all(|byte| byte.is_ascii_hexdigit()), msg!("review-bad-blob", blob = blob));
                ids.extend([blob.as_str(), "\n"]);
                paths.extend_from_slice(file.old_path().as_os_str().as_encoded_bytes());
                paths.push(0);
            }
        }
        let mut blobs = Self::default();
        if ids.is_empty() {
            return Ok(blobs);
        }
        let git = Git::open(workspace)?;
        if git.has_filters() {
            blobs.filtered = filtered_paths(&git.run(&["check-attr", "-z", "--stdin", "filter"], &paths)?);
        }
        let wanted = blobs.leave_out_large(&git.run(&["cat-file", "--batch-check"], ids.as_bytes())?);
        blobs.take_contents(&git.run(&["cat-file", "--batch"], wanted.as_bytes())?);
        Ok(blobs)
    }

    pub fn version(&self, path: &RawPath, blob: &str, mode: u32) -> LoadedVersion {
        if self.filtered.contains(path) {
            return LoadedVersion::unavailable(msg!("review-remark-filtered"));
        }
        match self.contents.get(blob) {
            None => LoadedVersion::unavailable(msg!("checkpoint-remark-not-stored")),
            Some(Err(reason)) => LoadedVersion::unavailable(reason.clone()),
            Some(Ok(target)) if mode == LINK_MODE => {
                LoadedVersion { state: FileState::Link(RawPath::from_bytes(target)), bytes: Ok(Vec::new()) }
            }
            Some(Ok(bytes)) => {
                LoadedVersion { state: FileState::File { content: content_id(bytes), mode }, bytes: Ok(bytes.clone()) }
            }
        }
    }

    /// Returns the ids of the blobs that are small enough to read, one on a line.
    fn leave_out_large(&mut self, headers: &[u8]) -> String {
        let mut wanted = String::new();
        let mut bytes_left = MAX_BATCH_BYTES;
        for (id, size) in headers.split(|byte| *byte == b'\n').filter_map(parse_header) {
            if size > MAX_COMPARED_BYTES.min(bytes_left) {
                self.contents.insert(id.to_owned(), Err(versions::too_large(size)));
            } else {
                bytes_left -= size;
                wanted.extend([id, "\n"]);
            }
        }
        wanted
    }

    /// Each blob is a header line, its bytes and a newline.
    fn take_contents(&mut self, mut output: &[u8]) {
        while let Some(header_end) = memchr::memchr(b'\n', output)
            && let Some((id, size)) = parse_header(&output[..header_end])
            && let Some((content, rest)) = output[header_end + 1..].split_at_checked(size)
        {
            self.contents.insert(id.to_owned(), Ok(content.to_vec()));
            output = rest.get(1..).unwrap_or_default();
        }
    }
}

/// Reads `ID blob SIZE`.
fn parse_header(line: &[u8]) -> Option<(&str, usize)> {
    let (id, size) = str::from_utf8(line).ok()?.split_once(" blob ")?;
    Some((id, size.parse().ok()?))
}

/// `check-attr` prints a path, the attribute's name and its value for each path.
fn filtered_paths(output: &[u8]) -> HashSet<RawPath> {
    let fields: Vec<_> = output.split(|byte| *byte == 0).collect();
    let filtered = fields.chunks_exact(3).filter(|record| !matches!(record[2], b"unspecified" | b"unset"));
    filtered.map(|record| RawPath::from_bytes(record[0])).collect()
}
