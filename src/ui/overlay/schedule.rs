//! This folder's scheduled jobs, and the runs of one.

use std::sync::Arc;
use std::time::Duration;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Span;

use super::field::{Field, Typing};
use super::selection::Selection;
use super::transcript::Transcript;
use super::{Hints, Overlay, Response};
use crate::protocol::{Command, Finding, JobCard, JobChange, JobOrder, JobRun, JobState, Query, RunOutcome};
use crate::text::language::{phrase, sentence, tr};
use crate::text::width::{pad, pad_start};
use crate::text::{format, head, one_line};
use crate::ui::draw::{Canvas, Row, Theme, span, wrap};
use crate::ui::state::State;

const EMPTY: &str = "No jobs. Press a and type one, such as: every 30m check the build";
const NO_HISTORY: &str = "No job has finished or been retired.";
const DETAIL_ROWS: u16 = 8;
const LINE_BYTES: usize = 600;

#[derive(Default)]
pub struct ScheduleView {
    cards: Arc<[JobCard]>,
    is_fresh: bool,
    shows_history: bool,
    selection: Selection,
    typing: Option<Field>,
    /// The job that the last key asked to remove.
    doomed: Option<i64>,
    /// What was last sent, so that a mistake in it can be mended.
    draft: String,
}

impl ScheduleView {
    fn shown(&self) -> Vec<&JobCard> {
        self.cards.iter().filter(|card| card.state.is_current() != self.shows_history).collect()
    }
}

impl Overlay for ScheduleView {
    fn title(&self, _: &State) -> String {
        format!("{}   {}", if self.shows_history { tr("Past jobs") } else { tr("Scheduled jobs") }, self.shown().len())
    }

    fn hints(&self) -> Hints {
        match (&self.typing, self.shows_history) {
            (Some(_), _) => &[("Enter", "add"), ("every 30m, at 09:00, in 2h or 0 9 * * 1-5,", "then the prompt")],
            (_, true) => &[("Enter", "runs"), ("p", "restore"), ("x", "remove"), ("Tab", "current jobs")],
            _ => &[
                ("Enter", "runs"),
                ("a", "add"),
                ("p", "pause or resume"),
                ("n", "run now"),
                ("x", "remove"),
                ("Tab", "history"),
            ],
        }
    }

    fn is_wide(&self) -> bool {
        true
    }

    fn field(&mut self) -> Option<&mut Field> {
        self.typing.as_mut()
    }

    fn query(&self) -> Option<Query> {
        (!self.is_fresh).then_some(Query::Schedule)
    }

    fn asked(&mut self) {
        self.is_fresh = true;
    }

    fn found(&mut self, _: &Query, finding: &Finding) {
        if let Finding::Schedule(cards) = finding {
            let chosen = self.shown().get(self.selection.at).map(|card| card.id);
            if cards.len() > self.cards.len() {
                self.draft.clear();
            }
            self.cards = cards.clone();
            self.selection.at =
                self.shown().iter().position(|card| Some(card.id) == chosen).unwrap_or(self.selection.at);
        }
    }

    fn refresh(&mut self) {
        self.is_fresh = false;
    }

    fn key(&mut self, key: KeyEvent, _: &State) -> Response {
        if let Some(mut field) = self.typing.take() {
            match field.key(key) {
                Typing::Accepted => {
                    self.draft = field.text();
                    return Response::Send(Command::Schedule(JobOrder::Add(field.text())));
                }
                Typing::Cancelled => {}
                Typing::Moved | Typing::Edited => self.typing = Some(field),
            }
            return Response::Stay;
        }
        let (doomed, count) = (self.doomed.take(), self.shown().len());
        let chosen = self.selection.key(key, count).map(|at| self.shown()[at]).map(|card| (card.id, card.state));
        let change = |id, change| Response::Send(Command::Schedule(JobOrder::Change(id, change)));
        match (key.code, chosen) {
            (KeyCode::Tab, _) => (self.shows_history, self.selection.at) = (!self.shows_history, 0),
            (KeyCode::Char('a'), _) => {
                (self.typing, self.shows_history) = (Some(Field::new("New job:", &self.draft)), false)
            }
            (KeyCode::Enter, Some((job, _))) => return Response::Open(Box::new(RunList { job, ..Default::default() })),
            (KeyCode::Char('p'), Some((id, JobState::Active))) => return change(id, JobChange::Pause),
            (KeyCode::Char('p'), Some((id, _))) => return change(id, JobChange::Resume),
            (KeyCode::Char('n'), Some((id, _))) => return change(id, JobChange::RunNow),
            (KeyCode::Char('x'), Some((id, _))) if doomed == Some(id) => return change(id, JobChange::Remove),
            (KeyCode::Char('x'), Some((id, _))) => {
                self.doomed = Some(id);
                return Response::Say("Press x again to remove it");
            }
            _ => {}
        }
        Response::Stay
    }

