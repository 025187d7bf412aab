//! A yes or no about a session.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::{Hints, Overlay, Response};
use crate::protocol::{SessionCard, SessionCommand};
use crate::text::language::{phrase, tr};
use crate::ui::draw::{Canvas, wrap};
use crate::ui::state::State;

pub struct Question {
    title: &'static str,
    text: String,
    hints: Hints,
    command: SessionCommand,
}

impl Question {
    pub fn fork(id: String) -> Box<dyn Overlay> {
        let text = phrase!(
            "Session {id} is open in another instance, and a session has one writer.\n\n\
             You can go on here in a fork: a new session with the same conversation."
        );
        Box::new(Self {
            title: tr("Fork this session?"),
            text,
            hints: &[("y", "fork it")],
            command: SessionCommand::Fork(Some(id)),
        })
    }

    pub fn costly(text: String, command: SessionCommand) -> Box<dyn Overlay> {
        Box::new(Self { title: tr("Throw the cache away?"), text, hints: &[("y", "go ahead")], command })
    }

    pub fn delete(card: &SessionCard) -> Box<dyn Overlay> {
        let text =
            phrase!("{}\n\nAll its branches and checkpoints go, for good. Your files stay as they are.", card.title);
        let command = SessionCommand::Delete(card.id.clone());
        Box::new(Self { title: tr("Delete this session?"), text, hints: &[("y", "delete it")], command })
    }
}

impl Overlay for Question {
    fn title(&self, _: &State) -> String {
        self.title.to_owned()
    }

    fn hints(&self) -> Hints {
        self.hints
    }

    fn key(&mut self, key: KeyEvent, _: &State) -> Response {
        match (key.code, self.command.clone()) {
            (KeyCode::Char('y' | 'Y'), command @ SessionCommand::Delete(_)) => Response::Close(Some(command)),
            (KeyCode::Char('y' | 'Y'), command) => Response::Finish(command),
            (KeyCode::Char('n' | 'N'), _) => Response::Close(None),
            _ => Response::Stay,
        }
    }

    fn draw(&mut self, area: Rect, _: &State, canvas: &mut Canvas) {
        canvas.rows(area, &wrap::plain(&self.text, Style::new(), area.width.into()));
    }
}
