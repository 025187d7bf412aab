//! Finds conversations to import, from no more than the first records of each.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use tokio_util::sync::CancellationToken;

use super::formats::{self, Format, Header};
use super::opencode_database;
use crate::config::Paths;
use crate::i18n::{Context, Message, msg};
use crate::platform::RealPath;
use crate::session::now;
use crate::sorting::CompactSort;
use crate::text::{format, head};

const KEY_HASH_DIGITS: usize = 12;
const MAX_FILES_NAMED: usize = 3;
const MAX_FOLDER_DEPTH: usize = 8;
/// Claude Code cuts a longer name of a folder here, and adds a hash.
const MAX_CLAUDE_NAME_BYTES: usize = 200;

/// One conversation of another agent's.
pub struct Source {
    pub path: PathBuf,
    /// Whether `path` is opencode's database, which holds many conversations.
    pub is_in_database: bool,
    pub header: Header,
    pub bytes: u64,
    /// In Unix milliseconds.
    pub modified: i64,
}

impl Source {
    /// It is the same for every copy of the conversation, and begins the id of its session.
    pub fn key(&self) -> String {
        let hash = blake3::hash(self.header.id.as_bytes()).to_hex();
        format!("{}-{}", self.header.format.name(), head(&hash, KEY_HASH_DIGITS))
    }

    /// Names it in a message.
    pub fn name(&self) -> String {
        let path = self.path.display();
        if self.is_in_database { format!("{path} ({})", self.header.id) } else { path.to_string() }
    }

    /// False only if the conversation is known to have been held in another folder.
    pub fn may_be_of(&self, paths: &Paths) -> bool {
        self.header.folder.as_ref().is_none_or(|folder| is_workspace(folder, paths))
    }
}

/// The conversations in a file or anywhere below a folder, the newest first.
pub fn at(path: &Path, cancel: &CancellationToken, warnings: &mut Vec<Message>) -> Result<Vec<Source>> {
    let metadata = fs::metadata(path).with_context(|| cannot_read(path))?;
    if !metadata.is_dir() {
        // Opening a pipe would hang.
        ensure!(metadata.is_file(), msg!("import-not-a-file", path = path.display()));
        let Some(sources) = in_file(path)? else { bail!(msg!("import-unknown-format", files = path.display())) };
        let has_main_agent = sources.iter().any(|source| !source.header.is_subagent);
        ensure!(has_main_agent || sources.is_empty(), msg!("import-subagent", path = path.display()));
        ensure!(has_main_agent, msg!("import-no-messages", path = path.display()));
        return Ok(newest_of_each(sources));
    }
    let mut sources = Vec::new();
    let mut unknown = Vec::new();
    for file in files_below(path, MAX_FOLDER_DEPTH).take_while(|_| !cancel.is_cancelled()) {
        match file.and_then(|file| Ok((in_file(&file)?, file))) {
            Ok((Some(found), _)) => sources.extend(found),
            Ok((None, file)) if has_transcript_name(&file) => unknown.push(file.display().to_string()),
            Ok((None, _)) => {}
            Err(error) => warnings.push(error.into()),
        }
    }
    if !unknown.is_empty() {
        warnings
            .push(msg!("import-unknown-format", files = format::truncated_list(unknown.into_iter(), MAX_FILES_NAMED)));
    }
    let sources = newest_of_each(sources);
    ensure!(!sources.is_empty() || cancel.is_cancelled(), msg!("import-none-in-folder", path = path.display()));
    Ok(sources)
}

/// The workspace's conversations in the places where each agent keeps them, the newest first.
pub fn of_folder(paths: &Paths, cancel: &CancellationToken, warnings: &mut Vec<Message>) -> Vec<Source> {
    let mut sources = Vec::new();
    for format in Format::ALL {
        for file in usual_files(format, paths).take_while(|_| !cancel.is_cancelled()) {
            match file.and_then(|file| in_file(&file)) {
                Ok(found) => sources.extend(found.into_iter().flatten().filter(|source| belongs(source, paths))),
                Err(error) => warnings.push(error.into()),
            }
        }
    }
    newest_of_each(sources)
}

/// The folder or the database in which an agent keeps the workspace's conversations.
pub fn usual_place(format: Format, paths: &Paths) -> PathBuf {
    let workspace = paths.project_root().to_string_lossy();
    match format {
        Format::ClaudeCode => paths.peer_path("~/.claude/projects").join(claude_folder_name(&workspace)),
        Format::Codex => paths.peer_path("~/.codex/sessions"),
        Format::Pi => paths.peer_path("~/.pi/agent/sessions").join(pi_folder_name(&workspace)),
        Format::Opencode => paths.peer_path("~/.local/share/opencode/opencode.db"),
    }
}

