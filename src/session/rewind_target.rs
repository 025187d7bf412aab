//! Finds the entry of the log that the target of a rewind stands for.

use anyhow::Result;

use super::shape::TreeShape;
use super::{AncestryKind, SessionTree, StepNumbers};
use crate::i18n::{Context, Message, msg};
use crate::protocol::{EntryId, EntryKind, GitMove, Note, RewindTarget, SiblingSide, UserMessage};
use crate::text::{one_line, width};

const MAX_QUOTE_COLUMNS: usize = 40;

/// The place in the log that a rewind goes to.
pub struct RewindPoint {
    /// The position of the entry that the conversation will end with.
    pub position: usize,
    /// If the rewind goes to just before a message of the user's, this is that message, to be edited or sent again.
    pub message: Option<UserMessage>,
    /// It names the place in words that can follow "rewind to".
    pub title: Message,
    /// For the undo of a rewind, how that rewind moved git.
    pub undone_git_moves: Vec<GitMove>,
}

impl RewindPoint {
    fn at(position: usize, title: Message) -> Self {
        Self { position, message: None, title, undone_git_moves: Vec::new() }
    }
}

pub fn resolve_destination(tree: &SessionTree, target: &RewindTarget) -> Result<RewindPoint> {
    let head = tree.head().with_context(|| msg!("session-empty"))?;
    match target {
        // Only scripts name a target in this way, and they know a step by its id.
        RewindTarget::After(id) => {
            let position = with_revert_note(tree, find_step(tree, *id)?);
            let step = msg!("common-step", number = id.0);
            Ok(RewindPoint::at(position, msg!("session-target-after-step", step = step)))
        }
        RewindTarget::Node(id) => at_node(tree, *id),
        RewindTarget::Step(number) => {
            at_node(tree, StepNumbers::of(tree).entry(*number).context(msg!("session-no-such-step", step = *number))?)
        }
        RewindTarget::Start => Ok(RewindPoint::at(0, msg!("session-target-start"))),
        RewindTarget::Undo => before_last_rewind_or_revert(tree),
        RewindTarget::Retry { .. } => before_last_turn(tree, head),
        RewindTarget::Sibling(side) => end_of_sibling_branch(tree, *side),
    }
}

fn find_step(tree: &SessionTree, id: EntryId) -> Result<usize> {
    tree.position(id).with_context(|| StepNumbers::of(tree).no_such_id(id))
}

fn at_node(tree: &SessionTree, id: EntryId) -> Result<RewindPoint> {
    let position = find_step(tree, id)?;
    if let Some(message) = tree.entries[position].as_user_message() {
        return before_message(tree, position, message);
    }
    let step = msg!("common-step", number = StepNumbers::of(tree).nearest(id));
    let title = msg!("session-target-after-step", step = step);
    Ok(RewindPoint::at(with_revert_note(tree, position), title))
}

/// The note that tells the model of a revert or a kept branch comes right after it, and must not be left behind.
fn with_revert_note(tree: &SessionTree, position: usize) -> usize {
    let next = tree.entries.get(position + 1).and_then(|entry| entry.as_note());
    let is_its_note = next.is_some_and(|note| [Note::REVERT, Note::KEEP].contains(&&*note.topic));
    if is_its_note { position + 1 } else { position }
}

fn before_message(tree: &SessionTree, position: usize, message: &UserMessage) -> Result<RewindPoint> {
    let parent = tree.parent(position, AncestryKind::Chat).with_context(|| msg!("session-damaged-before-message"))?;
    let text = one_line(&message.text);
    let title = msg!("session-target-before-message", text = width::truncate(&text, MAX_QUOTE_COLUMNS));
    Ok(RewindPoint { message: Some(message.clone()), ..RewindPoint::at(parent, title) })
}

fn before_last_rewind_or_revert(tree: &SessionTree) -> Result<RewindPoint> {
    for (position, entry) in tree.entries.iter().enumerate().rev() {
        if let Some(rewind) = entry.as_rewind() {
            let point = RewindPoint::at(find_step(tree, rewind.from)?, msg!("session-target-before-rewind"));
            return Ok(RewindPoint { undone_git_moves: rewind.git.clone(), ..point });
        }
        if entry.as_file_changes().is_some_and(|files| files.revert.is_some()) {
            let parent = tree.parent(position, AncestryKind::Chat).context(msg!("session-no-rewind-to-undo"))?;
            return Ok(RewindPoint::at(parent, msg!("session-target-before-revert")));
        }
        // What came before a fork belongs to the session that this one was copied from.
        if entry.kind() == EntryKind::Fork {
            break;
        }
    }
    Err(msg!("session-no-rewind-to-undo").into())
}

fn before_last_turn(tree: &SessionTree, head: usize) -> Result<RewindPoint> {
    for position in std::iter::successors(Some(head), |position| tree.parent(*position, AncestryKind::Chat)) {
        if let Some(message) = tree.entries[position].as_user_message()
            && !message.steering
        {
            return before_message(tree, position, message);
        }
    }
    Err(msg!("session-no-turn-to-retry").into())
}

/// Goes to a neighbouring branch of the nearest fork, wrapping round at either end.
fn end_of_sibling_branch(tree: &SessionTree, side: SiblingSide) -> Result<RewindPoint> {
    let shape = TreeShape::of(tree);
    let (branches, current) = shape.sibling_branches().with_context(|| msg!("session-no-other-branch"))?;
    let count = branches.len();
    let sibling = match side {
        SiblingSide::Older => (current + count - 1) % count,
        SiblingSide::Newer => (current + 1) % count,
    };
    let end = tree.entries[shape.newest_descendant(branches[sibling]).position].id;
    let position = with_revert_note(tree, find_step(tree, end)?);
    Ok(RewindPoint::at(position, msg!("session-target-branch", number = sibling + 1, count = count)))
}
