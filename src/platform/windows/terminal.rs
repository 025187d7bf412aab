//! The console: its modes, its input, and changing it for another.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::windows::io::{AsRawHandle, IntoRawHandle, OwnedHandle};
use std::ptr;
use std::sync::atomic::Ordering;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossterm::event::Event;
use serde::{Deserialize, Serialize};
use windows_sys::Win32::Foundation::{
    DUPLICATE_SAME_ACCESS, DuplicateHandle, ERROR_INVALID_HANDLE, ERROR_PIPE_NOT_CONNECTED, HANDLE, WAIT_FAILED,
    WAIT_TIMEOUT,
};
use windows_sys::Win32::System::Console::{
    AttachConsole, ENABLE_ECHO_INPUT, ENABLE_EXTENDED_FLAGS, ENABLE_LINE_INPUT, ENABLE_MOUSE_INPUT,
    ENABLE_PROCESSED_INPUT, ENABLE_PROCESSED_OUTPUT, ENABLE_QUICK_EDIT_MODE, ENABLE_VIRTUAL_TERMINAL_INPUT,
    ENABLE_VIRTUAL_TERMINAL_PROCESSING, ENABLE_WINDOW_INPUT, FOCUS_EVENT, FlushConsoleInputBuffer, FreeConsole,
    GetConsoleMode, GetNumberOfConsoleInputEvents, GetStdHandle, INPUT_RECORD, KEY_EVENT, MOUSE_EVENT,
    ReadConsoleInputW, STD_ERROR_HANDLE, STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, SetConsoleMode, SetStdHandle,
    WINDOW_BUFFER_SIZE_EVENT,
};
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, INFINITE, OpenProcess, PROCESS_DUP_HANDLE, WaitForMultipleObjects,
};

use super::signals::{IGNORES_INTERRUPTS, install_handler};
use super::win32::{self, check, is_error, own};
use crate::platform::console_events::{ConsoleDecoder, KeyRecord, MouseRecord};

/// A console reports in records, and would pass on what a terminal sent in sequences as if it had been typed.
pub const REPORTS_IN_SEQUENCES: bool = false;
pub(super) const STANDARD_HANDLES: [u32; 3] = [STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE];

const INPUT_DEVICE: &str = "CONIN$";
const OUTPUT_DEVICE: &str = "CONOUT$";
const LINE_MODES: u32 = ENABLE_LINE_INPUT | ENABLE_ECHO_INPUT | ENABLE_PROCESSED_INPUT;
const RECORDS_PER_READ: usize = 256;

static CONSOLE: LazyLock<Mutex<Console>> = LazyLock::new(Mutex::default);

/// What is known of the present console. It is forgotten with that.
#[derive(Default)]
struct Console {
    input: Option<Arc<ConsoleInput>>,
    mode_before_raw: Option<u32>,
    decoder: ConsoleDecoder,
    events: VecDeque<Event>,
}

struct ConsoleInput {
    device: File,
    /// It ends the wait of the reading thread when the console is let go.
    released: win32::Event,
}

fn console() -> MutexGuard<'static, Console> {
    CONSOLE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Console {
    fn input(&mut self) -> io::Result<Arc<ConsoleInput>> {
        if let Some(input) = &self.input {
            return Ok(input.clone());
        }
        let input = ConsoleInput { device: open_device(INPUT_DEVICE)?, released: win32::Event::lasting()? };
        Ok(self.input.insert(Arc::new(input)).clone())
    }

    /// Decodes records until there is an event, or none is left. It never waits.
    fn has_event(&mut self) -> io::Result<bool> {
        let input = self.input()?;
        let device = input.device.as_raw_handle();
        let mut records = [INPUT_RECORD::default(); RECORDS_PER_READ];
        while self.events.is_empty() {
            let mut count = 0;
            // SAFETY: the call writes one number, to `count`.
            check(unsafe { GetNumberOfConsoleInputEvents(device, &mut count) })?;
            if count == 0 {
                return Ok(false);
            }
            // SAFETY: the call writes at most as many records as there is room for, and their number.
            check(unsafe { ReadConsoleInputW(device, records.as_mut_ptr(), RECORDS_PER_READ as u32, &mut count) })?;
            for record in &records[..count as usize] {
                self.decode(record);
            }
        }
        Ok(true)
    }

    fn decode(&mut self, record: &INPUT_RECORD) {
        let mut repeats = 1;
        // SAFETY: the record's type says which member of the union it holds.
        let event = unsafe {
            match u32::from(record.EventType) {
                KEY_EVENT => {
                    let key = record.Event.KeyEvent;
                    repeats = key.wRepeatCount.max(1);
                    self.decoder.key(KeyRecord {
                        is_down: key.bKeyDown != 0,
                        virtual_key: key.wVirtualKeyCode,
                        unit: key.uChar.UnicodeChar,
                        control_keys: key.dwControlKeyState,
                    })
                }
                MOUSE_EVENT => {
                    let mouse = record.Event.MouseEvent;
                    self.decoder.mouse(MouseRecord {
                        column: mouse.dwMousePosition.X.max(0).cast_unsigned(),
                        row: mouse.dwMousePosition.Y.max(0).cast_unsigned(),
                        buttons: mouse.dwButtonState,
                        flags: mouse.dwEventFlags,
                        control_keys: mouse.dwControlKeyState,
                    })
                }
                WINDOW_BUFFER_SIZE_EVENT => {
                    let size = record.Event.WindowBufferSizeEvent.dwSize;
                    Some(Event::Resize(size.X.cast_unsigned(), size.Y.cast_unsigned()))
                }
                FOCUS_EVENT if record.Event.FocusEvent.bSetFocus != 0 => Some(Event::FocusGained),
                FOCUS_EVENT => Some(Event::FocusLost),
                _ => None,
            }
        };
        if let Some(event) = event {
            self.events.extend(std::iter::repeat_n(event, repeats.into()));
        }
    }
}

