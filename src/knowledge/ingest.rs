//! Brings the index in line with files and folders, and with the past sessions.
//!
//! Work is committed in batches of whole files, so a run that is stopped or killed is simply run again.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, ensure};
use ignore::WalkBuilder;
use tokio_util::sync::CancellationToken;

use super::Knowledge;
use super::chunks::{self, Chunk};
use super::index::{Collection, Index};
use super::readers::{self, Format, Part};
use crate::policy::Gate;
use crate::protocol::Body;
use crate::session::{self, SessionLog};
use crate::text::format;
use crate::text::redact::Secrets;

const BATCH_CHUNKS: usize = 2000;
const BATCH_FILES: usize = 500;
const MOST_NAMED: usize = 200;
/// Not worth a word when they are passed over in a folder.
const NO_DOCUMENTS: &str = "png jpg jpeg gif webp ico bmp svg mp3 mp4 mov wav woff woff2 ttf otf o a so pyc class lock";

#[derive(Clone, Default)]
pub struct Ingested {
    pub added: usize,
    pub changed: usize,
    pub unchanged: usize,
    pub removed: usize,
    pub skipped: usize,
    /// The first of those, each with the reason.
    pub reasons: Vec<(String, String)>,
    pub was_stopped: bool,
}

impl Ingested {
    pub fn files(&self) -> usize {
        self.added + self.changed + self.unchanged + self.skipped
    }

    pub fn summary(&self) -> String {
        let Self { added, changed, unchanged, removed, skipped, .. } = self;
        let stopped = if self.was_stopped { " It was stopped; ingest again to go on." } else { "" };
        format!(
            "Files: {added} added, {changed} changed, {unchanged} unchanged, {removed} removed, {skipped} skipped.{stopped}"
        )
    }

    pub fn report(&self, most_named: usize) -> String {
        let reasons = self.reasons.iter().take(most_named).map(|(name, why)| format!("\nSkipped {name}: {why}"));
        std::iter::once(self.summary()).chain(reasons).collect()
    }
}

struct Pending {
    path: String,
    hash: String,
    modified: i64,
    chunks: Vec<Chunk>,
}

struct Run<'a> {
    index: &'a Index,
    workspace: &'a Path,
    secrets: &'a Secrets,
    cancel: &'a CancellationToken,
    tally: Ingested,
    pending: Vec<Pending>,
    seen: HashSet<i64>,
}

impl Knowledge {
    /// With no roots, those of earlier runs. Keywords can be searched when it returns.
    pub async fn ingest(
        &self,
        roots: Vec<PathBuf>,
        gate: Arc<Gate>,
        cancel: CancellationToken,
        progress: impl Fn(&Ingested) + Send + 'static,
    ) -> Result<Ingested> {
        let settings = self.settings.clone();
        let work = move |index: &Index| {
            let roots = if roots.is_empty() { index.roots()?.into_iter().map(PathBuf::from).collect() } else { roots };
            ensure!(!roots.is_empty(), "nothing has been ingested yet; name a file or a folder");
            let (tally, pending, seen) = Default::default();
            let mut run = Run {
                index,
                workspace: &settings.places.workspace,
                secrets: &settings.secrets,
                cancel: &cancel,
                tally,
                pending,
                seen,
            };
            roots.iter().try_for_each(|root| run.check(root, &gate))?;
            // What was named by itself stays, even if its folder's rules would pass it over.
            let known = index.roots()?.into_iter().map(PathBuf::from);
            let mut roots: Vec<_> =
                known.filter(|it| roots.iter().any(|root| it.starts_with(root))).chain(roots.clone()).collect();
            roots.sort_by(|a, b| b.cmp(a));
            roots.dedup();
            roots.iter().try_for_each(|root| run.walk(root, gate.clone(), &progress))?;
            Ok(run.tally)
        };
        self.with_index(Collection::Documents, work).await
    }

    /// Returns how many files it was.
    pub async fn forget(&self, path: &Path) -> Result<usize> {
        let (path, name) = (path.to_string_lossy().into_owned(), self.name_of(&path.to_string_lossy()));
        let forget = move |index: &Index| {
            index.set_root(&path, false).and_then(|()| remove_all_but(index, &path, &HashSet::new()))
        };
        let files = self.with_index(Collection::Documents, move |index| index.change(forget)).await?;
        ensure!(files > 0, "nothing from {name} is in the knowledge base");
        Ok(files)
    }

    /// What was said in each session but `except`. What tools printed is left to the list of sessions.
    pub async fn index_sessions(&self, except: String) -> Result<()> {
        let places = self.settings.places.clone();
        let work = move |index: &Index| {
            let mut seen = HashSet::new();
            for path in session::logs(&places).filter(|path| session::id_of(path) != except) {
                let (id, Ok(file)) = (session::id_of(&path), path.metadata()) else { continue };
                // A log only grows.
                let (size, known) = (file.len().to_string(), index.source(&id)?);
                if let Some(known) = known.filter(|known| known.hash == size) {
                    seen.insert(known.id);
                } else if let Ok(log) = SessionLog::read(path, &mut Vec::new()) {
                    let said = log.entries().iter().filter(|it| matches!(it.body, Body::User(_) | Body::Assistant(_)));
                    let parts = said.map(|it| Part {
                        name: format!("step {}", it.id),
                        text: it.body.text().to_owned(),
                        ..Default::default()
                    });
                    let chunks = chunks::of(&parts.collect::<Vec<_>>());
                    seen.insert(index.change(|index| index.put(&id, &size, modified(&file), &chunks))?);
                }
            }
            index.change(|index| remove_all_but(index, "", &seen)).map(drop)
        };
        self.with_index(Collection::Sessions, work).await
    }
}

