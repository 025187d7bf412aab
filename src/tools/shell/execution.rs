//! Watches one child: shows its output live, and returns when it exits, times out or is cancelled.

use std::process::ExitStatus;
use std::time::Duration;

use anyhow::Result;
use tokio::io::AsyncReadExt;
use tokio::time::{Instant, sleep_until, timeout};

use crate::platform;
use crate::platform::pipe;
use crate::process::{Confinement, Group, describe};
use crate::protocol::{Event, ToolStatus};
use crate::text::{encoding, format};
use crate::tools::capture::Capture;
use crate::tools::{Output, Run};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
/// Long enough for a background command that fails at once to say so.
const BACKGROUND_WAIT: Duration = Duration::from_millis(300);
/// After the shell exits, how long its helpers have to finish before they count as survivors.
const STRAGGLER_WAIT: Duration = Duration::from_millis(100);
const LIVE_INTERVAL: Duration = Duration::from_millis(50);
const LIVE_BYTES: usize = 4096;
const READ_BYTES: usize = 64 << 10;

const WAS_BLOCKED: [&str; 6] =
    ["permission denied", "read-only file", "eacces", "unreachable", "resolve host", "权限不够"];
const WANTS_A_PERSON: [&str; 6] = ["/dev/tty", "a tty", "a terminal", "editor", "eoferror", "prompts disabled"];

#[derive(Clone, Copy)]
pub enum Patience {
    Until(Duration),
    Background,
}

pub struct Execution {
    pub group: Group,
    pub reader: Reader,
}

impl Execution {
    pub fn new((group, pipe): (Group, pipe::Receiver), run: &Run) -> Self {
        Self { group, reader: Reader { pipe, open: true, unread: Vec::new(), capture: run.workshop.capture() } }
    }

    pub async fn supervise(mut self, command: &str, patience: Patience, run: Run) -> Result<Output> {
        let wait = if let Patience::Until(wait) = patience { wait } else { BACKGROUND_WAIT };
        let Some(exit) = run.cancel.run_until_cancelled(self.follow(wait, &run)).await.transpose()? else {
            self.group.terminate().await;
            self.reader.drain();
            return Ok(self.reader.output(ToolStatus::Cancelled, "Cancelled by the user; the command was ended."));
        };
        if exit.is_some() {
            let _ = timeout(STRAGGLER_WAIT, self.reader.read_to_end()).await;
        }
        self.reader.drain();

        let (status, mut remark) = match (exit, patience) {
            (Some(exit), _) if exit.success() => (ToolStatus::Ok, String::new()),
            (Some(exit), _) => {
                (ToolStatus::Error, format!("Failed with {}. {}", describe(exit), self.reader.hint(&run)))
            }
            (None, Patience::Background) => (ToolStatus::Ok, String::new()),
            (None, Patience::Until(wait)) => {
                (ToolStatus::Error, format!("Timed out after {}. ", format::duration(wait)))
            }
        };
        if !self.group.is_alive() {
            let output = self.reader.output(status, &remark);
            if self.reader.open {
                // A daemon has left the group with our pipe. Closing it would kill the daemon on its next write.
                tokio::spawn(async move { tokio::io::copy(&mut self.reader.pipe, &mut tokio::io::sink()).await });
            }
            return Ok(output);
        }
        let log = self.reader.capture.keep_on_disk();
        let groups: String = self.group.ids().iter().map(|id| format!(" -{id}")).collect();
        let number = run.workshop.jobs.next_number();
        remark += &format!("Still running as job {number}. Log: {} Stop it with: kill --{groups}", log.display());
        let output = self.reader.output(status, &remark);
        run.workshop.jobs.adopt(command, log, self).await;
        Ok(output)
    }

    /// `None` when the child is still running after `wait`.
    async fn follow(&mut self, wait: Duration, run: &Run) -> Result<Option<ExitStatus>> {
        let deadline = Instant::now() + wait;
        let mut show_at = None;
        loop {
            tokio::select! {
                biased;
                exit = self.group.leader_exit() => return Ok(Some(exit?)),
                () = sleep_until(show_at.map_or(deadline, |at: Instant| at.min(deadline))) => {
                    if Instant::now() >= deadline {
                        return Ok(None);
                    }
                    show_at = None;
                    let latest = self.reader.capture.latest(LIVE_BYTES).to_owned();
                    run.events.send(Event::ToolOutput(run.call.clone(), latest)).await;
                }
                () = self.reader.read(), if self.reader.open => {
                    show_at.get_or_insert_with(|| Instant::now() + LIVE_INTERVAL);
                }
            }
        }
    }
}

pub struct Reader {
    pipe: pipe::Receiver,
    open: bool,
    /// The start of a character whose other bytes have not arrived.
    unread: Vec<u8>,
    capture: Capture,
}

impl Reader {
    pub async fn read_to_end(&mut self) {
        while self.open {
            self.read().await;
        }
    }

    async fn read(&mut self) {
        // A child that never pauses must not keep the thread from noticing Esc.
        tokio::task::yield_now().await;
        self.unread.reserve(READ_BYTES);
        self.open = self.pipe.read_buf(&mut self.unread).await.is_ok_and(|count| count > 0);
        self.take_text();
    }

    /// Takes what is in the pipe right now, without waiting for more.
    pub fn drain(&mut self) {
        let mut buffer = vec![0; 4 * READ_BYTES];
        if let Ok(count) = platform::read(&self.pipe, &mut buffer) {
            self.unread.extend_from_slice(&buffer[..count]);
            self.open = count > 0;
            self.take_text();
        }
    }

    pub fn finish(&mut self) {
        self.drain();
        self.capture.flush();
    }

    fn take_text(&mut self) {
        let cut_character = self
            .unread
            .utf8_chunks()
            .next()
            .filter(|chunk| chunk.valid().len() + chunk.invalid().len() == self.unread.len());
        let held = cut_character.filter(|_| self.open).map_or(0, |chunk| chunk.invalid().len());
        let whole = self.unread.len() - held;
        self.capture.push(&encoding::decode(&self.unread[..whole]));
        self.unread.drain(..whole);
    }

    fn hint(&self, run: &Run) -> &'static str {
        let said = self.capture.latest(LIVE_BYTES).to_lowercase();
        let is_confined = run.confinement == Confinement::Workspace && run.workshop.launcher.sandbox.is_some();
        if is_confined && WAS_BLOCKED.iter().any(|sign| said.contains(sign)) {
            return "The sandbox may have blocked it. If so, use bash with unsandboxed: true, and the user is asked. ";
        }
        let wants_a_person = WANTS_A_PERSON.iter().any(|sign| said.contains(sign));
        if wants_a_person { "There is no terminal, input or editor here; use flags that ask nothing. " } else { "" }
    }

    fn output(&mut self, status: ToolStatus, remark: &str) -> Output {
        let (printed, full_output) = self.capture.summary();
        let text = match (printed.trim_end_matches('\n'), remark.trim_end()) {
            ("", "") => "[No output. Standard input was empty.]".to_owned(),
            (_, "") => printed,
            ("", remark) => format!("[{remark}]"),
            (printed, remark) => format!("{printed}\n[{remark}]"),
        };
        let mut output = Output::new(status, text);
        output.detail.full_output = full_output;
        output
    }
}
