//! `/cron` lists and adds scheduled jobs, `/later` holds a prompt until the price is off-peak, and `/inbox` has the results.

use super::UiCommand;
use super::schedule_add::add_job;
use crate::i18n::{id, msg};
use crate::protocol::{Command, ScheduleCommand};
use crate::ui::app::App;
use crate::ui::overlay::{InboxList, ScheduledJobList};

pub const CRON: UiCommand = UiCommand::slash("cron", id!("command-help-cron"), cron).argument("[JOB]");

pub const LATER: UiCommand = UiCommand::slash("later", id!("command-help-later"), later).argument("PROMPT");

pub const INBOX: UiCommand = UiCommand::slash("inbox", id!("command-help-inbox"), inbox);

fn inbox(app: &mut App, _: &str) {
    app.open(Box::new(InboxList::default()));
}

fn cron(app: &mut App, job: &str) {
    if job.is_empty() {
        app.open(Box::new(ScheduledJobList::default()));
    } else {
        add_job(app, job.to_owned());
    }
}

fn later(app: &mut App, prompt: &str) {
    if prompt.is_empty() {
        app.show_error(msg!("command-later-missing"));
    } else {
        schedule(app, ScheduleCommand::Later { prompt: prompt.to_owned() });
    }
}

fn schedule(app: &mut App, command: ScheduleCommand) {
    // The confirmation is a notice at the end of the chat.
    app.state.chat.scroll_to_end();
    app.worker.send(Command::Schedule(command));
}
