//! Reads the terminal on a thread of its own, and recognises a paste that came without its markers.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseEvent};
use tokio::sync::mpsc::{self, UnboundedReceiver};

use super::background_colour::BackgroundColourParser;
use crate::platform::terminal;

/// With a timeout of zero, crossterm does not check for input at all.
const MIN_POLL_TIMEOUT: Duration = Duration::from_micros(60);
const POLL_RETRIES: usize = 4;
const POLL_RETRY_TIMEOUT: Duration = Duration::from_millis(5);
/// How long bytes that make no event are waited on, before it is checked that the terminal is still there.
const TERMINAL_CHECK_INTERVAL: Duration = Duration::from_millis(50);
/// This is long enough for the next piece of a paste to follow, and too short to be felt.
const PASTE_WAIT: Duration = Duration::from_millis(4);
/// A long paste arrives in pieces. Text that comes this soon after a paste is part of it.
const PASTE_GAP: Duration = Duration::from_millis(40);
/// Nobody types this many characters between two frames.
const MIN_PASTED_LINE_CHARS: usize = 200;

/// Something that the user did or the terminal reported.
#[derive(Debug, PartialEq)]
pub enum TerminalInput {
    Key(KeyEvent),
    Paste(String),
    Mouse(MouseEvent),
    Focus(bool),
    /// Only a Windows console reports this among its keys. Elsewhere the client is told, by a signal.
    Resized,
    BackgroundColour {
        is_light: bool,
    },
}

impl TerminalInput {
    /// Whether it is a key that types a visible character or a space.
    pub fn is_character(&self) -> bool {
        matches!(self, Self::Key(key) if typed_char(&Event::Key(*key)).is_some_and(|c| !c.is_control()))
    }
}

/// The reader holds this while it reads, and so does whoever lends the terminal to another program.
static STDIN_LOCK: Mutex<()> = Mutex::new(());

pub(super) fn lock_stdin() -> MutexGuard<'static, ()> {
    STDIN_LOCK.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The thread that reads the terminal.
pub struct InputThread(JoinHandle<()>);

impl InputThread {
    /// Standard input must no longer be a terminal, which is what ends the thread.
    pub fn join(self) {
        terminal::interrupt_reader(&self.0);
        let _ = self.0.join();
    }
}

/// Starts the thread that reads the terminal. The channel closes when the terminal does.
pub fn spawn_reader() -> io::Result<(UnboundedReceiver<Vec<TerminalInput>>, InputThread)> {
    let (sender, receiver) = mpsc::unbounded_channel();
    let thread = std::thread::Builder::new().name("input".into()).spawn(move || {
        let mut pasted_at: Option<Instant> = None;
        let mut colour_parser = BackgroundColourParser::default();
        while let Ok((began, mut burst)) = read_burst() {
            let background_is_light = colour_parser.extract_from(&mut burst);
            let continues_paste = pasted_at.is_some_and(|time| began.duration_since(time) < PASTE_GAP);
            let (mut inputs, was_paste) = decode_burst(burst, continues_paste);
            if let Some(is_light) = background_is_light {
                inputs.push(TerminalInput::BackgroundColour { is_light });
            }
            pasted_at = was_paste.then(Instant::now);
            if sender.send(inputs).is_err() {
                break;
            }
        }
    })?;
    Ok((receiver, InputThread(thread)))
}

/// Waits for an event, and returns the time it came with all the typed characters that follow it without a pause.
fn read_burst() -> io::Result<(Instant, Vec<Event>)> {
    let (waiting_bytes, _stdin_lock) = wait_for_input()?;
    while !terminal::poll_event(TERMINAL_CHECK_INTERVAL)? {
        // This fails once the terminal is gone, where crossterm would wait for ever.
        terminal::waiting_bytes()?;
    }
    let mut burst = vec![terminal::read_event()?];
    let began = Instant::now();
    // tmux and SSH can deliver Esc Esc in one piece, which crossterm reads as a single key.
    if waiting_bytes == 2 && burst[0] == Event::Key(KeyCode::Esc.into()) {
        burst.push(burst[0].clone());
    }
    while let Some(last) = burst.last().and_then(typed_char) {
        let may_be_paste = last == '\r' || burst.len() >= MIN_PASTED_LINE_CHARS;
        let is_lone_key = burst.len() == 1 && waiting_bytes == last.len_utf8() as u64;
        if is_lone_key && !may_be_paste {
            break;
        }
        let timeout = if may_be_paste { PASTE_WAIT } else { MIN_POLL_TIMEOUT };
        if !terminal::poll_event(timeout)? {
            break;
        }
        burst.push(terminal::read_event()?);
    }
    Ok((began, burst))
}

