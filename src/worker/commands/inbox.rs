//! Marks items of the inbox as read, and brings one into the conversation.

use anyhow::Result;
use tokio::task::JoinHandle;

use crate::agent::prompt::job_results;
use crate::agent::{ActiveSession, Session};
use crate::i18n::{Context, msg};
use crate::process::{run_blocking, spawn_task};
use crate::protocol::{Event, InboxCommand, Responder, Response};
use crate::schedule::JobInbox;

pub fn start(command: InboxCommand, active: ActiveSession, responder: Responder) -> JoinHandle<()> {
    let session = active.session;
    spawn_task(async move { responder.reply(carry_out(command, &session).await) })
}

async fn carry_out(command: InboxCommand, session: &Session) -> Result<Response> {
    match command {
        InboxCommand::MarkRead { item } => {
            mark_read(session, item).await?;
            Ok(Response::DONE)
        }
        InboxCommand::Discuss { item: id } => {
            let paths = session.settings().paths.clone();
            let item = run_blocking(move || JobInbox::with_existing(&paths, |inbox| inbox.get(id))).await?;
            job_results::attach(session, &item.with_context(|| msg!("schedule-no-such-item", id = id))?);
            mark_read(session, Some(id)).await?;
            Ok(Response::confirmation(msg!("schedule-result-goes-with-next")))
        }
    }
}

async fn mark_read(session: &Session, item: Option<i64>) -> Result<()> {
    let paths = session.settings().paths.clone();
    let mark = move |inbox: &mut JobInbox| {
        inbox.mark_read(item)?;
        inbox.unread_count()
    };
    let unread = run_blocking(move || JobInbox::with_existing(&paths, mark)).await?;
    session.events.send_now(Event::InboxUnread(unread.unwrap_or_default()));
    session.events.send_now(Event::ListsChanged);
    Ok(())
}
