//! `cron`: make, list and change this folder's scheduled jobs, and run them in the foreground.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::arguments::Allowances;
use super::{Exit, Failure, answer, bad_usage, print, report, setup, stamp, tell};
use crate::config::{Overrides, Places, Sources};
use crate::protocol::{self, Event, JobCard, JobChange, JobRun, Money};
use crate::schedule::{self, Rights, Schedule, When};
use crate::session::now;
use crate::text::language::sentence;
use crate::text::{format, one_line, sanitize, width};
use crate::worker;

const TEXT_COLUMNS: usize = 100;

#[derive(clap::Args)]
pub struct Cron {
    #[command(subcommand)]
    command: Command,
    /// Report as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Make a job; its mode, rules, model and cap are fixed now
    Add(Box<Add>),
    /// The jobs and their next three runs
    List {
        /// Retired and finished jobs too
        #[arg(long)]
        all: bool,
    },
    /// The latest runs, of one job or of all
    Log {
        id: Option<i64>,
        /// How many to show
        #[arg(long, value_name = "N", default_value_t = 100)]
        last: usize,
    },
    /// Delete a job, and stop its run if it has one; its log stays
    Remove { id: i64 },
    /// Let a job's slots pass
    Pause { id: i64 },
    /// Take up a paused or a retired job again
    #[command(alias = "restore")]
    Resume { id: i64 },
    /// Make a job due at once
    Now { id: i64 },
    /// Fire jobs as they fall due, until stopped
    Run {
        /// Run what is due now, and exit
        #[arg(long)]
        once: bool,
        /// Trust this folder's configuration for this run
        #[arg(long)]
        trust: bool,
    },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("schedule").required(true))]
struct Add {
    #[arg(value_name = "PROMPT", required = true)]
    words: Vec<String>,
    /// Minute, hour, day, month and weekday, as in "0 9 * * 1-5"
    #[arg(long, value_name = "EXPR", group = "schedule")]
    cron: Option<String>,
    /// Such as 30m, 2h or 1d
    #[arg(long, value_name = "LENGTH", group = "schedule")]
    every: Option<String>,
    /// Once: "2027-01-31 09:00", 09:00 or "in 2h"
    #[arg(long, value_name = "TIME", group = "schedule")]
    at: Option<String>,
    /// Such as Asia/Shanghai [default: this system's]
    #[arg(long, value_name = "ZONE", alias = "zone", alias = "timezone")]
    tz: Option<String>,
    #[command(flatten)]
    allowances: Allowances,
}

pub fn run(Cron { command, json }: Cron, sources: Sources) -> Result<Exit, Failure> {
    let places = sources.places.clone();
    let change = |id: i64, change| {
        let mut schedule = Schedule::existing(&places)?.with_context(|| format!("this folder has no job {id}"))?;
        let done = schedule.change(id, change, now())?;
        answer(json, json!({"id": id, "message": done}), &done)
    };
    match command {
        Command::Add(order) => add(&order, sources, json)?,
        Command::List { all } => list(&places, all, json)?,
        Command::Log { id, last } => log(&places, id, last, json)?,
        Command::Remove { id } => change(id, JobChange::Remove)?,
        Command::Pause { id } => change(id, JobChange::Pause)?,
        Command::Resume { id } => change(id, JobChange::Resume)?,
        Command::Now { id } => change(id, JobChange::RunNow)?,
        Command::Run { once, trust } => return serve(sources, once, trust),
    }
    Ok(Exit::Done)
}

fn add(order: &Add, sources: Sources, json: bool) -> Result<(), Failure> {
    let kinds = [&order.cron, &order.every, &order.at].map(Option::as_deref);
    let when = When::parse(kinds, order.tz.as_deref(), now()).map_err(bad_usage)?;
    let overrides = order.allowances.overrides();
    let (cap, wants_demo) = (overrides.max_cost, overrides.demo);
    let (settings, gate, _) = setup::unattended(sources, order.allowances.trust, overrides)?;
    let mut rights = Rights::of(&gate, &settings.model, &settings);
    rights.max_cost = cap.map_or(rights.max_cost, |amount| Money::new(amount, rights.max_cost.currency));
    if settings.model.is_demo() && !wants_demo {
        rights.model = None;
        tell("warning: no model is set up here, so the job will use whichever its runner has");
    } else if settings.model.tariff().is_none() {
        tell(&format!("warning: {} has no known price, so only limits.maxTokens bounds a run", settings.model.name));
    }
    let (mut schedule, prompt) = (Schedule::open(&settings.places)?, order.words.join(" "));
    let card = schedule.add(&settings.secrets.redact(&prompt), &when, &rights, now()).map_err(bad_usage)?;
    Ok(answer(json, card_json(&card), &schedule::confirmation(&card))?)
}

