//! Confines a command with Seatbelt, the sandbox of macOS. Apple does not document it, so it is probed before it is used.

use std::ffi::OsString;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use crate::i18n::{Message, msg};
use crate::sorting::CompactSort;
use crate::text::{head, one_line};

/// It is never looked up in `PATH`, where a confined command could put one of its own.
const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_POLL_INTERVAL: Duration = Duration::from_millis(2);
const MAX_COMPLAINT_BYTES: usize = 300;

/// As on Linux, only writing is limited. Of the rules that match, the last decides.
const BASE_RULES: &str = r#"(version 1)
(allow default)
(deny file-write*)
(allow file-write*
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/random") (literal "/dev/urandom")
  (literal "/dev/stdout") (literal "/dev/stderr") (subpath "/dev/fd") (literal "/dev/dtracehelper")
  (literal "/dev/tty") (literal "/dev/ptmx") (regex "^/dev/ttys[0-9]+$"))
; These have the system start a program, or write a file, outside the sandbox.
(deny lsopen)
(deny appleevent-send)
(deny job-creation)
(deny user-preference-write)
; F_MAKECOMPRESSED and F_TRANSFEREXTENTS change a file that is open only for reading.
(if (defined? 'system-fcntl) (deny system-fcntl (fcntl-command 80 110)))
; ps is set-user-ID, and no such program starts inside a sandbox.
(allow process-exec (with no-sandbox) (literal "/bin/ps"))
"#;

/// Only Unix sockets stay open, apart from the one that would send a name to be looked up.
const NO_NETWORK_RULES: &str = r#"(deny network*)
(allow network-bind network-inbound (local unix-socket))
(allow network-outbound (remote unix-socket))
(deny network-outbound (remote unix-socket (path-literal "/private/var/run/mDNSResponder")))
"#;

const ALLOW_WRITING_BELOW: &str = r#"allow file-write* (subpath"#;
const DENY_WRITING_BELOW: &str = r#"deny file-write* (subpath"#;
/// It also forbids renaming.
const DENY_REMOVING: &str = r#"deny file-write-unlink (literal"#;

/// The rules, and the paths that they name. A path is only ever a parameter, so nothing in it can be read as a rule.
struct Profile {
    rules: String,
    paths: Vec<PathBuf>,
}

/// Nothing in `closed_folder` can be written, even if it lies in a writable folder.
pub fn command(program: &str, writable: &[PathBuf], closed_folder: &Path, network: bool) -> Command {
    let profile = Profile::new(writable, closed_folder, network);
    let mut command = Command::new(SANDBOX_EXEC);
    command.arg("-p").arg(&profile.rules);
    for (number, path) in profile.paths.iter().enumerate() {
        let mut definition = OsString::from(format!("-DPATH_{number}="));
        definition.push(path);
        command.arg(definition);
    }
    command.args(["--", program]);
    command
}

impl Profile {
    fn new(writable: &[PathBuf], closed_folder: &Path, network: bool) -> Self {
        let mut profile = Self { rules: BASE_RULES.to_owned(), paths: Vec::new() };
        if !network {
            profile.rules += NO_NETWORK_RULES;
        }
        // Seatbelt sees a path with its links resolved: `/tmp` is `/private/tmp`.
        let mut roots: Vec<_> = writable.iter().filter_map(|path| path.canonicalize().ok()).collect();
        roots.compact_sort_by(Ord::cmp);
        roots.dedup_by(|later, earlier| later.starts_with(earlier));
        for root in &roots {
            profile.add_rule(ALLOW_WRITING_BELOW, root);
            // A link in its place would make the link's target writable for the next command.
            profile.add_rule(DENY_REMOVING, root);
        }
        if let Ok(closed_folder) = closed_folder.canonicalize() {
            profile.add_rule(DENY_WRITING_BELOW, &closed_folder);
            // Under another name it would no longer be closed.
            let is_writable = |folder: &&Path| roots.iter().any(|root| folder.starts_with(root));
            for folder in closed_folder.ancestors().filter(is_writable) {
                profile.add_rule(DENY_REMOVING, folder);
            }
        }
        profile
    }

    fn add_rule(&mut self, opening: &str, path: &Path) {
        self.rules += &format!("({opening} (param \"PATH_{}\")))\n", self.paths.len());
        self.paths.push(path.to_owned());
    }
}

/// What to tell the user if Seatbelt cannot be relied on. The probe runs once in a process.
pub fn probe_failure() -> Option<Message> {
    static FAILURE: OnceLock<Option<Message>> = OnceLock::new();
    let failure = FAILURE.get_or_init(|| {
        let cause = probe().unwrap_or_else(|error| Some(Message::from(SANDBOX_EXEC).because(error)));
        Some(msg!("text-seatbelt-failed").because(cause?))
    });
    failure.clone()
}

/// Tries a write that must succeed and one that must fail, under every kind of rule. Returns what went wrong.
fn probe() -> io::Result<Option<Message>> {
    let scratch = tempfile::tempdir()?;
    let open_folder = scratch.path().join("open");
    let closed_folder = open_folder.join("closed");
    std::fs::create_dir_all(&closed_folder)?;
    let allowed = open_folder.join("file");
    let forbidden = [scratch.path().join("file"), closed_folder.join("file")];
    let mut complaints = tempfile::tempfile()?;

    let mut command = command("/bin/sh", &[open_folder], &closed_folder, false);
    command.args(["-c", r#"for file; do echo > "$file"; done"#, "sh"]).arg(&allowed).args(&forbidden);
    let mut child =
        command.env_clear().stdin(Stdio::null()).stdout(Stdio::null()).stderr(complaints.try_clone()?).spawn()?;
    let deadline = Instant::now() + PROBE_TIMEOUT;
    while child.try_wait()?.is_none() {
        if Instant::now() > deadline {
            child.kill()?;
            child.wait()?;
            return Ok(Some(msg!("text-seatbelt-too-slow")));
        }
        std::thread::sleep(PROBE_POLL_INTERVAL);
    }

    if forbidden.iter().any(|file| file.exists()) {
        return Ok(Some(msg!("text-seatbelt-let-through")));
    }
    if allowed.exists() {
        return Ok(None);
    }
    let mut printed = Vec::new();
    complaints.rewind()?;
    complaints.read_to_end(&mut printed)?;
    let printed = String::from_utf8_lossy(&printed);
    let blocked = msg!("text-seatbelt-blocked");
    Ok(Some(match printed.lines().next() {
        Some(complaint) => blocked.because(one_line(head(complaint, MAX_COMPLAINT_BYTES))),
        None => blocked,
    }))
}

#[cfg(unix)]
#[cfg(test)]
mod tests {
    use super::*;

    /// The generated rules, with each parameter's path in its place, and without the temporary folder's.
    fn rules_for(writable: &[&str], network: bool) -> String {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for name in ["private/tmp", "home/data/live", "home/shop", "home-2"] {
            std::fs::create_dir_all(root.join(name)).unwrap();
        }
        std::os::unix::fs::symlink("private/tmp", root.join("tmp")).unwrap();
        let writable: Vec<_> = writable.iter().map(|name| root.join(name)).collect();
        let profile = Profile::new(&writable, &root.join("home/data/live"), network);
        assert_eq!(profile.rules.matches('(').count(), profile.rules.matches(')').count());
        let mut rules = profile.rules.strip_prefix(BASE_RULES).unwrap().to_owned();
        for (number, path) in profile.paths.iter().enumerate() {
            let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
            rules = rules.replace(&format!("(param \"PATH_{number}\")"), name);
        }
        rules
    }

    #[test]
    fn links_are_resolved_and_no_writable_folder_can_be_replaced() {
        let expected = "(allow file-write* (subpath home/shop))\n(deny file-write-unlink (literal home/shop))\n\
            (allow file-write* (subpath private/tmp))\n(deny file-write-unlink (literal private/tmp))\n\
            (deny file-write* (subpath home/data/live))\n";
        assert_eq!(rules_for(&["tmp", "missing", "home/shop", "private/tmp"], true), expected);
    }

    #[test]
    fn the_closed_folder_can_be_neither_written_nor_moved_inside_a_writable_one() {
        let rules = rules_for(&["home/shop", "home-2", "home"], true);
        let (open, closed) = rules.split_once("(deny file-write* (subpath home/data/live))").unwrap();
        assert!(
            open.contains("(subpath home)") && open.contains("(subpath home-2)") && !open.contains("shop"),
            "{open}"
        );
        assert!(closed.contains("(literal home/data))") && !closed.contains("allow"), "{closed}");
    }

    #[test]
    fn with_nothing_writable_and_no_network_only_those_rules_are_added() {
        assert_eq!(rules_for(&[], false), format!("{NO_NETWORK_RULES}(deny file-write* (subpath home/data/live))\n"));
    }
}
