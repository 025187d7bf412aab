//! Expands what a user's message names: a leading `/skill` or server prompt, each `@server:uri`, and each `@file`.
//! What they stand for goes with the message as notes, which saves the model a step.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::json;

use super::instructions;
use super::skills;
use crate::agent::{Audience, Turn, tool_calls};
use crate::config::mcp_servers::PLUGIN_SERVER_PREFIX;
use crate::extension::mcp::McpServer;
use crate::i18n::{Context, msg};
use crate::policy::PathZone;
use crate::protocol::{Note, ToolCall, ToolStatus};
use crate::text::{head, slice};
use crate::tools::ToolOutput;

const MAX_RESOURCES: usize = 20;
const MAX_FILES: usize = 20;
/// A pasted log may have any number of `@`, and each costs a look at the disk.
const MAX_MENTIONS_CHECKED: usize = 200;
const MAX_NAME_BYTES: usize = 1024;

pub async fn expand(turn: &Turn, message: &str) -> Result<Vec<Note>> {
    let mut notes = Vec::new();
    if turn.session.is_subagent() {
        return skills::preload(turn).await;
    }
    if let Some(command) = message.strip_prefix('/')
        && let Some(note) = expand_command(turn, command).await?
    {
        notes.push(note);
    }
    if message.contains('@') {
        notes.extend(attach_resources(turn, message).await?);
        notes.extend(attach_files(turn, message).await);
    }
    Ok(notes)
}

/// `command` is a name and its arguments. `None` if the name is neither a skill nor a server's prompt.
async fn expand_command(turn: &Turn, command: &str) -> Result<Option<Note>> {
    let (name, arguments) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
    let catalog = turn.session.services.extensions.catalog();
    if let Some(skill) = catalog.skills.find(name).filter(|_| !name.is_empty()) {
        ensure!(skill.is_user_invocable, msg!("agent-skill-model-only", name = &skill.name));
        let output = skills::apply(turn, &skill.name, arguments, turn.user_tool_run()).await?;
        let heading = if skill.fork_agent.is_some() { "It has run in a subagent" } else { "Follow it" };
        let text = format!("The user called up {}. {heading}:\n{}", skill.name, output.text);
        return Ok(Some(Note::new(Note::SKILL, text)));
    }
    let Some((server, prompt)) = split_server_name(turn, name) else { return Ok(None) };
    let text = ask_server(turn, server.get_prompt(prompt, arguments, turn.user_tool_run().mcp_caller())).await?;
    Ok(Some(Note::new(Note::SKILL, format!("The user called up {name}. Follow it:\n{text}"))))
}

async fn attach_resources(turn: &Turn, message: &str) -> Result<Vec<Note>> {
    let words = message.split(|c: char| c.is_whitespace() || "，。；？".contains(c));
    let mentioned = words.filter_map(|word| split_server_name(turn, word.split_once('@')?.1));
    let mut notes = Vec::new();
    for (server, uri) in mentioned.take(MAX_RESOURCES) {
        let uri = uri.trim_end_matches([',', '.', '?', ')']);
        let text = ask_server(turn, server.read_resource(uri, turn.user_tool_run().mcp_caller())).await?;
        notes.push(attachment_note(&format!("{}:{uri}", server.spec.name), &text));
    }
    Ok(notes)
}

/// Splits `server:rest` or `server__rest`, if there is such a server.
fn split_server_name<'a>(turn: &Turn, text: &'a str) -> Option<(Arc<McpServer>, &'a str)> {
    for server in turn.session.services.extensions.servers.all() {
        let name = &server.spec.name;
        let prefixes =
            [format!("{name}:"), format!("{PLUGIN_SERVER_PREFIX}{name}:"), format!("{}__", server.spec.tool_prefix)];
        if let Some(rest) = prefixes.iter().find_map(|prefix| text.strip_prefix(prefix)) {
            return Some((server, rest));
        }
    }
    None
}

async fn ask_server(turn: &Turn, request: impl Future<Output = Result<String>>) -> Result<String> {
    turn.show_activity(msg!("agent-activity-server"));
    let answer = turn.cancel.run_until_cancelled(request).await;
    let text = answer.context(msg!("agent-message-stopped"))??;
    Ok(turn.tool_context().truncate_output(ToolOutput::new(ToolStatus::Ok, text)).text)
}

