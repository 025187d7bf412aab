//! The binary in a pseudo-terminal, watched through an emulator.

use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::sync::{Arc, Mutex};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use super::{Watched, World};

pub const ESC: &str = "\x1b";
pub const UP: &str = "\x1b[A";
pub const DOWN: &str = "\x1b[B";
pub const F3: &str = "\x1bOR";
pub const LEFT: &str = "\x1b[D";
/// On the screen only between turns, while the draft is empty.
pub const IDLE: &str = "/ commands";
const ENTER_SCREEN: &str = "\x1b[?1049h";

struct Seen {
    emulator: vt100::Parser,
    bytes: Vec<u8>,
    closed: bool,
}

impl Seen {
    fn between_frames(&self) -> bool {
        let last = |mark: &[u8]| self.bytes.windows(mark.len()).rposition(|window| window == mark);
        last(b"\x1b[?2026h") <= last(b"\x1b[?2026l")
    }
}

pub struct Pty {
    master: Box<dyn MasterPty + Send>,
    writer: Mutex<Box<dyn Write + Send>>,
    child: Box<dyn Child + Send + Sync>,
    seen: Arc<Watched<Seen>>,
    modes_at_start: String,
}

impl Pty {
    pub fn spawn(world: &World, columns: u16, rows: u16, arguments: &[&str]) -> Self {
        let pair = native_pty_system().openpty(PtySize { rows, cols: columns, ..Default::default() }).unwrap();
        let modes_at_start = format!("{:?}", pair.master.get_termios());
        let mut command = CommandBuilder::from_argv(world.program_in_terminal.iter().map(Into::into).collect());
        command.args(arguments);
        command.cwd(&world.project);
        command.env_clear();
        world.environment.iter().for_each(|(name, value)| command.env(name, value));
        let child = pair.slave.spawn_command(command).unwrap();

        let emulator = vt100::Parser::new(side(rows), side(columns), 0);
        let seen = Arc::new(Watched::new(Seen { emulator, bytes: Vec::new(), closed: false }));
        let (mut reader, shared) = (pair.master.try_clone_reader().unwrap(), seen.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(count @ 1..) = reader.read(&mut buffer) {
                shared.with(|seen| {
                    seen.emulator.process(&buffer[..count]);
                    seen.bytes.extend_from_slice(&buffer[..count]);
                });
            }
            shared.with(|seen| seen.closed = true);
        });
        Self {
            writer: Mutex::new(pair.master.take_writer().unwrap()),
            master: pair.master,
            child,
            seen,
            modes_at_start,
        }
    }

    pub fn send(&self, keys: &str) {
        self.writer.lock().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    pub fn paste(&self, text: &str) {
        self.send(&format!("\x1b[200~{text}\x1b[201~"));
    }

    /// Puts `text` in the draft and presses Enter. A focus report follows, so that the next key is not taken for a paste.
    pub fn submit(&self, text: &str) {
        self.paste(text);
        self.send("\r\x1b[I");
    }

    /// Sends keys and waits for what they lead to.
    #[track_caller]
    pub fn press(&self, keys: &str, until: &str) {
        self.send(keys);
        self.wait_for(until);
    }

    /// Submits a command that lends the terminal to another program, and waits until the screen has taken it back.
    /// Keys that came earlier would find the terminal in its line mode, which turns Enter into a newline.
    #[track_caller]
    pub fn submit_and_wait_for_return(&self, text: &str) {
        let before = self.seen.with(|seen| seen.bytes.len());
        self.submit(text);
        let has_returned = |seen: &Seen| String::from_utf8_lossy(&seen.bytes[before..]).contains(ENTER_SCREEN);
        assert!(self.seen.wait(has_returned), "the screen did not come back after {text}:\n{}", self.text());
    }

    pub fn control(&self, letter: char) {
        self.send(&char::from(letter as u8 & 0x1f).to_string());
    }

    pub fn answer(&self, key: &str) {
        self.wait_for("y yes");
        self.send(key);
    }

    /// The emulator keeps at least 10 x 10 cells, because it cannot itself manage fewer.
    pub fn resize(&self, columns: u16, rows: u16) {
        let before = self.seen.with(|seen| {
            seen.emulator.set_size(side(rows.max(10)), side(columns.max(10)));
            seen.bytes.len()
        });
        self.master.resize(PtySize { rows, cols: columns, ..Default::default() }).unwrap();
        assert!(
            self.seen
                .wait(|seen| seen.bytes[before..].windows(3).any(|bytes| bytes == b"\x1b[K") && seen.between_frames())
        );
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, condition: impl Fn(&vt100::Screen) -> bool) {
        let holds = |seen: &Seen| seen.between_frames() && condition(seen.emulator.screen());
        let found = std::cell::Cell::new(false);
        self.seen.wait(|seen| {
            found.set(holds(seen));
            found.get() || seen.closed
        });
        assert!(found.get(), "never saw {what}:\n{}", self.text());
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        self.wait_until(&format!("{text:?}"), |screen| text_of(screen).contains(text));
    }

    #[track_caller]
    pub fn wait_for_none(&self, text: &str) {
        self.wait_until(&format!("{text:?} go"), |screen| !text_of(screen).contains(text));
    }

    /// Waits for `text` and for the turn to be over.
    #[track_caller]
    pub fn settle_on(&self, text: &str) {
        self.wait_until(&format!("{text:?} at rest"), |screen| {
            [text, IDLE].iter().all(|part| text_of(screen).contains(part))
        });
    }

    #[track_caller]
    pub fn wait_for_bytes(&self, text: &str) {
        assert!(self.seen.wait(|seen| String::from_utf8_lossy(&seen.bytes).contains(text)), "{text:?} was never sent");
    }

    pub fn screen(&self) -> vt100::Screen {
        self.seen.wait(|seen| seen.between_frames() || seen.closed);
        self.seen.with(|seen| seen.emulator.screen().clone())
    }

    pub fn text(&self) -> String {
        text_of(&self.screen())
    }

    pub fn output(&self) -> String {
        self.seen.with(|seen| String::from_utf8_lossy(&seen.bytes).into_owned())
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    pub fn modes_are_as_at_start(&self) -> bool {
        format!("{:?}", self.master.get_termios()) == self.modes_at_start
    }

    pub fn exit_code(&mut self) -> u32 {
        assert!(self.seen.wait(|seen| seen.closed), "the program did not end:\n{}", self.text());
        self.child.wait().unwrap().exit_code()
    }

    pub fn quit(mut self) {
        self.submit("/quit");
        assert_eq!(self.exit_code(), 0);
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            super::signal(self.pid(), rustix::process::Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

pub fn text_of(screen: &vt100::Screen) -> String {
    screen.rows(0, screen.size().1.get()).collect::<Vec<_>>().join("\n")
}

/// The row and column at which `text` starts.
pub fn find(screen: &vt100::Screen, text: &str) -> Option<(u16, u16)> {
    let rows = screen.rows(0, screen.size().1.get());
    rows.zip(0..)
        .find_map(|(line, row)| Some((row, unicode_width::UnicodeWidthStr::width(line.split_once(text)?.0) as u16)))
}

fn side(cells: u16) -> NonZeroU16 {
    cells.try_into().unwrap()
}
