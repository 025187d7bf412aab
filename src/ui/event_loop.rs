//! Starts the screen and runs its loop. A key and the reply to it are drawn at once, the worker's other events at a
//! capped frame rate, and nothing wakes the loop while it is idle.

use std::io;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use crossterm::event::KeyCode;
use tokio::sync::mpsc;

use super::app::App;
use super::composer::Composer;
use super::draft_file::DraftFile;
use super::draw::{Canvas, Highlighter, Theme};
use super::effects::{TerminalHost, UiExitReason};
use super::host::{NextPhase, ScreenHost};
use super::input::InputRouter;
use super::overlay::{SessionPicker, SetupDialog};
use super::state::UiState;
use super::status::SPINNER_INTERVAL;
use super::terminal::{TerminalInput, join_pasted_lines};
use super::{commands, keys, view};
use crate::config::{Settings, TERMINAL_VARIABLES};
use crate::i18n::{Message, MessageId, id, msg};
use crate::platform::{self, Connection, TerminationSignals, WatchedConnection};
use crate::protocol::{
    AttachRequest, ClientMessage, Event, FrontEndChannels, MessageDelivery, RacePlan, ScreenLink, SuspendCause,
};

const FRAME_INTERVAL: Duration = Duration::from_millis(40);
/// Longer than this spent on events would show as a late key.
const DRAIN_BUDGET: Duration = Duration::from_millis(8);
const MAX_WAIT_FOR_WORKER_START: Duration = Duration::from_secs(1);
const INPUT_NEEDED_NOTIFICATION: MessageId = id!("command-notify-question");

/// What the screen starts with.
pub struct UiStartOptions {
    pub theme: Theme,
    pub warnings: Vec<Message>,
    /// The messages that were sent in earlier runs, for Up and `/history`.
    pub history: Vec<String>,
    /// A first message, from the command line.
    pub prompt: Option<String>,
    pub dialog: Option<StartupDialog>,
    /// Whether the prompt is sent and the client is let go, without the terminal ever being taken.
    pub starts_detached: bool,
    /// The race that the prompt of a detached start is for.
    pub race: Option<RacePlan>,
    /// The process that the shell is waiting for.
    pub client: Connection,
    pub link: ScreenLink,
    pub attach_requests: mpsc::UnboundedReceiver<AttachRequest>,
}

/// A choice that has to be made before anything is sent.
pub enum StartupDialog {
    SessionPicker,
    /// Offers to fork the session with this id, which is open in another instance.
    ConfirmFork(String),
    /// Asks for the key that this provider lacks.
    Setup {
        provider: String,
    },
}

/// How the screen ended.
pub struct UiExit {
    /// The session's id, if there is something in it to continue.
    pub session: Option<String>,
    /// Whether a signal ended it.
    pub was_interrupted: bool,
}

