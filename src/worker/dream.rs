//! A dream: an unattended turn that tidies a copy of the memories, which replaces them only if the turn ends well.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use tokio_util::sync::CancellationToken;

use super::unattended::{self, UnattendedSessionOptions, UnattendedTurnReport};
use crate::agent::model::ModelSelection;
use crate::agent::{Session, SharedServices};
use crate::config::Settings;
use crate::i18n::{Message, msg};
use crate::policy::PermissionGate;
use crate::process::run_blocking;
use crate::protocol::{EventSender, TurnEnd};
use crate::session::{create_for_scheduled_job, now};
use crate::tools::ToolRegistry;

/// The prompt that makes a scheduled job a dream.
pub const DREAM_PROMPT: &str = "/dream";
const DREAM_TOOLS: [&str; 4] = ["memory", "read_file", "glob", "grep"];
/// A dream that the user starts is stored like the run of a job with this id, so that `--continue` passes over it.
const NO_JOB: i64 = 0;

pub struct DreamReport {
    pub summary: Message,
    pub files_changed: usize,
}

/// Dreams now, with no session open. The error says why nothing changed.
pub async fn dream(
    settings: Arc<Settings>,
    tools: ToolRegistry,
    gate: PermissionGate,
    events: &EventSender,
    cancel: &CancellationToken,
) -> Result<DreamReport> {
    // A dream uses no extension, so what is wrong with those is no concern here.
    let services = SharedServices::new(settings.clone(), &mut Vec::new());
    let models = ModelSelection::new(settings.model.clone(), &settings);
    let log = create_for_scheduled_job(&settings.paths, NO_JOB);
    dream_now(UnattendedSessionOptions { services, limits: settings.limits, tools, models, gate, log }, events, cancel)
        .await
}

/// Dreams now, on the open session's model and with caps as large as its own.
pub(super) async fn dream_for_session(session: &Session, cancel: &CancellationToken) -> Result<DreamReport> {
    let paths = &session.settings().paths;
    let unattended = UnattendedSessionOptions {
        services: session.services.clone(),
        limits: session.limits,
        tools: ToolRegistry::clone(&session.tools),
        models: session.models.for_new_conversation(session.models.selected().model, paths),
        gate: PermissionGate::clone(&session.permissions.gate()),
        log: create_for_scheduled_job(paths, NO_JOB),
    };
    dream_now(unattended, &session.events, cancel).await
}

async fn dream_now(
    session: UnattendedSessionOptions,
    events: &EventSender,
    cancel: &CancellationToken,
) -> Result<DreamReport> {
    let (report, files_changed) = run(session, cancel).await?;
    for warning in report.warnings {
        events.warn(warning);
    }
    match report.end {
        TurnEnd::Done => {}
        TurnEnd::Interrupted => bail!(msg!("worker-dream-stopped")),
        TurnEnd::Failed { message } | TurnEnd::Braked { message, .. } => {
            bail!(msg!("worker-dream-failed", cause = message));
        }
    }
    let mut sentences = vec![report.answer];
    if let Some(cost) = report.spent.cost_text() {
        sentences.push(msg!("worker-dream-cost", cost = cost));
    }
    Ok(DreamReport { summary: Message::sentences(sentences), files_changed })
}

/// Returns the turn's report, and how many memory files the dream changed.
pub(super) async fn run(
    mut session: UnattendedSessionOptions,
    cancel: &CancellationToken,
) -> Result<(UnattendedTurnReport, usize)> {
    let settings = session.services.settings.clone();
    let memories = session.services.knowledge.memories.clone();
    ensure!(session.tools.for_settings(&settings).has_built_in("memory"), msg!("worker-dream-no-tool"));
    let Some(dream) = memories.begin_dream(&settings.paths, now())? else {
        return Ok((UnattendedTurnReport::without_turn(msg!("worker-dream-nothing")), 0));
    };
    session.services.knowledge.memories = dream.memories.clone();
    session.tools = session.tools.filtered(|name, _| DREAM_TOOLS.contains(&name));
    let mut report = unattended::run(session, &dream.prompt, None, cancel).await;
    if report.end != TurnEnd::Done {
        return Ok((report, 0));
    }
    let cancel = cancel.clone();
    let Some(files_changed) = run_blocking(move || memories.end_dream(dream, &|| cancel.is_cancelled())).await? else {
        report.end = TurnEnd::Interrupted;
        return Ok((report, 0));
    };
    let files = msg!("common-files", count = files_changed);
    report.answer = msg!("worker-dream-changed", files = files, answer = report.answer);
    Ok((report, files_changed))
}
