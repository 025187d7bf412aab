//! The last word before a rewind touches files: what it would do, what it cannot, and a choice for each conflict.

use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;
use ratatui::text::Span;

use super::files::{self, Detail};
use super::scroller::moved;
use super::{Hints, Overlay, Response, Scroller};
use crate::protocol::{Choice, RewindOrder, RewindPreview, Scope, SessionCommand};
use crate::text::language::{phrase, plural, sentence, tr};
use crate::ui::draw::{Canvas, Row, Theme, span};
use crate::ui::state::State;

pub struct RewindDialog {
    preview: Arc<RewindPreview>,
    order: RewindOrder,
    conflict: usize,
    /// Set when the chosen conflict has to be scrolled into view.
    moved: bool,
    /// The rows below the choices, at a width.
    plan: (usize, Vec<Row>),
    scroller: Scroller,
}

impl RewindDialog {
    pub fn open(preview: Arc<RewindPreview>, mut order: RewindOrder) -> Box<dyn Overlay> {
        order.choices = preview.plan.conflicts.iter().map(|path| (path.clone(), Choice::KeepMine)).collect();
        order.summarise &= preview.leaves_steps;
        Box::new(Self {
            preview,
            order,
            conflict: 0,
            moved: false,
            plan: (usize::MAX, Vec::new()),
            scroller: Scroller::default(),
        })
    }

    fn go(&self, scope: Scope) -> Response {
        if scope != Scope::Chat && self.preview.plan.refusal.is_some() {
            return Response::Say("The files cannot be restored. Press c to rewind only the chat.");
        }
        Response::Finish(SessionCommand::Rewind(RewindOrder { scope, ..self.order.clone() }))
    }

    fn facts(&self, state: &State, columns: usize, theme: &Theme) -> Vec<Row> {
        let mut rows = vec![files::tally(&self.preview.plan, theme)];
        rows.extend(files::quote(&self.preview.next_request, columns, theme));
        if self.preview.leaves_steps {
            let mark = span(if self.order.summarise { "[x] " } else { "[ ] " }, theme.accent);
            rows.push(Row::of([mark, Span::raw(tr("Carry a summary of the branch that you leave"))]));
        }
        let jobs = state.running_jobs().count();
        let warning = || phrase!("{} still running; what a job writes is not captured", plural(jobs, "job"));
        rows.extend((jobs > 0).then(|| Row::text(warning(), theme.warning)));
        rows.push(Row::default());
        rows.extend(
            (!self.order.choices.is_empty()).then(|| Row::text(tr("You have changed these since"), theme.error)),
        );
        rows
    }
}

impl Overlay for RewindDialog {
    fn title(&self, _: &State) -> String {
        phrase!("Rewind to {}?", sentence(&self.preview.title))
    }

    fn hints(&self) -> Hints {
        const ALL: Hints = &[
            ("Enter", "chat and files"),
            ("c", "chat only"),
            ("f", "files only"),
            ("s", "summary"),
            ("PgDn", "scroll"),
            ("Up Down Space", "keep or overwrite"),
            ("a", "the same for all"),
        ];
        if self.order.choices.is_empty() { &ALL[..5] } else { ALL }
    }

    fn key(&mut self, key: KeyEvent, _: &State) -> Response {
        let choices = &mut self.order.choices;
        let other = |choice| if choice == Choice::KeepMine { Choice::Overwrite } else { Choice::KeepMine };
        match (key.code, choices.get(self.conflict).map(|(_, choice)| *choice)) {
            (KeyCode::Enter, _) => return self.go(Scope::Both),
            (KeyCode::Char('c'), _) => return self.go(Scope::Chat),
            (KeyCode::Char('f'), _) => return self.go(Scope::Files),
            (KeyCode::Char('s'), _) => self.order.summarise = self.preview.leaves_steps && !self.order.summarise,
            (KeyCode::Char(' '), Some(choice)) => choices[self.conflict].1 = other(choice),
            (KeyCode::Char('a'), Some(choice)) => choices.iter_mut().for_each(|(_, each)| *each = choice),
            (KeyCode::Up | KeyCode::Down | KeyCode::Char('j' | 'k'), Some(_)) if choices.len() > 1 => {
                (self.conflict, self.moved) = (moved(self.conflict, key, 1).min(choices.len() - 1), true);
            }
            _ => self.scroller.key(key),
        }
        Response::Stay
    }

    fn draw(&mut self, area: Rect, state: &State, canvas: &mut Canvas) {
        let (columns, theme) = (usize::from(area.width), canvas.theme);
        if self.plan.0 != columns {
            self.plan = (columns, files::plan(&self.preview.plan, Detail::FULL, columns, theme));
        }
        let mut rows = self.facts(state, columns, theme);
        if std::mem::take(&mut self.moved) {
            self.scroller.reveal(rows.len() + self.conflict);
        }
        for (at, (path, choice)) in self.order.choices.iter().enumerate() {
            let choice = match choice {
                Choice::KeepMine => span(tr("  keep mine  "), theme.ok),
                Choice::Overwrite => span(tr("  overwrite  "), theme.error),
            };
            let row = Row::of([choice, Span::raw(files::name(path))]);
            rows.push(if at == self.conflict { row.filled(theme.selected) } else { row });
        }
        rows.extend((!self.order.choices.is_empty()).then(Row::default));
        self.scroller.draw_parts(area, &[&rows, &self.plan.1], canvas);
    }
}
