//! Copies files and links from the source into a copy, on several threads. Each file is read once.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use anyhow::{Result, ensure};

use super::baseline::Baseline;
use super::manifest::CopyKind;
use super::source::{FileTree, SourceEntry, SourceEntryKind};
use super::{CopyRequest, PathContent, virtual_env};
use crate::i18n::{Context, msg};
use crate::platform;

const MAX_THREADS: usize = 8;
/// A thread takes this many neighbours at a time, so that threads seldom wait for each other in one folder.
const FILES_PER_BATCH: usize = 128;

/// Whether the file system can share the source's blocks with the copy. It is tried with one file.
pub fn can_clone(request: &CopyRequest, project: &FileTree) -> bool {
    let is_sample = |entry: &&SourceEntry| entry.kind == SourceEntryKind::File && entry.bytes > 0;
    let Some(sample) = project.files.iter().find(is_sample) else { return false };
    let clone = request.storage.join("clone-probe");
    let can_clone = reflink_copy::reflink(request.source.paths.workspace_on_disk().join(&sample.path), &clone).is_ok();
    let _ = fs::remove_file(clone);
    can_clone
}

pub struct FileCopier<'a> {
    request: &'a CopyRequest,
    kind: CopyKind,
    from_root: PathBuf,
    to_root: PathBuf,
    /// The permissions that the umask lets a new file have. Most files need no others, which saves a call for each.
    creatable_mode: u32,
}

impl<'a> FileCopier<'a> {
    pub fn new(request: &'a CopyRequest, kind: CopyKind) -> Self {
        let to_root = request.files_dir();
        let creatable_mode = to_root.metadata().map_or(0, |metadata| platform::mode_of(&metadata) & 0o777);
        Self { request, kind, from_root: request.source.paths.workspace_on_disk(), to_root, creatable_mode }
    }

    /// The copy and the baseline get the same bytes, even if the user is saving the file.
    pub fn copy_project(&self, tree: &FileTree, baseline: &Baseline) -> Result<()> {
        self.copy_tree(tree, |entry| {
            if entry.kind == SourceEntryKind::Link {
                return baseline.set(&entry.path, &PathContent::Symlink(self.copy_link(&entry.path)?));
            }
            self.copy_file(&entry.path, |original, metadata, copy| {
                let mode = platform::mode_of(metadata);
                baseline.add_file(&entry.path, original, metadata.len(), mode, |bytes| copy.write_all(bytes))
            })
        })
    }

    pub fn copy_ignored(&self, tree: &FileTree) -> Result<()> {
        self.copy_tree(tree, |entry| match self.copy_ignored_entry(entry) {
            // A command in the source could not read it either.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
            outcome => outcome,
        })
    }

    fn copy_ignored_entry(&self, entry: &SourceEntry) -> io::Result<()> {
        if entry.kind == SourceEntryKind::Link {
            return self.copy_link(&entry.path).map(drop);
        }
        if self.kind != CopyKind::Cloned {
            return self.copy_file(&entry.path, |original, _, copy| io::copy(original, copy).map(drop));
        }
        let original = self.from_root.join(&entry.path);
        let clone = self.to_root.join(&entry.path);
        reflink_copy::reflink_or_copy(&original, &clone)?;
        platform::set_modified(&clone, original.metadata()?.modified()?)?;
        virtual_env::retarget(&original, &clone, &self.request.source.paths.workspace, &self.to_root)
    }

    fn copy_tree(&self, tree: &FileTree, copy: impl Fn(&SourceEntry) -> io::Result<()> + Sync) -> Result<()> {
        for folder in &tree.folders {
            ensure!(!self.request.cancel.is_cancelled(), msg!("copy-stopped"));
            fs::create_dir_all(self.to_root.join(folder)).with_context(|| folder.display().to_string())?;
        }
        for_each_in_parallel(&tree.files, |entry| {
            ensure!(!self.request.cancel.is_cancelled(), msg!("copy-stopped"));
            match copy(entry) {
                // It has been deleted since it was listed.
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                outcome => outcome.with_context(|| entry.path.display().to_string()),
            }
        })
    }

    /// The copy keeps the file's time, so that what has been built from it does not look out of date.
    fn copy_file(
        &self,
        path: &Path,
        copy_content: impl FnOnce(&mut File, &Metadata, &mut File) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut original = platform::open_unless_link(&self.from_root.join(path))?;
        let metadata = original.metadata()?;
        let mode = platform::mode_of(&metadata);
        let mut copy = platform::creation_options(mode).write(true).create_new(true).open(self.to_root.join(path))?;
        copy_content(&mut original, &metadata, &mut copy)?;
        if mode & !self.creatable_mode != 0 {
            platform::set_file_mode(&copy, mode)?;
        }
        copy.set_modified(metadata.modified()?)
    }

    /// Returns the target that the link has in the copy.
    fn copy_link(&self, link: &Path) -> io::Result<PathBuf> {
        let mut target = fs::read_link(self.from_root.join(link))?;
        if self.kind != CopyKind::Mounted {
            target = self.retarget_link(link, target);
        }
        platform::symlink(&target, self.to_root.join(link))?;
        Ok(target)
    }

    /// Keeps a link leading to the same thing, or to its copy if that thing is in the source.
    fn retarget_link(&self, link: &Path, target: PathBuf) -> PathBuf {
        let source = &self.request.source.paths.workspace;
        if let Ok(inside) = target.strip_prefix(source) {
            return self.to_root.join(inside);
        }
        let depth = link.components().count() - 1;
        let steps_up = target.components().take_while(|part| *part == Component::ParentDir).count();
        if steps_up > depth { source.join(link.parent().unwrap_or(link)).join(target) } else { target }
    }
}

fn for_each_in_parallel<T: Sync>(items: &[T], work: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    let batches: Vec<_> = items.chunks(FILES_PER_BATCH).collect();
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS).min(batches.len());
    let next_batch = AtomicUsize::new(0);
    let work_until_done = || -> Result<()> {
        while let Some(batch) = batches.get(next_batch.fetch_add(1, Ordering::Relaxed)) {
            // A failure leaves no batch for the other threads.
            batch.iter().try_for_each(&work).inspect_err(|_| next_batch.store(batches.len(), Ordering::Relaxed))?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        // If a thread cannot be started, the others do its share.
        let workers: Vec<_> =
            (1..threads).filter_map(|_| thread::Builder::new().spawn_scoped(scope, work_until_done).ok()).collect();
        let mut outcome = work_until_done();
        for worker in workers {
            outcome = outcome.and(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        outcome
    })
}
