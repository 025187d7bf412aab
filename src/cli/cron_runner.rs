//! `cron run`: fires the scheduled jobs of every folder, in the foreground.

use std::path::Path;
use std::sync::Arc;

use super::output::{eprint_message, eprint_warning, print};
use super::{CliError, CliExitCode, inbox, non_interactive};
use crate::config::{CliOverrides, MissingApiKey, Settings, SettingsSources};
use crate::i18n::{Message, msg};
use crate::protocol::Event;
use crate::schedule::ScheduledJobStore;
use crate::session::now;
use crate::text::{format, sanitize};
use crate::worker;

pub fn run_scheduler(sources: SettingsSources, once: bool, has_trust_flag: bool) -> Result<CliExitCode, CliError> {
    let (settings, model_problem) = load_runner_settings(sources, has_trust_flag)?;
    // A store that cannot be opened ends the command at once.
    ScheduledJobStore::with_existing(&settings.paths, |_| Ok(()))?;
    if let Some(problem) = &model_problem {
        eprint_warning(problem);
    } else if settings.model.is_demo() {
        eprint_warning(msg!("cli-cron-runner-without-model"));
    }
    let here = settings.paths.workspace.clone();
    Ok(non_interactive::run_until_signal(async |cancel| {
        // The signal handlers are installed by now, so whoever reads this line may send a signal.
        if !once {
            eprint_message(msg!("cli-cron-running"));
        }
        let scheduler =
            async |events| worker::run_scheduler(Arc::new(settings), model_problem, events, cancel, once).await;
        non_interactive::with_events(scheduler, |event| print_scheduler_event(event, &here)).await;
        Ok(())
    })?)
}

/// A missing key does not stop the runner, since reminders need none and other folders may have their own.
fn load_runner_settings(
    sources: SettingsSources,
    has_trust_flag: bool,
) -> Result<(Settings, Option<Message>), CliError> {
    match non_interactive::load_settings(sources.clone(), has_trust_flag, CliOverrides::default()) {
        Ok((settings, ..)) => Ok((settings, None)),
        Err(failure) if failure.error.downcast_ref::<MissingApiKey>().is_some() => {
            let (settings, ..) =
                non_interactive::load_settings(sources, has_trust_flag, non_interactive::without_chat_model())?;
            Ok((settings, Some(failure.error.into())))
        }
        Err(failure) => Err(failure),
    }
}

fn print_scheduler_event(event: Event, here: &Path) {
    match event {
        Event::JobResult(item) => {
            let line = item.heading(here).because(inbox::preview(&item.text, item.status)).localized();
            // Run as a service, the scheduler must keep going when its log cannot be written.
            let _ = print(&format!("{}  {}", format::local_time(now()), sanitize(&line)));
        }
        Event::Warning(warning) => eprint_warning(warning),
        _ => {}
    }
}
