//! Stores compressed file contents by their hash, in one SQLite database for each workspace.
//! Writes are transactions, so an interrupted checkpoint leaves nothing half written.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rusqlite::{Connection, ErrorCode, OptionalExtension, params};
use tokio::sync::Notify;

use super::disk::content_id;
use crate::config::files;
use crate::i18n::{Context, msg};
use crate::platform::{self, FileFingerprint, file_lock};
use crate::protocol::ContentId;
use crate::session::database::{self, DatabaseSchema};
use crate::sorting::CompactSort;

const COMPRESSION_LEVEL: i32 = 1;
const GC_INTERVAL_MS: u64 = 24 * 60 * 60 * 1000;
/// Another process may keep the store locked for 20 seconds before a write fails.
const BUSY_RETRIES: i32 = 2000;
const BUSY_RETRY_DELAY: Duration = Duration::from_millis(10);
/// When room is needed, all contents above the last of these sizes go before any smaller one does, and so on.
const SIZE_CLASSES: [u64; 3] = [16 << 10, 128 << 10, 1 << 20];

/// `uses` says which session's log refers to which content, and its oldest rows come first.
/// `listings` holds the snapshot of the workspace, and `generation` counts the saves of it.
/// `swept` is the time of the last garbage collection, in milliseconds.
const SCHEMA: DatabaseSchema = DatabaseSchema {
    version: 1,
    tables: "
        CREATE TABLE contents (id BLOB NOT NULL UNIQUE, zstd BLOB NOT NULL);
        CREATE TABLE uses (session TEXT NOT NULL, content BLOB NOT NULL, UNIQUE (session, content));
        CREATE TABLE listings (folder BLOB PRIMARY KEY, listing TEXT NOT NULL);
        CREATE TABLE state (generation INTEGER NOT NULL, swept INTEGER NOT NULL);
        INSERT INTO state VALUES (0, 0);",
};

/// A connection to a workspace's checkpoint database. Several processes may have one open at once.
pub struct CheckpointStore {
    pub(super) database: Connection,
    path: PathBuf,
    /// The inode of the file that was opened.
    inode: Option<u64>,
    lock_path: PathBuf,
    pub max_bytes: u64,
}

/// A file's content, ready to be stored.
pub struct CompressedContent {
    id: ContentId,
    compressed: Vec<u8>,
}

impl CompressedContent {
    pub fn new(id: ContentId, bytes: &[u8]) -> std::io::Result<Self> {
        Ok(Self { id, compressed: zstd::bulk::compress(bytes, COMPRESSION_LEVEL)? })
    }
}

impl CheckpointStore {
    pub fn path(folder: &Path) -> PathBuf {
        folder.join("store.db")
    }

    pub fn open(folder: &Path, max_bytes: u64) -> Result<Self> {
        let path = Self::path(folder);
        let database = database::open(&path, &SCHEMA)
            .with_context(|| msg!("checkpoint-cannot-use-store", path = path.display()))?;
        Ok(Self { database, inode: inode_of(&path), path, lock_path: folder.join("store.lock"), max_bytes })
    }

    /// Wakes those who wait on `listeners`, again and again, while another connection keeps this one waiting.
    pub fn report_waits_to(&mut self, listeners: Arc<Notify>) -> Result<()> {
        Ok(self.database.busy_handler(Some(move |retries| {
            listeners.notify_waiters();
            std::thread::sleep(BUSY_RETRY_DELAY);
            retries < BUSY_RETRIES
        }))?)
    }

    /// Whether the file has been set aside or deleted since it was opened.
    pub fn is_replaced(&self) -> bool {
        inode_of(&self.path) != self.inode
    }

    /// Renames a damaged store and starts an empty one in its place. Returns the damaged one's new path.
    pub fn set_aside(folder: &Path, now: i64) -> Result<PathBuf> {
        let aside = folder.join(format!("damaged-{now}.db"));
        for side_file in ["-wal", "-shm"] {
            let name = format!("damaged-{now}.db{side_file}");
            let _ = fs::rename(folder.join(format!("store.db{side_file}")), folder.join(name));
        }
        fs::rename(Self::path(folder), &aside)?;
        // A crash journal may name a generation of the old store, which the new one must never reach.
        Self::open(folder, 0)?.database.execute("UPDATE state SET generation = ?", [now])?;
        Ok(aside)
    }

