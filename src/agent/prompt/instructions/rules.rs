//! Claude Code's `.claude/rules`: Markdown files at any depth, of which one with `paths` waits for a matching file.

use std::path::{Path, PathBuf};

use anyhow::Result;
use ignore::WalkBuilder;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::omissions::Omissions;
use super::sources::{InstructionOrigin, InstructionSource, SourceKind};
use crate::config::{Paths, files};
use crate::i18n::{Context, msg};
use crate::protocol::PeerAgent;
use crate::text::front_matter::FrontMatterDocument;

pub const RULES_FOLDER: &str = "rules";
/// A link may lead to a folder of any size.
const MAX_VISITED: usize = 2000;

/// The files that a rule is for.
pub struct RuleScope {
    /// The folder that the patterns start from.
    pub base: PathBuf,
    pub patterns: Vec<String>,
    matcher: Gitignore,
}

impl RuleScope {
    pub fn covers(&self, file: &Path) -> bool {
        file.strip_prefix(&self.base)
            .is_ok_and(|inside| self.matcher.matched_path_or_any_parents(inside, false).is_ignore())
    }

    /// `None` for a rule that always applies. The patterns are read as lines of a `.gitignore`, as Claude Code does.
    fn parse(text: &str, base: &Path) -> Result<Option<Self>> {
        let patterns = FrontMatterDocument::parse(text)?.globs("paths")?.unwrap_or_default();
        if patterns.iter().all(|pattern| pattern == "**") {
            return Ok(None);
        }
        let mut builder = GitignoreBuilder::new(".");
        for pattern in &patterns {
            let line = pattern.strip_prefix("./").map_or(pattern.clone(), |rest| format!("/{rest}"));
            let added = builder.add_line(None, &line).ok();
            added.with_context(|| msg!("project-instructions-bad-path", pattern = pattern))?;
        }
        Ok(Some(Self { base: base.to_owned(), patterns, matcher: builder.build()? }))
    }
}

/// The rules below `folder`, in the order of their paths.
pub fn find(
    paths: &Paths,
    folder: &Path,
    base: &Path,
    origin: &InstructionOrigin,
    omissions: &mut Omissions,
) -> Vec<InstructionSource> {
    let walk = WalkBuilder::new(paths.on_disk(folder)).standard_filters(false).follow_links(true).build();
    let entries: Vec<_> = walk.take(MAX_VISITED + 1).collect();
    if entries.len() > MAX_VISITED {
        let path = paths.display_with_tilde(folder);
        let reason = msg!("project-instructions-too-many", path = path, count = MAX_VISITED);
        omissions.add(Some(PeerAgent::ClaudeCode), folder, reason);
    }
    let mut found: Vec<_> = entries.into_iter().flatten().map(ignore::DirEntry::into_path).collect();
    found.retain(|path| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md")));
    found.sort();
    found.iter().map(|path| source(paths, &paths.as_commands_see(path), base, origin, omissions)).collect()
}

/// A rule whose `paths` cannot be read always applies, since it may forbid something.
pub fn source(
    paths: &Paths,
    path: &Path,
    base: &Path,
    origin: &InstructionOrigin,
    omissions: &mut Omissions,
) -> InstructionSource {
    let mut source = InstructionSource::new(path.to_owned(), PeerAgent::ClaudeCode, origin, SourceKind::Rule);
    // The reader names a file that cannot be read.
    let text = files::read_text(&paths.on_disk(path)).ok().flatten().unwrap_or_default();
    match RuleScope::parse(&text, base) {
        Ok(scope) => source.scope = scope,
        Err(error) => {
            omissions.warn(msg!("project-instructions-unscoped", path = paths.display_with_tilde(path)).because(error));
        }
    }
    source
}

pub fn without_front_matter(text: String) -> String {
    match FrontMatterDocument::parse(&text) {
        Ok(document) => document.body,
        Err(_) => text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_read_in_each_way_that_people_write_them() {
        let cases = [
            ("\n  - \"src/**/*.{ts,tsx}\"", "src/a/b.tsx", "lib/src/b.ts"),
            ("\n  - **/*.ts\n  - docs/*", "docs/a.md", "a.md"),
            (" src/**/*.{ts,tsx}, lib/**", "lib/a/b.py", "src/a.py"),
            (" [\"my notes/*.md\"]", "my notes/a.md", "notes/a.md"),
            (" \"*.py\"", "a/b.py", "a/b.pyc"),
            (" ./api", "api/v1/a.go", "web/api/a.go"),
            (" [\"app/(auth)/**\", \"!*.css\"]", "app/(auth)/page.tsx", "app/(auth)/a.css"),
        ];
        for (paths, matching, other) in cases {
            let scope =
                RuleScope::parse(&format!("---\npaths:{paths}\n---\nrule"), Path::new("/shop")).unwrap().unwrap();
            let covers = |name| scope.covers(&Path::new("/shop").join(name));
            assert!(covers(matching) && !covers(other) && !covers("/elsewhere/a/b.py"), "{paths}");
        }
        for always in ["rule", "---\ndescription: x\n---\nrule", "---\npaths: \"**\"\n---", "---\npaths: []\n---"] {
            assert!(RuleScope::parse(always, Path::new("/shop")).unwrap().is_none(), "{always}");
        }
    }
}
