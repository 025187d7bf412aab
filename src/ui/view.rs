//! Divides the screen and draws each part. It does no I/O.

use std::time::Instant;

use ratatui::layout::{Constraint, Layout, Margin, Position, Rect};
use ratatui::text::Span;

use super::app::App;
use super::approval::DraftKind;
use super::commands::chinese;
use super::completion_menu::CompletionMenuItem;
use super::draw::{Canvas, StyledRow, Theme, span};
use super::state::UiState;
use super::{overlay, side_panel, status, welcome};
use crate::i18n::tr;
use crate::text::{one_line, width};

/// In a narrower window the panel folds into the status line.
const MIN_COLUMNS_FOR_PANEL: u16 = 100;
const MIN_PANEL_COLUMNS: u16 = 36;
const MAX_PANEL_COLUMNS: u16 = 44;
const MAX_MENU_ROWS: u16 = 12;
/// What a long question leaves to the header and the chat.
const ROWS_ABOVE_QUESTION: u16 = 3;
const PROMPT: &str = " > ";

/// Returns where the terminal's cursor belongs.
pub fn draw(app: &mut App, canvas: &mut Canvas) -> Option<Position> {
    let screen = canvas.buffer.area;
    app.draft_area = None;
    let is_panel_covered = app.overlays.top().is_some_and(|top| top.is_full_width());
    let has_panel = screen.width >= MIN_COLUMNS_FOR_PANEL && !is_panel_covered;
    let main = if has_panel { draw_side_panel(&app.state, screen, canvas) } else { screen };
    app.mouse.divider_column = main.right();
    let caret = match app.overlays.top_mut() {
        Some(top) => overlay::draw(top.as_mut(), main, &app.state, app.status_message.as_deref(), canvas),
        None => draw_conversation(app, main, !has_panel, canvas),
    };
    if let Some(selection) = app.mouse.selection {
        selection.highlight(canvas.buffer);
    }
    caret
}

/// Where the draft lies, if a key has most likely changed nothing on the screen but the text there.
pub fn area_to_echo_in(app: &mut App) -> Option<Rect> {
    let area = app.draft_area?;
    let has_same_rows = !app.composer.is_empty() && app.composer.height(area.width.saturating_sub(1)) == area.height;
    let has_dialog = !app.overlays.is_empty() || app.approval.is_some() || app.question.is_some();
    (has_same_rows && !has_dialog && app.mouse.selection.is_none() && app.completions().is_empty()).then_some(area)
}

/// Returns the area that is left beside the panel.
fn draw_side_panel(state: &UiState, screen: Rect, canvas: &mut Canvas) -> Rect {
    let theme = canvas.theme;
    let columns = (screen.width / 4).clamp(MIN_PANEL_COLUMNS, MAX_PANEL_COLUMNS);
    let [main, divider, panel] =
        Layout::horizontal([Constraint::Fill(1), Constraint::Length(1), Constraint::Length(columns)]).areas(screen);
    let panel = inset(panel);
    canvas.draw_rule(divider, theme.glyphs.vertical, theme.rule);
    canvas.draw_rows(panel, &side_panel::rows(state, panel.width.into(), panel.height.into(), canvas.now, theme));
    main
}

/// Rows are handed out by importance, so a tiny window still has its composer.
fn draw_conversation(app: &mut App, area: Rect, show_usage: bool, canvas: &mut Canvas) -> Option<Position> {
    let theme = canvas.theme;
    let columns = usize::from(inset(area).width);
    let draft_is_empty = app.composer.is_empty();
    let mut free = area;

    // While a dialog is open, it is the one that says what Enter and Tab do.
    let hides_draft_keys = draft_is_empty || app.state.is_waiting_for_user();
    let status =
        status::status_rows(&app.state, app.status_message.as_deref(), hides_draft_keys, show_usage, columns, theme);
    canvas.draw_rows(inset(take_bottom(&mut free, (status.len() as u16).min(area.height / 2))), &status);
    let mut caret = draw_composer(app, &mut free, (area.height / 3).max(1), canvas);
    canvas.draw_rule(take_bottom(&mut free, 1), theme.glyphs.horizontal, theme.rule);

    let menu = menu_rows(app, columns, MAX_MENU_ROWS.min(free.height).into(), theme);
    canvas.draw_rows(inset(take_bottom(&mut free, menu.len() as u16)), &menu);
    if !menu.is_empty() || app.status_message.is_some() {
        app.draft_area = None;
    }
    if let Some(dialog) = &mut app.approval {
        let height = dialog.height(free.width, theme).min((free.height * 3 / 4).max(8));
        let queued = app.state.approvals.len().saturating_sub(1);
        dialog.draw(take_bottom(&mut free, height), queued, DraftKind::of(&app.composer, &app.state), canvas);
    } else if let Some(dialog) = &mut app.question {
        let height = dialog.height(free.width, theme).min(free.height.saturating_sub(ROWS_ABOVE_QUESTION).max(8));
        caret = dialog.draw(take_bottom(&mut free, height), draft_is_empty, canvas).or(caret);
    }
    let mut activity = status::activity_rows(&app.state, columns, canvas.now, theme);
    if !app.deferred_overlays.is_empty() && (!draft_is_empty || app.state.is_waiting_for_user()) {
        activity.push(status::deferred_page_row(columns, theme));
    }
    let comments = app.review_notes.borrow().comments.len();
    if comments > 0 {
        activity.push(StyledRow::text(tr!("review-comments-unsent", count = comments), theme.warning));
    }
    canvas.draw_rows(inset(take_bottom(&mut free, activity.len() as u16)), &activity);

    canvas.draw_row(inset(take_top(&mut free, 1)), &status::header(&app.state, columns, theme));
    if app.state.profile.demo {
        canvas.draw_row(inset(take_top(&mut free, 1)), &status::demo_banner(columns, theme));
    }
    if app.state.chat.is_empty() && !app.state.session_id.is_empty() {
        canvas.draw_rows(free.inner(Margin::new(3, 1)), &welcome::rows(&app.state, columns.saturating_sub(4), theme));
    }
    app.state.chat.draw(inset(free), canvas);
    caret
}

