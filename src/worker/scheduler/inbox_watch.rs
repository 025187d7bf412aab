//! Tells a front end what arrives in the inbox, and a screen also what has arrived while none was open.

use std::time::Duration;

use anyhow::Result;

use super::Scheduler;
use crate::i18n::{Message, msg};
use crate::process::run_blocking;
use crate::protocol::{Event, EventSender, InboxItem, Presence};
use crate::schedule::{DatabaseStamp, JobInbox};
use crate::session::now;

/// A look that finds the file unchanged does not open it.
const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// More than this many at once would bury the chat, so the earlier ones are only counted.
const MAX_SHOWN_AT_ONCE: usize = 5;

/// What one look at the inbox found.
struct InboxNews {
    /// The latest first.
    items: Vec<InboxItem>,
    latest_id: i64,
    unread: u32,
}

/// It never ends. What has arrived before `started` was missed.
pub async fn watch(scheduler: &Scheduler, started: i64) {
    let Scheduler { host, screen, delivered, events, .. } = scheduler;
    let paths = &host.settings.paths;
    let is_screen = screen.is_some();
    let mut stamp = DatabaseStamp::default();
    let mut latest_id = None;
    let mut unread = 0;
    let mut last_warning = None;
    loop {
        if let Some(screen) = screen {
            // The link holds a sender, so this cannot fail.
            drop(screen.presence.subscribe().wait_for(|presence| *presence == Presence::Attached).await);
        }
        let current_stamp = JobInbox::stamp(paths);
        if current_stamp.may_differ_from(stamp) && JobInbox::exists(paths) {
            stamp = current_stamp;
            let paths = paths.clone();
            let look = move |inbox: &mut JobInbox| look(inbox, latest_id, started, is_screen);
            match run_blocking(move || JobInbox::with_existing(&paths, look)).await {
                Ok(Some(news)) => {
                    let has_changed = news.unread != unread || !news.items.is_empty();
                    unread = news.unread;
                    latest_id = Some(news.latest_id);
                    announce(news.items, started, is_screen, events);
                    if has_changed {
                        events.send_now(Event::InboxUnread(unread));
                        events.send_now(Event::ListsChanged);
                    }
                }
                Ok(None) => {}
                Err(error) => {
                    let warning = Message::from(error);
                    if last_warning.as_ref() != Some(&warning) {
                        events.warn(&warning);
                    }
                    last_warning = Some(warning);
                    stamp = DatabaseStamp::default();
                }
            }
        }
        let _ = tokio::time::timeout(POLL_INTERVAL, delivered.notified()).await;
    }
}

fn look(inbox: &mut JobInbox, previous_id: Option<i64>, started: i64, is_screen: bool) -> Result<InboxNews> {
    let latest_id = inbox.latest_id()?;
    // The ids begin again in an inbox that was deleted.
    let mut items = match previous_id.filter(|id| *id <= latest_id) {
        Some(id) => inbox.after(id)?,
        None => {
            let mut items = inbox.arrived_since(started)?;
            if is_screen {
                items.extend(inbox.unseen()?.into_iter().filter(|item| item.finished < started));
            }
            items
        }
    };
    // What has come in the meantime is left for the next look.
    items.retain(|item| item.id <= latest_id);
    if is_screen && !items.is_empty() {
        inbox.mark_shown(latest_id, now())?;
    }
    Ok(InboxNews { items, latest_id, unread: inbox.unread_count()? })
}

fn announce(mut items: Vec<InboxItem>, started: i64, is_screen: bool, events: &EventSender) {
    let missed = items.iter().filter(|item| item.finished < started).count();
    if missed > 0 {
        events.notice(msg!("schedule-arrived-while-closed", count = missed));
    }
    if is_screen && items.len() > MAX_SHOWN_AT_ONCE {
        events.notice(msg!("schedule-earlier-in-inbox", count = items.len() - MAX_SHOWN_AT_ONCE));
        items.truncate(MAX_SHOWN_AT_ONCE);
    }
    for item in items.into_iter().rev() {
        events.send_now(Event::JobResult(item.into()));
    }
}