/// Each file is read as the model would read it, so rules, hooks and limits hold.
async fn attach_files(turn: &Turn, message: &str) -> Vec<Note> {
    // What a program sends may quote anyone, so only a message that was typed on the screen attaches files.
    if turn.session.audience != Audience::Person || !turn.session.tools.has_built_in("read_file") {
        return Vec::new();
    }
    let mut notes = Vec::new();
    let mut instruction_files = Vec::new();
    // As many bytes as the window has tokens is about a quarter of it. A message cannot be pruned as a result can.
    let mut bytes_left = turn.client.model.context_window() as usize;
    for (position, name) in mentioned_files(turn, message).into_iter().enumerate() {
        let call = ToolCall::new(&format!("mention-{position}"), "read_file", json!({"path": name}));
        let result = tool_calls::run_one(turn, &call).await.result;
        let fits_in_a_note =
            result.detail.image.is_none() && !result.output.contains("</note>") && result.output.len() <= bytes_left;
        match result.status {
            ToolStatus::Ok if fits_in_a_note => {
                bytes_left -= result.output.len();
                if let Some(file) = &result.detail.seen {
                    turn.tool_context().mark_seen(file);
                }
                notes.push(Note { seen: result.detail.seen, ..attachment_note(&name, &result.output) });
                instruction_files.extend(result.detail.instructions);
            }
            // The model is left to read it.
            ToolStatus::Ok => {}
            ToolStatus::Cancelled => break,
            ToolStatus::Error | ToolStatus::Denied => {
                let cause = result.output.trim_start_matches("Error: ");
                turn.events.warn(msg!("agent-file-not-attached", name = name, cause = cause));
            }
        }
    }
    notes.extend(instructions::notes::for_attachments(turn, instruction_files));
    notes
}

fn attachment_note(name: &str, text: &str) -> Note {
    Note::new(Note::RESOURCE, format!("Attached {name}:\n{text}")).with_notice(msg!("agent-note-attached", name = name))
}

/// The workspace's files that a message names. A word that names no file is just text.
fn mentioned_files(turn: &Turn, message: &str) -> Vec<String> {
    let as_file = |name: &str| {
        let target = turn.tool_context().resolver.resolve(name).ok()?;
        (target.zone() == PathZone::Workspace && target.path().is_file()).then_some(target.display_name)
    };
    let begins_a_word = |position: &usize| !head(message, *position).ends_with(|c: char| c.is_ascii_alphanumeric());
    let mentions = message.match_indices('@').map(|(position, _)| position).filter(begins_a_word);
    let mut names = Vec::new();
    for position in mentions.take(MAX_MENTIONS_CHECKED) {
        let rest = head(slice(message, position + 1..), MAX_NAME_BYTES);
        if let Some(name) = possible_names(rest).into_iter().find_map(as_file)
            && names.len() < MAX_FILES
            && !names.contains(&name)
        {
            names.push(name);
        }
    }
    names
}

/// What the text after an `@` may name: all of its first word, or that word without what a sentence put after it.
pub(super) fn possible_names(text: &str) -> Vec<&str> {
    if let Some((quoted, _)) = text.strip_prefix('"').and_then(|rest| rest.split_once('"')) {
        return vec![quoted];
    }
    let word = text.split(char::is_whitespace).next().unwrap_or_default();
    let before = |ends_name: fn(char) -> bool| {
        word.split(ends_name).next().unwrap_or_default().trim_end_matches([',', '.', ';', ':', '?', '!', ')'])
    };
    let mut names = vec![word, before(|c| "，。；：？！、）".contains(c))];
    names.extend(up_to_extension(before(|c| "，。；：？！".contains(c))));
    names.push(before(|c| !c.is_ascii()));
    names
}

/// Chinese puts no space after a name, as in `方案（二）.md里的`, so only the extension shows where it ends.
fn up_to_extension(clause: &str) -> impl Iterator<Item = &str> {
    clause.rmatch_indices('.').filter_map(move |(dot, _)| {
        let rest = slice(clause, dot + 1..).trim_start_matches(|c: char| c.is_ascii_alphanumeric());
        let end = clause.len() - rest.len();
        (end > dot + 1 && !rest.starts_with(|c: char| c.is_ascii())).then(|| head(clause, end))
    })
}
