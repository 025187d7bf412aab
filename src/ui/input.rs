//! Offers each key to the parts of the screen in turn: the top overlay, an approval or a question, a command, the
//! menu, the draft.

use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::app::App;
use super::approval::{ApprovalKeyResult, DraftKind};
use super::commands::stop::{CLEAR, STOP, quit_hint};
use super::commands::terminal::QUIT;
use super::commands::tree::{DOUBLE_ESCAPE, TREE};
use super::commands::{UiCommand, help, jobs};
use super::composer::{MAX_DRAFT_BYTES, MAX_DRAFT_LINES};
use super::effects::TerminalEffect;
use super::overlay::OverlayAction;
use super::question::QuestionKeyResult;
use super::terminal::TerminalInput;
use super::{keys, mouse};
use crate::i18n::msg;
use crate::protocol::{ApprovalAnswer, Command, Query, QueryResult, RequestId, Response};
use crate::text::format;

const DOUBLE_ESCAPE_WINDOW: Duration = Duration::from_millis(600);

/// Passes the terminal's input on to the [`App`].
#[derive(Default)]
pub struct InputRouter {
    /// When Esc was pressed with nothing to stop or close, if that was the last key.
    last_idle_escape: Option<Instant>,
    /// The latest request for the files that an `@` completes.
    files_request: Option<RequestId>,
}

impl InputRouter {
    pub fn route(&mut self, app: &mut App, input: TerminalInput, now: Instant) {
        match input {
            TerminalInput::Key(key) => self.route_key(app, key, now),
            TerminalInput::Mouse(event) => mouse::handle_event(app, event),
            TerminalInput::Paste(text) => route_paste(app, &text, now),
            TerminalInput::Focus(has_focus) => app.effects.push(TerminalEffect::FocusChanged(has_focus)),
            TerminalInput::Resized => app.effects.push(TerminalEffect::Resized),
            TerminalInput::BackgroundColour { is_light } => {
                app.effects.push(TerminalEffect::MatchBackground { is_light });
            }
        }
        app.settle(now);
    }

    fn route_key(&mut self, app: &mut App, key: KeyEvent, now: Instant) {
        app.last_key_at = Some(now);
        let command = keys::command_for_key(key);
        let previous_status = app.status_message.take();
        let is_second_escape = self.last_idle_escape.take().is_some_and(|first| now < first + DOUBLE_ESCAPE_WINDOW);
        if command == Some(&CLEAR) && previous_status == Some(quit_hint().localized()) {
            QUIT.run(app, "");
            return;
        }
        if let Some(command) = command.filter(|command| command.is_global) {
            command.run(app, "");
            return;
        }
        if offer_to_overlay(app, key, command) || offer_to_approval(app, key, now) || offer_to_question(app, key, now) {
            return;
        }
        let Some(command) = command else {
            self.handle_unbound_key(app, key);
            return;
        };
        if *command == QUIT && !app.composer.is_empty() {
            // With a draft, Ctrl+D is the editor's delete.
            app.composer.handle_key(key);
        } else if *command == jobs::BACKGROUND && !app.composer.is_empty() && keys::key_name(key) == jobs::SHARED_KEY {
            // With a draft, Ctrl+B is the editor's step back.
            app.composer.handle_key(key);
        } else if *command == STOP && is_second_escape && TREE.key_label() == DOUBLE_ESCAPE {
            TREE.run(app, "");
        } else {
            let is_idle = !app.state.is_busy() && app.state.races.board.armed.is_none();
            if *command == STOP && is_idle && app.completions().is_empty() {
                self.last_idle_escape = Some(now);
            }
            command.run(app, "");
        }
    }

    fn handle_unbound_key(&mut self, app: &mut App, key: KeyEvent) {
        let menu_rows = app.completions().len();
        match key.code {
            KeyCode::Up if menu_rows > 0 => app.menu.select_previous(menu_rows),
            KeyCode::Down if menu_rows > 0 => app.menu.select_next(menu_rows),
            KeyCode::Up if app.composer.is_empty() && !app.state.queued_messages.is_empty() => {
                app.worker.send(Command::WithdrawMessage);
            }
            KeyCode::Char('?') if app.composer.is_empty() => help::HELP.run(app, ""),
            _ => {
                app.composer.handle_key(key);
                app.menu.reset_selection();
                if app.composer.mention() == Some("") {
                    self.refresh_workspace_files(app);
                }
            }
        }
    }

