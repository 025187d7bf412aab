//! What the session tree shows beyond its outline: the preview of a rewind, a branch's diff, and two branches compared.

use std::sync::Arc;

use anyhow::Result;

use crate::agent::{ActiveSession, actions, model};
use crate::checkpoint::git::GitRewindPlan;
use crate::config::Model;
use crate::context::{self, TokenCalibration, TokenCounts};
use crate::cost;
use crate::i18n::{Context, msg};
use crate::protocol::{
    BranchComparison, ComparedBranch, Entry, EntryBody, EntryId, EntryKind, FileDiff, PromptCostEstimate,
    RewindPreview, RewindTarget, StepName, StepRevertPreview, TokenUsage, UsageTotal,
};
use crate::session::{self, AncestryKind, SessionSnapshot, SessionTree, StepChanges, StepNumbers, TreeRoute};
use crate::text::tokens;

pub fn rewind_preview(
    active: &ActiveSession,
    snapshot: &SessionSnapshot,
    target: &RewindTarget,
) -> Result<RewindPreview> {
    let session = &active.session;
    let tree = snapshot.log().tree();
    let destination = session::resolve_destination(&tree, target)?;
    let mut checkpoints = active.workspace.checkpoint_reader();
    checkpoints.await_unfinished_call(snapshot.log())?;
    let plan = checkpoints.plan_restore(&tree.route(tree.head(), Some(destination.position), AncestryKind::Files));

    let git = GitRewindPlan::new(&active.workspace.paths().workspace, &tree, &destination);

    let retry_model = model::for_retry(session, target)?;
    let selected = session.models.selected().model;
    let branch = tree.path(Some(destination.position), AncestryKind::Chat);
    let message_tokens = destination.message.map_or(0, |message| tokens::of_entry(&EntryBody::User(message)).tokens());
    let next_request = estimate_next_request(&tree, &branch, message_tokens, retry_model.as_ref().unwrap_or(&selected));
    let changes_model = retry_model.is_some_and(|other| model::cache_loss(session, &other).is_some());
    Ok(RewindPreview {
        title: destination.title,
        plan: checkpoints.preview_restore(plan, &session.settings().secrets),
        git: git.crossings,
        moves_git_by_default: git.moves_by_default,
        next_request,
        loses_large_cache: changes_model && next_request.tokens >= PromptCostEstimate::LARGE_TOKENS,
        abandons_steps: actions::first_step_left_behind(&tree, destination.position).is_some(),
    })
}

pub fn revert_preview(active: &ActiveSession, snapshot: &SessionSnapshot, step: StepName) -> Result<StepRevertPreview> {
    let step = StepChanges::find(&snapshot.log().tree(), step)?;
    let mut checkpoints = active.workspace.checkpoint_reader();
    let plan = checkpoints.plan_step_revert(&step)?;
    Ok(checkpoints.preview_step_revert(&step, &plan, &active.session.settings().secrets))
}

/// What the agent's steps on the current branch have changed since the session began.
pub fn branch_diff(active: &ActiveSession, snapshot: &SessionSnapshot) -> Vec<FileDiff> {
    let tree = snapshot.log().tree();
    diffs_along(active, &tree.route(None, tree.head(), AncestryKind::Files))
}

pub fn compare(
    active: &ActiveSession,
    snapshot: &SessionSnapshot,
    first: EntryId,
    second: EntryId,
) -> Result<BranchComparison> {
    let tree = snapshot.log().tree();
    let position = |id: EntryId| tree.position(id).with_context(|| msg!("worker-no-such-step", step = id.0));
    let first = position(first)?;
    let second = position(second)?;
    Ok(BranchComparison {
        sides: [compared_branch(active, &tree, first, second), compared_branch(active, &tree, second, first)],
        between: diffs_along(active, &tree.route(Some(first), Some(second), AncestryKind::Files)),
    })
}

/// Describes the branch that ends at `end`, from where it parts from the one that ends at `other_end`.
fn compared_branch(active: &ActiveSession, tree: &SessionTree, end: usize, other_end: usize) -> ComparedBranch {
    let mut spent = UsageTotal::default();
    for entry in tree.route(Some(other_end), Some(end), AncestryKind::Chat).down {
        if let Some(record) = entry.as_request() {
            spent.add(&record.tally());
        }
    }
    let branch = tree.path(Some(end), AncestryKind::Chat);
    let last_prompt = branch.iter().rposition(|entry| entry.kind() == EntryKind::User).unwrap_or(0);
    let is_answer = |entry: &&Arc<Entry>| entry.as_reply().is_some_and(|reply| !reply.text.trim().is_empty());
    let last_answer = branch[last_prompt..].iter().rfind(is_answer);
    ComparedBranch {
        node: tree.entries[end].id,
        number: StepNumbers::of(tree).nearest(tree.entries[end].id),
        model: context::latest_setup(&branch).map(|setup| setup.model.clone()).unwrap_or_default(),
        prompt: branch[last_prompt].body().text().to_owned(),
        answer: last_answer.map(|entry| entry.body().text().to_owned()).unwrap_or_default(),
        spent,
        context: count_tokens(&branch),
        files: diffs_along(
            active,
            &TreeRoute { up: Vec::new(), ..tree.route(Some(other_end), Some(end), AncestryKind::Files) },
        ),
    }
}

fn diffs_along(active: &ActiveSession, route: &TreeRoute) -> Vec<FileDiff> {
    active.workspace.checkpoint_reader().diffs_along(route, &active.session.settings().secrets)
}

/// Counts as the branch's own model would. Even for another model, that is the best guess.
fn count_tokens(branch: &[Arc<Entry>]) -> u64 {
    let model = context::latest_setup(branch).map_or("", |setup| &setup.model);
    TokenCounts::of(branch, TokenCalibration::of_branch(branch, model)).total
}

/// A warm cache holds all that has been sent before, if the model is still the same.
fn estimate_next_request(
    tree: &SessionTree,
    branch: &[Arc<Entry>],
    message_tokens: u64,
    model: &Model,
) -> PromptCostEstimate {
    let branch_tokens = count_tokens(branch);
    let is_same_model = context::latest_setup(branch).is_some_and(|setup| setup.model == model.name);
    let cached_tokens = if is_same_model { branch_tokens.saturating_sub(never_sent_tokens(tree, branch)) } else { 0 };
    let tokens = branch_tokens.saturating_add(message_tokens);
    let price = model.price(&TokenUsage { input: tokens, ..TokenUsage::default() }, session::now());
    cost::estimate_prompt_cost(tokens, cached_tokens, price)
}

/// The tokens at the end of a branch that no request has held.
fn never_sent_tokens(tree: &SessionTree, branch: &[Arc<Entry>]) -> u64 {
    let Some(last) = branch.last() else { return 0 };
    // The end of a turn was sent with the message that followed it, on whatever branch.
    if tree.entries.iter().any(|entry| entry.parent == Some(last.id) && entry.kind() == EntryKind::User) {
        return 0;
    }
    let last_sent = context::last_answered_request(branch).unwrap_or(0);
    branch[last_sent..].iter().map(|entry| tokens::of_logged(entry).tokens()).sum()
}
