//! `inbox`: lists the results of scheduled jobs and the reminders that have fired, from every folder, and prints one.

use anyhow::Result;
use serde_json::{Value, json};

use super::output::{add_cost_fields, print_list, print_result, timestamp_json};
use crate::config::Paths;
use crate::i18n::{Context, Message, msg, tr};
use crate::protocol::{InboxItem, ScheduledRunOutcome};
use crate::schedule::JobInbox;
use crate::text::{format, one_line, width};

const PREVIEW_COLUMNS: usize = 200;

// The arguments of `inbox`.
#[derive(clap::Args)]
pub struct InboxFlags {
    /// Print this item whole, and mark it as read
    id: Option<i64>,
    /// List only what is unread
    #[arg(long, conflicts_with = "id")]
    unread: bool,
    /// Mark everything as read
    #[arg(long, conflicts_with_all = ["id", "unread"])]
    mark_read: bool,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(flags: &InboxFlags, paths: &Paths) -> Result<()> {
    if let Some(id) = flags.id {
        return print_item(paths, id, flags.json);
    }
    if flags.mark_read {
        let count = JobInbox::with_existing(paths, |inbox| inbox.mark_read(None))?.unwrap_or_default();
        return print_result(flags.json, json!({"marked": count}), msg!("cli-inbox-marked", count = count));
    }
    let mut items = JobInbox::with_existing(paths, |inbox| inbox.all())?.unwrap_or_default();
    items.retain(|item| !(flags.unread && item.read));
    let when_empty = if flags.unread { msg!("cli-inbox-nothing-unread") } else { msg!("cli-inbox-empty") };
    print_list(flags.json, &items, item_json, |item| format_item(item, paths), when_empty)
}

fn print_item(paths: &Paths, id: i64, json: bool) -> Result<()> {
    let item = JobInbox::with_existing(paths, |inbox| {
        inbox.mark_read(Some(id))?;
        inbox.get(id)
    })?;
    let item = item.with_context(|| msg!("schedule-no-such-item", id = id))?;
    let mut paragraphs = vec![heading(&item, paths), item.text.clone()];
    if let Some(session) = &item.session {
        paragraphs.push(msg!("cli-inbox-session", folder = &item.folder_name, session = session));
    }
    print_result(json, item_json(&item), Message::join(paragraphs, "\n\n"))
}

fn heading(item: &InboxItem, paths: &Paths) -> Message {
    msg!("schedule-heading-due", heading = item.heading(&paths.workspace), time = format::local_time(item.due))
}

fn format_item(item: &InboxItem, paths: &Paths) -> String {
    let mut heading = heading(item, paths).localized();
    if !item.read {
        heading = tr!("cli-inbox-unread", heading = heading);
    }
    format!("{:<5}{heading}\n     {}", item.id, preview(&item.text, item.status))
}

/// The start of a result, on one line. The first line of a denied run is never cut, since it says how to allow more.
pub fn preview(text: &Message, outcome: ScheduledRunOutcome) -> String {
    let text = text.localized();
    if outcome == ScheduledRunOutcome::Denied {
        return text.lines().next().unwrap_or_default().to_owned();
    }
    width::truncate(&one_line(&text), PREVIEW_COLUMNS).into_owned()
}

pub fn item_json(item: &InboxItem) -> Value {
    let mut value = json!({
        "id": item.id,
        "job": item.job,
        "folder": item.folder.to_string_lossy(),
        "status": item.status.name(),
        "text": item.text,
        "read": item.read,
        "remind": item.remind,
        "prompt": item.prompt,
        "due": timestamp_json(item.due),
        "finished": timestamp_json(item.finished),
        "session_id": item.session,
    });
    add_cost_fields(&mut value, &item.spent);
    value
}
