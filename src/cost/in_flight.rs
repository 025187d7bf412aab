//! Keeps estimates of the requests that are under way on disk, so that they are billed even if the program is killed.
//!
//! A session's file is locked while it exists, so one that nobody has locked is a dead instance's. Whoever finds it moves
//! it aside and adds its lines to the usage files. The session adds them to its log when it is next opened.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::usage_store::FORMAT_VERSION;
use super::{UsageRecord, UsageStore};
use crate::config::{Paths, files};
use crate::i18n::{Message, msg};
use crate::platform::{self, file_lock};
use crate::protocol::{RequestRecord, UsageBasis};

/// While the same requests go on, their estimates are written no more often than this.
const WRITE_INTERVAL: Duration = Duration::from_secs(1);

/// The file of one session's requests, which exists only while there are some.
pub struct InFlightFile {
    paths: Paths,
    session: String,
    file: Option<NamedTempFile>,
    file_length: usize,
    written_keys: Vec<u64>,
    written_at: Instant,
}

impl InFlightFile {
    pub fn new(paths: &Paths, session: &str) -> Self {
        Self {
            paths: paths.clone(),
            session: session.to_owned(),
            file: None,
            file_length: 0,
            written_keys: Vec::new(),
            written_at: Instant::now(),
        }
    }

    /// A request that has ended is taken out at once, so that it can never be billed twice.
    pub fn update(&mut self, requests: &BTreeMap<u64, RequestRecord>, now: i64) {
        if requests.keys().eq(&self.written_keys) && self.written_at.elapsed() < WRITE_INTERVAL {
            return;
        }
        self.written_keys = requests.keys().copied().collect();
        self.written_at = Instant::now();
        let real: Vec<_> = requests.values().filter(|record| record.basis != UsageBasis::Simulated).collect();
        // A failed write costs only this protection, and booking the request will report the full disk.
        if real.is_empty() || self.write(&real, now).is_err() {
            self.file = None;
            self.file_length = 0;
        }
    }

    /// Nothing is synced, because what a killed process has written is kept by the system.
    fn write(&mut self, requests: &[&RequestRecord], now: i64) -> Result<()> {
        let mut lines = Vec::new();
        for &record in requests {
            serde_json::to_writer(&mut lines, &UsageRecord::new(&self.paths, now, &self.session, record.clone()))?;
            lines.push(b'\n');
        }
        // Blank lines cover the rest of the old content, so that one write replaces all of it.
        self.file_length = self.file_length.max(lines.len());
        lines.resize(self.file_length, b'\n');
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(create_locked(&self.paths.in_flight_dir())?),
        };
        Ok(platform::write_all_at(file.as_file(), &lines, 0)?)
    }
}

fn create_locked(folder: &Path) -> io::Result<NamedTempFile> {
    files::create_private_folder(folder)?;
    let file = tempfile::Builder::new().prefix("").suffix(".jsonl").tempfile_in(folder)?;
    file_lock::try_exclusive(file.as_file())?;
    Ok(file)
}

/// Adds the requests of every killed instance, in any folder, to the usage files.
pub fn store_killed_requests(paths: &Paths, warnings: &mut Vec<Message>) {
    for entry in fs::read_dir(paths.in_flight_dir()).into_iter().flatten().flatten() {
        let path = entry.path();
        if let Some(file) = lock_if_abandoned(&path)
            && let Err(error) = store_abandoned_file(paths, &path, &file)
        {
            warnings.push(msg!("cost-killed-requests-not-booked", path = path.display(), cause = error));
            // What is damaged will stay so, and one warning is enough.
            let _ = fs::remove_file(&path);
        }
    }
}

/// Removes and returns the requests that [`store_killed_requests`] has left for this session's log.
pub fn take_unlogged_requests(paths: &Paths, session: &str) -> Vec<RequestRecord> {
    let path = paths.unlogged_requests_file(session);
    let text = fs::read_to_string(&path).ok().filter(|_| fs::remove_file(&path).is_ok()).unwrap_or_default();
    text.lines().filter_map(|line| serde_json::from_str::<UsageRecord>(line).ok()).map(|usage| usage.record).collect()
}

fn lock_if_abandoned(path: &Path) -> Option<File> {
    // An empty file may be one that its owner is about to lock.
    path.metadata().ok().filter(|metadata| metadata.is_file() && metadata.len() > 0)?;
    let file = File::open(path).ok()?;
    file_lock::try_exclusive(&file).ok()?;
    // Its owner may have finished since it was opened, or another instance may have taken it.
    platform::is_file_at(&file, path).then_some(file)
}

fn store_abandoned_file(paths: &Paths, path: &Path, file: &File) -> Result<()> {
    let mut records: Vec<UsageRecord> = Vec::new();
    for line in io::read_to_string(file)?.lines().filter(|line| !line.is_empty()) {
        let json: Value = serde_json::from_str(line)?;
        if json["version"].as_u64() > Some(FORMAT_VERSION.into()) {
            // The newer release that wrote it will book it.
            return Ok(());
        }
        records.push(serde_json::from_value(json)?);
    }
    // The id becomes part of a path, so it must not be able to name another folder.
    let session = records.first().map(|first| first.session.as_str());
    let session = session.filter(|id| Path::new(id).file_name().is_some_and(|name| name == *id));
    // The file goes first, so that a second crash cannot have it booked twice.
    match session.map(|id| paths.unlogged_requests_file(id)) {
        Some(unlogged) => {
            files::create_private_folder(unlogged.parent().unwrap_or(&unlogged))?;
            fs::rename(path, unlogged)?;
        }
        None => fs::remove_file(path)?,
    }
    let store = UsageStore::new(paths);
    Ok(records.iter().try_for_each(|record| store.append_record(record))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_follows_the_set_of_requests_and_is_left_alone_while_its_owner_lives() {
        let home = tempfile::tempdir().unwrap();
        let data_home = home.path().to_owned();
        let paths = Paths::new("/shop".into(), data_home);
        let request = |model: &str| RequestRecord { model: model.to_owned(), ..Default::default() };
        let mut requests = BTreeMap::from([(1, request("ended")), (2, request("streaming"))]);
        let mut in_flight = InFlightFile::new(&paths, "session");
        in_flight.update(&requests, 0);
        requests.remove(&1);
        in_flight.update(&requests, 0);
        let path = in_flight.file.as_ref().unwrap().path().to_owned();
        let left_by_a_kill = fs::read(&path).unwrap();

        let mut warnings = Vec::new();
        store_killed_requests(&paths, &mut warnings);
        assert!(path.exists() && take_unlogged_requests(&paths, "session").is_empty());
        in_flight.update(&BTreeMap::new(), 0);
        assert!(!path.exists());

        fs::write(&path, left_by_a_kill).unwrap();
        store_killed_requests(&paths, &mut warnings);
        assert_eq!(take_unlogged_requests(&paths, "session"), [request("streaming")]);
        assert!(warnings.is_empty() && take_unlogged_requests(&paths, "session").is_empty());
    }
}
