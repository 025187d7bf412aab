//! The commands about whole sessions: switching to another, and renaming, exporting or deleting one.

use anyhow::{Result, ensure};
use clap::ValueEnum;
use tokio::task::JoinHandle;

use crate::agent::{ActiveSession, SessionOptions, actions, model};
use crate::checkpoint::{self, CheckpointManager};
use crate::config::Paths;
use crate::i18n::{Message, msg};
use crate::policy::PermissionGate;
use crate::process::{run_blocking, spawn_blocking_task, spawn_task};
use crate::protocol::{ExportFormat, PermissionMode, Responder, Response};
use crate::session::{self, SessionInUseError, SessionIndex, SessionLog, export};
use crate::text::one_line;
use crate::tools::ToolRegistry;
use crate::worker::dispatcher::ForegroundOutcome;

/// A way to leave the open session.
pub enum SessionSwitch {
    New,
    Open(String),
    /// Goes on in a copy of the session with this id, or of the open one.
    Fork(Option<String>),
    /// Deletes the open session, and begins a new one.
    DeleteOpen,
}

/// The permission mode that a session begins in, unless it has one of its own to restore.
#[derive(Clone, Copy)]
pub struct StartingMode {
    /// The mode of the settings or the flag, or the one that the user chose last. A restored mode never becomes this,
    /// so that one old session's rights do not spread to others.
    pub mode: PermissionMode,
    /// A mode that the command line gave also wins over a session's own.
    pub is_from_flag: bool,
}

/// Shows a session that has just been opened, and brings back what it had when it was last used.
pub fn enter(active: &ActiveSession, starting_mode: StartingMode) {
    let session = &active.session;
    session.services.knowledge.embedding_spend.set_session(session.id().to_owned());
    actions::recover_unfinished_call(active);
    active.announce();
    model::restore_choice(session);
    active.restore_added_folders();
    active.restore_saved_state(starting_mode.is_from_flag);
}

/// `reason` is for the `SessionEnd` hooks.
pub async fn leave(active: &ActiveSession, reason: &str) {
    active.session.save_state();
    active.close(reason).await;
    let session = &active.session;
    if session.audience.can_answer() && !session.recorder.is_empty() {
        // Whatever is not indexed now will be by the next list or search.
        let session = session.clone();
        let _ = run_blocking(move || SessionIndex::refresh(&session.settings().paths, session.id())).await;
    }
}

pub async fn switch(
    current: ActiveSession,
    switch: SessionSwitch,
    starting_mode: StartingMode,
    responder: Responder,
) -> ForegroundOutcome {
    if matches!(&switch, SessionSwitch::Open(id) if id == current.session.id()) {
        responder.reply(Ok(Response::DONE));
        return ForegroundOutcome::Nothing;
    }
    let events = current.session.events.clone();
    let deletes_current = matches!(switch, SessionSwitch::DeleteOpen);
    let leaving = current.clone();
    match run_blocking(move || open_next_log(&leaving, switch)).await {
        Ok(NextLog { log, forked_from, warnings }) => {
            let next = replace_session(&current, log, starting_mode).await;
            for warning in warnings {
                events.warn(warning);
            }
            if let Some(source) = forked_from {
                next.set_start_source("fork");
                events.notice(msg!("worker-forked", source = source));
            }
            if deletes_current {
                responder.reply(run_blocking(move || delete(&current, current.session.id())).await);
            } else {
                responder.reply(Ok(Response::DONE));
            }
            ForegroundOutcome::SessionOpened(next)
        }
        Err(error) => {
            responder.reply(match error.downcast::<SessionInUseError>() {
                Ok(SessionInUseError(id)) => Ok(Response::SessionInUse(id)),
                Err(error) => Err(error),
            });
            ForegroundOutcome::Nothing
        }
    }
}

/// The log of the session to go on in.
struct NextLog {
    log: SessionLog,
    /// The id of the session that it is a copy of, if it is a fork.
    forked_from: Option<String>,
    warnings: Vec<Message>,
}

fn open_next_log(current: &ActiveSession, switch: SessionSwitch) -> Result<NextLog> {
    let settings = current.session.settings();
    let paths = &settings.paths;
    let mut warnings = Vec::new();
    let fork = |source: &SessionLog| {
        CheckpointManager::fork(paths, settings.checkpoints, source).map(|log| (log, Some(source.id())))
    };
    let (log, forked_from) = match switch {
        SessionSwitch::New | SessionSwitch::DeleteOpen => (session::create(paths), None),
        SessionSwitch::Open(id) => {
            warnings = checkpoint::recover_interrupted_rewinds(paths, settings.checkpoints);
            (session::open(paths, &id, &mut warnings)?, None)
        }
        SessionSwitch::Fork(Some(id)) if id != current.session.id() => fork(&read(paths, &id, &mut warnings)?)?,
        SessionSwitch::Fork(_) => fork(current.session.recorder.snapshot().log())?,
    };
    Ok(NextLog { log, forked_from, warnings })
}

