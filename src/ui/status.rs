//! The rows around the chat: the header, the activity rows above the composer, and the status line.

use std::time::{Duration, Instant};

use ratatui::style::Style;
use ratatui::text::Span;

use super::chat::ToolCallState;
use super::commands::{self, UiCommand};
use super::draw::{StyledRow, Theme, hanging_indent, label, span, wrap};
use super::state::{TurnProgressPhase, UiState};
use super::{race, side_panel};
use crate::i18n::{Message, MessageId, id, msg, tr};
use crate::protocol::{BackgroundJob, JobPrompt, MessageDelivery, PermissionMode, SubagentStatus};
use crate::text::{format, one_line, width};

pub const SPINNER_INTERVAL: Duration = Duration::from_millis(100);
const MAX_QUEUED_ROWS: usize = 3;
const MAX_JOB_NEWS_ROWS: usize = 3;
const MAX_RETRY_CAUSE_ROWS: usize = 2;
const MAX_MESSAGE_ROWS: usize = 3;
const MIN_COLUMNS_FOR_SANDBOX: usize = 72;
/// Only this many of the latest tool calls are searched for the running one, so that a long session costs no more.
const MAX_TOOL_CALLS_SEARCHED: usize = 64;

pub fn header(state: &UiState, columns: usize, theme: &Theme) -> StyledRow {
    let mut model = one_line(&state.profile.model);
    if let Some(effort) = state.profile.effort {
        model += &format!(" ({})", effort.label().localized());
    }
    let branch = match state.branch_position {
        Some((position, count)) => format!("  {}", tr!("ui-header-branch", position = position, count = count)),
        None => String::new(),
    };
    let room = columns.saturating_sub("deepthink    ".len() + width::width(&model) + width::width(&branch));
    let folder = format!("  {}  ", width::truncate_start(&one_line(&state.profile.workspace_name), room));
    StyledRow::from_spans([
        span("deepthink", theme.heading),
        span(folder, theme.muted),
        Span::raw(model),
        span(branch, theme.accent),
    ])
}

pub fn demo_banner(columns: usize, theme: &Theme) -> StyledRow {
    let mut text = label(id!("ui-demo-banner"));
    if 1 + width::width(text) > columns {
        text = label(id!("ui-demo-banner-short"));
    }
    StyledRow::text(format!(" {text}"), Style::new()).with_background(theme.banner)
}

/// A few translated words for what the agent is doing, or `None` when it is idle.
pub fn activity_label(state: &UiState) -> Option<String> {
    let turn = state.turn.as_ref()?;
    if turn.stopping {
        return Some(label(id!("ui-activity-stopping")).to_owned());
    }
    if state.is_waiting_for_user() {
        return Some(label(id!("ui-activity-waiting-for-user")).to_owned());
    }
    let running_subagents = state.subagents.count(SubagentStatus::Running);
    if running_subagents > 0 {
        return Some(tr!("ui-activity-subagents", agents = msg!("common-agents", count = running_subagents)));
    }
    let racing_branches = state.races.racing_branches();
    if racing_branches > 0 {
        return Some(tr!("race-activity", count = racing_branches));
    }
    Some(match &turn.phase {
        TurnProgressPhase::AwaitingModel => match &turn.task_label {
            Some(task) => task.localized(),
            None => label(id!("ui-activity-waiting-for-model")).to_owned(),
        },
        TurnProgressPhase::RateLimited { .. } => label(id!("ui-activity-rate-limited")).to_owned(),
        TurnProgressPhase::Other(activity) => activity.localized(),
        TurnProgressPhase::Checkpointing => label(id!("ui-activity-checkpointing")).to_owned(),
        TurnProgressPhase::Thinking => label(id!("ui-activity-thinking")).to_owned(),
        TurnProgressPhase::Writing => label(id!("ui-activity-writing")).to_owned(),
        TurnProgressPhase::WritingToolCall { tool, .. } => tr!("ui-activity-preparing-call", tool = one_line(tool)),
        TurnProgressPhase::Retrying { .. } => label(id!("ui-activity-retrying")).to_owned(),
        TurnProgressPhase::RunningTools => {
            let mut latest_calls = state.chat.tools().rev().take(MAX_TOOL_CALLS_SEARCHED);
            match latest_calls.find(|call| matches!(call.state, ToolCallState::Running(_))) {
                Some(call) => tr!("ui-activity-running-tool", tool = &call.name),
                None => label(id!("ui-activity-running-tools")).to_owned(),
            }
        }
    })
}

