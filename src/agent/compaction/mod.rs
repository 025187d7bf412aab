//! Makes the next request fit the window, by carrying out what the context ladder decides. Every change is an entry of
//! the log.

mod manual;
mod summary;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use anyhow::{Result, ensure};

pub use manual::apply_edit;

use self::summary::SummaryTrigger;
use super::Turn;
use super::request::SideRequestError;
use super::turn::hooks;
use crate::config::{Model, files};
use crate::context;
use crate::context::ladder::{self, CompactionInputs, CompactionPlanner, CompactionStep, SummarySelection};
use crate::i18n::{Context, Message, msg};
use crate::protocol::{ContextReduction, EntryBody, Note, ReductionEdit, ReductionKind};
use crate::session::now;
use crate::text::format;

const MAX_SUMMARY_FAILURES: u32 = 3;
const SUMMARIES_BEFORE_ADVICE: usize = 3;
/// What reading a token from the cache costs, as a share of writing it there, where the price does not say.
const DEFAULT_CACHE_READ_RATIO: f64 = 0.1;
/// Even a cache that saves no money saves time, so it is never taken as worthless.
const MAX_CACHE_READ_RATIO: f64 = 0.5;

/// Fails if what cannot be reduced is too large by itself.
pub async fn make_room(turn: &Turn) -> Result<()> {
    let window = window(turn);
    let folder = saved_text_folder(turn);
    let inputs = ladder_inputs(turn, &folder, window);
    let (mut total, irreducible) = {
        let snapshot = turn.snapshot();
        let counts = snapshot.token_counts();
        (counts.total, counts.irreducible_tokens())
    };
    if irreducible <= window.saturating_sub(inputs.reply_reserve) {
        total = reduce_to_fit(turn, window).await?;
    }
    if total < inputs.summary_threshold() || turn.is_cancelled() {
        return Ok(());
    }
    let size = msg!(
        "agent-context-size",
        tokens = format::compact_count(total),
        window = format::compact_count(window),
        parts = turn.snapshot().token_counts().describe_largest_irreducible(),
    );
    ensure!(total <= inputs.max_prompt_tokens(), msg!("agent-context-cannot-fit", size = size));
    turn.session.warn_once("full", msg!("agent-context-still-full", size = size));
    Ok(())
}

/// The provider found the request too long, so our count or our window is off. Returns whether it is shorter now.
pub async fn shrink_after_overflow(turn: &Turn, stated_window: Option<u64>) -> Result<bool> {
    let before = turn.snapshot().token_counts().total;
    learn_window(turn, &turn.client.model, stated_window);
    let after = reduce_to_fit(turn, window(turn).min(before / 10 * 8)).await?;
    Ok(after < before)
}

/// Remembers the window that an error of `model` has named, if it is smaller than we thought.
pub fn learn_window(turn: &Turn, model: &Model, stated_window: Option<u64>) {
    if let Some(stated) = stated_window
        && stated < window(turn)
        && model.id() == turn.client.model.id()
    {
        turn.session.models.set_stated_window(model, stated);
    }
}

fn window(turn: &Turn) -> u64 {
    turn.session.models.window_of(&turn.client.model)
}

/// Goes down the ladder as far as it takes. Returns the tokens that the request then has.
async fn reduce_to_fit(turn: &Turn, window: u64) -> Result<u64> {
    // They are logged at the end, or the next rung could take them away again.
    let mut hook_notes = Vec::new();
    let total = descend_ladder(turn, window, &mut hook_notes).await;
    if hook_notes.is_empty() {
        return total;
    }
    log_hook_notes(turn, hook_notes)?;
    total.map(|_| turn.snapshot().token_counts().total)
}

async fn descend_ladder(turn: &Turn, window: u64, hook_notes: &mut Vec<Note>) -> Result<u64> {
    let folder = saved_text_folder(turn);
    let cache_is_cold = turn.session.recorder.usage(|usage| usage.is_cache_cold(now()));
    let mut planner = CompactionPlanner::default();
    loop {
        let inputs = CompactionInputs { cache_is_cold, ..ladder_inputs(turn, &folder, window) };
        let step = {
            let snapshot = turn.snapshot();
            let counts = snapshot.token_counts();
            match planner.next(&counts, &inputs) {
                Some(step) if !turn.is_cancelled() => step,
                _ => return Ok(counts.total),
            }
        };
        match step {
            CompactionStep::Apply(reduction) => log_reduction(turn, reduction)?,
            CompactionStep::Summarise(selection, kind) => {
                if summarise_automatically(turn, &selection, kind, &inputs).await? {
                    hook_notes.extend(hooks::run_after_summary(turn).await);
                }
            }
        }
    }
}

