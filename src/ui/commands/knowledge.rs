//! `/rag` lists, searches and changes the knowledge base.

use super::{UiCommand, split_subcommand};
use crate::i18n::id;
use crate::protocol::{Command, ListTopic, ManageCommand};
use crate::ui::app::App;
use crate::ui::overlay::ListingBrowser;

pub const RAG: UiCommand = UiCommand::slash("rag", id!("command-help-rag"), rag).argument("[QUERY]");

fn rag(app: &mut App, argument: &str) {
    let (subcommand, rest) = split_subcommand(argument);
    match subcommand.as_str() {
        "" | "status" => app.open(ListingBrowser::open(ListTopic::Documents)),
        "ingest" => {
            let (path, personal) = split_personal_flag(&rest);
            app.worker.send(Command::Manage(ManageCommand::Ingest { path, personal }))
        }
        "forget" => {
            let (path, personal) = split_personal_flag(&rest);
            app.worker.send(Command::Manage(ManageCommand::ForgetDocuments { path, personal }))
        }
        "stop" => app.worker.send(Command::Manage(ManageCommand::StopIndexing)),
        "search" => app.open(ListingBrowser::open(ListTopic::Passages { search: rest })),
        _ => app.open(ListingBrowser::open(ListTopic::Passages { search: argument.to_owned() })),
    }
}

/// Returns the path, and whether `--personal` stood before or after it.
fn split_personal_flag(argument: &str) -> (String, bool) {
    let (first_word, rest) = split_subcommand(argument);
    if first_word == "--personal" {
        return (rest, true);
    }
    match argument.strip_suffix(" --personal") {
        Some(path) => (path.trim().to_owned(), true),
        None => (argument.to_owned(), false),
    }
}
