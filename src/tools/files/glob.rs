//! `glob`: files by name.

use anyhow::Result;
use globset::GlobMatcher;
use serde::Deserialize;

use super::walk;
use crate::policy::Target;
use crate::tools::registry::Arguments;
use crate::tools::{Action, Output, Run, Running, Workshop};

const MAX_FILES: usize = 500;

#[derive(Deserialize)]
struct Parameters {
    pattern: String,
    path: Option<String>,
}

struct Glob {
    root: Target,
    matcher: GlobMatcher,
}

pub fn prepare(arguments: Arguments, workshop: &Workshop) -> Result<Box<dyn Action>> {
    let Parameters { pattern, path } = arguments.parse()?;
    Ok(Box::new(Glob { root: walk::root(path.as_deref(), workshop)?, matcher: walk::matcher(&pattern)? }))
}

impl Action for Glob {
    fn target(&self) -> Option<&Target> {
        Some(&self.root)
    }

    fn run(self: Box<Self>, run: Run) -> Running {
        Box::pin(run.read_blocking(move |run| {
            let mut files = walk::files(&self.root, Some(&self.matcher), run)?;
            let mut names: Vec<_> =
                files.by_ref().take(MAX_FILES).map(|path| run.workshop.resolver.name(&path)).collect();
            if files.next().is_some() {
                names.push(format!("[Stopped at {MAX_FILES} files. Narrow the pattern or the path.]"));
            }
            Ok(Output::ok(if names.is_empty() { "No files match.".to_owned() } else { names.join("\n") }))
        }))
    }
}
