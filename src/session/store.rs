//! Manages a workspace's session files: finding, creating, forking, renaming and deleting them.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::log::{id_from_path, lock};
use super::log_reader::{SessionLogHeader, SessionLogLine, SessionLogReader};
use super::{SessionIndex, SessionLog, now, summary};
use crate::config::{Paths, files};
use crate::i18n::{Context, Message, msg};
use crate::protocol::{EntryBody, EntryId, EntryKind, ForkRecord, SessionSummary};
use crate::text::{format, one_line};

/// The id of a scheduled job's session has this in it, so that `--continue` can pass over such sessions.
const SCHEDULED_JOB_MARKER: &str = "-job";
const FORK_TITLE_SUFFIX: &str = " (fork)";

/// Which session the user has asked to work in.
#[derive(Clone, Debug, PartialEq)]
pub enum SessionSelector {
    New,
    Latest,
    /// An id, or any part of one that only one session has.
    ById(String),
}

impl SessionSelector {
    /// Returns the path of the selected session's log, or `None` if a new session is to be started.
    pub fn find_existing(&self, paths: &Paths, warnings: &mut Vec<Message>) -> Result<Option<PathBuf>> {
        match self {
            Self::New => Ok(None),
            Self::ById(id) => find(paths, id).map(Some),
            Self::Latest => {
                let latest = latest_log_path(paths);
                if latest.is_none() {
                    warnings.push(msg!("session-none-to-continue"));
                }
                Ok(latest)
            }
        }
    }
}

fn latest_log_path(paths: &Paths) -> Option<PathBuf> {
    let own_logs = log_paths(paths).filter(|path| !id_from_path(path).contains(SCHEDULED_JOB_MARKER));
    own_logs.max_by_key(|path| (path.metadata().and_then(|metadata| metadata.modified()).ok(), path.clone()))
}

/// Finds the log of the session that has this id, or else of the only session whose id contains it.
pub fn find(paths: &Paths, id: &str) -> Result<PathBuf> {
    let matches: Vec<_> = log_paths(paths).filter(|path| !id.is_empty() && id_from_path(path).contains(id)).collect();
    if let Some(exact) = matches.iter().find(|path| id_from_path(path) == id) {
        return Ok(exact.clone());
    }
    match matches.as_slice() {
        [only] => Ok(only.clone()),
        [] => bail!(msg!("session-not-found", id = id)),
        several => bail!(msg!("session-ambiguous-id", id = id, count = several.len())),
    }
}

pub fn open(paths: &Paths, id: &str, warnings: &mut Vec<Message>) -> Result<SessionLog> {
    SessionLog::open(find(paths, id)?, &paths.workspace, warnings)
}

pub fn create(paths: &Paths) -> SessionLog {
    SessionLog::new(log_path(paths, &new_id()), &paths.workspace)
}

pub fn create_for_scheduled_job(paths: &Paths, job: i64) -> SessionLog {
    let id = format!("{}{SCHEDULED_JOB_MARKER}{job}", new_id());
    SessionLog::new(log_path(paths, &id), &paths.workspace)
}

fn new_id() -> String {
    format!("{}-{:06x}", format::compact_timestamp(), fastrand::u32(..1 << 24))
}

pub fn log_path(paths: &Paths, id: &str) -> PathBuf {
    paths.sessions_dir().join(format!("{id}.jsonl"))
}

/// Makes a new session with the current branch of `source`.
pub fn fork(paths: &Paths, source: &SessionLog) -> Result<SessionLog> {
    ensure!(!source.entries().is_empty(), msg!("session-nothing-to-fork"));
    let mut copied_ids = HashSet::new();
    for (entry, is_needed) in source.entries().iter().zip(source.tree().needed_by_head()) {
        if is_needed {
            copied_ids.insert(entry.id);
        }
    }
    let contents = copy_lines(paths, source, &copied_ids)?;
    let path = log_path(paths, &new_id());
    files::write_private_atomically(&path, &contents)?;

    let mut log = SessionLog::open(path, &paths.workspace, &mut Vec::new())?;
    log.append(EntryBody::Fork(ForkRecord { session: source.id() }), now())?;
    copy_labels_from_other_branches(source, &copied_ids, &mut log)?;
    copy_marks_from_other_branches(source, &copied_ids, &mut log)?;
    let source_title = summary::from_log(source).title;
    let title = format!("{}{FORK_TITLE_SUFFIX}", source_title.trim_end_matches(FORK_TITLE_SUFFIX));
    log.append(EntryBody::Title { text: title }, now())?;
    Ok(log)
}

