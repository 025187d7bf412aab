//! Records a run that has ended, or a reminder that has fired, and tells the user. Every one of them passes through here.

use std::time::Duration;

use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;

use super::Scheduler;
use super::run::JobRunSummary;
use crate::agent::Audience;
use crate::config::{NotificationMethod, Paths, Settings};
use crate::i18n::{Message, msg};
use crate::process::{ProcessLauncher, notify_desktop, run_blocking};
use crate::protocol::{Event, InboxItem, RawPath, ScheduledRunOutcome};
use crate::schedule::{ClaimedJobRun, JobInbox, JobRunResult, ScheduledJobStore, folders, webhook};
use crate::session::now;
use crate::text::{markdown_preview, one_line, width};

const PROMPT_COLUMNS: usize = 200;
const PREVIEW_BYTES: usize = 600;
/// A run that could not be recorded by then, because the store is locked, is found to be interrupted at the next look.
const MAX_WAIT_AFTER_CANCEL: Duration = Duration::from_secs(1);

pub async fn deliver(
    scheduler: &Scheduler,
    folder: Paths,
    claim: ClaimedJobRun,
    summary: JobRunSummary,
    cancel: &CancellationToken,
) {
    let Scheduler { host, events, .. } = scheduler;
    let settings = &host.settings;
    let job = claim.job.id;
    tracing::debug!(job, outcome = summary.outcome.name(), "scheduled job ended");
    let mut item = inbox_item(&folder, &claim, &summary);
    let result = JobRunResult { outcome: summary.outcome, usage: summary.spent, message: summary.text };
    let record = {
        let folder = folder.clone();
        let item = item.clone();
        // The inbox comes first, so that the result arrives even if the folder's store is locked or damaged.
        run_blocking(move || {
            let added = JobInbox::with(&folder, |inbox| inbox.add(&item));
            let logged = ScheduledJobStore::with(&folder, |store| store.finish_run(claim, &result, now()));
            Ok((added, logged))
        })
    };
    let recorded = tokio::select! {
        recorded = record => recorded,
        () = cancel.cancelled().then(|()| tokio::time::sleep(MAX_WAIT_AFTER_CANCEL)) => return,
    };
    let (added, logged) = recorded.unwrap_or_else(|error| (Err(error), Ok(())));

    let warn = |warning| events.warn(folders::label(&folder, &settings.paths, warning));
    if let Err(error) = logged {
        warn(msg!("worker-run-not-recorded", job = job, cause = error));
    }
    match added {
        Ok(id) => item.id = id,
        Err(error) => warn(msg!("schedule-not-in-inbox", job = job, cause = error)),
    }
    // A screen shows what it finds in the inbox.
    if host.audience != Audience::Person || item.id == 0 {
        events.send_now(Event::JobResult(item.clone().into()));
    }
    if host.audience != Audience::Person {
        for warning in &summary.warnings {
            warn(msg!("worker-job-warning", job = job, warning = warning));
        }
    }
    scheduler.delivered.notify_one();
    events.send_now(Event::ListsChanged);

    // Whoever stopped a run knows of it, and is waiting for the program to end.
    if item.status != ScheduledRunOutcome::Interrupted {
        let text = item.text.in_language(settings.ui.language);
        let report = webhook::RunReport {
            job,
            is_reminder: item.remind,
            folder: &folder.workspace,
            status: item.status,
            text: &text,
        };
        let desktop = notify_outside_terminal(settings, host.audience, &item);
        if let ((), Err(error)) = tokio::join!(desktop, webhook::send(settings, &report, cancel)) {
            warn(error.into());
        }
    }
}

/// Its id is 0 until the inbox has given it one.
fn inbox_item(folder: &Paths, claim: &ClaimedJobRun, summary: &JobRunSummary) -> InboxItem {
    InboxItem {
        id: 0,
        job: claim.job.id,
        folder: RawPath::new(&folder.workspace),
        folder_name: folder.display_with_tilde(&folder.workspace),
        status: summary.outcome,
        text: summary.text.clone(),
        read: false,
        remind: claim.job.is_reminder(),
        prompt: width::truncate(&one_line(&claim.job.prompt), PROMPT_COLUMNS).into_owned(),
        due: claim.slot,
        finished: now(),
        session: claim.session.clone(),
        spent: summary.spent.clone(),
    }
}

/// Only the instance that fired the job does this, so it happens once however many screens are open.
async fn notify_outside_terminal(settings: &Settings, audience: Audience, item: &InboxItem) {
    let wants_desktop = match settings.ui.notify {
        NotificationMethod::Off => false,
        NotificationMethod::Bell => true,
        // A screen has its terminal show the notification.
        NotificationMethod::Desktop => audience != Audience::Person,
    };
    if wants_desktop {
        // A service prints English, since it has no terminal, but this is for the user's eyes.
        let in_users_language = |message: &Message| message.in_language(settings.ui.language);
        let heading = in_users_language(&item.heading(&settings.paths.workspace));
        let body = markdown_preview(&in_users_language(&item.text), PREVIEW_BYTES);
        let launcher = ProcessLauncher::new(settings.paths.data_home.clone(), settings.api_key_variables.clone());
        notify_desktop(&launcher, &heading, &body).await;
    }
}
