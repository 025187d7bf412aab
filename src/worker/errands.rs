//! What can be done or looked up beside a running turn: the schedule, and the logs and changes of other agents.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use crate::config::{Model, Settings};
use crate::policy::Gate;
use crate::protocol::{Event, Finding, JobOrder, Query, Trail, Usage};
use crate::schedule::{self, Rights, Schedule, When};
use crate::session::{self, SessionLog, now};
use crate::text::format;
use crate::tools::Workshop;
use crate::tools::team::Changes;

const RUNS_SHOWN: usize = 500;
const MOST_FILES: usize = 50_000;
const WALK_PATIENCE: Duration = Duration::from_secs(1);

pub fn can_answer(query: &Query) -> bool {
    matches!(
        query,
        Query::Transcript(_)
            | Query::Proposal(_)
            | Query::Schedule
            | Query::Runs(_)
            | Query::Listing(_)
            | Query::LastDream
            | Query::Files
    )
}

pub fn answer(query: &Query, workshop: &Workshop, gate: Arc<Gate>) -> Result<Finding> {
    let places = &workshop.places;
    Ok(match query {
        Query::Transcript(trail) => {
            let path = match trail {
                Trail::Agent { session, number } => places.agent_log(session, *number),
                Trail::Session(id) => session::path_of(places, id),
            };
            let log = path.exists().then(|| SessionLog::read(path, &mut Vec::new())).transpose()?;
            Finding::Transcript(log.map(|log| log.branch().to_vec()).unwrap_or_default())
        }
        Query::Proposal(number) => {
            let record = workshop.team.agent(*number)?;
            let proposal = record.proposal.with_context(|| format!("agent {number} did not work on a copy"))?;
            Finding::Proposal(Changes::of(&proposal, places)?.view(&places.workspace, &workshop.secrets)?.into())
        }
        Query::Schedule => {
            Finding::Schedule(Schedule::existing(places)?.map_or(Ok(Vec::new()), |mut it| it.cards(now()))?.into())
        }
        Query::Runs(job) => Finding::Runs(Schedule::open(places)?.runs(Some(*job), RUNS_SHOWN)?.into()),
        Query::LastDream => Finding::Diff(workshop.knowledge.memories.last_dream()?.into()),
        Query::Files => {
            let mut walk = ignore::WalkBuilder::new(&places.workspace);
            walk.hidden(false)
                .require_git(false)
                .filter_entry(move |entry| entry.file_name() != ".git" && !gate.hides(entry.path()));
            let (started, files) = (Instant::now(), walk.build().flatten().filter(|entry| entry.depth() > 0));
            let files = files.take(MOST_FILES).take_while(|_| started.elapsed() < WALK_PATIENCE);
            Finding::Files(files.map(|entry| workshop.resolver.name(entry.path())).collect())
        }
        _ => bail!("that has to wait for the turn to end"),
    })
}

pub fn carry_out(order: JobOrder, gate: &Gate, model: &Model, settings: &Settings) -> Result<Event> {
    let add = |prompt: &str, when: &When| {
        let rights = Rights::of(gate, model, settings);
        let card = Schedule::open(&settings.places)?.add(&settings.secrets.redact(prompt), when, &rights, now())?;
        let runner = if settings.cron.enabled { "" } else { " Only `cron run` fires it, since cron.enabled is off." };
        anyhow::Ok(format!("{} What would ask is denied.{runner}", schedule::confirmation(&card)))
    };
    match order {
        JobOrder::Add(line) => {
            When::leading(&line, now()).and_then(|(when, prompt)| add(prompt, &when)).map(Event::Notice)
        }
        JobOrder::Change(id, change) => Schedule::open(&settings.places)?.change(id, change, now()).map(Event::Done),
        JobOrder::Later(prompt) => {
            let none =
                || format!("{} has no off-peak hours in the next week; /cron runs a prompt at any time", model.name);
            let tariff = model.tariff().with_context(none)?;
            let hours = tariff.off_peak().with_context(none)?.clone();
            let start = hours.next_from(now()).with_context(none)?;
            let saving = format!(
                "From {} a million tokens in and out cost {} instead of {}, which saves {:.0}%.",
                format::local_time(start),
                tariff.price(&Usage::default(), start).per_million(),
                tariff.list_price().per_million(),
                (1.0 - hours.factor.unwrap_or(1.0)) * 100.0,
            );
            Ok(Event::Notice(format!("{saving}\n{}", add(&prompt, &When::OffPeak { hours })?)))
        }
    }
}
