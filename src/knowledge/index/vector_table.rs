//! Stores a collection's vectors, and keeps the queue of the chunks that have none.

use anyhow::{Result, ensure};
use rusqlite::{Connection, OptionalExtension, params};

use super::SearchIndex;
use crate::i18n::msg;
use crate::knowledge::chunking::Chunk;

/// A chunk that is too long for the embedder has one vector for each piece. The id of a vector is the id of its
/// chunk times this, plus the number of the piece.
pub const MAX_VECTORS_PER_CHUNK: i64 = 16;

impl SearchIndex {
    /// Counts the chunks that have no vector from `embedder`.
    pub fn count_unembedded(&self, embedder: &str) -> Result<i64> {
        let stats = self.stats()?;
        if stats.has_vectors_from_other_than(embedder) {
            return Ok(stats.chunk_count);
        }
        Ok(self.database.query_row(
            "SELECT count(*) FROM unembedded WHERE collection = ?",
            [self.collection.name()],
            |row| row.get(0),
        )?)
    }

    /// The chunks with ids above `after` that have no vector from `embedder`. Vectors from another embedder are
    /// dropped first.
    pub fn next_chunks_to_embed(&self, embedder: &str, after: i64, limit: usize) -> Result<Vec<(i64, Chunk)>> {
        if self.stats()?.has_vectors_from_other_than(embedder) {
            self.transaction(Self::drop_vectors)?;
        }
        let mut query = self.database.prepare_cached(
            "SELECT id, heading, text FROM unembedded JOIN chunks ON id = chunk WHERE collection = ? AND chunk > ? ORDER BY chunk LIMIT ?",
        )?;
        let chunk_from_row = |row: &rusqlite::Row| {
            Ok((row.get(0)?, Chunk { heading: row.get(1)?, text: row.get(2)?, ..Default::default() }))
        };
        Ok(query
            .query_map(params![self.collection.name(), after, limit as i64], chunk_from_row)?
            .collect::<Result<_, _>>()?)
    }

    /// Stores the vectors of a chunk's pieces. An empty vector, for a piece that has no direction, is left out.
    pub fn store_vectors(&self, embedder: &str, chunk: i64, vectors: &[Vec<f32>]) -> Result<()> {
        let dimensions = vectors.iter().map(Vec::len).max().unwrap_or(0);
        if dimensions > 0 && self.stats()?.embedding_space != Some((embedder.to_owned(), dimensions)) {
            self.drop_vectors()?;
            self.create_vector_table(embedder, dimensions)?;
        }
        self.execute(
            "DELETE FROM unembedded WHERE collection = ? AND chunk = ?",
            params![self.collection.name(), chunk],
        )?;
        if self.database.changes() == 0 {
            // The chunk's file has changed meanwhile, or another instance has already embedded it.
            return Ok(());
        }
        for (piece, vector) in (0..MAX_VECTORS_PER_CHUNK).zip(vectors.iter().filter(|vector| !vector.is_empty())) {
            self.execute(
                "INSERT INTO {}_vectors (rowid, vector) VALUES (?, ?)",
                params![chunk * MAX_VECTORS_PER_CHUNK + piece, vector_to_blob(vector)],
            )?;
        }
        Ok(())
    }

    fn create_vector_table(&self, embedder: &str, dimensions: usize) -> Result<()> {
        // sqlite-vec allocates whole blocks, so the small collections get small ones.
        let block_rows = if self.collection.holds_files() { 1024 } else { 64 };
        self.database.execute_batch(&format!(
            "CREATE VIRTUAL TABLE {}_vectors USING vec0(vector float[{dimensions}], chunk_size={block_rows})",
            self.collection.name()
        ))?;
        self.execute(
            "UPDATE collections SET embedder = ?, dimensions = ? WHERE name = ?",
            params![embedder, dimensions as i64, self.collection.name()],
        )
    }

    /// Deletes all of the collection's vectors, and queues its chunks to be embedded again.
    pub fn drop_vectors(&self) -> Result<()> {
        if self.stats()?.embedding_space.is_none() {
            return Ok(());
        }
        self.database.execute_batch(&format!("DROP TABLE IF EXISTS {}_vectors", self.collection.name()))?;
        self.execute(
            "UPDATE collections SET embedder = NULL, dimensions = NULL WHERE name = ?",
            [self.collection.name()],
        )?;
        self.execute(
            "INSERT OR IGNORE INTO unembedded
             SELECT collection, chunks.id FROM sources JOIN chunks ON source = sources.id WHERE collection = ?",
            [self.collection.name()],
        )
    }

    /// Gives a new chunk the vectors of the oldest one with its digest. Returns whether there were any.
    pub(super) fn copy_vectors_to(&self, chunk: i64, digest: i64) -> Result<bool> {
        let mut find_oldest = self.database.prepare_cached("SELECT min(id) FROM chunks WHERE digest = ?")?;
        let oldest: i64 = find_oldest.query_row([digest], |row| row.get(0))?;
        if oldest == chunk {
            return Ok(false);
        }
        let statement = format!("SELECT vector FROM {}_vectors WHERE rowid = ?", self.collection.name());
        let mut read_vector = self.database.prepare_cached(&statement)?;
        for piece in 0..MAX_VECTORS_PER_CHUNK {
            let vector: Option<Vec<u8>> =
                read_vector.query_row([oldest * MAX_VECTORS_PER_CHUNK + piece], |row| row.get(0)).optional()?;
            let Some(vector) = vector else { return Ok(piece > 0) };
            self.execute(
                "INSERT INTO {}_vectors (rowid, vector) VALUES (?, ?)",
                params![chunk * MAX_VECTORS_PER_CHUNK + piece, vector],
            )?;
        }
        Ok(true)
    }

    pub(super) fn delete_vectors_of(&self, chunk: i64) -> Result<()> {
        for piece in 0..MAX_VECTORS_PER_CHUNK {
            self.execute("DELETE FROM {}_vectors WHERE rowid = ?", [chunk * MAX_VECTORS_PER_CHUNK + piece])?;
            if self.database.changes() == 0 {
                break;
            }
        }
        Ok(())
    }
}

pub(super) fn load_vector_extension(database: &Connection) -> Result<()> {
    type EntryPoint =
        unsafe extern "C" fn(*mut rusqlite::ffi::sqlite3, *mut *mut std::ffi::c_char, *const std::ffi::c_void) -> i32;
    let mut error_message = std::ptr::null_mut();
    // SAFETY: this is the signature of SQLite's extension entry points, which the crate declares without arguments.
    // The extension is linked statically, so it does not read the third argument.
    let status = unsafe {
        let init = std::mem::transmute::<*const (), EntryPoint>(sqlite_vec::sqlite3_vec_init as *const ());
        init(database.handle(), &mut error_message, std::ptr::null())
    };
    ensure!(status == 0, msg!("knowledge-no-sqlite-vec"));
    Ok(())
}

/// Stands for all that a chunk's vectors are made from, so chunks with one digest can share them.
pub fn embedding_digest(collection_name: &str, chunk: &Chunk) -> i64 {
    let hash = blake3::hash([collection_name, chunk.innermost_heading(), &chunk.text].join("\0").as_bytes());
    i64::from_le_bytes(std::array::from_fn(|index| hash.as_bytes()[index]))
}

pub fn vector_to_blob(vector: &[f32]) -> Vec<u8> {
    vector.iter().flat_map(|value| value.to_ne_bytes()).collect()
}
