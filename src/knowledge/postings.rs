//! Finds the chunks that have a term, each with the term's BM25 weight in it.
//!
//! FTS5's own `bm25()` looks up the length of each matching row, which for common words costs several times the scan
//! of the vectors. So an auxiliary function lists a term's matches in one pass, and the lengths are kept in memory.

use std::ffi::{c_int, c_void};
use std::ptr;

use anyhow::{Result, ensure};
use rusqlite::{Connection, OptionalExtension, ffi, params};

use super::index::SearchIndex;
use crate::i18n::msg;

/// BM25's usual `k1` and `b`, which FTS5 uses too.
const SATURATION: f64 = 1.2;
const LENGTH_WEIGHT: f64 = 0.75;

/// The id of each chunk and its number of tokens, in the order of the ids.
///
/// A chunk's text never changes and its id is never used again, so this only ever needs the newer chunks added.
#[derive(Default)]
pub struct ChunkLengths(Vec<(i64, u32)>);

impl SearchIndex {
    /// Up to `limit` of the chunks that match `term`, which is one quoted phrase, in the order of their ids. Each comes
    /// with its BM25 score, less the factor for the term's rarity.
    pub fn term_weights(&self, term: &str, limit: usize) -> Result<Vec<(i64, f64)>> {
        let table = format!("{}_words", self.collection.name());
        let mut statement = self
            .database
            .prepare_cached(&format!("SELECT postings({table}, ?) FROM {table} WHERE {table} MATCH ? LIMIT 1"))?;
        let blob: Option<Vec<u8>> = statement.query_row(params![limit as i64, term], |row| row.get(0)).optional()?;
        let blob = blob.unwrap_or_default();
        let numbers = blob.as_chunks::<8>().0;
        let mut pairs =
            numbers.as_chunks::<2>().0.iter().map(|[a, b]| (i64::from_ne_bytes(*a), i64::from_ne_bytes(*b)));
        let Some((row_count, token_count)) = pairs.next() else { return Ok(Vec::new()) };
        let average_length = token_count.max(1) as f64 / row_count.max(1) as f64;

        let mut cache = self.chunk_lengths.borrow_mut();
        let lengths = cache.entry(self.collection.name()).or_default();
        lengths.add_newer(&self.database, &table)?;
        let lengths = &lengths.0;
        let mut cursor = 0;
        let mut weights = Vec::with_capacity(pairs.len());
        for (id, frequency) in pairs {
            while cursor < lengths.len() && lengths[cursor].0 < id {
                cursor += 1;
            }
            let length = lengths.get(cursor).map_or(average_length, |(_, length)| f64::from(*length));
            let damping = SATURATION * (1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * length / average_length);
            weights.push((id, frequency as f64 * (SATURATION + 1.0) / (frequency as f64 + damping)));
        }
        Ok(weights)
    }
}

impl ChunkLengths {
    fn add_newer(&mut self, database: &Connection, table: &str) -> Result<()> {
        let mut statement =
            database.prepare_cached(&format!("SELECT id, sz FROM {table}_docsize WHERE id > ? ORDER BY id"))?;
        let mut rows = statement.query([self.0.last().map_or(0, |(id, _)| *id)])?;
        while let Some(row) = rows.next()? {
            // The size of the only column is a varint, which has seven bits to a byte and the highest first.
            let varint = row.get_ref(1)?.as_blob()?;
            let length = varint.iter().fold(0, |length, byte| (length << 7) | u32::from(byte & 0x7F));
            self.0.push((row.get(0)?, length));
        }
        Ok(())
    }
}

/// Adds `postings(TABLE, LIMIT)` to the connection. It gives pairs of 64-bit numbers: the table's count of rows and of
/// tokens, and then the id of each row that has the query's first phrase, with how often it has it.
pub fn register_function(database: &Connection) -> Result<()> {
    let mut api: *mut ffi::fts5_api = ptr::null_mut();
    let mut statement = ptr::null_mut();
    // SAFETY: this is how SQLite documents getting FTS5's interface. `api` outlives the statement that writes to it,
    // and each call accepts the null statement that a failed `prepare` leaves, as SQLite is built with its API armour.
    let status = unsafe {
        ffi::sqlite3_prepare_v2(database.handle(), c"SELECT fts5(?)".as_ptr(), -1, &mut statement, ptr::null_mut());
        ffi::sqlite3_bind_pointer(statement, 1, (&raw mut api).cast(), c"fts5_api_ptr".as_ptr(), None);
        ffi::sqlite3_step(statement);
        ffi::sqlite3_finalize(statement);
        match api.as_ref().and_then(|api| api.xCreateFunction) {
            Some(create) => create(api, c"postings".as_ptr(), ptr::null_mut(), Some(postings), None),
            None => ffi::sqlite3_errcode(database.handle()).max(ffi::SQLITE_ERROR),
        }
    };
    ensure!(status == ffi::SQLITE_OK, msg!("knowledge-no-full-text-search"));
    Ok(())
}