/// The rows between the chat and the composer: what is running, what is in force, and what is waiting.
pub fn activity_rows(state: &UiState, columns: usize, now: Instant, theme: &Theme) -> Vec<StyledRow> {
    let mut rows = vec![StyledRow::default()];
    rows.extend(progress_rows(state, columns, now, theme));
    if let Some(since) = state.side_tasks_since {
        let frame = spinner_frame(now.duration_since(since), theme);
        let tasks = one_line(&Message::list(&state.side_tasks).localized());
        rows.push(StyledRow::text(format!("{frame} {tasks}"), theme.running).truncated(columns));
    }

    let row = |title: MessageId, text: String, hints: &[(&str, &str)]| {
        let hints = StyledRow::key_hints(hints, columns, theme);
        StyledRow::left_right([title_span(title, theme), Span::raw(text)], hints.spans, columns)
    };
    if state.has_plan && state.mode == PermissionMode::Plan && state.turn.is_none() {
        let choices = [("/approve", id!("ui-hint-approve-plan")), ("/approve clean", id!("ui-hint-approve-clean"))];
        let hints =
            choices.map(|(command, meaning)| StyledRow::key_hints(&[(command, label(meaning))], columns, theme));
        rows.extend(hanging_indent(title_span(id!("ui-status-plan"), theme), hints.into()));
    }
    if let Some(status) = &state.indexing_status {
        rows.push(row(id!("ui-status-knowledge"), status.localized(), &[("/rag stop", "")]));
    }
    if !state.goal.is_empty() {
        rows.push(row(id!("ui-status-goal"), one_line(&state.goal), &[("/goal", label(id!("ui-hint-drop")))]));
    }
    if !state.attached_images.is_empty() {
        let names = one_line(&state.attached_images.join(", "));
        rows.push(row(id!("ui-status-images"), names, &[("/image", label(id!("ui-hint-drop")))]));
    }

    if let Some(armed) = &state.races.board.armed {
        rows.extend(race::rows::armed_rows(armed, state.turn.is_none(), columns, theme));
    }

    rows.extend(job_rows(state, columns, theme));
    rows.extend(pending_rows(state, columns, theme));

    let hidden = state.queued_messages.len().saturating_sub(MAX_QUEUED_ROWS);
    if hidden > 0 {
        rows.push(StyledRow::text(format!("  {}", tr!("ui-status-more-queued", count = hidden)), theme.muted));
    }
    for (index, message) in state.queued_messages.iter().enumerate().skip(hidden) {
        let title = if message.delivery == MessageDelivery::NextStep {
            id!("ui-status-next-step")
        } else {
            id!("ui-status-afterwards")
        };
        let is_last = index + 1 == state.queued_messages.len();
        let hints: &[_] = if is_last { &[("Up", label(id!("ui-hint-edit")))] } else { &[] };
        rows.push(row(title, one_line(&message.text), hints));
    }
    rows
}

/// How a job has ended or what it is doing, translated.
pub fn job_status(job: &BackgroundJob) -> String {
    match (&job.exit_status, job.prompt) {
        (Some(exit_status), _) => exit_status.localized(),
        (None, Some(JobPrompt::Input)) => tr!("view-jobs-waits-for-input"),
        (None, Some(JobPrompt::Password)) => tr!("view-jobs-asks-for-password"),
        (None, None) => tr!("view-jobs-running"),
    }
}

/// The latest jobs whose end the model has not heard of, and the one that the user can type into.
fn job_rows(state: &UiState, columns: usize, theme: &Theme) -> Vec<StyledRow> {
    let row = |job: &BackgroundJob, title: String, hints: &[(&str, &str)]| {
        let left = [span(format!("  {title} "), theme.accent), Span::raw(one_line(&job.command))];
        StyledRow::left_right(left, StyledRow::key_hints(hints, columns, theme).spans, columns)
    };
    let news: Vec<_> = state.job_news().collect();
    let mut rows = Vec::new();
    for job in &news[news.len().saturating_sub(MAX_JOB_NEWS_ROWS)..] {
        rows.push(row(job, tr!("ui-status-job-ended", number = job.number, status = job_status(job)), &[]));
    }
    if let Some(job) = state.job_to_type_into() {
        let hint = (commands::jobs::TERMINAL.key_label(), label(id!("ui-hint-type")));
        rows.push(row(job, tr!("ui-status-job", number = job.number, status = job_status(job)), &[hint]));
    }
    rows
}

