//! Finds the files that a word of a shell script can mean, allowing for globs and for each `cd` in the script.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;

use super::script::{ShellCommandKind, ShellScript, SimpleShellCommand};
use super::word::ShellWord;
use crate::platform::PathSyntax;
use crate::policy::paths::as_windows_path;
use crate::policy::{PermissionGate, ResolvedPath};
use crate::text::slice;

const MAX_WORKING_DIRS: usize = 16;
const MAX_GLOB_MATCHES: usize = 2000;

/// Resolves the words of one script as paths.
pub struct ShellPathResolver<'a> {
    gate: &'a PermissionGate,
    /// Every folder that the script may be in, beginning with the workspace.
    working_dirs: Vec<WorkingDir>,
    /// In a chain such as `cd a && cat b`, every `cd` before a word has succeeded, so only the last folder counts.
    /// In any other script each `cd` may or may not have happened, so all the folders count.
    is_and_chain: bool,
    /// Whether the script may also be in a folder that cannot be determined.
    pub has_unknown_cwd: bool,
}

struct WorkingDir {
    /// The byte of the script from which the folder applies.
    from_offset: usize,
    path: PathBuf,
}

impl<'a> ShellPathResolver<'a> {
    pub fn new(line: &str, script: &ShellScript, gate: &'a PermissionGate) -> Self {
        let cd_commands: Vec<_> =
            script.commands.iter().filter(|command| matches!(command.program_name(), "cd" | "pushd")).collect();
        let is_and_chain = !may_branch(line)
            && script.commands.iter().all(|command| command.kind == ShellCommandKind::Program)
            && cd_commands.iter().all(|command| is_chained_cd(line, command));
        let workspace = WorkingDir { from_offset: 0, path: gate.paths.workspace.clone() };
        let mut resolver = Self { gate, working_dirs: vec![workspace], is_and_chain, has_unknown_cwd: false };
        for command in cd_commands {
            resolver.follow_cd(line, command);
        }
        resolver
    }

    /// Returns every path that the word can mean, or `None` if they cannot be determined.
    pub fn resolve(&self, word: &ShellWord) -> Option<Vec<ResolvedPath>> {
        if word.is_dynamic {
            return None;
        }
        let syntax = self.gate.paths.syntax;
        let unexpanded = if syntax == PathSyntax::Windows {
            self.meanings_on_windows(word)?
        } else if word.text.starts_with(['/', '~']) {
            vec![self.gate.paths.absolute(&word.text)]
        } else {
            self.working_dirs_for(word).iter().map(|folder| folder.path.join(&word.text)).collect()
        };
        let mut paths = unexpanded.clone();
        if word.is_glob {
            for pattern in unexpanded.iter().filter(|pattern| !self.is_unchecked(pattern)) {
                paths.extend(expand_glob(&self.gate.paths.on_disk(pattern), syntax)?);
            }
        }
        // Text that cannot be a path, such as a long commit message, names no file.
        Some(paths.iter().filter_map(|path| self.gate.resolver.resolve_path(path).ok()).collect())
    }

    fn meanings_on_windows(&self, word: &ShellWord) -> Option<Vec<PathBuf>> {
        let paths = &self.gate.paths;
        let (folders, text) = match (word.text.strip_prefix('~'), &paths.user_home) {
            (Some(rest), Some(home)) if rest.is_empty() || rest.starts_with('/') => (vec![home], format!(".{rest}")),
            _ => (self.working_dirs_for(word).iter().map(|folder| &folder.path).collect(), word.text.clone()),
        };
        let temp_dir = std::env::temp_dir();
        let mut meanings = Vec::new();
        for folder in folders {
            let found = as_windows_path(paths, folder).ok()?.meanings_of_word(&text, &temp_dir.to_string_lossy());
            meanings.extend(found.iter().map(|path| PathBuf::from(path.to_string())));
        }
        meanings.dedup();
        Some(meanings)
    }