impl Run<'_> {
    fn name(&self, path: &Path) -> String {
        super::relative(path, self.workspace)
    }

    fn check(&self, root: &Path, gate: &Gate) -> Result<()> {
        let (mut is_known, name) = (false, self.name(root));
        self.index.each_source(&root.to_string_lossy(), |_| is_known = true)?;
        is_known |= self.index.roots()?.iter().any(|known| Path::new(known) == root);
        ensure!(is_known || root.exists(), "there is no file or folder {name}");
        ensure!(is_known || !gate.hides(root), "{name} is closed to tools, so it cannot be ingested");
        Ok(())
    }

    fn walk(&mut self, root: &Path, gate: Arc<Gate>, progress: &dyn Fn(&Ingested)) -> Result<()> {
        if !root.starts_with(self.workspace) && root.parent().is_some_and(|above| !above.exists()) {
            self.skip(self.name(root), "its drive may be unplugged, so it is kept; `rag forget` removes it".to_owned());
            return Ok(());
        }
        let (stored, is_open) = (root.to_string_lossy(), root.exists() && !gate.hides(root));
        self.index.change(|index| index.set_root(&stored, is_open))?;
        let mut walk = WalkBuilder::new(root);
        let entries = walk.require_git(false).filter_entry(move |entry| !gate.hides(entry.path())).build();
        for entry in entries.take_while(|_| is_open && !self.cancel.is_cancelled()) {
            let is_no_document = |path: &Path| {
                path.extension().is_some_and(|it| NO_DOCUMENTS.split(' ').any(|known| it.eq_ignore_ascii_case(known)))
            };
            match entry {
                Err(error) => self.skip(self.name(root), error.to_string()),
                Ok(entry) if entry.depth() > 0 && (is_no_document(entry.path()) || entry.path_is_symlink()) => {}
                Ok(entry) if entry.path().is_dir() => {}
                Ok(entry) => self.take(entry.path())?,
            }
            if self.pending.len() >= BATCH_FILES
                || self.pending.iter().map(|it| it.chunks.len()).sum::<usize>() >= BATCH_CHUNKS
            {
                self.commit()?;
            }
            progress(&self.tally);
        }
        self.commit()?;
        self.tally.was_stopped = self.cancel.is_cancelled();
        if !self.tally.was_stopped {
            self.tally.removed += self.index.change(|index| remove_all_but(index, &stored, &self.seen))?;
        }
        Ok(())
    }

    /// Only a failure of the index is an error. What a file that cannot be read had before is dropped.
    fn take(&mut self, path: &Path) -> Result<()> {
        let known = self.index.source(&path.to_string_lossy())?;
        if known.as_ref().is_some_and(|known| self.seen.contains(&known.id)) {
            return Ok(());
        }
        match (self.read(path, known.as_ref().map(|known| &*known.hash)), known) {
            (Ok(Some(file)), known) => {
                *if known.is_some() { &mut self.tally.changed } else { &mut self.tally.added } += 1;
                self.pending.push(file);
            }
            (Ok(None), known) => {
                self.tally.unchanged += 1;
                self.seen.extend(known.map(|known| known.id));
            }
            (Err(_), _) if self.cancel.is_cancelled() => {}
            (Err(error), _) => self.skip(self.name(path), format!("{error:#}")),
        }
        Ok(())
    }

    /// `None` if it is unchanged.
    fn read(&self, path: &Path, known_hash: Option<&str>) -> Result<Option<Pending>> {
        let (file, stored) = (path.metadata()?, path.to_str().context("its name is not UTF-8")?);
        ensure!(file.is_file(), "it is not a regular file");
        ensure!(file.len() <= readers::MAX_FILE_BYTES, "it is larger than {}", format::bytes(readers::MAX_FILE_BYTES));
        let bytes = fs::read(path)?;
        let hash = blake3::hash(&bytes).to_string();
        if known_hash == Some(&hash) {
            return Ok(None);
        }
        let mut parts = readers::read(&bytes, Format::of(path), &|| self.cancel.is_cancelled())?;
        for part in parts.iter_mut().filter(|part| self.secrets.found_in(&part.text)) {
            part.text = self.secrets.redact(&part.text).into_owned();
        }
        Ok(Some(Pending { path: stored.to_owned(), hash, modified: modified(&file), chunks: chunks::of(&parts) }))
    }

    fn skip(&mut self, name: String, why: String) {
        self.tally.skipped += 1;
        self.tally.reasons.extend((self.tally.skipped <= MOST_NAMED).then_some((name, why)));
    }

    fn commit(&mut self) -> Result<()> {
        let files = std::mem::take(&mut self.pending);
        let put = |index: &Index| {
            files.iter().map(|it| index.put(&it.path, &it.hash, it.modified, &it.chunks)).collect::<Result<Vec<_>>>()
        };
        self.seen.extend(self.index.change(put)?);
        Ok(())
    }
}

pub(super) fn remove_all_but(index: &Index, under: &str, kept: &HashSet<i64>) -> Result<usize> {
    let mut gone = Vec::new();
    index.each_source(under, |source| gone.extend((!kept.contains(&source.id)).then_some(source.id)))?;
    gone.iter().try_for_each(|id| index.remove(*id)).map(|()| gone.len())
}

pub(super) fn modified(file: &fs::Metadata) -> i64 {
    file.modified()
        .ok()
        .and_then(|time| time.duration_since(UNIX_EPOCH).ok())
        .map_or(0, |since| since.as_millis() as i64)
}
