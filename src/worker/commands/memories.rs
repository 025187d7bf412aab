//! The user's own changes to the memories: adding, editing, moving and importing them.

use anyhow::Result;

use super::lock_wait::notice_if_slow;
use crate::agent::Session;
use crate::context::ContextView;
use crate::i18n::{Message, msg};
use crate::knowledge::memory::{MemoryFolders, MemoryScope};
use crate::process::run_blocking;
use crate::protocol::{Event, Note};
use crate::session::now;

pub async fn add(session: &Session, text: String, is_personal: bool) -> Result<Message> {
    let scope = MemoryScope::personal_if(is_personal);
    let add = move |memories: &MemoryFolders| memories.update(|store| store.add(&text, None, scope, now()));
    let (memory, confirmation) = change(session, add).await?;
    // A conversation is given the memories once, so one that has had them would not hear of this one.
    if ContextView::of(session.recorder.snapshot().branch()).latest_note(Note::MEMORY).is_some() {
        let note = Note::new(Note::RECALL, format!("The user saved {}", memory.format_for_model(now())));
        session.inbox.add_note(note.with_notice(confirmation.clone()));
    }
    Ok(confirmation)
}

pub async fn edit(session: &Session, key: String, listed: String, text: Option<String>) -> Result<Message> {
    let confirmation = match text {
        Some(_) => msg!("worker-saved", name = &key),
        None => msg!("worker-deleted", name = &key),
    };
    change(session, move |memories| memories.update(|store| store.edit(&key, &listed, text, now()))).await?;
    Ok(confirmation)
}

pub async fn move_to_other_scope(session: &Session, key: String) -> Result<Message> {
    change(session, move |memories| {
        memories.update(|store| {
            let scope = store.find_by_name(&key)?.scope().other();
            store.move_to(&key, scope, now())
        })
    })
    .await
}

pub async fn import(session: &Session) -> Result<Message> {
    let paths = session.settings().paths.clone();
    change(session, move |memories| Ok(memories.import(&paths, now())?.summary())).await
}

async fn change<T: Send + 'static>(
    session: &Session,
    work: impl FnOnce(&MemoryFolders) -> Result<T> + Send + 'static,
) -> Result<T> {
    let memories = session.services.knowledge.memories.clone();
    let work = run_blocking(move || work(&memories));
    let outcome = notice_if_slow(&session.events, msg!("worker-waiting-for-memories"), work).await;
    // This is also sent after a refusal, so that the list shows what stood in the way.
    session.events.send_now(Event::ListsChanged);
    outcome
}
