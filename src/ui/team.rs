//! What the screen knows about the subagents and their board.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use ratatui::style::Style;
use ratatui::text::Span;

use super::draw::{Row, Theme, span};
use super::state::{Phase, State};
use super::status;
use crate::protocol::{AgentRecord, AgentState, BoardItem, Body, Event, Profile, Tally};
use crate::text::language::{phrase, plural, tr};
use crate::text::{format, one_line};

#[derive(Default)]
pub struct Team {
    members: BTreeMap<u32, Member>,
    pub board: BTreeMap<u32, BoardItem>,
    /// The agents from this number on belong to the latest turn.
    pub first_of_turn: u32,
}

pub struct Member {
    pub record: AgentRecord,
    /// As the session's log has it.
    logged: Tally,
    /// Until it ends. Whoever is watching it by then keeps it.
    pub live: Option<Rc<RefCell<Watched>>>,
}

/// Another agent's conversation. Its text is only laid out once somebody looks.
pub struct Watched {
    state: State,
    unread: String,
}

/// An agent in the tree, with the cost of all those under it.
pub struct Line<'a> {
    pub member: &'a Member,
    pub depth: usize,
    pub spent: Tally,
}

impl Watched {
    pub fn new(profile: &Profile) -> Rc<RefCell<Self>> {
        Rc::new(RefCell::new(Self { state: State::new(profile.clone(), Default::default()), unread: String::new() }))
    }

    pub fn apply(&mut self, event: Event, now: Instant) {
        match event {
            Event::Text(delta) => {
                self.state.enter(Phase::Writing);
                self.unread.push_str(&delta);
            }
            Event::Meter(_) => self.state.apply(event, now),
            event => self.read(now).apply(event, now),
        }
    }

    pub fn read(&mut self, now: Instant) -> &mut State {
        if !self.unread.is_empty() {
            self.state.chat.stream_text(&std::mem::take(&mut self.unread), now);
        }
        &mut self.state
    }
}

impl Team {
    pub fn observe(&mut self, body: &Body) {
        match body {
            Body::Agent(record) => {
                let member = self.enrol(record.number);
                member.record = record.clone();
                member.live.take_if(|_| !record.state.is_live());
            }
            Body::Request(request) => {
                let number = request.agent.as_deref().and_then(|name| name.strip_prefix("agent ")?.parse().ok());
                number
                    .and_then(|number| self.members.get_mut(&number))
                    .into_iter()
                    .for_each(|it| it.logged.add(&request.tally()));
            }
            Body::Board(item) => drop(self.board.insert(item.number, item.clone())),
            Body::User(message) if !message.steering => {
                self.first_of_turn = self.members.keys().next_back().map_or(0, |last| last.saturating_add(1));
            }
            _ => {}
        }
    }

    /// An agent's own events may overtake its record.
    pub fn watched(&mut self, number: u32, profile: &Profile) -> RefMut<'_, Watched> {
        self.enrol(number).live.get_or_insert_with(|| Watched::new(profile)).borrow_mut()
    }

    /// No agent outlives the turn.
    pub fn end_turn(&mut self) {
        for member in self.members.values_mut() {
            member.live = None;
            if member.record.state.is_live() {
                member.record.state = AgentState::CutOff;
            }
        }
    }

    pub fn member(&self, number: u32) -> Option<&Member> {
        self.members.get(&number)
    }

    pub fn count(&self, state: AgentState) -> usize {
        self.members.values().filter(|member| member.record.state == state).count()
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// Each agent is followed by those under it.
    pub fn lines(&self) -> Vec<Line<'_>> {
        let mut under = BTreeMap::<_, Vec<_>>::new();
        for (number, member) in self.members.iter().rev() {
            let parent = member.record.under.filter(|parent| parent < number && self.members.contains_key(parent));
            under.entry(parent).or_default().push(member);
        }
        let mut children =
            |parent, depth| under.remove(&parent).into_iter().flatten().map(move |member| (member, depth));
        let (mut stack, mut lines): (Vec<_>, Vec<Line>) = (children(None, 0).collect(), Vec::new());
        let mut above = Vec::<usize>::new();
        while let Some((member, depth)) = stack.pop() {
            let spent = member.spent();
            above.truncate(depth);
            above.iter().for_each(|at| lines[*at].spent.add(&spent));
            above.push(lines.len());
            lines.push(Line { member, depth, spent });
            stack.extend(children(Some(member.record.number), depth + 1));
        }
        lines
    }

    fn enrol(&mut self, number: u32) -> &mut Member {
        let record = || AgentRecord { number, ..Default::default() };
        self.members.entry(number).or_insert_with(|| Member { record: record(), logged: Tally::default(), live: None })
    }
}

impl Member {
    fn spent(&self) -> Tally {
        self.while_at_work(|state| state.meter.session.clone()).unwrap_or_else(|| self.logged.clone())
    }

    fn while_at_work<T>(&self, read: impl FnOnce(&State) -> T) -> Option<T> {
        let live = self.live.as_ref()?.borrow();
        live.state.turn.is_some().then(|| read(&live.state))
    }

    /// What it is doing, or how it ended.
    pub fn standing(&self, session: &State, theme: &Theme) -> Span<'static> {
        let record = &self.record;
        if session.approvals.iter().any(|approval| approval.agent == Some(record.number)) {
            return span(tr("waiting for you"), theme.warning);
        }
        match (self.while_at_work(status::doing).flatten(), record.open_proposal()) {
            (Some(doing), _) => span(doing.replace(tr("waiting for the model"), "waiting"), theme.running),
            (_, Some(proposal)) if !record.state.is_live() => {
                span(phrase!("{} to review", plural(proposal.paths.len(), "file")), theme.warning)
            }
            _ => span(
                tr(record.state.name()),
                match record.state {
                    AgentState::Done => theme.ok,
                    AgentState::Running => theme.running,
                    AgentState::Failed => theme.error,
                    AgentState::Stopped | AgentState::CutOff => theme.warning,
                    AgentState::Queued | AgentState::Cancelled => theme.muted,
                },
            ),
        }
    }

    /// Its time at work and the size of its context, or nothing before it has begun.
    pub fn figures(&self, now: Instant) -> [String; 2] {
        let live = self.while_at_work(|state| (state.elapsed(now).unwrap_or_default(), state.meter.context.total()));
        let (running, context) = live.unwrap_or((Duration::ZERO, self.record.context));
        let time = Duration::from_millis(self.record.duration_ms).saturating_add(running);
        if context == 0 { Default::default() } else { [format::duration(time), format::count(context)] }
    }
}

impl Line<'_> {
    /// The branch, the number and the task.
    pub fn title(&self, theme: &Theme) -> Row {
        let (record, glyphs) = (&self.member.record, &theme.glyphs);
        let branch = format!("{}{} ", format!("{} ", glyphs.vertical).repeat(self.depth), glyphs.tee);
        Row::of([
            span(branch, theme.rule),
            span(format!("{} ", record.number), theme.accent),
            span(one_line(&record.task), Style::new()),
        ])
    }

    pub fn cost(&self) -> String {
        self.spent.cost_or("")
    }
}
