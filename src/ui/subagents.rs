//! What the screen knows about the subagents and their board.

use std::cell::{RefCell, RefMut};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::time::{Duration, Instant};

use ratatui::style::Style;
use ratatui::text::Span;

use super::draw::{StyledRow, Theme, label, span};
use super::state::{TurnProgressPhase, UiState};
use super::status;
use crate::i18n::{id, msg, tr};
use crate::protocol::{BoardItem, EntryBody, Event, ModelProfile, SubagentRecord, SubagentStatus, UsageTotal};
use crate::text::{format, one_line};

/// The current branch's subagents and board items, by number.
#[derive(Default)]
pub struct SubagentTracker {
    agents: BTreeMap<u32, TrackedSubagent>,
    pub board: BTreeMap<u32, BoardItem>,
    /// The agents from this number on belong to the latest turn.
    pub first_of_turn: u32,
}

/// One subagent's latest record, and its transcript while it runs.
pub struct TrackedSubagent {
    pub record: SubagentRecord,
    /// The total of its requests in the session's log.
    logged_usage: UsageTotal,
    /// This is dropped when the subagent ends. A view that is showing it then keeps its own reference.
    pub live_transcript: Option<Rc<RefCell<SubagentTranscript>>>,
}

/// A subagent's or a racing branch's conversation. Streamed text is buffered, and only parsed once somebody looks.
pub struct SubagentTranscript {
    state: UiState,
    pending_text: String,
}

/// A line of the subagent tree. `spent` includes the cost of all the subagents under it.
pub struct SubagentTreeLine<'a> {
    pub agent: &'a TrackedSubagent,
    pub depth: usize,
    pub spent: UsageTotal,
}

impl SubagentTranscript {
    pub fn new(profile: &ModelProfile) -> Rc<RefCell<Self>> {
        Rc::new(RefCell::new(Self {
            state: UiState::new(profile.clone(), Default::default()),
            pending_text: String::new(),
        }))
    }

    pub fn apply_event(&mut self, event: Event, now: Instant) {
        match event {
            Event::Text(delta) => {
                self.state.set_phase(TurnProgressPhase::Writing);
                self.pending_text.push_str(&delta);
            }
            Event::Meter(_) => self.state.apply_event(event, now),
            event => self.flushed_state(now).apply_event(event, now),
        }
    }

    /// The state, whose chat may lack the latest text.
    pub fn state(&self) -> &UiState {
        &self.state
    }

    /// The state, after adding any buffered text to its chat.
    pub fn flushed_state(&mut self, now: Instant) -> &mut UiState {
        if !self.pending_text.is_empty() {
            self.state.chat.stream_text(&std::mem::take(&mut self.pending_text), now);
        }
        &mut self.state
    }
}

impl SubagentTracker {
    pub fn apply_entry(&mut self, body: &EntryBody) {
        match body {
            EntryBody::Agent(record) => {
                let agent = self.get_or_insert(record.number);
                agent.record = record.clone();
                if !record.state.is_live() {
                    agent.live_transcript = None;
                }
            }
            EntryBody::Request(request) => {
                let number: Option<u32> =
                    request.agent.as_deref().and_then(|name| name.strip_prefix("agent ")?.parse().ok());
                if let Some(number) = number
                    && let Some(agent) = self.agents.get_mut(&number)
                {
                    agent.logged_usage.add(&request.tally());
                }
            }
            EntryBody::Board(item) => {
                self.board.insert(item.number, item.clone());
            }
            EntryBody::User(message) if !message.steering => {
                self.first_of_turn = self.agents.keys().next_back().map_or(0, |last| last.saturating_add(1));
            }
            _ => {}
        }
    }

