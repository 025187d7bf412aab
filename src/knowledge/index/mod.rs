//! The search index in `knowledge.db`: sources, their chunks, and each chunk's search terms and vectors.
//!
//! Each collection has its own tables of terms and vectors, so many documents neither slow the recall of memories
//! nor skew its ranking. Personal documents have a file of their own, which every folder opens.

mod vector_table;

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{MAIN_SEPARATOR, PathBuf};

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, params};

pub use vector_table::{MAX_VECTORS_PER_CHUNK, embedding_digest, vector_to_blob};

use self::vector_table::load_vector_extension;
use super::chunking::Chunk;
use super::postings::{self, ChunkLengths};
use super::schema;
use crate::config::Paths;
use crate::i18n::{Context, msg};
use crate::text::search_terms;

/// What lies inside a folder sorts before the folder's path with this after it.
const AFTER_SEPARATOR: char = (MAIN_SEPARATOR as u8 + 1) as char;

/// The condition that `path` is the first parameter, or lies inside that folder.
pub(super) fn at_or_inside() -> String {
    format!("(path = ?1 OR (path > ?1 || '{MAIN_SEPARATOR}' AND path < ?1 || '{AFTER_SEPARATOR}'))")
}

/// What a search looks through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SearchCollection {
    /// The documents that are found from every folder.
    PersonalDocuments,
    /// This folder's documents. A search of them covers the personal ones too.
    Documents,
    Memories,
    Sessions,
}

impl SearchCollection {
    /// The documents that a `--personal` flag, or the lack of one, stands for.
    pub fn documents(personal: bool) -> Self {
        if personal { Self::PersonalDocuments } else { Self::Documents }
    }

    /// The name that the collection has in its file.
    pub fn name(self) -> &'static str {
        match self {
            Self::PersonalDocuments | Self::Documents => "documents",
            Self::Memories => "memories",
            Self::Sessions => "sessions",
        }
    }

    pub fn is_personal(self) -> bool {
        self == Self::PersonalDocuments
    }

    pub fn holds_files(self) -> bool {
        matches!(self, Self::PersonalDocuments | Self::Documents)
    }
}

/// A connection to the index, set to one collection. Make a change of several steps in [`Self::transaction`].
pub struct SearchIndex {
    pub(super) database: Connection,
    pub(super) collection: SearchCollection,
    pub(super) chunk_lengths: RefCell<HashMap<&'static str, ChunkLengths>>,
}

/// The size of a collection, and the kind of its vectors.
#[derive(Clone, Default)]
pub struct CollectionStats {
    pub chunk_count: i64,
    /// The id of the embedder that made the vectors, and their number of dimensions.
    pub embedding_space: Option<(String, usize)>,
}

impl CollectionStats {
    pub fn has_vectors_from_other_than(&self, embedder: &str) -> bool {
        self.embedding_space.as_ref().is_some_and(|(stored_by, _)| stored_by != embedder)
    }
}

/// The ids of a source's chunks, by heading and text. Several chunks may have the same content.
type ChunkIdsByContent = HashMap<(String, String), Vec<i64>>;

/// A file, a memory or a session that is in the index.
pub struct IndexedSource {
    pub id: i64,
    pub path: String,
    pub hash: String,
    pub chunk_count: i64,
    /// The digest of the file's metadata when it was read, if that could be relied on.
    pub fingerprint: Option<i64>,
    /// The version of the document readers that made its chunks.
    pub reader_version: u32,
}

/// Chunks that their source no longer has. They stay until [`SearchIndex::delete_obsolete`], so that another source
/// can take their vectors meanwhile.
#[must_use]
pub struct ObsoleteChunks(ChunkIdsByContent);

impl SearchIndex {
    pub fn path(paths: &Paths, collection: SearchCollection) -> PathBuf {
        folder_of(paths, collection).join("knowledge.db")
    }

    /// The file to lock while doing `work` on a collection, which two instances should not do at once.
    pub fn lock_path(paths: &Paths, collection: SearchCollection, work: &str) -> PathBuf {
        folder_of(paths, collection).join("running").join(work)
    }

    pub fn open(paths: &Paths, collection: SearchCollection) -> Result<Self> {
        let path = Self::path(paths, collection);
        let database = schema::open(&path).with_context(|| msg!("knowledge-index-unusable", path = path.display()))?;
        load_vector_extension(&database)?;
        postings::register_function(&database)?;
        Ok(Self { database, collection, chunk_lengths: RefCell::default() })
    }

