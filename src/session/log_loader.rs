//! Reads a whole session file into memory. A long one is parsed in parts, on several cores.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::Result;

use super::log_reader::{SessionLogLine, SessionLogReader};
use crate::platform::TextSpool;
use crate::process::{lock, parallel_map};
use crate::protocol::{Entry, EntryId, LargeText};

/// The texts of a part are spooled together. One write for each takes about four times as long.
const PART_BYTES: u64 = 128 << 10;
const PARTS_PER_THREAD: usize = 4;

/// What a session file holds.
#[derive(Default)]
pub struct LoadedLog {
    pub entries: Vec<Arc<Entry>>,
    /// Lines count from 1.
    pub damaged_lines: Vec<usize>,
    pub ends_mid_line: bool,
}

/// The lines that start in one range of the file.
#[derive(Default)]
struct LoadedPart {
    lines: Vec<LoadedLine>,
    ends_mid_line: bool,
}

enum LoadedLine {
    Entry(Arc<Entry>),
    /// With its id and its parent's, if they have survived.
    Damaged(Option<(EntryId, EntryId)>),
    Other,
}

pub fn load(path: &Path, spool: Option<&mut TextSpool>) -> Result<LoadedLog> {
    let length = path.metadata()?.len();
    let ranges: Vec<_> =
        (0..length).step_by(PART_BYTES as usize).map(|start| start..length.min(start + PART_BYTES)).collect();
    let spool = spool.map(Mutex::new);
    let parts = parallel_map(&ranges, ranges.len() / PARTS_PER_THREAD, |range| load_part(path, range, spool.as_ref()));
    Ok(join(parts.into_iter().collect::<Result<_>>()?))
}

fn load_part(path: &Path, range: &Range<u64>, spool: Option<&Mutex<&mut TextSpool>>) -> Result<LoadedPart> {
    // Each part needs a position of its own in the file.
    let file = File::open(path)?;
    let mut reader = SessionLogReader::at_first_line_in(&file, range)?;
    let mut part = LoadedPart::default();
    while reader.offset < range.end
        && let Some(line) = reader.next()?
    {
        part.lines.push(match line {
            SessionLogLine::Entry(entry) => LoadedLine::Entry(entry.into()),
            SessionLogLine::Damaged => LoadedLine::Damaged(reader.salvage_ids()),
            SessionLogLine::Other => LoadedLine::Other,
        });
        part.ends_mid_line = reader.is_mid_line();
    }
    if let Some(spool) = spool {
        let mut texts = Vec::new();
        for line in &mut part.lines {
            if let LoadedLine::Entry(entry) = line {
                texts.extend(Arc::make_mut(entry).lazy_body.bulk());
            }
        }
        LargeText::move_all(texts, &mut lock(spool));
    }
    Ok(part)
}

fn join(parts: Vec<LoadedPart>) -> LoadedLog {
    let mut log = LoadedLog { ends_mid_line: parts.iter().any(|part| part.ends_mid_line), ..LoadedLog::default() };
    // The parents of damaged entries, so that their children stay on their own branches.
    let mut lost = HashMap::new();
    for (number, line) in (1..).zip(parts.into_iter().flat_map(|part| part.lines)) {
        match line {
            LoadedLine::Entry(mut entry) => {
                lost.remove(&entry.id);
                if let Some(ancestor) = entry.parent.and_then(|parent| lost.get(&parent)) {
                    Arc::make_mut(&mut entry).parent = Some(*ancestor);
                }
                log.entries.push(entry);
            }
            LoadedLine::Damaged(ids) => {
                log.damaged_lines.push(number);
                if let Some((id, parent)) = ids {
                    let ancestor = lost.get(&parent).copied().unwrap_or(parent);
                    lost.insert(id, ancestor);
                }
            }
            LoadedLine::Other => {}
        }
    }
    log
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A line of exactly `bytes`, with its ending.
    fn line(id: u32, bytes: usize) -> String {
        let start = format!(r#"{{"id":"{id}","parent":"{}","time":0,"kind":"tool_result","#, id - 1);
        let start = format!(r#"{start}"call":"c","status":"ok","duration_ms":0,"output":"茶{id}"#);
        format!("{start}{}\"}}\n", "x".repeat(bytes - start.len() - 3))
    }

    #[test]
    fn every_line_is_read_once_wherever_the_parts_are_cut() {
        let part = PART_BYTES as usize;
        let mut random = fastrand::Rng::with_seed(1);
        // Lines that end at a cut, just before one and just after one, and one that spans several.
        let mut lengths = vec![part, part - 1, 200, part - 198, 3 * part];
        lengths.extend((0..100).map(|_| random.usize(200..part / 8)));
        let lines: Vec<_> = (1..).zip(lengths).map(|(id, bytes)| line(id, bytes)).collect();
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("s.jsonl");
        std::fs::write(&path, lines.concat()).unwrap();

        let log = load(&path, Some(&mut TextSpool::new(folder.path().to_owned()))).unwrap();
        let written: Vec<Arc<Entry>> = lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert!(log.entries == written && log.damaged_lines.is_empty() && !log.ends_mid_line);
    }

    #[test]
    fn damage_is_numbered_and_bridged_across_parts() {
        let mut lines: Vec<_> = (1..=12).map(|id| line(id, PART_BYTES as usize + 7)).collect();
        for index in [4, 5] {
            lines[index] = lines[index].replace("output", "\0");
        }
        lines[11].truncate(PART_BYTES as usize - 1);
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), lines.concat()).unwrap();

        let log = load(file.path(), None).unwrap();
        assert_eq!((log.damaged_lines, log.ends_mid_line), (vec![5, 6, 12], true));
        assert_eq!((log.entries[4].id, log.entries[4].parent), (EntryId(7), Some(EntryId(4))));
    }
}
