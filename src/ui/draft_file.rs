//! Keeps the unsent draft on disk, so that a crash does not lose it.
//!
//! A project has a few draft files. Each running instance locks one, and the next to start recovers a draft from a
//! file that nobody has locked.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::config::{Paths, files};
use crate::platform::{self, file_lock};

const MAX_BYTES: u64 = 16 << 20;
const MAX_DRAFT_FILES: usize = 16;
const SAVE_DELAY: Duration = Duration::from_millis(500);

/// The file in which this instance saves its draft.
pub struct DraftFile {
    folder: PathBuf,
    locked_file: Option<File>,
    saved_text: String,
    /// When the next save is due, if the draft may have changed.
    pub save_at: Option<Instant>,
}

impl DraftFile {
    /// Also returns the draft that an earlier run left, which may be empty.
    pub fn open(paths: &Paths) -> (Self, String) {
        let folder = paths.project_data_dir().join("drafts-1");
        let mut draft_file = Self { folder, locked_file: None, saved_text: String::new(), save_at: None };
        draft_file.locked_file = draft_file.lock_free_file(|bytes| bytes > 0);
        if let Some(file) = &draft_file.locked_file {
            draft_file.saved_text = io::read_to_string(file.take(MAX_BYTES)).unwrap_or_default();
        }
        let recovered = draft_file.saved_text.clone();
        (draft_file, recovered)
    }

    /// An emptied draft is due at once, or a crash would bring back what was sent.
    pub fn schedule_save(&mut self, draft_is_empty: bool, now: Instant) {
        if draft_is_empty {
            self.save_at = (!self.saved_text.is_empty()).then_some(now);
        } else if self.save_at.is_none() {
            self.save_at = Some(now + SAVE_DELAY);
        }
    }

    pub fn save(&mut self, text: &str) {
        self.save_at = None;
        if text == self.saved_text {
            return;
        }
        if self.locked_file.is_none() {
            self.locked_file = self.lock_free_file(|bytes| bytes == 0);
        }
        if let Some(file) = &mut self.locked_file {
            // A full disk costs only this protection, so it is not reported.
            let _ = platform::truncate(file, 0).and_then(|()| file.write_all(text.as_bytes()));
        }
        text.clone_into(&mut self.saved_text);
    }

    fn lock_free_file(&self, accepts_size: impl Fn(u64) -> bool) -> Option<File> {
        for slot in 0..MAX_DRAFT_FILES {
            let path = self.folder.join(format!("{slot}.txt"));
            if accepts_size(path.metadata().map_or(0, |metadata| metadata.len()))
                && let Ok(file) = files::open_private(&path)
                && file_lock::try_exclusive(&file).is_ok()
            {
                return Some(file);
            }
        }
        None
    }
}
