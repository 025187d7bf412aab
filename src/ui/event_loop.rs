//! Drain, then draw. A key is drawn at once, the worker's events at a capped rate, and at idle nothing ticks.

use std::io;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tokio::sync::mpsc::{self, Receiver};

use super::app::App;
use super::composer::Composer;
use super::draft_file::DraftFile;
use super::draw::{Canvas, Highlighter, Theme};
use super::effects::{Effect, Farewell};
use super::overlay::{Question, SessionList};
use super::state::State;
use super::status::SPINNER_INTERVAL;
use super::terminal::{Modes, Screen, Suspender, spawn_reader};
use super::{keys, view};
use crate::config::{Colours, Settings};
use crate::platform::{self, SignalKind, signal};
use crate::protocol::{Delivery, Event, FrontEnd};

const FRAME_INTERVAL: Duration = Duration::from_millis(40);
/// Longer than this spent on events would show as a late key.
const DRAIN_BUDGET: Duration = Duration::from_millis(8);
const ASKING: &str = "a question is waiting";

pub struct Start {
    pub theme: Theme,
    pub warnings: Vec<String>,
    pub history: Vec<String>,
    pub prompt: Option<String>,
    pub offer: Option<Offer>,
}

/// A choice of session that has to be made before anything is sent.
pub enum Offer {
    Sessions,
    /// Of the session with this id, which another instance has.
    Fork(String),
}

pub struct Parting {
    /// The session, if there is something in it to continue.
    pub session: Option<String>,
    pub farewell: Farewell,
}

/// Runs until the user quits or `termination` resolves.
pub fn run<F: Future>(
    front_end: FrontEnd,
    settings: &Settings,
    start: Start,
    termination: impl FnOnce() -> io::Result<F>,
) -> Result<Parting> {
    let Start { theme, mut warnings, history, prompt, offer } = start;
    keys::load(&settings.places, &mut warnings);
    let state = State::new(settings.profile(&settings.model), settings.mode);
    let mut app = App::new(state, Composer::new(history), front_end.remote);
    let (draft, left_over) = DraftFile::open(&settings.places);
    if !app.composer.paste_or_chip(&left_over) {
        app.composer.prepend(&left_over);
    }
    match offer {
        Some(Offer::Sessions) => app.open(SessionList::open("")),
        Some(Offer::Fork(id)) => app.open(Question::fork(id)),
        None => {}
    }
    match prompt {
        Some(prompt) if app.overlays.is_empty() => app.send(prompt, Delivery::AfterTurn),
        Some(prompt) => app.composer.prepend(&prompt),
        None => {}
    }

    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        // Signals are caught before the terminal is touched, so none can leave it in raw mode.
        let termination = termination()?;
        let modes = Modes::enter(settings.look.mouse).context("cannot take over the terminal")?;
        if settings.look.theme.is_none() && settings.look.colours != Colours::None {
            modes.ask_for_background()?;
        }
        let (screen, events, last_input) = (Screen::default(), front_end.events, Instant::now());
        let mut session =
            Ui { app, settings, theme, modes, screen, has_focus: true, last_input, draft, events, warnings };
        let farewell = tokio::select! {
            biased;
            _ = termination => Ok(Farewell::Signal),
            outcome = session.serve() => outcome,
        };
        session.save_draft();
        let State { session: id, stored, .. } = &session.app.state;
        Ok(Parting { session: stored.then(|| id.clone()), farewell: farewell? })
    })
}

pub(super) struct Ui<'a> {
    pub app: App,
    pub settings: &'a Settings,
    pub theme: Theme,
    pub modes: Modes,
    pub screen: Screen,
    pub has_focus: bool,
    pub last_input: Instant,
    draft: DraftFile,
    events: Receiver<Event>,
    /// From start-up. They wait for the session to open, which clears the chat.
    warnings: Vec<String>,
}

