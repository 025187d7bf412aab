//! Stores every real request of every session, in one JSONL file a day.
//!
//! The files outlive the sessions, so deleting a session does not change what was spent.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::local_day;
use crate::config::{Paths, files};
use crate::platform;
use crate::protocol::{RequestRecord, UsageBasis, UsageTotal};
use crate::sorting::CompactSort;

pub(super) const FORMAT_VERSION: u32 = 1;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// One line of a usage file: a request, with when and where it was made.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UsageRecord {
    pub version: u32,
    pub time: i64,
    pub folder: String,
    /// This tells apart two folders whose names read the same as text.
    pub folder_key: String,
    pub session: String,
    #[serde(flatten)]
    pub record: RequestRecord,
}

impl UsageRecord {
    pub(super) fn new(paths: &Paths, time: i64, session: &str, record: RequestRecord) -> Self {
        Self {
            version: FORMAT_VERSION,
            time,
            folder: paths.workspace.to_string_lossy().into_owned(),
            folder_key: paths.workspace_key(),
            session: session.to_owned(),
            record,
        }
    }
}

/// Reads and appends to the usage files, which all running instances share.
pub struct UsageStore {
    paths: Paths,
    day_total: DayTotal,
}

/// The sum of one day's file, as far as it has been read.
#[derive(Default)]
struct DayTotal {
    day: String,
    bytes_read: u64,
    total: UsageTotal,
    /// Whether some of the file could not be read, so that the total may be too low.
    is_damaged: bool,
}

impl UsageStore {
    pub fn new(paths: &Paths) -> Self {
        Self { paths: paths.clone(), day_total: DayTotal::default() }
    }

    /// Stores a request, unless its usage was simulated by the demo.
    pub fn append(&self, time: i64, session: &str, record: &RequestRecord) -> io::Result<()> {
        if record.basis == UsageBasis::Simulated {
            return Ok(());
        }
        self.append_record(&UsageRecord::new(&self.paths, time, session, record.clone()))
    }

    pub(super) fn append_record(&self, usage_record: &UsageRecord) -> io::Result<()> {
        let mut file = files::open_private(&self.day_path(&local_day(usage_record.time)))?;
        // A line that a crash cut off must not spoil this one.
        let separator = if ends_mid_line(&file)? { "\n" } else { "" };
        // The line is written in one call, so that the lines of two instances cannot interleave.
        let line = format!("{separator}{}\n", serde_json::to_string(usage_record)?);
        file.write_all(line.as_bytes())
    }

    /// What has been spent today in every folder and by every instance. Only what is new since the last call is read.
    pub fn total_today(&mut self, now: i64) -> UsageTotal {
        let day = local_day(now);
        let path = self.day_path(&day);
        if self.day_total.day != day {
            self.day_total = DayTotal { day, ..DayTotal::default() };
        }
        let DayTotal { bytes_read, total, is_damaged, .. } = &mut self.day_total;
        if path.metadata().map_or(0, |metadata| metadata.len()) < *bytes_read {
            // The file has been cut or deleted, and what is appended next would be passed over.
            *bytes_read = 0;
            *total = UsageTotal::default();
            *is_damaged = true;
        }
        let progress = read_records(&path, *bytes_read, |usage| total.add(&usage.record.tally()));
        *bytes_read = progress.end_offset;
        *is_damaged |= progress.damaged_lines > 0;
        total.clone()
    }

    /// The file behind the last [`Self::total_today`], if some of it could not be read.
    pub fn damaged_day_file(&self) -> Option<PathBuf> {
        self.day_total.is_damaged.then(|| self.day_path(&self.day_total.day))
    }

