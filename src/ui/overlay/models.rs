//! The model picker: type to narrow it, Enter to switch.

use std::sync::Arc;

use crossterm::event::KeyEvent;
use nucleo_matcher::pattern::{CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Span;

use super::field::{Field, Typing};
use super::selection::Selection;
use super::{Hints, Overlay, Response};
use crate::protocol::{Finding, ModelCard, ModelChoice, Query, SessionCommand};
use crate::text::language::{phrase, tr};
use crate::text::width::pad_start;
use crate::text::{format, one_line};
use crate::ui::draw::{Canvas, Row, span};
use crate::ui::state::State;

pub struct ModelPicker {
    field: Field,
    cards: Arc<[ModelCard]>,
    /// The cards that fit what is typed, the best first.
    fitting: Vec<usize>,
    /// The catalogue's models come at once, and the servers' own a moment later.
    next_query: Option<Query>,
    selection: Selection,
}

impl ModelPicker {
    pub fn open(typed: &str) -> Box<dyn Overlay> {
        let (cards, fitting, selection) = Default::default();
        Box::new(Self {
            field: Field::new("Model:", typed),
            cards,
            fitting,
            next_query: Some(Query::Models { discover: false }),
            selection,
        })
    }

    fn filter(&mut self) {
        let pattern = Pattern::parse(&self.field.text(), CaseMatching::Ignore, Normalization::Smart);
        let (mut matcher, mut buffer) = (Matcher::new(Config::DEFAULT), Vec::new());
        let score = |(at, card): (usize, &ModelCard)| {
            Some((pattern.score(Utf32Str::new(&card.id, &mut buffer), &mut matcher)?, at))
        };
        let mut scored: Vec<_> = self.cards.iter().enumerate().filter_map(score).collect();
        scored.sort_by_key(|(score, at)| (std::cmp::Reverse(*score), *at));
        self.fitting = scored.into_iter().map(|(_, at)| at).collect();
    }

    /// After the cards comes what was typed, as a model's name.
    fn row_count(&self) -> usize {
        self.fitting.len() + usize::from(!self.field.text().is_empty() && !self.cards.is_empty())
    }

    fn card(&self, row: usize) -> Option<&ModelCard> {
        self.fitting.get(row).map(|at| &self.cards[*at])
    }
}

impl Overlay for ModelPicker {
    fn title(&self, _: &State) -> String {
        if self.next_query.is_some() { tr("Models   asking the servers") } else { tr("Models") }.to_owned()
    }

    fn hints(&self) -> Hints {
        &[("Enter", "switch"), ("Up Down", "choose")]
    }

    fn field(&mut self) -> Option<&mut Field> {
        Some(&mut self.field)
    }

    fn query(&self) -> Option<Query> {
        self.next_query.clone()
    }

    fn found(&mut self, query: &Query, finding: &Finding) {
        if let (Query::Models { discover }, Finding::Models(cards)) = (query, finding) {
            let chosen = self.card(self.selection.at).filter(|_| self.selection.at > 0).map(|card| card.id.clone());
            (self.cards, self.next_query) = (cards.clone(), (!discover).then_some(Query::Models { discover: true }));
            self.filter();
            self.selection.at =
                self.fitting.iter().position(|at| Some(&self.cards[*at].id) == chosen.as_ref()).unwrap_or(0);
        }
    }

    fn key(&mut self, key: KeyEvent, _: &State) -> Response {
        match self.field.key(key) {
            Typing::Cancelled => return Response::Close(None),
            Typing::Accepted if self.row_count() > 0 => {
                let model = self.card(self.selection.at).map_or_else(|| self.field.text(), |card| card.id.clone());
                return Response::Finish(SessionCommand::Choose {
                    choice: ModelChoice { model, effort: None },
                    confirmed: false,
                });
            }
            Typing::Accepted => {}
            Typing::Moved => drop(self.selection.key(key, self.row_count())),
            Typing::Edited => {
                self.filter();
                self.selection.at = 0;
            }
        }
        Response::Stay
    }

    fn draw(&mut self, area: Rect, state: &State, canvas: &mut Canvas) {
        let (columns, theme) = (usize::from(area.width), canvas.theme);
        let [captions, list] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(area);
        canvas.row(
            captions,
            &Row::spread(
                [],
                [span(format!("{} {}", tr("window"), pad_start(tr("in / out per 1M"), 17)), theme.muted)],
                columns,
            ),
        );
        let row = |at: usize| {
            let Some(card) = self.card(at) else {
                return Row::text(phrase!("use \"{}\" as a name", self.field.text()), theme.muted);
            };
            let tags = [
                (card.id == state.profile.model_id, tr(" in use"), theme.ok),
                (card.off_peak, tr(" off-peak"), theme.ok),
                (card.images, tr(" images"), theme.muted),
            ];
            let tags = tags.into_iter().filter(|(holds, ..)| *holds).map(|(_, tag, style)| span(tag, style));
            let (window, price) = (
                card.window.map_or("?".to_owned(), format::count),
                card.price.map_or("?".to_owned(), |it| it.per_million()),
            );
            Row::spread(
                [Span::raw(one_line(&card.id))],
                tags.chain([Span::raw(format!(" {window:>6} {price:>17}"))]),
                columns,
            )
        };
        let rows: Vec<_> = (0..self.row_count()).map(row).collect();
        self.selection.draw(list, rows.len(), "", canvas, |at| rows[at].clone());
    }
}
