//! Walks an index's roots and finds how they differ from it. It reads no document and changes nothing.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use ignore::gitignore::gitconfig_excludes_path;
use tokio_util::sync::CancellationToken;

use super::records::PathMark;
use super::snapshot::Snapshot;
use crate::config::Settings;
use crate::config::ignore_rules::{self, IgnoreRules};
use crate::i18n::{Message, msg};
use crate::knowledge::index::{IndexedSource, SearchIndex};
use crate::knowledge::workspace_relative_path;
use crate::platform::{FileDetails, FileFingerprint};
use crate::policy::PermissionGate;
use crate::process::lock;
use crate::sorting::CompactSort;

/// Files with these extensions are left out of a folder without being reported as skipped.
const NON_DOCUMENT_EXTENSIONS: &str =
    "png jpg jpeg gif webp ico bmp svg mp3 mp4 mov wav woff woff2 ttf otf o a so pyc class lock";

/// Why files are scanned, which decides what is trusted and what may be removed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScanPurpose {
    /// The user asked for it. Every file is compared by its content, and a root that is gone is removed.
    Ingest,
    /// Nobody asked, so fingerprints are trusted and every root stays.
    Refresh,
    /// A refresh that somebody is waiting for.
    QuickRefresh,
}

/// What a scan, and the update after it, work with.
pub struct Scan<'a> {
    pub index: &'a SearchIndex,
    pub settings: &'a Settings,
    pub gate: &'a Arc<PermissionGate>,
    pub cancel: &'a CancellationToken,
    pub purpose: ScanPurpose,
}

/// A file that is new, or may have changed.
pub struct FileToRead {
    pub path: PathBuf,
    /// `None` if the file changed too lately for its fingerprint to be relied on.
    pub fingerprint: Option<i64>,
    pub known: Option<IndexedSource>,
    /// Whether the last attempt to ingest it failed, and it is not known to have changed since.
    pub has_failed: bool,
}

/// How the files differ from the index.
pub struct Differences {
    pub to_read: Vec<FileToRead>,
    /// The sources whose files are deleted, or no longer to be ingested.
    pub gone: Vec<IndexedSource>,
    /// Files that were skipped earlier, and are gone too.
    pub gone_skipped: Vec<String>,
    pub gone_roots: Vec<PathBuf>,
    /// What could not be looked into, and why.
    pub problems: Vec<(PathBuf, Message)>,
    pub marks: Vec<(PathMark, PathBuf)>,
    pub snapshot: Snapshot,
}

/// A scan in progress.
struct Walk<'a> {
    scan: &'a Scan<'a>,
    roots: &'a [PathBuf],
    /// The sources and the skipped files under the roots that have not been met yet.
    unmet_sources: HashMap<String, IndexedSource>,
    unmet_skipped: HashMap<String, Option<i64>>,
    met: HashSet<PathBuf>,
    forgotten: Arc<HashSet<PathBuf>>,
    denied: HashSet<PathBuf>,
    unplugged: Vec<PathBuf>,
    /// Sources at or inside these stay, though they are not met. Each has the mark that it then gets, if any.
    kept: HashMap<PathBuf, Option<PathMark>>,
    found: Differences,
}

impl Scan<'_> {
    /// Returns `None` if it was cancelled.
    pub fn find_differences(&self, roots: &[PathBuf]) -> Result<Option<Differences>> {
        let mut unmet_sources = HashMap::new();
        for root in roots {
            self.index.for_each_source(&root.to_string_lossy(), |source| {
                unmet_sources.insert(source.path.clone(), source);
            })?;
        }
        let mut unmet_skipped = self.index.skipped_files()?;
        unmet_skipped.retain(|path, _| roots.iter().any(|root| Path::new(path).starts_with(root)));
        let mut walk = Walk {
            scan: self,
            roots,
            unmet_sources,
            unmet_skipped,
            met: HashSet::new(),
            denied: HashSet::new(),
            forgotten: self.index.coverage()?.forgotten.into(),
            unplugged: self.index.marked(PathMark::Drive)?.into_iter().filter(|path| is_unplugged(path)).collect(),
            kept: HashMap::new(),
            found: Differences {
                to_read: Vec::new(),
                gone: Vec::new(),
                gone_skipped: Vec::new(),
                gone_roots: Vec::new(),
                problems: Vec::new(),
                marks: Vec::new(),
                snapshot: Snapshot::begin(),
            },
        };
        for root in roots {
            walk.visit_root(root)?;
        }
        Ok(if self.cancel.is_cancelled() { None } else { Some(walk.finish()) })
    }

    pub fn display_path(&self, path: &Path) -> String {
        workspace_relative_path(path, &self.settings.paths.workspace)
    }

    /// Personal documents are treated alike from every folder, so none of them counts as being in the workspace.
    fn is_in_workspace(&self, path: &Path) -> bool {
        !self.index.collection.is_personal() && path.starts_with(&self.settings.paths.workspace)
    }

    /// A session's rules may not last, and one folder's rules do not speak for the others.
    fn keeps_denied_files(&self) -> bool {
        self.purpose != ScanPurpose::Ingest || self.index.collection.is_personal()
    }
}