    /// Creates the subagent if need be, since its events may arrive before its record.
    pub fn transcript_mut(&mut self, number: u32, profile: &ModelProfile) -> RefMut<'_, SubagentTranscript> {
        self.get_or_insert(number).live_transcript.get_or_insert_with(|| SubagentTranscript::new(profile)).borrow_mut()
    }

    /// Marks the subagents that are still running as cut off, since none outlives the turn.
    pub fn end_turn(&mut self) {
        for agent in self.agents.values_mut() {
            agent.live_transcript = None;
            if agent.record.state.is_live() {
                agent.record.state = SubagentStatus::CutOff;
            }
        }
    }

    pub fn get(&self, number: u32) -> Option<&TrackedSubagent> {
        self.agents.get(&number)
    }

    /// The command lines of the background jobs that running subagents have started.
    pub fn running_job_commands(&self) -> Vec<String> {
        let mut commands = Vec::new();
        for transcript in self.agents.values().filter_map(|agent| agent.live_transcript.as_ref()) {
            commands.extend(transcript.borrow().state.running_jobs().map(|job| job.command.clone()));
        }
        commands
    }

    pub fn count(&self, state: SubagentStatus) -> usize {
        self.agents.values().filter(|agent| agent.record.state == state).count()
    }

    pub fn is_empty(&self) -> bool {
        self.agents.is_empty()
    }

    /// The subagents in depth-first order: each is followed by those under it.
    pub fn tree_lines(&self) -> Vec<SubagentTreeLine<'_>> {
        // Children are listed in reverse, so that they come off the stack in order.
        let mut children_by_parent = HashMap::<_, Vec<_>>::new();
        for (number, agent) in self.agents.iter().rev() {
            let parent = agent.record.under.filter(|parent| parent < number && self.agents.contains_key(parent));
            children_by_parent.entry(parent).or_default().push(agent);
        }
        let mut take_children = |parent, depth| {
            let children = children_by_parent.remove(&parent).unwrap_or_default();
            children.into_iter().map(move |agent| (agent, depth))
        };
        let mut stack: Vec<_> = take_children(None, 0).collect();
        let mut lines: Vec<SubagentTreeLine> = Vec::new();
        let mut ancestor_lines: Vec<usize> = Vec::new();
        while let Some((agent, depth)) = stack.pop() {
            let spent = agent.spent();
            ancestor_lines.truncate(depth);
            for index in &ancestor_lines {
                lines[*index].spent.add(&spent);
            }
            ancestor_lines.push(lines.len());
            lines.push(SubagentTreeLine { agent, depth, spent });
            stack.extend(take_children(Some(agent.record.number), depth + 1));
        }
        lines
    }

    fn get_or_insert(&mut self, number: u32) -> &mut TrackedSubagent {
        self.agents.entry(number).or_insert_with(|| TrackedSubagent {
            record: SubagentRecord { number, ..Default::default() },
            logged_usage: UsageTotal::default(),
            live_transcript: None,
        })
    }
}

impl TrackedSubagent {
    fn spent(&self) -> UsageTotal {
        self.read_if_running(|state| state.meter.session.clone()).unwrap_or_else(|| self.logged_usage.clone())
    }

    fn read_if_running<T>(&self, read: impl FnOnce(&UiState) -> T) -> Option<T> {
        let live = self.live_transcript.as_ref()?.borrow();
        live.state.turn.is_some().then(|| read(&live.state))
    }

    /// What it is doing, or how it ended.
    pub fn status_label(&self, session: &UiState, theme: &Theme) -> Span<'static> {
        let record = &self.record;
        if session.approvals.iter().any(|approval| approval.agent == Some(record.number)) {
            return span(label(id!("ui-activity-waiting-for-user")), theme.warning);
        }
        if let Some(activity) = self.read_if_running(status::activity_label).flatten() {
            // The commonest activity has a short form, since a subagent's row has little room.
            if activity == label(id!("ui-activity-waiting-for-model")) {
                return span(label(id!("ui-subagent-waiting")), theme.running);
            }
            return span(activity, theme.running);
        }
        if !record.state.is_live()
            && let Some(proposal) = record.open_proposal()
        {
            let files = msg!("common-files", count = proposal.paths.len());
            return span(tr!("ui-subagent-to-review", files = files), theme.warning);
        }
        let style = match record.state {
            SubagentStatus::Done => theme.ok,
            SubagentStatus::Running => theme.running,
            SubagentStatus::Failed => theme.error,
            SubagentStatus::Stopped | SubagentStatus::CutOff => theme.warning,
            SubagentStatus::Queued | SubagentStatus::Cancelled => theme.muted,
        };
        span(label(record.state.label()), style)
    }

    /// How long it has run and the size of its context. Both are empty before its first request.
    pub fn time_and_context(&self, now: Instant) -> [String; 2] {
        let live = self.read_if_running(|state| (state.elapsed(now).unwrap_or_default(), state.meter.context.total()));
        let (running, context) = live.unwrap_or((Duration::ZERO, self.record.context));
        let time = Duration::from_millis(self.record.duration_ms).saturating_add(running);
        if context == 0 { Default::default() } else { [format::duration(time), format::compact_count(context)] }
    }
}

impl SubagentTreeLine<'_> {
    /// The tree's lines, then the subagent's number and its task.
    pub fn title(&self, theme: &Theme) -> StyledRow {
        let record = &self.agent.record;
        let glyphs = &theme.glyphs;
        let branch = format!("{}{} ", format!("{} ", glyphs.vertical).repeat(self.depth), glyphs.tee);
        StyledRow::from_spans([
            span(branch, theme.rule),
            span(format!("{} ", record.number), theme.accent),
            span(one_line(&record.task), Style::new()),
        ])
    }

    pub fn cost_label(&self) -> String {
        self.spent.cost_or("")
    }
}
