//! The turn loop: think, act, observe. It knows no wire format, no vendor and no screen.

mod admission;
mod attempt;
mod audit;
mod brakes;
mod checkpointing;
mod child;
mod controls;
mod crew;
mod draft;
mod explain;
mod fit;
mod gather;
mod goal;
mod hooking;
mod inspect;
mod instructions;
mod intervene;
mod journal;
mod loops;
mod mentions;
mod models;
mod own_command;
mod pacer;
mod pipeline;
mod recall;
mod rewind;
mod skills;
mod summary;
mod think;
mod toolset;
mod turn;
mod xray;

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use anyhow::Result;

pub use controls::Controls;
pub use crew::Roll;
pub use turn::Opening;

use self::brakes::Brakes;
use self::checkpointing::Site;
use self::child::Post;
use self::journal::Journal;
use self::pacer::Pacer;
use crate::config::{Limits, MemoryMode, Model, Places, Settings};
use crate::cost::Book;
use crate::extension::Extensions;
use crate::hooks::Hooks;
use crate::knowledge::Knowledge;
use crate::protocol::{Body, Event, Events, Label, ModelChoice, Note, Opened};
use crate::provider::Line;
use crate::session::{self, SessionLog};
use crate::tools::team::Team;
use crate::tools::{Registry, Workshop};

/// What outlives a session.
#[derive(Clone)]
pub struct Services {
    pub settings: Arc<Settings>,
    /// As in the settings, unless a job or a subagent has its own.
    limits: Limits,
    pub extensions: Arc<Extensions>,
    pub knowledge: Knowledge,
    /// The model that turns begin on, and how the user picked it if that was here.
    pub line: Line,
    choice: Option<ModelChoice>,
    side_line: Option<Line>,
    registry: Arc<Registry>,
    pacer: Arc<Mutex<Pacer>>,
    book: Arc<Mutex<Book>>,
    pub events: Events,
}

impl Services {
    pub fn new(settings: Arc<Settings>, registry: Registry, events: Events, warnings: &mut Vec<String>) -> Self {
        Self {
            limits: settings.limits,
            extensions: Arc::new(Extensions::load(&settings, warnings)),
            knowledge: Knowledge::new(settings.clone()),
            line: Line::to(settings.model.clone(), &settings.places),
            choice: None,
            side_line: settings.side_model.clone().map(|model| Line::to(model, &settings.places)),
            registry: offered(registry, &settings),
            pacer: Arc::new(Mutex::new(Pacer::new(settings.limits.requests_per_minute))),
            book: Arc::new(Mutex::new(Book::new(&settings.places))),
            settings,
            events,
        }
    }

    /// For another conversation, under the same pacer and book.
    pub fn apart(&self, model: Arc<Model>, registry: Registry, limits: Limits, events: Events) -> Self {
        let line = if Arc::ptr_eq(&model, &self.line.model) {
            self.line.sibling()
        } else {
            Line::to(model, &self.settings.places)
        };
        let side_line = self.side_line.as_ref().map(Line::sibling);
        Self {
            line,
            side_line,
            choice: None,
            registry: offered(registry, &self.settings),
            limits,
            events,
            ..self.clone()
        }
    }

    /// For another conversation with the same model, tools and limits.
    pub fn beside(&self, events: Events) -> Self {
        self.apart(self.line.model.clone(), Registry::clone(&self.registry), self.limits, events)
    }

    pub fn offers(&self, tool: &str) -> bool {
        self.registry.has(tool)
    }

    pub fn with_only(self, tools: &'static [&str]) -> Self {
        Self { registry: Arc::new(self.registry.narrowed(move |name, _| tools.contains(&name))), ..self }
    }

    fn workshop(&self, places: Places, team: Arc<Team>, agent: Option<u32>) -> Workshop {
        Workshop::new(
            &self.settings,
            self.extensions.clone(),
            self.knowledge.clone(),
            places,
            team,
            agent,
            self.events.clone(),
        )
    }

    /// Deletes whatever the providers keep for us.
    pub async fn close(&self) {
        for line in std::iter::once(&self.line).chain(&self.side_line) {
            line.provider.close().await;
        }
    }
}

fn offered(registry: Registry, settings: &Settings) -> Arc<Registry> {
    let (has_teams, has_memory) = (settings.subagents.max_depth > 0, settings.memory.mode != MemoryMode::Off);
    Arc::new(
        registry.narrowed(move |name, _| (has_teams || !crew::is_for_teams(name)) && (has_memory || name != "memory")),
    )
}