impl Walk<'_> {
    fn visit_root(&mut self, root: &Path) -> Result<()> {
        let fingerprint = self.found.snapshot.watch_alone(root);
        if self.scan.gate.is_path_hidden(root) {
            self.pass_denied(root.to_owned());
            if !self.scan.keeps_denied_files() {
                self.found.gone_roots.push(root.to_owned());
            }
        } else if self.unplugged.iter().any(|drive| root.starts_with(drive)) {
            self.cannot_reach(root, msg!("knowledge-drive-missing"));
        } else if root.ancestors().any(Path::is_symlink) {
            // The rules were checked against the place that the path led to when it was ingested.
            self.cannot_reach(root, msg!("knowledge-now-a-link"));
        } else {
            match fingerprint {
                Ok(fingerprint) if fingerprint.is_folder() => self.visit_root_folder(root),
                Ok(fingerprint) => self.visit_file(root, &fingerprint),
                Err(error) if error.leads_nowhere() => self.visit_absent_root(root)?,
                Err(error) => self.cannot_reach(root, std::io::Error::from(error).into()),
            }
        }
        Ok(())
    }

    fn visit_absent_root(&mut self, root: &Path) -> Result<()> {
        let is_outside = !self.scan.is_in_workspace(root);
        let was_file = self.scan.index.find_source(&root.to_string_lossy())?.is_some();
        // The root around it then shows whether it was deleted or is out of reach.
        let is_nested = self.roots.iter().any(|other| other != root && root.starts_with(other));
        if is_outside && !is_nested && root.parent().is_some_and(|parent| !parent.exists()) {
            self.cannot_reach(root, msg!("knowledge-drive-missing"));
        } else if self.scan.purpose == ScanPurpose::Ingest {
            self.found.gone_roots.push(root.to_owned());
        } else if !was_file && !is_nested {
            self.kept.insert(root.to_owned(), Some(if is_outside { PathMark::Unreachable } else { PathMark::Missing }));
        }
        Ok(())
    }

    fn visit_root_folder(&mut self, root: &Path) {
        let is_in_workspace = self.scan.is_in_workspace(root);
        if !is_in_workspace && self.scan.purpose != ScanPurpose::Ingest && is_empty_folder(root) {
            self.kept.insert(root.to_owned(), Some(PathMark::Missing));
            return;
        }
        self.watch_rules_above(root);
        let denied = Arc::new(Mutex::new(Vec::new()));
        let is_left_out = {
            let gate = self.scan.gate.clone();
            let forgotten = self.forgotten.clone();
            let denied = denied.clone();
            move |path: &Path| {
                let is_denied = gate.is_path_hidden(path);
                if is_denied {
                    lock(&denied).push(path.to_owned());
                }
                is_denied || forgotten.contains(path)
            }
        };
        let rules =
            IgnoreRules::for_search(if is_in_workspace { &self.scan.settings.paths.workspace } else { root }, root);
        for entry in rules.walk(root, is_left_out).hidden(true).build() {
            if self.scan.cancel.is_cancelled() {
                return;
            }
            match entry {
                Ok(entry) => self.visit_entry(&entry),
                Err(error) => self.report_walk_error(root, &error),
            }
        }
        for path in std::mem::take(&mut *lock(&denied)) {
            self.pass_denied(path);
        }
    }

    /// A change to any of these files may change what is ignored under `root`. They need not exist yet.
    fn watch_rules_above(&mut self, root: &Path) {
        let mut rule_files = Vec::from_iter(gitconfig_excludes_path());
        for folder in root.ancestors() {
            rule_files.extend(ignore_rules::FILE_NAMES.map(|name| folder.join(name)));
            rule_files.push(folder.join(".git/info/exclude"));
        }
        for path in rule_files {
            let _ = self.found.snapshot.watch_alone(&path);
        }
    }

    fn visit_entry(&mut self, entry: &ignore::DirEntry) {
        let path = entry.path();
        if entry.depth() == 0 {
            self.found.marks.extend(path.ancestors().find(|above| is_mount_point(above)).map(drive_mark));
            return;
        }
        let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
        if !is_folder && (entry.path_is_symlink() || !may_be_document(path)) {
            return;
        }
        match self.found.snapshot.watch(path) {
            Ok(_) if is_folder => self.visit_folder(path),
            Ok(fingerprint) => self.visit_file(path, &fingerprint),
            Err(error) if error.is_not_found() => {}
            Err(error) => self.cannot_reach(path, std::io::Error::from(error).into()),
        }
    }

    fn visit_folder(&mut self, folder: &Path) {
        if self.unplugged.iter().any(|drive| drive == folder) {
            self.kept.insert(folder.to_owned(), Some(PathMark::Unreachable));
        } else if is_mount_point(folder) {
            self.found.marks.push(drive_mark(folder));
        }
        for rule_file in ignore_rules::FILE_NAMES.map(|name| folder.join(name)) {
            // One that is made later changes the folder's fingerprint.
            if rule_file.exists() {
                let _ = self.found.snapshot.watch(&rule_file);
            }
        }
    }

    fn visit_file(&mut self, path: &Path, fingerprint: &FileFingerprint) {
        if !self.met.insert(path.to_owned()) {
            return;
        }
        let stored_path = path.to_string_lossy();
        let known = self.unmet_sources.remove(&*stored_path);
        let skipped_with = self.unmet_skipped.remove(&*stored_path);
        let digest = Some(fingerprint.digest());
        if self.scan.purpose != ScanPurpose::Ingest {
            if skipped_with == Some(digest) {
                if known.is_some() {
                    self.found.marks.push((PathMark::Unreachable, path.to_owned()));
                }
                return;
            }
            if known.as_ref().is_some_and(|known| known.fingerprint == digest) {
                return;
            }
        }
        self.found.to_read.push(FileToRead {
            path: path.to_owned(),
            fingerprint: self.found.snapshot.reliable_digest(fingerprint),
            known,
            has_failed: skipped_with == Some(None),
        });
    }

    fn report_walk_error(&mut self, root: &Path, error: &ignore::Error) {
        let path = path_of_error(error).unwrap_or(root);
        // A change of permissions shows in a fingerprint, but the end of any other failure does not.
        if error.io_error().is_none_or(|error| error.kind() != ErrorKind::PermissionDenied) {
            self.found.snapshot.distrust();
        }
        // The walker keeps only the English text of the system's error, which could not be translated.
        let reason = match fs::read_dir(path) {
            Err(cause) => cause.into(),
            Ok(_) => Message::verbatim(error.to_string()),
        };
        self.cannot_reach(path, reason);
    }

    fn cannot_reach(&mut self, path: &Path, reason: Message) {
        if self.kept.insert(path.to_owned(), Some(PathMark::Unreachable)).is_none() {
            self.found.problems.push((path.to_owned(), reason));
        }
    }

    fn pass_denied(&mut self, path: PathBuf) {
        if self.scan.keeps_denied_files() {
            self.kept.insert(path.clone(), None);
        }
        self.denied.insert(path.clone());
        self.found.snapshot.add_denied(path);
    }

    fn finish(mut self) -> Differences {
        // The folder that a drive is mounted on may vanish with it.
        for drive in self.unplugged.into_iter().filter(|drive| !drive.exists()) {
            if !drive.ancestors().any(|above| self.kept.contains_key(above)) {
                self.kept.insert(drive, Some(PathMark::Unreachable));
            }
        }
        let mut marks = HashMap::new();
        for source in self.unmet_sources.into_values() {
            match Path::new(&source.path).ancestors().find_map(|above| self.kept.get_key_value(above)) {
                Some((path, Some(mark))) => _ = marks.insert(path.clone(), *mark),
                Some((path, None)) => _ = self.denied.remove(path),
                None => self.found.gone.push(source),
            }
        }
        self.found.marks.extend(marks.into_iter().map(|(path, mark)| (mark, path)));
        if self.scan.purpose == ScanPurpose::Ingest {
            // A search from a session or a folder without the rule must not read what the user meant to leave out.
            self.found.marks.extend(self.denied.into_iter().map(|path| (PathMark::Forgotten, path)));
        }
        self.found.gone_skipped = self.unmet_skipped.into_keys().collect();
        // Old text misleads more than a missing file does, so it is replaced first if time runs short.
        self.found.to_read.compact_sort_by_key(|file| file.known.is_none());
        self.found
    }
}

