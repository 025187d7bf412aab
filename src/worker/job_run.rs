//! One run of a scheduled job: its turn, its record in `jobs.db`, and what the user is told of it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;

use super::dream::{self, DREAM_PROMPT};
use super::unattended::{self, UnattendedSessionOptions, UnattendedTurnReport};
use crate::agent::SharedServices;
use crate::agent::model::ModelSelection;
use crate::config::AgentLimits;
use crate::i18n::{Message, msg};
use crate::process::run_blocking;
use crate::protocol::{
    CostCaps, Entry, EntryBody, Event, EventSender, Money, ScheduledRunOutcome, TurnEnd, UsageTotal,
};
use crate::schedule::{ClaimedJobRun, JobRunResult, JobSchedule, ScheduledJob, ScheduledJobStore, webhook};
use crate::session::{SessionLog, now};
use crate::text::{head, one_line, width};
use crate::tools::ToolRegistry;

const NOTICE_COLUMNS: usize = 200;
/// The rest of a long answer is in the run's session.
const MAX_STORED_SUMMARY_BYTES: usize = 400;
/// A run that could not be recorded by then, because the store is locked, is found to be interrupted at the next look.
const MAX_WAIT_AFTER_CANCEL: Duration = Duration::from_secs(1);

/// How a run went, in words.
struct JobRunSummary {
    outcome: ScheduledRunOutcome,
    spent: UsageTotal,
    /// Remarks on the run, and then the answer or what went wrong.
    text: Message,
    warnings: Vec<Message>,
}

pub async fn run_and_record(
    services: &SharedServices,
    events: &EventSender,
    claim: ClaimedJobRun,
    log: SessionLog,
    cancel: &CancellationToken,
) {
    let job = claim.job.id;
    events.send_now(Event::ListsChanged);
    let summary = run(services, &claim.job, log, cancel).await.unwrap_or_else(|error| JobRunSummary {
        outcome: ScheduledRunOutcome::Failed,
        spent: UsageTotal::default(),
        text: error.into(),
        warnings: Vec::new(),
    });
    tracing::debug!(job, outcome = summary.outcome.name(), "scheduled job ended");
    let result =
        JobRunResult { outcome: summary.outcome, usage: summary.spent.clone(), message: summary.stored_text() };
    let paths = services.settings.paths.clone();
    let record_run = move || ScheduledJobStore::with(&paths, |store| store.finish_run(claim, &result, now()));
    let recorded = tokio::select! {
        recorded = run_blocking(record_run) => recorded,
        () = cancel.cancelled().then(|()| tokio::time::sleep(MAX_WAIT_AFTER_CANCEL)) => return,
    };
    if let Err(error) = recorded {
        events.warn(msg!("worker-run-not-recorded", job = job, cause = error));
    }
    for warning in &summary.warnings {
        events.warn(msg!("worker-job-warning", job = job, warning = warning));
    }
    events.notice(summary.notice(job));
    events.send_now(Event::ListsChanged);
    let settings = &services.settings;
    let text = summary.text.in_language(settings.ui.language);
    let report = webhook::RunReport { job, folder: &settings.paths.workspace, status: summary.outcome, text: &text };
    if let Err(error) = webhook::send(settings, &report, cancel).await {
        events.warn(error);
    }
}

async fn run(
    services: &SharedServices,
    job: &ScheduledJob,
    log: SessionLog,
    cancel: &CancellationToken,
) -> Result<JobRunSummary> {
    let settings = &services.settings;
    let gate = job.permissions.permission_gate(settings)?;
    let (model, cap) = job.permissions.resolve_model(settings)?;
    let is_demo = model.is_demo();
    let cost_caps = CostCaps { turn: None, session: Some(cap), ..settings.limits.cost_caps };
    let session = UnattendedSessionOptions {
        services: services.clone(),
        limits: AgentLimits { cost_caps, ..settings.limits },
        tools: ToolRegistry::new(&gate, job.permissions.tools.as_deref())?.for_scheduled_job(),
        models: ModelSelection::new(model, settings),
        gate,
        log,
    };
    let report = if job.prompt.trim().eq_ignore_ascii_case(DREAM_PROMPT) {
        dream::run(session, cancel).await?.0
    } else {
        unattended::run(session, &job.prompt, cancel).await
    };

    let mut sentences = remarks(job, &report, is_demo);
    let (outcome, ending) = match report.end {
        TurnEnd::Done => (ScheduledRunOutcome::Done, report.answer),
        TurnEnd::Interrupted => (ScheduledRunOutcome::Interrupted, msg!("agent-stopped")),
        TurnEnd::Failed { message } | TurnEnd::Braked { message, .. } => (ScheduledRunOutcome::Failed, message),
    };
    sentences.push(ending);
    Ok(JobRunSummary { outcome, spent: report.spent, text: Message::sentences(sentences), warnings: report.warnings })
}

impl JobRunSummary {
    /// The text that is kept with the run. A long answer must not crowd out the warnings.
    fn stored_text(&self) -> String {
        let mut text = head(self.text.to_string().trim(), MAX_STORED_SUMMARY_BYTES).to_owned();
        for warning in &self.warnings {
            text += &format!(" [warning: {warning}]");
        }
        text
    }

    fn notice(&self, job: i64) -> Message {
        let cost = self.spent.cost_text().map(|cost| format!(" ({cost})")).unwrap_or_default();
        let text = self.text.clone().map_verbatim(|text| width::truncate(&one_line(text), NOTICE_COLUMNS).into_owned());
        msg!("worker-job-ended", job = job, outcome = self.outcome.label(), cost = cost, text = text)
    }
}

fn remarks(job: &ScheduledJob, report: &UnattendedTurnReport, is_demo: bool) -> Vec<Message> {
    let mut remarks = Vec::new();
    if is_demo {
        remarks.push(msg!("worker-run-demo"));
    }
    if report.denied_calls > 0 {
        remarks.push(msg!("worker-run-denied", calls = msg!("common-calls", count = report.denied_calls)));
    }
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
        if let EntryBody::Agent(record) = &entry.body {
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
        if let EntryBody::Request(record) = &entry.body
            && let Some(cost) = record.cost()
        {
            let total = paid.get_or_insert(Money { pico: 0, ..cost });
            total.pico = total.pico.saturating_add(cost.pico);
        }
    }
    paid.map(|paid| Money::new(paid.amount() * (1.0 / factor - 1.0), paid.currency))
}