/// Returns whether there is a new summary. One that fails only warns, as long as the ladder has another way to go on.
async fn summarise_automatically(
    turn: &Turn,
    selection: &SummarySelection,
    kind: ReductionKind,
    inputs: &CompactionInputs<'_>,
) -> Result<bool> {
    let error =
        match summary::summarise(turn, selection, kind, SummaryTrigger::Automatic { window: inputs.window }).await {
            Ok(reduction) => {
                let has_helped = reduction.after < inputs.summary_threshold() || kind == ReductionKind::Collapse;
                log_reduction(turn, reduction)?;
                if has_helped {
                    note_summary_success(turn);
                } else {
                    note_summary_failure(turn, msg!("agent-summary-no-help"));
                }
                return Ok(true);
            }
            Err(_) if turn.is_cancelled() => return Ok(false),
            Err(error) if matches!(error.downcast_ref(), Some(SideRequestError::TurnEnded(_))) => return Err(error),
            Err(error) => error,
        };
    let is_outage = matches!(error.downcast_ref(), Some(SideRequestError::Unavailable(_)));
    note_summary_failure(turn, error.into());
    // Dropping rounds is too high a price for an outage that may be over by the next try.
    let must_wait =
        is_outage && may_summarise(turn) && turn.snapshot().token_counts().total > inputs.max_prompt_tokens();
    ensure!(!must_wait, msg!("agent-summary-needed"));
    Ok(false)
}

/// Logs what the hooks said after a summary, so that it reaches the next request even if another process makes that.
fn log_hook_notes(turn: &Turn, notes: Vec<Note>) -> Result<()> {
    for (position, note) in notes.iter().enumerate() {
        if !notes[..position].contains(note) {
            turn.record(EntryBody::Note(note.clone()))?;
        }
    }
    turn.session.ledger.publish_meter();
    Ok(())
}

fn ladder_inputs<'a>(turn: &'a Turn, outputs_folder: &'a Path, window: u64) -> CompactionInputs<'a> {
    let model = &turn.client.model;
    let settings = turn.session.settings();
    let cache_read_price_ratio = match model.pricing().map(|pricing| pricing.list_price(now())) {
        Some(price) if price.cache_write > 0 => {
            (price.cache_read as f64 / price.cache_write as f64).min(MAX_CACHE_READ_RATIO)
        }
        _ => DEFAULT_CACHE_READ_RATIO,
    };
    CompactionInputs {
        limits: &settings.context,
        window,
        reply_reserve: model.reserved_output_tokens(window),
        now: now(),
        cache_is_cold: false,
        cache_read_price_ratio,
        may_summarise: may_summarise(turn),
        max_result_bytes: settings.limits.max_result_bytes,
        outputs_folder,
    }
}

/// Each log numbers its entries from 1, so each agent needs a folder of its own for the text that is cut from them.
fn saved_text_folder(turn: &Turn) -> PathBuf {
    let tool_context = turn.tool_context();
    match tool_context.agent_number {
        Some(number) => tool_context.output_dir.join(format!("agent-{number}")),
        None => tool_context.output_dir.clone(),
    }
}

fn log_reduction(turn: &Turn, reduction: ContextReduction) -> Result<()> {
    // The ladder leaves a file's path in place of what it cuts, so that file has to exist first.
    if reduction.rung != ReductionKind::Manual {
        save_cut_text(turn, &reduction.edits)?;
    }
    turn.record(EntryBody::Reduction(reduction))?;
    turn.session.ledger.publish_meter();
    Ok(())
}

fn save_cut_text(turn: &Turn, edits: &[ReductionEdit]) -> Result<()> {
    let snapshot = turn.snapshot();
    let branch = snapshot.branch();
    let folder = saved_text_folder(turn);
    for edit in edits {
        if let ReductionEdit::Text { entry: id, .. } | ReductionEdit::Calls { entry: id, .. } = edit
            && let Ok(position) = branch.binary_search_by_key(id, |entry| entry.id)
            && let Some((path, text)) = ladder::full_text_to_save(&branch[position], &folder)
            && !path.exists()
        {
            let written = files::open_private(&path).and_then(|mut file| file.write_all(text.as_bytes()));
            if written.is_err() {
                // Half a file would pass for the whole text next time.
                let _ = std::fs::remove_file(&path);
            }
            written.with_context(|| msg!("agent-cannot-write", path = path.display()))?;
        }
    }
    Ok(())
}

fn may_summarise(turn: &Turn) -> bool {
    turn.session.failures.consecutive_summary_failures.load(Ordering::Relaxed) < MAX_SUMMARY_FAILURES
}

fn note_summary_success(turn: &Turn) {
    turn.session.failures.consecutive_summary_failures.store(0, Ordering::Relaxed);
    let snapshot = turn.snapshot();
    let reductions = context::active_reductions(snapshot.branch());
    let is_summary = |kind| matches!(kind, ReductionKind::Summary | ReductionKind::Collapse);
    if reductions.iter().filter(|(_, reduction)| is_summary(reduction.rung)).count() == SUMMARIES_BEFORE_ADVICE {
        turn.events.notice(msg!("agent-summary-advice"));
    }
}

fn note_summary_failure(turn: &Turn, cause: Message) {
    let failures = turn.session.failures.consecutive_summary_failures.fetch_add(1, Ordering::Relaxed) + 1;
    if failures == MAX_SUMMARY_FAILURES {
        turn.events.warn(msg!("agent-summary-last-failure", cause = cause));
    } else {
        turn.events.warn(msg!("agent-summary-failed", cause = cause));
    }
}
