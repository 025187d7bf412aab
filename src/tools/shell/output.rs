//! A command's output on its way from a pipe or a terminal to a result: read, decoded, redacted and bounded.

use std::path::{Path, PathBuf};

use super::terminal_text::TerminalText;
use crate::i18n::{Message, msg};
use crate::process::{OutputPipe, PseudoTerminal, SandboxBackend, SandboxMode, decode_output};
use crate::protocol::{TerminalCursor, ToolStatus};
use crate::text::redact::Secrets;
use crate::text::{sanitize, tail};
use crate::tools::capture::OutputCapture;
use crate::tools::{ToolContext, ToolOutput, ToolRun};

pub const READ_BYTES: usize = 64 << 10;
/// How much of the end of the output the screen is given.
const LIVE_BYTES: usize = 4096;

const SANDBOX_DENIAL_PATTERNS: [&str; 6] =
    ["permission denied", "read-only file", "eacces", "unreachable", "resolve host", "权限不够"];
const SEATBELT_DENIAL_PATTERNS: [&str; 2] = ["operation not permitted", "eperm"];
const NEEDS_TERMINAL_PATTERNS: [&str; 6] =
    ["/dev/tty", "a tty", "a terminal", "editor", "eoferror", "prompts disabled"];

/// Where a command's merged standard output and standard error arrive.
pub enum CommandChannel {
    Pipe(OutputPipe),
    Terminal(PseudoTerminal),
}

impl CommandChannel {
    pub fn terminal(&self) -> Option<&PseudoTerminal> {
        match self {
            Self::Pipe(_) => None,
            Self::Terminal(terminal) => Some(terminal),
        }
    }

    /// Returns 0 once no more can come.
    pub async fn read(&self, buffer: &mut [u8]) -> usize {
        // A child that never pauses must not keep the thread from noticing Esc.
        tokio::task::yield_now().await;
        match self {
            Self::Pipe(pipe) => pipe.read(buffer).await.unwrap_or(0),
            Self::Terminal(terminal) => terminal.read(buffer).await.unwrap_or(0),
        }
    }

    /// Takes what has arrived, without waiting for more. Returns whether more can come.
    pub fn drain_into(&self, output: &mut CommandOutput) -> bool {
        let mut buffer = vec![0; 4 * READ_BYTES];
        let mut filled = 0;
        let mut is_open = true;
        while is_open && filled < buffer.len() {
            let count = match self {
                Self::Pipe(pipe) => pipe.read_now(&mut buffer[filled..]).ok(),
                Self::Terminal(terminal) => terminal.read_now(&mut buffer[filled..]).ok(),
            };
            let Some(count) = count else { break };
            filled += count;
            is_open = count > 0;
        }
        output.push(&buffer[..filled]);
        is_open
    }
}

/// What a command has printed.
pub struct CommandOutput {
    /// The start of a character whose other bytes have not arrived.
    pending_bytes: Vec<u8>,
    /// It is there while a command with a terminal runs.
    pub terminal: Option<TerminalText>,
    capture: OutputCapture,
    secrets: Secrets,
}

/// Output as the model gets it.
pub struct PrintedText {
    pub text: String,
    /// The file that has all of it, if `text` does not.
    pub full_output: Option<PathBuf>,
}

