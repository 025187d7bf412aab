//! Gives each key to its owner, top down: an overlay, an approval, the command menu, the table, the draft.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};

use super::actions::{self, Action};
use super::approval::{ApprovalDialog, Reaction};
use super::composer::{Composer, MAX_DRAFT_BYTES, MAX_DRAFT_LINES};
use super::draw::Theme;
use super::menu::{self, Choice};
use super::overlay::{AgentTree, BoardView, FormDialog, JobList, Overlay, Page, Question, Response, ToolLog};
use super::state::State;
use super::terminal::Input;
use crate::protocol::{
    Answer, Body, Command, Delivery, Event, Outgoing, PermissionMode, Query, Remote, RewindOrder, SessionCommand,
};
use crate::text::{format, slice, suggestion};

const WHEEL_ROWS: isize = 3;
const DOUBLE_ESCAPE: Duration = Duration::from_millis(600);
const PLAN_APPROVED: &str = "I approve the plan. Carry it out.";
const QUIT_HINT: &str = "Ctrl+C again to quit";

/// What only the owner of the terminal can do.
pub enum Effect {
    Repaint,
    Suspend,
    ToggleMouse,
    Copy(String),
    Quit,
}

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
        match input {
            Input::Key(key) => return self.key(key, now, theme),
            Input::Mouse(mouse) => self.mouse(mouse, theme),
            Input::Paste(text) if let Some(field) = self.overlays.last_mut().and_then(|top| top.field()) => {
                field.paste(&text);
                self.overlay_took(KeyCode::Null.into(), None);
            }
            Input::Paste(text) => {
                self.close_overlays(0);
                let refusal = || {
                    format!(
                        "Not pasted: a draft holds {} in {MAX_DRAFT_LINES} lines. Save it to a file and name that.",
                        format::bytes(MAX_DRAFT_BYTES as u64)
                    )
                };
                self.message = (!self.composer.paste(&text)).then(refusal);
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
            (actions::for_key(key), self.message.take().is_some_and(|message| message == QUIT_HINT));
        let escaped_before = self.idle_escape.take().is_some_and(|then| now < then + DOUBLE_ESCAPE);
        match action {
            Some(Action::Clear) if quit_was_offered => return Some(Effect::Quit),
            Some(action @ (Action::Repaint | Action::Suspend | Action::Mouse)) => return self.perform(action, theme),
            _ => {}
        }
        if self.overlay_took(key, action) {
            self.show_next_approval(now);
            return None;
        }
        if self.approval_took(key, now) {
            return None;
        }
        let menu_rows = self.completions().len();
        match (action, key.code) {
            // With a draft, Ctrl+D is the editor's delete.
            (Some(Action::Quit), _) if !self.composer.is_empty() => self.composer.key(key),
            (Some(Action::Stop), _) if escaped_before => self.navigate(Action::Tree, ""),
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

    fn overlay_took(&mut self, key: KeyEvent, action: Option<Action>) -> bool {
        let Some(top) = self.overlays.last_mut() else { return false };
        let closes = matches!(action, Some(Action::Stop | Action::Clear)) || key.code == KeyCode::Char('q');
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
        match dialog.key(key, self.composer.is_empty(), now) {
            Reaction::ForTheDraft(held) => {
                held.into_iter().for_each(|key| self.composer.key(key));
                return false;
            }
            Reaction::Taken => {}
            Reaction::Answered(answer, with_draft) => {
                let answer = if with_draft { Answer::No(self.composer.take().trim().to_owned()) } else { answer };
                self.remote.send(Command::Answer(dialog.approval.id, answer));
                self.state.approvals.pop_front();
                self.show_next_approval(now);
            }
        }
        true
    }

    /// A question's pause starts when it can be seen, so one behind an overlay is not open yet.
    fn show_next_approval(&mut self, now: Instant) {
        let next = self.state.approvals.front().filter(|_| self.overlays.is_empty());
        if self.approval.as_ref().map(|dialog| dialog.approval.id) != next.map(|approval| approval.id) {
            self.approval = next.map(|approval| ApprovalDialog::new(approval.clone(), now));
        }
    }

    fn mouse(&mut self, mouse: MouseEvent, theme: &Theme) {
        let (rows, arrow) = match mouse.kind {
            MouseEventKind::ScrollUp => (-WHEEL_ROWS, KeyCode::Up),
            MouseEventKind::ScrollDown => (WHEEL_ROWS, KeyCode::Down),
            MouseEventKind::Down(MouseButton::Left) if self.overlays.is_empty() => {
                return self.overlays.extend(self.state.chat.click(mouse.column, mouse.row).map(Page::tool));
            }
            _ => return,
        };
        if !(0..WHEEL_ROWS).all(|_| self.overlay_took(arrow.into(), None)) {
            self.state.chat.scroll(rows, theme);
        }
    }

    fn perform(&mut self, action: Action, theme: &Theme) -> Option<Effect> {
        self.perform_with(action, "", theme)
    }

    fn perform_with(&mut self, action: Action, argument: &str, theme: &Theme) -> Option<Effect> {
        match action {
            Action::Tree
            | Action::Rewind
            | Action::Retry
            | Action::OlderBranch
            | Action::NewerBranch
            | Action::Diff
            | Action::Fork
            | Action::Sessions
            | Action::Rename
            | Action::Export
            | Action::Model
            | Action::Effort
            | Action::Cost
            | Action::Prices
            | Action::Context
            | Action::Compact
            | Action::SideQuestion
            | Action::Permissions
            | Action::Hooks
            | Action::Goal => self.navigate(action, argument),
            Action::Image => self.remote.send(Command::Attach((!argument.is_empty()).then(|| argument.to_owned()))),
            Action::Send => return self.submit(Delivery::NextStep, theme),
            Action::Tab => match self.completions().get(self.completion) {
                Some(choice) => self.complete(choice),
                None if self.state.turn.is_some() => return self.submit(Delivery::AfterTurn, theme),
                None => {}
            },
            Action::Newline => self.composer.key(KeyCode::Enter.into()),
            Action::Stop
                if self.state.turn.is_none() && !self.completions().is_empty() && self.composer.mention().is_none() =>
            {
                self.composer.set_text("")
            }
            Action::Stop => self.stop(),
            Action::Clear if !self.composer.is_empty() => drop(self.composer.take()),
            Action::Clear => {
                self.stop();
                self.message = Some(QUIT_HINT.to_owned());
            }
            Action::CycleMode if !argument.is_empty() => match clap::ValueEnum::from_str(argument, true) {
                Ok(mode) => self.set_mode(mode),
                Err(_) => self.message = Some("The modes are ask, accept-edits, plan and auto".to_owned()),
            },
            Action::CycleMode => self.set_mode(match self.state.mode {
                PermissionMode::Ask => PermissionMode::AcceptEdits,
                PermissionMode::AcceptEdits => PermissionMode::Plan,
                PermissionMode::Plan | PermissionMode::Auto => PermissionMode::Ask,
            }),
            Action::Approve if self.state.mode == PermissionMode::Plan && self.state.turn.is_none() => {
                self.set_mode(PermissionMode::AcceptEdits);
                self.send(PLAN_APPROVED.to_owned(), Delivery::NextStep);
            }
            Action::Approve => {
                self.message = Some("There is no plan to approve; Shift+Tab leads to plan mode".to_owned())
            }
            Action::NewSession => {
                self.stop();
                self.order(SessionCommand::New);
            }
            Action::Copy => {
                let (what, text) = self.state.chat.copyable().unzip();
                self.message = Some(what.map_or("There is no answer to copy yet".to_owned(), |what| {
                    format!("Sent the {what} to the clipboard")
                }));
                return text.map(Effect::Copy);
            }
            Action::Help => self.overlays.push(Page::help()),
            Action::Panel => self.overlays.push(Page::panel()),
            Action::ToolLog => self.overlays.push(ToolLog::open()),
            Action::Jobs => self.overlays.push(JobList::open()),
            Action::Agents => self.overlays.push(AgentTree::open(&self.state)),
            Action::Board => self.overlays.push(BoardView::open()),
            Action::Cron
            | Action::Later
            | Action::Memory
            | Action::Dream
            | Action::Rag
            | Action::Servers
            | Action::Skills
            | Action::Plugins => self.keep(action, argument),
            Action::Reasoning => self.state.chat.toggle_all_reasoning(),
            Action::PageUp => self.state.chat.scroll(-self.state.chat.page_rows(), theme),
            Action::PageDown => self.state.chat.scroll(self.state.chat.page_rows(), theme),
            Action::ToStart => self.state.chat.scroll_to_start(theme),
            Action::ToEnd => self.state.chat.scroll_to_end(),
            Action::Mouse => return Some(Effect::ToggleMouse),
            Action::Repaint => return Some(Effect::Repaint),
            Action::Suspend => return Some(Effect::Suspend),
            Action::Quit => return Some(Effect::Quit),
        }
        None
    }

    fn submit(&mut self, delivery: Delivery, theme: &Theme) -> Option<Effect> {
        let (mut draft, chosen) = (self.composer.text(), self.completions().get(self.completion).cloned());
        if let Some(choice) = chosen.as_ref().filter(|it| it.text.starts_with('@') && !draft.ends_with(&it.text)) {
            self.complete(choice);
            return None;
        }
        let word = draft.split(char::is_whitespace).next().unwrap_or_default().to_owned();
        let exact = menu::commands(&self.state).find(|choice| choice.text.to_lowercase() == word.to_lowercase());
        let argument = slice(&draft, word.len()..).trim().to_owned();
        match exact.or(chosen.filter(|choice| choice.text.starts_with('/'))) {
            Some(Choice { action: Some(_), argument: takes, text, .. }) if takes.is_empty() && !argument.is_empty() => {
                self.message = Some(format!("{text} takes nothing after it. Start with a space to send it as text."));
                return None;
            }
            Some(Choice { action: Some(action), .. }) => {
                self.composer.set_text("");
                self.completion = 0;
                return self.perform_with(action, &argument, theme);
            }
            Some(Choice { text, .. }) => {
                draft = format!("{text} {argument}");
                self.composer.set_text(&draft);
            }
            None if let Some(word) = actions::command_word(&draft) => {
                let names: Vec<_> = menu::commands(&self.state).map(|choice| choice.text).collect();
                let hint = suggestion(word, names.iter().map(|name| name.trim_start_matches('/')));
                self.message = Some(format!("No such command{hint}. Start with a space to send it as text."));
                return None;
            }
            None => {}
        }
        if !draft.trim().is_empty() {
            let text = self.composer.take().trim_start_matches('\n').trim_end().to_owned();
            self.send(text, delivery);
        } else if std::mem::take(&mut self.state.resumable) {
            self.remote.send(Command::Resume);
        }
        None
    }

    fn complete(&mut self, choice: &Choice) {
        match choice.text.starts_with('@') {
            true => self.composer.complete_mention(&choice.text),
            false if choice.argument.is_empty() && choice.action.is_some() => self.composer.set_text(&choice.text),
            false => self.composer.set_text(&format!("{} ", choice.text)),
        }
        self.completion = 0;
    }

    fn close_overlays(&mut self, from: usize) {
        let farewells: Vec<_> = self.overlays.drain(from..).filter_map(|mut overlay| overlay.farewell()).collect();
        farewells.into_iter().for_each(|command| self.remote.send(command));
    }

    fn set_mode(&mut self, mode: PermissionMode) {
        self.state.mode = mode;
        self.remote.send(Command::SetMode(mode));
    }

    fn stop(&mut self) {
        self.remote.interrupt();
        self.trip = None;
        self.state.turn.iter_mut().for_each(|turn| turn.stopping = true);
    }
}
