//! Commands that choose the model: `/model`, `/effort` and `/setup`.

use clap::ValueEnum;

use super::UiCommand;
use crate::i18n::{Message, id, msg};
use crate::protocol::{Command, Effort, Response};
use crate::ui::app::App;
use crate::ui::overlay::{ConfirmDialog, ModelPicker, SetupDialog};

/// What `/effort` takes to leave the level to the provider.
const DEFAULT_EFFORT: &str = "default";

pub const MODEL: UiCommand = UiCommand::slash("model", id!("command-help-model"), choose_model).argument("[NAME]");

pub const EFFORT: UiCommand = UiCommand::slash("effort", id!("command-help-effort"), set_effort).argument("[LEVEL]");

pub const SETUP: UiCommand =
    UiCommand::slash("setup", id!("command-help-setup"), |app, _| app.open(SetupDialog::open(None)));

/// A full `PROVIDER/NAME` switches at once, and anything else filters the picker.
fn choose_model(app: &mut App, name: &str) {
    if name.contains('/') {
        switch_model(app, name.to_owned());
    } else {
        app.open(ModelPicker::open(name));
    }
}

fn set_effort(app: &mut App, level: &str) {
    let profile = &app.state.profile;
    // A pending change may be to a model with other levels, and then the worker judges.
    let levels = if app.state.pending_changes.is_empty() { &profile.efforts } else { Effort::value_variants() };
    let effort = levels.iter().copied().find(|effort| effort.name().eq_ignore_ascii_case(level));
    if effort.is_some() || level.eq_ignore_ascii_case(DEFAULT_EFFORT) {
        change_unless_costly(app, move |warn_of_cache_loss| Command::SetEffort { effort, warn_of_cache_loss });
    } else if profile.efforts.is_empty() {
        app.show_status(msg!("command-effort-fixed", model = &profile.model));
    } else {
        let current = profile.effort.map_or(id!("label-effort-default"), Effort::label);
        let levels = Message::list(profile.efforts.iter().map(|effort| effort.label()));
        app.show_status(msg!("command-effort-levels", current = current, levels = levels));
    }
}

pub fn switch_model(app: &mut App, model: String) {
    change_unless_costly(app, move |warn_of_cache_loss| Command::SetModel {
        model: model.clone(),
        effort: None,
        warn_of_cache_loss,
    });
}

/// Sends the command with the warning on. If it would throw a large cache away, asks, and sends it again without.
fn change_unless_costly(app: &mut App, make_command: impl Fn(bool) -> Command + 'static) {
    app.worker.request(make_command(true), move |app, response| match response {
        Response::CacheLoss(explanation) => app.open(ConfirmDialog::open(
            id!("view-confirm-cache-title"),
            &[("y", id!("view-hint-go-ahead"))],
            move |_| explanation.clone(),
            move |app| app.worker.send(make_command(false)),
        )),
        response => app.show_response(response),
    });
}
