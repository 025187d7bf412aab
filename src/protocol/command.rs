//! What a front end asks of the worker, and the one reply that each request gets.
//!
//! The JSON of these types is the `rpc` protocol, so their serialised names are released: see `docs/rpc.md`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    ApprovalAnswer, ApprovalId, BisectReport, BranchRequest, ContextEdit, Effort, HunkRevert, InboxCommand, Label,
    ManageCommand, MarketplaceCommand, ModelSetup, PermissionMode, ProposalDecision, Query, QueryResult, RacePlan,
    RawPath, RevertConflictPolicy, RewindRequest, RuleText, ScheduleCommand, SetupCheck, StepName,
};
use crate::i18n::{Message, msg};

/// Counts up for each front end, and ties a [`Reply`] to its [`Request`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RequestId(pub u64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub id: RequestId,
    #[serde(flatten)]
    pub command: Command,
    /// Waits for the running turn, and for earlier requests that wait for it.
    #[serde(default)]
    pub after_turn: bool,
}

/// Everything that a front end can do. A `session_id` that is left out means the open session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Command {
    // These are carried out at once, also during a turn.
    /// Starts a turn. During one it steers that turn, or with `after_turn` starts the next.
    #[serde(alias = "prompt")]
    Send {
        #[serde(alias = "message")]
        text: String,
    },
    /// Goes on after a limit or an error, without a new message.
    Resume,
    /// Starts a turn that tells the model of the background jobs that have ended, if it does not know yet.
    ReportJobs,
    /// Takes back the newest waiting message.
    WithdrawMessage,
    Answer {
        approval: ApprovalId,
        #[serde(flatten)]
        answer: ApprovalAnswer,
    },
    /// Answers an MCP server's form, or the model's questions. Without `values` the user declines.
    FillForm {
        form: u32,
        values: Option<Value>,
    },
    SetMode {
        mode: PermissionMode,
    },
    /// Leaves plan mode and has the plan carried out.
    ApprovePlan {
        /// Leaves only the plan in the model's context. This waits until no turn is running.
        #[serde(default)]
        clean_context: bool,
    },
    AddRule(RuleText),
    RemoveRule(RuleText),
    /// Attaches an image file to the next message.
    Attach {
        path: String,
    },
    ClearAttachments,
    /// Stops one of the main agent's background jobs.
    StopJob {
        job: u32,
    },
    /// Stops waiting for the main agent's running command, or the user's own, which goes on as a background job.
    SendToBackground,
    /// Types into a job's terminal. The text is neither logged nor shown to the model, unless the terminal echoes it.
    TypeInJob {
        job: u32,
        text: String,
    },
    /// Has [`super::Event::JobScreen`] sent for this job, or without one for none.
    WatchJob {
        job: Option<u32>,
    },
    /// Steers a running subagent, or gives one that has ended another turn.
    TellAgent {
        agent: u32,
        text: String,
    },
    StopAgent {
        agent: u32,
    },
    /// Has the next message that starts a turn start this race or ladder instead. The models are checked now, and
    /// [`super::Event::Races`] gives the likely cost.
    ///
    /// The race is then the turn: it has `TurnStarted` and `TurnEnded`, an interrupt stops all of its branches, and a
    /// message steers all that run. The session stays where it is until a branch is kept.
    ArmRace(RacePlan),
    DisarmRace,
    /// Steers a running branch.
    TellBranch {
        branch: u32,
        text: String,
    },
    /// Stops one branch. What it has done stays in the tree, and a ladder goes on to its next model.
    StopBranch {
        branch: u32,
    },
    SetLabel(Label),
    /// Says that the changes to these paths so far are the user's own, or with `mine` false that they are not.
    MarkPaths {
        paths: Vec<RawPath>,
        mine: bool,
    },
    RenameSession {
        session_id: Option<String>,
        title: String,
    },

    // These run beside a turn.
    Get(Query),
    Manage(ManageCommand),
    Marketplace(MarketplaceCommand),
    Schedule(ScheduleCommand),
    Inbox(InboxCommand),
    ExportSession {
        session_id: Option<String>,
        /// A path, the name of a format, or empty for Markdown.
        #[serde(default)]
        to: String,
    },
    /// Asks the model something that stays out of the conversation.
    SideQuestion {
        text: String,
    },
    /// Runs a command line that the user typed. The model sees its output with the next request.
    Shell {
        command: String,
    },
    /// Finds the first step of the branch after which a command line fails.
    Bisect {
        command: String,
    },
    /// Starts a branch in a private copy, as a side task, and is answered at once. The session stays where it is.
    StartBranch(BranchRequest),
    /// Makes sessions of other agents' conversations: those in a file or a folder, or without a path this folder's.
    ImportSessions {
        path: Option<String>,
    },
    Dream,
    RefreshPrices,
    /// Sends one small request with these answers, and saves nothing.
    CheckSetup(ModelSetup),

    // These change what the model sees. During a turn they are pending until its next request.
    SetModel {
        model: String,
        effort: Option<Effort>,
        /// Has a change that throws a large cache away answered with [`Response::CacheLoss`] and not made.
        #[serde(default)]
        warn_of_cache_loss: bool,
    },
    /// Writes the answers to the user's settings, and changes to that model.
    SaveSetup(ModelSetup),
    /// Without an `effort`, the model's default is used.
    SetEffort {
        effort: Option<Effort>,
        #[serde(default)]
        warn_of_cache_loss: bool,
    },
    /// An empty text removes the goal.
    SetGoal {
        text: String,
    },
    EditContext(ContextEdit),
    /// Adds a folder to work in, for the rest of the session.
    AddDir {
        path: String,
    },
    /// Takes back one step's file changes, and keeps the later ones.
    RevertStep {
        step: StepName,
        #[serde(default)]
        on_conflict: RevertConflictPolicy,
    },
    /// Applies or discards what an isolated subagent has changed.
    ResolveProposal {
        agent: u32,
        decision: ProposalDecision,
    },
    /// Takes back one hunk of a review, as a new step.
    RevertHunk(HunkRevert),
    /// Takes back the latest of those reverts, as a further step.
    UndoHunkRevert,

    // These wait until no turn is running. To stop the turn instead, a front end interrupts it first.
    NewSession,
    OpenSession {
        session_id: String,
    },
    Fork {
        session_id: Option<String>,
    },
    /// Only deleting the open session waits.
    DeleteSession {
        session_id: String,
    },
    Rewind(RewindRequest),
    /// Merges a branch's changes into the folder as one step, and goes on from the branch's conversation. It first stops
    /// whatever still runs in that branch's race. A rewind to `undo` takes it back.
    KeepBranch {
        branch: u32,
        #[serde(default)]
        on_conflict: RevertConflictPolicy,
        /// Leaves the conversation where it is.
        #[serde(default)]
        files_only: bool,
    },
    /// Does nothing, and is answered once no turn, waiting message or side task is left.
    WaitUntilIdle,
}

