//! Turns file changes into diffs for people to read, using the contents in the checkpoint store.

use std::collections::HashMap;

use super::CheckpointManager;
use super::net_changes::NetFileChanges;
use crate::i18n::{Message, msg};
use crate::protocol::{ContentId, FileChange, FileDiff, FileEffect, FileState, RawPath};
use crate::session::TreeRoute;
use crate::text::encoding::Charset;
use crate::text::redact::Secrets;
use crate::text::{diff, format, head};

/// Past either of these two limits, files are listed without their diffs so that a preview stays quick.
const MAX_DIFFS: usize = 200;
const MAX_DIFFED_BYTES: usize = 4 << 20;
const MAX_PATCH_BYTES: usize = 256 << 10;

/// Contents that are only in memory, such as the result of a merge that has not been confirmed.
pub(super) type UnstoredContents = HashMap<ContentId, Vec<u8>>;

impl CheckpointManager {
    /// Returns what a route does to files according to the log, whatever is on the disk now.
    pub fn diffs_along(&mut self, route: &TreeRoute, secrets: &Secrets) -> Vec<FileDiff> {
        let mut changes = Vec::new();
        for (path, transition) in NetFileChanges::for_review(route).transitions {
            if transition.from != transition.to && transition.from.skip().is_none() {
                changes.push(FileChange { path, before: transition.from, after: transition.to });
            }
        }
        self.diffs(&changes, secrets)
    }

    /// `changes` must be sorted by path. A folder is left out if a change inside it is shown.
    pub(super) fn diffs(&mut self, changes: &[FileChange], secrets: &Secrets) -> Vec<FileDiff> {
        self.diffs_with(changes, &UnstoredContents::new(), secrets)
    }

    pub(super) fn diffs_with(
        &mut self,
        changes: &[FileChange],
        unstored: &UnstoredContents,
        secrets: &Secrets,
    ) -> Vec<FileDiff> {
        let mut files = Vec::new();
        let mut bytes_left = MAX_DIFFED_BYTES;
        for change in changes {
            if change.is_of_a_folder() && has_change_inside(changes, &change.path) {
                continue;
            }
            let effect = match (&change.before, &change.after) {
                (FileState::Absent, _) => FileEffect::Create,
                (_, FileState::Absent) => FileEffect::Delete,
                _ => FileEffect::Change,
            };
            let mut file = FileDiff { path: change.path.clone(), effect, remark: describe_change(change), diff: None };
            let has_text_to_compare =
                change.before.content() != change.after.content() && change.before.skip().is_none();
            if has_text_to_compare && files.len() < MAX_DIFFS && bytes_left > 0 {
                match self.texts_to_compare(change, unstored) {
                    Ok((old, new)) => {
                        bytes_left = bytes_left.saturating_sub(old.len() + new.len());
                        let mut diff = diff(&secrets.redact(&old), &secrets.redact(&new));
                        diff.patch = head(&diff.patch, MAX_PATCH_BYTES).into();
                        file.diff = Some(diff);
                    }
                    Err(reason) => file.remark = Some(reason),
                }
            }
            files.push(file);
        }
        files
    }

    /// Returns the old and the new text. The error says why there is no text to compare.
    fn texts_to_compare(
        &mut self,
        change: &FileChange,
        unstored: &UnstoredContents,
    ) -> Result<(String, String), Message> {
        let old = self.text_of(&change.path, &change.before, unstored)?;
        let new = self.text_of(&change.path, &change.after, unstored)?;
        Ok((old, new))
    }

    fn text_of(&mut self, path: &RawPath, state: &FileState, unstored: &UnstoredContents) -> Result<String, Message> {
        let Some(id) = state.content() else { return Ok(String::new()) };
        let bytes = unstored.get(&id).cloned().or_else(|| self.find_content(path, id));
        let bytes = bytes.ok_or_else(|| msg!("checkpoint-remark-not-stored"))?;
        let size = format::bytes_label(bytes.len() as u64);
        let Some(charset) = Charset::detect(&bytes) else { return Err(msg!("checkpoint-remark-binary", size = size)) };
        if bytes.len() > MAX_DIFFED_BYTES {
            return Err(msg!("checkpoint-remark-too-large", size = size));
        }
        Ok(charset.decode(&bytes[charset.bom_len..]).replace("\r\n", "\n"))
    }

    /// Looks in the store and then at `path`, because an edit by the user is only on the disk.
    fn find_content(&mut self, path: &RawPath, id: ContentId) -> Option<Vec<u8>> {
        if let Ok(Some(bytes)) = self.store().and_then(|store| store.get(id)) {
            return Some(bytes);
        }
        let (on_disk, bytes) = self.disk.read(path);
        if on_disk.content() == Some(id) { bytes } else { None }
    }
}

pub(super) fn has_change_inside(sorted_changes: &[FileChange], folder: &RawPath) -> bool {
    let folder_with_slash = RawPath::new(folder.join(""));
    let first_inside = sorted_changes.partition_point(|change| change.path < folder_with_slash);
    sorted_changes.get(first_inside).is_some_and(|change| change.path.starts_with(folder))
}

/// Describes the part of a change that a line diff cannot show, if there is one.
fn describe_change(change: &FileChange) -> Option<Message> {
    use FileState::{Absent, File, Folder, Link, Skipped};
    match (&change.before, &change.after) {
        (File { mode: old, .. }, File { mode: new, .. }) | (Folder { mode: old }, Folder { mode: new }) => {
            (old != new).then(|| msg!("checkpoint-remark-mode", old = format!("{old:o}"), new = format!("{new:o}")))
        }
        (_, Link(target)) | (Link(target), Absent) => Some(msg!("checkpoint-remark-link", target = target.display())),
        (_, Folder { .. }) | (Folder { .. }, Absent) => Some(msg!("checkpoint-remark-folder")),
        (Link(_), _) => Some(msg!("checkpoint-remark-was-link")),
        (Folder { .. }, _) => Some(msg!("checkpoint-remark-was-folder")),
        (Absent | File { .. } | Skipped(_), _) => None,
    }
}
