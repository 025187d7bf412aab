//! The back end: a thread that takes a front end's requests, runs turns and scheduled jobs, and ends when the front end
//! hangs up.

mod bisect;
mod commands;
mod demo_jobs;
mod dispatcher;
mod dream;
mod live;
mod memory_import;
mod queries;
mod scheduler;
mod session_import;
mod side_tasks;
mod switching;
mod unattended;

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

pub use crate::agent::Audience;
pub use commands::attachments::import_attachment;
pub use commands::setup::check as check_setup;
pub use dream::{DreamReport, dream};
pub use queries::extensions::listed_tool_tokens;
pub use switching::peer_report;

use self::commands::sessions::StartingMode;
use self::dispatcher::Dispatcher;
use self::live::LiveStatus;
use self::scheduler::{Scheduler, SchedulerHost};
use crate::agent::model::ModelSelection;
use crate::agent::{ActiveSession, EarlyGitStatus, SessionOptions, SharedServices};
use crate::config::{AgentLimits, Settings};
use crate::extension::Extensions;
use crate::i18n::{Context, Message, msg};
use crate::policy::PermissionGate;
use crate::process::SandboxBackend;
use crate::protocol::{self, BackEndChannels, Event, EventSender, FrontEndChannels, Image, ScreenLink};
use crate::session::SessionLog;
use crate::tools::ToolRegistry;

/// Each level of subagents is polled inside its parent. Only the pages that are touched take memory.
const STACK_BYTES: usize = 64 << 20;
/// An abandoned read or name lookup is not worth a longer wait at exit.
const SHUTDOWN_WAIT: Duration = Duration::from_millis(500);

pub struct WorkerOptions {
    pub settings: Arc<Settings>,
    pub gate: PermissionGate,
    pub registry: ToolRegistry,
    /// The session to begin in.
    pub log: SessionLog,
    /// Images for the first message.
    pub images: Vec<Image>,
    pub audience: Audience,
    /// Whether the command line gave the permission mode, which then wins over the one that a session last had.
    pub mode_is_from_flag: bool,
    /// It is there if the front end is the screen, which can be detached and attached to.
    pub screen: Option<ScreenLink>,
}

pub fn start(options: WorkerOptions) -> Result<(FrontEndChannels, JoinHandle<()>)> {
    let (mut front_end, back_end) = protocol::channels();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.context(msg!("worker-cannot-start"))?;
    let thread = thread::Builder::new().name("worker".into()).stack_size(STACK_BYTES).spawn(move || {
        runtime.block_on(serve(options, back_end));
        runtime.shutdown_timeout(SHUTDOWN_WAIT);
    })?;
    front_end.commands.set_worker_thread(thread.thread().clone());
    Ok((front_end, thread))
}

/// Fires the scheduled jobs of every folder with no session open, until `stop`, or with `once` until none is due.
///
/// With a `model_problem`, the prompts of this folder wait, and only its reminders fire.
pub async fn run_scheduler(
    settings: Arc<Settings>,
    model_problem: Option<Message>,
    events: EventSender,
    stop: &CancellationToken,
    once: bool,
) {
    let mut warnings = Vec::new();
    let services = match model_problem {
        Some(problem) => Err(problem),
        None => Ok(SharedServices::new(settings.clone(), &mut warnings)),
    };
    for warning in warnings {
        events.warn(warning);
    }
    let host = SchedulerHost { settings, services, audience: Audience::Script };
    let scheduler = Scheduler { host, events, wake: Arc::default(), delivered: Notify::new(), screen: None };
    scheduler.serve(stop, once).await;
    if let Ok(services) = &scheduler.host.services {
        services.extensions.servers.stop_all().await;
    }
}

async fn serve(options: WorkerOptions, channels: BackEndChannels) {
    let WorkerOptions { settings, gate, registry, log, images, audience, mode_is_from_flag, screen } = options;
    let BackEndChannels { requests, events } = channels;
    let starting_mode = StartingMode { mode: gate.mode, is_from_flag: mode_is_from_flag };
    let mut warnings = Vec::new();
    let git_status = match audience {
        Audience::Script => EarlyGitStatus::start(&settings.paths, &registry, &gate),
        Audience::Person | Audience::Program => None,
    };
    let services = SharedServices::new(settings.clone(), &mut warnings);
    let session_options = SessionOptions {
        services: services.clone(),
        audience,
        limits: AgentLimits {
            max_steps: settings.flags.max_steps.unwrap_or(settings.limits.max_steps),
            ..settings.limits
        },
        tools: registry,
        models: ModelSelection::new(settings.model.clone(), &settings),
        gate,
        events: events.clone(),
    };
    let active = ActiveSession::open(session_options, log, &mut warnings);
    if let Some(git_status) = git_status {
        git_status.keep_for_first_turn(&active.workspace);
    }
    if let Some(warning) = missing_sandbox_warning(&active) {
        warnings.push(warning);
    }
    commands::sessions::enter(&active, starting_mode);
    active.session.inbox.attach_images(images);
    for warning in warnings {
        events.warn(warning);
    }
    services.extensions.sync_servers();

    let stop = CancellationToken::new();
    let scheduler = Scheduler {
        host: SchedulerHost { settings: settings.clone(), services: Ok(services.clone()), audience },
        events: events.clone(),
        wake: Arc::new(Notify::new()),
        delivered: Notify::new(),
        screen: screen.clone(),
    };
    let completions = stop.run_until_cancelled(keep_completions_current(&services.extensions, &events));
    let first_session = active.session.id().to_owned();
    let notices = stop.run_until_cancelled(async {
        if let Some(screen) = &screen {
            live::show_notices(&settings.paths, screen, &first_session, &events).await;
        }
    });
    let dispatch = async {
        active.session.models.selected().provider.warm_up();
        let status = LiveStatus::new(screen.clone());
        let status = Dispatcher::new(active, scheduler.wake.clone(), starting_mode, status).serve(requests).await;
        stop.cancel();
        status
    };
    let scheduled_jobs = scheduler.serve_front_end(&stop);
    let clear_up = commands::races::clear_up_after_crashes(&settings.paths);
    let demo_jobs = demo_jobs::serve(&settings, screen.as_ref(), &events, &stop);
    let import_offer = stop.run_until_cancelled(async {
        memory_import::offer(&services, screen.as_ref(), &events).await;
        switching::announce_once(&services, screen.as_ref(), &events).await;
    });
    let (_, status, ..) =
        tokio::join!(biased; completions, dispatch, scheduled_jobs, notices, clear_up, demo_jobs, import_offer);
    services.extensions.servers.stop_all().await;
    drop(status);
}

fn missing_sandbox_warning(active: &ActiveSession) -> Option<Message> {
    let sandbox = &active.session.settings().sandbox;
    if active.workspace.is_sandboxed() {
        return None;
    }
    let is_asked_for = sandbox.kind != "off" && (sandbox.kind != "auto" || !sandbox.network);
    SandboxBackend::probe_failure(&sandbox.kind)
        .or(is_asked_for.then(|| msg!("worker-no-sandbox", kind = &sandbox.kind)))
}

/// The prompts and resources that the composer can complete change as servers come and go.
async fn keep_completions_current(extensions: &Extensions, events: &EventSender) {
    loop {
        events.send(Event::Completions(extensions.completions().into())).await;
        extensions.servers.changed.notified().await;
        events.send(Event::ListsChanged).await;
    }
}
