//! `cron`: the model's way to the folder's scheduled jobs. A job outlives the session, so making one always asks.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::registry::Arguments;
use super::{Action, Output, Run, Running, Workshop, blocking};
use crate::policy::Verdict;
use crate::protocol::{Access, Event, JobCard, JobChange, Preview};
use crate::schedule::{self, Rights, Schedule, When};
use crate::session::now;
use crate::text::{format, one_line, width};

const PROMPT_COLUMNS: usize = 200;
const WHO_RUNS_IT: &str = "Jobs fire while this program or `deepthink-tui cron run` is open in this folder.";

#[derive(Deserialize)]
struct Asked {
    action: Verb,
    #[serde(default)]
    prompt: String,
    cron: Option<String>,
    every: Option<String>,
    at: Option<String>,
    zone: Option<String>,
    id: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verb {
    Add,
    List,
    Pause,
    Resume,
    Remove,
}

enum Order {
    Add(String, When),
    List,
    Change(i64, JobChange, &'static str),
}

pub fn prepare(arguments: Arguments, _: &Workshop) -> Result<Box<dyn Action>> {
    let asked: Asked = arguments.parse()?;
    let change = |change, verb| asked.id.map(|id| Order::Change(id, change, verb)).context("give the job's id");
    Ok(Box::new(match asked.action {
        Verb::Add => {
            ensure!(!asked.prompt.trim().is_empty(), "a job needs a prompt");
            let kinds = [&asked.cron, &asked.every, &asked.at].map(Option::as_deref);
            Order::Add(asked.prompt.clone(), When::parse(kinds, asked.zone.as_deref(), now())?)
        }
        Verb::List => Order::List,
        Verb::Pause => change(JobChange::Pause, "pause")?,
        Verb::Resume => change(JobChange::Resume, "resume")?,
        Verb::Remove => change(JobChange::Remove, "remove")?,
    }))
}

impl Action for Order {
    fn access(&self) -> Option<Access> {
        matches!(self, Self::List).then_some(Access::Read)
    }

    fn name(&self) -> Option<&str> {
        Some(match self {
            Self::Add(..) => "add",
            Self::List => "list",
            Self::Change(.., verb) => verb,
        })
    }

    fn usual(&self) -> Option<(Verdict, &str)> {
        match self {
            Self::List => None,
            Self::Add(..) => Some((Verdict::Ask, "it will run unattended, with this session's mode and rules")),
            Self::Change(_, JobChange::Pause, _) => Some((Verdict::Routine, "it pauses a scheduled job")),
            Self::Change(..) => Some((Verdict::Ask, "it changes what runs unattended")),
        }
    }

    fn preview(&mut self, workshop: &Workshop) -> Result<Preview> {
        let source = match self {
            Self::Add(prompt, when) => {
                let next: Vec<_> = std::iter::successors(when.first(now()), |slot| when.after(*slot)).take(3).collect();
                format!("Runs {}\nNext: {}\n\n{prompt}", when.describe(), format::times(&next))
            }
            Self::List => return Ok(Preview::None),
            Self::Change(id, _, verb) => {
                let card = cards(workshop)?.into_iter().find(|card| card.id == *id);
                format!("{verb} {}", line(&card.with_context(|| format!("this folder has no job {id}"))?))
            }
        };
        Ok(Preview::Code { language: "text", source })
    }

    fn run(self: Box<Self>, run: Run) -> Running {
        Box::pin(async move {
            let events = run.events.clone();
            let text = blocking(move || self.carry_out(&run)).await?;
            events.send(Event::Changed).await;
            Ok(Output::ok(text))
        })
    }
}

impl Order {
    fn carry_out(self, run: &Run) -> Result<String> {
        let Workshop { places, settings, secrets, .. } = &*run.workshop;
        match self {
            Self::Add(prompt, when) => {
                let rights = Rights::of(&run.gate, &run.model, settings);
                let card = Schedule::open(places)?.add(&secrets.redact(&prompt), &when, &rights, now())?;
                Ok(format!("{} {WHO_RUNS_IT}", schedule::confirmation(&card)))
            }
            Self::List => {
                let lines: Vec<_> =
                    cards(&run.workshop)?.iter().filter(|card| card.state.is_current()).map(line).collect();
                Ok(if lines.is_empty() { "This folder has no job.".to_owned() } else { lines.join("\n") })
            }
            Self::Change(id, change, _) => Schedule::open(places)?.change(id, change, now()),
        }
    }
}

fn cards(workshop: &Workshop) -> Result<Vec<JobCard>> {
    Schedule::existing(&workshop.places)?.map_or(Ok(Vec::new()), |mut schedule| schedule.cards(now()))
}

fn line(card: &JobCard) -> String {
    let last = card.last.as_ref().map(|run| format!("; last run {}", run.outcome.name())).unwrap_or_default();
    let next = card.next.first().map(|next| format!("; next {}", format::times(&[*next]))).unwrap_or_default();
    let prompt = one_line(&card.prompt);
    let prompt = width::truncate(&prompt, PROMPT_COLUMNS);
    format!("{}. [{}, {}{next}{last}; {}] {prompt}", card.id, card.state.name(), card.schedule, card.allowance)
}
