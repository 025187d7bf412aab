//! Keeps the unsent draft on disk, so that a crash does not lose it.
//!
//! Each instance holds one of a folder's few files under a lock, and the next to start takes up a file that nobody holds.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::config::{Places, files};

const MAX_BYTES: u64 = 16 << 20;
const SLOTS: usize = 16;
const DELAY: Duration = Duration::from_millis(500);

pub struct DraftFile {
    folder: PathBuf,
    held: Option<File>,
    saved: String,
    pub due: Option<Instant>,
}

impl DraftFile {
    /// With the draft that an earlier run left.
    pub fn open(places: &Places) -> (Self, String) {
        let mut file =
            Self { folder: places.project_data().join("drafts-1"), held: None, saved: String::new(), due: None };
        file.held = file.claim(|bytes| bytes > 0);
        file.saved =
            file.held.iter().filter_map(|held| io::read_to_string(io::Read::take(held, MAX_BYTES)).ok()).collect();
        let text = file.saved.clone();
        (file, text)
    }

    /// An emptied draft is due at once, or a crash would bring back what was sent.
    pub fn touch(&mut self, is_empty: bool, now: Instant) {
        self.due = if is_empty { (!self.saved.is_empty()).then_some(now) } else { self.due.or(Some(now + DELAY)) };
    }

    /// A full disk costs only this protection, so it is not reported.
    pub fn save(&mut self, text: &str) {
        self.due = None;
        if text != self.saved {
            self.held = self.held.take().or_else(|| self.claim(|bytes| bytes == 0));
            let _ = self.held.as_mut().map(|held| held.set_len(0).and_then(|()| held.write_all(text.as_bytes())));
            text.clone_into(&mut self.saved);
        }
    }

    fn claim(&self, suits: impl Fn(u64) -> bool) -> Option<File> {
        let paths = (0..SLOTS).map(|slot| self.folder.join(format!("{slot}.txt")));
        let mut suitable = paths.filter(|path| suits(path.metadata().map_or(0, |file| file.len())));
        suitable.find_map(|path| files::open_private(&path).ok().filter(|file| file.try_lock().is_ok()))
    }
}
