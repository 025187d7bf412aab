//! Makes sessions of other agents' conversations. It only reads their files, asks no model, and logs no usage.
//!
//! `sources` finds the conversations, a parser in `formats` turns the records of one into a `Transcript`, `steps`
//! arranges that as a tree, and `writer` logs the tree.

mod content;
mod formats;
mod opencode_database;
mod progress;
mod records;
mod sources;
mod steps;
#[cfg(test)]
mod tests;
mod transcript;
mod writer;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::content::ContentStore;
use self::progress::Progress;
use self::sources::Source;
use self::transcript::Transcript;
use crate::config::{Paths, files};
use crate::i18n::{Context, Message, msg};
use crate::process::run_blocking;
use crate::protocol::{PeerItem, PeerItemKind};
use crate::session::{self, BulkLogWriter};
use crate::text::redact::Secrets;
use crate::text::{format, head};

const FOLDER_KEY_BYTES: usize = 4;
const MAX_FOLDERS_NAMED: usize = 3;

pub struct Importer {
    pub paths: Paths,
    pub secrets: Secrets,
    pub cancel: CancellationToken,
}

#[derive(Default)]
pub struct ImportReport {
    /// The sessions of all the conversations that were found, the newest first.
    pub sessions: Vec<ImportedSession>,
    /// The number of conversations that could not be imported. A warning names each.
    pub failed: usize,
    pub was_stopped: bool,
    pub warnings: Vec<Message>,
}

pub struct ImportedSession {
    pub id: String,
    /// It is `None` if an earlier import made the session, which is then left as it is.
    pub new_title: Option<String>,
}

impl Importer {
    /// Imports a file or a folder, or without a path this folder's conversations from where each agent keeps them.
    pub async fn run(self, path: Option<PathBuf>, show_progress: impl Fn(Message)) -> Result<ImportReport> {
        let (sender, mut percent) = watch::channel(0);
        let mut work = std::pin::pin!(run_blocking(move || self.import(path.as_deref(), sender)));
        loop {
            tokio::select! {
                biased;
                Ok(()) = percent.changed() => {
                    let done = *percent.borrow_and_update();
                    show_progress(format::progress_bar(msg!("import-busy"), done, 100));
                }
                report = &mut work => return report,
            }
        }
    }

    fn import(&self, path: Option<&Path>, percent: watch::Sender<u64>) -> Result<ImportReport> {
        let mut report = ImportReport::default();
        let sources = match path {
            Some(path) => sources::at(path, &self.cancel, &mut report.warnings)?,
            None => sources::of_folder(&self.paths, &self.cancel, &mut report.warnings),
        };
        report.was_stopped = self.cancel.is_cancelled();
        if sources.is_empty() || report.was_stopped {
            return Ok(report);
        }
        // One import at a time uses the draft, and no two make a session of the same conversation.
        let lock_path = self.work_dir().join("lock");
        let lock =
            files::try_lock(&lock_path).with_context(|| msg!("agent-cannot-open", path = lock_path.display()))?;
        let _lock = lock.with_context(|| msg!("import-already-running"))?;

        let existing = imported_sessions(&self.paths);
        let new_sources = sources.iter().filter(|source| !existing.contains_key(&source.key()));
        let mut progress = Progress::new(new_sources.map(|source| source.bytes).sum(), percent, self.cancel.clone());
        let codex_titles = formats::codex::titles(&self.paths);
        let mut other_folders = Vec::new();
        for source in &sources {
            if let Some(id) = existing.get(&source.key()) {
                report.sessions.push(ImportedSession { id: id.clone(), new_title: None });
                continue;
            }
            progress.begin_source(source.bytes);
            // Some files are shared by all folders and named by a session's id, so each folder needs an id of its own.
            let id = format!("{}-{}", source.key(), head(&self.paths.workspace_key(), FOLDER_KEY_BYTES));
            let title = codex_titles.get(&source.header.id);
            match self.import_one(source, &id, title, &progress, &mut report.warnings) {
                Ok(Some(title)) => {
                    report.sessions.push(ImportedSession { id, new_title: Some(title) });
                    other_folders.extend(source.header.folder.iter().filter(|_| !source.may_be_of(&self.paths)));
                }
                Ok(None) => {}
                Err(error) => {
                    let _ = files::remove_folder(&self.paths.tool_outputs_dir().join(&id));
                    if self.cancel.is_cancelled() {
                        report.was_stopped = true;
                        break;
                    }
                    report.failed += 1;
                    report.warnings.push(msg!("import-cannot-import", path = source.name()).because(&error));
                }
            }
        }
        other_folders.sort();
        other_folders.dedup();
        if !other_folders.is_empty() {
            let folders = format::truncated_list(other_folders.into_iter().cloned(), MAX_FOLDERS_NAMED);
            report.warnings.push(msg!("import-from-other-folders", folders = folders));
        }
        if let Some(path) = path {
            let has_outcome = !report.sessions.is_empty() || report.failed > 0 || report.was_stopped;
            ensure!(has_outcome, msg!("import-no-messages", path = path.display()));
        }
        Ok(report)
    }

