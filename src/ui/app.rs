//! The parts of the screen that commands act on, and how the worker's events reach them. It does no I/O.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use ratatui::layout::Rect;

use super::approval::ApprovalDialog;
use super::completion_menu::{self, CompletionMenu, CompletionMenuItem};
use super::composer::Composer;
use super::draw::Theme;
use super::effects::TerminalEffect;
use super::mouse::MouseState;
use super::overlay::{ElicitationDialog, Overlay, OverlayStack, ReadOnlyPage, RefreshReason, ReviewNotes};
use super::question::QuestionDialog;
use super::state::UiState;
use super::worker_client::WorkerClient;
use crate::i18n::{Language, Message, id, language, msg};
use crate::protocol::{
    Command, CommandSender, Event, MessageDelivery, Query, QueryResult, RequestId, Response, SessionState,
};

/// A page that the user did not just ask for opens only when no key has come for this long.
const TYPING_PAUSE: Duration = Duration::from_millis(400);

/// Everything that is on the screen, and the connection to the worker.
pub struct App {
    pub state: UiState,
    pub composer: Composer,
    /// Where the latest frame has the draft's text, unless it has something else too that the next key will change.
    pub draft_area: Option<Rect>,
    pub menu: CompletionMenu,
    pub overlays: OverlayStack,
    /// Pages that came while the user was typing or answering, the oldest first.
    pub deferred_overlays: VecDeque<Box<dyn Overlay>>,
    pub approval: Option<ApprovalDialog>,
    /// An approval, if one is open too, is shown and answered first.
    pub question: Option<QuestionDialog>,
    /// The comments and the marks of the review, which outlast its screen.
    pub review_notes: Rc<RefCell<ReviewNotes>>,
    /// Translated text that the status line shows until the next key.
    pub status_message: Option<String>,
    pub theme: Rc<Theme>,
    pub mouse: MouseState,
    pub worker: WorkerClient,
    /// What the event loop has yet to do to the terminal.
    pub effects: Vec<TerminalEffect>,
    /// The request for the preview that a rewind is waiting for.
    pub pending_rewind: Option<RequestId>,
    /// When the latest key or paste came.
    pub last_key_at: Option<Instant>,
    /// Whether an event has changed the draft, which then has to be saved although no key has come.
    pub has_unsaved_draft: bool,
    /// The message that the latest rewind put into an empty draft.
    recalled_message: Option<String>,
    /// Whether the draft ended in a model's name when it was last looked at. The models are asked for as that begins.
    was_typing_model: bool,
}

impl App {
    pub fn new(state: UiState, composer: Composer, theme: Theme, sender: CommandSender) -> Self {
        Self {
            state,
            composer,
            draft_area: None,
            menu: CompletionMenu::default(),
            overlays: OverlayStack::default(),
            deferred_overlays: VecDeque::new(),
            approval: None,
            question: None,
            review_notes: Rc::default(),
            status_message: None,
            theme: Rc::new(theme),
            mouse: MouseState::default(),
            worker: WorkerClient::new(sender),
            effects: Vec::new(),
            pending_rewind: None,
            last_key_at: None,
            has_unsaved_draft: false,
            recalled_message: None,
            was_typing_model: false,
        }
    }

    pub fn handle_event(&mut self, event: Event, now: Instant) {
        if let Some(reason) = refresh_reason_for(&event) {
            self.overlays.request_refresh(reason);
        }
        match event {
            Event::Reply(reply) => {
                if let Some(on_reply) = self.worker.take_handler(reply.id) {
                    on_reply(self, reply.response);
                }
            }
            Event::Returned(text) => self.return_to_draft(&text),
            Event::Agent(_, ref event) if let Event::Returned(text) = &**event => self.return_to_draft(text),
            Event::RaceBranch(_, ref event) if let Event::Returned(text) = &**event => self.return_to_draft(text),
            Event::Recalled(text) => {
                self.recalled_message = self.composer.is_empty().then(|| text.clone());
                self.return_to_draft(&text);
            }
            Event::Opened(_) => {
                // A recalled message that was not edited belongs to the branch that is being left.
                if self.recalled_message.take().is_some_and(|text| text == self.composer.text()) {
                    self.composer.set_text("");
                    self.has_unsaved_draft = true;
                }
                self.state.apply_event(event, now);
            }
            Event::DreamFinished => {
                self.open_when_free(ReadOnlyPage::for_query(id!("view-page-dream"), Query::LastDream))
            }
            Event::Hint(hint) => self.show_status(hint),
            Event::Form(form) if form.questions.is_empty() => {
                // The keys that are on their way to a command's terminal may be a password.
                if self.overlays.top_mut().is_some_and(|top| top.takes_raw_input()) {
                    self.open_when_free(ElicitationDialog::open(form));
                } else {
                    self.open(ElicitationDialog::open(form));
                }
            }
            Event::TurnEnded(_) => {
                self.overlays.close_questions();
                self.state.apply_event(event, now);
            }
            event => self.state.apply_event(event, now),
        }
    }

