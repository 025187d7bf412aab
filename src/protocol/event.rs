//! What the worker tells a front end, in the order in which it happens.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Serialize, Serializer};

use super::{
    ApprovalRequest, CallId, Completions, CostCaps, DeniedCall, Effort, ElicitationForm, Entry, InboxItem,
    OutgoingMessage, PermissionMode, Price, RaceBoard, Reply, ToolStatus, TurnEnd, UsageMeter,
};
use crate::i18n::Message;

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", content = "data", rename_all = "snake_case")]
pub enum Event {
    Reply(Reply),
    /// A session was begun, reopened or rewound. Everything shown before no longer applies.
    Opened(Box<OpenedSession>),
    /// An event of the subagent with this number.
    Agent(u32, Box<Event>),
    /// An event of the running branch with this number, as a turn would send it: `Profile` and `TurnStarted`, then its
    /// deltas, entries, approvals and meter, and `TurnEnded` before its check. It may be an `Agent` event itself.
    /// A branch's `Form` comes as one of the session.
    RaceBranch(u32, Box<Event>),
    /// The session's races as they are now. It comes when they change, and after `Opened` if there are any.
    Races(Arc<RaceBoard>),
    /// Something that an open list may show has changed: a scheduled job, a memory or a server.
    ListsChanged,
    /// A scheduled job has ended or a reminder has fired, in any folder and in any instance.
    JobResult(Arc<InboxItem>),
    /// How many items of the inbox are unread. It is not sent until there is one.
    InboxUnread(u32),
    /// What the knowledge base is doing in the background, if anything.
    Indexing(Option<Message>),
    /// A dream has changed memories. [`super::Query::LastDream`] shows how.
    DreamFinished,
    /// The set-ups of these agents have been found. It comes once for each user, and only to the screen.
    PeersFound(Vec<super::PeerAgent>),
    Completions(Arc<Completions>),
    Form(ElicitationForm),
    TurnStarted,
    Activity(Activity),
    /// More of the reasoning of the reply that is streaming.
    Reasoning(String),
    /// More of the text of the reply that is streaming.
    Text(String),
    /// The deltas since the last entry belong to an attempt that failed.
    ReplyDiscarded,
    /// An entry was added to the log.
    Entry(Arc<Entry>),
    ApprovalAsked(ApprovalRequest),
    /// It is sent only where nobody can be asked.
    CallDenied(Box<DeniedCall>),
    ToolStarted(CallId),
    /// The end of what a running tool has printed so far.
    ToolOutput(CallId, String),
    /// Comes as each tool ends. The results follow as entries, in the order of the calls.
    ToolFinished(CallId, ToolStatus, #[serde(serialize_with = "milliseconds")] Duration),
    /// Comes even when the log can no longer be written.
    TurnEnded(TurnEnd),
    Meter(Box<UsageMeter>),
    /// All the messages that wait to be sent.
    Waiting(Vec<OutgoingMessage>),
    /// All the changes that were accepted and will be made before the next request.
    Pending(Vec<Message>),
    /// All that is running beside the turn, such as a side question. An interrupt stops these too.
    SideTasks(Vec<Message>),
    /// A message that was not sent, for the composer.
    Returned(String),
    /// A message that a rewind took out of the conversation, for the composer.
    Recalled(String),
    Mode(PermissionMode),
    /// Whether commands run in a sandbox.
    Sandboxed(bool),
    Jobs(Vec<BackgroundJob>),
    /// A background job has ended by itself.
    JobEnded(BackgroundJob),
    /// What the job of [`super::Command::WatchJob`] shows now.
    JobScreen(JobScreen),
    /// Whether a command is running that [`super::Command::SendToBackground`] would send to the background.
    CommandRunning(bool),
    Warning(Message),
    Notice(Message),
    /// A line for the status bar, about a request that is still being carried out.
    Hint(Message),
    /// The model that answers has changed, or more is known about it.
    Profile(Box<ModelProfile>),
    /// Which of the branches at the nearest fork this is, counting from 1, and how many there are.
    Branch(Option<(usize, usize)>),
    /// What the worker is doing in place of a turn, such as a rewind, or `None` when that has ended.
    Busy(Option<Message>),
    /// The names of the images that wait for the next message.
    Attached(Vec<String>),
}

#[derive(Clone, Debug, Serialize)]
pub struct OpenedSession {
    pub session: String,
    /// The current branch.
    pub entries: Vec<Arc<Entry>>,
}

/// The model in use, and the other facts on the side panel that seldom change.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ModelProfile {
    #[serde(serialize_with = "lossy_path")]
    pub workspace: PathBuf,
    /// The workspace as it is shown, with `~` for the home folder.
    pub workspace_name: String,
    pub model: String,
    pub model_id: String,
    pub effort: Option<Effort>,
    /// The efforts that this model takes.
    pub efforts: Vec<Effort>,
    pub demo: bool,
    pub context_window: u64,
    /// The number of tokens at which the conversation is summarised.
    pub compaction_threshold: u64,
    pub price: Option<Price>,
    /// Whether a subscription pays for the model.
    pub plan: bool,
    pub caps: CostCaps,
}

/// What the turn is waiting for.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    AwaitingModel,
    Checkpointing,
    /// Anything else, such as a hook. It holds until the next activity.
    Other(Message),
    /// How long the limit on requests a minute makes it wait.
    RateLimited(#[serde(serialize_with = "milliseconds")] Duration),
    WritingCall {
        tool: String,
        bytes: usize,
    },
    Retrying {
        attempt: u32,
        of: u32,
        #[serde(serialize_with = "milliseconds")]
        wait: Duration,
        cause: Message,
    },
}

/// A process group that outlived the tool call that started it, or that has a terminal.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct BackgroundJob {
    pub number: u32,
    pub command: String,
    #[serde(serialize_with = "lossy_path")]
    pub log: PathBuf,
    /// How it ended, or `None` while it runs.
    pub exit_status: Option<Message>,
    pub has_terminal: bool,
    /// What it seems to be waiting for.
    pub prompt: Option<JobPrompt>,
    /// Whether it has ended by itself, and the model has not been told.
    pub is_news: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum JobPrompt {
    Input,
    /// A line that the terminal does not echo.
    Password,
}

/// The rows of a job's terminal, or else the last lines of its output, as plain text.
#[derive(Clone, Debug, Serialize)]
pub struct JobScreen {
    pub job: u32,
    pub rows: Vec<String>,
    pub cursor: Option<TerminalCursor>,
}

/// Both count from 0.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct TerminalCursor {
    pub row: u16,
    pub column: u16,
}

fn milliseconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(duration.as_millis() as u64)
}

/// serde refuses a path that is not UTF-8, and an event must always serialise.
pub(super) fn lossy_path<S: Serializer>(path: &std::path::Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}
