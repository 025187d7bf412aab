//! Writes a session as a trajectory in ATIF, the format that the benchmark runner Harbor reads.
//!
//! A trajectory is what happened and what it cost. So it has every branch in the order of time, and each request that
//! the ledger counts is in the metrics of exactly one step.

mod format;
mod steps;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use serde_json::{Value, json};

use self::format::{Agent, FinalMetrics, SCHEMA_VERSION, Step, Trajectory};
use self::steps::StepsBuilder;
use crate::config::Paths;
use crate::i18n::{Message, msg};
use crate::protocol::{Entry, EntryKind, RequestSetup, SubagentRecord, UsageBasis, UsageTotal};
use crate::session::{SessionLog, summary};

const NOTES: &str = "The steps are in the order of time, on every branch. Those with extra.abandoned were taken back \
    by a rewind, and were paid for. Each request to a model is an agent step, and extra.purpose marks one that was no \
    reply. The totals include the subagents. A cost is given in dollars only if it is known and was billed in dollars.";
/// Only a log that has been edited nests its subagents any deeper.
const MAX_DEPTH: usize = 64;

pub fn render(log: &SessionLog, paths: &Paths, warnings: &mut Vec<Message>) -> String {
    let trajectory = Exporter::new(log, paths, warnings).main_trajectory();
    escape_terminal_controls(&format!("{:#}\n", json!(trajectory)))
}

/// Makes the trajectories of one session's agents.
struct Exporter<'a> {
    log: &'a SessionLog,
    paths: &'a Paths,
    warnings: &'a mut Vec<Message>,
    /// If the session is a fork, the entry before which all is copied from another session and was billed there.
    fork: Option<&'a Arc<Entry>>,
    /// The latest record of each subagent.
    subagents: BTreeMap<u32, &'a SubagentRecord>,
    /// The `request` entries that the session's ledger counts, by subagent. The main agent's are under `None`.
    billed: HashMap<Option<u32>, VecDeque<&'a Entry>>,
}

impl<'a> Exporter<'a> {
    fn new(log: &'a SessionLog, paths: &'a Paths, warnings: &'a mut Vec<Message>) -> Self {
        let fork = log.entries().iter().rfind(|entry| entry.kind() == EntryKind::Fork);
        let mut subagents = BTreeMap::new();
        let mut billed = HashMap::<_, VecDeque<&Entry>>::new();
        for entry in log.entries() {
            if let Some(record) = entry.as_subagent() {
                subagents.insert(record.number, record);
            }
            if let Some(request) = entry.as_request()
                && request.basis != UsageBasis::Simulated
                && fork.is_none_or(|fork| fork.id < entry.id)
            {
                let number = request.agent.as_deref().and_then(SubagentRecord::number_in);
                billed.entry(number.filter(|number| subagents.contains_key(number))).or_default().push_back(entry);
            }
        }
        Self { log, paths, warnings, fork, subagents, billed }
    }

    fn main_trajectory(mut self) -> Trajectory {
        let log = self.log;
        let fork = self.fork;
        let summary = summary::from_log(log);
        let is_copied = |entry: &Entry| fork.is_some_and(|fork| entry.id < fork.id);
        let mut trajectory = self.trajectory(None, log.entries(), is_copied, 0);
        trajectory.notes = Some(NOTES);
        trajectory.final_metrics = FinalMetrics::new(summary.spent, trajectory.steps.len());
        trajectory.extra = json!({"title": summary.title, "forked_from": summary.origins.last()});
        trajectory
    }

    fn subagent_trajectory(&mut self, record: &SubagentRecord, depth: usize) -> Trajectory {
        let fork_time = self.fork.map(|fork| fork.time);
        let is_copied = |entry: &Entry| fork_time.is_some_and(|fork_time| entry.time <= fork_time);
        let mut entries = self.read_subagent_log(record);
        if fork_time.is_some() && record.session != self.log.id() {
            // The session that owns the log may have given the subagent more work since the fork.
            entries.retain(|entry| is_copied(entry));
        }
        let mut trajectory = self.trajectory(Some(record.number), &entries, is_copied, depth);
        trajectory.extra = json!({
            "number": record.number,
            "definition": record.definition,
            "task": record.task,
            "state": record.state,
        });
        trajectory
    }

    fn read_subagent_log(&mut self, record: &SubagentRecord) -> Vec<Arc<Entry>> {
        let path = self.paths.subagent_log_file(&record.session, record.number);
        let has_started = record.at.is_some() || self.billed.contains_key(&Some(record.number));
        match SessionLog::read(path, self.warnings) {
            Ok(log) => log.entries().to_vec(),
            Err(error) => {
                if has_started {
                    self.warnings.push(msg!("session-export-subagent-missing", number = record.number, error = error));
                }
                Vec::new()
            }
        }
    }

    /// The trajectory of one agent, with those of the subagents that it started.
    fn trajectory(
        &mut self,
        number: Option<u32>,
        entries: &[Arc<Entry>],
        is_copied: impl Fn(&Entry) -> bool,
        depth: usize,
    ) -> Trajectory {
        let mut children: Vec<&SubagentRecord> = self.subagents.values().copied().collect();
        children.retain(|record| record.under == number && depth < MAX_DEPTH);
        let child_ids = children.iter().map(|record| (record.number, self.trajectory_id(Some(record.number))));
        let child_ids = child_ids.collect();
        let billed = self.billed.remove(&number).unwrap_or_default();
        let mut spent = total_of(&billed);
        let steps: Vec<Step> = StepsBuilder::new(entries, billed, child_ids).build(is_copied);

        let mut subagent_trajectories = Vec::new();
        for record in children {
            let child = self.subagent_trajectory(record, depth + 1);
            spent.add(&child.final_metrics.spent);
            subagent_trajectories.push(child);
        }
        Trajectory {
            schema_version: SCHEMA_VERSION,
            session_id: self.log.id(),
            trajectory_id: self.trajectory_id(number),
            agent: describe_agent(entries),
            notes: None,
            final_metrics: FinalMetrics::new(spent, steps.len()),
            steps,
            subagent_trajectories,
            extra: Value::Null,
        }
    }

    fn trajectory_id(&self, number: Option<u32>) -> String {
        match number {
            Some(number) => format!("{}/agent-{number}", self.log.id()),
            None => self.log.id(),
        }
    }
}

fn total_of(requests: &VecDeque<&Entry>) -> UsageTotal {
    let mut total = UsageTotal::default();
    for entry in requests {
        if let Some(request) = entry.as_request() {
            total.add(&request.tally());
        }
    }
    total
}

/// The model and the tools are the last that the agent had. Each step names its own model.
fn describe_agent(entries: &[Arc<Entry>]) -> Agent {
    let setup: Option<&RequestSetup> = entries.iter().rev().find_map(|entry| entry.as_setup());
    let tools = setup.map(|setup| setup.tools.as_slice()).unwrap_or_default();
    Agent {
        name: env!("CARGO_PKG_NAME"),
        version: env!("CARGO_PKG_VERSION"),
        model_name: setup.map(|setup| setup.model.clone()),
        tool_definitions: tools.iter().map(|tool| json!({"type": "function", "function": tool})).collect(),
    }
}

/// JSON may hold the upper control characters as they are, and a terminal that is shown the file would act on them.
fn escape_terminal_controls(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if character.is_control() && character != '\n' {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}
