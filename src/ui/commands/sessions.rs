//! Commands that start, open, fork, rename, export, import and delete sessions.

use super::UiCommand;
use super::stop::{InterruptReason, stop_turn_then};
use crate::i18n::{id, msg};
use crate::protocol::{Command, RawPath, Response, SessionSummary};
use crate::ui::app::App;
use crate::ui::chat::NoticeLevel;
use crate::ui::effects::{TerminalEffect, UiExitReason};
use crate::ui::overlay::{ConfirmDialog, SessionPicker};

pub const NEW: UiCommand = UiCommand::slash("new", id!("command-help-new"), start_new).aliases(&["clear"]);

pub const FORK: UiCommand = UiCommand::slash("fork", id!("command-help-fork"), |app, _| fork_session(app, None));

pub const SESSIONS: UiCommand =
    UiCommand::slash("sessions", id!("command-help-sessions"), open_picker).argument("[TEXT]").aliases(&["resume"]);

pub const RENAME: UiCommand = UiCommand::slash("rename", id!("command-help-rename"), rename).argument("TITLE");

pub const EXPORT: UiCommand = UiCommand::slash("export", id!("command-help-export"), export).argument("[FILE]");

pub const IMPORT: UiCommand = UiCommand::slash("import", id!("command-help-import"), import).argument("[PATH]");

/// Nothing is stopped. If either session has work in progress, the two are kept in separate processes.
pub fn open_session(app: &mut App, session: SessionSummary) {
    app.close_all_overlays();
    if session.id == app.state.session_id {
        return;
    }
    if app.state.is_busy() || session.has_screen || session.folder.is_some() {
        let folder = session.folder.unwrap_or_else(|| RawPath::new(&app.state.profile.workspace));
        app.effects.push(TerminalEffect::Exit(UiExitReason::Switch { session: session.id, folder }));
        return;
    }
    app.worker.request(Command::OpenSession { session_id: session.id }, |app, response| match response {
        Response::SessionInUse(session_id) => offer_fork(app, session_id),
        response => app.show_response(response),
    });
}

/// Without a `session_id`, the open session is forked.
pub fn fork_session(app: &mut App, session_id: Option<String>) {
    stop_turn_then(app, InterruptReason::LeaveSession, |app| {
        app.close_all_overlays();
        app.worker.send(Command::Fork { session_id });
    });
}

/// Offers to fork a session that another instance has open.
pub fn offer_fork(app: &mut App, session_id: String) {
    let explanation = msg!("view-confirm-fork", session = &session_id);
    app.open(ConfirmDialog::open(
        id!("view-confirm-fork-title"),
        &[("y", id!("view-hint-fork-it"))],
        move |_| explanation.clone(),
        |app| fork_session(app, Some(session_id)),
    ));
}

/// Asks before it deletes. Afterwards the user is back in the list of sessions.
pub fn delete_session(app: &mut App, session: SessionSummary) {
    let explanation = msg!("view-confirm-delete", title = session.title);
    let session_id = session.id;
    let delete = |app: &mut App| {
        let is_open = session_id == app.state.session_id;
        let command = Command::DeleteSession { session_id };
        if is_open {
            stop_turn_then(app, InterruptReason::LeaveSession, |app| app.worker.send(command));
        } else {
            app.worker.send(command);
        }
    };
    app.open(ConfirmDialog::open(
        id!("view-confirm-delete-title"),
        &[("y", id!("view-hint-delete-it"))],
        move |_| explanation.clone(),
        delete,
    ));
}

fn start_new(app: &mut App, _: &str) {
    stop_turn_then(app, InterruptReason::LeaveSession, |app| {
        // A message that was sent just before may have started a turn that the screen has not heard of yet.
        app.interrupt_turn();
        app.worker.send(Command::NewSession);
    });
}

fn open_picker(app: &mut App, search_text: &str) {
    app.open(SessionPicker::open(search_text));
}

fn rename(app: &mut App, title: &str) {
    app.worker.send(Command::RenameSession { session_id: None, title: title.to_owned() });
}

fn export(app: &mut App, destination: &str) {
    app.worker.send(Command::ExportSession { session_id: None, to: destination.to_owned() });
}

/// The outcome goes to the chat, where it stays beside the warnings.
fn import(app: &mut App, path: &str) {
    let path = (!path.is_empty()).then(|| path.to_owned());
    app.worker.request(Command::ImportSessions { path }, |app, response| match response {
        Response::Done(Some(summary)) => {
            app.state.chat.add_notice(NoticeLevel::Info, summary);
            app.show_response(Response::DONE);
        }
        Response::Failed(error) => app.state.chat.add_notice(NoticeLevel::Error, error),
        response => app.show_response(response),
    });
}
