//! Copies the memories in a workspace's `.memory/` folder, as deepthink-agent keeps them. That folder is only read.
//!
//! It may have come with a clone, so everything goes to the folder's own scope, whatever its `type`, and no link is
//! followed out of the workspace.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::index_file::{INDEX_FILE, IndexRoom};
use super::store::{MAX_NAME_BYTES, MemoryFile, is_same_name, slug};
use super::{Memory, MemoryFolders, MemoryKind, MemoryScope, MemoryStore, PROJECT_SCOPE, secrets};
use crate::config::{Paths, files};
use crate::i18n::{Context, Message, msg};
use crate::knowledge::ingest::modified_ms;
use crate::platform::RealPath;
use crate::text::head;

const SOURCE_FOLDER: &str = ".memory";
/// An empty file in the project's data folder, which says that the user knows of the import.
const OFFERED_MARKER: &str = "memory-import-offered";
const MAX_FILES: usize = 1000;
const MAX_TOTAL_BYTES: u64 = 8 << 20;
/// The name of the memory that holds a person's own lines in `MEMORY.md`.
const INDEX_NOTES_NAME: &str = "index-notes";
const MAX_SKIPPED_SHOWN: usize = 20;

/// What an import did.
#[derive(Default)]
pub struct MemoryImportReport {
    /// The names of the new memories.
    pub imported: Vec<String>,
    /// How many of those are about the user, who may want them in every folder.
    about_user: usize,
    pub already_present: usize,
    /// The name of each file that was left out, and the reason.
    pub skipped: Vec<(String, Message)>,
}

impl MemoryImportReport {
    pub fn summary(&self) -> Message {
        let mut lines = vec![msg!(
            "knowledge-import-done",
            imported = self.imported.len(),
            present = self.already_present,
            skipped = self.skipped.len()
        )];
        if self.about_user > 0 {
            lines.push(msg!("knowledge-import-about-user", count = self.about_user));
        }
        for (file, reason) in self.skipped.iter().take(MAX_SKIPPED_SHOWN) {
            lines.push(msg!("knowledge-import-skipped", file = file, reason = reason));
        }
        Message::lines(lines)
    }
}

/// A memory in the source folder.
struct SourceMemory {
    file_name: String,
    text: String,
    memory: Memory,
}

impl MemoryFolders {
    pub fn import(&self, paths: &Paths, now: i64) -> Result<MemoryImportReport> {
        let mut report = MemoryImportReport::default();
        let sources = read_sources(&paths.workspace, &mut report)?;
        self.update(|store| {
            store.import(sources, &mut report, now);
            Ok(())
        })?;
        files::open_private(&offered_marker(paths))?;
        Ok(report)
    }

    /// The offer to import, the first time that there is something to import in this folder.
    pub fn take_import_offer(&self, paths: &Paths, now: i64) -> Result<Option<Message>> {
        if offered_marker(paths).exists() {
            return Ok(None);
        }
        let mut report = MemoryImportReport::default();
        let sources = read_sources(&paths.workspace, &mut report)?;
        self.read()?.import(sources, &mut report, now);
        if report.imported.is_empty() {
            return Ok(None);
        }
        files::open_private(&offered_marker(paths))?;
        Ok(Some(msg!("knowledge-import-offer", count = report.imported.len())))
    }
}

impl MemoryStore {
    /// Adds what is new, and changes no memory that is there.
    fn import(&mut self, sources: Vec<SourceMemory>, report: &mut MemoryImportReport, now: i64) {
        let mut existing = self.memories();
        let mut room = self.index_room(PROJECT_SCOPE);
        for source in sources {
            if existing.iter().any(|old| old.content() == source.memory.content()) {
                report.already_present += 1;
                continue;
            }
            match self.import_one(&source, &existing, &mut room, now) {
                Ok(()) => {
                    report.imported.push(source.memory.name.clone());
                    report.about_user += usize::from(source.memory.kind == MemoryKind::User);
                    existing.push(source.memory);
                }
                Err(error) => report.skipped.push((source.file_name, Message::from(&error))),
            }
        }
    }

