//! Works out the revert of one hunk, and the undoing of such a revert, against the file as it is on the disk now.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use super::lines::LineEdit;
use super::versions::{self, LoadedVersion};
use crate::checkpoint::disk::{content_id, parent_folders};
use crate::checkpoint::{CheckpointManager, Revert, format_paths};
use crate::i18n::{Context, Message, msg};
use crate::protocol::{FileChange, FileEffect, FileState, HunkRevert, Note, RawPath, RevertKind, ReviewFile};
use crate::session::{AncestryKind, SessionTree};
use crate::sorting::CompactSort;
use crate::text::redact::Secrets;
use crate::text::{diff, encoding, format, head};

const NEW_FOLDER_MODE: u32 = 0o755;
const MAX_QUOTED_PATCH_BYTES: usize = 4000;

pub fn plan_hunk_revert(
    checkpoints: &mut CheckpointManager,
    request: &HunkRevert,
    secrets: &Secrets,
) -> Result<Revert> {
    let old = versions::old_version(checkpoints, &request.file)?;
    let present = versions::on_disk(checkpoints, &request.file.path);
    match present.state {
        FileState::File { mode, .. } if old.state.content().is_some() && !request.edits.is_empty() => {
            revert_lines(request, old, present, mode, secrets)
        }
        _ => revert_whole_file(checkpoints, &request.file, old, present.state),
    }
}

/// The hunk is looked for in a fresh comparison, so it is found wherever other edits have moved it.
fn revert_lines(
    request: &HunkRevert,
    old: LoadedVersion,
    present: LoadedVersion,
    mode: u32,
    secrets: &Secrets,
) -> Result<Revert> {
    let path = &request.file.path;
    let before = present.state.clone();
    let readable = |bytes: &[u8]| secrets.redact(&encoding::decode(bytes)).replace("\r\n", "\n");
    let text_before = readable(present.bytes.as_deref().unwrap_or_default());
    let old = old.into_lines().with_context(|| cannot_revert(path))?;
    let present = present.into_lines().with_context(|| cannot_revert(path))?;

    let wanted: HashSet<_> = request.edits.iter().collect();
    let mut edits: Vec<LineEdit> = old.edits_to(&present);
    edits.retain(|edit| wanted.contains(&present.edit_id(edit)));
    ensure!(edits.len() == wanted.len(), msg!("review-lines-changed", path = path.display()));
    let bytes = present.without_edits(&edits, &old);
    let bytes = bytes
        .with_context(|| msg!("review-cannot-encode", path = path.display(), encoding = present.encoding_name()))?;

    let patch = diff(&text_before, &readable(&bytes)).patch;
    let text = format!(
        "The user reverted a change in {}. Leave it reverted, and read the file again before you edit it. This is what \
         the revert did:\n{}",
        path.display(),
        format::code_block("diff", head(&patch, MAX_QUOTED_PATCH_BYTES)),
    );
    let line = edits.first().map_or(0, |edit| edit.new.start) + 1;
    let after = FileState::File { content: content_id(&bytes), mode };
    Ok(Revert {
        kind: RevertKind::Hunk,
        changes: vec![FileChange { path: path.clone(), before, after }],
        new_contents: vec![bytes],
        note: Note::new(Note::REVERT, text).with_notice(msg!("review-note-hunk", path = path.display(), line = line)),
    })
}

