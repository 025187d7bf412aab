//! Questions that a front end asks of the worker, and their results. A query changes nothing and waits for no turn.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Blame, BranchComparison, ContextReport, Entry, EntryId, FileDiff, FileReview, InboxItem, LineCounts, ListTopic,
    Listing, MarketplaceInfo, ModelRaceStatistics, ModelSetup, PathAuthorship, PluginReview, Price, ProposalView,
    ProviderInfo, RaceBoard, RawPath, ReviewFile, ReviewList, ReviewScope, RewindPreview, RewindTarget, RuleText,
    ScheduledJobSummary, ScheduledRun, StepName, StepRevertPreview, TreeOutline, UsageTotal,
};
use crate::i18n::Message;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "query", rename_all = "snake_case")]
pub enum Query {
    /// The session tree.
    Tree,
    /// What a rewind would do.
    RewindPreview {
        to: RewindTarget,
    },
    /// What reverting a step would do.
    RevertPreview {
        step: StepName,
    },
    /// Two branches side by side, each named by its last entry.
    Compare {
        first: EntryId,
        second: EntryId,
    },
    /// What the current branch has changed in the files.
    Diff,
    /// The files that the current branch has changed, and whether each is marked as the user's.
    ChangedPaths,
    /// The files to review, without their lines.
    Review {
        #[serde(default)]
        scope: ReviewScope,
    },
    /// The hunks of one of those files.
    ReviewFile {
        #[serde(default)]
        scope: ReviewScope,
        file: ReviewFile,
    },
    /// How many lines were added to and removed from those files. A slow answer covers only the first few.
    LineCounts {
        files: Vec<ReviewFile>,
    },
    /// The step that wrote each line of a file.
    Blame {
        path: String,
    },
    /// This folder's sessions, the newest first. With words to search for, the best match is first.
    Sessions {
        #[serde(default)]
        search: String,
        /// Without a search, this puts the running and waiting sessions of every folder first.
        #[serde(default)]
        everywhere: bool,
    },
    Models {
        /// Also asks the servers whose models are not in the catalogue.
        #[serde(default)]
        discover: bool,
    },
    /// The providers that can be set up.
    Providers,
    /// The models that a set-up could name, the provider's default first.
    SetupModels(ModelSetup),
    Cost,
    /// What the next request holds, item by item.
    Context,
    /// The exact body of the next request.
    RequestBody,
    Rules,
    /// What the permission gate would say of a call, which is written like a rule or as a bare command.
    Explain {
        call: String,
    },
    Hooks,
    /// What was found of other agents' set-ups, and whether each thing is in use.
    Switch,
    /// The current branch of another session, or of one of a session's subagents.
    Transcript {
        session_id: String,
        agent: Option<u32>,
        /// The session's folder, if it is not this one.
        folder: Option<RawPath>,
    },
    /// What an isolated subagent has changed in its copy.
    Proposal {
        agent: u32,
    },
    /// What [`super::Event::Races`] would say now.
    Races,
    /// The entries that a branch has written so far. The answer is a `Transcript`.
    BranchTranscript {
        branch: u32,
    },
    /// What keeping a branch would do to the folder as it is now. The answer is a `RevertPreview` of its last step.
    KeepPreview {
        branch: u32,
    },
    /// The jobs of every folder, this one's first.
    ScheduledJobs,
    /// The runs of a scheduled job, the latest first.
    Runs {
        job: i64,
        /// The job's folder, if it is not this one.
        folder: Option<RawPath>,
    },
    /// The results and reminders of every folder, the latest first.
    Inbox,
    Listing(ListTopic),
    /// The marketplaces and their plugins, as they were last fetched.
    Marketplaces,
    /// What the latest dream changed in the memories.
    LastDream,
    /// The workspace's files, for completing an `@`.
    Files,
}

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum QueryResult {
    Tree(Arc<TreeOutline>),
    RewindPreview(Arc<RewindPreview>),
    RevertPreview(Arc<StepRevertPreview>),
    Comparison(Arc<BranchComparison>),
    Diff(Arc<[FileDiff]>),
    ChangedPaths(Vec<PathAuthorship>),
    Review(ReviewList),
    ReviewFile(Arc<FileReview>),
    LineCounts(Vec<Option<LineCounts>>),
    Blame(Arc<Blame>),
    Sessions(Arc<[SessionSummary]>),
    Models(Arc<[ModelInfo]>),
    Providers(Vec<ProviderInfo>),
    Cost(Arc<CostReport>),
    Context(Arc<ContextReport>),
    Rules(Arc<[RuleText]>),
    PeerItems(Arc<[super::ListedPeerItem]>),
    Transcript(Vec<Arc<Entry>>),
    Proposal(Arc<ProposalView>),
    Races(Arc<RaceBoard>),
    ScheduledJobs(Arc<[ScheduledJobSummary]>),
    Runs(Arc<[ScheduledRun]>),
    Inbox(Arc<[InboxItem]>),
    Listing(Arc<Listing>),
    Marketplaces(Arc<[MarketplaceInfo]>),
    PluginReview(Arc<PluginReview>),
    Files(Arc<[String]>),
    /// Text that is shown as it is.
    Text(Arc<str>),
    /// Text of ours, which is translated.
    Report(Message),
}

