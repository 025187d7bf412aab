//! Carries out an action of the table, whether a key, a slash command or the palette chose it.

use crossterm::event::KeyCode;

use super::actions::{self, Action};
use super::app::{App, quit_hint};
use super::draw::Theme;
use super::effects::{Effect, Farewell};
use super::menu::{self, Choice};
use super::overlay::{AgentTree, BoardView, JobList, Page, ToolLog};
use crate::protocol::{Command, Delivery, PermissionMode, SessionCommand, Side};
use crate::text::language::phrase;
use crate::text::{slice, suggestion};

const PLAN_APPROVED: &str = "I approve the plan. Carry it out.";

impl App {
    pub(super) fn perform(&mut self, action: Action, theme: &Theme) -> Option<Effect> {
        self.perform_with(action, "", theme)
    }

    pub(super) fn perform_with(&mut self, action: Action, argument: &str, theme: &Theme) -> Option<Effect> {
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
            | Action::Shell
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
                self.message = Some(quit_hint());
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
                self.message =
                    Some(phrase!("There is no plan to approve; {} leads to plan mode", Action::CycleMode.key()))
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
            Action::PreviousTurn => self.state.chat.jump_to_message(Side::Older, theme),
            Action::NextTurn => self.state.chat.jump_to_message(Side::Newer, theme),
            Action::Palette | Action::History | Action::Find | Action::Clip => self.open_picker(action, argument),
            Action::Theme if argument.is_empty() => return Some(Effect::ListThemes),
            Action::Theme => return Some(Effect::KeepTheme(argument.to_owned())),
            Action::Editor => return Some(Effect::EditDraft),
            Action::Pager => return Some(Effect::Page(self.state.chat.as_text())),
            Action::Mouse => return Some(Effect::ToggleMouse),
            Action::Repaint => return Some(Effect::Repaint),
            Action::Suspend => return Some(Effect::Suspend),
            Action::SetUp if self.state.turn.is_some() => {
                self.message = Some("Stop the turn first, with Esc".to_owned())
            }
            Action::SetUp => return Some(Effect::Leave(Farewell::SetUp)),
            Action::Quit => return Some(Effect::Leave(Farewell::Quit)),
        }
        None
    }

    fn submit(&mut self, delivery: Delivery, theme: &Theme) -> Option<Effect> {
        let (mut draft, chosen) = (self.composer.text(), self.completions().get(self.completion).cloned());
        if let Some(choice) = chosen.as_ref().filter(|it| it.text.starts_with('@') && !draft.ends_with(&it.text)) {
            self.complete(choice);
            return None;
        }
        if let Some(line) = draft.strip_prefix('!') {
            if self.state.turn.is_none() {
                self.composer.take();
            }
            return self.perform_with(Action::Shell, line.trim(), theme);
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
                // What was written after it goes into the history, so that Up brings it back if it is refused.
                if !argument.is_empty() {
                    self.composer.take();
                }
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

    fn set_mode(&mut self, mode: PermissionMode) {
        self.state.mode = mode;
        self.remote.send(Command::SetMode(mode));
    }
}
