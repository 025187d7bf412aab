//! `-p`: runs one turn without the screen, through the same commands and events.

use std::io::{self, IsTerminal, Read};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::CliExitCode;
use super::arguments::OutputFormat;
use super::headless_output::HeadlessOutput;
use super::output::{eprint_message, ignore_broken_pipe};
use crate::config::Settings;
use crate::i18n::{Context, Message, msg};
use crate::platform::{self, TerminationSignals};
use crate::protocol::{Command, Event, FrontEndChannels, OutgoingMessage, RacePlan, Reply, Response, TurnEnd};
use crate::text::{encoding, format};

const STDIN_HINT_DELAY: Duration = Duration::from_secs(3);

/// The prompt from the command line, followed by whatever is piped in.
pub fn read_prompt(from_arguments: Option<String>) -> Result<String> {
    let piped = read_piped_input()?;
    let mut parts = vec![from_arguments.as_deref().unwrap_or_default(), piped.trim_end()];
    parts.retain(|part| !part.is_empty());
    ensure!(!parts.is_empty(), msg!("cli-needs-prompt"));
    Ok(parts.join("\n\n"))
}

/// All of standard input, or nothing if that is a terminal.
fn read_piped_input() -> Result<String> {
    let stdin = io::stdin();
    if stdin.is_terminal() {
        return Ok(String::new());
    }
    if !platform::wait_for_data(&stdin, STDIN_HINT_DELAY) {
        eprint_message(msg!("cli-stdin-waiting"));
    }
    let max_bytes = OutgoingMessage::MAX_BYTES as u64;
    let mut bytes = Vec::new();
    stdin.take(max_bytes + 1).read_to_end(&mut bytes).context(msg!("cli-stdin-unreadable"))?;
    ensure!(bytes.len() as u64 <= max_bytes, msg!("cli-stdin-too-large", limit = format::bytes_label(max_bytes)));
    ensure!(encoding::Charset::detect(&bytes).is_some(), msg!("cli-stdin-binary"));
    Ok(encoding::decode(&bytes).into_owned())
}

pub fn run(
    front_end: FrontEndChannels,
    settings: &Settings,
    prompt: String,
    race: Option<RacePlan>,
    format: OutputFormat,
    mut warnings: Vec<Message>,
) -> Result<CliExitCode> {
    let FrontEndChannels { mut commands, mut events } = front_end;
    let mut output = HeadlessOutput::new(format, settings);
    super::block_on(async {
        let mut termination = TerminationSignals::listen()?;
        let mut unsent_prompt = Some(Command::Send { text: prompt });
        // The prompt waits for the race to be accepted, or it would start an ordinary turn in the folder itself.
        let race_request = race.map(|plan| commands.send_after_turn(Command::ArmRace(plan)));
        let mut prompt_request =
            unsent_prompt.take_if(|_| race_request.is_none()).map(|prompt| commands.send_after_turn(prompt));
        let end = loop {
            let event = tokio::select! {
                event = events.recv() => event,
                _ = termination.recv() => {
                    commands.interrupt();
                    if unsent_prompt.is_some() {
                        break TurnEnd::Interrupted;
                    }
                    continue;
                }
            };
            let event = match event {
                Some(Event::TurnEnded(end)) => break end,
                Some(Event::Reply(Reply { id, response })) if Some(id) == race_request => {
                    if let Response::Failed(message) = response {
                        eprint_message(msg!("cli-error", error = message));
                        return Ok(CliExitCode::UsageError);
                    }
                    prompt_request = unsent_prompt.take().map(|prompt| commands.send_after_turn(prompt));
                    continue;
                }
                // A prompt that is refused starts no turn.
                Some(Event::Reply(Reply { id, response: Response::Failed(message) })) if Some(id) == prompt_request => {
                    break TurnEnd::failed(message);
                }
                Some(event) => event,
                None => break TurnEnd::failed(msg!("cli-agent-stopped")),
            };
            // Warnings from start-up follow the first event, which names the session.
            let mut batch = vec![event];
            batch.extend(warnings.drain(..).map(Event::Warning));
            if batch.iter().try_for_each(|event| output.handle_event(event)).is_err() {
                // Nobody is reading any more, so nothing more should be spent.
                commands.interrupt();
            }
        };
        ignore_broken_pipe(output.finish(&end))?;
        Ok(match end {
            TurnEnd::Done => CliExitCode::Success,
            TurnEnd::Failed { .. } => CliExitCode::Failed,
            TurnEnd::Braked { .. } => CliExitCode::LimitReached,
            TurnEnd::Interrupted => CliExitCode::Interrupted,
        })
    })?
}
