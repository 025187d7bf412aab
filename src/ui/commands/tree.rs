//! Commands that walk the session's tree: rewind, retry and switch branches.

use super::UiCommand;
use super::stop::{InterruptReason, stop_turn_then};
use crate::i18n::{id, msg};
use crate::protocol::{Command, Query, QueryResult, Response, RewindRequest, RewindTarget, SiblingSide, StepName};
use crate::text::input_method::to_half_width;
use crate::ui::app::App;
use crate::ui::overlay::{RewindDialog, SessionTreeView, StepRevertDialog};

/// The default key of [`TREE`]. No single key press has this name, so the input code looks out for it.
pub const DOUBLE_ESCAPE: &str = "Esc Esc";

pub const TREE: UiCommand = UiCommand::slash("tree", id!("command-help-tree"), open_tree).keys(&[DOUBLE_ESCAPE]);

pub const REWIND: UiCommand = UiCommand::slash("rewind", id!("command-help-rewind"), rewind).argument("[STEP]");

pub const REVERT: UiCommand = UiCommand::slash("revert", id!("revert-help"), revert).argument("STEP");

pub const RETRY: UiCommand = UiCommand::slash("retry", id!("command-help-retry"), retry).argument("[MODEL]");

pub const PREVIOUS_BRANCH: UiCommand =
    UiCommand::slash("prev", id!("command-help-prev"), to_previous_branch).keys(&["Alt+,"]);

pub const NEXT_BRANCH: UiCommand = UiCommand::slash("next", id!("command-help-next"), to_next_branch).keys(&["Alt+."]);

/// Rewinds at once if nothing is at stake, and otherwise asks first.
pub fn request_rewind(app: &mut App, request: RewindRequest) {
    if app.pending_rewind.is_some() {
        return;
    }
    if !app.state.has_work_to_stop() {
        preview_and_rewind(app, request);
        return;
    }
    // A first preview finds out whether the target exists, so that no turn is stopped for a rewind that fails.
    app.pending_rewind = Some(app.worker.request(preview_command(&request), |app, response| {
        app.pending_rewind = None;
        match response {
            Response::Data(_) => stop_turn_then(app, InterruptReason::Rewind, |app| preview_and_rewind(app, request)),
            response => app.show_response(response),
        }
    }));
}

/// The preview waits for a turn that is stopping, so that it shows the files as that turn leaves them.
fn preview_and_rewind(app: &mut App, request: RewindRequest) {
    app.pending_rewind = Some(app.worker.request_after_turn(preview_command(&request), |app, response| {
        app.pending_rewind = None;
        let Response::Data(QueryResult::RewindPreview(preview)) = response else { return app.show_response(response) };
        if preview.plan.is_empty() && preview.git.is_empty() && !preview.loses_large_cache {
            app.close_all_overlays();
            app.worker.send(Command::Rewind(request));
        } else {
            app.open(RewindDialog::open(preview, request));
        }
    }));
}

/// Shows what reverting the step would do, and asks.
pub fn request_revert(app: &mut App, step: StepName) {
    app.worker.request(Command::Get(Query::RevertPreview { step }), |app, response| {
        let Response::Data(QueryResult::RevertPreview(preview)) = response else { return app.show_response(response) };
        match &preview.plan.refusal {
            Some(refusal) if preview.plan.uncaptured.is_empty() => app.show_error(refusal.clone()),
            _ => app.open(StepRevertDialog::open(preview)),
        }
    });
}

fn preview_command(request: &RewindRequest) -> Command {
    Command::Get(Query::RewindPreview { to: request.target.clone() })
}

fn open_tree(app: &mut App, _: &str) {
    app.open(Box::new(SessionTreeView::default()));
}

fn rewind(app: &mut App, step: &str) {
    if step.is_empty() {
        open_tree(app, "");
        return;
    }
    match RewindTarget::parse_typed(&plain_step(step)) {
        Some(target) => request_rewind(app, RewindRequest::to(target)),
        None => app.show_status(msg!("command-rewind-bad-step")),
    }
}

fn revert(app: &mut App, step: &str) {
    match StepName::parse(&plain_step(step)) {
        Some(step) => request_revert(app, step),
        None => app.show_status(msg!("revert-bad-step")),
    }
}

/// A Chinese screen calls step 3 `第 3 步`, and an input method may type the digit in full width.
fn plain_step(typed: &str) -> String {
    to_half_width(typed.trim_start_matches('第').trim_end_matches('步'))
}

fn retry(app: &mut App, model: &str) {
    let model = (!model.is_empty()).then(|| model.to_owned());
    request_rewind(app, RewindRequest::to(RewindTarget::Retry { model }));
}

fn to_previous_branch(app: &mut App, _: &str) {
    request_rewind(app, RewindRequest::to(RewindTarget::Sibling(SiblingSide::Older)));
}

fn to_next_branch(app: &mut App, _: &str) {
    request_rewind(app, RewindRequest::to(RewindTarget::Sibling(SiblingSide::Newer)));
}