/// The new session begins with the same model, and with none of the old one's rules.
async fn replace_session(current: &ActiveSession, log: SessionLog, starting_mode: StartingMode) -> ActiveSession {
    let old = &current.session;
    let start_source = if log.entries().is_empty() { "clear" } else { "resume" };
    old.inbox.return_all_messages();
    leave(current, start_source).await;
    // What is wrong with the rules and the hooks was said at the start.
    let mut repeated_warnings = Vec::new();
    let mut gate = PermissionGate::new(old.settings(), &mut repeated_warnings);
    gate.mode = starting_mode.mode;
    let options = SessionOptions {
        services: old.services.clone(),
        audience: old.audience,
        limits: old.limits,
        tools: ToolRegistry::clone(&old.tools),
        models: old.models.for_next_session(),
        gate,
        events: old.events.clone(),
    };
    let next = ActiveSession::open(options, log, &mut repeated_warnings);
    next.set_start_source(start_source);
    enter(&next, starting_mode);
    next
}

pub fn rename(active: &ActiveSession, id: Option<String>, title: &str, responder: Responder) -> JoinHandle<()> {
    let session = active.session.clone();
    let title = session.settings().secrets.redact(title).into_owned();
    let confirmation = Response::confirmation(msg!("worker-renamed", title = one_line(&title)));
    let Some(other_id) = id.filter(|id| id != session.id()) else {
        // The open log is only written on the worker's thread, so that a turn's entries stay neighbours.
        let renamed = session.recorder.write_with(|log| session::rename(log, &title));
        responder.reply(renamed.map(|()| confirmation));
        return spawn_task(async {});
    };
    spawn_blocking_task(move || {
        let mut warnings = Vec::new();
        let log = session::open(&session.settings().paths, &other_id, &mut warnings);
        let renamed = log.and_then(|mut log| session::rename(&mut log, &title));
        for warning in warnings {
            session.events.warn(warning);
        }
        responder.reply(renamed.map(|()| confirmation));
    })
}

/// `to` is a path, the name of a format, or empty.
pub fn export(active: &ActiveSession, id: Option<String>, to: String, responder: Responder) -> JoinHandle<()> {
    let session = active.session.clone();
    let snapshot = session.recorder.snapshot();
    spawn_blocking_task(move || {
        let paths = &session.settings().paths;
        let mut warnings = Vec::new();
        let outcome = match id.filter(|id| id != session.id()) {
            Some(id) => read(paths, &id, &mut warnings).and_then(|log| export_log(&log, &to, paths, &mut warnings)),
            None => export_log(snapshot.log(), &to, paths, &mut warnings),
        };
        for warning in warnings {
            session.events.warn(warning);
        }
        responder.reply(outcome);
    })
}

fn export_log(log: &SessionLog, to: &str, paths: &Paths, warnings: &mut Vec<Message>) -> Result<Response> {
    ensure!(!log.entries().is_empty(), msg!("worker-nothing-to-export"));
    let format = if to.is_empty() { Some(ExportFormat::default()) } else { ExportFormat::from_str(to, true).ok() };
    let name = match format {
        Some(format) => format!("deepthink-{}.{}", log.id(), format.extension()),
        None => to.to_owned(),
    };
    let path = paths.absolute(&name);
    export::save(&export::render(log, ExportFormat::of_path(&path), paths, warnings), &path)?;
    Ok(Response::confirmation(msg!("worker-exported", path = name)))
}

pub fn delete_other(active: &ActiveSession, id: String, responder: Responder) -> JoinHandle<()> {
    let active = active.clone();
    spawn_blocking_task(move || responder.reply(delete(&active, &id)))
}

fn delete(active: &ActiveSession, id: &str) -> Result<Response> {
    let settings = active.session.settings();
    // The id comes from outside and becomes part of a path, so only that of an existing session is taken.
    let exists = session::log_paths(&settings.paths).any(|path| session::id_from_path(&path) == id);
    ensure!(exists || id == active.session.id(), msg!("worker-no-such-session", id = id));
    CheckpointManager::delete(&settings.paths, settings.checkpoints, id)?;
    Ok(Response::confirmation(msg!("worker-deleted-session")))
}

fn read(paths: &Paths, id: &str, warnings: &mut Vec<Message>) -> Result<SessionLog> {
    SessionLog::read(session::find(paths, id)?, warnings)
}
