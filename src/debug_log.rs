//! The debug log, which `DEEPTHINK_LOG` turns on: requests, retries, hooks and servers, a file a day.
//!
//! Only this crate's events are written, since those of the HTTP and MCP libraries can hold headers.

use std::fmt::Debug;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::Result;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Metadata, Subscriber, span};

use crate::config::{Settings, files};
use crate::i18n::{Context, msg};
use crate::text::escape_unprintable;
use crate::text::redact::Secrets;

const MAX_FILES: usize = 7;
const FILE_PREFIX: &str = "deepthink.";
const FILE_SUFFIX: &str = ".log";

/// Does nothing unless `DEEPTHINK_LOG` names a level, or if the log has been started already.
pub fn start(settings: &Settings) -> Result<()> {
    let Some(wanted) = settings.environment().log_filter() else { return Ok(()) };
    let level: LevelFilter = wanted.parse().ok().with_context(|| msg!("worker-log-level", value = wanted))?;
    if level == LevelFilter::OFF || is_on() {
        return Ok(());
    }
    let folder = settings.paths.log_dir();
    let cannot_write = || msg!("worker-log-unwritable", folder = folder.display());
    let file = DailyFile::open(&folder, utc_today()).with_context(cannot_write)?;
    let log = DebugLog { level, secrets: settings.secrets.clone(), file: Mutex::new(file) };
    tracing::subscriber::set_global_default(log)?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), pid = std::process::id(), "started");
    Ok(())
}

pub fn is_on() -> bool {
    LevelFilter::current() != LevelFilter::OFF
}

/// Writes each event as a line. This crate opens no spans, so it has no need of `tracing-subscriber`.
struct DebugLog {
    level: LevelFilter,
    secrets: Secrets,
    file: Mutex<DailyFile>,
}

impl Subscriber for DebugLog {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event()
            && *metadata.level() <= self.level
            && metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.level)
    }

    fn event(&self, event: &Event) {
        let metadata = event.metadata();
        let mut line = format!("{:.6} {:>5} {}:", Timestamp::now(), metadata.level(), metadata.target());
        event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
            "message" => line += &format!(" {value:?}"),
            name => line += &format!(" {name}={value:?}"),
        });
        // A provider's error may hold escape sequences, and the log is read in a terminal.
        let line = escape_unprintable(&self.secrets.redact(&line)).replace('\n', "\\n") + "\n";
        let Ok(mut file) = self.file.lock() else { return };
        // There is nowhere to report a failure but over the screen.
        let _ = file.for_day(utc_today()).and_then(|mut file| file.write_all(line.as_bytes()));
    }

    fn new_span(&self, _: &span::Attributes) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}

/// The log's file for one day.
struct DailyFile {
    folder: PathBuf,
    day: Date,
    file: File,
}

impl DailyFile {
    /// Also deletes the files that are now too old.
    fn open(folder: &Path, day: Date) -> io::Result<Self> {
        let file = files::open_private(&folder.join(format!("{FILE_PREFIX}{day}{FILE_SUFFIX}")))?;
        let mut names: Vec<_> =
            folder.read_dir()?.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect();
        names.retain(|name| day_of_file(name).is_some_and(|other| other < day));
        names.sort();
        for name in names.iter().rev().skip(MAX_FILES - 1) {
            // Another instance may have deleted it first.
            let _ = fs::remove_file(folder.join(name));
        }
        Ok(Self { folder: folder.to_owned(), day, file })
    }

    fn for_day(&mut self, day: Date) -> io::Result<&File> {
        if day != self.day {
            *self = Self::open(&self.folder, day)?;
        }
        Ok(&self.file)
    }
}

fn day_of_file(name: &str) -> Option<Date> {
    name.strip_prefix(FILE_PREFIX)?.strip_suffix(FILE_SUFFIX)?.parse().ok()
}

fn utc_today() -> Date {
    TimeZone::UTC.to_datetime(Timestamp::now()).date()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_day_has_its_file_and_only_old_logs_are_deleted() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("deepthink.mine.log"), "").unwrap();
        let mut log = DailyFile::open(folder.path(), jiff::civil::date(2026, 12, 1)).unwrap();
        for day in [1, 2, 3, 4, 5, 6, 7, 8, 8] {
            write!(log.for_day(jiff::civil::date(2026, 12, day)).unwrap(), "{day}").unwrap();
        }
        let text_of = |name: &str| fs::read_to_string(folder.path().join(format!("deepthink.{name}.log"))).ok();
        let texts = ["2026-12-01", "2026-12-02", "2026-12-08", "mine"].map(text_of);
        assert_eq!(texts, [None, Some("2".into()), Some("88".into()), Some(String::new())]);
    }
}
