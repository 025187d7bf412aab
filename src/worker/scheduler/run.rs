//! One run of a scheduled job: its turn in its own folder, and what came of it in words.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::denials;
use super::folder_setup::FolderSetup;
use crate::agent::SharedServices;
use crate::agent::model::ModelSelection;
use crate::config::{AgentLimits, Paths};
use crate::i18n::{Message, msg};
use crate::process::run_blocking;
use crate::protocol::{CostCaps, Entry, Money, Note, ScheduledRunOutcome, TurnEnd, UsageTotal};
use crate::schedule::{ClaimedJobRun, JobSchedule, ScheduledJob, ScheduledJobPermissions};
use crate::session::SessionLog;
use crate::text::format;
use crate::tools::ToolRegistry;
use crate::worker::dream::{self, DREAM_PROMPT};
use crate::worker::unattended::{self, UnattendedSessionOptions, UnattendedTurnReport};

/// How a run went, in words.
pub struct JobRunSummary {
    pub outcome: ScheduledRunOutcome,
    pub spent: UsageTotal,
    /// Remarks on the run, then the answer or what went wrong, and then the warnings. It is Markdown.
    pub text: Message,
    pub warnings: Vec<Message>,
}

/// A reminder only gives its text.
pub async fn run(
    claim: &ClaimedJobRun,
    folder: &Paths,
    setup: Option<FolderSetup>,
    log: SessionLog,
    cancel: &CancellationToken,
) -> JobRunSummary {
    let (Some(permissions), Some(setup)) = (&claim.job.permissions, setup) else {
        return JobRunSummary::without_turn(ScheduledRunOutcome::Done, Message::verbatim(&claim.job.prompt));
    };
    let settings = setup.settings().clone();
    let summary = match run_in_folder(claim, permissions, setup, log, cancel).await {
        Ok((report, is_demo)) => summarise(&claim.job, folder, report, is_demo),
        Err(error) => JobRunSummary::without_turn(ScheduledRunOutcome::Failed, error.into()),
    };
    JobRunSummary { text: settings.secrets.redact_message(summary.text), ..summary }
}

/// Also returns whether the model was the demo's.
async fn run_in_folder(
    claim: &ClaimedJobRun,
    permissions: &ScheduledJobPermissions,
    setup: FolderSetup,
    log: SessionLog,
    cancel: &CancellationToken,
) -> Result<(UnattendedTurnReport, bool)> {
    let (settings, mut warnings) = match setup {
        FolderSetup::Own(services) => return run_turn(&services, claim, permissions, log, cancel).await,
        FolderSetup::Other { settings, warnings } => (settings, warnings),
    };
    let load = move || Ok((SharedServices::new(settings, &mut warnings), warnings));
    let (services, warnings) = run_blocking(load).await?;
    let outcome = run_turn(&services, claim, permissions, log, cancel).await;
    services.knowledge.stop_indexing();
    services.extensions.servers.stop_all().await;
    let (mut report, is_demo) = outcome?;
    report.warnings.splice(..0, warnings);
    Ok((report, is_demo))
}

async fn run_turn(
    services: &SharedServices,
    claim: &ClaimedJobRun,
    permissions: &ScheduledJobPermissions,
    log: SessionLog,
    cancel: &CancellationToken,
) -> Result<(UnattendedTurnReport, bool)> {
    let settings = &services.settings;
    let gate = permissions.permission_gate(settings)?;
    let (model, cap) = permissions.resolve_model(settings)?;
    let is_demo = model.is_demo();
    let cost_caps = CostCaps { turn: None, session: Some(cap), ..settings.limits.cost_caps };
    let session = UnattendedSessionOptions {
        services: services.clone(),
        limits: AgentLimits { cost_caps, ..settings.limits },
        tools: ToolRegistry::new(&gate, permissions.tools.as_deref())?.for_scheduled_job(),
        models: ModelSelection::new(model, settings),
        gate,
        log,
    };
    let prompt = &claim.job.prompt;
    let report = if prompt.trim().eq_ignore_ascii_case(DREAM_PROMPT) {
        dream::run(session, cancel).await?.0
    } else {
        unattended::run(session, prompt, Some(scheduled_run_note(claim)), cancel).await
    };
    Ok((report, is_demo))
}

