//! Moves the conversation and the folder to another place in the session tree.

use std::sync::Arc;

use anyhow::{Result, ensure};

use crate::agent::request::{self, SideRequest};
use crate::agent::workspace::checkpoint::{self as workspace_checkpoint, log_unfinished_call};
use crate::agent::{Turn, stopped};
use crate::checkpoint::{RewindOutcome, format_paths};
use crate::i18n::{Context, Message, msg};
use crate::protocol::{Entry, EntryKind, Event, Note, RequestPurpose, RewindRequest, RewindScope};
use crate::session::{AncestryKind, SessionTree, resolve_destination};
use crate::text::{head, one_line};

const SUMMARY_PROMPT: &str = include_str!("../../../assets/prompt/branch-summary.md");
const SUMMARY_HEADING: &str = "The user tried another branch from here, and left it. Its summary:";
const MAX_QUOTED_BYTES: usize = 200;

/// Returns the user's message that the rewind took out of the conversation, if it went to before one.
pub async fn rewind(turn: &Turn, request: &RewindRequest) -> Result<Option<String>> {
    let active = turn.active_session();
    log_unfinished_call(turn).await?;
    let snapshot = turn.snapshot();
    let tree = snapshot.log().tree();
    let destination = resolve_destination(&tree, &request.target)?;
    let moves_chat = request.scope != RewindScope::Files;

    let mut notes = Vec::new();
    if request.summarise
        && moves_chat
        && let Some(first) = first_step_left_behind(&tree, destination.position)
    {
        notes.push(summarise_branch(turn, &first).await?);
    }
    turn.events.send_now(Event::Busy(Some(msg!("agent-busy-rewind"))));
    // A scheduled job may be writing in this folder.
    let _write_lock = match request.scope {
        RewindScope::Both | RewindScope::Files => {
            Some(workspace_checkpoint::write_lock(turn).await.with_context(stopped)?)
        }
        RewindScope::Chat => None,
    };
    // From here on it is not stopped halfway.
    ensure!(!turn.is_cancelled(), stopped());
    let (outcome, git_outcome) = workspace_checkpoint::rewind(&active, request.clone(), notes).await?;
    active.announce();
    turn.events.notice(describe_outcome(destination.title, request.scope, &outcome, git_outcome));
    if !outcome.blocked.is_empty() {
        turn.events.warn(msg!("agent-rewind-blocked", paths = format_paths(&outcome.blocked)));
    }
    let Some(message) = destination.message.filter(|_| moves_chat) else { return Ok(None) };
    turn.session.inbox.take_images();
    turn.session.inbox.attach_images(message.images);
    Ok(Some(message.text))
}

/// The earliest entry with something to say that a move to `destination` would take out of the conversation.
pub fn first_step_left_behind(tree: &SessionTree, destination: usize) -> Option<Arc<Entry>> {
    let left_behind = tree.route(tree.head(), Some(destination), AncestryKind::Chat).up;
    let says_something = |entry: &&Arc<Entry>| {
        let is_step = matches!(entry.kind(), EntryKind::User | EntryKind::Assistant | EntryKind::ToolResult);
        is_step && !entry.body().text().is_empty()
    };
    left_behind.into_iter().rev().find(says_something).cloned()
}

/// The model is asked at the end of the branch, whose prompt is still in the cache.
async fn summarise_branch(turn: &Turn, first: &Entry) -> Result<Note> {
    turn.events.send_now(Event::Busy(Some(msg!("agent-busy-branch-summary"))));
    let prompt = SUMMARY_PROMPT.trim().replace("{first}", &one_line(head(first.body().text(), MAX_QUOTED_BYTES)));
    let answer = request::ask(turn, &SideRequest::new(RequestPurpose::BranchSummary, prompt)).await;
    let summary = answer.context(msg!("agent-rewind-no-summary"))?;
    Ok(Note::new(Note::BRANCH, format!("{SUMMARY_HEADING}\n{}", summary.trim())))
}

fn describe_outcome(place: Message, scope: RewindScope, outcome: &RewindOutcome, git_outcome: Vec<Message>) -> Message {
    let mut sentences = vec![match scope {
        RewindScope::Both => msg!("agent-rewind-moved", place = place),
        RewindScope::Chat => msg!("agent-rewind-moved-chat", place = place),
        RewindScope::Files => msg!("agent-rewind-moved-files", place = place),
    }];
    if outcome.restored > 0 {
        sentences.push(msg!("agent-rewind-restored", files = msg!("common-files", count = outcome.restored)));
    }
    if !outcome.kept.is_empty() {
        sentences.push(msg!("agent-rewind-kept", paths = format_paths(&outcome.kept)));
    }
    sentences.extend(git_outcome);
    sentences.push(msg!("agent-rewind-undo-hint"));
    Message::sentences(sentences)
}
