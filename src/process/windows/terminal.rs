//! A pseudoconsole for a command: this process reads what the command shows there, and types for it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::process::Command;
use std::sync::Arc;
use std::{env, ptr};

use windows_sys::Win32::Foundation::INVALID_HANDLE_VALUE;
use windows_sys::Win32::System::Console::{COORD, ClosePseudoConsole, CreatePseudoConsole, HPCON};
use windows_sys::Win32::System::Threading::{
    CREATE_SUSPENDED, CREATE_UNICODE_ENVIRONMENT, CreateProcessW, DeleteProcThreadAttributeList,
    EXTENDED_STARTUPINFO_PRESENT, InitializeProcThreadAttributeList, PROC_THREAD_ATTRIBUTE_PSEUDOCONSOLE,
    PROCESS_INFORMATION, STARTF_USESTDHANDLES, STARTUPINFOEXW, UpdateProcThreadAttribute,
};

use super::ProcessGroup;
use super::output::{OutputPipe, pipe};
use crate::platform::win32::{check, own, wide};
use crate::process::{TERMINAL_COLUMNS, TERMINAL_ROWS, TerminalReadState};

/// Our end of a command's terminal. Dropping it hangs up.
pub struct PseudoTerminal {
    output: OutputPipe,
    input: Arc<File>,
    /// It comes last, since closing it waits for as long as its output is open and unread.
    console: PseudoConsole,
}

struct PseudoConsole(HPCON);

impl Drop for PseudoConsole {
    fn drop(&mut self) {
        // SAFETY: the console is open, and is not used again.
        unsafe { ClosePseudoConsole(self.0) };
    }
}

impl PseudoTerminal {
    /// The command's arguments must be quoted already, as a shell's are.
    pub fn spawn(command: tokio::process::Command) -> io::Result<(ProcessGroup, Self)> {
        let terminal = Self::open()?;
        let process = start_suspended(command.as_std(), &terminal.console)?;
        Ok((ProcessGroup::of_suspended(process)?, terminal))
    }

    fn open() -> io::Result<Self> {
        let (output, screen_end) = OutputPipe::open()?;
        let (keyboard_end, input) = pipe()?;
        let size = COORD { X: TERMINAL_COLUMNS.cast_signed(), Y: TERMINAL_ROWS.cast_signed() };
        let mut console = 0;
        // SAFETY: the call copies the two handles, and writes a new one to `console`.
        let status = unsafe {
            CreatePseudoConsole(size, keyboard_end.as_raw_handle(), screen_end.as_raw_handle(), 0, &mut console)
        };
        if status < 0 {
            return Err(io::Error::from_raw_os_error(status));
        }
        Ok(Self { output, input: Arc::new(input.into()), console: PseudoConsole(console) })
    }

    pub async fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.output.read(buffer).await
    }

    pub fn read_now(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.output.read_now(buffer)
    }

    pub async fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        let input = self.input.clone();
        let bytes = bytes.to_vec();
        tokio::task::spawn_blocking(move || (&*input).write(&bytes)).await?
    }

    /// A pseudoconsole does not show its modes to the outside.
    pub fn read_state(&self) -> TerminalReadState {
        TerminalReadState::Unknown
    }
}

fn start_suspended(command: &Command, console: &PseudoConsole) -> io::Result<OwnedHandle> {
    let mut line = OsString::from("\"");
    line.push(command.get_program());
    line.push("\"");
    for argument in command.get_args() {
        line.push(" ");
        line.push(argument);
    }
    let mut values = command.get_envs().filter_map(|(_, value)| value).chain([line.as_os_str()]);
    if values.any(|value| value.as_encoded_bytes().contains(&0)) {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let mut line = wide(&line);
    let folder = command.get_current_dir().map(wide);
    let environment = environment_block(command);

    let mut startup = STARTUPINFOEXW::default();
    startup.StartupInfo.cb = size_of_val(&startup) as u32;
    // Without these, the child would write to our own standard handles where those are redirected.
    startup.StartupInfo.dwFlags = STARTF_USESTDHANDLES;
    startup.StartupInfo.hStdInput = INVALID_HANDLE_VALUE;
    startup.StartupInfo.hStdOutput = INVALID_HANDLE_VALUE;
    startup.StartupInfo.hStdError = INVALID_HANDLE_VALUE;
    let mut started = PROCESS_INFORMATION::default();
    // SAFETY: the first call says how much room the list needs. Every text ends in a NUL, and all the buffers outlive
    // the calls. The two handles in `started` are new.
    unsafe {
        let mut list_bytes = 0;
        InitializeProcThreadAttributeList(ptr::null_mut(), 1, 0, &mut list_bytes);
        let mut list = vec![0_usize; list_bytes.div_ceil(size_of::<usize>())];
        startup.lpAttributeList = list.as_mut_ptr().cast();
        check(InitializeProcThreadAttributeList(startup.lpAttributeList, 1, 0, &mut list_bytes))?;
        let outcome = check(UpdateProcThreadAttribute(
            startup.lpAttributeList,
            0,
            PROC_THREAD_ATTRIBUTE_PSEUDOCONSOLE as usize,
            ptr::without_provenance(console.0.cast_unsigned()),
            size_of::<HPCON>(),
            ptr::null_mut(),
            ptr::null(),
        ))
        .and_then(|()| {
            check(CreateProcessW(
                ptr::null(),
                line.as_mut_ptr(),
                ptr::null(),
                ptr::null(),
                0,
                EXTENDED_STARTUPINFO_PRESENT | CREATE_UNICODE_ENVIRONMENT | CREATE_SUSPENDED,
                environment.as_ptr().cast(),
                folder.as_ref().map_or(ptr::null(), |folder| folder.as_ptr()),
                (&raw const startup).cast(),
                &mut started,
            ))
        });
        DeleteProcThreadAttributeList(startup.lpAttributeList);
        outcome?;
        drop(own(started.hThread));
        own(started.hProcess)
    }
}

/// Our variables with the command's changes, sorted without regard to letter case as the system wants them.
fn environment_block(command: &Command) -> Vec<u16> {
    let ours = env::vars_os().map(|(name, value)| (name, Some(value)));
    let changes = command.get_envs().map(|(name, value)| (name.to_owned(), value.map(OsString::from)));
    let variables: BTreeMap<_, _> =
        ours.chain(changes).map(|variable| (variable.0.to_ascii_uppercase(), variable)).collect();
    let mut block = Vec::new();
    for (mut entry, value) in variables.into_values() {
        if let Some(value) = value {
            entry.push("=");
            entry.push(value);
            block.extend(wide(entry));
        }
    }
    block.push(0);
    block
}