    /// Reads the whole file, so it is only for finding which of several is the damaged one.
    pub fn is_intact(&self) -> bool {
        self.database.query_row("PRAGMA quick_check(1)", [], |row| row.get(0)).is_ok_and(|found: String| found == "ok")
    }

    /// Commits the changes that `work` makes if it succeeds, and otherwise none of them.
    pub fn transaction<T>(&self, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let transaction = self.database.unchecked_transaction()?;
        let result = work(self)?;
        transaction.commit()?;
        Ok(result)
    }

    pub fn stats(&self) -> Result<CollectionStats> {
        let mut query =
            self.database.prepare_cached("SELECT chunks, embedder, dimensions FROM collections WHERE name = ?")?;
        let stats = query.query_row([self.collection.name()], |row| {
            let embedder: Option<String> = row.get(1)?;
            let dimensions: Option<u32> = row.get(2)?;
            let embedding_space = embedder.zip(dimensions.map(|dimensions| dimensions as usize));
            Ok(CollectionStats { chunk_count: row.get(0)?, embedding_space })
        })?;
        Ok(stats)
    }

    pub fn find_source(&self, path: &str) -> Result<Option<IndexedSource>> {
        let mut query = self.database.prepare_cached(
            "SELECT id, path, hash, chunks, fingerprint, reader FROM sources WHERE collection = ? AND path = ?",
        )?;
        Ok(query.query_row([self.collection.name(), path], source_from_row).optional()?)
    }

    /// Some of the sources whose content has this hash.
    pub fn sources_with_hash(&self, hash: &str) -> Result<Vec<IndexedSource>> {
        let mut query = self.database.prepare_cached(
            "SELECT id, path, hash, chunks, fingerprint, reader FROM sources WHERE hash = ? AND +collection = ? LIMIT 8",
        )?;
        Ok(query.query_map([hash, self.collection.name()], source_from_row)?.collect::<Result<_, _>>()?)
    }

    pub fn chunks_of(&self, source: i64) -> Result<Vec<Chunk>> {
        let mut query =
            self.database.prepare_cached("SELECT position, heading, text FROM chunks WHERE source = ? ORDER BY id")?;
        let chunk_from_row =
            |row: &rusqlite::Row| Ok(Chunk { position: row.get(0)?, heading: row.get(1)?, text: row.get(2)? });
        Ok(query.query_map([source], chunk_from_row)?.collect::<Result<_, _>>()?)
    }

    /// Visits the source whose path is `under`, and those inside that folder. An empty path stands for all sources.
    pub fn for_each_source(&self, under: &str, mut visit: impl FnMut(IndexedSource)) -> Result<()> {
        // A blob sorts after every text.
        let mut query = self.database.prepare_cached(&format!(
            "SELECT id, path, hash, chunks, fingerprint, reader FROM sources
             WHERE collection = ?1 AND path >= ?2 AND path < iif(?2 = '', x'', ?2 || '{AFTER_SEPARATOR}')
             AND (?2 = '' OR path = ?2 OR path > ?2 || '{MAIN_SEPARATOR}') ORDER BY path"
        ))?;
        let under = under.trim_end_matches(MAIN_SEPARATOR);
        for source in query.query_map([self.collection.name(), under], source_from_row)? {
            visit(source?);
        }
        Ok(())
    }

    /// Adds or replaces a source, and returns its id. A chunk whose content is unchanged keeps its vectors.
    pub fn upsert_source(&self, path: &str, hash: &str, modified: i64, chunks: &[Chunk]) -> Result<i64> {
        let (source, obsolete) = self.write_source(path, hash, modified, chunks)?;
        self.delete_obsolete(obsolete)?;
        Ok(source)
    }