    /// Keeps every process from collecting garbage while the returned file is open.
    /// Without it, content could be deleted between being stored and being retained.
    pub fn lock_against_gc(&self) -> Result<File> {
        let file = files::open_private(&self.lock_path)?;
        // A file system without locks is no reason to refuse to work.
        let _ = file_lock::shared(&file);
        Ok(file)
    }

    /// Stores the contents, and returns the ids of those for which there was no room, under the limit or on the disk.
    pub fn put(&mut self, contents: impl IntoIterator<Item = CompressedContent>) -> Result<HashSet<ContentId>> {
        let contents: Vec<_> = contents.into_iter().collect();
        match self.insert(&contents) {
            Err(error) if is_out_of_room(&error) => {
                let ids = contents.iter().map(|content| content.id);
                Ok(ids.filter(|id| !self.has(*id).unwrap_or(false)).collect())
            }
            outcome => outcome,
        }
    }

    fn insert(&mut self, contents: &[CompressedContent]) -> Result<HashSet<ContentId>> {
        let mut bytes_left = self.max_bytes.saturating_sub(self.used_bytes()?);
        let mut refused = HashSet::new();
        let transaction = self.database.transaction()?;
        for &CompressedContent { id, ref compressed } in contents {
            if has_content(&transaction, id)? {
                continue;
            }
            let size = compressed.len() as u64;
            if size > bytes_left {
                refused.insert(id);
                continue;
            }
            transaction.prepare_cached("INSERT INTO contents VALUES (?, ?)")?.execute(params![id.0, compressed])?;
            bytes_left -= size;
        }
        transaction.commit()?;
        Ok(refused)
    }

    /// Returns `None` if the content is missing or damaged.
    pub fn get(&self, id: ContentId) -> Result<Option<Vec<u8>>> {
        let mut select = self.database.prepare_cached("SELECT zstd FROM contents WHERE id = ?")?;
        let Some(compressed) = select.query_row([id.0], |row| row.get::<_, Vec<u8>>(0)).optional()? else {
            return Ok(None);
        };
        let bytes = zstd::decode_all(&*compressed).ok().filter(|bytes| content_id(bytes) == id);
        if bytes.is_none() {
            // A damaged row would keep a good copy from ever being stored.
            self.database.execute("DELETE FROM contents WHERE id = ?", [id.0])?;
        }
        Ok(bytes)
    }

    pub fn has(&self, id: ContentId) -> Result<bool> {
        has_content(&self.database, id)
    }

    /// Returns the contents that some session has a claim on. One of these can only be missing through damage.
    pub fn retained_ids(&self) -> Result<HashSet<ContentId>> {
        self.query_ids("SELECT content FROM uses")
    }

    /// Returns how many more bytes fit, both under the limit and on the disk.
    pub fn room(&self) -> Result<u64> {
        let free = platform::free_bytes(&self.path).unwrap_or(u64::MAX);
        Ok(self.max_bytes.saturating_sub(self.used_bytes()?).min(free))
    }

    pub fn ids(&self) -> Result<HashSet<ContentId>> {
        self.query_ids("SELECT id FROM contents")
    }

    /// Keeps these contents for as long as the session exists and there is room.
    pub fn retain(&mut self, session: &str, contents: impl IntoIterator<Item = ContentId>) -> Result<()> {
        let transaction = self.database.transaction()?;
        for id in contents {
            transaction.prepare_cached("INSERT OR REPLACE INTO uses VALUES (?, ?)")?.execute(params![session, id.0])?;
        }
        Ok(transaction.commit()?)
    }

    /// Makes what has been stored safe from a power cut.
    pub fn flush(&self) -> Result<()> {
        // SQLite syncs only when a write is committed, so this makes a harmless one.
        let synced_write = "PRAGMA synchronous = FULL; UPDATE state SET swept = swept + 1; PRAGMA synchronous = NORMAL";
        Ok(self.database.execute_batch(synced_write)?)
    }

    pub fn is_gc_due(&self, now: i64) -> Result<bool> {
        let last_gc_ms: i64 = self.database.query_row("SELECT swept FROM state", [], |row| row.get(0))?;
        Ok(now.abs_diff(last_gc_ms) > GC_INTERVAL_MS || self.is_nearly_full()?)
    }

