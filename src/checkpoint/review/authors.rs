//! Finds the entry that wrote each line of a file, by comparing every version that the log names with the next.
//!
//! Whatever differs between one step's result and the next step's starting point was done by no step.

use std::collections::HashMap;
use std::sync::Arc;

use super::lines::TextLines;
use super::renames::{MAX_RENAME_CANDIDATES, find_renames};
use super::versions;
use crate::checkpoint::CheckpointManager;
use crate::protocol::{Entry, EntryId, FileChange, FileChanges, FileState, RawPath, UserPaths};
use crate::sorting::CompactSort;

/// One version of a file.
pub struct Revision<'a> {
    state: &'a FileState,
    /// The `files` entry that made it from the revision before, unless the user did.
    author: Option<EntryId>,
    is_revert: bool,
}

pub struct LineAuthors {
    /// For each line of the present text.
    pub written_by: Vec<Option<EntryId>>,
    /// For each line of the text that it is compared with.
    pub removed_by: Vec<Option<EntryId>>,
}

/// The revisions of the file that is now at `path`, under whatever names, the oldest first.
pub fn history_of<'a>(
    checkpoints: &mut CheckpointManager,
    branch: &'a [Arc<Entry>],
    user_paths: &UserPaths,
    path: &'a RawPath,
    present: &'a FileState,
) -> Vec<Revision<'a>> {
    let mut history = Vec::new();
    let mut path = path;
    let mut oldest = present;
    for entry in branch.iter().rev() {
        let Some(step) = entry.as_file_changes() else { continue };
        let at_path = step.changes.iter().find(|change| change.path == *path);
        let Some(change) = at_path.or_else(|| moved_since(checkpoints, step, oldest)) else { continue };
        let source = moved_here(checkpoints, step, change).unwrap_or(change);
        let is_saved_edit = !step.is_models_work() && step.revert.is_none() && step.agent.is_none();
        let is_users_own = is_saved_edit || user_paths.is_author(entry.id, step, &change.path);
        let author = (!is_users_own).then_some(entry.id);
        history.push(Revision { state: &change.after, author, is_revert: step.revert.is_some() });
        history.push(Revision { state: &source.before, author: None, is_revert: false });
        path = &source.path;
        oldest = &source.before;
    }
    history.reverse();
    history
}

/// The change that left this very content at a path from which it has gone, so that the user must have moved it.
fn moved_since<'a>(
    checkpoints: &CheckpointManager,
    step: &'a FileChanges,
    state: &FileState,
) -> Option<&'a FileChange> {
    let content = state.content()?;
    let change = step.changes.iter().find(|change| change.after.content() == Some(content))?;
    let has_gone = checkpoints.disk.contains(&change.path)
        && versions::on_disk(checkpoints, &change.path).state == FileState::Absent;
    has_gone.then_some(change)
}

/// If the step made a file by moving another, this returns the change to that other one.
fn moved_here<'a>(
    checkpoints: &mut CheckpointManager,
    step: &'a FileChanges,
    created: &'a FileChange,
) -> Option<&'a FileChange> {
    if created.before != FileState::Absent {
        return None;
    }
    let content = created.after.content()?;
    let logged_origin = step.moved.iter().find(|(_, new)| *new == created.path).map(|(old, _)| old);
    let mut sources: Vec<_> = step.changes.iter().filter(|change| change.before.content().is_some()).collect();
    // The likeliest source comes first.
    sources.compact_sort_by_key(|change| {
        (Some(&change.path) != logged_origin, change.path.file_name() != created.path.file_name())
    });
    if let Some(unedited) = sources.iter().find(|change| change.before.content() == Some(content)) {
        return Some(unedited);
    }
    let deleted = sources.into_iter().filter(|change| change.after == FileState::Absent);
    let renames = find_renames(checkpoints, deleted.take(MAX_RENAME_CANDIDATES - 1).chain([created]));
    renames.first().map(|(deleted, _)| *deleted)
}

