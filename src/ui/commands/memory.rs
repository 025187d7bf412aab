//! `/memory` browses, adds and imports the memories, and `/dream` has the model merge and prune them.

use super::{UiCommand, split_subcommand};
use crate::i18n::id;
use crate::protocol::{Command, ListTopic, ManageCommand, Query};
use crate::ui::app::App;
use crate::ui::overlay::{ListingBrowser, ReadOnlyPage};

pub const MEMORY: UiCommand =
    UiCommand::slash("memory", id!("command-help-memory"), memory).argument("[add|import|lint]");

pub const DREAM: UiCommand = UiCommand::slash("dream", id!("command-help-dream"), dream).argument("[undo]");

fn memory(app: &mut App, argument: &str) {
    let (subcommand, rest) = split_subcommand(argument);
    match subcommand.as_str() {
        "add" => app.worker.send(Command::Manage(add_command(rest))),
        "import" => app.worker.send(Command::Manage(ManageCommand::ImportMemories)),
        "lint" => app.open(ListingBrowser::open(ListTopic::MemoryLint)),
        _ => app.open(ListingBrowser::open(ListTopic::Memories)),
    }
}

/// The flag may come before or after the text, as on the command line.
fn add_command(argument: String) -> ManageCommand {
    const PERSONAL: &str = "--personal";
    match argument.strip_prefix(PERSONAL).or(argument.strip_suffix(PERSONAL)) {
        Some(text) => ManageCommand::AddMemory { text: text.to_owned(), personal: true },
        None => ManageCommand::AddMemory { text: argument, personal: false },
    }
}

fn dream(app: &mut App, argument: &str) {
    let (subcommand, _) = split_subcommand(argument);
    match subcommand.as_str() {
        "" => app.worker.send(Command::Dream),
        "undo" => app.worker.send(Command::Manage(ManageCommand::UndoDream)),
        _ => app.open(ReadOnlyPage::for_query(id!("view-page-dream"), Query::LastDream)),
    }
}