/// A row for each change that waits for the next request. If there are many, the last row has all the rest.
pub fn pending_rows(state: &UiState, columns: usize, theme: &Theme) -> Vec<StyledRow> {
    let row = |change: &Message| {
        let spans = [title_span(id!("ui-status-pending"), theme), Span::raw(one_line(&change.localized()))];
        StyledRow::from_spans(spans).truncated(columns)
    };
    let changes = &state.pending_changes;
    let (first, rest) = changes.split_at(changes.len().min(MAX_QUEUED_ROWS - 1));
    let mut rows: Vec<_> = first.iter().map(row).collect();
    if !rest.is_empty() {
        rows.push(row(&Message::list(rest)));
    }
    rows
}

/// Says that a page is ready, and is being held back so that it does not take the user's keys.
pub fn deferred_page_row(columns: usize, theme: &Theme) -> StyledRow {
    let spans = [title_span(id!("ui-status-ready"), theme), Span::raw(label(id!("ui-status-ready-page")))];
    StyledRow::from_spans(spans).truncated(columns)
}

fn spinner_frame(elapsed: Duration, theme: &Theme) -> &'static str {
    let frames = theme.glyphs.spinner;
    frames[(elapsed.as_millis() / SPINNER_INTERVAL.as_millis()) as usize % frames.len()]
}

fn title_span(title: MessageId, theme: &Theme) -> Span<'static> {
    span(format!("  {} ", label(title)), theme.accent)
}

/// The spinner with what the turn is doing, and the cause of a retry. There are no rows at idle.
fn progress_rows(state: &UiState, columns: usize, now: Instant, theme: &Theme) -> Vec<StyledRow> {
    let Some(turn) = &state.turn else { return Vec::new() };
    let mut rows = Vec::new();
    // An approval or a question takes the spinner's place.
    if !state.is_waiting_for_user()
        && let Some(activity) = activity_label(state)
    {
        let elapsed = state.elapsed(now).unwrap_or_default();
        let frame = spinner_frame(elapsed, theme);
        let clock = if elapsed.as_secs() < 60 { format!("{} s", elapsed.as_secs()) } else { format::duration(elapsed) };
        let seconds_until = |time: &Instant| time.duration_since(now).as_millis().div_ceil(1000);
        let (text, style, detail) = match &turn.phase {
            TurnProgressPhase::Retrying { attempt, max_attempts, retry_at, .. } if !turn.stopping => {
                let seconds = seconds_until(retry_at);
                let text = tr!("ui-activity-retry-in", attempt = *attempt, max = *max_attempts, seconds = seconds);
                (text, theme.warning, String::new())
            }
            TurnProgressPhase::RateLimited { until } => {
                let wait = tr!("ui-activity-rate-limit-wait", seconds = seconds_until(until));
                (activity, theme.warning, format!("  {wait}"))
            }
            TurnProgressPhase::WritingToolCall { bytes, .. } => {
                (activity, theme.running, format!("  {}  {clock}", format::bytes_label(*bytes as u64).localized()))
            }
            _ => (activity, theme.running, format!("  {clock}")),
        };
        let mut row = StyledRow::from_spans([span(format!("{frame} {text}"), style), span(detail, theme.muted)]);
        let hint = if state.is_command_running {
            Some((commands::jobs::background_key_label(), label(id!("ui-hint-background"))))
        } else if state.races.racing_branches() > 0 {
            Some((commands::race::RACE.key_label(), label(id!("race-hint-table"))))
        } else {
            None
        };
        if let Some(hint) = hint.filter(|_| !turn.stopping) {
            row = StyledRow::left_right(row.spans, StyledRow::key_hints(&[hint], columns / 2, theme).spans, columns);
        }
        rows.push(row);
    }
    if let TurnProgressPhase::Retrying { cause, .. } = &turn.phase {
        let mut cause_rows = wrap::plain(&cause.localized(), theme.muted, columns.saturating_sub(2));
        cause_rows.truncate(MAX_RETRY_CAUSE_ROWS);
        rows.extend(hanging_indent(Span::raw("  "), cause_rows));
    }
    rows
}

