//! What an index remembers about paths, apart from their content: the roots, the marks and the skipped files.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use rusqlite::params;

use crate::knowledge::index::{SearchIndex, at_or_inside};

/// Something that is known of a path, and holds for all that is inside it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PathMark {
    /// The user took it out of an ingested folder, or it was denied to the last ingest. A refresh leaves it out.
    Forgotten,
    /// A drive was mounted here.
    Drive,
    /// It could not be read. Its passages are kept, and are marked as stale.
    Unreachable,
    /// A root that seems to have been deleted. Its passages are not given, and are kept in case it comes back.
    Missing,
}

impl PathMark {
    fn stored_name(self) -> &'static str {
        match self {
            Self::Forgotten => "forgotten",
            Self::Drive => "drive",
            Self::Unreachable => "unreachable",
            Self::Missing => "missing",
        }
    }
}

/// Which paths the user wants in an index.
pub struct Coverage {
    pub roots: HashSet<PathBuf>,
    pub forgotten: HashSet<PathBuf>,
}

impl Coverage {
    /// The innermost root or forgotten path decides.
    pub fn covers(&self, path: &Path) -> bool {
        let innermost = path.ancestors().find(|path| self.roots.contains(*path) || self.forgotten.contains(*path));
        innermost.is_some_and(|path| self.roots.contains(path))
    }
}

impl SearchIndex {
    /// The files and folders that were named for ingestion.
    pub fn roots(&self) -> Result<Vec<PathBuf>> {
        self.select_paths("SELECT path FROM roots ORDER BY path", [])
    }

    /// What was forgotten inside the root is wanted again.
    pub fn add_root(&self, path: &Path) -> Result<()> {
        self.execute("INSERT OR IGNORE INTO roots VALUES (?)", [path.to_string_lossy()])?;
        self.remove_marks(PathMark::Forgotten, path)?;
        self.clear_snapshot()
    }

    /// Removes a root, and all that is known of the paths inside it. Its sources are left.
    pub fn remove_root(&self, path: &Path) -> Result<()> {
        for table in ["roots", "marks", "skipped"] {
            self.execute(&format!("DELETE FROM {table} WHERE {}", at_or_inside()), [path.to_string_lossy()])?;
        }
        Ok(())
    }

    pub fn coverage(&self) -> Result<Coverage> {
        Ok(Coverage {
            roots: self.roots()?.into_iter().collect(),
            forgotten: self.marked(PathMark::Forgotten)?.into_iter().collect(),
        })
    }

    pub fn marked(&self, mark: PathMark) -> Result<Vec<PathBuf>> {
        self.select_paths("SELECT path FROM marks WHERE mark = ?", [mark.stored_name()])
    }

    pub fn add_mark(&self, mark: PathMark, path: &Path) -> Result<()> {
        self.execute("INSERT OR IGNORE INTO marks VALUES (?, ?)", params![mark.stored_name(), path.to_string_lossy()])
    }

    /// Takes the mark from `path` and from everything inside it.
    pub fn remove_marks(&self, mark: PathMark, path: &Path) -> Result<()> {
        let statement = format!("DELETE FROM marks WHERE {} AND mark = ?2", at_or_inside());
        self.execute(&statement, params![path.to_string_lossy(), mark.stored_name()])
    }

    /// The files that could not be ingested, each with its fingerprint then. A refresh tries one again when it changes.
    pub fn skipped_files(&self) -> Result<HashMap<String, Option<i64>>> {
        let mut query = self.database.prepare_cached("SELECT path, fingerprint FROM skipped")?;
        Ok(query.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect::<Result<_, _>>()?)
    }

    pub fn add_skipped(&self, path: &str, fingerprint: Option<i64>) -> Result<()> {
        self.execute("INSERT OR REPLACE INTO skipped VALUES (?, ?)", params![path, fingerprint])
    }

    pub fn remove_skipped(&self, path: &str) -> Result<()> {
        self.execute("DELETE FROM skipped WHERE path = ?", [path])
    }

    /// Records the state of the file that a source's chunks were made from.
    pub fn set_fingerprint(&self, path: &str, fingerprint: Option<i64>, reader_version: u32) -> Result<()> {
        self.execute(
            "UPDATE sources SET fingerprint = ?, reader = ? WHERE collection = ? AND path = ?",
            params![fingerprint, reader_version, self.collection.name(), path],
        )
    }

    fn select_paths(&self, statement: &str, values: impl rusqlite::Params) -> Result<Vec<PathBuf>> {
        let mut query = self.database.prepare_cached(statement)?;
        let paths = query.query_map(values, |row| row.get::<_, String>(0).map(PathBuf::from))?;
        Ok(paths.collect::<Result<_, _>>()?)
    }
}