impl CommandOutput {
    pub fn new(channel: &CommandChannel, context: &ToolContext) -> Self {
        Self {
            pending_bytes: Vec::new(),
            terminal: channel.terminal().map(|_| TerminalText::new()),
            capture: context.new_capture(),
            secrets: context.secrets.clone(),
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.pending_bytes.extend_from_slice(bytes);
        // A character that is cut off at the end waits for its other bytes.
        let complete_len = match self.pending_bytes.utf8_chunks().next() {
            Some(chunk) if chunk.valid().len() + chunk.invalid().len() == self.pending_bytes.len() => {
                chunk.valid().len()
            }
            _ => self.pending_bytes.len(),
        };
        self.decode(complete_len);
    }

    /// Takes in what was held back in case more came, and lets go of the terminal and the log.
    pub fn finish(&mut self) {
        self.decode(self.pending_bytes.len());
        self.capture_screen();
        self.terminal = None;
        self.capture.close();
    }

    /// Where the log is, or will be once it has been started.
    pub fn log_path(&self) -> &Path {
        self.capture.path()
    }

    /// From now on the output is also in the file that this returns.
    pub fn start_log(&mut self) -> PathBuf {
        self.capture.spill_to_disk()
    }

    /// All the output of a command that has ended.
    pub fn take_all(&mut self) -> PrintedText {
        self.finish();
        let (text, full_output) = self.capture.summary();
        PrintedText { text, full_output }
    }

    /// What has come since the last call.
    pub fn take_new(&mut self) -> PrintedText {
        self.capture_screen();
        let (text, full_output) = self.capture.take_new();
        PrintedText { text, full_output }
    }

    /// The end of the output, to show while the command runs.
    pub fn latest(&self) -> String {
        match &self.terminal {
            Some(terminal) => tail(&self.secrets.redact(&terminal.screen_text()), LIVE_BYTES).to_owned(),
            None => self.capture.latest(LIVE_BYTES).to_owned(),
        }
    }

    /// The rows of the terminal and its cursor, or else the last lines of the output.
    pub fn screen(&self) -> (Vec<String>, Option<TerminalCursor>) {
        match &self.terminal {
            // A key can lie across two rows, so it can only be hidden in whole lines.
            Some(terminal) if !self.secrets.found_in(&terminal.screen_text()) => {
                let (row, column) = terminal.cursor();
                (terminal.rows(), Some(TerminalCursor { row, column }))
            }
            _ => (sanitize(&self.latest()).lines().map(str::to_owned).collect(), None),
        }
    }

    fn decode(&mut self, byte_count: usize) {
        let text = decode_output(&self.pending_bytes[..byte_count]);
        match &mut self.terminal {
            Some(terminal) => self.capture.push(&terminal.push(&text)),
            None => self.capture.push(&text),
        }
        self.pending_bytes.drain(..byte_count);
    }

    fn capture_screen(&mut self) {
        if let Some(terminal) = &mut self.terminal {
            self.capture.push(&terminal.take_screen());
        }
    }
}

impl PrintedText {
    /// Advice for the model when the output suggests that the sandbox caused a failure.
    pub fn sandbox_hint(&self, run: &ToolRun) -> Option<&'static str> {
        let sandbox =
            run.context.launcher.sandbox.as_ref().filter(|_| run.confinement == SandboxMode::WorkspaceWrite)?;
        let is_seatbelts = sandbox.backend == SandboxBackend::Seatbelt && self.mentions(&SEATBELT_DENIAL_PATTERNS);
        (is_seatbelts || self.mentions(&SANDBOX_DENIAL_PATTERNS)).then_some(
            "The sandbox may have blocked it. If so, use bash with unsandboxed: true, and the user is asked. ",
        )
    }

    /// Advice for the model when the output suggests that the lack of a terminal caused a failure.
    pub fn terminal_hint(&self) -> Option<&'static str> {
        self.mentions(&NEEDS_TERMINAL_PATTERNS).then_some(
            "There is no terminal, input or editor here; use flags that ask nothing, or bash with tty: true. ",
        )
    }

    /// The result of a call: the output, and after it the remark in brackets.
    pub fn into_result(self, status: ToolStatus, remark: &str) -> ToolOutput {
        let text = match (self.text.trim_end_matches('\n'), remark.trim_end()) {
            ("", "") => return self.into_result_of(status, CommandRemark::of(msg!("tool-result-no-output"))),
            (_, "") => self.text,
            ("", remark) => format!("[{remark}]"),
            (printed, remark) => format!("{printed}\n[{remark}]"),
        };
        let mut output = ToolOutput::new(status, text);
        output.detail.full_output = self.full_output;
        output
    }

    pub fn into_result_of(self, status: ToolStatus, remark: CommandRemark) -> ToolOutput {
        let output = self.into_result(status, &remark.text);
        match remark.outcome {
            Some(outcome) => output.with_remark(outcome),
            None => output,
        }
    }

    fn mentions(&self, patterns: &[&str]) -> bool {
        let end = tail(&self.text, LIVE_BYTES).to_lowercase();
        patterns.iter().any(|pattern| end.contains(pattern))
    }
}

/// What the model is told after a command's output.
#[derive(Default)]
pub struct CommandRemark {
    pub text: String,
    /// How the command ended, which the text begins with and the screen translates.
    outcome: Option<Message>,
}

impl CommandRemark {
    pub fn of(outcome: Message) -> Self {
        Self { text: format!("{outcome} "), outcome: Some(outcome) }
    }

    pub fn for_model(text: &str) -> Self {
        Self { text: text.to_owned(), outcome: None }
    }
}