    /// The first half of [`Self::upsert_source`].
    pub fn write_source(
        &self,
        path: &str,
        hash: &str,
        modified: i64,
        chunks: &[Chunk],
    ) -> Result<(i64, ObsoleteChunks)> {
        let source: i64 = self
            .database
            .prepare_cached(
                "INSERT INTO sources (collection, path, hash, modified, chunks) VALUES (?1, ?2, ?3, ?4, ?5)
                 ON CONFLICT DO UPDATE SET hash = ?3, modified = ?4, chunks = ?5 RETURNING id",
            )?
            .query_row(params![self.collection.name(), path, hash, modified, chunks.len() as i64], |row| row.get(0))?;
        let mut stale = self.chunk_ids_by_content(source)?;
        let has_vectors = self.stats()?.embedding_space.is_some();
        let mut added = 0;
        for chunk in chunks {
            let Chunk { position, heading, text } = chunk;
            if let Some(id) = stale.get_mut(&(heading.clone(), text.clone())).and_then(Vec::pop) {
                self.execute("UPDATE chunks SET position = ? WHERE id = ?", params![position, id])?;
                continue;
            }
            let digest = embedding_digest(self.collection.name(), chunk);
            self.execute(
                "INSERT INTO chunks (source, position, heading, text, digest) VALUES (?, ?, ?, ?, ?)",
                params![source, position, heading, text, digest],
            )?;
            let id = self.database.last_insert_rowid();
            self.execute(
                "INSERT INTO {}_words (rowid, words) VALUES (?, ?)",
                params![id, full_text_terms(heading, text)],
            )?;
            if !(has_vectors && self.copy_vectors_to(id, digest)?) {
                self.execute("INSERT INTO unembedded VALUES (?, ?)", params![self.collection.name(), id])?;
            }
            added += 1;
        }
        self.execute(
            "UPDATE collections SET chunks = chunks + ? WHERE name = ?",
            params![added, self.collection.name()],
        )?;
        Ok((source, ObsoleteChunks(stale)))
    }

    pub fn delete_obsolete(&self, chunks: ObsoleteChunks) -> Result<()> {
        self.delete_chunks(chunks.0)
    }

    pub fn remove_source(&self, source: i64) -> Result<()> {
        self.delete_chunks(self.chunk_ids_by_content(source)?)?;
        self.execute("DELETE FROM sources WHERE id = ?", [source])
    }

    /// Each commit leaves the terms in more pieces. Looking one up takes a third less time once they are merged.
    pub fn merge_terms(&self) -> Result<()> {
        self.execute("INSERT INTO {}_words ({}_words) VALUES ('optimize')", [])
    }

    fn chunk_ids_by_content(&self, source: i64) -> Result<ChunkIdsByContent> {
        let mut query = self.database.prepare_cached("SELECT heading, text, id FROM chunks WHERE source = ?")?;
        let mut chunks = ChunkIdsByContent::new();
        for row in query.query_map([source], |row| Ok(((row.get(0)?, row.get(1)?), row.get(2)?)))? {
            let (content, id) = row?;
            chunks.entry(content).or_default().push(id);
        }
        Ok(chunks)
    }

    fn delete_chunks(&self, chunks: ChunkIdsByContent) -> Result<()> {
        let has_vectors = !chunks.is_empty() && self.stats()?.embedding_space.is_some();
        for ((heading, text), ids) in &chunks {
            for &id in ids {
                self.delete_chunk(id, heading, text)?;
                if has_vectors {
                    self.delete_vectors_of(id)?;
                }
            }
        }
        Ok(())
    }

    fn delete_chunk(&self, id: i64, heading: &str, text: &str) -> Result<()> {
        // The full-text table stores no text, so it has to be told which terms to remove.
        self.execute(
            "INSERT INTO {}_words ({}_words, rowid, words) VALUES ('delete', ?, ?)",
            params![id, full_text_terms(heading, text)],
        )?;
        self.execute("DELETE FROM chunks WHERE id = ?", [id])?;
        self.execute("DELETE FROM unembedded WHERE collection = ? AND chunk = ?", params![self.collection.name(), id])?;
        self.execute("UPDATE collections SET chunks = chunks - 1 WHERE name = ?", [self.collection.name()])
    }

    /// Runs a statement, in which `{}` stands for the collection's name.
    pub(super) fn execute(&self, statement: &str, values: impl rusqlite::Params) -> Result<()> {
        self.database.prepare_cached(&statement.replace("{}", self.collection.name()))?.execute(values)?;
        Ok(())
    }
}

fn folder_of(paths: &Paths, collection: SearchCollection) -> PathBuf {
    if collection.is_personal() { paths.data_home.join("knowledge") } else { paths.project_data_dir() }
}

/// This is part of the stored format, because a chunk must be deleted with the same terms that it was inserted with.
pub(super) fn full_text_terms(heading: &str, text: &str) -> String {
    let text = format!("{heading} {}", search_terms::with_derived_words(text));
    search_terms::for_index(&search_terms::fold(&text))
}

fn source_from_row(row: &rusqlite::Row) -> rusqlite::Result<IndexedSource> {
    Ok(IndexedSource {
        id: row.get(0)?,
        path: row.get(1)?,
        hash: row.get(2)?,
        chunk_count: row.get(3)?,
        fingerprint: row.get(4)?,
        reader_version: row.get(5)?,
    })
}
