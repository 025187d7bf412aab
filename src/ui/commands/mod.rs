//! The one table of what a user can do. Keys, slash commands, completion, the palette and the help all come from it.
//!
//! To add a command, declare a [`UiCommand`] in the file of its feature, list it in [`ALL`] and name it in [`chinese`].
//! Every command must work during a turn. One that cannot run beside it offers to stop it, with
//! [`stop::stop_turn_then`].

pub mod activity;
pub mod authorship;
pub mod bisect;
pub mod chinese;
pub mod context;
pub mod cost;
pub mod draft;
pub mod draft_intent;
pub mod extensions;
pub mod folders;
pub mod goal;
pub mod help;
pub mod jobs;
pub mod knowledge;
pub mod memory;
pub mod model;
pub mod permissions;
pub mod race;
pub mod review;
pub mod schedule;
pub mod schedule_add;
pub mod scroll;
pub mod send;
pub mod sessions;
pub mod shell;
pub mod side_question;
pub mod stop;
pub mod subagents;
pub mod switching;
pub mod terminal;
pub mod theme;
pub mod transcript;
pub mod tree;

use super::app::App;
use crate::i18n::MessageId;

/// Every command, in the order in which the help, the menu and the palette show them.
pub const ALL: &[UiCommand] = &[
    send::SEND,
    send::TAB,
    draft::NEWLINE,
    stop::STOP,
    stop::CLEAR,
    scroll::PAGE_UP,
    scroll::PAGE_DOWN,
    scroll::TO_START,
    scroll::TO_END,
    scroll::PREVIOUS_TURN,
    scroll::NEXT_TURN,
    terminal::REPAINT,
    terminal::SUSPEND,
    help::HELP,
    sessions::NEW,
    tree::TREE,
    tree::REWIND,
    tree::REVERT,
    tree::RETRY,
    tree::PREVIOUS_BRANCH,
    tree::NEXT_BRANCH,
    race::RACE,
    race::LADDER,
    review::DIFF,
    review::BLAME,
    authorship::MINE,
    bisect::BISECT,
    sessions::FORK,
    sessions::SESSIONS,
    sessions::RENAME,
    sessions::EXPORT,
    sessions::IMPORT,
    model::MODEL,
    model::SETUP,
    model::EFFORT,
    draft::IMAGE,
    folders::ADD_DIR,
    context::CONTEXT,
    context::COMPACT,
    side_question::BTW,
    goal::GOAL,
    cost::COST,
    cost::PRICES,
    permissions::MODE,
    permissions::APPROVE,
    permissions::PERMISSIONS,
    extensions::HOOKS,
    subagents::AGENTS,
    subagents::BOARD,
    memory::MEMORY,
    memory::DREAM,
    knowledge::RAG,
    extensions::MCP,
    extensions::SKILLS,
    extensions::PLUGINS,
    extensions::MARKETPLACE,
    switching::SWITCH,
    schedule::CRON,
    schedule::LATER,
    schedule::INBOX,
    activity::TOOLS,
    activity::PANEL,
    activity::JOBS,
    jobs::BACKGROUND,
    jobs::TERMINAL,
    transcript::REASONING,
    transcript::COPY,
    transcript::CLIP,
    transcript::FIND,
    transcript::PAGER,
    help::PALETTE,
    draft::HISTORY,
    draft::EDITOR,
    shell::SHELL,
    theme::THEME,
    terminal::MOUSE,
    terminal::DETACH,
    terminal::QUIT,
];

/// Carries out a command, given the text that was typed after its name.
type UiCommandHandler = fn(&mut App, &str);

/// Something that a user can do with a key, a slash command or the palette.
pub struct UiCommand {
    /// What is typed after the slash, and what the `keys` setting calls the command.
    pub name: &'static str,
    /// False for a command that only a key or the palette can run.
    pub is_slash_command: bool,
    /// What people who come from other agents type. An alias only leads the menu and the palette to the command.
    pub aliases: &'static [&'static str],
    /// What may follow the name, in brackets if it is optional. It is empty if nothing may.
    pub argument_hint: &'static str,
    /// The keys that run it unless the user has rebound them. The first works in every terminal.
    pub default_keys: &'static [&'static str],
    /// Whether its key works even while a dialog or an approval has the keyboard.
    pub is_global: bool,
    pub help: MessageId,
    handler: UiCommandHandler,
}

impl UiCommand {
    const fn slash(name: &'static str, help: MessageId, handler: UiCommandHandler) -> Self {
        Self {
            name,
            is_slash_command: true,
            aliases: &[],
            argument_hint: "",
            default_keys: &[],
            is_global: false,
            help,
            handler,
        }
    }

    const fn key_only(name: &'static str, help: MessageId, handler: UiCommandHandler) -> Self {
        Self { is_slash_command: false, ..Self::slash(name, help, handler) }
    }

    const fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    const fn argument(self, argument_hint: &'static str) -> Self {
        Self { argument_hint, ..self }
    }

    const fn keys(self, default_keys: &'static [&'static str]) -> Self {
        Self { default_keys, ..self }
    }

    const fn global(self) -> Self {
        Self { is_global: true, ..self }
    }

    pub fn run(&self, app: &mut App, argument: &str) {
        (self.handler)(app, argument);
    }

    pub fn requires_argument(&self) -> bool {
        !self.argument_hint.is_empty() && !self.argument_hint.starts_with('[')
    }
}

impl PartialEq for UiCommand {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

pub fn slash_commands() -> impl Iterator<Item = &'static UiCommand> {
    ALL.iter().filter(|command| command.is_slash_command)
}

pub fn key_only_commands() -> impl Iterator<Item = &'static UiCommand> {
    ALL.iter().filter(|command| !command.is_slash_command)
}

/// Splits an argument such as `ingest docs/` into its first word, in lower case, and the rest.
fn split_subcommand(argument: &str) -> (String, String) {
    let (subcommand, rest) = argument.split_once(char::is_whitespace).unwrap_or((argument, ""));
    (subcommand.to_lowercase(), rest.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn the_manual_lists_every_key_and_command() {
        let manual = include_str!("../../../docs/screen.md");
        for key in ALL.iter().flat_map(|command| command.default_keys) {
            assert!(manual.contains(&format!("`{key}`")), "{key} is not documented");
        }
        for command in slash_commands() {
            assert!(manual.contains(&format!("`/{}`", command.name)), "/{} is not documented", command.name);
        }
    }

    /// The terminals of macOS type a character for Option with a letter or a mark.
    #[test]
    fn a_command_on_alt_and_a_character_can_also_be_typed() {
        for command in key_only_commands() {
            let needs_alt = |key: &&str| key.strip_prefix("Alt+").is_some_and(|base| base.len() == 1);
            assert!(!command.default_keys.iter().any(needs_alt), "{} has no slash command", command.name);
        }
    }

    #[test]
    fn no_two_commands_share_a_name_or_a_key() {
        let mut taken = HashSet::new();
        for command in ALL {
            assert!(taken.insert(command.name), "{} is listed twice", command.name);
            for key in command.default_keys {
                assert!(taken.insert(key), "{key} is bound twice");
            }
        }
    }
}
