//! Enter and Tab, which submit the draft as a message, a slash command or a shell command.

use super::draft_intent::{ShellLine, SlashLine};
use super::{UiCommand, bisect, chinese, race, shell};
use crate::i18n::{id, msg};
use crate::platform::programs::is_on_path;
use crate::protocol::{Command, MessageDelivery};
use crate::text::did_you_mean;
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
    match ShellLine::parse(&draft, is_on_path) {
        Some(ShellLine::Certain(command_line)) => {
            app.composer.take();
            shell::SHELL.run(app, &command_line);
        }
        Some(ShellLine::Doubtful(command_line)) => offer_to_run(app, &format!("!{command_line}")),
        None if let Some(line) = SlashLine::parse(&draft) => submit_slash_line(app, &line, selected, delivery),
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

fn submit_slash_line(app: &mut App, line: &SlashLine, selected: Option<CompletionMenuItem>, delivery: MessageDelivery) {
    let argument = line.argument();
    let named = completion_menu::find_slash_command(&app.state, &line.name);
    let named = named.or_else(|| completion_menu::find_by_former_name(&app.state, &line.name));
    match named.or(selected.filter(|item| !item.is_mention() && !item.is_model())) {
        Some(CompletionMenuItem { command: Some(command), text, .. }) => {
            if line.may_be_prose && [shell::SHELL, bisect::BISECT].contains(command) && !argument.is_empty() {
                offer_to_run(app, &format!("{text} {argument}"));
            } else {
                run_typed_command(app, command, &chinese::argument_in_english(command.name, argument));
            }
        }
        // The worker expands a skill or a prompt, so it is sent as a message under its full name.
        Some(CompletionMenuItem { command: None, text, .. }) => {
            app.composer.set_text(&format!("{text} {argument}"));
            send_draft(app, delivery);
        }
        None => report_slip_or_send(app, line, delivery),
    }
}

/// For a draft that may be a sentence. It is rewritten as a command, so that a second Enter runs it.
fn offer_to_run(app: &mut App, command: &str) {
    app.composer.set_text(command);
    app.show_status(msg!("command-confirm-shell"));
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

fn report_slip_or_send(app: &mut App, line: &SlashLine, delivery: MessageDelivery) {
    let commands = completion_menu::slash_commands(&app.state);
    let mut names = Vec::new();
    for command in &commands {
        names.push(command.name());
        names.extend(chinese::names_of(command.name()));
    }
    if !line.is_mistyped_command(&names) {
        send_draft(app, delivery);
        return;
    }
    let hint = match line.nearest_chinese_name(&names) {
        Some(name) => msg!("common-did-you-mean", name = name),
        None => did_you_mean(&line.name, names),
    };
    app.show_status(msg!("command-unknown", hint = hint));
}