/// Returns the number of bytes that have arrived, or 0 if crossterm has read them already.
fn wait_for_input() -> io::Result<(u64, MutexGuard<'static, ()>)> {
    loop {
        // On a busy machine crossterm's timeout can pass before it checks its own queue. So it is asked several times
        // before this blocks on the terminal with no timeout.
        for attempt in 0..=POLL_RETRIES {
            let timeout = (attempt < POLL_RETRIES).then_some(POLL_RETRY_TIMEOUT);
            let stdin_lock = lock_stdin();
            if terminal::poll_event(MIN_POLL_TIMEOUT)? {
                return Ok((0, stdin_lock));
            }
            drop(stdin_lock);
            if terminal::wait_for_input(timeout)? {
                break;
            }
        }
        let stdin_lock = lock_stdin();
        if let Some(bytes) = terminal::waiting_bytes()? {
            return Ok((bytes, stdin_lock));
        }
    }
}

/// Turns events into inputs, and says whether they began with an unmarked paste.
///
/// Nobody types on after Enter within a millisecond, so a burst with text after an Enter is a paste.
fn decode_burst(burst: Vec<Event>, continues_paste: bool) -> (Vec<TerminalInput>, bool) {
    let text: String = burst.iter().map_while(typed_char).collect();
    let is_paste = !text.is_empty() && (continues_paste || text.trim_end_matches(['\r', '\n']).contains(['\r', '\n']));
    let mut inputs = Vec::new();
    let mut pasted_events = 0;
    if is_paste {
        pasted_events = text.chars().count();
        inputs.push(TerminalInput::Paste(text));
    }
    inputs.extend(burst.into_iter().skip(pasted_events).filter_map(decode_event));
    (inputs, is_paste)
}

/// Turns each long run of characters into one paste, since the editor goes over its whole line for every key.
///
/// `inputs` is all that has come since the screen last looked, so a line that arrives in small pieces is caught too.
pub fn join_pasted_lines(inputs: Vec<TerminalInput>) -> Vec<TerminalInput> {
    let char_in_line = |input: &TerminalInput| match input {
        TerminalInput::Key(key) => typed_char(&Event::Key(*key)).filter(|c| !matches!(c, '\r' | '\n')),
        _ => None,
    };
    let mut joined = Vec::new();
    let mut rest = inputs.into_iter();
    while !rest.as_slice().is_empty() {
        let line: String = rest.as_slice().iter().map_while(char_in_line).collect();
        let length = line.chars().count();
        if length >= MIN_PASTED_LINE_CHARS {
            rest.nth(length - 1);
            joined.push(TerminalInput::Paste(line));
        } else {
            joined.extend(rest.by_ref().take(length.max(1)));
        }
    }
    joined
}

fn decode_event(event: Event) -> Option<TerminalInput> {
    match event {
        Event::Key(key) if key.kind == KeyEventKind::Release => None,
        Event::Key(key) => Some(TerminalInput::Key(key)),
        Event::Paste(text) => Some(TerminalInput::Paste(text)),
        Event::Mouse(mouse) => Some(TerminalInput::Mouse(mouse)),
        Event::FocusGained => Some(TerminalInput::Focus(true)),
        Event::FocusLost => Some(TerminalInput::Focus(false)),
        Event::Resize(..) => Some(TerminalInput::Resized),
    }
}

fn typed_char(event: &Event) -> Option<char> {
    let Event::Key(key) = event else { return None };
    match (key.code, key.modifiers) {
        (KeyCode::Char(c), KeyModifiers::NONE | KeyModifiers::SHIFT) => Some(c),
        (KeyCode::Char('j'), KeyModifiers::CONTROL) => Some('\n'),
        (KeyCode::Enter, KeyModifiers::NONE) => Some('\r'),
        (KeyCode::Tab, KeyModifiers::NONE) => Some('\t'),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn burst(text: &str) -> Vec<Event> {
        text.chars().map(|c| Event::Key(if c == '\r' { KeyCode::Enter } else { KeyCode::Char(c) }.into())).collect()
    }

    #[test]
    fn a_long_line_is_one_paste_and_the_keys_around_it_stay_keys() {
        let keys = |text: &str| burst(text).into_iter().filter_map(decode_event).collect::<Vec<_>>();
        let line = "长 line ".repeat(100);
        let mut expected = keys("hi\r");
        expected.push(TerminalInput::Paste(line.clone()));
        expected.extend(keys("\rbye"));
        assert_eq!(join_pasted_lines(keys(&format!("hi\r{line}\rbye"))), expected);
    }

    #[test]
    fn only_text_after_an_enter_makes_a_paste() {
        assert_eq!(decode_burst(burst("看：\r二\r"), false).0, [TerminalInput::Paste("看：\r二\r".into())]);
        assert_eq!(decode_burst(burst("end\r"), true).0, [TerminalInput::Paste("end\r".into())]);
        assert_eq!(
            decode_burst(burst("好\r"), false).0,
            [KeyCode::Char('好'), KeyCode::Enter].map(|code| TerminalInput::Key(code.into()))
        );
    }
}
