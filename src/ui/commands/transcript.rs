//! Commands for reading the transcript: search it, copy from it, page it, and show or fold the reasoning in it.

use std::sync::Arc;

use super::UiCommand;
use crate::i18n::{MessageId, id, msg};
use crate::text::width::pad;
use crate::ui::app::App;
use crate::ui::effects::TerminalEffect;
use crate::ui::overlay::{PickerChoice, PickerItem, PickerMatchMode, SearchPicker};

const KIND_COLUMNS: usize = 8;

pub const REASONING: UiCommand =
    UiCommand::slash("reasoning", id!("command-help-reasoning"), toggle_reasoning).keys(&["Ctrl+T"]);

pub const COPY: UiCommand = UiCommand::slash("copy", id!("command-help-copy"), copy_latest).keys(&["Ctrl+Y"]);

pub const CLIP: UiCommand = UiCommand::slash("clip", id!("command-help-clip"), choose_what_to_copy).keys(&["Alt+Y"]);

pub const FIND: UiCommand =
    UiCommand::slash("find", id!("command-help-find"), search).argument("[TEXT]").keys(&["Ctrl+F"]);

pub const PAGER: UiCommand = UiCommand::slash("pager", id!("command-help-pager"), open_pager);

fn toggle_reasoning(app: &mut App, _: &str) {
    app.state.chat.toggle_all_reasoning();
}

fn copy_latest(app: &mut App, _: &str) {
    match app.state.chat.last_code_block_or_answer() {
        Some((kind, text)) => {
            app.show_status(msg!("command-copied-latest", kind = kind));
            app.effects.push(TerminalEffect::Copy(text));
        }
        None => app.show_status(msg!("command-nothing-to-copy")),
    }
}

fn choose_what_to_copy(app: &mut App, _: &str) {
    let mut items = Vec::new();
    for (kind, text) in app.state.chat.copyable_items().into_iter().rev() {
        let text = Arc::<str>::from(text);
        items.push(picker_item(kind, text.clone(), PickerChoice::Copy(text)));
    }
    app.open(Box::new(SearchPicker::new(id!("command-clip-title"), items, PickerMatchMode::Substring, "")));
}

fn search(app: &mut App, search_text: &str) {
    let mut items = Vec::new();
    for (place, kind, line) in app.state.chat.searchable_lines() {
        items.push(picker_item(kind, line, PickerChoice::JumpToBlock(place, String::new())));
    }
    app.open(Box::new(SearchPicker::new(id!("command-find-title"), items, PickerMatchMode::Substring, search_text)));
}

fn picker_item(kind: MessageId, text: Arc<str>, choice: PickerChoice) -> PickerItem {
    PickerItem { label: pad(&kind.localized(), KIND_COLUMNS), text, key_label: "", choice }
}

fn open_pager(app: &mut App, _: &str) {
    app.effects.push(TerminalEffect::OpenPager(app.state.chat.as_text()));
}