/// Runs until the user quits, a signal ends it, or it is detached and the work is done.
pub fn run(front_end: FrontEndChannels, settings: &Settings, options: UiStartOptions) -> Result<UiExit> {
    let UiStartOptions {
        theme,
        mut warnings,
        history,
        mut prompt,
        dialog,
        starts_detached,
        race,
        client,
        link,
        attach_requests,
    } = options;
    let background_prompt = prompt.take_if(|_| starts_detached);
    keys::load_user_bindings(&settings.paths, &mut warnings);
    let state = UiState::new(settings.profile(&settings.model), settings.mode);
    let mut app = App::new(state, Composer::new(history), theme, front_end.commands);
    let (draft_file, recovered_draft) = DraftFile::open(&settings.paths);
    if !app.composer.paste_or_collapse(&recovered_draft) {
        app.composer.prepend(&recovered_draft);
    }
    match dialog {
        Some(StartupDialog::SessionPicker) => app.open(SessionPicker::open("")),
        Some(StartupDialog::ConfirmFork(id)) => commands::sessions::offer_fork(&mut app, id),
        Some(StartupDialog::Setup { provider }) => app.open(SetupDialog::open(Some(provider))),
        None => {}
    }
    match prompt {
        Some(prompt) if app.overlays.is_empty() => app.send_message(prompt, MessageDelivery::AfterTurn),
        Some(prompt) => app.composer.prepend(&prompt),
        None => {}
    }
    app.settle(Instant::now());

    if !starts_detached {
        platform::terminal::wait_for_foreground();
    }
    platform::host::leave_job_control()?;
    let mut host = ScreenHost {
        app,
        settings,
        ui: settings.ui.clone(),
        client_variables: TERMINAL_VARIABLES
            .iter()
            .filter_map(|name| Some(((*name).to_owned(), std::env::var(name).ok()?)))
            .collect(),
        draft_file,
        events: front_end.events,
        startup_warnings: warnings,
        has_worker_started: false,
        link,
        attach_requests,
        was_detached: false,
    };
    let was_interrupted = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        // Signals are caught before the terminal is touched, so none can leave it in raw mode.
        let mut signals = TerminationSignals::listen()?;
        let first_phase = match background_prompt {
            Some(prompt) => host.start_in_background(prompt, race, &client).await?,
            None => NextPhase::Attached(client),
        };
        host.run(first_phase, &mut signals).await
    });
    host.app.move_review_comments_to_draft();
    host.save_draft();
    let state = &host.app.state;
    Ok(UiExit { session: state.is_saved.then(|| state.session_id.clone()), was_interrupted: was_interrupted? })
}

/// The screen on one terminal.
pub(super) struct UiEventLoop<'a, 'settings> {
    host: &'a mut ScreenHost<'settings>,
    terminal: TerminalHost<'settings>,
    input_router: InputRouter,
    /// The earliest time at which events may cause another frame.
    next_frame: Instant,
    /// Whether events have been handled early, in search of a reply, and are to be drawn at `next_frame`.
    is_frame_held: bool,
}

/// Why the loop woke, other than for input or a signal.
#[expect(clippy::large_enum_variant, reason = "one exists at a time, and a box would cost an allocation per frame")]
enum WakeCause {
    Event(Event),
    /// Some code has been highlighted, or a timer has run out.
    Redraw,
    WorkerGone,
}

impl<'a, 'settings> UiEventLoop<'a, 'settings> {
    pub fn new(host: &'a mut ScreenHost<'settings>, terminal: TerminalHost<'settings>) -> Self {
        Self { host, terminal, input_router: InputRouter::default(), next_frame: Instant::now(), is_frame_held: false }
    }

