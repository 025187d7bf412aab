//! What the screen knows about the session. It changes by events.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::chat::{Chat, Progress, Tone};
use super::team::Team;
use crate::protocol::{
    Activity, Approval, Body, Entry, Event, Job, Meter, MissCause, Offers, Outgoing, PermissionMode, Profile, Setup,
    Todo, TurnEnd,
};
use crate::text::language::{phrase, tr};

#[derive(Default)]
pub struct State {
    pub profile: Profile,
    pub session: String,
    /// Whether the session has a file that can be continued.
    pub stored: bool,
    pub chat: Chat,
    pub meter: Meter,
    pub mode: PermissionMode,
    pub sandboxed: Option<bool>,
    /// The last turn ended in plan mode.
    pub has_plan: bool,
    pub turn: Option<Turn>,
    /// The last turn stopped at a brake or an error, so Enter goes on.
    pub resumable: bool,
    pub approvals: VecDeque<Approval>,
    pub waiting: Vec<Outgoing>,
    pub images: Vec<String>,
    pub goal: String,
    pub todos: Vec<Todo>,
    pub jobs: Vec<Job>,
    pub team: Team,
    pub offers: Arc<Offers>,
    /// The workspace's, as of the latest `@`.
    pub files: Arc<[String]>,
    /// What the knowledge base is busy with.
    pub indexing: Option<String>,
    /// Which branch of the nearest fork this is, and how many there are.
    pub branch: Option<(usize, usize)>,
    setup: Option<Setup>,
}

pub struct Turn {
    pub started: Instant,
    pub phase: Phase,
    pub stopping: bool,
    /// What the worker is doing, if this is no turn but a chore.
    pub chore: Option<&'static str>,
}

impl Turn {
    fn new(started: Instant, chore: Option<&'static str>) -> Self {
        Self { started, phase: Phase::AwaitingModel, stopping: false, chore }
    }
}

pub enum Phase {
    AwaitingModel,
    Thinking,
    Writing,
    WritingCall { tool: String, bytes: usize },
    Retrying { attempt: u32, of: u32, at: Instant, cause: String },
    Tools,
    Checkpointing,
    Errand(&'static str),
    Pacing { until: Instant },
}

impl State {
    pub fn new(profile: Profile, mode: PermissionMode) -> Self {
        Self { profile, mode, ..Self::default() }
    }

    pub fn apply(&mut self, event: Event, now: Instant) {
        match event {
            Event::Opened(opened) => {
                let mut chat = std::mem::take(&mut self.chat);
                chat.clear();
                let fresh = Self::new(self.profile.clone(), self.mode);
                let jobs = if opened.session == self.session { std::mem::take(&mut self.jobs) } else { Vec::new() };
                *self = Self {
                    session: opened.session,
                    chat,
                    jobs,
                    sandboxed: self.sandboxed,
                    indexing: self.indexing.take(),
                    offers: self.offers.clone(),
                    ..fresh
                };
                opened.entries.iter().for_each(|entry| self.add_entry(&entry.body));
                self.chat.abandon_running_tools();
                self.team.end_turn();
                self.resumable |= stands_mid_turn(&opened.entries);
            }
            Event::Agent(number, event) => self.hear_from(number, *event, now),
            Event::TurnStarted => (self.turn, self.resumable) = (Some(Turn::new(now, None)), false),
            Event::Chore(chore) => self.turn = chore.map(|chore| Turn::new(now, Some(chore))),
            Event::TurnEnded(end) => {
                self.has_plan = self.mode == PermissionMode::Plan && end == TurnEnd::Done;
                self.end_turn(&end);
            }
            Event::Activity(activity) => self.enter(match activity {
                Activity::AwaitingModel => Phase::AwaitingModel,
                Activity::Checkpointing => Phase::Checkpointing,
                Activity::Errand(what) => Phase::Errand(what),
                Activity::Pacing(wait) => Phase::Pacing { until: now + wait },
                Activity::WritingCall { tool, bytes } => Phase::WritingCall { tool, bytes },
                Activity::Retrying { attempt, of, wait, cause } => {
                    Phase::Retrying { attempt, of, at: now + wait, cause }
                }
            }),
            Event::Reasoning(delta) => {
                self.enter(Phase::Thinking);
                self.chat.stream_reasoning(&delta, now);
            }
            Event::Text(delta) => {
                self.enter(Phase::Writing);
                self.chat.stream_text(&delta, now);
            }
            Event::ReplyDiscarded => self.chat.discard_reply(),
            // Live, the end of a turn is shown from its event, which comes even when the disk is full.
            Event::Entry(entry) if matches!(entry.body, Body::TurnEnd(_)) => {}
            Event::Entry(entry) => self.add_entry(&entry.body),
            Event::ApprovalAsked(approval) => {
                self.chat.update_tool(&approval.call, |run| run.progress = Progress::Asking);
                // A subagent's is in the session's queue.
                self.approvals.extend(Some(approval).filter(|approval| approval.agent.is_none()));
            }
            Event::ToolStarted(call) => {
                self.enter(Phase::Tools);
                self.chat.update_tool(&call, |run| run.progress = Progress::Running(now));
            }
            Event::ToolOutput(call, latest) => self.chat.update_tool(&call, |run| run.output = latest.into()),
            Event::ToolFinished(call, status, time) => {
                self.approvals.retain(|approval| approval.agent.is_some() || approval.call != call);
                self.chat.update_tool(&call, |run| run.progress = Progress::Ended(status, time));
            }
            Event::Meter(meter) => self.meter = *meter,
            Event::Waiting(waiting) => self.waiting = waiting,
            Event::Mode(mode) => self.mode = mode,
            Event::Sandboxed(sandboxed) => self.sandboxed = Some(sandboxed),
            Event::Jobs(jobs) => self.jobs = jobs,
            Event::Warning(warning) => self.chat.notice(Tone::Warning, &warning),
            Event::Notice(notice) => self.chat.notice(Tone::Quiet, &notice),
            Event::Profile(profile) => self.profile = *profile,
            Event::Indexing(doing) => self.indexing = doing,
            Event::Offers(offers) => self.offers = offers,
            Event::Branch(branch) => self.branch = branch,
            Event::Attached(images) => self.images = images,
            // The business of the composer and the overlays.
            Event::Returned(_)
            | Event::Recalled(_)
            | Event::Changed
            | Event::Form(_)
            | Event::Dreamt
            | Event::Found(..)
            | Event::Done(_)
            | Event::Refused(_)
            | Event::InUse(_)
            | Event::Costly(..)
            | Event::Aside { .. } => {}
        }
    }

