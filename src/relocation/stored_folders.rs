//! Lists the other folders that have data stored, and says what has become of each.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use serde_json::Value;

use super::record::{FolderIdentity, FolderRecord};
use crate::config::Paths;
use crate::platform::RealPath;

/// What a user would miss. A folder with only a draft or a list of typed lines is not worth a question.
const HISTORY_NAMES: [&str; 5] = ["sessions", "memory", "jobs.db", "knowledge.db", "permissions.json"];
const MAX_HEADER_BYTES: u64 = 32 << 10;
const MAX_HEADERS_READ: usize = 3;

/// A path for which something is stored.
pub struct StoredFolder {
    pub paths: Paths,
    /// Data from before there were records has none.
    record: Option<FolderRecord>,
}

impl StoredFolder {
    /// Whether the folder that was here is surely the one with this identity, and has left.
    pub fn has_moved(&self, identity: FolderIdentity) -> bool {
        self.record.as_ref().is_some_and(|record| record.identity.is_surely(identity)) && !self.still_has(identity)
    }

    pub fn may_have_moved(&self, identity: FolderIdentity) -> bool {
        let Some(record) = &self.record else { return false };
        let was_here = record.identity.may_be(identity) || record.earlier.is_some_and(|it| it.may_be(identity));
        was_here && !self.still_has(identity)
    }

    /// A folder that is mounted in two places is at both.
    fn still_has(&self, identity: FolderIdentity) -> bool {
        !is_gone(&self.paths) && FolderIdentity::of(&self.paths.workspace).is_some_and(|now| now.may_be(identity))
    }

    pub fn last_used(&self) -> Option<SystemTime> {
        self.paths.project_data_dir().metadata().and_then(|metadata| metadata.modified()).ok()
    }
}

pub fn has_history(paths: &Paths) -> bool {
    let data_dir = paths.project_data_dir();
    HISTORY_NAMES.iter().any(|name| data_dir.join(name).exists())
}

/// A link that was left in the folder's place does not count, since data is stored under real paths.
pub fn is_gone(paths: &Paths) -> bool {
    !paths.workspace.real_path().is_ok_and(|real| real == paths.workspace)
}

pub fn all_but(own: &Paths) -> Vec<StoredFolder> {
    let mut folders = Vec::new();
    for record in FolderRecord::read_all(own) {
        folders.push(StoredFolder { paths: at(own, &record.path), record: Some(record) });
    }
    let recorded: HashSet<PathBuf> = folders.iter().map(|folder| folder.paths.project_data_dir()).collect();
    let data_dirs = fs::read_dir(own.data_home.join("projects")).into_iter().flatten().flatten();
    for data_dir in data_dirs.map(|entry| entry.path()).filter(|data_dir| !recorded.contains(data_dir)) {
        if let Some(paths) = owner_without_record(own, &data_dir) {
            folders.push(StoredFolder { paths, record: None });
        }
    }
    folders.retain(|folder| folder.paths.workspace != own.workspace);
    folders
}

/// The paths of the folder that the user means by `typed`, which need not exist any more.
pub fn find(own: &Paths, typed: &Path) -> Paths {
    let mut as_written = PathBuf::new();
    for component in own.workspace.join(typed).components() {
        if component == Component::ParentDir {
            as_written.pop();
        } else {
            as_written.push(component);
        }
    }
    let as_written = at(own, &as_written);
    if has_history(&as_written) {
        return as_written;
    }
    // The way to the folder may lead through a link.
    let real_parent = as_written.workspace.parent().and_then(|parent| parent.real_path().ok());
    match (real_parent, as_written.workspace.file_name()) {
        (Some(parent), Some(name)) => at(own, &parent.join(name)),
        _ => as_written,
    }
}

fn at(own: &Paths, folder: &Path) -> Paths {
    Paths { workspace: folder.to_owned(), ..own.clone() }
}

/// The name of a data folder has only a hash of its project's path, which is enough to check a guess.
fn owner_without_record(own: &Paths, data_dir: &Path) -> Option<Paths> {
    let logs = fs::read_dir(data_dir.join("sessions")).into_iter().flatten().flatten();
    let from_logs = logs.take(MAX_HEADERS_READ).filter_map(|log| workspace_in_header(&log.path()));
    let (name, _hash) = data_dir.file_name()?.to_str()?.rsplit_once('-')?;
    let beside_own = own.workspace.with_file_name(name);
    let mut guesses = from_logs.chain([beside_own]).map(|folder| at(own, &folder));
    guesses.find(|guess| guess.project_data_dir() == data_dir)
}

fn workspace_in_header(log: &Path) -> Option<PathBuf> {
    // Opening a pipe would hang.
    if !log.is_file() {
        return None;
    }
    let mut line = String::new();
    BufReader::new(File::open(log).ok()?.take(MAX_HEADER_BYTES)).read_line(&mut line).ok()?;
    let header: Value = serde_json::from_str(line.trim_start_matches('\u{feff}')).ok()?;
    header["workspace"].as_str().map(PathBuf::from)
}