/// A model in the picker.
#[derive(Clone, Debug, Serialize)]
pub struct ModelInfo {
    pub id: String,
    pub window: Option<u64>,
    /// The price at this moment, for a short prompt.
    pub price: Option<Price>,
    pub off_peak: bool,
    pub plan: bool,
    pub images: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct CostReport {
    pub by_request: Vec<CostSubtotal>,
    pub by_agent: Vec<CostSubtotal>,
    pub by_model: Vec<CostSubtotal>,
    /// This covers all of the folder's sessions, where the other lists cover the open one.
    pub by_day: Vec<CostSubtotal>,
    /// How each model has done in the races of all of the folder's sessions, the most wins first.
    pub races: Vec<ModelRaceStatistics>,
    pub prices_date: String,
    /// Whether the model's price is from the settings or its provider, and so not of that date.
    pub has_own_price: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct CostSubtotal {
    pub name: Message,
    pub requests: usize,
    pub spent: UsageTotal,
}

/// A session at a glance.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SessionSummary {
    pub id: String,
    #[serde(serialize_with = "super::event::lossy_path")]
    pub path: PathBuf,
    pub title: String,
    /// This and `updated` are in Unix milliseconds.
    pub started: i64,
    pub updated: i64,
    pub turns: u32,
    pub model: String,
    /// What all its branches cost. Simulated usage is left out.
    pub spent: UsageTotal,
    pub last_prompt: String,
    pub last_answer: String,
    /// The sessions that it was forked from, the oldest first.
    pub origins: Vec<String>,
    pub hit: Option<SessionSearchHit>,
    /// This and the next two are not stored, but filled in for each list.
    #[serde(default)]
    pub state: super::SessionState,
    /// Whether it is running or waiting in a process that a terminal can attach to.
    #[serde(default)]
    pub has_screen: bool,
    /// Its folder, if that is not the one that is being worked in.
    #[serde(default)]
    pub folder: Option<super::RawPath>,
}

/// The entry of a session that fits a search best.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SessionSearchHit {
    pub entry: EntryId,
    pub excerpt: String,
    pub score: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum ExportFormat {
    #[default]
    #[value(alias = "md")]
    Markdown,
    Html,
    Atif,
}

impl ExportFormat {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Markdown => "md",
            Self::Html => "html",
            Self::Atif => "json",
        }
    }

    pub fn of_path(path: &std::path::Path) -> Self {
        let extension = path.extension().unwrap_or_default();
        if extension.eq_ignore_ascii_case("html") || extension.eq_ignore_ascii_case("htm") {
            Self::Html
        } else if extension.eq_ignore_ascii_case("json") {
            Self::Atif
        } else {
            Self::Markdown
        }
    }
}
