//! The two ways to discover commands: the help page and the palette.

use super::{UiCommand, chinese, key_only_commands};
use crate::i18n::id;
use crate::text::width::pad;
use crate::ui::app::App;
use crate::ui::completion_menu::{self, CompletionMenuItem};
use crate::ui::overlay::{PickerChoice, PickerItem, PickerMatchMode, ReadOnlyPage, SearchPicker};

const NAME_COLUMNS: usize = 16;

pub const HELP: UiCommand = UiCommand::slash("help", id!("command-help-help"), open_help).keys(&["F1"]);

pub const PALETTE: UiCommand = UiCommand::slash("palette", id!("command-help-palette"), open_palette).keys(&["Ctrl+P"]);

fn open_help(app: &mut App, _: &str) {
    app.open(ReadOnlyPage::help());
}

fn open_palette(app: &mut App, _: &str) {
    let slash_commands = completion_menu::slash_commands(&app.state);
    let others = slash_commands.into_iter().filter(|item| item.command != Some(&PALETTE));
    let mut items: Vec<_> = others.map(slash_command_item).collect();
    items.extend(key_only_commands().map(key_only_item));
    app.open(Box::new(SearchPicker::new(id!("command-palette-title"), items, PickerMatchMode::Fuzzy, "")));
}

/// A command that cannot run without more text is put into the draft instead.
fn slash_command_item(item: CompletionMenuItem) -> PickerItem {
    let choice = match item.command {
        Some(command) if !command.requires_argument() => PickerChoice::Action(command),
        Some(_) | None => PickerChoice::SetDraft(format!("{} ", item.text).into()),
    };
    let label = pad(&item.text, NAME_COLUMNS) + &chinese::name_column(item.chinese_name);
    PickerItem { label, text: item.help.into(), key_label: item.key_label, choice }
}

fn key_only_item(command: &'static UiCommand) -> PickerItem {
    PickerItem {
        label: pad("", NAME_COLUMNS) + &chinese::name_column(None),
        text: command.help.localized().into(),
        key_label: command.key_label(),
        choice: PickerChoice::Action(command),
    }
}
