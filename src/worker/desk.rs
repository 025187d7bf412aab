//! Answers a command at once, or files it as work for when the agent is free.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::{errands, upkeep};
use crate::agent::{Controls, Opening, Roll, Services};
use crate::config::{Model, Places};
use crate::policy::{Gate, Intent, Resolver, Verdict};
use crate::protocol::{Access, Command, Event, Finding, Image, Outgoing, Query, SessionCommand};
use crate::session::history;
use crate::tools::{Workshop, blocking, image};

pub type Backlog = VecDeque<Work>;

/// What needs the agent to itself.
pub enum Work {
    Turn(Opening, CancellationToken),
    Answer(Query),
    Session(SessionCommand, CancellationToken),
}

pub struct Desk {
    pub services: Services,
    pub controls: Arc<Controls>,
    pub workshop: Arc<Workshop>,
    pub roll: Arc<Roll>,
    /// The scheduler's.
    pub wake: Arc<Notify>,
    /// The token of the turn in progress.
    pub running: Option<CancellationToken>,
}

impl Desk {
    pub async fn handle(&self, command: Command, cancel: CancellationToken, backlog: &mut Backlog) {
        // A turn that is winding down after Esc takes nothing more.
        let busy = self.running.as_ref().is_some_and(|turn| !turn.is_cancelled());
        let events = &self.services.events;
        match command {
            Command::Send(Outgoing { text, delivery }) => {
                let text = self.workshop.secrets.redact(&text).into_owned();
                if self.controls.attended {
                    // If the disk is failing, the session log is about to say so.
                    let _ = history::remember(&self.services.settings.places, &text);
                }
                if busy {
                    self.controls.hold(Outgoing { text, delivery }, cancel);
                    events.send(self.controls.waiting_event()).await;
                } else {
                    backlog.push_back(Work::Turn(Opening::Message(text), cancel));
                }
            }
            Command::Resume if busy => {}
            Command::Resume => backlog.push_back(Work::Turn(Opening::Resume, cancel)),
            Command::Ask(query) if errands::can_answer(&query) => {
                let (services, workshop, gate) = (self.services.clone(), self.workshop.clone(), self.controls.gate());
                tokio::spawn(async move {
                    let finding = match query.clone() {
                        Query::Listing(topic) => {
                            upkeep::list(topic, &services, gate).await.map(|it| Finding::Listing(it.into()))
                        }
                        query => blocking(move || errands::answer(&query, &workshop, gate)).await,
                    };
                    services
                        .events
                        .send(Event::Found(
                            query,
                            finding.unwrap_or_else(|error| Finding::Failed(format!("{error:#}"))),
                        ))
                        .await;
                });
            }
            Command::Tend(order) => {
                let (services, gate) = (self.services.clone(), self.controls.gate());
                tokio::spawn(async move {
                    let outcome = upkeep::carry_out(order, &services, gate).await;
                    services
                        .events
                        .send(outcome.map_or_else(|error| Event::Refused(format!("{error:#}")), Event::Done))
                        .await;
                });
            }
            Command::Schedule(order) => {
                let (gate, Services { line, settings, .. }) = (self.controls.gate(), self.services.clone());
                let outcome = blocking(move || errands::carry_out(order, &gate, &line.model, &settings)).await;
                events.send(outcome.unwrap_or_else(|error| Event::Refused(format!("{error:#}")))).await;
                events.send(Event::Changed).await;
                self.wake.notify_one();
            }
            Command::TellAgent(number, text) => {
                let text = self.workshop.secrets.redact(&text).into_owned();
                if !self.roll.tell(number, &text, events).await {
                    backlog.push_back(Work::Turn(Opening::FollowUp(number, text), cancel));
                    if busy {
                        events.send(Event::Done(format!("Agent {number} gets it once this turn has ended"))).await;
                    }
                }
            }
            Command::FillForm(id, answer) => self.services.extensions.servers.forms.answer(id, answer),
            Command::StopAgent(number) => self.roll.stop(number),
            Command::Ask(query) => backlog.push_back(Work::Answer(query)),
            Command::Session(command) => backlog.push_back(Work::Session(command, cancel)),
            Command::Withdraw => drop(self.return_newest().await),
            Command::Answer(id, answer) => self.controls.answer(id, answer),
            Command::Attach(None) => {
                self.controls.take_images();
                events.send(self.controls.attach([])).await;
            }
            Command::Attach(Some(path)) => {
                let image = attachment(
                    &path,
                    &self.services.line.model,
                    &self.services.settings.places,
                    &self.controls.gate(),
                    &self.workshop.outputs,
                );
                events
                    .send(image.map_or_else(
                        |error| Event::Refused(format!("{error:#}")),
                        |image| self.controls.attach([image]),
                    ))
                    .await;
            }
            Command::StopJob(number) => self.workshop.jobs.stop(number),
            Command::SetMode(mode) => {
                self.controls.set_mode(mode);
                events.send(Event::Mode(mode)).await;
            }
        }
    }

    pub async fn return_all_waiting(&self) {
        while self.return_newest().await {}
    }

    async fn return_newest(&self) -> bool {
        let Some(message) = self.controls.take_newest() else { return false };
        self.services.events.send(self.controls.waiting_event()).await;
        self.services.events.send(Event::Returned(message.text)).await;
        true
    }
}

/// `path` may be quoted or escaped, as a terminal writes a file that is dropped on it.
pub fn attachment(path: &str, model: &Model, places: &Places, gate: &Gate, outputs: &Path) -> Result<Image> {
    ensure!(model.takes_images(), "{} is not known to take images; if it does, set `model.images`", model.name);
    let as_typed = places.absolute(path);
    let unquoted = || places.absolute(&path.trim_matches(['"', '\'']).replace("\\ ", " "));
    let target = Resolver::new(places).resolve_path(&if as_typed.exists() { as_typed } else { unquoted() })?;
    // The user named it, so what would only ask is answered.
    let ruling = gate.judge(&Intent::of("read_file", Access::Read).on(&target));
    ensure!(ruling.verdict != Verdict::Deny, "{} cannot be attached: {}", target.name, ruling.reason);
    image::import(target.path(), outputs)
}