/// One conversation and the means to continue it.
pub struct Agent {
    pub services: Services,
    journal: Journal,
    site: Site,
    pub roll: Arc<Roll>,
    /// `None` for the main agent.
    post: Option<Post>,
    pub workshop: Arc<Workshop>,
    pub controls: Arc<Controls>,
    /// The model that is answering, which in a turn may be a fallback.
    line: Line,
    /// A model, and the smaller window that its server said it has.
    stated_window: Option<(String, u64)>,
    /// In a row.
    summary_failures: u32,
    warned_of: HashSet<String>,
    /// From the list, because a provider refused them.
    withheld_tools: HashSet<String>,
    hooks: Hooks,
    /// How the session came to be open, until its hooks have been told.
    pub unannounced_start: Option<&'static str>,
    /// From hooks and the user's own commands, for the next request.
    pending_notes: Vec<Note>,
}

impl Agent {
    pub fn new(services: Services, log: SessionLog, controls: Controls, warnings: &mut Vec<String>) -> Self {
        let (settings, places) = (&services.settings, &services.settings.places);
        let (team, inbox) = Team::new(log.id(), &settings.sandbox.kind);
        let workshop = services.workshop(places.clone(), team, None);
        let hooks = Hooks::new(settings, workshop.launcher.clone(), log.id(), log.path().to_owned(), warnings);
        let (site, roll) =
            (Site::new(places, settings.checkpoints, &log.id()), Arc::new(Roll::new(settings.subagents)));
        let start = if log.entries().is_empty() { "startup" } else { "resume" };
        let journal = Journal::new(log, &services, Arc::new(workshop), Some(inbox));
        Self {
            unannounced_start: Some(start),
            ..Self::assemble(services, journal, Arc::new(controls), hooks, site, roll)
        }
    }

    fn assemble(
        services: Services,
        journal: Journal,
        controls: Arc<Controls>,
        hooks: Hooks,
        site: Site,
        roll: Arc<Roll>,
    ) -> Self {
        Self {
            line: services.line.clone(),
            stated_window: None,
            summary_failures: 0,
            warned_of: HashSet::new(),
            withheld_tools: HashSet::new(),
            unannounced_start: None,
            pending_notes: Vec::new(),
            workshop: journal.workshop.clone(),
            post: None,
            services,
            journal,
            controls,
            hooks,
            site,
            roll,
        }
    }

    /// Tells the front end all that it needs to show this session.
    pub async fn announce(&mut self) {
        let opened = Opened { session: self.journal.log().id(), entries: self.journal.branch().to_vec() };
        self.services.events.send(Event::Opened(Box::new(opened))).await;
        self.services.events.send(Event::Mode(self.controls.mode())).await;
        self.services.events.send(Event::Sandboxed(self.workshop.launcher.sandbox.is_some())).await;
        self.services.events.send(self.controls.attach([])).await;
        self.announce_branch().await;
        self.journal.publish_meter().await;
    }

    /// Between turns, while an ingest is spending.
    pub async fn show_tab(&mut self) {
        self.journal.count_the_day();
        self.journal.publish_meter().await;
    }

    /// Ends what the session has left running.
    pub async fn close(&mut self, reason: &str) {
        // It is in the book even so.
        let _ = self.journal.settle_tab().await;
        self.end_hooks(reason).await;
        self.workshop.jobs.stop_all().await;
        self.services.close().await;
    }

    async fn announce_branch(&self) {
        if self.log().entries().len() > self.journal.branch().len() {
            let siblings = session::siblings(&self.outline());
            self.services.events.send(Event::Branch(siblings.map(|(all, which)| (which + 1, all.len())))).await;
        }
    }

    fn brakes(&self) -> Brakes {
        Brakes::new(self.services.limits, self.journal.ledger.session())
    }

    async fn warn_once(&mut self, topic: &str, warning: String) {
        if self.warned_of.insert(topic.to_owned()) {
            self.services.events.send(Event::Warning(warning)).await;
        }
    }

    pub async fn label(&mut self, label: Label) -> Result<()> {
        self.journal.record(Body::Label(label)).await.map(drop)
    }

    pub fn rename(&mut self, title: &str) -> Result<()> {
        self.journal.write_with(|log| session::rename(log, title))
    }
}