    fn refresh_workspace_files(&mut self, app: &mut App) {
        if self.files_request.is_some_and(|id| app.worker.is_pending(id)) {
            return;
        }
        self.files_request = Some(app.worker.request(Command::Get(Query::Files), |app, response| match response {
            Response::Data(QueryResult::Files(files)) => app.state.workspace_files = files,
            response => app.show_response(response),
        }));
    }
}

/// The null key that follows a paste types nothing, but lets a dialog notice that input has come.
fn route_paste(app: &mut App, text: &str, now: Instant) {
    app.status_message = None;
    app.last_key_at = Some(now);
    if let Some(top) = app.overlays.top_mut().filter(|top| top.takes_raw_input()) {
        top.handle_paste(text).apply(app);
        return;
    }
    let fits;
    if let Some(field) = app.overlays.top_mut().and_then(|top| top.text_input()) {
        fits = field.paste(text);
        offer_to_overlay(app, KeyCode::Null.into(), None);
    } else if let Some(dialog) = &mut app.question
        && dialog.accepts_keys(app.composer.is_empty(), now)
    {
        fits = dialog.paste(text);
    } else {
        // The paste was not meant for a question that has come meanwhile, and closing one would answer it.
        if app.overlays.top_mut().is_none_or(|top| top.cancel_command().is_none()) {
            app.close_all_overlays();
        }
        offer_to_approval(app, KeyCode::Null.into(), now);
        fits = app.composer.paste_or_collapse(text);
        app.menu.reset_selection();
    }
    if !fits {
        let size = format::bytes(MAX_DRAFT_BYTES as u64);
        app.show_status(msg!("command-paste-too-large", size = size, lines = MAX_DRAFT_LINES));
    }
}

/// Returns false if no overlay is open. `command` is what the key is bound to.
pub fn offer_to_overlay(app: &mut App, key: KeyEvent, command: Option<&UiCommand>) -> bool {
    let Some(top) = app.overlays.top_mut() else { return false };
    let takes_text = top.text_input().is_some() || top.takes_raw_input();
    let key = if takes_text { key } else { keys::without_input_method(key) };
    let is_close_key = command == Some(&STOP)
        || command == Some(&CLEAR)
        || (key.code == KeyCode::Char('q') && top.cancel_command().is_none());
    let is_chord =
        matches!(key.code, KeyCode::Char(_)) && key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT);
    let action = if takes_text {
        top.handle_key(key, &app.state)
    } else if is_close_key && top.escape_stops_task(&app.state) {
        app.interrupt_turn();
        OverlayAction::KeepOpen
    } else if is_close_key {
        OverlayAction::Close
    } else if is_chord {
        OverlayAction::KeepOpen
    } else {
        top.handle_key(key, &app.state)
    };
    action.apply(app);
    true
}

/// Returns false if no approval is open, or if it leaves the key to the draft.
fn offer_to_approval(app: &mut App, key: KeyEvent, now: Instant) -> bool {
    let Some(dialog) = &mut app.approval else { return false };
    let answer = match dialog.handle_key(key, DraftKind::of(&app.composer, &app.state), now) {
        ApprovalKeyResult::PassToComposer(held_key) => {
            if let Some(key) = held_key {
                app.composer.handle_key(key);
            }
            return false;
        }
        ApprovalKeyResult::Consumed => return true,
        ApprovalKeyResult::Answered(answer) => answer,
        ApprovalKeyResult::AnsweredWithDraft(answer) => {
            app.composer.set_text("");
            answer
        }
        ApprovalKeyResult::DeniedWithDraft => ApprovalAnswer::No { reason: app.composer.take().trim().to_owned() },
    };
    app.worker.send(Command::Answer { approval: dialog.approval.id, answer });
    app.state.approvals.pop_front();
    true
}

/// Returns false if no question is shown, or if it leaves the key to a command or the draft.
fn offer_to_question(app: &mut App, key: KeyEvent, now: Instant) -> bool {
    let Some(dialog) = app.question.as_mut().filter(|_| app.approval.is_none()) else { return false };
    match dialog.handle_key(key, app.composer.is_empty(), now) {
        QuestionKeyResult::Ignored => return false,
        QuestionKeyResult::Consumed => {}
        QuestionKeyResult::Answered(answer) => {
            app.worker.send(*answer);
            app.state.questions.pop_front();
        }
    }
    true
}
