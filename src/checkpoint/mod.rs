//! What the agent's steps did to files, and the way back. It has its own store and never touches `.git`.

mod disk;
mod pending;
mod plan;
mod restore;
mod rewind;
mod route;
mod scan;
mod store;
mod survey;
mod watch;

use std::path::{Path, PathBuf};

use anyhow::Result;

pub use rewind::{Jump, Outcome, mend_rewinds, names};
pub use watch::{Reach, Watch};

use self::disk::Area;
use self::store::{Packed, Store};
use self::survey::Survey;
use crate::config::{CheckpointLimits, Places};
use crate::protocol::{Body, CallId, FileChange, FileChanges, FileState, Skip};
use crate::session::{self, SessionLog, now};

/// One session's use of its workspace's store.
pub struct Checkpoints {
    places: Places,
    area: Area,
    limits: CheckpointLimits,
    session: String,
    /// Opened by the first call that can change something.
    store: Option<Store>,
    survey: Option<Survey>,
    /// Each is given once.
    warnings: Vec<String>,
    warnings_given: usize,
}

impl Checkpoints {
    pub fn new(places: &Places, limits: CheckpointLimits, session: &str) -> Self {
        Self {
            places: places.clone(),
            area: Area::new(places, limits.max_file_bytes),
            limits,
            session: session.to_owned(),
            store: None,
            survey: None,
            warnings: Vec::new(),
            warnings_given: 0,
        }
    }

    pub fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    pub fn take_warnings(&mut self) -> Vec<String> {
        self.warnings[std::mem::replace(&mut self.warnings_given, self.warnings.len())..].to_vec()
    }

    /// A new session with the current branch of `source`, and a claim of its own on that branch's files.
    pub fn fork(places: &Places, limits: CheckpointLimits, source: &SessionLog) -> Result<SessionLog> {
        let log = session::fork(places, source)?;
        let steps =
            log.entries().iter().filter_map(|entry| if let Body::Files(it) = &entry.body { Some(it) } else { None });
        let changes: Vec<_> = steps.flat_map(|files| files.changes.iter().cloned()).collect();
        Self::new(places, limits, &log.id()).retain(&changes).map(|()| log)
    }

    /// Deletes a session, with the contents that only it needed.
    pub fn delete(places: &Places, limits: CheckpointLimits, id: &str) -> Result<()> {
        session::delete(places, id)?;
        let mut checkpoints = Self::new(places, limits, id);
        let _ = std::fs::remove_file(checkpoints.pending_path("call"));
        if Store::path(&places.checkpoints()).exists() {
            // The session is gone either way, and the next collection gets another chance.
            let _ = checkpoints.collect();
        }
        Ok(())
    }

    fn store(&mut self) -> Result<&mut Store> {
        let open = || Store::open(&self.places.checkpoints(), self.limits.max_store_bytes);
        let store = self.store.take().map_or_else(open, Ok)?;
        Ok(self.store.insert(store))
    }

    /// Saves what is at one path, whether or not it is ignored.
    fn capture(&mut self, path: &Path) -> Result<FileState> {
        if !self.area.contains(path) {
            return Ok(FileState::Skipped(Skip::Outside));
        }
        let (state, bytes) = self.area.read(path);
        let Some((id, bytes)) = state.content().zip(bytes) else { return Ok(state) };
        let session = self.session.clone();
        let store = self.store()?;
        if !store.has(id)? && !store.put([Packed::new(id, &bytes)?])?.is_empty() {
            return Ok(FileState::Skipped(Skip::StoreFull));
        }
        store.retain(&session, [id]).map(|()| state)
    }

    fn retain(&mut self, changes: &[FileChange]) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let contents = changes.iter().flat_map(|change| [change.before.content(), change.after.content()]).flatten();
        let session = self.session.clone();
        self.store()?.retain(&session, contents)
    }

    fn collect_if_due(&mut self) -> Result<()> {
        if self.store()?.is_due_for_collection(now())? && self.collect()? {
            self.warn("the oldest checkpoints were dropped to stay within checkpoints.maxStoreBytes".to_owned());
        }
        Ok(())
    }

    fn collect(&mut self) -> Result<bool> {
        let places = self.places.clone();
        let scanned = |store: &Store| Ok(Survey::load(store)?.contents());
        self.store()?.collect(scanned, |id| session::path_of(&places, id).exists(), now())
    }

    fn pending_path(&self, kind: &str) -> PathBuf {
        pending_folder(&self.places).join(format!("{}.{kind}", self.session))
    }
}

/// The entry for a call whose changes are unknown. A failed checkpoint must never pass for an empty one.
pub fn failure(call: &CallId, cause: &anyhow::Error) -> FileChanges {
    FileChanges { call: Some(call.clone()), failure: Some(format!("no checkpoint: {cause:#}")), ..Default::default() }
}

fn pending_folder(places: &Places) -> PathBuf {
    places.checkpoints().join("pending")
}