    fn is_unchecked(&self, path: &Path) -> bool {
        self.gate.paths.syntax == PathSyntax::Windows
            && self.gate.resolver.resolve_path(path).is_ok_and(|target| target.is_unchecked())
    }

    fn follow_cd(&mut self, line: &str, command: &SimpleShellCommand) {
        let home = ShellWord { text: "~".to_owned(), ..ShellWord::default() };
        let destination = command.operands().next().unwrap_or(&home);
        match self.resolve(destination) {
            Some(targets) if self.working_dirs.len() < MAX_WORKING_DIRS => {
                let from_offset = destination.offset + 1;
                for target in targets {
                    self.working_dirs.push(WorkingDir { from_offset, path: target.location().to_owned() });
                }
            }
            _ => self.has_unknown_cwd = true,
        }
        // The shell applies `..` to the path as it was written. After a link, that is not the real folder's parent.
        let targets = self.resolve(destination).unwrap_or_default();
        let follows_link = targets.iter().any(|target| target.location() != target.lexical_path());
        if follows_link && line.contains("..") {
            self.is_and_chain = false;
        }
    }

    fn working_dirs_for(&self, word: &ShellWord) -> &[WorkingDir] {
        if !self.is_and_chain {
            return &self.working_dirs;
        }
        let latest = self.working_dirs.iter().rposition(|folder| folder.from_offset <= word.offset).unwrap_or(0);
        &self.working_dirs[latest..=latest]
    }
}

/// Whether the line has an operator or a grouping that could let a command run although an earlier one failed.
fn may_branch(line: &str) -> bool {
    line.contains("||") || line.replace("&&", "").replace(">&", "").contains([';', '\n', '&', '(', '{', '`'])
}

/// Whether the command is a plain `cd folder` that is joined to its neighbours by `&&`.
fn is_chained_cd(line: &str, command: &SimpleShellCommand) -> bool {
    let [name, folder] = command.words.as_slice() else { return false };
    let before = slice(line, ..name.offset).trim_end();
    let after = slice(line, name.offset + command.source_text.len()..).trim_start();
    name.text == "cd" && folder.is_literal() && (before.is_empty() || before.ends_with("&&")) && after.starts_with("&&")
}

/// Expands a glob as the shell would. Returns `None` if the result could not be relied on.
fn expand_glob(pattern: &Path, syntax: PathSyntax) -> Option<Vec<PathBuf>> {
    let mut paths = vec![PathBuf::new()];
    for component in pattern {
        let text = component.to_string_lossy();
        if !text.contains(['*', '?', '[']) {
            for path in &mut paths {
                path.push(component);
            }
            continue;
        }
        // `globset` does not know character classes such as `[[:alpha:]]`.
        if text.contains("[:") {
            return None;
        }
        let compile = |text: &str| Some(GlobBuilder::new(text).build().ok()?.compile_matcher());
        let glob = compile(&text)?;
        // Where the system ignores letter case, a shell or the program itself may do so in a glob.
        let folded = if syntax.ignores_case() { Some(compile(&syntax.fold_text(&text))?) } else { None };
        let is_match = |name: &str| {
            let fits = glob.is_match(name) || folded.as_ref().is_some_and(|glob| glob.is_match(syntax.fold_text(name)));
            fits && (text.starts_with('.') || !name.starts_with('.'))
        };
        let entries = paths.iter().filter_map(|folder| folder.read_dir().ok()).flatten().filter_map(Result::ok);
        let matches = entries.filter(|entry| is_match(&entry.file_name().to_string_lossy()));
        paths = matches.map(|entry| entry.path()).take(MAX_GLOB_MATCHES).collect();
        if paths.len() == MAX_GLOB_MATCHES || paths.iter().any(|path| looks_like_an_option(path)) {
            return None;
        }
    }
    Some(paths)
}

/// A program would take a file whose name begins with `-` for an option.
fn looks_like_an_option(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"-"))
}