/// The status line: the permission mode, and then either `message`, which is already translated, or the key hints.
/// `with_usage` adds the cost and the context size, for when the side panel is hidden.
pub fn status_rows(
    state: &UiState,
    message: Option<&str>,
    draft_is_empty: bool,
    with_usage: bool,
    columns: usize,
    theme: &Theme,
) -> Vec<StyledRow> {
    let mode_style = match state.mode {
        PermissionMode::Ask | PermissionMode::Plan => theme.accent,
        PermissionMode::AcceptEdits | PermissionMode::Auto => theme.warning,
    };
    let mode = span(tr!("ui-status-mode", mode = label(state.mode.label())) + "   ", mode_style);
    if let Some(message) = message {
        let room = columns.saturating_sub(width::width(&mode.content));
        let mut rows = wrap::plain(&one_line(message), theme.warning, room);
        rows.truncate(MAX_MESSAGE_ROWS);
        return hanging_indent(mode, rows);
    }
    let mut left = StyledRow::from_spans([mode]);
    // That there is no sandbox is a warning, and so is shown at any width.
    if let Some(sandboxed) = state.sandboxed
        && (!sandboxed || columns >= MIN_COLUMNS_FOR_SANDBOX)
    {
        let (text, style) = if sandboxed {
            (id!("ui-status-sandbox"), theme.muted)
        } else {
            (id!("ui-status-no-sandbox"), theme.warning)
        };
        left.spans.push(span(format!("{}   ", label(text)), style));
    }
    if state.inbox_unread > 0 {
        left.spans.push(span(tr!("ui-status-inbox", count = state.inbox_unread) + "   ", theme.warning));
    }
    let right = if with_usage { usage_summary(state, theme) } else { StyledRow::default() };
    let room = columns.saturating_sub(left.width() + right.width() + 2);
    left.spans.extend(StyledRow::key_hints(&key_hints(state, draft_is_empty), room, theme).spans);
    vec![StyledRow::left_right(left.spans, right.spans, columns)]
}

/// The keys that are most useful at this moment.
fn key_hints(state: &UiState, draft_is_empty: bool) -> Vec<(&'static str, &'static str)> {
    let hint = |command: UiCommand, meaning: MessageId| (command.key_label(), label(meaning));
    if state.chat.is_scrolled() {
        return vec![hint(commands::scroll::TO_END, id!("ui-hint-to-latest"))];
    }
    match (&state.turn, draft_is_empty) {
        (_, true) if state.races.has_live_race() => vec![
            hint(commands::stop::STOP, id!("ui-hint-stop-all")),
            hint(commands::race::RACE, id!("race-hint-branches")),
        ],
        (Some(_), true) if state.subagents.count(SubagentStatus::Running) > 0 => {
            vec![
                hint(commands::stop::STOP, id!("ui-hint-stop-all")),
                hint(commands::subagents::AGENTS, id!("ui-hint-agents")),
            ]
        }
        (Some(_), true) => vec![
            hint(commands::stop::STOP, id!("ui-hint-stop")),
            hint(commands::activity::TOOLS, id!("ui-hint-tools")),
            hint(commands::transcript::REASONING, id!("ui-hint-reasoning")),
        ],
        (Some(_), false) => vec![
            hint(commands::send::SEND, id!("ui-hint-steer")),
            hint(commands::send::TAB, id!("ui-hint-queue")),
            hint(commands::stop::STOP, id!("ui-hint-stop")),
        ],
        (None, true) if !state.side_tasks.is_empty() => {
            vec![hint(commands::stop::STOP, id!("ui-hint-stop")), ("/", label(id!("ui-hint-commands")))]
        }
        (None, true) => vec![
            ("/", label(id!("ui-hint-commands"))),
            ("?", label(id!("ui-hint-keys"))),
            hint(commands::tree::TREE, id!("ui-hint-tree")),
            hint(commands::permissions::MODE, id!("ui-hint-mode")),
        ],
        (None, false) => {
            vec![
                hint(commands::send::SEND, id!("ui-hint-send")),
                hint(commands::draft::NEWLINE, id!("ui-hint-new-line")),
            ]
        }
    }
}

/// The running jobs, the cost, the cache hit rate and the context size, in one row.
fn usage_summary(state: &UiState, theme: &Theme) -> StyledRow {
    let figure = |name: MessageId, value: String| [span(format!("  {} ", label(name)), theme.muted), Span::raw(value)];
    let session = &state.meter.session;
    let mut row = StyledRow::default();
    let jobs = state.running_jobs().count();
    if jobs > 0 {
        row.spans.push(span(tr!("common-jobs", count = jobs) + "  ", theme.running));
    }
    row.spans.push(span(side_panel::cost_label(session, &state.profile), theme.title));
    if session.plan {
        row.spans.push(Span::raw(format!(" {}", side_panel::token_total(session))));
    }
    if let Some(percent) = session.usage.hit_percent() {
        row.spans.extend(figure(id!("ui-panel-cache"), format!("{percent}%")));
    }
    let tokens = format::compact_count(state.meter.context.total());
    row.spans.extend(figure(id!("ui-status-context"), format!("{tokens} {}%", side_panel::context_percent(state))));
    row
}
