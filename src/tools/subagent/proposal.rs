//! The changes that an isolated agent proposes: kept as files before and after, shown as a diff, merged on request.

use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};

use crate::config::Paths;
use crate::i18n::{Context, Message, msg};
use crate::private_copy::PathContent;
use crate::protocol::{FileDiff, FileEffect, Proposal, ProposalView, RawPath};
use crate::sorting::CompactSort;
use crate::text::encoding::{self, Charset};
use crate::text::merge::MarkerLabels;
use crate::text::redact::Secrets;
use crate::text::{diff, merge};

/// The folders that hold files as they were before an agent's work, and as they are after it.
pub(super) const BEFORE_DIR: &str = "before";
pub(super) const AFTER_DIR: &str = "after";
const MAX_DIFF_BYTES: usize = 1 << 20;
const MARKER_LABELS: MarkerLabels =
    MarkerLabels { base: "before the agent's work", ours: "now", theirs: "as the agent proposes" };

/// The files on disk behind a [`Proposal`]: a copy of each path that an isolated subagent changed, from before its work
/// and from after it. They are in [`BEFORE_DIR`] and [`AFTER_DIR`] under `folder`.
pub struct ProposalFiles {
    folder: PathBuf,
    paths: Vec<RawPath>,
}

/// What an agent did to one path.
pub(super) struct PathChange<'a> {
    pub path: &'a RawPath,
    pub before: PathContent,
    pub after: PathContent,
}

/// What a path is to hold once a proposal is applied, and the conflict with the workspace, if there is one.
struct MergedPath<'a> {
    path: &'a RawPath,
    content: PathContent,
    conflict: Option<Message>,
}

impl ProposalFiles {
    pub fn from_proposal(proposal: &Proposal, paths: &Paths) -> Result<Self> {
        // The proposal was read from the session's log, which another program may have edited. An absolute path or a
        // `..` in it could reach files outside the proposal's folder or the workspace, so both are refused.
        let is_plain = |path: &Path| path.components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(
            is_plain(proposal.folder.as_ref()) && proposal.paths.iter().all(|path| is_plain(path)),
            msg!("tool-proposal-damaged")
        );
        let folder = paths.tool_outputs_dir().join(&proposal.folder);
        ensure!(proposal.paths.is_empty() || folder.is_dir(), msg!("tool-proposal-gone", path = folder.display()));
        Ok(Self { folder, paths: proposal.paths.clone() })
    }

    pub(super) fn changes(&self) -> impl Iterator<Item = Result<PathChange<'_>>> {
        self.paths.iter().map(|path| {
            let before = PathContent::read_snapshot(&self.folder.join(BEFORE_DIR), path)?;
            let after = PathContent::read_snapshot(&self.folder.join(AFTER_DIR), path)?;
            Ok(PathChange { path, before, after })
        })
    }

    pub fn view(&self, workspace: &Path, secrets: &Secrets) -> Result<ProposalView> {
        let redact = |conflict: Message| secrets.redact_message(conflict);
        let conflicts = conflicts(&self.merge(workspace)?).into_iter().map(redact).collect();
        Ok(ProposalView { files: self.diffs(secrets), conflicts })
    }

    /// All the changes as one unified diff.
    pub fn patch(&self, secrets: &Secrets) -> String {
        let mut patch = String::new();
        for file in self.diffs(secrets) {
            let path = file.path.display();
            let old_name = if file.effect == FileEffect::Create { "/dev/null".to_owned() } else { format!("a/{path}") };
            let new_name = if file.effect == FileEffect::Delete { "/dev/null".to_owned() } else { format!("b/{path}") };
            patch += &format!("--- {old_name}\n+++ {new_name}\n");
            if let Some(diff) = &file.diff {
                patch += &diff.patch;
            } else if let Some(remark) = &file.remark {
                patch += &format!("({remark})\n");
            }
        }
        patch
    }

    /// Returns the conflicts that were written because of `force`. Without it, any conflict means nothing is written.
    pub(super) fn apply(&self, workspace: &Path, force: bool) -> Result<Vec<Message>> {
        let mut merged = self.merge(workspace)?;
        let conflicts = conflicts(&merged);
        ensure!(conflicts.is_empty() || force, msg!("tool-proposal-conflicts", conflicts = Message::lines(conflicts)));
        // Deletions go first, because a deleted path may be in the way of a new one.
        merged.compact_sort_by_key(|file| file.content != PathContent::Absent);
        for MergedPath { path, content, .. } in merged.iter().filter(|file| file.content != PathContent::Other) {
            content
                .write_to(&workspace.join(path))
                .with_context(|| msg!("tool-cannot-write", path = path.display()))?;
            if *content == PathContent::Absent {
                remove_empty_parents(workspace, path);
            }
        }
        Ok(conflicts)
    }

    fn diffs(&self, secrets: &Secrets) -> Vec<FileDiff> {
        self.changes().flatten().map(|change| change.diff(secrets)).collect()
    }

    /// Works out what each path would hold if the proposal were applied to the workspace as it is now.
    fn merge(&self, workspace: &Path) -> Result<Vec<MergedPath<'_>>> {
        let mut merged = Vec::new();
        for change in self.changes() {
            let PathChange { path, before, after } = change?;
            let current =
                PathContent::read(workspace, path).with_context(|| msg!("tool-cannot-read", path = path.display()))?;
            if current == after {
                continue;
            }
            // The subagent replaced a folder with a file or a link, and the workspace still has that folder. This is no
            // conflict, because the proposal also deletes the files in the folder, and `apply` deletes first.
            let replaces_folder = before == PathContent::Absent
                && current == PathContent::Other
                && workspace.join(path).is_dir()
                && self.paths.iter().any(|other| other != path && other.starts_with(path));
            let (content, conflict) = if current == before || replaces_folder {
                (after, None)
            } else if current == PathContent::Other {
                (current, Some(msg!("tool-conflict-path-in-the-way")))
            } else if let Some(text_merge) = merge_text_files(&before, &current, &after) {
                text_merge
            } else {
                (after, Some(msg!("tool-conflict-cannot-merge")))
            };
            merged.push(MergedPath { path, content, conflict });
        }
        Ok(merged)
    }
}

