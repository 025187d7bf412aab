//! The checkpoint around one tool call: look before, look after, and say what changed.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::Checkpoints;
use super::disk::{Stamp, folders_above};
use super::pending::Pending;
use super::scan::Scan;
use super::survey::{Revision, Survey};
use crate::config::files::DRAFT_PREFIX;
use crate::platform::MetadataExt;
use crate::protocol::{Body, CallId, EntryId, FileChange, FileChanges, FileState, RawPath, Skip};
use crate::session::{SessionLog, now};
use crate::text::format;

const MOST_UNWATCHED: usize = 40;
const COMMON_FROM: usize = 4;
/// A watch beats each second, so the program died within this long of the last beat.
const LAST_BEAT_SLACK_MS: i64 = 2000;

pub type ShouldStop<'a> = &'a (dyn Fn() -> bool + Sync);

/// What a call can change.
pub enum Reach {
    File(PathBuf),
    Anything,
}

impl Reach {
    /// A file with several hard links changes under its other names too.
    pub fn of_writing(path: &Path) -> Self {
        if path.metadata().is_ok_and(|file| file.nlink() > 1) { Self::Anything } else { Self::File(path.to_owned()) }
    }
}

/// Enough to finish the checkpoint, also in another process.
#[derive(Serialize, Deserialize)]
struct Before {
    call: CallId,
    last_entry: EntryId,
    seen: Seen,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Seen {
    Paths(Vec<(RawPath, FileState)>),
    Survey { generation: i64 },
}

pub struct Watch {
    before: Before,
    pending: Pending,
    _hold: File,
}

impl Watch {
    /// To be called each second while the call runs.
    pub fn beat(&self) {
        self.pending.beat();
    }

    /// To be called once the changes are in the log.
    pub fn close(self) {
        self.pending.end();
    }
}

impl Checkpoints {
    /// `None` when checkpoints are turned off.
    pub fn begin(
        &mut self,
        call: &CallId,
        reach: &Reach,
        last_entry: EntryId,
        stop: ShouldStop,
    ) -> Result<Option<Watch>> {
        if !self.limits.enabled {
            return Ok(None);
        }
        self.collect_if_due()?;
        let _hold = self.store()?.hold()?;
        let seen = match reach {
            Reach::Anything => Seen::Survey { generation: self.survey_workspace(stop)? },
            Reach::File(full) => {
                let path = self.area.name(full);
                let new_folders = folders_above(&path).filter(|folder| !self.area.root.join(folder).exists());
                let mut paths: Vec<_> = new_folders.filter(|it| self.area.contains(it)).map(RawPath::new).collect();
                paths.push(path);
                paths.sort();
                let states = paths.into_iter().map(|path| Ok((path.clone(), self.capture(&path)?)));
                Seen::Paths(states.collect::<Result<_>>()?)
            }
        };
        let before = Before { call: call.clone(), last_entry, seen };
        Ok(Some(Watch { pending: Pending::begin(self.pending_path("call"), &before)?, before, _hold }))
    }

    pub fn finish(&mut self, watch: &Watch, stop: ShouldStop) -> Result<FileChanges> {
        self.changes_since(&watch.before, stop)
    }

    pub fn has_unfinished_call(&self) -> bool {
        self.pending_path("call").exists()
    }

    /// Logs what a call had changed when the program died.
    pub fn recover(&mut self, log: &mut SessionLog) -> Result<()> {
        let Some((pending, before)) = Pending::abandoned::<Before>(&self.pending_path("call")) else { return Ok(()) };
        let mut since = log.entries().iter().rev().take_while(|entry| entry.id > before.last_entry);
        if !log.entries().is_empty() && !since.any(|entry| matches!(entry.body, Body::Files(_))) {
            let mut files = self.recovered(&before).unwrap_or_else(|error| super::failure(&before.call, &error));
            // What was written after that is the user's doing.
            let died = pending.last_beat_ms().saturating_add(LAST_BEAT_SLACK_MS);
            let is_later = |path: &Path| Stamp::of(&self.area.root.join(path)).is_ok_and(|it| it.changed_ms() > died);
            // A folder that is moved in keeps the times of the files in it.
            let came_later = |change: &&FileChange| change.before == FileState::Absent && is_later(&change.path);
            let later: HashSet<_> = files.changes.iter().filter(came_later).map(|it| it.path.to_path_buf()).collect();
            files
                .changes
                .retain(|change| !is_later(&change.path) && !change.path.ancestors().any(|it| later.contains(it)));
            log.append(Body::Files(files), now())?;
        }
        pending.end();
        Ok(())
    }