fn open_device(name: &str) -> io::Result<File> {
    File::options().read(true).write(true).open(name)
}

fn mode_of(handle: HANDLE) -> io::Result<u32> {
    let mut mode = 0;
    // SAFETY: the call writes one number, to `mode`, and fails unless the handle is a console's.
    check(unsafe { GetConsoleMode(handle, &mut mode) })?;
    Ok(mode)
}

/// Returns the mode that the device had.
fn change_mode(device: &str, change: impl FnOnce(u32) -> u32) -> io::Result<u32> {
    let device = open_device(device)?;
    let mode = mode_of(device.as_raw_handle())?;
    // SAFETY: the call takes only an open handle and flags.
    check(unsafe { SetConsoleMode(device.as_raw_handle(), change(mode)) })?;
    Ok(mode)
}

/// An old mintty passes for a terminal, but gives a pipe for the keys.
pub fn is_available() -> bool {
    mode_of(io::stdin().as_raw_handle()).is_ok() && io::stdout().is_terminal()
}

pub(super) fn enable_sequences() -> io::Result<()> {
    change_mode(OUTPUT_DEVICE, |mode| mode | ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING).map(drop)
}

pub(super) fn is_raw() -> bool {
    mode_of(io::stdin().as_raw_handle()).is_ok_and(|mode| mode & LINE_MODES == 0)
}

pub struct SavedModes(Option<u32>);

impl SavedModes {
    pub fn now() -> Self {
        Self(mode_of(io::stdin().as_raw_handle()).ok())
    }

    pub fn restore(&self) {
        if let Some(mode) = self.0 {
            let _ = change_mode(INPUT_DEVICE, |_| mode);
        }
    }
}

pub fn enable_raw_mode() -> io::Result<()> {
    enable_sequences()?;
    let raw = |mode: u32| (mode & !(LINE_MODES | ENABLE_VIRTUAL_TERMINAL_INPUT)) | ENABLE_WINDOW_INPUT;
    let before = change_mode(INPUT_DEVICE, raw)?;
    console().mode_before_raw.get_or_insert(before);
    Ok(())
}

pub fn disable_raw_mode() -> io::Result<()> {
    let Some(before) = console().mode_before_raw.take() else { return Ok(()) };
    change_mode(INPUT_DEVICE, |_| before).map(drop)
}

/// With quick edit on, the console keeps the mouse for selecting text.
pub fn set_mouse_mode(is_captured: bool) -> io::Result<()> {
    let quick_edit_before = console().mode_before_raw.unwrap_or_default() & ENABLE_QUICK_EDIT_MODE;
    let wanted = if is_captured { ENABLE_MOUSE_INPUT } else { quick_edit_before };
    let others = |mode: u32| mode & !(ENABLE_MOUSE_INPUT | ENABLE_QUICK_EDIT_MODE);
    change_mode(INPUT_DEVICE, |mode| others(mode) | ENABLE_EXTENDED_FLAGS | wanted).map(drop)
}

pub fn without_interrupts<T>(run: impl FnOnce() -> T) -> io::Result<T> {
    IGNORES_INTERRUPTS.store(true, Ordering::SeqCst);
    let outcome = run();
    IGNORES_INTERRUPTS.store(false, Ordering::SeqCst);
    Ok(outcome)
}

pub fn discard_input() -> io::Result<()> {
    let mut console = console();
    console.events.clear();
    let input = console.input()?;
    // SAFETY: the call takes only an open handle.
    check(unsafe { FlushConsoleInputBuffer(input.device.as_raw_handle()) })
}

