//! A renamed or moved folder on the command line: the check before a command, and `sessions adopt`.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::arguments::CliSubcommand;
use super::output::{eprint_warnings, print_list, print_result};
use super::sessions::{SessionsCommand, SessionsSubcommand};
use crate::config::Paths;
use crate::i18n::{Message, msg};
use crate::relocation::{self, Suggest};
use crate::session::{self, SessionSelector};

// The arguments of `sessions adopt`.
#[derive(clap::Args)]
pub struct AdoptFlags {
    /// Where this folder used to be; without it, list the folders that are gone
    old_path: Option<PathBuf>,
    /// Take them even from a folder that still exists
    #[arg(long, requires = "old_path")]
    force: bool,
}

/// For the screen, `-p`, `rpc` and `acp`. The folder is recorded now, since it may be moved while they run.
pub fn before_conversation(paths: &Paths, wanted: &SessionSelector) -> Vec<Message> {
    let suggest = if *wanted == SessionSelector::New { Suggest::Likely } else { Suggest::Any };
    let messages = relocation::follow_folder(paths, suggest);
    relocation::record_folder(paths);
    messages
}

pub fn before_subcommand(subcommand: &CliSubcommand, paths: &Paths) {
    let messages = match subcommand {
        CliSubcommand::Sessions(flags) => match flags.command {
            SessionsCommand::Stored(SessionsSubcommand::Adopt(_)) => return,
            SessionsCommand::Stored(_) | SessionsCommand::Bisect(_) | SessionsCommand::Import(_) => {
                relocation::follow_folder(paths, Suggest::Any)
            }
        },
        CliSubcommand::Memory(_) => relocation::follow_folder(paths, Suggest::Any),
        CliSubcommand::Rag(_)
        | CliSubcommand::Cron(_)
        | CliSubcommand::Inbox(_)
        | CliSubcommand::Usage(_)
        | CliSubcommand::Mcp(_)
        | CliSubcommand::Skills(_)
        | CliSubcommand::Doctor(_) => relocation::follow_folder(paths, Suggest::Likely),
        CliSubcommand::Rpc(_) => before_conversation(paths, &SessionSelector::New),
        // An editor names the folder of each session later.
        CliSubcommand::Acp(_) => return,
        CliSubcommand::Init
        | CliSubcommand::Helper(_)
        | CliSubcommand::Package(_)
        | CliSubcommand::Completions { .. }
        | CliSubcommand::Man
        | CliSubcommand::Schema
        | CliSubcommand::Prices(_) => return,
    };
    eprint_warnings(messages);
}

/// A subcommand that stored nothing leaves no record either.
pub fn after_command(paths: &Paths) {
    if paths.project_data_dir().is_dir() {
        relocation::record_folder(paths);
    }
}

pub fn adopt(flags: &AdoptFlags, paths: &Paths, json: bool, warnings: &mut Vec<Message>) -> Result<()> {
    let Some(old_path) = &flags.old_path else {
        return print_list(
            json,
            &relocation::vanished_folders(paths),
            |folder| json!({"folder": folder.to_string_lossy()}),
            |folder| folder.display().to_string(),
            msg!("cli-sessions-none-to-adopt"),
        );
    };
    let old_folder = relocation::adopt(paths, old_path, flags.force, warnings)?;
    let sessions = session::log_paths(paths).count();
    let report = json!({"from": old_folder.to_string_lossy(), "sessions": sessions});
    print_result(json, report, msg!("cli-sessions-adopted", folder = old_folder.display()))
}
