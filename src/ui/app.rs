//! Gives each key to its owner, top down: an overlay, an approval, the command menu, the table, the draft.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::actions::Action;
use super::approval::{ApprovalDialog, Reaction};
use super::composer::{Composer, MAX_DRAFT_BYTES, MAX_DRAFT_LINES};
use super::draw::Theme;
use super::effects::{Effect, Farewell};
use super::menu::{self, Choice};
use super::overlay::{FormDialog, Overlay, Page, Pick, Question, Response};
use super::pointer::Drag;
use super::state::State;
use super::terminal::Input;
use crate::protocol::{Answer, Body, Command, Delivery, Event, Outgoing, Query, Remote, RewindOrder};
use crate::text::format;
use crate::text::language::phrase;

const DOUBLE_ESCAPE: Duration = Duration::from_millis(600);

pub struct App {
    pub state: State,
    pub composer: Composer,
    pub overlays: Vec<Box<dyn Overlay>>,
    pub approval: Option<ApprovalDialog>,
    /// The selected row of the command menu.
    pub completion: usize,
    /// Shown in the status line until the next key.
    pub message: Option<String>,
    pub(super) remote: Remote,
    pub(super) open_queries: usize,
    /// A rewind that waits for its preview.
    pub(super) trip: Option<RewindOrder>,
    /// When Esc was pressed with nothing to stop or close, if that was the last key.
    idle_escape: Option<Instant>,
    recalled: Option<String>,
    /// What a picker has just handed over.
    picked: Option<Pick>,
    pub(super) drag: Option<Drag>,
    /// The column at which the chat ended in the latest frame.
    pub(super) divider: u16,
    menu: RefCell<Option<(MenuKey, Rc<[Choice]>)>>,
}

/// What was typed, and which lists it was matched against.
type MenuKey = (String, usize, usize);

impl App {
    pub fn new(state: State, composer: Composer, remote: Remote) -> Self {
        Self {
            state,
            composer,
            overlays: Vec::new(),
            approval: None,
            completion: 0,
            message: None,
            remote,
            open_queries: 0,
            trip: None,
            idle_escape: None,
            recalled: None,
            picked: None,
            drag: None,
            divider: 0,
            menu: RefCell::default(),
        }
    }

    pub fn event(&mut self, event: Event, now: Instant) {
        match event {
            Event::Returned(text) => self.composer.prepend(&text),
            Event::Agent(_, ref event) if let Event::Returned(text) = &**event => self.composer.prepend(text),
            Event::Changed => self.overlays.iter_mut().for_each(|overlay| overlay.refresh()),
            Event::Entry(ref entry) if matches!(&entry.body, Body::Agent(record) if !record.state.is_live()) => {
                self.overlays.iter_mut().for_each(|overlay| overlay.refresh());
                self.state.apply(event, now);
            }
            Event::Recalled(text) => {
                self.recalled = self.composer.is_empty().then(|| text.clone());
                self.composer.prepend(&text);
            }
            // A recalled message that was not touched belongs to the place that is being left.
            Event::Opened(_) if self.recalled.take().is_some_and(|text| text == self.composer.text()) => {
                self.composer.set_text("");
                self.state.apply(event, now);
            }
            Event::Found(query, finding) => self.found(&query, finding),
            Event::Dreamt => self.open(Page::asking(Query::LastDream)),
            Event::Form(form) => self.open(FormDialog::open(form)),
            Event::TurnEnded(_) => {
                self.overlays.retain_mut(|overlay| overlay.farewell().is_none());
                self.state.apply(event, now);
            }
            Event::InUse(id) => self.open(Question::fork(id)),
            Event::Costly(text, command) => self.open(Question::costly(text, command)),
            Event::Aside { question, answer } => self.open(Page::aside(question, answer)),
            Event::Refused(why) => self.refuse(&why),
            Event::Done(message) => {
                self.message = Some(message).filter(|message| !message.is_empty());
                self.overlays.iter_mut().for_each(|overlay| overlay.refresh());
            }
            event => self.state.apply(event, now),
        }
        self.ask_for_overlay();
        self.show_next_approval(now);
    }

