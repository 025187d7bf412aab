//! Explains a request that the provider rejected. If it accepted the conversation before, the cause was added since.

use std::sync::Arc;

use super::last_answered_request;
use crate::i18n::{Message, msg};
use crate::protocol::{Entry, EntryBody, EntryId, EntryKind, ToolCall};
use crate::text::{one_line, width};

const MAX_STEPS_SHOWN: usize = 5;
/// With the English words before it, a quoted message or call takes at most 50 columns.
const MAX_MESSAGE_COLUMNS: usize = 37;
const MAX_CALL_COLUMNS: usize = 36;

/// Lists what was added since the last accepted request, and says how to go on without it.
///
/// Returns `None` if no request has been accepted yet, or if there is nothing to go back before.
pub fn describe_added_since_accepted(branch: &[Arc<Entry>], step_number: impl Fn(EntryId) -> usize) -> Option<Message> {
    let added = &branch[last_answered_request(branch)?..];
    // A rewind to a message takes it back for editing, and a rewind to a reply leaves out the results of its calls.
    let rewind_target = added.iter().find(|entry| entry.kind() == EntryKind::User || !calls_of(entry).is_empty())?;

    let calls: Vec<_> = added.iter().flat_map(|entry| calls_of(entry)).collect();
    let mut steps: Vec<_> =
        added.iter().filter_map(|entry| describe_step(entry, step_number(entry.id), &calls)).collect();
    let omitted = steps.len().saturating_sub(MAX_STEPS_SHOWN);
    steps.truncate(MAX_STEPS_SHOWN);
    let mut steps = Message::list(steps);
    if omitted > 0 {
        steps = msg!("common-and-more", shown = steps, count = omitted);
    }
    Some(msg!("context-rejected-additions", steps = steps, step = step_number(rewind_target.id)))
}

fn calls_of(entry: &Entry) -> &[ToolCall] {
    if let Some(reply) = entry.as_reply() { &reply.calls } else { &[] }
}

/// Only messages and tool results are described, since the model's own replies are unlikely to be the cause.
fn describe_step(entry: &Entry, number: usize, calls: &[&ToolCall]) -> Option<Message> {
    let content = match entry.body() {
        EntryBody::User(message) => {
            let text = one_line(&message.text);
            if text.is_empty() {
                msg!("context-part-message")
            } else {
                msg!("context-rejected-message", text = width::truncate(&text, MAX_MESSAGE_COLUMNS))
            }
        }
        EntryBody::ToolResult(result) => {
            let call = calls.iter().find(|call| call.id == result.call)?;
            let call = one_line(&format!("{} {}", call.name, call.subject()));
            msg!("context-rejected-result", call = width::truncate(&call, MAX_CALL_COLUMNS))
        }
        _ => return None,
    };
    Some(msg!("context-rejected-step", step = number, content = content))
}