    fn hear_from(&mut self, number: u32, event: Event, now: Instant) {
        match &event {
            Event::ApprovalAsked(approval) => self.approvals.push_back(approval.clone()),
            Event::ToolFinished(call, ..) => self.approvals.retain(|it| (it.agent, &it.call) != (Some(number), call)),
            Event::TurnEnded(_) => self.approvals.retain(|approval| approval.agent != Some(number)),
            Event::Warning(warning) => self.chat.notice(Tone::Warning, &phrase!("agent {number}: {warning}")),
            _ => {}
        }
        self.team.watched(number, &self.profile).apply(event, now);
    }

    pub fn elapsed(&self, now: Instant) -> Option<Duration> {
        self.turn.as_ref().map(|turn| now.duration_since(turn.started))
    }

    /// How much longer the prompt is likely to stay in the cache.
    pub fn warm_for(&self) -> Option<Duration> {
        let left = self.meter.cold_at?.saturating_sub(jiff::Timestamp::now().as_millisecond());
        u64::try_from(left).ok().map(Duration::from_millis)
    }

    pub fn running_jobs(&self) -> impl Iterator<Item = &Job> {
        self.jobs.iter().filter(|job| job.ending.is_none())
    }

    fn end_turn(&mut self, end: &TurnEnd) {
        self.turn = None;
        self.approvals.clear();
        self.team.end_turn();
        self.chat.abandon_running_tools();
        self.chat.keep_reply();
        self.show(&Body::TurnEnd(end.clone()));
    }

    fn add_entry(&mut self, body: &Body) {
        self.stored = true;
        self.team.observe(body);
        self.show(body);
    }

    fn show(&mut self, body: &Body) {
        match body {
            Body::TurnEnd(end) => self.resumable = matches!(end, TurnEnd::Braked { .. } | TurnEnd::Failed { .. }),
            Body::User(_) | Body::Assistant(_) => self.resumable = false,
            Body::ToolResult(result) => result.detail.todos.iter().for_each(|todos| self.todos.clone_from(todos)),
            Body::Goal(goal) => self.goal.clone_from(&goal.text),
            Body::Setup(setup) => {
                if let Some(change) = self.setup.replace(setup.clone()).and_then(|before| setup.change_from(&before)) {
                    let what = if change == MissCause::Model {
                        format!("on {}", setup.model)
                    } else {
                        tr(change.name()).to_owned()
                    };
                    self.chat.notice(Tone::Quiet, &phrase!("The prompt cache starts again here: {what}."));
                }
            }
            _ => {}
        }
        self.chat.add_entry(body, &self.profile.workspace);
    }

    pub fn enter(&mut self, phase: Phase) {
        if let Some(turn) = &mut self.turn {
            turn.phase = phase;
        }
    }
}

/// After a crash, or a rewind to the middle of a turn, the model has yet to answer.
fn stands_mid_turn(branch: &[Arc<Entry>]) -> bool {
    let last = branch.iter().rev().find_map(|entry| match &entry.body {
        Body::User(_) | Body::ToolResult(_) => Some(true),
        Body::Assistant(reply) => Some(!reply.calls.is_empty()),
        Body::TurnEnd(_) => Some(false),
        _ => None,
    });
    last == Some(true)
}