    /// Does what has become due: opens the next approval or deferred page, and sends the top overlay's query.
    ///
    /// It is called after each key, after each batch of events, and at [`Self::next_timer`].
    pub fn settle(&mut self, now: Instant) {
        if self.deferred_overlay_due_at(now).is_some_and(|due| due <= now)
            && let Some(overlay) = self.deferred_overlays.pop_front()
        {
            self.open(overlay);
        }
        self.state.move_welcome_notice_to_chat();
        self.show_next_approval(now);
        self.show_question(now);
        self.state.refresh_race_tables(now);
        self.fetch_missing_race();
        self.fetch_models_to_complete();
        self.overlays.send_query(&self.state, &mut self.worker, now);
    }

    /// A screen that was attached in the middle of a race may not have been sent the board.
    fn fetch_missing_race(&mut self) {
        let Some(number) = self.state.races.take_missing_race() else { return };
        self.worker.request(Command::Get(Query::Races), move |app, response| {
            // A board that an event has brought meanwhile may be the later one.
            if let Response::Data(QueryResult::Races(board)) = response
                && !app.state.races.has_race(number)
            {
                app.handle_event(Event::Races(board), Instant::now());
            }
        });
    }

    fn fetch_models_to_complete(&mut self) {
        let is_typing_model = completion_menu::typed_model(&self.composer).is_some();
        if is_typing_model && !self.was_typing_model {
            self.worker.request(Command::Get(Query::Models { discover: false }), |app, response| {
                if let Response::Data(QueryResult::Models(models)) = response {
                    app.state.models = models;
                }
            });
        }
        self.was_typing_model = is_typing_model;
    }

    /// When [`Self::settle`] will have something to do although no key or event has come.
    pub fn next_timer(&mut self, now: Instant) -> Option<Instant> {
        [self.overlays.next_refresh_at(now), self.deferred_overlay_due_at(now)].into_iter().flatten().min()
    }

    fn deferred_overlay_due_at(&mut self, now: Instant) -> Option<Instant> {
        self.deferred_overlays.front()?;
        let is_occupied = match self.overlays.top_mut() {
            Some(top) => top.text_input().is_some() || top.takes_raw_input() || top.cancel_command().is_some(),
            None => !self.composer.is_empty() || self.state.is_waiting_for_user(),
        };
        (!is_occupied).then(|| self.last_key_at.map_or(now, |last_key_at| last_key_at + TYPING_PAUSE))
    }

    pub fn return_to_draft(&mut self, text: &str) {
        self.composer.prepend(text);
        self.has_unsaved_draft = true;
    }

    pub fn move_review_comments_to_draft(&mut self) {
        let message = self.review_notes.borrow_mut().take_message();
        if let Some(message) = message {
            self.return_to_draft(&message);
        }
    }

    /// The usual way to handle a reply: its confirmation or error goes to the status line, and open views refresh.
    pub fn show_response(&mut self, response: Response) {
        match response {
            Response::Done(Some(confirmation)) => self.show_status(confirmation),
            Response::Failed(error) => self.show_error(error),
            // The result comes as a notice too.
            Response::Bisected(_) => {}
            // A request that can get any of the last five brings a handler of its own for it.
            Response::Done(None)
            | Response::Data(_)
            | Response::SideAnswer { .. }
            | Response::SetupChecked(_)
            | Response::CacheLoss(_)
            | Response::SessionInUse(_) => {}
        }
        self.overlays.request_refresh(RefreshReason::Command);
    }

    pub fn send_message(&mut self, text: String, delivery: MessageDelivery) {
        self.state.chat.scroll_to_end();
        self.state.resumable = false;
        if delivery == MessageDelivery::NextStep && self.state.races.racing_branches() > 0 {
            // It appears only in the branches' transcripts, so nothing else would show that it has gone.
            self.show_status(msg!("race-steered"));
        }
        match delivery {
            MessageDelivery::NextStep => self.worker.request(Command::Send { text }, Self::show_response),
            MessageDelivery::AfterTurn => self.worker.request_after_turn(Command::Send { text }, Self::show_response),
        };
    }

