//! An open session: its log, its ledger, its permissions and whatever waits for its next step.
//!
//! It is shared, and no lock in it is held across a wait, so anyone can look at it while a turn runs.

mod active;
pub(super) mod added_folders;
mod inbox;
mod ledger;
mod permissions;
mod saved_state;

use std::collections::HashSet;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex};

pub use active::{ActiveSession, SessionOptions};
pub use inbox::{Inbox, PendingSessionChange, SessionChange};
pub use ledger::{CostLedger, InFlightRequest, RaceBudget};
pub use permissions::Permissions;
pub use saved_state::SavedStateFile;

use super::SharedServices;
use super::model::ModelSelection;
use super::race::{BranchLink, RunningRaces};
use super::subagent::{ParentLink, RunningSubagents};
use crate::config::{AgentLimits, Settings};
use crate::hooks::HookRunner;
use crate::i18n::Message;
use crate::process::lock;
use crate::protocol::EventSender;
use crate::session::SessionRecorder;
use crate::tools::ToolRegistry;

/// Who is at the other end of a session.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    /// Someone at the full screen.
    Person,
    /// An editor or another program, which can answer questions.
    Program,
    /// Nobody: a headless run or a scheduled job.
    Script,
}

impl Audience {
    pub fn can_answer(self) -> bool {
        self != Self::Script
    }
}

/// One agent's conversation. A subagent has a session of its own, linked to its parent's.
pub struct Session {
    pub services: SharedServices,
    pub audience: Audience,
    /// The limits in the settings, unless a scheduled job or a subagent has its own.
    pub limits: AgentLimits,
    pub tools: Arc<ToolRegistry>,
    pub events: EventSender,
    pub recorder: Arc<SessionRecorder>,
    pub ledger: Arc<CostLedger>,
    pub permissions: Permissions,
    pub inbox: Arc<Inbox>,
    pub models: ModelSelection,
    pub hooks: HookRunner,
    pub subagents: Arc<RunningSubagents>,
    pub races: RunningRaces,
    /// `None` unless this is the main agent of a running branch.
    pub(super) branch: Option<BranchLink>,
    /// `None` for the main agent.
    pub(super) parent: Option<ParentLink>,
    /// How the session came to be open, until its `SessionStart` hooks have run.
    pub(super) start_source: Mutex<Option<&'static str>>,
    /// Only a session on the screen has one.
    pub(super) saved_state: Option<SavedStateFile>,
    pub(super) failures: RememberedFailures,
}

/// What went wrong earlier in a session, so that it is not tried or said again.
#[derive(Default)]
pub(super) struct RememberedFailures {
    pub consecutive_summary_failures: AtomicU32,
    /// Tools left out of requests because the provider rejected their schema.
    pub rejected_tools: Mutex<HashSet<String>>,
    warned_topics: Mutex<HashSet<String>>,
}

impl Session {
    pub fn id(&self) -> &str {
        self.recorder.id()
    }

    pub fn settings(&self) -> &Arc<Settings> {
        &self.services.settings
    }

    pub(super) fn is_subagent(&self) -> bool {
        self.parent.is_some()
    }

    /// Whether this is the session that the user has open, and not that of a subagent or a running branch.
    pub(super) fn is_users_own(&self) -> bool {
        self.parent.is_none() && self.branch.is_none()
    }

    /// The main agent's session, which is this one unless this is a subagent's.
    pub(super) fn main(&self) -> &Self {
        match &self.parent {
            Some(link) => link.parent.main(),
            None => self,
        }
    }

    /// Keeps the mode, the session's rules and the waiting messages for when the session is next opened.
    pub fn save_state(&self) {
        if let Some(file) = &self.saved_state {
            file.save_if_changed(self);
        }
    }

    pub(super) fn warn_once(&self, topic: &str, warning: Message) {
        if self.mark_raised(topic) {
            self.events.warn(warning);
        }
    }

    /// Whether the user has been warned of this, or asked about it.
    pub(super) fn has_raised(&self, topic: &str) -> bool {
        lock(&self.failures.warned_topics).contains(topic)
    }

    /// Returns whether this is the first time.
    pub(super) fn mark_raised(&self, topic: &str) -> bool {
        lock(&self.failures.warned_topics).insert(topic.to_owned())
    }
}
