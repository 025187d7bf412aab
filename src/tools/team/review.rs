//! `subagent`: what a parent can do with an agent that has ended. Read its steps, or settle its proposal.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::Changes;
use crate::policy::{Target, Verdict};
use crate::protocol::{Access, AgentRecord, AgentState, ExportFormat, Fate, Preview, Settlement};
use crate::session::{SessionLog, export};
use crate::text::format;
use crate::tools::registry::Arguments;
use crate::tools::{Action, Output, Run, Running, Workshop, blocking};

const MOST_NAMED: usize = 20;

#[derive(Deserialize)]
struct Asked {
    action: Verb,
    number: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verb {
    Read,
    Apply,
    Force,
    Discard,
}

struct Read(AgentRecord);

struct Settle {
    record: AgentRecord,
    settlement: Settlement,
    changes: Changes,
    targets: Vec<Target>,
}

pub fn prepare(arguments: Arguments, workshop: &Workshop) -> Result<Box<dyn Action>> {
    let Asked { action, number } = arguments.parse()?;
    let record = workshop.team.agent(number)?;
    let settlement = match action {
        Verb::Read => return Ok(Box::new(Read(record))),
        Verb::Apply => Settlement::Apply,
        Verb::Force => Settlement::Force,
        Verb::Discard => Settlement::Discard,
    };
    ensure!(workshop.agent.is_none() || record.under == workshop.agent, "agent {number} is not one of yours");
    settle(number, settlement, workshop)
}

pub fn settle(number: u32, settlement: Settlement, workshop: &Workshop) -> Result<Box<dyn Action>> {
    let record = workshop.team.agent(number)?;
    ensure!(!record.state.is_live(), "agent {number} is still at work");
    ensure!(
        record.state != AgentState::CutOff || record.proposal.is_none(),
        "agent {number} was cut off; follow it up to get its changes"
    );
    let proposal = record.open_proposal().with_context(|| format!("agent {number} has no changes waiting"))?;
    let paths = proposal.paths.iter().filter(|_| settlement != Settlement::Discard);
    let targets = paths.map(|path| workshop.resolver.resolve_path(&workshop.places.workspace.join(path)));
    let (targets, changes) = (targets.collect::<Result<_>>()?, Changes::of(proposal, &workshop.places)?);
    Ok(Box::new(Settle { record, settlement, changes, targets }))
}

impl Action for Read {
    fn run(self: Box<Self>, run: Run) -> Running {
        Box::pin(run.read_blocking(move |run| {
            let path = run.workshop.places.agent_log(&self.0.session, self.0.number);
            Ok(Output::ok(export::render(&SessionLog::read(path, &mut Vec::new())?, ExportFormat::Markdown)))
        }))
    }
}

impl Action for Settle {
    fn access(&self) -> Option<Access> {
        (self.settlement != Settlement::Discard).then_some(Access::Write)
    }

    fn writes(&self) -> &[Target] {
        &self.targets
    }

    fn usual(&self) -> Option<(Verdict, &str)> {
        Some((Verdict::Allow, "its files decide"))
    }

    fn preview(&mut self, workshop: &Workshop) -> Result<Preview> {
        Ok(Preview::Code { language: "diff", source: self.changes.patch(&workshop.secrets) })
    }

    fn run(self: Box<Self>, run: Run) -> Running {
        Box::pin(async move {
            let Self { mut record, settlement, changes, .. } = *self;
            let (fate, text) = if settlement == Settlement::Discard {
                (Fate::Discarded, format!("Discarded the changes of agent {}.", record.number))
            } else {
                let workspace = run.workshop.places.workspace.clone();
                let marked = blocking(move || changes.apply(&workspace, settlement == Settlement::Force)).await?;
                let names = record
                    .proposal
                    .iter()
                    .map(|it| format::some_of(it.paths.iter().map(|path| path.display().to_string()), MOST_NAMED))
                    .collect::<String>();
                let marked: String = marked.iter().map(|conflict| format!("\nConflict in {conflict}")).collect();
                (Fate::Applied, format!("Applied the changes of agent {}: {names}.{marked}", record.number))
            };
            record.proposal.iter_mut().for_each(|proposal| proposal.fate = Some(fate));
            run.workshop.team.update(record);
            Ok(Output::ok(text))
        })
    }
}
