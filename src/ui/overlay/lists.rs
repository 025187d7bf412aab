//! Overlays with a selection: the tool log and the jobs.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::selection::Selection;
use super::{Hints, Overlay, Page, Response};
use crate::protocol::Command;
use crate::text::language::{phrase, plural, sentence, tr};
use crate::text::{one_line, width};
use crate::ui::draw::{Canvas, Row, span};
use crate::ui::state::State;

pub struct ToolLog(Selection);

impl ToolLog {
    pub fn open() -> Box<dyn Overlay> {
        Box::new(Self(Selection::on_last()))
    }
}

impl Overlay for ToolLog {
    fn title(&self, state: &State) -> String {
        phrase!("Tool log   {}", plural(state.chat.tool_count(), "call"))
    }

    fn hints(&self) -> Hints {
        &[("Up Down", "choose"), ("Enter", "open the output")]
    }

    fn key(&mut self, key: KeyEvent, state: &State) -> Response {
        match self.0.key(key, state.chat.tool_count()) {
            Some(number) if key.code == KeyCode::Enter => Response::Open(Page::tool(number)),
            _ => Response::Stay,
        }
    }

    fn draw(&mut self, area: Rect, state: &State, canvas: &mut Canvas) {
        let (now, theme) = (canvas.now, canvas.theme);
        let row =
            |number| state.chat.tool(number).map(|run| run.log_row(now, area.width.into(), theme)).unwrap_or_default();
        self.0.draw(
            area,
            state.chat.tool_count(),
            "No tool has been called yet. Ask for a change, and each call is listed here.",
            canvas,
            row,
        );
    }
}

pub struct JobList(Selection);

impl JobList {
    pub fn open() -> Box<dyn Overlay> {
        Box::new(Self(Selection::on_last()))
    }
}

impl Overlay for JobList {
    fn title(&self, _: &State) -> String {
        tr("Background jobs").to_owned()
    }

    fn hints(&self) -> Hints {
        &[("Up Down", "choose"), ("x", "stop the job")]
    }

    fn key(&mut self, key: KeyEvent, state: &State) -> Response {
        match self.0.key(key, state.jobs.len()) {
            Some(at) if key.code == KeyCode::Char('x') => Response::Send(Command::StopJob(state.jobs[at].number)),
            _ => Response::Stay,
        }
    }

    fn draw(&mut self, area: Rect, state: &State, canvas: &mut Canvas) {
        let (columns, theme) = (usize::from(area.width), canvas.theme);
        let row = |at: usize| {
            let job = &state.jobs[at];
            let ending = job
                .ending
                .clone()
                .map_or(span(tr("running"), theme.running), |ending| span(sentence(&ending), theme.muted));
            Row::spread(
                [span(format!("{:<3}", job.number), theme.accent), span(one_line(&job.command), Style::new())],
                [ending],
                columns,
            )
        };
        let list = Rect { height: area.height.saturating_sub(2), ..area };
        self.0.draw(
            list,
            state.jobs.len(),
            "No jobs. A command that keeps running after its call is listed here.",
            canvas,
            row,
        );
        if let Some((job, line)) = state.jobs.get(self.0.at).zip(area.rows().next_back()) {
            let log = phrase!("Log: {}", width::truncate_start(&job.log.to_string_lossy(), columns.saturating_sub(5)));
            canvas.row(line, &Row::text(log, theme.muted));
        }
    }
}
