//! `sessions wait`, `sessions stop` and `sessions list --all`, which reach the sessions of every folder.

use std::io::ErrorKind;
use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::json;

use super::output::print;
use crate::config::Paths;
use crate::i18n::{Context, msg};
use crate::platform::Connection;
use crate::protocol::{HostMessage, RawPath, SessionState, SessionSummary, SocketRequest};
use crate::relocation;
use crate::session::{self, LiveSession, SessionIndex};
use crate::sorting::CompactSort;

/// A host answers at once, unless it is suspended or its terminal is lent to an editor.
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

pub fn wait(id: &str, paths: &Paths, json: bool) -> Result<()> {
    let (id, live) = find_anywhere(id, paths)?;
    if let Some(live) = live {
        live.wait(paths)?;
    }
    report_idle(&id, json)
}

/// Does what Esc does, and waits until the work has wound down.
pub fn stop(id: &str, paths: &Paths, json: bool) -> Result<()> {
    let (id, live) = find_anywhere(id, paths)?;
    let Some(live) = live else { return report_idle(&id, json) };
    if let Some(connection) = send_request(&live, paths, &SocketRequest::Stop)? {
        connection.set_receive_timeout(Some(ANSWER_TIMEOUT))?;
        match connection.receive() {
            Ok(HostMessage::Refused) => bail!(msg!("session-refused")),
            Err(error) if error.kind() == ErrorKind::WouldBlock => bail!(msg!("session-no-answer")),
            // A connection that ends is a session that has just become idle.
            Ok(_) | Err(_) => {}
        }
    }
    live.wait(paths)?;
    report_idle(&id, json)
}

fn report_idle(id: &str, json: bool) -> Result<()> {
    if json { print(&json!({"id": id, "state": SessionState::Idle}).to_string()) } else { Ok(()) }
}

/// Returns `None` if the session has become idle meanwhile.
pub fn send_request(live: &LiveSession, paths: &Paths, request: &SocketRequest) -> Result<Option<Connection>> {
    let opened =
        live.open_for_writing(paths).and_then(|proof| Ok((proof, Connection::connect(&live.socket_path(paths))?)));
    let (proof, connection) = match opened {
        Ok(opened) => opened,
        Err(_) if LiveSession::get(paths, &live.id).is_none() => return Ok(None),
        // Nothing listens at the socket of a process that is being killed.
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => return Ok(None),
        Err(error) => return Err(error).context(msg!("session-unreachable", session = &live.id)),
    };
    // A host that refuses may hang up before it has read this. Its answer can still be received.
    let _ = connection.ask_admission(&proof, matches!(request, SocketRequest::Attach(_)));
    let _ = connection.send(request);
    Ok(Some(connection))
}

/// The session's full id, and its record if it has work in progress. This folder's sessions are looked at first.
fn find_anywhere(id: &str, paths: &Paths) -> Result<(String, Option<LiveSession>)> {
    let log = match session::find(paths, id) {
        Ok(log) => log,
        Err(error) => {
            if let Some(live) = LiveSession::find(paths, id)? {
                return Ok((live.id.clone(), Some(live)));
            }
            relocation::other_folders(paths).iter().find_map(|paths| session::find(paths, id).ok()).ok_or(error)?
        }
    };
    let id = session::id_from_path(&log);
    let live = LiveSession::get(paths, &id);
    Ok((id, live))
}

/// The sessions of every folder, the newest first.
pub fn list_all(paths: &Paths) -> Result<Vec<SessionSummary>> {
    let mut sessions = session::list_with_states(paths, true)?;
    for other in relocation::other_folders(paths) {
        for stored in SessionIndex::list(&other)? {
            // Those that have work in progress are listed already.
            let mut working = sessions.iter().take_while(|listed| listed.state != SessionState::Idle);
            let is_listed = working.any(|listed| listed.id == stored.id);
            if !is_listed {
                sessions.push(SessionSummary { folder: Some(RawPath::new(&other.workspace)), ..stored });
            }
        }
    }
    sessions.compact_sort_by(|a, b| (b.updated, &b.id).cmp(&(a.updated, &a.id)));
    Ok(sessions)
}
