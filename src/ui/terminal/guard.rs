//! Takes the terminal over and gives it back. One routine restores it on quit, panic, signal and suspend.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::rc::Rc;
use std::sync::{Mutex, PoisonError};

use super::background_colour;
use super::input::lock_stdin;
use crate::config::UiSettings;
use crate::platform::WatchedConnection;
use crate::platform::terminal::{self, REPORTS_IN_SEQUENCES, SavedModes};
use crate::protocol::{ClientMessage, HostMessage, RawPath, SuspendCause};
use crate::text::one_line;

/// Turns on the alternate screen, bracketed paste and focus reports, and turns off wrapping.
/// A terminal ignores what it lacks, so start-up waits for no answer.
const ENTER: &str = "\x1b[?1049h\x1b[?7l\x1b[?2004h\x1b[?1004h";
const END_FRAME: &str = "\x1b[?2026l";
const LEAVE: &str = "\x1b[?1004l\x1b[?2004l\x1b[?7h\x1b[0m\x1b[?25h\x1b[?1049l";
/// Asks for kitty's unambiguous keys.
const KEYS_ON: &str = if_reported("\x1b[>1u");
const KEYS_OFF: &str = if_reported("\x1b[<u");
/// Asks only for buttons, drags and the wheel, since other motion would wake us for nothing.
const MOUSE_ON: &str = if_reported("\x1b[?1000h\x1b[?1002h\x1b[?1006h");
const MOUSE_OFF: &str = if_reported("\x1b[?1006l\x1b[?1002l\x1b[?1000l");
const SAVE_TITLE: &str = "\x1b[22;2t";
/// Ours is cleared first, for a terminal that has not saved its own.
const RESTORE_TITLE: &str = "\x1b]2;\x1b\\\x1b[23;2t";

/// Panic messages wait here until the terminal is restored.
/// Printed at once, they would vanish with the alternate screen.
static DEFERRED_PANICS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// The terminal's modes before the screen took it, with which a client tidies up after a host that has crashed.
pub struct SavedTerminal(SavedModes);

impl SavedTerminal {
    pub fn now() -> Self {
        Self(SavedModes::now())
    }

    pub fn restore(&self) {
        restore(true);
        self.0.restore();
    }
}

/// Keeps the terminal in raw mode on the alternate screen, and restores it when dropped.
pub struct TerminalGuard {
    captures_mouse: bool,
    /// What sets the present title. It is `None` if the title is left alone.
    title_sequence: Option<String>,
    client: Rc<WatchedConnection>,
}

impl TerminalGuard {
    pub fn enter(ui: &UiSettings, client: Rc<WatchedConnection>) -> io::Result<Self> {
        std::panic::set_hook(Box::new(|panic| {
            DEFERRED_PANICS.lock().unwrap_or_else(PoisonError::into_inner).push(panic.to_string())
        }));
        let guard = Self { captures_mouse: ui.mouse, title_sequence: ui.title.then(String::new), client };
        guard.enable_modes()?;
        Ok(guard)
    }

    /// Returns whether the program now has the mouse.
    pub fn toggle_mouse(&mut self) -> io::Result<bool> {
        self.captures_mouse = !self.captures_mouse;
        terminal::set_mouse_mode(self.captures_mouse)?;
        write_sequences(&[if self.captures_mouse { MOUSE_ON } else { MOUSE_OFF }])?;
        Ok(self.captures_mouse)
    }

    /// Does nothing if the settings leave the title alone.
    pub fn set_title(&mut self, text: &str) -> io::Result<()> {
        let Some(sequence) = &mut self.title_sequence else { return Ok(()) };
        *sequence = format!("\x1b]2;{}\x1b\\", one_line(text));
        // It goes out with the next frame.
        io::stdout().write_all(sequence.as_bytes())
    }

    /// Restores the terminal and has the client stop. It returns once the shell has continued that.
    pub fn suspend(&self, cause: SuspendCause) -> io::Result<()> {
        let _stdin_lock = lock_stdin();
        self.restore();
        self.ask_client(&HostMessage::Suspend(cause))?;
        self.enable_modes()
    }

    pub fn query_background_colour(&self) -> io::Result<()> {
        write_sequences(&[if_reported(background_colour::COLOUR_QUERY)])
    }

    /// Runs an editor or a pager in the foreground, and returns whether it succeeded.
    pub fn run_in_foreground(&self, program: OsString, arguments: Vec<OsString>, folder: &Path) -> io::Result<bool> {
        let _stdin_lock = lock_stdin();
        self.restore();
        let request = HostMessage::Run { program, arguments, folder: RawPath::new(folder) };
        // The program shares the client's process group, so a Ctrl+C that is meant for it would end us too.
        let status = terminal::without_interrupts(|| self.ask_client(&request))?;
        self.enable_modes()?;
        status
    }

    /// Only the client belongs to the shell's job, so only it can stop as one or give a program the terminal.
    fn ask_client(&self, request: &HostMessage) -> io::Result<bool> {
        let client = self.client.blocking();
        client.send(request)?;
        loop {
            if let ClientMessage::Finished(outcome) = client.receive()? {
                return outcome.map_err(io::Error::other);
            }
        }
    }

    fn enable_modes(&self) -> io::Result<()> {
        terminal::enable_raw_mode()?;
        terminal::set_mouse_mode(self.captures_mouse)?;
        let title = self.title_sequence.as_ref().map(|sequence| format!("{SAVE_TITLE}{sequence}")).unwrap_or_default();
        write_sequences(&[ENTER, KEYS_ON, if self.captures_mouse { MOUSE_ON } else { "" }, &title])
    }

    fn restore(&self) {
        restore(self.title_sequence.is_some());
    }
}

impl Drop for TerminalGuard {
    fn drop(&mut self) {
        self.restore();
        for panic in DEFERRED_PANICS.lock().unwrap_or_else(PoisonError::into_inner).drain(..) {
            let _ = writeln!(io::stderr(), "deepthink-tui {panic}");
        }
        if !std::thread::panicking() {
            drop(std::panic::take_hook());
        }
    }
}

/// Gives the terminal back. Mouse reports are turned off first and those already sent are discarded, or the shell would
/// print them. Each step is tried even if an earlier one failed, since the terminal may be gone.
fn restore(has_title: bool) {
    let _ = write_sequences(&[MOUSE_OFF, if has_title { RESTORE_TITLE } else { "" }, END_FRAME, KEYS_OFF, LEAVE]);
    let _ = terminal::discard_input();
    let _ = terminal::disable_raw_mode();
}

/// A sequence that asks for reports is sent only where those can be read.
const fn if_reported(sequence: &'static str) -> &'static str {
    if REPORTS_IN_SEQUENCES { sequence } else { "" }
}

fn write_sequences(sequences: &[&str]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(sequences.concat().as_bytes())?;
    out.flush()
}
