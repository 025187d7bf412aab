//! The board that a session's agents share, live.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;
use ratatui::text::Span;

use super::selection::Selection;
use super::{Hints, Overlay, Page, Response};
use crate::protocol::{BoardItem, ItemState};
use crate::text::language::{phrase, plural, sentence, tr};
use crate::text::{head, one_line};
use crate::ui::draw::{Canvas, Row, span};
use crate::ui::state::State;

const EMPTY: &str = "The board is empty. Agents post findings and tasks here as they work.";
const LINE_BYTES: usize = 600;

pub struct BoardView(Selection);

impl BoardView {
    pub fn open() -> Box<dyn Overlay> {
        Box::new(Self(Selection::default()))
    }
}

impl Overlay for BoardView {
    fn title(&self, state: &State) -> String {
        phrase!("Board   {}", plural(state.team.board.len(), "item"))
    }

    fn hints(&self) -> Hints {
        &[("Up Down", "choose"), ("Enter", "read all of it")]
    }

    fn key(&mut self, key: KeyEvent, state: &State) -> Response {
        let board = &state.team.board;
        match self.0.key(key, board.len()).and_then(|at| board.values().nth(at)).filter(|_| key.code == KeyCode::Enter)
        {
            Some(item) => {
                let text =
                    format!("{}. {}\n\n{}\n\n{}", item.number, sentence(&item.standing()), item.text, item.outcome);
                Response::Open(Page::text(tr("From the board"), text.into()))
            }
            None => Response::Stay,
        }
    }

    fn draw(&mut self, area: Rect, state: &State, canvas: &mut Canvas) {
        let (theme, items) = (canvas.theme, state.team.board.values().collect::<Vec<_>>());
        let row = |at: usize| {
            let item @ BoardItem { number, text, state, .. } = items[at];
            let style = match state {
                ItemState::Open => theme.warning,
                ItemState::Claimed => theme.running,
                ItemState::Done => theme.ok,
                ItemState::Finding => theme.muted,
            };
            let left = [span(format!("{number:<4}"), theme.accent), Span::raw(one_line(head(text, LINE_BYTES)))];
            Row::spread(left, [span(one_line(&sentence(&item.standing())), style)], area.width.into())
        };
        self.0.draw(area, items.len(), EMPTY, canvas, row);
    }
}
