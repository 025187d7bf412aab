//! The permission rules: a list to add to and remove from, and a way to ask what a call would get.

use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;
use ratatui::text::Span;

use super::field::{Field, Typing};
use super::selection::Selection;
use super::{Hints, Overlay, Page, Response};
use crate::protocol::{Command, Finding, Query, RuleKind, RuleOrigin, RuleText, SessionCommand};
use crate::text::language::{phrase, tr};
use crate::text::one_line;
use crate::text::width::pad;
use crate::ui::draw::{Canvas, Row, span};
use crate::ui::state::State;

const EMPTY: &str = "No rules yet. Press a and type one, such as Bash(cargo test *).";

#[derive(Default)]
pub struct RuleList {
    rules: Arc<[RuleText]>,
    is_fresh: bool,
    selection: Selection,
    /// A new rule of this kind, or with none a call to explain.
    typing: Option<(Option<RuleKind>, Field)>,
}

fn set(rule: RuleText, keep: bool) -> Response {
    Response::Send(Command::Session(SessionCommand::Rule { rule, keep }))
}

impl Overlay for RuleList {
    fn title(&self, state: &State) -> String {
        phrase!("Permissions   {} mode; deny decides first, then ask, then allow", tr(state.mode.name()))
    }

    fn hints(&self) -> Hints {
        match self.typing {
            Some(_) => &[("Enter", "done")],
            None => &[("a", "allow"), ("s", "ask"), ("d", "deny"), ("x", "remove"), ("e", "explain a call")],
        }
    }

    fn field(&mut self) -> Option<&mut Field> {
        self.typing.as_mut().map(|(_, field)| field)
    }

    fn query(&self) -> Option<Query> {
        (!self.is_fresh).then_some(Query::Rules)
    }

    fn found(&mut self, _: &Query, finding: &Finding) {
        if let Finding::Rules(rules) = finding {
            (self.rules, self.is_fresh) = (rules.clone(), true);
        }
    }

    fn refresh(&mut self) {
        self.is_fresh = false;
    }

    fn key(&mut self, key: KeyEvent, _: &State) -> Response {
        if let Some((kind, mut field)) = self.typing.take() {
            match (field.key(key), kind) {
                (Typing::Accepted, Some(kind)) => {
                    return set(
                        RuleText { kind, text: field.text().trim().to_owned(), origin: RuleOrigin::Saved },
                        true,
                    );
                }
                (Typing::Accepted, None) => return Response::Open(Page::asking(Query::Explain(field.text()))),
                (Typing::Cancelled, _) => {}
                (Typing::Moved | Typing::Edited, _) => self.typing = Some((kind, field)),
            }
            return Response::Stay;
        }
        let (kind, prompt) = match (key.code, self.selection.key(key, self.rules.len())) {
            (KeyCode::Char('x'), Some(at)) => return set(self.rules[at].clone(), false),
            (KeyCode::Char('a'), _) => (Some(RuleKind::Allow), tr("Allow: ")),
            (KeyCode::Char('s'), _) => (Some(RuleKind::Ask), tr("Ask about: ")),
            (KeyCode::Char('d'), _) => (Some(RuleKind::Deny), tr("Deny: ")),
            (KeyCode::Char('e'), _) => (None, tr("A command, Read(PATH) or Edit(PATH): ")),
            _ => return Response::Stay,
        };
        self.typing = Some((kind, Field::new(prompt, "")));
        Response::Stay
    }

    fn draw(&mut self, area: Rect, _: &State, canvas: &mut Canvas) {
        let theme = canvas.theme;
        let row = |at: usize| {
            let RuleText { kind, text, origin } = &self.rules[at];
            let kind = span(pad(tr(kind.name()), 7), [theme.error, theme.warning, theme.ok][*kind as usize]);
            Row::spread(
                [kind, Span::raw(one_line(text))],
                [span(one_line(tr(origin.name())), theme.muted)],
                area.width.into(),
            )
        };
        self.selection.draw(area, self.rules.len(), EMPTY, canvas, row);
    }
}