    /// Deletes the contents that neither a session nor the snapshot needs. If the store is still nearly full, it drops
    /// contents of checkpoints too and returns true. It does nothing while a checkpoint or a rewind is under way.
    pub fn collect_garbage(
        &mut self,
        snapshot_contents: impl FnOnce(&Self) -> Result<HashSet<ContentId>>,
        session_exists: impl Fn(&str) -> bool,
        now: i64,
    ) -> Result<bool> {
        let lock = files::open_private(&self.lock_path)?;
        if matches!(file_lock::try_exclusive(&lock), Err(TryLockError::WouldBlock)) {
            return Ok(false);
        }
        self.forget_deleted_sessions(session_exists)?;
        let snapshot_contents = snapshot_contents(self)?;
        self.delete_unused(&snapshot_contents)?;
        let dropped_checkpoints = self.is_nearly_full()? && self.drop_until_half_full(&snapshot_contents)?;
        // Dropping checkpoints starts a new generation, which makes every process load the snapshot again.
        let record_collection = "UPDATE state SET swept = ?, generation = generation + ?";
        self.database.execute(record_collection, params![now, dropped_checkpoints])?;
        self.shrink_file()?;
        Ok(dropped_checkpoints)
    }

    fn forget_deleted_sessions(&self, session_exists: impl Fn(&str) -> bool) -> Result<()> {
        let mut select = self.database.prepare("SELECT DISTINCT session FROM uses")?;
        let sessions: Vec<String> = select.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
        for session in sessions.iter().filter(|session| !session_exists(session)) {
            self.database.execute("DELETE FROM uses WHERE session = ?", [session])?;
        }
        Ok(())
    }

    /// Drops large contents first, and the oldest among those of like size, so that many versions of one large file
    /// do not push out the originals of small ones. Returns whether anything was dropped.
    fn drop_until_half_full(&mut self, snapshot_contents: &HashSet<ContentId>) -> Result<bool> {
        let mut candidates = self.sizes_oldest_first()?;
        candidates.retain(|(id, _)| !snapshot_contents.contains(id));
        candidates.compact_sort_by_key(|(_, size)| Reverse(SIZE_CLASSES.partition_point(|class| class < size)));
        let mut excess = self.used_bytes()?.saturating_sub(self.max_bytes / 2);
        let mut dropped = false;
        let transaction = self.database.unchecked_transaction()?;
        for (id, size) in candidates {
            transaction.prepare_cached("DELETE FROM contents WHERE id = ?")?.execute([id.0])?;
            dropped = true;
            excess = excess.saturating_sub(size);
            if excess == 0 {
                // Only whole pages become free, so the sizes do not tell exactly.
                excess = self.used_bytes()?.saturating_sub(self.max_bytes / 2);
            }
            if excess == 0 {
                break;
            }
        }
        transaction.execute("DELETE FROM uses WHERE content NOT IN (SELECT id FROM contents)", [])?;
        transaction.commit()?;
        Ok(dropped)
    }

