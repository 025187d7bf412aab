//! The head of every request: the model, the system prompt and the tools. It is logged whenever it changes, since a
//! change costs the prompt cache.

use anyhow::Result;

use super::instructions::{self, Instructions};
use super::{listing_budget, skills, tool_list};
use crate::agent::{ActiveSession, Session, Turn};
use crate::config::Model;
use crate::context::{self, prompt};
use crate::platform::programs;
use crate::protocol::{EntryBody, RequestSetup};
use crate::session::{SessionSnapshot, now};
use crate::tools::subagent::SPAWN;
use crate::tools::{Tool, built_in_tool};

/// The share of the window that the agents' names and descriptions may take in the system prompt.
const AGENT_LISTING_PERCENT: u64 = 1;

/// Logs the setup if it has changed. It then holds until the turn ends, or changes its model or its tools.
pub fn update(turn: &Turn) -> Result<()> {
    let model = &turn.client.model;
    turn.tool_context().set_supports_images(model.supports_images());
    let instructions = instructions::of_turn(turn);
    let Some(setup) = due_setup(&turn.active_session(), model, &turn.snapshot(), &instructions)? else { return Ok(()) };
    turn.record(setup)
}

/// In an imported session, a side request such as a summary may come before any turn has logged a setup of ours.
pub fn replace_imported(turn: &Turn) -> Result<()> {
    let is_imported = context::latest_setup(turn.snapshot().branch()).is_some_and(RequestSetup::is_imported);
    if is_imported && turn.is_at_head() { update(turn) } else { Ok(()) }
}

/// The snapshot as the next turn would see it. Before the first message, and after a change of model or instructions,
/// that turn's setup is not in the log yet.
pub fn with_due_setup(active: &ActiveSession, snapshot: SessionSnapshot) -> SessionSnapshot {
    let model = active.session.models.selected().model;
    match due_setup(active, &model, &snapshot, &Instructions::of_session(active, &model)) {
        Ok(Some(setup)) => snapshot.with_entry(setup),
        Ok(None) | Err(_) => snapshot,
    }
}

/// `None` if the setup in the log is still right.
fn due_setup(
    active: &ActiveSession,
    model: &Model,
    snapshot: &SessionSnapshot,
    instructions: &Instructions,
) -> Result<Option<EntryBody>> {
    let session = &active.session;
    // A running branch has the prompt of the user's own folder, so that its requests extend the session's.
    let home = session.branch.as_ref().map_or(active, |branch| &branch.user);
    let logged = context::latest_setup(snapshot.branch());
    let inputs = prompt::SystemPromptInputs {
        custom_prompt: session.settings().flags.system_prompt.clone().filter(|_| !session.is_subagent()),
        subagent_prompt: session.parent.as_ref().map(|link| link.system_prompt.clone()),
        extra_sections: listings(session, model),
        workspace: home.workspace.paths().workspace.to_string_lossy().into_owned(),
        operating_system: programs::describe_system(),
        ..instructions::system_prompt_inputs(instructions, snapshot.branch())
    };
    let due = session.recorder.redact(EntryBody::Setup(RequestSetup {
        model: model.name.clone(),
        service: model.provider_api_id(),
        effort: model.effort,
        chosen: session.models.choice(),
        system: prompt::build(&inputs),
        tools: tool_list::for_request(active, model, logged),
    }))?;
    let (EntryBody::Setup(setup), Some(logged)) = (&due, logged) else { return Ok(Some(due)) };
    let setup = with_logged_wording(setup, logged);
    let is_logged = setup == *logged;
    let can_wait = only_adds_user_tools(&setup, logged) && !session.recorder.usage(|usage| usage.is_cache_cold(now()));
    Ok(if is_logged || can_wait { None } else { Some(due) })
}

/// The setup with the built-in tools described as they are in the log. A session that an earlier release began keeps
/// that release's wording, and so its cache, until something else changes.
fn with_logged_wording(due: &RequestSetup, logged: &RequestSetup) -> RequestSetup {
    let mut setup = due.clone();
    for spec in setup.tools.iter_mut().filter(|spec| built_in_tool(&spec.name).is_some()) {
        if let Some(earlier) = logged.tools.iter().find(|earlier| earlier.name == spec.name) {
            spec.clone_from(earlier);
        }
    }
    setup
}

/// Whether the only change is that someone is now there to answer, as when a headless session is opened on the screen.
/// That is not worth a warm cache.
fn only_adds_user_tools(due: &RequestSetup, logged: &RequestSetup) -> bool {
    let mut unattended = due.clone();
    unattended.tools.retain(|spec| !built_in_tool(&spec.name).is_some_and(Tool::needs_user));
    unattended == *logged
}

/// The sections of the system prompt that list agent definitions and skills, and then what the command line appends.
fn listings(session: &Session, model: &Model) -> Vec<(&'static str, String)> {
    let mut sections = Vec::new();
    let budget = listing_budget(model.context_window(), AGENT_LISTING_PERCENT);
    let agents = session.services.extensions.catalog().agents.listing(budget);
    if session.tools.has_built_in(SPAWN) && !agents.is_empty() {
        sections.push(("agents", format!("More agents for spawn:{agents}")));
    }
    if let Some(skills) = skills::listing(session, model) {
        sections.push(("skills", skills));
    }
    if let Some(text) = session.settings().flags.appended_system_prompt.as_ref().filter(|_| !session.is_subagent()) {
        sections.push(("--append-system-prompt", text.trim().to_owned()));
    }
    sections
}