    fn recovered(&mut self, before: &Before) -> Result<FileChanges> {
        let _hold = self.store()?.hold()?;
        match &before.seen {
            Seen::Survey { generation } => {
                let survey = Survey::load(self.store()?)?;
                ensure!(
                    survey.generation == *generation,
                    "the program was stopped, and the folder has been used since"
                );
                self.survey = Some(survey);
            }
            Seen::Paths(paths) => paths.last().into_iter().for_each(|(path, _)| self.remove_drafts_beside(path)),
        }
        let files = self.changes_since(before, &|| false);
        // The next scan is to be a thorough one, as every run's first is.
        self.survey = None;
        files
    }

    /// A file tool that was killed may have left the draft that it was about to rename.
    fn remove_drafts_beside(&self, path: &Path) {
        let folder = self.area.reach(path).filter(|_| self.area.contains(path));
        let found = folder.and_then(|full| fs::read_dir(full.parent()?).ok()).into_iter().flatten().flatten();
        for draft in found.filter(|entry| entry.file_name().to_string_lossy().starts_with(DRAFT_PREFIX)) {
            let _ = fs::remove_file(draft.path());
        }
    }

    fn changes_since(&mut self, before: &Before, stop: ShouldStop) -> Result<FileChanges> {
        let mut files = FileChanges { call: Some(before.call.clone()), ..Default::default() };
        match &before.seen {
            Seen::Paths(paths) => {
                for (path, before) in paths {
                    let after = self.capture(path)?;
                    if after != *before || after.skip().is_some() {
                        files.changes.push(FileChange { path: path.clone(), before: before.clone(), after });
                    }
                }
            }
            Seen::Survey { .. } => {
                let mut survey = self.survey.take().unwrap_or_default();
                let revision = self.scan(&survey, false, stop)?;
                let mut unwatched = survey.unwatched();
                if !revision.is_empty() {
                    files.changes = survey.changes(&revision);
                    files.moved = survey.moves(&revision, &files.changes);
                    survey.adopt(revision);
                    unwatched.append(&mut survey.unwatched());
                }
                files.unwatched = by_name_if_common(unwatched);
                files.more_unwatched = files.unwatched.drain(MOST_UNWATCHED.min(files.unwatched.len())..).len();
                self.survey = Some(survey);
                self.retain(&files.changes)?;
            }
        }
        Ok(files)
    }

    /// Takes in whatever has happened since the last call, which is none of the agent's doing.
    fn survey_workspace(&mut self, stop: ShouldStop) -> Result<i64> {
        let generation = Survey::stored_generation(self.store()?)?;
        let (mut survey, thorough) = match self.survey.take().filter(|survey| survey.generation == generation) {
            Some(survey) => (survey, false),
            None => (Survey::load(self.store()?)?, true),
        };
        let revision = self.scan(&survey, thorough, stop)?;
        survey.adopt(revision);
        survey.save(self.store()?)?;
        if thorough {
            self.warn_of_limits(&survey);
        }
        Ok(self.survey.insert(survey).generation)
    }

    fn scan(&mut self, survey: &Survey, thorough: bool, should_stop: ShouldStop) -> Result<Revision> {
        let (area, max_files) = (self.area.clone(), self.limits.max_files);
        Scan { area: &area, survey, max_files, thorough, should_stop }.run(self.store()?)
    }

    fn warn_of_limits(&mut self, survey: &Survey) {
        let listings = survey.listings.values().filter_map(|listing| listing.skip.map(|skip| (skip, "folder")));
        let files = survey.records().filter_map(|record| record.state.skip().map(|skip| (skip, "file")));
        let limits = [Skip::TooMany, Skip::StoreFull, Skip::TooLarge];
        let left_out: Vec<_> = listings.chain(files).filter(|(skip, _)| limits.contains(skip)).collect();
        let describe = |kind: &(Skip, &str)| {
            format!("{} ({})", format::plural(left_out.iter().filter(|it| *it == kind).count(), kind.1), kind.0)
        };
        let parts: Vec<_> = left_out.iter().collect::<BTreeSet<_>>().into_iter().map(describe).collect();
        if !parts.is_empty() {
            self.warn(format!(
                "checkpoints cover only part of this folder; a rewind cannot restore {}",
                parts.join(", ")
            ));
        }
    }
}

/// Dozens of `__pycache__` must not crowd out the one folder that matters.
fn by_name_if_common(unwatched: BTreeSet<(Skip, RawPath)>) -> Vec<(RawPath, Skip)> {
    let mut by_name: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (skip, path) in unwatched {
        by_name.entry((skip, RawPath::new(path.file_name().unwrap_or_default()))).or_default().push(path);
    }
    let listed = by_name.into_iter().flat_map(|((skip, name), paths)| {
        let paths = if paths.len() < COMMON_FROM { paths } else { vec![RawPath::new(Path::new("**").join(name))] };
        paths.into_iter().map(move |path| (path, skip))
    });
    listed.collect()
}