    pub fn input(&mut self, input: Input, now: Instant, theme: &Theme) -> Option<Effect> {
        let effect = self.route(input, now, theme);
        let effect = effect.or_else(|| self.picked.take().and_then(|pick| self.take_pick(pick, theme)));
        self.show_next_approval(now);
        effect
    }

    fn route(&mut self, input: Input, now: Instant, theme: &Theme) -> Option<Effect> {
        match input {
            Input::Key(key) => return self.key(key, now, theme),
            Input::Mouse(mouse) => return self.mouse(mouse, theme),
            Input::Focus(has_it) => return Some(Effect::NoteFocus(has_it)),
            Input::Background { is_light } => return Some(Effect::SuitBackground { is_light }),
            Input::Paste(text) if let Some(field) = self.overlays.last_mut().and_then(|top| top.field()) => {
                self.message = (!field.paste(&text)).then(no_room);
                self.overlay_took(KeyCode::Null.into(), None);
            }
            Input::Paste(text) => {
                // It was not meant for a question that has come meanwhile, and must not answer one.
                if self.overlays.last_mut().is_none_or(|top| top.farewell().is_none()) {
                    self.close_overlays(0);
                }
                self.approval_took(KeyCode::Null.into(), now);
                (self.message, self.completion) = ((!self.composer.paste_or_chip(&text)).then(no_room), 0);
            }
        }
        None
    }

    pub fn send(&mut self, text: String, delivery: Delivery) {
        self.state.chat.scroll_to_end();
        self.state.resumable = false;
        self.remote.send(Command::Send(Outgoing { text, delivery }));
    }

    /// What the draft, or the word at its caret, could become.
    pub fn completions(&self) -> Rc<[Choice]> {
        let command =
            self.composer.typed_line().and_then(|line| line.strip_prefix('/')).filter(|typed| !typed.contains(' '));
        let Some(typed) = command.or(self.composer.mention()) else { return Rc::default() };
        // It is asked for with every frame, and there may be 50,000 files to match.
        let key = (
            format!("{}{typed}", command.is_some()),
            Arc::as_ptr(&self.state.files).addr(),
            Arc::as_ptr(&self.state.offers).addr(),
        );
        let mut kept = self.menu.borrow_mut();
        kept.take_if(|(of, _)| *of != key);
        let choices = || {
            if command.is_some() {
                menu::for_command(typed, &self.state)
            } else {
                menu::for_mention(typed, &self.state)
            }
        };
        kept.get_or_insert_with(|| (key, choices().into())).1.clone()
    }

    fn key(&mut self, key: KeyEvent, now: Instant, theme: &Theme) -> Option<Effect> {
        let (action, quit_was_offered) =
            (Action::of_key(key), self.message.take().is_some_and(|message| message == quit_hint()));
        let escaped_before = self.idle_escape.take().is_some_and(|then| now < then + DOUBLE_ESCAPE);
        match action {
            Some(Action::Clear) if quit_was_offered => return Some(Effect::Leave(Farewell::Quit)),
            Some(action @ (Action::Repaint | Action::Suspend | Action::Mouse)) => return self.perform(action, theme),
            _ => {}
        }
        if self.overlay_took(key, action) {
            return None;
        }
        if self.approval_took(key, now) {
            return None;
        }
        let menu_rows = self.completions().len();
        match (action, key.code) {
            // With a draft, Ctrl+D is the editor's delete.
            (Some(Action::Quit), _) if !self.composer.is_empty() => self.composer.key(key),
            (Some(Action::Stop), _) if escaped_before && Action::Tree.key() == "Esc Esc" => {
                self.navigate(Action::Tree, "")
            }
            (Some(Action::Stop), _) if self.state.turn.is_none() && menu_rows == 0 => {
                self.stop();
                self.idle_escape = Some(now);
            }
            (Some(action), _) => return self.perform(action, theme),
            (None, KeyCode::Up) if menu_rows > 0 => self.completion = (self.completion + menu_rows - 1) % menu_rows,
            (None, KeyCode::Down) if menu_rows > 0 => self.completion = (self.completion + 1) % menu_rows,
            (None, KeyCode::Up) if self.composer.is_empty() && !self.state.waiting.is_empty() => {
                self.remote.send(Command::Withdraw)
            }
            (None, KeyCode::Char('?')) if self.composer.is_empty() => return self.perform(Action::Help, theme),
            (None, _) => {
                self.composer.key(key);
                self.completion = 0;
                if self.composer.mention() == Some("") && self.open_queries == 0 {
                    self.ask(Query::Files);
                }
            }
        }
        None
    }

