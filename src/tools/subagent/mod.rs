//! What the agents of a session share, and the tools with which they work together.

pub(super) mod board;
mod isolated_workspace;
mod proposal;
pub(super) mod review;
pub(super) mod spawn;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;

pub use isolated_workspace::{open_agent_copy, save_proposal};
pub use proposal::ProposalFiles;
pub use review::resolve_proposal;
pub use spawn::SpawnArguments;

use super::{ToolFuture, ToolRun, lock};
use crate::i18n::{Context, msg};
use crate::process::SandboxBackend;
use crate::protocol::{BoardItem, EntryBody, EventSender, SubagentRecord, SubagentStatus};
use crate::session::SessionRecorder;

pub const SPAWN: &str = SubagentRecord::TOOL;

/// Runs subagents and skills. That takes the turn loop, which is a layer above the tools.
pub trait SubagentRunner: Send + Sync {
    fn run_subagent(self: Arc<Self>, arguments: SpawnArguments, run: ToolRun) -> ToolFuture;

    fn apply_skill(self: Arc<Self>, name: String, arguments: String, run: ToolRun) -> ToolFuture;
}

/// The subagents and the board of a session's current branch. Every change to them is written to its log.
pub struct SubagentState {
    pub session_id: String,
    /// It is detected once for all agents, since detecting it may start a process.
    pub sandbox_mechanism: Option<SandboxBackend>,
    agents: Mutex<BTreeMap<u32, SubagentRecord>>,
    board: Mutex<Vec<BoardItem>>,
    /// The highest number on any branch, since each number names a file.
    last_number: Arc<AtomicU32>,
    recorder: Arc<SessionRecorder>,
    events: EventSender,
}

impl SubagentState {
    pub fn new(recorder: Arc<SessionRecorder>, sandbox_kind: &str, events: EventSender) -> Self {
        Self {
            session_id: recorder.id().to_owned(),
            sandbox_mechanism: SandboxBackend::detect(sandbox_kind),
            agents: Mutex::default(),
            board: Mutex::default(),
            last_number: Arc::default(),
            recorder,
            events,
        }
    }

    /// For a running branch, which has agents and a board of its own, and takes its numbers from the same count.
    pub fn for_branch(&self, recorder: Arc<SessionRecorder>, events: EventSender) -> Self {
        Self {
            session_id: self.session_id.clone(),
            sandbox_mechanism: self.sandbox_mechanism,
            agents: Mutex::default(),
            board: Mutex::default(),
            last_number: self.last_number.clone(),
            recorder,
            events,
        }
    }

    /// Reads the agents and the board of the current branch. It must not be called while an agent is running.
    pub fn restore_from_log(&self) {
        let snapshot = self.recorder.snapshot();
        let mut agents = BTreeMap::new();
        let mut board = BTreeMap::new();
        for entry in snapshot.branch() {
            if let Some(record) = entry.as_subagent() {
                agents.insert(record.number, record.clone());
            } else if let Some(item) = entry.as_board_item() {
                board.insert(item.number, item.clone());
            }
        }
        for record in agents.values_mut().filter(|record| record.state.is_live()) {
            record.state = SubagentStatus::CutOff;
        }
        *lock(&self.agents) = agents;
        *lock(&self.board) = board.into_values().collect();
        for entry in snapshot.log().entries() {
            if let Some(record) = entry.as_subagent() {
                self.last_number.fetch_max(record.number, Ordering::Relaxed);
            }
        }
    }

    pub fn next_number(&self) -> u32 {
        self.last_number.fetch_add(1, Ordering::Relaxed).wrapping_add(1)
    }

    pub fn agent(&self, number: u32) -> Result<SubagentRecord> {
        let record = lock(&self.agents).get(&number).cloned();
        record.with_context(|| msg!("agent-no-such-subagent", number = number))
    }

    pub fn update(&self, record: SubagentRecord) {
        lock(&self.agents).insert(record.number, record.clone());
        self.log(EntryBody::Agent(record));
    }

    /// A failure only warns, because the turn ends at its own next entry if the log cannot be written.
    fn log(&self, body: EntryBody) {
        if let Err(error) = self.recorder.append(body) {
            self.events.warn(error);
        }
    }
}
