//! The conversation of a subagent, live or from its log, or of a scheduled job's run.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::{Constraint, Layout, Rect};

use super::agents::AgentKeys;
use super::field::Field;
use super::{Hints, Overlay, Response};
use crate::protocol::{Event, Finding, Opened, Query, Trail};
use crate::text::language::{phrase, tr};
use crate::text::one_line;
use crate::ui::draw::{Canvas, Row, Theme, span};
use crate::ui::state::State;
use crate::ui::team::{Member, Watched};

pub struct Transcript {
    name: String,
    trail: Trail,
    shown: Option<Rc<RefCell<Watched>>>,
    /// From the log, until it is drawn.
    found: Option<Opened>,
    is_read: bool,
    /// Scrolling needs the layout, so it is done with the next frame.
    moves: Vec<KeyCode>,
    keys: AgentKeys,
}

impl Transcript {
    pub fn of_agent(member: &Member) -> Box<dyn Overlay> {
        let record = &member.record;
        let trail = Trail::Agent { session: record.session.clone(), number: record.number };
        Box::new(Self {
            is_read: record.state.is_live(),
            ..Self::new(phrase!("Agent {}   {}", record.number, record.task), trail)
        })
    }

    pub fn of_session(name: String, id: String) -> Box<dyn Overlay> {
        Box::new(Self::new(name, Trail::Session(id)))
    }

    fn new(name: String, trail: Trail) -> Self {
        Self {
            name: one_line(&name),
            trail,
            shown: None,
            found: None,
            is_read: false,
            moves: Vec::new(),
            keys: AgentKeys::default(),
        }
    }

    fn member<'a>(&self, state: &'a State) -> Option<&'a Member> {
        if let Trail::Agent { number, .. } = self.trail { state.team.member(number) } else { None }
    }
}

impl Overlay for Transcript {
    fn title(&self, _: &State) -> String {
        self.name.clone()
    }

    fn hints(&self) -> Hints {
        match self.trail {
            _ if self.keys.is_typing() => &[("Enter", "send")],
            Trail::Agent { .. } => {
                &[("m", "message"), ("x", "cancel it"), ("d", "its changes"), ("t", "reasoning"), ("Up Down", "scroll")]
            }
            Trail::Session(_) => &[("Up Down PgUp PgDn Home End", "scroll"), ("t", "reasoning")],
        }
    }

    fn field(&mut self) -> Option<&mut Field> {
        self.keys.field()
    }

    fn query(&self) -> Option<Query> {
        (!self.is_read).then(|| Query::Transcript(self.trail.clone()))
    }

    fn found(&mut self, query: &Query, finding: &Finding) {
        if Some(query) == self.query().as_ref() {
            self.is_read = true;
            if let Finding::Transcript(entries) = finding {
                self.found = Some(Opened { session: String::new(), entries: entries.clone() });
            }
        }
    }

    fn refresh(&mut self) {
        self.is_read = false;
    }

    fn key(&mut self, key: KeyEvent, state: &State) -> Response {
        let response = self.keys.key(key, self.member(state).map(|member| &member.record));
        self.moves.extend(response.is_none().then_some(key.code));
        response.unwrap_or(Response::Stay)
    }

    fn draw(&mut self, area: Rect, state: &State, canvas: &mut Canvas) {
        let (member, theme, now) = (self.member(state), canvas.theme, canvas.now);
        let is_being_read = self.shown.as_ref().is_some_and(|shown| shown.borrow_mut().read(now).chat.is_scrolled());
        let found = self.found.take().filter(|_| !is_being_read).map(|opened| from_log(opened, state, now));
        self.shown = member.and_then(|member| member.live.clone()).or(found).or(self.shown.take());
        let mut footer = Vec::new();
        if let Some(member) = member {
            let [time, context] = member.figures(now);
            let figures = if context.is_empty() { context } else { phrase!("{time}   context {context}") };
            footer = vec![
                Row::default(),
                Row::spread([member.standing(state, theme)], [span(figures, theme.muted)], area.width.into()),
            ];
        }
        let mut watched = self.shown.as_ref().map(|shown| shown.borrow_mut());
        let other = watched.as_mut().map(|watched| watched.read(now));
        let waiting = other.iter().flat_map(|other| &other.waiting);
        footer.extend(
            waiting.map(|message| Row::of([span(tr("next step: "), theme.accent), one_line(&message.text).into()])),
        );
        let [body, below] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(footer.len() as u16)]).areas(area);
        canvas.rows(below, &footer);
        match other.filter(|other| !other.chat.is_empty()) {
            Some(other) => {
                self.moves.drain(..).for_each(|key| go(other, key, theme));
                other.chat.draw(body, canvas);
            }
            None => canvas
                .row(body, &Row::text(if self.is_read { tr("Nothing is recorded here.") } else { "" }, theme.muted)),
        }
    }
}

fn from_log(opened: Opened, state: &State, now: Instant) -> Rc<RefCell<Watched>> {
    let watched = Watched::new(&state.profile);
    watched.borrow_mut().apply(Event::Opened(Box::new(opened)), now);
    watched
}

fn go(State { chat, .. }: &mut State, key: KeyCode, theme: &Theme) {
    match key {
        KeyCode::Up | KeyCode::Char('k') => chat.scroll(-1, theme),
        KeyCode::Down | KeyCode::Char('j') => chat.scroll(1, theme),
        KeyCode::PageUp => chat.scroll(-chat.page_rows(), theme),
        KeyCode::PageDown | KeyCode::Char(' ') => chat.scroll(chat.page_rows(), theme),
        KeyCode::Home | KeyCode::Char('g') => chat.scroll_to_start(theme),
        KeyCode::End | KeyCode::Char('G') => chat.scroll_to_end(),
        KeyCode::Char('t') => chat.toggle_all_reasoning(),
        _ => {}
    }
}
