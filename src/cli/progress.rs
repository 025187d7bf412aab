//! Shows the progress of a long task on standard error.

use std::io::{self, IsTerminal, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::i18n::Message;
use crate::process::lock;

const TERMINAL_INTERVAL: Duration = Duration::from_millis(100);
const LOG_INTERVAL: Duration = Duration::from_secs(2);
const ERASE_LINE: &str = "\x1b[K";

/// On a terminal it is one line that is rewritten, and erased at the end. Elsewhere a new line is added now and then.
pub struct ProgressLine {
    last_shown: Mutex<Instant>,
}

impl ProgressLine {
    pub fn new() -> Self {
        Self { last_shown: Mutex::new(Instant::now()) }
    }

    /// For a task that reports only if it is large, so that its first report is worth showing at once.
    pub fn without_first_delay() -> Self {
        let now = Instant::now();
        Self { last_shown: Mutex::new(now.checked_sub(LOG_INTERVAL).unwrap_or(now)) }
    }

    pub fn show(&self, progress: Message) {
        let mut stderr = io::stderr();
        let is_terminal = stderr.is_terminal();
        let interval = if is_terminal { TERMINAL_INTERVAL } else { LOG_INTERVAL };
        let mut last_shown = lock(&self.last_shown);
        if last_shown.elapsed() < interval {
            return;
        }
        *last_shown = Instant::now();
        let text = progress.localized();
        let _ = if is_terminal { write!(stderr, "{ERASE_LINE}{text}\r") } else { writeln!(stderr, "{text}") };
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        if io::stderr().is_terminal() {
            let _ = write!(io::stderr(), "{ERASE_LINE}");
        }
    }
}