/// This is for a file that was created or deleted, or whose change is not one of lines.
fn revert_whole_file(
    checkpoints: &CheckpointManager,
    file: &ReviewFile,
    old: LoadedVersion,
    present: FileState,
) -> Result<Revert> {
    let path = &file.path;
    let bytes = old.bytes.with_context(|| cannot_revert(path))?;
    ensure!(present == file.new, msg!("review-file-changed", path = path.display()));
    ensure!(present != old.state || file.moved_from.is_some(), msg!("review-nothing-to-revert", path = path.display()));
    let name = path.display();
    let text = match (&file.moved_from, &old.state) {
        (Some(origin), _) => format!("The user reverted the move of {} to {name}. Leave it so.", origin.display()),
        (None, FileState::Absent) => format!("The user reverted the creation of {name}. Leave it deleted."),
        (None, _) => format!("The user reverted the changes to {name}. Leave it as it is now."),
    };
    let new_contents = if old.state.content().is_some() { vec![bytes] } else { Vec::new() };

    let mut changes = Vec::new();
    if let Some(origin) = &file.moved_from {
        changes.push(FileChange { path: path.clone(), before: present, after: FileState::Absent });
        changes.push(FileChange { path: origin.clone(), before: FileState::Absent, after: old.state });
    } else {
        changes.push(FileChange { path: path.clone(), before: present, after: old.state });
    }
    let notice = match file.effect() {
        FileEffect::Create => msg!("review-note-deleted", path = path.display()),
        FileEffect::Change | FileEffect::Delete => msg!("review-note-file", path = path.display()),
    };
    let note = Note::new(Note::REVERT, text).with_notice(notice);
    Ok(Revert { kind: RevertKind::Hunk, changes: prepare(checkpoints, changes)?, new_contents, note })
}

/// Takes back the branch's latest hunk revert that has not been taken back yet, as a further step.
pub fn plan_undo(checkpoints: &CheckpointManager, tree: &SessionTree) -> Result<Revert> {
    let mut undone = HashSet::new();
    for entry in tree.path(tree.head(), AncestryKind::Files).iter().rev() {
        let Some(step) = entry.as_file_changes() else { continue };
        if let Some(RevertKind::Step(id)) = step.revert {
            undone.insert(id);
        }
        if step.revert != Some(RevertKind::Hunk) || undone.contains(&entry.id) {
            continue;
        }
        let mut changes = Vec::new();
        for FileChange { path, before, after } in step.changes.iter().filter(|change| !change.is_of_a_folder()) {
            changes.push(FileChange { path: path.clone(), before: after.clone(), after: before.clone() });
        }
        let paths = format_paths(&changes.iter().map(|change| change.path.clone()).collect::<Vec<_>>());
        let text = format!("The user undid that revert in {paths}, so the change is back.");
        return Ok(Revert {
            kind: RevertKind::Step(entry.id),
            changes: prepare(checkpoints, changes)?,
            new_contents: Vec::new(),
            note: Note::new(Note::REVERT, text).with_notice(msg!("review-note-undone", paths = paths)),
        });
    }
    Err(msg!("review-nothing-to-undo").into())
}

/// Checks that the disk has what the changes start from, adds the folders that they need, and sorts them.
fn prepare(checkpoints: &CheckpointManager, mut changes: Vec<FileChange>) -> Result<Vec<FileChange>> {
    let mut folders = Vec::new();
    for change in &changes {
        versions::ensure_in_workspace(checkpoints, &change.path)?;
        let (present, _) = checkpoints.disk.read(&change.path);
        ensure!(present == change.before, msg!("review-file-changed", path = change.path.display()));
        if change.after == FileState::Absent {
            continue;
        }
        for folder in parent_folders(&change.path).filter(|folder| checkpoints.disk.contains(folder)) {
            let (before, _) = checkpoints.disk.read(folder);
            if before.is_folder() {
                break;
            }
            let in_the_way = || msg!("checkpoint-in-the-way", path = folder.display(), file = change.path.display());
            ensure!(before == FileState::Absent, in_the_way());
            folders.push(FileChange {
                path: RawPath::new(folder),
                before,
                after: FileState::Folder { mode: NEW_FOLDER_MODE },
            });
        }
    }
    changes.extend(folders);
    changes.compact_sort_by(|first, second| first.path.cmp(&second.path));
    Ok(changes)
}

fn cannot_revert(path: &RawPath) -> Message {
    msg!("review-cannot-revert", path = path.display())
}