/// `base` is the version that `present` is compared with, if it is, whose removed lines are then traced too.
pub fn trace(
    checkpoints: &mut CheckpointManager,
    history: &[Revision],
    base: Option<(&FileState, &TextLines)>,
    present: &TextLines,
) -> LineAuthors {
    let mut tracker = LineTracker {
        lines: Vec::new(),
        removed_by: vec![None; base.map_or(0, |(_, text)| text.len())],
        removed_lines: history.iter().any(|revision| revision.is_revert).then(HashMap::new),
    };
    // A commit that no step's version equals is taken to be older than all of them.
    let base_content = base.and_then(|(state, _)| state.content());
    let base_position = history.iter().rposition(|revision| revision.state.content() == base_content).unwrap_or(0);
    let mut text = TextLines::empty();
    // It is `None` after a revision that could not be read, since nobody can then be credited with the difference.
    let mut known_state = None;
    for (position, revision) in history.iter().enumerate() {
        if known_state != Some(revision.state) {
            let author = revision.author.filter(|_| known_state.is_some());
            known_state = None;
            if let Some(next) = load(checkpoints, revision.state) {
                tracker.advance(&text, &next, author, revision.is_revert);
                text = next;
                known_state = Some(revision.state);
            }
        }
        if position == base_position
            && let Some((_, base_text)) = base
        {
            tracker.mark_base_lines(base_text, &text);
        }
    }
    tracker.advance(&text, present, None, false);
    LineAuthors { written_by: tracker.lines.iter().map(|line| line.author).collect(), removed_by: tracker.removed_by }
}

fn load(checkpoints: &mut CheckpointManager, state: &FileState) -> Option<TextLines> {
    TextLines::new(versions::stored(checkpoints, state).bytes.ok()?).ok()
}

/// Follows the lines of a file from one revision to the next.
struct LineTracker {
    lines: Vec<TrackedLine>,
    removed_by: Vec<Option<EntryId>>,
    /// The lines that have gone, by their text, the latest last. They are only kept if a revert may bring them back.
    removed_lines: Option<HashMap<String, Vec<TrackedLine>>>,
}

#[derive(Clone, Copy, Default)]
struct TrackedLine {
    author: Option<EntryId>,
    base_line: Option<usize>,
}

impl LineTracker {
    /// A revert writes nothing of its own, so the lines that it brings back keep the authors that they had.
    fn advance(&mut self, old: &TextLines, new: &TextLines, author: Option<EntryId>, is_revert: bool) {
        let edits = old.edits_to(new);
        let mut lines = Vec::with_capacity(new.len());
        let mut copied = 0;
        for edit in &edits {
            lines.extend_from_slice(&self.lines[copied..edit.old.start]);
            for line in edit.new.clone() {
                lines.push(if is_revert {
                    self.take_removed(&new.text(line)).unwrap_or_default()
                } else {
                    TrackedLine { author, base_line: None }
                });
            }
            copied = edit.old.end;
        }
        lines.extend_from_slice(&self.lines[copied..]);

        for line in edits.into_iter().flat_map(|edit| edit.old).rev() {
            let removed = self.lines[line];
            // Undoing a revert removes a line for the second time, and the first time says why.
            if let Some(base_line) = removed.base_line
                && (!is_revert || self.removed_by[base_line].is_none())
            {
                self.removed_by[base_line] = author;
            }
            if let Some(removed_lines) = &mut self.removed_lines {
                removed_lines.entry(old.text(line).into_owned()).or_default().push(removed);
            }
        }
        self.lines = lines;
    }

    fn take_removed(&mut self, text: &str) -> Option<TrackedLine> {
        self.removed_lines.as_mut()?.get_mut(text)?.pop()
    }

    /// Notes for each line of `text`, which is the tracked one, which line of `base` it is.
    fn mark_base_lines(&mut self, base: &TextLines, text: &TextLines) {
        let mut next_base = 0;
        let mut next_line = 0;
        for edit in base.edits_to(text) {
            self.mark_run(next_line..edit.new.start, next_base);
            next_base = edit.old.end;
            next_line = edit.new.end;
        }
        self.mark_run(next_line..text.len(), next_base);
    }

    fn mark_run(&mut self, lines: std::ops::Range<usize>, first_base_line: usize) {
        for (line, base_line) in self.lines[lines].iter_mut().zip(first_base_line..) {
            line.base_line = Some(base_line);
        }
    }
}
