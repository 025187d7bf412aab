//! Lists of what extends the agent: hooks, MCP servers, skills, plugins and their marketplaces.

use super::{UiCommand, split_subcommand};
use crate::i18n::id;
use crate::protocol::{Command, ListTopic, ManageCommand, Query};
use crate::ui::app::App;
use crate::ui::overlay::{ListingBrowser, MarketplaceBrowser, MarketplaceList, ReadOnlyPage};

pub const HOOKS: UiCommand = UiCommand::slash("hooks", id!("command-help-hooks"), list_hooks);

pub const MCP: UiCommand = UiCommand::slash("mcp", id!("command-help-mcp"), list_servers);

pub const SKILLS: UiCommand = UiCommand::slash("skills", id!("command-help-skills"), skills).argument("[new NAME]");

pub const PLUGINS: UiCommand = UiCommand::slash("plugins", id!("command-help-plugins"), list_plugins);

pub const MARKETPLACE: UiCommand =
    UiCommand::slash("marketplace", id!("command-help-marketplace"), marketplace).argument("[add SOURCE | WORDS]");

fn list_hooks(app: &mut App, _: &str) {
    app.open(ReadOnlyPage::for_query(id!("view-page-hooks"), Query::Hooks));
}

fn list_servers(app: &mut App, _: &str) {
    app.open(ListingBrowser::open(ListTopic::Servers));
}

fn skills(app: &mut App, argument: &str) {
    let (subcommand, name) = split_subcommand(argument);
    match subcommand.as_str() {
        "reload" => app.worker.send(Command::Manage(ManageCommand::Reload)),
        "new" => app.worker.send(Command::Manage(ManageCommand::NewSkill { name })),
        _ => app.open(ListingBrowser::open(ListTopic::Skills)),
    }
}

fn list_plugins(app: &mut App, _: &str) {
    app.open(ListingBrowser::open(ListTopic::Plugins));
}

fn marketplace(app: &mut App, argument: &str) {
    let (subcommand, source) = split_subcommand(argument);
    match subcommand.as_str() {
        "" => app.open(MarketplaceList::open()),
        "add" => MarketplaceList::open_to_add(app, source),
        _ => app.open(MarketplaceBrowser::open(None, argument)),
    }
}
