//! What an isolated agent has changed in its copy: to apply or to discard.

use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;

use super::files::{self, Detail};
use super::{Hints, Overlay, Response, Scroller};
use crate::protocol::{Finding, ProposalView, Query, SessionCommand, Settlement};
use crate::text::language::{phrase, plural, sentence};
use crate::ui::draw::{Canvas, LaidOut, Row, wrap};
use crate::ui::state::State;

#[derive(Default)]
pub struct ProposalDialog {
    number: u32,
    is_answered: bool,
    is_warned: bool,
    view: Option<Arc<ProposalView>>,
    rows: LaidOut,
    scroller: Scroller,
}

impl ProposalDialog {
    pub fn open(number: u32) -> Box<dyn Overlay> {
        Box::new(Self { number, ..Self::default() })
    }

    fn conflicts(&self) -> usize {
        self.view.as_ref().map_or(0, |view| view.conflicts.len())
    }
}

impl Overlay for ProposalDialog {
    fn title(&self, _: &State) -> String {
        let conflicts = (self.conflicts() > 0).then(|| format!("   {}", plural(self.conflicts(), "conflict")));
        phrase!("The changes of agent {}{}", self.number, conflicts.unwrap_or_default())
    }

    fn hints(&self) -> Hints {
        match self.conflicts() {
            0 => &[("a", "apply"), ("x", "discard"), ("Up Down", "scroll")],
            _ => &[("f", "apply with the conflicts marked"), ("x", "discard"), ("Up Down", "scroll")],
        }
    }

    fn is_wide(&self) -> bool {
        true
    }

    fn query(&self) -> Option<Query> {
        (!self.is_answered).then_some(Query::Proposal(self.number))
    }

    fn found(&mut self, query: &Query, finding: &Finding) {
        self.is_answered |= *query == Query::Proposal(self.number);
        if let Finding::Proposal(view) = finding {
            self.view = Some(view.clone());
        }
    }

    fn key(&mut self, key: KeyEvent, state: &State) -> Response {
        self.scroller.key(key);
        let was_warned = std::mem::replace(&mut self.is_warned, key.code == KeyCode::Char('x'));
        let settlement = match key.code {
            KeyCode::Char('a') if self.view.is_some() && self.conflicts() == 0 => Settlement::Apply,
            KeyCode::Char('f') if self.conflicts() > 0 => Settlement::Force,
            KeyCode::Char('x') if was_warned => Settlement::Discard,
            KeyCode::Char('x') => return Response::Say("Press x again to discard this work"),
            _ => return Response::Stay,
        };
        match state.turn {
            Some(_) => Response::Say("That has to wait until the turn has ended"),
            None => Response::Close(Some(SessionCommand::Settle(self.number, settlement))),
        }
    }

    fn draw(&mut self, area: Rect, _: &State, canvas: &mut Canvas) {
        let (columns, theme) = (usize::from(area.width), canvas.theme);
        let Some(view) = &self.view else { return };
        let rows = self.rows.at(columns, || {
            let conflict = |text: &String| {
                wrap::plain(&phrase!("Conflict in {}", sentence(text)), theme.error, columns)
                    .into_iter()
                    .chain([Row::default()])
            };
            view.conflicts
                .iter()
                .flat_map(conflict)
                .chain(files::diffs(&view.files, Detail::FULL, columns, theme))
                .collect()
        });
        self.scroller.draw(area, rows, canvas);
    }
}
