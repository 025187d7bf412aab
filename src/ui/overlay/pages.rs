//! Overlays that are only read: the help, the panel, a tool's output, and what the worker was asked for.

use std::sync::Arc;

use crossterm::event::KeyEvent;
use ratatui::layout::Rect;

use super::files::{self, Detail};
use super::{Hints, Overlay, Response, Scroller, compare, help};
use crate::protocol::{Finding, Query};
use crate::text::language::{by_line, phrase, sentence, tr};
use crate::ui::draw::{Canvas, Row, wrap};
use crate::ui::state::State;
use crate::ui::{markdown, panel};

const PANEL_COLUMNS: usize = 48;

enum Subject {
    Help,
    Panel,
    Tool(usize),
    Text(&'static str, Arc<str>),
    Aside { question: String, answer: String },
    Asked(Query, Option<Finding>),
}

pub struct Page {
    subject: Subject,
    rows: Vec<Row>,
    /// The width that `rows` have, once they can no longer change.
    settled_at: Option<usize>,
    scroller: Scroller,
}

impl Page {
    pub fn help() -> Box<dyn Overlay> {
        Self::about(Subject::Help)
    }

    pub fn panel() -> Box<dyn Overlay> {
        Self::about(Subject::Panel)
    }

    pub fn tool(number: usize) -> Box<dyn Overlay> {
        Self::about(Subject::Tool(number))
    }

    pub fn text(title: &'static str, text: Arc<str>) -> Box<dyn Overlay> {
        Self::about(Subject::Text(title, text))
    }

    pub fn aside(question: String, answer: String) -> Box<dyn Overlay> {
        Self::about(Subject::Aside { question, answer })
    }

    pub fn asking(query: Query) -> Box<dyn Overlay> {
        Self::about(Subject::Asked(query, None))
    }

    fn about(subject: Subject) -> Box<dyn Overlay> {
        Box::new(Self { subject, rows: Vec::new(), settled_at: None, scroller: Scroller::default() })
    }
}

impl Overlay for Page {
    fn title(&self, state: &State) -> String {
        let name = match self.subject {
            Subject::Help => tr("Help"),
            Subject::Panel => tr("This session"),
            Subject::Text(title, _) => title,
            Subject::Aside { .. } => tr("On the side; this stays out of the conversation"),
            Subject::Asked(Query::Request, _) => tr("The next request, without your next message"),
            Subject::Asked(Query::Explain(_), _) => tr("What this call would get"),
            Subject::Asked(Query::LastDream, _) => tr("What the dream changed; /dream undo takes it back"),
            Subject::Asked(Query::Hooks, _) => tr("Hooks"),
            Subject::Asked(Query::Compare(..), _) => tr("Since they parted"),
            Subject::Asked(..) => tr("What this branch has changed"),
            Subject::Tool(number) => state.chat.tool(number).map_or("", |run| &run.name),
        };
        if self.scroller.overflows() { phrase!("{name}   rows {}", self.scroller.position()) } else { name.to_owned() }
    }

    fn hints(&self) -> Hints {
        &[("Up Down PgUp PgDn Home End", "scroll")]
    }

    fn is_wide(&self) -> bool {
        matches!(self.subject, Subject::Asked(..))
    }

    fn query(&self) -> Option<Query> {
        if let Subject::Asked(query, None) = &self.subject { Some(query.clone()) } else { None }
    }

    fn found(&mut self, query: &Query, finding: &Finding) {
        if let Subject::Asked(asked, answer) = &mut self.subject
            && asked == query
        {
            *answer = Some(finding.clone());
        }
    }

    fn key(&mut self, key: KeyEvent, _: &State) -> Response {
        self.scroller.key(key);
        Response::Stay
    }

    fn draw(&mut self, area: Rect, state: &State, canvas: &mut Canvas) {
        let (columns, theme) = (usize::from(area.width), canvas.theme);
        if self.settled_at != Some(columns) {
            let settled;
            (self.rows, settled) = match self.subject {
                Subject::Asked(_, Some(Finding::Comparison(ref comparison))) => {
                    (compare::rows(comparison, columns, theme), true)
                }
                Subject::Asked(ref query, Some(Finding::Diff(ref files))) if files.is_empty() => {
                    let why = match query {
                        Query::LastDream => tr("No dream has changed a memory yet. /dream starts one."),
                        _ => tr("No step on this branch has changed a file that checkpoints cover."),
                    };
                    (wrap::plain(why, theme.muted, columns), true)
                }
                Subject::Asked(_, Some(Finding::Failed(ref why))) => {
                    (wrap::plain(&sentence(why), theme.error, columns), true)
                }
                Subject::Asked(Query::Explain(_) | Query::Hooks, Some(Finding::Text(ref text))) => {
                    (wrap::lines_of(&by_line(text), columns), true)
                }
                Subject::Asked(_, Some(Finding::Diff(ref files))) => {
                    (files::diffs(files, Detail::FULL, columns, theme), true)
                }
                Subject::Text(_, ref text) | Subject::Asked(_, Some(Finding::Text(ref text))) => {
                    (wrap::lines_of(text, columns), true)
                }
                Subject::Aside { ref question, ref answer } => {
                    let asked = wrap::plain(question, theme.title, columns);
                    ([asked, vec![Row::default()], markdown::whole(answer, columns, theme)].concat(), true)
                }
                Subject::Asked(..) => (vec![Row::text(tr("Reading..."), theme.muted)], false),
                Subject::Help => (help::rows(columns, theme), true),
                Subject::Panel => {
                    (panel::rows(state, columns.min(PANEL_COLUMNS), area.height.into(), canvas.now, theme), false)
                }
                Subject::Tool(number) => state
                    .chat
                    .tool(number)
                    .map(|run| (run.full_rows(columns, theme), !run.progress.is_open()))
                    .unwrap_or_default(),
            };
            self.settled_at = settled.then_some(columns);
        }
        self.scroller.draw(area, &self.rows, canvas);
    }
}