pub fn poll_event(timeout: Duration) -> io::Result<bool> {
    let started = Instant::now();
    while !console().has_event()? {
        if started.elapsed() >= timeout || !wait_for_input(Some(timeout.saturating_sub(started.elapsed())))? {
            return Ok(false);
        }
    }
    Ok(true)
}

pub fn read_event() -> io::Result<Event> {
    loop {
        if let Some(event) = console().events.pop_front() {
            return Ok(event);
        }
        poll_event(Duration::MAX)?;
    }
}

pub fn wait_for_input(timeout: Option<Duration>) -> io::Result<bool> {
    let input = console().input()?;
    let milliseconds = timeout.and_then(|timeout| timeout.as_millis().try_into().ok()).unwrap_or(INFINITE);
    let handles = [input.device.as_raw_handle(), input.released.handle()];
    // SAFETY: `input` keeps both handles open.
    match unsafe { WaitForMultipleObjects(2, handles.as_ptr(), 0, milliseconds) } {
        WAIT_FAILED => Err(io::Error::last_os_error()),
        outcome => Ok(outcome != WAIT_TIMEOUT),
    }
}

/// The release of a key makes no event.
pub fn waiting_bytes() -> io::Result<Option<u64>> {
    Ok(console().has_event()?.then_some(0))
}

/// [`release`] has ended its wait already.
pub fn interrupt_reader(_: &JoinHandle<()>) {}

pub fn is_closed(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
        || is_error(error, ERROR_PIPE_NOT_CONNECTED)
        || is_error(error, ERROR_INVALID_HANDLE)
}

/// A console has no background.
pub fn wait_for_foreground() {}

/// The numbers of a client's standard handles, with `None` for each that is its console.
#[derive(Serialize, Deserialize)]
pub(super) struct TerminalOffer([Option<usize>; 3]);

impl TerminalOffer {
    pub fn of_this_process() -> Self {
        Self(STANDARD_HANDLES.map(|number| {
            // SAFETY: the call takes only a number.
            let handle = unsafe { GetStdHandle(number) };
            (!handle.is_null() && mode_of(handle).is_err()).then(|| handle.addr())
        }))
    }
}

pub struct LentTerminal {
    client_id: u32,
    /// While this is open, no other process can get the id.
    _client: OwnedHandle,
    redirections: [Option<OwnedHandle>; 3],
}

impl LentTerminal {
    pub(super) fn take(client_id: u32, offer: TerminalOffer) -> io::Result<Self> {
        // SAFETY: the call takes only numbers, and returns a new handle.
        let client = unsafe { own(OpenProcess(PROCESS_DUP_HANDLE, 0, client_id)) }?;
        let redirections = offer.0.map(|number| {
            let theirs = ptr::without_provenance_mut(number?);
            let mut ours = ptr::null_mut();
            // SAFETY: the number is only looked up among the client's handles, and `ours` is a new handle.
            unsafe {
                let source = client.as_raw_handle();
                DuplicateHandle(source, theirs, GetCurrentProcess(), &mut ours, 0, 0, DUPLICATE_SAME_ACCESS);
                own(ours).ok()
            }
        });
        Ok(Self { client_id, _client: client, redirections })
    }

    /// If the client has gone meanwhile, there is no console, and the screen finds that out when it asks for raw mode.
    pub fn adopt(self) -> io::Result<()> {
        // SAFETY: the call takes only a number.
        if unsafe { AttachConsole(self.client_id) } == 0 {
            return Ok(());
        }
        install_handler()?;
        let devices = [INPUT_DEVICE, OUTPUT_DEVICE, OUTPUT_DEVICE];
        for ((number, device), redirection) in STANDARD_HANDLES.into_iter().zip(devices).zip(self.redirections) {
            let handle = match redirection {
                Some(handle) => handle,
                None => open_device(device)?.into(),
            };
            // SAFETY: the handle stays open until `release`.
            check(unsafe { SetStdHandle(number, handle.into_raw_handle()) })?;
        }
        Ok(())
    }
}

/// Without standard handles, the standard library discards what is written.
pub fn release() -> io::Result<()> {
    let mut console = console();
    if let Some(input) = std::mem::take(&mut *console).input {
        input.released.set();
    }
    let mut handles = Vec::new();
    for number in STANDARD_HANDLES {
        // SAFETY: the calls take only numbers. The standard library asks for a handle anew at each use.
        unsafe {
            handles.push(GetStdHandle(number));
            SetStdHandle(number, ptr::null_mut());
        }
    }
    handles.dedup();
    for handle in handles {
        // SAFETY: it was a standard handle, which nothing else owns.
        drop(unsafe { own(handle) });
    }
    // SAFETY: the call has no preconditions.
    unsafe { FreeConsole() };
    drop(console);
    install_handler()?;
    // What a closed terminal did not take must not reach the next one.
    io::stdout().flush()
}