impl PathChange<'_> {
    fn diff(&self, secrets: &Secrets) -> FileDiff {
        let effect = if self.before == PathContent::Absent {
            FileEffect::Create
        } else if self.after == PathContent::Absent {
            FileEffect::Delete
        } else {
            FileEffect::Change
        };
        let mut file = FileDiff { path: self.path.clone(), effect, remark: None, diff: None };
        match text_of(&self.before).zip(text_of(&self.after)) {
            None => file.remark = Some(msg!("tool-diff-binary")),
            Some((old, new)) if old == new => file.remark = Some(msg!("tool-diff-same-text")),
            Some((old, new)) => file.diff = Some(diff(&secrets.redact(&old), &secrets.redact(&new))),
        }
        file
    }
}

/// The text to compare in a diff, or `None` for a file that is binary or too large.
fn text_of(content: &PathContent) -> Option<String> {
    match content {
        PathContent::Absent | PathContent::Other => Some(String::new()),
        PathContent::Symlink(target) => Some(format!("link to {}\n", target.display())),
        PathContent::File { bytes, .. } if bytes.len() > MAX_DIFF_BYTES || Charset::detect(bytes).is_none() => None,
        PathContent::File { bytes, .. } => Some(encoding::decode(bytes).replace("\r\n", "\n")),
    }
}

/// Makes a three-way merge, and returns the result with its conflict. Returns `None` unless both sides are text files.
fn merge_text_files(
    base: &PathContent,
    current: &PathContent,
    proposed: &PathContent,
) -> Option<(PathContent, Option<Message>)> {
    let PathContent::File { bytes: ours, mode: our_mode } = current else { return None };
    let PathContent::File { bytes: theirs, mode: their_mode } = proposed else { return None };
    if ours.contains(&0) || theirs.contains(&0) {
        return None;
    }
    let mut base_bytes: &[u8] = &[];
    let mut mode = *our_mode;
    if let PathContent::File { bytes, mode: base_mode } = base {
        base_bytes = bytes;
        if base_mode == our_mode {
            mode = *their_mode;
        }
    }
    match merge::merge_text(base_bytes, ours, theirs, &MARKER_LABELS) {
        Ok(bytes) => Some((PathContent::File { bytes, mode }, None)),
        Err(bytes) => {
            let hunks = Message::verbatim(format!("\n{}", merge::conflict_hunks(&bytes)));
            Some((PathContent::File { bytes, mode }, Some(hunks)))
        }
    }
}

fn remove_empty_parents(workspace: &Path, path: &Path) {
    for folder in path.ancestors().skip(1) {
        if folder.as_os_str().is_empty() || fs::remove_dir(workspace.join(folder)).is_err() {
            break;
        }
    }
}

/// One message for each path that has a conflict, in the form `path: conflict`.
fn conflicts(merged: &[MergedPath]) -> Vec<Message> {
    merged.iter().filter_map(|file| Some(Message::from(file.path.display()).because(file.conflict.as_ref()?))).collect()
}