impl Command {
    /// What `/approve` does, given what was typed after it.
    pub fn approve_plan(argument: &str) -> Result<Self, Message> {
        match &*argument.trim().to_lowercase() {
            "" => Ok(Self::ApprovePlan { clean_context: false }),
            "clean" => Ok(Self::ApprovePlan { clean_context: true }),
            _ => Err(msg!("command-approve-usage")),
        }
    }
}

/// A message of the user's that waits for its moment.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct OutgoingMessage {
    pub text: String,
    pub delivery: MessageDelivery,
}

impl OutgoingMessage {
    pub const MAX_BYTES: usize = 8 << 20;
}

/// When a message that is sent during a turn reaches the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MessageDelivery {
    NextStep,
    AfterTurn,
}

#[derive(Clone, Debug, Serialize)]
pub struct Reply {
    pub id: RequestId,
    #[serde(flatten)]
    pub response: Response,
}

/// How a request went.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "status", content = "result", rename_all = "snake_case")]
pub enum Response {
    /// With a confirmation, where the outcome does not show by itself.
    Done(Option<Message>),
    Failed(Message),
    /// The answer to [`Command::Get`].
    Data(QueryResult),
    SideAnswer {
        question: String,
        answer: String,
    },
    Bisected(Box<BisectReport>),
    SetupChecked(SetupCheck),
    /// What a change of model or effort would cost. Nothing was changed.
    CacheLoss(Message),
    /// The session with this id cannot be opened, because another instance has it open.
    SessionInUse(String),
}

impl Response {
    pub const DONE: Self = Self::Done(None);

    pub fn confirmation(message: impl Into<Message>) -> Self {
        Self::Done(Some(message.into()))
    }
}
