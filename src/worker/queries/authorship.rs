//! The files that the current branch has changed, for the user to say which changes were their own.

use std::collections::HashSet;

use crate::protocol::PathAuthorship;
use crate::session::{AncestryKind, SessionSnapshot, StepNumbers};

/// Each path is listed once, and those of the latest step come first.
pub fn changed_paths(snapshot: &SessionSnapshot) -> Vec<PathAuthorship> {
    let tree = snapshot.log().tree();
    let numbers = StepNumbers::of(&tree);
    let route = tree.route(tree.head(), None, AncestryKind::Files);
    let mut seen = HashSet::new();
    let mut paths = Vec::new();
    for entry in &route.up {
        let Some(files) = entry.as_file_changes() else { continue };
        let step = numbers.of_file_changes(entry.id);
        for change in files.changes.iter().filter(|change| files.is_models_work() && !change.is_of_a_folder()) {
            if seen.insert(&change.path) {
                let mine = route.user_paths.covers(entry.id, &change.path);
                paths.push(PathAuthorship { path: change.path.clone(), mine, step });
            }
        }
    }
    paths
}