    pub fn into_terminal(self) -> TerminalHost<'settings> {
        self.terminal
    }

    pub async fn run(
        &mut self,
        mut inputs: mpsc::UnboundedReceiver<Vec<TerminalInput>>,
        client: &WatchedConnection,
    ) -> Result<UiExitReason> {
        let (highlight_sender, mut highlights) = mpsc::unbounded_channel();
        let mut highlighter = Highlighter::new(highlight_sender);
        self.terminal.screen.invalidate();
        loop {
            let now = Instant::now();
            if !self.is_frame_held
                && let Err(error) = self.draw(&mut highlighter, now)
            {
                let is_closed = platform::terminal::is_closed(&error);
                return if is_closed { Ok(UiExitReason::Hangup) } else { Err(error.into()) };
            }
            if std::mem::take(&mut self.host.app.has_unsaved_draft)
                || self.host.draft_file.save_at.is_some_and(|due| due <= now)
            {
                self.host.save_draft();
            }

            let timer = self.next_timer(now);
            self.is_frame_held = false;
            // Unless the user is waiting for a reply, nothing listens to the worker until the next frame is due, so
            // that its deltas cause no wake-ups.
            let listens_at_once = self.host.app.worker.has_awaited_request(now);
            let wakeup = async {
                if !listens_at_once {
                    tokio::time::sleep_until(self.next_frame.into()).await;
                }
                tokio::select! {
                    biased;
                    event = self.host.events.recv() => event.map_or(WakeCause::WorkerGone, WakeCause::Event),
                    Some(result) = highlights.recv() => {
                        highlighter.store_result(result);
                        WakeCause::Redraw
                    }
                    () = tokio::time::sleep_until(timer.unwrap_or(now).into()), if timer.is_some() => WakeCause::Redraw,
                }
            };
            tokio::select! {
                biased;
                batch = inputs.recv() => {
                    let Some(mut batch) = batch else { return Ok(UiExitReason::Hangup) };
                    while let Ok(more) = inputs.try_recv() {
                        batch.extend(more);
                    }
                    if batch.iter().any(is_enter) {
                        self.wait_for_worker_start().await;
                    }
                    let is_typing = batch.iter().all(TerminalInput::is_character);
                    if let Some(reason) = self.handle_inputs(batch) {
                        return Ok(reason);
                    }
                    if is_typing {
                        // If the terminal has gone, the frame that follows finds out.
                        let _ = self.echo_draft(&mut highlighter);
                    }
                    // Someone who never stops typing must still see the reply.
                    if Instant::now() > self.next_frame + FRAME_INTERVAL && !self.host.events.is_empty() {
                        self.drain_events(None);
                    }
                }
                message = client.receive() => match message {
                    Ok(ClientMessage::Resized) => self.terminal.screen.invalidate(),
                    // If the terminal or the client has gone meanwhile, this loop finds out next.
                    Ok(ClientMessage::SuspendRequested) => _ = self.terminal.suspend(SuspendCause::Signal),
                    Ok(ClientMessage::Finished(_)) => {}
                    Err(_) => return Ok(UiExitReason::ClientGone),
                },
                Some(request) = self.host.attach_requests.recv() => {
                    if !request.is_abandoned() {
                        return Ok(UiExitReason::Replaced(Box::new(request)));
                    }
                }
                wakeup = wakeup => {
                    let first_event = match wakeup {
                        WakeCause::Event(event) => Some(event),
                        WakeCause::Redraw => None,
                        WakeCause::WorkerGone => bail!(msg!("command-worker-stopped")),
                    };
                    while let Ok(result) = highlights.try_recv() {
                        highlighter.store_result(result);
                    }
                    self.drain_events(first_event);
                }
            }
            // The handler of a reply can ask for an effect too.
            if let Some(reason) = self.terminal.apply_effects(&mut self.host.app) {
                return Ok(reason);
            }
        }
    }

    fn draw(&mut self, highlighter: &mut Highlighter, now: Instant) -> io::Result<()> {
        let app = &mut self.host.app;
        self.terminal.show_in_title(app.session_state())?;
        highlighter.streaming = app.state.turn.is_some() && !app.state.is_waiting_for_user();
        let theme = app.theme.clone();
        self.terminal.screen.draw(|buffer| view::draw(app, &mut Canvas { buffer, theme: &theme, highlighter, now }))
    }

    /// Shows what was typed ahead of the whole frame, which takes several times as long to paint and compare.
    fn echo_draft(&mut self, highlighter: &mut Highlighter) -> io::Result<()> {
        let Some(area) = view::area_to_echo_in(&mut self.host.app) else { return Ok(()) };
        let App { composer, theme, .. } = &self.host.app;
        let now = Instant::now();
        self.terminal
            .screen
            .draw_part(area, |buffer| composer.draw(area, &mut Canvas { buffer, theme, highlighter, now }))
    }

    /// The first frame is drawn before the worker has opened the session. A command that was typed ahead would then
    /// find no skills, and what it shows would be cleared with the chat.
    async fn wait_for_worker_start(&mut self) {
        let deadline = Instant::now() + MAX_WAIT_FOR_WORKER_START;
        while !self.host.has_worker_started
            && let Ok(Some(event)) = tokio::time::timeout_at(deadline.into(), self.host.events.recv()).await
        {
            self.drain_events(Some(event));
            self.is_frame_held = false;
        }
    }

    /// Returns why the screen should close, if it should.
    fn handle_inputs(&mut self, inputs: Vec<TerminalInput>) -> Option<UiExitReason> {
        for input in join_pasted_lines(inputs) {
            self.input_router.route(&mut self.host.app, input, Instant::now());
            if let Some(reason) = self.terminal.apply_effects(&mut self.host.app) {
                return Some(reason);
            }
        }
        self.terminal.last_input = Instant::now();
        self.host.draft_file.schedule_save(self.host.app.composer.is_empty(), self.terminal.last_input);
        None
    }

    /// Handles `first` and the events that have queued behind it, and decides whether to draw them now.
    fn drain_events(&mut self, mut first: Option<Event>) {
        let now = Instant::now();
        let had_approval = !self.host.app.state.approvals.is_empty();
        let mut notification = None;
        let mut job_result = None;
        let mut has_awaited_reply = false;
        while let Some(event) = first.take().or_else(|| self.next_queued_event(now + DRAIN_BUDGET)) {
            if matches!(event, Event::TurnEnded(_)) {
                notification = Some(id!("command-notify-turn-ended"));
            } else if matches!(event, Event::Form(_)) {
                notification = Some(INPUT_NEEDED_NOTIFICATION);
            } else if matches!(event, Event::JobEnded(_)) && self.host.app.state.turn.is_none() {
                notification = Some(id!("command-notify-job-ended"));
            } else if let Event::Races(board) = &event
                && self.host.app.state.races.has_background_branch_ended(board)
            {
                notification = Some(id!("race-notify-ended"));
            } else if let Event::JobResult(item) = &event {
                job_result = Some(item.heading(&self.host.app.state.profile.workspace).because(&item.text));
            } else if let Event::Reply(reply) = &event {
                has_awaited_reply |= self.host.app.worker.is_awaited(reply.id, now);
            }
            self.host.handle_event(event, now);
        }
        self.host.app.settle(Instant::now());
        if !had_approval && !self.host.app.state.approvals.is_empty() {
            notification = Some(INPUT_NEEDED_NOTIFICATION);
        }
        if let Some(notification) = job_result.or(notification.map(Message::from)) {
            self.terminal.notify(notification, now);
        }
        if now >= self.next_frame {
            self.next_frame = now + FRAME_INTERVAL;
        } else {
            self.is_frame_held = !has_awaited_reply;
        }
    }

    fn next_queued_event(&mut self, deadline: Instant) -> Option<Event> {
        if Instant::now() < deadline { self.host.events.try_recv().ok() } else { None }
    }

    fn next_timer(&mut self, now: Instant) -> Option<Instant> {
        let held_frame = self.is_frame_held.then_some(self.next_frame);
        [held_frame, self.next_animation(now), self.host.draft_file.save_at, self.host.app.next_timer(now)]
            .into_iter()
            .flatten()
            .min()
    }

    /// While an approval or a question is open nothing moves, so nothing ticks. At idle there is one frame, when the cache goes cold.
    fn next_animation(&self, now: Instant) -> Option<Instant> {
        match &self.host.app.approval {
            Some(dialog) => dialog.next_redraw_at(now),
            None if let Some(dialog) = &self.host.app.question => dialog.next_redraw_at(now),
            None if self.host.app.state.is_busy() => Some(now + SPINNER_INTERVAL),
            None => self.host.app.state.cache_time_left().and_then(|left| now.checked_add(left + SPINNER_INTERVAL)),
        }
    }
}

fn is_enter(input: &TerminalInput) -> bool {
    matches!(input, TerminalInput::Key(key) if key.code == KeyCode::Enter)
}
