//! This folder's sessions: open, search, rename, fork, export and delete.

use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Span;

use super::field::{Field, Typing};
use super::selection::Selection;
use super::{Hints, Overlay, Question, Response};
use crate::protocol::{Command, Finding, Query, SessionCard, SessionCommand};
use crate::text::language::{phrase, plural, sentence, tr};
use crate::text::{format, one_line, sanitize};
use crate::ui::draw::{Canvas, Row, Theme, hang, span, wrap};
use crate::ui::state::State;

const LIST_ROWS: u16 = 20;
const PREVIEW_ROWS: u16 = 6;

#[derive(Default)]
pub struct SessionList {
    cards: Arc<[SessionCard]>,
    words: String,
    /// The words that `cards` were found by.
    found_by: Option<String>,
    typing: Option<(Purpose, Field)>,
    selection: Selection,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Search,
    Rename,
}

impl SessionList {
    pub fn open(words: &str) -> Box<dyn Overlay> {
        Box::new(Self { words: one_line(words), ..Self::default() })
    }

    fn type_key(&mut self, purpose: Purpose, mut field: Field, key: KeyEvent) -> Response {
        let (typing, chosen) = (field.key(key), self.cards.get(self.selection.at));
        match (purpose, &typing) {
            (Purpose::Rename, Typing::Accepted) => {
                let rename =
                    |card: &SessionCard| SessionCommand::Rename { id: Some(card.id.clone()), title: field.text() };
                return chosen.map_or(Response::Stay, |card| Response::Send(Command::Session(rename(card))));
            }
            (Purpose::Search, Typing::Cancelled) => self.words.clear(),
            (Purpose::Search, Typing::Edited) => (self.words, self.selection.at) = (field.text(), 0),
            (Purpose::Search, Typing::Moved) => drop(self.selection.key(key, self.cards.len())),
            _ => {}
        }
        self.typing = matches!(typing, Typing::Edited | Typing::Moved).then_some((purpose, field));
        Response::Stay
    }
}

impl Overlay for SessionList {
    fn title(&self, _: &State) -> String {
        let place = if self.cards.is_empty() {
            String::new()
        } else {
            phrase!("   {} of {}", self.selection.at + 1, self.cards.len())
        };
        if self.words.is_empty() { phrase!("Sessions{place}") } else { phrase!("Sessions with {}{place}", self.words) }
    }

    fn hints(&self) -> Hints {
        match self.typing {
            Some((Purpose::Search, _)) => &[("Enter", "done"), ("Up Down", "choose")],
            Some((Purpose::Rename, _)) => &[("Enter", "rename")],
            None => &[
                ("Enter", "open"),
                ("/", "search"),
                ("r", "rename"),
                ("f", "fork"),
                ("e", "export Markdown"),
                ("h", "export HTML"),
                ("d", "delete"),
            ],
        }
    }

    fn is_wide(&self) -> bool {
        true
    }

    fn field(&mut self) -> Option<&mut Field> {
        self.typing.as_mut().map(|(_, field)| field)
    }

    fn query(&self) -> Option<Query> {
        (self.found_by.as_ref() != Some(&self.words)).then(|| Query::Sessions(self.words.clone()))
    }

    fn found(&mut self, query: &Query, finding: &Finding) {
        if let Query::Sessions(words) = query {
            self.found_by = Some(words.clone());
            self.cards = if let Finding::Sessions(cards) = finding { cards.clone() } else { Arc::default() };
        }
    }

    fn refresh(&mut self) {
        self.found_by = None;
    }

    fn key(&mut self, key: KeyEvent, _: &State) -> Response {
        if let Some((purpose, field)) = self.typing.take() {
            return self.type_key(purpose, field, key);
        }
        if key.code == KeyCode::Char('/') {
            self.typing = Some((Purpose::Search, Field::new("Search:", &self.words)));
        }
        let Some(card) = self.selection.key(key, self.cards.len()).map(|at| &self.cards[at]) else {
            return Response::Stay;
        };
        let id = card.id.clone();
        let export = |format: &str| SessionCommand::Export { id: Some(card.id.clone()), to: format.to_owned() };
        match key.code {
            KeyCode::Enter => Response::Finish(SessionCommand::Open(id)),
            KeyCode::Char('f') => Response::Finish(SessionCommand::Fork(Some(id))),
            KeyCode::Char('e') => Response::Send(Command::Session(export("markdown"))),
            KeyCode::Char('h') => Response::Send(Command::Session(export("html"))),
            KeyCode::Char('d') | KeyCode::Delete => Response::Open(Question::delete(card)),
            KeyCode::Char('r') => {
                self.typing = Some((Purpose::Rename, Field::new("Title:", &card.title)));
                Response::Stay
            }
            _ => Response::Stay,
        }
    }

    fn draw(&mut self, area: Rect, state: &State, canvas: &mut Canvas) {
        let (columns, theme, now) = (usize::from(area.width), canvas.theme, jiff::Timestamp::now().as_millisecond());
        let list_rows = area.height.saturating_sub(PREVIEW_ROWS + 1).clamp(1, LIST_ROWS);
        let [list, rule, preview] =
            Layout::vertical([Constraint::Length(list_rows), Constraint::Length(1), Constraint::Fill(1)]).areas(area);
        let if_empty = match &self.found_by {
            None => tr("Reading the sessions"),
            Some(words) if words.is_empty() => tr("This folder has no session yet. Press Esc and say something."),
            Some(_) => tr("No session has any of these words."),
        };
        let row = |at: usize| {
            let card = &self.cards[at];
            let title = if card.title.is_empty() {
                span(one_line(&card.id), theme.muted)
            } else {
                Span::raw(card.title.clone())
            };
            let open = span(if card.id == state.session { tr("  open") } else { "" }, theme.accent);
            let (age, cost) = (sentence(&format::age(card.updated, now)), card.spent.cost_or("-"));
            Row::spread(
                [title],
                [open, span(format!("  {age:>10}"), theme.muted), Span::raw(format!("  {cost:>8}"))],
                columns,
            )
        };
        self.selection.draw(list, self.cards.len(), if_empty, canvas, row);
        if let Some(card) = self.cards.get(self.selection.at) {
            canvas.rule(rule, theme.glyphs.horizontal, theme.rule);
            canvas.rows(preview, &preview_rows(card, columns, theme));
        }
    }
}

fn preview_rows(card: &SessionCard, columns: usize, theme: &Theme) -> Vec<Row> {
    let (turns, started) = (plural(card.turns as usize, "turn"), format::local_time(card.started));
    let origin = card.origins.last().map(|origin| phrase!("   forked from {origin}")).unwrap_or_default();
    let facts = format!("{}   {started}   {}   {turns}{origin}", card.id, card.model);
    let mut rows = vec![Row::text(sanitize(&facts).into_owned(), theme.muted).truncated(columns)];
    let wrapped = |text: &str, style| wrap::plain(text, style, columns.saturating_sub(2));
    match &card.hit {
        Some(hit) => rows.extend(wrap::plain(&phrase!("Step {}: {}", hit.entry, hit.excerpt), Style::new(), columns)),
        None => {
            rows.extend(hang(span("> ", theme.accent), wrapped(&card.last_prompt, theme.title)).into_iter().take(2));
            rows.extend(hang(Span::raw("  "), wrapped(&card.last_answer, Style::new())));
        }
    }
    rows
}
