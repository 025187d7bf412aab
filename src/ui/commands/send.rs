//! Enter and Tab, which submit the draft as a message, a slash command or a shell command.

use super::{UiCommand, race, shell};
use crate::i18n::{id, msg};
use crate::protocol::{Command, MessageDelivery};
use crate::text::{did_you_mean, slice};
use crate::ui::app::App;
use crate::ui::completion_menu::{self, CompletionMenuItem};

pub const SEND: UiCommand = UiCommand::key_only("send", id!("command-help-send"), send).keys(&["Enter"]);

pub const TAB: UiCommand = UiCommand::key_only("tab", id!("command-help-tab"), complete_or_queue).keys(&["Tab"]);

fn send(app: &mut App, _: &str) {
    submit(app, MessageDelivery::NextStep);
}

fn complete_or_queue(app: &mut App, _: &str) {
    if let Some(item) = app.menu.selected_item(&app.composer, &app.state) {
        app.menu.accept(&item, &mut app.composer);
    } else if app.state.turn.is_some() {
        submit(app, MessageDelivery::AfterTurn);
    }
}

fn submit(app: &mut App, delivery: MessageDelivery) {
    let draft = app.composer.text();
    let selected = app.menu.selected_item(&app.composer, &app.state);
    if let Some(item) = selected.as_ref().filter(|item| item.is_mention() && !draft.ends_with(&item.text)) {
        app.menu.accept(item, &mut app.composer);
        return;
    }
    // Enter runs the command as it stands, unless the user has moved to a model in the menu.
    if let Some(item) = selected.as_ref().filter(|item| item.is_model() && app.menu.selected_index() > 0) {
        app.menu.accept(item, &mut app.composer);
        return;
    }
    if let Some(command_line) = draft.strip_prefix('!') {
        app.composer.take();
        shell::SHELL.run(app, command_line.trim());
        return;
    }

    let first_word = draft.split(char::is_whitespace).next().unwrap_or_default();
    let argument = slice(&draft, first_word.len()..).trim();
    let named = find_slash_command(app, first_word).or(selected.filter(|item| !item.is_mention()));
    match named {
        Some(CompletionMenuItem { command: Some(command), .. }) => run_typed_command(app, command, argument),
        // The worker expands a skill or a prompt, so it is sent as a message under its full name.
        Some(CompletionMenuItem { command: None, text, .. }) => {
            app.composer.set_text(&format!("{text} {argument}"));
            send_draft(app, delivery);
        }
        None if let Some(name) = intended_command_name(&draft) => report_unknown_command(app, name),
        None if !draft.trim().is_empty() => send_draft(app, delivery),
        None => {
            if app.state.offers_race_table() {
                race::RACE.run(app, "");
            } else if std::mem::take(&mut app.state.resumable) {
                app.worker.send(Command::Resume);
            } else if app.state.job_news().next().is_some() {
                app.state.chat.scroll_to_end();
                app.worker.send(Command::ReportJobs);
            }
        }
    }
}

fn find_slash_command(app: &App, word: &str) -> Option<CompletionMenuItem> {
    let word = word.to_lowercase();
    let named = completion_menu::slash_commands(&app.state).into_iter().find(|item| item.text.to_lowercase() == word);
    named.or_else(|| completion_menu::find_by_former_name(&app.state, word.strip_prefix('/')?))
}

fn run_typed_command(app: &mut App, command: &UiCommand, argument: &str) {
    if !argument.is_empty() {
        if command.argument_hint.is_empty() {
            app.show_status(msg!("command-takes-no-argument", command = format!("/{}", command.name)));
            return;
        }
        // Taking the draft puts it into the history, so that Up brings it back if the command is refused.
        app.composer.take();
    }
    app.composer.set_text("");
    app.menu.reset_selection();
    command.run(app, argument);
}

fn send_draft(app: &mut App, delivery: MessageDelivery) {
    let text = app.composer.take().trim_start_matches('\n').trim_end().to_owned();
    app.send_message(text, delivery);
}

/// The word after the slash, when `draft` is meant as a command. A path such as `/etc/hosts` is not.
fn intended_command_name(draft: &str) -> Option<&str> {
    let word = draft.strip_prefix('/')?.split(char::is_whitespace).next()?;
    word.chars().all(|c| c.is_ascii_alphanumeric() || c == '-').then_some(word)
}

fn report_unknown_command(app: &mut App, name: &str) {
    let known = completion_menu::slash_commands(&app.state);
    let hint = did_you_mean(name, known.iter().map(|item| item.text.trim_start_matches('/')));
    app.show_status(msg!("command-unknown", hint = hint));
}
