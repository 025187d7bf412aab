//! The one way into the log: redact, append, update what is derived from it, and tell the front end.

mod caps;

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::Value;
use tokio::sync::mpsc::UnboundedReceiver;

use super::Services;
use super::brakes::Brakes;
use crate::config::Model;
use crate::context::{Calibration, Sheet};
use crate::cost::{Book, Budget, Ledger};
use crate::protocol::{AgentRecord, Body, ContextSize, Entry, Event, Events, RequestRecord, Tally};
use crate::session::{SessionLog, now};
use crate::text::redact::Secrets;
use crate::tools::team::Report;
use crate::tools::{Workshop, lock};

/// However many subagents are streaming, the session's meter is sent no more often than this.
const METER_INTERVAL: Duration = Duration::from_millis(50);

pub struct Journal {
    log: SessionLog,
    pub ledger: Ledger,
    pub calibration: Calibration,
    /// The model that the calibration is for.
    model: String,
    budget: Budget,
    book: Arc<Mutex<Book>>,
    /// Today's spending as of the last request, if there is a cap on it.
    day: Option<Tally>,
    pub workshop: Arc<Workshop>,
    events: Events,
    /// Only the main agent has one. A subagent reports its spending and its files there.
    inbox: Option<UnboundedReceiver<Report>>,
    /// By subagent.
    in_flight: HashMap<u32, Tally>,
}

impl Journal {
    pub fn new(
        log: SessionLog,
        services: &Services,
        workshop: Arc<Workshop>,
        inbox: Option<UnboundedReceiver<Report>>,
    ) -> Self {
        let (ledger, calibration, events) = (Ledger::default(), Calibration::default(), services.events.clone());
        let (caps, book) =
            (if inbox.is_some() { services.limits.caps } else { Default::default() }, services.book.clone());
        let day = caps.day.map(|_| lock(&book).today(now()));
        let mut journal = Self {
            log,
            ledger,
            calibration,
            model: String::new(),
            budget: Budget::new(caps),
            book,
            day,
            workshop,
            events,
            inbox,
            in_flight: HashMap::new(),
        };
        journal.count_again(&services.line.model);
        journal.follow_branch();
        journal
    }

    /// Money spent on any branch stays spent.
    pub fn count_again(&mut self, model: &Model) {
        self.ledger = Ledger::new(model.is_demo());
        self.model.clone_from(&model.name);
        self.calibration = Calibration::of_branch(self.log.branch(), &self.model);
        self.log.entries().iter().for_each(|entry| self.ledger.observe(entry));
    }

    /// For entries that cost nothing and are written by a lower layer. They may move the current position.
    pub fn write_with<T>(&mut self, write: impl FnOnce(&mut SessionLog) -> T) -> T {
        let written = self.log.entries().len();
        let outcome = write(&mut self.log);
        self.log.entries()[written..].iter().for_each(|entry| self.ledger.observe(entry));
        self.follow_branch();
        outcome
    }

    fn follow_branch(&mut self) {
        self.calibration = Calibration::of_branch(self.log.branch(), &self.model);
        if self.inbox.is_some() {
            self.workshop.team.follow(&self.log);
        }
        self.workshop.forget_seen();
        self.log.branch().iter().for_each(|entry| note_seen(&self.workshop, entry));
    }

    pub fn log(&self) -> &SessionLog {
        &self.log
    }

    pub fn branch(&self) -> &[Arc<Entry>] {
        self.log.branch()
    }

    pub async fn record(&mut self, body: Body) -> Result<Arc<Entry>> {
        let (body, time) = (self.redacted(body)?, now());
        if let Body::Request(record) = &body {
            self.post(time, record).await;
            if record.model == self.model {
                self.calibration.observe(record);
            }
        }
        self.append(body, time).await
    }

    /// Logs what the tab has booked to this session. One in which nothing was said still leaves no file.
    pub async fn settle_tab(&mut self) -> Result<()> {
        if !self.log.entries().is_empty() {
            for record in self.workshop.knowledge.tab.settle(&self.log.id()) {
                self.append(Body::Request(record), now()).await?;
            }
        }
        Ok(())
    }

    async fn append(&mut self, body: Body, time: i64) -> Result<Arc<Entry>> {
        let entry = self.log.append(body, time)?;
        self.ledger.observe(&entry);
        note_seen(&self.workshop, &entry);
        self.inbox.iter().for_each(|_| self.workshop.team.set_last_entry(entry.id));
        self.events.send(Event::Entry(entry.clone())).await;
        Ok(entry)
    }