/// Whether an office program keeps this file beside a document only while that is open.
pub fn is_lock_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("~$") || name.starts_with(".~") || (name.starts_with('~') && name.to_lowercase().ends_with(".tmp"))
}

/// Other files are read only if they were named themselves, not if found in a folder.
fn may_be_document(path: &Path) -> bool {
    let is_non_document = path
        .extension()
        .is_some_and(|extension| NON_DOCUMENT_EXTENSIONS.split(' ').any(|known| extension.eq_ignore_ascii_case(known)));
    !is_non_document && !is_lock_file(path)
}

fn path_of_error(error: &ignore::Error) -> Option<&Path> {
    match error {
        ignore::Error::WithPath { path, .. } => Some(path),
        ignore::Error::WithDepth { err, .. } => path_of_error(err),
        _ => None,
    }
}

fn drive_mark(path: &Path) -> (PathMark, PathBuf) {
    (PathMark::Drive, path.to_owned())
}

fn is_mount_point(folder: &Path) -> bool {
    let device = |path: &Path| FileDetails::at(path).ok().map(|details| details.id.device);
    device(folder).zip(folder.parent().and_then(device)).is_some_and(|(own, parents)| own != parents)
}

/// An unplugged drive leaves an empty folder where it was mounted, or none.
fn is_unplugged(drive: &Path) -> bool {
    !drive.exists() || (!is_mount_point(drive) && is_empty_folder(drive))
}

fn is_empty_folder(folder: &Path) -> bool {
    fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none())
}
