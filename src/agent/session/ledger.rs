//! A session's money: it books each request, holds the total against the cost caps, and keeps the meter moving.
//!
//! A subagent's ledger books to the main agent's as well, so one budget covers the whole tree of agents.
//! A running branch's ledger writes to the session's log itself, and is held to the caps of the session's ledger.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::agent::SharedServices;
use crate::config::Paths;
use crate::cost::{self, CostBudget, EmbeddingSpend, InFlightFile, UsageStore};
use crate::i18n::{Message, msg};
use crate::process::lock;
use crate::protocol::{
    ContextSize, CostCaps, EntryBody, Event, EventSender, LimitKind, RequestRecord, SubagentRecord, TurnEnd, UsageTotal,
};
use crate::session::{SessionRecorder, now};

/// However many subagents are streaming, they move the main agent's meter no more often than this.
const SUBAGENT_METER_INTERVAL: Duration = Duration::from_millis(50);

pub struct CostLedger {
    recorder: Arc<SessionRecorder>,
    events: EventSender,
    usage_store: Arc<Mutex<UsageStore>>,
    embedding_spend: Arc<EmbeddingSpend>,
    budget: Mutex<CostBudget>,
    meter: Mutex<MeterState>,
    /// Only the main agent's is written, with the requests of all the agents.
    in_flight_file: Mutex<InFlightFile>,
    /// The damaged usage file that the user has been warned of.
    reported_damage: Mutex<Option<PathBuf>>,
    /// For a subagent, the main agent's ledger and the subagent's name in it.
    main: Option<(Arc<CostLedger>, String)>,
    branch: Option<BranchBooking>,
}

/// What ties a running branch's ledger to its session and its race.
struct BranchBooking {
    session: Arc<CostLedger>,
    race: Arc<RaceBudget>,
    name: String,
}

/// Holds all the branches of a race to the cap on one turn, also while the session itself is between turns.
pub struct RaceBudget {
    budget: Mutex<CostBudget>,
    spent: Mutex<UsageTotal>,
}

impl RaceBudget {
    pub fn new(caps: CostCaps) -> Self {
        let budget = CostBudget::new(CostCaps { session: None, day: None, ..caps });
        Self { budget: Mutex::new(budget), spent: Mutex::default() }
    }

    fn check(&self) -> Option<TurnEnd> {
        let spent = lock(&self.spent);
        let message = lock(&self.budget).check([&*spent; 3]).err()?;
        Some(TurnEnd::Braked { brake: LimitKind::Cost, message })
    }
}

/// What the meter shows that is not in the log.
struct MeterState {
    /// The size of the context when it was last counted.
    context: ContextSize,
    /// Today's spending as of the last request, if there is a cap on it.
    day: Option<UsageTotal>,
    /// Estimates for the requests that have not ended, the oldest first.
    in_flight: BTreeMap<u64, RequestRecord>,
    published_at: Instant,
}

impl CostLedger {
    pub fn new(recorder: Arc<SessionRecorder>, services: &SharedServices, caps: CostCaps, events: EventSender) -> Self {
        let meter = MeterState {
            context: ContextSize::default(),
            day: caps.day.map(|_| lock(&services.usage_store).total_today(now())),
            in_flight: BTreeMap::new(),
            published_at: Instant::now(),
        };
        Self {
            in_flight_file: Mutex::new(InFlightFile::new(&services.settings.paths, recorder.id())),
            reported_damage: Mutex::default(),
            recorder,
            events,
            usage_store: services.usage_store.clone(),
            embedding_spend: services.knowledge.embedding_spend.clone(),
            budget: Mutex::new(CostBudget::new(caps)),
            meter: Mutex::new(meter),
            main: None,
            branch: None,
        }
    }

    /// Makes this the ledger of the subagent with this number.
    pub fn booking_to(self, main: Arc<Self>, number: u32) -> Self {
        Self { main: Some((main, SubagentRecord::name_of(Some(number)))), ..self }
    }

