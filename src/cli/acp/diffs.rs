//! Turns the diff of an edit into the protocol's `diff` content: a file's text before and after.

use std::path::Path;

use super::updates::ToolCallContent;
use crate::protocol::Diff;

/// The log keeps only hunks, so for a loaded session, and for a large file, each hunk is given in place of the file.
///
/// `only_path` names the file of a diff that has no headings.
pub fn content(diff: &Diff, only_path: Option<&str>, workspace: &Path) -> Vec<ToolCallContent> {
    let mut content = Vec::new();
    let mut add = |path: &Path, old_text, new_text| {
        let path = workspace.join(path).to_string_lossy().into_owned();
        content.push(ToolCallContent::Diff { path, old_text, new_text });
    };
    if !diff.whole_files.is_empty() {
        for file in &diff.whole_files {
            add(&file.path, file.old_text.as_deref().map(str::to_owned), file.new_text.to_string());
        }
        return content;
    }
    let mut files: Vec<_> = diff.files().into_iter().map(|(heading, hunks)| (Diff::path_in(heading), hunks)).collect();
    if files.is_empty() {
        files.extend(only_path.map(|path| (path, &*diff.patch)));
    }
    for (path, hunks) in files {
        for (old_text, new_text) in sides_of_hunks(hunks) {
            add(Path::new(path), Some(old_text).filter(|text| !text.is_empty()), new_text);
        }
    }
    content
}

/// The old and the new text of each hunk.
fn sides_of_hunks(patch: &str) -> Vec<(String, String)> {
    let mut hunks: Vec<(String, String)> = Vec::new();
    for line in patch.lines() {
        let Some((mark, text)) = line.split_at_checked(1) else { continue };
        if mark == "@" {
            hunks.push(Default::default());
        } else if let Some((old, new)) = hunks.last_mut() {
            if mark != "+" {
                old.extend([text, "\n"]);
            }
            if mark != "-" {
                new.extend([text, "\n"]);
            }
        }
    }
    hunks
}
