//! A job object, which holds a process and all that it starts.

use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::{io, ptr};

use windows_sys::Win32::Foundation::{ERROR_MORE_DATA, HANDLE, WAIT_TIMEOUT};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOB_OBJECT_LIMIT_PROCESS_MEMORY, JOB_OBJECT_LIMIT_PROCESS_TIME,
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectBasicProcessIdList, JobObjectExtendedLimitInformation,
    QueryInformationJobObject, SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_SYNCHRONIZE, QueryFullProcessImageNameW,
    WaitForSingleObject,
};

use crate::platform::win32::{check, is_error, own};

const MAX_LISTED: usize = 256;
const TICKS_PER_SECOND: i64 = 10_000_000;

pub struct Job(OwnedHandle);

/// `JOBOBJECT_BASIC_PROCESS_ID_LIST`, with room for more than one.
#[repr(C)]
struct ProcessList {
    assigned: u32,
    listed: u32,
    ids: [usize; MAX_LISTED],
}

impl Job {
    /// The system kills its members when this is dropped, and also when this program is killed.
    pub fn new() -> io::Result<Self> {
        // SAFETY: the call takes no pointer that it reads, and returns a new handle.
        let job = Self(unsafe { own(CreateJobObjectW(ptr::null(), ptr::null())) }?);
        job.set_limits(JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, Default::default())?;
        Ok(job)
    }

    pub fn limit_this_process(memory_bytes: u64, cpu_seconds: u64) -> io::Result<()> {
        let job = Self::new()?;
        let memory_bytes = memory_bytes.try_into().unwrap_or(usize::MAX);
        let mut limits =
            JOBOBJECT_EXTENDED_LIMIT_INFORMATION { ProcessMemoryLimit: memory_bytes, ..Default::default() };
        limits.BasicLimitInformation.PerProcessUserTimeLimit = cpu_seconds.cast_signed() * TICKS_PER_SECOND;
        job.set_limits(JOB_OBJECT_LIMIT_PROCESS_MEMORY | JOB_OBJECT_LIMIT_PROCESS_TIME, limits)?;
        // SAFETY: the call has no preconditions.
        job.assign(unsafe { GetCurrentProcess() })
    }

    pub fn leave_running(&self) -> io::Result<()> {
        self.set_limits(0, Default::default())
    }

    /// A crash always ends a member at once, without a dialog that would wait for a person.
    fn set_limits(&self, flags: u32, mut limits: JOBOBJECT_EXTENDED_LIMIT_INFORMATION) -> io::Result<()> {
        limits.BasicLimitInformation.LimitFlags = flags | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
        let size = size_of_val(&limits) as u32;
        // SAFETY: the call reads `size` bytes of `limits`.
        check(unsafe {
            SetInformationJobObject(self.handle(), JobObjectExtendedLimitInformation, (&raw const limits).cast(), size)
        })
    }

    pub fn assign(&self, process: HANDLE) -> io::Result<()> {
        // SAFETY: the call takes only handles.
        check(unsafe { AssignProcessToJobObject(self.handle(), process) })
    }

    pub fn kill(&self) {
        // SAFETY: the call takes only an open handle and a number.
        unsafe { TerminateJobObject(self.handle(), 1) };
    }

    /// The ids of the members that are running.
    pub fn members(&self) -> Vec<u32> {
        let mut list = ProcessList { assigned: 0, listed: 0, ids: [0; MAX_LISTED] };
        let size = size_of_val(&list) as u32;
        // SAFETY: the call writes at most `size` bytes to `list`.
        let outcome = check(unsafe {
            let list = (&raw mut list).cast();
            QueryInformationJobObject(self.handle(), JobObjectBasicProcessIdList, list, size, ptr::null_mut())
        });
        if outcome.is_err_and(|error| !is_error(&error, ERROR_MORE_DATA)) {
            return Vec::new();
        }
        let ids = list.ids.iter().take(list.listed as usize).map(|id| *id as u32);
        ids.filter(|id| is_running_program(*id)).collect()
    }

    fn handle(&self) -> HANDLE {
        self.0.as_raw_handle()
    }
}

/// The host of a command's console is in its job too, and outlasts the last program by a moment.
fn is_running_program(id: u32) -> bool {
    // SAFETY: the call takes only numbers, and returns a new handle.
    let Ok(process) = (unsafe { own(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_SYNCHRONIZE, 0, id)) })
    else {
        return false;
    };
    let mut path = [0; 1024];
    let mut length = path.len() as u32;
    // SAFETY: the call writes at most `length` units to `path`, and then their number.
    let has_path =
        unsafe { QueryFullProcessImageNameW(process.as_raw_handle(), 0, path.as_mut_ptr(), &mut length) } != 0;
    let is_console_host =
        has_path && String::from_utf16_lossy(&path[..length as usize]).to_lowercase().ends_with(r"\conhost.exe");
    !is_console_host && is_running(&process)
}

pub fn is_running(process: &OwnedHandle) -> bool {
    // SAFETY: the call takes only an open handle and a number.
    unsafe { WaitForSingleObject(process.as_raw_handle(), 0) == WAIT_TIMEOUT }
}