/// What [`add_posting`] fills.
struct PostingList {
    pairs: Vec<[i64; 2]>,
    limit: usize,
}

unsafe extern "C" fn postings(
    api: *const ffi::Fts5ExtensionApi,
    cursor: *mut ffi::Fts5Context,
    result: *mut ffi::sqlite3_context,
    argument_count: c_int,
    arguments: *mut *mut ffi::sqlite3_value,
) {
    // SAFETY: FTS5 passes pointers that are valid for this call. `list` outlives the query that fills it, and SQLite
    // copies the result.
    unsafe {
        let api = &*api;
        let (Some(count_rows), Some(count_tokens), Some(query_phrase), 1) =
            (api.xRowCount, api.xColumnTotalSize, api.xQueryPhrase, argument_count)
        else {
            return ffi::sqlite3_result_error_code(result, ffi::SQLITE_MISUSE);
        };
        let mut row_count = 0;
        let mut token_count = 0;
        let mut status = count_rows(cursor, &mut row_count);
        if status == ffi::SQLITE_OK {
            status = count_tokens(cursor, -1, &mut token_count);
        }
        let limit = ffi::sqlite3_value_int64(*arguments) as usize;
        let mut list = PostingList { pairs: vec![[row_count, token_count]], limit };
        if status == ffi::SQLITE_OK {
            status = query_phrase(cursor, 0, (&raw mut list).cast(), Some(add_posting));
        }
        if status == ffi::SQLITE_OK {
            let bytes = size_of_val(list.pairs.as_slice()) as u64;
            ffi::sqlite3_result_blob64(result, list.pairs.as_ptr().cast(), bytes, ffi::SQLITE_TRANSIENT());
        } else {
            ffi::sqlite3_result_error_code(result, status);
        }
    }
}

unsafe extern "C" fn add_posting(
    api: *const ffi::Fts5ExtensionApi,
    cursor: *mut ffi::Fts5Context,
    list: *mut c_void,
) -> c_int {
    // SAFETY: FTS5 passes pointers that are valid for this call, and `list` is the one that `postings` gave it.
    unsafe {
        let api = &*api;
        let list = &mut *list.cast::<PostingList>();
        let (Some(row_id), Some(first), Some(next)) = (api.xRowid, api.xPhraseFirst, api.xPhraseNext) else {
            return ffi::SQLITE_MISUSE;
        };
        if list.pairs.len() > list.limit {
            return ffi::SQLITE_DONE;
        }
        let mut positions = ffi::Fts5PhraseIter { a: ptr::null(), b: ptr::null() };
        let mut column = -1;
        let mut offset = 0;
        let status = first(cursor, 0, &mut positions, &mut column, &mut offset);
        let mut frequency = 0;
        while status == ffi::SQLITE_OK && column >= 0 {
            frequency += 1;
            next(cursor, &mut positions, &mut column, &mut offset);
        }
        list.pairs.push([row_id(cursor), frequency]);
        status
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Paths;
    use crate::knowledge::SearchCollection;
    use crate::knowledge::chunking::Chunk;

    #[test]
    fn weights_are_those_of_the_built_in_function_while_chunks_come_and_go() {
        let home = tempfile::tempdir().unwrap();
        let paths = Paths::new(home.path().to_owned(), home.path().to_owned());
        let index = SearchIndex::open(&paths, SearchCollection::Documents).unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        let words = ["deploy ", "deployed ", "max_size ", "部署", "群", "other ", "words "];
        for round in 0..6 {
            let mut chunks = Vec::new();
            for _ in 0..20 {
                let text = (0..random.usize(1..300)).map(|_| words[random.usize(..words.len())]).collect();
                chunks.push(Chunk { text, ..Default::default() });
            }
            index.transaction(|index| index.upsert_source(&format!("/{}", round % 3), "", 0, &chunks)).unwrap();
            for term in [r#""deploy""#, r#""max size""#, r#""部署""#, r#""群"*"#, r#""absent""#] {
                let query = "SELECT rowid, -bm25(documents_words) FROM documents_words WHERE documents_words MATCH ?";
                let mut statement = index.database.prepare(query).unwrap();
                let rows = statement.query_map([term], |row| Ok((row.get(0)?, row.get(1)?))).unwrap();
                let built_in: Vec<(i64, f64)> = rows.map(Result::unwrap).collect();
                let others = index.stats().unwrap().chunk_count as f64 - built_in.len() as f64;
                let idf = ((others + 0.5) / (built_in.len() as f64 + 0.5)).ln().max(1e-6);
                let ours = index.term_weights(term, 1000).unwrap();
                assert_eq!(ours.len(), built_in.len(), "{term}");
                for (ours, built_in) in ours.iter().zip(built_in) {
                    assert!(ours.0 == built_in.0 && (ours.1 - built_in.1 / idf).abs() < 1e-9, "{term}");
                }
            }
            assert_eq!(index.term_weights(r#""deploy""#, 3).unwrap().len(), 3);
        }
    }
}