/// The files below `folder`, in the order of their names. Hidden ones count, as the agents' homes are hidden.
pub fn files_below(folder: &Path, depth: usize) -> impl Iterator<Item = Result<PathBuf>> + use<> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false).max_depth(Some(depth)).sort_by_file_name(OsStr::cmp);
    walk.build().filter_map(|entry| match entry {
        Ok(entry) => entry.path().is_file().then(|| Ok(entry.into_path())),
        Err(error) => Some(Err(error.into())),
    })
}

fn usual_files(format: Format, paths: &Paths) -> impl Iterator<Item = Result<PathBuf>> + use<> {
    let place = usual_place(format, paths);
    let name = place.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let mut places = Vec::new();
    if format == Format::ClaudeCode && name.len() > MAX_CLAUDE_NAME_BYTES {
        let folders = fs::read_dir(place.parent().unwrap_or(&place)).into_iter().flatten().flatten();
        let start = head(&name, MAX_CLAUDE_NAME_BYTES);
        let matching = folders.filter(|folder| folder.file_name().to_string_lossy().starts_with(start));
        places.extend(matching.map(|folder| folder.path()));
    } else if place.exists() {
        places.push(place);
    }
    // Only Codex sorts its transcripts into folders. Below those of the others are their subagents'.
    let depth = if format == Format::Codex { MAX_FOLDER_DEPTH } else { 1 };
    places.into_iter().flat_map(move |place| files_below(&place, depth))
}

/// Whether a conversation from an agent's usual place is the workspace's.
///
/// Several paths can give one name of a folder: for Claude Code, all Chinese names of one length do.
fn belongs(source: &Source, paths: &Paths) -> bool {
    let format = source.header.format;
    let is_named_by_workspace = matches!(format, Format::ClaudeCode | Format::Pi);
    let Some(folder) = &source.header.folder else { return is_named_by_workspace };
    if is_workspace(folder, paths) {
        return true;
    }
    // A conversation that is filed under another name than its own folder's was moved there, along with its project.
    let workspace = paths.project_root().to_string_lossy();
    let names = [claude_folder_name(folder), claude_folder_name(&workspace)];
    is_named_by_workspace && head(&names[0], MAX_CLAUDE_NAME_BYTES) != head(&names[1], MAX_CLAUDE_NAME_BYTES)
}

fn is_workspace(folder: &str, paths: &Paths) -> bool {
    let folder = Path::new(folder);
    let workspace = paths.project_root();
    folder == workspace || (folder.is_absolute() && folder.real_path().is_ok_and(|real| real == workspace))
}

fn claude_folder_name(folder: &str) -> String {
    let name_of = |unit: u16| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).map_or('-', char::from);
    folder.encode_utf16().map(name_of).collect()
}

fn pi_folder_name(folder: &str) -> String {
    format!("--{}--", folder.strip_prefix('/').unwrap_or(folder).replace(['/', '\\', ':'], "-"))
}

/// Returns `None` if no agent that we know has written the file.
fn in_file(path: &Path) -> Result<Option<Vec<Source>>> {
    let read = || -> Result<_> {
        if opencode_database::is_database(path)? {
            return opencode_database::sources(path);
        }
        let Some(header) = formats::read_header(path)? else { return Ok(None) };
        let metadata = path.metadata()?;
        let modified = metadata.modified().ok().and_then(|time| jiff::Timestamp::try_from(time).ok());
        let modified = modified.map_or_else(now, jiff::Timestamp::as_millisecond);
        Ok(Some(vec![Source { path: path.to_owned(), is_in_database: false, header, bytes: metadata.len(), modified }]))
    };
    read().with_context(|| cannot_read(path))
}

/// Codex begins a new file under the same id when a thread is reverted, and the later file is the one that counts.
fn newest_of_each(mut sources: Vec<Source>) -> Vec<Source> {
    sources.compact_sort_by_key(|source| Reverse((source.header.started, source.modified, source.bytes)));
    let mut keys = HashSet::new();
    sources.retain(|source| !source.header.is_subagent && keys.insert(source.key()));
    sources
}

fn has_transcript_name(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.trim_end_matches(".zst").ends_with(".jsonl")
}

fn cannot_read(path: &Path) -> Message {
    msg!("agent-cannot-read", path = path.display())
}
