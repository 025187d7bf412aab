//! Tells the model the facts that have changed since it last heard of them. They are appended as notes, because a
//! change to the system prompt would cost the cache.

use super::clock::{self, RequestOccasion};
use super::{git_status, instructions, server_instructions, skills, tool_list};
use crate::agent::Turn;
use crate::agent::session::added_folders;
use crate::context::{self, ContextView};
use crate::protocol::{Goal, Note, PermissionMode};

const PLAN_MODE_ON: &str = "Plan mode is on: read and search, change nothing, and end with a plan for the user to approve. \
    Give the whole plan each time, since it may be all that is kept. The user is asked before a command such as a test.";
const READ_ONLY: &str = "You can read and search, and change nothing.";
const PLAN_MODE_OFF: &str = "Plan mode is off.";
const GOAL_REMOVED: &str = "That goal no longer applies.";

/// The notes for the next request. Those that were waiting are taken, so the caller has to log them.
pub fn take_due(turn: &Turn, occasion: RequestOccasion) -> Vec<Note> {
    let snapshot = turn.snapshot();
    let view = ContextView::of(snapshot.branch());
    let mut notes = context::pending_rewind_notes(snapshot.branch());
    let changed_facts = [
        clock::note(&view, occasion),
        git_status::note(turn, snapshot.branch(), &view),
        added_folders::note(turn, &view),
        mode_note(turn, &view),
        goal_note(snapshot.goal(), &view),
        tool_list::unlisted_note(turn, &view),
    ];
    notes.extend(changed_facts.into_iter().flatten());
    notes.extend(instructions::notes::due(turn, snapshot.branch(), &view));
    for note in skills::notes_for_seen_files(turn) {
        if !view.notes().any(|told| *told == note) {
            notes.push(note);
        }
    }
    notes.extend(server_instructions::due_notes(turn, &view));
    notes.extend(turn.session.inbox.take_notes());
    notes.extend(turn.tool_context().background_jobs.take_exit_notes());
    notes
}

fn mode_note(turn: &Turn, view: &ContextView) -> Option<Note> {
    let mode = match turn.session.permissions.mode() {
        PermissionMode::Plan if turn.session.is_subagent() => READ_ONLY,
        PermissionMode::Plan => PLAN_MODE_ON,
        PermissionMode::Ask | PermissionMode::AcceptEdits | PermissionMode::Auto => PLAN_MODE_OFF,
    };
    let told = view.latest_note(Note::MODE).unwrap_or(PLAN_MODE_OFF);
    (told != mode).then(|| Note::new(Note::MODE, mode))
}

fn goal_note(goal: Option<&Goal>, view: &ContextView) -> Option<Note> {
    let told = view.latest_note(Note::GOAL);
    let text = match goal {
        Some(goal) => match goal.command() {
            Some(command) => format!("The work is done only when `{command}` succeeds. It is run when you stop."),
            None => format!("The work is done only when this holds, which is checked when you stop: {}", goal.text),
        },
        None if told.is_some() => GOAL_REMOVED.to_owned(),
        None => return None,
    };
    (told != Some(&text)).then(|| Note::new(Note::GOAL, text))
}
