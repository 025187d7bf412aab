//! Recognises the few shell scripts that no mode, rule or answer can allow.

use std::path::{Path, PathBuf, is_separator};

use super::files::ShellPathResolver;
use super::known_programs;
use super::script::ShellScript;
use super::syntax::list_contains;
use super::word::ShellWord;
use crate::i18n::{Message, msg};
use crate::platform::PathSyntax;
use crate::platform::windows_path::GIT_BASH_ROOT;
use crate::policy::PermissionGate;

const SYSTEM_FOLDERS: &str =
    "/bin /boot /dev /etc /home /lib /lib64 /opt /root /sbin /srv /usr /usr/bin /usr/lib /usr/sbin /var";
const MACOS_SYSTEM_FOLDERS: [&str; 6] = ["/Applications", "/Library", "/System", "/Users", "/Volumes", "/private"];
/// These are meant on any drive.
const WINDOWS_SYSTEM_FOLDERS: [&str; 6] =
    ["Windows", "Windows/System32", "Users", "ProgramData", "Program Files", "Program Files (x86)"];

/// Says why the script is never allowed, or returns `None` if it may be.
pub fn denial_reason(script: &ShellScript, gate: &PermissionGate, resolver: &ShellPathResolver) -> Option<Message> {
    if script.has_fork_bomb {
        Some(msg!("policy-never-fork-bomb"))
    } else if destroys_vital_folder(script, gate, resolver) {
        Some(msg!("policy-never-destroy-folder"))
    } else if overwrites_disk(script, gate.paths.syntax, resolver) {
        Some(msg!("policy-never-overwrite-disk"))
    } else {
        None
    }
}

/// The vital folders are the root, the system folders, and the user's home with every folder above it.
fn destroys_vital_folder(script: &ShellScript, gate: &PermissionGate, resolver: &ShellPathResolver) -> bool {
    let home = gate.resolver.resolve("~").ok().filter(|_| gate.paths.user_home.is_some());
    let syntax = gate.paths.syntax;
    let is_vital = |path: &Path| {
        path.parent().is_none()
            || is_system_folder(path, syntax)
            || home.as_ref().is_some_and(|home| syntax.may_be_inside(home.path(), path))
    };
    script.commands.iter().flat_map(known_programs::destroyed_folders).any(|word| {
        let targets = resolver.resolve(&whole_folder_glob_as_folder(word)).unwrap_or_default();
        targets.iter().any(|target| is_vital(target.location()))
    })
}

fn is_system_folder(path: &Path, syntax: PathSyntax) -> bool {
    let folded = syntax.folded(path);
    let is_folder = |folder: &str| syntax.folded(Path::new(folder)) == folded;
    match syntax {
        PathSyntax::Posix => list_contains(SYSTEM_FOLDERS, &path.to_string_lossy()),
        PathSyntax::MacOs => SYSTEM_FOLDERS.split(' ').chain(MACOS_SYSTEM_FOLDERS).any(is_folder),
        PathSyntax::Windows => {
            let on_drive: PathBuf = folded.iter().skip(2).collect();
            WINDOWS_SYSTEM_FOLDERS.iter().any(|folder| syntax.folded(Path::new(folder)) == on_drive)
                || SYSTEM_FOLDERS.split(' ').any(|folder| is_folder(&format!("{GIT_BASH_ROOT}{folder}")))
        }
    }
}

/// Turns `folder/*` or `folder/.*` into `folder/.`, since emptying a folder is as bad as destroying it.
fn whole_folder_glob_as_folder(word: &ShellWord) -> ShellWord {
    if word.is_glob
        && let Some(before_star) = word.text.strip_suffix('*')
    {
        let folder = before_star.strip_suffix('.').unwrap_or(before_star);
        if folder.is_empty() || folder.ends_with(is_separator) {
            return word.with_text(format!("{folder}."));
        }
    }
    word.clone()
}

fn overwrites_disk(script: &ShellScript, syntax: PathSyntax, resolver: &ShellPathResolver) -> bool {
    let is_disk = |word: &ShellWord| {
        let targets = resolver.resolve(word).unwrap_or_default();
        targets.iter().any(|target| known_programs::is_disk(&syntax.folded(target.location()).to_string_lossy()))
            // Git Bash has disks under `/dev` too.
            || (syntax == PathSyntax::Windows && known_programs::is_disk(&word.text))
    };
    script.commands.iter().flat_map(known_programs::changed_files).any(|word| is_disk(&word))
        || script.output_redirects.iter().any(is_disk)
        || script.commands.iter().any(known_programs::formats_a_disk)
}
