//! What the screen knows about the session. It is built up from the worker's events.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::chat::{ChatTranscript, NoticeLevel, ToolCallState};
use super::race::RaceTracker;
use super::subagents::SubagentTracker;
use crate::i18n::{Message, msg};
use crate::protocol::{
    Activity, ApprovalRequest, BackgroundJob, CacheMissCause, Completions, ElicitationForm, Entry, EntryBody,
    EntryKind, Event, JobPrompt, JobScreen, ModelInfo, ModelProfile, OpenedSession, OutgoingMessage, PermissionMode,
    RequestSetup, Todo, TurnEnd, UsageMeter,
};

/// The session as the screen shows it. A subagent's transcript has one of its own.
#[derive(Default)]
pub struct UiState {
    pub profile: ModelProfile,
    pub session_id: String,
    /// Whether the session has a file that can be continued.
    pub is_saved: bool,
    pub chat: ChatTranscript,
    /// It is shown in the welcome, which a notice would hide, until the chat has something else in it.
    pub welcome_notice: Option<Message>,
    pub meter: UsageMeter,
    pub mode: PermissionMode,
    pub sandboxed: Option<bool>,
    /// Whether the last turn finished in plan mode, so that there is a plan to approve.
    pub has_plan: bool,
    pub turn: Option<TurnProgress>,
    /// Whether the last turn stopped at a brake or an error, so that Enter resumes it.
    pub resumable: bool,
    pub approvals: VecDeque<ApprovalRequest>,
    /// The model's questions that wait for an answer. Each branch of a race may have its own.
    pub questions: VecDeque<ElicitationForm>,
    pub queued_messages: Vec<OutgoingMessage>,
    /// The changes that the worker has accepted, and will make before its next request.
    pub pending_changes: Vec<Message>,
    /// What runs beside the turn, such as a side question. It may outlive the turn.
    pub side_tasks: Vec<Message>,
    /// When the first of the side tasks began, which sets the phase of their spinner.
    pub side_tasks_since: Option<Instant>,
    pub attached_images: Vec<String>,
    pub goal: String,
    pub todos: Vec<Todo>,
    pub background_jobs: Vec<BackgroundJob>,
    /// What the job that the user is looking at shows.
    pub job_screen: Option<JobScreen>,
    /// Whether a command is running that can be sent to the background.
    pub is_command_running: bool,
    pub subagents: SubagentTracker,
    pub races: RaceTracker,
    pub completions: Arc<Completions>,
    /// The models that a race could name, as they were when one was last typed.
    pub models: Arc<[ModelInfo]>,
    /// The files of the workspace, as they were when `@` was last typed.
    pub workspace_files: Arc<[String]>,
    /// What the knowledge base is busy with.
    pub indexing_status: Option<Message>,
    /// How many results and reminders are unread in the inbox.
    pub inbox_unread: u32,
    /// Which branch of the nearest fork this is, and how many there are.
    pub branch_position: Option<(usize, usize)>,
    /// The model, tools and prompt of the latest request. A change to them restarts the prompt cache.
    setup: Option<RequestSetup>,
}

/// How far the running turn has come.
pub struct TurnProgress {
    pub started: Instant,
    pub phase: TurnProgressPhase,
    /// Whether the user has interrupted it.
    pub stopping: bool,
    /// What the worker is doing, if this is not a turn but a task such as a compaction.
    pub task_label: Option<Message>,
}

impl TurnProgress {
    fn new(started: Instant, task_label: Option<Message>) -> Self {
        Self { started, phase: TurnProgressPhase::AwaitingModel, stopping: false, task_label }
    }
}

/// What the running turn is doing right now.
pub enum TurnProgressPhase {
    AwaitingModel,
    Thinking,
    Writing,
    WritingToolCall { tool: String, bytes: usize },
    Retrying { attempt: u32, max_attempts: u32, retry_at: Instant, cause: Message },
    RunningTools,
    Checkpointing,
    Other(Message),
    RateLimited { until: Instant },
}

impl TurnProgressPhase {
    fn from_activity(activity: Activity, now: Instant) -> Self {
        match activity {
            Activity::AwaitingModel => Self::AwaitingModel,
            Activity::Checkpointing => Self::Checkpointing,
            Activity::Other(label) => Self::Other(label),
            Activity::RateLimited(wait) => Self::RateLimited { until: now + wait },
            Activity::WritingCall { tool, bytes } => Self::WritingToolCall { tool, bytes },
            Activity::Retrying { attempt, of, wait, cause } => {
                Self::Retrying { attempt, max_attempts: of, retry_at: now + wait, cause }
            }
        }
    }
}

