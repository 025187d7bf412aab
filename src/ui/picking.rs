//! What each picker lists, and what becomes of the choice.

use std::collections::HashSet;
use std::sync::Arc;

use super::actions::{Action, BINDINGS};
use super::app::App;
use super::draw::Theme;
use super::effects::Effect;
use super::menu;
use super::overlay::{Matching, Pick, Picker, PickerItem};
use crate::text::language::tr;
use crate::text::width::pad;

const COMMAND_COLUMNS: usize = 16;
const KIND_COLUMNS: usize = 8;

impl App {
    pub(super) fn open_picker(&mut self, action: Action, typed: &str) {
        let chat = &self.state.chat;
        let item =
            |kind: &'static str, text, pick| PickerItem { label: pad(tr(kind), KIND_COLUMNS), text, aside: "", pick };
        let picker = match action {
            Action::History => {
                let mut seen = HashSet::new();
                let texts = self.composer.history().iter().rev().filter(|text| seen.insert(*text));
                let item =
                    |text: Arc<str>| PickerItem { label: String::new(), ..item("", text.clone(), Pick::Draft(text)) };
                Picker::new("History", texts.map(|text| item((**text).into())).collect(), Matching::Exact, typed)
            }
            Action::Find => {
                let lines =
                    chat.lines().map(|(block, kind, line)| item(kind, line.into(), Pick::Place(block, String::new())));
                Picker::new("In the transcript", lines.collect(), Matching::Exact, typed)
            }
            Action::Clip => {
                let clips = chat.clips().into_iter().rev().map(|(kind, text)| (kind, Arc::<str>::from(text)));
                let items = clips.map(|(kind, text)| item(kind, text.clone(), Pick::Copy(text)));
                Picker::new("Copy", items.collect(), Matching::Exact, typed)
            }
            _ => Picker::new("Commands", self.palette(), Matching::Fuzzy, typed),
        };
        self.open(Box::new(picker));
    }

    pub(super) fn take_pick(&mut self, pick: Pick, theme: &Theme) -> Option<Effect> {
        match pick {
            Pick::Action(action) => return self.perform(action, theme),
            Pick::Draft(text) => {
                // What was being typed stays within reach of Up.
                self.composer.take();
                self.composer.set_text(&text);
            }
            Pick::Copy(text) => return Some(self.copied(text.to_string())),
            Pick::Place(block, words) => self.state.chat.reveal(block, &words, theme),
            Pick::TryTheme(name) => return Some(Effect::TryTheme(name)),
            Pick::KeepTheme(name) => return Some(Effect::KeepTheme(name)),
        }
        None
    }

    pub(super) fn copied(&mut self, text: String) -> Effect {
        self.message = Some("Sent it to the clipboard".to_owned());
        Effect::Copy(text)
    }

    fn palette(&self) -> Vec<PickerItem> {
        let commands = menu::commands(&self.state).filter(|it| it.action != Some(Action::Palette)).map(|choice| {
            let is_whole = choice.argument.is_empty() || choice.argument.starts_with('[');
            let draft = || Pick::Draft(format!("{} ", choice.text).into());
            let pick = choice.action.filter(|_| is_whole).map_or_else(draft, Pick::Action);
            PickerItem { label: pad(&choice.text, COMMAND_COLUMNS), text: choice.help.into(), aside: choice.key, pick }
        });
        let keys = BINDINGS.iter().filter(|binding| binding.command.is_none()).map(|it| PickerItem {
            label: pad("", COMMAND_COLUMNS),
            text: tr(it.help).into(),
            aside: it.action.key(),
            pick: Pick::Action(it.action),
        });
        commands.chain(keys).collect()
    }
}
