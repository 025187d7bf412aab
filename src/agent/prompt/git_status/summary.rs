//! Words git's status for the model, and decides whether it says enough that is new to be worth its tokens.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use super::read::{GitStatus, UncommittedPath};
use crate::policy::PermissionGate;
use crate::protocol::{Entry, Note, short_git_id};
use crate::text::{head, one_line};

const MAX_LISTED_PATHS: usize = 20;
/// With a longer list, the first request could pass 10,000 bytes.
const MAX_LISTED_BYTES: usize = 500;
const MAX_BRANCH_BYTES: usize = 120;
/// The two letters of a path's state, and a space.
const CODE_BYTES: usize = 3;
const LIST_HEADING: &str = "Uncommitted:";
const NOTHING_UNCOMMITTED: &str = "Nothing is uncommitted.";
const MORE_PATHS: &str = "more, which git status lists";
const HIDDEN_PATHS: &str = "that you may not read";

pub struct GitSummary {
    /// The first line, which names the branch and the commit.
    position: String,
    /// For each path that the model may know of, its state and its name.
    lines: Vec<String>,
    listed_count: usize,
    hidden_count: usize,
}

impl GitSummary {
    pub fn new(status: GitStatus, workspace: &Path, gate: &PermissionGate) -> Self {
        let is_hidden = |entry: &UncommittedPath| {
            let path = workspace.join(&entry.path);
            // A rule such as `Read(secrets/**)` covers what is in a folder, and not the folder.
            gate.is_path_hidden(&path) || (entry.is_folder && gate.is_path_hidden(&path.join("any-file")))
        };
        let lines: Vec<_> = status.uncommitted.iter().filter(|entry| !is_hidden(entry)).map(line_for).collect();
        let mut bytes = 0;
        let fitting = lines.iter().take(MAX_LISTED_PATHS).take_while(|line| {
            bytes += line.len();
            bytes <= MAX_LISTED_BYTES
        });
        let listed_count = fitting.count();
        let hidden_count = status.uncommitted.len() - lines.len();
        Self { position: describe_position(&status), lines, listed_count, hidden_count }
    }

    pub fn text(&self) -> String {
        let is_clean = self.lines.is_empty() && self.hidden_count == 0;
        let mut lines =
            vec![self.position.clone(), if is_clean { NOTHING_UNCOMMITTED } else { LIST_HEADING }.to_owned()];
        lines.extend_from_slice(&self.lines[..self.listed_count]);
        for (count, ending) in [(self.lines.len() - self.listed_count, MORE_PATHS), (self.hidden_count, HIDDEN_PATHS)] {
            if count > 0 {
                lines.push(format!("+{count} {ending}"));
            }
        }
        lines.join("\n")
    }

    /// Whether `HEAD` has moved since the note `told`, or a path has come or gone that the agent did not change itself.
    /// Staging a file, or editing one that is uncommitted already, is no news.
    pub fn is_news(&self, told: &str, branch: &[Arc<Entry>]) -> bool {
        let mut told_lines = told.lines();
        if told_lines.next() != Some(&self.position) {
            return true;
        }
        let told_names: HashSet<_> = told_lines.skip(1).filter(|line| !line.starts_with('+')).map(name_in).collect();
        let names: HashSet<_> = self.lines.iter().map(|line| name_in(line)).collect();
        // Whether a path is new cannot be told from a list that was cut.
        let was_cut = told.contains(MORE_PATHS);
        let differing: Vec<_> = if was_cut {
            told_names.difference(&names).collect()
        } else {
            told_names.symmetric_difference(&names).collect()
        };
        let own = changed_since_note(branch);
        differing.iter().any(|name| !own.contains(Path::new(name)))
    }
}

fn describe_position(status: &GitStatus) -> String {
    let place = match &status.branch {
        Some(branch) => format!("on branch {}", one_line(head(branch, MAX_BRANCH_BYTES))),
        None => "detached".to_owned(),
    };
    match &status.commit {
        Some(commit) => format!("Git: {place} at {}.", short_git_id(commit)),
        None => format!("Git: {place}, with no commit yet."),
    }
}

fn line_for(entry: &UncommittedPath) -> String {
    // The path is empty if the workspace itself is untracked.
    let name = if entry.path.as_os_str().is_empty() { ".".into() } else { entry.path.to_string_lossy() };
    let name = name.trim_end_matches('/').replace(char::is_control, "?");
    format!("{} {name}{}", entry.code, if entry.is_folder { "/" } else { "" })
}

fn name_in(line: &str) -> &str {
    line.get(CODE_BYTES..).unwrap_or_default()
}

/// The paths that the agent's calls have changed since the latest note about git, and the folders that they are in.
fn changed_since_note(branch: &[Arc<Entry>]) -> HashSet<&Path> {
    let is_about_git = |note: &Note| note.topic == Note::GIT;
    let mut paths = HashSet::new();
    for entry in branch.iter().rev() {
        let has_the_note = entry.as_note().is_some_and(is_about_git)
            || entry.as_user_message().is_some_and(|message| message.notes.iter().any(is_about_git));
        if has_the_note {
            break;
        }
        if let Some(files) = entry.as_file_changes()
            && files.is_models_work()
        {
            paths.extend(files.changes.iter().flat_map(|change| change.path.ancestors()));
        }
    }
    paths
}
