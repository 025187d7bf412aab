//! The pattern in a rule about files, such as `src/**` in `Edit(src/**)`.
//!
//! Where letter case may not count, a deny or ask rule also matches the folded path. An allow rule never does, since on
//! some volumes that is another file. Its leading names are spelled as on the disk instead, as resolved paths are.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::config::Paths;
use crate::i18n::{Context, msg};
use crate::platform::{PathSyntax, RealPath};
use crate::protocol::AddedFolders;

#[derive(Clone)]
pub struct PathPattern {
    syntax: PathSyntax,
    /// It is matched against portable paths.
    exact: AnchoredGlob,
    folded: Option<AnchoredGlob>,
    /// For a pattern that names no folder to start from, such as `.env`. A deny or ask rule holds in these too.
    added_folders: Option<AddedFolders>,
}

/// A gitignore pattern for the paths below `base`.
#[derive(Clone)]
struct AnchoredGlob {
    base: PathBuf,
    glob: Gitignore,
}

impl PathPattern {
    /// `restricts` says whether it is for a deny or ask rule.
    pub fn parse(pattern: &str, restricts: bool, paths: &Paths) -> Result<Self> {
        let syntax = paths.syntax;
        let mut pattern = syntax.rule_pattern(pattern);
        // In a deny or ask rule, one relative folder is meant at any depth.
        let is_one_folder = |folder: &str| !folder.contains('/') && !matches!(folder, "" | "." | ".." | "~" | "**");
        if restricts && pattern.strip_suffix("/**").is_some_and(is_one_folder) {
            pattern = format!("**/{pattern}");
        }
        let (base, mut glob) = split_base(&pattern, paths)?;
        let added_folders = (!glob.starts_with('/')).then(|| paths.added_folders.clone());
        let folded = if syntax.ignores_case() { AnchoredGlob::folded(&base, &glob, syntax) } else { None };
        if !restricts
            && syntax.ignores_case()
            && let Some(stored) = with_stored_spelling(&base, &glob, syntax)
        {
            glob = stored;
        }
        Ok(Self { syntax, exact: AnchoredGlob::new(base, &[glob])?, folded, added_folders })
    }

    pub fn covers(&self, path: &Path, restricts: bool) -> bool {
        let added_folders = self.added_folders.as_ref().filter(|_| restricts);
        let folded = self.folded.as_ref().filter(|_| restricts);
        self.exact.covers(path, added_folders, |path| self.syntax.portable(path))
            || folded.is_some_and(|folded| folded.covers(path, added_folders, |path| self.syntax.folded(path)))
    }
}

impl AnchoredGlob {
    fn new(base: PathBuf, lines: &[String]) -> Result<Self> {
        let mut builder = GitignoreBuilder::new(".");
        for line in lines {
            builder.add_line(None, line)?;
        }
        Ok(Self { base, glob: builder.build()? })
    }

    /// `None` for a pattern that has no meaning without letter case, as with the range `[Z-a]`.
    fn folded(base: &Path, glob: &str, syntax: PathSyntax) -> Option<Self> {
        let is_from_root = base.parent().is_none();
        let mut lines = vec![if is_from_root { syntax.fold_portable(glob) } else { syntax.fold_text(glob) }];
        if is_from_root && syntax == PathSyntax::Windows {
            // `//Users/**` names no drive, so it is meant on each.
            lines.push(format!("/?{}", lines[0]));
        }
        Self::new(syntax.fold_portable(&base.to_string_lossy()).into(), &lines).ok()
    }

    /// `convert` puts a path into the form that this glob is in.
    fn covers(
        &self,
        path: &Path,
        added_folders: Option<&AddedFolders>,
        convert: impl Fn(&Path) -> Cow<'_, Path>,
    ) -> bool {
        let path = convert(path);
        let matches_below = |folder: &Path| {
            let Ok(relative) = path.strip_prefix(folder) else { return false };
            !relative.as_os_str().is_empty() && self.glob.matched_path_or_any_parents(relative, true).is_ignore()
        };
        match added_folders {
            Some(added) if !path.starts_with(&self.base) => {
                added.list().iter().any(|folder| matches_below(&convert(folder)))
            }
            Some(_) | None => matches_below(&self.base),
        }
    }
}

/// Returns the portable path of the folder that the pattern starts from, and the rest in gitignore syntax.
fn split_base(pattern: &str, paths: &Paths) -> Result<(PathBuf, String)> {
    let (base, mut glob) = if let Some(rest) = pattern.strip_prefix("//") {
        (PathBuf::from("/"), format!("/{rest}"))
    } else if let Some(rest) = pattern.strip_prefix("~/") {
        let home = paths.user_home.as_ref().context(msg!("policy-no-home-folder"))?;
        (home.real_path().unwrap_or_else(|_| home.clone()), format!("/{rest}"))
    } else if let Some(rest) = pattern.strip_prefix("./") {
        (paths.workspace.clone(), format!("/{rest}"))
    } else if pattern.starts_with(['#', '!']) {
        // In gitignore syntax these would begin a comment or a negation.
        (paths.workspace.clone(), format!("\\{pattern}"))
    } else {
        (paths.workspace.clone(), pattern.to_owned())
    };
    let mut base = paths.syntax.portable(&base).into_owned();
    // Gitignore syntax has no `..`, so each leading one moves the base up instead.
    while let Some(rest) = glob.trim_start_matches('/').strip_prefix("../") {
        glob = format!("/{rest}");
        base.pop();
    }
    Ok((base, glob))
}

/// The glob with the names before its first wildcard spelled as on the disk. `None` if it begins with no such names.
fn with_stored_spelling(base: &Path, glob: &str, syntax: PathSyntax) -> Option<String> {
    let is_anchored = glob.trim_end_matches('/').contains('/');
    let names: Vec<_> = glob.trim_start_matches('/').split('/').collect();
    let is_literal = |name: &str| !matches!(name, "" | "." | "..") && !name.contains(['*', '?', '[', '{', '\\', ':']);
    let (literal, rest) = names.split_at(names.iter().take_while(|name| is_literal(name)).count());
    if !is_anchored || literal.is_empty() {
        return None;
    }
    let mut written = base.join(literal.join("/"));
    if syntax == PathSyntax::Windows {
        let text = syntax.with_slashes(&written.to_string_lossy());
        // A share is not looked at.
        let (drive, on_drive) = text.strip_prefix('/')?.split_once('/').filter(|(drive, _)| drive.len() == 1)?;
        written = format!("{drive}:/{on_drive}").into();
    }
    let stored = syntax.portable(&syntax.stored_spelling(&written)).into_owned();
    let stored = stored.strip_prefix(base).ok()?.to_str()?;
    Some([&["", stored][..], rest].concat().join("/"))
}