impl UiState {
    pub fn new(profile: ModelProfile, mode: PermissionMode) -> Self {
        Self { profile, mode, ..Self::default() }
    }

    pub fn apply_event(&mut self, event: Event, now: Instant) {
        match event {
            Event::Opened(opened) => self.open_session(*opened),
            Event::Agent(number, event) => self.apply_subagent_event(number, *event, now),
            Event::RaceBranch(number, event) => self.apply_branch_event(number, *event, now),
            Event::Races(board) => self.races.replace_board(board),
            Event::TurnStarted => {
                self.turn = Some(TurnProgress::new(now, None));
                self.resumable = false;
            }
            // What the worker does beside a turn must not replace it or end it.
            Event::Busy(_) if self.turn.as_ref().is_some_and(|turn| turn.task_label.is_none()) => {}
            Event::Busy(task_label) => self.turn = task_label.map(|label| TurnProgress::new(now, Some(label))),
            Event::TurnEnded(end) => {
                self.has_plan = self.mode == PermissionMode::Plan && end == TurnEnd::Done;
                self.end_turn(&end);
            }
            Event::Activity(activity) => self.set_phase(TurnProgressPhase::from_activity(activity, now)),
            Event::Reasoning(delta) => {
                self.set_phase(TurnProgressPhase::Thinking);
                self.chat.stream_reasoning(&delta, now);
            }
            Event::Text(delta) => {
                self.set_phase(TurnProgressPhase::Writing);
                self.chat.stream_text(&delta, now);
            }
            Event::ReplyDiscarded => self.chat.discard_partial_reply(),
            // The end of a live turn is shown from `TurnEnded`, which comes even when the disk is full.
            Event::Entry(entry) if entry.kind() == EntryKind::TurnEnd => {}
            Event::Entry(entry) => self.add_entry(entry.body()),
            Event::ApprovalAsked(approval) => {
                self.chat.update_tool(&approval.call, |tool| tool.state = ToolCallState::AwaitingApproval);
                // A subagent's approval waits in the main agent's queue, not in its own transcript's.
                if approval.agent.is_none() || approval.branch.is_some() {
                    self.approvals.push_back(approval);
                }
            }
            Event::Form(form) => self.questions.push_back(form),
            Event::ToolStarted(call) => {
                self.set_phase(TurnProgressPhase::RunningTools);
                self.chat.update_tool(&call, |tool| tool.state = ToolCallState::Running(now));
            }
            Event::ToolOutput(call, latest) => self.chat.update_tool(&call, |tool| tool.output = latest.into()),
            Event::ToolFinished(call, status, time) => {
                self.drop_approvals(None, |approval| approval.agent.is_none() && approval.call == call);
                self.questions.retain(|form| form.branch.is_some() || form.call != call);
                self.chat.update_tool(&call, |tool| tool.state = ToolCallState::Finished(status, time));
            }
            Event::Meter(meter) => self.meter = *meter,
            Event::Waiting(waiting) => self.queued_messages = waiting,
            Event::Pending(changes) => self.pending_changes = changes,
            Event::SideTasks(tasks) => {
                self.side_tasks_since = if tasks.is_empty() { None } else { self.side_tasks_since.or(Some(now)) };
                self.side_tasks = tasks;
            }
            Event::Mode(mode) => self.mode = mode,
            Event::Sandboxed(sandboxed) => self.sandboxed = Some(sandboxed),
            Event::Jobs(jobs) => self.background_jobs = jobs,
            Event::JobScreen(screen) => self.job_screen = Some(screen),
            Event::CommandRunning(is_running) => self.is_command_running = is_running,
            // The list of jobs says the same, for as long as it is news.
            Event::JobEnded(_) => {}
            Event::JobResult(item) => self.chat.add_job_result(&item, &self.profile.workspace),
            Event::InboxUnread(count) => self.inbox_unread = count,
            // The screen can ask, so it is never sent this.
            Event::CallDenied(_) => {}
            Event::Warning(warning) => self.chat.add_notice(NoticeLevel::Warning, warning),
            Event::Notice(notice) => self.chat.add_notice(NoticeLevel::Info, notice),
            Event::PeersFound(agents) => self.welcome_notice = Some(super::commands::switching::announcement(&agents)),
            Event::Profile(profile) => self.profile = *profile,
            Event::Indexing(status) => self.indexing_status = status,
            Event::Completions(completions) => self.completions = completions,
            Event::Branch(branch) => self.branch_position = branch,
            Event::Attached(images) => self.attached_images = images,
            // These concern the composer, the status line and the overlays, so `App` handles them.
            Event::Returned(_)
            | Event::Recalled(_)
            | Event::ListsChanged
            | Event::DreamFinished
            | Event::Hint(_)
            | Event::Reply(_) => {}
        }
    }

