//! Keeps the screen alive from one terminal to the next.
//!
//! With no terminal, the worker's events go on into the same [`App`]. So a client that attaches needs no snapshot:
//! whatever the screen would have shown is there, and is only drawn again.

use std::io;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Result, bail};
use tokio::sync::mpsc::UnboundedReceiver;

use super::app::App;
use super::draft_file::DraftFile;
use super::draw::Theme;
use super::effects::{TerminalHost, UiExitReason};
use super::event_loop::UiEventLoop;
use super::terminal::{InputThread, TerminalGuard, spawn_reader};
use crate::config::{ColourDepth, Environment, HangupAction, Settings, UiSettings};
use crate::i18n::{self, Context, Message, msg};
use crate::platform::{Connection, Termination, TerminationSignals, WatchedConnection, host, terminal};
use crate::protocol::{
    AttachRequest, Command, DetachCause, Event, EventReceiver, HostMessage, MessageDelivery, Presence, RacePlan, Reply,
    Response, ScreenLink,
};
use crate::text::width;

/// All of the screen that outlasts a terminal.
pub struct ScreenHost<'a> {
    pub app: App,
    pub settings: &'a Settings,
    /// The settings of the screen, as they apply to the present terminal.
    pub ui: UiSettings,
    /// The variables that name the present client's editor and pager.
    pub client_variables: Environment,
    pub draft_file: DraftFile,
    pub events: EventReceiver,
    /// These are shown after the first event, which opens the session and so clears the chat.
    pub startup_warnings: Vec<Message>,
    /// Whether the worker's opening events have been handled. The first list of completions is the last of them.
    pub has_worker_started: bool,
    pub link: ScreenLink,
    pub attach_requests: UnboundedReceiver<AttachRequest>,
    /// Whether it was ever detached, or began so. The user then expects it to outlast a terminal.
    pub was_detached: bool,
}

/// What follows a time with or without a terminal.
pub enum NextPhase {
    Attached(Connection),
    Detached,
    Exit { was_interrupted: bool },
}