    /// Makes this the ledger of the running branch with this number.
    pub fn for_branch(self, session: Arc<Self>, race: Arc<RaceBudget>, number: u32) -> Self {
        Self { branch: Some(BranchBooking { session, race, name: format!("branch {number}") }), ..self }
    }

    /// The ledger whose meter shows this one's requests as well, and the name that they have there.
    fn above(&self) -> Option<(&Self, &str)> {
        let of_subagent = self.main.as_ref().map(|(main, name)| (&**main, &**name));
        of_subagent.or_else(|| self.branch.as_ref().map(|branch| (&*branch.session, &*branch.name)))
    }

    fn all_above(&self) -> impl Iterator<Item = (&Self, &str)> {
        std::iter::successors(self.above(), |&(ledger, _)| ledger.above())
    }

    pub fn session_total(&self) -> UsageTotal {
        self.recorder.usage(|usage| usage.session_total().clone())
    }

    pub fn record_request(&self, record: RequestRecord) -> Result<()> {
        let time = now();
        // The money is spent even if the session's log cannot be written, so the log comes last.
        if let Some((main, name)) = &self.main {
            main.record_request(RequestRecord { agent: Some(name.clone()), weight: None, ..record.clone() })?;
            main.send_meter();
        } else {
            if let Err(error) = lock(&self.usage_store).append(time, self.recorder.id(), &record) {
                self.events.warn(msg!("agent-usage-not-stored", cause = error));
            }
            self.refresh_day_total();
        }
        if let Some(branch) = &self.branch {
            lock(&branch.race.spent).add(&record.tally());
        }
        self.recorder.append_at(EntryBody::Request(record), time)?;
        if let Some(branch) = &self.branch {
            branch.session.refresh_day_total();
            branch.session.send_meter();
        }
        Ok(())
    }

    /// Books the requests that were under way when an instance was killed, and logs those that were this session's.
    pub fn book_killed_requests(&self, paths: &Paths, warnings: &mut Vec<Message>) {
        cost::store_killed_requests(paths, warnings);
        for record in cost::take_unlogged_requests(paths, self.recorder.id()) {
            if let Err(error) = self.recorder.write_with(|log| log.append(EntryBody::Request(record), now())) {
                warnings.push(error.into());
            }
        }
        self.refresh_day_total();
    }

    /// Logs what embedding has cost this session meanwhile. A session in which nothing was said still leaves no file.
    pub fn log_embedding_spend(&self) -> Result<()> {
        if !self.recorder.is_empty() {
            for record in self.embedding_spend.take_unlogged(self.recorder.id()) {
                self.recorder.append(EntryBody::Request(record))?;
            }
        }
        Ok(())
    }

    pub fn begin_turn(&self) {
        self.recorder.begin_turn();
        lock(&self.budget).begin_turn();
    }

    /// Goes on with the last turn. Each cap that it had reached allows as much again.
    pub fn resume_turn(&self) {
        self.recorder.resume_turn();
        let spent = self.spent();
        lock(&self.budget).extend_reached_caps(spent.each_ref());
    }

    /// Says how the turn ends if a cap has been reached, and warns of one that is near.
    pub fn check_caps(&self) -> Option<TurnEnd> {
        if let Some(branch) = &self.branch {
            return branch.race.check().or_else(|| branch.session.check_caps());
        }
        let spent = self.spent();
        self.warn_of_damaged_day_file();
        match lock(&self.budget).check(spent.each_ref()) {
            Ok(warnings) => {
                for warning in warnings {
                    self.events.warn(warning);
                }
                None
            }
            Err(message) => Some(TurnEnd::Braked { brake: LimitKind::Cost, message }),
        }
    }

    fn warn_of_damaged_day_file(&self) {
        let Some(path) = lock(&self.usage_store).damaged_day_file() else { return };
        if lock(&self.reported_damage).replace(path.clone()).as_ref() != Some(&path) {
            self.events.warn(msg!("cost-day-file-damaged", path = path.display()));
        }
    }

