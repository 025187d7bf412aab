//! A connection between two processes of one user. It carries JSON messages and open files.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::Path;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::OFlags;
use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::unix::AsyncFd;

use super::files::is_file_at;
use super::terminal::LentTerminal;
use crate::platform::{Admission, framing};

/// Room for the header of a control message and a few descriptors, aligned as that header needs.
type ControlBuffer = [u64; 8];
const MAX_FILES: usize = 8;
#[cfg(target_os = "linux")]
const RECEIVE_FLAGS: libc::c_int = libc::MSG_CMSG_CLOEXEC;
#[cfg(not(target_os = "linux"))]
const RECEIVE_FLAGS: libc::c_int = 0;

/// Its calls block. Nothing is read ahead, so the socket is readable exactly when a message or the end has come.
pub struct Connection(UnixStream);

impl Connection {
    pub(super) fn pair() -> io::Result<(Self, Self)> {
        UnixStream::pair().map(|(first, second)| (Self(first), Self(second)))
    }

    /// Fails unless the listener belongs to our own user.
    pub fn connect(path: &Path) -> io::Result<Self> {
        let stream = through_short_path(path, |path| UnixStream::connect(path))?;
        if !peer::is_same_user(&stream) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        Ok(Self(stream))
    }

    /// Whether the other end is our own user, and is not known to be in a sandbox that this process is outside of.
    pub fn has_trusted_peer(&self) -> bool {
        peer::is_same_user(&self.0) && peer::is_as_free_as_we_are(&self.0)
    }

    pub fn send(&self, message: &impl Serialize) -> io::Result<()> {
        (&self.0).write_all(&framing::encode(message)?)
    }

    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<T> {
        let body = framing::read_body(|bytes| (&self.0).read_exact(bytes))?;
        Ok(serde_json::from_slice(&body)?)
    }

    /// Sends a session's record, opened for writing, which a sandboxed command could not have done.
    pub fn ask_admission(&self, record: &File, lends_terminal: bool) -> io::Result<()> {
        if lends_terminal {
            self.send_files(&[record.as_fd(), io::stdin().as_fd(), io::stdout().as_fd(), io::stderr().as_fd()])
        } else {
            self.send_files(&[record.as_fd()])
        }
    }

    /// Receives what [`Self::ask_admission`] sent. Returns `None` unless that had the file at `record`.
    pub fn admit(&self, record: &Path) -> io::Result<Option<Admission>> {
        let mut files = self.receive_files()?.into_iter();
        let is_proof = |file: OwnedFd| {
            let is_writable =
                rustix::fs::fcntl_getfl(&file).is_ok_and(|flags| flags & OFlags::RWMODE == OFlags::WRONLY);
            is_writable && is_file_at(&file.into(), record)
        };
        if !files.next().is_some_and(is_proof) {
            return Ok(None);
        }
        let terminal = <[OwnedFd; 3]>::try_from(files.collect::<Vec<_>>());
        Ok(Some(Admission { terminal: terminal.ok().map(LentTerminal) }))
    }

    fn send_files(&self, files: &[BorrowedFd]) -> io::Result<()> {
        if files.len() > MAX_FILES {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let length = (files.len() * size_of::<RawFd>()) as u32;
        with_message_header(|header| {
            // SAFETY: the header's buffers are alive, and its control buffer has room for `MAX_FILES` descriptors.
            let sent = unsafe {
                header.msg_controllen = libc::CMSG_SPACE(length) as _;
                let control = libc::CMSG_FIRSTHDR(header);
                (*control).cmsg_level = libc::SOL_SOCKET;
                (*control).cmsg_type = libc::SCM_RIGHTS;
                (*control).cmsg_len = libc::CMSG_LEN(length) as _;
                for (index, file) in files.iter().enumerate() {
                    libc::CMSG_DATA(control).cast::<RawFd>().add(index).write_unaligned(file.as_raw_fd());
                }
                libc::sendmsg(self.as_raw_fd(), header, 0)
            };
            if sent < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
        })
    }

    /// Receives what one [`Self::send_files`] sent.
    fn receive_files(&self) -> io::Result<Vec<OwnedFd>> {
        with_message_header(|header| {
            let mut files = Vec::new();
            // SAFETY: the header's buffers are alive. The kernel fills in the control message, and the descriptors in
            // it are new, so nothing else owns them.
            unsafe {
                if libc::recvmsg(self.as_raw_fd(), header, RECEIVE_FLAGS) < 0 {
                    return Err(io::Error::last_os_error());
                }
                let control = libc::CMSG_FIRSTHDR(header);
                if control.is_null()
                    || ((*control).cmsg_level, (*control).cmsg_type) != (libc::SOL_SOCKET, libc::SCM_RIGHTS)
                {
                    return Ok(files);
                }
                // The type of the length differs between systems.
                #[allow(clippy::unnecessary_cast)]
                let bytes = (*control).cmsg_len as usize - libc::CMSG_LEN(0) as usize;
                for index in 0..bytes / size_of::<RawFd>() {
                    let descriptor = libc::CMSG_DATA(control).cast::<RawFd>().add(index);
                    files.push(OwnedFd::from_raw_fd(descriptor.read_unaligned()));
                }
            }
            for file in &files {
                fcntl_setfd(file, FdFlags::CLOEXEC)?;
            }
            Ok(files)
        })
    }

    pub fn set_receive_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.0.set_read_timeout(timeout)
    }