impl ScreenHost<'_> {
    /// Returns whether a signal ended it.
    pub async fn run(&mut self, mut phase: NextPhase, signals: &mut TerminationSignals) -> Result<bool> {
        loop {
            phase = match phase {
                NextPhase::Attached(client) => self.run_attached(client, signals).await?,
                NextPhase::Detached => self.run_detached(signals).await?,
                NextPhase::Exit { was_interrupted } => return Ok(was_interrupted),
            };
        }
    }

    /// Detaches as soon as the worker has accepted the prompt, by when other processes can find the session.
    pub async fn start_in_background(
        &mut self,
        prompt: String,
        race: Option<RacePlan>,
        client: &Connection,
    ) -> Result<NextPhase> {
        // The prompt waits for the race to be accepted, or it would start an ordinary turn in the folder itself.
        if let Some(plan) = race {
            self.carry_out(Command::ArmRace(plan)).await?;
        }
        self.carry_out(Command::Send { text: prompt }).await?;
        self.release_terminal(client, None, DetachCause::LeftWorking)?;
        Ok(self.become_detached())
    }

    /// Waits for the command's reply. A refusal is an error, since no screen is there to show it.
    async fn carry_out(&mut self, command: Command) -> Result<()> {
        let request = self.app.worker.request_after_turn(command, App::show_response);
        while self.app.worker.is_pending(request) {
            match self.events.recv().await {
                Some(Event::Reply(Reply { id, response: Response::Failed(refusal) })) if id == request => {
                    bail!(refusal)
                }
                Some(event) => self.handle_event(event, Instant::now()),
                None => bail!(msg!("command-worker-stopped")),
            }
        }
        Ok(())
    }

    pub fn handle_event(&mut self, event: Event, now: Instant) {
        self.has_worker_started |= matches!(event, Event::Completions(_));
        self.app.handle_event(event, now);
        for warning in self.startup_warnings.drain(..) {
            self.app.handle_event(Event::Warning(warning), now);
        }
    }

    pub fn save_draft(&mut self) {
        self.draft_file.save(&self.settings.secrets.redact(&self.app.composer.text()));
    }

    async fn run_attached(&mut self, client: Connection, signals: &mut TerminationSignals) -> Result<NextPhase> {
        let watched = Rc::new(WatchedConnection::new(client)?);
        let client = watched.blocking();
        // A client that has gone is noticed when its connection is read.
        let _ = client.send(&HostMessage::Ready);
        let guard = match self.take_terminal(watched.clone()) {
            Ok(guard) => guard,
            Err(_) if self.was_detached => {
                self.release_terminal(client, None, DetachCause::LeftWorking)?;
                return Ok(self.become_detached());
            }
            Err(error) => return Err(error).context(msg!("command-terminal-unavailable")),
        };
        let (inputs, input_thread) = spawn_reader()?;
        let terminal = TerminalHost::new(self.settings, self.ui.clone(), self.client_variables.clone(), guard);
        let mut event_loop = UiEventLoop::new(self, terminal);
        let reason = tokio::select! {
            biased;
            termination = signals.recv() => Ok(match termination {
                Termination::Requested => UiExitReason::Signal,
                Termination::Hangup => UiExitReason::Hangup,
            }),
            reason = event_loop.run(inputs, &watched) => reason,
        };
        let ui = event_loop.into_terminal().into_settings();
        self.ui = ui;

        let outlasts_terminal = self.was_detached || self.settings.on_hangup == HangupAction::Finish;
        let cause = match reason? {
            UiExitReason::Quit => return Ok(close(client, false)),
            UiExitReason::Signal => return Ok(close(client, true)),
            UiExitReason::Hangup if !(outlasts_terminal && host::SURVIVES_HANGUP) => return Ok(close(client, true)),
            // Only `kill -9` ends the first client without a word, and it is meant for the whole program.
            UiExitReason::ClientGone if !self.was_detached => {
                host::kill_self();
                return Ok(close(client, true));
            }
            UiExitReason::Detach | UiExitReason::Hangup | UiExitReason::ClientGone => {
                if self.app.state.is_busy() {
                    DetachCause::LeftWorking
                } else {
                    DetachCause::LeftIdle { is_saved: self.app.state.is_saved }
                }
            }
            UiExitReason::Switch { session, folder } => DetachCause::Switch { session, folder },
            UiExitReason::Replaced(request) => {
                self.release_terminal(client, Some(input_thread), DetachCause::AttachedElsewhere)?;
                return self.adopt(*request);
            }
        };
        self.release_terminal(client, Some(input_thread), cause)?;
        Ok(self.become_detached())
    }

    async fn run_detached(&mut self, signals: &mut TerminationSignals) -> Result<NextPhase> {
        loop {
            tokio::select! {
                biased;
                termination = signals.recv() => {
                    if matches!(termination, Termination::Requested) {
                        return Ok(NextPhase::Exit { was_interrupted: true });
                    }
                }
                Some(request) = self.attach_requests.recv() => {
                    if self.link.leave_detached(Presence::Attached, || !request.is_abandoned()) {
                        return self.adopt(request);
                    }
                }
                event = self.events.recv() => match event {
                    Some(event) => self.handle_event(event, Instant::now()),
                    None => return Ok(NextPhase::Exit { was_interrupted: false }),
                },
            }
            if std::mem::take(&mut self.app.has_unsaved_draft) {
                self.save_draft();
            }
        }
    }

    fn take_terminal(&self, client: Rc<WatchedConnection>) -> io::Result<TerminalGuard> {
        let guard = TerminalGuard::enter(&self.ui, client)?;
        if self.ui.theme.is_none() && self.ui.colour_depth != ColourDepth::None {
            guard.query_background_colour()?;
        }
        Ok(guard)
    }

    /// The client is told last, because its shell then takes the terminal back.
    fn release_terminal(&mut self, client: &Connection, input: Option<InputThread>, cause: DetachCause) -> Result<()> {
        host::outlive_client();
        terminal::release()?;
        if let Some(input) = input {
            input.join();
        }
        self.was_detached = true;
        self.save_draft();
        let _ = client.send(&HostMessage::Detached { session: self.app.state.session_id.clone(), cause });
        Ok(())
    }

    fn become_detached(&self) -> NextPhase {
        self.link.presence.send_replace(Presence::Detached);
        NextPhase::Detached
    }

    /// Takes a client's terminal, with that terminal's language and colours.
    fn adopt(&mut self, request: AttachRequest) -> Result<NextPhase> {
        let AttachRequest { connection, terminal, options } = request;
        terminal.adopt()?;
        self.client_variables = options.variables.into_iter().collect();
        self.ui = self.ui.for_terminal(&self.client_variables);
        i18n::set_language(self.ui.language);
        width::configure_terminal(self.ui.ambiguous_wide, self.ui.ascii);
        let app = &mut self.app;
        match Theme::initial(&self.ui, &self.settings.paths) {
            Ok(theme) => app.theme = Rc::new(theme),
            Err(error) => app.show_error(error),
        }
        app.state.chat.invalidate_layout();
        app.effects.clear();
        // It is opened anew, so that keys which were typed ahead do not answer it.
        app.approval = None;
        if options.has_ignored_flags {
            app.handle_event(Event::Warning(msg!("session-flags-ignored")), Instant::now());
        }
        if let Some(prompt) = options.prompt {
            app.send_message(prompt, MessageDelivery::AfterTurn);
        }
        app.settle(Instant::now());
        Ok(NextPhase::Attached(connection))
    }
}

/// The client keeps its shell waiting until this process has cleaned up and said its last words.
fn close(client: &Connection, was_interrupted: bool) -> NextPhase {
    let _ = client.send(&HostMessage::Closing { was_interrupted });
    client.keep_open_until_exit();
    NextPhase::Exit { was_interrupted }
}
