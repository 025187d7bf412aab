//! Keeps text in nameless memory-mapped files, so that only the text that is being read takes memory.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use memmap2::MmapRaw;

use super::system::files;

const SEGMENT_BYTES: usize = 16 << 20;

/// An append-only store of text on disk.
pub struct TextSpool {
    /// Where the files are made. The system's temporary folder will not do, since it is often in memory.
    folder: PathBuf,
    segments: Vec<Arc<MmapRaw>>,
    /// The last segment's file, and how much of it is written.
    current_file: Option<(File, usize)>,
}

/// A handle to text in a [`TextSpool`]. It stays valid after the spool is dropped.
#[derive(Clone)]
pub struct SpooledText {
    segment: Arc<MmapRaw>,
    range: Range<u32>,
}

impl TextSpool {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, segments: Vec::new(), current_file: None }
    }

    /// Writes all the texts in one call, and returns a handle for each.
    pub fn append(&mut self, texts: &[&str]) -> io::Result<Vec<SpooledText>> {
        let text: Cow<str> = match texts {
            [] => return Ok(Vec::new()),
            [only] => Cow::Borrowed(only),
            _ => Cow::Owned(texts.concat()),
        };
        let (file, used) = match &mut self.current_file {
            Some(open) if open.1 + text.len() <= SEGMENT_BYTES => open,
            open => {
                let file = tempfile::tempfile_in(&self.folder)?;
                let segment = files::map_for_growth(&file, SEGMENT_BYTES.max(text.len()))?;
                self.segments.push(Arc::new(segment));
                open.insert((file, 0))
            }
        };
        // The text is not written through the mapping, where a full disk would be a crash.
        files::write_all_at(file, text.as_bytes(), *used as u64)?;
        let mut handles = Vec::new();
        for text in texts {
            let start = u32::try_from(*used).map_err(io::Error::other)?;
            *used += text.len();
            let range = start..u32::try_from(*used).map_err(io::Error::other)?;
            handles.push(SpooledText { segment: self.segments[self.segments.len() - 1].clone(), range });
        }
        Ok(handles)
    }

    /// Gives back the memory of all that has been read. What is read again comes back by itself.
    pub fn release_memory(&self) {
        for segment in &self.segments {
            files::release_pages(segment);
        }
    }
}

impl SpooledText {
    pub fn as_str(&self) -> &str {
        // SAFETY: the range was written from a `str`, is never written again, and is in a file that nobody can name.
        unsafe {
            let start = self.segment.as_ptr().add(self.range.start as usize);
            str::from_utf8_unchecked(std::slice::from_raw_parts(start, self.range.len()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_the_same_across_segments_after_a_release_and_without_its_spool() {
        let folder = tempfile::tempdir().unwrap();
        let texts = ["茶".repeat(SEGMENT_BYTES / 4), "b".repeat(SEGMENT_BYTES + 1), "c".to_owned(), "d".to_owned()];
        let mut spool = TextSpool::new(folder.path().to_owned());
        let texts = texts.each_ref().map(String::as_str);
        let kept = [&texts[..1], &texts[1..2], &[], &texts[2..]].map(|batch| spool.append(batch).unwrap()).concat();
        assert!(kept[0].as_str() == texts[0]);
        spool.release_memory();
        drop(spool);
        assert!(kept.iter().map(SpooledText::as_str).eq(texts));
        #[cfg(unix)]
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}