fn scheduled_run_note(claim: &ClaimedJobRun) -> Note {
    let due = format::local_time_list(&[claim.slot]);
    let text = format!(
        "This is a scheduled run of job {}, which was due at {due}. The user wrote that message earlier, and is away: \
        nobody can answer a question or approve a call. Carry it out now, and do not schedule it. If it asks for a \
        reminder, give the reminder. Your last reply goes to the user's inbox.",
        claim.job.id
    );
    Note::new(Note::SCHEDULED_RUN, text)
}

impl JobRunSummary {
    fn without_turn(outcome: ScheduledRunOutcome, text: Message) -> Self {
        Self { outcome, spent: UsageTotal::default(), text, warnings: Vec::new() }
    }
}

fn summarise(job: &ScheduledJob, folder: &Paths, report: UnattendedTurnReport, is_demo: bool) -> JobRunSummary {
    let mut remarks = remarks(job, folder, &report, is_demo);
    let mut paragraphs = Vec::new();
    let outcome = match report.end {
        TurnEnd::Done => {
            paragraphs.push(report.answer);
            if report.denied_calls.is_empty() { ScheduledRunOutcome::Done } else { ScheduledRunOutcome::Denied }
        }
        TurnEnd::Interrupted => {
            remarks.push(msg!("agent-stopped"));
            ScheduledRunOutcome::Interrupted
        }
        TurnEnd::Failed { message } | TurnEnd::Braked { message, .. } => {
            remarks.push(message);
            ScheduledRunOutcome::Failed
        }
    };
    paragraphs.insert(0, Message::sentences(remarks));
    paragraphs.extend(report.warnings.iter().map(|warning| msg!("schedule-run-warning", warning = warning)));
    paragraphs.retain(|paragraph| !paragraph.is_empty());
    // A plain answer stays one piece of text, which is then stored only once.
    let text = if paragraphs.len() == 1 { paragraphs.remove(0) } else { Message::join(paragraphs, "\n\n") };
    JobRunSummary { outcome, spent: report.spent, text, warnings: report.warnings }
}

fn remarks(job: &ScheduledJob, folder: &Paths, report: &UnattendedTurnReport, is_demo: bool) -> Vec<Message> {
    let mut remarks = Vec::new();
    if is_demo {
        remarks.push(msg!("worker-run-demo"));
    }
    remarks.extend(denials::describe(&report.denied_calls, job.id, folder));
    if has_open_proposal(&report.entries) {
        remarks.push(msg!("worker-run-proposal"));
    }
    if let Some(saving) = off_peak_saving(job, &report.entries) {
        remarks.push(msg!("worker-run-saved", amount = saving.to_string()));
    }
    remarks
}

fn has_open_proposal(entries: &[Arc<Entry>]) -> bool {
    let mut latest_records = HashMap::new();
    for entry in entries {
        if let Some(record) = entry.as_subagent() {
            latest_records.insert(record.number, record);
        }
    }
    latest_records.values().any(|record| record.open_proposal().is_some())
}

/// What waiting for the off-peak hours has saved, if the job did.
fn off_peak_saving(job: &ScheduledJob, entries: &[Arc<Entry>]) -> Option<Money> {
    let JobSchedule::OffPeak { hours } = &job.schedule else { return None };
    let factor = hours.factor.filter(|factor| *factor > 0.0)?;
    let mut paid: Option<Money> = None;
    for entry in entries.iter().filter(|entry| hours.is_active_at(entry.time)) {
        if let Some(record) = entry.as_request()
            && let Some(cost) = record.cost()
        {
            let total = paid.get_or_insert(Money { pico: 0, ..cost });
            total.pico = total.pico.saturating_add(cost.pico);
        }
    }
    paid.map(|paid| Money::new(paid.amount() * (1.0 / factor - 1.0), paid.currency))
}
