//! What a copy held when it was made, from which its changes are worked out later.
//!
//! The contents lie end to end in one file, which is far quicker to write than a second copy. The checkpoint store would
//! not do: it may be switched off, leaves out large files, and drops contents when it fills.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

use super::PathContent;
use crate::platform;
use crate::process::lock;
use crate::protocol::RawPath;
use crate::sorting::CompactCollect;

const PACK_FILE: &str = "baseline.pack";
const MAX_CHUNK_BYTES: u64 = 1 << 20;

/// Several threads can add to it at once.
pub struct Baseline {
    pack: File,
    pack_bytes: AtomicU64,
    entries: Mutex<BTreeMap<RawPath, BaselineEntry>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BaselineEntry {
    File { offset: u64, bytes: u64, mode: u32 },
    Link(RawPath),
    Absent,
}

impl Baseline {
    pub fn create(storage: &Path) -> io::Result<Self> {
        File::create(storage.join(PACK_FILE))?;
        Self::open(storage, Vec::new())
    }

    pub fn open(storage: &Path, entries: Vec<(RawPath, BaselineEntry)>) -> io::Result<Self> {
        let pack = File::options().read(true).write(true).open(storage.join(PACK_FILE))?;
        let pack_bytes = AtomicU64::new(pack.metadata()?.len());
        Ok(Self { pack, pack_bytes, entries: Mutex::new(entries.into_iter().compact_collect()) })
    }

    pub fn entries(&self) -> Vec<(RawPath, BaselineEntry)> {
        lock(&self.entries).clone().into_iter().collect()
    }

    pub fn contains(&self, path: &Path) -> bool {
        lock(&self.entries).contains_key(path.as_os_str())
    }

    /// Adds the first `size` bytes of `content`, and passes the same bytes to `also_write`.
    pub fn add_file(
        &self,
        path: &Path,
        mut content: impl Read,
        size: u64,
        mode: u32,
        mut also_write: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let offset = self.pack_bytes.fetch_add(size, Ordering::Relaxed);
        let mut buffer = vec![0; size.min(MAX_CHUNK_BYTES) as usize];
        let mut bytes = 0;
        while bytes < size {
            let wanted = (size - bytes).min(MAX_CHUNK_BYTES) as usize;
            let count = content.read(&mut buffer[..wanted])?;
            if count == 0 {
                break;
            }
            platform::write_all_at(&self.pack, &buffer[..count], offset + bytes)?;
            also_write(&buffer[..count])?;
            bytes += count as u64;
        }
        lock(&self.entries).insert(RawPath::new(path), BaselineEntry::File { offset, bytes, mode: mode & 0o777 });
        Ok(())
    }

    pub fn set(&self, path: &Path, content: &PathContent) -> io::Result<()> {
        let entry = match content {
            PathContent::File { bytes, mode } => {
                return self.add_file(path, bytes.as_slice(), bytes.len() as u64, *mode, |_| Ok(()));
            }
            PathContent::Symlink(target) => BaselineEntry::Link(RawPath::new(target)),
            PathContent::Absent | PathContent::Other => BaselineEntry::Absent,
        };
        lock(&self.entries).insert(RawPath::new(path), entry);
        Ok(())
    }

    /// `None` if nothing was recorded for the path.
    pub fn read(&self, path: &Path) -> io::Result<Option<PathContent>> {
        let Some(entry) = lock(&self.entries).get(path.as_os_str()).cloned() else { return Ok(None) };
        Ok(Some(match entry {
            BaselineEntry::File { offset, bytes, mode } => {
                // A damaged manifest could ask for any amount of memory.
                if bytes > self.pack_bytes.load(Ordering::Relaxed) {
                    return Err(ErrorKind::UnexpectedEof.into());
                }
                let mut content = vec![0; bytes as usize];
                platform::read_exact_at(&self.pack, &mut content, offset)?;
                PathContent::File { bytes: content, mode }
            }
            BaselineEntry::Link(target) => PathContent::Symlink(target.to_path_buf()),
            BaselineEntry::Absent => PathContent::Absent,
        }))
    }
}