    pub fn move_welcome_notice_to_chat(&mut self) {
        if let Some(notice) = self.welcome_notice.take_if(|_| !self.chat.is_empty()) {
            self.chat.add_notice(NoticeLevel::Info, notice);
        }
    }

    /// Starts afresh from the session's entries, and keeps only what belongs to the whole run.
    fn open_session(&mut self, opened: OpenedSession) {
        let mut previous = std::mem::take(self);
        previous.chat.clear();
        let is_same_session = opened.session == previous.session_id;
        if is_same_session {
            // Branches in the background go on when another branch is kept.
            previous.drop_approvals(None, |_| true);
            previous.questions.retain(|form| form.branch.is_some());
            previous.races.forget_chat();
        } else {
            previous.approvals.clear();
            previous.questions.clear();
            previous.races = RaceTracker::default();
        }
        *self = Self {
            session_id: opened.session,
            chat: previous.chat,
            background_jobs: if is_same_session { previous.background_jobs } else { Vec::new() },
            approvals: previous.approvals,
            questions: previous.questions,
            races: previous.races,
            pending_changes: previous.pending_changes,
            side_tasks: previous.side_tasks,
            side_tasks_since: previous.side_tasks_since,
            sandboxed: previous.sandboxed,
            indexing_status: previous.indexing_status,
            inbox_unread: previous.inbox_unread,
            completions: previous.completions,
            ..Self::new(previous.profile, previous.mode)
        };
        for entry in &opened.entries {
            self.add_entry(entry.body());
        }
        self.chat.cut_final_reply();
        self.chat.abandon_running_tools();
        self.subagents.end_turn();
        self.resumable |= ends_mid_turn(&opened.entries);
    }

    fn apply_subagent_event(&mut self, number: u32, event: Event, now: Instant) {
        match &event {
            Event::ApprovalAsked(approval) => self.approvals.push_back(approval.clone()),
            Event::ToolFinished(call, ..) => {
                self.drop_approvals(None, |approval| approval.agent == Some(number) && approval.call == *call);
            }
            Event::TurnEnded(_) => self.drop_approvals(None, |approval| approval.agent == Some(number)),
            Event::Warning(warning) => {
                let warning = msg!("command-subagent-warning", number = number, warning = warning);
                self.chat.add_notice(NoticeLevel::Warning, warning);
            }
            _ => {}
        }
        self.subagents.transcript_mut(number, &self.profile).apply_event(event, now);
    }

    fn apply_branch_event(&mut self, number: u32, event: Event, now: Instant) {
        let (agent, own_event) = match &event {
            Event::Agent(agent, event) => (Some(*agent), &**event),
            event => (None, event),
        };
        match own_event {
            Event::ApprovalAsked(approval) => self.approvals.push_back(approval.clone()),
            Event::ToolFinished(call, ..) => {
                self.drop_approvals(Some(number), |approval| approval.agent == agent && approval.call == *call);
                self.questions.retain(|form| form.branch != Some(number) || form.call != *call);
            }
            Event::TurnEnded(_) => {
                self.drop_approvals(Some(number), |approval| agent.is_none() || approval.agent == agent);
                self.questions.retain(|form| agent.is_some() || form.branch != Some(number));
            }
            Event::Warning(warning) => {
                let warning = msg!("race-branch-warning", number = number, warning = warning);
                self.chat.add_notice(NoticeLevel::Warning, warning);
            }
            _ => {}
        }
        self.races.apply_branch_event(number, event, &self.profile, now);
    }

    /// Brings the races' tables up to date, here and in the chat.
    pub fn refresh_race_tables(&mut self, now: Instant) {
        if self.races.refresh_tables(self.approvals.iter(), now) {
            self.chat.show_race_tables(&self.races.tables);
        }
    }

    /// Whether Enter in an empty draft opens the table of a race that has just ended.
    pub fn offers_race_table(&self) -> bool {
        self.turn.is_none() && self.races.awaits_choice()
    }

    /// Drops those of one branch's approvals that are moot. `None` stands for the session's own turn.
    fn drop_approvals(&mut self, branch: Option<u32>, is_moot: impl Fn(&ApprovalRequest) -> bool) {
        self.approvals.retain(|approval| approval.branch != branch || !is_moot(approval));
    }