    /// Returns the new session's title, or `None` if nothing was said in the conversation.
    fn import_one(
        &self,
        source: &Source,
        id: &str,
        known_title: Option<&String>,
        progress: &Progress,
        warnings: &mut Vec<Message>,
    ) -> Result<Option<String>> {
        let store = ContentStore::new(self.work_dir(), self.paths.tool_outputs_dir().join(id));
        let mut transcript = Transcript::new(store, source.modified);
        formats::read(source, &mut transcript, progress, warnings)?;
        if !transcript.has_message {
            return Ok(None);
        }
        if let Some(title) = known_title {
            transcript.title.clone_from(title);
        }
        if transcript.store.lost_attachments > 0 {
            let count = transcript.store.lost_attachments;
            warnings.push(msg!("import-lost-attachments", path = source.name(), count = count));
        }
        let log = BulkLogWriter::create(self.work_dir().join("draft"), &self.paths, self.secrets.clone())?;
        let path = session::log_path(&self.paths, id);
        writer::write(transcript, source.header.format, log, &path, &self.secrets, progress).map(Some)
    }

    fn work_dir(&self) -> PathBuf {
        self.paths.project_data_dir().join("import")
    }
}

impl ImportReport {
    pub fn summary(&self) -> Message {
        let imported = self.sessions.iter().filter(|session| session.new_title.is_some()).count();
        let existing = self.sessions.len() - imported;
        if self.was_stopped {
            return msg!("import-stopped", count = imported);
        }
        if self.sessions.is_empty() && self.failed == 0 {
            return msg!("import-none-found");
        }
        let mut sentences = vec![msg!("import-done", count = imported)];
        if existing > 0 {
            sentences.push(msg!("import-existing", count = existing));
        }
        if self.failed > 0 {
            sentences.push(msg!("import-failed", count = self.failed));
        }
        Message::sentences(sentences)
    }
}

/// An item for each agent that has conversations of this folder. It reads each only up to its first message.
pub fn peer_items(paths: &Paths) -> Vec<PeerItem> {
    let existing = imported_sessions(paths);
    let mut counts: BTreeMap<_, (usize, usize)> = BTreeMap::new();
    for source in sources::of_folder(paths, &CancellationToken::new(), &mut Vec::new()) {
        let is_imported = existing.contains_key(&source.key());
        if is_imported || formats::has_message(&source) {
            let (total, waiting) = counts.entry(source.header.format).or_default();
            *total += 1;
            *waiting += usize::from(!is_imported);
        }
    }
    let mut items = Vec::new();
    for (format, (total, waiting)) in counts {
        items.push(PeerItem {
            agent: format.agent(),
            kind: PeerItemKind::Conversations,
            label: msg!("import-conversations", count = total),
            file: sources::usual_place(format, paths),
            unused_because: (waiting > 0).then(|| msg!("import-not-yet", count = waiting)),
        });
    }
    items
}

/// The id of each session, by the [`Source::key`] that it would have been imported under.
fn imported_sessions(paths: &Paths) -> HashMap<String, String> {
    let mut sessions = HashMap::new();
    for path in session::log_paths(paths) {
        let id = session::id_from_path(&path);
        if let Some((key, _)) = id.rsplit_once('-') {
            sessions.insert(key.to_owned(), id.clone());
        }
    }
    sessions
}
