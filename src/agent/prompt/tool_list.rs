//! Which tools of servers and plugins a request lists, and what the model is told of the rest.
//!
//! The list heads the cached prefix, so it is chosen once. Tools that are too many or come late are named in a note.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::{listing_budget, setup};
use crate::agent::{ActiveSession, Session, Turn};
use crate::config::Model;
use crate::context::{self, ContextView};
use crate::extension::external::ExternalTool;
use crate::extension::schema;
use crate::hooks::HookSource;
use crate::i18n::{Message, msg};
use crate::process::lock;
use crate::protocol::{Note, RequestSetup, ToolSpec};
use crate::text::{head, markdown_preview, tokens};

/// The share of the window that the schemas of external tools may take.
const SCHEMA_PERCENT: u64 = 10;
/// Several providers take no more than 128 tools in all.
const MAX_LISTED_TOOLS: usize = 100;
/// The share of the window that the note about unlisted tools may take.
const NOTE_PERCENT: u64 = 2;
const MIN_BYTES_PER_OWNER: usize = 150;
const DESCRIPTION_BYTES: usize = 60;
/// How long after its start a server is waited for. A script gets longer: nobody is waiting, and no later turn comes.
const SERVER_WAIT_ATTENDED: Duration = Duration::from_secs(2);
const SERVER_WAIT_UNATTENDED: Duration = Duration::from_secs(5);

/// At the start of a turn, takes up the servers and hooks of the plugins. Servers get a moment to make the first list.
pub async fn prepare_extensions(turn: &Turn) {
    let session = &turn.session;
    let extensions = &session.services.extensions;
    extensions.sync_servers();
    add_plugin_hooks(turn);
    let is_attended = session.audience.can_answer();
    let max_wait = if is_attended { SERVER_WAIT_ATTENDED } else { SERVER_WAIT_UNATTENDED };
    let is_first_request = context::latest_setup(turn.snapshot().branch()).is_none_or(RequestSetup::is_imported);
    let is_worth_waiting = !is_attended || is_first_request;
    if is_worth_waiting && !extensions.servers.starting(max_wait).is_empty() {
        turn.show_activity(msg!("agent-activity-servers"));
        turn.cancel.run_until_cancelled(extensions.servers.wait_for_startup(max_wait)).await;
    }
    for server in extensions.servers.all() {
        let (status, cause) = server.status();
        if status != "ready" {
            let name = &server.spec.name;
            let warning = msg!("agent-server-not-ready", name = name, status = server.status_label(), cause = cause);
            session.warn_once(&format!("{name} {status}"), warning);
        }
    }
}

pub fn add_plugin_hooks(turn: &Turn) {
    let session = &turn.session;
    let hooks = session.services.extensions.catalog().hooks();
    for warning in session.hooks.add(HookSource::Plugin, &hooks, turn.workspace.paths()) {
        session.warn_once(&warning.to_string(), warning);
    }
}

/// The built-in tools, and then the external ones. Those of the `logged` setup are kept if it is for the same model.
pub(super) fn for_request(active: &ActiveSession, model: &Model, logged: Option<&RequestSetup>) -> Vec<ToolSpec> {
    let session = &active.session;
    let mut tools = session.tools.specs(model);
    let externals = session.tools.external_tools(&session.services.extensions);
    let listed_before = logged
        .filter(|setup| setup.model == model.name)
        .and_then(|setup| setup.tools.split_at_checked(tools.len()))
        // Only names are compared, because an earlier release may have described the tools in other words.
        .filter(|(built_in, _)| built_in.iter().map(|spec| &spec.name).eq(tools.iter().map(|spec| &spec.name)))
        .map(|(_, rest)| rest)
        .filter(|rest| rest.starts_with(&session.tools.discovery_specs()));
    let mut listed = match listed_before {
        Some(listed) => listed.to_vec(),
        None => choose_externals(session, model, &externals),
    };
    if model.metadata.promote_tools == Some(true) {
        let discovered = lock(&active.workspace.tool_context.discovered_tools);
        for tool in externals.iter().filter(|tool| discovered.contains(&tool.spec.name)) {
            if listed.iter().all(|spec| spec.name != tool.spec.name) {
                listed.push(adapt_to_provider(tool, model));
            }
        }
    }
    let rejected = lock(&session.failures.rejected_tools);
    tools.extend(listed.into_iter().filter(|spec| !rejected.contains(&spec.name)));
    tools
}

/// The tools for finding and calling external ones, followed by all the external ones if they fit.
fn choose_externals(session: &Session, model: &Model, externals: &[Arc<ExternalTool>]) -> Vec<ToolSpec> {
    let servers = session.services.extensions.servers.all();
    let may_come_later = servers
        .iter()
        .any(|server| session.tools.allows(&format!("{}__", server.spec.tool_prefix), server.spec.access));
    if externals.is_empty() && !may_come_later {
        return Vec::new();
    }
    let mut listed = session.tools.discovery_specs();
    if externals.len() <= MAX_LISTED_TOOLS {
        let adapted: Vec<_> = externals.iter().map(|tool| adapt_to_provider(tool, model)).collect();
        let schema_tokens: u64 = adapted.iter().map(|spec| tokens::of_tool(spec).tokens()).sum();
        if schema_tokens * 100 <= model.context_window() * SCHEMA_PERCENT {
            listed.extend(adapted);
        }
    }
    listed
}

