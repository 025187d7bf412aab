//! All that differs between systems, apart from what `process` does with children.
//!
//! `unix` and `windows` each supply the names that are listed here. A mode is always in Unix's bits, since that is how
//! it is stored; Windows has only "read-only" to put in them.

mod client_events;
#[cfg(any(windows, test))]
mod console_events;
mod fingerprint;
mod framing;
mod path_syntax;
pub mod service;
mod shell;
#[cfg(any(windows, test))]
mod shell_choice;
mod spool;
#[cfg(unix)]
mod unix;
mod watch;
#[cfg(windows)]
mod windows;
pub mod windows_path;

use std::io;
use std::path::{Path, PathBuf};

#[cfg(unix)]
use self::unix as system;
#[cfg(windows)]
use self::windows as system;

pub use fingerprint::{FileDetails, FileFingerprint, FileId, FileKind, LookupError};
pub use path_syntax::PathSyntax;
pub use shell::ShellKind;
pub use spool::{SpooledText, TextSpool};
pub use system::files::{
    OpenFolder, copy_owner, create_private_folder, creation_options, free_bytes, is_file_at, make_removable,
    may_be_same_file, mode_of, open_unless_link, path_from_bytes, read_exact_at, remove_file, replace_file,
    set_file_mode, set_mode, set_modified, stored_form, symlink, sync_folder, truncate, write_all_at,
};
pub use system::signals::TerminationSignals;
pub use system::socket::{Connection, Listener, WatchedConnection};
#[cfg(windows)]
pub use system::win32;
pub use system::{
    decode_program_output, file_lock, host, local_time_zone, lower_priority, prepare_process, programs, release_code,
    system_locale, terminal, trim_heap, user_home, variable_name, wait_for_data,
};
pub use watch::wait_until_exists;

/// Why the system wants this process to end.
#[derive(Clone, Copy)]
pub enum Termination {
    Requested,
    /// Its terminal has been closed.
    Hangup,
}

/// What a client brings to a session's socket, once it has proved that it may.
pub struct Admission {
    pub terminal: Option<terminal::LentTerminal>,
}

/// Takes the place of `canonicalize`, whose `\\?\C:\…` on Windows few programs accept and nobody would write in a rule.
pub trait RealPath {
    /// The absolute path with all links resolved.
    fn real_path(&self) -> io::Result<PathBuf>;
}

impl RealPath for Path {
    fn real_path(&self) -> io::Result<PathBuf> {
        system::files::real_path(self)
    }
}