    /// Sends a command that carries `text`, which the user has typed. If it is refused, the text goes to the draft.
    pub fn send_or_return_to_draft(&mut self, command: Command, text: String) {
        self.worker.request(command, move |app, response| {
            if matches!(response, Response::Failed(_)) {
                app.return_to_draft(&text);
            }
            app.show_response(response);
        });
    }

    /// Stops the turn and all side tasks.
    pub fn interrupt_turn(&mut self) {
        self.worker.interrupt();
        self.cancel_pending_rewind();
        if let Some(turn) = &mut self.state.turn {
            turn.stopping = true;
        }
    }

    pub fn cancel_pending_rewind(&mut self) {
        if let Some(preview) = self.pending_rewind.take() {
            self.worker.ignore_reply(preview);
        }
    }

    pub fn open(&mut self, overlay: Box<dyn Overlay>) {
        self.overlays.push(overlay);
    }

    /// Opens a page that has come late, as soon as it cannot take keys that were meant for a draft or a question.
    pub fn open_when_free(&mut self, overlay: Box<dyn Overlay>) {
        self.deferred_overlays.push_back(overlay);
    }

    pub fn close_all_overlays(&mut self) {
        self.overlays.close_all(&mut self.worker);
    }

    /// An approval ignores keys for a moment after it appears, so one behind an overlay is not opened yet.
    fn show_next_approval(&mut self, now: Instant) {
        let next = self.state.approvals.front().filter(|_| self.overlays.is_empty());
        let shown_id = self.approval.as_ref().map(|dialog| dialog.approval.id);
        if shown_id != next.map(|approval| approval.id) {
            self.approval = next.map(|approval| ApprovalDialog::new(approval.clone(), now));
        }
    }

    /// Unlike an approval, the dialog outlasts whatever covers it, so that no answer has to be entered twice.
    fn show_question(&mut self, now: Instant) {
        let form = self.state.questions.front();
        if self.question.as_ref().map(|dialog| dialog.form_id) != form.map(|form| form.id) {
            self.question = form.map(|form| QuestionDialog::new(form, now));
        }
        let is_covered = !self.overlays.is_empty() || self.approval.is_some();
        if let Some(dialog) = &mut self.question {
            dialog.set_covered(is_covered, now);
        }
    }

    /// The state for the terminal's title.
    pub fn session_state(&self) -> SessionState {
        let shows_form = self.overlays.top().is_some_and(|top| top.cancel_command().is_some());
        if self.state.is_waiting_for_user() || shows_form {
            SessionState::Waiting
        } else if self.state.is_busy() {
            SessionState::Running
        } else {
            SessionState::Idle
        }
    }

    /// What the draft, or the word at its caret, could be completed to.
    pub fn completions(&self) -> Rc<[CompletionMenuItem]> {
        self.menu.items(&self.composer, &self.state)
    }

    pub fn show_status(&mut self, message: impl Into<Message>) {
        self.status_message = Some(message.into().localized());
    }

    /// Errors begin in lower case so that they can be chained, and the status line shows them with a capital.
    pub fn show_error(&mut self, error: impl Into<Message>) {
        // In Chinese, a letter at the start belongs to a name or a path.
        if language() == Language::Chinese {
            return self.show_status(error);
        }
        let text = error.into().localized();
        let mut letters = text.chars();
        let initial: String = letters.by_ref().take(1).flat_map(char::to_uppercase).collect();
        self.status_message = Some(initial + letters.as_str());
    }

    pub fn copy_to_clipboard(&mut self, text: String) {
        self.show_status(msg!("command-copied"));
        self.effects.push(TerminalEffect::Copy(text));
    }
}

/// What an event means for the overlays that show the result of a query. Streamed text means nothing to them.
fn refresh_reason_for(event: &Event) -> Option<RefreshReason> {
    match event {
        Event::ListsChanged => Some(RefreshReason::Lists),
        Event::Opened(_)
        | Event::Entry(_)
        | Event::Meter(_)
        | Event::Profile(_)
        | Event::Mode(_)
        | Event::Races(_)
        | Event::TurnEnded(_) => Some(RefreshReason::Session),
        Event::RaceBranch(_, event) if matches!(**event, Event::Entry(_)) => Some(RefreshReason::Session),
        _ => None,
    }
}
