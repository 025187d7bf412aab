//! `-p`: one turn with no screen, driven by the same commands and events.

use std::io::{self, IsTerminal, Read};

use anyhow::{Context, Result, ensure};

use super::arguments::OutputFormat;
use super::report::Report;
use super::{Exit, tell};
use crate::config::Settings;
use crate::platform::{PollFd, PollFlags, Timespec, poll};
use crate::process::signals::Termination;
use crate::protocol::{Command, Delivery, Event, FrontEnd, Outgoing, TurnEnd};
use crate::text::{encoding, format};

const QUIET_INPUT_WAIT: Timespec = Timespec { tv_sec: 3, tv_nsec: 0 };

/// The prompt from the command line, followed by whatever is piped in.
pub fn prompt(given: Option<String>) -> Result<String> {
    let (input, mut piped) = (io::stdin(), Vec::new());
    if !input.is_terminal() {
        if poll(&mut [PollFd::new(&input, PollFlags::IN)], Some(&QUIET_INPUT_WAIT)) == Ok(0) {
            tell("waiting for standard input; add </dev/null if there is none");
        }
        input.take(Outgoing::MAX_BYTES as u64 + 1).read_to_end(&mut piped).context("cannot read standard input")?;
        let limit = format::bytes(Outgoing::MAX_BYTES as u64);
        ensure!(
            piped.len() <= Outgoing::MAX_BYTES,
            "standard input is larger than {limit}; save it to a file and name that"
        );
        ensure!(encoding::Charset::detect(&piped).is_some(), "standard input is binary, not text");
    }
    let piped = encoding::decode(&piped);
    let parts: Vec<_> =
        given.as_deref().into_iter().chain([piped.trim_end()]).filter(|part| !part.is_empty()).collect();
    ensure!(!parts.is_empty(), "-p needs a prompt, as an argument or on standard input");
    Ok(parts.join("\n\n"))
}

pub fn run(
    front_end: FrontEnd,
    settings: &Settings,
    prompt: String,
    format: OutputFormat,
    warnings: Vec<String>,
) -> Result<Exit> {
    let FrontEnd { mut remote, mut events } = front_end;
    let mut report = Report::new(format, settings);
    super::block_on(async {
        let mut termination = Termination::listen()?;
        remote.send(Command::Send(Outgoing { text: prompt, delivery: Delivery::AfterTurn }));
        let mut warnings = Some(warnings);
        let end = loop {
            let event = tokio::select! {
                event = events.recv() => event,
                () = termination.requested() => {
                    remote.interrupt();
                    continue;
                }
            };
            let event = match event {
                Some(Event::TurnEnded(end)) => break end,
                Some(event) => event,
                None => break TurnEnd::failed("the agent stopped unexpectedly"),
            };
            // Warnings from start-up follow the first event, which names the session.
            let mut batch = std::iter::once(event).chain(warnings.take().into_iter().flatten().map(Event::Warning));
            if batch.try_for_each(|event| report.event(&event)).is_err() {
                // Nobody is reading any more, so nothing more should be spent.
                remote.interrupt();
            }
        };
        match report.finish(&end) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error).context("cannot write the result"),
            _ => Ok(match end {
                TurnEnd::Done => Exit::Done,
                TurnEnd::Failed { .. } => Exit::Failed,
                TurnEnd::Braked { .. } => Exit::Limit,
                TurnEnd::Interrupted => Exit::Interrupted,
            }),
        }
    })?
}
