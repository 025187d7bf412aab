//! Finds the jobs that were stored before there was a list of the folders that have any, and puts their folders on it.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use super::stored_folders;
use crate::config::{Paths, files};
use crate::i18n::{Message, msg};
use crate::process::run_blocking;
use crate::schedule::folders;
use crate::sorting::CompactCollect;

/// Looks through the data of every folder. Returns what the user has to be told.
pub fn register_job_folders(paths: &Paths) -> Vec<Message> {
    let data_dirs = fs::read_dir(projects_dir(paths)).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut unlisted: BTreeSet<_> = data_dirs.filter(|data_dir| data_dir.join("jobs.db").exists()).compact_collect();
    let mut warnings = Vec::new();
    for folder in folders::all(paths) {
        unlisted.remove(&folder.project_data_dir());
        warnings.extend(folders::register(&folder).err().map(Message::from));
    }
    if unlisted.is_empty() {
        return warnings;
    }
    for folder in stored_folders::all_but(paths) {
        if unlisted.remove(&folder.paths.project_data_dir()) {
            warnings.extend(folders::register(&folder.paths).err().map(Message::from));
        }
    }
    warnings.extend(unlisted.iter().map(|data_dir| msg!("schedule-folder-unknown", path = data_dir.display())));
    warnings
}

/// As [`register_job_folders`], but only the first start does the work.
pub async fn register_job_folders_once(paths: &Paths) -> Vec<Message> {
    let marker = paths.jobs_dir().join("searched");
    if marker.exists() || !projects_dir(paths).exists() {
        return Vec::new();
    }
    let paths = paths.clone();
    let search = run_blocking(move || {
        let warnings = register_job_folders(&paths);
        // Without the marker, the next start only looks again.
        let _ = files::open_private(&marker);
        Ok(warnings)
    });
    search.await.unwrap_or_default()
}

fn projects_dir(paths: &Paths) -> PathBuf {
    paths.data_home.join("projects")
}