    fn draw(&mut self, area: Rect, _: &State, canvas: &mut Canvas) {
        let (columns, theme, all) = (usize::from(area.width), canvas.theme, self.cards.clone());
        let cards: Vec<_> = all.iter().filter(|card| card.state.is_current() != self.shows_history).collect();
        let [heading, list, detail] = parts(area);
        let row = |at: usize| {
            let card = cards[at];
            let next = match card.next.first() {
                Some(next) => span(format!(" {:<16}", format::local_time(*next)), Style::new()),
                None if card.state == JobState::Active => Span::raw(" ".repeat(17)),
                None => span(
                    format!(" {}", pad(tr(card.state.name()), 16)),
                    if card.state.is_current() { theme.warning } else { theme.muted },
                ),
            };
            let left =
                [span(format!("{:<4}", card.id), theme.accent), Span::raw(one_line(head(&card.prompt, LINE_BYTES)))];
            Row::spread(left, std::iter::once(next).chain(figures(card.last.as_ref(), theme)), columns)
        };
        if !cards.is_empty() {
            let names =
                [pad(tr("next run"), 18), pad(tr("last run"), 11), pad_start(tr("took"), 8), pad_start(tr("cost"), 10)]
                    .concat();
            canvas
                .row(heading, &Row::spread([span(tr("    prompt"), theme.muted)], [span(names, theme.muted)], columns));
        }
        self.selection.draw(list, cards.len(), if self.shows_history { NO_HISTORY } else { EMPTY }, canvas, row);
        if let Some(card) = cards.get(self.selection.at) {
            let next = (!card.next.is_empty()).then(|| phrase!("Next: {}", format::times(&card.next)));
            let last = card
                .last
                .as_ref()
                .filter(|run| !run.message.is_empty())
                .map(|run| phrase!("Last: {}", sentence(&run.message)));
            let facts =
                [Some(phrase!("Runs {}, with {}", sentence(&card.schedule), sentence(&card.allowance))), next, last];
            let facts =
                facts.iter().flatten().flat_map(|text| wrap::plain(text, theme.muted, columns).into_iter().take(2));
            let prompt = wrap::plain(head(&card.prompt, 4 * LINE_BYTES), Style::new(), columns);
            canvas.rows(detail, &std::iter::once(Row::default()).chain(facts).chain(prompt).collect::<Vec<_>>());
        }
    }
}

#[derive(Default)]
struct RunList {
    job: i64,
    runs: Arc<[JobRun]>,
    is_fresh: bool,
    selection: Selection,
}

impl Overlay for RunList {
    fn title(&self, _: &State) -> String {
        phrase!("The runs of job {}", self.job)
    }

    fn hints(&self) -> Hints {
        &[("Up Down", "choose"), ("Enter", "transcript")]
    }

    fn is_wide(&self) -> bool {
        true
    }

    fn query(&self) -> Option<Query> {
        (!self.is_fresh).then_some(Query::Runs(self.job))
    }

    fn asked(&mut self) {
        self.is_fresh = true;
    }

    fn found(&mut self, _: &Query, finding: &Finding) {
        if let Finding::Runs(runs) = finding {
            self.runs = runs.clone();
        }
    }

    fn refresh(&mut self) {
        self.is_fresh = false;
    }

    fn key(&mut self, key: KeyEvent, _: &State) -> Response {
        let Some(run) =
            self.selection.key(key, self.runs.len()).map(|at| &self.runs[at]).filter(|_| key.code == KeyCode::Enter)
        else {
            return Response::Stay;
        };
        match &run.session {
            Some(id) => Response::Open(Transcript::of_session(phrase!("Job {}   session {id}", self.job), id.clone())),
            None => Response::Say("Nothing ran: no instance was open, or the run before was still going"),
        }
    }

    fn draw(&mut self, area: Rect, _: &State, canvas: &mut Canvas) {
        let (columns, theme) = (usize::from(area.width), canvas.theme);
        let row = |at: usize| {
            let run = &self.runs[at];
            let left = [
                span(format!("{}  ", format::local_time(run.slot)), theme.muted),
                Span::raw(one_line(&sentence(&run.message))),
            ];
            Row::spread(left, figures(Some(run), theme), columns)
        };
        self.selection.draw(area, self.runs.len(), "It has not run yet.", canvas, row);
    }
}

fn parts(area: Rect) -> [Rect; 3] {
    let detail = Constraint::Length(DETAIL_ROWS.min(area.height / 2));
    Layout::vertical([Constraint::Length(1), Constraint::Fill(1), detail]).areas(area)
}

/// Outcome, duration and cost.
fn figures(run: Option<&JobRun>, theme: &Theme) -> [Span<'static>; 3] {
    let style = match run.map(|run| run.outcome) {
        Some(RunOutcome::Done) => theme.ok,
        Some(RunOutcome::Running) => theme.running,
        Some(RunOutcome::Failed) => theme.error,
        _ => theme.warning,
    };
    let took = run.and_then(|run| run.duration_ms).map(|ms| format::duration(Duration::from_millis(ms.unsigned_abs())));
    let cost = run.and_then(|run| run.spent.cost_text().or(run.spent.unpriced.then(|| "?".to_owned())));
    [
        span(format!("  {}", pad(tr(&run.map(JobRun::standing).unwrap_or_default()), 11)), style),
        span(format!("{:>8}", took.unwrap_or_default()), theme.muted),
        Span::raw(format!("{:>10}", cost.unwrap_or_default())),
    ]
}