    /// Whether a message or the end of the connection can be received without waiting.
    pub fn has_input(&self) -> bool {
        let no_wait = Timespec { tv_sec: 0, tv_nsec: 0 };
        retry_on_intr(|| poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&no_wait))) != Ok(0)
    }

    /// The other end sees the connection end, and can still send.
    pub(super) fn stop_sending(&self) {
        let _ = self.0.shutdown(Shutdown::Write);
    }

    /// The other end then learns of this process's exit, and not of the moment at which this is dropped.
    pub fn keep_open_until_exit(&self) {
        std::mem::forget(self.0.try_clone());
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl AsRawFd for Connection {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

/// Files can only be sent along with data, so the header has one byte of that.
fn with_message_header<T>(transfer: impl FnOnce(&mut libc::msghdr) -> T) -> T {
    let mut byte = 0_u8;
    let mut data = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
    let mut control = ControlBuffer::default();
    // SAFETY: a header of zeroes is a valid, empty one.
    let mut header: libc::msghdr = unsafe { std::mem::zeroed() };
    header.msg_iov = &raw mut data;
    header.msg_iovlen = 1;
    header.msg_control = control.as_mut_ptr().cast();
    header.msg_controllen = size_of::<ControlBuffer>() as _;
    transfer(&mut header)
}

/// A connection whose next message can also be awaited.
pub struct WatchedConnection(AsyncFd<Connection>);

impl WatchedConnection {
    pub fn new(connection: Connection) -> io::Result<Self> {
        // SAFETY: the `AsyncFd` owns the descriptor, so it stays open while it is registered.
        Ok(Self(unsafe { AsyncFd::register(connection) }?))
    }

    pub fn blocking(&self) -> &Connection {
        self.0.get_ref()
    }

    /// No message is lost if the future is dropped.
    pub async fn receive<T: DeserializeOwned>(&self) -> io::Result<T> {
        loop {
            let mut readiness = self.0.readable().await?;
            if self.blocking().has_input() {
                return self.blocking().receive();
            }
            readiness.clear_ready();
        }
    }
}

/// Accepts connections at a path.
pub struct Listener(tokio::net::UnixListener);

impl Listener {
    pub fn bind(path: &Path) -> io::Result<Self> {
        through_short_path(path, |path| tokio::net::UnixListener::bind(path)).map(Self)
    }

    pub async fn accept(&self) -> io::Result<Connection> {
        let stream = self.0.accept().await?.0.into_std()?;
        stream.set_nonblocking(false)?;
        Ok(Connection(stream))
    }
}

/// A socket's address holds about a hundred bytes. A longer path is reached through a temporary link to its folder.
fn through_short_path<T>(path: &Path, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let (Err(_), Some(folder), Some(name)) = (SocketAddr::from_pathname(path), path.parent(), path.file_name()) else {
        return open(path);
    };
    // `$TMPDIR` may be too long itself.
    let scratch = tempfile::tempdir_in("/tmp")?;
    let link = scratch.path().join("s");
    std::os::unix::fs::symlink(folder, &link)?;
    open(&link.join(name))
}

#[cfg(target_os = "linux")]
mod peer {
    use super::*;

    pub fn is_same_user(stream: &UnixStream) -> bool {
        credentials(stream).is_some_and(|peer| peer.uid == rustix::process::geteuid().as_raw())
    }

    /// Landlock and bubblewrap both bar a command from gaining privileges, and nothing that it starts can undo that.
    pub fn is_as_free_as_we_are(stream: &UnixStream) -> bool {
        let is_unbarred = |process: &str| {
            let status = std::fs::read(format!("/proc/{process}/status")).unwrap_or_default();
            status.split(|byte| *byte == b'\n').any(|line| line == b"NoNewPrivs:\t0")
        };
        !is_unbarred("self") || credentials(stream).is_some_and(|peer| is_unbarred(&peer.pid.to_string()))
    }

    fn credentials(stream: &UnixStream) -> Option<libc::ucred> {
        let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
        let mut length = size_of::<libc::ucred>() as libc::socklen_t;
        // SAFETY: the call writes at most `length` bytes, which is the size of `peer`.
        let status = unsafe {
            libc::getsockopt(
                stream.as_raw_fd(),
                libc::SOL_SOCKET,
                libc::SO_PEERCRED,
                (&raw mut peer).cast(),
                &mut length,
            )
        };
        (status == 0).then_some(peer)
    }
}

#[cfg(not(target_os = "linux"))]
mod peer {
    use super::*;

    pub fn is_same_user(stream: &UnixStream) -> bool {
        let mut user = 0;
        let mut group = 0;
        // SAFETY: the call writes one number to each of the two places.
        let status = unsafe { libc::getpeereid(stream.as_raw_fd(), &mut user, &mut group) };
        status == 0 && user == rustix::process::geteuid().as_raw()
    }

    /// On macOS the sandbox keeps a command from opening a session's record, which is proof enough.
    pub fn is_as_free_as_we_are(_: &UnixStream) -> bool {
        true
    }
}