    /// Returns the records from `first_day` on, oldest first, and the number of lines that could not be read.
    pub fn records_since(&self, first_day: &str, every_folder: bool) -> (Vec<UsageRecord>, usize) {
        let Ok(day_files) = fs::read_dir(self.paths.usage_dir()) else { return (Vec::new(), 0) };
        let own_folder_key = self.paths.workspace_key();
        // A folder that has moved keeps its sessions, whose records have the key of its old path.
        let own_logs = fs::read_dir(self.paths.sessions_dir()).into_iter().flatten().flatten();
        let own_sessions: HashSet<_> =
            own_logs.filter_map(|log| Some(log.path().file_stem()?.to_str()?.to_owned())).collect();
        let mut records = Vec::new();
        let mut damaged_lines = 0;
        for day_file in day_files.flatten() {
            let path = day_file.path();
            let is_usage_file = path.extension().is_some_and(|extension| extension == "jsonl");
            if !is_usage_file || path.file_stem() < Some(first_day.as_ref()) {
                continue;
            }
            let outcome = read_records(&path, 0, |record| {
                if every_folder || record.folder_key == own_folder_key || own_sessions.contains(&record.session) {
                    records.push(record);
                }
            });
            damaged_lines += outcome.damaged_lines;
        }
        records.compact_sort_by_key(|record| record.time);
        (records, damaged_lines)
    }

    fn day_path(&self, day: &str) -> PathBuf {
        self.paths.usage_dir().join(format!("{day}.jsonl"))
    }
}

pub(super) fn ends_mid_line(file: &File) -> io::Result<bool> {
    let Some(last_offset) = file.metadata()?.len().checked_sub(1) else { return Ok(false) };
    let mut last_byte = [0];
    platform::read_exact_at(file, &mut last_byte, last_offset)?;
    Ok(last_byte != [b'\n'])
}

struct UsageFileProgress {
    /// Where the last complete line ends. Another instance may still be writing what follows.
    end_offset: u64,
    damaged_lines: usize,
}

/// Visits the records from `offset` on. A missing file counts as empty, and an unreadable one as a damaged line.
fn read_records(path: &Path, offset: u64, mut visit: impl FnMut(UsageRecord)) -> UsageFileProgress {
    let mut outcome = UsageFileProgress { end_offset: offset, damaged_lines: 0 };
    let file = match File::open(path) {
        Ok(file) => file,
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => return outcome,
        Err(_) => return UsageFileProgress { damaged_lines: 1, ..outcome },
    };
    let mut reader = BufReader::new(file);
    let _ = reader.seek(SeekFrom::Start(offset));
    let mut line = Vec::new();
    while reader.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
        match serde_json::from_slice(line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&line)) {
            Ok(record) => visit(record),
            Err(_) if line.trim_ascii().is_empty() => {}
            Err(_) => outcome.damaged_lines += 1,
        }
        outcome.end_offset += line.len() as u64;
        line.clear();
    }
    outcome.damaged_lines += usize::from(!may_begin_record(&line));
    outcome
}

/// Whether a line without an end could be one that is still being written.
fn may_begin_record(line: &[u8]) -> bool {
    let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii_start();
    line.first().is_none_or(|first| *first == b'{') && !line.contains(&0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::TokenUsage;

    #[test]
    fn a_line_that_is_being_written_is_no_damage_and_a_file_that_was_cut_is_read_again() {
        let home = tempfile::tempdir().unwrap();
        let data_home = home.path().to_owned();
        let paths = Paths::new("/shop".into(), data_home);
        let mut store = UsageStore::new(&paths);
        let path = store.day_path(&local_day(0));
        let request = |input| RequestRecord { usage: TokenUsage { input, ..Default::default() }, ..Default::default() };
        store.append(0, "session", &request(100)).unwrap();
        files::open_private(&path).unwrap().write_all(b"{\"vers").unwrap();
        assert_eq!((store.total_today(0).usage.input, store.damaged_day_file()), (100, None));

        fs::write(&path, "").unwrap();
        store.append(0, "session", &request(7)).unwrap();
        assert_eq!((store.total_today(0).usage.input, store.damaged_day_file()), (7, Some(path)));
    }
}