/// Returns the contents of a log with only these entries. Lines are copied as they are, so unknown entries survive.
fn copy_lines(paths: &Paths, source: &SessionLog, ids: &HashSet<EntryId>) -> Result<Vec<u8>> {
    let head_id = source.entries().last().map(|entry| entry.id);
    let mut contents = serde_json::to_vec(&SessionLogHeader::new(&paths.workspace.to_string_lossy()))?;
    contents.push(b'\n');
    let file = File::open(source.path())?;
    let mut reader = SessionLogReader::at_offset(&file, 0)?;
    while let Some(line) = reader.next()? {
        if let SessionLogLine::Entry(entry) = line
            && ids.contains(&entry.id)
            && Some(entry.id) <= head_id
        {
            contents.extend_from_slice(reader.line());
            contents.push(b'\n');
        }
    }
    Ok(contents)
}

/// A copied step may have been labelled while the session stood on another branch, where the label was then logged.
///
/// From the first such label on, all are logged again in order, so that the latest label of each step still wins.
fn copy_labels_from_other_branches(
    source: &SessionLog,
    copied_ids: &HashSet<EntryId>,
    fork: &mut SessionLog,
) -> Result<()> {
    let labels = source.entries().iter().filter(|entry| entry.kind() == EntryKind::Label);
    for entry in labels.skip_while(|entry| copied_ids.contains(&entry.id)) {
        if entry.as_label().is_some_and(|label| copied_ids.contains(&label.entry)) {
            fork.append(entry.body().clone(), entry.time)?;
        }
    }
    Ok(())
}

/// Marks of authorship hold on every branch. As with labels, the latest one of each path has to stay the latest.
fn copy_marks_from_other_branches(
    source: &SessionLog,
    copied_ids: &HashSet<EntryId>,
    fork: &mut SessionLog,
) -> Result<()> {
    let marks = source.entries().iter().filter(|entry| entry.kind() == EntryKind::Authorship);
    for entry in marks.skip_while(|entry| copied_ids.contains(&entry.id)) {
        fork.append(entry.body().clone(), entry.time)?;
    }
    Ok(())
}

pub fn rename(log: &mut SessionLog, title: &str) -> Result<()> {
    let text = one_line(title);
    ensure!(!text.is_empty(), msg!("session-empty-title"));
    ensure!(!log.entries().is_empty(), msg!("session-nothing-to-name"));
    let last_used = log.path().metadata().and_then(|metadata| metadata.modified());
    log.append(EntryBody::Title { text }, now())?;
    // Renaming a session does not count as using it, so it must not become the one that `--continue` opens.
    if let (Some(file), Ok(last_used)) = (log.clone_file_handle(), last_used) {
        let _ = file.set_modified(last_used);
    }
    Ok(())
}

/// Removes a session's log, its place in the index, and the saved files that no other session refers to.
pub fn delete(paths: &Paths, id: &str) -> Result<()> {
    let path = log_path(paths, id);
    let _lock = lock(&path)?;
    let deleted = SessionIndex::list(paths)?.into_iter().find(|session| session.id == id);
    fs::remove_file(&path).with_context(|| msg!("session-cannot-delete", path = path.display()))?;
    // Only a session that has been on the screen has this file.
    let _ = fs::remove_file(paths.session_state_file(id));
    // Only a session that was killed during a reply has this one.
    let _ = fs::remove_file(paths.unlogged_requests_file(id));
    let remaining = SessionIndex::list(paths)?;

    // A fork refers to the saved files of the sessions that it came from, and may have been the last to do so.
    let origins = deleted.map(|session| session.origins).unwrap_or_default();
    for origin in &origins {
        delete_files_if_unused(paths, origin, &remaining);
    }
    delete_files_if_unused(paths, id, &remaining);
    Ok(())
}

fn delete_files_if_unused(paths: &Paths, id: &str, sessions: &[SessionSummary]) {
    // The id may have been read from a log, so it must not be able to name another folder.
    let is_plain_name = Path::new(id).file_name().is_some_and(|name| name == id);
    let is_used = sessions.iter().any(|session| session.id == id || session.origins.iter().any(|origin| origin == id));
    if is_plain_name && !is_used {
        // Failures are ignored, because most sessions have neither folder.
        let _ = fs::remove_dir_all(paths.tool_outputs_dir().join(id));
        let _ = files::remove_folder(&paths.isolated_copies_dir(id));
    }
}

/// The logs of this workspace's sessions, in no particular order.
pub fn log_paths(paths: &Paths) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(paths.sessions_dir()).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|extension| extension == "jsonl"))
}