    pub(super) fn overlay_took(&mut self, key: KeyEvent, action: Option<Action>) -> bool {
        let Some(top) = self.overlays.last_mut() else { return false };
        let closes = matches!(action, Some(Action::Stop | Action::Clear))
            || (key.code == KeyCode::Char('q') && top.farewell().is_none());
        let is_chord = key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT);
        let response = match top.field() {
            None if closes && self.state.turn.as_ref().is_some_and(|turn| turn.chore.is_some() && !turn.stopping) => {
                self.stop();
                Response::Stay
            }
            None if closes => Response::Close(None),
            None if is_chord && matches!(key.code, KeyCode::Char(_)) => Response::Stay,
            _ => top.key(key, &self.state),
        };
        match response {
            Response::Stay => {}
            Response::Open(overlay) => self.overlays.push(overlay),
            Response::Send(command) => self.remote.send(command),
            Response::Say(message) => self.message = Some(message.to_owned()),
            Response::Try(pick) => self.picked = Some(pick),
            Response::Picked(pick) => {
                self.overlays.pop();
                self.picked = Some(pick);
            }
            Response::Travel(order) => self.travel(order),
            Response::Close(command) => {
                self.close_overlays(self.overlays.len() - 1);
                self.trip = None;
                command.into_iter().for_each(|command| self.order(command));
            }
            Response::Conclude(command) => {
                self.overlays.pop();
                self.remote.send(command);
            }
            Response::Draft(text) => {
                self.close_overlays(0);
                self.composer.set_text(&(text + &self.composer.text()));
            }
            Response::Finish(command) => {
                self.close_overlays(0);
                self.order(command);
            }
        }
        self.ask_for_overlay();
        true
    }

    fn approval_took(&mut self, key: KeyEvent, now: Instant) -> bool {
        let Some(dialog) = &mut self.approval else { return false };
        let answer = match dialog.key(key, self.composer.is_empty(), now) {
            Reaction::ForTheDraft(held) => {
                held.into_iter().for_each(|key| self.composer.key(key));
                return false;
            }
            Reaction::Taken => return true,
            Reaction::Answered(answer) => answer,
            Reaction::RefusedWithDraft => Answer::No(self.composer.take().trim().to_owned()),
        };
        self.remote.send(Command::Answer(dialog.approval.id, answer));
        self.state.approvals.pop_front();
        self.show_next_approval(now);
        true
    }

    /// A question's pause starts when it can be seen, so one behind an overlay is not open yet.
    fn show_next_approval(&mut self, now: Instant) {
        let next = self.state.approvals.front().filter(|_| self.overlays.is_empty());
        if self.approval.as_ref().map(|dialog| dialog.approval.id) != next.map(|approval| approval.id) {
            self.approval = next.map(|approval| ApprovalDialog::new(approval.clone(), now));
        }
    }

    fn close_overlays(&mut self, from: usize) {
        let farewells: Vec<_> = self.overlays.drain(from..).filter_map(|mut overlay| overlay.farewell()).collect();
        farewells.into_iter().for_each(|command| self.remote.send(command));
    }

    pub(super) fn stop(&mut self) {
        self.remote.interrupt();
        self.trip = None;
        self.state.turn.iter_mut().for_each(|turn| turn.stopping = true);
    }
}

fn no_room() -> String {
    format!(
        "Not pasted: a draft holds {} in {MAX_DRAFT_LINES} lines. Save it to a file and name that.",
        format::bytes(MAX_DRAFT_BYTES as u64)
    )
}

pub(super) fn quit_hint() -> String {
    phrase!("{} again to quit", Action::Clear.key())
}
