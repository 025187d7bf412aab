//! The single lines around the chat: the header, what the turn is waiting for, and the status line.

use std::time::{Duration, Instant};

use ratatui::style::Style;
use ratatui::text::Span;

use super::actions::Action;
use super::chat::Progress;
use super::draw::{Row, Theme, hang, span, wrap};
use super::panel;
use super::state::{Phase, State};
use crate::protocol::{AgentState, Delivery, PermissionMode};
use crate::text::language::{phrase, plural, sentence, tr};
use crate::text::{format, one_line, width};

pub const SPINNER_INTERVAL: Duration = Duration::from_millis(100);
const WAITING_ROWS: usize = 3;
const CAUSE_ROWS: usize = 2;
const SANDBOX_FROM_COLUMNS: usize = 72;
const MESSAGE_ROWS: usize = 3;

pub fn header(state: &State, columns: usize, theme: &Theme) -> Row {
    let effort = state.profile.effort.map(|effort| format!(" ({})", effort.name())).unwrap_or_default();
    let model = one_line(&state.profile.model) + &effort;
    let branch = state.branch.map(|(nth, count)| phrase!("  branch {nth}/{count}")).unwrap_or_default();
    let room = columns.saturating_sub("deepthink    ".len() + width::width(&model) + width::width(&branch));
    let folder = format!("  {}  ", width::truncate_start(&one_line(&state.profile.workspace_name), room));
    Row::of([span("deepthink", theme.heading), span(folder, theme.muted), Span::raw(model), span(branch, theme.accent)])
}

pub fn demo_banner(columns: usize, theme: &Theme) -> Row {
    let text = tr(" DEMO  A scripted model with simulated usage. For a real one: /setup");
    let text = if width::width(text) > columns { tr(" DEMO  Simulated usage. Real model: /setup") } else { text };
    Row::text(text, Style::new()).filled(theme.banner)
}

/// A word or two for what the agent is doing; `None` when it is idle.
pub fn doing(state: &State) -> Option<String> {
    let turn = state.turn.as_ref()?;
    let running = || state.chat.tools().rev().take(64).find(|run| matches!(run.progress, Progress::Running(_)));
    let at_work = state.team.count(AgentState::Running);
    Some(match &turn.phase {
        _ if turn.stopping => tr("stopping").to_owned(),
        _ if !state.approvals.is_empty() => tr("waiting for you").to_owned(),
        _ if at_work > 0 => phrase!("{} at work", plural(at_work, "agent")),
        Phase::AwaitingModel => tr(turn.chore.unwrap_or("waiting for the model")).to_owned(),
        Phase::Pacing { .. } => tr("at the rate limit").to_owned(),
        Phase::Errand(what) => tr(what).to_owned(),
        Phase::Checkpointing => tr("saving a checkpoint").to_owned(),
        Phase::Thinking => tr("thinking").to_owned(),
        Phase::Writing => tr("writing").to_owned(),
        Phase::WritingCall { tool, .. } => phrase!("preparing {}", one_line(tool)),
        Phase::Retrying { .. } => tr("retrying").to_owned(),
        Phase::Tools => phrase!("running {}", running().map_or(tr("tools"), |run| &run.name)),
    })
}

