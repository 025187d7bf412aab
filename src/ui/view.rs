//! Divides the screen and draws each part. It does no I/O.

use ratatui::layout::{Constraint, Layout, Margin, Position, Rect};
use ratatui::style::Style;
use ratatui::text::Span;

use super::actions::Action;
use super::app::App;
use super::draw::{Canvas, Row, Theme, hang, span, wrap};
use super::menu::Choice;
use super::state::State;
use super::{overlay, panel, status};
use crate::text::language::{phrase, tr};
use crate::text::{one_line, width};

/// In a narrower window the panel folds into the status line.
const PANEL_FROM_COLUMNS: u16 = 100;
const PANEL_COLUMNS: (u16, u16) = (36, 44);
const MENU_ROWS: u16 = 12;
const PROMPT: &str = " > ";

/// Returns where the terminal's cursor belongs.
pub fn draw(app: &mut App, canvas: &mut Canvas) -> Option<Position> {
    let (screen, theme) = (canvas.buffer.area, canvas.theme);
    let with_panel = screen.width >= PANEL_FROM_COLUMNS && !app.overlays.last().is_some_and(|top| top.is_wide());
    let panel_columns = if with_panel { (screen.width / 4).clamp(PANEL_COLUMNS.0, PANEL_COLUMNS.1) } else { 0 };
    let [main, divider, side] = Layout::horizontal([
        Constraint::Fill(1),
        Constraint::Length(with_panel.into()),
        Constraint::Length(panel_columns),
    ])
    .areas(screen);
    if with_panel {
        let side = inset(side);
        canvas.rule(divider, theme.glyphs.vertical, theme.rule);
        canvas.rows(side, &panel::rows(&app.state, side.width.into(), side.height.into(), canvas.now, theme));
    }
    app.divider = main.right();
    let caret = match app.overlays.last_mut() {
        Some(top) => overlay::draw(&mut **top, main, &app.state, app.message.as_deref(), canvas),
        None => draw_conversation(app, main, !with_panel, canvas),
    };
    app.drag.into_iter().for_each(|drag| drag.mark(canvas.buffer));
    caret
}

/// Rows are handed out by importance, so a tiny window still has its composer.
fn draw_conversation(app: &mut App, mut rest: Rect, with_figures: bool, canvas: &mut Canvas) -> Option<Position> {
    let (theme, columns, height) = (canvas.theme, usize::from(inset(rest).width), rest.height);
    let draft_is_empty = app.composer.is_empty();
    let status = status::status_rows(&app.state, app.message.as_deref(), draft_is_empty, with_figures, columns, theme);
    canvas.rows(inset(take_bottom(&mut rest, (status.len() as u16).min(height / 2))), &status);

    let text_columns = rest.width.saturating_sub(PROMPT.len() as u16);
    let draft_rows = app.composer.height(text_columns.saturating_sub(1)).clamp(1, (height / 3).max(1));
    let composer = take_bottom(&mut rest, draft_rows);
    let draft = Rect { x: composer.right() - text_columns, width: text_columns, ..composer };
    canvas.row(composer, &Row::text(PROMPT, theme.accent));
    let caret = app.composer.draw(draft, canvas);
    if draft_is_empty {
        let asking = app.approval.as_ref().is_some_and(|dialog| dialog.listens(true, canvas.now));
        canvas.row(draft, &placeholder(&app.state, asking, theme));
    }
    canvas.rule(take_bottom(&mut rest, 1), theme.glyphs.horizontal, theme.rule);

    let completions = completion_rows(app, columns, MENU_ROWS.min(rest.height).into(), theme);
    let menu = take_bottom(&mut rest, completions.len() as u16);
    canvas.rows(inset(menu), &completions);
    if let Some(dialog) = &mut app.approval {
        let rows = dialog.height(rest.width, theme).min((rest.height * 3 / 4).max(8));
        dialog.draw(take_bottom(&mut rest, rows), app.state.approvals.len().saturating_sub(1), draft_is_empty, canvas);
    }
    let activity = status::activity(&app.state, columns, canvas.now, theme);
    canvas.rows(inset(take_bottom(&mut rest, activity.len() as u16)), &activity);

    canvas.row(inset(take_top(&mut rest, 1)), &status::header(&app.state, columns, theme));
    if app.state.profile.demo {
        canvas.row(inset(take_top(&mut rest, 1)), &status::demo_banner(columns, theme));
    }
    if app.state.chat.is_empty() && !app.state.session.is_empty() {
        canvas.rows(rest.inner(Margin::new(3, 1)), &welcome(&app.state, columns.saturating_sub(4), theme));
    }
    app.state.chat.draw(inset(rest), canvas);
    caret.or_else(|| (!composer.is_empty()).then(|| composer.as_position()))
}

fn placeholder(state: &State, asking: bool, theme: &Theme) -> Row {
    match state.turn {
        Some(_) if asking => Row::text(tr("Answer above, or Tab to type"), theme.muted),
        Some(_) => Row::text(tr("Type to steer"), theme.muted),
        None if state.resumable => Row::text(tr("Press Enter to go on, or type a message"), theme.warning),
        None => Row::text(tr("Ask, or describe a change"), theme.muted),
    }
}

fn completion_rows(app: &App, columns: usize, most: usize, theme: &Theme) -> Vec<Row> {
    let choices = app.completions();
    let name = |choice: &Choice| one_line(&format!("{} {}", choice.text, choice.argument));
    let name_columns = choices.iter().map(|choice| width::width(&name(choice)) + 2).max().unwrap_or(0).clamp(18, 32);
    let row = |(at, choice): (usize, &Choice)| {
        let left = [
            span(format!("  {}", width::pad(&name(choice), name_columns)), theme.accent),
            Span::raw(one_line(&choice.help)),
        ];
        let row = Row::spread(left, [span(choice.key, theme.muted)], columns);
        if at == app.completion { row.filled(theme.selected) } else { row }
    };
    choices.iter().enumerate().skip((app.completion + 1).saturating_sub(most)).take(most).map(row).collect()
}

fn welcome(state: &State, columns: usize, theme: &Theme) -> Vec<Row> {
    let paragraph = |text| wrap::plain(text, Style::new(), columns).into_iter().chain([Row::default()]);
    if !state.profile.demo {
        return paragraph(tr(
            "Ask about this project or describe a change. Esc stops a turn at once, and ? lists the keys.",
        ))
        .collect();
    }
    let tour = [
        (tr("test cache"), tr("Watch the cost, and what a cache miss adds; then /cost").to_owned()),
        (
            tr("compare Hono, Fastify and Express"),
            phrase!("Three subagents at once; {} follows them", Action::Agents.key()),
        ),
        (tr("test rewind"), phrase!("Two edits; {} walks back through them, files and all", Action::Tree.key())),
        (tr("help"), tr("All that the demo can do").to_owned()),
    ];
    let steps = tour.into_iter().flat_map(|(typed, shows)| {
        let typed = Row::of([span("> ", theme.muted), span(typed, theme.inline_code)]);
        std::iter::once(typed).chain(hang(Span::raw("  "), wrap::plain(&shows, theme.muted, columns.saturating_sub(2))))
    });
    let set_up = Row::of([
        span("/setup", theme.inline_code),
        span(format!("  {}", tr("Choose a real model and give its key")), theme.muted),
    ]);
    paragraph(tr("No model is set up, so a script plays one. The loop and the tools are real. Type:"))
        .chain(steps)
        .chain([Row::default(), set_up])
        .collect()
}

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
    (area.y, area.height) = (taken.bottom(), area.height - taken.height);
    taken
}
