//! The list of the folders that have had a job, through which any instance finds the jobs of them all.
//!
//! Each folder has a record of its own, so that instances never compete for a file. A user without jobs has no list.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::ScheduledJobStore;
use crate::config::{Paths, files};
use crate::i18n::{Message, msg};
use crate::platform::RealPath;
use crate::protocol::RawPath;

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct JobFolderRecord {
    version: u32,
    path: RawPath,
}

pub fn register(paths: &Paths) -> Result<()> {
    let file = records_dir(paths).join(format!("{}.json", paths.workspace_key()));
    if file.exists() {
        return Ok(());
    }
    let record = JobFolderRecord { version: FORMAT_VERSION, path: RawPath::new(paths.project_root()) };
    files::write_private_atomically(&file, &serde_json::to_vec(&record)?)
}

/// Whether the user has ever had a job, as far as this folder and the list tell.
pub fn any(paths: &Paths) -> bool {
    records_dir(paths).exists() || ScheduledJobStore::exists(paths)
}

pub async fn wait_for_first(paths: &Paths, interval: Duration) {
    crate::platform::wait_until_exists(&records_dir(paths), interval).await;
}

/// The folders that have a store: this one first, and then the others by their paths.
pub fn all(paths: &Paths) -> Vec<Paths> {
    let own = paths.project_root();
    let records = fs::read_dir(records_dir(paths)).into_iter().flatten().flatten();
    let mut folders: Vec<_> = records.filter_map(|record| read_record(&record.path())).collect();
    folders.retain(|folder| folder != own);
    folders.sort();
    folders.dedup();
    folders.insert(0, own.to_owned());
    folders.iter().map(|folder| paths.for_folder(folder)).filter(ScheduledJobStore::exists).collect()
}

/// Gathers what `read` finds in each folder's store. Only this folder's store can fail it; another's is a warning.
pub fn gather<T>(
    paths: &Paths,
    warnings: &mut Vec<Message>,
    mut read: impl FnMut(&mut ScheduledJobStore) -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    let mut gathered = Vec::new();
    for folder in all(paths) {
        match ScheduledJobStore::with(&folder, &mut read) {
            Ok(found) => gathered.extend(found),
            Err(error) if folder.workspace == paths.project_root() => return Err(error),
            Err(error) => warnings.push(label(&folder, paths, error.into())),
        }
    }
    Ok(gathered)
}

/// The folders with a job of this number, this one first. Jobs from before numbers were shared can have the same.
pub fn with_job(paths: &Paths, id: i64) -> Vec<Paths> {
    let mut folders = all(paths);
    folders.retain(|folder| ScheduledJobStore::with(folder, |store| store.contains(id)).unwrap_or(false));
    folders
}

/// Puts the name of `folder` before a message that is about it, unless the user is there.
pub fn label(folder: &Paths, here: &Paths, message: Message) -> Message {
    if folder.workspace == here.project_root() {
        return message;
    }
    msg!("schedule-in-folder", folder = folder.display_with_tilde(&folder.workspace), message = message)
}

/// A link that was left in the folder's place does not count, since jobs are stored under real paths.
pub fn is_gone(folder: &Paths) -> bool {
    !folder.workspace.real_path().is_ok_and(|real| real == folder.workspace && real.is_dir())
}

fn read_record(path: &Path) -> Option<PathBuf> {
    let record: JobFolderRecord = serde_json::from_str(&files::read_text(path).ok()??).ok()?;
    (record.version == FORMAT_VERSION).then(|| record.path.to_path_buf())
}

fn records_dir(paths: &Paths) -> PathBuf {
    paths.jobs_dir().join("folders")
}
