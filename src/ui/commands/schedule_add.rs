//! Adds a job from the text after `/cron`. A time that is not understood goes to the model only if the user agrees.

use crate::i18n::{Message, id, msg, tr};
use crate::protocol::{Command, MessageDelivery, Response, SCHEDULE_NOT_UNDERSTOOD, ScheduleCommand};
use crate::text::{one_line, width};
use crate::ui::app::App;
use crate::ui::overlay::ConfirmDialog;

const QUOTED_COLUMNS: usize = 120;

pub fn add_job(app: &mut App, text: String) {
    // The confirmation is a notice at the end of the chat.
    app.state.chat.scroll_to_end();
    let command = Command::Schedule(ScheduleCommand::Add { text: text.clone() });
    app.worker.request(command, move |app, response| match response {
        Response::Failed(error) if error == Message::from(SCHEDULE_NOT_UNDERSTOOD) => offer_to_model(app, text),
        response => app.show_response(response),
    });
}

fn offer_to_model(app: &mut App, text: String) {
    let explanation = msg!("schedule-offer", text = width::truncate(&one_line(&text), QUOTED_COLUMNS));
    app.open(ConfirmDialog::open(
        id!("schedule-offer-title"),
        &[("y", id!("schedule-offer-yes"))],
        move |_| explanation.clone(),
        move |app| {
            app.close_all_overlays();
            app.send_message(tr!("schedule-offer-request", text = text), MessageDelivery::NextStep);
        },
    ));
}