/// Takes the composer's rows from the bottom of `free`, and returns where the cursor belongs.
fn draw_composer(app: &mut App, free: &mut Rect, max_rows: u16, canvas: &mut Canvas) -> Option<Position> {
    let theme = canvas.theme;
    let text_columns = free.width.saturating_sub(PROMPT.len() as u16);
    let height = app.composer.height(text_columns.saturating_sub(1)).clamp(1, max_rows);
    let area = take_bottom(free, height);
    let text_area = Rect { x: area.right() - text_columns, width: text_columns, ..area };
    canvas.draw_row(area, &StyledRow::text(PROMPT, theme.accent));
    let caret = app.composer.draw(text_area, canvas);
    if app.composer.is_empty() {
        canvas.draw_row(text_area, &placeholder(app, canvas.now, theme));
    } else {
        app.draft_area = Some(text_area);
    }
    caret.or_else(|| (!area.is_empty()).then(|| area.as_position()))
}

fn placeholder(app: &App, now: Instant, theme: &Theme) -> StyledRow {
    let state = &app.state;
    let awaits_reason = app.approval.as_ref().is_some_and(|dialog| dialog.awaits_reason());
    let approval_has_keys = app.approval.as_ref().is_some_and(|dialog| dialog.accepts_keys(true, now));
    let question_has_keys = app.question.as_ref().is_some_and(|dialog| dialog.accepts_keys(true, now));
    match state.turn {
        _ if awaits_reason => StyledRow::text(tr!("command-placeholder-reason"), theme.warning),
        _ if question_has_keys => StyledRow::text(tr!("command-placeholder-question"), theme.muted),
        _ if approval_has_keys => StyledRow::text(tr!("command-placeholder-approval"), theme.muted),
        Some(_) => StyledRow::text(tr!("command-placeholder-steer"), theme.muted),
        None if state.races.board.armed.is_some() => StyledRow::text(tr!("race-placeholder-armed"), theme.muted),
        None if state.offers_race_table() => StyledRow::text(tr!("race-placeholder-choose"), theme.warning),
        None if state.resumable => StyledRow::text(tr!("command-placeholder-resume"), theme.warning),
        None if state.job_news().next().is_some() => {
            StyledRow::text(tr!("command-placeholder-job-news"), theme.warning)
        }
        None => StyledRow::text(tr!("command-placeholder"), theme.muted),
    }
}

fn menu_rows(app: &App, columns: usize, max_rows: usize, theme: &Theme) -> Vec<StyledRow> {
    let items = app.completions();
    let selected = app.menu.selected_index();
    let name = |item: &CompletionMenuItem| one_line(&format!("{} {}", item.text, item.argument_hint));
    let name_columns = items.iter().map(|item| width::width(&name(item)) + 2).max().unwrap_or(0).clamp(18, 32);
    let first_visible = (selected + 1).saturating_sub(max_rows);
    let mut rows = Vec::new();
    for (index, item) in items.iter().enumerate().skip(first_visible).take(max_rows) {
        let is_command = !item.is_mention() && !item.is_model();
        let chinese_name = if is_command { chinese::name_column(item.chinese_name) } else { String::new() };
        let left = [
            span(format!("  {}{chinese_name}", width::pad(&name(item), name_columns)), theme.accent),
            Span::raw(one_line(&item.help)),
        ];
        let row = StyledRow::left_right(left, [span(item.key_label, theme.muted)], columns);
        rows.push(if index == selected { row.with_background(theme.selected) } else { row });
    }
    rows
}

/// Leaves one column free on each side.
fn inset(area: Rect) -> Rect {
    area.inner(Margin::new(1, 0))
}

fn take_bottom(area: &mut Rect, rows: u16) -> Rect {
    let height = rows.min(area.height);
    area.height -= height;
    Rect { y: area.bottom(), height, ..*area }
}

fn take_top(area: &mut Rect, rows: u16) -> Rect {
    let taken = Rect { height: rows.min(area.height), ..*area };
    area.y = taken.bottom();
    area.height -= taken.height;
    taken
}