fn adapt_to_provider(tool: &ExternalTool, model: &Model) -> ToolSpec {
    let takes_unions = model.endpoint.as_ref().is_some_and(|endpoint| endpoint.preset.takes_unions);
    ToolSpec { parameters: schema::sanitize(&tool.spec.parameters, takes_unions), ..tool.spec.clone() }
}

/// By server or plugin, the name and the description of each of its tools.
type ToolsByOwner<'a> = BTreeMap<&'a str, Vec<(&'a str, &'a str)>>;

/// A note about the external tools that the request does not list. `None` if the model knows all of that already.
pub(super) fn unlisted_note(turn: &Turn, view: &ContextView) -> Option<Note> {
    let listed = &view.setup?.tools;
    let externals = turn.session.tools.external_tools(&turn.session.services.extensions);
    let mut unlisted = ToolsByOwner::new();
    for tool in externals.iter().filter(|tool| listed.iter().all(|spec| spec.name != tool.spec.name)) {
        let (owner, name) = tool.spec.name.rsplit_once("__").unwrap_or_default();
        unlisted.entry(owner).or_default().push((name, &tool.spec.description));
    }
    let told = view.latest_note(Note::TOOLS);
    let text = if !unlisted.is_empty() {
        let budget = listing_budget(turn.client.model.context_window(), NOTE_PERCENT);
        format!("More tools, for tool_search and then tool_invoke:{}", describe_within(&unlisted, budget))
    } else if told.is_some() {
        "There are no tools but those that are listed.".to_owned()
    } else {
        return None;
    };
    (told != Some(&text)).then(|| Note::new(Note::TOOLS, text))
}

/// Gives up the descriptions, and then the ends of the lists, as far as the budget needs.
fn describe_within(tools: &ToolsByOwner, budget: usize) -> String {
    for with_descriptions in [true, false] {
        let text = describe(tools, with_descriptions, usize::MAX);
        if text.len() <= budget {
            return text;
        }
    }
    describe(tools, false, (budget / tools.len()).max(MIN_BYTES_PER_OWNER))
}

fn describe(tools: &ToolsByOwner, with_descriptions: bool, max_bytes_per_owner: usize) -> String {
    let mut text = String::new();
    for (owner, tools) in tools {
        let mut names = Vec::new();
        for (name, description) in tools {
            if with_descriptions {
                names.push(format!("{name} ({})", markdown_preview(description, DESCRIPTION_BYTES)));
            } else {
                names.push((*name).to_owned());
            }
        }
        let mut list = names.join(", ");
        if list.len() > max_bytes_per_owner
            && let Some((start, _)) = head(&list, max_bytes_per_owner).rsplit_once(", ")
        {
            list = format!("{start} and more, {} in all", tools.len());
        }
        text += &format!("\n{owner}__: {list}");
    }
    text
}

/// Takes the tools that a provider's error blames out of the list. Returns whether the request is worth repeating.
pub fn leave_out_rejected(turn: &Turn, error: &Message) -> Result<bool> {
    let Some((names, description)) = blamed_tools(turn, &error.to_string()) else { return Ok(false) };
    lock(&turn.session.failures.rejected_tools).extend(names);
    turn.events.warn(msg!("agent-tools-rejected", tools = description, cause = error,));
    setup::update(turn)?;
    Ok(true)
}

/// The names of the external tools that an error is about, and how to speak of them.
fn blamed_tools(turn: &Turn, error: &str) -> Option<(Vec<String>, Message)> {
    let snapshot = turn.snapshot();
    let listed = &context::latest_setup(snapshot.branch())?.tools;
    let externals: Vec<_> = listed.iter().enumerate().filter(|(_, spec)| spec.name.contains("__")).collect();
    if let Some((_, spec)) = externals.iter().find(|(position, spec)| names_tool(error, &spec.name, *position)) {
        return Some((vec![spec.name.clone()], Message::verbatim(&spec.name)));
    }
    let lowercase = error.to_lowercase();
    let is_about_schemas =
        ["schema", "tools", "parameters", "function.name"].iter().any(|word| lowercase.contains(word));
    if !is_about_schemas || externals.is_empty() {
        return None;
    }
    let names = externals.iter().map(|(_, spec)| spec.name.clone()).collect();
    Some((names, msg!("agent-tools-external")))
}

/// Providers point at a tool by its name, or by its position in the request.
fn names_tool(error: &str, name: &str, position: usize) -> bool {
    let mut words = error.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c));
    let json_paths = [format!("tools[{position}]"), format!("tools.{position}."), format!("declarations[{position}]")];
    words.any(|word| word == name) || json_paths.iter().any(|path| error.contains(path))
}