    /// No check follows a turn's last request, so its warnings are given by this.
    pub fn warn_of_near_caps(&self) {
        let spent = self.spent();
        for warning in lock(&self.budget).warnings(spent.each_ref()) {
            self.events.warn(warning);
        }
    }

    pub fn refresh_day_total(&self) {
        if let Some(day) = &mut lock(&self.meter).day {
            *day = lock(&self.usage_store).total_today(now());
            lock(&self.budget).reset_if_new_day(now());
        }
    }

    /// What the turn, the session and the day have cost.
    fn spent(&self) -> [UsageTotal; 3] {
        self.refresh_day_total();
        let day = lock(&self.meter).day.clone().unwrap_or_default();
        [self.recorder.usage(|usage| usage.turn_total()), self.session_total(), day]
    }

    /// Counts the context afresh, and sends the meter.
    pub fn publish_meter(&self) {
        let context = self.recorder.snapshot().token_counts().size();
        lock(&self.meter).context = context;
        self.send_meter();
    }

    /// Sends the meter with the context as it was last counted.
    pub fn send_meter(&self) {
        let mut state = lock(&self.meter);
        state.published_at = Instant::now();
        // The speed that is shown is that of this agent's own request.
        let mut own_request = None;
        let mut other_requests = UsageTotal::default();
        for record in state.in_flight.values() {
            if own_request.is_none() && record.agent.is_none() {
                own_request = Some(record);
            } else {
                other_requests.add(&record.tally_so_far());
            }
        }
        let mut meter =
            self.recorder.usage(|usage| usage.meter(state.context, state.day.clone(), own_request, &other_requests));
        for total in self.embedding_spend.unlogged_totals(self.recorder.id()) {
            meter.session.add(&total);
        }
        self.events.send_now(Event::Meter(Box::new(meter)));
    }

    /// Keeps the estimates of all the agents' requests on disk, in case the program is killed.
    fn save_in_flight(&self) {
        match self.above() {
            Some((main, _)) => main.save_in_flight(),
            None => lock(&self.in_flight_file).update(&lock(&self.meter).in_flight, now()),
        }
    }

    pub fn start_request(&self) -> InFlightRequest<'_> {
        static NEXT_KEY: AtomicU64 = AtomicU64::new(0);
        InFlightRequest { ledger: self, key: NEXT_KEY.fetch_add(1, Ordering::Relaxed) }
    }
}

/// Keeps a request's estimated cost on the meter and on disk until it is dropped.
pub struct InFlightRequest<'a> {
    ledger: &'a CostLedger,
    key: u64,
}

impl InFlightRequest<'_> {
    /// Without a `context`, the meter keeps the size that it shows.
    pub fn update(&self, estimate: RequestRecord, context: Option<ContextSize>) {
        for (main, name) in self.ledger.all_above() {
            let mut main_meter = lock(&main.meter);
            main_meter.in_flight.insert(self.key, RequestRecord { agent: Some(name.to_owned()), ..estimate.clone() });
            let is_due = main_meter.published_at.elapsed() >= SUBAGENT_METER_INTERVAL;
            drop(main_meter);
            if is_due {
                main.send_meter();
            }
        }
        let mut meter = lock(&self.ledger.meter);
        meter.in_flight.insert(self.key, estimate);
        meter.context = context.unwrap_or(meter.context);
        drop(meter);
        self.ledger.save_in_flight();
        self.ledger.send_meter();
    }
}

impl Drop for InFlightRequest<'_> {
    fn drop(&mut self) {
        lock(&self.ledger.meter).in_flight.remove(&self.key);
        for (main, _) in self.ledger.all_above() {
            lock(&main.meter).in_flight.remove(&self.key);
        }
        self.ledger.save_in_flight();
    }
}