/// What stands between the chat and the composer: the turn's progress and the messages that wait.
pub fn activity(state: &State, columns: usize, now: Instant, theme: &Theme) -> Vec<Row> {
    let mut rows = vec![Row::default()];
    if let Some(((turn, doing), elapsed)) = state.turn.as_ref().zip(doing(state)).zip(state.elapsed(now)) {
        let frames = theme.glyphs.spinner;
        let frame = frames[(elapsed.as_millis() / SPINNER_INTERVAL.as_millis()) as usize % frames.len()];
        let clock = if elapsed.as_secs() < 60 { format!("{} s", elapsed.as_secs()) } else { format::duration(elapsed) };
        let (label, style, detail) = match &turn.phase {
            Phase::Retrying { attempt, of, at, .. } if !turn.stopping => (
                phrase!("retry {attempt} of {of} in {} s", at.duration_since(now).as_millis().div_ceil(1000)),
                theme.warning,
                String::new(),
            ),
            Phase::Pacing { until } => (
                doing,
                theme.warning,
                phrase!("  {} s more (limits.requestsPerMinute)", until.duration_since(now).as_millis().div_ceil(1000)),
            ),
            Phase::WritingCall { bytes, .. } => {
                (doing, theme.running, format!("  {}  {clock}", format::bytes(*bytes as u64)))
            }
            _ => (doing, theme.running, format!("  {clock}")),
        };
        if state.approvals.is_empty() {
            rows.push(Row::of([span(format!("{frame} {label}"), style), span(detail, theme.muted)]));
        }
        if let Phase::Retrying { cause, .. } = &turn.phase {
            rows.extend(
                hang(Span::raw("  "), wrap::plain(&sentence(cause), theme.muted, columns.saturating_sub(2)))
                    .into_iter()
                    .take(CAUSE_ROWS),
            );
        }
    }
    if state.has_plan && state.mode == PermissionMode::Plan && state.turn.is_none() {
        let keys = Row::hints(&[("/approve", "carries it out, or say what to change")], columns, theme);
        rows.push(Row::of([span(tr("  plan: "), theme.accent)].into_iter().chain(keys.spans)));
    }
    if let Some(doing) = &state.indexing {
        let progress = [span(tr("  knowledge: "), theme.accent), Span::raw(sentence(doing))];
        rows.push(Row::spread(progress, Row::hints(&[("/rag stop", "")], columns, theme).spans, columns));
    }
    if !state.goal.is_empty() {
        let goal = [span(tr("  goal: "), theme.accent), Span::raw(one_line(&state.goal))];
        rows.push(Row::spread(goal, Row::hints(&[("/goal", "drop")], columns, theme).spans, columns));
    }
    if !state.images.is_empty() {
        let names = [span(tr("  images: "), theme.accent), Span::raw(one_line(&state.images.join(", ")))];
        rows.push(Row::spread(names, Row::hints(&[("/image", "drop")], columns, theme).spans, columns));
    }
    let earlier = state.waiting.len().saturating_sub(WAITING_ROWS);
    rows.extend((earlier > 0).then(|| Row::text(phrase!("  {earlier} more waiting"), theme.muted)));
    for (at, message) in state.waiting.iter().enumerate().skip(earlier) {
        let when = if message.delivery == Delivery::NextStep { tr("  next step: ") } else { tr("  afterwards: ") };
        let hint = Row::hints(if at + 1 == state.waiting.len() { &[("Up", "edit")] } else { &[] }, columns, theme);
        rows.push(Row::spread([span(when, theme.accent), Span::raw(one_line(&message.text))], hint.spans, columns));
    }
    rows
}

/// The mode, then `message` or the keys that matter now, then the figures if the panel is folded away.
pub fn status_rows(
    state: &State,
    message: Option<&str>,
    draft_is_empty: bool,
    with_figures: bool,
    columns: usize,
    theme: &Theme,
) -> Vec<Row> {
    let mode_style =
        if matches!(state.mode, PermissionMode::Ask | PermissionMode::Plan) { theme.accent } else { theme.warning };
    let mode = span(phrase!("{} mode   ", tr(state.mode.name())), mode_style);
    if let Some(message) = message {
        let mut rows = wrap::plain(
            &one_line(&sentence(message)),
            theme.warning,
            columns.saturating_sub(width::width(&mode.content)),
        );
        rows.truncate(MESSAGE_ROWS);
        return hang(mode, rows);
    }
    let mut left = Row::of([mode]);
    left.spans.extend(state.sandboxed.filter(|_| columns >= SANDBOX_FROM_COLUMNS).map(|sandboxed| {
        if sandboxed { span(tr("sandbox   "), theme.muted) } else { span(tr("no sandbox   "), theme.warning) }
    }));
    let right = if with_figures { figures(state, theme) } else { Row::default() };
    let (stop, send) = (Action::Stop.key(), Action::Send.key());
    let hints: &[_] = match (&state.turn, draft_is_empty) {
        _ if state.chat.is_scrolled() => &[(Action::ToEnd.key(), tr("to the latest"))],
        (Some(_), true) if state.team.count(AgentState::Running) > 0 => {
            &[(stop, tr("stop all")), (Action::Agents.key(), tr("agents"))]
        }
        (Some(_), true) => {
            &[(stop, tr("stop")), (Action::ToolLog.key(), tr("tools")), (Action::Reasoning.key(), tr("reasoning"))]
        }
        (Some(_), false) => &[(send, tr("steer")), (Action::Tab.key(), tr("queue")), (stop, tr("stop"))],
        (None, true) => {
            &[("/", "commands"), ("?", "keys"), (Action::Tree.key(), tr("tree")), (Action::CycleMode.key(), tr("mode"))]
        }
        (None, false) => &[(send, tr("send")), (Action::Newline.key(), tr("new line"))],
    };
    let room = columns.saturating_sub(left.width() + right.width() + 2);
    left.spans.extend(Row::hints(hints, room, theme).spans);
    vec![Row::spread(left.spans, right.spans, columns)]
}

fn figures(state: &State, theme: &Theme) -> Row {
    let (session, jobs) = (&state.meter.session, state.running_jobs().count());
    let figure = |label, value| [span(label, theme.muted), Span::raw(value)];
    let mut row = Row::text(if jobs > 0 { format!("{}  ", plural(jobs, "job")) } else { String::new() }, theme.running);
    row.spans.push(span(panel::cost(session, &state.profile), theme.title));
    row.spans
        .extend(session.usage.hit_percent().into_iter().flat_map(|hits| figure(tr("  cache "), format!("{hits}%"))));
    row.spans.extend(figure(
        tr("  ctx "),
        format!("{} {}%", format::count(state.meter.context.total()), panel::context_percent(state)),
    ));
    row
}
