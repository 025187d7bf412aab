//! What the agents of a session share, and the tools with which they work together.
//!
//! The session's log has one writer, the main agent. The others reach it with a [`Report`], and they only ever
//! run while it is waiting for them.

pub(super) mod board;
mod copy;
mod proposal;
pub(super) mod review;
pub(super) mod spawn;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use tokio::sync::{mpsc, oneshot};

pub use copy::PrivateCopy;
pub use proposal::Changes;
pub use review::settle;
pub use spawn::Order;

use super::{Run, Running, lock};
use crate::process::Mechanism;
use crate::protocol::{AgentRecord, AgentState, BoardItem, Body, EntryId, Tally, TurnEnd};
use crate::session::SessionLog;

pub const SPAWN: &str = "spawn";

/// Runs subagents and skills, which takes the turn loop and the pipeline, a layer above this one.
pub trait Crew: Send + Sync {
    fn delegate(self: Arc<Self>, order: Order, run: Run) -> Running;

    fn apply_skill(self: Arc<Self>, name: String, arguments: String, run: Run) -> Running;
}

pub enum Report {
    /// For the session's log, with word back once it is there.
    Entry(Box<Body>, oneshot::Sender<()>),
    /// May another request be sent?
    Clearance(oneshot::Sender<Option<TurnEnd>>),
    /// The estimate for an agent's request that has not ended.
    InFlight(u32, Tally),
}

pub struct Team {
    pub session: String,
    /// Looked for once, since that may start a process.
    pub(super) mechanism: Option<Mechanism>,
    agents: Mutex<BTreeMap<u32, AgentRecord>>,
    board: Mutex<Vec<BoardItem>>,
    /// On any branch, since each number names a file.
    last_number: AtomicU32,
    last_entry: AtomicU32,
    reports: mpsc::UnboundedSender<Report>,
}

impl Team {
    pub fn new(session: String, sandbox: &str) -> (Arc<Self>, mpsc::UnboundedReceiver<Report>) {
        let ((reports, inbox), mechanism) = (mpsc::unbounded_channel(), Mechanism::available(sandbox));
        let (agents, board, last_number, last_entry) = Default::default();
        (Arc::new(Self { session, mechanism, agents, board, last_number, last_entry, reports }), inbox)
    }

    /// Takes up the agents and the board of the current branch. No agent is running.
    pub fn follow(&self, log: &SessionLog) {
        let (mut agents, mut board) = (BTreeMap::new(), BTreeMap::new());
        for entry in log.branch() {
            match &entry.body {
                Body::Agent(record) => drop(agents.insert(record.number, record.clone())),
                Body::Board(item) => drop(board.insert(item.number, item.clone())),
                _ => {}
            }
        }
        agents.values_mut().filter(|it| it.state.is_live()).for_each(|it| it.state = AgentState::CutOff);
        (*lock(&self.agents), *lock(&self.board)) = (agents, board.into_values().collect());
        let numbers = log.entries().iter().map(|it| if let Body::Agent(it) = &it.body { it.number } else { 0 });
        self.last_number.fetch_max(numbers.max().unwrap_or(0), Ordering::Relaxed);
        self.set_last_entry(log.last_id());
    }

    pub fn next_number(&self) -> u32 {
        self.last_number.fetch_add(1, Ordering::Relaxed).wrapping_add(1)
    }

    pub fn agent(&self, number: u32) -> Result<AgentRecord> {
        lock(&self.agents).get(&number).cloned().with_context(|| format!("this branch has no agent {number}"))
    }

    pub fn update(&self, record: AgentRecord) {
        lock(&self.agents).insert(record.number, record.clone());
        self.log(Body::Agent(record));
    }

    /// Of the session's log.
    pub fn last_entry(&self) -> EntryId {
        EntryId(self.last_entry.load(Ordering::Relaxed))
    }

    pub fn set_last_entry(&self, id: EntryId) {
        self.last_entry.store(id.0, Ordering::Relaxed);
    }

    /// The word back need not be waited for.
    pub fn log(&self, body: Body) -> oneshot::Receiver<()> {
        let (sender, logged) = oneshot::channel();
        self.report(Report::Entry(Box::new(body), sender));
        logged
    }

    pub fn report(&self, report: Report) {
        // The inbox goes only with the session.
        let _ = self.reports.send(report);
    }
}