    /// Whether a turn, a task in its place or a side task is running.
    pub fn is_busy(&self) -> bool {
        self.turn.is_some() || !self.side_tasks.is_empty()
    }

    /// Whether the turn stands still for an approval or for the answer to a question.
    pub fn is_waiting_for_user(&self) -> bool {
        !self.approvals.is_empty() || !self.questions.is_empty()
    }

    /// Whether something is running that the user has not already interrupted.
    pub fn has_work_to_stop(&self) -> bool {
        match &self.turn {
            Some(turn) => !turn.stopping,
            None => !self.side_tasks.is_empty(),
        }
    }

    pub fn elapsed(&self, now: Instant) -> Option<Duration> {
        self.turn.as_ref().map(|turn| now.duration_since(turn.started))
    }

    /// How much longer the prompt is likely to stay in the cache.
    pub fn cache_time_left(&self) -> Option<Duration> {
        let left = self.meter.cold_at?.saturating_sub(jiff::Timestamp::now().as_millisecond());
        u64::try_from(left).ok().map(Duration::from_millis)
    }

    pub fn running_jobs(&self) -> impl Iterator<Item = &BackgroundJob> {
        self.background_jobs.iter().filter(|job| job.exit_status.is_none())
    }

    /// The jobs that have ended without the model knowing. A turn that is running will hear of them by itself.
    pub fn job_news(&self) -> impl Iterator<Item = &BackgroundJob> {
        self.background_jobs.iter().filter(|job| job.is_news && self.turn.is_none())
    }

    /// The newest running job with a terminal. One that asks for a password comes first, since only the user has it.
    pub fn job_to_type_into(&self) -> Option<&BackgroundJob> {
        let with_terminal = self.running_jobs().filter(|job| job.has_terminal);
        with_terminal.max_by_key(|job| (job.prompt == Some(JobPrompt::Password), job.number))
    }

    fn end_turn(&mut self, end: &TurnEnd) {
        self.turn = None;
        self.drop_approvals(None, |_| true);
        self.questions.retain(|form| form.branch.is_some());
        self.subagents.end_turn();
        self.chat.abandon_running_tools();
        self.chat.keep_partial_reply();
        self.display_entry(&EntryBody::TurnEnd(end.clone()));
    }

    fn add_entry(&mut self, body: &EntryBody) {
        self.is_saved = true;
        self.subagents.apply_entry(body);
        self.races.apply_entry(body);
        self.display_entry(body);
    }

    fn display_entry(&mut self, body: &EntryBody) {
        match body {
            EntryBody::TurnEnd(end) => self.resumable = matches!(end, TurnEnd::Braked { .. } | TurnEnd::Failed { .. }),
            EntryBody::User(_) | EntryBody::Assistant(_) => self.resumable = false,
            EntryBody::ToolResult(result) => {
                if let Some(todos) = &result.detail.todos {
                    self.todos.clone_from(todos);
                }
            }
            EntryBody::Goal(goal) => self.goal.clone_from(&goal.text),
            EntryBody::Setup(setup) => self.note_setup(setup),
            _ => {}
        }
        self.chat.add_entry(body, &self.profile.workspace);
    }

    /// Tells the user when a change of model, tools or prompt restarts the prompt cache.
    fn note_setup(&mut self, setup: &RequestSetup) {
        let Some(previous) = self.setup.replace(setup.clone()) else { return };
        let notice = match setup.change_from(&previous) {
            None => return,
            Some(CacheMissCause::Model) => msg!("command-cache-restarts-on-model", model = &setup.model),
            Some(cause) => msg!("command-cache-restarts", cause = cause.label()),
        };
        self.chat.add_notice(NoticeLevel::Info, notice);
    }

    pub fn set_phase(&mut self, phase: TurnProgressPhase) {
        if let Some(turn) = &mut self.turn {
            turn.phase = phase;
        }
    }
}

/// Whether the model has yet to answer, as it has after a crash or a rewind to the middle of a turn.
fn ends_mid_turn(branch: &[Arc<Entry>]) -> bool {
    let last = branch.iter().rev().find_map(|entry| match entry.body() {
        EntryBody::User(_) | EntryBody::ToolResult(_) => Some(true),
        EntryBody::Assistant(reply) => Some(!reply.calls.is_empty()),
        EntryBody::TurnEnd(_) => Some(false),
        _ => None,
    });
    last == Some(true)
}