fn list(places: &Places, all: bool, json: bool) -> Result<()> {
    let (mut cards, news) = match Schedule::existing(places)? {
        Some(mut schedule) => (schedule.cards(now())?, schedule.news(false)?),
        None => Default::default(),
    };
    news.iter().for_each(|news| tell(&format!("warning: {news}")));
    cards.retain(|card| all || card.state.is_current());
    let describe = |card: &JobCard| {
        let next = (!card.next.is_empty()).then(|| format!("next  {}", format::times(&card.next)));
        let last = card.last.as_ref().map(|run| format!("last  {}", run_line(run)));
        let facts = [Some(format!("{}, {}; {}", card.state.name(), card.schedule, card.allowance)), next, last];
        let facts: String = facts.iter().flatten().map(|line| format!("\n     {}", sanitize(line))).collect();
        format!("{:<5}{}{facts}", card.id, cut(&card.prompt))
    };
    report(json, &cards, card_json, describe, "this folder has no job; `cron add` makes one")
}

fn log(places: &Places, job: Option<i64>, last: usize, json: bool) -> Result<()> {
    let read = |mut schedule: Schedule| schedule.tidy(now()).and_then(|()| schedule.runs(job, last));
    let runs = Schedule::existing(places)?.map_or(Ok(Vec::new()), read)?;
    report(json, &runs, run_json, |run| format!("job {:<4}{}", run.job, run_line(run)), "nothing has run yet")
}

fn serve(sources: Sources, once: bool, trusted: bool) -> Result<Exit, Failure> {
    let (settings, _, registry) = setup::unattended(sources, trusted, Overrides::default())?;
    Schedule::existing(&settings.places)?;
    if settings.model.is_demo() {
        tell("warning: no model is set up, so jobs that name one are left alone, and the others get the scripted demo");
    }
    let ready = (!once).then(|| {
        format!("Running the jobs of {} until stopped.", settings.places.with_tilde(&settings.places.workspace))
    });
    let (mut front_end, back_end) = protocol::link();
    let show = |event| match event {
        // A service goes on when its log cannot be written.
        Event::Notice(notice) => {
            drop(print(&format!("{}  {}", format::local_time(now()), sanitize(&sentence(&notice)))))
        }
        Event::Warning(warning) => tell(&format!("warning: {warning}")),
        _ => {}
    };
    Ok(setup::until_signal(async |stop| {
        let mut jobs = std::pin::pin!(worker::run_jobs(Arc::new(settings), registry, back_end.events, stop, once));
        // Signals are caught by now, so whoever reads this may send one.
        ready.iter().for_each(|line| tell(line));
        loop {
            tokio::select! {
                () = &mut jobs => break,
                Some(event) = front_end.events.recv() => show(event),
            }
        }
        std::iter::from_fn(|| front_end.events.try_recv().ok()).for_each(show);
        Ok(())
    })?)
}

fn cut(text: &str) -> String {
    width::truncate(&one_line(text), TEXT_COLUMNS).into_owned()
}

fn run_line(run: &JobRun) -> String {
    let took = run.duration_ms.map(|ms| format::duration(Duration::from_millis(ms.unsigned_abs())));
    let parts = [
        Some(format::local_time(run.slot)),
        Some(run.standing()),
        took,
        run.spent.cost_text(),
        Some(cut(&run.message)),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("  ").trim_end().to_owned()
}

fn card_json(card: &JobCard) -> Value {
    json!({
        "id": card.id,
        "prompt": card.prompt,
        "schedule": card.schedule,
        "state": card.state.name(),
        "next": card.next.iter().copied().map(stamp).collect::<Value>(),
        "allowance": card.allowance,
        "last": card.last.as_ref().map(run_json),
    })
}

fn run_json(run: &JobRun) -> Value {
    let mut value = json!({
        "job": run.job,
        "slot": stamp(run.slot),
        "slots": run.slots,
        "outcome": run.outcome.name(),
        "started": stamp(run.started),
        "duration_ms": run.duration_ms,
        "session_id": run.session,
        "message": run.message,
    });
    super::add_cost(&mut value, &run.spent);
    value
}
