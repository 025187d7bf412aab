//! Works out what has changed in a copy since it was made.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Result, ensure};
use ignore::WalkBuilder;

use super::source::is_cache_folder;
use super::{MAX_BYTES, MAX_FILES, PathContent, PrivateCopy};
use crate::config::ignore_rules::IgnoreRules;
use crate::i18n::msg;
use crate::platform::FileFingerprint;
use crate::sorting::CompactCollect;

/// A path that differs from what it was when the copy was made. A link's target is as it would be in the source.
pub struct CopyChange {
    pub path: PathBuf,
    pub before: PathContent,
    pub after: PathContent,
}

impl PrivateCopy {
    /// Gives the changes in the order of their paths. An ignored file counts only if it is among `named_files`.
    pub fn changes(&self, named_files: Vec<PathBuf>) -> Result<impl Iterator<Item = Result<CopyChange>>> {
        self.changes_since(named_files, i64::MIN)
    }

    /// As [`Self::changes`], without reading the copied files that were last touched before this Unix millisecond.
    pub fn changes_since(
        &self,
        named_files: Vec<PathBuf>,
        time_ms: i64,
    ) -> Result<impl Iterator<Item = Result<CopyChange>>> {
        let root = self.folder.paths.workspace_on_disk();
        let mut paths = self.paths_to_compare(named_files)?;
        paths.retain(|path| {
            let touched_ms = FileFingerprint::of(&root.join(path)).map(|found| found.changed_ms());
            !(self.baseline.contains(path) && touched_ms.is_ok_and(|touched_ms| touched_ms < time_ms))
        });
        Ok(paths.into_iter().filter_map(|path| self.change_of(path).transpose()))
    }

    /// The copy's folders, without those inside what is mounted among them.
    pub fn folders(&self) -> impl Iterator<Item = PathBuf> {
        let root = self.files_dir();
        let mut walk = WalkBuilder::new(&root);
        walk.standard_filters(false);
        walk.filter_entry(|entry| entry.file_name() != ".git" && entry.file_type().is_some_and(|kind| kind.is_dir()));
        walk.build().flatten().filter_map(move |entry| Some(entry.path().strip_prefix(&root).ok()?.to_owned()))
    }

    fn paths_to_compare(&self, named_files: Vec<PathBuf>) -> Result<BTreeSet<PathBuf>> {
        let files_dir = self.files_dir();
        let source = self.request.source.paths.workspace_on_disk();
        let mut source_rules = IgnoreRules::of_project(&source);
        let provided: HashSet<&Path> = self.manifest.provided.iter().map(|path| &**path).collect();
        // The whole baseline is compared, so an ignore rule that was added in the copy cannot hide a change.
        let mut all: BTreeSet<_> =
            self.baseline.entries().into_iter().map(|(path, _)| path.to_path_buf()).compact_collect();
        for path in
            list_files(&files_dir, |walk| walk.hidden(false).parents(false).git_global(false).require_git(false))
        {
            let is_ignored = path.ancestors().any(|above| provided.contains(above) || is_cache_folder(above));
            if !is_ignored && !all.contains(&path) && !source_rules.is_ignored(&source.join(&path)) {
                all.insert(path);
            }
        }
        all.extend(named_files);
        let bytes: u64 =
            all.iter().flat_map(|path| files_dir.join(path).symlink_metadata()).map(|file| file.len()).sum();
        ensure!(
            all.len() <= 2 * MAX_FILES && bytes <= 2 * MAX_BYTES,
            msg!("copy-grew-too-large", path = files_dir.display())
        );
        Ok(all)
    }

    fn change_of(&self, path: PathBuf) -> Result<Option<CopyChange>> {
        let before = match self.baseline.read(&path)? {
            Some(content) => content,
            None => self.ignored_original(&path)?,
        };
        let after = PathContent::read_snapshot(&self.folder.paths.workspace_on_disk(), &path)?;
        let change = CopyChange { path, before: self.as_in_source(before), after: self.as_in_source(after) };
        Ok((change.before != change.after).then_some(change))
    }

    /// Ignored files are not in the baseline, so the source's own stands in. One that has changed there since the copy
    /// was made counts as absent, which makes it a conflict when the change is applied.
    fn ignored_original(&self, path: &Path) -> Result<PathContent> {
        let source = self.request.source.paths.workspace_on_disk();
        let created = UNIX_EPOCH + Duration::from_millis(self.manifest.created_ms.unsigned_abs());
        let modified = source.join(path).symlink_metadata().and_then(|metadata| metadata.modified());
        let is_as_provided = modified.is_ok_and(|modified| modified <= created)
            && self.manifest.provided.iter().any(|provided| path.starts_with(provided))
            && !self.request.gate.is_path_hidden(&source.join(path));
        Ok(if is_as_provided { PathContent::read_snapshot(&source, path)? } else { PathContent::Absent })
    }

    fn as_in_source(&self, mut content: PathContent) -> PathContent {
        if let PathContent::Symlink(target) = &mut content
            && let Ok(inside) = target.strip_prefix(self.files_dir())
        {
            *target = self.request.source.paths.workspace.join(inside);
        }
        content
    }
}

/// Lists files and links, relative to `root`. `set_filters` says which ignore rules hold.
pub(super) fn list_files(
    root: &Path,
    set_filters: fn(&mut WalkBuilder) -> &mut WalkBuilder,
) -> impl Iterator<Item = PathBuf> {
    let walk = set_filters(&mut WalkBuilder::new(root)).filter_entry(|entry| entry.file_name() != ".git").build();
    let files =
        walk.flatten().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file() || kind.is_symlink()));
    files.filter_map(move |entry| Some(entry.path().strip_prefix(root).ok()?.to_owned()))
}
