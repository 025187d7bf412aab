//! Finds and signals the processes that a child has started.
//!
//! They share its session, though not always its process group: `timeout` and job control make groups of their own.
//! Only Linux can list a session; elsewhere the group has to do.

use rustix::process::{Pid, Signal};

pub fn signal_all(leader: Pid, signal: Signal) {
    let mut targets = vec![leader];
    targets.extend(groups(leader).into_iter().filter(|group| *group != leader));
    for group in targets {
        // This fails only when the group has just ended by itself.
        let _ = rustix::process::kill_process_group(group, signal);
    }
}

/// Kills each process that was started with this value in this variable. Only Linux can list them.
pub fn kill_marked(variable: &str, value: &str) {
    let mark = format!("{variable}={value}");
    for process in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
        let Some(id) = process.file_name().to_str().and_then(|name| Pid::from_raw(name.parse().ok()?)) else {
            continue;
        };
        let environment = std::fs::read(process.path().join("environ")).unwrap_or_default();
        if environment.split(|byte| *byte == 0).any(|entry| entry == mark.as_bytes()) {
            // This fails only when the process has just ended by itself.
            let _ = rustix::process::kill_process(id, Signal::KILL);
        }
    }
}

pub fn any_alive(leader: Pid) -> bool {
    !groups(leader).is_empty()
}

/// The process groups with a living member. In a container whose first process reaps nothing,
/// a dead orphan stays in its group for ever, so zombies do not count.
#[cfg(target_os = "linux")]
pub fn groups(leader: Pid) -> Vec<Pid> {
    let Ok(processes) = std::fs::read_dir("/proc") else { return own_group(leader) };
    let ids = processes.flatten().filter_map(|entry| entry.file_name().to_str()?.parse::<i32>().ok());
    // SAFETY: `getsid` takes and returns plain numbers. rustix's version panics on a kernel thread.
    let members = ids.filter(|id| unsafe { libc::getsid(*id) } == leader.as_raw_pid());
    let mut groups: Vec<_> = members.filter_map(group_of_living_process).collect();
    groups.sort_by_key(|group| group.as_raw_pid());
    groups.dedup();
    groups
}

#[cfg(target_os = "linux")]
fn group_of_living_process(id: i32) -> Option<Pid> {
    let stat = std::fs::read(format!("/proc/{id}/stat")).ok()?;
    // The program's name, in brackets, may hold any bytes. After it come the state, the parent and the group.
    let after_name = stat.rsplit(|byte| *byte == b')').next()?;
    let mut fields = std::str::from_utf8(after_name).ok()?.split_whitespace();
    if fields.next()? == "Z" {
        return None;
    }
    // A process that is being reaped has -1 for its group.
    Pid::from_raw(fields.nth(1)?.parse().ok().filter(|group| *group > 0)?)
}

#[cfg(not(target_os = "linux"))]
pub fn groups(leader: Pid) -> Vec<Pid> {
    own_group(leader)
}

fn own_group(leader: Pid) -> Vec<Pid> {
    if rustix::process::test_kill_process_group(leader).is_ok() { vec![leader] } else { Vec::new() }
}
