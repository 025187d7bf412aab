//! The process that the shell waits for. It attaches to a running session, or starts a host for one, and then only does
//! what a member of the shell's job must: it passes signals on, stops for Ctrl+Z, and runs the editor and the pager.

use std::io;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::arguments::{CliArguments, OutputFormat};
use super::output::{eprint_message, print};
use super::{CliError, CliExitCode, background, chat, usage_error};
use crate::config::{Environment, Paths, TERMINAL_VARIABLES};
use crate::i18n::{Context, msg};
use crate::platform::host::{self, HostProcess, HostStart, SignalQueue, Wakeup};
use crate::platform::{self, Connection, terminal};
use crate::protocol::{
    AttachOptions, ClientMessage, DetachCause, HostMessage, RawPath, SocketRequest, SuspendCause, UserRole,
};
use crate::session::{self, LiveSession, PROGRAM_VERSION};
use crate::ui::SavedTerminal;

/// Giving memory back at once would take the processor from a host that is drawing its first frame.
const TRIM_DELAY: Duration = Duration::from_millis(200);

/// What a client knows beyond its command line. A host that was not forked has to be told.
#[derive(Serialize, Deserialize)]
struct Handover {
    /// The session that the user has switched to.
    session: Option<String>,
    has_left_first_folder: bool,
    data_home: RawPath,
}

/// Returns in the client, and also in each host that it starts.
pub fn run(mut arguments: CliArguments, mut paths: Paths, environment: Environment) -> Result<CliExitCode, CliError> {
    if let Some((client, handover)) = host::starting_client::<Handover>().context(msg!("session-cannot-start"))? {
        if let Some(session) = handover.session {
            arguments.switch_to(session, handover.has_left_first_folder);
        }
        paths.data_home = handover.data_home.to_path_buf();
        return chat::run(&arguments, paths, environment, Some(client));
    }
    let mut handover =
        Handover { session: None, has_left_first_folder: false, data_home: RawPath::new(&paths.data_home) };
    let mut former_hosts = Vec::new();
    loop {
        let outcome = match attach(&arguments, &paths, &environment)? {
            Some(outcome) => outcome,
            None => {
                let signals = SignalQueue::catch().context(msg!("session-cannot-start"))?;
                let terminal = SavedTerminal::now();
                // SAFETY: where this forks, nothing that runs before it, or in a client, starts a thread.
                match unsafe { host::start(&handover) }.context(msg!("session-cannot-start"))? {
                    HostStart::InClient(host, connection) => {
                        Client::new(connection, signals, terminal, Some(former_hosts.push_mut(host))).serve()?
                    }
                    HostStart::InHost(client) => {
                        drop(signals);
                        return chat::run(&arguments, paths, environment, Some(client));
                    }
                }
            }
        };
        let (session, cause) = match outcome {
            Outcome::Exit(exit_code) => return Ok(exit_code),
            Outcome::NotAccepted => return Ok(CliExitCode::Failed),
            Outcome::Detached { session, cause } => (session, cause),
        };
        match cause {
            DetachCause::LeftWorking if arguments.background => report_start(&session, &arguments)?,
            DetachCause::LeftWorking => eprint_message(msg!("session-detached", session = session)),
            DetachCause::LeftIdle { is_saved: true } => eprint_message(msg!("cli-to-continue", session = session)),
            DetachCause::LeftIdle { is_saved: false } => {}
            DetachCause::AttachedElsewhere => eprint_message(msg!("session-attached-elsewhere", session = session)),
            DetachCause::Switch { session, folder } => {
                let is_other_folder = *folder != *paths.workspace;
                if is_other_folder {
                    std::env::set_current_dir(&*folder).context(msg!("agent-cannot-open", path = folder.display()))?;
                    paths = paths.for_folder(&folder);
                }
                handover.session = Some(session.clone());
                handover.has_left_first_folder |= is_other_folder;
                arguments.switch_to(session, is_other_folder);
                former_hosts.retain(|host: &HostProcess| !host.has_ended());
                continue;
            }
        }
        return Ok(CliExitCode::Success);
    }
}

fn report_start(session: &str, arguments: &CliArguments) -> Result<()> {
    match arguments.output_format.unwrap_or_default() {
        OutputFormat::Text => {
            eprint_message(msg!("session-started", session = session));
            print(session)
        }
        OutputFormat::Json | OutputFormat::StreamJson => print(&json!({"session_id": session}).to_string()),
    }
}

/// Returns `None` if the session that the arguments name has to be opened, because no screen is working on it.
fn attach(arguments: &CliArguments, paths: &Paths, environment: &Environment) -> Result<Option<Outcome>, CliError> {
    let Some(live) = running_session(arguments, paths)?.filter(|live| live.has_screen) else { return Ok(None) };
    if live.program != PROGRAM_VERSION {
        let message = msg!("session-other-version", session = &live.id, theirs = &live.program, ours = PROGRAM_VERSION);
        return Err(anyhow::Error::new(message).into());
    }
    if arguments.agent.overrides().role != UserRole::Owner {
        return Err(usage_error(msg!("session-attach-needs-owner", session = &live.id)));
    }
    let variable = |name: &&str| Some(((*name).to_owned(), environment.get(name)?.to_owned()));
    let request = SocketRequest::Attach(AttachOptions {
        variables: TERMINAL_VARIABLES.iter().filter_map(variable).collect(),
        prompt: arguments.prompt(),
        has_ignored_flags: arguments.has_flags_for_a_start(),
    });
    terminal::wait_for_foreground();
    let terminal = SavedTerminal::now();
    if let Some(connection) = background::send_request(&live, paths, &request)? {
        let signals = SignalQueue::catch().context(msg!("session-cannot-start"))?;
        match Client::new(connection, signals, terminal, None).serve()? {
            Outcome::NotAccepted => {}
            outcome => return Ok(Some(outcome)),
        }
    }
    // Its work has just ended, so it can be opened as soon as its process has cleaned up.
    live.wait(paths).context(msg!("session-unreachable", session = &live.id))?;
    Ok(None)
}

