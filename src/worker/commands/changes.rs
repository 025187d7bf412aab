//! Checks a change of model, effort or goal when it is asked for, so that a mistake is refused at once and not when a
//! turn gets round to it.

use crate::agent::model::{self, ModelSwitchCost};
use crate::agent::{Session, SessionChange, turn};
use crate::config::Model;
use crate::i18n::{Message, msg};
use crate::protocol::{ContextEdit, Effort, ModelChoice, Money, ProposalDecision, Response};
use crate::session::StepNumbers;
use crate::text::{format, one_line, width};

const GOAL_COLUMNS: usize = 40;

/// A change that may be made, or the reply that turns it down.
pub type CheckedChange = Result<SessionChange, Box<Response>>;

pub fn model(session: &Session, name: String, effort: Option<Effort>, warn_of_cache_loss: bool) -> CheckedChange {
    let model = model::resolve(session, &ModelChoice { model: name, effort }).map_err(refusal)?;
    if warn_of_cache_loss && let Some(loss) = model::cache_loss(session, &model) {
        return Err(Box::new(Response::CacheLoss(describe_cache_loss(&loss, &model))));
    }
    Ok(SessionChange::Model(Box::new(model)))
}

/// The effort is for the model that will be selected by then, which a pending change may have made another one.
pub fn effort(session: &Session, effort: Option<Effort>, warn_of_cache_loss: bool) -> CheckedChange {
    let name = match session.inbox.pending_model() {
        Some(pending) => pending.id(),
        None => session.models.selected().model.id(),
    };
    model(session, name, effort, warn_of_cache_loss)
}

pub fn goal(session: &Session, text: &str) -> CheckedChange {
    turn::validate_goal(session, text).map(SessionChange::Goal).map_err(refusal)
}

pub fn add_folder(session: &Session, path: &str) -> CheckedChange {
    session.permissions.gate().resolve_folder_to_add(path).map(SessionChange::AddFolder).map_err(refusal)
}

/// How a change is shown while it is pending.
pub fn label(session: &Session, change: &SessionChange) -> Message {
    match change {
        SessionChange::Model(model) => match model.effort {
            Some(effort) => msg!("worker-pending-effort", model = model.id(), effort = effort.label()),
            None => msg!("worker-pending-model", model = model.id()),
        },
        SessionChange::Goal(goal) if goal.text.is_empty() => msg!("worker-pending-no-goal"),
        SessionChange::Goal(goal) => {
            msg!("worker-pending-goal", goal = width::truncate(&one_line(&goal.text), GOAL_COLUMNS))
        }
        SessionChange::AddFolder(folder) => {
            msg!("project-folder-pending", path = session.settings().paths.display_with_tilde(folder))
        }
        SessionChange::Context(edit) => context_edit_label(session, edit),
        SessionChange::RevertStep { .. } => msg!("revert-pending"),
        SessionChange::RevertHunk(hunk) => msg!("review-pending-revert", path = hunk.file.path.display()),
        SessionChange::UndoHunkRevert => msg!("review-pending-undo"),
        SessionChange::Proposal { agent, decision: ProposalDecision::Apply | ProposalDecision::Force } => {
            msg!("worker-pending-apply", agent = *agent)
        }
        SessionChange::Proposal { agent, decision: ProposalDecision::Discard } => {
            msg!("worker-pending-discard", agent = *agent)
        }
    }
}

fn context_edit_label(session: &Session, edit: &ContextEdit) -> Message {
    let numbers = StepNumbers::of(&session.recorder.snapshot().log().tree());
    match edit {
        ContextEdit::Pin { entry } => msg!("worker-pending-pin", step = numbers.nearest(*entry)),
        ContextEdit::Drop { entry } => msg!("worker-pending-drop", step = numbers.nearest(*entry)),
        ContextEdit::Restore { entry } => msg!("worker-pending-restore", step = numbers.nearest(*entry)),
        ContextEdit::Rewrite { .. } => msg!("worker-pending-rewrite"),
        ContextEdit::Summarise { first, last } => {
            msg!("worker-pending-summarise", first = numbers.nearest(*first), last = numbers.nearest(*last))
        }
        ContextEdit::Compact { .. } => msg!("worker-pending-compact"),
        ContextEdit::Undo => msg!("worker-pending-undo"),
    }
}

/// What the screen says while a change is made between turns. Only a summary takes long enough to need it.
pub fn busy_label(change: &SessionChange) -> Option<Message> {
    let is_summary =
        matches!(change, SessionChange::Context(ContextEdit::Compact { .. } | ContextEdit::Summarise { .. }));
    is_summary.then(|| msg!("agent-activity-summary"))
}

fn describe_cache_loss(loss: &ModelSwitchCost, model: &Model) -> Message {
    let amount = |money: Option<Money>| match money {
        Some(money) => Message::verbatim(money.to_string()),
        None => msg!("worker-unknown-amount"),
    };
    msg!(
        "worker-cache-loss",
        tokens = format::compact_count(loss.staying.tokens),
        model = model.id(),
        cold = amount(loss.switching.cold),
        warm = amount(loss.staying.warm),
    )
}

fn refusal(error: anyhow::Error) -> Box<Response> {
    Box::new(Response::Failed(error.into()))
}