    fn import_one(&mut self, source: &SourceMemory, existing: &[Memory], room: &mut IndexRoom, now: i64) -> Result<()> {
        let mut memory = source.memory.clone();
        let is_name_taken = existing.iter().any(|old| is_same_name(&old.name, &memory.name));
        ensure!(!is_name_taken, msg!("knowledge-import-name-taken", name = &memory.name));
        secrets::ensure_no_secrets(&source.text, &self.secrets)?;
        memory.key = self.unused_key(MemoryScope::Folder, &memory.name);
        ensure!(room.try_take(&memory), msg!("knowledge-import-index-full"));
        memory.drop_inferred_description();
        self.files.insert(memory.key.clone(), MemoryFile { text: memory.render(&source.text), modified: now });
        Ok(())
    }
}

/// A quick check that reads no file. If it is false, there is nothing to import.
pub fn has_import_source(paths: &Paths) -> bool {
    paths.workspace.join(SOURCE_FOLDER).is_dir()
}

fn offered_marker(paths: &Paths) -> PathBuf {
    paths.project_data_dir().join(OFFERED_MARKER)
}

/// The memories that can be read, by file name. The other files are added to the report.
fn read_sources(workspace: &Path, report: &mut MemoryImportReport) -> Result<Vec<SourceMemory>> {
    let mut sources: Vec<SourceMemory> = Vec::new();
    for path in list_source_files(workspace)? {
        let file_name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        match read_source(&path, &file_name, workspace) {
            Ok(Some(mut source)) => {
                // The other agent keeps memories of one name apart by their files.
                if sources.iter().any(|earlier| is_same_name(&earlier.memory.name, &source.memory.name)) {
                    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
                    source.memory.name = head(&slug(&stem), MAX_NAME_BYTES).to_owned();
                }
                sources.push(source);
            }
            Ok(None) => {}
            Err(error) => report.skipped.push((file_name, Message::from(&error))),
        }
    }
    Ok(sources)
}

fn list_source_files(workspace: &Path) -> Result<Vec<PathBuf>> {
    let folder = workspace.join(SOURCE_FOLDER);
    ensure!(folder.is_dir(), msg!("knowledge-import-no-folder"));
    let mut paths = Vec::new();
    let mut total_bytes = 0;
    for entry in fs::read_dir(&folder).with_context(|| msg!("config-cannot-read", path = folder.display()))? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        if name.starts_with('.') || !name.ends_with(".md") {
            continue;
        }
        paths.push(entry.path());
        // A file that is too large by itself is named later, and does not keep the others out.
        total_bytes += entry.path().metadata().map_or(0, |metadata| metadata.len().min(files::MAX_BYTES));
        ensure!(
            paths.len() <= MAX_FILES && total_bytes <= MAX_TOTAL_BYTES,
            msg!("knowledge-import-too-large", files = MAX_FILES, megabytes = MAX_TOTAL_BYTES >> 20)
        );
    }
    paths.sort();
    Ok(paths)
}

/// `None` if the file holds nothing of its own, as an index that only lists the others.
fn read_source(path: &Path, file_name: &str, workspace: &Path) -> Result<Option<SourceMemory>> {
    ensure!(path.real_path()?.starts_with(workspace), msg!("knowledge-import-link"));
    let Some(text) = files::read_text(path)? else { return Ok(None) };
    ensure!(!text.contains('\0'), msg!("knowledge-import-not-text"));
    let mut text = text.replace("\r\n", "\n").replace('\r', "\n");
    if file_name.eq_ignore_ascii_case(INDEX_FILE) {
        let Some(notes) = own_lines_of_index(&text) else { return Ok(None) };
        text = format!("---\nname: {INDEX_NOTES_NAME}\n---\n{notes}");
    }
    let mut memory = Memory::parse(&format!("{PROJECT_SCOPE}/{file_name}"), &text, modified_ms(&path.metadata()?))?;
    ensure!(!memory.content().is_empty(), msg!("knowledge-import-empty"));
    memory.name = head(&memory.name, MAX_NAME_BYTES).trim_end().to_owned();
    // The session's id, if there is one, is the other agent's.
    memory.session.clear();
    Ok(Some(SourceMemory { file_name: file_name.to_owned(), text, memory }))
}

/// The lines of an index that are neither headings nor point to a memory's file.
fn own_lines_of_index(index: &str) -> Option<String> {
    let is_own = |line: &&str| {
        line.contains(char::is_alphanumeric) && !line.starts_with('#') && !line.to_lowercase().contains(".md)")
    };
    let lines: Vec<_> = index.lines().filter(is_own).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}
