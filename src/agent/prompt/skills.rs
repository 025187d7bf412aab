//! Skills: how the model hears of them, and what happens when the model or the user starts one.

use anyhow::Result;
use serde_json::json;

use super::listing_budget;
use crate::agent::{Session, Turn, subagent, tool_calls};
use crate::config::Model;
use crate::extension::agents::DEFAULT_AGENT;
use crate::extension::skills::{Skill, SkillSegment};
use crate::hooks::HookSource;
use crate::i18n::{Context, msg};
use crate::platform::RealPath;
use crate::policy::{PermissionRequest, PermissionRule, PermissionVerdict};
use crate::protocol::{EntryKind, Note, RuleKind, RuleOrigin, RuleText, ToolAccess, ToolCall, ToolStatus};
use crate::tools::subagent::{SPAWN, SpawnArguments};
use crate::tools::{ToolOutput, ToolRun};

const SKILL_TOOL: &str = "skill";
/// The share of the window that the names and descriptions may take in the system prompt.
const LISTING_PERCENT: u64 = 1;

pub(super) fn listing(session: &Session, model: &Model) -> Option<String> {
    if !session.tools.has_built_in(SKILL_TOOL) {
        return None;
    }
    let budget = listing_budget(model.context_window(), LISTING_PERCENT);
    let listing = session.services.extensions.catalog().skills.listing(budget);
    (!listing.is_empty()).then(|| format!("Skills:{listing}"))
}

/// A note for each skill with `paths`, once the model has read or written such a file.
pub(super) fn notes_for_seen_files(turn: &Turn) -> Vec<Note> {
    if !turn.session.tools.has_built_in(SKILL_TOOL) {
        return Vec::new();
    }
    let mut notes = Vec::new();
    for skill in &turn.session.services.extensions.catalog().skills.0 {
        let applies = skill.paths.as_ref().is_some_and(|globs| turn.tool_context().has_seen_any(globs));
        if skill.is_model_invocable && applies {
            let text = format!("The skill {} applies to these files: {}", skill.name, skill.description);
            notes.push(Note::new(Note::SKILL, text));
        }
    }
    notes
}

/// Returns the skill's instructions, or for a skill that runs in a subagent, what that subagent answered.
pub async fn apply(turn: &Turn, name: &str, arguments: &str, run: ToolRun) -> Result<ToolOutput> {
    let catalog = turn.session.services.extensions.catalog();
    let skill = catalog.skills.find(name).with_context(|| msg!("agent-no-such-skill", name = name))?;
    lend_rights(&turn.session, skill, &skill.rules)?;
    for warning in turn.session.hooks.add(HookSource::Skill, &skill.hooks, turn.workspace.paths()) {
        turn.events.warn(warning);
    }
    let instructions = expand(turn, skill, arguments, &run).await?;
    let Some(agent) = skill.fork_agent.as_deref().filter(|_| turn.session.tools.has_built_in(SPAWN)) else {
        return Ok(ToolOutput::new(ToolStatus::Ok, instructions));
    };
    let definition = catalog.agents.find(if agent.is_empty() { DEFAULT_AGENT } else { agent })?;
    let spawn = SpawnArguments {
        prompt: instructions,
        description: Some(format!("/{name} {arguments}")),
        agent: definition.name.clone(),
        model: skill.model.clone(),
        ..Default::default()
    };
    subagent::run(turn, spawn, run).await
}

/// With a subagent's first message, a note with the whole text of each skill that its definition lists.
pub(super) async fn preload(turn: &Turn) -> Result<Vec<Note>> {
    let mut notes = Vec::new();
    let Some(link) = &turn.session.parent else { return Ok(notes) };
    if link.skills.is_empty() || turn.snapshot().branch().iter().any(|entry| entry.kind() == EntryKind::User) {
        return Ok(notes);
    }
    let catalog = turn.session.services.extensions.catalog();
    // The agent's own list of tools need not have `skill`, so the user's rules alone are asked.
    let gate = turn.session.main().permissions.gate();
    for skill in link.skills.iter().filter_map(|name| catalog.skills.find(name)) {
        let decision = gate.evaluate(&PermissionRequest {
            name: Some(&skill.name),
            former_names: &skill.former_names,
            ..PermissionRequest::new(SKILL_TOOL, ToolAccess::Read)
        });
        if decision.verdict != PermissionVerdict::Allow {
            turn.events.warn(msg!("extension-skill-not-preloaded", name = &skill.name, reason = decision.reason));
            continue;
        }
        lend_rights(&turn.session, skill, &[])?;
        let text = expand(turn, skill, "", &turn.user_tool_run()).await?;
        notes.push(Note::new(Note::SKILL, format!("Follow the skill {}:\n{text}", skill.name)));
    }
    Ok(notes)
}

/// Fills in the skill's arguments and variables, and runs its commands as the model's own would be run.
async fn expand(turn: &Turn, skill: &Skill, arguments: &str, run: &ToolRun) -> Result<String> {
    let skill_dir = skill.path.as_ref().and_then(|path| path.parent());
    let variables = [
        ("CLAUDE_SKILL_DIR", skill_dir.map(|folder| folder.display().to_string()).unwrap_or_default()),
        ("CLAUDE_PROJECT_DIR", turn.workspace.paths().workspace.display().to_string()),
        ("CLAUDE_SESSION_ID", turn.tool_context().subagents.session_id.clone()),
    ];
    let mut text = match skill.folder() {
        Some(folder) => format!("This skill's files are in {}\n\n", folder.display()),
        None => String::new(),
    };
    for (position, segment) in skill.expand(arguments.trim(), &variables).into_iter().enumerate() {
        let (tool, arguments) = match segment {
            SkillSegment::Text(plain) => {
                text += &plain;
                continue;
            }
            SkillSegment::Command(command) => ("bash", json!({"command": command})),
            SkillSegment::File(path) if turn.workspace.paths().workspace_on_disk().join(&path).is_dir() => {
                ("glob", json!({"pattern": "**/*", "path": path}))
            }
            SkillSegment::File(path) => ("read_file", json!({"path": path})),
        };
        let call = ToolCall::new(&format!("{}-{position}", run.call_id.0), tool, arguments);
        let finished = tool_calls::run_one(turn, &call).await;
        if let Some(changes) = finished.changes {
            changes.log(turn)?;
        }
        text += finished.result.output.trim_end();
    }
    Ok(text)
}

/// The gate belongs to the whole session, so a subagent's skill may only add prohibitions and open its own files.
fn lend_rights(session: &Session, skill: &Skill, rules: &[RuleText]) -> Result<()> {
    let may_lend = |rule: &&RuleText| session.is_users_own() || rule.kind == RuleKind::Deny;
    let mut rules: Vec<_> = rules.iter().filter(may_lend).cloned().collect();
    if let Some(folder) = skill.folder().and_then(|folder| folder.real_path().ok())
        && let Some(text) = PermissionRule::text_for_path("read_file", &folder)
    {
        rules.push(RuleText { kind: RuleKind::Allow, text, origin: RuleOrigin::Skill });
    }
    session.permissions.change_gate(|gate| {
        for rule in rules {
            gate.set_rule(rule, true)?;
        }
        Ok(())
    })
}
