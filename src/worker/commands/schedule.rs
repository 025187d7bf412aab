//! Adds and changes scheduled jobs. `jobs.db` may be locked by another instance, so this is done on another thread.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use super::lock_wait::notice_if_slow;
use crate::agent::Session;
use crate::config::{Model, Settings};
use crate::i18n::{Context, Message, msg};
use crate::process::{run_blocking, spawn_task};
use crate::protocol::{Event, EventSender, Responder, Response, ScheduleCommand, TokenUsage};
use crate::schedule::{self, JobSchedule, ScheduledJobPermissions, ScheduledJobStore, TypedJob};
use crate::session::now;
use crate::text::format;

/// A command takes milliseconds unless the store is locked, and that is not worth holding up the exit for.
const MAX_WAIT_AT_EXIT: Duration = Duration::from_secs(1);

/// Carries out schedule commands in the order in which they were sent.
pub struct ScheduleCommandQueue {
    latest: Option<JoinHandle<()>>,
    wake_scheduler: Arc<Notify>,
}

/// What a command needs from the session, as it was when the command was sent.
struct ScheduleCommandContext {
    settings: Arc<Settings>,
    model: Arc<Model>,
    permissions: ScheduledJobPermissions,
    events: EventSender,
}

impl ScheduleCommandQueue {
    pub fn new(wake_scheduler: Arc<Notify>) -> Self {
        Self { latest: None, wake_scheduler }
    }

    pub fn push(&mut self, command: ScheduleCommand, session: &Session, responder: Responder) {
        let settings = session.settings().clone();
        let model = session.models.selected().model;
        let permissions = ScheduledJobPermissions::from_session(&session.permissions.gate(), &model, &settings);
        let events = session.events.clone();
        let owner = ScheduleCommandContext { settings, model, permissions, events: events.clone() };
        let previous = self.latest.take();
        let wake_scheduler = self.wake_scheduler.clone();
        self.latest = Some(spawn_task(async move {
            if let Some(previous) = previous {
                let _ = previous.await;
            }
            let work = run_blocking(move || carry_out(command, &owner));
            responder.reply(notice_if_slow(&events, msg!("worker-waiting-for-jobs"), work).await);
            events.send_now(Event::ListsChanged);
            wake_scheduler.notify_one();
        }));
    }

    /// Gives the commands that were sent just before the exit a moment to be stored.
    pub async fn finish(&mut self) {
        if let Some(latest) = self.latest.take() {
            let _ = tokio::time::timeout(MAX_WAIT_AT_EXIT, latest).await;
        }
    }
}

fn carry_out(command: ScheduleCommand, owner: &ScheduleCommandContext) -> Result<Response> {
    let notice = match command {
        ScheduleCommand::Add { text } => {
            let job = TypedJob::parse(&text, now())?;
            let added = add(owner, &job.text, &job.schedule, (!job.is_reminder).then_some(&owner.permissions))?;
            if job.is_reminder { added } else { Message::sentences([added, msg!("worker-reminder-is-free")]) }
        }
        ScheduleCommand::Later { prompt } => add_off_peak(owner, &prompt)?,
        ScheduleCommand::Change { job, change, folder } => {
            let here = &owner.settings.paths;
            let paths = here.for_folder(folder.as_deref().unwrap_or(&here.workspace));
            let confirmation = ScheduledJobStore::with_existing(&paths, |store| store.change(job, change, now()))?;
            return Ok(Response::confirmation(confirmation.with_context(|| msg!("schedule-no-such-job", id = job))?));
        }
    };
    owner.events.notice(notice);
    Ok(Response::DONE)
}

fn add(
    owner: &ScheduleCommandContext,
    prompt: &str,
    schedule: &JobSchedule,
    permissions: Option<&ScheduledJobPermissions>,
) -> Result<Message> {
    let settings = &owner.settings;
    let prompt = settings.secrets.redact(prompt);
    let job = ScheduledJobStore::with(&settings.paths, |store| store.add(&prompt, schedule, permissions, now()))?;
    let mut sentences = vec![schedule::confirmation_message(&job)];
    if !job.remind {
        sentences.push(msg!("worker-job-denies"));
    }
    if !settings.cron.enabled {
        sentences.push(msg!("worker-job-cron-off"));
    }
    Ok(Message::sentences(sentences))
}

fn add_off_peak(owner: &ScheduleCommandContext, prompt: &str) -> Result<Message> {
    let no_hours = || msg!("worker-no-off-peak", model = &owner.model.name);
    let pricing = owner.model.pricing().with_context(no_hours)?;
    let hours = pricing.off_peak().with_context(no_hours)?.clone();
    let start = hours.next_active_time(now()).with_context(no_hours)?;
    let saving = msg!(
        "worker-off-peak-saving",
        time = format::local_time(start),
        off_peak = pricing.price(&TokenUsage::default(), start).per_million(),
        usual = pricing.list_price(start).per_million(),
        percent = format!("{:.0}", (1.0 - hours.factor.unwrap_or(1.0)) * 100.0),
    );
    Ok(Message::lines([saving, add(owner, prompt, &JobSchedule::OffPeak { hours }, Some(&owner.permissions))?]))
}
