//! Finds the instruction files that apply to the files of a call: those of their subfolders, and the rules for their paths.

use std::path::{Path, PathBuf};

use super::Instructions;
use super::omissions::Omissions;
use super::sources::{SourceFinder, project_around};
use crate::agent::Turn;
use crate::config::Paths;
use crate::config::ignore_rules::IgnoreRules;
use crate::policy::{PathZone, ResolvedPath};
use crate::process::run_blocking;

/// Their names, the outermost first. An added folder's own files are among them.
pub async fn instruction_files(turn: &Turn, touched: &[ResolvedPath]) -> Vec<String> {
    let touched: Vec<_> = touched.iter().filter(|file| file.zone() == PathZone::Workspace).cloned().collect();
    if touched.is_empty() {
        return Vec::new();
    }
    let instructions = super::of_turn(turn);
    let is_at_the_top = |file: &ResolvedPath| file.location().parent() == Some(&turn.workspace.paths().workspace);
    if instructions.scoped_rules.is_empty() && touched.iter().all(is_at_the_top) {
        return Vec::new();
    }
    let tool_context = turn.tool_context().clone();
    let search = move || {
        let paths = &tool_context.paths;
        let mut names = Vec::new();
        for file in touched.iter().filter(|file| !file.path().is_dir()) {
            let rules = rules_for(&instructions, paths, file);
            for found in rules.into_iter().chain(in_subfolders(&instructions, paths, file.location())) {
                let name = tool_context.resolver.display_name(&found);
                if found != file.location() && !names.contains(&name) {
                    names.push(name);
                }
            }
        }
        Ok(names)
    };
    run_blocking(search).await.unwrap_or_default()
}

/// The matching rules of the user, of the working folder and of the folders above it.
fn rules_for(instructions: &Instructions, paths: &Paths, file: &ResolvedPath) -> Vec<PathBuf> {
    let mut spellings = vec![file.location().to_owned(), file.lexical_path().to_owned()];
    // A file in a private copy has the rules of its original.
    if let Ok(inside) = file.location().strip_prefix(&paths.workspace) {
        spellings.push(paths.project_root().join(inside));
    }
    let mut rules = Vec::new();
    for rule in &instructions.scoped_rules {
        if rule.scope.as_ref().is_some_and(|scope| spellings.iter().any(|path| scope.covers(path))) {
            rules.push(rule.path.clone());
        }
    }
    rules
}

fn in_subfolders(instructions: &Instructions, paths: &Paths, file: &Path) -> Vec<PathBuf> {
    let Some(root) = paths.root_of(file) else { return Vec::new() };
    let above = file.ancestors().skip(1).take_while(|folder| folder.starts_with(&root) && *folder != paths.workspace);
    let mut folders: Vec<_> = above.collect();
    folders.reverse();
    let origin = project_around(paths, &root);
    // What is wrong with a file is said when it is read.
    let mut finder = SourceFinder { paths, settings: &instructions.settings, omissions: &mut Omissions::default() };
    let mut found = Vec::new();
    for source in folders.into_iter().flat_map(|folder| finder.in_folder(folder, &origin)) {
        if source.scope.as_ref().is_none_or(|scope| scope.covers(file)) {
            found.push(source.path);
        }
    }
    if found.is_empty() {
        return found;
    }
    // What a dependency in `node_modules` tells its own developers is not a rule of this project.
    let mut ignores = IgnoreRules::of_project(&paths.on_disk(&root));
    if ignores.is_ignored(&paths.on_disk(file)) {
        found.retain(|found| !ignores.is_ignored(&paths.on_disk(found)));
    }
    found
}