    /// Returns each retained content with its stored size, in the order of their latest uses.
    fn sizes_oldest_first(&self) -> Result<Vec<(ContentId, u64)>> {
        let mut select = self.database.prepare(
            "SELECT id, length(zstd) FROM (SELECT content, max(rowid) AS latest FROM uses GROUP BY content)
                JOIN contents ON id = content ORDER BY latest",
        )?;
        let rows = select.query_map([], |row| Ok((ContentId(row.get(0)?), row.get::<_, i64>(1)?.unsigned_abs())))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    fn delete_unused(&mut self, snapshot_contents: &HashSet<ContentId>) -> Result<()> {
        let unused = self.query_ids("SELECT id FROM contents EXCEPT SELECT content FROM uses")?;
        let transaction = self.database.transaction()?;
        for id in unused.difference(snapshot_contents) {
            transaction.prepare_cached("DELETE FROM contents WHERE id = ?")?.execute([id.0])?;
        }
        Ok(transaction.commit()?)
    }

    /// Gives the database's free pages back to the file system. SQLite frees one page for each row that is fetched.
    fn shrink_file(&self) -> Result<()> {
        let mut vacuum = self.database.prepare("PRAGMA incremental_vacuum")?;
        let mut pages = vacuum.query([])?;
        while pages.next()?.is_some() {}
        Ok(())
    }

    fn is_nearly_full(&self) -> Result<bool> {
        Ok(self.used_bytes()? > self.max_bytes / 4 * 3)
    }

    fn used_bytes(&self) -> Result<u64> {
        let pragma = |name| self.database.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
        let used_pages = pragma("page_count")? - pragma("freelist_count")?;
        Ok((used_pages * pragma("page_size")?) as u64)
    }

    fn query_ids(&self, query: &str) -> Result<HashSet<ContentId>> {
        let mut select = self.database.prepare(query)?;
        let ids = select.query_map([], |row| row.get(0).map(ContentId))?;
        Ok(ids.collect::<Result<_, _>>()?)
    }
}

/// Whether the error shows that the store's file is damaged.
pub fn is_damage(error: &anyhow::Error) -> bool {
    let is_unreadable_listing = error.is::<serde_json::Error>();
    is_unreadable_listing || matches!(error_code(error), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
}

/// Whether the same work may succeed later, once the store is unlocked or the disk has room.
pub fn is_temporary(error: &anyhow::Error) -> bool {
    is_out_of_room(error) || error_code(error) == Some(ErrorCode::DatabaseBusy)
}

/// SQLite reports a quota or a limit on file size as a failed write.
fn is_out_of_room(error: &anyhow::Error) -> bool {
    matches!(error_code(error), Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure))
}

fn error_code(error: &anyhow::Error) -> Option<ErrorCode> {
    error.downcast_ref::<rusqlite::Error>()?.sqlite_error_code()
}

fn inode_of(path: &Path) -> Option<u64> {
    FileFingerprint::of(path).ok().map(|fingerprint| fingerprint.inode)
}

fn has_content(database: &Connection, id: ContentId) -> Result<bool> {
    Ok(database.prepare_cached("SELECT 1 FROM contents WHERE id = ?")?.exists([id.0])?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn put(store: &mut CheckpointStore, bytes: &[u8]) -> ContentId {
        let id = content_id(bytes);
        assert!(store.put([CompressedContent::new(id, bytes).unwrap()]).unwrap().is_empty());
        id
    }

    fn incompressible_bytes(seed: u64) -> Vec<u8> {
        let mut random = fastrand::Rng::with_seed(seed);
        (0..100_000).map(|_| random.u8(..)).collect()
    }

    #[test]
    fn content_is_stored_once_compressed_and_checked() {
        let folder = tempfile::tempdir().unwrap();
        let mut store = CheckpointStore::open(folder.path(), 1 << 20).unwrap();
        let text = "a line of source\n".repeat(100_000).into_bytes();
        let ids = [put(&mut store, &text), put(&mut store, &text)];
        assert!(store.used_bytes().unwrap() < 100_000 && store.ids().unwrap().len() == 1);
        assert_eq!(store.get(ids[0]).unwrap(), Some(text));
        store.database.execute("UPDATE contents SET zstd = ?", [zstd::bulk::compress(b"other", 1).unwrap()]).unwrap();
        assert_eq!(store.get(ids[0]).unwrap(), None);
    }

    #[test]
    fn garbage_collection_deletes_unused_then_oldest_contents_and_waits_for_the_lock() {
        let folder = tempfile::tempdir().unwrap();
        let mut store = CheckpointStore::open(folder.path(), 1_200_000).unwrap();
        let [unused, orphan, in_snapshot] = [0, 1, 2].map(|seed| put(&mut store, &incompressible_bytes(seed)));
        store.retain("deleted", [orphan]).unwrap();
        let collect = |store: &mut CheckpointStore| {
            store.collect_garbage(|_| Ok([in_snapshot].into()), |id| id == "kept", 0).unwrap()
        };
        let gc_lock = store.lock_against_gc().unwrap();
        assert!(!collect(&mut store) && store.has(unused).unwrap());
        drop(gc_lock);
        assert!(!collect(&mut store));
        assert_eq!(store.ids().unwrap(), [in_snapshot].into());

        let used: Vec<_> = (3..13).map(|seed| put(&mut store, &incompressible_bytes(seed))).collect();
        store.retain("kept", used.clone()).unwrap();
        let more = incompressible_bytes(13);
        assert_eq!(store.put([CompressedContent::new(content_id(&more), &more).unwrap()]).unwrap().len(), 1);
        assert!(collect(&mut store) && store.used_bytes().unwrap() <= 600_000);
        assert_eq!([in_snapshot, used[0], used[9]].map(|id| store.has(id).unwrap()), [true, false, true]);
    }
}