fn running_session(arguments: &CliArguments, paths: &Paths) -> Result<Option<LiveSession>> {
    if arguments.starts_new_session() || arguments.fork || arguments.background || LiveSession::list(paths).is_empty() {
        return Ok(None);
    }
    let selector = arguments.session_selection();
    match (selector.find_existing(paths, &mut Vec::new()), &selector) {
        (Ok(log), _) => Ok(log.and_then(|log| LiveSession::get(paths, &session::id_from_path(&log)))),
        (Err(_), session::SessionSelector::ById(id)) => LiveSession::find(paths, id),
        (Err(error), _) => Err(error),
    }
}

/// How a client's time with one host ended.
enum Outcome {
    Exit(CliExitCode),
    Detached {
        session: String,
        cause: DetachCause,
    },
    /// The host ended before it took the terminal.
    NotAccepted,
}

struct Client<'a> {
    connection: Connection,
    signals: SignalQueue,
    /// The host, if this process started it. The two then stop and end together, like one program.
    own_host: Option<&'a HostProcess>,
    terminal: SavedTerminal,
    is_host_ready: bool,
    /// It is known once the host has said that it is closing.
    exit_code: Option<CliExitCode>,
}

impl<'a> Client<'a> {
    fn new(
        connection: Connection,
        signals: SignalQueue,
        terminal: SavedTerminal,
        own_host: Option<&'a HostProcess>,
    ) -> Self {
        Self { connection, signals, own_host, terminal, is_host_ready: false, exit_code: None }
    }

    fn serve(mut self) -> Result<Outcome> {
        let mut trim_delay = Some(TRIM_DELAY);
        loop {
            let awaits_answer = self.own_host.is_none() && !self.is_host_ready;
            let timeout = if awaits_answer { Some(background::ANSWER_TIMEOUT) } else { trim_delay };
            match self.signals.wait(&self.connection, timeout)? {
                Wakeup::Timeout if awaits_answer => bail!(msg!("session-no-answer")),
                // From here on this process only waits, so it gives back what it used to get here.
                Wakeup::Timeout => {
                    trim_delay = None;
                    platform::trim_heap();
                    platform::release_code();
                }
                Wakeup::EndRequested(_) | Wakeup::SuspendRequested if awaits_answer => {
                    return Ok(Outcome::Exit(CliExitCode::Interrupted));
                }
                Wakeup::EndRequested(signal) => host::pass_on(signal, self.own_host, &self.connection),
                Wakeup::Resized if self.is_host_ready => self.send(&ClientMessage::Resized),
                Wakeup::Resized => {}
                Wakeup::SuspendRequested if self.is_host_ready => self.send(&ClientMessage::SuspendRequested),
                // Until the screen is up, there is no terminal to restore first.
                Wakeup::SuspendRequested => self.suspend(SuspendCause::Signal)?,
                Wakeup::Readable => {
                    let Ok(message) = self.connection.receive() else { return self.outcome_of_exit() };
                    if let Some(outcome) = self.handle(message)? {
                        return Ok(outcome);
                    }
                }
            }
        }
    }

    fn handle(&mut self, message: HostMessage) -> Result<Option<Outcome>> {
        match message {
            HostMessage::Refused | HostMessage::Stopping => bail!(msg!("session-refused")),
            HostMessage::Ready => self.is_host_ready = true,
            HostMessage::Suspend(cause) => self.send(&finished(self.suspend(cause).map(|()| true))),
            HostMessage::Run { program, arguments, folder } => {
                let status = Command::new(program).args(arguments).current_dir(&*folder).status();
                self.send(&finished(status.map(|status| status.success())));
            }
            HostMessage::Detached { session, cause } => return Ok(Some(Outcome::Detached { session, cause })),
            HostMessage::Closing { was_interrupted } => {
                self.exit_code = Some(if was_interrupted { CliExitCode::Interrupted } else { CliExitCode::Success });
            }
        }
        Ok(None)
    }

    fn suspend(&self, cause: SuspendCause) -> io::Result<()> {
        host::suspend(self.own_host, matches!(cause, SuspendCause::Keyboard))
    }

    fn send(&self, message: &ClientMessage) {
        // A host that has gone is noticed when its connection is read.
        let _ = self.connection.send(message);
    }

    fn outcome_of_exit(&self) -> Result<Outcome> {
        if let Some(host) = self.own_host {
            let exit = host.wait()?;
            if self.is_host_ready && self.exit_code.is_none() && exit.was_abrupt() {
                self.terminal.restore();
            }
            exit.imitate();
        }
        match self.exit_code {
            Some(exit_code) => Ok(Outcome::Exit(exit_code)),
            None if self.is_host_ready => {
                self.terminal.restore();
                bail!(msg!("session-host-ended"))
            }
            None => Ok(Outcome::NotAccepted),
        }
    }
}

fn finished(outcome: io::Result<bool>) -> ClientMessage {
    ClientMessage::Finished(outcome.map_err(|error| error.to_string()))
}