    /// Sees to the team's reports until `work` is done.
    pub async fn attend<T>(&mut self, work: impl Future<Output = T>, brakes: &Brakes) -> Result<T> {
        let (mut work, mut context, mut published) = (pin!(work), None, Instant::now());
        let mut outcome = None;
        loop {
            let Some(inbox) = &mut self.inbox else { return Ok(work.await) };
            let report = match (inbox.try_recv(), outcome.take()) {
                (Ok(report), done) => {
                    outcome = done;
                    report
                }
                (Err(_), Some(done)) => return Ok(done),
                (Err(_), None) => tokio::select! {
                    biased;
                    Some(report) = inbox.recv() => report,
                    done = &mut work => {
                        outcome = Some(done);
                        continue;
                    }
                },
            };
            let is_due = match &report {
                Report::Entry(body, _) => matches!(**body, Body::Request(_)),
                Report::InFlight(..) => published.elapsed() >= METER_INTERVAL,
                Report::Clearance(_) => false,
            };
            self.take(report, brakes).await?;
            if is_due {
                self.publish(*context.get_or_insert_with(|| self.sheet().size()), None).await;
                published = Instant::now();
            }
        }
    }

    /// An agent that has been stopped meanwhile no longer waits for its answer.
    async fn take(&mut self, report: Report, brakes: &Brakes) -> Result<()> {
        match report {
            Report::Entry(body, logged) => _ = self.record(*body).await.map(|_| logged.send(()))?,
            Report::Clearance(answer) => _ = answer.send(self.check_limits(brakes).await),
            Report::InFlight(agent, tally) => _ = self.in_flight.insert(agent, tally),
        }
        Ok(())
    }

    pub fn redacted(&self, body: Body) -> Result<Body> {
        if self.workshop.secrets.is_empty() {
            return Ok(body);
        }
        let mut value = serde_json::to_value(&body)?;
        Ok(if redact(&mut value, &self.workshop.secrets) { serde_json::from_value(value)? } else { body })
    }

    /// The money is spent even if the session's log cannot be written.
    async fn post(&mut self, time: i64, record: &RequestRecord) {
        if let Some(number) = self.workshop.agent {
            let agent = Some(AgentRecord::name_of(Some(number)));
            self.workshop.team.report(Report::InFlight(number, Tally::default()));
            self.workshop.team.log(Body::Request(RequestRecord { agent, weight: None, ..record.clone() }));
            return;
        }
        let posted = lock(&self.book).post(time, &self.log.id(), record);
        if let Err(error) = posted {
            self.events
                .send(Event::Warning(format!("this request is missing from `usage` and the day's cap: {error}")))
                .await;
        }
        self.count_the_day();
    }

    pub fn sheet(&self) -> Sheet<'_> {
        Sheet::of(self.branch(), self.calibration)
    }

    pub async fn publish_meter(&self) {
        self.publish(self.sheet().size(), None).await;
    }

    pub async fn publish(&self, context: ContextSize, in_flight: Option<&RequestRecord>) {
        if let Some((number, record)) = self.workshop.agent.zip(in_flight) {
            self.workshop.team.report(Report::InFlight(number, record.tally()));
        }
        let mut others = Tally::default();
        self.in_flight.values().for_each(|tally| others.add(tally));
        let mut meter = self.ledger.meter(context, self.day.clone(), in_flight, &others);
        self.workshop.knowledge.tab.owed_by(&self.log.id()).iter().for_each(|tally| meter.session.add(tally));
        self.events.send(Event::Meter(Box::new(meter))).await;
    }

    /// Makes the turn safe from a power cut, without making anyone wait for the disk, and lets go of its text.
    pub fn flush(&self) {
        self.log.release_text();
        if let Some(file) = self.log.flusher() {
            tokio::task::spawn_blocking(move || file.sync_data());
        }
    }
}

fn note_seen(workshop: &Workshop, entry: &Entry) {
    if let Body::ToolResult(result) = &entry.body
        && let Some(file) = &result.detail.seen
    {
        workshop.note_seen(file);
    }
}

/// Returns whether anything was hidden.
fn redact(value: &mut Value, secrets: &Secrets) -> bool {
    match value {
        Value::String(text) if secrets.found_in(text) => {
            *text = secrets.redact(text).into_owned();
            true
        }
        Value::Array(items) => items.iter_mut().fold(false, |any, item| any | redact(item, secrets)),
        Value::Object(fields) => fields.values_mut().fold(false, |any, field| any | redact(field, secrets)),
        _ => false,
    }
}
