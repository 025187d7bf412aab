//! Puts the user's messages into the conversation, each with the notes that go with it.

use anyhow::Result;

use super::{Turn, hooks};
use crate::agent::prompt::clock::RequestOccasion;
use crate::agent::prompt::{git_status, job_results, mentions, notes, recall, setup};
use crate::context;
use crate::protocol::{EntryBody, Event, ModelMessage, Note, UserMessage};

const GO_ON_NOTE: &str = "Your last reply was cut short. Go on from where it stopped.";

/// A message that cannot be sent goes back to the composer.
pub(super) async fn log_first_message(turn: &Turn, text: String) -> Result<()> {
    let outcome = try_to_log_first_message(turn, &text).await;
    if outcome.is_err() {
        turn.events.send_now(Event::Returned(text));
    }
    outcome
}

async fn try_to_log_first_message(turn: &Turn, text: &str) -> Result<()> {
    hooks::run_prompt_submit(turn, text).await?;
    if turn.session.is_users_own() {
        turn.session.permissions.change_gate(|gate| gate.clear_skill_rules());
    }
    setup::update(turn)?;
    turn.active_session().log_added_folders()?;
    git_status::refresh(turn).await;
    let mut mentioned = mentions::expand(turn, text).await?;
    mentioned.extend(job_results::notes_for(turn).await);
    let recalled = recall::notes_for(turn, text).await;
    turn.record(EntryBody::User(UserMessage {
        text: text.to_owned(),
        steering: false,
        images: turn.session.inbox.take_images(),
        notes: [notes::take_due(turn, RequestOccasion::Message), recalled, mentioned].concat(),
    }))?;
    turn.session.save_state();
    Ok(())
}

pub(super) fn prepare_to_resume(turn: &Turn) -> Result<()> {
    setup::update(turn)?;
    turn.active_session().log_added_folders()?;
    turn.session.ledger.resume_turn();
    let has_nothing_to_answer = {
        let snapshot = turn.snapshot();
        matches!(context::build_request(snapshot.branch()).messages.last(), Some(ModelMessage::Assistant(_)) | None)
    };
    if has_nothing_to_answer {
        turn.record(EntryBody::Note(Note::new(Note::RESUME, GO_ON_NOTE)))?;
    }
    Ok(())
}

/// Logs what has come up since the last request: the user's steering messages, and notes.
pub async fn deliver_waiting(turn: &Turn, loop_warning: Option<String>) -> Result<()> {
    let mut steering = Vec::new();
    let mut mentioned = Vec::new();
    let waiting = turn.session.inbox.take_steering();
    let had_steering = !waiting.is_empty();
    for text in waiting {
        match admit_steering(turn, &text).await {
            Ok(notes) => {
                steering.push(text);
                mentioned.extend(notes);
            }
            Err(refusal) => {
                turn.events.warn(refusal);
                turn.events.send_now(Event::Returned(text));
            }
        }
    }
    let occasion = if steering.is_empty() { RequestOccasion::Step } else { RequestOccasion::Message };
    let mut notes = [notes::take_due(turn, occasion), mentioned].concat();
    if let Some(warning) = loop_warning {
        notes.push(Note::new(Note::LOOP, warning));
    }
    if steering.is_empty() {
        for note in notes {
            turn.record(EntryBody::Note(note))?;
        }
    } else {
        let images = turn.session.inbox.take_images();
        turn.record(EntryBody::User(UserMessage { text: steering.join("\n\n"), steering: true, images, notes }))?;
    }
    if had_steering {
        turn.session.save_state();
    }
    Ok(())
}

async fn admit_steering(turn: &Turn, text: &str) -> Result<Vec<Note>> {
    hooks::run_prompt_submit(turn, text).await?;
    mentions::expand(turn, text).await
}