impl Ui<'_> {
    async fn serve(&mut self) -> Result<Farewell> {
        let (mut inputs, mut suspension) =
            (spawn_reader()?, signal(SignalKind::from_raw(platform::Signal::TSTP.as_raw()))?);
        let mut resizes = signal(SignalKind::window_change())?;
        let (highlight_sender, mut highlights) = mpsc::unbounded_channel();
        let mut highlighter = Highlighter::new(highlight_sender);
        let mut next_frame = Instant::now();
        self.screen.invalidate();
        loop {
            let (now, state) = (Instant::now(), &self.app.state);
            highlighter.streaming = state.turn.is_some() && state.approvals.is_empty();
            let (app, theme) = (&mut self.app, &self.theme);
            self.screen
                .draw(|buffer| view::draw(app, &mut Canvas { buffer, theme, highlighter: &mut highlighter, now }))?;

            if self.draft.due.is_some_and(|due| due <= now) {
                self.save_draft();
            }
            let animation = self.next_animation(now).into_iter().chain(self.draft.due).min();
            // Nothing listens to the worker until the next frame is due, so its deltas cause no wake-ups.
            let from_worker = async {
                tokio::time::sleep_until(next_frame.into()).await;
                tokio::select! {
                    biased;
                    event = self.events.recv() => event.map(Some),
                    Some(result) = highlights.recv() => {
                        highlighter.accept(result);
                        Some(None)
                    }
                    () = tokio::time::sleep_until(animation.unwrap_or(now).into()), if animation.is_some() => Some(None),
                }
            };
            tokio::select! {
                biased;
                batch = inputs.recv() => {
                    let Some(batch) = batch else { return Ok(Farewell::Quit) };
                    for input in batch.into_iter().chain(std::iter::from_fn(|| inputs.try_recv().ok()).flatten()) {
                        match self.app.input(input, Instant::now(), &self.theme) {
                            Some(Effect::Leave(farewell)) => return Ok(farewell),
                            Some(effect) => self.carry_out(effect).unwrap_or_else(|error| self.app.refuse(&format!("{error:#}"))),
                            None => {}
                        }
                    }
                    self.last_input = Instant::now();
                    self.draft.touch(self.app.composer.is_empty(), self.last_input);
                    // Someone who never stops typing must still see the reply.
                    if Instant::now() > next_frame + FRAME_INTERVAL && !self.events.is_empty() {
                        next_frame = self.drain(None);
                    }
                }
                _ = resizes.recv() => self.screen.invalidate(),
                _ = suspension.recv() => self.suspend(Suspender::Signal)?,
                event = from_worker => {
                    let Some(event) = event else { bail!("the agent stopped unexpectedly; --continue reopens the session") };
                    std::iter::from_fn(|| highlights.try_recv().ok()).for_each(|result| highlighter.accept(result));
                    next_frame = self.drain(event);
                }
            }
        }
    }

    /// Returns when the next frame may be drawn.
    fn drain(&mut self, first: Option<Event>) -> Instant {
        let now = Instant::now();
        let queued =
            std::iter::from_fn(|| (now.elapsed() < DRAIN_BUDGET).then(|| self.events.try_recv().ok()).flatten());
        let (mut news, had_question) = (None, !self.app.state.approvals.is_empty());
        for event in first.into_iter().chain(queued) {
            match event {
                Event::TurnEnded(_) => news = Some("the turn has ended"),
                Event::Form(_) => news = Some(ASKING),
                _ => {}
            }
            self.app.event(event, now);
            self.warnings.drain(..).for_each(|warning| self.app.event(Event::Warning(warning), now));
        }
        let has_question = !had_question && !self.app.state.approvals.is_empty();
        has_question.then_some(ASKING).or(news).into_iter().for_each(|news| self.notify(news, now));
        now + FRAME_INTERVAL
    }

    /// While a question is open nothing moves, so nothing ticks. At idle there is one frame, when the cache goes cold.
    fn next_animation(&self, now: Instant) -> Option<Instant> {
        match &self.app.approval {
            Some(dialog) => dialog.wakes_at(now),
            None if self.app.state.turn.is_some() => Some(now + SPINNER_INTERVAL),
            None => self.app.state.warm_for().and_then(|left| now.checked_add(left + SPINNER_INTERVAL)),
        }
    }

    fn save_draft(&mut self) {
        self.draft.save(&self.settings.secrets.redact(&self.app.composer.text()));
    }
}
